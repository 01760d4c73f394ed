"""Series whose mean or variance is linear in their past."""

from __future__ import annotations

from typing import Any

from ppl import math as pmath
from ppl.distributions.arguments import Component, scale_from
from ppl.distributions.constraints import (
    Interval,
    checked,
    nonnegative,
    positive,
    real,
    real_vector,
)
from ppl.distributions.families.normal import Normal
from ppl.distributions.families.random_walks import ParametricWalk
from ppl.distributions.families.series import DrivenByNoise, first_values_from, scan_rows
from ppl.distributions.special import HALF_LOG_TWO_PI
from ppl.graph import Expr, ops
from ppl.math.shapes import at_least

_STATIONARY = Interval(-1.0, 1.0, open_below=True, open_above=True)


class AR(DrivenByNoise):
    """`x[t] = rho[0] * x[t - 1] + ... + rho[p - 1] * x[t - p] + Normal(0, sigma)`.

    Time is the first axis, and so are the lags of `rho`. With `constant=True`, `rho[0]` is an
    intercept and the lags follow it. `tau` is the precision of the noise. The first `p` values
    follow `init`, which is flat by default; draws then start at 0, or at the first observations.

    `ar_order`, if given, must be the number of lags.

    >>> pm.AR("y", rho=[intercept, slope], sigma=noise, constant=True, observed=y)
    """

    domains = {"rho": real_vector, "sigma": positive}  # held with the lags last
    constant: bool

    @staticmethod
    def parametrise(
        rho: Any,
        sigma: Any = None,
        tau: Any = None,
        constant: bool = False,
        init: Component = None,
        *,
        ar_order: int | None = None,
    ) -> dict[str, Any]:
        rho = at_least(checked("rho", rho, real), 1)
        order = len(rho) - bool(constant)
        if order < 1:
            after = " after the constant" if constant else ""
            raise ValueError(f"rho needs at least one lag{after}, but has shape {rho.shape}")
        if ar_order not in (None, order):
            raise ValueError(f"ar_order is {ar_order}, but rho has {order} lags on its first axis")
        return {
            "rho": pmath.moveaxis(rho, 0, -1) if rho.ndim > 1 else rho,
            "sigma": scale_from(sigma=sigma, tau=tau),
            "constant": bool(constant),
            "order": order,
            "init": first_values_from(init),
        }

    def _mean(self, rho: Expr, past: list[Expr]) -> Expr:
        """`past` has the latest value first."""
        terms = [rho[..., self.constant + lag] * value for lag, value in enumerate(past)]
        return sum(terms, rho[..., 0]) if self.constant else sum(terms[1:], terms[0])

    def log_forecasts(self, x: Expr, rho: Expr, sigma: Expr) -> Expr:
        past = [self.during(x, self.order - lag, -lag) for lag in range(1, self.order + 1)]
        return Normal.log_density(self.during(x, self.order, None), self._mean(rho, past), sigma)

    def respond(self, first: Expr, noise: Expr, rho: Expr, sigma: Expr) -> Expr:
        def step(shock: Expr, rho: Expr, *past: Expr) -> Expr:
            return self._mean(rho, list(past)) + shock

        taps = list(range(-1, -self.order - 1, -1))
        initial = {"initial": first if self.order > 1 else first[0], "taps": taps}
        return scan_rows(step, initial, sigma * noise, at_least(rho, noise.ndim + 1))

    def location_scale(self: Any) -> tuple | None:
        constant = self.rho[..., 0] if self.constant else 0.0
        return None if self.order > 1 else ("series", constant, self.sigma, self.rho[..., -1])


class AR1(DrivenByNoise):
    """`x[t] = k * x[t - 1] + Normal(0, tau=tau_e)`, with `x[0]` from its stationary distribution.

    Time is the first axis, and `k` lies strictly between -1 and 1.

    >>> pm.AR1("errors", k=persistence, tau_e=precision, shape=100)
    """

    domains = {"k": _STATIONARY, "tau_e": positive}

    @staticmethod
    def parametrise(k: Any, tau_e: Any) -> dict[str, Any]:
        k, tau_e = checked("k", k, _STATIONARY), checked("tau_e", tau_e, positive)
        init = Normal.dist(0.0, tau=tau_e * (1.0 - k) * (1.0 + k))
        return {"k": k, "tau_e": tau_e, "init": init}

    def log_forecasts(self, x: Expr, k: Expr, tau_e: Expr) -> Expr:
        mean = k * self.during(x, None, -1)
        return Normal.log_density(self.during(x, 1, None), mean, tau_e**-0.5)

    def respond(self, first: Expr, noise: Expr, k: Expr, tau_e: Expr) -> Expr:
        return _linear_recurrence(first[0], noise * tau_e**-0.5, at_least(k, noise.ndim))

    def location_scale(self: Any) -> tuple:
        return "series", 0.0, self.tau_e**-0.5, self.k


class GARCH11(DrivenByNoise):
    """`x[t] = Normal(0, vol[t])` along the first axis, with a volatility that follows the series.

    `vol[t]**2 = omega + alpha_1 * x[t - 1]**2 + beta_1 * vol[t - 1]**2`, and `vol[0]` is
    `initial_vol`. The variance has a finite long-run mean only if `alpha_1 + beta_1 < 1`, which
    is left to the priors.

    >>> pm.GARCH11("r", omega, alpha_1, beta_1, initial_vol=returns.std(), observed=returns)
    """

    domains = {
        "omega": nonnegative,
        "alpha_1": nonnegative,
        "beta_1": nonnegative,
        "initial_vol": positive,
    }

    @staticmethod
    def parametrise(omega: Any, alpha_1: Any, beta_1: Any, initial_vol: Any) -> dict[str, Any]:
        initial_vol = checked("initial_vol", initial_vol, positive)
        return {
            "omega": omega,
            "alpha_1": alpha_1,
            "beta_1": beta_1,
            "initial_vol": initial_vol,
            "init": Normal.dist(0.0, initial_vol),
        }

    @staticmethod
    def relations(omega: Expr, beta_1: Expr, **others: Expr) -> dict[str, Expr]:
        return {"omega and beta_1 must not both be 0": omega + beta_1 > 0}

    def get_volatility(self, x: Any) -> Expr:
        """`vol` at each time, given the series `x`: for a `Deterministic`."""
        x = pmath.floatX(x)
        series = self._fitted_to(x)
        params = series.later_params()
        first = ops.fill(series.during(x, None, 1), pmath.floatX(params["initial_vol"]))
        later = ops.sqrt(series._later_variances(x, **params))
        return ops.concatenate(first, later, axis=x.ndim - series.event_ndim)

    def _later_variances(
        self, x: Expr, omega: Expr, alpha_1: Expr, beta_1: Expr, initial_vol: Expr
    ) -> Expr:
        time = x.ndim - self.event_ndim
        first = ops.fill(self.during(x, None, 1), ops.square(pmath.floatX(initial_vol)))
        news = omega + alpha_1 * ops.square(self.during(x, None, -1))
        first, news = pmath.moveaxis(first, time, 0), pmath.moveaxis(news, time, 0)
        variances = _linear_recurrence(first[0], news, at_least(beta_1, self.event_ndim))
        return pmath.moveaxis(variances, 0, time)

    def log_forecasts(self, x: Expr, **params: Expr) -> Expr:
        variances = self._later_variances(x, **params)
        squares = ops.square(self.during(x, 1, None))
        return -0.5 * (squares / variances + ops.log(variances)) - HALF_LOG_TWO_PI

    def respond(
        self, first: Expr, noise: Expr, omega: Expr, alpha_1: Expr, beta_1: Expr, initial_vol: Expr
    ) -> Expr:
        earlier_noise = ops.concatenate(first / initial_vol, noise[:-1], axis=0)
        start = ops.fill(first, ops.square(pmath.floatX(initial_vol)))[0]
        persistence = alpha_1 * ops.square(earlier_noise) + beta_1
        return ops.sqrt(_linear_recurrence(start, ops.fill(noise, omega), persistence)) * noise


def _linear_recurrence(first: Expr, added: Expr, factor: Expr) -> Expr:
    """`y[t] = added[t] + factor[t] * y[t - 1]`."""
    return scan_rows(lambda added, factor, last: added + factor * last, first, added, factor)


def can_continue(distribution: Any, times: int) -> bool:
    """Whether `continued` serves this distribution, from so many known times."""
    return isinstance(distribution, ParametricWalk | AR | AR1) and times >= distribution.order


def continued(series: Any, drawn: Expr, known: Expr, times: int) -> Expr:
    """The first `times` of `known`, and then the path that the noise in `drawn` gives from there.

    These series are linear, so another past shifts a path by the response to the difference.
    """
    past, later = slice(times - series.order, times), drawn[times:]
    if isinstance(series, ParametricWalk):
        shift = known[past] - drawn[past]
    else:
        params, silence = series.later_params(), ops.fill(later, 0.0)
        for name, value in series.params.items():
            if series._varies_in_time(name, value, series.event_ndim):
                params[name] = value[times:]
        paths = [series.respond(x[past], silence, **params) for x in (known, drawn)]
        shift = paths[0] - paths[1]
    return ops.concatenate(known[:times], later + shift, axis=0)
