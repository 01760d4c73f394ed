"""Running chains in threads, a block of draws at a time."""

from __future__ import annotations

import contextvars
import heapq
import threading
import time
from collections.abc import Callable, Sequence

import numpy as np

from ppl.compiler import spare_cores
from ppl.runner.recording import Recording
from ppl.steps.chain import Chain

BLOCK_SECONDS = 0.05
FIRST_BLOCK = 50  # draws
REPORT_SECONDS = 0.1

# In one of many fits: the event that stands in for Ctrl-C.
ABANDONED: contextvars.ContextVar[threading.Event | None] = contextvars.ContextVar(
    "abandoned", default=None
)


def _check_abandoned() -> None:
    if (event := ABANDONED.get()) is not None and event.is_set():
        raise KeyboardInterrupt


class Workers:
    """Threads that each keep taking the idle chain that is furthest behind.

    So the chains stay level, also on fewer cores, and an interruption finds draws in all of them.
    The calling thread only waits and reports, which keeps it free to receive Ctrl-C.
    """

    def __init__(
        self,
        chains: Sequence[Chain],
        recording: Recording,
        stop: np.ndarray,
        blocks: list[int],
        after_draw: Callable[[int], None] | None = None,
    ) -> None:
        """`blocks` has the length of each chain's next block, and is kept up to date."""
        self._chains, self._recording, self._stop = chains, recording, stop
        self._after_draw = after_draw
        self._lock = threading.Lock()
        self._idle = sorted((chain.draw, index) for index, chain in enumerate(chains))  # a heap
        self._blocks = blocks
        self._errors: list[BaseException] = []
        self._working = 0
        self._finished = threading.Event()

    def run(self, cores: int, report: Callable[[], None]) -> None:
        """Fill the recording. Whatever is raised, the chains have stopped by then."""
        if ABANDONED.get() is not None and cores == 1:
            self._work_here()
            return
        self._working = min(cores, len(self._chains))
        threads = [
            threading.Thread(target=contextvars.copy_context().run, args=[self._work], daemon=True)
            for _ in range(self._working)
        ]
        try:
            with spare_cores(cores - len(threads)):
                for thread in threads:
                    thread.start()
                while not self._finished.wait(REPORT_SECONDS):
                    _check_abandoned()
                    report()
        except BaseException:
            self._stop[0] = 1
            for thread in threads:
                if thread.is_alive():
                    thread.join()
            raise
        if self._errors:
            raise self._errors[0]

    def _work_here(self) -> None:
        """In one of many fits, which has a thread to itself and never receives Ctrl-C."""
        index = self._exchange(None)
        while index is not None:
            _check_abandoned()
            self._run_block(index)
            index = self._exchange(index)

    def _work(self) -> None:
        try:
            index = self._exchange(None)
            while index is not None:
                self._run_block(index)
                index = self._exchange(index)
        except BaseException as error:
            self._errors.append(error)
            self._stop[0] = 1
        finally:
            with self._lock:
                self._working -= 1
                if not self._working:
                    self._finished.set()

    def _exchange(self, index: int | None) -> int | None:
        """Hand a chain back, and take the next."""
        with self._lock:
            if index is not None and self._chains[index].draw < self._recording.end:
                heapq.heappush(self._idle, (self._chains[index].draw, index))
            if self._stop[0] or not self._idle:
                return None
            return heapq.heappop(self._idle)[1]

    def _run_block(self, index: int) -> None:
        chain = self._chains[index]
        draw, began = chain.draw, time.perf_counter()
        self._recording.advance(index, chain, 1 if self._after_draw else self._blocks[index])
        made, seconds = chain.draw - draw, time.perf_counter() - began
        fitting = int(made * BLOCK_SECONDS / max(seconds, 1e-6))
        self._blocks[index] = max(1, min(fitting, 32 * self._blocks[index]))
        if self._after_draw and made:
            with self._lock:
                self._after_draw(index)
