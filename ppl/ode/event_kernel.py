"""Doses and switches: how the states, the sensitivities and the adjoint pass them.

An event is its time, its number, the states before it, their rates before and after, and the modes
before. A dose has its own number, and switch `i` has `-1 - i`.
"""

from __future__ import annotations

import math

from ppl.native.kernel import Doubles, Record, inlined, kernel
from ppl.native.vectors import clear, copy
from ppl.ode.base_kernel import evaluate, interpolate, run
from ppl.ode.state import (
    AMOUNT,
    GAP_BACK,
    HEADER,
    JUMP,
    JUMP_BACK,
    OK,
    OUT_OF_STEPS,
    TAPED_VALUES,
    TARGET,
    TIME,
)
from ppl.ode.step_kernel import restart
from ppl.ode.switch_kernel import settle

WHEN, NUMBER, STATES = range(3)
# What a pulled-back cotangent starts with. Those of the moving parameters follow the states'.
OF_TIME, OF_AMOUNT, OF_STATES = range(3)


@inlined
def _event_size(s: Record) -> int:
    return STATES + 3 * s.n + s.n_switches


@inlined
def taped_event(s: Record, index: int) -> Doubles:
    """Events fill the tape from its end. Each is followed by the number of steps before it."""
    return s.tape + (s.tape_size - (index + 1) * (_event_size(s) + 1))


@inlined
def steps_before(s: Record, event: Doubles) -> int:
    return int(event[_event_size(s)])


@inlined
def is_tape_full(s: Record) -> bool:
    steps = (s.n_taped + 1) * (TAPED_VALUES + 5 * s.n)
    return steps + (s.n_events + 1) * (_event_size(s) + 1) > s.tape_size


@inlined
def sensitivity(s: Record, values: Doubles, state: int, column: int) -> Doubles:
    return values + (s.n + state * s.row_stride + column * s.column_stride)


@inlined
def dose_column(s: Record, count: int) -> int:
    """The first column of a subject's dose: that of its time, and then of its amount."""
    return s.n_moving + s.t0_moves + count * (s.dose_times_move + s.amounts_move)


@kernel
def _open(s: Record, number: int, values: Doubles, rates: Doubles) -> None:
    event, n = s.before, s.n
    event[WHEN], event[NUMBER] = s.t, number
    copy(event + STATES, values, n)
    copy(event + (STATES + n), rates, n)
    copy(event + (STATES + 2 * n), rates, n)
    copy(event + (STATES + 3 * n), s.modes, s.n_switches)


@kernel
def _close(s: Record) -> int:
    """Note the rates in the new modes, and put the event on the tape."""
    settle(s)
    evaluate(s, s.t, s.here, s.here + s.size)
    copy(s.before + (STATES + 2 * s.n), s.here + s.size, s.n)
    if s.is_taping:
        if is_tape_full(s):
            return OUT_OF_STEPS
        event = taped_event(s, s.n_events)
        copy(event, s.before, _event_size(s))
        event[_event_size(s)] = s.n_taped
        s.n_events += 1
    return OK


@kernel
def frame_event(s: Record, event: Doubles) -> None:
    """Put back what held just before it."""
    s.frame[TIME], number = event[WHEN], int(event[NUMBER])
    copy(s.frame + HEADER, event + STATES, s.n)
    copy(s.modes, event + (STATES + 3 * s.n), s.n_switches)
    if number >= 0:
        s.frame[AMOUNT], s.frame[TARGET] = s.amounts[number], s.dose_states[number]


@inlined
def _inner(a: Doubles, b: Doubles, count: int) -> float:
    total = 0.0
    for i in range(count):
        total += a[i] * b[i]
    return total


@kernel
def _delay(s: Record, event: Doubles) -> Doubles:
    """How the time of a switch moves with the states and the parameters."""
    frame_event(s, event)
    clear(s.probe, s.n_switches)
    s.probe[-1 - int(event[NUMBER])] = 1.0
    run(s, GAP_BACK, s.probe, s.pulled)
    slopes = s.pulled + OF_STATES
    speed = s.pulled[OF_TIME] + _inner(slopes, event + (STATES + s.n), s.n)
    for i in range(s.n + s.n_params):
        slopes[i] = -slopes[i] / speed if speed != 0.0 and math.isfinite(speed) else 0.0
    return slopes


@kernel
def _along(s: Record, slopes: Doubles, column: int) -> float:
    """The derivative in one direction, of what has these slopes in the states and parameters."""
    total = slopes[s.n + column] if column < s.n_params else 0.0
    for j in range(s.n):
        if slopes[j] != 0.0:
            total += slopes[j] * sensitivity(s, s.here, j, column)[0]
    return total


@kernel
def switch(s: Record, index: int) -> int:
    """Cut the last step at a switch that was found in it, and change the modes."""
    n, rates = s.n, s.before + (STATES + s.n)
    interpolate(s, s.switch_before, s.size, s.trial)
    evaluate(s, s.switch_before, s.trial, s.stages)
    interpolate(s, s.switch_after, s.size, s.weights)
    copy(s.here, s.weights, s.size)
    s.t = s.switch_after
    _open(s, -1 - index, s.trial, s.stages)
    status = _close(s)
    if s.columns:
        slopes = _delay(s, s.before)
        for k in range(s.used_columns):
            delay = _along(s, slopes, k)
            for i in range(n):
                sensitivity(s, s.here, i, k)[0] += (rates[i] - rates[n + i]) * delay
        settle(s)
    return status or restart(s)


@kernel
def dose(s: Record, number: int, count: int) -> int:
    """Give a dose, which has `count` others of the subject's before it."""
    n, new, rates, column = s.n, s.trial, s.before + (STATES + s.n), dose_column(s, count)
    _open(s, number, s.here, s.here + s.size)
    frame_event(s, s.before)
    run(s, JUMP, s.here, new)
    for i in range(n if s.columns else 0):
        clear(s.probe, n)
        s.probe[i] = 1.0
        run(s, JUMP_BACK, s.probe, s.pulled)
        for k in range(s.columns):
            sensitivity(s, new, i, k)[0] = _along(s, s.pulled + OF_STATES, k)
        if s.dose_times_move:
            carried = s.pulled[OF_TIME] + _inner(s.pulled + OF_STATES, rates, n)
            sensitivity(s, new, i, column)[0] = carried
        if s.amounts_move:
            sensitivity(s, new, i, column + s.dose_times_move)[0] = s.pulled[OF_AMOUNT]
    copy(s.here, new, s.size)
    status = _close(s)
    if s.columns and s.dose_times_move:
        for i in range(n):
            sensitivity(s, s.here, i, column)[0] -= rates[n + i]
    return status or restart(s)


@kernel
def pull_through(s: Record, event: Doubles, of_times: Doubles, of_amounts: Doubles) -> None:
    """Take the adjoint to just before an event, and add to a dose's cotangents."""
    n, adjoint, number = s.n, s.here, int(event[NUMBER])
    before, after = event + (STATES + n), event + (STATES + 2 * n)
    if number < 0:
        gain, slopes = _inner(adjoint, before, n) - _inner(adjoint, after, n), _delay(s, event)
        for i in range(n + s.n_params):
            adjoint[i] += gain * slopes[i]
        return
    frame_event(s, event)
    run(s, JUMP_BACK, adjoint, s.pulled)
    slopes = s.pulled + OF_STATES
    of_times[number] += s.pulled[OF_TIME] + _inner(slopes, before, n) - _inner(adjoint, after, n)
    of_amounts[number] += s.pulled[OF_AMOUNT]
    copy(adjoint, slopes, n)
    for i in range(n, n + s.n_params):
        adjoint[i] += slopes[i]
