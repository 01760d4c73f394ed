"""Counts of successes in a fixed number of trials."""

from __future__ import annotations

import math
from typing import Any

import numpy as np
from numpy.random import Generator

from ppl.distributions.arguments import one_of
from ppl.distributions.base import Discrete
from ppl.distributions.constraints import (
    Integers,
    checked,
    extended_real,
    nonnegative,
    nonnegative_whole,
    positive,
    unit_interval,
)
from ppl.distributions.drawing import MAX_ROUNDS, Array, Values
from ppl.distributions.families.fractional_trials import (
    draw_binomial,
    log_shortfall,
    log_sum_of_terms,
    may_be_fractional,
    sum_of_terms,
)
from ppl.distributions.special import (
    is_huge,
    known_log_complement,
    known_log_odds,
    log1mexp,
    log_choose,
    log_odds,
    log_poisson_of_huge,
)
from ppl.graph import Expr, Shape, as_expr, constant_value, ops
from ppl.graph.ops.incomplete import log_betainc
from ppl.math import logdiffexp, maximum, xlog1py, xlogy

MAX_SUMMED_TERMS = 10**8


def _probability(p: Any, logit_p: Any) -> Any:
    name, value = one_of(p=p, logit_p=logit_p)
    return p if name == "p" else ops.sigmoid(checked(name, value, extended_real))


def _log_sequence(k: Expr, n: Any, p: Expr, logit_p: Expr | None) -> Expr:
    """The log probability of one sequence of `n` trials with `k` successes."""
    eta = known_log_odds(p)
    if eta is not None:
        return ops.mul_left_zero_wins(k, eta) - n * ops.softplus(eta)
    if logit_p is not None:  # a constant, whose sigmoid may have rounded to 0 or 1
        return ops.mul_left_zero_wins(k, -ops.softplus(-logit_p)) + ops.mul_left_zero_wins(
            n - k, -ops.softplus(logit_p)
        )
    if (log_failure := known_log_complement(p)) is not None:
        return ops.mul_left_zero_wins(k, log1mexp(log_failure)) + ops.mul_left_zero_wins(
            n - k, log_failure
        )
    return xlogy(k, p) + xlog1py(n - k, -p)


class Bernoulli(Discrete):
    """`Bernoulli(p, logit_p)`: 1 with probability `p`, or with log-odds `logit_p`; else 0.

    >>> pm.Bernoulli("switched", logit_p=a + b * distance, observed=switched)
    """

    is_categorical = True
    domains = {"p": unit_interval, "logit_p": extended_real}
    support = Integers(0, 1)

    @staticmethod
    def parametrise(p: Any = None, logit_p: Any = None) -> dict[str, Any]:
        return {"p": _probability(p, logit_p), "logit_p": logit_p}

    @staticmethod
    def log_density(x: Expr, p: Expr, logit_p: Expr | None = None) -> Expr:
        return _log_sequence(x, 1, p, logit_p)

    @staticmethod
    def log_cdf(x: Expr, p: Expr, logit_p: Expr | None = None) -> Expr:
        return ops.log1p(-p) if logit_p is None else -ops.softplus(logit_p)

    @staticmethod
    def log_sf(x: Expr, p: Expr, logit_p: Expr | None = None) -> Expr:
        return ops.log(p) if logit_p is None else -ops.softplus(-logit_p)

    @staticmethod
    def draw(rng: Generator, shape: Shape, p: Array, logit_p: Array | None = None) -> Array:
        return rng.random(shape) < p

    @staticmethod
    def start(p: Expr, logit_p: Expr | None = None) -> Expr:
        return p > 0.5


class UpToN(Discrete):
    """A count of at most `n`, which need not be whole.

    A subclass defines `draw_total(rng, shape, ...)`: the sum of its terms, or an unbiased estimate.
    """

    draw_total: Any

    @property
    def support(self) -> Integers:
        n = self.params["n"]
        is_fixed = may_be_fractional(n) and constant_value(n) is not None
        return Integers(0, ops.floor(n) if is_fixed else n)

    @property
    def is_normalised(self) -> bool:
        return not may_be_fractional(self.params["n"])

    def log_total_mass(self, rng: Generator, draws: int, values: Values) -> Array:
        shape, params = (draws, *self.shape), self.parameter_values(draws, values, self.shape)
        with np.errstate(all="ignore"):
            logs = np.log(self.draw_total(rng, shape, **params))
        return np.broadcast_to(logs, shape).reshape(draws, -1).sum(axis=1)


class Binomial(UpToN):
    """`Binomial(n, p, logit_p)`: successes in `n` trials, each with probability `p`.

    Give `p` or its log-odds `logit_p`. `n` may be continuous: the gamma function then stands for
    the factorials. Those terms sum to less than 1, and draws are in proportion to them.

    >>> pm.Binomial("heads", n=50, p=theta, observed=10)
    """

    domains = {"n": nonnegative, "p": unit_interval, "logit_p": extended_real}

    @staticmethod
    def parametrise(n: Any, p: Any = None, logit_p: Any = None) -> dict[str, Any]:
        return {"n": n, "p": _probability(p, logit_p), "logit_p": logit_p}

    @staticmethod
    def log_density(x: Expr, n: Expr, p: Expr, logit_p: Expr | None = None) -> Expr:
        if is_huge(x):
            parts = log_poisson_of_huge(x, n * p) + log_poisson_of_huge(n - x, n * (1 - p))
            return parts - log_poisson_of_huge(n, n)
        return _log_sequence(x, n, p, logit_p) + log_choose(n, x)

    @staticmethod
    def log_cdf(x: Expr, n: Expr, p: Expr, logit_p: Expr | None = None) -> Expr:
        eta = log_odds(p) if logit_p is None else logit_p
        tail = log_betainc(n - x, x + 1, -eta)
        return tail - log_sum_of_terms(n, eta) if may_be_fractional(n) else tail

    @staticmethod
    def log_sf(x: Expr, n: Expr, p: Expr, logit_p: Expr | None = None) -> Expr:
        eta = log_odds(p) if logit_p is None else logit_p
        tail = log_betainc(x + 1, n - x, eta)
        if not may_be_fractional(n):
            return tail
        short = log_shortfall(n, eta)
        tail = logdiffexp(maximum(tail, short), short) - log_sum_of_terms(n, eta)
        return ops.where(x + 1 > n, -math.inf, tail)

    @staticmethod
    def draw(
        rng: Generator, shape: Shape, n: Array, p: Array, logit_p: Array | None = None
    ) -> Array:
        return draw_binomial(rng, shape, n, p)

    @staticmethod
    def draw_total(rng: Generator, shape: Shape, n: Array, p: Array, **others: Array) -> Array:
        return sum_of_terms(n, p)

    @staticmethod
    def start(n: Expr, p: Expr, logit_p: Expr | None = None) -> Expr:
        return ops.minimum(ops.rint(n * p), ops.floor(n))


class _SummedTails(Discrete):
    """A count of at most `n` whose tails have no closed form, and are sums of its density."""

    def log_cdf(self, x: Expr, **params: Expr) -> Expr:
        return self._log_sum(ops.less_equal, x)

    def log_sf(self, x: Expr, **params: Expr) -> Expr:
        return self._log_sum(ops.greater, x)

    def _log_sum(self, is_counted: Any, x: Expr) -> Expr:
        n = constant_value(self.params["n"])
        if n is None:
            raise ValueError(f"the logcdf of {type(self).__name__} needs an n of plain numbers")
        shape = np.broadcast_shapes(x.shape, self.implied_shape)
        length = int(n.max(initial=0)) + 1
        if length * math.prod(shape) > MAX_SUMMED_TERMS:
            raise ValueError(
                f"the logcdf of {type(self).__name__} would sum over {MAX_SUMMED_TERMS:,} terms"
            )
        counts = as_expr(np.arange(length).reshape(-1, *[1] * len(shape)))
        terms = self.logp(counts)
        tail = ops.logsumexp(ops.where(is_counted(counts, x), terms, -math.inf), (0,))
        return tail if self.is_normalised else tail - ops.logsumexp(terms, (0,))


class BetaBinomial(UpToN, _SummedTails):
    """`BetaBinomial(alpha, beta, n)`: successes in `n` trials with a `Beta(alpha, beta)` chance.

    >>> pm.BetaBinomial("admitted", alpha=2, beta=5, n=applications, observed=admitted)
    """

    domains = {"alpha": positive, "beta": positive, "n": nonnegative}

    @staticmethod
    def log_density(x: Expr, alpha: Expr, beta: Expr, n: Expr) -> Expr:
        outcomes = ops.log_rising(alpha, x) + ops.log_rising(beta, n - x)
        return outcomes - ops.log_rising(alpha + beta, n) + log_choose(n, x)

    @staticmethod
    def draw(rng: Generator, shape: Shape, alpha: Array, beta: Array, n: Array) -> Array:
        p = np.asarray(rng.beta(alpha, beta, shape))
        pending = np.broadcast_to(n % 1 > 0, shape).copy()
        n, alpha, beta = (np.broadcast_to(x, shape) for x in (n, alpha, beta))
        for _ in range(MAX_ROUNDS):  # each p counts by the sum of its binomial's terms
            pending[pending] = rng.random(pending.sum()) >= sum_of_terms(n[pending], p[pending])
            if not pending.any():
                return draw_binomial(rng, shape, n, p)
            p[pending] = rng.beta(alpha[pending], beta[pending])
        raise ValueError("with p so near 1, almost no probability is left for a fractional n")

    @staticmethod
    def draw_total(rng: Generator, shape: Shape, alpha: Array, beta: Array, n: Array) -> Array:
        return sum_of_terms(n, rng.beta(alpha, beta, shape))

    @staticmethod
    def start(alpha: Expr, beta: Expr, n: Expr) -> Expr:
        return ops.minimum(ops.rint(n * (alpha / (alpha + beta))), ops.floor(n))


class HyperGeometric(_SummedTails):
    """`HyperGeometric(N, k, n)`: marked items among `n` taken from `N`, of which `k` are marked.

    >>> pm.HyperGeometric("recaptured", N=population, k=100, n=60, observed=12)
    """

    domains = {"N": nonnegative_whole, "k": nonnegative_whole, "n": nonnegative_whole}

    @property
    def support(self) -> Integers:
        N, k, n = self.params.values()
        return Integers(ops.maximum(0, n + k - N), ops.minimum(k, n))

    @staticmethod
    def relations(N: Expr, k: Expr, n: Expr) -> dict[str, Expr]:
        return {"k must not be above N": k <= N, "n must not be above N": n <= N}

    @staticmethod
    def log_density(x: Expr, N: Expr, k: Expr, n: Expr) -> Expr:
        return log_choose(k, x) + log_choose(N - k, n - x) - log_choose(N, n)

    @staticmethod
    def draw(rng: Generator, shape: Shape, N: Array, k: Array, n: Array) -> Array:
        marked, unmarked, taken = (count.astype(np.int64) for count in (k, N - k, n))
        return rng.hypergeometric(marked, unmarked, taken, shape)

    @staticmethod
    def start(N: Expr, k: Expr, n: Expr) -> Expr:
        return ops.floor((n + 1.0) * (k + 1.0) / (N + 2.0))
