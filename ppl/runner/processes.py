"""Chains whose density calls Python: in one thread at first, and in worker processes if it pays.

A chain's draws do not depend on where it runs, so the clock may decide when to move. The chains go
on here while the workers start. A worker has only a copy of the user's function, which may lack
what the function reads from its module, so the workers must first repeat some draws exactly.
"""

from __future__ import annotations

import contextlib
import logging
import multiprocessing
import time
from collections.abc import Callable
from typing import Any

import numpy as np

from ppl.common.threads import usable_cores
from ppl.runner.pool import Pool
from ppl.runner.recording import Pace, Recording
from ppl.runner.remote import Remote
from ppl.runner.run import Run
from ppl.runner.threads import ABANDONED, Threads, Workers

log = logging.getLogger("ppl")

JUDGED_SECONDS = 0.2  # of drawing, from which the time that is left is estimated
WORTHWHILE_SECONDS = 3.0  # left, as workers take a second or two to start
LONGEST_TASK_SECONDS = 1.0


def worker_count(cores: int | None, chains: int) -> int:
    """The processes that a run may use. One among many fits, or in a worker, has its share."""
    process = multiprocessing.current_process()
    is_worker = multiprocessing.parent_process() is not None
    if ABANDONED.get() is not None or process.daemon or (is_worker and cores is None):
        return 1
    return min(cores, chains) if cores else usable_cores(chains)


class Processes:
    """The executor for a density with a Python function in it."""

    def __init__(self, cores: int | None, workers: int) -> None:
        self._workers, self._resources = workers, contextlib.ExitStack()
        self._fallback = Threads(cores)
        self._remote: Remote | None = None  # once the workers have been started
        self._expected: Any = None  # the snapshot that they must reach
        self._chosen: Remote | Threads | None = None

    def close(self) -> None:
        self._resources.close()

    def begin(self, run: Run) -> None:
        self._paces = [Pace(draws=1, longest=0.05) for _ in run.chains]
        self._seconds, self._draws = 0.0, 0
        self._fallback.begin(run)
        if self._remote is not None:
            self._remote.begin(run)

    def fill(self, run: Run, recording: Recording, report: Callable[[], None]) -> None:
        def draw_here(until: Callable[[float, int], bool]) -> bool:
            """Whether draws are left. `until` is given the seconds and the draws so far."""
            clock, begun = time.perf_counter(), _draws(run)

            def totals() -> tuple[float, int]:
                return self._seconds + time.perf_counter() - clock, self._draws + _draws(
                    run
                ) - begun

            Workers(run, recording, self._paces, lambda: until(*totals())).run(1, report)
            self._seconds, self._draws = totals()
            return any(chain.draw < recording.end for chain in run.chains)

        if self._chosen is None and self._remote is None:
            if not draw_here(lambda seconds, draws: _pays(run, seconds, draws)):
                return
            self._launch(run, lambda: draw_here(lambda _, draws: draws > self._draws))
        if self._chosen is None and (remote := self._remote) is not None:
            if not draw_here(lambda *_: remote.has_rehearsed()):
                return
            self._choose(remote, report)
        assert self._chosen is not None
        self._chosen.fill(run, recording, report)

    def _launch(self, run: Run, draw_a_block: Callable[[], bool]) -> None:
        try:
            before = [(chain.draw, chain.snapshot()) for chain in run.chains]
            pool = self._resources.enter_context(contextlib.closing(Pool(self._workers)))
            remote = Remote(pool, run.options.model, run.plan, LONGEST_TASK_SECONDS)
        except (TypeError, OSError, NotImplementedError) as error:
            return self._give_up(str(error.__cause__ or error))
        self._resources.callback(remote.close)
        draw_a_block()
        index = next(i for i, chain in enumerate(run.chains) if chain.draw > before[i][0])
        chain, (begun, snapshot) = run.chains[index], before[index]
        self._remote, self._expected = remote, chain.snapshot()
        remote.begin(run)
        remote.rehearse(run, index, snapshot, chain.draw - begun, copies=self._workers)

    def _choose(self, remote: Remote, report: Callable[[], None]) -> None:
        for outcome in remote.rehearsed(report):
            if isinstance(outcome, BaseException):
                return self._give_up(f"a worker raised {outcome!r}")
            if not _is_same(outcome.snapshot, self._expected):
                return self._give_up(
                    "a worker got other values from the model's Python code, which must then be "
                    "random, remember its calls, or read a module's variable that was changed"
                )
        log.info("The chains go on in %d worker processes.", self._workers)
        remote.set_out(max(pace.draws for pace in self._paces))
        self._chosen = remote

    def _give_up(self, reason: str) -> None:
        log.warning(
            "The chains stay in this process, where Python code has one core: %s. "
            "cores=1 does without workers.",
            reason.rstrip("."),
        )
        self._chosen, self._remote = self._fallback, None
        self.close()


def _draws(run: Run) -> int:
    return sum(chain.draw for chain in run.chains)


def _pays(run: Run, seconds: float, draws: int) -> bool:
    left = run.end * len(run.chains) - _draws(run)
    return draws > 0 and seconds >= JUDGED_SECONDS and left * seconds / draws >= WORTHWHILE_SECONDS


def _is_same(found: list[dict[str, np.ndarray]], expected: list[dict[str, np.ndarray]]) -> bool:
    """Snapshots hold the log-density, so even a draw that was rejected tells them apart."""
    return all(
        a.keys() == b.keys() and all(np.array_equal(a[k], b[k], equal_nan=True) for k in a)
        for a, b in zip(found, expected, strict=True)
    )
