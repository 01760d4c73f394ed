"""Running chains in threads, a block of draws at a time."""

from __future__ import annotations

import contextvars
import heapq
import math
import threading
import time
from collections.abc import Callable
from typing import TYPE_CHECKING

from ppl.common.threads import others_may_run, thread_count
from ppl.compiler.team import FUNCTIONS_IN_BLOCKS, spare_cores
from ppl.runner.callback import call_back
from ppl.runner.recording import Pace, Recording

if TYPE_CHECKING:
    from ppl.runner.run import Run

REPORT_SECONDS = 0.1
BLOCK_WORK = 200_000_000  # of `Chain.work`: about a twentieth of a second

# In one of many fits: the event that stands in for Ctrl-C.
ABANDONED: contextvars.ContextVar[threading.Event | None] = contextvars.ContextVar(
    "abandoned", default=None
)


def _check_abandoned() -> None:
    if (event := ABANDONED.get()) is not None and event.is_set():
        raise KeyboardInterrupt


class Threads:
    """The default executor, which runs the chains in this process."""

    def __init__(self, cores: int | None) -> None:
        self._cores = cores

    def begin(self, run: Run) -> None:
        # Chains that have settled know their cost. Each block ends with a wait for the GIL.
        work = 0 if run.draws_call_python else BLOCK_WORK
        first = [max(50, work * chain.draw // chain.work) for chain in run.chains]
        self._paces = [Pace(draws, growth=32, longest=0.05) for draws in first]

    def fill(self, run: Run, recording: Recording, report: Callable[[], None]) -> None:
        in_python = run.draws_call_python or run.options.callback is not None
        # Only functions that run in blocks can use more cores than there are chains.
        wanted = math.inf if FUNCTIONS_IN_BLOCKS else len(run.chains)
        cores = thread_count(self._cores, in_python, wanted)
        with others_may_run(not in_python and not run.python_outputs):
            _Workers(run, recording, self._paces).run(cores, report)


class _Workers:
    """Threads that each keep taking the idle chain that is furthest behind.

    So the chains stay level, also on fewer cores, and an interruption finds draws in all of them.
    The calling thread only waits and reports, which keeps it free to receive Ctrl-C.
    """

    def __init__(self, run: Run, recording: Recording, paces: list[Pace]) -> None:
        self._run, self._recording, self._paces = run, recording, paces
        self._chains, self._stop = run.chains, run.stop
        self._lock = threading.Lock()
        self._idle = sorted((chain.draw, index) for index, chain in enumerate(run.chains))  # a heap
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
        chain, pace, callback = self._chains[index], self._paces[index], self._run.options.callback
        draw, began = chain.draw, time.perf_counter()
        self._recording.advance(index, chain, 1 if callback else pace.draws)
        pace.update(chain.draw - draw, time.perf_counter() - began)
        if callback and chain.draw > draw:
            with self._lock:
                call_back(callback, self._run, self._recording, index)
