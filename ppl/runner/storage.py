"""Where a run keeps its draws: the interface, and the default, which is memory."""

from __future__ import annotations

import logging
import time
from typing import TYPE_CHECKING

from ppl.runner.callback import TraceSoFar
from ppl.runner.recording import Recording
from ppl.stats.convergence import warnings_given
from ppl.stats.mixing import Mixing
from ppl.trace import Report, Trace

if TYPE_CHECKING:
    from ppl.runner.run import Run

log = logging.getLogger("ppl")


class Storage:
    """Keeps the draws in memory. `stored.Store` keeps them on disk."""

    trace_so_far = TraceSoFar  # what a callback is given

    def begin(self, run: Run) -> None:
        """Take note that the run has new chains."""

    def draw(self, run: Run, draws: int) -> Trace:
        options, begun = run.options, run.chains[0].draw
        end = max(begun, run.tune) + draws
        kept = begun if options.keep_tuning else end - draws
        first = begun if options.callback else kept
        recording = Recording(run.plan, len(run.chains), first, end, options.names)
        gradients, clock = run.gradients, time.perf_counter()
        try:
            with run.progress(end, lambda: recording.count("diverging", run.tune)) as show:
                run.executor.fill(run, recording, show)
        except KeyboardInterrupt:
            run.interrupted = True
            if run.thin > 1:  # the run that it lengthens is whole
                raise
            if max(recording.lengths) <= kept - first:
                log.warning("Sampling was interrupted before it had any new draws to keep.")
                raise
        seconds = time.perf_counter() - clock

        chosen = [i for i, length in enumerate(recording.lengths) if length > kept - first]
        chosen = chosen or list(range(len(run.chains)))
        length = min(recording.lengths[i] for i in chosen)
        report = Report(
            n_tune=run.tune if run.is_warm and begun == run.tune else max(run.tune - begun, 0),
            n_draws=max(first + length - (end - draws), 0),
            t_sampling=seconds,
            n_gradients=run.gradients - gradients,
            thin=run.thin,
        )
        if run.interrupted:
            log.warning(
                "Sampling was interrupted: the trace has %d of %d draws, in %d of %d chains.",
                *(report.n_draws, draws, len(chosen), len(run.chains)),
            )
        everyone = len(chosen) == len(run.chains)
        values, stats = recording.read(
            slice(None) if everyone else chosen, slice(kept - first, length)
        )
        numbers = [options.numbers[i] for i in chosen]
        return run.as_trace((values, stats), numbers, report)

    def extend(self, run: Run, trace: Trace, draws: int) -> Trace:
        more = self.draw(run, draws)
        if more.nchains == trace.nchains:
            trace.append(more)
        return trace

    def finish(self, run: Run, trace: Trace, check: bool, mixing: Mixing | None) -> Trace:
        """Accept `trace` as the result. With `check`, its report gains convergence warnings.

        `mixing` is that of the trace, if it has been examined.
        """
        if check:
            trace.report.warnings += warnings_given(trace, mixing)
        return trace
