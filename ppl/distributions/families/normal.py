"""The normal distribution and those made from it."""

from __future__ import annotations

import math
from typing import Any

import numpy as np
from numpy.random import Generator
from scipy import special

from ppl.distributions.arguments import one_of, scale_from
from ppl.distributions.base import Continuous
from ppl.distributions.constraints import (
    Interval,
    always,
    extended_real,
    nonnegative,
    open_unit_interval,
    positive,
    real,
)
from ppl.distributions.drawing import Array, off_zero, off_zero_and_one
from ppl.distributions.special import (
    HALF_LOG_TWO_PI,
    LOG_TWO,
    log_normal_mass,
    log_odds,
    log_probability,
)
from ppl.graph import Expr, Shape, ops
from ppl.math import logaddexp, logdiffexp

ROOT_HALF = math.sqrt(0.5)


def _location_and_scale(mu: Any = 0.0, sigma: Any = None, tau: Any = None) -> dict[str, Any]:
    return {"mu": mu, "sigma": scale_from(sigma=sigma, tau=tau)}


class Normal(Continuous):
    """`Normal(mu=0, sigma=1, tau)`: mean `mu`, and standard deviation `sigma` or precision `tau`.

    >>> pm.Normal("height", mu=170, sigma=10)
    """

    domains = {"mu": real, "sigma": positive}
    parametrise = staticmethod(_location_and_scale)

    @staticmethod
    def log_density(x: Expr, mu: Expr, sigma: Expr) -> Expr:
        return -0.5 * ops.square((x - mu) / sigma) - (ops.log(sigma) + HALF_LOG_TWO_PI)

    @staticmethod
    def log_cdf(x: Expr, mu: Expr, sigma: Expr) -> Expr:
        return ops.log_ndtr((x - mu) / sigma)

    @staticmethod
    def log_sf(x: Expr, mu: Expr, sigma: Expr) -> Expr:
        return ops.log_ndtr((mu - x) / sigma)

    @staticmethod
    def quantile(q: Expr, mu: Expr, sigma: Expr) -> Expr:
        return mu + sigma * ops.ndtri(q)

    @staticmethod
    def draw(rng: Generator, shape: Shape, mu: Array, sigma: Array) -> Array:
        return mu + sigma * rng.standard_normal(shape)

    @staticmethod
    def start(mu: Expr, sigma: Expr) -> Expr:
        return mu

    def location_scale(self: Any) -> tuple:
        return "normal", self.mu, self.sigma, 0.0


class HalfNormal(Continuous):
    """`HalfNormal(sigma=1, tau)`: the absolute value of a normal with mean 0.

    That normal has the standard deviation `sigma`, or the precision `tau`.

    >>> pm.HalfNormal("noise", sigma=2)
    """

    domains = {"sigma": positive}
    support = nonnegative

    @staticmethod
    def parametrise(sigma: Any = None, tau: Any = None) -> dict[str, Any]:
        return {"sigma": scale_from(sigma=sigma, tau=tau)}

    @staticmethod
    def log_density(x: Expr, sigma: Expr) -> Expr:
        return -0.5 * ops.square(x / sigma) - (ops.log(sigma) + (HALF_LOG_TWO_PI - LOG_TWO))

    @staticmethod
    def log_cdf(x: Expr, sigma: Expr) -> Expr:
        z = ROOT_HALF * x / sigma
        return log_probability(ops.erf(z), ops.erfc(z))

    @staticmethod
    def log_sf(x: Expr, sigma: Expr) -> Expr:
        return LOG_TWO + ops.log_ndtr(-x / sigma)

    @staticmethod
    def quantile(q: Expr, sigma: Expr) -> Expr:
        return 2**0.5 * sigma * ops.erfinv(q)

    @staticmethod
    def draw(rng: Generator, shape: Shape, sigma: Array) -> Array:
        return sigma * np.abs(rng.standard_normal(shape))

    @staticmethod
    def start(sigma: Expr) -> Expr:
        return sigma * math.sqrt(2 / math.pi)


class TruncatedNormal(Continuous):
    """`TruncatedNormal(mu=0, sigma=1, tau, lower, upper)`: a normal from `lower` to `upper`.

    Either bound may be left out. The mean `mu`, and the standard deviation `sigma` or precision
    `tau`, are those of the normal before truncation.

    >>> pm.TruncatedNormal("age", mu=40, sigma=15, lower=18)
    """

    domains = {"mu": real, "sigma": positive, "lower": extended_real, "upper": extended_real}

    @property
    def support(self) -> Interval:
        return Interval(self.params["lower"], self.params["upper"])

    @staticmethod
    def parametrise(
        mu: Any = 0.0, sigma: Any = None, tau: Any = None, lower: Any = None, upper: Any = None
    ) -> dict[str, Any]:
        return _location_and_scale(mu, sigma, tau) | {
            "lower": -math.inf if lower is None else lower,
            "upper": math.inf if upper is None else upper,
        }

    @staticmethod
    def relations(mu: Expr, sigma: Expr, lower: Expr, upper: Expr) -> dict[str, Expr]:
        return {"lower must be below upper": lower < upper}

    @staticmethod
    def log_density(x: Expr, mu: Expr, sigma: Expr, lower: Expr, upper: Expr) -> Expr:
        return Normal.log_density(x, mu, sigma) - _log_mass(lower, upper, mu, sigma)

    @staticmethod
    def log_cdf(x: Expr, mu: Expr, sigma: Expr, lower: Expr, upper: Expr) -> Expr:
        return _log_mass(lower, x, mu, sigma) - _log_mass(lower, upper, mu, sigma)

    @staticmethod
    def log_sf(x: Expr, mu: Expr, sigma: Expr, lower: Expr, upper: Expr) -> Expr:
        return _log_mass(x, upper, mu, sigma) - _log_mass(lower, upper, mu, sigma)

    @staticmethod
    def draw(
        rng: Generator, shape: Shape, mu: Array, sigma: Array, lower: Array, upper: Array
    ) -> Array:
        # The inverse of the cdf, in logarithms and mirrored into the lower tail.
        sign = np.where(lower > mu, -1.0, 1.0)
        one_end, other_end = (special.log_ndtr(sign * (b - mu) / sigma) for b in (lower, upper))
        u = rng.random(shape)
        z = special.ndtri_exp(np.logaddexp(one_end + np.log(u), other_end + np.log1p(-u)))
        return np.clip(mu + sign * sigma * z, lower, upper)

    @staticmethod
    def start(mu: Expr, sigma: Expr, lower: Expr, upper: Expr) -> Expr:
        margin = 0.5 * ops.minimum(sigma, upper - lower)
        return ops.minimum(ops.maximum(mu, lower + margin), upper - margin)


def _log_mass(lower: Expr, upper: Expr, mu: Expr, sigma: Expr) -> Expr:
    if always(upper == math.inf) and not upper.shape:
        return Normal.log_sf(lower, mu, sigma)
    if always(lower == -math.inf) and not lower.shape:
        return Normal.log_cdf(upper, mu, sigma)
    return log_normal_mass((lower - mu) / sigma, (upper - mu) / sigma)


class SkewNormal(Continuous):
    """`SkewNormal(mu=0, sigma=1, tau, alpha=1)`: location `mu`, scale `sigma` and skew `alpha`.

    `tau` is `1 / sigma**2`. A positive `alpha` makes the right tail the longer. Name the arguments,
    since later PyMC takes them in another order.

    >>> pm.SkewNormal("delay", mu=0, sigma=2, alpha=4)
    """

    domains = {"mu": real, "sigma": positive, "alpha": real}
    later_order = "alpha", "mu", "sigma", "tau"

    @staticmethod
    def parametrise(
        mu: Any = 0.0, sigma: Any = None, tau: Any = None, alpha: Any = 1.0
    ) -> dict[str, Any]:
        return _location_and_scale(mu, sigma, tau) | {"alpha": alpha}

    @staticmethod
    def log_density(x: Expr, mu: Expr, sigma: Expr, alpha: Expr) -> Expr:
        return Normal.log_density(x, mu, sigma) + LOG_TWO + ops.log_ndtr(alpha * ((x - mu) / sigma))

    @staticmethod
    def draw(rng: Generator, shape: Shape, mu: Array, sigma: Array, alpha: Array) -> Array:
        u, v = rng.standard_normal((2, *shape))
        return mu + sigma * (alpha * np.abs(u) + v) / np.hypot(1, alpha)

    @staticmethod
    def start(mu: Expr, sigma: Expr, alpha: Expr) -> Expr:
        return mu + sigma * math.sqrt(2 / math.pi) * alpha / ops.sqrt(1 + alpha**2)


class Lognormal(Continuous):
    """`Lognormal(mu=0, sigma=1, tau)`: a positive value whose logarithm is normal.

    The mean `mu`, and the standard deviation `sigma` or precision `tau`, are those of the
    logarithm.

    >>> pm.Lognormal("income", mu=10, sigma=0.8)
    """

    location_scale, is_sampled_as_noise = Normal.location_scale, True
    domains = {"mu": real, "sigma": positive}
    support = positive
    parametrise = staticmethod(_location_and_scale)

    @staticmethod
    def log_density(x: Expr, mu: Expr, sigma: Expr) -> Expr:
        return Normal.log_density(ops.log(x), mu, sigma) - ops.log(x)

    @staticmethod
    def log_cdf(x: Expr, mu: Expr, sigma: Expr) -> Expr:
        return Normal.log_cdf(ops.log(x), mu, sigma)

    @staticmethod
    def log_sf(x: Expr, mu: Expr, sigma: Expr) -> Expr:
        return Normal.log_sf(ops.log(x), mu, sigma)

    @staticmethod
    def quantile(q: Expr, mu: Expr, sigma: Expr) -> Expr:
        return ops.exp(mu + sigma * ops.ndtri(q))

    @staticmethod
    def draw(rng: Generator, shape: Shape, mu: Array, sigma: Array) -> Array:
        return off_zero(np.exp(Normal.draw(rng, shape, mu, sigma)))

    @staticmethod
    def start(mu: Expr, sigma: Expr) -> Expr:
        return ops.exp(mu)


class LogitNormal(Continuous):
    """`LogitNormal(mu=0, sigma=1, tau)`: a proportion whose log-odds are normal.

    The mean `mu`, and the standard deviation `sigma` or precision `tau`, are those of the log-odds.

    >>> pm.LogitNormal("share", mu=0, sigma=1.5)
    """

    domains = {"mu": real, "sigma": positive}
    support = open_unit_interval
    parametrise = staticmethod(_location_and_scale)

    @staticmethod
    def log_density(x: Expr, mu: Expr, sigma: Expr) -> Expr:
        return Normal.log_density(log_odds(x), mu, sigma) - ops.log(x) - ops.log1p(-x)

    @staticmethod
    def log_cdf(x: Expr, mu: Expr, sigma: Expr) -> Expr:
        return Normal.log_cdf(log_odds(x), mu, sigma)

    @staticmethod
    def log_sf(x: Expr, mu: Expr, sigma: Expr) -> Expr:
        return Normal.log_sf(log_odds(x), mu, sigma)

    @staticmethod
    def draw(rng: Generator, shape: Shape, mu: Array, sigma: Array) -> Array:
        return off_zero_and_one(special.expit(Normal.draw(rng, shape, mu, sigma)))

    @staticmethod
    def start(mu: Expr, sigma: Expr) -> Expr:
        return ops.sigmoid(mu)


class ExGaussian(Continuous):
    """`ExGaussian(mu=0, sigma=1, nu)`: `Normal(mu, sigma)` plus an exponential with mean `nu`.

    >>> pm.ExGaussian("reaction_time", mu=0.4, sigma=0.05, nu=0.1)
    """

    domains = {"mu": real, "sigma": positive, "nu": positive}

    @staticmethod
    def parametrise(mu: Any = 0.0, sigma: Any = None, nu: Any = None) -> dict[str, Any]:
        return {"mu": mu, "sigma": scale_from(sigma=sigma), "nu": one_of(nu=nu)[1]}

    @staticmethod
    def log_density(x: Expr, mu: Expr, sigma: Expr, nu: Expr) -> Expr:
        return _log_delayed(x, mu, sigma, nu) - ops.log(nu)

    @staticmethod
    def log_cdf(x: Expr, mu: Expr, sigma: Expr, nu: Expr) -> Expr:
        return logdiffexp(Normal.log_cdf(x, mu, sigma), _log_delayed(x, mu, sigma, nu))

    @staticmethod
    def log_sf(x: Expr, mu: Expr, sigma: Expr, nu: Expr) -> Expr:
        return logaddexp(Normal.log_sf(x, mu, sigma), _log_delayed(x, mu, sigma, nu))

    @staticmethod
    def draw(rng: Generator, shape: Shape, mu: Array, sigma: Array, nu: Array) -> Array:
        return Normal.draw(rng, shape, mu, sigma) + nu * rng.standard_exponential(shape)

    @staticmethod
    def start(mu: Expr, sigma: Expr, nu: Expr) -> Expr:
        return mu + nu


def _log_delayed(x: Expr, mu: Expr, sigma: Expr, nu: Expr) -> Expr:
    """The log probability that the normal part is below x and the sum is above it."""
    z, ratio = (x - mu) / sigma, sigma / nu
    w = ratio - z
    # Through erfcx, as the usual form cancels where nu is small.
    tail = 0.5 * ops.erfcx(ROOT_HALF * ops.where(w > 0, w, -w))
    factor = ops.where(w > 0, tail, 1 - tail * ops.exp(-0.5 * ops.square(w)))
    return ops.log(factor) + ops.where(w > 0, -0.5 * ops.square(z), ratio * (0.5 * ratio - z))


LogNormal = Lognormal
