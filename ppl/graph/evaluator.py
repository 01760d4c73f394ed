"""The reference evaluator: a graph run through NumPy, one node at a time."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping
from typing import Any

import numpy as np
from autograd.tracer import getval, isbox

from ppl.graph.expr import FLOAT, Expr
from ppl.graph.named import Placeholder, Shared
from ppl.graph.op import CONSTANT
from ppl.graph.stable_forms import stabilise
from ppl.graph.walk import check_size, freeze, leaves, substitute, toposort


def run(
    outputs: list[Expr], values: dict[Expr, Any], visit: Callable[[Expr, list[Any]], Any]
) -> list[Any]:
    """Visit each node that has no value yet, keeping values only while they are needed."""
    order = [node for node in toposort(outputs, stop=values) if node not in values]
    last_user: dict[Expr, Expr | None] = {x: node for node in order for x in node.inputs}
    last_user.update(dict.fromkeys(outputs))
    with np.errstate(all="ignore"):
        for node in order:
            values[node] = visit(node, [values[x] for x in node.inputs])
            for x in node.inputs:
                if last_user[x] is node:
                    values.pop(x, None)
    return [values[node] for node in outputs]


def _leaf_value(node: Any) -> np.ndarray:
    if node.op is CONSTANT:
        return node.attrs["value"]
    if isinstance(node, Shared):
        return node.value
    raise ValueError(f"No value was given for {node.name!r}.")


def apply(node: Expr, inputs: list[Any]) -> Any:
    """`node`'s operation on arrays, nodes or boxes. Only floats carry derivatives."""
    return node.op(*(inputs if node.dtype == FLOAT else map(getval, inputs)), **node.attrs)


def evaluate(outputs: Iterable[Expr], values: Mapping[Any, Any] | None = None) -> list[Any]:
    """The values of `outputs`, given those of their placeholders or of any other nodes.

    `autograd` can differentiate it with respect to `values`.
    """
    given = {
        node: value if isbox(value) else np.asarray(value, node.dtype)
        for node, value in (values or {}).items()
    }
    return run(
        list(outputs), given, lambda x, inputs: apply(x, inputs) if inputs else _leaf_value(x)
    )


def evaluate_batch(
    outputs: Iterable[Expr], batches: Mapping[Any, Any], draws: int | None = None
) -> list[np.ndarray]:
    """`evaluate` for many draws at once: values and results have a leading axis of draws.

    A result that depends on no batch is a read-only view that repeats one value.
    """
    given = {node: np.asarray(batch, node.dtype) for node, batch in batches.items()}
    count = len(next(iter(given.values()))) if draws is None else draws

    def repeated(value: Any) -> np.ndarray:
        return np.broadcast_to(value, (count, *np.shape(value)))

    def visit(node: Expr, inputs: list[np.ndarray]) -> np.ndarray:
        if not inputs:
            return repeated(_leaf_value(node))
        if count == 0:
            return np.empty((0, *node.shape), node.dtype)
        if all(x.strides[0] == 0 for x in inputs):
            return repeated(node.op.compute(*[x[0] for x in inputs], **node.attrs))
        if node.op.batch:
            return node.op.batch(*inputs, **node.attrs)
        return np.stack([node.op.compute(*row, **node.attrs) for row in zip(*inputs, strict=True)])

    return run(list(outputs), given, visit)


def value_of(node: Expr, inputs: Mapping[Any, Any] | None = None) -> np.ndarray:
    """The value with the present data, and random variables from `inputs` or at their start."""
    (node,) = substitute([node], inputs or {})
    starts = {x: x.default_value() for x in leaves([node]) if isinstance(x, Placeholder)}
    frozen = freeze([node])
    for part in toposort(frozen):
        check_size(part)
    return np.array(evaluate(stabilise(frozen), starts)[0])
