"""A summand as rows: the data that distinguish them, and its graph on a subset of them."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable
from typing import Any, NamedTuple

import numpy as np

from ppl.compiler.rows.terms import Factor, Factors, data_node, scalar
from ppl.graph import Elementwise, Expr, Shape, compact, constant_value, ops, rebuild

# A node, and its axis along which the rows run. None: it is broadcast against the whole term.
Place = tuple[Expr, int | None]


class Key(NamedTuple):
    """Data that a term reads: one line of `table` for each row."""

    table: np.ndarray
    indexes: int  # the length of the array that it indexes; 0 if it is not an index


Keys = dict[Place, Key]


class RowView:
    """The rows of terms of `shape`: along `axis`, or each element if that is None."""

    def __init__(self, shape: Shape, axis: int | None) -> None:
        self.shape, self.axis = shape, axis
        self.count = math.prod(shape) if axis is None else shape[axis]
        self.is_flat = axis is None or len(shape) == 1
        self._sources: dict[Place, list[Place | None] | None] = {}
        self._tables: dict[Place, np.ndarray] = {}

    def table(self, values: Any) -> np.ndarray:
        """Numbers that broadcast against a term, with one line for each row."""
        wide = values if np.shape(values) == self.shape else np.broadcast_to(values, self.shape)
        return self._lines(wide, self.axis)

    def _lines(self, array: np.ndarray, axis: int | None) -> np.ndarray:
        return (np.moveaxis(array, axis, 0) if axis else array).reshape(self.count, -1)

    def from_table(self, table: np.ndarray) -> np.ndarray:
        """The reverse of `table`, for any number of rows."""
        return table[:, 0] if self.axis is None else _along(table, self.shape, self.axis)

    def place(self, node: Expr) -> Place | None:
        """Where the rows are in one of a term's factors; None if it is the same for all."""
        return _aligned(node, len(self.shape), self.axis)

    def sources(self, place: Place) -> list[Place | None] | None:
        """The place of the rows in each input; None if rows cannot be followed into the node."""
        if place not in self._sources:
            node, axis = place
            self._sources[place] = _flat_sources(node) if axis is None else _sources(node, axis)
        return self._sources[place]

    def walk(self, factors: Iterable[Factor]) -> list[Place]:
        """Every place under the factors that varies with the row, inputs first."""
        order: list[Place] = []
        seen: set[tuple[int, int | None]] = set()
        stack = [(self.place(factor.node), False) for factor in factors]
        while stack:
            place, expanded = stack.pop()
            if place is None:
                continue
            if expanded:
                order.append(place)
            elif (id(place[0]), place[1]) not in seen:
                seen.add((id(place[0]), place[1]))
                stack.append((place, True))
                stack += [(source, False) for source in self.sources(place) or ()]
        return order

    def keys(self, factors: Iterable[Factor]) -> Keys | None:
        """The data that distinguish the rows; None if each has a parameter of its own."""
        keys: Keys = {}
        for place in self.walk(factors):
            node, sources = place[0], self.sources(place)
            if (value := constant_value(node)) is not None:
                if _varies(value, place[1]):
                    keys[place] = Key(self._leaf_table(place, value), 0)
            elif sources is None:
                if place[1] is not None or node.size == self.count:
                    return None
                positions = np.arange(node.size).reshape(node.shape)
                keys[place] = Key(self._leaf_table(place, positions), node.size)
            elif node.op is ops.take and sources[0] is None and (index := sources[1]) in keys:
                keys[index] = Key(keys[index].table, node.inputs[0].shape[0])
        return keys

    def _leaf_table(self, place: Place, value: np.ndarray) -> np.ndarray:
        if place not in self._tables:
            axis = place[1]
            self._tables[place] = self.table(value) if axis is None else self._lines(value, axis)
        return self._tables[place]

    def on_rows(self, rows: np.ndarray) -> Callable[[Factors], Factors]:
        """A function that rebuilds factors for these rows. What they share stays shared."""
        return self.on_data(len(rows), lambda place: self._tables[place][rows])

    def on_data(
        self, count: int, table_of: Callable[[Place], np.ndarray]
    ) -> Callable[[Factors], Factors]:
        """A function that rebuilds factors for `count` rows, given the table of each key."""
        built: dict[Place, Expr] = {}

        def new(node: Expr, place: Place | None) -> Expr:
            if place is not None:
                return built[place]
            return scalar(node) if self.axis is None and node.size == 1 else node

        def build(place: Place) -> Expr:
            node, axis = place
            shape = (count,) if axis is None else _with_length(node.shape, axis, count)
            if (value := constant_value(node)) is not None and not _varies(value, axis):
                same = compact(value) if axis is not None else compact(value).reshape(())
                return ops.broadcast_to(data_node(same), shape=shape)
            if value is not None:
                table = table_of(place)
                return data_node(table[:, 0] if axis is None else _along(table, node.shape, axis))
            if (sources := self.sources(place)) is None:
                flat = ops.reshape(node, shape=(node.size,)) if node.ndim > 1 else node
                return _gather(flat, data_node(table_of(place)[:, 0]))
            if node.op is ops.take:
                table_place, index_place = sources
                if table_place is None and index_place is not None:
                    return _gather(node.inputs[0], built[index_place])
                if table_place is not None and index_place is not None:
                    matrix = built[table_place]
                    index = built[index_place] + matrix.shape[1] * np.arange(count)
                    return ops.take(ops.reshape(matrix, shape=(matrix.size,)), index)
            inputs = [new(x, source) for x, source in zip(node.inputs, sources, strict=True)]
            if node.op is ops.broadcast_to or node.op is ops.reshape:
                return node.op(inputs[0], shape=shape)
            return rebuild(node, inputs)

        def rebuilt(factors: Factors) -> Factors:
            for place in self.walk(factors):
                if place not in built:
                    built[place] = build(place)
            return tuple([Factor(role, new(x, self.place(x))) for role, x in factors])

        return rebuilt


def _gather(table: Expr, index: Expr) -> Expr:
    rows = constant_value(index)
    if rows is not None and np.array_equal(rows, np.arange(table.shape[0])):
        return table
    return ops.take(table, index)


def _varies(value: np.ndarray, axis: int | None) -> bool:
    return compact(value).size > 1 if axis is None else value.strides[axis] != 0


def _with_length(shape: Shape, axis: int, length: int) -> Shape:
    return (*shape[:axis], length, *shape[axis + 1 :])


def _along(table: np.ndarray, shape: Shape, axis: int) -> np.ndarray:
    return np.moveaxis(table.reshape(len(table), *shape[:axis], *shape[axis + 1 :]), 0, axis)


def _aligned(operand: Expr, ndim: int, axis: int | None) -> Place | None:
    """The place of the rows in an operand that is broadcast to `ndim` axes."""
    if axis is None:
        return (operand, None) if operand.size > 1 else None
    axis -= ndim - operand.ndim
    return (operand, axis) if axis >= 0 and operand.shape[axis] > 1 else None


def _flat_sources(node: Expr) -> list[Place | None] | None:
    if isinstance(node.op, Elementwise) or node.op is ops.broadcast_to:
        return [_aligned(x, 0, None) for x in node.inputs]
    if node.op is ops.take and node.inputs[0].ndim == 1:
        return [None, (node.inputs[1], None)]
    return None


def _sources(node: Expr, axis: int) -> list[Place | None] | None:
    op, inputs, last = node.op, node.inputs, node.ndim - 1
    if isinstance(op, Elementwise) or op is ops.broadcast_to:
        return [_aligned(x, node.ndim, axis) for x in inputs]
    if op is ops.take:
        table, index = inputs
        if axis < index.ndim:
            return _one_from_each_row(table, index) or [None, (index, axis)]
        return [(table, axis - index.ndim + 1), None]
    if op is ops.matmul:
        left, right = inputs
        return [(left, 0), None] if left.ndim == 2 and axis == 0 else [None, (right, 1)]
    if op in (ops.solve, ops.solve_triangular) and axis == last:
        return [None, (inputs[1], axis)]
    if (op is ops.concatenate and axis != node.attrs["axis"]) or (op is ops.cumsum and axis < last):
        return [(x, axis) for x in inputs]
    inner = _inner_axis(node, axis)
    return None if inner is None else [(inputs[0], inner)]


def _one_from_each_row(flat: Expr, index: Expr) -> list[Place | None] | None:
    """The matrix and the columns, if `flat[index]` is `matrix[arange(n), columns]`."""
    positions = constant_value(index)
    if positions is None or flat.op is not ops.reshape or flat.ndim != 1:
        return None
    (matrix,) = flat.inputs
    if matrix.ndim != 2 or matrix.shape[:1] != index.shape:
        return None
    rows, columns = np.divmod(positions, matrix.shape[1])
    in_order = np.array_equal(rows, np.arange(len(rows)))
    return [(matrix, 0), (data_node(columns), 0)] if in_order else None


def _inner_axis(node: Expr, axis: int) -> int | None:
    """The axis of its input that a reduction or a view passes on whole as `axis`."""
    if node.op is ops.sum_ or node.op is ops.max_:
        return [i for i in range(node.inputs[0].ndim) if i not in node.attrs["axes"]][axis]
    if node.op is ops.transpose:
        return node.attrs["axes"][axis]
    if node.op is ops.reshape:
        old, before = node.inputs[0].shape, math.prod(node.shape[:axis])
        alike = (i for i, n in enumerate(old) if n == node.shape[axis])
        return next((i for i in alike if math.prod(old[:i]) == before), None)
    if node.op is ops.slice_:
        whole: list[int | None] = []
        read = 0
        for entry in node.attrs["index"]:
            if entry is None or isinstance(entry, tuple):
                whole.append(read if entry in (ops.ALL, (None, None, 1)) else None)
            read += entry is not None
        return [*whole, *range(read, node.inputs[0].ndim)][axis]
    return None
