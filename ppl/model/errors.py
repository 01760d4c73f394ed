"""Errors of a model, and the sizes past which one is refused."""

import math

MAX_ELEMENTS = 100_000_000
"""In one variable or Deterministic, and in all free variables together."""

MAX_GRAPH_NODES = 200_000
"""Operations in a model's joint log-density."""


class SamplingError(ValueError, RuntimeError):
    """Inference cannot start or go on; the message names the variable and the cause.

    >>> with pm.Model():
    ...     pm.HalfNormal("h")
    ...     pm.sample(start={"h": -3})  # SamplingError
    """


def check_elements(name: str, shape: tuple[int, ...]) -> None:
    if math.prod(shape) > MAX_ELEMENTS:
        raise ValueError(
            f"'{name}' has shape {shape}, which is {math.prod(shape):,} elements; "
            f"the limit for one variable is {MAX_ELEMENTS:,}."
        )
