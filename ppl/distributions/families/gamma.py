"""The gamma distribution and its special cases."""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy.random import Generator

from ppl.distributions.arguments import one_group, one_of
from ppl.distributions.base import Continuous
from ppl.distributions.constraints import (
    checked,
    nonnegative,
    positive,
)
from ppl.distributions.drawing import Array, off_zero
from ppl.distributions.special import (
    LOG_TWO,
    is_huge,
    log_poisson_of_huge,
)
from ppl.graph import Expr, Shape, ops
from ppl.graph.ops.incomplete import log_gammainc, log_gammaincc
from ppl.math import xlogy


class Exponential(Continuous):
    """`Exponential(lam)`: rate `lam`; or `scale=`, the mean, which is 1 / lam.

    >>> pm.Exponential("wait", lam=0.5)
    """

    domains = {"lam": positive}
    support = nonnegative

    @staticmethod
    def parametrise(lam: Any = None, *, scale: Any = None) -> dict[str, Any]:
        name, value = one_of(lam=lam, scale=scale)
        return {"lam": value if name == "lam" else 1 / checked(name, value, positive)}

    @staticmethod
    def log_density(x: Expr, lam: Expr) -> Expr:
        return ops.log(lam) - lam * x

    @staticmethod
    def log_sf(x: Expr, lam: Expr) -> Expr:
        return -lam * x

    @staticmethod
    def quantile(q: Expr, lam: Expr) -> Expr:
        return -ops.log1p(-q) / lam

    @staticmethod
    def draw(rng: Generator, shape: Shape, lam: Array) -> Array:
        return rng.standard_exponential(shape) / lam

    @staticmethod
    def start(lam: Expr) -> Expr:
        return LOG_TWO / lam


class Gamma(Continuous):
    """`Gamma(alpha, beta, mu, sigma)`: a positive value, with shape `alpha` and rate `beta`.

    Or give the mean `mu` and the standard deviation `sigma`.

    >>> pm.Gamma("rate", alpha=2, beta=0.1)
    """

    domains = {"alpha": positive, "beta": positive}
    support = nonnegative
    edge_powers = {0.0: "alpha"}

    @staticmethod
    def parametrise(
        alpha: Any = None, beta: Any = None, mu: Any = None, sigma: Any = None
    ) -> dict[str, Any]:
        given = one_group({"alpha": alpha, "beta": beta}, {"mu": mu, "sigma": sigma})
        if "alpha" in given:
            return given
        mu, sigma = checked("mu", mu, positive), checked("sigma", sigma, positive)
        return {"alpha": ops.square(mu / sigma), "beta": mu / sigma**2}

    @staticmethod
    def log_density(x: Expr, alpha: Expr, beta: Expr) -> Expr:
        if is_huge(alpha):
            return log_poisson_of_huge(alpha - 1, beta * x) + ops.log(beta)
        return xlogy(alpha - 1, x) - beta * x + (alpha * ops.log(beta) - ops.gammaln(alpha))

    @staticmethod
    def log_cdf(x: Expr, alpha: Expr, beta: Expr) -> Expr:
        return log_gammainc(alpha, beta * x)

    @staticmethod
    def log_sf(x: Expr, alpha: Expr, beta: Expr) -> Expr:
        return log_gammaincc(alpha, beta * x)

    @staticmethod
    def draw(rng: Generator, shape: Shape, alpha: Array, beta: Array) -> Array:
        return off_zero(rng.standard_gamma(alpha, shape) / beta)

    @staticmethod
    def start(alpha: Expr, beta: Expr) -> Expr:
        return alpha / beta


class InverseGamma(Continuous):
    """`InverseGamma(alpha, beta=1, mu, sigma)`: the reciprocal of a `Gamma(alpha, beta)`.

    `alpha` is its shape and `beta` its scale. Or give the mean `mu` and the standard deviation
    `sigma`.

    >>> pm.InverseGamma("variance", alpha=3, beta=2)
    """

    domains = {"alpha": positive, "beta": positive}
    support = positive

    @staticmethod
    def parametrise(
        alpha: Any = None, beta: Any = None, mu: Any = None, sigma: Any = None
    ) -> dict[str, Any]:
        if alpha is not None and beta is None and mu is None and sigma is None:
            beta = 1.0
        given = one_group({"alpha": alpha, "beta": beta}, {"mu": mu, "sigma": sigma})
        if "alpha" in given:
            return given
        mu, sigma = checked("mu", mu, positive), checked("sigma", sigma, positive)
        ratio = ops.square(mu / sigma)
        return {"alpha": ratio + 2, "beta": mu * (ratio + 1)}

    @staticmethod
    def log_density(x: Expr, alpha: Expr, beta: Expr) -> Expr:
        if is_huge(alpha):
            return log_poisson_of_huge(alpha, beta / x) + ops.log(alpha / x)
        return -(alpha + 1) * ops.log(x) - beta / x + (alpha * ops.log(beta) - ops.gammaln(alpha))

    @staticmethod
    def log_cdf(x: Expr, alpha: Expr, beta: Expr) -> Expr:
        return log_gammaincc(alpha, beta / x)

    @staticmethod
    def log_sf(x: Expr, alpha: Expr, beta: Expr) -> Expr:
        return log_gammainc(alpha, beta / x)

    @staticmethod
    def draw(rng: Generator, shape: Shape, alpha: Array, beta: Array) -> Array:
        return np.minimum(beta / rng.standard_gamma(alpha, shape), np.finfo(float).max)

    @staticmethod
    def start(alpha: Expr, beta: Expr) -> Expr:
        """The mean if there is one, or else the mode."""
        return beta / ops.where(alpha > 1, alpha - 1, alpha + 1)


class ChiSquared(Gamma):
    """`ChiSquared(nu)`: `nu` degrees of freedom, which is `Gamma(nu / 2, 1 / 2)`.

    >>> pm.ChiSquared("statistic", nu=3)
    """

    @staticmethod
    def parametrise(nu: Any) -> dict[str, Any]:  # type: ignore[override]
        nu = checked("nu", nu, positive)
        return {"nu": nu, "alpha": 0.5 * nu, "beta": 0.5}
