"""Locks that survive a fork, which copies a held lock but not the thread that would release it."""

from __future__ import annotations

import functools
import os
import sys
import threading
import weakref
from typing import Any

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


def _before_fork() -> None:
    NO_FORK.acquire()
    for lock in _foreign:
        lock.__enter__()
        _held.append(lock)


def _after_fork() -> None:
    while _held:
        _held.pop().__exit__(None, None, None)
    NO_FORK.release()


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
