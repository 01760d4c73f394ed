"""Sums, products, extremes and running forms of them, along any axes."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from ppl.graph import BOOL, FLOAT, Expr, as_expr, implements, ops
from ppl.graph.expr import TensorLike
from ppl.math.axes import Axes, along, count, fixed_number, one_axis, positions, some_axes
from ppl.math.casts import whole_like
from ppl.math.indexing import take_along_axis
from ppl.math.kept_axes import DefaultAxis, noted, noted_softmax
from ppl.math.shapes import concatenate, flatten, swapaxes

Reducer = Callable[[Expr, tuple[int, ...]], Expr]

_LAST = DefaultAxis(-1)


def _reduce(reducer: Reducer, x: Any, axis: Axes, keepdims: bool) -> Expr:
    x = as_expr(x)
    if isinstance(keepdims, type | str | np.dtype):  # where NumPy has its dtype
        raise TypeError(f"A reduction of {x!r} takes no dtype. Use .astype first.")
    axes = tuple(sorted(some_axes(axis, x)))
    result = reducer(x, axes)
    return ops.restore_axes(result, axes) if keepdims and axes else result


def _sum(x: Expr, axes: tuple[int, ...]) -> Expr:
    return ops.sum_(x, axes=axes) if axes else (x + 0 if x.dtype == BOOL else x)


def _max(x: Expr, axes: tuple[int, ...]) -> Expr:
    return ops.max_(x, axes=axes) if axes else x


@implements(np.sum)
def sum(x: TensorLike, axis: Axes = None, keepdims: bool = False) -> Expr:
    """The sum along one, several or (None) all axes.

    >>> pm.math.sum([[1, 2], [3, 4]], axis=0).eval()
    array([4, 6])
    """
    return _reduce(_sum, x, axis, keepdims)


@implements(np.mean)
def mean(x: TensorLike, axis: Axes = None, keepdims: bool = False) -> Expr:
    """The mean along one, several or (None) all axes.

    >>> pm.math.mean([[1, 2], [3, 4]], axis=0).eval()
    array([2., 3.])
    """
    return _reduce(lambda x, axes: _sum(x, axes) / count(x, axes), x, axis, keepdims)


@implements(np.var)
def var(x: TensorLike, axis: Axes = None, ddof: int = 0, keepdims: bool = False) -> Expr:
    """The sum of squared deviations, divided by the count less `ddof`.

    >>> pm.math.var([1, 5]).eval()
    array(4.)
    """

    def reducer(x: Expr, axes: tuple[int, ...]) -> Expr:
        squares = _sum(ops.square(x - mean(x, axes, keepdims=True)), axes)
        return squares / ops.maximum(count(x, axes) - ddof, 0)

    return _reduce(reducer, x, axis, keepdims)


@implements(np.std)
def std(x: TensorLike, axis: Axes = None, ddof: int = 0, keepdims: bool = False) -> Expr:
    """The square root of `var`.

    >>> pm.math.std([1, 5]).eval()
    array(2.)
    """
    return ops.sqrt(var(x, axis, ddof, keepdims))


@implements(np.max, np.amax)
def max(x: TensorLike, axis: Axes = None, keepdims: bool = False) -> Expr:
    """The largest element along one, several or (None) all axes.

    >>> pm.math.max([[1, 2], [3, 4]], axis=0).eval()
    array([3, 4])
    """
    return _reduce(_max, x, axis, keepdims)


@implements(np.min, np.amin)
def min(x: TensorLike, axis: Axes = None, keepdims: bool = False) -> Expr:
    """The smallest element along one, several or (None) all axes.

    >>> pm.math.min([[1, 2], [3, 4]], axis=0).eval()
    array([1, 2])
    """
    return _reduce(lambda x, axes: ops.astype(-_max(-x, axes), x.dtype), x, axis, keepdims)


@implements(np.any)
def any(x: TensorLike, axis: Axes = None, keepdims: bool = False) -> Expr:
    """Whether some element is true, or not zero.

    >>> pm.math.any([[1, 0], [0, 0]], axis=1).eval()
    array([ True, False])
    """
    return sum(ops.astype(x, BOOL), axis, keepdims) > 0


@implements(np.all)
def all(x: TensorLike, axis: Axes = None, keepdims: bool = False) -> Expr:
    """Whether every element is true, or not zero.

    >>> pm.math.all([[1, 0], [1, 1]], axis=1).eval()
    array([False,  True])
    """
    return sum(ops.logical_not(as_expr(x)), axis, keepdims) == 0


def _product(x: Expr, add_up: Callable[[Expr], Expr]) -> Expr:
    """A product from sums of logarithms, with signs and zeros counted apart.

    Up to two zeros stay factors, so that the gradient and the Hessian are right there.
    """
    zero = x == 0
    magnitude = ops.exp(add_up(ops.log(ops.where(zero, 1.0, ops.abs_(x)))))
    others = ops.where(add_up(x < 0) % 2 == 1, -magnitude, magnitude)
    zeros, vanishing = add_up(zero), ops.where(zero, x, 0.0)
    one = add_up(vanishing)
    two = 0.5 * (ops.square(one) - add_up(ops.square(vanishing)))
    factor = ops.where(zeros == 1, one, two)
    result = ops.where(zeros == 0, others, ops.where(zeros <= 2, others * factor, 0.0))
    return whole_like(result, x)


@implements(np.prod)
def prod(x: TensorLike, axis: Axes = None, keepdims: bool = False) -> Expr:
    """The product along one, several or (None) all axes.

    >>> pm.math.prod([[1, 2], [3, 4]], axis=0).eval()
    array([3, 8])
    """
    return _product(as_expr(x), lambda terms: sum(terms, axis, keepdims))


def logsumexp(x: TensorLike, axis: Axes = None, keepdims: bool = True) -> Expr:
    """`log(sum(exp(x)))`, without overflow. As in PyMC3, it keeps the summed axes by default.

    PyMC 6 drops them: pass `keepdims=False` for that.

    >>> pm.math.logsumexp([[0, 0]], axis=1).eval()
    array([[0.69314718]])
    """

    def reducer(x: Expr, axes: tuple[int, ...]) -> Expr:
        return ops.logsumexp(x, axes) if axes else x

    result = _reduce(reducer, ops.astype(x, FLOAT), axis, keepdims)
    return noted(result) if keepdims else result


def _below_largest(x: Any, axis: Axes) -> Expr:
    """`x` less its largest element, in the form that the stable rewrites leave alone."""
    x = ops.astype(x, FLOAT)
    axes = tuple(sorted(some_axes(axis, x)))
    largest = ops.stop_gradient(_max(x, axes))
    return x - ops.restore_axes(ops.where(ops.isfinite(largest), largest, 0.0), axes)


def softmax(x: TensorLike, axis: Axes = _LAST) -> Expr:
    """`exp(x)`, scaled to sum to 1 along `axis`, by default the last.

    PyMC 6's default is `axis=None`, all elements. So a model that flattens the softmax of a matrix
    must give the axis.

    >>> pm.math.softmax([0, np.log(3)]).eval()
    array([0.25, 0.75])
    """
    weights = ops.exp(_below_largest(x, axis))
    return noted_softmax(weights / sum(weights, axis, keepdims=True), axis)


def log_softmax(x: TensorLike, axis: Axes = _LAST) -> Expr:
    """`log(softmax(x, axis))`, without underflow.

    >>> pm.math.log_softmax([0, 0]).eval()
    array([-0.69314718, -0.69314718])
    """
    shifted = _below_largest(x, axis)
    return noted_softmax(shifted - ops.log(sum(ops.exp(shifted), axis, keepdims=True)), axis)


def _along(function: Callable[[Expr], Expr], x: Any, axis: int | None) -> Expr:
    """A function of the last axis, on `axis` or on the flat `x`."""
    if axis is None:
        return function(flatten(x))
    return swapaxes(function(swapaxes(x, axis, -1)), axis, -1)


@implements(np.cumsum)
def cumsum(x: TensorLike, axis: int | None = None) -> Expr:
    """Running sums along `axis`, or over the flat `x`.

    >>> pm.math.cumsum([1, 2, 3]).eval()
    array([1, 3, 6])
    """
    return _along(ops.cumsum, x, axis)


@implements(np.cumprod)
def cumprod(x: TensorLike, axis: int | None = None) -> Expr:
    """Running products along `axis`, or over the flat `x`.

    >>> pm.math.cumprod([1, 2, 3]).eval()
    array([1, 2, 6])
    """
    return _along(lambda x: _product(x, ops.cumsum), x, axis)


@implements(np.diff)
def diff(
    x: TensorLike, n: int = 1, axis: int = -1, prepend: Any = None, append: Any = None
) -> Expr:
    """Differences of neighbours along `axis`, taken `n` times.

    >>> pm.math.diff([1, 4, 9]).eval()
    array([3, 5])
    """
    x = as_expr(x)
    axis = one_axis(axis, x)
    if (n := fixed_number(n, "`n`")) < 0:
        raise ValueError(f"The order of differences of {x!r} cannot be negative, but it is {n}.")
    if n and (prepend is not None or append is not None):
        edge = ops.slice_axis(x, axis, None, 1)
        parts = [as_expr(part) for part in (prepend, x, append) if part is not None]
        x = concatenate([part if part.ndim else ops.fill(edge, part) for part in parts], axis)
    for _ in range(n):
        later, earlier = ops.slice_axis(x, axis, 1, None), ops.slice_axis(x, axis, None, -1)
        x = later != earlier if x.dtype == BOOL else later - earlier
    return x


@implements(np.argsort)
def argsort(x: TensorLike, axis: int | None = -1) -> Expr:
    """The indices that sort `x` along `axis`. Ties keep their order.

    >>> pm.math.argsort([30, 10, 20]).eval()
    array([1, 2, 0])
    """
    return _along(ops.argsort, x, axis)


@implements(np.sort)
def sort(x: TensorLike, axis: int | None = -1) -> Expr:
    """`x` in increasing order along `axis`.

    >>> pm.math.sort([3, 1, 2]).eval()
    array([1, 2, 3])
    """
    return take_along_axis(x, argsort(x, axis), axis)


@implements(np.argmax)
def argmax(x: TensorLike, axis: int | None = None, keepdims: bool = False) -> Expr:
    """The index of the first largest element along `axis`, or in the flat `x`.

    >>> pm.math.argmax([1, 3, 2]).eval()
    array(1)
    """
    x = as_expr(x)
    if axis is None:
        index = argmax(flatten(x), 0)
        return ops.restore_axes(index, range(x.ndim)) if keepdims else index
    axis = one_axis(axis, x)
    wins = (x == max(x, axis, keepdims=True)) | ops.isnan(x)
    places = along(positions(x, axis), axis, x.ndim)
    return min(ops.where(wins, places, count(x, (axis,))), axis, keepdims)


@implements(np.argmin)
def argmin(x: TensorLike, axis: int | None = None, keepdims: bool = False) -> Expr:
    """The index of the first smallest element along `axis`, or in the flat `x`.

    >>> pm.math.argmin([2, 1, 3]).eval()
    array(1)
    """
    return argmax(-as_expr(x), axis, keepdims)


@implements(np.average)
def _average(x: Any, axis: Axes = None, weights: Any = None, keepdims: bool = False) -> Expr:
    if weights is None:
        return mean(x, axis, keepdims)
    x, weights = as_expr(x), as_expr(weights)
    if weights.shape != x.shape:
        if not isinstance(axis, int) or weights.shape != (x.shape[one_axis(axis, x)],):
            raise ValueError(f"Weights of shape {weights.shape} do not fit {x!r}, of {x.shape}.")
        weights = ops.fill(x, along(weights, axis, x.ndim))
    return sum(x * weights, axis, keepdims) / sum(weights, axis, keepdims)


@implements(np.median)
def _median(x: Any, axis: int | None = None) -> Expr:
    x, axis = (flatten(x), 0) if axis is None else (as_expr(x), axis)
    n = count(x, (one_axis(axis, x),))
    middle = sort(x, axis).take([(n - 1) // 2, n // 2], axis)
    return ops.where(any(ops.isnan(x), axis), np.nan, mean(middle, axis))


implements(np.count_nonzero)(lambda x, axis=None: sum(x.astype(BOOL), axis))
implements(np.ptp)(lambda x, axis=None: max(x, axis) - min(x, axis))
