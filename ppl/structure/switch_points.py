"""Marginalising K change points over N rows in N + K operations, not N times K.

It applies where the rows see the variable only through comparisons with data, such as
`year > switch`. Each row then has one value before some switch point, its cut, and another from
there on, so the sums are running totals over the rows in order of their cuts.
"""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np

from ppl.graph import Expr, as_expr, constant_value, dependents, leaves, ops, substitute, toposort
from ppl.graph.analysis.dependence import follow_labels
from ppl.structure.alternatives import at_each_value, at_value
from ppl.structure.selections import origin

# These are monotone in one operand while any other is constant.
_MONOTONE = [ops.add, ops.subtract, ops.multiply, ops.negative, ops.to_float, ops.maximum]
_MONOTONE += [ops.minimum, ops.divide, ops.floor, ops.to_int]


def running_sums(part: Expr, variable: Expr, values: np.ndarray, owners: np.ndarray) -> Expr | None:
    """The sum of each element's rows at each value, of shape (values, elements); or None.

    Every element of `variable` has the increasing `values`. `owners` gives, for each row of
    `part`, the one element that it depends on.
    """
    moved = dependents([part], [variable])
    cuts: dict[Expr, np.ndarray] = {}
    before: dict[Expr, Any] = {}
    after: dict[Expr, Any] = {}
    for node in toposort([part]):
        if node in moved and node.op.is_inequality and (found := _flip(node, variable, values)):
            cuts[node], before[node], after[node] = found
    if variable in set(toposort([part], stop=cuts)):
        return None
    tables = follow_labels([part], {node: cut + 1 for node, cut in cuts.items()})
    if tables is None or len(tables[0]) > 1:
        return None
    cut = np.maximum(tables[0].max(axis=0, initial=0) - 1, 0).astype(np.int64)
    early, late = (
        _Totals(cut, owners, len(values), variable.size, is_late).of(at_value([part], setting)[0])
        for is_late, setting in enumerate((before, after))
    )
    return (early + late).T


def _flip(comparison: Expr, variable: Expr, values: np.ndarray) -> tuple[Any, Any, Any] | None:
    """For a monotone comparison, each element's cut, and the results before and from the cut."""
    found = _monotone_source(comparison, variable, values)
    if found is None:
        return None
    source, levels = found

    def at(numbers: np.ndarray) -> Any:
        return constant_value(substitute([comparison], {source: levels[numbers]})[0])

    low, high = np.zeros(comparison.shape, np.int64), np.full(comparison.shape, len(values))
    first, last = at(low), at(high - 1)
    outcomes = np.unique(last[first != last])
    if len(outcomes) != 1:
        return None if len(outcomes) else (low, first, first)
    while (searching := low < high).any():
        middle = (low + high) // 2
        reached = at(np.minimum(middle, len(values) - 1)) == outcomes[0]
        high = np.where(reached, middle, high)
        low = np.where(searching & ~reached, middle + 1, low)
    return low, not outcomes[0], outcomes[0]


def _monotone_source(
    node: Expr, variable: Expr, values: np.ndarray
) -> tuple[Expr, np.ndarray] | None:
    """A node in which the comparison is monotone, and the monotone levels that it takes."""
    while True:
        moving = [x for x in node.inputs if constant_value(x) is None]
        if len(moving) != 1 or (node.op is ops.divide and moving[0] is node.inputs[1]):
            return None
        node = moving[0]
        if node.op not in _MONOTONE:
            break
    if origin(node)[0] is variable:
        return node, values
    if node.size > 1 or variable.size > 1 or len(leaves([node])) > 1:
        return None
    stack = values.reshape(-1, *variable.shape)
    levels = np.ravel(at_each_value([node], variable, stack)[0].eval())  # such as `years[switch]`
    rises = np.diff(levels.astype(float))
    return (node, levels) if np.all(rises >= 0) or np.all(rises <= 0) else None


@dataclass(frozen=True, eq=False)
class _Totals:
    """For each element and value, the total of the rows that are past their cut, or before it."""

    cuts: np.ndarray
    owners: np.ndarray
    n_values: int
    n_elements: int
    is_late: int

    def of(self, rows: Expr) -> Expr:
        ahead = self._ahead_of_time(rows, depth=8)
        return self._running(rows) if ahead is None else ahead

    def _running(self, rows: Expr) -> Expr:
        # Both sides are added up, and nothing subtracted, as a row may be -inf on one side.
        width = self.n_values + 1
        places = self.owners * width + (self.cuts if self.is_late else self.n_values - self.cuts)
        flat = ops.broadcast_to(rows.astype(float), shape=self.cuts.shape).reshape(-1)
        bins = ops.scatter_add(flat, as_expr(places.ravel()), length=self.n_elements * width)
        totals = ops.cumsum(ops.slice_axis(bins.reshape((-1, width)), 1, 0, self.n_values))
        return totals if self.is_late else ops.flip(totals, 1)

    def _ahead_of_time(self, rows: Expr, depth: int) -> Expr | None:
        """Where rows are sums of data times scalars, only the data need running totals."""
        op, inputs = rows.op, rows.inputs
        if constant_value(rows) is not None:
            return self._running(rows)
        if rows.size == 1:
            return ops.mul_left_zero_wins(self._running(as_expr(1.0)), rows.reshape(()))
        if op is ops.multiply or op is ops.mul_left_zero_wins:
            for data, factor in (inputs, inputs[::-1]):
                if constant_value(data) is not None and factor.size == 1:
                    return ops.mul_left_zero_wins(self._running(data), factor.reshape(()))
        if op is ops.guard and inputs[0].size == 1:
            op, inputs = ops.add, (ops.guard(inputs[0], 0.0), inputs[1])
        if not depth or op not in (ops.add, ops.subtract, ops.negative, ops.broadcast_to):
            return None
        parts = [self._ahead_of_time(x, depth - 1) for x in inputs]
        if any(part is None for part in parts):
            return None
        return parts[0] if op is ops.broadcast_to else op(*parts)
