"""An array whose elements each read a few discrete states, as tables over those states' values.

Elements that are the same function of their states share a row of the table. So a transition
matrix is computed once, however long the chain is, and in whatever way it was written.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from ppl.graph import Expr, Shape, as_expr, ops
from ppl.structure.chains.rolling import joined_rows
from ppl.structure.enumeration import NotSummable

MOST_MOVES = 4096  # the joint values of the states that one term, or one step, reads
MOST_ENTRIES = 2**25  # in a table
TOO_WIDE = "a term reads too many of its elements at once"


class Tabulated(NamedTuple):
    """Element `p` is `table[kinds[p], value of state scope[0][p], value of scope[1][p], ...]`.

    States are numbered, and their values counted, from 0. Along an axis whose state is -1, the
    element's row of the table is constant.
    """

    table: Expr
    kinds: np.ndarray
    scope: Sequence[np.ndarray] = ()

    @property
    def counts(self) -> Shape:
        return self.table.shape[1:]

    def select(self, choose: Callable[[np.ndarray], np.ndarray]) -> Tabulated:
        """The elements that `choose` takes from an array of this shape."""
        scope = [np.asarray(choose(states)) for states in self.scope]
        is_read = [bool((states >= 0).any()) for states in scope]
        table = self.table
        if not all(is_read):
            table = ops.slice_(table, index=(ops.ALL, *[ops.ALL if x else 0 for x in is_read]))
        kept = [states for states, read in zip(scope, is_read, strict=True) if read]
        return Tabulated(table, np.asarray(choose(self.kinds)), kept)


def distinct(keys: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Where each distinct row of integers first occurs, in order, and each row's number."""
    keys = np.ascontiguousarray(keys, np.int64).reshape(len(keys), -1)
    if len(keys) == 1 or (keys == keys[0]).all():
        return np.zeros(1, np.int64), np.zeros(len(keys), np.int64)
    if (keys[1:, 0] > keys[:-1, 0]).all():
        return np.arange(len(keys)), np.arange(len(keys))
    whole = keys if keys.shape[1] == 1 else keys.view(f"V{keys.strides[0]}")
    _, firsts, numbers = np.unique(whole.ravel(), return_index=True, return_inverse=True)
    order = np.argsort(firsts)
    return firsts[order], np.argsort(order)[numbers]


def rows_of(table: Expr, rows: np.ndarray) -> Expr:
    """`table[rows]`, without a gather where the rows follow each other."""
    first, count = int(rows.flat[0]), rows.size
    is_run = np.array_equal(rows.ravel(), np.arange(first, first + count))
    if is_run and (count == len(table) or count > 1):
        run = table if count == len(table) else ops.slice_axis(table, 0, first, first + count)
        return reshaped(run, rows.shape + table.shape[1:])
    return ops.take(table, as_expr(rows))


def reshaped(x: Expr, shape: Shape) -> Expr:
    return x if x.shape == shape else ops.reshape(x, shape=tuple(map(int, shape)))


def afford(rows: int, counts: Shape) -> None:
    if math.prod(counts) > MOST_MOVES:
        raise NotSummable(TOO_WIDE)
    if rows * math.prod(counts) > MOST_ENTRIES:
        raise NotSummable(f"its terms would need a table of over {MOST_ENTRIES:,} numbers")


def _on_axes(table: Expr, axes: Sequence[int], width: int) -> Expr:
    """The table with its states on these axes of `width`, and with length 1 on the others."""
    if list(axes) != sorted(axes):
        order = [0, *(1 + np.argsort(axes)).tolist(), *range(1 + len(axes), table.ndim)]
        table = ops.transpose(table, axes=tuple(order))
    if len(axes) == width:
        return table
    index = [ops.ALL if axis in axes else None for axis in range(width)]
    return ops.slice_(table, index=(ops.ALL, *index))


def side_by_side(
    inputs: Sequence[Tabulated], shape: Shape
) -> tuple[list[Expr], np.ndarray, list[np.ndarray]]:
    """Tables that broadcast together, and their common kinds and scope, for arrays of `shape`.

    Axes of a table after those of its states stay last.
    """
    scope: list[np.ndarray] = []
    counts: list[int] = []
    places = []
    for x in inputs:
        own: list[int] = []
        for states, count in zip(x.scope, x.counts, strict=False):
            states = states if states.shape == shape else np.broadcast_to(states, shape)
            fits = (
                axis
                for axis, known in enumerate(scope)
                if axis not in own and counts[axis] == count and _agree(known, states)
            )
            own.append(axis := next(fits, len(scope)))
            if axis == len(scope):
                scope.append(states)
                counts.append(count)
            elif scope[axis] is not states:
                scope[axis] = np.maximum(scope[axis], states)
        places.append(own)

    varies = [x.kinds.size > 1 and x.kinds.min() < x.kinds.max() for x in inputs]
    varying = [np.broadcast_to(x.kinds, shape) for x, v in zip(inputs, varies, strict=True) if v]
    firsts, kinds = np.zeros(1, np.int64), np.zeros(math.prod(shape), np.int64)
    for own_kinds in varying:
        if len(firsts) < len(kinds):
            firsts, kinds = distinct(kinds * (own_kinds.max() + 1) + own_kinds.ravel())
    afford(len(firsts), tuple(counts))
    tables = []
    for x, v, own in zip(inputs, varies, places, strict=True):
        rows = np.broadcast_to(x.kinds, shape).ravel()[firsts] if v else x.kinds.ravel()[:1]
        tables.append(_on_axes(rows_of(x.table, rows), own, len(scope)))
    return tables, kinds.reshape(shape), scope


def _agree(a: np.ndarray, b: np.ndarray) -> bool:
    return a is b or bool(((a == b) | (a < 0) | (b < 0)).all())


def elementwise(op: Callable[..., Expr], inputs: Sequence[Tabulated], shape: Shape) -> Tabulated:
    tables, kinds, scope = side_by_side(inputs, shape)
    return Tabulated(op(*tables), kinds, scope)


def concatenated(parts: Sequence[Tabulated], axis: int) -> Tabulated:
    counts: list[int] = []
    places = []
    for part in parts:
        own: list[int] = []
        for count in part.counts:
            fits = (i for i, known in enumerate(counts) if known == count and i not in own)
            own.append(next(fits, len(counts)))
            counts += [count] * (own[-1] == len(counts))
        places.append(own)
    tables = [_on_axes(x.table, own, len(counts)) for x, own in zip(parts, places, strict=True)]
    afford(sum(map(len, set(tables))), tuple(counts))
    tables = [
        x if x.shape[1:] == tuple(counts) else ops.broadcast_to(x, shape=(len(x), *counts))
        for x in tables
    ]
    table, offsets = joined_rows(tables)
    kinds = [x.kinds + offset for x, offset in zip(parts, offsets, strict=True)]
    scope = [
        [
            x.scope[own.index(i)] if i in own else np.full(x.kinds.shape, -1)
            for x, own in zip(parts, places, strict=True)
        ]
        for i in range(len(counts))
    ]
    return Tabulated(table, np.concatenate(kinds, axis), [np.concatenate(x, axis) for x in scope])


def common_scope(scope: Sequence[np.ndarray], axes: tuple[int, ...]) -> list[np.ndarray] | None:
    """The states that all elements along these axes read; None if they read different ones."""
    common = [states.max(axis=axes, keepdims=True) for states in scope]
    return [x.squeeze(axes) for x in common] if all(map(_agree, common, scope)) else None


def in_blocks(x: Tabulated, ndim: int) -> Tabulated | None:
    """With the last `ndim` axes moved to the end of the table, if all along them read alike."""
    outer, block = x.kinds.shape[: x.kinds.ndim - ndim], x.kinds.shape[x.kinds.ndim - ndim :]
    if (scope := common_scope(x.scope, tuple(range(len(outer), x.kinds.ndim)))) is None:
        return None
    rows = x.kinds.reshape(-1, *block)
    firsts, kinds = distinct(rows)
    afford(len(firsts) * math.prod(block), x.counts)
    table = rows_of(x.table, rows[firsts])
    order = (0, *range(1 + ndim, table.ndim), *range(1, 1 + ndim))
    return Tabulated(ops.transpose(table, axes=order), kinds.reshape(outer), scope)


def from_blocks(table: Expr, kinds: np.ndarray, scope: Sequence[np.ndarray]) -> Tabulated:
    """The reverse of `in_blocks`."""
    counts, block = table.shape[1 : 1 + len(scope)], table.shape[1 + len(scope) :]
    if not block:
        return Tabulated(table, kinds, scope)
    order = (0, *range(1 + len(scope), table.ndim), *range(1, 1 + len(scope)))
    size, wider = math.prod(block), (..., *[None] * len(block))
    table = reshaped(ops.transpose(table, axes=order), (len(table) * size, *counts))
    kinds = kinds[wider] * size + np.arange(size).reshape(block)
    return Tabulated(table, kinds, [np.broadcast_to(x[wider], kinds.shape) for x in scope])
