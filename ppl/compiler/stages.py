"""A graph compiled as two functions, so that what its late inputs leave alone is computed once."""

from __future__ import annotations

from collections.abc import Sequence

from ppl.compiler.function import Function
from ppl.compiler.pipeline import compile_function
from ppl.graph import Expr, Placeholder, constant_value, dependents, ops, substitute
from ppl.graph.walk import Where, frontier


def worth_caching(outputs: Sequence[Expr], late_inputs: Sequence[Expr]) -> list[Expr]:
    """What `outputs` read that is no constant and no function of `late_inputs`, unbroadcast."""
    late = dependents(outputs, late_inputs)
    early = frontier(outputs, Where(lambda x: x in late or x.op is ops.broadcast_to))
    return [x for x in early if constant_value(x) is None]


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
        held = set(cache)
        cache += [x for x in worth_caching(outputs, inputs) if x not in held]
    slots = [Placeholder("cached", x.shape, x.dtype) for x in cache]
    read = {x: slot for x, slot in zip(cache, slots, strict=True) if constant_value(x) is None}
    return [
        compile_function(early, cache),
        *(compile_function([*x, *slots], substitute(outputs, read)) for x, outputs in late_stages),
    ]
