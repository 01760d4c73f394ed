"""One subject's solve, from its start through its doses to its last time."""

from __future__ import annotations

import math

from ppl.native.kernel import Doubles, Record, call_status, inlined, integers, kernel
from ppl.native.vectors import clear, copy
from ppl.ode import event_kernel as events
from ppl.ode.base_kernel import (
    interpolate,
    interpolate_rates,
    shortest_step,
    taped_step,
)
from ppl.ode.state import (
    BAD_TIME,
    CHATTERS,
    NOT_FINITE,
    OK,
    OUT_OF_STEPS,
    PREPARE,
    STALLED,
    TAPED_LENGTH,
    TAPED_STRICTNESS,
    TAPED_TIME,
    TAPED_VALUES,
)
from ppl.ode.step_kernel import advance, begin, commit, restart
from ppl.ode.switch_kernel import NONE, first_switch, settle

MOST_FLIPS = 200  # switches in a row with next to no time between them


@inlined
def own_row(s: Record, row: int) -> int:
    """The row of the initial states and parameters that serves a row of the result."""
    return int(s.subjects[row]) if s.n_subjects > 1 else 0


@inlined
def place_of(s: Record, own: int, direction: int) -> int:
    """Where the input that a direction moves lies, from the start of all subjects' own."""
    place = integers(s.places)[direction]
    if place < s.width:
        return own * s.width + place
    return place + (s.n_subjects - 1) * s.width


@kernel
def doses_of(s: Record, row: int, stop: int) -> tuple[int, int]:
    """The range of the doses that the subject of these rows has by the last of them."""
    first, end = 0, s.n_doses
    if not s.shares_doses:
        while first < end:
            middle = (first + end) // 2
            if s.dose_subjects[middle] < s.subjects[row]:
                first = middle + 1
            else:
                end = middle
        while end < s.n_doses and s.dose_subjects[end] == s.subjects[row]:
            end += 1
    while end > first and s.dose_times[end - 1] > s.times[stop - 1]:
        end -= 1
    return first, end


@kernel
def _are_in_order(times: Doubles, first: int, stop: int, t: float) -> bool:
    for i in range(first, stop):
        if not -math.inf < t <= times[i] < math.inf:
            return False
        t = times[i]
    return True


@kernel
def _start(s: Record, own: int, end: float, dose: int, last_dose: int) -> int:
    n, inputs, table = s.n, s.own + own * s.width, integers(s.functions) + 2 * PREPARE
    call_status(table[0], (inputs + n, s.shared, s.cache, table[1], s.scratch))
    begin(s, s.t0[own], end - s.t0[own])
    s.most_steps, s.stride, s.flips, s.n_taped, s.n_events = s.max_steps, 1e-5 * s.span, 0, 0, 0
    copy(s.here, inputs, n)
    clear(s.here + n, s.size - n)
    for k in range(s.columns):
        s.scales[k] = 1.0
    for k in range(s.n_moving if s.columns else 0):
        s.scales[k] = 1.0 / max(abs(s.own[place_of(s, own, k)]), 1.0)
        if k >= s.n_params:
            events.sensitivity(s, s.here, integers(s.places)[k], k)[0] = 1.0
    for d in range(dose, last_dose if s.columns and s.amounts_move else 0):
        column = events.dose_column(s, d - dose) + s.dose_times_move
        s.scales[column] = 1.0 / max(abs(s.amounts[d]), 1.0)
    clear(s.peaks, n)
    clear(s.modes, s.n_switches)
    settle(s)
    status = restart(s)
    copy(s.first_rates, s.here + s.size, n)
    if status == OK and s.columns and s.t0_moves:
        for i in range(n):
            events.sensitivity(s, s.here, i, s.n_moving)[0] = -s.first_rates[i]
        status = restart(s)
    return status


@kernel
def _nudge(s: Record, stop: float) -> None:
    """A tiny Euler step, for a mode that has no value past its boundary, as a guarded root."""
    size, end = s.size, min(s.t + 256 * shortest_step(s.t), stop)
    for i in range(size):
        s.there[i] = s.here[i] + (end - s.t) * s.here[size + i]
        s.there[size + i], s.there[2 * size + i] = s.here[size + i], 0.0
    commit(s, end)


@kernel
def _record(s: Record) -> int:
    if events.is_tape_full(s):
        return OUT_OF_STEPS
    step, n = taped_step(s, s.n_taped), s.n
    step[TAPED_TIME], step[TAPED_LENGTH], step[TAPED_STRICTNESS] = s.last_t, s.last_h, s.strictness
    copy(step + TAPED_VALUES, s.there, 2 * n)
    copy(step + (TAPED_VALUES + 2 * n), s.here, 3 * n)
    s.n_taped += 1
    return OK


@inlined
def _next_stop(s: Record, end: float, row: int, stop: int) -> float:
    while row < stop and s.times[row] <= s.t:
        row += 1
    return min(s.times[row], end) if row < stop else end


@kernel
def _run_to(s: Record, end: float, row: int, stop: int, kept: Doubles) -> tuple[int, int]:
    """Go on to the time `end`, filling the rows before it. Gives the status and the next row."""
    status = OK
    while status == OK and s.t < end:
        status, found = advance(s, _next_stop(s, end, row, stop) if s.is_series else end), NONE
        if status == STALLED and s.n_switches:
            _nudge(s, end)
        elif status != OK:
            break
        if s.n_switches:
            found = first_switch(s)
        if status == STALLED and found == NONE:
            break
        reached = s.t if found == NONE else s.switch_after
        while row < stop and s.times[row] < reached:
            interpolate(s, s.times[row], s.size, kept + row * s.kept_width)
            if s.times_move:
                interpolate_rates(s, s.times[row], kept + (row * s.kept_width + s.size))
            row += 1
        status = _record(s) if s.is_taping else OK
        if status == OK and found != NONE:
            s.flips = s.flips + 1 if reached - s.last_t < 1e-10 * s.span else 0
            status = CHATTERS if s.flips > MOST_FLIPS else events.switch(s, found)
    return status, row


@kernel
def solve_subject(s: Record, first: int, stop: int, kept: Doubles) -> int:
    """Fill the rows of `kept` from `first` to `stop`, which are those of one subject."""
    own, end, row = own_row(s, first), s.times[stop - 1], first
    if not 0 <= own < s.n_subjects:
        return BAD_TIME
    dose, last_dose = doses_of(s, first, stop)
    if not _are_in_order(s.times, first, stop, s.t0[own]):
        return BAD_TIME
    if not _are_in_order(s.dose_times, dose, last_dose, s.t0[own]):
        return BAD_TIME
    status = _start(s, own, end, dose, last_dose)
    for d in range(dose, last_dose + 1):
        if status == OK:
            status, row = _run_to(s, s.dose_times[d] if d < last_dose else end, row, stop, kept)
        if status == OK and d < last_dose:
            status = events.dose(s, d, d - dose)
    if status != OK:
        return status
    for at_end in range(row, stop):
        copy(kept + at_end * s.kept_width, s.here, s.kept_width)
    for i in range(first * s.kept_width, stop * s.kept_width):
        if not math.isfinite(kept[i]):
            return STALLED if row > first else NOT_FINITE
    return OK
