"""Distances between the rows of two matrices."""

from __future__ import annotations

import math

import numpy as np

from ppl import math as pmath
from ppl.graph import Expr, constant_value, freeze

FEW_COLUMNS = 8  # up to which each keeps its own matrix of differences
MOST_DIFFERENCES = 2**22  # that are held for columns which do not need them
EVEN = 100  # a column's range, over the range that its usual gap between neighbours would give


def root(square: Expr) -> Expr:
    """A square root whose gradient is zero, not infinite, where two points coincide."""
    return pmath.where(square > 0, pmath.sqrt(square), 0.0)


def gaps(X: Expr, Xs: Expr) -> list[Expr]:
    """The matrix of differences of each column."""
    return [X[:, i, None] - Xs[:, i] for i in range(X.shape[1])]


def total(parts: list[Expr]) -> Expr:
    return sum(parts[1:], parts[0])


def square_distances(X: Expr, Xs: Expr, weights: Expr | None = None) -> Expr:
    """The sum over the columns of the squared differences, each times its weight."""
    if X.shape[1] <= FEW_COLUMNS:
        squares = [gap**2 for gap in gaps(X, Xs)]
        return total(
            squares if weights is None else [x * weights[i] for i, x in enumerate(squares)]
        )
    is_even, parts = _even_columns(X, Xs), []
    for measure, mask in (_expanded, is_even), (_differenced, ~is_even):
        if len(columns := np.flatnonzero(mask)):
            own = np.ones(len(columns)) if weights is None else weights[columns]
            parts.append(measure(X[:, columns], Xs[:, columns], own))
    return total(parts)


def _differenced(X: Expr, Xs: Expr, weights: Expr | np.ndarray) -> Expr:
    return ((X[:, None] - Xs) ** 2 * weights).sum(axis=2)


def _expanded(X: Expr, Xs: Expr, weights: Expr | np.ndarray) -> Expr:
    """By a matrix product, whose rounding follows the range of the columns."""
    centre = X.mean(axis=0)
    a, b = X - centre, Xs - centre
    return pmath.maximum((a**2 @ weights)[:, None] + b**2 @ weights - 2 * (a * weights) @ b.T, 0.0)


def _even_columns(X: Expr, Xs: Expr) -> np.ndarray:
    """In a large job, the columns of data that have no tight clusters far apart."""
    first, second = freeze([X, Xs])
    is_even = np.zeros(first.shape[1], bool)
    if math.prod(first.shape) * second.shape[0] <= MOST_DIFFERENCES:
        return is_even
    known = [x for x in map(constant_value, (first, second)) if x is not None]
    for i, column in enumerate(np.vstack(known).T if known else ()):
        steps = np.diff(np.unique(column))
        is_even[i] = not len(steps) or steps.sum() <= EVEN * len(steps) * np.quantile(steps, 0.25)
    return is_even
