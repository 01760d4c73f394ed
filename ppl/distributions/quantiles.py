"""Quantiles of any distribution with tails, by bisection: in the graph, or of numbers."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from ppl import math as pmath
from ppl.graph import Expr, ops

# The search is in arcsinh of the unconstrained value, which reaches every float within these.
_REACH, _WHOLE_REACH = 700.0, 37.0
_HALVINGS = 110
_TIE = 1e-12  # in a logarithm: a discrete cdf that equals q but for rounding has reached it
_LARGEST = 1e300
_MAGNITUDE_BITS = np.int64(2**63 - 1)


def by_bisection(distribution: Any, q: Expr) -> Expr:
    """The least x with P(X <= x) >= q, for q strictly between 0 and 1."""
    transform, is_whole = distribution.support.transform(), distribution.discrete
    shape = np.broadcast_shapes(q.shape, distribution.implied_shape)
    if transform is not None:  # it may fall, as that of an upper bound does
        low, high = (transform.backward(pmath.full(shape, u)) for u in (-_REACH, _REACH))
        sign = ops.where(high < low, -1.0, 1.0)

    def value(place: Expr) -> Expr:
        u = ops.sinh(place)
        if transform is not None:
            return transform.backward(sign * u)
        return ops.floor(u) if is_whole else u

    def excess(x: Expr) -> tuple[Expr, Expr]:
        """The logarithm of the smaller tail, and how far past q it puts `x`."""
        tail = ops.where(q < 0.5, distribution.logcdf(x), distribution.logsf(x))
        return tail, ops.where(q < 0.5, tail - ops.log(q), ops.log1p(-q) - tail)

    def halve(width: Expr, high: Expr) -> Expr:
        return ops.where(excess(value(high - width))[1] >= -_TIE * is_whole, high - width, high)

    reach = _WHOLE_REACH if is_whole else _REACH
    widths = reach * 0.5 ** np.arange(_HALVINGS)
    x = ops.stop_gradient(value(pmath.scan(halve, widths, pmath.full(shape, reach))[-1]))
    # Newton's steps change nothing but the derivatives: two make the first three orders right.
    for _ in range(0 if is_whole else 2):
        tail, past = excess(x)
        step = past * ops.exp(tail - distribution.logp(x))
        x = x - ops.where(ops.isfinite(step), step, 0.0)
    return x


def _ranked(bits: np.ndarray) -> np.ndarray:
    """From the bits of floats to integers in the same order, and back."""
    return np.where(bits < 0, bits ^ _MAGNITUDE_BITS, bits)


def first_where(
    holds: Callable[[np.ndarray], np.ndarray], lower: np.ndarray, upper: np.ndarray
) -> np.ndarray:
    """For each element, the least float between the bounds from which on `holds` is true.

    It halves the count of floats that are left, so it is exact in 64 steps at any scale.
    """
    low, high = (
        _ranked(np.clip(bound, -_LARGEST, _LARGEST, dtype=np.float64).view(np.int64))
        for bound in (lower, upper)
    )
    while (unsettled := low < high).any():
        middle = (low >> 1) + (high >> 1) + (low & high & 1)
        reached = holds(_ranked(middle).view(np.float64))
        low = np.where(unsettled & ~reached, middle + 1, low)
        high = np.where(reached, middle, high)
    return _ranked(high).view(np.float64)
