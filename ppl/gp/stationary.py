"""Covariance functions of the distance between two points, with unit variance."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from ppl import math as pmath
from ppl.gp.covariance import Covariance
from ppl.gp.inputs import for_each_point, positive, scalar
from ppl.graph import Expr, Placeholder, constant_value, freeze, leaves

FEW_COLUMNS = 8  # up to which each keeps its own matrix of differences
MOST_DIFFERENCES = 2**22  # that are held for columns which do not need them
EVEN = 100  # a column's range, over the range that its usual gap between neighbours would give


class Stationary(Covariance):
    """A function of `r`, the distance between two points in units of the length scale.

    Give `ls` or its inverse `ls_inv`: a scalar, or one for each active column.

    >>> pm.gp.cov.Matern52(2, ls=[1.0, 5.0])
    """

    def __init__(
        self, input_dim: int, ls: Any = None, ls_inv: Any = None, active_dims: Any = None
    ) -> None:
        super().__init__(input_dim, active_dims)
        if (ls is None) == (ls_inv is None):
            raise ValueError(f"{type(self).__name__} needs one of ls and ls_inv.")
        self.ls = (
            self._by_column("ls", ls) if ls_inv is None else 1 / self._by_column("ls_inv", ls_inv)
        )

    def _by_column(self, what: str, value: Any) -> Expr:
        x = positive(what, value)
        if x.size != 1 and x.shape != self.active_dims.shape:
            raise ValueError(
                f"{what} has shape {x.shape}, but {type(self).__name__} has "
                f"{self.active_dims.size} active columns."
            )
        return x.reshape(()) if x.size == 1 else x

    def square_dist(self, X: Expr, Xs: Expr | None = None) -> Expr:
        """`r**2` for each pair of rows of the active columns."""
        Xs = X if Xs is None else Xs
        # One length scale stays outside, so that the distances depend on the data alone.
        if self.ls.ndim == 0:
            return square_distances(X, Xs) * (1 / self.ls**2)
        return square_distances(X, Xs, 1 / self.ls**2)

    def euclidean_dist(self, X: Expr, Xs: Expr | None = None) -> Expr:
        """`r` for each pair of rows of the active columns."""
        if self.ls.ndim == 0:
            return _root(square_distances(X, X if Xs is None else Xs)) * (1 / abs(self.ls))
        return _root(self.square_dist(X, Xs))

    def _bent(self, value: Expr, curvature: float, X: Expr, Xs: Expr | None) -> Expr:
        """A function of `r` that is `1 - curvature * r**2 / 2` near 0, where `r` has no derivative.

        The added term is zero, but gives the second derivative in points that meet.
        """
        if not any(isinstance(x, Placeholder) for x in leaves([X] if Xs is None else [X, Xs])):
            return value
        square = self.square_dist(X, Xs)
        return value - pmath.where(square > 0, 0.0, 0.5 * curvature * square)

    def diag(self, X: Any) -> Expr:
        return for_each_point(1.0, self._slice(X, None)[0])


def _root(square: Expr) -> Expr:
    """A square root whose gradient is zero, not infinite, where two points coincide."""
    return pmath.where(square > 0, pmath.sqrt(square), 0.0)


class ExpQuad(Stationary):
    """`exp(-r**2 / 2)`: very smooth functions. Also known as RBF or squared exponential.

    >>> pm.gp.cov.ExpQuad(1, ls=2.0)
    """

    def full(self, X: Any, Xs: Any = None) -> Expr:
        return pmath.exp(-0.5 * self.square_dist(*self._slice(X, Xs)))


class RatQuad(Stationary):
    """`(1 + r**2 / (2 * alpha)) ** -alpha`: a mixture of `ExpQuad` over length scales.

    >>> pm.gp.cov.RatQuad(1, alpha=2.0, ls=1.0)
    """

    def __init__(
        self,
        input_dim: int,
        alpha: Any,
        ls: Any = None,
        ls_inv: Any = None,
        active_dims: Any = None,
    ) -> None:
        super().__init__(input_dim, ls, ls_inv, active_dims)
        self.alpha = scalar("alpha", positive("alpha", alpha))

    def full(self, X: Any, Xs: Any = None) -> Expr:
        square = self.square_dist(*self._slice(X, Xs))
        return pmath.exp(-self.alpha * pmath.log1p(square * (0.5 / self.alpha)))


class Matern52(Stationary):
    """`(1 + √5 r + 5 r**2 / 3) * exp(-√5 r)`: functions with two derivatives.

    >>> pm.gp.cov.Matern52(1, ls=2.0)
    """

    def full(self, X: Any, Xs: Any = None) -> Expr:
        X, Xs = self._slice(X, Xs)
        z = math.sqrt(5) * self.euclidean_dist(X, Xs)
        return self._bent((1 + z + z**2 / 3) * pmath.exp(-z), 5 / 3, X, Xs)


class Matern32(Stationary):
    """`(1 + √3 r) * exp(-√3 r)`: functions with one derivative.

    >>> pm.gp.cov.Matern32(1, ls=2.0)
    """

    def full(self, X: Any, Xs: Any = None) -> Expr:
        X, Xs = self._slice(X, Xs)
        z = math.sqrt(3) * self.euclidean_dist(X, Xs)
        return self._bent((1 + z) * pmath.exp(-z), 3, X, Xs)


class Matern12(Stationary):
    """`exp(-r)`: the Ornstein-Uhlenbeck process.

    >>> pm.gp.cov.Matern12(1, ls=2.0)
    """

    def full(self, X: Any, Xs: Any = None) -> Expr:
        return pmath.exp(-self.euclidean_dist(*self._slice(X, Xs)))


class Exponential(Stationary):
    """`exp(-r / 2)`: `Matern12` with twice the length scale.

    >>> pm.gp.cov.Exponential(1, ls=2.0)
    """

    def full(self, X: Any, Xs: Any = None) -> Expr:
        return pmath.exp(-0.5 * self.euclidean_dist(*self._slice(X, Xs)))


class Cosine(Stationary):
    """`cos(2 π r)`: a sinusoid whose period is `ls`.

    >>> pm.gp.cov.Cosine(1, ls=2.0)
    """

    def full(self, X: Any, Xs: Any = None) -> Expr:
        X, Xs = self._slice(X, Xs)
        value = pmath.cos(2 * math.pi * self.euclidean_dist(X, Xs))
        return self._bent(value, (2 * math.pi) ** 2, X, Xs)


class Periodic(Stationary):
    """`exp(-sin(π (x - x') / period)**2 / (2 * ls**2))`, multiplied over the columns.

    Texts that write `exp(-2 sin(...)**2 / l**2)` have `l = 2 * ls`.

    >>> pm.gp.cov.Periodic(1, period=12, ls=1.0)
    """

    def __init__(
        self,
        input_dim: int,
        period: Any,
        ls: Any = None,
        ls_inv: Any = None,
        active_dims: Any = None,
    ) -> None:
        super().__init__(input_dim, ls, ls_inv, active_dims)
        self.period = self._by_column("period", period)

    def full(self, X: Any, Xs: Any = None) -> Expr:
        X, Xs = self._slice(X, Xs)
        shape = self.active_dims.shape
        period, ls = (pmath.broadcast_to(x, shape) for x in (self.period, self.ls))
        squares = [
            pmath.sin(gap * (math.pi / period[i])) ** 2 * (1 / ls[i] ** 2)
            for i, gap in enumerate(gaps(X, X if Xs is None else Xs))
        ]
        return pmath.exp(-0.5 * total(squares))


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
