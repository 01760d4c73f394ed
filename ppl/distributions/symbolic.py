"""Within the `dist` function of a `CustomDist`, `.dist(...)` gives a draw to compute with."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any

from ppl.graph import Placeholder

_IS_SYMBOLIC: ContextVar[bool] = ContextVar("symbolic_draws", default=False)


class Draw(Placeholder):
    """A value of `distribution`, in no model."""

    def __init__(self, distribution: Any) -> None:
        super().__init__(type(distribution).__name__, distribution.shape, distribution.dtype)
        self.distribution = distribution


@contextmanager
def symbolic_draws(is_on: bool = True) -> Iterator[None]:
    token = _IS_SYMBOLIC.set(is_on)
    try:
        yield
    finally:
        _IS_SYMBOLIC.reset(token)


def are_draws_symbolic() -> bool:
    return _IS_SYMBOLIC.get()


def as_draw(make: Callable[..., Any], args: tuple, kwargs: dict[str, Any]) -> Draw:
    """`make(...)` as a leaf. Draws that it refuses as parameters are its components."""
    with symbolic_draws(False):
        try:
            return Draw(make(*args, **kwargs))
        except TypeError:
            return Draw(make(*_unwrapped(args), **{k: _unwrapped(x) for k, x in kwargs.items()}))


def _unwrapped(value: Any) -> Any:
    if isinstance(value, list | tuple):
        return type(value)(map(_unwrapped, value))
    return value.distribution if isinstance(value, Draw) else value
