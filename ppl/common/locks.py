"""Locks that survive a fork, which copies a held lock but not the thread that would release it."""

from __future__ import annotations

import _imp
import functools
import os
import sys
import threading
import time
import weakref
from types import FrameType
from typing import Any

_LONGEST_IMPORT_SECONDS = 20.0

_locks: weakref.WeakSet[Lock] = weakref.WeakSet()


class Lock:
    """A re-entrant lock that a forked process finds free, unless the forking thread held it."""

    def __init__(self) -> None:
        self._lock = threading.RLock()
        _locks.add(self)

    def __enter__(self) -> None:
        self._lock.acquire()

    def __exit__(self, *error: object) -> None:
        self._lock.release()

    def _renew(self) -> None:
        if self._lock.acquire(blocking=False):
            self._lock.release()
        else:
            self._lock = threading.RLock()


# A fork waits for this lock. Hold it around native code that must not be copied half done.
NO_FORK = threading.RLock()
_foreign: list[Any] = []
_held: list[Any] = []


def hold_during_forks(lock: Any) -> None:
    """Let forks wait for another library's lock too. Its holders must never wait for `NO_FORK`."""
    with NO_FORK:
        if lock not in _foreign:
            _foreign.append(lock)


def _imports_for_ppl(frame: FrameType | None) -> bool:
    """Whether a thread is in the middle of an import that ppl began."""
    is_importing = False
    while frame is not None:
        module = str(frame.f_globals.get("__name__"))
        if is_importing and module.partition(".")[0] in ("ppl", "lazy_loader"):
            return True
        is_importing |= module in ("importlib._bootstrap", "_frozen_importlib")
        frame = frame.f_back
    return False


def _hold_imports() -> None:
    """ppl imports on first use, and a module that is forked half imported stays locked."""
    deadline, own = time.monotonic() + _LONGEST_IMPORT_SECONDS, threading.get_ident()
    while True:
        _imp.acquire_lock()
        frames = (frame for thread, frame in sys._current_frames().items() if thread != own)
        if not any(map(_imports_for_ppl, frames)) or time.monotonic() > deadline:
            return
        _imp.release_lock()
        time.sleep(0.005)


def _before_fork() -> None:
    NO_FORK.acquire()
    for lock in _foreign:
        lock.__enter__()
        _held.append(lock)
    _hold_imports()


def _after_fork() -> None:
    while _held:
        _held.pop().__exit__(None, None, None)
    NO_FORK.release()
    _imp.release_lock()


def _in_child() -> None:
    _after_fork()
    for lock in _locks:
        lock._renew()
    if sys.version_info < (3, 12):
        _renew_cached_properties()


def _renew_cached_properties() -> None:
    """Before Python 3.12, each has one lock for all instances, held while a value is computed."""
    modules = [module for name, module in list(sys.modules.items()) if name.startswith("ppl.")]
    members = (x for module in modules for x in getattr(module, "__dict__", {}).values())
    for owner in {x for x in members if isinstance(x, type)}:
        for attribute in vars(owner).values():
            if isinstance(attribute, functools.cached_property):
                vars(attribute)["lock"] = threading.RLock()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(before=_before_fork, after_in_parent=_after_fork, after_in_child=_in_child)
