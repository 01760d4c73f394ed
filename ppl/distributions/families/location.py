"""Location-scale families with exponential tails."""

from __future__ import annotations

import math
from typing import Any

import numpy as np
from numpy.random import Generator
from scipy import special

from ppl.distributions.arguments import one_of, scale_from
from ppl.distributions.base import Continuous
from ppl.distributions.constraints import (
    checked,
    open_unit_interval,
    positive,
    real,
)
from ppl.distributions.drawing import Array
from ppl.distributions.special import (
    HALF_LOG_TWO_PI,
    LOG_PI,
    LOG_TWO,
    log1mexp,
    log_cloglog,
    log_probability,
)
from ppl.graph import Expr, Shape, ops


class Laplace(Continuous):
    """`Laplace(mu, b)`: the double exponential, with location `mu` and scale `b`.

    >>> pm.Laplace("coefficient", mu=0, b=1)
    """

    domains = {"mu": real, "b": positive}

    @staticmethod
    def log_density(x: Expr, mu: Expr, b: Expr) -> Expr:
        return -ops.abs_(x - mu) / b - (ops.log(b) + LOG_TWO)

    @staticmethod
    def log_cdf(x: Expr, mu: Expr, b: Expr) -> Expr:
        z = (x - mu) / b
        return ops.where(z < 0, z - LOG_TWO, ops.log1p(-0.5 * ops.exp(-z)))

    @staticmethod
    def log_sf(x: Expr, mu: Expr, b: Expr) -> Expr:
        return Laplace.log_cdf(-x, -mu, b)

    @staticmethod
    def draw(rng: Generator, shape: Shape, mu: Array, b: Array) -> Array:
        return rng.laplace(mu, b, shape)

    @staticmethod
    def start(mu: Expr, b: Expr) -> Expr:
        return mu

    def location_scale(self: Any) -> tuple:
        return "laplace", self.mu, self.b, 0.0


class AsymmetricLaplace(Continuous):
    """`AsymmetricLaplace(b, kappa, mu=0)`: rate `b * kappa` above `mu` and `b / kappa` below.

    Or give `q`, the probability below `mu`, in place of `kappa`.

    Name the arguments, since later PyMC takes them in another order.

    >>> pm.AsymmetricLaplace("residual", b=1, kappa=2, mu=0)
    """

    domains = {"b": positive, "kappa": positive, "mu": real}
    later_order = "kappa", "mu", "b"

    @staticmethod
    def parametrise(b: Any, kappa: Any = None, mu: Any = 0.0, *, q: Any = None) -> dict[str, Any]:
        if one_of(kappa=kappa, q=q)[0] == "q":
            q = checked("q", q, open_unit_interval)
            kappa = ops.sqrt(q / (1 - q))
        return {"b": b, "kappa": kappa, "mu": mu}

    @staticmethod
    def log_density(x: Expr, b: Expr, kappa: Expr, mu: Expr) -> Expr:
        return ops.log(b / (kappa + 1 / kappa)) + (x - mu) * ops.where(
            x < mu, b / kappa, -b * kappa
        )

    @staticmethod
    def log_cdf(x: Expr, b: Expr, kappa: Expr, mu: Expr) -> Expr:
        z = b * (x - mu)
        below = z / kappa - ops.log1p(kappa**-2)
        return ops.where(z < 0, below, log1mexp(-z * kappa - ops.log1p(kappa**2)))

    @staticmethod
    def log_sf(x: Expr, b: Expr, kappa: Expr, mu: Expr) -> Expr:
        return AsymmetricLaplace.log_cdf(-x, b, 1 / kappa, -mu)

    @staticmethod
    def draw(rng: Generator, shape: Shape, b: Array, kappa: Array, mu: Array) -> Array:
        up, down = rng.standard_exponential((2, *shape))
        return mu + (up / kappa - down * kappa) / b

    @staticmethod
    def start(b: Expr, kappa: Expr, mu: Expr) -> Expr:
        return mu + (1 / kappa - kappa) / b


class Logistic(Continuous):
    """`Logistic(mu=0, s=1)`: location `mu` and scale `s`.

    >>> pm.Logistic("ability", mu=0, s=1)
    """

    domains = {"mu": real, "s": positive}

    @staticmethod
    def parametrise(mu: Any = 0.0, s: Any = 1.0) -> dict[str, Any]:
        return {"mu": mu, "s": s}

    @staticmethod
    def log_density(x: Expr, mu: Expr, s: Expr) -> Expr:
        z = (x - mu) / s
        return z - 2 * ops.softplus(z) - ops.log(s)

    @staticmethod
    def log_cdf(x: Expr, mu: Expr, s: Expr) -> Expr:
        return -ops.softplus((mu - x) / s)

    @staticmethod
    def log_sf(x: Expr, mu: Expr, s: Expr) -> Expr:
        return -ops.softplus((x - mu) / s)

    @staticmethod
    def quantile(q: Expr, mu: Expr, s: Expr) -> Expr:
        return mu + s * (ops.log(q) - ops.log1p(-q))

    @staticmethod
    def draw(rng: Generator, shape: Shape, mu: Array, s: Array) -> Array:
        return rng.logistic(mu, s, shape)

    @staticmethod
    def start(mu: Expr, s: Expr) -> Expr:
        return mu


class Gumbel(Continuous):
    """`Gumbel(mu=0, beta=1)`: the limit of maxima, with location `mu` and scale `beta`.

    >>> pm.Gumbel("flood", mu=3, beta=0.5)
    """

    domains = {"mu": real, "beta": positive}

    @staticmethod
    def parametrise(mu: Any = 0.0, beta: Any = 1.0) -> dict[str, Any]:
        return {"mu": mu, "beta": beta}

    @staticmethod
    def log_density(x: Expr, mu: Expr, beta: Expr) -> Expr:
        t = (mu - x) / beta
        return t - ops.exp(t) - ops.log(beta)

    @staticmethod
    def log_cdf(x: Expr, mu: Expr, beta: Expr) -> Expr:
        return -ops.exp((mu - x) / beta)

    @staticmethod
    def log_sf(x: Expr, mu: Expr, beta: Expr) -> Expr:
        return log_cloglog((mu - x) / beta)

    @staticmethod
    def draw(rng: Generator, shape: Shape, mu: Array, beta: Array) -> Array:
        return rng.gumbel(mu, beta, shape)

    @staticmethod
    def start(mu: Expr, beta: Expr) -> Expr:
        return mu - beta * math.log(LOG_TWO)


class Moyal(Continuous):
    """`Moyal(mu=0, sigma=1)`: close to the Landau, with location `mu` and scale `sigma`.

    >>> pm.Moyal("energy_loss", mu=1, sigma=0.2)
    """

    domains = {"mu": real, "sigma": positive}

    @staticmethod
    def parametrise(mu: Any = 0.0, sigma: Any = None) -> dict[str, Any]:
        return {"mu": mu, "sigma": scale_from(sigma=sigma)}

    @staticmethod
    def log_density(x: Expr, mu: Expr, sigma: Expr) -> Expr:
        t = (mu - x) / sigma
        return 0.5 * (t - ops.exp(t)) - (ops.log(sigma) + HALF_LOG_TWO_PI)

    @staticmethod
    def log_cdf(x: Expr, mu: Expr, sigma: Expr) -> Expr:
        return LOG_TWO + ops.log_ndtr(-ops.exp(0.5 * (mu - x) / sigma))

    @staticmethod
    def log_sf(x: Expr, mu: Expr, sigma: Expr) -> Expr:
        t = 0.5 * ((mu - x) / sigma - LOG_TWO)
        near = log_probability(ops.erf(ops.exp(t)), ops.erfc(ops.exp(t)))
        return ops.where(t < -20, t + (LOG_TWO - 0.5 * LOG_PI), near)

    @staticmethod
    def draw(rng: Generator, shape: Shape, mu: Array, sigma: Array) -> Array:
        return mu - 2 * sigma * np.log(np.abs(rng.standard_normal(shape)))

    @staticmethod
    def start(mu: Expr, sigma: Expr) -> Expr:
        return mu - 2 * sigma * math.log(special.ndtri(0.75))
