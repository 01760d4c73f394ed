"""Zero-inflated count distributions."""

from __future__ import annotations

from typing import Any

from numpy.random import Generator

from ppl.distributions.arguments import one_of
from ppl.distributions.base import Discrete
from ppl.distributions.constraints import (
    checked,
    nonnegative,
    nonnegative_whole,
    unit_interval,
)
from ppl.distributions.drawing import Array
from ppl.distributions.families.binomial import Binomial, UpToN
from ppl.distributions.families.counts import NegativeBinomial, Poisson
from ppl.distributions.families.fractional_trials import log_sum_of_terms, sum_of_terms
from ppl.distributions.special import log_odds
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


class ZeroInflatedBinomial(UpToN, _ZeroInflated):
    """`ZeroInflatedBinomial(psi, n, p)`: with probability `psi` a `Binomial(n, p)`, or else 0.

    >>> pm.ZeroInflatedBinomial("sightings", psi=0.6, n=5, p=0.3)
    """

    counts = Binomial
    domains = {"psi": unit_interval, "n": nonnegative, "p": unit_interval}

    def _share(self, psi: Expr, n: Expr, p: Expr) -> Expr:
        """The Binomial's part of all the terms, which is below `psi` if `n` is not whole."""
        if self.is_normalised:
            return psi
        counted = psi * ops.exp(log_sum_of_terms(n, log_odds(p)))
        return counted / (counted + (1 - psi))

    def log_cdf(self, x: Expr, psi: Expr, **params: Expr) -> Expr:
        return super().log_cdf(x, self._share(psi, **params), **params)

    def log_sf(self, x: Expr, psi: Expr, **params: Expr) -> Expr:
        return super().log_sf(x, self._share(psi, **params), **params)

    def draw(self, rng: Generator, shape: Shape, psi: Array, **params: Array) -> Array:
        counted = psi * sum_of_terms(**params)
        return super().draw(rng, shape, counted / (counted + (1 - psi)), **params)

    @staticmethod
    def draw_total(rng: Generator, shape: Shape, psi: Array, n: Array, p: Array) -> Array:
        return psi * sum_of_terms(n, p) + (1 - psi)


class ZeroInflatedNegativeBinomial(_ZeroInflated):
    """`ZeroInflatedNegativeBinomial(psi, mu, alpha, p, n)`: a count with extra zeros.

    With probability `psi` it is `NegativeBinomial(mu, alpha, p, n)`, and else 0.

    >>> pm.ZeroInflatedNegativeBinomial("claims", psi=0.4, mu=3, alpha=2)
    """

    counts = NegativeBinomial
    domains = {"psi": unit_interval, **NegativeBinomial.domains}

    @staticmethod
    def parametrise(
        psi: Any, mu: Any = None, alpha: Any = None, p: Any = None, n: Any = None
    ) -> dict[str, Any]:
        return {"psi": psi} | NegativeBinomial.parametrise(mu, alpha, p, n)
