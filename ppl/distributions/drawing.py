"""Random draws outside a sampler: parameters' ancestors, and PyMC3's `random` protocol."""

from __future__ import annotations

import math
import threading
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any

import numpy as np

from ppl.distributions.arguments import as_shape, blamed_on, fits
from ppl.graph import Expr, Placeholder, Shape, as_expr, evaluate_batch, leaves

Array = np.ndarray
# For each leaf, its values along a leading axis of draws.
Values = Mapping[Expr, np.ndarray]

MAX_ORDERING_ROUNDS = 10_000
_GLOBAL_GENERATOR_LOCK = threading.RLock()


def generator(random_seed: Any) -> np.random.Generator:
    """A generator from a seed. With none it follows `np.random.seed`, as PyMC3's draws did."""
    if random_seed is None:
        random_seed = np.random.randint(2**32, size=4, dtype=np.uint32)
    return np.random.default_rng(random_seed)


def as_size(size: Any) -> Shape:
    """The leading axes that a `size` argument asks for."""
    return () if size is None else as_shape(size, "size")


def leaf_values(
    outputs: Sequence[Expr], point: Any, rng: np.random.Generator, draws: int
) -> dict[Expr, np.ndarray]:
    """Values of the variables under `outputs`: from `point` by name, or else drawn."""
    point = {getattr(key, "name", key): value for key, value in (point or {}).items()}
    values: dict[Expr, np.ndarray] = {}
    pending = _variables(outputs)
    while pending:
        variable = pending[-1]
        if variable in values:
            pending.pop()
        elif variable.name in point:
            value = np.asarray(point[variable.name], variable.dtype)
            if not fits(value.shape, variable.shape):
                raise ValueError(
                    f"point gives '{variable.name}' shape {value.shape}, not {variable.shape}"
                )
            values[variable] = np.broadcast_to(value, (draws, *variable.shape))
        elif (distribution := getattr(variable, "distribution", None)) is None:
            raise ValueError(f"point has no value for '{variable.name}'")
        elif parents := [v for v in _variables(distribution.inputs) if v not in values]:
            pending += parents
        else:
            with blamed_on(f"'{variable.name}'"):
                values[variable] = _value_of(variable, point, rng, draws, values)
    return values


def _value_of(
    variable: Any, point: dict, rng: np.random.Generator, draws: int, values: Values
) -> np.ndarray:
    """From its unconstrained value if the point has that, or else from its distribution."""
    transform = variable.distribution.transform
    name = transform and f"{variable.name}_{transform.name}__"
    if name not in point:
        return variable.distribution.draw_batch(rng, draws, values, variable.shape)
    return evaluated([transform.backward(as_expr(point[name]))], values, draws)[0]


def _variables(outputs: Sequence[Expr]) -> list[Placeholder]:
    return [leaf for leaf in leaves(outputs) if isinstance(leaf, Placeholder)]


def evaluated(outputs: Sequence[Expr], values: Values, draws: int) -> list[np.ndarray]:
    """The outputs in each draw, as arrays of their own."""
    return [np.array(value) for value in evaluate_batch(outputs, values, draws)]


def draw_until_ordered(draw: Callable[[], np.ndarray]) -> np.ndarray:
    """Draws that increase along the last axis, by rejection."""
    result = np.array(draw())
    for _ in range(MAX_ORDERING_ROUNDS):
        disordered = (np.diff(result, axis=-1) < 0).any(axis=-1)
        if not disordered.any():
            return result
        result[disordered] = draw()[disordered]
    raise ValueError("its distribution almost never gives values in increasing order")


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
    """Numbers for parameters, within a `random` method written in PyMC3's style.

    Variables that `point` lacks are drawn, and what depends on them gets `size` as its first
    axes.

    >>> mu, sigma = draw_values([self.mu, self.sigma], point=point, size=size)
    """
    outputs, leading = [as_expr(parameter) for parameter in params], as_size(size)
    count = math.prod(leading)
    values = leaf_values(outputs, point, generator(None), count)
    results = []
    for output, value in zip(outputs, evaluated(outputs, values, count), strict=True):
        is_drawn = any(variable.name not in (point or {}) for variable in _variables([output]))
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


def off_zero(x: np.ndarray) -> np.ndarray:
    """Positive draws, without the underflows to 0 that would be invalid as a scale."""
    return np.maximum(x, np.finfo(float).tiny)


def off_zero_and_one(x: np.ndarray) -> np.ndarray:
    """Draws of a proportion, without those that rounded to an end."""
    return np.minimum(off_zero(x), np.nextafter(1.0, 0.0))
