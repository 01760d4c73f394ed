"""Poisson, NegativeBinomial and other counts with no upper limit."""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy.random import Generator

from ppl.distributions.arguments import one_of
from ppl.distributions.base import Discrete
from ppl.distributions.constraints import (
    Interval,
    checked,
    nonnegative,
    nonnegative_whole,
    open_unit_interval,
    positive,
    positive_whole,
)
from ppl.distributions.drawing import Array
from ppl.distributions.special import (
    LOG_TWO,
    is_huge,
    known_log_odds,
    log1mexp,
    log_poisson,
    log_poisson_of_huge,
)
from ppl.graph import Expr, Shape, as_expr, ops
from ppl.graph.ops.incomplete import log_betainc, log_gammainc, log_gammaincc
from ppl.math import xlog1py, xlogy

MAX_COUNT = 9e18
_chance = Interval(0.0, 1.0, open_below=True)


class Poisson(Discrete):
    """`Poisson(mu)`: a count of independent events, with mean `mu`.

    >>> pm.Poisson("visits", mu=rate * exposure, observed=visits)
    """

    domains = {"mu": nonnegative}
    support = nonnegative_whole

    @staticmethod
    def log_density(x: Expr, mu: Expr) -> Expr:
        return log_poisson_of_huge(x, mu) if is_huge(x) else log_poisson(x, mu)

    @staticmethod
    def log_cdf(x: Expr, mu: Expr) -> Expr:
        return log_gammaincc(x + 1, mu)

    @staticmethod
    def log_sf(x: Expr, mu: Expr) -> Expr:
        return log_gammainc(x + 1, mu)

    @staticmethod
    def draw(rng: Generator, shape: Shape, mu: Array) -> Array:
        # A vague prior can give means beyond what an int64 holds.
        return rng.poisson(np.minimum(mu, MAX_COUNT), shape)

    @staticmethod
    def start(mu: Expr) -> Expr:
        return ops.floor(mu)


class NegativeBinomial(Discrete):
    """`NegativeBinomial(mu, alpha, p, n)`: mean `mu` and variance `mu + mu**2 / alpha`.

    Or: the failures before the `n`th success, in trials that succeed with probability `p`.

    >>> pm.NegativeBinomial("claims", mu=4, alpha=1.5)
    """

    domains = {"mu": nonnegative, "alpha": positive}
    support = nonnegative_whole

    @staticmethod
    def parametrise(
        mu: Any = None, alpha: Any = None, p: Any = None, n: Any = None
    ) -> dict[str, Any]:
        alpha = checked(*one_of(alpha=alpha, n=n), positive)
        if one_of(mu=mu, p=p)[0] == "p":
            p = checked("p", p, _chance)
            eta = known_log_odds(p)
            mu = alpha * ((1 - p) / p if eta is None else ops.exp(-eta))
        return {"mu": mu, "alpha": alpha}

    @staticmethod
    def log_density(x: Expr, mu: Expr, alpha: Expr) -> Expr:
        # Each term stays small as alpha grows, so the Poisson is its limit in floats too.
        arrangements = ops.log_rising(alpha, x) - x * ops.log(alpha) - ops.gammaln(x + 1)
        return xlogy(x, mu) - (alpha + x) * ops.log1p(mu / alpha) + arrangements

    @staticmethod
    def log_cdf(x: Expr, mu: Expr, alpha: Expr) -> Expr:
        return log_betainc(alpha, x + 1, ops.log(alpha) - ops.log(mu))

    @staticmethod
    def log_sf(x: Expr, mu: Expr, alpha: Expr) -> Expr:
        return log_betainc(x + 1, alpha, ops.log(mu) - ops.log(alpha))

    @staticmethod
    def draw(rng: Generator, shape: Shape, mu: Array, alpha: Array) -> Array:
        rate = mu * (rng.standard_gamma(alpha, shape) / alpha)
        return Poisson.draw(rng, shape, np.nan_to_num(rate))  # vague priors can give inf * 0

    @staticmethod
    def start(mu: Expr, alpha: Expr) -> Expr:
        return ops.floor(mu)


class Geometric(Discrete):
    """`Geometric(p)`: the trials up to the first success, from 1, if each has probability `p`.

    >>> pm.Geometric("attempts", p=0.25)
    """

    domains = {"p": _chance}
    support = positive_whole

    @staticmethod
    def log_density(x: Expr, p: Expr) -> Expr:
        return ops.log(p) + xlog1py(x - 1, -p)

    @staticmethod
    def log_sf(x: Expr, p: Expr) -> Expr:
        return x * ops.log1p(-p)

    @staticmethod
    def draw(rng: Generator, shape: Shape, p: Array) -> Array:
        return rng.geometric(p, shape)

    @staticmethod
    def start(p: Expr) -> Expr:
        return as_expr(1)


class DiscreteWeibull(Discrete):
    """`DiscreteWeibull(q, beta)`: a count from 0, with `P(X >= x) = q**(x**beta)`.

    `q` is the probability of a count above 0, and `beta` is the shape.

    >>> pm.DiscreteWeibull("cycles", q=0.9, beta=1.3)
    """

    domains = {"q": open_unit_interval, "beta": positive}
    support = nonnegative_whole

    @staticmethod
    def log_density(x: Expr, q: Expr, beta: Expr) -> Expr:
        reached = x**beta
        step = ops.where(x > 0, reached * ops.expm1(beta * ops.log1p(1 / x)), 1.0)
        return reached * ops.log(q) + log1mexp(step * ops.log(q))

    @staticmethod
    def log_sf(x: Expr, q: Expr, beta: Expr) -> Expr:
        return (x + 1) ** beta * ops.log(q)

    @staticmethod
    def draw(rng: Generator, shape: Shape, q: Array, beta: Array) -> Array:
        return (
            np.minimum((rng.standard_exponential(shape) / -np.log(q)) ** (1 / beta), MAX_COUNT) // 1
        )

    @staticmethod
    def start(q: Expr, beta: Expr) -> Expr:
        return ops.floor((-LOG_TWO / ops.log(q)) ** (1 / beta))
