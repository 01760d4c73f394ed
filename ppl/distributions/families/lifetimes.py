"""Weibull, Pareto, Wald and Rice: lifetimes, sizes and distances."""

from __future__ import annotations

import math
from typing import Any

import numpy as np
from numpy.random import Generator

from ppl.distributions.arguments import one_of, scale_from
from ppl.distributions.base import Continuous
from ppl.distributions.constraints import (
    Interval,
    always,
    checked,
    nonnegative,
    positive,
    real,
)
from ppl.distributions.drawing import Array, off_zero
from ppl.distributions.special import (
    HALF_LOG_TWO_PI,
    LOG_TWO,
    log_cloglog,
)
from ppl.graph import Expr, Shape, ops
from ppl.math import logaddexp, logdiffexp


class Weibull(Continuous):
    """`Weibull(alpha, beta)`: time to failure, with shape `alpha` and scale `beta`.

    >>> pm.Weibull("lifetime", alpha=1.5, beta=1000)
    """

    domains = {"alpha": positive, "beta": positive}
    support = nonnegative
    edge_powers = {0.0: "alpha"}

    @staticmethod
    def log_density(x: Expr, alpha: Expr, beta: Expr) -> Expr:
        log_z = ops.log(x) - ops.log(beta)
        return (
            ops.mul_left_zero_wins(alpha - 1, log_z)
            - ops.exp(alpha * log_z)
            + (ops.log(alpha) - ops.log(beta))
        )

    @staticmethod
    def log_cdf(x: Expr, alpha: Expr, beta: Expr) -> Expr:
        return log_cloglog(alpha * (ops.log(x) - ops.log(beta)))

    @staticmethod
    def log_sf(x: Expr, alpha: Expr, beta: Expr) -> Expr:
        return -ops.exp(alpha * (ops.log(x) - ops.log(beta)))

    @staticmethod
    def quantile(q: Expr, alpha: Expr, beta: Expr) -> Expr:
        return beta * (-ops.log1p(-q)) ** (1 / alpha)

    @staticmethod
    def draw(rng: Generator, shape: Shape, alpha: Array, beta: Array) -> Array:
        return off_zero(beta * rng.weibull(alpha, shape))

    @staticmethod
    def start(alpha: Expr, beta: Expr) -> Expr:
        return beta * LOG_TWO ** (1 / alpha)


class Pareto(Continuous):
    """`Pareto(alpha, m)`: a power law with index `alpha`, from the least value `m` upwards.

    >>> pm.Pareto("claim", alpha=2.5, m=1000)
    """

    domains = {"alpha": positive, "m": positive}

    @property
    def support(self) -> Interval:
        return Interval(self.params["m"])

    @staticmethod
    def log_density(x: Expr, alpha: Expr, m: Expr) -> Expr:
        return ops.log(alpha) - ops.log(x) - alpha * (ops.log(x) - ops.log(m))

    @staticmethod
    def log_sf(x: Expr, alpha: Expr, m: Expr) -> Expr:
        return -alpha * ops.log1p((x - m) / m)

    @staticmethod
    def draw(rng: Generator, shape: Shape, alpha: Array, m: Array) -> Array:
        return m * np.exp(rng.standard_exponential(shape) / alpha)

    @staticmethod
    def start(alpha: Expr, m: Expr) -> Expr:
        return m * 2 ** (1 / alpha)


class Wald(Continuous):
    """`Wald(mu, lam=1, phi, alpha=0)`: the inverse Gaussian with mean `mu`, shifted by `alpha`.

    Give any two of `mu`, the shape `lam` and `phi`, which is lam / mu; or `mu` alone.

    >>> pm.Wald("passage_time", mu=2, lam=5)
    """

    domains = {"mu": positive, "lam": positive, "alpha": real}

    @property
    def support(self) -> Interval:
        alpha = self.params["alpha"]
        return positive if always(alpha == 0) else Interval(alpha, open_below=True)

    @staticmethod
    def parametrise(
        mu: Any = None, lam: Any = None, phi: Any = None, alpha: Any = 0.0
    ) -> dict[str, Any]:
        if phi is None and mu is not None:
            return {"mu": mu, "lam": 1.0 if lam is None else lam, "alpha": alpha}
        if phi is None or (mu is None) == (lam is None):
            raise ValueError("give mu alone, or two of mu, lam and phi")
        phi = checked("phi", phi, positive)
        if mu is None:
            return {"lam": lam, "mu": checked("lam", lam, positive) / phi, "alpha": alpha}
        return {"mu": mu, "lam": checked("mu", mu, positive) * phi, "alpha": alpha}

    @staticmethod
    def log_density(x: Expr, mu: Expr, lam: Expr, alpha: Expr) -> Expr:
        t = x - alpha
        return 0.5 * (ops.log(lam) - lam * ops.square((t - mu) / mu) / t) - (
            1.5 * ops.log(t) + HALF_LOG_TWO_PI
        )

    @staticmethod
    def log_cdf(x: Expr, mu: Expr, lam: Expr, alpha: Expr) -> Expr:
        z, reflected = _passage_terms(x - alpha, mu, lam)
        return logaddexp(ops.log_ndtr(z), reflected)

    @staticmethod
    def log_sf(x: Expr, mu: Expr, lam: Expr, alpha: Expr) -> Expr:
        z, reflected = _passage_terms(x - alpha, mu, lam)
        return logdiffexp(ops.log_ndtr(-z), reflected)

    @staticmethod
    def draw(rng: Generator, shape: Shape, mu: Array, lam: Array, alpha: Array) -> Array:
        return alpha + rng.wald(mu, lam, shape)

    @staticmethod
    def start(mu: Expr, lam: Expr, alpha: Expr) -> Expr:
        return mu + alpha


def _passage_terms(t: Expr, mu: Expr, lam: Expr) -> tuple[Expr, Expr]:
    """The cdf is ndtr(first) + exp(second)."""
    root = ops.sqrt(lam / t) / mu
    z = root * (t - mu)
    return z, ops.log(0.5 * ops.erfcx(math.sqrt(0.5) * root * (t + mu))) - 0.5 * ops.square(z)


class Rice(Continuous):
    """`Rice(nu, sigma=1, b)`: the length of a plane normal whose mean has length `nu`.

    `b`, which is nu / sigma, may stand for `nu`.

    >>> pm.Rice("amplitude", nu=4, sigma=1)
    """

    domains = {"nu": nonnegative, "sigma": positive}
    support = nonnegative

    @staticmethod
    def parametrise(nu: Any = None, sigma: Any = None, b: Any = None) -> dict[str, Any]:
        sigma = scale_from(sigma=sigma)
        name, value = one_of(nu=nu, b=b)
        return {
            "nu": nu if name == "nu" else checked("b", value, nonnegative) * sigma,
            "sigma": sigma,
        }

    @staticmethod
    def log_density(x: Expr, nu: Expr, sigma: Expr) -> Expr:
        bessel = ops.log(ops.i0e((x / sigma) * (nu / sigma)))
        return ops.log(x) - 2 * ops.log(sigma) - 0.5 * ops.square((x - nu) / sigma) + bessel

    @staticmethod
    def draw(rng: Generator, shape: Shape, nu: Array, sigma: Array) -> Array:
        along, across = sigma * rng.standard_normal((2, *shape))
        return np.hypot(nu + along, across)

    @staticmethod
    def start(nu: Expr, sigma: Expr) -> Expr:
        return ops.sqrt(nu**2 + (math.pi / 2) * sigma**2)
