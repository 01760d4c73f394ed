"""Student's t and the Cauchy, and their half distributions."""

from __future__ import annotations

import math
from typing import Any

import numpy as np
from numpy.random import Generator

from ppl.distributions.arguments import scale_from
from ppl.distributions.base import Continuous
from ppl.distributions.constraints import (
    nonnegative,
    positive,
    real,
)
from ppl.distributions.drawing import Array, log_gamma_draws
from ppl.distributions.special import (
    LOG_PI,
    LOG_TWO,
    log_probability,
)
from ppl.graph import Expr, Shape, as_expr, ops
from ppl.graph.ops.incomplete import log_betainc
from ppl.math import betaln


class StudentT(Continuous):
    """`StudentT(nu, mu=0, lam, sigma=1)`: `nu` degrees of freedom, location `mu`, scale `sigma`.

    The third positional argument is the precision `lam` (or `tau`), which is `1 / sigma**2`.

    >>> pm.StudentT("returns", nu=4, mu=0, sigma=0.01)
    """

    domains = {"nu": positive, "mu": real, "sigma": positive}

    @staticmethod
    def parametrise(
        nu: Any, mu: Any = 0.0, lam: Any = None, sigma: Any = None, *, tau: Any = None
    ) -> dict[str, Any]:
        return {"nu": nu, "mu": mu, "sigma": scale_from(sigma=sigma, lam=lam, tau=tau)}

    @staticmethod
    def log_density(x: Expr, nu: Expr, mu: Expr, sigma: Expr) -> Expr:
        spread = ops.log1p(ops.square((x - mu) / sigma) / nu)
        return -0.5 * (nu + 1) * spread + (_log_peak(nu) - ops.log(sigma))

    @staticmethod
    def log_cdf(x: Expr, nu: Expr, mu: Expr, sigma: Expr) -> Expr:
        return _standard_log_cdf((x - mu) / sigma, nu)

    @staticmethod
    def log_sf(x: Expr, nu: Expr, mu: Expr, sigma: Expr) -> Expr:
        return _standard_log_cdf((mu - x) / sigma, nu)

    @staticmethod
    def draw(rng: Generator, shape: Shape, nu: Array, mu: Array, sigma: Array) -> Array:
        return mu + sigma * rng.standard_t(nu, shape)

    @staticmethod
    def start(nu: Expr, mu: Expr, sigma: Expr) -> Expr:
        return mu

    def location_scale(self: Any) -> tuple:
        return "student", self.mu, self.sigma, self.nu


def _log_peak(nu: Expr) -> Expr:
    return ops.log_rising(0.5 * nu, 0.5) - 0.5 * (ops.log(nu) + LOG_PI)


def _log_both_tails(z: Expr, nu: Expr) -> Expr:
    return log_betainc(0.5 * nu, 0.5, ops.log(nu) - 2 * ops.log(ops.abs_(z)))


def _standard_log_cdf(z: Expr, nu: Expr) -> Expr:
    tail = _log_both_tails(z, nu) - LOG_TWO
    # The series about the centre, where the derivatives of log|z| are infinite.
    u = ops.square(z) * (nu + 1) / nu
    series = z * (1 - u / 6 * (1 - 0.15 * u * (nu + 3) / (nu + 1)))
    central = ops.log1p(2 * series * ops.exp(_log_peak(nu))) - LOG_TWO
    return ops.where(u < 1e-6, central, ops.where(z < 0, tail, ops.log1p(-ops.exp(tail))))


class HalfStudentT(Continuous):
    """`HalfStudentT(nu=1, sigma=1, lam)`: the absolute value of a Student's t centred on 0.

    It has `nu` degrees of freedom, and the scale `sigma` or the precision `lam` (or `tau`).

    >>> pm.HalfStudentT("noise", nu=3, sigma=10)
    """

    domains = {"nu": positive, "sigma": positive}
    support = nonnegative

    @staticmethod
    def parametrise(
        nu: Any = 1.0, sigma: Any = None, lam: Any = None, *, tau: Any = None
    ) -> dict[str, Any]:
        return {"nu": nu, "sigma": scale_from(sigma=sigma, lam=lam, tau=tau)}

    @staticmethod
    def log_density(x: Expr, nu: Expr, sigma: Expr) -> Expr:
        return StudentT.log_density(x, nu, as_expr(0.0), sigma) + LOG_TWO

    @staticmethod
    def log_cdf(x: Expr, nu: Expr, sigma: Expr) -> Expr:
        return log_betainc(0.5, 0.5 * nu, 2 * ops.log(x / sigma) - ops.log(nu))

    @staticmethod
    def log_sf(x: Expr, nu: Expr, sigma: Expr) -> Expr:
        return _log_both_tails(x / sigma, nu)

    @staticmethod
    def draw(rng: Generator, shape: Shape, nu: Array, sigma: Array) -> Array:
        return sigma * np.abs(rng.standard_t(nu, shape))

    @staticmethod
    def start(nu: Expr, sigma: Expr) -> Expr:
        return sigma


class SkewStudentT(Continuous):
    """`SkewStudentT(a, b, *, mu=0, sigma=1, lam)`: Jones and Faddy's skewed t.

    Its left tail is that of a t with `2 * a` degrees of freedom, and its right tail has `2 * b`.

    `mu` is the location and `sigma` the scale; `lam` is `1 / sigma**2`.

    >>> pm.SkewStudentT("returns", a=2, b=3, sigma=0.01)
    """

    domains = {"a": positive, "b": positive, "mu": real, "sigma": positive}

    @staticmethod
    def parametrise(
        a: Any, b: Any, *, mu: Any = 0.0, sigma: Any = None, lam: Any = None
    ) -> dict[str, Any]:
        return {"a": a, "b": b, "mu": mu, "sigma": scale_from(sigma=sigma, lam=lam)}

    @staticmethod
    def log_density(x: Expr, a: Expr, b: Expr, mu: Expr, sigma: Expr) -> Expr:
        z = _beta_log_odds(x, a, b, mu, sigma)
        constant = 2 * LOG_TWO - betaln(a, b) - 0.5 * ops.log(a + b) - ops.log(sigma)
        return constant - (a + 0.5) * ops.softplus(-z) - (b + 0.5) * ops.softplus(z)

    @staticmethod
    def log_cdf(x: Expr, a: Expr, b: Expr, mu: Expr, sigma: Expr) -> Expr:
        return log_betainc(a, b, _beta_log_odds(x, a, b, mu, sigma))

    @staticmethod
    def log_sf(x: Expr, a: Expr, b: Expr, mu: Expr, sigma: Expr) -> Expr:
        return log_betainc(b, a, -_beta_log_odds(x, a, b, mu, sigma))

    @staticmethod
    def draw(rng: Generator, shape: Shape, a: Array, b: Array, mu: Array, sigma: Array) -> Array:
        z = log_gamma_draws(rng, shape, a) - log_gamma_draws(rng, shape, b)
        return mu + sigma * np.sqrt(a + b) * np.sinh(z / 2)

    @staticmethod
    def start(a: Expr, b: Expr, mu: Expr, sigma: Expr) -> Expr:
        """The mode."""
        return mu + sigma * (a - b) * ops.sqrt((a + b) / ((2 * a + 1) * (2 * b + 1)))


def _beta_log_odds(x: Expr, a: Expr, b: Expr, mu: Expr, sigma: Expr) -> Expr:
    """Of the Beta(a, b) variable that a skewed t is a function of."""
    return 2 * ops.arcsinh((x - mu) / (sigma * ops.sqrt(a + b)))


class Cauchy(Continuous):
    """`Cauchy(alpha, beta)`: location `alpha` and scale `beta`.

    >>> pm.Cauchy("effect", alpha=0, beta=2.5)
    """

    domains = {"alpha": real, "beta": positive}

    @staticmethod
    def log_density(x: Expr, alpha: Expr, beta: Expr) -> Expr:
        return -ops.log1p(ops.square((x - alpha) / beta)) - (ops.log(beta) + LOG_PI)

    @staticmethod
    def log_cdf(x: Expr, alpha: Expr, beta: Expr) -> Expr:
        below, above = ops.arctan2(beta, alpha - x), ops.arctan2(beta, x - alpha)
        return log_probability(below / math.pi, above / math.pi)

    @staticmethod
    def log_sf(x: Expr, alpha: Expr, beta: Expr) -> Expr:
        return Cauchy.log_cdf(-x, -alpha, beta)

    @staticmethod
    def draw(rng: Generator, shape: Shape, alpha: Array, beta: Array) -> Array:
        return alpha + beta * rng.standard_cauchy(shape)

    @staticmethod
    def start(alpha: Expr, beta: Expr) -> Expr:
        return alpha

    def location_scale(self: Any) -> tuple:
        return "student", self.alpha, self.beta, 1.0


class HalfCauchy(Continuous):
    """`HalfCauchy(beta)`: the absolute value of a Cauchy with location 0 and scale `beta`.

    >>> pm.HalfCauchy("tau", beta=5)
    """

    domains = {"beta": positive}
    support = nonnegative

    @staticmethod
    def log_density(x: Expr, beta: Expr) -> Expr:
        return -ops.log1p(ops.square(x / beta)) - (ops.log(beta) + (LOG_PI - LOG_TWO))

    @staticmethod
    def log_cdf(x: Expr, beta: Expr) -> Expr:
        right_angle = math.pi / 2
        return log_probability(
            ops.arctan2(x, beta) / right_angle, ops.arctan2(beta, x) / right_angle
        )

    @staticmethod
    def log_sf(x: Expr, beta: Expr) -> Expr:
        return HalfCauchy.log_cdf(beta, x)

    @staticmethod
    def draw(rng: Generator, shape: Shape, beta: Array) -> Array:
        return beta * np.abs(rng.standard_cauchy(shape))

    @staticmethod
    def start(beta: Expr) -> Expr:
        return beta
