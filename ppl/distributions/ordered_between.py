"""The ordered transform for elements that have bounds of their own."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from ppl import math as pmath
from ppl.distributions.transforms import Interval, Transform
from ppl.graph import Expr, as_expr, constant_value, ops

# Beyond this length a loop compiles faster than a formula for each element.
_MOST_UNROLLED = 12


class OrderedBetween(Transform):
    """Each element in turn takes a place in the room that the bounds and the one before leave."""

    name = "ordered"
    event_ndim = 1
    sorts = True

    def __init__(self, lower: Any, upper: Any) -> None:
        self.lower, self.upper = as_expr(lower), as_expr(upper)
        if constant_value(self.lower) is not None and constant_value(self.upper) is not None:
            least, most = self._room(np.broadcast_shapes(self.lower.shape, self.upper.shape))
            if not pmath.all(least < most).eval():
                raise ValueError("its bounds leave no values in increasing order")

    def _room(self, shape: tuple[int, ...]) -> tuple[Expr, Expr]:
        """No element lies below an earlier one's lower bound, or above a later one's upper."""
        lower, upper = (
            pmath.broadcast_to(pmath.floatX(x), (*x.shape[:-1], shape[-1]))
            for x in (self.lower, self.upper)
        )
        return _running(ops.maximum, lower), _running(ops.minimum, upper[..., ::-1])[..., ::-1]

    def _limits(self, x: Expr) -> tuple[Interval, Expr, Expr]:
        """The first element's transform, and the others' bounds given the elements before."""
        lower, upper = self._room(x.shape)
        first = Interval(lower[..., :1], upper[..., :1])
        return first, ops.maximum(lower[..., 1:], x[..., :-1]), upper[..., 1:]

    def forward(self, x: Any) -> Expr:
        x = as_expr(x)
        first, lower, upper = self._limits(x)
        below = ops.where(ops.isfinite(upper), ops.log(upper - x[..., 1:]), 0.0)
        later = ops.log(x[..., 1:] - lower) - below
        return pmath.concatenate([first.forward(x[..., :1]), later], axis=-1)

    def backward(self, u: Any) -> Expr:
        u = as_expr(u)
        lower, upper = self._room(u.shape)
        first = Interval(lower[..., 0], upper[..., 0]).backward(u[..., 0])
        if u.shape[-1] <= _MOST_UNROLLED:
            elements = [first]
            for k in range(1, u.shape[-1]):
                elements.append(_next(u[..., k], lower[..., k], upper[..., k], elements[-1]))
            return pmath.stack(elements, axis=-1)
        rows = [pmath.moveaxis(x[..., 1:], -1, 0) for x in (u, lower, upper)]
        later = pmath.moveaxis(pmath.scan(_next, rows, first), 0, -1)
        return pmath.concatenate([first[..., None], later], axis=-1)

    def jacobian_det(self, u: Any) -> Expr:
        u = as_expr(u)
        first, lower, upper = self._limits(self.backward(u))
        v = u[..., 1:]
        between = ops.log(upper - lower) - ops.softplus(v) - ops.softplus(-v)
        later = pmath.sum(ops.where(ops.isfinite(upper), between, v), axis=-1)
        return later + pmath.sum(ops.fill(u[..., :1], first.jacobian_det(u[..., :1])), axis=-1)

    def feasible_start(self, x: Expr) -> Expr:
        is_inside = pmath.all(ops.isfinite(self.forward(x)), axis=-1, keepdims=True)
        evenly = ops.fill(x, -np.log(np.arange(x.shape[-1], 0, -1)))
        return ops.where(is_inside, x, self.backward(evenly))


def _next(u: Expr, lower: Expr, upper: Expr, before: Expr) -> Expr:
    lower = ops.maximum(lower, before)
    between = ops.minimum(lower + (upper - lower) * ops.sigmoid(u), upper)
    return ops.where(ops.isfinite(upper), between, lower + ops.exp(u))


def _running(pick: Callable[[Expr, Expr], Expr], x: Expr) -> Expr:
    """The running maximum or minimum along the last axis, by doubling."""
    reach = 1
    while reach < x.shape[-1]:
        x = pmath.concatenate([x[..., :reach], pick(x[..., reach:], x[..., :-reach])], axis=-1)
        reach *= 2
    return x
