"""`set_subtensor` and `inc_subtensor`: assignment to part of an array, on a copy."""

from __future__ import annotations

from typing import Any

import numpy as np

from ppl.graph import FLOAT, Expr, Op, as_expr, implements, ops, stabilise
from ppl.graph.lengths import Live
from ppl.math.axes import along, count, positions
from ppl.math.casts import whole_like
from ppl.math.indexing import origin, select
from ppl.math.shapes import concatenate, flatten

# `scatter_add` into as many elements as its last input has, however `set_data` changes that.
_scatter_like = Op(
    "scatter_like",
    lambda values, targets, like: (like.shape, FLOAT),
    lambda values, targets, like: ops.scatter_add(values, targets, length=len(like)),
    [lambda g, result, values, targets, like: ops.take(g, targets)],
)


@stabilise.rule(_scatter_like)
def settled_scatter(node: Expr) -> Expr:
    """Data are frozen before graphs are rewritten, so the length is final by then."""
    values, targets, like = node.inputs
    return ops.scatter_add(values.astype(FLOAT), targets, length=int(like.size))


@implements("set")
def set_subtensor(part: Expr, value: Any) -> Expr:
    """A copy of `x` with `x[index] = value`, written `set_subtensor(x[index], value)`.

    >>> pm.math.set_subtensor(pm.math.zeros(3)[1:], 5).eval()
    array([0., 5., 5.])
    """
    return _assign(part, value, add=False)


@implements("inc")
def inc_subtensor(part: Expr, value: Any) -> Expr:
    """A copy of `x` with `value` added to `x[index]`. Repeated indices add up.

    >>> pm.math.inc_subtensor(pm.math.zeros(3)[[0, 0]], 5).eval()
    array([10.,  0.,  0.])
    """
    return _assign(part, value, add=True)


def _assign(part: Expr, value: Any, add: bool) -> Expr:
    found = origin(part)
    if found is None:
        raise TypeError(
            f"The first argument must be an indexed expression, `x[index]`, but it is {part!r}. "
            "For a NumPy array, write pm.math.constant(x)[index]."
        )
    x, entries = found
    value = as_expr(value)
    if value.ndim > part.ndim or any(
        n not in (1, m) for n, m in zip(value.shape[::-1], part.shape[::-1], strict=False)
    ):
        raise ValueError(f"A value of shape {value.shape} does not fit {part!r}, of {part.shape}.")
    dtype = np.result_type(x.dtype, value.dtype)
    may_be_empty = isinstance(part.size, Live)
    if not part.size and not may_be_empty:
        return ops.astype(x, dtype)

    numbers = as_expr(0.0)
    for axis in range(x.ndim):
        numbers = numbers * count(x, (axis,)) + along(positions(x, axis), axis, x.ndim)
    chosen = select(numbers, entries)
    targets, values = flatten(chosen), flatten(ops.fill(chosen, value))
    in_range = ops.total(ops.isnan(targets)) == 0
    targets = ops.to_int(ops.where(in_range, targets, 0.0))
    if add:
        result = x + whole_like(ops.take(_totals(values, targets, x), ops.to_int(numbers)), values)
    else:
        source = ops.take(_last_writers(targets, x), ops.to_int(numbers))
        if may_be_empty:
            values = concatenate([values, np.zeros(1, values.dtype)])
        result = ops.where(source >= 0, ops.take(values, source), x)
    return ops.where(in_range, result, np.nan) if dtype == FLOAT else ops.astype(result, dtype)


def _totals(values: Expr, targets: Expr, x: Expr) -> Expr:
    """For each element of the flat `x`, the sum of the `values` whose target it is."""
    return _scatter_like(values, targets, flatten(ops.fill(x, 0.0)))


def _last_writers(targets: Expr, x: Expr) -> Expr:
    """For each element of the flat `x`, the last place in `targets` that names it, or -1."""
    order = ops.argsort(targets)
    ordered = ops.take(targets, order)
    last = concatenate([ordered[1:] != ordered[:-1], [True]])
    return ops.to_int(_totals(ops.where(last, order + 1.0, 0.0), ordered, x)) - 1
