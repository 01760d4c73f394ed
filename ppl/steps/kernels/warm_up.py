"""Warm-up of a Hamiltonian step: the step size, and when the metric is refitted.

Everything happens at fixed draw indices, so that the draws do not depend on timing.
"""

from __future__ import annotations

import math

from ppl.native.kernel import Memory, Record, export, kernel, record_of
from ppl.steps.kernels import metric
from ppl.steps.kernels.common import as_chain
from ppl.steps.kernels.hamiltonian import (
    call_at,
    draw_momentum,
    evaluate_point,
    leapfrog,
    part,
    point_at,
    update_force,
)
from ppl.steps.kernels.hamiltonian_layout import AUTOMATIC, ENERGY, FIXED, GRADIENT, HAMILTONIAN
from ppl.steps.kernels.layout import OK
from ppl.steps.kernels.vectors import clear

as_state = record_of(HAMILTONIAN)


@kernel
def _restart_averaging(state: Record) -> None:
    state.averaged, state.shortfall = 0, 0.0
    state.log_centre = state.log_average = math.log(state.step_size)


@kernel
def _average_step_size(state: Record, acceptance: float) -> None:
    """Nesterov's dual averaging, as Hoffman and Gelman use it."""
    state.averaged += 1
    target = 1 - (1 - state.target_accept) / min(
        1 + state.knob[17] * state.divergences, state.knob[21]
    )
    t = float(state.averaged)
    state.shortfall += (target - acceptance - state.shortfall) / (t + state.t0)
    log_step = state.log_centre - state.shortfall * math.sqrt(t) / state.gamma
    log_step = min(max(log_step, -200.0), math.log(math.pi) if state.learn != FIXED else 200.0)
    state.log_average += t**-state.kappa * (log_step - state.log_average)
    state.step_size = math.exp(log_step)


@kernel
def _search_step_size(chain: Record, state: Record) -> int:
    """Double or halve the step until one leapfrog's acceptance crosses the target."""
    start, end = point_at(state, state.current), point_at(state, 0 if state.current else 1)
    update_force(state, start)
    draw_momentum(chain, state, start)
    step, good = state.step_size, 0.0
    for attempt in range(100):
        status = leapfrog(chain, state, start, end, step)
        if status != OK:
            return status
        if abs(end[ENERGY] - start[ENERGY]) < -math.log(state.target_accept):
            good = step
            if step < state.step_size or attempt == 20:
                break
            step *= 2
        elif good > 0:
            break
        else:
            step /= 2
    if good > 0:
        state.step_size = good
    _restart_averaging(state)
    return OK


@kernel
def _begin(chain: Record, state: Record) -> int:
    state.begun = chain.draw
    state.next_fit = int(state.knob[7])
    if state.learn != FIXED and chain.draw < chain.tune:
        gradient = part(point_at(state, state.current), GRADIENT, state.width)
        # A vanishing gradient, as at the mode, is no sign of a wide posterior.
        for i in range(state.size):
            state.scale[i] /= math.sqrt(min(max(1.0, abs(gradient[i]) * state.scale[i]), 1e40))
        state.rank = state.counts[0] = state.counts[1] = 0
        clear(state.moments, 8 * state.width)
        metric.remember(state, gradient)
    metric.form_matrix(state)
    return _search_step_size(chain, state) if state.adapt_step_size else OK


@kernel
def _follow_centring(chain: Record, state: Record, switched: int) -> int:
    """The metric is still nearly right, but the draws behind it are in other coordinates."""
    state.counts[0] = state.counts[1] = 0
    clear(state.moments, 8 * state.width)
    if switched:
        state.rank = 0
    point = point_at(state, state.current)
    status = evaluate_point(chain, state, point)
    update_force(state, point)
    return status


@export
def warm_up(chain_memory: Memory, memory: Memory) -> int:
    """Called before the first transition, and after each one of the warm-up."""
    chain, state = as_chain(chain_memory), as_state(memory)
    if state.begun < 0:
        return _begin(chain, state)
    done, length = chain.draw + 1 - state.begun, chain.tune - state.begun
    last_fit = int(state.knob[8] * length)

    if state.adapt_step_size:
        if done > state.knob[22] * length:
            state.divergences += state.diverged
        is_late = done > state.knob[9] * length
        _average_step_size(state, state.symmetric_acceptance if is_late else state.acceptance)
        if done == length:
            state.step_size = math.exp(state.log_average)
    if state.learn == FIXED or done > last_fit:
        return OK

    point = point_at(state, state.current)
    learns_centring = state.n_blocks > 0 and 2 * done <= length
    if state.informative:
        metric.remember(state, part(point, GRADIENT, state.width))
        if learns_centring:
            call_at(state.observe_centring, chain, state, point)
    is_due = done == state.next_fit or done == last_fit
    if state.counts[0] >= 3 and (is_due or (state.rank == 0 and done < state.knob[10])):
        metric.fit_scale(state)
        if is_due and state.learn >= AUTOMATIC and done >= state.knob[15]:
            metric.fit_directions(state)
            metric.form_matrix(state)
        update_force(state, point)
    if not is_due:
        return OK
    if state.counts[1] >= 3:
        metric.forget_older_window(state)
    state.next_fit = done + max(int(state.knob[7]), int(state.knob[11] * done))
    if state.next_fit * (1 + 0.5 * state.knob[11]) > last_fit:
        state.next_fit = last_fit
    switched = 0
    if learns_centring and state.observed >= state.knob[23]:
        switched = call_at(state.refit_centring, chain, state, point)
        status = _follow_centring(chain, state, switched) if switched or state.recentred else OK
        if status != OK:
            return status
    if state.adapt_step_size and done < length:
        if switched or done < state.knob[12]:
            return _search_step_size(chain, state)
        state.step_size = math.exp(state.log_average)
        if done < state.knob[16]:
            _restart_averaging(state)
    return OK
