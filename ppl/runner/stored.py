"""A run that writes its draws and its state to a store as it goes, and can go on from there."""

from __future__ import annotations

import contextlib
import dataclasses
import logging
import math
import time
from collections.abc import Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from pathlib import Path
from typing import Any

import numpy as np

from ppl.common.memory import memory_limit
from ppl.runner.pace import Pace
from ppl.runner.probes import changed_function, probe
from ppl.runner.recording import Recording
from ppl.runner.run import Run, RunOptions
from ppl.stats import convergence_warnings
from ppl.steps.chain import Plan
from ppl.store.journal import Journal, open_journal, refusal
from ppl.store.saving import encode_report
from ppl.trace import Report, Trace

log = logging.getLogger("ppl")

STRETCH_BYTES = 2**24  # of draws in memory, for each of two stretches: one fills, one is written
SMALL_BYTES = 2**24  # a trace up to this size is returned in memory and checked whole
FEWEST_CHECKED = 1000  # draws in each chain


def _longest_stretch(plan: Plan, options: RunOptions) -> int:
    """A power of two, like the length of a chunk, so that no chunk need be written twice."""
    size = max(plan.bytes_per_draw(options.names), 8 * plan.joint.layout.size)
    return 1 << max(STRETCH_BYTES // (size * len(options.numbers)), 1).bit_length() - 1


@contextlib.contextmanager
def journal_for(
    root: Path, resume: bool, identity: dict[str, Any], run: Run, draws: int
) -> Iterator[Journal]:
    """The store of a run like `run`, which has not begun."""
    plan, options = run.plan, run.options
    nothing = Recording(plan, len(run.chains), 0, 0, options.names).read(slice(None), slice(0))
    empty = run.as_trace(nothing, options.numbers)
    chunk_draws = min(_longest_stretch(plan, options), 1 << (draws - 1).bit_length())
    try:
        with open_journal(root, resume, identity, empty, max(chunk_draws, 1024)) as journal:
            yield journal
    except OSError as error:
        if error.errno is not None:
            error.add_note(
                f"The store {root} keeps what was saved before this. Once the cause is removed, "
                "the same call with resume=True goes on from there."
            )
        raise


class StoredRun(Run):
    """Its traces hold all its draws from the first on, in the store.

    It draws only what the store lacks. So a resumed `sample` repeats the calls of the unbroken one,
    with their decisions to retry or to go on, and those cost nothing until it has caught up.
    """

    is_stored = True

    def attach(self, journal: Journal, number: int) -> None:
        """Take up attempt `number` where the store has it."""
        self._journal, self._number = journal, number
        self._length = 0  # of the last trace
        self._first = 0 if self.options.keep_tuning else self.tune  # the draw in the first row
        self._pace, self._overhead = Pace(), 0.0
        if number == len(journal.attempts):
            journal.add_attempt()
        self._attempt = journal.attempts[number]
        self._report = Report(**self._attempt["report"])
        if (snapshots := journal.states(number)) is not None:
            self._restore(snapshots)

    def _restore(self, snapshots: Sequence[Any]) -> None:
        root = self._journal.root
        for chain, snapshot in zip(self.chains, snapshots, strict=True):
            try:
                chain.restore(snapshot)
                fits = _outline(chain.snapshot()) == _outline(snapshot)
            except (KeyError, ValueError, TypeError):
                fits = False
            if not fits:
                raise refusal(root, "step methods that keep another state, as in another release")
        values, _ = self._journal.draws(self._number)
        if function := changed_function(self, self._attempt["probes"], values):
            raise refusal(root, f"another model: {function} now gives other values")

    def draw(self, draws: int) -> Trace:
        end = max(self._first + self._length, self.tune) + draws
        if self._attempt["draws"] < end - self._first or not self._attempt["state"]:
            self._draw_to(end)
        length = min(self._attempt["draws"], end - self._first)
        if self.interrupted:
            advice = f"resume=True goes on from the store {self._journal.root}"
            if length <= self._length:
                log.warning("Sampling was interrupted before it had any new draws; %s.", advice)
                raise KeyboardInterrupt
            log.warning("Sampling was interrupted at %d draws in each chain; %s.", length, advice)
        self._length = length
        kept = max(self._first + length - self.tune, 0)
        report = dataclasses.replace(self._report, n_tune=self.tune, n_draws=kept)
        return self.as_trace(self._journal.draws(self._number), self.options.numbers, report)[
            :length
        ]

    def extend(self, trace: Trace, draws: int) -> Trace:
        before = self._report
        longer = self.draw(draws)
        for name in "t_sampling", "n_gradients":  # `trace` also counts the earlier attempts
            total, own, now = (getattr(r, name) or 0 for r in (trace.report, before, self._report))
            setattr(longer.report, name, total - own + now)
        return longer

    def finish(self, trace: Trace) -> None:
        """Note in the store that this attempt's `trace` is the result."""
        if not self.interrupted and len(trace) == self._attempt["draws"]:
            self._journal.run["shown"] = self._number
            self._journal.commit(finished=True, report=trace.report)

    def _draw_to(self, end: int) -> None:
        options, chains, longest = (
            self.options,
            self.chains,
            _longest_stretch(self.plan, self.options),
        )
        began = saved = time.perf_counter()
        earlier_seconds = self._report.t_sampling or 0.0
        recording, divergences = None, 0
        writing: Future[None] | None = None

        def count() -> int:
            return divergences + (recording.count("diverging", self.tune) if recording else 0)

        def save(stretch: Recording | None, with_state: bool, commit: bool) -> Future[None]:
            state = ([chain.snapshot() for chain in chains], probe(self)) if with_state else None
            seconds = earlier_seconds + time.perf_counter() - began
            report = Report(t_sampling=seconds, n_gradients=self._gradients())
            if writing is not None:
                writing.result()
            self._report = report
            return writer.submit(self._write, stretch, state, report if commit else None)

        with ThreadPoolExecutor(1) as writer, self._progress(chains[0].draw, end, count) as show:
            try:
                while True:
                    begun, clock = chains[0].draw, time.perf_counter()
                    stop = min(begun + self._pace.draws, end)
                    if begun < self._first:
                        stop = min(stop, self._first)
                    is_recorded = begun >= self._first or options.callback is not None
                    if is_recorded:
                        stop = min(stop, begun + longest - (begun - self._first) % longest)
                    first = begun if is_recorded else stop
                    recording = Recording(self.plan, len(chains), first, stop, options.names)
                    if stop > begun:
                        self._fill(recording, end, show)
                    now = time.perf_counter()
                    is_due = stop == end or now - saved >= 0.7 * self._pace.seconds
                    saved = now if is_due else saved
                    self._pace.update(stop - begun, now - clock, self._overhead)
                    writing = save(recording, with_state=is_due, commit=is_due)
                    divergences, recording = count(), None
                    if stop == end or self.python_outputs:  # the writer calls those functions
                        writing.result()
                    if stop == end:
                        return
            except KeyboardInterrupt:
                # The chains may be in the middle of a draw. Their finished draws are saved, and
                # a resumed run makes them again from the state saved last.
                self.interrupted = True
                save(recording, with_state=False, commit=True).result()

    def _write(self, stretch: Recording | None, state: Any, report: Report | None) -> None:
        journal, clock = self._journal, time.perf_counter()
        if stretch and stretch.first >= self._first and (length := min(stretch.lengths)):
            draws = stretch.read(slice(None), slice(length))
            journal.write(self._number, stretch.first - self._first, *draws)
        if state is not None:
            journal.write_states(self._number, *state)
        if report is not None:
            kept = max(self._first + self._attempt["draws"] - self.tune, 0)
            whole = dataclasses.replace(report, n_tune=self.tune, n_draws=kept)
            self._attempt["report"] = encode_report(whole)
            journal.commit()
            self._overhead = time.perf_counter() - clock


def _outline(snapshot: Sequence[Any]) -> list[Any]:
    return [{name: (x.shape, x.dtype) for name, x in part.items()} for part in snapshot]


def _sources(trace: Trace) -> dict[str, Any]:
    return {name: draws.source for name, draws in trace.group("posterior").items()}


def _size(trace: Trace) -> int:
    return sum(x.nbytes for table in (_sources(trace), *trace.step_stats) for x in table.values())


def _in_memory(values: Trace, stats: Trace, without: str = "") -> Trace:
    trace = Trace(
        {name: np.asarray(x) for name, x in _sources(values).items()},
        [{k: np.asarray(x) for k, x in step.items() if k != without} for step in stats.step_stats],
        chains=values.chains,
        report=values.report,
    )
    trace.model, trace.origin = values.model, values.origin
    return trace


def read_if_small(trace: Trace) -> Trace:
    return _in_memory(trace, trace) if _size(trace) <= SMALL_BYTES else trace


def bounded_warnings(trace: Trace) -> list[str]:
    """`convergence_warnings` for a stored trace, in memory that does not grow with its length.

    R-hat and ESS are those of evenly spaced draws, which have no more information than all. The
    energy and the depth of trees are judged by the last draws, and every divergence is counted.
    """
    if _size(trace) <= SMALL_BYTES:
        return convergence_warnings(trace)
    trace = trace[len(trace) - (trace.report.n_draws or len(trace)) :]
    per_draw = _size(trace) / len(trace)
    spaced = trace[:: math.ceil(len(trace) / max(SMALL_BYTES / per_draw, FEWEST_CHECKED))]
    if _size(spaced) > memory_limit() / 2:
        return ["Convergence was not checked, as even a part of the draws would fill the memory."]
    if len(spaced) == len(trace):
        return convergence_warnings(_in_memory(trace, trace))
    part = _in_memory(spaced, trace[-len(spaced) :], without="diverging")
    note = f"(Checked on {len(spaced):,} of the {len(trace):,} draws in each chain.)"
    warnings = [f"{warning} {note}" for warning in convergence_warnings(part)]
    if count := trace.count_stat("diverging"):
        warnings.append(
            f"{count:,} divergence{'s' * (count > 1)} after tuning, so estimates may be biased. "
            "pm.stats.convergence_warnings(trace) reads all the draws and says where they lie."
        )
    return warnings
