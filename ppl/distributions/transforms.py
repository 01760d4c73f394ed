"""Transforms (bijectors) from a variable's support to the unconstrained scale of samplers.

A free variable `v` with transform `t` is sampled as `v_{t.name}__`. The default follows from
the support; `transform=` chooses another, and `transform=None` none:

    pm.Normal("cuts", 0, 5, shape=3, transform=pm.transforms.ordered)
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from ppl import math as pmath
from ppl.distributions.special import log_odds
from ppl.graph import (
    Expr,
    Placeholder,
    all_values,
    as_expr,
    constant_value,
    gradient,
    is_random,
    ops,
    substitute,
)

__all__ = [
    "Chain",
    "ElemwiseTransform",
    "Transform",
    "circular",
    "interval",
    "log",
    "log_exp_m1",
    "logodds",
    "lowerbound",
    "ordered",
    "simplex",
    "stick_breaking",
    "sum_to_1",
    "upperbound",
]


class Transform:
    """A bijection between constrained (natural) and unconstrained values.

    A subclass sets `name` and defines the three maps. `event_ndim` counts the last axes whose
    elements it mixes.

    >>> pm.transforms.ordered.forward([1, 3]).eval()  # [1, log 2]
    """

    name = ""
    event_ndim = 0
    sorts = False  # whether natural values increase along the last axis
    bounds: Any = None  # of the natural values, if it maps each element onto an interval

    def forward(self, x: Any) -> Expr:
        """The unconstrained value of the natural value `x`."""
        raise NotImplementedError

    def backward(self, u: Any) -> Expr:
        """The natural value of the unconstrained value `u`."""
        raise NotImplementedError

    def jacobian_det(self, u: Any) -> Expr:
        """The log of the absolute Jacobian determinant of `backward` at `u`, for each event."""
        raise NotImplementedError

    def forward_val(self, x: Any, point: Any = None) -> np.ndarray:
        """`forward`, from numbers to numbers."""
        return np.asarray(self.forward(as_expr(x)).eval(point))

    def transformed_shape(self, shape: tuple[int, ...]) -> tuple[int, ...]:
        """The shape of the unconstrained value."""
        if len(shape) < self.event_ndim:
            raise ValueError(f"the {self.name} transform needs a vector, but the shape is {shape}")
        return self.forward(Placeholder("x", shape)).shape

    def feasible_start(self, x: Expr) -> Expr:
        """A distribution's usual start, moved if this transform cannot reach it."""
        return x

    def reaches(self, x: Expr) -> Expr:
        """Whether each element or event of `x` is in the range of `backward`."""
        missed = ops.isnan(self.forward(x))
        return ~pmath.any(missed, axis=tuple(range(x.ndim - self.event_ndim, missed.ndim)))

    def __repr__(self) -> str:
        return f"<{self.name} transform>"


class ElemwiseTransform(Transform):
    """A transform of each element by itself, whose Jacobian is found by differentiation.

    >>> class Sinh(ElemwiseTransform):
    ...     name, forward, backward = "sinh", np.arcsinh, np.sinh
    """

    def jacobian_det(self, u: Any) -> Expr:
        u = as_expr(u)
        free = Placeholder("u", u.shape)
        (slope,) = gradient(pmath.sum(self.backward(free)), [free])
        return substitute([ops.log(ops.abs_(slope))], {free: u})[0]


class Log(Transform):
    """x = exp(u)."""

    name = "log"
    bounds = (0.0, None)

    def forward(self, x: Any) -> Expr:
        return ops.log(as_expr(x))

    def backward(self, u: Any) -> Expr:
        return ops.exp(as_expr(u))

    def feasible_start(self, x: Expr) -> Expr:
        return ops.where(x > 0, x, 1.0)

    def jacobian_det(self, u: Any) -> Expr:
        return as_expr(u)


class LogExpM1(Transform):
    """x = softplus(u)."""

    name = "log_exp_m1"
    bounds = (0.0, None)

    def forward(self, x: Any) -> Expr:
        x = as_expr(x)
        return x + ops.log(-ops.expm1(-x))

    def backward(self, u: Any) -> Expr:
        return ops.softplus(as_expr(u))

    def feasible_start(self, x: Expr) -> Expr:
        return ops.where(x > 0, x, 1.0)

    def jacobian_det(self, u: Any) -> Expr:
        return -ops.softplus(-as_expr(u))


class LogOdds(Transform):
    """x = sigmoid(u)."""

    name = "logodds"
    bounds = (0.0, 1.0)

    def forward(self, x: Any) -> Expr:
        return log_odds(as_expr(x))

    def backward(self, u: Any) -> Expr:
        return ops.sigmoid(as_expr(u))

    def feasible_start(self, x: Expr) -> Expr:
        return ops.where((x > 0) & (x < 1), x, 0.5)

    def jacobian_det(self, u: Any) -> Expr:
        return log_sigmoid_slope(as_expr(u))


class LowerBound(Transform):
    """`x = a + exp(u)`, for values above the bound `a`, which may be random.

    >>> pm.Normal("x", transform=pm.transforms.lowerbound(-1))
    """

    name = "lowerbound"

    def __init__(self, a: Any) -> None:
        self.a = as_expr(a)
        self.bounds = (self.a, None)

    def forward(self, x: Any) -> Expr:
        return ops.log(as_expr(x) - self.a)

    def backward(self, u: Any) -> Expr:
        return self.a + ops.exp(u)

    def feasible_start(self, x: Expr) -> Expr:
        return ops.where(x > self.a, x, self.a + 1.0)

    def jacobian_det(self, u: Any) -> Expr:
        return as_expr(u)


class UpperBound(Transform):
    """`x = b - exp(u)`, for values below the bound `b`, which may be random.

    >>> pm.Normal("x", transform=pm.transforms.upperbound(1))
    """

    name = "upperbound"

    def __init__(self, b: Any) -> None:
        self.b = as_expr(b)
        self.bounds = (None, self.b)

    def forward(self, x: Any) -> Expr:
        return ops.log(self.b - as_expr(x))

    def backward(self, u: Any) -> Expr:
        return self.b - ops.exp(u)

    def feasible_start(self, x: Expr) -> Expr:
        return ops.where(x < self.b, x, self.b - 1.0)

    def jacobian_det(self, u: Any) -> Expr:
        return as_expr(u)


class Interval(Transform):
    """`x = a + (b - a) * sigmoid(u)`, for values between `a` (or `lower`) and `b` (or `upper`).

    The bounds may be random, and fixed ones infinite.

    >>> pm.Normal("x", transform=pm.transforms.interval(-1, 1))
    """

    name = "interval"

    def __init__(
        self, a: Any = None, b: Any = None, *, lower: Any = None, upper: Any = None
    ) -> None:
        if (a is not None and lower is not None) or (b is not None and upper is not None):
            raise TypeError("lower and upper are other names for a and b: give each bound once")
        a = next(x for x in (a, lower, -math.inf) if x is not None)
        b = next(x for x in (b, upper, math.inf) if x is not None)
        self.a, self.b = self.bounds = as_expr(a), as_expr(b)

    def forward(self, x: Any) -> Expr:
        x = as_expr(x)
        above, below = ops.log(x - self.a), -ops.log(self.b - x)
        return self._by_bounds(above + below, above, below, x)

    def backward(self, u: Any) -> Expr:
        u = as_expr(u)
        between = self.a + (self.b - self.a) * ops.sigmoid(u)
        if not all_values(self.a, np.logical_not):
            # a + (b - a) can round to more than b.
            between = ops.minimum(between, self.b)
        return self._by_bounds(between, self.a + ops.exp(u), self.b - ops.exp(-u), u)

    def jacobian_det(self, u: Any) -> Expr:
        u = as_expr(u)
        return self._by_bounds(ops.log(self.b - self.a) + log_sigmoid_slope(u), u, -u, 0.0)

    def feasible_start(self, x: Expr) -> Expr:
        return ops.where((x > self.a) & (x < self.b), x, self.backward(0.0))

    def _by_bounds(self, both: Expr, only_lower: Expr, only_upper: Expr, neither: Any) -> Expr:
        """For each element, the form that suits those of its bounds which are finite."""
        has_lower, has_upper = _where_finite(self.a), _where_finite(self.b)
        return _choose(
            has_lower, _choose(has_upper, both, only_lower), _choose(has_upper, only_upper, neither)
        )


class Circular(Transform):
    """An angle from -pi to pi, for which the sampler may pass through the cut.

    On the whole line the density would be periodic, hence improper, and a chain on a diffuse
    angle would wander off and spoil its tuning. So u is held softly to three turns, by a
    weight whose shifts by 2 pi sum to a constant. The angle's distribution is unchanged.
    """

    name = "circular"
    bounds = (-math.pi, math.pi)

    def forward(self, x: Any) -> Expr:
        return as_expr(x)

    def backward(self, u: Any) -> Expr:
        u = as_expr(u)
        angle = u - 2 * math.pi * ops.floor(u / (2 * math.pi) + 0.5)
        return ops.where(ops.abs_(angle) > math.pi, ops.sign(angle) * math.pi, angle)

    def jacobian_det(self, u: Any) -> Expr:
        steep, wall = 4 * as_expr(u), 4 * 3 * math.pi
        return -ops.softplus(steep - wall) - ops.softplus(-steep - wall)

    def reaches(self, x: Expr) -> Expr:
        return ops.abs_(x) <= math.pi


class Ordered(Transform):
    """Increasing along the last axis: the first value, then the logarithms of the gaps."""

    name = "ordered"
    event_ndim = 1
    sorts = True

    def forward(self, x: Any) -> Expr:
        x = as_expr(x)
        return pmath.concatenate([x[..., :1], ops.log(x[..., 1:] - x[..., :-1])], axis=-1)

    def backward(self, u: Any) -> Expr:
        u = as_expr(u)
        return pmath.cumsum(pmath.concatenate([u[..., :1], ops.exp(u[..., 1:])], axis=-1), axis=-1)

    def jacobian_det(self, u: Any) -> Expr:
        return pmath.sum(as_expr(u)[..., 1:], axis=-1)

    def feasible_start(self, x: Expr) -> Expr:
        if x.shape[-1] < 2:
            return x
        increasing = pmath.all(x[..., 1:] > x[..., :-1], axis=-1, keepdims=True)
        spread = pmath.mean(x, axis=-1, keepdims=True) + np.linspace(-1, 1, x.shape[-1])
        return ops.where(increasing, x, spread)


class StickBreaking(Transform):
    """K weights that sum to 1, as the log-odds of K - 1 successive shares of what is left.

    Zero maps to equal weights, and the coordinates of a Dirichlet are independent.
    """

    name = "stickbreaking"
    event_ndim = 1

    def forward(self, x: Any) -> Expr:
        x = as_expr(x)
        left = pmath.cumsum(x[..., :0:-1], axis=-1)[..., ::-1]
        return ops.log(x[..., :-1]) - ops.log(left) + self._offsets(x.shape[-1] - 1)

    def backward(self, u: Any) -> Expr:
        # As one exponential, so that densities get its logarithm without underflow.
        return ops.exp(self._log_weights(as_expr(u)))

    def jacobian_det(self, u: Any) -> Expr:
        return pmath.sum(self._log_weights(as_expr(u)), axis=-1)

    def _log_weights(self, u: Expr) -> Expr:
        odds = u - self._offsets(u.shape[-1])
        zero = np.zeros((*u.shape[:-1], 1))
        log_share = pmath.concatenate([-ops.softplus(-odds), zero], axis=-1)
        spent = pmath.concatenate([zero, pmath.cumsum(ops.softplus(odds), axis=-1)], axis=-1)
        return log_share - spent

    @staticmethod
    def _offsets(count: int) -> np.ndarray:
        return np.log(np.arange(count, 0, -1))


class SumTo1(Transform):
    """Values that sum to 1 along the last axis, by leaving out the last. Signs stay free."""

    name = "sumto1"
    event_ndim = 1

    def forward(self, x: Any) -> Expr:
        return as_expr(x)[..., :-1]

    def backward(self, u: Any) -> Expr:
        return pmath.concatenate([u, 1 - pmath.sum(u, axis=-1, keepdims=True)], axis=-1)

    def jacobian_det(self, u: Any) -> Expr:
        return as_expr(np.zeros(as_expr(u).shape[:-1]))


class Chain(Transform):
    """The transforms in `transform_list`, applied in turn from the natural value on.

    `name` goes into the name of the unconstrained variable; by default it joins theirs.

    >>> pm.Normal("scales", shape=3, transform=Chain([log, ordered]))
    """

    def __init__(self, transform_list: Sequence[Transform], name: str | None = None) -> None:
        self.transform_list = tuple(transform_list)
        self.name = name or "+".join(link.name for link in self.transform_list)
        self.event_ndim = max(link.event_ndim for link in self.transform_list)
        reversals = sum(isinstance(link, UpperBound) for link in self.transform_list)
        self.sorts = self.transform_list[-1].sorts and not reversals

    def forward(self, x: Any) -> Expr:
        for link in self.transform_list:
            x = link.forward(x)
        return x

    def backward(self, u: Any) -> Expr:
        for link in reversed(self.transform_list):
            u = link.backward(u)
        return u

    def jacobian_det(self, u: Any) -> Expr:
        u = as_expr(u)
        batch_ndim = u.ndim - self.event_ndim
        total = as_expr(0.0)
        for link in reversed(self.transform_list):
            term = as_expr(link.jacobian_det(u))
            total = total + pmath.sum(term, axis=tuple(range(batch_ndim, term.ndim)))
            u = link.backward(u)
        return total

    def feasible_start(self, x: Expr) -> Expr:
        *outer, last = self.transform_list
        for link in outer:
            x = link.forward(link.feasible_start(x))
        x = last.feasible_start(x)
        for link in reversed(outer):
            x = link.backward(x)
        return x


def log_sigmoid_slope(u: Expr) -> Expr:
    return -ops.softplus(-u) - ops.softplus(u)


def _where_finite(bound: Expr) -> Expr:
    return as_expr(True) if is_random(bound) else ops.isfinite(bound)


def _choose(mask: Expr, chosen: Any, other: Any) -> Expr:
    known = constant_value(mask)
    if known is not None and (known.all() or not known.any()):
        return as_expr(chosen if known.all() else other)
    return ops.where(mask, chosen, other)


log = Log()
log_exp_m1 = LogExpM1()
logodds = LogOdds()
circular = Circular()
ordered = univariate_ordered = multivariate_ordered = Ordered()
stick_breaking = simplex = StickBreaking()
sum_to_1 = univariate_sum_to_1 = multivariate_sum_to_1 = SumTo1()
interval = Interval
lowerbound = LowerBound
upperbound = UpperBound
