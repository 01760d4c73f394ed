"""Latent Gaussian processes, whose values are sampled, so that any likelihood can use them."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any, NoReturn

from ppl import math as pmath
from ppl.distributions import ChiSquared, MvNormal, MvStudentT, Normal
from ppl.gp import cov
from ppl.gp.inputs import columns_of, one_for_each, points, positive
from ppl.gp.process import Process, along_dims, solve_lower, with_jitter, without_shape
from ppl.graph import Expr
from ppl.model import Deterministic


class Latent(Process):
    """A Gaussian process whose values at `X` are sampled.

    >>> gp = pm.gp.Latent(cov_func=eta**2 * pm.gp.cov.ExpQuad(1, ls))
    >>> f = gp.prior("f", X=X)
    >>> pm.Bernoulli("y", logit_p=f, observed=y)
    """

    _conditioned_on = ("X", "f")
    _declared_by = "prior"

    def prior(
        self, name: str, X: Any, reparameterize: bool = True, jitter: Any = None, **options: Any
    ) -> Expr:
        """Add the values at the rows of `X` to the model.

        With `reparameterize`, they are a Deterministic of the standard normals `name_rotated_`.
        `jitter` is added to the variances; by default it is 1e-6 for a function of ordinary scale.
        """
        X, self._columns = points("X", along_dims(X, options)), columns_of(X)
        mu, K = self._mean(X), with_jitter(self.cov_func(X), jitter)
        options = without_shape(name, options, X.shape[0])
        if reparameterize:
            noise = self._white_noise(name, mu, options)
            f = _named(name, mu + pmath.cholesky(K) @ noise, options)
        else:
            f = self._centred(name, mu, K, options)
        self.X, self.f, self._jitter = X, f, jitter
        return f

    def conditional(
        self,
        name: str,
        Xnew: Any,
        given: Mapping[str, Any] | None = None,
        jitter: Any = None,
        **options: Any,
    ) -> Expr:
        """Add the values at `Xnew` given those at `X`, for `sample_posterior_predictive`.

        For a summand of a process, pass `given={"gp": the_sum}`.
        """
        Xnew = self._new_points(along_dims(Xnew, options), given)
        cross, residuals = self._whitened(Xnew, given)
        mu, K = self._moments(Xnew, cross, residuals)
        options = without_shape(name, options, Xnew.shape[0])
        return self._predicted(name, mu, self._drawable(K, Xnew, jitter), residuals, options)

    def _whitened(self, Xnew: Expr, given: Mapping[str, Any] | None) -> tuple[Expr, Expr]:
        whole, (X, f) = self._given(given)
        X = points("X", X)
        factor = pmath.cholesky(with_jitter(whole.cov_func(X), getattr(whole, "_jitter", None)))
        residuals = one_for_each("f", f, X) - whole._mean(X)
        return solve_lower(factor, self.cov_func(X, Xnew)), solve_lower(factor, residuals)

    def _white_noise(self, name: str, like: Expr, options: dict[str, Any]) -> Any:
        return Normal(f"{name}_rotated_", pmath.zeros_like(like), 1.0, **options)

    def _centred(self, name: str, mu: Expr, K: Expr, options: dict[str, Any]) -> Any:
        return MvNormal(name, mu, cov=K, **options)

    def _predicted(
        self, name: str, mu: Expr, K: Expr, residuals: Expr, options: dict[str, Any]
    ) -> Any:
        return MvNormal(name, mu, cov=K, **options)


def _named(name: str, value: Expr, options: dict[str, Any]) -> Expr:
    return Deterministic(name, value, options.get("model"), options.get("dims"))


class TP(Latent):
    """A Student-t process with `nu` degrees of freedom, whose scale matrix is `cov_func(X)`.

    >>> f = pm.gp.TP(cov_func=pm.gp.cov.Matern52(1, ls), nu=4).prior("f", X)
    """

    def __init__(self, mean_func: Any = None, cov_func: Any = None, nu: Any = None) -> None:
        if nu is None:
            raise TypeError("TP needs the degrees of freedom, nu.")
        super().__init__(mean_func, cov_func)
        self.nu = positive("nu", nu)

    def __add__(self, other: Process) -> NoReturn:
        raise TypeError("A sum of Student-t processes is not one; add their covariance functions.")

    def _white_noise(self, name: str, like: Expr, options: dict[str, Any]) -> Any:
        chi2: Any = ChiSquared(f"{name}_chi2_", self.nu, model=options.get("model"))
        return pmath.sqrt(self.nu / chi2) * super()._white_noise(name, like, options)

    def _centred(self, name: str, mu: Expr, K: Expr, options: dict[str, Any]) -> Any:
        return MvStudentT(name, self.nu, mu=mu, cov=K, **options)

    def _predicted(
        self, name: str, mu: Expr, K: Expr, residuals: Expr, options: dict[str, Any]
    ) -> Any:
        nu = self.nu + residuals.shape[0]
        stretch = (self.nu + (residuals**2).sum()) / nu
        return MvStudentT(name, nu, mu=mu, cov=stretch * K, **options)


class LatentKron(Latent):
    """`Latent` on a grid, with a covariance function for each axis. Each is factorised alone.

    >>> gp = pm.gp.LatentKron(cov_funcs=[pm.gp.cov.ExpQuad(1, 2.0), pm.gp.cov.ExpQuad(1, 0.5)])
    >>> f = gp.prior("f", Xs=[rows, columns])
    """

    _conditioned_on = ("Xs", "f")

    def __init__(self, mean_func: Any = None, cov_funcs: Any = ()) -> None:
        self.cov_funcs = [cov_funcs] if callable(cov_funcs) else list(cov_funcs)
        if not self.cov_funcs:
            raise TypeError("LatentKron needs cov_funcs, one for each axis of the grid.")
        super().__init__(mean_func, cov.Kron(self.cov_funcs))

    def __add__(self, other: Process) -> NoReturn:
        raise TypeError("A sum of LatentKron processes has no Kronecker form; use Latent.")

    def prior(self, name: str, Xs: Sequence[Any], jitter: Any = None, **options: Any) -> Expr:  # type: ignore[override]
        """Add the values at the rows of `pm.math.cartesian(*Xs)` to the model."""
        self._jitter = jitter
        grid, factors = self._grid(Xs)
        mu = self._mean(grid)
        noise = self._white_noise(name, mu, without_shape(name, options, grid.shape[0]))
        self.Xs, self.f = Xs, _named(name, mu + pmath.kron_dot(factors, noise)[:, 0], options)
        return self.f

    def _grid(self, Xs: Sequence[Any]) -> tuple[Expr, list[Expr]]:
        if len(Xs) != len(self.cov_funcs):
            raise ValueError(f"Xs has {len(Xs)} axes for {len(self.cov_funcs)} cov_funcs.")
        axes = [points("Each of Xs", X) for X in Xs]
        rows = pmath.cartesian(*(range(len(X)) for X in axes)).T
        grid = pmath.concatenate([X[i] for X, i in zip(axes, rows, strict=True)], axis=1)
        matrices = [function(X) for function, X in zip(self.cov_funcs, axes, strict=True)]
        return grid, [pmath.cholesky(with_jitter(K, self._jitter)) for K in matrices]

    def _whitened(self, Xnew: Expr, given: Mapping[str, Any] | None) -> tuple[Expr, Expr]:
        whole, (Xs, f) = self._given(given)
        grid, factors = whole._grid(Xs)
        residuals = pmath.kron_solve_lower(factors, f - self._mean(grid))[:, 0]
        return pmath.kron_solve_lower(factors, self.cov_func(grid, Xnew)), residuals
