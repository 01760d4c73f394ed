"""Gaussian process regression by the marginal likelihood, exact or with inducing points."""

from __future__ import annotations

import math
from collections.abc import Mapping
from typing import Any, Self

import numpy as np

from ppl import math as pmath
from ppl.common.rows import along_rows, row_index
from ppl.distributions import MvNormal, drawing
from ppl.gp import cov
from ppl.gp.inputs import columns_of, like_columns, one_for_each, points
from ppl.gp.process import ROUNDING, Process, along_dims, solve_lower, with_jitter, without_shape
from ppl.graph import Expr, constant_value, freeze, leaves
from ppl.model import Potential
from ppl.model.joint.points import by_name

Given = Mapping[str, Any] | None


class Marginal(Process):
    """A Gaussian process plus Gaussian noise. Only its hyperparameters are sampled.

    >>> gp = pm.gp.Marginal(cov_func=eta**2 * pm.gp.cov.ExpQuad(1, ls))
    >>> gp.marginal_likelihood("y", X=X, y=y, noise=sigma)
    >>> mean, variance = gp.predict(Xnew, point=pm.find_MAP(), diag=True)
    """

    _conditioned_on: tuple[str, ...] = ("X", "y", "noise")
    _declared_by = "marginal_likelihood"

    def marginal_likelihood(
        self,
        name: str,
        X: Any,
        y: Any,
        noise: Any = None,
        is_observed: bool = True,
        *,
        sigma: Any = None,
        **options: Any,
    ) -> Any:
        """Observe `y` at the rows of `X`.

        `noise` (or `sigma`) is a standard deviation, or a covariance function for correlated
        noise. With `is_observed=False` the noisy values are a free variable instead.
        """
        self._columns = columns_of(X)
        if (ordered := along_dims(X, options)) is not X:
            y, noise, sigma = (_with_rows_of(X, value) for value in (y, noise, sigma))
        X, y, noise = _matched(ordered, y, noise, sigma)
        options = without_shape(name, options, X.shape[0])
        if is_observed:
            y = options["observed"] = one_for_each(f"The data y of '{name}'", y, X)
        variable = MvNormal(name, self._mean(X), cov=self._noisy(X, noise), **options)
        self.X, self.y, self.noise = X, y if is_observed else variable, noise
        return variable

    def conditional(
        self,
        name: str,
        Xnew: Any,
        pred_noise: bool = False,
        given: Given = None,
        jitter: Any = None,
        **options: Any,
    ) -> Any:
        """Add the values at `Xnew` given the data, for `sample_posterior_predictive`.

        `pred_noise` adds the noise. For a summand of a process, pass `given={"gp": the_sum}`.
        """
        Xnew = self._new_points(along_dims(Xnew, options), given)
        mu, K = self.predictt(Xnew, pred_noise=pred_noise, given=given)
        options = without_shape(name, options, Xnew.shape[0])
        return MvNormal(name, mu, cov=self._drawable(K, Xnew, jitter), **options)

    def predict(
        self,
        Xnew: Any,
        point: Mapping[Any, Any] | None = None,
        diag: bool = False,
        pred_noise: bool = False,
        given: Given = None,
    ) -> tuple[np.ndarray, np.ndarray]:
        """The mean and covariance at `Xnew`, as arrays, for the hyperparameters in `point`.

        With `diag`, the second array holds only the variances.
        """
        outputs, point = freeze(self.predictt(Xnew, diag, pred_noise, given)), by_name(point)
        for leaf in leaves(outputs):
            if leaf.name not in point and getattr(leaf, "value_name", None) not in point:
                raise ValueError(
                    f"predict needs a value of '{leaf.name}' in `point`, such as pm.find_MAP() "
                    "or trace[-1] holds."
                )
        values = drawing.leaf_values(outputs, point, np.random.default_rng(0), 1)
        mu, spread = drawing.evaluated(outputs, values, 1)
        if not np.isfinite(mu).all():
            raise ValueError("At this point the covariance of the data is not positive definite.")
        return mu[0], spread[0]

    def predictt(
        self, Xnew: Any, diag: bool = False, pred_noise: bool = False, given: Given = None
    ) -> tuple[Expr, Expr]:
        """As `predict`, but as expressions of the hyperparameters."""
        Xnew = self._new_points(Xnew, given)
        given = {"noise" if key == "sigma" else key: x for key, x in (given or {}).items()}
        whole, (X, y, noise, *others) = self._given(given)
        X, y, noise = _matched(X, y, noise, None)
        residuals = one_for_each("y", y, X) - whole._mean(X)
        mu, spread = self._conditioned(Xnew, diag, whole, X, residuals, noise, *others)
        if pred_noise and type(noise) is cov.WhiteNoise and noise.sigma.size > 1:
            _require_same_points(X, Xnew)
        return mu, spread + noise(Xnew, diag=diag) if pred_noise else spread

    def _conditioned(
        self, Xnew: Expr, diag: bool, whole: Any, X: Expr, residuals: Expr, *noise: Any
    ) -> tuple[Expr, Expr]:
        factor = pmath.cholesky(whole._noisy(X, *noise))
        cross = solve_lower(factor, self.cov_func(X, Xnew))
        return self._moments(Xnew, cross, solve_lower(factor, residuals), diag)

    def _noisy(self, X: Expr, noise: cov.Covariance) -> Expr:
        floor = ROUNDING * self.cov_func(X, diag=True)  # lets noise be zero
        if type(noise) is cov.WhiteNoise:
            return self.cov_func(X) + pmath.diag(noise(X, diag=True) + floor)
        return self.cov_func(X) + noise(X) + pmath.diag(floor)


def _require_same_points(X: Expr, Xnew: Expr) -> None:
    old, new = map(constant_value, freeze([X, Xnew]))
    if X is not Xnew and (old is None or new is None or not np.array_equal(old, new)):
        raise ValueError(
            "The noise has a value for each row of X, so pred_noise does not know that at Xnew. "
            "Add it to the prediction yourself."
        )


def _with_rows_of(X: Any, value: Any) -> Any:
    """Plain values for the rows of a table, labelled as those are, so that they move with them."""
    import pandas as pd

    is_plain = isinstance(value, list | np.ndarray) and np.size(value) == len(X)
    return pd.Series(np.ravel(value), row_index(X)) if is_plain else value


def _matched(X: Any, y: Any, noise: Any, sigma: Any) -> tuple[Expr, Any, cov.Covariance]:
    """The points, with the data and the noise in the order of their row labels."""
    if (noise is None) == (sigma is None):
        raise TypeError("Give the noise once, as `noise` or as `sigma`.")
    rows, noise = row_index(X), sigma if noise is None else noise
    if not isinstance(noise, cov.Covariance):
        noise = cov.WhiteNoise(along_rows("The noise", noise, rows, "X"))
    return points("X", X), along_rows("y", y, rows, "X"), noise


class MarginalSparse(Marginal):
    """`Marginal` approximated through m inducing points, at a cost of n m² for n data.

    `approx` is "FITC" (exact variances), "DTC" (none added) or "VFE" (DTC with a penalty that
    makes it a lower bound). The likelihood is a Potential, so it has no predictive draws itself.

    >>> gp = pm.gp.MarginalSparse(cov_func=cov, approx="VFE")
    >>> gp.marginal_likelihood("y", X=X, Xu=pm.gp.util.kmeans_inducing_points(20, X), y=y, noise=s)
    """

    _conditioned_on = ("X", "y", "noise", "Xu")

    def __init__(self, mean_func: Any = None, cov_func: Any = None, approx: str = "FITC") -> None:
        if approx not in ("FITC", "VFE", "DTC"):
            raise ValueError(f"approx must be 'FITC', 'VFE' or 'DTC', not {approx!r}.")
        super().__init__(mean_func, cov_func)
        self.approx = approx

    def __add__(self, other: Process) -> Self:
        if getattr(other, "approx", self.approx) != self.approx:
            raise TypeError("Sparse processes add only if they have the same `approx`.")
        return super().__add__(other)

    def marginal_likelihood(  # type: ignore[override]
        self, name: str, X: Any, Xu: Any, y: Any, noise: Any = None, *, sigma: Any = None
    ) -> Any:
        """Observe `y` at the rows of `X`, through the inducing points `Xu`."""
        self._columns = columns_of(X)
        X, y, noise = _matched(X, y, noise, sigma)
        Xu = points("Xu", like_columns(Xu, self._columns))
        y = one_for_each(f"The data y of '{name}'", y, X)
        residuals = y - self._mean(X)
        _, inner, projected, variances, unexplained = self._reduced(X, residuals, noise, Xu)
        terms = pmath.log(2 * math.pi * variances) + residuals**2 / variances
        if self.approx == "VFE":
            terms = terms + unexplained / variances
        half_log_det = pmath.log(pmath.extract_diag(inner)).sum()
        potential = Potential(name, 0.5 * ((projected**2).sum() - terms.sum()) - half_log_det)
        self.X, self.y, self.noise, self.Xu = X, y, noise, Xu
        return potential

    def _reduced(self, X: Expr, residuals: Expr, noise: Any, Xu: Expr) -> tuple[Expr, ...]:
        """Bayesian linear regression on the whitened values at `Xu`."""
        if type(noise) is not cov.WhiteNoise:
            raise TypeError("MarginalSparse takes a standard deviation as its noise.")
        factor = pmath.cholesky(with_jitter(self.cov_func(Xu)))
        features = solve_lower(factor, self.cov_func(Xu, X))
        unexplained = pmath.maximum(self.cov_func(X, diag=True) - (features**2).sum(axis=0), 0.0)
        variances = noise(X, diag=True) + (unexplained if self.approx == "FITC" else 0.0)
        weighted = features / variances
        inner = pmath.cholesky(with_jitter(weighted @ features.T, 1.0))
        return factor, inner, solve_lower(inner, weighted @ residuals), variances, unexplained

    def _conditioned(
        self, Xnew: Expr, diag: bool, whole: Any, X: Expr, residuals: Expr, *others: Any
    ) -> tuple[Expr, Expr]:
        noise, Xu = others[0], points("Xu", others[1])
        factor, inner, projected, _, _ = whole._reduced(X, residuals, noise, Xu)
        cross = solve_lower(factor, self.cov_func(Xu, Xnew))
        weights = pmath.solve_triangular(inner, projected, lower=True, trans=True)
        mu, spread = self._moments(Xnew, cross, weights, diag)
        uncertain = solve_lower(inner, cross)
        return mu, spread + ((uncertain**2).sum(axis=0) if diag else uncertain.T @ uncertain)
