"""Covariance functions of the distance between two points, with unit variance."""

from __future__ import annotations

import math
from typing import Any, ClassVar

from ppl import math as pmath
from ppl.gp.covariance import Covariance
from ppl.gp.distances import root, square_distances
from ppl.gp.inputs import for_each_point, numbers, positive, scalar
from ppl.graph import Expr, Placeholder, leaves


class Stationary(Covariance):
    """A function of `r`, the distance between two points in units of the length scale.

    Give `ls` or its inverse `ls_inv`: a scalar, or one for each active column. A subclass defines
    `full_from_distance`, or `full`.

    >>> pm.gp.cov.Matern52(2, ls=[1.0, 5.0])
    """

    _reads_square: ClassVar[bool] = True
    _curvature: ClassVar[float | None] = None  # at 0, of a smooth function that reads `r` itself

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
            return root(square_distances(X, X if Xs is None else Xs)) * (1 / abs(self.ls))
        return root(self.square_dist(X, Xs))

    def full(self, X: Any, Xs: Any = None) -> Expr:
        X, Xs = self._slice(X, Xs)
        if self._reads_square:
            return self.full_from_distance(self.square_dist(X, Xs), squared=True)
        value = self.full_from_distance(self.euclidean_dist(X, Xs))
        return value if self._curvature is None else self._bent(value, self._curvature, X, Xs)

    def full_from_distance(self, dist: Any, squared: bool = False) -> Expr:
        """The covariance at the distances `r`, or if `squared` at `r**2`."""
        dist = numbers("dist", dist)
        if squared != self._reads_square:
            dist = root(dist) if squared else dist**2
        return self._profile(dist)

    def _profile(self, r: Expr) -> Expr:
        raise NotImplementedError(f"{type(self).__name__} must define full_from_distance or full.")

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

    def power_spectral_density(self, omega: Any) -> Expr:
        omega, ls = self._frequencies(omega), abs(self.ls)
        if ls.ndim == 0:
            return ls**self.n_dims * self._unit_density((omega**2).sum(axis=1) * ls**2)
        return pmath.prod(ls) * self._unit_density(omega**2 @ ls**2)

    def _unit_density(self, square: Expr) -> Expr:
        """The spectral density for a length scale of 1, at squared frequencies."""
        raise NotImplementedError(
            f"{type(self).__name__} has no power spectral density. For Periodic, use HSGPPeriodic."
        )


class ExpQuad(Stationary):
    """`exp(-r**2 / 2)`: very smooth functions. Also known as RBF or squared exponential.

    >>> pm.gp.cov.ExpQuad(1, ls=2.0)
    """

    def _profile(self, square: Expr) -> Expr:
        return pmath.exp(-0.5 * square)

    def _unit_density(self, square: Expr) -> Expr:
        return (2 * math.pi) ** (self.n_dims / 2) * pmath.exp(-0.5 * square)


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

    def _profile(self, square: Expr) -> Expr:
        return pmath.exp(-self.alpha * pmath.log1p(square * (0.5 / self.alpha)))

    def _unit_density(self, square: Expr) -> Expr:
        alpha, half = self.alpha, self.n_dims / 2
        order, z = alpha - half, pmath.sqrt(2 * alpha * pmath.where(square > 0, square, 1.0))
        shape = pmath.where(
            square > 0,
            math.log(2) + order * pmath.log(z / 2) + pmath.log(pmath.kv(order, z)),
            pmath.where(order > 0, pmath.gammaln(order), math.inf),
        )
        return pmath.exp(half * pmath.log(2 * math.pi * alpha) - pmath.gammaln(alpha) + shape)


class _Matern(Stationary):
    _reads_square = False
    _smoothness: ClassVar[float]

    def _unit_density(self, square: Expr) -> Expr:
        nu, half = self._smoothness, self.n_dims / 2
        height = (2 * math.pi / nu) ** half * math.gamma(nu + half) / math.gamma(nu)
        return height * pmath.exp(-(nu + half) * pmath.log1p(square * (0.5 / nu)))


class Matern52(_Matern):
    """`(1 + √5 r + 5 r**2 / 3) * exp(-√5 r)`: functions with two derivatives.

    >>> pm.gp.cov.Matern52(1, ls=2.0)
    """

    _smoothness, _curvature = 2.5, 5 / 3

    def _profile(self, r: Expr) -> Expr:
        z = math.sqrt(5) * r
        return (1 + z + z**2 / 3) * pmath.exp(-z)


class Matern32(_Matern):
    """`(1 + √3 r) * exp(-√3 r)`: functions with one derivative.

    >>> pm.gp.cov.Matern32(1, ls=2.0)
    """

    _smoothness, _curvature = 1.5, 3

    def _profile(self, r: Expr) -> Expr:
        z = math.sqrt(3) * r
        return (1 + z) * pmath.exp(-z)


class Matern12(_Matern):
    """`exp(-r)`: the Ornstein-Uhlenbeck process.

    >>> pm.gp.cov.Matern12(1, ls=2.0)
    """

    _smoothness = 0.5

    def _profile(self, r: Expr) -> Expr:
        return pmath.exp(-r)


class Exponential(_Matern):
    """`exp(-r / 2)`: `Matern12` with twice the length scale.

    >>> pm.gp.cov.Exponential(1, ls=2.0)
    """

    _smoothness = 0.5

    def _profile(self, r: Expr) -> Expr:
        return pmath.exp(-0.5 * r)

    def _unit_density(self, square: Expr) -> Expr:
        return 2**self.n_dims * super()._unit_density(4 * square)


class Cosine(Stationary):
    """`cos(2 π r)`: a sinusoid whose period is `ls`.

    >>> pm.gp.cov.Cosine(1, ls=2.0)
    """

    _reads_square, _curvature = False, (2 * math.pi) ** 2

    def _profile(self, r: Expr) -> Expr:
        return pmath.cos(2 * math.pi * r)
