"""Hurdle distributions: zero, or else a value that is never zero."""

from __future__ import annotations

import math
from typing import Any

import numpy as np
from numpy.random import Generator

from ppl.common.errors import naming
from ppl.distributions.base import Distribution
from ppl.distributions.constraints import nonnegative, nonnegative_whole, positive, unit_interval
from ppl.distributions.context import current_model
from ppl.distributions.drawing import Array
from ppl.distributions.families.binomial import Bernoulli
from ppl.distributions.families.counts import NegativeBinomial, Poisson
from ppl.distributions.families.gamma import Gamma
from ppl.distributions.families.normal import Lognormal
from ppl.distributions.special import log1mexp
from ppl.graph import Expr, Shape, as_expr, ops
from ppl.math import logaddexp


class _Hurdle(Distribution):
    """With probability `psi` a value of `beyond`, given that it is not 0; or else 0."""

    beyond: Any
    draw_nonzero: Any

    def log_nonzero(self, *params: Expr) -> Expr:
        """log P(X > 0) under `beyond`."""
        return as_expr(0.0)

    def log_density(self, x: Expr, psi: Expr, **params: Expr) -> Expr:
        # Where x is 0 the other branch gets 1, so that data bring no infinite constant.
        density = self.beyond.log_density(ops.where(x == 0, 1, x), *params.values())
        above = ops.log(psi) + density - self.log_nonzero(*params.values())
        return ops.where(x == 0, ops.log1p(-psi), above)

    def log_sf(self, x: Expr, psi: Expr, **params: Expr) -> Expr:
        tail = self.beyond.log_sf(ops.where(x > 0, x, 1), *params.values())
        return ops.log(psi) + ops.where(x > 0, tail - self.log_nonzero(*params.values()), 0.0)

    def draw(self, rng: Generator, shape: Shape, psi: Array, **params: Array) -> Array:
        return np.where(rng.random(shape) < psi, self.draw_nonzero(rng, shape, **params), 0)


class _HurdleCount(_Hurdle):
    discrete = True
    support: Any = nonnegative_whole

    def start(self, psi: Expr, **params: Expr) -> Expr:
        return ops.where(psi > 0, ops.maximum(self.beyond.start(*params.values()), 1), 0)


def _time_left(rng: Generator, shape: Shape, rate: Array) -> Array:
    """What remains of a unit of time after the first event, given that there is one."""
    return np.maximum(1 + np.log1p(rng.random(shape) * np.expm1(-rate)) / rate, 0.0)


class HurdlePoisson(_HurdleCount):
    """`HurdlePoisson(psi, mu)`: with probability `psi` a count above 0, or else 0.

    That count is `Poisson(mu)`, given that it is not 0.

    >>> pm.HurdlePoisson("visits", psi=0.4, mu=3)
    """

    beyond = Poisson
    domains = {"psi": unit_interval, "mu": positive}

    def log_nonzero(self, *params: Expr) -> Expr:
        return log1mexp(-params[0])

    @staticmethod
    def draw_nonzero(rng: Generator, shape: Shape, mu: Array) -> Array:
        return 1 + Poisson.draw(rng, shape, mu * _time_left(rng, shape, mu))


class HurdleNegativeBinomial(_HurdleCount):
    """`HurdleNegativeBinomial(psi, mu, alpha, p, n)`: with probability `psi` above 0, or else 0.

    A count above 0 is `NegativeBinomial(mu, alpha, p, n)`, given that it is not 0.

    >>> pm.HurdleNegativeBinomial("claims", psi=0.4, mu=3, alpha=2)
    """

    beyond = NegativeBinomial
    domains = {"psi": unit_interval, "mu": positive, "alpha": positive}

    @staticmethod
    def parametrise(
        psi: Any, mu: Any = None, alpha: Any = None, p: Any = None, n: Any = None
    ) -> dict[str, Any]:
        return {"psi": psi} | NegativeBinomial.parametrise(mu, alpha, p, n)

    def log_nonzero(self, *params: Expr) -> Expr:
        mu, alpha = params
        return log1mexp(-alpha * ops.log1p(mu / alpha))

    @staticmethod
    def draw_nonzero(rng: Generator, shape: Shape, mu: Array, alpha: Array) -> Array:
        """The count is a sum of logarithmic jumps in a unit of time: the first, and the rest."""
        left = _time_left(rng, shape, alpha * np.log1p(mu / alpha))
        first = rng.logseries(np.minimum(mu / (mu + alpha), np.nextafter(1.0, 0.0)), shape)
        return first + NegativeBinomial.draw(rng, shape, mu * left, alpha * left)


class _HurdleAmount(_Hurdle):
    support = nonnegative
    has_point_masses = True

    def __new__(cls, name: Any = None, *args: Any, **kwargs: Any) -> Any:
        if not isinstance(name, str) or kwargs.get("observed") is not None:
            return super().__new__(cls, name, *args, **kwargs)
        return cls._in_two_parts(name, args, kwargs)

    @classmethod
    def _in_two_parts(cls, name: str, args: tuple, kwargs: dict[str, Any]) -> Expr:
        """No sampler moves on and off a point mass, so it is a Bernoulli times an amount."""
        model, dims = current_model(kwargs.pop("model", None)), kwargs.pop("dims", None)
        kwargs.pop("observed", None)
        whole, alignment = cls._read(name, args, kwargs, model, dims)
        psi, *params = whole.params.values()
        shape = whole.shape if whole.given_shape is not None or dims is None else None
        options = {"shape": shape, "dims": dims, "alignment": alignment}
        amount, start = cls.beyond.dist(*params, shape=whole.shape), whole.initval
        start = None if start is None else as_expr(start)
        nonzero = model.add_variable(
            f"{name}_nonzero",
            Bernoulli.dist(psi, shape=whole.shape),
            initval=None if start is None else ops.to_int(start > 0),
            **options,
        )
        size = model.add_variable(
            f"{name}_amount",
            amount,
            initval=None if start is None else ops.where(start > 0, start, amount.initial_value()),
            transform=whole.transform,
            **options,
        )
        product = model.add_deterministic(name, nonzero * size, dims)
        product.stands_for = whole, nonzero, size
        return product

    @classmethod
    def _read(cls, name: str, args: tuple, kwargs: dict, model: Any, dims: Any) -> tuple[Any, Any]:
        with naming(name, family=cls.__name__):
            options = {"observed": None, "dims": dims}
            args, kwargs, options = model.align_arguments(name, cls, args, kwargs, options)
            return cls._build(args, kwargs), options.get("alignment")

    def has_atom_at(self, x: Expr) -> Expr:
        return x == 0

    def log_cdf(self, x: Expr, psi: Expr, **params: Expr) -> Expr:
        below = self.beyond.log_cdf(ops.where(x > 0, x, 1), *params.values())
        return logaddexp(ops.log1p(-psi), ops.log(psi) + ops.where(x > 0, below, -math.inf))

    def quantile(self, q: Expr, psi: Expr, **params: Expr) -> Expr:
        share = ops.where(q > 1 - psi, (q - (1 - psi)) / psi, 0.5)
        return ops.where(q > 1 - psi, self.beyond.dist(*params.values()).icdf(share), 0.0)

    def draw_nonzero(self, rng: Generator, shape: Shape, **params: Array) -> Array:
        return self.beyond.draw(rng, shape, **params)

    def start(self, psi: Expr, **params: Expr) -> Expr:
        return ops.where(psi > 0, self.beyond.start(**params), 0.0)


class HurdleGamma(_HurdleAmount):
    """`HurdleGamma(psi, alpha, beta, mu, sigma)`: with probability `psi` positive, or else 0.

    A positive value is `Gamma(alpha, beta, mu, sigma)`.

    Unobserved, it is the product of the variables `<name>_nonzero` and `<name>_amount`.

    >>> pm.HurdleGamma("rain", psi=0.3, alpha=2, beta=0.5, observed=[0, 1.2, 0, 7.5])
    """

    beyond = Gamma
    domains = {"psi": unit_interval, **Gamma.domains}

    @staticmethod
    def parametrise(
        psi: Any, alpha: Any = None, beta: Any = None, mu: Any = None, sigma: Any = None
    ) -> dict[str, Any]:
        return {"psi": psi} | Gamma.parametrise(alpha, beta, mu, sigma)


class HurdleLogNormal(_HurdleAmount):
    """`HurdleLogNormal(psi, mu=0, sigma=1, tau)`: with probability `psi` positive, or else 0.

    A positive value is `Lognormal(mu, sigma, tau)`.

    Unobserved, it is the product of the variables `<name>_nonzero` and `<name>_amount`.

    >>> pm.HurdleLogNormal("spent", psi=0.3, mu=3, sigma=1, observed=[0, 12.5, 0, 80])
    """

    beyond = Lognormal
    domains = {"psi": unit_interval, **Lognormal.domains}

    @staticmethod
    def parametrise(psi: Any, mu: Any = 0.0, sigma: Any = None, tau: Any = None) -> dict[str, Any]:
        return {"psi": psi} | Lognormal.parametrise(mu, sigma, tau)
