"""Conditional independence between the elements of one variable, read from the graph.

A log-density is opened up into rows that add up to it. Elements that share no row are independent
given everything else, so they get one colour and can be updated, or summed out, all at once.
"""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from ppl.graph import FLOAT, Elementwise, Expr, as_expr, dependents, ops, toposort
from ppl.graph.analysis.dependence import dependence
from ppl.graph.analysis.values import value_range
from ppl.graph.named import ALIAS

_MOST_SUMMANDS = 5000  # an expression that reuses its parts can have exponentially many


@dataclass(frozen=True, eq=False)
class Separation:
    """The terms that mention a variable, as a vector of rows, and who depends on which.

    `rows.sum()` is the log-density up to a constant. Element `i` of the flattened variable enters
    `rows[row_numbers[starts[i] : starts[i + 1]]]` and no others. Two elements that have the same
    entry in `colours` (0, 1, ...) share no row.
    """

    rows: Expr
    starts: np.ndarray
    row_numbers: np.ndarray
    colours: np.ndarray

    @property
    def n_colours(self) -> int:
        """1 where all elements are conditionally independent."""
        return int(self.colours.max(initial=0)) + 1

    def conditional_logp(self) -> Expr:
        """Each element's log-density given all the others, up to a constant, as a flat vector."""
        size = self.colours.size
        owners = np.repeat(np.arange(size), np.diff(self.starts))
        return ops.scatter_add(ops.take(self.rows, self.row_numbers), owners, length=size)


def separate(terms: Iterable[Expr], variable: Expr, in_order: bool = False) -> Separation | None:
    """Analyse the sum of `terms` in the leaf `variable`; None if it couples nearly all elements.

    With `in_order`, updating colour by colour equals updating element by element from the first.
    """
    parts, _ = summands(terms, variable)
    tables = dependence(parts, variable)
    if tables is None or not parts:
        return None
    elements, rows, first_row = [], [], 0
    for part, table in zip(parts, tables, strict=True):
        table = table.reshape(len(table), part.size)
        layer, row = np.nonzero(table)
        elements.append(table[layer, row].astype(np.int64) - 1)
        rows.append(first_row + row)
        first_row += part.size
    element, row = np.concatenate(elements), np.concatenate(rows)
    order = np.argsort(element, kind="stable")
    starts = np.searchsorted(element[order], np.arange(variable.size + 1))
    flat = [ops.reshape(part.astype(FLOAT), shape=(part.size,)) for part in parts]
    return Separation(
        ops.concatenate(*flat, axis=0) if len(flat) > 1 else flat[0],
        starts,
        row[order],
        greedy_colours(element[order], row[order], variable.size, in_order),
    )


def index_guards(terms: Iterable[Expr], variable: Expr, support: Any = None) -> list[Expr]:
    """Terms that are -inf where `variable` sends an index out of range, as a density is.

    `support`, a pair of bounds that the caller keeps the variable within, spares needless ones.
    """
    terms = list(terms)
    moved = dependents(terms, [variable])
    guards: dict[Expr, None] = {}
    for node in toposort(terms):
        if node.op is ops.take and (index := node.inputs[1]) in moved:
            length = node.inputs[0].shape[0]
            low, high = value_range(index, None if support is None else {variable: support})
            if not (np.all(low >= -length) and np.all(high < length)):
                guards[ops.guard((index >= -length) & (index < length), 0.0)] = None
    return list(guards)


def summands(terms: Iterable[Expr], variable: Expr) -> tuple[list[Expr], list[Expr]]:
    """Arrays whose elements add up to the terms' total: those with `variable`, and those without.

    Sums that are written inside a term, as in `beta * (s[1:] * s[:-1]).sum()`, are opened up.
    """
    terms = list(terms)
    moved = dependents(terms, [variable])
    gathering = (ops.sum_, ops.matmul)
    sums = [node for node in toposort(terms) if node in moved and node.op in gathering]
    holds_a_sum = dependents(terms, sums)
    found: list[Expr] = []
    rest: list[Expr] = []
    pending: list[tuple[Expr, Expr | None]] = [(term, None) for term in reversed(terms)]
    while pending:
        node, weight = pending.pop()
        if node.size == 0:
            continue
        if node not in moved:
            rest.append(node if weight is None else weight * node)
            continue
        room = len(found) + len(pending) < _MOST_SUMMANDS
        if room and (node in holds_a_sum or node.size == 1):
            parts = opened(node, weight, moved)
            if parts is not None:
                pending += reversed(parts)
                fresh = [part for part, _ in parts if part not in moved]
                moved |= dependents(fresh, [variable])
                holds_a_sum |= dependents(fresh, sums)
                continue
        found.append(node if weight is None else weight * node)
    return found, rest


def opened(
    node: Expr, weight: Expr | None, moved: set[Expr]
) -> Sequence[tuple[Expr, Expr | None]] | None:
    """Weighted parts that add up to `weight * node`. Weights are scalars free of the variable."""
    op, inputs = node.op, node.inputs
    if isinstance(op, Elementwise) and any(x in moved and x.size != node.size for x in inputs):
        return None  # a broadcast operand counts several times

    def times(factor: Expr) -> Expr:
        factor = ops.reshape(factor.astype(FLOAT), shape=()) if factor.shape else factor
        return factor if weight is None else weight * factor

    if op is ops.add or op is ops.subtract:
        inputs = tuple(
            x if x.size == node.size else ops.broadcast_to(x, shape=node.shape) for x in inputs
        )
    if op in (ALIAS, ops.sum_, ops.reshape, ops.transpose, ops.to_float, ops.add, ops.concatenate):
        return [(x, weight) for x in inputs]
    if op is ops.negative:
        return [(inputs[0], times(as_expr(-1.0)))]
    if op is ops.subtract:
        return [(inputs[0], weight), (inputs[1], times(as_expr(-1.0)))]
    if op is ops.matmul and node.ndim == 0:
        return [(inputs[0] * inputs[1], weight)]
    if op is ops.multiply or op is ops.divide:
        a, b = inputs
        if b not in moved and b.size == 1:
            return [(a, times(b if op is ops.multiply else 1.0 / b))]
        if a not in moved and a.size == 1 and op is ops.multiply:
            return [(b, times(a))]
    if op is ops.guard and weight is None and node.size == 1 and inputs[1] in moved:
        return [(ops.guard(inputs[0], 0.0), None), (inputs[1], None)]
    return None


def greedy_colours(element: np.ndarray, row: np.ndarray, size: int, in_order: bool) -> np.ndarray:
    """Greedy colouring from the pairs (element, row), which are sorted by element."""
    members = np.bincount(row)
    if members.max(initial=0) == size:
        return np.arange(size)
    shared = members[row] > 1
    colours = np.zeros(size, np.int64)
    if not shared.any():
        return colours
    rows = row[shared].tolist()
    starts = np.searchsorted(element[shared], np.arange(size + 1)).tolist()
    # For each row: the colours in it as bits, or in order, one more than the highest.
    used = [0] * members.size
    for i in range(size):
        own = rows[starts[i] : starts[i + 1]]
        if in_order:
            colour = max((used[r] for r in own), default=0)
        else:
            taken = 0
            for r in own:
                taken |= used[r]
            colour = (~taken & (taken + 1)).bit_length() - 1
        for r in own:
            used[r] = colour + 1 if in_order else used[r] | 1 << colour
        colours[i] = colour
    return colours
