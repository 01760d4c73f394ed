"""Checks for the settings of step methods and of `sample`."""

from __future__ import annotations

import contextlib
from typing import Any

import numpy as np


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
