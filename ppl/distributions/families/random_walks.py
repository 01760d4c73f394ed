"""Random walks: time series with independent increments."""

from __future__ import annotations

from typing import Any

import numpy as np

from ppl import math as pmath
from ppl.distributions.arguments import Component, fits, scale_from
from ppl.distributions.base import Distribution
from ppl.distributions.constraints import Interval, every, real, real_vector, whole
from ppl.distributions.drawing import Array, Values
from ppl.distributions.families.components import as_component, conditions_of
from ppl.distributions.families.multivariate_normal import MvNormal, MvStudentT
from ppl.distributions.families.normal import Normal
from ppl.distributions.families.series import TimeSeries, first_values_from
from ppl.distributions.transforms import Transform
from ppl.graph import Expr, Shape, as_expr, ops


class ParametricWalk(TimeSeries):
    """Each step has the distribution `step`, a class whose parameters are the walk's."""

    step: Any

    def step_shape(self) -> Shape:
        return self.step.dist(**self.params).event_shape() if self.step_ndim else ()

    def log_forecasts(self, x: Expr, **params: Expr) -> Expr:
        return self.step.log_density(self.during(x, 1, None) - self.during(x, None, -1), **params)

    def simulate(self, rng: np.random.Generator, draws: int, values: Values) -> Array:
        steps = self.step.dist(**self.params).draw_batch(rng, draws, values, self.shape)
        steps[:, :1] = self.draw_first(rng, draws, values)
        return np.cumsum(steps, axis=1, out=steps)


class GaussianRandomWalk(ParametricWalk):
    """`x[t] = x[t - 1] + Normal(mu, sigma)`, along the first axis. `tau` is a step's precision.

    `x[0]` follows the distribution `init`, which is flat by default; draws then start at 0, or
    at the first observation. `mu` and `sigma` broadcast against the walk, so they may differ
    between columns or times: `sigma[t]` is the scale of the step that ends at `t`.

    >>> pm.GaussianRandomWalk("log_volatility", sigma=step_size, shape=len(returns))
    """

    step = Normal
    domains = Normal.domains

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        if args and any(kwargs.get(key) is not None for key in ("init_dist", "steps")):
            raise TypeError("name its parameters: the first is tau here, and mu in later PyMC")
        super().__init__(*args, **kwargs)

    @staticmethod
    def parametrise(
        tau: Any = None, init: Component = None, sigma: Any = None, mu: Any = 0.0
    ) -> dict[str, Any]:
        sigma = scale_from(sigma=sigma, tau=tau)
        return {"mu": mu, "sigma": sigma, "init": first_values_from(init)}

    def location_scale(self: Any) -> tuple:
        return "series", self.mu, self.sigma, 1.0


class MvGaussianRandomWalk(ParametricWalk):
    """`x[t] = x[t - 1] + MvNormal(mu, cov)`, with shape (times, components).

    Give one of `cov`, `tau` and `chol` (with `lower`), as for `MvNormal`. `x[0]` follows `init`,
    as in `GaussianRandomWalk`.

    >>> pm.MvGaussianRandomWalk("factors", cov=[[1, 0.5], [0.5, 2]], shape=(100, 2))
    """

    step = MvNormal
    step_ndim = 1
    domains = MvNormal.domains

    @staticmethod
    def parametrise(
        mu: Any = 0.0,
        cov: Any = None,
        tau: Any = None,
        chol: Any = None,
        lower: bool = True,
        init: Component = None,
    ) -> dict[str, Any]:
        return MvNormal.parametrise(mu, cov, tau, chol, lower) | {"init": first_values_from(init)}


class MvStudentTRandomWalk(ParametricWalk):
    """`MvGaussianRandomWalk` with steps from `MvStudentT`, of `nu` degrees of freedom.

    A step has the location `mu`, and the scale matrix `cov`, or `tau` or `chol` (with `lower`) as
    for `MvStudentT`. `x[0]` follows `init`, which is flat by default.

    >>> pm.MvStudentTRandomWalk("factors", nu=4, chol=chol, shape=(100, 2))
    """

    step = MvStudentT
    step_ndim = 1
    domains = MvStudentT.domains

    @staticmethod
    def parametrise(
        nu: Any,
        mu: Any = 0.0,
        cov: Any = None,
        tau: Any = None,
        chol: Any = None,
        lower: bool = True,
        init: Component = None,
    ) -> dict[str, Any]:
        return {"nu": nu} | MvGaussianRandomWalk.parametrise(mu, cov, tau, chol, lower, init)


class _Increments(Transform):
    """The first value and the steps, each through the transform of its own support."""

    name = "increments"
    event_ndim = 1

    def __init__(self, first: Transform | None, later: Transform | None) -> None:
        self.parts = first, later

    def _each(self, method: str, x: Expr) -> list[Expr]:
        pairs = zip(self.parts, (x[:1], x[1:]), strict=True)
        absent = pmath.zeros_like if method == "jacobian_det" else as_expr
        return [absent(part) if t is None else getattr(t, method)(part) for t, part in pairs]

    def forward(self, x: Any) -> Expr:
        x = as_expr(x)
        return pmath.concatenate(self._each("forward", pmath.concatenate([x[:1], x[1:] - x[:-1]])))

    def backward(self, u: Any) -> Expr:
        return pmath.cumsum(pmath.concatenate(self._each("backward", as_expr(u))), axis=0)

    def jacobian_det(self, u: Any) -> Expr:
        return pmath.sum(pmath.concatenate(self._each("jacobian_det", as_expr(u))))


class RandomWalk(TimeSeries):
    """`x[t] = x[t - 1]` plus a draw of `innovation_dist`, from a draw of `init_dist`.

    Both are `.dist(...)`s, of numbers or of vectors. For several walks, put time first in `shape`
    and write `init=`.

    >>> pm.RandomWalk("level", pm.Normal.dist(0, 1), pm.StudentT.dist(4, sigma=0.1), steps=99)
    """

    innovation_dist: Distribution

    def __init__(
        self, init_dist: Component = None, innovation_dist: Component = None, **kwargs: Any
    ) -> None:
        super().__init__(init_dist=init_dist, innovation_dist=innovation_dist, **kwargs)

    @staticmethod
    def parametrise(*, innovation_dist: Component, init: Component = None) -> dict[str, Any]:
        step = as_component("innovation_dist", innovation_dist)
        init = as_component("init_dist", init)
        if step.discrete != init.discrete or step.has_point_masses:
            raise ValueError("init_dist and innovation_dist must both be continuous, or discrete")
        shared = {"step_ndim": step.event_ndim, "discrete": step.discrete}
        return {"innovation_dist": step, "init": init, **shared}

    @property
    def support(self) -> Any:
        """Bounded steps, as of a walk that only rises, are kept in bounds by a transform."""
        assert self.init is not None
        parts = self.init.support.transform(), self.innovation_dist.support.transform()
        if self.discrete or not any(parts):
            return whole if self.discrete else real
        return Interval(transform=_Increments(*parts))

    def step_shape(self) -> Shape:
        return self.innovation_dist.event_shape()

    def _batch_shape(self) -> Shape:
        shape = self.innovation_dist.shape
        batch = shape[: len(shape) - self.step_ndim]
        # Innovations that differ in time have one row fewer than the walk.
        is_timed = self.given_shape is not None and len(self.given_shape) == len(shape)
        return (batch[0] + 1, *batch[1:]) if is_timed and batch and batch[0] > 1 else batch

    def observing(self, data: Expr) -> Any:
        series = super().observing(data)
        return series if series.given_shape is not None else series.with_shape(data.shape)

    def _has_fitting_shape(self) -> bool:
        length, *rest = self.shape
        return fits(self.innovation_dist.shape, (length - 1, *rest))

    def conditions(self) -> dict[str, Expr]:
        own = conditions_of("innovation_dist", self.innovation_dist)
        return super().conditions() | {text: every(x, x.ndim) for text, x in own.items()}

    def log_forecasts(self, x: Expr) -> Expr:
        return self.innovation_dist.logp(self.during(x, 1, None) - self.during(x, None, -1))

    def start(self, **params: Expr) -> Any:
        level = super().start()
        if self.innovation_dist.support in (real, real_vector):
            return level
        steps = ops.broadcast_to(self.innovation_dist.initial_value(), shape=level[1:].shape)
        return pmath.cumsum(pmath.concatenate([level[:1], steps]), axis=0)

    def simulate(self, rng: np.random.Generator, draws: int, values: Values) -> Array:
        length, *rest = self.shape
        steps = self.innovation_dist.draw_batch(rng, draws, values, (length - 1, *rest))
        return np.concatenate([self.draw_first(rng, draws, values), steps], axis=1).cumsum(axis=1)
