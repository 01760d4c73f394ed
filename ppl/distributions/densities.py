"""A distribution's `logp`, `logcdf` and `logsf`, masked outside its support."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any
from weakref import WeakValueDictionary

import numpy as np

from ppl.distributions.arguments import fits
from ppl.distributions.constraints import all_of, always
from ppl.distributions.drawing import Values
from ppl.distributions.parameters import Parametrised, components_in
from ppl.distributions.quantiles import by_bisection
from ppl.distributions.special import as_number, log1mexp
from ppl.graph import Expr, as_expr, is_random, ops, toposort

# Whether a log-density is of data or of a variable, which its graph alone cannot tell:
# `Normal(mu, 1)` at 5 and `Normal(5, 1)` at `mu` are one function, a likelihood and a prior.
_of_data: WeakValueDictionary[int, Expr] = WeakValueDictionary()
_of_variables: WeakValueDictionary[int, Expr] = WeakValueDictionary()


class WithDensity(Parametrised):
    """The part of `Distribution` that calls `log_density`, `log_cdf` and `log_sf`."""

    def logp(self, value: Any) -> Expr:
        """The log-density at `value`; -inf outside the support or for invalid parameters."""
        if self.log_density is None:
            raise NotImplementedError(f"{type(self).__name__} defines no log_density or logp")
        x = as_number(value)
        self._check_value_shape(x)
        return self._masked(self.log_density(x, **self._numbers()), x, self.support.holds(x))

    def has_atom_at(self, x: Expr) -> Expr:
        """Whether `logp(x)` is the logarithm of a probability, and not of a density."""
        if not self.discrete:
            return as_expr(False)
        # With random parameters the atoms must not move when a probability underflows.
        inside = self.support.holds(x)
        return inside if any(map(is_random, self.inputs)) else inside & (self.logp(x) > -math.inf)

    def edges(self) -> list[Expr]:
        """The ends of its support and of its components', where point masses may lie."""
        ends = [end for end in (self.support.lower, self.support.upper) if end is not None]
        inner = components_in(self) if self.has_point_masses else []
        return ends + [end for component in inner for end in component.edges()]

    def log_mass(self, value: Any) -> Expr:
        """log P(X = value)."""
        x = as_number(value)
        logp = self.logp(x)
        return logp if self.discrete else ops.where(self.has_atom_at(x), logp, -math.inf)

    def log_total_mass(self, rng: np.random.Generator, draws: int, values: Values) -> np.ndarray:
        """For each draw, the logarithm of the density's integral or of an unbiased estimate."""
        return np.zeros(draws)

    def logcdf(self, value: Any) -> Expr:
        """`log P(X <= value)`."""
        return self._log_tail(value, self.log_cdf, self.log_sf, below=-math.inf, above=0.0)

    def logsf(self, value: Any) -> Expr:
        """`log P(X > value)`, accurate far into the upper tail."""
        return self._log_tail(value, self.log_sf, self.log_cdf, below=0.0, above=-math.inf)

    def icdf(self, value: Any) -> Expr:
        """The least x with P(X <= x) >= `value`, as a float; NaN unless that is a probability."""
        q = as_number(value)
        self._check_value_shape(q)
        is_inside = (q > 0) & (q < 1)
        inside = ops.where(is_inside, q, 0.5)
        if self.quantile is not None:
            x = self.quantile(inside, **self._numbers())
        elif self.event_ndim or self.has_point_masses:
            raise NotImplementedError(f"this {type(self).__name__} has no icdf")
        else:
            x = by_bisection(self, inside)
        lower, upper = self.support.lower, self.support.upper
        x = ops.where(q == 0, -math.inf if lower is None else lower, x)
        x = ops.where(q == 1, math.inf if upper is None else upper, x)
        return ops.where(all_of(*self.conditions().values(), (q >= 0) & (q <= 1)), x, math.nan)

    def _log_tail(
        self, value: Any, tail: Callable | None, other: Callable | None, below: float, above: float
    ) -> Expr:
        x = as_number(value)
        self._check_value_shape(x)
        if self.discrete and x.dtype.kind == "f":
            x = ops.floor(x)
        numbers = self._numbers()
        if tail is not None:
            result = tail(x, **numbers)
        elif other is not None:
            result = log1mexp(other(x, **numbers))
        else:
            raise NotImplementedError(f"{type(self).__name__} has no logcdf")
        support = self.support
        lower = -math.inf if support.lower is None else support.lower
        upper = math.inf if support.upper is None else support.upper
        is_below = x < lower if self.discrete or self.has_point_masses else x <= lower
        for outside, limit in ((is_below, below), (x >= upper, above)):
            if not always(ops.logical_not(outside)):
                result = ops.where(outside, limit, result)
        return self._masked(result, x)

    def _check_value_shape(self, x: Expr) -> None:
        implied = self.implied_shape
        batch = len(implied) - self.event_ndim
        try:
            if x.shape[x.ndim - self.event_ndim :] != implied[batch:]:
                raise ValueError
            np.broadcast_shapes(x.shape[: x.ndim - self.event_ndim], implied[:batch])
        except ValueError:
            raise ValueError(
                f"a value of shape {x.shape} does not match {type(self).__name__} "
                f"with parameters of shape {implied}"
            ) from None

    def _masked(self, value: Any, x: Expr, *conditions: Expr) -> Expr:
        result = as_expr(value)
        if self.event_ndim == 0 and not fits(x.shape, result.shape):
            result = ops.fill(x, result)
        valid = all_of(*self.conditions().values(), *conditions)
        return noted(result if always(valid) else ops.guard(valid, result), x)


def noted(density: Expr, value: Expr) -> Expr:
    """`density`, which is remembered as that of `value`."""
    if density.inputs:  # equal constants are one node, so a -inf would mark every other
        (_of_variables if is_random(value) else _of_data)[density.serial] = density
    return density


def is_density_of_data(expression: Expr) -> bool:
    """Whether it is made of distributions' densities, and all of them are of given values."""
    densities = {
        x for x in toposort([expression]) if x.serial in _of_data or x.serial in _of_variables
    }
    outermost = [x for x in toposort([expression], stop=densities) if x in densities]
    return bool(outermost) and all(x.serial in _of_data for x in outermost)
