"""A graph compiled as two functions, so that what its late inputs leave alone is computed once."""

from __future__ import annotations

from collections.abc import Sequence

from ppl.compiler.function import Function
from ppl.compiler.pipeline import compile_function
from ppl.graph import Expr, Placeholder, constant_value, dependents, ops, substitute, toposort


def compile_in_stages(
    early: Sequence[Expr],
    early_outputs: Sequence[Expr],
    late_stages: Sequence[tuple[Sequence[Expr], Sequence[Expr]]],
) -> list[Function]:
    """A function of `early`, and one for each pair of late inputs and outputs.

    The first gives `early_outputs` and then more values: together, the cache. Each of the others
    takes its own inputs followed by the cache.
    """
    cache = list(early_outputs)
    for inputs, outputs in late_stages:
        late = dependents(outputs, inputs)
        pending = [
            *outputs,
            *(x for node in toposort(outputs) if node in late for x in node.inputs),
        ]
        for node in pending:
            if node.op is ops.broadcast_to:
                pending.append(node.inputs[0])
            elif node not in late and constant_value(node) is None:
                cache += [] if any(node is x for x in cache) else [node]
    slots = [Placeholder("cached", x.shape, x.dtype) for x in cache]
    read = {x: slot for x, slot in zip(cache, slots, strict=True) if constant_value(x) is None}
    return [
        compile_function(early, cache),
        *(compile_function([*x, *slots], substitute(outputs, read)) for x, outputs in late_stages),
    ]
