"""The solver's entry point: the states at all rows, or the cotangents of all inputs."""

from __future__ import annotations

import math
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.extending import intrinsic

from ppl.compiler.kernels.arrays import fill
from ppl.native.kernel import (
    Doubles,
    Integers,
    Record,
    address_of,
    export,
    inlined,
    integers,
    kernel,
    record_of,
)
from ppl.native.vectors import clear, copy
from ppl.ode import event_kernel as events
from ppl.ode.base_kernel import seek, taped_step
from ppl.ode.forward_kernel import doses_of, own_row, place_of, solve_subject
from ppl.ode.state import (
    ARRAYS_AT,
    COTANGENTS,
    INPUTS_AT,
    OK,
    RUNNING_AT,
    SOLVER,
    STATES,
    TABLES_AT,
    TAPED_STRICTNESS,
    TAPED_TIME,
    UNIT,
)
from ppl.ode.step_kernel import advance, begin, restart

as_solver = record_of(SOLVER)

MOST_SPANNED = 4  # forward steps in one of the adjoint, which could else pass over a pulse
STEPS_FOR_A_ROW = 200  # that the adjoint may take beyond `max_steps`, as each row restarts it


@intrinsic
def _count(_: Any, counter: Any) -> Any:
    def emit(context: Any, builder: Any, _: Any, arguments: Any) -> Any:
        builder.atomic_rmw("add", arguments[0], ir.IntType(64)(1), "monotonic")
        return context.get_dummy_value()

    return types.none(counter), emit


@kernel
def _open(plan: Integers, inputs: Doubles, work: Doubles) -> Record:
    """The solver's record, at the start of `work`."""
    slots = integers(work)
    for i in range(RUNNING_AT):
        base = address_of(inputs) if i < TABLES_AT else address_of(plan)
        base = base if i < ARRAYS_AT else address_of(work)
        slots[i] = plan[i] if i < INPUTS_AT else base + 8 * plan[i]
    s = as_solver(work)
    s.is_backward = s.is_taping = False
    return s


@inlined
def _end_of_subject(s: Record, first: int) -> int:
    stop = first + 1
    while stop < s.n_rows and s.subjects[stop] == s.subjects[first]:
        stop += 1
    return stop


@kernel
def _solve(s: Record, kept: Doubles) -> int:
    first, status = np.int64(0), OK
    while status == OK and first < s.n_rows:
        stop = _end_of_subject(s, first)
        first, status = stop, solve_subject(s, first, stop, kept)
    return status


@inlined
def _cotangent(s: Record, part: Doubles, out: Doubles) -> Doubles:
    """The part of `out` that lies where `part` does among the inputs."""
    return out + (address_of(part) - address_of(s.times)) // 8


@kernel
def _contract(s: Record, first: int, stop: int, g: Doubles, kept: Doubles, out: Doubles) -> None:
    """By the sensitivities."""
    own, totals = own_row(s, first), s.trial
    clear(totals, s.columns)
    for row in range(first, stop):
        for i in range(s.n):
            if g[row * s.n + i] != 0.0:
                slopes = events.sensitivity(s, kept + row * s.kept_width, i, 0)
                for k in range(s.columns):
                    totals[k] += g[row * s.n + i] * slopes[k * s.column_stride]
    for k in range(s.n_moving):
        _cotangent(s, s.own, out)[place_of(s, own, k)] += totals[k]
    if s.t0_moves:
        _cotangent(s, s.t0, out)[own] += totals[s.n_moving]
    dose, last_dose = doses_of(s, first, stop)
    for d in range(dose, last_dose):
        column = events.dose_column(s, d - dose)
        if s.dose_times_move:
            _cotangent(s, s.dose_times, out)[d] += totals[column]
        if s.amounts_move:
            _cotangent(s, s.amounts, out)[d] += totals[column + s.dose_times_move]


@kernel
def _set_floors(s: Record, first: int, stop: int, g: Doubles, kept: Doubles) -> None:
    """The adjoint's absolute tolerances: errors that weigh as little as those of the states."""
    n, largest = s.n, 1e-200
    for row in range(first, stop):
        for i in range(n):
            size = abs(kept[row * s.kept_width + i]) + s.atol[i] * s.frame[UNIT] / s.rtol
            largest = max(largest, abs(g[row * n + i]) * size)
    for i in range(n):
        s.floors[i] = 0.1 * s.rtol * largest / s.peaks[i]
    for k in range(s.n_params):
        size = max(abs(s.own[place_of(s, own_row(s, first), k)]), 1.0)
        s.floors[n + k] = 0.1 * s.rtol * largest / size


@kernel
def _go_back(s: Record, t: float) -> int:
    """From the time `origin` to `t`."""
    s.t, length = 0.0, s.origin - t
    status = restart(s) if length > 0.0 else OK
    while status == OK and s.t < length:
        now = s.origin - s.t
        seek(s, now)
        s.strictness, s.longest = taped_step(s, s.cursor)[TAPED_STRICTNESS], math.inf
        if s.cursor - MOST_SPANNED >= s.first_step:
            s.longest = now - taped_step(s, s.cursor - MOST_SPANNED)[TAPED_TIME]
        status = advance(s, length)
    s.origin = t
    return status


@kernel
def _adjoint(s: Record, first: int, stop: int, g: Doubles, kept: Doubles, out: Doubles) -> int:
    """By solving again with a tape, and then the adjoint equation backwards along it."""
    n, own, row = s.n, own_row(s, first), stop - 1
    s.size, s.is_backward, s.is_taping = n, False, True
    status = solve_subject(s, first, stop, kept)
    if status != OK:
        return status
    _set_floors(s, first, stop, g, kept)
    s.size, s.is_backward, s.cursor = n + s.n_params, True, s.n_taped - 1
    s.origin = s.t
    begin(s, 0.0, s.span)
    s.most_steps += STEPS_FOR_A_ROW * (stop - first)
    clear(s.here, s.size)
    for index in range(s.n_events - 1, -2, -1):
        event = events.taped_event(s, max(index, 0))
        start = event[events.WHEN] if index >= 0 else s.t0[own]
        s.first_step = events.steps_before(s, event) if index >= 0 else 0
        while status == OK and row >= first and s.times[row] >= start:
            status = _go_back(s, s.times[row])
            for i in range(n):
                s.here[i] += g[row * n + i]
            row -= 1
        status = status or _go_back(s, start)
        if status != OK:
            return status
        if index >= 0:
            of_times, of_amounts = _cotangent(s, s.dose_times, out), _cotangent(s, s.amounts, out)
            events.pull_through(s, event, of_times, of_amounts)
            s.n_taped, s.cursor = s.first_step, s.first_step - 1
    for k in range(s.n_moving):
        found = s.here[n + k] if k < s.n_params else s.here[integers(s.places)[k]]
        _cotangent(s, s.own, out)[place_of(s, own, k)] += found
    for i in range(n):
        _cotangent(s, s.t0, out)[own] -= s.here[i] * s.first_rates[i]
    return OK


@kernel
def _pull_back(s: Record, g: Doubles, kept: Doubles, out: Doubles) -> int:
    first, status, n, size = np.int64(0), OK, s.n, s.size
    clear(out, s.n_inputs)
    while status == OK and first < s.n_rows:
        stop = _end_of_subject(s, first)
        if s.is_adjoint:
            status = _adjoint(s, first, stop, g, kept, out)
        else:
            _contract(s, first, stop, g, kept, out)
        first = stop
    for row in range(s.n_rows if s.times_move else 0):
        for i in range(n):
            out[row] += g[row * n + i] * kept[row * s.kept_width + size + i]
    return status


@export
def solve(
    plan: Integers,
    inputs: Doubles,
    work: Doubles,
    kept: Doubles,
    states: Doubles,
    g: Doubles,
    task: int,
    out: Doubles,
) -> None:
    """One function for all tasks, as each would take as long to build. A failure makes all NaN.

    A solve leaves its whole rows in `kept`. Only COTANGENTS reads them, the `states`, and their
    cotangent `g`.
    """
    s = _open(plan, inputs, work)
    if task == COTANGENTS:
        count = s.n_inputs
        for i in range(s.n_rows * s.n):
            if not math.isfinite(g[i]) or not math.isfinite(states[i]):
                fill(out, count, math.nan)
                return
        status = _pull_back(s, g, kept, out)
    else:
        width = s.n if task == STATES else s.kept_width
        count, status = s.n_rows * width, _solve(s, kept)
        for row in range(s.n_rows):
            copy(out + row * width, kept + row * s.kept_width, width)
    if status != OK:
        _count(integers(s.tally) + (status - 1))
        fill(out, count, math.nan)
