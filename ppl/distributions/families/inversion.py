"""Bisection over all floating-point numbers, to invert a distribution function."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

_LARGEST = 1e300
_MAGNITUDE_BITS = np.int64(2**63 - 1)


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
