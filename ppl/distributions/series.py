"""What time series share: a first axis of time, and a density that is a product of forecasts."""

from __future__ import annotations

import copy
from typing import Any, Self

import numpy as np

from ppl import math as pmath
from ppl.distributions.arguments import fits
from ppl.distributions.base import Continuous, Distribution
from ppl.distributions.components import check_component, conditions_of
from ppl.distributions.constraints import all_of, always, every
from ppl.distributions.drawing import Array, Values
from ppl.distributions.flat import Flat
from ppl.graph import Expr, Shape, Shared, as_expr, constant_value, evaluate_batch, ops


def first_values_from(init: Any) -> Distribution:
    """The argument `init`, checked. It is flat by default."""
    if init is None:
        return Flat.dist()
    check_component("init", init)
    if init.discrete:
        raise ValueError(f"init must be continuous, but it is {type(init).__name__}")
    return init


class TimeSeries(Continuous):
    """An array whose first axis is time, and which is one event as a whole.

    Parameters broadcast against it. The first `order` values follow `init`. For the others, a
    subclass defines `log_forecasts(x, **params)`, the log-density of each given those before it,
    and `simulate(rng, first, shape, **params)`, which works on arrays with time first.
    """

    order: Any = 1
    step_ndim = 0  # the last axes of a value, which one step draws together
    init: Distribution | None = None
    origin: Expr | None = None  # the first observations, where a flat `init` starts its draws
    log_forecasts: Any
    simulate: Any

    def __new__(cls, name: Any = None, *args: Any, **kwargs: Any) -> Any:
        return super().__new__(cls, name, *args, _observed=kwargs.get("observed"), **kwargs)

    def __init__(self, *args: Any, _observed: Any = None, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        if _observed is None or not self.order:
            return
        data = as_expr(_observed)
        if data.ndim <= self.step_ndim:
            raise ValueError(f"its observed data have shape {data.shape}, with no axis of time")
        self._pad_parameters(data.shape)
        is_data = constant_value(data) is not None or isinstance(data, Shared)
        if isinstance(self.init, Flat) and is_data:
            first = data[: self.order]
            self.origin = ops.where(ops.isnan(first), 0.0, first)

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
        return own == ndim - self.step_ndim and parameter.shape[0] != 1

    def _pad_parameters(self, shape: Shape) -> None:
        """Let parameters leave out the first times, at which they have no effect."""
        for name, value in self.params.items():
            varies = self._varies_in_time(name, value, len(shape))
            if varies and self.order and 0 < value.shape[0] == shape[0] - self.order:
                setattr(self, name, ops.concatenate(*[value[:1]] * self.order, value, axis=0))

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
        x = pmath.floatX(value)
        series = self._fitted_to(x)
        time = x.ndim - series.event_ndim
        first, *later = [_summed_from(part, time) for part in series._log_terms(x)]
        return series._guarded(sum(later, first), x)

    def pointwise_logp(self, value: Any) -> Expr:
        """For each time, the log-density of its value given the earlier ones. They sum to `logp`."""
        x = pmath.floatX(value)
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
            params = {
                name: value[self.order :]
                if self._varies_in_time(name, value, self.event_ndim)
                else value
                for name, value in self._numbers().items()
            }
            parts.append(self.log_forecasts(x, **params))
        return parts

    def _guarded(self, logp: Expr, x: Expr, per_time: bool = False) -> Expr:
        valid = all_of(*self.conditions().values(), every(self.support.holds(x), self.event_ndim))
        return logp if always(valid) else ops.guard(valid[..., None] if per_time else valid, logp)

    # Sampling

    def start(self, **params: Expr) -> Any:
        """The series stays where `init` starts."""
        if self.init is None:
            return 0.0
        first = self.init.with_shape((self.order, *self.shape[1:])).initial_value()
        rest = ops.broadcast_to(first[-1], shape=self.shape)[self.order :]
        return ops.concatenate(first, rest, axis=0)

    def parameter_values(self, draws: int, values: Values, shape: Shape) -> dict[str, Array]:
        """Checked numbers for the parameters, each with time first and the draws second."""
        results = evaluate_batch(
            [*self.params.values(), *self.conditions().values()], values, draws
        )
        for message, valid in zip(self.conditions(), results[len(self.params) :], strict=True):
            if not np.all(valid):
                raise ValueError(f"{message}, but is not so in every draw")
        return {
            name: self.time_first(value, shape, self.domains[name].event_ndim - self.step_ndim)
            for name, value in zip(self.params, results, strict=False)
        }

    def time_first(self, batch: Array, shape: Shape, extra: int = 0) -> Array:
        """Draws of something that broadcasts to `shape` and `extra` more axes, with time first."""
        batch = batch[:1] if batch.strides[0] == 0 else batch
        padded = np.expand_dims(batch, tuple(range(1, 2 + len(shape) + extra - batch.ndim)))
        return np.moveaxis(padded, 1 + len(shape) - self.event_ndim, 0)

    def _draw_batch(
        self, rng: np.random.Generator, draws: int, values: Values, shape: Shape
    ) -> Array:
        time = max(len(shape) - self.event_ndim, 0)
        series = copy.copy(self)
        series.shape = shape[time:]
        series._check_shape()
        params = series.parameter_values(draws, values, shape)
        first_shape = (*shape[:time], self.order, *shape[time + 1 :])
        first = series.time_first(series._draw_first(rng, draws, values, first_shape), shape)
        whole = (shape[time], draws, *shape[:time], *shape[time + 1 :])
        first = np.broadcast_to(first, (self.order, *whole[1:]))
        return np.moveaxis(series.simulate(rng, first, whole, **params), 0, 1 + time)

    def _draw_first(
        self, rng: np.random.Generator, draws: int, values: Values, shape: Shape
    ) -> Array:
        if self.origin is not None:
            return evaluate_batch([self.origin], values, draws)[0]
        if self.init is None or isinstance(self.init, Flat):
            return np.zeros((1, *shape))
        return self.init.draw_batch(rng, draws, values, shape)


def at_every_time(parameter: Array, length: int) -> Array:
    """A parameter with time first, repeated if it does not vary."""
    return np.broadcast_to(parameter, (length, *parameter.shape[1:]))


def _summed_from(x: Expr, axis: int) -> Expr:
    return pmath.sum(x, axis=tuple(range(axis, x.ndim)))
