"""Dirichlet, Multinomial and DirichletMultinomial: vectors with a fixed sum."""

from __future__ import annotations

from typing import Any

import numpy as np
from scipy import special

from ppl import math as pmath
from ppl.distributions.arguments import Shape
from ppl.distributions.base import Continuous, Discrete
from ppl.distributions.constraints import (
    Vector,
    all_of,
    checked,
    nonnegative_whole,
    positive_vector,
    real,
    simplex,
    weights,
)
from ppl.distributions.drawing import off_zero
from ppl.graph import Expr, as_expr, constant_value, ops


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
    # In logarithms, as Gamma(a + 1) U ** (1 / a): for small `a`, all plain draws can underflow.
    logs = np.log(rng.standard_gamma(a + 1.0, shape)) - rng.standard_exponential(shape) / a
    return off_zero(special.softmax(logs, axis=-1))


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
