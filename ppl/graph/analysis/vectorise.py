"""From a graph of one row to a graph of all rows at once, which lie along a new first axis.

The number of rows appears in no attribute, so that the result follows data that change length.
"""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence

from ppl.graph.expr import FLOAT, Expr
from ppl.graph.op import Op
from ppl.graph.ops.elementwise import Elementwise, fill
from ppl.graph.ops.linalg import matmul
from ppl.graph.ops.structure import (
    ALL,
    argsort,
    broadcast_to,
    concatenate,
    cumsum,
    max_,
    reshape,
    slice_,
    sum_,
    take,
    transpose,
    unslice,
    zeros,
)
from ppl.graph.walk import toposort

# Given a node and its inputs, each of which has one more axis than before if it varies by row.
Rule = Callable[..., Expr]


def _lifted(rows: Expr, ndim: int) -> Expr:
    """Rows with axes of length one put first, up to `ndim`, as broadcasting would."""
    missing = ndim + 1 - rows.ndim
    return slice_(rows, index=(ALL, *[None] * missing)) if missing else rows


def repeated(x: Expr, rows: Expr) -> Expr:
    """`x` once for each of `rows`."""
    return fill(slice_(rows, index=(ALL, *[0] * (rows.ndim - 1), *[None] * x.ndim)), x)


def _varying(node: Expr, inputs: Sequence[Expr]) -> list[bool]:
    return [new.ndim > old.ndim for new, old in zip(inputs, node.inputs, strict=True)]


def _shifted(axes: Sequence[int]) -> tuple[int, ...]:
    return tuple([axis + 1 for axis in axes])


def _elementwise(node: Expr, *inputs: Expr) -> Expr:
    pairs = zip(inputs, _varying(node, inputs), strict=True)
    return node.op(*[_lifted(x, node.ndim) if varies else x for x, varies in pairs])


def _concatenate(node: Expr, *parts: Expr) -> Expr:
    varying = _varying(node, parts)
    rows = parts[varying.index(True)]
    stacks = [x if varies else repeated(x, rows) for x, varies in zip(parts, varying, strict=True)]
    return concatenate(*stacks, axis=node.attrs["axis"] + 1)


def _take(node: Expr, source: Expr, index: Expr) -> Expr:
    if _varying(node, (source, index))[1]:
        return take(source, index)
    taken = take(transpose(source, axes=(*range(1, source.ndim), 0)), index)
    return transpose(taken, axes=(node.ndim, *range(node.ndim)))


def _matmul(node: Expr, a: Expr, b: Expr) -> Expr:
    left, right = node.inputs
    varying = _varying(node, (a, b))
    if varying == [True, False] and left.ndim == 1:
        return matmul(a, b)
    if varying == [False, True] and right.ndim == 1:
        return matmul(b, a.T)
    if right.ndim == 2:
        a = slice_(a, index=(*[ALL] * a.ndim, None))
    ndim = left.ndim + right.ndim - 1
    terms = a.astype(FLOAT) * (_lifted(b, ndim) if varying[1] else b)
    return sum_(terms, axes=(left.ndim,))


def _reduction(node: Expr, x: Expr) -> Expr:
    return node.op(x, axes=_shifted(node.attrs["axes"]))


def _along_last(node: Expr, x: Expr) -> Expr:
    return node.op(x)


def _unslice(node: Expr, x: Expr) -> Expr:
    # It arises in gradients alone, which are taken when lengths are final.
    return unslice(x, index=(ALL, *node.attrs["index"]), shape=(x.shape[0], *node.shape))


_RULES: dict[Op, Rule] = {
    slice_: lambda node, x: slice_(x, index=(ALL, *node.attrs["index"])),
    reshape: lambda node, x: reshape(x, shape=(-1, *node.shape)),
    transpose: lambda node, x: transpose(x, axes=(0, *_shifted(node.attrs["axes"]))),
    broadcast_to: lambda node, x: fill(zeros(node.shape), _lifted(x, node.ndim)),
    unslice: _unslice,
    concatenate: _concatenate,
    take: _take,
    matmul: _matmul,
    sum_: _reduction,
    max_: _reduction,
    cumsum: _along_last,
    argsort: _along_last,
}


def can_vectorise(node: Expr, varying: Sequence[bool]) -> bool:
    """Whether `vectorise` handles `node`, given which of its inputs vary by row."""
    if node.size == 0 or (node.op is take and all(varying)):
        return False
    return isinstance(node.op, Elementwise) or node.op in _RULES


def vectorise(outputs: Sequence[Expr], stacks: Mapping[Expr, Expr]) -> list[Expr]:
    """`outputs` for every row, given the rows of some nodes under them in `stacks`."""
    new = dict(stacks)
    for node in toposort(outputs, stop=stacks):
        if node not in new and not new.keys().isdisjoint(node.inputs):
            rule = _RULES.get(node.op, _elementwise)
            new[node] = rule(node, *[new.get(x, x) for x in node.inputs])
    rows = next(iter(stacks.values()))
    return [new[x] if x in new else repeated(x, rows) for x in outputs]
