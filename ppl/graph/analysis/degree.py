"""Expressions as polynomials in some of their leaves."""

from __future__ import annotations

import math
from collections.abc import Collection, Iterable, Sequence

from ppl.graph import Expr, Op, dependents, ops, rebuild, toposort


def result_degree(op: Op, found: Sequence[float]) -> float:
    """A bound on the degree of an operation's result, given the degrees of its inputs."""
    if op.is_product or op is ops.square:
        return sum(found) * (2 if op is ops.square else 1)
    others = [d for position, d in enumerate(found) if position not in op.linear_in]
    return math.inf if any(others) else max(found, default=0)


def is_linear(node: Expr, positions: Collection[int]) -> bool:
    """Whether `node` is jointly linear, up to a constant, in these inputs with the others fixed."""
    return result_degree(node.op, [i in positions for i in range(len(node.inputs))]) <= 1


def degrees(outputs: Iterable[Expr], leaves: Iterable[Expr]) -> dict[Expr, float]:
    """`degree` for `leaves`, and for each node under `outputs` that depends on them."""
    found: dict[Expr, float] = dict.fromkeys(leaves, 1)
    for node in toposort(outputs):
        if node not in found and not found.keys().isdisjoint(node.inputs):
            found[node] = result_degree(node.op, [found.get(x, 0) for x in node.inputs])
    return found


def degree(output: Expr, leaves: Iterable[Expr]) -> float:
    """A bound on the total degree in `leaves`; infinite if it may be no polynomial in them."""
    return degrees([output], leaves).get(output, 0)


def linear_part(output: Expr, leaf: Expr) -> Expr:
    """f(leaf) - f(0) for an expression of degree 1, without the subtraction that would cancel."""
    moved = dependents([output], [leaf])
    parts = {leaf: leaf}
    for node in toposort([output]):
        if node in moved and node is not leaf:
            inputs = [parts.get(x, x) for x in node.inputs]
            for position, x in enumerate(node.inputs):
                if position in node.op.linear_in and x not in moved:
                    inputs[position] = ops.zeros(x.shape)
            parts[node] = rebuild(node, inputs)
    return parts.get(output, ops.zeros(output.shape))
