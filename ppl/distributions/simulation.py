"""A distribution's random draws."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from ppl.common.errors import naming
from ppl.common.memory import check_result_size
from ppl.common.seeds import RandomSeed, generator
from ppl.distributions import drawing
from ppl.distributions.drawing import Values, draw_within
from ppl.distributions.parameters import Parametrised, components_in
from ppl.distributions.transforms import Transform
from ppl.distributions.user_random import draw_by_point
from ppl.graph import Expr, Shape, compact, constant_value, evaluate_batch


class WithDraws(Parametrised):
    """The part of `Distribution` that calls `draw`."""

    def random(
        self, point: Any = None, size: Any = None, random_seed: RandomSeed = None
    ) -> np.ndarray:
        """Draws, of shape `size + shape`.

        Random parameters take their values from `point`, a dict by name, or else are drawn too.
        Without a `random_seed`, draws follow `np.random.seed`.
        """
        rng, leading = generator(random_seed), drawing.as_size(size)
        with naming(None, family=type(self).__name__):
            self.check_constants()
            count = math.prod(leading)
            check_result_size("The draws", count, {type(self).__name__: self.shape})
            values = drawing.leaf_values(self.inputs, point, rng, count)
            draws = self._draw_declared(rng, count, values, self.shape)
        return draws.reshape(leading + self.shape)[()]

    def draw_batch(
        self, rng: np.random.Generator, draws: int, values: Values, shape: Shape | None = None
    ) -> np.ndarray:
        """One draw for each of `draws` settings of the leaves in `values`, along a first axis."""
        shape = self.shape if shape is None else tuple(shape)
        if type(self).random is not WithDraws.random:
            random = self.with_shape(shape).random
            return draw_by_point(random, rng, draws, values, shape).astype(self.dtype)
        return self._draw_declared(rng, draws, values, shape)

    def _draw_declared(
        self, rng: np.random.Generator, draws: int, values: Values, shape: Shape
    ) -> np.ndarray:
        def draw() -> np.ndarray:
            with np.errstate(all="ignore"):
                return np.asarray(self._draw_batch(rng, draws, values, shape))

        transform = self._transform
        if not isinstance(transform, Transform):
            return draw().astype(self.dtype, copy=False)
        if _dimension(transform, shape) < _dimension(self.support.transform(), shape):
            raise ValueError(
                f"its {transform.name} transform ties its elements together, and "
                f"{type(self).__name__} cannot be drawn from under that condition"
            )
        if transform.sorts and self.is_exchangeable():
            return draw_within(transform, lambda: np.sort(draw(), axis=-1), values, shape)
        return draw_within(transform, draw, values, shape)

    def is_exchangeable(self) -> bool:
        """Whether the elements along the last axis are independent, with one distribution."""
        if self.event_ndim or self.implied_shape[-1:] in ((), (1,)):
            return not self.event_ndim
        has_components = any(components_in(self))
        return not has_components and all(map(_is_level, self.inputs))

    def _draw_batch(
        self, rng: np.random.Generator, draws: int, values: Values, shape: Shape
    ) -> np.ndarray:
        if self.draw is None:
            raise ValueError(
                f"{type(self).__name__} has no way to make random draws. To simulate, use a "
                "proper distribution that has a `draw` or `random` method"
            )
        return self.draw(rng, (draws, *shape), **self.parameter_values(draws, values, shape))

    def parameter_values(self, draws: int, values: Values, shape: Shape) -> dict[str, np.ndarray]:
        """Checked numbers for the parameters, with axes that line up with `(draws, *shape)`."""
        params, conditions = self.params, self.conditions()
        results = evaluate_batch([*params.values(), *conditions.values()], values, draws)
        for name, value in zip(params, results, strict=False):
            if value.dtype.kind == "f" and np.isnan(compact(value)).any():
                raise ValueError(
                    f"its parameter {name} is NaN in some draws; look for missing values in the "
                    "data, or for a log or square root of a negative number"
                )
        for message, valid in zip(conditions, results[len(params) :], strict=True):
            if not np.all(valid):
                raise ValueError(f"{message}, but is not so in every draw")
        aligned = {}
        for (name, parameter), value in zip(params.items(), results, strict=False):
            ndim = len(shape) - self.event_ndim + self.domains[name].event_ndim
            value = value[:1] if value.strides[0] == 0 else value
            value = np.asarray(value, np.int64 if value.dtype.kind == "b" else None)
            aligned[name] = np.expand_dims(value, tuple(range(1, 1 + ndim - parameter.ndim)))
        return aligned


def _dimension(transform: Transform | None, shape: Shape) -> int:
    return math.prod(shape if transform is None else transform.transformed_shape(shape))


def _is_level(parameter: Expr) -> bool:
    """Whether a parameter is known to be the same all along its last axis."""
    if parameter.shape[-1:] in ((), (1,)):
        return True
    value = constant_value(parameter)
    return value is not None and bool((value == value[..., :1]).all())
