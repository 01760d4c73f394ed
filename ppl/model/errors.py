"""Errors of a model, and the sizes past which one is refused."""

import math
from collections.abc import Iterator
from contextlib import contextmanager

MAX_ELEMENTS = 100_000_000
"""In one variable or Deterministic, and in all free variables together."""

MAX_GRAPH_NODES = 200_000
"""Operations in a model's joint log-density."""

MAX_RESULT_BYTES = 32 * 2**30
"""In the result of one predictive or log-likelihood call."""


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


def check_result_size(what: str, draws: int, shapes: dict[str, tuple[int, ...]]) -> None:
    """Refuse `draws` values of each of these shapes if they would pass the limit."""
    needed = 8 * draws * sum(math.prod(shape) for shape in shapes.values())
    if needed > MAX_RESULT_BYTES:
        largest = max(shapes, key=lambda name: math.prod(shapes[name]))
        raise ValueError(
            f"{what} would take {needed / 2**30:,.0f} GiB, most of it for {draws:,} draws of "
            f"'{largest}' with shape {shapes[largest]}; the limit is "
            f"{MAX_RESULT_BYTES // 2**30} GiB. Use fewer draws or variables."
        )


@contextmanager
def naming(name: str, hint: str = "") -> Iterator[None]:
    """Put a variable's name in front of the errors that its distribution or graph raises."""
    try:
        yield
    except (ValueError, TypeError, IndexError) as error:
        message = str(error) if f"'{name}'" in str(error) else f"'{name}': {error}"
        kind = TypeError if isinstance(error, TypeError) else ValueError
        raise kind(f"{message.rstrip('.')}. {hint}".rstrip()) from error
