"""Vectors with a fixed sum: proportions, and counts of outcomes."""

from __future__ import annotations

from typing import Any

import numpy as np
from scipy import special

from ppl import math as pmath
from ppl.common.arguments import whole_number
from ppl.distributions.arguments import Shape
from ppl.distributions.base import Continuous, Discrete
from ppl.distributions.constraints import (
    Vector,
    all_of,
    checked,
    nonnegative_whole,
    ordered_vector,
    positive,
    positive_vector,
    real,
    simplex,
    weights,
)
from ppl.distributions.drawing import log_gamma_draws, off_zero
from ppl.distributions.families.categorical import OrderedLogistic
from ppl.graph import Expr, as_expr, constant_value, ops

_LIFT = 700.0  # a logarithm


class Counts(Vector):
    """Vectors of counts with a given sum."""

    def __init__(self, total: Expr) -> None:
        super().__init__(nonnegative_whole)
        self.total = total

    def holds(self, x: Expr) -> Expr:
        return all_of(super().holds(x), pmath.sum(x, axis=-1) == self.total)

    def __str__(self) -> str:
        total = constant_value(self.total)
        known = f" = {total.item():g}" if total is not None and total.size == 1 else ""
        return f"whole numbers from 0 that sum to n{known} along the last axis"


def _proportions(x: Expr) -> Expr:
    return x / pmath.sum(x, axis=-1, keepdims=True)


def _dirichlet_draws(rng: np.random.Generator, shape: Shape, a: np.ndarray) -> np.ndarray:
    return off_zero(special.softmax(log_gamma_draws(rng, shape, a), axis=-1))


class Dirichlet(Continuous):
    """Proportions along the last axis, with concentrations `a`. The mean is `a / sum(a)`.

    >>> pm.Dirichlet("shares", a=np.ones(3))
    """

    domains = {"a": positive_vector}
    event_ndim = 1
    support = simplex
    edge_powers = {0.0: "a"}

    def event_shape(self) -> Shape:
        return self.params["a"].shape[-1:]

    @staticmethod
    def log_density(x: Expr, a: Expr) -> Expr:
        constant = ops.gammaln(pmath.sum(a, axis=-1)) - pmath.sum(ops.gammaln(a), axis=-1)
        return pmath.sum(pmath.xlogy(a - 1, x), axis=-1) + constant

    @staticmethod
    def draw(rng: np.random.Generator, shape: Shape, a: Any) -> np.ndarray:
        return _dirichlet_draws(rng, shape, a)

    @staticmethod
    def start(a: Expr) -> Expr:
        return _proportions(a)


class StickBreakingWeights(Continuous):
    """`K + 1` weights: `K` times a `Beta(1, alpha)` share of what is left, and then the rest.

    >>> pm.StickBreakingWeights("w", alpha=2, K=20)
    """

    domains = {"alpha": positive}
    event_ndim = 1
    support = simplex
    K: int

    @staticmethod
    def parametrise(alpha: Any, K: int) -> dict[str, Any]:
        return {"alpha": alpha, "K": whole_number("K", K, least=1)}

    def event_shape(self) -> Shape:
        return (self.K + 1,)

    def log_density(self, x: Expr, alpha: Expr) -> Expr:
        # Under a small alpha the last weights underflow, so they are summed far above their size.
        logs = ops.log(x)
        left = ops.log(pmath.cumsum(ops.exp(logs[..., :0:-1] + _LIFT), axis=-1)[..., 1:]) - _LIFT
        return self.K * ops.log(alpha) + (alpha - 1) * logs[..., -1] - pmath.sum(left, axis=-1)

    def draw(self, rng: np.random.Generator, shape: Shape, alpha: np.ndarray) -> np.ndarray:
        kept = -rng.standard_exponential(shape) / alpha[..., None]
        shares = -np.expm1(kept)
        shares[..., -1] = 1.0
        return off_zero(shares * np.exp(kept.cumsum(axis=-1) - kept))

    def start(self, alpha: Expr) -> Expr:
        """The mean."""
        place, kept = np.arange(self.K + 1), (alpha / (1 + alpha))[..., None]
        return kept**place * ops.where(place < self.K, 1 - kept, 1.0)


class _Counting(Discrete):
    """`n` trials, counted by their outcome along the last axis."""

    event_ndim = 1

    @property
    def support(self) -> Counts:
        return Counts(self.params["n"])

    @property
    def _weights(self) -> Expr:
        return list(self.params.values())[-1]

    def event_shape(self) -> Shape:
        return self._weights.shape[-1:]

    def start(self, n: Expr, **others: Expr) -> Expr:
        """The mean, rounded in such a way that it sums to `n`."""
        running = pmath.round(pmath.cumsum(_proportions(self._weights), axis=-1) * n[..., None])
        return pmath.diff(running, prepend=0.0)


def _trials(n: Any, weights: Any) -> Expr:
    """As in PyMC3, a column of totals stands for one total a row."""
    n = checked("n", n, real)
    return n[:, 0] if n.ndim == 2 and n.shape[1] == 1 and as_expr(weights).ndim <= 2 else n


def _log_orders(x: Expr, n: Expr) -> Expr:
    return ops.gammaln(n + 1) - pmath.sum(ops.gammaln(x + 1), axis=-1)


class Multinomial(_Counting):
    """Counts of the outcomes of `n` trials, with probabilities `p`, which are normalised.

    >>> pm.Multinomial("votes", n=100, p=shares, observed=[52, 30, 18])
    """

    domains = {"n": nonnegative_whole, "p": weights}

    @staticmethod
    def parametrise(n: Any, p: Any) -> dict[str, Any]:
        return {"n": _trials(n, p), "p": p}

    @staticmethod
    def log_density(x: Expr, n: Expr, p: Expr) -> Expr:
        mass = pmath.xlogy(n, pmath.sum(p, axis=-1))
        return _log_orders(x, n) + pmath.sum(pmath.xlogy(x, p), axis=-1) - mass

    @staticmethod
    def draw(rng: np.random.Generator, shape: Shape, n: Any, p: Any) -> np.ndarray:
        return rng.multinomial(n.astype(np.int64), p / p.sum(axis=-1, keepdims=True), shape[:-1])


class DirichletMultinomial(_Counting):
    """Counts of the outcomes of `n` trials, whose probabilities are `Dirichlet(a)` in each row.

    >>> pm.DirichletMultinomial("species", n=50, a=concentration * shares, observed=counts)
    """

    domains = {"n": nonnegative_whole, "a": positive_vector}

    @staticmethod
    def parametrise(n: Any, a: Any) -> dict[str, Any]:
        return {"n": _trials(n, a), "a": a}

    @staticmethod
    def log_density(x: Expr, n: Expr, a: Expr) -> Expr:
        total = ops.log_rising(pmath.sum(a, axis=-1), n)
        return _log_orders(x, n) + pmath.sum(ops.log_rising(a, x), axis=-1) - total

    @staticmethod
    def draw(rng: np.random.Generator, shape: Shape, n: Any, a: Any) -> np.ndarray:
        return rng.multinomial(n.astype(np.int64), _dirichlet_draws(rng, shape, a))


class OrderedMultinomial(_Counting):
    """`OrderedMultinomial(eta, cutpoints, n)`: the counts of `n` ratings from `OrderedLogistic`.

    `eta` and `cutpoints` are as there. It records the categories' probabilities as `<name>_probs`,
    unless `compute_p=False`.

    >>> pm.OrderedMultinomial("stars", eta=quality, cutpoints=cuts, n=20, observed=[2, 5, 13])
    """

    domains = {"eta": real, "cutpoints": ordered_vector, "n": nonnegative_whole}

    def __new__(cls, name: Any = None, *args: Any, compute_p: bool = True, **kwargs: Any) -> Any:
        variable = super().__new__(cls, name, *args, **kwargs)
        if compute_p:
            p = variable.distribution.p
            dims = variable.dims and variable.dims[-p.ndim :]
            is_whole = p.shape == variable.shape[-p.ndim :]
            variable.model.add_deterministic(f"{name}_probs", p, dims if is_whole else None)
        return variable

    @property
    def p(self) -> Expr:
        """The probability of each category, along the last axis."""
        return OrderedLogistic.probabilities(self.params["eta"], self.params["cutpoints"])

    _weights = p

    def event_shape(self) -> Shape:
        return (self.params["cutpoints"].shape[-1] + 1,)

    def log_density(self, x: Expr, eta: Expr, cutpoints: Expr, n: Expr) -> Expr:
        return _log_orders(x, n) + pmath.sum(pmath.xlogy(x, self.p), axis=-1)

    def _draw_batch(self, rng: np.random.Generator, draws: int, values: Any, shape: Shape) -> Any:
        self.parameter_values(draws, values, shape)  # checks them
        return Multinomial.dist(self.params["n"], self.p).draw_batch(rng, draws, values, shape)
