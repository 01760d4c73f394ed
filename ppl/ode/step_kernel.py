"""Adaptive steps: the explicit method, the control of their length, and the choice of method."""

from __future__ import annotations

import math

from ppl.native.kernel import Record, inlined, integers, kernel, reordered, stack
from ppl.ode import radau_kernel as radau
from ppl.ode.base_kernel import evaluate, excess, run, shortest_step, weigh
from ppl.ode.state import (
    AUTO,
    BULGE,
    ERROR,
    FINEST_RTOL,
    LENGTH,
    NODES,
    NOT_FINITE,
    OK,
    OUT_OF_STEPS,
    RADAU,
    STAGES,
    STALLED,
    STEP,
    TERMS,
    TIME,
    UNIT,
)

SAFETY, MOST_GROWTH, MOST_SHRINKING = 0.9, 8.0, 0.1
FEWEST_FORCED = 64  # steps over the span, if the rates follow the time and so might hide a pulse
PATIENCE = 32  # explicit steps between looks at the Jacobian
# A step times the Jacobian's radius: from which the implicit method is tried, and the most at
# which the explicit pair and the series are stable.
SUSPECT_REACH, STABLE_REACH, SERIES_REACH = 0.2, 3.3, 7.0
TRIAL_STEPS = 10  # implicit steps that may be lost on a trial
BURST = 50  # a state's rate, in its largest size over the time since the last jump
_ONE = 1023 << 52


@inlined
def _rough_power(x: float, exponent: float) -> float:
    """Within 7%, as a double's bits are nearly its logarithm. `pow` is slow beside a step."""
    cell = stack(1)
    cell[0] = x
    integers(cell)[0] = _ONE + int((integers(cell)[0] - _ONE) * exponent)
    return cell[0]


@reordered
def _explicit(s: Record, h: float) -> float:
    """The `excess` of a step of length `h`, which it leaves in `there`."""
    size, here, there, k = s.size, s.here, s.there, s.stages
    for i in range(size):
        k[i] = here[size + i]
    for stage in range(6):
        row = STAGES[stage]
        for i in range(size):
            there[i] = here[i] + h * row[0] * k[i]
        for j in range(1, stage + 1):
            factor, rates = h * row[j], k + j * size
            for i in range(size):
                there[i] += factor * rates[i]
        evaluate(s, s.t + NODES[stage] * h, there, k + (stage + 1) * size)
    for i in range(size):
        bulge = error = 0.0
        for j in range(7):
            bulge += BULGE[j] * k[j * size + i]
            error += ERROR[j] * k[j * size + i]
        there[size + i], there[2 * size + i] = k[6 * size + i], h * bulge
        there[3 * size + i] = h * error
    weigh(s, there)
    return excess(s, there + 3 * size)


@kernel
def _watch_sizes(s: Record) -> None:
    """Adapt the tolerances to the states.

    In a burst, as of a relaxation oscillator, the sensitivities swell to the rates times the shift
    of its time. Their errors stay when they shrink again, so there they are held more strictly.
    """
    if s.peak < 1.0 and s.scales_atol:
        for i in range(s.n):
            s.peak = max(s.peak, abs(s.here[i]))
        s.frame[UNIT] = min(max(s.peak, 1e-200), 1.0) if s.peak > 0.0 else 1.0
    if s.columns or s.is_taping:
        speed, least = 0.0, s.frame[UNIT] / s.rtol
        for i in range(s.n):
            s.peaks[i] = max(s.peaks[i], abs(s.here[i]) + least * s.atol[i])
            speed = max(speed, abs(s.here[s.size + i]) / s.peaks[i])
        s.strictness = min(max(speed * (s.t - s.origin) * (1 / BURST), 1.0), s.rtol / FINEST_RTOL)


@kernel
def begin(s: Record, t: float, span: float) -> None:
    s.t, s.span, s.h, s.steps, s.peak = t, span, 0.01 * span, 0, 0.0
    s.longest = span / FEWEST_FORCED if s.is_forced else math.inf
    s.is_implicit, s.patience, s.waited = s.method == RADAU, PATIENCE, 0
    s.frame[UNIT] = s.strictness = 1.0


@kernel
def restart(s: Record) -> int:
    """After the values or the modes have jumped."""
    here, size = s.here, s.size
    evaluate(s, s.t, here, here + size)
    s.has_past, s.jacobian_age = False, radau.STALE
    if not s.is_backward:
        s.origin = s.t
        _watch_sizes(s)
    for i in range(2 * size):
        if not math.isfinite(here[i]):
            return NOT_FINITE
    largest = fastest = 0.0
    for i in range(s.n):
        largest, fastest = max(largest, abs(here[i])), max(fastest, abs(here[size + i]))
    change = (2.0 if s.is_series and not s.is_implicit else 0.2) * largest
    if 0.0 < change < s.h * fastest:
        s.h = max(change / fastest, 1e-3 * s.h)
    s.h = max(s.h, 1000 * shortest_step(s.t))
    return OK


@inlined
def commit(s: Record, end: float) -> None:
    """Move to the point in `there`, which then holds the start of the step."""
    s.here, s.there = s.there, s.here
    s.last_t, s.last_h, s.t = s.t, end - s.t, end


@kernel
def _try_implicit(s: Record, stop: float) -> None:
    if stop - s.t > 2 * TRIAL_STEPS * s.implicit_cost * s.h:
        radau.find_jacobian(s)
        if s.h * s.radius > SUSPECT_REACH:
            s.is_implicit, s.credit = True, 0.0
            s.explicit_reach = min(s.h * s.radius, SERIES_REACH if s.is_series else STABLE_REACH)


@kernel
def _review_implicit(s: Record) -> None:
    """Go back once implicit steps have cost more than the explicit ones that they replaced."""
    replaced = s.last_h * s.radius / s.explicit_reach
    s.credit = min(s.credit + replaced / s.implicit_cost - 1.0, TRIAL_STEPS)
    if s.credit == TRIAL_STEPS:
        s.patience = PATIENCE // 2
    elif s.credit < -TRIAL_STEPS:
        s.is_implicit, s.patience = False, 2 * s.patience


@kernel
def advance(s: Record, stop: float) -> int:
    """Take one step that meets the tolerance, and ends at `stop` or before."""
    growth = MOST_GROWTH
    if s.method == AUTO and s.is_implicit and s.has_past:
        _review_implicit(s)
        if not s.is_implicit:
            evaluate(s, s.t, s.here, s.here + s.size)
    while s.steps < s.most_steps:
        s.steps += 1
        if not s.h > shortest_step(s.t):
            return STALLED
        if s.method == AUTO and not s.is_implicit:
            s.waited += 1
            if s.waited > s.patience + s.n:
                s.waited = 0
                _try_implicit(s, stop)
        wanted = min(s.h, max(s.longest, 1000 * shortest_step(s.t)))
        end = stop if s.t + 1.05 * wanted >= stop else s.t + wanted
        h = end - s.t
        if s.is_implicit:
            error = radau.attempt(s, h)
        elif s.is_fused and not s.is_backward:
            s.frame[TIME], s.frame[LENGTH] = s.t, h
            run(s, STEP, s.here, s.there)
            error = s.there[3 * s.size] * (s.strictness * s.strictness) ** 2
        else:
            error = _explicit(s, h)
        order = 4 if s.is_implicit else TERMS if s.is_series else 5
        factor = SAFETY * _rough_power(error, -0.25 / order)
        if error <= 1.0:
            commit(s, end)
            if not s.is_backward:
                _watch_sizes(s)
            if s.is_implicit and s.n > radau.ALWAYS_FRESH and 0.95 < factor < 1.4:
                factor = 1.0  # which keeps the factorisations
            s.h, s.has_past = min(h * factor, growth * wanted), True
            if h < 0.5 * wanted:  # cut short by the stop, so its error says little
                s.h = max(s.h, wanted)
            return OK
        factor = max(factor, MOST_SHRINKING) if error < math.inf else 0.3
        # Shorter by more than rounding, or the same step would be tried for ever.
        s.h, growth = min(h, wanted) * min(factor, SAFETY), 1.0
    return OUT_OF_STEPS
