"""Gaussian process regression through inducing points."""

from __future__ import annotations

import math
from typing import Any, Self

from ppl import math as pmath
from ppl.gp import cov
from ppl.gp.inputs import columns_of, like_columns, one_for_each, points, scalar
from ppl.gp.marginal import Marginal, matched
from ppl.gp.process import Process, solve_lower, with_jitter
from ppl.graph import Expr
from ppl.model import Potential


class MarginalApprox(Marginal):
    """`Marginal` approximated through m inducing points, at a cost of n m² for n data.

    `approx` is "FITC" (exact variances), "DTC" (none added) or "VFE" (DTC with a penalty that
    makes it a lower bound). The likelihood is the Potential `marginalapprox_loglik_<name>`, so it
    has no predictive draws itself.

    >>> gp = pm.gp.MarginalApprox(cov_func=cov)
    >>> gp.marginal_likelihood("y", X=X, Xu=pm.gp.util.kmeans_inducing_points(20, X), y=y, sigma=s)
    """

    _conditioned_on = ("X", "y", "noise", "Xu")

    def __init__(self, approx: str = "VFE", *, mean_func: Any = None, cov_func: Any = None) -> None:
        if not isinstance(approx, str) or approx not in ("FITC", "VFE", "DTC"):
            raise ValueError(f"approx must be 'FITC', 'VFE' or 'DTC', not {approx!r}.")
        super().__init__(mean_func, cov_func)
        self.approx = approx

    def __add__(self, other: Process) -> Self:
        if getattr(other, "approx", self.approx) != self.approx:
            raise TypeError("Sparse processes add only if they have the same `approx`.")
        return super().__add__(other)

    def marginal_likelihood(  # type: ignore[override]
        self,
        name: str,
        X: Any,
        Xu: Any,
        y: Any,
        sigma: Any = None,
        jitter: Any = None,
        *,
        noise: Any = None,
        model: Any = None,
    ) -> Any:
        """Observe `y` at the rows of `X`, through the inducing points `Xu`.

        `sigma` (or `noise`) is a standard deviation. `jitter` is added to the variances at `Xu`.
        """
        logp = self._observe(name, X, Xu, y, noise, sigma, jitter)
        return Potential(f"marginalapprox_loglik_{name}", logp, model)

    def _observe(
        self, name: str, X: Any, Xu: Any, y: Any, noise: Any, sigma: Any, jitter: Any
    ) -> Expr:
        """Keep the data for predictions, and return their log-likelihood."""
        self._columns = columns_of(X)
        self._jitter = None if jitter is None else scalar("jitter", jitter)
        X, y, noise = matched(X, y, noise, sigma)
        Xu = points("Xu", like_columns(Xu, self._columns))
        y = one_for_each(f"The data y of '{name}'", y, X)
        residuals = y - self._mean(X)
        _, inner, projected, variances, unexplained = self._reduced(X, residuals, noise, Xu)
        terms = pmath.log(2 * math.pi * variances) + residuals**2 / variances
        if self.approx == "VFE":
            terms = terms + unexplained / variances
        self.X, self.y, self.noise, self.Xu = X, y, noise, Xu
        half_log_det = pmath.log(pmath.extract_diag(inner)).sum()
        return 0.5 * ((projected**2).sum() - terms.sum()) - half_log_det

    def _reduced(self, X: Expr, residuals: Expr, noise: Any, Xu: Expr) -> tuple[Expr, ...]:
        """Bayesian linear regression on the whitened values at `Xu`."""
        if type(noise) is not cov.WhiteNoise:
            raise TypeError(f"{type(self).__name__} takes a standard deviation as its noise.")
        factor = pmath.cholesky(with_jitter(self.cov_func(Xu), self._jitter))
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


class _Default(str):
    """A choice that the user has not made."""


_FITC = _Default("FITC")


class MarginalSparse(MarginalApprox):
    """`MarginalApprox` as PyMC3 has it: "FITC" by default, and with a Potential called `name`.

    >>> gp = pm.gp.MarginalSparse(cov_func=cov, approx="VFE")
    >>> gp.marginal_likelihood("y", X=X, Xu=pm.gp.util.kmeans_inducing_points(20, X), y=y, noise=s)
    """

    def __init__(self, mean_func: Any = None, cov_func: Any = None, approx: str = _FITC) -> None:
        if isinstance(mean_func, str):
            raise TypeError(f"The first argument is the mean function: write approx={mean_func!r}.")
        super().__init__(approx, mean_func=mean_func, cov_func=cov_func)

    def marginal_likelihood(  # type: ignore[override]
        self,
        name: str,
        X: Any,
        Xu: Any,
        y: Any,
        noise: Any = None,
        *,
        sigma: Any = None,
        jitter: Any = None,
    ) -> Any:
        """Observe `y` at the rows of `X`, through the inducing points `Xu`."""
        if isinstance(self.approx, _Default) and sigma is not None:
            raise TypeError(
                f"'{name}': MarginalSparse is 'FITC' by default here and in PyMC3, but 'VFE' in "
                "later PyMC, which writes sigma=. Give `approx`, or use MarginalApprox."
            )
        return Potential(name, self._observe(name, X, Xu, y, noise, sigma, jitter))
