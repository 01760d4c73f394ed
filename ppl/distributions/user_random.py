"""PyMC3's `random(point, size)` protocol, in which users write their own draws."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any

import numpy as np

from ppl.common import seeds
from ppl.common.locks import Lock
from ppl.distributions.arguments import fits
from ppl.distributions.drawing import (
    Values,
    as_size,
    evaluated,
    leaf_values,
    variables_under,
)
from ppl.graph import Shape, as_expr

_GLOBAL_GENERATOR_LOCK = Lock()


def draw_by_point(
    random: Callable[..., Any], rng: np.random.Generator, draws: int, values: Values, shape: Shape
) -> np.ndarray:
    """Draws from a user's `random(point, size)`, which is called for each point in turn."""
    named = {leaf.name: value for leaf, value in values.items()}  # type: ignore[attr-defined]
    result = np.empty((draws, *shape))
    size = None
    with _seeded_globally(rng):
        for i in range(draws):
            point = {name: value[i] for name, value in named.items()}
            value = np.asarray(random(point=point, size=size))
            if i == 0 and value.size < math.prod(shape):
                # Broadcasting would repeat one draw, so ask for the axes that are missing.
                size = shape[: len(shape) - value.ndim]
                value = np.asarray(random(point=point, size=size))
            if np.squeeze(value).shape != np.squeeze(result[i]).shape:
                raise ValueError(f"its random() gave shape {value.shape}, not {shape}")
            result[i] = value.reshape(shape)
    return result


@contextmanager
def _seeded_globally(rng: np.random.Generator) -> Iterator[None]:
    """Users' functions draw from NumPy's global generator: seed it, and put it back after."""
    with _GLOBAL_GENERATOR_LOCK:
        state = np.random.get_state()
        np.random.seed(rng.integers(2**32, size=4, dtype=np.uint32))
        try:
            yield
        finally:
            np.random.set_state(state)


def draw_values(params: Sequence[Any], point: Any = None, size: Any = None) -> list[np.ndarray]:
    """Numbers for the expressions `params`, within a `random` method written in PyMC3's style.

    Variables that `point` lacks are drawn, and what depends on them gets `size` as its first
    axes.

    >>> mu, sigma = draw_values([self.mu, self.sigma], point=point, size=size)
    """
    outputs, leading = [as_expr(parameter) for parameter in params], as_size(size)
    count = math.prod(leading)
    values = leaf_values(outputs, point, seeds.generator(None), count)
    results = []
    for output, value in zip(outputs, evaluated(outputs, values, count), strict=True):
        is_drawn = any(variable.name not in (point or {}) for variable in variables_under([output]))
        results.append(value.reshape(leading + output.shape) if is_drawn else value[0])
    return results


def generate_samples(
    generator: Callable[..., Any],
    *args: Any,
    dist_shape: Any = (),
    size: Any = None,
    broadcast_shape: Any = (),
    not_broadcast_kwargs: Mapping[str, Any] | None = None,
    **kwargs: Any,
) -> np.ndarray:
    """Call a NumPy or SciPy sampler with the `size` that a `random` method must return.

    `generator` gets `args` and `kwargs`, lined up with that size, and `not_broadcast_kwargs` as
    they are. The result has the shape `size`, followed by that to which `dist_shape`,
    `broadcast_shape` and the arguments broadcast.

    >>> generate_samples(scipy.stats.norm.rvs, mu, sigma, dist_shape=self.shape, size=size)
    """
    leading, shape = as_size(size), as_size(dist_shape)

    def own_shape(value: Any) -> Shape:
        whole = np.shape(value)
        has_size = whole[: len(leading)] == leading and not fits(whole, shape)
        return whole[len(leading) :] if has_size else whole

    shapes = map(own_shape, (*args, *kwargs.values()))
    full = np.broadcast_shapes(shape, as_size(broadcast_shape), *shapes)

    def aligned(value: Any) -> Any:
        own = own_shape(value)
        if own == np.shape(value):
            return value
        return np.reshape(value, leading + (1,) * (len(full) - len(own)) + own)

    kwargs = {name: aligned(value) for name, value in kwargs.items()}
    kwargs |= not_broadcast_kwargs or {}
    return np.asarray(generator(*map(aligned, args), size=leading + full, **kwargs))
