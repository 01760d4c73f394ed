"""Densities that are constant on their support."""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy.random import Generator

from ppl.distributions.base import Continuous, Discrete
from ppl.distributions.constraints import (
    Integers,
    Interval,
    positive,
    real,
    whole,
)
from ppl.distributions.drawing import Array
from ppl.graph import Expr, Shape, as_expr, ops


class Flat(Continuous):
    """`Flat()`: the improper prior with log-density 0 everywhere. It cannot be drawn from.

    >>> pm.Flat("intercept")
    """

    @staticmethod
    def log_density(x: Expr) -> Expr:
        return as_expr(0.0)


class HalfFlat(Continuous):
    """`HalfFlat()`: the improper prior with log-density 0 on the positive numbers.

    >>> pm.HalfFlat("sigma")
    """

    support = positive

    @staticmethod
    def log_density(x: Expr) -> Expr:
        return as_expr(0.0)

    @staticmethod
    def start() -> Expr:
        return as_expr(1.0)


class Uniform(Continuous):
    """`Uniform(lower=0, upper=1)`. The bounds may be random.

    >>> pm.Uniform("angle", lower=0, upper=90)
    """

    domains = {"lower": real, "upper": real}

    @property
    def support(self) -> Interval:
        return Interval(self.params["lower"], self.params["upper"])

    @staticmethod
    def parametrise(lower: Any = 0.0, upper: Any = 1.0) -> dict[str, Any]:
        return {"lower": lower, "upper": upper}

    @staticmethod
    def relations(lower: Expr, upper: Expr) -> dict[str, Expr]:
        return {"lower must be below upper": lower < upper}

    @staticmethod
    def log_density(x: Expr, lower: Expr, upper: Expr) -> Expr:
        return -ops.log(upper - lower)

    @staticmethod
    def log_cdf(x: Expr, lower: Expr, upper: Expr) -> Expr:
        return ops.log((x - lower) / (upper - lower))

    @staticmethod
    def log_sf(x: Expr, lower: Expr, upper: Expr) -> Expr:
        return ops.log((upper - x) / (upper - lower))

    @staticmethod
    def draw(rng: Generator, shape: Shape, lower: Array, upper: Array) -> Array:
        return np.minimum(rng.uniform(lower, upper, shape), upper)

    @staticmethod
    def start(lower: Expr, upper: Expr) -> Expr:
        return 0.5 * (lower + upper)


class DiscreteUniform(Discrete):
    """`DiscreteUniform(lower, upper)`: each whole number from `lower` to `upper`, both included.

    >>> pm.DiscreteUniform("switch_year", lower=1851, upper=1961)
    """

    domains = {"lower": whole, "upper": whole}

    @property
    def support(self) -> Integers:
        return Integers(self.params["lower"], self.params["upper"])

    @staticmethod
    def relations(lower: Expr, upper: Expr) -> dict[str, Expr]:
        return {"lower must not be above upper": lower <= upper}

    @staticmethod
    def log_density(x: Expr, lower: Expr, upper: Expr) -> Expr:
        return -ops.log(upper - lower + 1)

    @staticmethod
    def log_cdf(x: Expr, lower: Expr, upper: Expr) -> Expr:
        return ops.log((x - lower + 1) / (upper - lower + 1))

    @staticmethod
    def log_sf(x: Expr, lower: Expr, upper: Expr) -> Expr:
        return ops.log((upper - x) / (upper - lower + 1))

    @staticmethod
    def draw(rng: Generator, shape: Shape, lower: Array, upper: Array) -> Array:
        return rng.integers(lower.astype(np.int64), upper.astype(np.int64), shape, endpoint=True)

    @staticmethod
    def start(lower: Expr, upper: Expr) -> Expr:
        return (lower + upper) // 2


class Constant(Discrete):
    """`Constant(c)`: always the whole number `c`. Useful as a component of a mixture.

    >>> pm.Constant.dist(0)
    """

    domains = {"c": whole}

    @property
    def support(self) -> Integers:
        return Integers(self.params["c"], self.params["c"])

    @staticmethod
    def log_density(x: Expr, c: Expr) -> Expr:
        return ops.fill(c, 0.0)

    log_cdf = log_density

    @staticmethod
    def draw(rng: Generator, shape: Shape, c: Array) -> Array:
        return np.array(np.broadcast_to(c, shape))

    @staticmethod
    def start(c: Expr) -> Expr:
        return c
