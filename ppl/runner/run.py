"""One run of several chains, from compiled steps and start states to a trace."""

from __future__ import annotations

import contextlib
import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, Protocol

import numpy as np

from ppl.common.progress import Progress
from ppl.model import Model
from ppl.runner.recording import Recording, python_outputs
from ppl.runner.reuse import claim_reuse
from ppl.runner.storage import Storage
from ppl.steps.chain import Chain, Plan, require_finite_gradients
from ppl.steps.hmc.hamiltonian import with_target_accept
from ppl.trace import Report, Trace
from ppl.trace.origin import Origin


class Executor(Protocol):
    """Where the chains run: `threads.Threads` or `remote.Remote`."""

    def begin(self, run: Run) -> None:
        """Take note that the run has new chains."""

    def fill(self, run: Run, recording: Recording, report: Callable[[], None]) -> None:
        """Take the chains to the end of `recording`, calling `report` now and then."""


@dataclass(frozen=True)
class RunOptions:
    """How chains are run and recorded. Nothing here changes their draws."""

    model: Model
    origin: Origin  # taken at the start, as the model's data may change meanwhile
    numbers: Sequence[int]  # of the chains
    names: Sequence[str] | None
    progressbar: bool
    keep_tuning: bool
    callback: Callable[..., Any] | None
    density_calls_python: bool


class Run:
    """Chains that `start` makes, `draw` warms up and draws from, and `extend` takes further."""

    def __init__(self, options: RunOptions, storage: Storage, executor: Executor) -> None:
        self.options, self.storage, self.executor = options, storage, executor
        self.target_accept: float | None = None  # of a retry
        self.thin = 1  # the chains keep one draw in so many
        self.interrupted = False
        self.end = 0  # the draw that the chains are on their way to
        self.is_warm = False  # whether the chains took an earlier fit's tuning
        self._reuse = claim_reuse(self)

    def start(
        self, plan: Plan, states: np.ndarray, seeds: Sequence[np.random.SeedSequence], tune: int
    ) -> None:
        """Begin with a new chain at each of `states`, in place of any earlier chains."""
        self.plan, self.states, self.seeds, self.full_tune = plan, states, seeds, tune
        self.stop = np.zeros(1, np.int64)
        warm = self._reuse and self._reuse.warm_chains(plan, seeds, self.stop, self.thin)
        self.is_warm, self.tune = bool(warm), warm[0].tune if warm else tune
        if not warm:
            self._reuse = None
        self.chains = warm or [
            Chain(plan, state, seed, tune, self.stop, self.thin)
            for state, seed in zip(states, seeds, strict=True)
        ]
        for chain in () if warm else self.chains:
            require_finite_gradients(chain)
        self.python_outputs = python_outputs(plan, self.options.names)
        self.draws_call_python = self.options.density_calls_python or any(
            t.calls_python for t in self.chains[0].transitions
        )
        self.executor.begin(self)
        self.storage.begin(self)

    def restart(self, target_accept: float, tune: int) -> None:
        """Begin again from the same states and seeds, with another step size."""
        self.target_accept, self._reuse = target_accept, None
        steps = with_target_accept(self.plan.steps, target_accept)
        self.start(Plan(self.plan.joint, steps, self.plan.backend), self.states, self.seeds, tune)

    def lengthen(self, thin: int) -> None:
        """Begin the same chains again, to keep one draw in `thin` after warm-up."""
        self.thin = thin
        self.start(self.plan, self.states, self.seeds, self.full_tune)

    def warm_up_in_full(self) -> None:
        """Begin again, without the earlier fit's tuning."""
        self._reuse = None
        self.lengthen(1)

    def draw(self, draws: int) -> Trace:
        """Warm-up and `draws` draws of each chain, or after Ctrl-C as many as were finished."""
        return self.storage.draw(self, draws)

    def extend(self, trace: Trace, draws: int) -> Trace:
        """`trace`, which this run made, with `draws` more in each chain."""
        return self.storage.extend(self, trace, draws)

    @property
    def gradients(self) -> int:
        return sum(chain.gradients for chain in self.chains)

    @property
    def work(self) -> int:
        return sum(chain.work for chain in self.chains)

    def as_trace(
        self, draws: tuple[Any, Any], numbers: Sequence[int], report: Report | None = None
    ) -> Trace:
        """Values and statistics, with the labels and data that the run began with."""
        trace = Trace(*draws, chains=numbers, report=report)
        trace.model, trace.origin = self.options.model, self.options.origin.recording(draws[0])
        return trace

    @contextlib.contextmanager
    def progress(self, end: int, divergences: Callable[[], int]) -> Iterator[Callable[[], None]]:
        """Head for draw `end`, with a function that shows how far the chains have come."""
        self.end, chains, begun = end, self.chains, self.chains[0].draw
        if not self.options.progressbar:
            yield lambda: None
            return
        progress = Progress(len(chains) * (end - begun))
        due = 0.0

        def report(last: bool = False) -> None:
            nonlocal due
            if (clock := time.perf_counter()) < due and not last:
                return
            note = f"{len(chains)} chain{'s' * (len(chains) > 1)}"
            if any(chain.draw < self.tune for chain in chains):
                note += ", warming up"
            if self.thin > 1:
                note += f", thinned by {self.thin}"
            if count := divergences():
                note += f", {count:,} divergent"
            progress.update(sum(chain.draw - begun for chain in chains), note, last)
            # A report visits every chain, so many chains are reported less often.
            due = clock + 20 * (time.perf_counter() - clock)

        try:
            yield report
        finally:
            report(last=True)
