"""The models whose `with` blocks are open. Each thread has its own."""

from __future__ import annotations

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
