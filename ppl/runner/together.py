"""Running chains in lockstep, for a backend that evaluates all their points in one call."""

from __future__ import annotations

import functools
import logging
import threading
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING

import numpy as np

from ppl.common.threads import others_may_run
from ppl.compiler.lockstep import Lockstep, out_of_step
from ppl.runner.recording import Pace, Recording
from ppl.runner.threads import ABANDONED, Threads, Workers

if TYPE_CHECKING:
    from ppl.runner.run import Run

log = logging.getLogger("ppl")

WIDEST = 64  # chains in one call, which holds every array of the density once for each


def check_placement(cores: int | None, executor: object, store: object) -> None:
    """Refuse the arguments of `sample` that would part the chains, or JAX's processes."""
    from ppl.compiler.pipeline import require_jax

    require_jax()
    from ppl.compiler.xla.devices import process_count

    is_one_of_many = ABANDONED.get() is not None
    if executor is not None:
        raise ValueError(
            'executor cannot be used with backend="jax", whose chains share each call.'
        )
    if process_count() > 1 and (store is not None or is_one_of_many):
        raise ValueError(
            f"With JAX in several processes, {'many fits' if is_one_of_many else 'store'} cannot "
            "be used: each process would go by its own clock, and they must make the same calls."
        )
    if cores is not None and not is_one_of_many:
        log.warning('cores has no effect with backend="jax", for which XLA chooses the threads.')


class Together(Threads):
    """The executor of `backend="jax"`."""

    def __init__(self) -> None:
        super().__init__(cores=1)

    def begin(self, run: Run) -> None:
        super().begin(run)
        if run.draws_call_python and len(run.chains) > 1:
            # Such a step may keep a work array across its calls of the density.
            log.warning("A step method runs Python code, so each chain calls JAX by itself.")

    def fill(self, run: Run, recording: Recording, report: Callable[[], None]) -> None:
        if run.draws_call_python:
            return super().fill(run, recording, report)
        count = len(run.chains)
        with others_may_run(run.options.callback is None and not run.python_outputs):
            for group in np.array_split(np.arange(count), -(-count // WIDEST)):
                _InLockstep(run, recording, self._paces, group.tolist()).run_all(report)


class _InLockstep(Workers):
    """A thread for each of some chains, which keeps its chain to the end."""

    def __init__(
        self, run: Run, recording: Recording, paces: list[Pace], indices: Sequence[int]
    ) -> None:
        super().__init__(run, recording, paces)
        self._indices, self._lockstep = indices, Lockstep(len(indices))

    def run_all(self, report: Callable[[], None]) -> None:
        chains = [functools.partial(self._complete, index) for index in self._indices]
        seated = [functools.partial(self._lockstep.take_part, *pair) for pair in enumerate(chains)]
        self._supervise(seated, report)

    def _start(self, threads: list[threading.Thread]) -> None:
        try:
            super()._start(threads)
        finally:
            self._lockstep.begin(sum(thread.is_alive() for thread in threads))

    def _complete(self, index: int) -> None:
        try:
            while not self._stop[0] and self._chains[index].draw < self._recording.end:
                self._run_block(index)
        except BaseException:
            self._stop[0] = 1  # before the next chain has its turn
            raise

    def _call_back(self, callback: Callable[..., object], index: int) -> None:
        with out_of_step():
            super()._call_back(callback, index)
