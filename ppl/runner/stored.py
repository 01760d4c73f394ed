"""The storage that writes a run's draws and state to disk as it goes, and can resume from them."""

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
from ppl.native.blas import inherit_blas_limit
from ppl.runner.callback import LengthSoFar
from ppl.runner.probes import changed_function, probe
from ppl.runner.recording import Pace, Recording
from ppl.runner.run import Run
from ppl.runner.storage import Storage
from ppl.stats import convergence_warnings
from ppl.stats.convergence import warnings_given
from ppl.stats.mixing import Mixing
from ppl.store.journal import Journal, open_journal, refusal
from ppl.store.saving import encode_report
from ppl.trace import Report, Trace

log = logging.getLogger("ppl")

BLOCK_BYTES = 2**24  # of draws in memory, for each of two blocks: one fills, one is written
SMALL_BYTES = 2**24  # a trace up to this size is returned in memory and checked whole
FEWEST_CHECKED = 1000  # draws in each chain


def _longest_block(run: Run) -> int:
    """A power of two, like the length of a chunk, so that no chunk need be written twice."""
    size = max(run.plan.bytes_per_draw(run.options.names), 8 * run.plan.joint.layout.size)
    return 1 << max(BLOCK_BYTES // (size * len(run.chains)), 1).bit_length() - 1


class Store(Storage, contextlib.ExitStack):
    """Keeps the draws on disk, where its traces hold all of them from the first on.

    It draws only what the store lacks. So a resumed `sample` repeats the calls of the unbroken one,
    with their decisions to retry or to go on, and those cost nothing until it has caught up.
    """

    trace_so_far = LengthSoFar

    def __init__(self, root: Path, resume: bool, identity: dict[str, Any], draws: int) -> None:
        super().__init__()
        self._root, self._resume, self._identity, self._draws = root, resume, identity, draws
        self._retries = -1

    @contextlib.contextmanager
    def _open(self, run: Run) -> Iterator[Journal]:
        run.chains[0].snapshot()  # a state that cannot be stored is refused before a store is made
        nothing = Recording(run.plan, len(run.chains), 0, 0, run.options.names)
        empty = run.as_trace(nothing.read(slice(None), slice(0)), run.options.numbers)
        chunk = max(min(_longest_block(run), 1 << (self._draws - 1).bit_length()), 1024)
        image = empty, chunk, run.options.keep_tuning and run.tune > 0
        try:
            with open_journal(self._root, self._resume, self._identity, *image) as journal:
                yield journal
        except OSError as error:
            if error.errno is not None:
                error.add_note(
                    f"The store {self._root} keeps what was saved before this. Once the cause is "
                    "removed, the same call with resume=True goes on from there."
                )
            raise

    def begin(self, run: Run) -> None:
        """Take up the next attempt where the store has it."""
        if self._retries < 0:
            self._journal = self.enter_context(self._open(run))
        self._retries += run.thin == 1
        journal = self._journal
        if (number := journal.find_attempt(self._retries, run.thin)) is None:
            # A thinned run is shown only when it is done: until then the shorter one is whole.
            shown = self._number if run.thin > 1 else None
            number = journal.add_attempt(self._retries, run.thin, shown)
        self._number: int = number
        self._length = 0  # of the last trace
        self._first = 0 if run.options.keep_tuning else run.tune  # the draw in the first row
        self._pace, self._overhead = Pace(), 0.0
        self._attempt = journal.attempts[number]
        self._report = Report(**self._attempt["report"])
        if (snapshots := journal.states(number)) is not None:
            self._restore(run, snapshots)

    def _restore(self, run: Run, snapshots: Sequence[Any]) -> None:
        for chain, snapshot in zip(run.chains, snapshots, strict=True):
            try:
                chain.restore(snapshot)
                fits = _outline(chain.snapshot()) == _outline(snapshot)
            except (KeyError, ValueError, TypeError):
                fits = False
            if not fits:
                raise refusal(
                    self._root,
                    "step methods that keep another state, as in another release",
                )
        values, _ = self._journal.draws(self._number)
        if function := changed_function(run, self._attempt["probes"], values):
            raise refusal(self._root, f"another model: {function} now gives other values")

    def draw(self, run: Run, draws: int) -> Trace:
        end = max(self._first + self._length, run.tune) + draws
        if self._attempt["draws"] < end - self._first or not self._attempt["state"]:
            self._draw_to(run, end)
        length = min(self._attempt["draws"], end - self._first)
        if run.interrupted:
            advice = f"resume=True goes on from the store {self._root}"
            if run.thin > 1:
                raise KeyboardInterrupt
            if length <= self._length:
                log.warning("Sampling was interrupted before it had any new draws; %s.", advice)
                raise KeyboardInterrupt
            log.warning("Sampling was interrupted at %d draws in each chain; %s.", length, advice)
        self._length = length
        kept = max(self._first + length - run.tune, 0)
        report = dataclasses.replace(self._report, n_tune=run.tune, n_draws=kept)
        return run.as_trace(self._journal.draws(self._number), run.options.numbers, report)[:length]

    def extend(self, run: Run, trace: Trace, draws: int) -> Trace:
        before = self._report
        longer = self.draw(run, draws)
        for name in "t_sampling", "n_gradients":  # `trace` also counts the earlier attempts
            total, own, now = (getattr(r, name) or 0 for r in (trace.report, before, self._report))
            setattr(longer.report, name, total - own + now)
        return longer

    def finish(self, run: Run, trace: Trace, check: bool, mixing: Mixing | None) -> Trace:
        if _size(trace) <= SMALL_BYTES:
            trace = _in_memory(trace, trace)
        if check:
            trace.report.warnings += bounded_warnings(trace, mixing)
        if not run.interrupted and len(trace) == self._attempt["draws"]:
            self._journal.run["shown"] = self._number
            self._journal.commit(finished=True, report=trace.report)
        return trace

    def _draw_to(self, run: Run, end: int) -> None:
        options, chains, longest = run.options, run.chains, _longest_block(run)
        began = saved = time.perf_counter()
        earlier_seconds = self._report.t_sampling or 0.0
        recording, divergences = None, 0
        writing: Future[None] | None = None

        def count() -> int:
            return divergences + (recording.count("diverging", run.tune) if recording else 0)

        def save(block: Recording | None, with_state: bool, commit: bool) -> Future[None]:
            state = ([chain.snapshot() for chain in chains], probe(run)) if with_state else None
            seconds = earlier_seconds + time.perf_counter() - began
            report = Report(run.tune, t_sampling=seconds, n_gradients=run.gradients, thin=run.thin)
            if writing is not None:
                writing.result()
            self._report = report
            return writer.submit(self._write, block, state, report if commit else None)

        writer = ThreadPoolExecutor(1, initializer=inherit_blas_limit)
        with writer, run.progress(end, count) as show:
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
                    recording = Recording(run.plan, len(chains), first, stop, options.names)
                    if stop > begun:
                        run.executor.fill(run, recording, show)
                    now = time.perf_counter()
                    is_due = stop == end or now - saved >= 0.7 * self._pace.seconds
                    saved = now if is_due else saved
                    self._pace.update(stop - begun, now - clock, self._overhead)
                    writing = save(recording, with_state=is_due, commit=is_due)
                    divergences, recording = count(), None
                    if stop == end or run.python_outputs:  # the writer calls those functions
                        writing.result()
                    if stop == end:
                        return
            except KeyboardInterrupt:
                # The chains may be in the middle of a draw. Their finished draws are saved, and
                # a resumed run makes them again from the state saved last.
                run.interrupted = True
                save(recording, with_state=False, commit=True).result()

    def _write(self, block: Recording | None, state: Any, report: Report | None) -> None:
        journal, clock = self._journal, time.perf_counter()
        if block and block.first >= self._first and (length := min(block.lengths)):
            draws = block.read(slice(None), slice(length))
            journal.write(self._number, block.first - self._first, *draws)
        if state is not None:
            journal.write_states(self._number, *state)
        if report is not None:
            kept = max(self._first + self._attempt["draws"] - (report.n_tune or 0), 0)
            self._attempt["report"] = encode_report(dataclasses.replace(report, n_draws=kept))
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


def bounded_warnings(trace: Trace, mixing: Mixing | None = None) -> list[str]:
    """`convergence_warnings` for a stored trace, in memory that does not grow with its length.

    R-hat and ESS are those of evenly spaced draws, which have no more information than all. The
    energy and the depth of trees are judged by the last draws, and every divergence is counted.
    """
    if _size(trace) <= SMALL_BYTES:
        return warnings_given(trace, mixing)
    trace = trace[len(trace) - (trace.report.n_draws or len(trace)) :]
    per_draw = _size(trace) / len(trace)
    spaced = trace[:: math.ceil(len(trace) / max(SMALL_BYTES / per_draw, FEWEST_CHECKED))]
    if _size(spaced) > memory_limit() / 2:
        return ["Convergence was not checked, as even a part of the draws would fill the memory."]
    if len(spaced) == len(trace):
        return warnings_given(_in_memory(trace, trace), mixing)
    part = _in_memory(spaced, trace[-len(spaced) :], without="diverging")
    note = f"(Checked on {len(spaced):,} of the {len(trace):,} draws in each chain.)"
    warnings = [f"{warning} {note}" for warning in convergence_warnings(part)]
    if count := trace.count_stat("diverging"):
        warnings.append(
            f"{count:,} divergence{'s' * (count > 1)} after tuning, so estimates may be biased. "
            "pm.stats.convergence_warnings(trace) reads all the draws and says where they lie."
        )
    return warnings
