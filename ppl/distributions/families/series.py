"""What time series share: a first axis of time, and a density that is a product of forecasts."""

from __future__ import annotations

import copy
import math
from collections.abc import Callable
from typing import Any, Self

import numpy as np

from ppl import math as pmath
from ppl.common.errors import naming
from ppl.distributions.arguments import Component, as_shape, fits
from ppl.distributions.base import Continuous, Distribution
from ppl.distributions.constraints import all_of, always, every
from ppl.distributions.context import current_model
from ppl.distributions.drawing import Array, Values
from ppl.distributions.families.components import as_prior_component, conditions_of
from ppl.distributions.families.normal import Normal
from ppl.distributions.families.uniform import Flat, HalfFlat
from ppl.distributions.time_axis import check_time_is_first
from ppl.graph import Expr, Placeholder, Shape, as_expr, evaluate_batch, ops


def first_values_from(init: Component) -> Distribution:
    """The argument `init`, checked. It is flat by default."""
    if init is None:
        return Flat.dist()
    init = as_prior_component("init", init)
    if init.discrete:
        raise ValueError(f"init must be continuous, but it is {type(init).__name__}")
    return init


class TimeSeries(Continuous):
    """An array whose first axis is time, and which is one event as a whole.

    Parameters broadcast against it. The first `order` values follow `init`. For the others, a
    subclass defines `log_forecasts(x, **params)`, the log-density of each given those before it,
    and `simulate(rng, draws, values)`, which gives that many series.
    """

    order: Any = 1
    step_ndim = 0  # the last axes of a value, which one step draws together
    init: Distribution | None = None
    origin: Expr | None = None  # the first observations, where a flat `init` starts its draws
    _has_later_keywords = False
    log_forecasts: Any
    simulate: Any

    def __new__(cls, name: Any = None, *args: Any, along: str | None = None, **kwargs: Any) -> Any:
        if isinstance(name, str):
            with naming(name, family=cls.__name__):
                coords = current_model(kwargs.get("model")).coords
                check_time_is_first(kwargs.get("dims"), coords, kwargs.get("observed"), along)
        return super().__new__(cls, name, *args, **kwargs)

    def __init__(
        self, *args: Any, init_dist: Component = None, steps: int | None = None, **kwargs: Any
    ) -> None:
        self._has_later_keywords = init_dist is not None or steps is not None
        if init_dist is not None:
            if kwargs.get("init") is not None:
                raise ValueError("give only one of init and init_dist")
            kwargs["init"] = init_dist
        if kwargs.get("size") is not None:
            raise TypeError("give shape, with time as its first axis, in place of size")
        super().__init__(*args, **kwargs)
        if steps is not None:
            self._take_steps(as_shape([steps], "steps")[0], kwargs.get("init") is None)
        if self.init is not None:
            self.has_point_masses = self.init.has_point_masses

    def _take_steps(self, steps: int, lacks_init: bool) -> None:
        """`steps` is later PyMC's, so it has that meaning: one series, with a proper start."""
        shape = (steps + max(self.order, 1), *self.step_shape())
        if math.prod(self._batch_shape()) > 1 or len(self.given_shape or ()) > len(shape):
            raise ValueError(
                "steps is a keyword of later PyMC, where time is the last axis and an array of "
                "parameters means several series. Here time is the first axis: give shape instead"
            )
        if self.given_shape not in (None, shape):
            raise ValueError(f"steps={steps} gives it shape {shape}, not {self.given_shape}")
        self.shape = shape
        if lacks_init and isinstance(self.init, Flat):
            self.init = Normal.dist(0.0, 10.0 if self.step_ndim else 100.0)

    def observing(self, data: Expr) -> Self:
        if data.ndim <= self.step_ndim:
            raise ValueError(f"its observed data have shape {data.shape}, with no axis of time")
        series = copy.copy(self)
        series._pad_parameters(data.shape)
        if self.unscored:
            series.origin = _first_values(pmath.floatX(data), self.order)
        return series

    @property
    def unscored(self) -> int:
        """How many first times the density takes as given, because `init` is flat."""
        return self.order if isinstance(self.init, Flat | HalfFlat) else 0

    # Shapes

    @property
    def event_ndim(self) -> int:
        return len(self.shape)

    def step_shape(self) -> Shape:
        """The lengths of the last `step_ndim` axes."""
        return ()

    @property
    def implied_shape(self) -> Shape:
        return (*(self._batch_shape() or (1,)), *self.step_shape())

    def event_shape(self) -> Shape:
        return self.shape

    def _has_fitting_shape(self) -> bool:
        shape = self.shape
        steps = shape[len(shape) - self.step_ndim :]
        return fits(self.implied_shape, shape) and steps == self.step_shape()

    def _check_shape(self) -> None:
        if self.given_shape is None:
            return
        shape, least = self.given_shape, max(self.order, 1)
        if len(shape) <= self.step_ndim:
            raise ValueError(f"its shape must start with an axis of time, but it is {shape}")
        if self._has_later_keywords and len(shape) > 1 + self.step_ndim:
            raise ValueError(
                "init_dist is a keyword of later PyMC, where time is the last axis, but here it is "
                "the first. For several series, put time first in the shape and write init"
            )
        if shape[0] < least:
            raise ValueError(f"its length, along the first axis, must be at least {least}")
        self._pad_parameters(shape)
        super()._check_shape()
        first = (self.order, *shape[1:])
        if self.init is not None and not fits(self.init.shape, first):
            raise ValueError(
                f"init has shape {self.init.shape}, but the first values have shape {first}"
            )

    def _varies_in_time(self, name: str, parameter: Expr, ndim: int) -> bool:
        own = parameter.ndim - self.domains[name].event_ndim
        return own == ndim - self.step_ndim and parameter.shape[0] > 1

    def _pad_parameters(self, shape: Shape) -> None:
        """Let parameters leave out the first times, at which they have no effect."""
        unused = max(self.order, 1)
        for name, value in self.params.items():
            if (
                self._varies_in_time(name, value, len(shape))
                and value.shape[0] + unused == shape[0]
            ):
                setattr(self, name, ops.concatenate(*[value[:1]] * unused, value, axis=0))

    def _fitted_to(self, x: Expr) -> Self:
        """A copy as long as `x`. With a declared shape, more axes of `x` are over events."""
        if self.given_shape is None:
            return self.with_shape(x.shape)
        if x.ndim < self.event_ndim:
            raise ValueError(
                f"a value of shape {x.shape} does not match {type(self).__name__} "
                f"of shape {self.shape}"
            )
        return self.with_shape(x.shape[x.ndim - self.event_ndim :])

    def during(self, x: Expr, start: int | None, stop: int | None) -> Expr:
        """A slice of a value along its axis of time."""
        return ops.slice_axis(x, x.ndim - self.event_ndim, start, stop)

    # Densities

    def conditions(self) -> dict[str, Expr]:
        conditions = super().conditions()
        if self.init is not None:
            conditions |= conditions_of("init", self.init)
        return {message: every(holds, holds.ndim) for message, holds in conditions.items()}

    def logp(self, value: Any) -> Expr:
        """The log-density of the whole series."""
        x = as_expr(value) if self.discrete else pmath.floatX(value)
        series = self._fitted_to(x)
        time = x.ndim - series.event_ndim
        first, *later = [_summed_from(part, time) for part in series._log_terms(x)]
        return series._guarded(sum(later, first), x)

    def pointwise_logp(self, value: Any) -> Expr:
        """The log-density of each time of `value`, given the earlier ones. These sum to `logp`."""
        x = as_expr(value) if self.discrete else pmath.floatX(value)
        series = self._fitted_to(x)
        time = x.ndim - series.event_ndim
        parts = series._log_terms(x)
        if series.order and parts[0].ndim == time:  # `init` ties the first times together
            parts[0] = parts[0][..., None] * np.eye(series.order)[-1]
        terms = ops.concatenate(*[_summed_from(part, time + 1) for part in parts], axis=time)
        return series._guarded(terms, x, per_time=True)

    def _log_terms(self, x: Expr) -> list[Expr]:
        """Of the first values, and of the rest."""
        parts = []
        if self.init is not None:
            parts.append(self.init.logp(self.during(x, None, self.order)))
        if self.shape[0] > self.order:
            parts.append(self.log_forecasts(x, **self.later_params()))
        return parts

    def later_params(self) -> dict[str, Expr]:
        """The parameters at the times after the first `order`."""
        params = self._numbers()
        for name, value in params.items():
            if self.order and self._varies_in_time(name, value, self.event_ndim):
                params[name] = value[self.order :]
        return params

    def _guarded(self, logp: Expr, x: Expr, per_time: bool = False) -> Expr:
        support = self.support
        supported = every(support.holds(x), self.event_ndim - support.event_ndim)
        valid = all_of(*self.conditions().values(), supported)
        return logp if always(valid) else ops.guard(valid[..., None] if per_time else valid, logp)

    # Sampling

    def start(self, **params: Expr) -> Any:
        """The series stays where `init` starts."""
        if self.init is None:
            return 0.0
        first = self.init.with_shape((self.order, *self.shape[1:])).initial_value()
        rest = ops.broadcast_to(first[-1], shape=self.shape)[self.order :]
        return ops.concatenate(first, rest, axis=0)

    def _draw_batch(
        self, rng: np.random.Generator, draws: int, values: Values, shape: Shape
    ) -> Array:
        time = max(len(shape) - self.event_ndim, 0)
        series, events = self.with_shape(shape[time:]), math.prod(shape[:time])
        conditions = series.conditions()
        holding = evaluate_batch(conditions.values(), values, draws)
        for message, holds in zip(conditions, holding, strict=True):
            if not np.all(holds):
                raise ValueError(f"{message}, but is not so in every draw")
        if events != 1:
            values = {leaf: value.repeat(events, axis=0) for leaf, value in values.items()}
        return series.simulate(rng, draws * events, values).reshape(draws, *shape)

    def draw_first(self, rng: np.random.Generator, draws: int, values: Values) -> Array:
        """The first `order` values of each draw."""
        shape = (self.order, *self.shape[1:])
        if self.origin is not None:
            (origin,) = evaluate_batch([ops.broadcast_to(self.origin, shape=shape)], values, draws)
            return origin
        if self.init is None or isinstance(self.init, Flat):
            return np.zeros((draws, *shape))
        return self.init.draw_batch(rng, draws, values, shape)


class DrivenByNoise(TimeSeries):
    """A series whose `respond(first, noise, **params)` makes its later values of normal noise."""

    respond: Any

    def simulate(self, rng: np.random.Generator, draws: int, values: Values) -> Array:
        start = self.draw_first(rng, draws, values)
        length, *rest = map(int, self.shape)
        if length == self.order:
            return np.array(start)
        first = Placeholder("first", start.shape[1:])
        noise = Placeholder("noise", (length - self.order, *rest))
        given = {**values, first: start, noise: rng.standard_normal((draws, *noise.shape))}
        (later,) = evaluate_batch([self.respond(first, noise, **self.later_params())], given, draws)
        return np.concatenate([start, later], axis=1)


def _first_values(data: Expr, count: int) -> Expr:
    """The first rows. A gap takes the first value that its column has, until a fit imputes it."""
    is_present = ops.logical_not(ops.isnan(data))
    is_first = ops.logical_and(is_present, pmath.cumsum(is_present + 0, axis=0) == 1)
    nearest = pmath.sum(ops.where(is_first, data, 0.0), axis=0)
    return ops.where(is_present[:count], data[:count], nearest)


def scan_rows(step: Callable[..., Any], initial: Any, sequence: Expr, *others: Expr) -> Expr:
    """`scan` of `step(row, *other_rows, *past)`, where an array of one row stands for all steps."""
    varying = [x for x in others if len(x) != 1]

    def with_rows(row: Expr, *arguments: Expr) -> Any:
        rest = iter(arguments)
        rows = [x[0] if len(x) == 1 else next(rest) for x in others]
        return step(row, *rows, *rest)

    return pmath.scan(with_rows, [sequence, *varying], [initial])


def _summed_from(x: Expr, axis: int) -> Expr:
    return pmath.sum(x, axis=tuple(range(axis, x.ndim)))
