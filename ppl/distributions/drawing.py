"""Random draws outside a sampler: values for the parameters' ancestors."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from ppl.distributions.arguments import as_shape, fits
from ppl.distributions.transforms import Transform
from ppl.graph import Expr, Placeholder, Shape, evaluate_batch, leaves

Array = np.ndarray
# For each leaf, its values along a leading axis of draws.
Values = Mapping[Expr, np.ndarray]

MAX_ROUNDS = 10_000


def as_size(size: Any) -> Shape:
    """The leading axes that a `size` argument asks for."""
    return () if size is None else as_shape(size, "size")


def leaf_values(
    outputs: Sequence[Expr], point: Any, rng: np.random.Generator, draws: int
) -> dict[Expr, np.ndarray]:
    """Values of the variables under `outputs`: from `point` by name, or else drawn."""
    if point is not None and not hasattr(point, "items"):
        raise TypeError(f"point must be a dict of values, not {point!r}; a count goes in size=")
    point = {getattr(key, "name", key): value for key, value in (point or {}).items()}
    values: dict[Expr, np.ndarray] = {}
    unknown: dict[Any, list[Placeholder]] = {}
    for variable in variables_under(outputs):
        if variable.name in point:
            value = np.asarray(point[variable.name], variable.dtype)
            if not fits(value.shape, variable.shape):
                raise ValueError(
                    f"point gives '{variable.name}' shape {value.shape}, not {variable.shape}"
                )
            values[variable] = np.broadcast_to(value, (draws, *variable.shape))
        elif (model := model_of(variable)) is None:
            raise ValueError(f"point has no value for '{variable.name}'")
        else:
            unknown.setdefault(model, []).append(variable)
    for model, variables in unknown.items():
        values.update(zip(variables, model.simulate(variables, point, rng, draws), strict=True))
    return values


def name_in_point(parameter: Expr, number: int) -> str:
    """What a user's `random` method finds a distribution's input under. No two may be alike."""
    return getattr(parameter, "name", f"unnamed parameter {number}")


def model_of(variable: Placeholder) -> Any:
    """The outermost model that declares a leaf, and so can draw it; None for a mere input."""
    return getattr(getattr(variable, "model", None), "root", None)


def variables_under(outputs: Sequence[Expr]) -> list[Placeholder]:
    return [leaf for leaf in leaves(outputs) if isinstance(leaf, Placeholder)]


def evaluated(outputs: Sequence[Expr], values: Values, draws: int) -> list[np.ndarray]:
    """The outputs in each draw, as arrays of their own."""
    return [np.array(value) for value in evaluate_batch(outputs, values, draws)]


def log_gamma_draws(rng: np.random.Generator, shape: Shape, a: np.ndarray) -> np.ndarray:
    """As Gamma(a + 1) U ** (1 / a): for small `a`, plain draws can underflow."""
    return np.log(rng.standard_gamma(a + 1.0, shape)) - rng.standard_exponential(shape) / a


def off_zero(x: np.ndarray) -> np.ndarray:
    """Positive draws, without the underflows to 0 that would be invalid as a scale."""
    return np.maximum(x, np.finfo(float).tiny)


def off_zero_and_one(x: np.ndarray) -> np.ndarray:
    """Draws of a proportion, without those that rounded to an end."""
    return np.minimum(off_zero(x), np.nextafter(1.0, 0.0))


def draw_within(
    transform: Transform, draw: Callable[[], np.ndarray], values: Values, shape: Shape
) -> np.ndarray:
    """The results of `draw`, given that `transform` reaches them, by rejection."""
    x = Placeholder("x", shape)
    reached = transform.reaches(x)
    result = np.array(draw())
    for _ in range(MAX_ROUNDS):
        (inside,) = evaluate_batch([reached], {**values, x: result}, len(result))
        if inside.all():
            return result
        result[~inside] = draw()[~inside]
    wanted = "in increasing order" if transform.sorts else f"that its {transform.name} transform"
    raise ValueError(
        f"its distribution almost never gives values {wanted}"
        + (
            "; give all its elements the same parameters, or means that lie further apart"
            if transform.sorts
            else " can reach"
        )
    )
