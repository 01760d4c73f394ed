"""Holding BLAS to one thread: its results change with its thread count.

Some libraries keep that setting for the process. Others keep it for each thread: Accelerate, MKL,
and OpenBLAS on OpenMP.
"""

from __future__ import annotations

import contextlib
import ctypes
import functools
import sys
from collections.abc import Iterator
from types import SimpleNamespace
from typing import Any

from ppl.common.locks import NO_FORK

_ACCELERATE = "/System/Library/Frameworks/Accelerate.framework/Accelerate"

_before: dict[str, tuple[Any, int | None]] = {}  # each library and its setting, by its path
_users = 0


@contextlib.contextmanager
def single_threaded_blas() -> Iterator[None]:
    """The earlier settings are restored when the last user leaves."""
    global _users
    with NO_FORK:  # the search for libraries holds the dynamic linker's lock
        for library in _libraries("scipy.linalg" in sys.modules):
            _before.setdefault(library.filepath, (library, library.get_num_threads()))
        _users += 1
    try:
        inherit_blas_limit()
        yield
    finally:
        with NO_FORK:
            _users -= 1
            while _before and not _users:
                _set_threads(*_before.popitem()[1])


def inherit_blas_limit() -> None:
    """Begin with this in a thread that works for a user of `single_threaded_blas`."""
    if _users:
        with NO_FORK:
            for library, _ in _before.values():
                _set_threads(library, 1)


def _set_threads(library: Any, count: int | None) -> None:
    # threadpoolctl may keep OpenBLAS for the thread that set it first, and ignore the others.
    free = getattr(library, "clear_controlling_thread", lambda force: None)
    if count is not None:
        free(force=True)
        library.set_num_threads(count)
        free(force=True)


@functools.cache
def _libraries(scipy_is_loaded: bool) -> list[Any]:
    """A scan takes milliseconds, and is repeated only once SciPy may have added its own BLAS."""
    from threadpoolctl import ThreadpoolController

    return [*ThreadpoolController().select(user_api="blas").lib_controllers, *_accelerate()]


def _accelerate() -> list[Any]:
    """Apple's BLAS, unknown to threadpoolctl. From macOS 15 it takes 1, or 0 for many threads."""
    if sys.platform == "darwin":
        with contextlib.suppress(OSError, AttributeError):
            apple = ctypes.CDLL(_ACCELERATE)
            calls = {"get_num_threads": apple.BLASGetThreading}
            calls["set_num_threads"] = apple.BLASSetThreading
            return [SimpleNamespace(filepath=_ACCELERATE, **calls)]
    return []
