"""Gaussian process regression by the exact marginal likelihood."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import numpy as np

from ppl import math as pmath
from ppl.common.rows import along_rows, row_index
from ppl.distributions import MvNormal, drawing
from ppl.gp import cov
from ppl.gp.inputs import columns_of, outputs_at, points, scalar
from ppl.gp.process import ROUNDING, Process, along_dims, solve_lower, without_shape
from ppl.graph import Expr, constant_value, freeze, leaves
from ppl.model import modelcontext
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
    _jitter: Any = None

    @property
    def sigma(self) -> cov.Covariance:
        """The noise that the data were declared with, as a covariance function."""
        return self.noise

    def marginal_likelihood(
        self,
        name: str,
        X: Any,
        y: Any,
        noise: Any = None,
        is_observed: bool = True,
        *,
        sigma: Any = None,
        jitter: Any = None,
        **options: Any,
    ) -> Any:
        """Observe `y` at the rows of `X`.

        `noise` (or `sigma`) is a standard deviation, or a covariance function for correlated
        noise. With `is_observed=False` the noisy values are a free variable instead. `y` may have
        a row for each of several independent outputs. `jitter` is added to the variances.
        """
        if is_observed not in (True, False) or isinstance(is_observed, float):
            raise TypeError(
                f"'{name}': the argument after the noise is is_observed; write jitter=."
            )
        self._jitter = None if jitter is None else scalar("jitter", jitter)
        self._columns = columns_of(X)
        if (ordered := along_dims(X, options)) is not X:
            y, noise, sigma = (_with_rows_of(X, value) for value in (y, noise, sigma))
        X, y, noise = matched(ordered, y, noise, sigma)
        if is_observed:
            y = options["observed"] = outputs_at(f"The data y of '{name}'", y, X)
        options = without_shape(name, options, y.shape if is_observed else X.shape[:1])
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
        options = without_shape(name, options, mu.shape)
        return MvNormal(name, mu, cov=self._drawable(K, Xnew, jitter), **options)

    def predict(
        self,
        Xnew: Any,
        point: Mapping[Any, Any] | None = None,
        diag: bool = False,
        pred_noise: bool = False,
        given: Given = None,
        jitter: Any = None,
        model: Any = None,
    ) -> tuple[np.ndarray, np.ndarray]:
        """The mean and covariance at `Xnew`, as arrays, for the hyperparameters in `point`.

        With `diag`, the second array holds only the variances. `jitter` is added to those.
        """
        mu, spread = self.predictt(Xnew, diag, pred_noise, given)
        if jitter is not None:
            spread = self._drawable(spread, self._new_points(Xnew, given), jitter)
        return at_point((mu, spread), point, model)

    def predictt(
        self, Xnew: Any, diag: bool = False, pred_noise: bool = False, given: Given = None
    ) -> tuple[Expr, Expr]:
        """As `predict`, but as expressions of the hyperparameters."""
        Xnew = self._new_points(Xnew, given)
        given = {"noise" if key == "sigma" else key: x for key, x in (given or {}).items()}
        whole, (X, y, noise, *others) = self._given(given)
        X, y, noise = matched(X, y, noise, None)
        residuals = outputs_at("y", y, X) - whole._mean(X)
        mu, spread = self._conditioned(Xnew, diag, whole, X, residuals, noise, *others)
        if pred_noise and type(noise) is cov.WhiteNoise and noise.sigma.size > 1:
            _require_same_points(X, Xnew)
        return mu, spread + noise(Xnew, diag=diag) if pred_noise else spread

    def _conditioned(
        self, Xnew: Expr, diag: bool, whole: Any, X: Expr, residuals: Expr, *noise: Any
    ) -> tuple[Expr, Expr]:
        factor = pmath.cholesky(whole._noisy(X, *noise))
        cross = solve_lower(factor, self.cov_func(X, Xnew))
        return self._moments(Xnew, cross, solve_lower(factor, residuals.T).T, diag)

    def _noisy(self, X: Expr, noise: cov.Covariance) -> Expr:
        floor = ROUNDING * self.cov_func(X, diag=True)  # lets noise be zero
        floor = floor if self._jitter is None else floor + self._jitter
        if type(noise) is cov.WhiteNoise:
            return self.cov_func(X) + pmath.diag(noise(X, diag=True) + floor)
        return self.cov_func(X) + noise(X) + pmath.diag(floor)


def at_point(
    moments: tuple[Expr, Expr], point: Mapping[Any, Any] | None, model: Any
) -> tuple[np.ndarray, np.ndarray]:
    """A mean and its spread as arrays, for the hyperparameters in `point`."""
    outputs, point = freeze(moments), by_name(point)
    for leaf in leaves(outputs):
        if model is not None and leaf not in modelcontext(model).root:
            raise ValueError(f"The process depends on '{leaf.name}', which is of another model.")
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


def matched(X: Any, y: Any, noise: Any, sigma: Any) -> tuple[Expr, Any, cov.Covariance]:
    """The points, with the data and the noise in the order of their row labels."""
    if (noise is None) == (sigma is None):
        raise TypeError("Give the noise once, as `noise` or as `sigma`.")
    rows, noise = row_index(X), sigma if noise is None else noise
    if not isinstance(noise, cov.Covariance):
        noise = cov.WhiteNoise(along_rows("The noise", noise, rows, "X"))
    return points("X", X), along_rows("y", y, rows, "X"), noise
