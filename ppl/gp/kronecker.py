"""Gaussian processes on a grid, with a covariance function for each axis."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any, NoReturn

import numpy as np

from ppl import distributions
from ppl import math as pmath
from ppl.gp import cov
from ppl.gp.inputs import numbers, one_for_each, points, scalar
from ppl.gp.latent import Latent, named
from ppl.gp.marginal import at_point
from ppl.gp.process import ROUNDING, Process, along_dims, with_jitter, without_shape
from ppl.graph import Expr


class _OnGrid(Process):
    def __init__(self, mean_func: Any = None, cov_funcs: Any = ()) -> None:
        self.cov_funcs = [cov_funcs] if callable(cov_funcs) else list(cov_funcs)
        if not self.cov_funcs:
            raise TypeError(
                f"{type(self).__name__} needs cov_funcs, one for each axis of the grid."
            )
        super().__init__(mean_func, cov.Kron(self.cov_funcs))

    def __add__(self, other: Process) -> NoReturn:
        name = type(self).__name__
        raise TypeError(
            f"A sum of {name} processes has no Kronecker form; use {name.removesuffix('Kron')}."
        )

    def _grid(self, Xs: Sequence[Any]) -> tuple[list[Expr], Expr, list[Expr]]:
        """The points on each axis, those of the whole grid, and each axis's covariance matrix."""
        if len(Xs) != len(self.cov_funcs):
            raise ValueError(f"Xs has {len(Xs)} axes for {len(self.cov_funcs)} cov_funcs.")
        axes = [points("Each of Xs", X) for X in Xs]
        rows = pmath.cartesian(*(range(len(X)) for X in axes)).T
        grid = pmath.concatenate([X[i] for X, i in zip(axes, rows, strict=True)], axis=1)
        return axes, grid, [function(X) for function, X in zip(self.cov_funcs, axes, strict=True)]


class LatentKron(_OnGrid, Latent):
    """`Latent` on a grid, with a covariance function for each axis. Each is factorised alone.

    >>> gp = pm.gp.LatentKron(cov_funcs=[pm.gp.cov.ExpQuad(1, 2.0), pm.gp.cov.ExpQuad(1, 0.5)])
    >>> f = gp.prior("f", Xs=[rows, columns])
    """

    _conditioned_on = ("Xs", "f")

    def prior(self, name: str, Xs: Sequence[Any], jitter: Any = None, **options: Any) -> Expr:  # type: ignore[override]
        """Add the values at the rows of `pm.math.cartesian(*Xs)` to the model."""
        self._jitter = jitter
        grid, factors = self._factorised(Xs)
        mu = self._mean(grid)
        noise = self._white_noise(name, mu, without_shape(name, options, grid.shape[:1]))
        self.Xs, self.f = Xs, named(name, mu + pmath.kron_dot(factors, noise)[:, 0], options)
        return self.f

    def _factorised(self, Xs: Sequence[Any]) -> tuple[Expr, list[Expr]]:
        _, grid, matrices = self._grid(Xs)
        return grid, [pmath.cholesky(with_jitter(K, self._jitter)) for K in matrices]

    def _whitened(self, Xnew: Expr, given: Mapping[str, Any] | None) -> tuple[Expr, Expr]:
        whole, (Xs, f) = self._given(given)
        grid, factors = whole._factorised(Xs)
        residuals = pmath.kron_solve_lower(factors, f - self._mean(grid))[:, 0]
        return pmath.kron_solve_lower(factors, self.cov_func(grid, Xnew)), residuals


class MarginalKron(_OnGrid):
    """`Marginal` on a full grid with one level of noise. Each axis is decomposed alone.

    >>> gp = pm.gp.MarginalKron(cov_funcs=[pm.gp.cov.ExpQuad(1, ls), pm.gp.cov.Matern32(1, 0.5)])
    >>> gp.marginal_likelihood("y", Xs=[rows, columns], y=y, sigma=sigma)
    """

    _conditioned_on = ("Xs", "y", "sigma")
    _declared_by = "marginal_likelihood"

    def marginal_likelihood(
        self,
        name: str,
        Xs: Sequence[Any],
        y: Any,
        sigma: Any,
        is_observed: bool = True,
        **options: Any,
    ) -> Any:
        """Observe `y` at the rows of `pm.math.cartesian(*Xs)`, with noise of scale `sigma`.

        `y` is flat, or has an axis for each of `Xs`. With `is_observed=False` the noisy values
        are a free variable instead.
        """
        axes, grid, matrices = self._grid(Xs)
        if isinstance(sigma, cov.Covariance):
            raise TypeError(f"The sigma of '{name}' must be one standard deviation on a grid.")
        noise = None if sigma is None else scalar(f"The sigma of '{name}'", sigma)
        options = without_shape(name, options, grid.shape[:1])
        if is_observed:
            y = numbers(what := f"The data y of '{name}'", y)
            y = y.reshape(-1) if y.shape == tuple(X.shape[0] for X in axes) else y
            y = options["observed"] = one_for_each(what, y, grid)
        variable = distributions.KroneckerNormal(
            name, mu=self._mean(grid), covs=matrices, sigma=noise, **options
        )
        self.Xs, self.y = Xs, y if is_observed else variable
        self.sigma = 0.0 if noise is None else noise
        return variable

    def conditional(
        self,
        name: str,
        Xnew: Any,
        pred_noise: bool = False,
        diag: bool = False,
        jitter: Any = None,
        **options: Any,
    ) -> Any:
        """Add the values at `Xnew`, which need not be a grid, for `sample_posterior_predictive`.

        `pred_noise` adds the noise. With `diag` the values are drawn independently, which gives
        the same interval at each point for far less work.
        """
        Xnew = points("Xnew", along_dims(Xnew, options))
        mu, spread = self._predicted(Xnew, diag, pred_noise)
        spread = self._drawable(spread, Xnew, jitter)
        options = without_shape(name, options, mu.shape)
        if diag:
            return distributions.Normal(name, mu, pmath.sqrt(spread), **options)
        return distributions.MvNormal(name, mu, cov=spread, **options)

    def predict(
        self,
        Xnew: Any,
        point: Mapping[Any, Any] | None = None,
        diag: bool = False,
        pred_noise: bool = False,
        model: Any = None,
    ) -> tuple[np.ndarray, np.ndarray]:
        """The mean and the covariance, or with `diag` the variances, for one `point`, as arrays."""
        return at_point(self._predicted(points("Xnew", Xnew), diag, pred_noise), point, model)

    def _predicted(self, Xnew: Expr, diag: bool, pred_noise: bool) -> tuple[Expr, Expr]:
        _, (Xs, y, sigma) = self._given(None)
        axes, grid, matrices = self._grid(Xs)
        if Xnew.shape[1] != grid.shape[1]:
            raise ValueError(f"Xnew has {Xnew.shape[1]} columns, but the grid {grid.shape[1]}.")
        values, vectors = zip(*map(pmath.eigh, matrices), strict=True)
        signal = pmath.maximum(pmath.kron_diag(*values), 0.0)
        variances = signal + sigma**2 + ROUNDING * signal.mean()
        rotated = pmath.kron_dot([Q.T for Q in vectors], y - self._mean(grid))[:, 0]
        parts = zip(self.cov_funcs, axes, self.cov_func._runs, vectors, strict=True)
        crosses = [Q.T @ function(X, Xnew[:, run]) for function, X, run, Q in parts]
        mu = self._mean(Xnew) + _contracted(rotated / variances, crosses)
        if diag:
            explained = _contracted(1 / variances, [x**2 for x in crosses])
            spread = pmath.maximum(self.cov_func(Xnew, diag=True) - explained, 0.0)
        else:
            cross = crosses[0]
            for other in crosses[1:]:
                cross = (cross[:, None] * other).reshape((-1, Xnew.shape[0]))
            spread = self.cov_func(Xnew) - (cross.T / variances) @ cross
        return mu, spread + cov.WhiteNoise(sigma)(Xnew, diag=diag) if pred_noise else spread


def _contracted(weights: Expr, factors: Sequence[Expr]) -> Expr:
    """`weights` times the Kronecker product of each column of `factors`, without forming those."""
    *others, last = factors
    result = weights.reshape((-1, last.shape[0])) @ last
    for factor in reversed(others):
        result = (result.reshape((-1, *factor.shape)) * factor).sum(axis=1)
    return result[0]
