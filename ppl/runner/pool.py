"""Worker processes on this machine, which last for one run and do not import the user's script."""

from __future__ import annotations

import concurrent.futures as futures
import contextlib
import os
import pickle
import signal
import threading
import warnings
from collections.abc import Callable
from typing import Any


class Pool:
    """As much of an executor as `Dispatcher` needs. It outlives the death of a worker.

    Its workers are new processes, so they hold nothing stale of the user's modules.
    """

    def __init__(self, workers: int) -> None:
        self._workers = workers
        self._executor = self._open()

    def _open(self) -> Any:
        import loky

        arguments = os.getpid(), _pickled_filters()
        return loky.ProcessPoolExecutor(self._workers, initializer=_settle_in, initargs=arguments)

    def submit(self, function: Callable[..., Any], *arguments: Any) -> futures.Future[Any]:
        try:
            inner = self._executor.submit(function, *arguments)
        except futures.BrokenExecutor:
            self.close()
            self._executor = self._open()
            inner = self._executor.submit(function, *arguments)
        # loky fails to end its workers if a future was cancelled, so this one cannot be.
        outer: futures.Future[Any] = futures.Future()
        outer.set_running_or_notify_cancel()

        def pass_on(done: futures.Future[Any]) -> None:
            if (error := done.exception()) is None:
                outer.set_result(done.result())
            else:
                outer.set_exception(error)

        inner.add_done_callback(pass_on)
        return outer

    def close(self) -> None:
        """End the workers, also in the middle of a task."""
        self._executor.shutdown(kill_workers=True)


def _pickled_filters() -> list[bytes]:
    found = []
    for entry in warnings.filters:
        with contextlib.suppress(Exception):  # a category need not be importable
            found.append(pickle.dumps(entry))
    return found


def _settle_in(parent: int, filters: list[bytes]) -> None:
    """On a worker: treat warnings as the caller does, leave Ctrl-C to it, and end if it ends."""
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    threading.Thread(target=_end_with, args=[parent], daemon=True).start()
    entries = []
    for entry in filters:
        with contextlib.suppress(Exception):
            entries.append(pickle.loads(entry))
    warnings.resetwarnings()
    warnings.filters.extend(entries)  # type: ignore[attr-defined]


def _end_with(parent: int) -> None:
    import psutil

    with contextlib.suppress(psutil.NoSuchProcess):
        psutil.Process(parent).wait()
    os._exit(1)
