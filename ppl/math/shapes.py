"""Making, reshaping and joining arrays."""

from __future__ import annotations

import math
from collections.abc import Sequence
from functools import reduce
from typing import Any

import numpy as np

from ppl.graph import FLOAT, Expr, as_expr, escaped, implements, ops
from ppl.graph.expr import TensorLike
from ppl.graph.lengths import Live, derive
from ppl.graph.op import LARGEST_FOLDED
from ppl.graph.walk import following_data
from ppl.math.axes import Axes, first_integers, fixed_number, one_axis, shape_from, some_axes


def constant(x: TensorLike) -> Expr:
    """Numbers, or a nested list of numbers and expressions, as one expression.

    >>> pm.math.constant([10, 20, 30])[1:].eval()
    array([20, 30])
    """
    return as_expr(x)


def full(shape: Any, fill_value: TensorLike, dtype: Any = None) -> Expr:
    """An array of `shape` that repeats `fill_value`.

    >>> pm.math.full(2, 7).eval()
    array([7, 7])
    """
    value = as_expr(fill_value)
    return broadcast_to(value if dtype is None else value.astype(dtype), shape)


def zeros(shape: Any, dtype: Any = FLOAT) -> Expr:
    """An array of zeros.

    >>> pm.math.zeros(2).eval()
    array([0., 0.])
    """
    return full(shape, 0, dtype)


def ones(shape: Any, dtype: Any = FLOAT) -> Expr:
    """An array of ones.

    >>> pm.math.ones(2).eval()
    array([1., 1.])
    """
    return full(shape, 1, dtype)


@implements(np.full_like)
def full_like(x: TensorLike, fill_value: TensorLike, dtype: Any = None) -> Expr:
    """`fill_value` in the shape and, unless `dtype` is given, the dtype of `x`.

    >>> pm.math.full_like([1, 2], 7).eval()
    array([7, 7])
    """
    x = as_expr(x)
    return ops.fill(x, as_expr(fill_value).astype(x.dtype if dtype is None else dtype))


@implements(np.zeros_like)
def zeros_like(x: TensorLike, dtype: Any = None) -> Expr:
    """Zeros in the shape of `x`.

    >>> pm.math.zeros_like([5, 6]).eval()
    array([0, 0])
    """
    return full_like(x, 0, dtype)


@implements(np.ones_like)
def ones_like(x: TensorLike, dtype: Any = None) -> Expr:
    """Ones in the shape of `x`.

    >>> pm.math.ones_like([5, 6]).eval()
    array([1, 1])
    """
    return full_like(x, 1, dtype)


def arange(start: Any, stop: Any = None, step: Any = 1) -> Expr:
    """`np.arange`. With limits made of `data.shape[0]` it follows `set_data`.

    >>> pm.math.arange(1, 4).eval()
    array([1, 2, 3])
    """
    start, stop = (0, start) if stop is None else (start, stop)
    limits: list[Any] = [following_data(limit) for limit in (start, stop, step)]
    limits = [x if isinstance(x, Live) else np.asarray(x).item() for x in limits]
    first, last, stride = limits
    n = derive(_range_length, first, last, stride)
    if isinstance(n, Live) or n > LARGEST_FOLDED:
        return first_integers(n) * as_expr(stride) + as_expr(first)
    return as_expr(np.arange(first, last, stride))


def _range_length(start: float, stop: float, step: float) -> int:
    return max(math.ceil((stop - start) / step), 0)


def eye(n: int, m: int | None = None, k: int = 0) -> Expr:
    """An `n` by `m` matrix with ones on diagonal `k` and zeros elsewhere.

    >>> pm.math.eye(2).eval()
    array([[1., 0.],
           [0., 1.]])
    """
    rows, columns = map(first_integers, shape_from((n, n if m is None else m)))
    return ops.to_float(expand_dims(rows + k, 1) == columns)


@implements(np.reshape)
def reshape(x: TensorLike, shape: Any) -> Expr:
    """The elements of `x`, row by row, in another shape. One length may be -1.

    >>> pm.math.reshape([1, 2, 3, 4], (2, -1)).eval()
    array([[1, 2],
           [3, 4]])
    """
    return ops.reshape(as_expr(x), shape=shape_from(shape))


@implements("flatten", np.ravel)
def flatten(x: TensorLike, ndim: int = 1) -> Expr:
    """`x` as a vector; or with `ndim` axes, of which the last holds all the rest.

    >>> pm.math.flatten([[1, 2], [3, 4]]).eval()
    array([1, 2, 3, 4])
    """
    x = as_expr(x)
    kept = fixed_number(ndim, "`ndim`") - 1
    if not 0 <= kept < max(x.ndim, 1):
        raise ValueError(f"{x!r} has shape {x.shape} and cannot be flattened to {ndim} axes.")
    return x if x.ndim == ndim else ops.reshape(x, shape=(*x.shape[:kept], -1))


def flatten_list(tensors: Sequence[Any]) -> Expr:
    """The elements of all the arrays, as one vector.

    >>> pm.math.flatten_list([[[1, 2]], 3]).eval()
    array([1, 2, 3])
    """
    return concatenate(tensors, axis=None)


@implements(np.transpose)
def transpose(x: TensorLike, axes: Sequence[int] | None = None) -> Expr:
    """`x` with its axes in the order `axes`, by default reversed.

    >>> pm.math.transpose([[1, 2], [3, 4]]).eval()
    array([[1, 3],
           [2, 4]])
    """
    x = as_expr(x)
    order = tuple(range(x.ndim))[::-1] if axes is None else some_axes(shape_from(axes), x)
    return x if order == tuple(range(x.ndim)) else ops.transpose(x, axes=order)


@implements(np.swapaxes)
def swapaxes(x: TensorLike, axis1: int, axis2: int) -> Expr:
    """`x` with two axes exchanged.

    >>> pm.math.swapaxes([[1, 2]], 0, 1).eval()
    array([[1],
           [2]])
    """
    x = as_expr(x)
    order, i, j = list(range(x.ndim)), one_axis(axis1, x), one_axis(axis2, x)
    order[i], order[j] = j, i
    return transpose(x, order)


@implements(np.moveaxis)
def moveaxis(x: TensorLike, source: Axes, destination: Axes) -> Expr:
    """`x` with some axes moved to new places, and the others in their old order.

    >>> pm.math.moveaxis([[1, 2]], 0, 1).eval()
    array([[1],
           [2]])
    """
    x = as_expr(x)
    moved, places = some_axes(source, x), some_axes(destination, x)
    if len(moved) != len(places):
        raise ValueError(f"Axes {source} of {x!r} need as many destinations, not {destination}.")
    order = [axis for axis in range(x.ndim) if axis not in moved]
    for place, axis in sorted(zip(places, moved, strict=True)):
        order.insert(place, axis)
    return transpose(x, order)


@implements(np.expand_dims)
def expand_dims(x: TensorLike, axis: Axes) -> Expr:
    """`x` with new axes of length one at `axis`.

    >>> pm.math.expand_dims([1, 2], 0).eval()
    array([[1, 2]])
    """
    x = as_expr(x)
    added = len(axis) if isinstance(axis, tuple | list) else 1
    return ops.restore_axes(x, some_axes(axis, x, added)) if added else x


@implements(np.squeeze)
def squeeze(x: TensorLike, axis: Axes = None) -> Expr:
    """`x` without the given axes of length one, by default without all of them.

    >>> pm.math.squeeze([[1, 2]]).eval()
    array([1, 2])
    """
    x = as_expr(x)
    axes = [i for i in some_axes(axis, x) if axis is not None or x.shape[i] == 1]
    if any(x.shape[i] != 1 for i in axes):
        raise ValueError(f"Axis {axis} of {x!r}, of shape {x.shape}, is not of length one.")
    for i in axes:
        escaped(x.shape[i], "squeeze, which dropped that axis")
    index = tuple([0 if i in axes else ops.ALL for i in range(x.ndim)])
    return ops.slice_(x, index=index) if axes else x


@implements("dimshuffle")
def dimshuffle(x: Any, *pattern: Any) -> Expr:
    """Theano's transpose: "x" adds an axis, and an axis of length one may be left out."""
    x = as_expr(x)
    if len(pattern) == 1 and isinstance(pattern[0], tuple | list):
        pattern = tuple(pattern[0])
    kept = some_axes([entry for entry in pattern if entry != "x"], x)
    dropped = [axis for axis in range(x.ndim) if axis not in kept]
    ordered = squeeze(transpose(x, [*dropped, *kept]), tuple(range(len(dropped))))
    return expand_dims(ordered, [i for i, entry in enumerate(pattern) if entry == "x"])


@implements(np.broadcast_to)
def broadcast_to(x: TensorLike, shape: Any) -> Expr:
    """`x` repeated up to `shape` by NumPy's rule.

    >>> pm.math.broadcast_to([1, 2], (2, 2)).eval()
    array([[1, 2],
           [1, 2]])
    """
    return ops.broadcast_to(as_expr(x), shape=shape_from(shape))


@implements(np.broadcast_arrays)
def broadcast_arrays(*arrays: Any) -> tuple[Expr, ...]:
    """Each array repeated up to their common shape.

    >>> pm.math.broadcast_arrays(0, [1, 2])[0].eval()
    array([0, 0])
    """
    parts = [as_expr(x) for x in arrays]
    common = reduce(ops.fill, parts)
    return tuple([ops.fill(common, x) for x in parts])


def at_least(x: Any, ndim: int) -> Expr:
    """`x` with leading axes of length one, where it has fewer than `ndim`."""
    x = as_expr(x)
    return expand_dims(x, tuple(range(ndim - x.ndim)))


def _parts(arrays: Any, verb: str) -> list[Expr]:
    parts = [as_expr(x) for x in arrays]
    if not parts:
        raise ValueError(f"`{verb}` needs at least one array.")
    return parts


@implements(np.concatenate)
def concatenate(arrays: Sequence[Any], axis: int | None = 0) -> Expr:
    """Arrays joined along an axis that they have: `concatenate([[0], effects])`.

    >>> pm.math.concatenate([[0], [1, 2]]).eval()
    array([0, 1, 2])
    """
    parts = _parts(arrays, "concatenate")
    if axis is None:
        parts, axis = [flatten(x) for x in parts], 0
    for x in parts:
        if not x.ndim:
            raise ValueError(f"The scalar {x!r} cannot be concatenated: write [x], or use stack.")
    return ops.concatenate(*parts, axis=one_axis(axis, parts[0]))


@implements(np.stack)
def stack(*arrays: Any, axis: int = 0) -> Expr:
    """Arrays of one shape joined along a new axis: `stack([a, b], axis=1)` or `stack(a, b)`.

    >>> pm.math.stack([[1, 2], [3, 4]], axis=1).eval()
    array([[1, 3],
           [2, 4]])
    """
    listed = bool(arrays) and isinstance(arrays[0], tuple | list)
    if listed and len(arrays) == 2 and isinstance(last := arrays[-1], int | np.integer):
        arrays, axis = arrays[:1], int(last)
    parts = _parts(arrays[0] if listed and len(arrays) == 1 else arrays, "stack")
    for x in parts:
        if x.shape != parts[0].shape:
            raise ValueError(
                f"`stack` needs one shape, but {parts[0]!r} has {parts[0].shape} and {x!r} has "
                f"{x.shape}. pm.math.broadcast_arrays gives them one."
            )
    axis = one_axis(axis, parts[0], added=1)
    return ops.concatenate(*[ops.restore_axes(x, (axis,)) for x in parts], axis=axis)


@implements(np.flip)
def flip(x: TensorLike, axis: Axes = None) -> Expr:
    """`x` in reverse order along some axes, by default all.

    >>> pm.math.flip([1, 2, 3]).eval()
    array([3, 2, 1])
    """
    x = as_expr(x)
    return reduce(ops.flip, some_axes(axis, x), x)


@implements(np.hstack)
def _hstack(arrays: Sequence[Any]) -> Expr:
    parts = [at_least(x, 1) for x in arrays]
    return concatenate(parts, axis=min(parts[0].ndim - 1, 1))


@implements(np.vstack)
def _vstack(arrays: Sequence[Any]) -> Expr:
    return concatenate([at_least(x, 2) for x in arrays])


@implements(np.column_stack)
def _column_stack(arrays: Sequence[Any]) -> Expr:
    parts = map(as_expr, arrays)
    return concatenate([x if x.ndim > 1 else transpose(at_least(x, 2)) for x in parts], axis=1)


@implements(np.append)
def _append(x: Any, values: Any, axis: int | None = None) -> Expr:
    return concatenate([x, values], axis)


implements(np.atleast_1d)(lambda x: at_least(x, 1))
implements(np.atleast_2d)(lambda x: at_least(x, 2))
implements(np.copy)(constant)
