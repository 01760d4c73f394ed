"""Users' Python code runs in one thread at a time: it may keep a work array, or change a model."""

from __future__ import annotations

import contextlib
import contextvars
import math
import os
import weakref
from collections.abc import Iterator
from typing import Any

from ppl.common.control_groups import core_quota
from ppl.common.locks import Lock

FEW_THREADS = 4

_held: contextvars.ContextVar[Turn | None] = contextvars.ContextVar("turn", default=None)
_turns: weakref.WeakValueDictionary[str, Turn] = weakref.WeakValueDictionary()


def thread_count(cores: int | None, calls_python: bool, wanted: float = math.inf) -> int:
    """The threads for one run. A user who gives `cores` vouches for the Python code in it."""
    if calls_python and (cores is None or _held.get() is not None):
        return 1
    return cores or usable_cores(wanted)


class Turn(Lock):
    """The lock that the tasks of one job hold for all but machine code.

    Copies that are unpickled in one process are the same lock.
    """

    def __init__(self, token: str | None = None) -> None:
        super().__init__()
        self._token = token or os.urandom(16).hex()
        if token is None:
            _turns[self._token] = self

    def __reduce__(self) -> tuple[Any, ...]:
        return _shared, (self._token,)

    @contextlib.contextmanager
    def offered(self) -> Iterator[None]:
        """In this block the holder lets `others_may_run` hand the turn on."""
        token = _held.set(self)
        try:
            yield
        finally:
            _held.reset(token)


def _shared(token: str) -> Turn:
    return _turns.setdefault(token, Turn(token))


@contextlib.contextmanager
def others_may_run(allowed: bool) -> Iterator[None]:
    """If `allowed`, let the job's other tasks run during this block."""
    turn = _held.get() if allowed else None
    token = _held.set(None)  # a run inside the user's code must not hand the turn on
    if turn is not None:
        turn.__exit__()
    try:
        yield
    finally:
        if turn is not None:
            turn.__enter__()
        _held.reset(token)


def usable_cores(wanted: float = math.inf) -> int:
    """The cores that this process may use, within a container's quota, up to `wanted`."""
    wanted = min(wanted, core_quota())
    if wanted <= FEW_THREADS:  # loky knows more of Windows, but importing it takes 40 ms
        allowed = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else None
        return int(min(wanted, allowed or os.cpu_count() or 1))
    from loky import cpu_count

    return int(min(wanted, cpu_count()))
