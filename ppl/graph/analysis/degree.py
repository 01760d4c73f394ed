"""Expressions as polynomials in some of their leaves."""

from __future__ import annotations

from collections.abc import Sequence

from ppl.graph import Expr, dependents, ops, rebuild, toposort

# Each element of the result is an element of the first input.
SELECTIONS = (ops.slice_, ops.reshape, ops.transpose, ops.broadcast_to, ops.take)

_EVERY = slice(None)
# The inputs in which an operation is jointly linear while the others are fixed.
_LINEAR_IN = {
    **dict.fromkeys(SELECTIONS, slice(0, 1)),
    **dict.fromkeys((ops.unslice, ops.scatter_add, ops.sum_, ops.cumsum, ops.divide), slice(0, 1)),
    **dict.fromkeys((ops.add, ops.subtract, ops.negative, ops.concatenate, ops.to_float), _EVERY),
    **dict.fromkeys((ops.where, ops.guard, ops.solve, ops.solve_triangular), slice(1, None)),
}
_PRODUCTS = (ops.multiply, ops.mul_left_zero_wins, ops.mul_zero_wins, ops.matmul)


def degree(output: Expr, leaves: Sequence[Expr]) -> float:
    """A bound on the total degree in `leaves`; infinite if it may be no polynomial in them."""
    degrees: dict[Expr, float] = dict.fromkeys(leaves, 1)
    for node in toposort([output]):
        found = [degrees.get(x, 0) for x in node.inputs]
        if not any(found):
            continue
        if node.op in _PRODUCTS:
            degrees[node] = sum(found)
        elif node.op is ops.square:
            degrees[node] = 2 * found[0]
        else:
            linear = range(len(found))[_LINEAR_IN.get(node.op, slice(0))]
            others = [d for position, d in enumerate(found) if position not in linear]
            degrees[node] = float("inf") if any(others) else max(found)
    return degrees.get(output, 0)


def linear_part(output: Expr, leaf: Expr) -> Expr:
    """f(leaf) - f(0) for an expression of degree 1, without the subtraction that would cancel."""
    moved = dependents([output], [leaf])
    parts = {leaf: leaf}
    for node in toposort([output]):
        if node in moved and node is not leaf:
            inputs = [parts.get(x, x) for x in node.inputs]
            for position in range(len(inputs))[_LINEAR_IN.get(node.op, slice(0))]:
                if node.inputs[position] not in moved:
                    inputs[position] = ops.zeros(inputs[position].shape)
            parts[node] = rebuild(node, inputs)
    return parts.get(output, ops.zeros(output.shape))
