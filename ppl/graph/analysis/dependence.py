"""Sparsity: which elements of a variable each element of an expression can depend on.

The answer holds for every value of every leaf. It may list too much, never too little: an
operation without a rule here makes each of its results depend on all of its inputs.
"""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np

from ppl.graph import Elementwise, Expr, constant_value, dependents, ops, toposort
from ppl.graph.analysis.values import is_finite, value_range
from ppl.graph.ops.decompositions import eigh, expm, parted, qr, svd
from ppl.graph.ops.series import sum_series

# A table has shape (width, *node.shape). Along its first axis it lists, for an element of the
# node, flat positions in the variable counted from 1; zeros fill it up.
Table = np.ndarray

_ALWAYS_AFFORDABLE = 2**16  # entries in a table
_MEAN_WIDTH = 64
_ON_STACKS = (
    *(ops.cholesky, ops.solve, ops.solve_triangular, ops.log_abs_det, ops.det_sign),
    *(eigh, expm, qr, svd),
)


class _Entangled(Exception):
    """A table would be far larger than the graph's own arrays."""


def dependence(outputs: Iterable[Expr], variable: Expr) -> list[Table] | None:
    """A table for each output, or None if most elements depend on most of the variable."""
    positions = np.arange(1, variable.size + 1, dtype=np.int32)
    return follow_labels(outputs, {variable: positions.reshape(variable.shape)})


def follow_labels(outputs: Iterable[Expr], labels: Mapping[Expr, np.ndarray]) -> list[Table] | None:
    """As `dependence`, for positive numbers that label the elements of any nodes."""
    outputs = list(outputs)
    moved = dependents(outputs, labels)
    order = [node for node in toposort(outputs, stop=labels) if node in moved]
    largest = max(node.size for node in [*labels, *order])
    tracer = _Tracer(max(_ALWAYS_AFFORDABLE, _MEAN_WIDTH * largest))
    last_user: dict[Expr, Expr | None] = {x: node for node in order for x in node.inputs}
    last_user.update(dict.fromkeys(outputs))
    tables = {node: label.astype(np.int32)[None] for node, label in labels.items()}
    try:
        for node in order:
            if node not in labels:
                tables[node] = tracer.table(node, [tables.get(x, _empty(x)) for x in node.inputs])
                for x in node.inputs:
                    if last_user[x] is node:
                        tables.pop(x, None)
    except _Entangled:
        return None
    return [tables.get(node, _empty(node)) for node in outputs]


def _empty(node: Expr) -> Table:
    return np.zeros((0, *node.shape), np.int32)


class _Tracer:
    def __init__(self, budget: int) -> None:
        self.budget = budget

    def table(self, node: Expr, inputs: list[Table]) -> Table:
        op: Any = node.op
        if node.size == 0 or not any(table.size for table in inputs):
            return _empty(node)
        if isinstance(op, Elementwise) or op is parted:
            return self._union(node, inputs)
        if (op.selects and op is not ops.take) or op is ops.unslice:
            self._afford(len(inputs[0]), node)
            return op.batch(inputs[0], **node.attrs)
        if op is ops.concatenate:
            width = self._afford(max(map(len, inputs)), node)
            return np.concatenate([_padded(x, width) for x in inputs], node.attrs["axis"] + 1)
        if op is ops.sum_ or op is ops.max_:
            return _merged(inputs[0], node.attrs["axes"])
        if op is ops.cumsum or op is ops.argsort:
            return self._union(node, [_merged(inputs[0], [node.ndim - 1])[..., None]])
        if op is ops.take:
            return self._take(node, *inputs)
        if op is ops.matmul:
            return self._matmul(node, *inputs)
        if op in _ON_STACKS:  # each matrix of a stack stands alone
            stack = node.inputs[0].shape[:-2]
            merged = [_merged(table, [len(stack), len(stack) + 1]) for table in inputs]
            own = (1,) * (node.ndim - len(stack))
            return self._union(node, [table.reshape(table.shape + own) for table in merged])
        if op is sum_series:  # each row stands alone
            return self._union(node, [_merged(x, range(1, x.ndim - 1))[..., None] for x in inputs])
        if op is ops.scatter_add and (index := constant_value(node.inputs[1])) is not None:
            rows = inputs[0].reshape(len(inputs[0]), index.size, *node.shape[1:])
            target = index.ravel() % node.shape[0]
            return self._collect(node, rows, target, np.arange(index.size), node.shape[0])
        return self._union(node, [_merged(table, range(table.ndim - 1)) for table in inputs])

    def _take(self, node: Expr, source: Table, index: Table) -> Table:
        array, position = node.inputs
        parts = [index.reshape(index.shape + (1,) * (array.ndim - 1))]
        # Indexing several axes chooses between the real position and one that is out of range.
        choices = position.inputs[1:] if position.op is ops.where else [position]
        for choice in choices if len(source) else ():
            length = array.shape[0]
            low, high = (np.broadcast_to(end, position.shape) for end in value_range(choice))
            # Negative indices wrap, and those out of range are clamped.
            wraps = (low < 0) & (high >= 0)
            low = np.where(wraps, 0, np.where(low < 0, low + length, low))
            high = np.where(wraps, length, np.where(high < 0, high + length, high))
            low, high = (np.clip(end, 0, length - 1).astype(np.int64) for end in (low, high))
            span = int((high - low).max()) + 1
            self._afford(span * len(source), node)
            steps = np.arange(span).reshape(span, *[1] * position.ndim)
            reachable = source[:, np.minimum(low + steps, high)]
            parts.append(_distinct(reachable.reshape(-1, *node.shape)))
        return self._union(node, parts)

    def _matmul(self, node: Expr, left: Table, right: Table) -> Table:
        a, b = node.inputs
        inner = b.shape[0]
        left = left.reshape(len(left), a.size // inner, inner)
        right = right.reshape(len(right), inner, b.size // inner)
        # Zeros of a constant factor join nothing, provided that the other factor is finite.
        if (matrix := constant_value(a)) is not None and is_finite(b):
            rows, inners = np.nonzero(matrix.reshape(-1, inner))
            table = self._collect(node, right, rows, inners, left.shape[1])
        elif (matrix := constant_value(b)) is not None and is_finite(a):
            columns, inners = np.nonzero(matrix.reshape(inner, -1).T)
            table = self._collect(node, left.swapaxes(1, 2), columns, inners, right.shape[2])
            table = table.swapaxes(1, 2)
        else:
            by_row, by_column = _merged(left, [1])[:, :, None], _merged(right, [0])[:, None]
            width = self._afford(len(by_row) + len(by_column), node)
            table = np.empty((width, left.shape[1], right.shape[2]), np.int32)
            table[: len(by_row)], table[len(by_row) :] = by_row, by_column
            table = _distinct(table)
        return table.reshape(len(table), *node.shape)

    def _collect(
        self, node: Expr, table: Table, target: np.ndarray, source: np.ndarray, length: int
    ) -> Table:
        """`length` rows, each the union of the table's `source` rows that have it as `target`."""
        order = np.argsort(target, kind="stable")
        target, source = target[order], source[order]
        rank = np.arange(target.size) - np.searchsorted(target, target)
        most = int(rank.max(initial=-1)) + 1
        width = self._afford(most * len(table), node)
        result = np.zeros((len(table), most, length, *table.shape[2:]), np.int32)
        result[:, rank, target] = table[:, source]
        return _distinct(result.reshape(width, length, *table.shape[2:]))

    def _union(self, node: Expr, tables: list[Table]) -> Table:
        tables = list({id(table): table for table in tables if len(table)}.values())
        self._afford(max(map(len, tables), default=0), node)
        wide = [
            np.broadcast_to(
                table.reshape(len(table), *[1] * (node.ndim + 1 - table.ndim), *table.shape[1:]),
                (len(table), *node.shape),
            )
            for table in tables
        ]
        if not wide:
            return _empty(node)
        if all(np.array_equal(table, wide[0]) for table in wide[1:]):
            return wide[0]
        return _distinct(np.concatenate(wide))

    def _afford(self, width: int, node: Expr) -> int:
        if width * node.size > self.budget:
            raise _Entangled
        return width


def _padded(table: Table, width: int) -> Table:
    return np.concatenate([table, np.zeros((width - len(table), *table.shape[1:]), np.int32)])


def _merged(table: Table, axes: Iterable[int]) -> Table:
    """The union along these axes of the node."""
    sources = [axis + 1 for axis in axes]
    moved = np.moveaxis(table, sources, range(len(sources)))
    kept = moved.shape[len(sources) + 1 :]
    return _distinct(moved.reshape(int(np.prod(moved.shape[: len(sources) + 1])), *kept))


def _distinct(table: Table) -> Table:
    if len(table) < 2:
        return table
    table = np.sort(table, axis=0)
    table[1:][table[1:] == table[:-1]] = 0
    table.sort(axis=0)
    return table[table.reshape(len(table), -1).any(axis=1)]
