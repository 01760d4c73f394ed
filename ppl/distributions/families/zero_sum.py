"""Normal effects that sum to zero, with their support and their transform."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from ppl import math as pmath
from ppl.common.arguments import whole_number
from ppl.distributions.arguments import as_shape, fits
from ppl.distributions.base import Continuous
from ppl.distributions.constraints import TRUE, Constraint, all_of, checked, every, positive
from ppl.distributions.special import HALF_LOG_TWO_PI
from ppl.distributions.transforms import Transform
from ppl.graph import Expr, Shape, as_expr, ops

TOLERANCE = 1e-6  # of the sum of absolute values: wide enough for data that were held as float32


class ZeroSumTransform(Transform):
    """One value fewer along each of the last axes, by a reflection, which keeps all lengths."""

    name = "zerosum"

    def __init__(self, axes: int) -> None:
        self.event_ndim = axes

    def forward(self, x: Any) -> Expr:
        x = as_expr(x)
        for _ in range(self.event_ndim):
            shift = x[..., -1:] / (1 + ops.sqrt(as_expr(x.shape[-1])))
            x = pmath.moveaxis(x[..., :-1] - shift, -1, -self.event_ndim)
        return x

    def backward(self, u: Any) -> Expr:
        u = as_expr(u)
        for _ in range(self.event_ndim):
            root = ops.sqrt(as_expr(u.shape[-1] + 1))
            last = -pmath.sum(u, axis=-1, keepdims=True) / root
            u = pmath.concatenate([u + last / (1 + root), last], axis=-1)
            u = pmath.moveaxis(u, -1, -self.event_ndim)
        return u

    def jacobian_det(self, u: Any) -> Expr:
        u = as_expr(u)
        return ops.zeros(u.shape[: u.ndim - self.event_ndim])


class ZeroSum(Constraint):
    """Arrays that sum to zero along each of their last axes."""

    def __init__(self, axes: int) -> None:
        self.event_ndim = axes

    def holds(self, x: Expr) -> Expr:
        if isinstance(getattr(x, "transform", None), ZeroSumTransform):
            return TRUE  # a test would hide that the variable is Gaussian
        sums = [
            abs(pmath.sum(x, axis=-k)) <= TOLERANCE * pmath.sum(abs(x), axis=-k) + 1e-12
            for k in range(1, self.event_ndim + 1)
        ]
        return all_of(*[every(holds, self.event_ndim - 1) for holds in sums])

    def transform(self) -> Transform:
        return ZeroSumTransform(self.event_ndim)

    def __str__(self) -> str:
        axes = "axis" if self.event_ndim == 1 else f"{self.event_ndim} axes"
        return f"numbers that sum to 0 along the last {axes}"


class ZeroSumNormal(Continuous):
    """`ZeroSumNormal(sigma=1, n_zerosum_axes=1)`: normals, given that they sum to zero.

    They do so along each of the last `n_zerosum_axes` axes, whose lengths come from `shape`,
    `dims`, the data or `support_shape`. Of n values, each has the variance `sigma**2 * (1 - 1/n)`.

    >>> pm.ZeroSumNormal("weekday", sigma=0.5, shape=7)
    """

    domains = {"sigma": positive}  # held without the axes that sum to zero
    support_shape: Shape | None
    is_sampled_as_noise = True

    @staticmethod
    def parametrise(
        sigma: Any = 1.0, n_zerosum_axes: int | None = None, support_shape: Any = None
    ) -> dict[str, Any]:
        axes = whole_number("n_zerosum_axes", 1 if n_zerosum_axes is None else n_zerosum_axes, 1)
        sigma = checked("sigma", sigma, positive)
        if any(length != 1 for length in sigma.shape[-axes:]):
            raise ValueError(
                f"sigma must have length 1 along the axes that sum to zero, but has shape "
                f"{sigma.shape}"
            )
        if support_shape is not None and len(support_shape := as_shape(support_shape)) != axes:
            raise ValueError(f"support_shape must have {axes} lengths, not {support_shape}")
        sigma = sigma.reshape(sigma.shape[:-axes])
        return {"sigma": sigma, "event_ndim": axes, "support_shape": support_shape}

    @property
    def support(self) -> ZeroSum:
        return ZeroSum(self.event_ndim)

    def event_shape(self) -> Shape:
        return self.support_shape or (1,) * self.event_ndim

    def _has_fitting_shape(self) -> bool:
        if self.support_shape:
            return super()._has_fitting_shape()
        return fits(self.implied_shape, self.shape)

    def _check_value_shape(self, x: Expr) -> None:
        if self.support_shape is None and self.given_shape is None and x.ndim >= self.event_ndim:
            self = self.with_shape(np.broadcast_shapes(x.shape, self.implied_shape))
        event = self.shape[-self.event_ndim :]
        if x.shape[-self.event_ndim :] != event:
            raise ValueError(f"a value of shape {x.shape} does not end in {event}")

    @property
    def transform(self) -> Transform | None:
        return Continuous.transform.fget(self)  # type: ignore[attr-defined]

    @transform.setter
    def transform(self, transform: Any) -> None:
        if transform not in ("auto", ZeroSumTransform.name):
            raise ValueError("it keeps its own transform, without which no sum would stay at zero")

    def check_unobserved(self) -> None:
        if self.support_shape is None and self.given_shape is None:
            raise ValueError("give shape, dims or support_shape: how many values sum to zero?")

    def log_density(self, x: Expr, sigma: Expr) -> Expr:
        axes = tuple(range(-self.event_ndim, 0))
        free = math.prod(as_expr(x.shape[axis] - 1) for axis in axes)
        squares = pmath.sum(ops.square(x), axis=axes)
        return -0.5 * squares / ops.square(sigma) - free * (ops.log(sigma) + HALF_LOG_TWO_PI)

    def draw(self, rng: np.random.Generator, shape: Shape, sigma: np.ndarray) -> np.ndarray:
        x = rng.standard_normal(shape)
        for axis in range(-self.event_ndim, 0):
            x -= x.mean(axis, keepdims=True)
        return x * sigma[(..., *[None] * self.event_ndim)]

    def start(self, sigma: Expr) -> float:
        return 0.0

    def location_scale(self: Any) -> tuple:
        return "normal", 0.0, self.sigma[(..., *[None] * self.event_ndim)], 0.0
