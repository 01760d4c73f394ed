"""Vectorisation (vmap): a graph of one row as a graph of all rows, along a new first axis.

The number of rows appears in no attribute, so that the result follows data that change length.
"""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence

import numpy as np

from ppl.graph.expr import FLOAT, Expr
from ppl.graph.named import ALIAS
from ppl.graph.op import Op
from ppl.graph.ops.elementwise import fill
from ppl.graph.ops.linalg import matmul
from ppl.graph.ops.sequences import searchsorted
from ppl.graph.ops.structure import (
    ALL,
    broadcast_to,
    concatenate,
    reshape,
    scatter_add,
    slice_,
    sum_,
    take,
    transpose,
    unslice,
    zeros,
)
from ppl.graph.walk import rebuild, toposort

# Given a node and its inputs, each of which has one more axis than before if it varies by row.
Rule = Callable[..., Expr]


class NoRule(Exception):
    """The operation that it names has no batching rule."""


def _lifted(rows: Expr, ndim: int) -> Expr:
    """Rows with axes of length one put first, up to `ndim`, as broadcasting would."""
    missing = ndim + 1 - rows.ndim
    return slice_(rows, index=(ALL, *[None] * missing)) if missing else rows


def repeated(x: Expr, rows: Expr) -> Expr:
    """`x` once for each of `rows`."""
    return fill(slice_(rows, index=(ALL, *[0] * (rows.ndim - 1), *[None] * x.ndim)), x)


def _varying(node: Expr, inputs: Sequence[Expr]) -> list[bool]:
    return [new.ndim > old.ndim for new, old in zip(inputs, node.inputs, strict=True)]


def _all_stacked(node: Expr, inputs: Sequence[Expr]) -> list[Expr]:
    varying = _varying(node, inputs)
    rows = inputs[varying.index(True)]
    return [x if varies else repeated(x, rows) for x, varies in zip(inputs, varying, strict=True)]


def _concatenate(node: Expr, *parts: Expr) -> Expr:
    return concatenate(*_all_stacked(node, parts), axis=node.attrs["axis"] + 1)


def _searchsorted(node: Expr, table: Expr, values: Expr) -> Expr:
    """One table serves all rows without being copied for each."""
    return rebuild(
        node, [table, values] if table.ndim == 1 else _all_stacked(node, [table, values])
    )


def _rows_last(node: Expr, x: Expr, index: Expr) -> Expr:
    """For a gather or a scatter, which leaves the last axis alone."""
    if index.ndim > node.inputs[1].ndim:
        raise NoRule(node.op.name)
    result = rebuild(node, [transpose(x, axes=(*range(1, x.ndim), 0)), index])
    return transpose(result, axes=(node.ndim, *range(node.ndim)))


def _take(node: Expr, source: Expr, index: Expr) -> Expr:
    varying = _varying(node, (source, index))
    if not all(varying):
        return _rows_last(node, source, index) if varying[0] else take(source, index)
    count, length, *rest = source.shape
    firsts = (np.arange(count) * length).reshape(count, *[1] * (index.ndim - 1))
    return take(source.reshape((count * length, *rest)), index % length + firsts)


def _matmul(node: Expr, a: Expr, b: Expr) -> Expr:
    left, right = node.inputs
    varying = _varying(node, (a, b))
    if not varying[1]:
        if left.ndim == 1:
            return matmul(a, b)
        return reshape(matmul(reshape(a, shape=(-1, b.shape[0])), b), shape=(-1, *node.shape))
    if not varying[0] and right.ndim == 1:
        return matmul(b, a.T)
    if right.ndim == 2:
        a = slice_(a, index=(*[ALL] * a.ndim, None))
    ndim = left.ndim + right.ndim - 1
    terms = a.astype(FLOAT) * _lifted(b, ndim)
    return sum_(terms, axes=(left.ndim,))


def _unslice(node: Expr, x: Expr) -> Expr:
    # It arises in gradients alone, which are taken when lengths are final.
    return unslice(x, index=(ALL, *node.attrs["index"]), shape=(x.shape[0], *node.shape))


# Beside elementwise operations, and those that declare `batch_attrs` or `takes_stacks`.
_RULES: dict[Op, Rule] = {
    reshape: lambda node, x: reshape(x, shape=(-1, *node.shape)),
    broadcast_to: lambda node, x: fill(zeros(node.shape), _lifted(x, node.ndim)),
    unslice: _unslice,
    concatenate: _concatenate,
    take: _take,
    scatter_add: _rows_last,
    matmul: _matmul,
    searchsorted: _searchsorted,
}


def can_vectorise(node: Expr, varying: Sequence[bool]) -> bool:
    """Whether `vectorise` handles `node` for any number of rows, given which inputs vary by row."""
    op = node.op
    if node.size == 0 or (op is take and all(varying)) or (op is scatter_add and varying[1]):
        return False
    return op.is_elementwise or op.batch_attrs is not None or op.takes_stacks or op in _RULES


def vectorise(
    outputs: Sequence[Expr], stacks: Mapping[Expr, Expr], narrow: bool = False
) -> list[Expr]:
    """`outputs` for every row, given the rows of some nodes under them in `stacks`.

    With `narrow`, an axis has length 1 where it would only repeat, in `stacks` and in the results.
    Where both an array and an index into it vary, the index must be in range.
    """
    new = dict(stacks)
    for node in toposort(outputs, stop=stacks):
        if node not in new and not new.keys().isdisjoint(node.inputs):
            new[node] = _batched(node, [new.get(x, x) for x in node.inputs], narrow)
    rows = next(iter(stacks.values()))
    results = [new.get(x, x) for x in outputs]
    return [
        y if y.ndim > x.ndim else repeated(y, rows) for x, y in zip(outputs, results, strict=True)
    ]


def _batched(node: Expr, inputs: list[Expr], narrow: bool) -> Expr:
    op, varying = node.op, _varying(node, inputs)
    if node.size == 0:
        return zeros(node.shape).astype(node.dtype)
    if op is ALIAS or not any(varying):
        return rebuild(node, inputs)
    if op.is_elementwise:
        return op(
            *[_lifted(x, node.ndim) if v else x for x, v in zip(inputs, varying, strict=True)]
        )
    if narrow:
        first = inputs[0]
        if op is broadcast_to:
            return _lifted(first, node.ndim)
        if op.selects and op is not take and first.size == len(first):
            return first.reshape((len(first), *[1] * node.ndim))
        if op is not take or varying[0]:
            inputs = [_widened(x, old) for x, old in zip(inputs, node.inputs, strict=True)]
    if op.batch_attrs:
        return op(*inputs, **op.batch_attrs(**node.attrs))
    if op in _RULES:
        return _RULES[op](node, *inputs)
    if not op.takes_stacks:
        raise NoRule(op.name)
    return rebuild(node, _all_stacked(node, inputs))


def _widened(rows: Expr, one: Expr) -> Expr:
    is_whole = rows.ndim == one.ndim or rows.shape[1:] == one.shape
    return rows if is_whole else broadcast_to(rows, shape=(len(rows), *one.shape))
