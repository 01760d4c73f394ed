"""The runs of one call of `sample`, on this machine or an executor, in memory or in a store."""

from __future__ import annotations

import contextlib
import dataclasses
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from ppl.runner.run import Run, RunOptions
from ppl.steps.chain import Plan
from ppl.steps.hmc.hamiltonian import with_target_accept


@dataclasses.dataclass(frozen=True)
class Storage:
    root: Path
    resume: bool
    identity: dict[str, Any]


class Attempts(contextlib.ExitStack):
    """The first run and its retries. They share the starts, the workers and the store's lock."""

    def __init__(
        self,
        plan: Plan,
        backend: str,
        states: np.ndarray,
        seeds: Sequence[np.random.SeedSequence],
        options: RunOptions,
    ) -> None:
        super().__init__()
        self._plan, self._backend, self._states, self._seeds = plan, backend, states, seeds
        self._options, self._count = options, 1
        self._journal: Any = None

    def first(self, tune: int, draws: int, executor: Any, storage: Storage | None) -> Run:
        if executor is not None:
            from ppl.runner.remote import ChainJob, Remote

            job = ChainJob(self._options.model, self._plan.steps, self._backend)
            remote = self.enter_context(Remote(executor, job))
            self._options = dataclasses.replace(self._options, remote=remote)
        if storage is None:
            return Run(self._plan, self._states, self._seeds, tune, self._options)
        from ppl.runner.stored import StoredRun, journal_for

        run = StoredRun(self._plan, self._states, self._seeds, tune, self._options)
        run.chains[0].snapshot()  # a state that cannot be stored is refused before a store is made
        self._journal = self.enter_context(
            journal_for(storage.root, storage.resume, storage.identity, run, draws)
        )
        run.attach(self._journal, 0)
        return run

    def again(self, target_accept: float, tune: int) -> Run:
        steps = with_target_accept(self._plan.steps, target_accept)
        plan = Plan(self._plan.joint, steps, self._backend)
        if self._options.remote is not None:
            self._options.remote.target_accept = target_accept
        if self._journal is None:
            return Run(plan, self._states, self._seeds, tune, self._options)
        from ppl.runner.stored import StoredRun

        run = StoredRun(plan, self._states, self._seeds, tune, self._options)
        run.attach(self._journal, self._count)
        self._count += 1
        return run
