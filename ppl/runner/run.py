"""One run of several chains, from compiled steps and start states to a trace."""

from __future__ import annotations

import contextlib
import functools
import logging
import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from ppl.common.progress import Progress
from ppl.common.threads import others_may_run, thread_count
from ppl.model import Model
from ppl.runner.callback import call_back
from ppl.runner.recording import Recording, python_outputs
from ppl.runner.threads import FIRST_BLOCK, Workers
from ppl.steps.chain import Chain, Plan, require_finite_gradients
from ppl.trace import Report, Trace
from ppl.trace.origin import Origin

if TYPE_CHECKING:
    from ppl.runner.remote import Remote

log = logging.getLogger("ppl")


@dataclass(frozen=True)
class RunOptions:
    """How chains are run and recorded. Nothing here changes their draws."""

    model: Model
    numbers: Sequence[int]  # of the chains
    names: Sequence[str] | None = None
    cores: int | None = None
    progressbar: bool = False
    keep_tuning: bool = False
    callback: Callable[..., Any] | None = None
    density_calls_python: bool = False
    remote: Remote | None = None
    origin: Origin | None = None  # taken at the start, as the model's data may change meanwhile

    def __post_init__(self) -> None:
        if self.origin is None:
            object.__setattr__(self, "origin", Origin.of(self.model))


class Run:
    """Chains that warm up and draw in the first call of `draw`, and go on in later calls."""

    is_stored = False

    def __init__(
        self,
        plan: Plan,
        states: np.ndarray,
        seeds: Sequence[np.random.SeedSequence],
        tune: int,
        options: RunOptions,
    ) -> None:
        self.plan, self.tune, self.options = plan, tune, options
        self.seeds, self.interrupted = seeds, False
        self._blocks = [FIRST_BLOCK] * len(seeds)
        self._stop = np.zeros(1, np.int64)
        self.chains = [
            Chain(plan, state, seed, tune, self._stop)
            for state, seed in zip(states, seeds, strict=True)
        ]
        for chain in self.chains:
            require_finite_gradients(chain)
        self.python_outputs = python_outputs(plan, options.names)
        self.draws_call_python = options.density_calls_python or any(
            t.calls_python for t in self.chains[0].transitions
        )

    def as_trace(
        self, draws: tuple[Any, Any], numbers: Sequence[int], report: Report | None = None
    ) -> Trace:
        """Values and statistics, with the labels and data that the run began with."""
        assert self.options.origin is not None
        trace = Trace(*draws, chains=numbers, report=report)
        trace.model, trace.origin = self.options.model, self.options.origin.recording(draws[0])
        return trace

    def draw(self, draws: int) -> Trace:
        """The next `draws` draws of each chain, or after Ctrl-C as many as were finished."""
        options, begun = self.options, self.chains[0].draw
        end = max(begun, self.tune) + draws
        kept = begun if options.keep_tuning else end - draws
        first = begun if options.callback else kept
        recording = Recording(self.plan, len(self.chains), first, end, options.names)
        gradients, clock = self._gradients(), time.perf_counter()
        try:
            with self._progress(
                begun, end, lambda: recording.count("diverging", self.tune)
            ) as show:
                self._fill(recording, end, show)
        except KeyboardInterrupt:
            self.interrupted = True
            if max(recording.lengths) <= kept - first:
                log.warning("Sampling was interrupted before it had any new draws to keep.")
                raise
        seconds = time.perf_counter() - clock

        chosen = [i for i, length in enumerate(recording.lengths) if length > kept - first]
        chosen = chosen or list(range(len(self.chains)))
        length = min(recording.lengths[i] for i in chosen)
        report = Report(
            n_tune=max(self.tune - begun, 0),
            n_draws=max(first + length - (end - draws), 0),
            t_sampling=seconds,
            n_gradients=self._gradients() - gradients,
        )
        if self.interrupted:
            log.warning(
                "Sampling was interrupted: the trace has %d of %d draws, in %d of %d chains.",
                *(report.n_draws, draws, len(chosen), len(self.chains)),
            )
        everyone = len(chosen) == len(self.chains)
        values, stats = recording.read(
            slice(None) if everyone else chosen, slice(kept - first, length)
        )
        numbers = [options.numbers[i] for i in chosen]
        return self.as_trace((values, stats), numbers, report)

    def extend(self, trace: Trace, draws: int) -> Trace:
        """`trace`, which this run made, with `draws` more in each chain."""
        more = self.draw(draws)
        if more.nchains == trace.nchains:
            trace.append(more)
        return trace

    def _gradients(self) -> int:
        return sum(chain.gradients for chain in self.chains)

    def _fill(self, recording: Recording, end: int, report: Callable[[], None]) -> None:
        """Take the chains to the end of `recording`, on their way to `end`."""
        options, chains, after_draw = self.options, self.chains, None
        if options.remote is not None:
            options.remote.fill(self, recording, report)
            return
        if options.callback:
            after_draw = functools.partial(
                call_back, options.callback, chains, options.numbers, recording, end, self.is_stored
            )
        in_python = self.draws_call_python or after_draw is not None
        cores = thread_count(options.cores, in_python)
        with others_may_run(not in_python and not self.python_outputs):
            Workers(chains, recording, self._stop, self._blocks, after_draw).run(cores, report)

    @contextlib.contextmanager
    def _progress(
        self, begun: int, end: int, divergences: Callable[[], int]
    ) -> Iterator[Callable[[], None]]:
        """A function that shows how far the chains have come from draw `begun`."""
        if not self.options.progressbar:
            yield lambda: None
            return
        chains = self.chains
        progress = Progress(len(chains) * (end - begun))
        due = 0.0

        def report(last: bool = False) -> None:
            nonlocal due
            if (clock := time.perf_counter()) < due and not last:
                return
            note = f"{len(chains)} chain{'s' * (len(chains) > 1)}"
            if any(chain.draw < self.tune for chain in chains):
                note += ", warming up"
            if count := divergences():
                note += f", {count:,} divergent"
            progress.update(sum(chain.draw - begun for chain in chains), note, last)
            # A report visits every chain, so many chains are reported less often.
            due = clock + 20 * (time.perf_counter() - clock)

        try:
            yield report
        finally:
            report(last=True)
