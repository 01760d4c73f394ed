"""Evenly spaced numbers, and looking values up in a sorted table."""

from __future__ import annotations

from typing import Any

import numpy as np

from ppl.common.choices import one_of
from ppl.graph import FLOAT, Expr, as_expr, constant_value, implements, ops
from ppl.graph.expr import TensorLike
from ppl.graph.ops import sequences
from ppl.graph.walk import names_under
from ppl.math import reductions
from ppl.math.axes import along, count, first_integers, whole_number
from ppl.math.shapes import concatenate, flatten, moveaxis


@implements(np.linspace)
def linspace(
    start: TensorLike,
    stop: TensorLike,
    num: int = 50,
    endpoint: bool = True,
    retstep: bool = False,
    dtype: Any = None,
    axis: int = 0,
) -> Any:
    """`np.linspace`: `num` evenly spaced numbers, between limits that may be random.

    >>> pm.math.linspace(0, 1, 3).eval()
    array([0. , 0.5, 1. ])
    """
    start, stop, n = ops.astype(start, FLOAT), as_expr(stop), whole_number(num, "`num`")
    if n < 0:
        raise ValueError(f"num cannot be negative, but it is {n}.")
    gaps = ops.maximum(as_expr(n - bool(endpoint)), 1)
    step = (stop - start) / gaps
    places = along(first_integers(n), 0, step.ndim + 1)
    points = moveaxis(ops.where(places == gaps, stop, start + places * step), 0, axis)
    if dtype is not None:
        points = (ops.floor(points) if np.dtype(dtype).kind in "iu" else points).astype(dtype)
    return (points, step) if retstep else points


@implements(np.searchsorted)
def searchsorted(x: TensorLike, v: TensorLike, side: str = "left") -> Expr:
    """The places in the ascending vector `x` at which the values `v` would keep it in order.

    >>> pm.math.searchsorted([10, 20, 30], [5, 25]).eval()
    array([0, 2])
    """
    table, v = ops.astype(x, FLOAT), ops.astype(v, FLOAT)
    if table.ndim != 1:
        raise ValueError(f"searchsorted needs a vector, but {table!r} has shape {table.shape}.")
    right = one_of("side", side, ("left", "right")) == "right"
    return ops.reshape(sequences.searchsorted(table, flatten(v), right=right), shape=v.shape)


@implements(np.interp)
def interp(
    x: TensorLike,
    xp: TensorLike,
    fp: TensorLike,
    left: TensorLike | None = None,
    right: TensorLike | None = None,
    period: TensorLike | None = None,
) -> Expr:
    """`np.interp`: the line through the points `(xp, fp)`, at `x`. All of them may be random.

    Beyond the points it is `left` and `right`, by default the first and last of `fp`. `xp` must
    ascend; where a random one does not, the result is NaN.

    >>> pm.math.interp([0.5, 3], [0, 1, 2], [0, 10, 40]).eval()
    array([ 5., 40.])
    """
    x, xp, fp = (ops.astype(part, FLOAT) for part in (x, xp, fp))
    if xp.ndim != 1 or xp.shape != fp.shape or not xp.size:
        raise ValueError(
            f"interp needs vectors xp and fp of one length, but {xp!r} has shape {xp.shape} and "
            f"{fp!r} has shape {fp.shape}."
        )
    fp = ops.reshape(fp, shape=xp.shape)  # refuses new data of two lengths
    if period is not None:
        span, left, right = abs(as_expr(period)), None, None
        x, order = x % span, reductions.argsort(xp % span)
        xp, fp = ops.take(xp % span, order), ops.take(fp, order)
        xp = concatenate([xp[-1:] - span, xp, xp[:1] + span])
        fp = concatenate([fp[-1:], fp, fp[:1]])
    ascends = reductions.all(xp[1:] >= xp[:-1])
    if not names_under(xp) and not ascends.eval():
        raise ValueError(f"The points xp of interp must ascend, with no gap, but {xp!r} does not.")
    above = searchsorted(xp, x, "right")
    low, high = ops.maximum(above - 1, 0), ops.minimum(above, count(xp, (0,)) - 1)
    start, level = ops.take(xp, low), ops.take(fp, low)
    share = ops.where(low == high, 0.0, (x - start) / (ops.take(xp, high) - start))
    line = level + ops.mul_left_zero_wins(share, ops.take(fp, high) - level)
    for outside, value in (x < xp[0], left), (x > xp[-1], right):
        line = line if value is None else ops.where(outside, as_expr(value), line)
    return ops.where(ascends & ~ops.isnan(x), line, np.nan)


def unique(
    x: TensorLike,
    return_index: bool = False,
    return_inverse: bool = False,
    return_counts: bool = False,
    axis: int | None = None,
) -> Any:
    """`np.unique`, for data. A random array has no fixed number of distinct values.

    >>> pm.math.unique([3, 1, 3]).eval()
    array([1, 3])
    """
    x = as_expr(x)
    if names := names_under(x):
        raise TypeError(f"`unique` of an expression of {names} would have no fixed shape.")
    values = np.asarray(x) if constant_value(x) is None else constant_value(x)
    options: Any = return_index, return_inverse, return_counts, axis
    found = np.unique(values, *options)  # type: ignore[arg-type]
    return tuple(map(as_expr, found)) if isinstance(found, tuple) else as_expr(found)
