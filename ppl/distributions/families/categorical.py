"""Categorical and ordinal distributions, with categories numbered from 0."""

from __future__ import annotations

import math
from typing import Any

import numpy as np
from numpy.random import Generator

from ppl import math as pmath
from ppl.distributions.arguments import one_of, scale_from
from ppl.distributions.base import Discrete
from ppl.distributions.constraints import (
    Integers,
    Vector,
    checked,
    extended_real,
    ordered_vector,
    positive,
    real,
    weights,
)
from ppl.distributions.drawing import Array, Values
from ppl.distributions.special import (
    log_normal_mass,
    unaliased,
)
from ppl.graph import Expr, Shape, as_expr, evaluate_batch, is_random, ops

_FROM_ZERO = "Categories count from 0, and a missing one must be NaN or masked, not -1"
# From this size, `p=table[group]` is not expanded into a row of probabilities for each element.
_GROUPED_FROM = 10**5


def _pick(table: Expr, x: Expr, group: Expr | None = None) -> Expr:
    """`table[..., x]` or `table[group, x]`. Positions outside it are the mask's to refuse."""
    index = ops.astype(ops.minimum(ops.maximum(x, 0), table.shape[-1] - 1), np.int64)
    if table.ndim == 1:
        return table[index]
    ones = pmath.ones(table.shape[:-1], np.int64)  # its shape follows `set_data`
    rows = (pmath.cumsum(ones) - 1).reshape(ones.shape)
    rows = rows if group is None else ops.take(rows, group)
    return table.reshape(-1)[index + rows * table.shape[-1]]


def _is_softmax(p: Expr) -> bool:
    """Whether `p` is something over its own sum along the last axis."""
    p = unaliased(p)
    return p.op is ops.divide and p.inputs[1] is pmath.sum(p.inputs[0], axis=-1, keepdims=True)


class Categorical(Discrete):
    """`Categorical(p, logit_p)`: category k, from 0, with probability `p[..., k] / sum(p)`.

    A matrix has one row for each element. `logit_p` stands for `p = softmax(logit_p)`.

    >>> pm.Categorical("label", p=[0.2, 0.3, 0.5], shape=100)
    """

    is_categorical = True
    domains = {"p": weights, "logit_p": Vector(extended_real)}
    data_advice = _FROM_ZERO

    @property
    def support(self) -> Integers:
        return Integers(0, int(self.params["p"].shape[-1]) - 1)

    @classmethod
    def _build(cls, args: tuple, kwargs: dict[str, Any]) -> Any:
        built = super()._build(args, kwargs)
        name = "logit_p" if "logit_p" in built.params else "p"
        rows = unaliased(built.params[name])
        if cls is Categorical and rows.op is ops.take and rows.size >= _GROUPED_FROM:
            table, group = rows.inputs
            if table.ndim == 2 and table.size < rows.size and not is_random(group):
                grouped = object.__new__(GroupedCategorical)
                vars(grouped).update({k: v for k, v in vars(built).items() if k not in cls.domains})
                grouped.groups, grouped.group = Categorical.dist(**{name: table}), group
                return grouped
        return built

    @staticmethod
    def parametrise(p: Any = None, logit_p: Any = None) -> dict[str, Any]:
        name, value = one_of(p=p, logit_p=logit_p)
        if name == "p":
            return {"p": p}
        logit_p = checked(name, value, Categorical.domains[name])
        return {"p": pmath.softmax(logit_p, axis=-1), "logit_p": logit_p}

    @staticmethod
    def log_density(x: Expr, p: Expr, logit_p: Expr | None = None) -> Expr:
        if logit_p is not None:
            return _pick(logit_p, x) - ops.logsumexp(logit_p, (logit_p.ndim - 1,))
        chosen = _pick(ops.log(p), x) if p.size <= x.size else ops.log(_pick(p, x))
        return chosen if _is_softmax(p) else chosen - ops.log(pmath.sum(p, axis=-1))

    @staticmethod
    def draw(rng: Generator, shape: Shape, p: Array, logit_p: Array | None = None) -> Array:
        if not p.any(axis=-1).all():
            raise ValueError("p must not be all zero, but is so in some draw")
        return draw_labels(rng, shape, p)

    @staticmethod
    def start(p: Expr, logit_p: Expr | None = None) -> Expr:
        return pmath.argmax(p, axis=-1)


class GroupedCategorical(Categorical):
    """What `Categorical(table[group])` becomes, so that it costs rows + categories."""

    domains = {}
    groups: Categorical
    group: Expr

    @property
    def p(self) -> Expr:
        return ops.take(self.groups.params["p"], self.group)

    @property
    def support(self) -> Integers:
        return self.groups.support

    def _batch_shape(self) -> Shape:
        return self.group.shape

    def conditions(self) -> dict[str, Expr]:
        conditions = self.groups.conditions().items()
        return {
            text: ops.take(holds, self.group) if holds.ndim else holds for text, holds in conditions
        }

    def log_density(self, x: Expr) -> Expr:  # type: ignore[override]
        params = self.groups.params
        logs = params["logit_p"] if "logit_p" in params else ops.log(params["p"])
        if "logit_p" in params:
            total = ops.logsumexp(logs, (1,))
        else:
            total = ops.log(pmath.sum(params["p"], axis=-1))
        return _pick(logs, x, self.group) - ops.take(total, self.group)

    def start(self) -> Expr:  # type: ignore[override]
        return ops.take(self.groups.start(**self.groups.params), self.group)

    def _draw_batch(self, rng: Generator, draws: int, values: Values, shape: Shape) -> Array:
        self.parameter_values(draws, values, shape)  # checks the rows that are used
        p = self.groups.params["p"]
        numbers = ops.take(as_expr(np.arange(p.shape[0])), self.group)
        table, group = evaluate_batch([p, ops.broadcast_to(numbers, shape=shape)], values, draws)
        cdf = np.cumsum(table, axis=-1).reshape(-1, table.shape[-1])
        rows = group + table.shape[1] * np.arange(draws).reshape(-1, *[1] * len(shape))
        totals = cdf[rows, -1]
        if not (totals > 0).all():
            raise ValueError("p must not be all zero or NaN, but is so in some draw")
        return _count_up_to(cdf[:, :-1], rng.random(rows.shape) * totals, rows)


def draw_labels(rng: Generator, shape: Shape, weights: Array) -> Array:
    """Categories, with probabilities in proportion to the last axis of `weights`."""
    cdf = np.cumsum(weights, axis=-1)
    return _count_up_to(cdf[..., :-1], rng.random(shape) * cdf[..., -1])


def _count_up_to(thresholds: Array, x: Array, rows: Array | None = None) -> Array:
    """How many of the thresholds, which increase along the last axis, are at most `x`.

    `rows` says which thresholds each `x` has; by default they broadcast.
    """
    *batch, length = thresholds.shape
    flat = thresholds.ravel()
    if flat.size == length:
        return np.searchsorted(flat, x, side="right")
    # Bisection of all rows at once, since `searchsorted` takes only one.
    rows = np.arange(math.prod(batch)).reshape(batch) if rows is None else rows
    first = np.broadcast_to(length * rows, x.shape)
    place = first.copy()
    while length > 1:
        half = length // 2
        place += half * (flat[place + half] <= x)
        length -= half
    return place - first + (flat[place] <= x)


class _Ordinal(Discrete):
    """The number of cutpoints that lie below `eta` plus noise."""

    is_categorical = True
    data_advice = _FROM_ZERO

    def __new__(cls, name: Any = None, *args: Any, compute_p: bool = False, **kwargs: Any) -> Any:
        variable = super().__new__(cls, name, *args, **kwargs)
        if compute_p:
            variable.model.add_deterministic(f"{name}_probs", variable.distribution.p)
        return variable

    @property
    def p(self) -> Expr:
        """The probability of each category, along the last axis."""
        return self.probabilities(*self.params.values())

    @classmethod
    def probabilities(cls, eta: Expr, cutpoints: Expr, *others: Expr) -> Expr:
        categories = as_expr(np.arange(cutpoints.shape[-1] + 1))
        params = eta[..., None], cutpoints[..., None, :], *(x[..., None] for x in others)
        return ops.exp(cls.log_density(categories, *params))

    @property
    def support(self) -> Integers:
        return Integers(0, int(self.params["cutpoints"].shape[-1]))

    def start(self, eta: Expr, cutpoints: Expr, **params: Expr) -> Expr:
        return pmath.sum(cutpoints < eta[..., None], axis=-1)


def _edges(cutpoints: Expr) -> tuple[Expr, Expr]:
    """The lower and the upper edge of each category."""
    infinity = np.full((*cutpoints.shape[:-1], 1), math.inf)
    lower = pmath.concatenate([-infinity, cutpoints], axis=-1)
    return lower, pmath.concatenate([cutpoints, infinity], axis=-1)


class OrderedLogistic(_Ordinal):
    """`OrderedLogistic(eta, cutpoints)`: a rating from 0 that rises with the predictor `eta`.

    `P(X <= k)` is `sigmoid(cutpoints[k] - eta)`, so K - 1 increasing `cutpoints` make K categories.
    `compute_p=True` records their probabilities as `<name>_probs`.

    >>> pm.OrderedLogistic("rating", eta=b * x, cutpoints=cutpoints, observed=rating)
    """

    domains = {"eta": real, "cutpoints": ordered_vector}

    @staticmethod
    def log_density(x: Expr, eta: Expr, cutpoints: Expr) -> Expr:
        # The difference of two sigmoids as a product, which does not cancel.
        lower, upper = _edges(cutpoints)
        sides = ops.softplus(_pick(lower, x) - eta) + ops.softplus(eta - _pick(upper, x))
        return _pick(ops.log(-ops.expm1(lower - upper)), x) - sides

    @staticmethod
    def log_cdf(x: Expr, eta: Expr, cutpoints: Expr) -> Expr:
        return -ops.softplus(eta - _pick(cutpoints, x))

    @staticmethod
    def log_sf(x: Expr, eta: Expr, cutpoints: Expr) -> Expr:
        return -ops.softplus(_pick(cutpoints, x) - eta)

    @staticmethod
    def draw(rng: Generator, shape: Shape, eta: Array, cutpoints: Array) -> Array:
        return _count_up_to(cutpoints, rng.logistic(eta, 1.0, shape))


class OrderedProbit(_Ordinal):
    """`OrderedProbit(eta, cutpoints, sigma=1)`: as `OrderedLogistic`, with normal noise.

    It counts the increasing `cutpoints` that lie below a draw of `Normal(eta, sigma)`.
    `compute_p=True` records the probabilities of the categories as `<name>_probs`.

    >>> pm.OrderedProbit("rating", eta=b * x, cutpoints=cutpoints, observed=rating)
    """

    domains = {"eta": real, "cutpoints": ordered_vector, "sigma": positive}

    @staticmethod
    def parametrise(eta: Any, cutpoints: Any, sigma: Any = None) -> dict[str, Any]:
        return {"eta": eta, "cutpoints": cutpoints, "sigma": scale_from(sigma=sigma)}

    @staticmethod
    def log_density(x: Expr, eta: Expr, cutpoints: Expr, sigma: Expr) -> Expr:
        lower, upper = _edges(cutpoints)
        return log_normal_mass((_pick(lower, x) - eta) / sigma, (_pick(upper, x) - eta) / sigma)

    @staticmethod
    def log_cdf(x: Expr, eta: Expr, cutpoints: Expr, sigma: Expr) -> Expr:
        return ops.log_ndtr((_pick(cutpoints, x) - eta) / sigma)

    @staticmethod
    def log_sf(x: Expr, eta: Expr, cutpoints: Expr, sigma: Expr) -> Expr:
        return ops.log_ndtr((eta - _pick(cutpoints, x)) / sigma)

    @staticmethod
    def draw(rng: Generator, shape: Shape, eta: Array, cutpoints: Array, sigma: Array) -> Array:
        return _count_up_to(cutpoints, rng.normal(eta, sigma, shape))
