"""Expressions with a discrete variable set to one value, or to many along a new first axis."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping
from typing import Any

import numpy as np

from ppl.compiler.hoist import before_broadcast
from ppl.graph import (
    Elementwise,
    Expr,
    Op,
    Pass,
    Shape,
    as_expr,
    ops,
    own_constant,
    rebuild,
    single_value,
    stabilise,
    substitute,
    toposort,
)
from ppl.graph.op import OPS

_ELEMENTWISE = [op for op in OPS.values() if isinstance(op, Elementwise)]

_narrow = Pass("narrow")
_narrow.rule(*_ELEMENTWISE)(before_broadcast)


@_narrow.rule(*_ELEMENTWISE)
def _repeated_number(node: Expr) -> Expr | None:
    """An operand that repeats one number makes no rows of its own."""
    numbers = [single_value(x) if x.size > 1 else None for x in node.inputs]
    if all(number is None for number in numbers):
        return None
    pairs = zip(node.inputs, numbers, strict=True)
    return rebuild(node, [x if number is None else as_expr(number) for x, number in pairs])


@_narrow.rule(ops.take)
def _repeated_index(node: Expr) -> Expr | None:
    """mu[[k, k, k]] -> mu[k], broadcast."""
    source, index = node.inputs
    position = single_value(index)
    return None if position is None else ops.slice_(source, index=(int(position),))


def at_value(outputs: Iterable[Expr], values: Mapping[Expr, Any]) -> list[Expr]:
    """`outputs` with some nodes set to arrays or numbers, and what then repeats done once."""
    constants = {
        node: own_constant(np.broadcast_to(np.asarray(value, node.dtype), node.shape))
        for node, value in values.items()
    }
    return _narrow(stabilise(_narrow(substitute(outputs, constants))))


class NoRule(Exception):
    """An operation cannot be given a first axis."""


def at_each_value(outputs: Iterable[Expr], variable: Expr, values: np.ndarray) -> list[Expr]:
    """`outputs`, which depend on `variable`, for each of `values` along a new first axis.

    Another axis has length 1 where it would only repeat, in `values` and in the results. Indices
    that depend on the variable must be in range.
    """
    outputs = list(outputs)
    stacks = {variable: own_constant(values.astype(variable.dtype))}
    for node in toposort(outputs):
        if not stacks.keys().isdisjoint(node.inputs):
            stacks[node] = _stacked(node, [stacks.get(x) for x in node.inputs], len(values))
    return [stacks[node] for node in outputs]


def _stacked(node: Expr, stacks: list[Any], count: int) -> Expr:
    op, pairs = node.op, list(zip(node.inputs, stacks, strict=True))
    if isinstance(op, Elementwise):
        return rebuild(node, [x if s is None else _with_rank(s, node.ndim) for x, s in pairs])
    if op is ops.broadcast_to:
        return _with_rank(stacks[0], node.ndim)
    if op in (ops.reshape, ops.slice_, ops.transpose) and stacks[0].size == count:
        return stacks[0].reshape((count,) + (1,) * node.ndim)
    if op is ops.take and stacks[0] is None:
        return ops.take(node.inputs[0], stacks[1])
    if op not in _RULES:
        raise NoRule(op.name)
    whole = [None if s is None else _spread(s, (count, *x.shape)) for x, s in pairs]
    return _RULES[op](node, *whole)


def _with_rank(stack: Expr, ndim: int) -> Expr:
    added = (1,) * (ndim + 1 - stack.ndim)
    return stack.reshape((len(stack), *added, *stack.shape[1:])) if added else stack


def _spread(x: Expr, shape: Shape) -> Expr:
    return x if x.shape == shape else ops.broadcast_to(x, shape=shape)


def _shifted(node: Expr) -> tuple[int, ...]:
    return tuple(axis + 1 for axis in node.attrs["axes"])


def _with_stack_last(node: Expr, stack: Expr) -> Expr:
    """For a gather or scatter, which leaves the last axis alone."""
    result = rebuild(node, [stack.transpose((*range(1, stack.ndim), 0)), node.inputs[1]])
    return result.transpose((node.ndim, *range(node.ndim)))


def _take(node: Expr, source: Expr, index: Expr | None) -> Expr:
    if index is None:
        return _with_stack_last(node, source)
    count, length, *rest = source.shape
    firsts = (np.arange(count) * length).reshape(count, *[1] * (index.ndim - 1))
    return ops.take(source.reshape((count * length, *rest)), index % length + firsts)


def _scatter_add(node: Expr, values: Expr, index: Expr | None) -> Expr:
    if index is not None:
        raise NoRule(node.op.name)
    return _with_stack_last(node, values)


def _concatenate(node: Expr, *stacks: Expr | None) -> Expr:
    count = next(len(s) for s in stacks if s is not None)
    pairs = zip(node.inputs, stacks, strict=True)
    parts = [_spread(x, (count, *x.shape)) if s is None else s for x, s in pairs]
    return ops.concatenate(*parts, axis=node.attrs["axis"] + 1)


def _matmul(node: Expr, left: Any, right: Any) -> Expr:
    a, b = node.inputs
    inner, shape = b.shape[0], (len(right if left is None else left), *node.shape)
    if right is None:
        return ops.matmul(left.reshape((-1, inner)), b).reshape(shape)
    if left is None and b.ndim == 1:
        return ops.matmul(right, a.T if a.ndim == 2 else a)
    rows = (a if left is None else left).reshape((-1, a.size // inner, inner, 1))
    columns = right.reshape((-1, 1, inner, b.size // inner))
    return ops.sum_(rows.astype(float) * columns, axes=(2,)).reshape(shape)


# Each takes the node and its inputs' whole stacks, with None for an input that has no stack.
_RULES: dict[Op, Callable[..., Expr]] = {
    ops.reshape: lambda node, x: x.reshape((len(x), *node.shape)),
    ops.transpose: lambda node, x: ops.transpose(x, axes=(0, *_shifted(node))),
    ops.slice_: lambda node, x: ops.slice_(x, index=(ops.ALL, *node.attrs["index"])),
    ops.unslice: lambda node, x: ops.unslice(
        x, index=(ops.ALL, *node.attrs["index"]), shape=(len(x), *node.shape)
    ),
    ops.sum_: lambda node, x: ops.sum_(x, axes=_shifted(node)),
    ops.max_: lambda node, x: ops.max_(x, axes=_shifted(node)),
    ops.cumsum: lambda node, x: ops.cumsum(x),
    ops.argsort: lambda node, x: ops.argsort(x),
    ops.take: _take,
    ops.scatter_add: _scatter_add,
    ops.concatenate: _concatenate,
    ops.matmul: _matmul,
}
