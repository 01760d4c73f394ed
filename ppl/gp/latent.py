"""Latent Gaussian processes, whose values are sampled, so that any likelihood can use them."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any, NoReturn

from ppl import math as pmath
from ppl.common.arguments import whole_number
from ppl.distributions import ChiSquared, MvNormal, MvStudentT, Normal
from ppl.gp.inputs import columns_of, outputs_at, points, positive
from ppl.gp.process import Process, along_dims, solve_lower, with_jitter, without_shape
from ppl.graph import Expr
from ppl.model import Deterministic, modelcontext


class Latent(Process):
    """A Gaussian process whose values at `X` are sampled.

    >>> gp = pm.gp.Latent(cov_func=eta**2 * pm.gp.cov.ExpQuad(1, ls))
    >>> f = gp.prior("f", X=X)
    >>> pm.Bernoulli("y", logit_p=f, observed=y)
    """

    _conditioned_on = ("X", "f")
    _declared_by = "prior"

    def prior(
        self,
        name: str,
        X: Any,
        reparameterize: bool = True,
        jitter: Any = None,
        *,
        n_outputs: int = 1,
        **options: Any,
    ) -> Expr:
        """Add the values at the rows of `X` to the model.

        With `reparameterize`, they are a Deterministic of the standard normals `name_rotated_`.
        `jitter` is added to the variances; by default it is 1e-6 for a function of ordinary scale.
        With `n_outputs`, or two `dims`, there is a row for each of several independent functions.
        """
        if reparameterize not in (True, False) or isinstance(jitter, bool):
            raise TypeError(
                f"'{name}': the arguments after X are reparameterize and jitter. Give n_outputs "
                "by keyword."
            )
        X, self._columns = points("X", along_dims(X, options)), columns_of(X)
        mu, K = self._mean(X), with_jitter(self.cov_func(X), jitter)
        if rows := _outputs(name, n_outputs, options):
            mu = mu + pmath.zeros((rows, 1))
        options = without_shape(name, options, mu.shape)
        if reparameterize:
            noise = self._white_noise(name, mu, options)
            f = named(name, mu + (pmath.cholesky(K) @ noise.T).T, options)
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
        options = without_shape(name, options, mu.shape)
        return self._predicted(name, mu, self._drawable(K, Xnew, jitter), residuals, options)

    def _whitened(self, Xnew: Expr, given: Mapping[str, Any] | None) -> tuple[Expr, Expr]:
        whole, (X, f) = self._given(given)
        X = points("X", X)
        factor = pmath.cholesky(with_jitter(whole.cov_func(X), getattr(whole, "_jitter", None)))
        residuals = outputs_at("f", f, X) - whole._mean(X)
        return solve_lower(factor, self.cov_func(X, Xnew)), solve_lower(factor, residuals.T).T

    def _white_noise(self, name: str, like: Expr, options: dict[str, Any]) -> Any:
        return Normal(f"{name}_rotated_", pmath.zeros_like(like), 1.0, **options)

    def _centred(self, name: str, mu: Expr, K: Expr, options: dict[str, Any]) -> Any:
        return MvNormal(name, mu, cov=K, **options)

    def _predicted(
        self, name: str, mu: Expr, K: Expr, residuals: Expr, options: dict[str, Any]
    ) -> Any:
        return MvNormal(name, mu, cov=K, **options)


def _outputs(name: str, n_outputs: int, options: dict[str, Any]) -> int | None:
    """The length of the axis of outputs, if there is one."""
    count, dims = whole_number("n_outputs", n_outputs, least=1), options.get("dims")
    if isinstance(dims, list | tuple) and len(dims) == 2:
        labels = modelcontext(options.get("model")).coords.get(dims[0], range(count))
        if count not in (1, len(labels)):
            raise ValueError(f"'{name}' has {count} outputs, but '{dims[0]}' has {len(labels)}.")
        return len(labels)
    return count if count > 1 else None


def named(name: str, value: Expr, options: dict[str, Any]) -> Expr:
    return Deterministic(name, value, options.get("model"), options.get("dims"))


class TP(Latent):
    """A Student-t process with `nu` degrees of freedom, whose scale matrix is `cov_func(X)`.

    `scale_func` is another name for `cov_func`.

    >>> f = pm.gp.TP(cov_func=pm.gp.cov.Matern52(1, ls), nu=4).prior("f", X)
    """

    def __init__(
        self, mean_func: Any = None, cov_func: Any = None, nu: Any = None, *, scale_func: Any = None
    ) -> None:
        if cov_func is not None and scale_func is not None:
            raise TypeError("cov_func and scale_func are two names for one argument; give one.")
        if nu is None:
            raise TypeError("TP needs the degrees of freedom, nu.")
        super().__init__(mean_func, scale_func if cov_func is None else cov_func)
        self.nu = positive("nu", nu)

    def __add__(self, other: Process) -> NoReturn:
        raise TypeError("A sum of Student-t processes is not one; add their covariance functions.")

    def _white_noise(self, name: str, like: Expr, options: dict[str, Any]) -> Any:
        shape = (like.shape[0], 1) if like.ndim == 2 else ()
        chi2: Any = ChiSquared(f"{name}_chi2_", self.nu, shape=shape, model=options.get("model"))
        return pmath.sqrt(self.nu / chi2) * super()._white_noise(name, like, options)

    def _centred(self, name: str, mu: Expr, K: Expr, options: dict[str, Any]) -> Any:
        return MvStudentT(name, self.nu, mu=mu, cov=K, **options)

    def _predicted(
        self, name: str, mu: Expr, K: Expr, residuals: Expr, options: dict[str, Any]
    ) -> Any:
        nu = self.nu + residuals.shape[-1]
        stretch = (self.nu + (residuals**2).sum(axis=-1)) / nu
        stretch = stretch[:, None, None] if stretch.ndim else stretch
        return MvStudentT(name, nu, mu=mu, cov=stretch * K, **options)
