"""Stochastic differential equations, by the Euler-Maruyama scheme."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from ppl import math as pmath
from ppl.distributions.arguments import Component, fits
from ppl.distributions.constraints import positive
from ppl.distributions.families.normal import Normal
from ppl.distributions.families.series import DrivenByNoise, first_values_from, scan_rows
from ppl.graph import Expr, Placeholder, as_expr, leaves, ops, substitute
from ppl.math.shapes import at_least

# With fewer steps, a parameter that is as long may well be a vector of coefficients.
_FEWEST_STEPS_TO_SLICE = 64


@dataclass(frozen=True, eq=False)
class _Equation:
    """The user's function, and the variables and data that it uses beside its arguments."""

    function: Callable[..., Any]
    closed_over: tuple[Expr, ...] | None = None

    def __call__(self, x: Expr, parameters: Sequence[Expr]) -> list[Expr]:
        result = self.function(x, *parameters)
        if not isinstance(result, tuple | list) or len(result) != 2:
            raise TypeError(f"sde_fn must return the drift and the diffusion, not {result!r}")
        return [as_expr(part) for part in result]


class EulerMaruyama(DrivenByNoise):
    """`dx = f dt + g dW` in steps of `dt`: `x[t] = Normal(x[t - 1] + f * dt, g * sqrt(dt))`.

    `sde_fn(x, *sde_pars)` returns the drift `f` and the diffusion `g` for an `x` whose first axis
    is time, each from the same row of `x`. `x[0]` follows `init`, which is flat by default;
    draws then start at 0, or at the first observation.

        def reverting(x, speed, level, sigma):
            return speed * (level - x), sigma

        pm.EulerMaruyama("rate", 1 / 252, reverting, (speed, level, sigma), observed=rates)
    """

    domains = {"dt": positive}
    equation: _Equation
    sde_pars: list[Expr]
    outer: list[Expr]  # what now stands for the expressions that the equation closes over

    @staticmethod
    def parametrise(
        dt: Any, sde_fn: Callable, sde_pars: Any = (), init: Component = None
    ) -> dict[str, Any]:
        if not callable(sde_fn):
            raise TypeError(f"sde_fn must be a function of x and the sde_pars, not {sde_fn!r}")
        if isinstance(sde_pars, Expr) and not sde_pars.ndim:
            raise TypeError(f"sde_pars must be a tuple: write ({sde_pars!r},)")
        return {
            "dt": dt,
            "equation": _Equation(sde_fn),
            "sde_pars": [as_expr(parameter) for parameter in sde_pars],
            "outer": [],
            "init": first_values_from(init),
        }

    def _check_shape(self) -> None:
        super()._check_shape()
        if self.equation.closed_over is None and self.given_shape and self.shape[0] > 1:
            x = Placeholder("x", (self.shape[0] - 1, *self.shape[1:]))
            stand_ins: list[Expr] = [Placeholder("p", p.shape, p.dtype) for p in self.sde_pars]
            own = {x, *stand_ins}
            self.outer = [leaf for leaf in leaves(self.equation(x, stand_ins)) if leaf not in own]
            self.equation = _Equation(self.equation.function, tuple(self.outer))

    def _coefficients(self, x: Expr, parameters: Sequence[Expr]) -> list[Expr]:
        present = dict(zip(self.equation.closed_over or (), self.outer, strict=True))
        return substitute(self.equation(x, parameters), present)

    def log_forecasts(self, x: Expr, dt: Expr) -> Expr:
        if x.ndim > self.event_ndim:  # the function takes one series, with time first
            return pmath.scan(lambda series: self.log_forecasts(series, dt), x)
        earlier = x[:-1]
        drift, diffusion = self._coefficients(earlier, self.sde_pars)
        for name, value in ("drift", drift), ("diffusion", diffusion):
            if not fits(value.shape, earlier.shape):
                raise ValueError(
                    f"sde_fn gave a {name} of shape {value.shape} for an x of shape {earlier.shape}"
                )
        return Normal.dist(earlier + drift * dt, diffusion * ops.sqrt(dt)).logp(x[1:])

    def respond(self, first: Expr, noise: Expr, dt: Expr) -> Expr:
        steps = len(noise)
        by_time = [
            p.ndim == noise.ndim and len(p) == steps >= _FEWEST_STEPS_TO_SLICE
            for p in self.sde_pars
        ]

        def step(shock: Expr, t: Expr, dt: Expr, last: Expr) -> Expr:
            pairs = zip(self.sde_pars, by_time, strict=True)
            now = [p[t][None] if varies else p for p, varies in pairs]
            rows = [at_least(part, noise.ndim) for part in self._coefficients(last[None], now)]
            drift, diffusion = [part[0] if len(part) == 1 else part[t] for part in rows]
            return last + drift * dt + diffusion * ops.sqrt(dt) * shock

        return scan_rows(step, first[0], noise, as_expr(np.arange(steps)), at_least(dt, noise.ndim))
