"""Random walks: time series with independent increments."""

from __future__ import annotations

from typing import Any

import numpy as np

from ppl.distributions.arguments import Component, scale_from
from ppl.distributions.drawing import Array, Values
from ppl.distributions.families.multivariate_normal import MvNormal, MvStudentT
from ppl.distributions.families.normal import Normal
from ppl.distributions.families.series import TimeSeries, first_values_from
from ppl.graph import Expr, Shape


class RandomWalk(TimeSeries):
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


class GaussianRandomWalk(RandomWalk):
    """`x[t] = x[t - 1] + Normal(mu, sigma)`, along the first axis. `tau` is a step's precision.

    `x[0]` follows the distribution `init`, which is flat by default; draws then start at 0, or
    at the first observation. `mu` and `sigma` broadcast against the walk, so they may differ
    between columns or times: `sigma[t]` is the scale of the step that ends at `t`.

    >>> pm.GaussianRandomWalk("log_volatility", sigma=step_size, shape=len(returns))
    """

    step = Normal
    domains = Normal.domains

    @staticmethod
    def parametrise(
        tau: Any = None, init: Component = None, sigma: Any = None, mu: Any = 0.0
    ) -> dict[str, Any]:
        sigma = scale_from(sigma=sigma, tau=tau)
        return {"mu": mu, "sigma": sigma, "init": first_values_from(init)}

    def location_scale(self: Any) -> tuple:
        return "series", self.mu, self.sigma, 1.0


class MvGaussianRandomWalk(RandomWalk):
    """`x[t] = x[t - 1] + MvNormal(mu, cov)`, with shape (times, components).

    Give one of `cov`, `tau` and `chol`, as for `MvNormal`. `x[0]` follows `init`, as in
    `GaussianRandomWalk`.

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


class MvStudentTRandomWalk(RandomWalk):
    """`MvGaussianRandomWalk` with steps from `MvStudentT`, of `nu` degrees of freedom.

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
