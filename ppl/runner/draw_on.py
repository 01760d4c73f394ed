"""Drawing on: a cheap run that is short of effective draws is made longer, and thinned.

The longer run begins again from the same seeds. So it is the first run continued, of which every
`thin`th state is kept, and a store or a worker needs nothing of the first run to make it.
"""

from __future__ import annotations

import logging
import math

import numpy as np

from ppl import stats
from ppl.common.memory import memory_limit
from ppl.common.progress import announce
from ppl.graph import calls_python
from ppl.model import Joint
from ppl.runner.run import Run
from ppl.stats.convergence import examine_mixing
from ppl.stats.mixing import ESS_PER_CHAIN, MARGIN, RHAT_LIMIT, Mixing
from ppl.structure.repair import switchable
from ppl.trace import Trace
from ppl.trace.warmup import after_warmup

log = logging.getLogger("ppl")

BUDGET = 4e10  # of `Chain.work`, for all chains and rounds: some ten seconds of one core
FEWEST_DRAWS, MOST_DRAWS = 500, 10_000  # fewer are a trial, and more are a length that was chosen
MOST_BYTES = 2**28  # of a trace, as two are held at once
AIM, WORTHWHILE = 4 * ESS_PER_CHAIN, 1.5 * ESS_PER_CHAIN  # the ESS of a chain after a round
NEARLY, WARM_THINNING = ESS_PER_CHAIN / 2, 3  # for a run with an earlier fit's tuning
MOST_GROWTH = 40  # in a round, as a low ESS is a rough one
# Chains in separate regions have an ESS under STUCK each, however long they would take to meet.
# They get one round, PROBE times as long.
STUCK, PROBE = 2.5, 16
MOST_ELEMENTS, BATCHES = 32, 16  # for the ESS of means


def drawn_on(run: Run, trace: Trace, draws: int) -> tuple[Trace, Mixing | None]:
    """`trace`, or a thinned run of its shape that mixes better; and its mixing, if examined."""
    size = trace.nchains * len(trace) * run.plan.bytes_per_draw(run.options.names)
    if run.interrupted or run.draws_call_python or not _fits_twice(size):
        return trace, None
    spent = 0
    try:
        while True:
            mixing, spent = examine_mixing(trace), spent + run.work
            fault = _fault(trace, mixing)
            if fault and run.is_warm:
                # Unless the run is only a little short, the borrowed tuning may be to blame.
                if run.thin == 1 and fault[1] > NEARLY * trace.nchains:
                    run.lengthen(WARM_THINNING)
                else:
                    run.warm_up_in_full()
            elif fault and (thin := _next_thinning(run, fault[1], draws, BUDGET - spent)):
                line = f"{fault[0]}, so the chains run longer and keep 1 draw in {thin}"
                announce(switchable(line, "draw_on"), run.options.progressbar)
                run.lengthen(thin)
            else:
                return trace, mixing
            earlier, trace = trace.report, run.draw(draws)
            trace.report.t_sampling = (trace.report.t_sampling or 0) + (earlier.t_sampling or 0)
            trace.report.n_gradients = (trace.report.n_gradients or 0) + (earlier.n_gradients or 0)
    except KeyboardInterrupt:
        log.warning("The longer run was interrupted, so you get the earlier, shorter one.")
        run.interrupted = True
        return trace, None


def _fits_twice(size: int) -> bool:
    """Asking the system for its memory would be a part of a small fit."""
    return size < MOST_BYTES / 16 or size <= min(MOST_BYTES, memory_limit() / 3)


def explain_drawing_on(is_on: bool, joint: Joint) -> str:
    if not is_on:
        return "Will not run longer after a low ESS or a high R-hat: draw_on=False."
    if calls_python(term.logp for term in joint.terms):
        return "Will not run longer: the density calls Python code, whose cost is not known."
    return "If a cheap run has a low ESS or a high R-hat, it is made longer and thinned."


def _next_thinning(run: Run, least_ess: float, draws: int, budget: float) -> int | None:
    """None if the budget cannot make the run good enough."""
    each = run.work / (run.tune + run.thin * draws)
    affordable = int((budget / each - run.tune) / draws)
    ess = least_ess / len(run.chains)
    if not ess > 0 or affordable < run.thin * max(WORTHWHILE / ess, 2):
        return None
    if ess < STUCK and run.thin > 1:
        return None
    growth = PROBE if ess < STUCK else min(max(AIM / ess, 2), MOST_GROWTH)
    return min(math.ceil(run.thin * growth), affordable)


def _fault(trace: Trace, mixing: Mixing | None) -> tuple[str, float] | None:
    """What more draws could cure, in words, and the least ESS."""
    if mixing is None or mixing.not_finite:
        return None
    ess, label = _least_ess_of_a_mean(trace)
    least = min(ess, mixing.least_ess)
    if mixing.low_ess:
        ess, label = mixing.low_ess[0].value, mixing.low_ess[0].label
    if ess < ESS_PER_CHAIN * trace.nchains:
        return f"The ESS of {label} is only {ess:.0f}", least
    if mixing.high_rhat:
        return f"The R-hat of {mixing.high_rhat[0].label} is above {RHAT_LIMIT}", least
    return None


def _least_ess_of_a_mean(trace: Trace) -> tuple[float, str]:
    """Ranks hide rare, long visits to a far region, which decide a parameter's mean and sd."""
    posterior, least = after_warmup(trace).group("posterior"), (math.inf, "")
    for variable in trace.model.free_variables()[:MOST_ELEMENTS] if trace.model else []:
        draws = posterior.get(variable.name)
        if draws is None or not 0 < draws.size <= MOST_ELEMENTS:
            continue
        x = np.ascontiguousarray(draws.columns().transpose(2, 0, 1), float)
        batches = x[..., : x.shape[2] // BATCHES * BATCHES].reshape(len(x), len(x[0]) * BATCHES, -1)
        with np.errstate(all="ignore"):
            rough = batches.shape[1] * x.var(axis=(1, 2)) / batches.mean(axis=2).var(axis=1)
            for i in np.flatnonzero(rough < MARGIN * ESS_PER_CHAIN * trace.nchains):
                least = min(least, (float(stats.ess(x[i], method="mean")), draws.label(int(i))))
    return least
