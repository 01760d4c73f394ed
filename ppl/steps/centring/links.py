"""Reading an expression as one element of a variable put through a chain of simple operations.

Most locations and scales are such chains. A kernel follows them, which spares a compilation.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from ppl.graph import FLOAT, Expr, Placeholder, evaluate, ops, single_value
from ppl.steps.centring import state as layout

Link = tuple[int, float]

_UNARY: dict[object, Link] = {
    ops.exp: (layout.EXP, 0.0),
    ops.log: (layout.LOG, 0.0),
    ops.sigmoid: (layout.SIGMOID, 0.0),
    ops.sqrt: (layout.SQRT, 0.0),
    ops.square: (layout.SQUARE, 0.0),
    ops.negative: (layout.MULTIPLY, -1.0),
}
_COMMUTING = {ops.add: layout.ADD, ops.multiply: layout.MULTIPLY, ops.minimum: layout.MINIMUM}


class Linked(NamedTuple):
    """`links`, applied in turn to the element of `leaf` at a flat index."""

    leaf: Placeholder
    element: int
    links: list[Link]


def as_linked(node: Expr) -> Linked | None:
    """`node` in this form, if it has it."""
    links: list[Link] = []
    while not isinstance(node, Placeholder):
        if node.op is ops.slice_ and isinstance(leaf := node.inputs[0], Placeholder):
            if node.size != 1 or leaf.dtype != FLOAT:
                return None
            numbered = np.arange(leaf.size, dtype=float).reshape(leaf.shape)
            return Linked(leaf, int(evaluate([node], {leaf: numbered})[0].item()), links)
        if (peeled := _peel(node)) is None:
            return None
        node, links = peeled[0], peeled[1] + links
    return Linked(node, 0, links) if node.size == 1 else None


def _peel(node: Expr) -> tuple[Expr, list[Link]] | None:
    """The node's only varying input, and the links that lead from that to the node."""
    if node.op in (ops.broadcast_to, ops.reshape):
        return node.inputs[0], []
    if node.op in _UNARY:
        return node.inputs[0], [_UNARY[node.op]]
    if len(node.inputs) != 2:
        return None
    left, right = node.inputs
    if (c := single_value(right)) is not None:
        if node.op in _COMMUTING:
            return left, [(_COMMUTING[node.op], c)]
        if node.op is ops.subtract:
            return left, [(layout.ADD, -c)]
        if node.op is ops.divide and c:
            return left, [(layout.MULTIPLY, 1 / c)]
        if node.op is ops.power:
            return left, [(layout.POWER, c)]
    elif (c := single_value(left)) is not None:
        if node.op in _COMMUTING:
            return right, [(_COMMUTING[node.op], c)]
        if node.op is ops.subtract:
            return right, [(layout.MULTIPLY, -1.0), (layout.ADD, c)]
        if node.op is ops.divide:
            return right, [(layout.RECIPROCAL, 0.0), (layout.MULTIPLY, c)]
    return None
