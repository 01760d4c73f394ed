"""Draws of a variable whose transform leaves out part of its distribution's support."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

from ppl.distributions.drawing import Values
from ppl.distributions.transforms import Transform
from ppl.graph import Placeholder, Shape, evaluate_batch

MAX_ROUNDS = 10_000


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
