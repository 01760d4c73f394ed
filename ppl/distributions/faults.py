"""Invalid constant parameters: an error in a variable, but a density of zero in a `.dist`."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar

_FOUND: ContextVar[list[str] | None] = ContextVar("faults", default=None)


@contextmanager
def collected() -> Iterator[list[str]]:
    """Within the block, `report` adds to this list and does not raise."""
    found: list[str] = []
    token = _FOUND.set(found)
    try:
        yield found
    finally:
        _FOUND.reset(token)


def report(message: str) -> None:
    if (found := _FOUND.get()) is None:
        raise ValueError(message)
    found.append(message)
