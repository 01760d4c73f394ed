"""Uniform, flat and constant distributions."""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy.random import Generator

from ppl.common.errors import naming
from ppl.distributions.base import Continuous, Discrete, Distribution
from ppl.distributions.constraints import (
    Integers,
    Interval,
    always,
    checked,
    positive,
    real,
    whole,
)
from ppl.distributions.context import current_model
from ppl.distributions.drawing import Array
from ppl.graph import Expr, Shape, as_expr, is_random, ops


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
    """`Uniform(lower=0, upper=1)`: any value from `lower` to `upper`, which may be random.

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
    def quantile(q: Expr, lower: Expr, upper: Expr) -> Expr:
        return lower + q * (upper - lower)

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


class Constant(Distribution):
    """`Constant(c)`: always `c`. Useful as a component of a mixture.

    It is discrete if `c` is a whole number, and else a point mass among the real numbers.

    >>> pm.Constant.dist(0)
    """

    domains = {"c": real}

    def __new__(cls, name: Any = None, *args: Any, **kwargs: Any) -> Any:
        options = {key: kwargs.pop(key, None) for key in ("observed", "dims", "model")}
        if not isinstance(name, str) or options["observed"] is not None:
            return super().__new__(cls, name, *args, **kwargs, **options)
        with naming(name, family=cls.__name__):
            point, model = cls._build(args, dict(kwargs)), current_model(options["model"])
        if point.discrete:
            return super().__new__(cls, name, *args, **kwargs, **options)
        # A sampler has nothing to move.
        dims, shape = options["dims"], point.given_shape
        if shape is None and dims is not None:
            listed = [dims] if isinstance(dims, str) else dims
            shape = tuple(len(model.coords.get(dim, [None])) for dim in listed)
        c = point.params["c"]
        value = c if shape is None else c + np.zeros(shape)
        return model.add_deterministic(name, value, dims)

    @staticmethod
    def parametrise(c: Any) -> dict[str, Any]:
        c = checked("c", c, real, masked=True)
        is_whole = c.dtype.kind != "f" or (not is_random(c) and bool(np.all(c.eval() % 1 == 0)))
        return {"c": c, "discrete": is_whole, "has_point_masses": not is_whole}

    def relations(self, c: Expr) -> dict[str, Expr]:
        if not self.discrete or always(is_whole := whole.holds(c)):
            return {}
        return {"c must be a whole number, as it was when the model was built": is_whole}

    @property
    def support(self) -> Interval:
        return (Integers if self.discrete else Interval)(self.params["c"], self.params["c"])

    def has_atom_at(self, x: Expr) -> Expr:
        return x == self.params["c"]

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
