"""Checks for the settings of step methods and of `sample`."""

from __future__ import annotations

import contextlib
import math
import numbers
from typing import Any

import numpy as np


def whole_number(name: str, value: Any, least: int = 0) -> int:
    """`value` as an int; `1e4` counts as one."""
    if isinstance(value, bool) or not isinstance(value, numbers.Real):
        raise TypeError(f"{name} must be a whole number, not {value!r}")
    number: Any = value
    if not least <= number < 2**62 or number != int(number):
        raise ValueError(f"{name} must be a whole number of at least {least}, not {value!r}")
    return int(number)


def between(name: str, value: Any, low: float = 0.0, high: float = math.inf) -> float:
    """`value` as a float strictly between the bounds."""
    if not isinstance(value, numbers.Real):
        raise TypeError(f"{name} must be a number, not {value!r}")
    if not low < float(value) < high:
        raise ValueError(f"{name} must lie between {low:g} and {high:g}, not {value!r}")
    return float(value)


def positive_vector(name: str, value: Any, size: int) -> np.ndarray:
    """A positive number for each of `size` elements, from one number or that many."""
    array = np.asarray(value, float)
    if array.ndim > 1 or array.size not in (1, size):
        raise ValueError(
            f"{name} has shape {array.shape}, but the step's variables have {size} "
            "elements on the unconstrained scale"
        )
    if not (np.isfinite(array) & (array > 0)).all():
        raise ValueError(f"{name} must be positive and finite, not {value!r}")
    return np.full(size, array)


def cholesky_factor(name: str, value: Any, size: int) -> np.ndarray:
    """The lower factor of a symmetric positive definite matrix over `size` elements."""
    matrix = np.asarray(value, float)
    if matrix.shape != (size, size):
        raise ValueError(
            f"{name} has shape {matrix.shape}, but the step's variables have {size} "
            "elements on the unconstrained scale"
        )
    scale = np.sqrt(np.abs(np.diag(matrix)))
    if (
        np.isfinite(matrix).all()
        and (abs(matrix - matrix.T) <= 1e-6 * np.outer(scale, scale)).all()
    ):
        with contextlib.suppress(np.linalg.LinAlgError):
            return np.linalg.cholesky(matrix)
    raise ValueError(f"{name} must be a symmetric positive definite matrix")
