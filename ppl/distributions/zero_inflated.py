"""Counts with extra zeros."""

from __future__ import annotations

from typing import Any

from numpy.random import Generator

from ppl.distributions.arguments import one_of
from ppl.distributions.base import Discrete
from ppl.distributions.constraints import (
    Integers,
    checked,
    nonnegative,
    nonnegative_whole,
    unit_interval,
)
from ppl.distributions.counts import NegativeBinomial, Poisson
from ppl.distributions.drawing import Array
from ppl.distributions.trials import Binomial
from ppl.graph import Expr, Shape, ops
from ppl.math import logaddexp


class _ZeroInflated(Discrete):
    """With probability `psi` a draw of `counts`, whose parameters follow `psi`; or else 0."""

    counts: Any
    support: Any = nonnegative_whole

    def log_density(self, x: Expr, psi: Expr, **params: Expr) -> Expr:
        counted = ops.log(psi) + self.counts.log_density(x, *params.values())
        return ops.where(x == 0, logaddexp(ops.log1p(-psi), counted), counted)

    def log_cdf(self, x: Expr, psi: Expr, **params: Expr) -> Expr:
        counted = ops.log(psi) + self.counts.log_cdf(x, *params.values())
        return logaddexp(ops.log1p(-psi), counted)

    def log_sf(self, x: Expr, psi: Expr, **params: Expr) -> Expr:
        return ops.log(psi) + self.counts.log_sf(x, *params.values())

    def draw(self, rng: Generator, shape: Shape, psi: Array, **params: Array) -> Array:
        return self.counts.draw(rng, shape, *params.values()) * (rng.random(shape) < psi)

    def start(self, psi: Expr, **params: Expr) -> Expr:
        return ops.where(psi > 0, self.counts.start(*params.values()), 0)


class ZeroInflatedPoisson(_ZeroInflated):
    """`ZeroInflatedPoisson(psi, theta)`: with probability `psi` a Poisson, or else 0.

    The Poisson's mean is `theta`, or `mu=`.

    >>> pm.ZeroInflatedPoisson("fish", psi=0.7, theta=3)
    """

    counts = Poisson
    domains = {"psi": unit_interval, "theta": nonnegative}

    @staticmethod
    def parametrise(psi: Any, theta: Any = None, *, mu: Any = None) -> dict[str, Any]:
        return {"psi": psi, "theta": checked(*one_of(theta=theta, mu=mu), nonnegative)}


class ZeroInflatedBinomial(_ZeroInflated):
    """`ZeroInflatedBinomial(psi, n, p)`: with probability `psi` that Binomial, or else 0.

    >>> pm.ZeroInflatedBinomial("sightings", psi=0.6, n=5, p=0.3)
    """

    counts = Binomial
    domains = {"psi": unit_interval, "n": nonnegative_whole, "p": unit_interval}

    @property
    def support(self) -> Integers:
        return Integers(0, self.params["n"])


class ZeroInflatedNegativeBinomial(_ZeroInflated):
    """`ZeroInflatedNegativeBinomial(psi, mu, alpha, p, n)`: with probability `psi` that
    NegativeBinomial, or else 0.

    >>> pm.ZeroInflatedNegativeBinomial("claims", psi=0.4, mu=3, alpha=2)
    """

    counts = NegativeBinomial
    domains = {"psi": unit_interval, **NegativeBinomial.domains}

    @staticmethod
    def parametrise(
        psi: Any, mu: Any = None, alpha: Any = None, p: Any = None, n: Any = None
    ) -> dict[str, Any]:
        return {"psi": psi} | NegativeBinomial.parametrise(mu, alpha, p, n)
