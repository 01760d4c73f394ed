"""Chains on an executor. A task takes a chain's snapshot a block further, on any worker."""

from __future__ import annotations

import contextlib
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import Any, NamedTuple

import numpy as np

from ppl.common.threads import Turn, others_may_run
from ppl.graph.tally import FailureWatch
from ppl.model import Model
from ppl.native import single_threaded_blas
from ppl.runner.dispatch import Dispatcher
from ppl.runner.recording import Pace, Recording
from ppl.runner.run import Run
from ppl.steps.chain import Chain, Plan
from ppl.steps.hmc.hamiltonian import with_target_accept

MOST_VALUES = 2**22  # that one task sends back


class Block(NamedTuple):
    snapshot: list[dict[str, np.ndarray]]
    states: np.ndarray | None
    stats: np.ndarray | None
    draws: int
    seconds: float
    failures: list[np.ndarray]


class ChainJob:
    """What a worker keeps of a run: the model and steps, and the code that it compiled for them."""

    def __init__(self, model: Model, plan: Plan) -> None:
        self.model, self.steps, self.backend = model, plan.steps, plan.backend
        self._plans: dict[float | None, Plan] = {}
        self._failures: FailureWatch | None = None
        self.turn = Turn()

    def __call__(
        self,
        target_accept: float | None,
        seed: np.random.SeedSequence,
        snapshot: list[dict[str, np.ndarray]],
        draws: int,
        is_kept: bool,
        in_python: bool,
    ) -> Block:
        with self.turn, self.turn.offered(), single_threaded_blas():
            plan = self._plan(target_accept)
            self._failures = self._failures or FailureWatch(x.logp for x in plan.joint.terms)
            chain = Chain(plan, snapshot[0]["position"], seed, int(snapshot[0]["tune"]))
            chain.restore(snapshot)
            states = np.empty((draws, chain.position.size)) if is_kept else None
            stats = np.empty((draws, plan.n_stats)) if is_kept else None
            with others_may_run(not in_python):
                clock = time.perf_counter()
                chain.advance(draws, states, stats)
                seconds = time.perf_counter() - clock
            return Block(chain.snapshot(), states, stats, draws, seconds, self._failures.take())

    def _plan(self, target_accept: float | None) -> Plan:
        if target_accept not in self._plans:
            steps = self.steps
            steps = steps if target_accept is None else with_target_accept(steps, target_accept)
            self._plans[target_accept] = Plan(self.model.joint(), steps, self.backend)
        return self._plans[target_accept]


class Remote:
    """An executor's workers. The run's own chains hold the latest snapshots."""

    def __init__(self, executor: Any, model: Model, plan: Plan, longest: float = 5.0) -> None:
        job = ChainJob(model, plan)
        self._turn, self._longest = job.turn, longest  # seconds of a task
        self._failures = FailureWatch(x.logp for x in plan.joint.terms)
        self._copies_model = not isinstance(executor, ThreadPoolExecutor)
        self._dispatcher = Dispatcher(executor, job, "The model and its step methods")

    def close(self) -> None:
        self._dispatcher.close()

    def begin(self, run: Run) -> None:
        self._paces = [Pace(longest=self._longest) for _ in run.chains]

    def set_out(self, draws: int) -> None:
        """Give each chain's first task this many draws."""
        for pace in self._paces:
            pace.draws = draws

    def rehearse(self, run: Run, index: int, snapshot: Any, draws: int, copies: int) -> None:
        """Have `copies` tasks take a chain on from `snapshot`, without waiting or recording."""
        for copy in range(copies):
            task = run.target_accept, run.seeds[index], snapshot, draws, False
            self._dispatcher.add(copy, *task, run.draws_call_python)
        self._dispatcher.is_answered()

    def has_rehearsed(self) -> bool:
        return self._dispatcher.is_answered()

    def rehearsed(self, report: Callable[[], None]) -> list[Block | BaseException]:
        return [outcome for _, outcome in self._dispatcher.results(report)]

    def fill(self, run: Run, recording: Recording, report: Callable[[], None]) -> None:
        try:
            for index, chain in enumerate(run.chains):
                self._send(run, recording, index, chain.snapshot())
            for index, block in self._dispatcher.results(report):
                if isinstance(block, BaseException):
                    raise block
                run.chains[index].restore(block.snapshot)
                if self._copies_model:
                    self._failures.add(block.failures)
                if block.states is not None:
                    with self._turn if run.python_outputs else contextlib.nullcontext():
                        recording.put(index, block.states, block.stats)
                self._paces[index].update(block.draws, block.seconds)
                self._send(run, recording, index, block.snapshot)
        finally:
            self._dispatcher.cancel()

    def _send(self, run: Run, recording: Recording, index: int, snapshot: Any) -> None:
        chain, draws = run.chains[index], self._paces[index].draws
        is_kept = chain.draw >= recording.first
        draws = min(draws, (recording.end if is_kept else recording.first) - chain.draw)
        if is_kept:
            draws = min(draws, 1 + MOST_VALUES // (chain.position.size + run.plan.n_stats))
        if draws:
            task = run.target_accept, run.seeds[index], snapshot, draws, is_kept
            self._dispatcher.add(index, *task, run.draws_call_python)
