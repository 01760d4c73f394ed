"""How the constants in a scan were folded, so that a forecast can redo it for later rows."""

from __future__ import annotations

import weakref
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any

from ppl.graph.expr import Expr

_is_recording: ContextVar[bool] = ContextVar("is_recording", default=False)
# By a constant's serial, a reference to it and the node that it was folded from.
_unfolded: dict[int, tuple[Any, Expr]] = {}


@contextmanager
def recording_folds() -> Iterator[None]:
    """A constant that is folded within keeps its inputs alive, which is why not all do."""
    token = _is_recording.set(True)
    try:
        yield
    finally:
        _is_recording.reset(token)


def note_fold(made: Expr, op: Any, inputs: tuple[Expr, ...], attrs: dict[str, Any]) -> None:
    serial, table = made.serial, _unfolded
    # Equal constants are one node, so an older one may be among its own ancestors.
    if _is_recording.get() and made.size > 1 and all(x.serial < serial for x in inputs):
        node = Expr(op, inputs, attrs, made.shape, made.dtype)
        table[serial] = weakref.ref(made, lambda _: table.pop(serial, None)), node


def unfolded(constant: Expr) -> Expr | None:
    """The operation on other constants that gave this one, if that was recorded."""
    found = _unfolded.get(constant.serial)
    return None if found is None else found[1]
