"""Distributions on an interval or a circle."""

from __future__ import annotations

import math
from typing import Any

import numpy as np
from numpy.random import Generator

from ppl.distributions import transforms
from ppl.distributions.arguments import one_group, one_of
from ppl.distributions.base import Continuous
from ppl.distributions.constraints import (
    Interval,
    always,
    checked,
    nonnegative,
    open_unit_interval,
    positive,
    real,
    unit_interval,
    weights,
)
from ppl.distributions.drawing import Array, off_zero_and_one
from ppl.distributions.special import (
    LOG_TWO,
    is_huge,
    log1mexp,
    log_cloglog,
    log_odds,
    log_poisson_of_huge,
)
from ppl.graph import Expr, Shape, as_expr, constant_value, ops
from ppl.graph.ops.incomplete import log_betainc
from ppl.math import betaln, xlog1py, xlogy


class Beta(Continuous):
    """`Beta(alpha, beta, mu, sigma)`: a proportion, with mean `alpha / (alpha + beta)`.

    Give the shapes `alpha` and `beta`; or the mean `mu` with either the standard deviation `sigma`
    or the concentration `nu`, which is `alpha + beta`.

    >>> pm.Beta("theta", alpha=12, beta=12)
    """

    domains = {"alpha": positive, "beta": positive}
    support = unit_interval
    edge_powers = {0.0: "alpha", 1.0: "beta"}

    @staticmethod
    def parametrise(
        alpha: Any = None, beta: Any = None, mu: Any = None, sigma: Any = None, *, nu: Any = None
    ) -> dict[str, Any]:
        name, spread = ("sigma", sigma) if nu is None else one_of(sigma=sigma, nu=nu)
        given = one_group({"alpha": alpha, "beta": beta}, {"mu": mu, name: spread})
        if "alpha" in given:
            return given
        mu, total = checked("mu", mu, open_unit_interval), checked(name, spread, positive)
        if name == "sigma":
            total = mu * (1 - mu) / total / total - 1
            if constant_value(total) is not None and not always(total > 0):
                raise ValueError("sigma must be below sqrt(mu * (1 - mu))")
        return {"alpha": mu * total, "beta": (1 - mu) * total}

    @staticmethod
    def log_density(x: Expr, alpha: Expr, beta: Expr) -> Expr:
        if is_huge(alpha) and is_huge(beta):
            n = alpha + beta
            parts = log_poisson_of_huge(alpha - 1, n * x) + log_poisson_of_huge(
                beta - 1, n * (1 - x)
            )
            return parts + (ops.log(n) - log_poisson_of_huge(n - 1, n))
        return xlogy(alpha - 1, x) + xlog1py(beta - 1, -x) - betaln(alpha, beta)

    @staticmethod
    def log_cdf(x: Expr, alpha: Expr, beta: Expr) -> Expr:
        return log_betainc(alpha, beta, log_odds(x))

    @staticmethod
    def log_sf(x: Expr, alpha: Expr, beta: Expr) -> Expr:
        return log_betainc(beta, alpha, -log_odds(x))

    @staticmethod
    def draw(rng: Generator, shape: Shape, alpha: Array, beta: Array) -> Array:
        return off_zero_and_one(rng.beta(alpha, beta, shape))

    @staticmethod
    def start(alpha: Expr, beta: Expr) -> Expr:
        return alpha / (alpha + beta)


class Kumaraswamy(Continuous):
    """`Kumaraswamy(a, b)`: a proportion with shapes `a` and `b`, and the cdf `1 - (1 - x**a)**b`.

    >>> pm.Kumaraswamy("fill", a=2, b=5)
    """

    domains = {"a": positive, "b": positive}
    support = unit_interval
    edge_powers = {0.0: "a", 1.0: "b"}

    @staticmethod
    def log_density(x: Expr, a: Expr, b: Expr) -> Expr:
        return (
            ops.log(a)
            + ops.log(b)
            + xlogy(a - 1, x)
            + ops.mul_left_zero_wins(b - 1, log1mexp(a * ops.log(x)))
        )

    @staticmethod
    def log_cdf(x: Expr, a: Expr, b: Expr) -> Expr:
        t = a * ops.log(x)
        return log_cloglog(ops.log(b) + ops.where(t < -40, t, ops.log(-log1mexp(t))))

    @staticmethod
    def log_sf(x: Expr, a: Expr, b: Expr) -> Expr:
        return b * log1mexp(a * ops.log(x))

    @staticmethod
    def draw(rng: Generator, shape: Shape, a: Array, b: Array) -> Array:
        return off_zero_and_one((-np.expm1(-rng.standard_exponential(shape) / b)) ** (1 / a))

    @staticmethod
    def start(a: Expr, b: Expr) -> Expr:
        return (-ops.expm1(-LOG_TWO / b)) ** (1 / a)


class Triangular(Continuous):
    """`Triangular(lower=0, upper=1, c=0.5)`: a triangle from `lower` to `upper`, with mode `c`.

    >>> pm.Triangular("duration", lower=2, upper=10, c=4)
    """

    domains = {"lower": real, "upper": real, "c": real}

    @property
    def support(self) -> Interval:
        return Interval(self.params["lower"], self.params["upper"])

    @staticmethod
    def parametrise(lower: Any = 0.0, upper: Any = 1.0, c: Any = 0.5) -> dict[str, Any]:
        return {"lower": lower, "upper": upper, "c": c}

    @staticmethod
    def relations(lower: Expr, upper: Expr, c: Expr) -> dict[str, Expr]:
        return {
            "lower must be below upper": lower < upper,
            "c must be between lower and upper": (lower <= c) & (c <= upper),
        }

    @staticmethod
    def log_density(x: Expr, lower: Expr, upper: Expr, c: Expr) -> Expr:
        falling = ops.where(x > c, (upper - x) / (upper - c), 1.0)
        return ops.log(ops.where(x < c, (x - lower) / (c - lower), falling)) + ops.log(
            2 / (upper - lower)
        )

    @staticmethod
    def log_cdf(x: Expr, lower: Expr, upper: Expr, c: Expr) -> Expr:
        rising = 2 * ops.log(x - lower) - ops.log(c - lower)
        falling = ops.log((c - lower) + (x - c) * (1 + (upper - x) / (upper - c)))
        return ops.where(x < c, rising, falling) - ops.log(upper - lower)

    @staticmethod
    def log_sf(x: Expr, lower: Expr, upper: Expr, c: Expr) -> Expr:
        return Triangular.log_cdf(-x, -upper, -lower, -c)

    @staticmethod
    def draw(rng: Generator, shape: Shape, lower: Array, upper: Array, c: Array) -> Array:
        return np.clip(rng.triangular(lower, c, upper, shape), lower, upper)

    @staticmethod
    def start(lower: Expr, upper: Expr, c: Expr) -> Expr:
        return c


class VonMises(Continuous):
    """`VonMises(mu=0, kappa)`: an angle from -pi to pi, about `mu` with concentration `kappa`.

    >>> pm.VonMises("heading", mu=0, kappa=2)
    """

    domains = {"mu": real, "kappa": nonnegative}
    support = Interval(-math.pi, math.pi, transform=transforms.circular)

    @staticmethod
    def parametrise(mu: Any = 0.0, kappa: Any = None) -> dict[str, Any]:
        return {"mu": mu, "kappa": one_of(kappa=kappa)[1]}

    @staticmethod
    def log_density(x: Expr, mu: Expr, kappa: Expr) -> Expr:
        # kappa (cos(x - mu) - 1), in a form that does not cancel for huge kappa.
        closeness = -2 * kappa * ops.square(ops.sin(0.5 * (x - mu)))
        return closeness - ops.log(2 * math.pi * ops.i0e(kappa))

    @staticmethod
    def draw(rng: Generator, shape: Shape, mu: Array, kappa: Array) -> Array:
        angle = rng.vonmises(0.0, kappa, shape) + mu
        return np.arctan2(np.sin(angle), np.cos(angle))

    @staticmethod
    def start(mu: Expr, kappa: Expr) -> Expr:
        return transforms.circular.backward(mu)


class Interpolated(Continuous):
    """`Interpolated(x_points, pdf_points)`: straight lines through points, normalised.

    `pdf_points` are the heights at `x_points`, which must increase. Both are plain numbers.

    >>> pm.Interpolated("prior", x_points=[0, 1, 3], pdf_points=[0, 2, 0])
    """

    x_points: Array
    pdf_points: Array

    @property
    def support(self) -> Interval:
        return Interval(self.x_points[0], self.x_points[-1])

    @staticmethod
    def parametrise(x_points: Any, pdf_points: Any) -> dict[str, Any]:
        x = constant_value(checked("x_points", x_points, real))
        pdf = constant_value(checked("pdf_points", pdf_points, weights))
        if x is None or pdf is None:
            raise TypeError("x_points and pdf_points must be plain numbers")
        if x.ndim != 1 or x.shape != pdf.shape or len(x) < 2:
            raise ValueError(
                "x_points and pdf_points must be vectors of one length, at least 2, "
                f"but have shapes {x.shape} and {pdf.shape}"
            )
        if not (np.diff(x) > 0).all():
            raise ValueError("x_points must be strictly increasing")
        return {"x_points": x.astype(float), "pdf_points": pdf / np.trapezoid(pdf, x)}

    def log_density(self, x: Expr) -> Expr:
        knots, heights = self.x_points, self.pdf_points
        # A binary search, unrolled: padding makes the number of segments a power of two.
        depth = (len(knots) - 2).bit_length()
        edges = as_expr(np.append(knots[:-1], [math.inf] * (2**depth - len(knots) + 1)))
        i = as_expr(0)
        for level in reversed(range(depth)):
            i = ops.where(edges[i + 2**level] < x, i + 2**level, i)
        share = (x - edges[i]) / as_expr(np.diff(knots))[i]
        return ops.log(as_expr(heights[:-1])[i] * (1 - share) + as_expr(heights[1:])[i] * share)

    def draw(self, rng: Generator, shape: Shape) -> Array:
        return self._quantile(1 - rng.random(shape))

    def start(self) -> Expr:
        median = self._quantile(np.array(0.5))
        has_density = (
            np.interp(median, self.x_points, self.pdf_points) > 1e-6 * self.pdf_points.max()
        )
        return as_expr(median if has_density else self.x_points[self.pdf_points.argmax()])

    def _quantile(self, p: Array) -> Array:
        knots, heights = self.x_points, self.pdf_points
        widths = np.diff(knots)
        cdf = np.append(0, np.cumsum(widths * (heights[:-1] + heights[1:]) / 2))
        p = p * cdf[-1]
        i = np.searchsorted(cdf, p) - 1
        mass, slope = p - cdf[i], np.diff(heights)[i] / widths[i]
        height = np.sqrt(np.maximum(heights[i] ** 2 + 2 * slope * mass, 0))
        return np.minimum(knots[i] + 2 * mass / (heights[i] + height), knots[i + 1])
