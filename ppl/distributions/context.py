"""The thread-local stack of open models, and the collector of invalid-parameter errors."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any

_OPEN: ContextVar[tuple[Any, ...]] = ContextVar("open_models", default=())


def open_models() -> tuple[Any, ...]:
    """The open models, outermost first."""
    return _OPEN.get()


def push_model(model: Any) -> None:
    """Make `model` the current one."""
    _OPEN.set((*_OPEN.get(), model))


def pop_model() -> None:
    """Undo the latest `push_model`."""
    _OPEN.set(_OPEN.get()[:-1])


def current_model(model: Any = None) -> Any:
    """`model` if it is given, or else the innermost open one."""
    if model is not None:
        return model
    if not _OPEN.get():
        raise TypeError("no model is open: do this inside `with pm.Model():`, or pass `model=`")
    return _OPEN.get()[-1]


_FOUND: ContextVar[list[str] | None] = ContextVar("faults", default=None)


@contextmanager
def collected_faults() -> Iterator[list[str]]:
    """Within the block, `report_fault` adds to this list and does not raise."""
    found: list[str] = []
    token = _FOUND.set(found)
    try:
        yield found
    finally:
        _FOUND.reset(token)


def report_fault(message: str) -> None:
    if (found := _FOUND.get()) is None:
        raise ValueError(message)
    found.append(message)
