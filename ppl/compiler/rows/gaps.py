"""Data with a few imputed entries: the complete rows are data again, and can be reduced."""

from __future__ import annotations

import numpy as np

from ppl.compiler.rows.expand import FEWEST_TO_HOIST_SHARED
from ppl.compiler.rows.terms import Factor, Role, data_node
from ppl.compiler.rows.view import RowView
from ppl.graph import Elementwise, Expr, constant_value, ops, rebuild, substitute, toposort

_MOST_MISSING = 0.3


def _known_entries(node: Expr) -> tuple[np.ndarray, np.ndarray] | None:
    """Which entries of `concatenate(data, unknowns)[order]` are data, and their values."""
    if node.op is not ops.take or node.inputs[0].op is not ops.concatenate:
        return None
    joined, index = node.inputs
    data, order = constant_value(joined.inputs[0]), constant_value(index)
    if data is None or order is None or data.ndim != 1 or not data.size:
        return None
    order = order % joined.size
    return order < data.size, data[np.minimum(order, data.size - 1)].astype(node.dtype)


def _split(rows: Expr) -> Expr | None:
    factors = [Factor(Role.TIMES, rows)]
    view = RowView(rows.shape, 0 if rows.ndim == 1 else None)
    complete, known = np.ones(rows.shape, bool), {}
    for node, _ in view.walk(factors):
        if node.ndim <= rows.ndim and (entries := _known_entries(node)):
            complete &= entries[0]
            known[node] = data_node(entries[1])
        elif isinstance(node.op, Elementwise) and not known.keys().isdisjoint(node.inputs):
            known[node] = rebuild(node, [known.get(x, x) for x in node.inputs])
    if rows not in known or complete.mean() < 1 - _MOST_MISSING or view.keys(factors) is None:
        return None
    return ops.where(data_node(complete), known[rows], rows)


def part_complete_rows(total: Expr) -> Expr:
    """`sum(f(imputed))` as `sum(where(complete, f(data), f(imputed)))`."""
    nodes = toposort([total])
    if not any(_known_entries(node) for node in nodes):
        return total
    parted = {}
    for node in nodes:
        is_long = node.op is ops.sum_ and node.inputs[0].size >= FEWEST_TO_HOIST_SHARED
        if is_long and not node.shape and (rows := _split(node.inputs[0])) is not None:
            parted[node] = ops.total(rows)
    return substitute([total], parted)[0]
