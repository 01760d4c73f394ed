"""Running chains in threads, a block of draws at a time."""

from __future__ import annotations

import contextvars
import heapq
import math
import threading
import time
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING

from ppl.common.threads import others_may_run, thread_count
from ppl.compiler.team import FUNCTIONS_IN_BLOCKS, spare_cores
from ppl.native.blas import inherit_blas_limit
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
            Workers(run, recording, self._paces).run(cores, report)


class Workers:
    """Threads that each keep taking the idle chain that is furthest behind.

    So the chains stay level, also on fewer cores, and an interruption finds draws in all of them.
    The calling thread only waits and reports, which keeps it free to receive Ctrl-C.
    Once `until()` is true, no further block is begun.
    """

    def __init__(
        self,
        run: Run,
        recording: Recording,
        paces: list[Pace],
        until: Callable[[], bool] = lambda: False,
    ) -> None:
        self._run, self._recording, self._paces, self._until = run, recording, paces, until
        self._chains, self._stop = run.chains, run.stop
        self._lock = threading.Lock()
        self._idle = sorted((chain.draw, index) for index, chain in enumerate(run.chains))  # a heap
        self._errors: list[BaseException] = []
        self._working = 0
        self._finished = threading.Event()

    def run(self, cores: int, report: Callable[[], None]) -> None:
        """Fill the recording. Whatever is raised, the chains have stopped by then."""
        if ABANDONED.get() is not None and cores == 1:
            self._take_chains()  # one of many fits has a thread to itself, and never gets Ctrl-C
            return
        count = min(cores, len(self._chains))
        with spare_cores(cores - count):
            self._supervise([self._take_chains] * count, report)

    def _supervise(self, tasks: Sequence[Callable[[], None]], report: Callable[[], None]) -> None:
        """Give each task a thread, and wait for them all."""
        self._working = len(tasks)
        threads = [
            threading.Thread(target=contextvars.copy_context().run, args=[self._do, x], daemon=True)
            for x in tasks
        ]
        try:
            self._start(threads)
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

    def _start(self, threads: list[threading.Thread]) -> None:
        for thread in threads:
            thread.start()

    def _take_chains(self) -> None:
        index = self._exchange(None)
        while index is not None:
            _check_abandoned()
            self._run_block(index)
            index = self._exchange(index)

    def _do(self, task: Callable[[], None]) -> None:
        try:
            inherit_blas_limit()
            task()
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
            if self._stop[0] or not self._idle or self._until():
                return None
            return heapq.heappop(self._idle)[1]

    def _run_block(self, index: int) -> None:
        chain, pace, callback = self._chains[index], self._paces[index], self._run.options.callback
        draw, began = chain.draw, time.perf_counter()
        self._recording.advance(index, chain, 1 if callback else pace.draws)
        pace.update(chain.draw - draw, time.perf_counter() - began)
        if callback and chain.draw > draw:
            self._call_back(callback, index)

    def _call_back(self, callback: Callable[..., object], index: int) -> None:
        with self._lock:
            call_back(callback, self._run, self._recording, index)
