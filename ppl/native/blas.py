"""Holding BLAS to one thread: its results change with its thread count."""

from __future__ import annotations

import contextlib
import functools
import sys
from collections.abc import Iterator
from typing import Any

from ppl.common.locks import NO_FORK

_limits = contextlib.ExitStack()
_users = 0


@contextlib.contextmanager
def single_threaded_blas() -> Iterator[None]:
    """The setting belongs to the process, so it is restored when the last user leaves."""
    global _users
    with NO_FORK:  # the search for libraries holds the dynamic linker's lock
        _limits.enter_context(_libraries("scipy.linalg" in sys.modules).limit(limits=1))
        _users += 1
    try:
        yield
    finally:
        with NO_FORK:
            _users -= 1
            if not _users:
                _limits.close()


@functools.cache
def _libraries(scipy_is_loaded: bool) -> Any:
    """A scan takes milliseconds, and is repeated only once SciPy may have added its own BLAS."""
    from threadpoolctl import ThreadpoolController

    return ThreadpoolController().select(user_api="blas")
