"""Covariance functions of inputs that repeat."""

from __future__ import annotations

import math
from typing import Any

from ppl import math as pmath
from ppl.gp.covariance import Covariance
from ppl.gp.distances import gaps, total
from ppl.gp.inputs import for_each_point, numbers, positive, scalar
from ppl.gp.stationary import Stationary
from ppl.graph import Expr, constant_value


class _OfSines(Stationary):
    """A function of `r**2`, the sum over the columns of `(sin(π (x - x') / period) / ls)**2`."""

    period: Expr

    def full(self, X: Any, Xs: Any = None) -> Expr:
        X, Xs = self._slice(X, Xs)
        shape = self.active_dims.shape
        period, ls = (pmath.broadcast_to(x, shape) for x in (self.period, self.ls))
        squares = [
            pmath.sin(gap * (math.pi / period[i])) ** 2 * (1 / ls[i] ** 2)
            for i, gap in enumerate(gaps(X, X if Xs is None else Xs))
        ]
        return self.full_from_distance(total(squares), squared=True)


class Periodic(_OfSines):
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

    def _profile(self, square: Expr) -> Expr:
        return pmath.exp(-0.5 * square)

    def power_spectral_density_approx(self, J: Any) -> Expr:
        """The variance of each harmonic `J`: the coefficients of the function's cosine series."""
        if self.n_dims != 1:
            raise ValueError(f"A cosine series is for one column, but Periodic has {self.n_dims}.")
        J = numbers("J", J)
        return pmath.where(J > 0, 2.0, 1.0) * pmath.ive(J, 0.25 / self.ls**2)


class WrappedPeriodic(_OfSines):
    """A stationary `cov_func` made periodic, as `Periodic` is made of `ExpQuad`.

    >>> pm.gp.cov.WrappedPeriodic(pm.gp.cov.Matern52(1, ls=1.0), period=12)
    """

    def __init__(self, cov_func: Stationary, period: Any) -> None:
        if not isinstance(cov_func, Stationary):
            raise TypeError(
                f"WrappedPeriodic needs a stationary function, such as Matern52, not a "
                f"{type(cov_func).__name__}. Multiply by a variance afterwards."
            )
        active_dims = cov_func.active_dims if cov_func._may_drop_columns else None
        super().__init__(cov_func.input_dim, cov_func.ls, active_dims=active_dims)
        self.cov_func, self.period = cov_func, self._by_column("period", period)

    def _profile(self, square: Expr) -> Expr:
        return self.cov_func.full_from_distance(square, squared=True)


class Circular(Covariance):
    """`(1 + tau d) (1 - d)**tau`, for the distance `d` round a circle in units of half the period.

    Opposite points are uncorrelated. `tau` is at least 4.

    >>> pm.gp.cov.Circular(1, period=360)
    """

    def __init__(self, input_dim: int, period: Any, tau: Any = 4, active_dims: Any = None) -> None:
        super().__init__(input_dim, active_dims)
        if self.n_dims != 1:
            raise ValueError("Circular reads one column; choose it with active_dims.")
        self.period, self.tau = scalar("period", positive("period", period)), scalar("tau", tau)
        if (known := constant_value(self.tau)) is not None and known < 4:
            raise ValueError(f"Circular is a covariance only for tau of at least 4, not {known}.")

    def full(self, X: Any, Xs: Any = None) -> Expr:
        X, Xs = self._slice(X, Xs)
        turns = gaps(X, X if Xs is None else Xs)[0] / self.period
        distance = 2 * abs(turns - pmath.floor(turns + 0.5))
        return (1 + self.tau * distance) * pmath.maximum(1 - distance, 0.0) ** self.tau

    def diag(self, X: Any) -> Expr:
        return for_each_point(1.0, self._slice(X, None)[0])
