"""Sampling on until the result is good enough: past divergences, and up to a target ESS."""

from __future__ import annotations

import logging

import numpy as np

from ppl.common.memory import memory_limit
from ppl.runner.run import Run
from ppl.stats import ess, rhat
from ppl.trace import Draws, Trace
from ppl.trace.warmup import warmup_length

log = logging.getLogger("ppl")

RETRY_TARGETS = 0.95, 0.99
TOLERATED_DIVERGENCES = 0.001  # as a share of the draws
HIGHEST_RHAT = 1.01
FEWEST_DRAWS = 100  # for an ESS that can be relied on


def retry_divergent(run: Run, trace: Trace, draws: int) -> Trace:
    """Start a run that diverged again with smaller steps, at most twice.

    The last run is kept whole, whether or not it is better: choosing would bias the result.
    """
    tune, before = 2 * run.full_tune, np.inf
    for target in RETRY_TARGETS:
        count, total = trace.count_stat("diverging"), trace.nchains * len(trace)
        # Steps that hit a wall in the density diverge however small they are.
        is_hopeless = count > before / 2
        if run.interrupted or is_hopeless or count <= max(1, TOLERATED_DIVERGENCES * total):
            break
        log.warning(
            "%d draws diverged, so sampling starts again with target_accept=%g and tune=%d. "
            "Set target_accept yourself to prevent this.",
            *(count, target, tune),
        )
        spent, before = trace.report, count
        run.restart(target, tune)
        try:
            trace = run.draw(draws)
        except KeyboardInterrupt:
            log.warning("The earlier run is returned.")
            run.interrupted = True
            break
        trace.report.t_sampling = (trace.report.t_sampling or 0) + (spent.t_sampling or 0)
        trace.report.n_gradients = (trace.report.n_gradients or 0) + (spent.n_gradients or 0)
    return trace


def draw_until(
    run: Run, trace: Trace, target_ess: float, max_draws: int
) -> tuple[Trace, str | None]:
    """`trace`, extended until it has the ESS and its chains agree; and why, if it stops short."""
    while not run.interrupted:
        kept = trace[warmup_length(trace) :]
        least, highest, name = _mixing(kept, run) if len(kept) >= 4 else (0.0, np.inf, "")
        if least >= target_ess and highest < HIGHEST_RHAT and len(kept) >= FEWEST_DRAWS:
            return trace, None
        size = trace.nchains * run.plan.bytes_per_draw(run.options.names)
        limit = min(max_draws, int(memory_limit() / (2 * size)))  # appending copies the draws
        if len(kept) >= limit:
            reason = "max_draws" if limit == max_draws else "the limit on memory"
            return trace, (
                f"Sampling stopped at {reason}, {len(kept):,} draws in each chain, short of "
                f"target_ess={target_ess:g} with R-hat under {HIGHEST_RHAT}: the least ESS is "
                f"{least:.0f} ({name}) and the highest R-hat {highest:.3f}."
            )
        growth = min(max(1.1 * target_ess / max(least, 1.0), 1.25), 5.0)
        wanted = min(max(int(growth * len(kept)), FEWEST_DRAWS), limit)
        try:
            trace = run.extend(trace, wanted - len(kept))
        except KeyboardInterrupt:
            break
    return trace, f"Sampling was interrupted before it reached target_ess={target_ess:g}."


def _mixing(trace: Trace, run: Run) -> tuple[float, float, str]:
    """The least bulk or tail ESS, the highest R-hat, and the variable with that ESS."""
    least, highest, worst = np.inf, 1.0, ""
    for name in run.options.names or run.plan.joint.naturals:
        values = {"x": Draws("x", trace.array(name))}
        # A constant, such as the diagonal of a correlation matrix, has neither.
        sizes = np.fmin(ess(values, method="bulk")["x"], ess(values, method="tail")["x"])
        size = np.fmin.reduce(np.ravel(sizes), initial=np.inf)
        highest = np.fmax.reduce(np.ravel(rhat(values)["x"]), initial=highest)
        if size < least:
            least, worst = size, name
    return (least if worst else 0.0), highest, worst
