"""Climbs from many starts, and the table of the distinct tops that they reach."""

from __future__ import annotations

import math

from ppl.native.kernel import Doubles, Memory, Record, export, inlined, kernel, record_of
from ppl.native.vectors import copy
from ppl.steps.climb_kernel import _evaluate, _measure, _round, _row
from ppl.steps.kernel_base import as_chain, evaluate
from ppl.steps.modes.state import HEIGHT, HITS, POINT, SEARCH
from ppl.steps.state import OK, OUT, SCALE, TRIAL_OUT, TRIAL_X, X

as_state = record_of(SEARCH)

ROUNDS = 25
# Two tops are one if they are level or of like width, and there is no deeper dip between them.
LEVEL, WIDER = 0.5, 4.0
LOST, NEW = -2, -1  # what a climb ends at, if not a known top


@inlined
def _top(state: Record, number: int) -> Doubles:
    return state.tops + number * (POINT + 2 * state.size)


@export
def evaluate_held(chain_memory: Memory, memory: Memory, x: Doubles, out: Doubles) -> int:
    """The density as a function of the elements that are not held."""
    chain, state = as_chain(chain_memory), as_state(memory)
    for i in range(state.size):
        state.moved[i] = chain.position[state.indices[i]] if state.held[i] else x[i]
    state.gradients += 1
    status = evaluate(chain, state, state.moved, out)
    for i in range(state.size):
        if state.held[i]:
            out[i + 1] = 0.0
    return status


@export
def evaluate_rows(
    chain_memory: Memory, memory: Memory, points: Doubles, count: int, out: Doubles
) -> int:
    chain, state = as_chain(chain_memory), as_state(memory)
    for k in range(count):
        status = _evaluate(chain, state, points + k * state.size, out + k * (state.size + 1))
        if status != OK:
            return status
    return OK


@kernel
def _nearest(state: Record) -> tuple[int, float]:
    """Among the tops that are about as wide as the density at X, the nearest and how far it is."""
    n, x, scale = state.size, _row(state, X), _row(state, SCALE)
    nearest, least = NEW, math.inf
    for number in range(state.n_tops):
        top, distance, is_alike = _top(state, number), 0.0, True
        for i in range(n):
            distance += ((x[i] - top[POINT + i]) / top[POINT + n + i]) ** 2
            is_alike &= 1 / WIDER < scale[i] / top[POINT + n + i] < WIDER
        is_level = abs(top[HEIGHT] - _row(state, OUT)[0]) < LEVEL
        if (is_alike or is_level) and distance < least:
            nearest, least = number, distance
    return nearest, least


@kernel
def _joins(chain: Record, state: Record, top: Doubles) -> tuple[int, bool]:
    """Whether the line from X to a top has no dip. Uneven stops keep clear of a period."""
    x, trial, out = _row(state, X), _row(state, TRIAL_X), _row(state, TRIAL_OUT)
    floor, share = min(top[HEIGHT], _row(state, OUT)[0]) - LEVEL, 0.47
    for _ in range(5):
        for i in range(state.size):
            trial[i] = x[i] + share * (top[POINT + i] - x[i])
        status = _evaluate(chain, state, trial, out)
        if status != OK or out[0] < floor:
            return status, False
        share = (share + 0.618) % 1.0
    return OK, True


@kernel
def _ascend(chain: Record, state: Record) -> tuple[int, int]:
    """Climb from X. Returns a status, and the number of the top reached, NEW or LOST."""
    n, x, out, scale = state.size, _row(state, X), _row(state, OUT), _row(state, SCALE)
    status, mass, narrowings = _evaluate(chain, state, x, out), -math.inf, 0
    for _ in range(ROUNDS):
        if status != OK or out[0] == -math.inf or state.gradients >= state.climb_limit:
            break
        status, earlier, before = _measure(chain, state), mass, out[0]
        mass, steepest, is_resolved = before, 0.0, True
        for i in range(n):
            mass += math.log(scale[i])
            steepest = max(steepest, abs(out[i + 1]) * scale[i])
            is_resolved &= max(1e-13 * abs(x[i]), 1e-60) < scale[i] < 1e60
        # Up a funnel's neck the density rises while the mass falls.
        narrowings = narrowings + 1 if mass < earlier - 2 else 0
        if status != OK or narrowings == 3:
            break
        # Along a ridge the first steps gain little, so the last round must be patient.
        status = _round(chain, state, 0.01)
        if status == OK and out[0] < before + 1 and _nearest(state)[1] > 1:
            status = _round(chain, state, 1e-7)
        nearest, distance = _nearest(state)
        if distance < 1 and out[0] < _top(state, nearest)[HEIGHT] + LEVEL:
            return status, nearest
        if status == OK and out[0] < before + 0.01:
            if steepest > 3 or not is_resolved:
                break
            if nearest == NEW:
                return OK, NEW
            status, is_joined = _joins(chain, state, _top(state, nearest))
            return status, nearest if is_joined else NEW
    return status, LOST


@export
def search(chain_memory: Memory, memory: Memory, starts: Doubles, count: int) -> int:
    """Climb from each row of `starts`, until `gradients` reaches `climb_limit`."""
    chain, state = as_chain(chain_memory), as_state(memory)
    n, x, scale = state.size, _row(state, X), _row(state, SCALE)
    for k in range(count):
        copy(x, starts + k * n, n)
        for i in range(n):
            scale[i] = state.tops[POINT + n + i] if state.n_tops else 1.0
        status, number = _ascend(chain, state)
        if status != OK or (number == LOST and state.gradients >= state.climb_limit):
            return status
        state.climbs += 1
        if number == NEW and state.n_tops < state.capacity:
            number = state.n_tops
            state.n_tops += 1
        if number >= 0:
            top = _top(state, number)
            top[HITS] += 1
            if top[HITS] == 1 or _row(state, OUT)[0] > top[HEIGHT] + 0.01:
                top[HEIGHT] = _row(state, OUT)[0]
                copy(top + POINT, x, n)
                copy(top + (POINT + n), scale, n)
    return OK
