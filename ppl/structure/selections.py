"""Nodes that only pick elements of their input at known places, as slices and reshapes do."""

from __future__ import annotations

import numpy as np

from ppl.graph import Expr, constant_value


def only_selects(node: Expr) -> bool:
    return node.op.selects and all(constant_value(x) is not None for x in node.inputs[1:])


def selected_positions(node: Expr, positions: np.ndarray | None = None) -> np.ndarray:
    """What such a node picks of `positions`, by default the flat places of its input."""
    source, *indices = node.inputs
    if positions is None:
        positions = np.arange(source.size).reshape(source.shape)
    positions = np.broadcast_to(positions, source.shape)
    return np.asarray(node.op.compute(positions, *map(constant_value, indices), **node.attrs))


def origin(node: Expr) -> tuple[Expr, np.ndarray]:
    """The array that `node` selects from, and the flat places of its elements there."""
    views = []
    while only_selects(node):
        views.append(node)
        node = node.inputs[0]
    places = np.arange(node.size).reshape(node.shape)
    for view in reversed(views):
        places = selected_positions(view, places)
    return node, places
