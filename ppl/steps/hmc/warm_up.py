"""Warm-up of a Hamiltonian step: the step size, and when the metric is refitted.

Everything happens at fixed draw indices, so that the draws do not depend on timing.
"""

from __future__ import annotations

import math

from ppl.native.kernel import (
    Doubles,
    Memory,
    Record,
    address_of,
    call_integer,
    export,
    kernel,
    record_of,
)
from ppl.native.vectors import clear
from ppl.steps.hmc import metric, path_length
from ppl.steps.hmc.integrator import (
    call_at,
    draw_momentum,
    evaluate_point,
    leapfrog,
    part,
    point_at,
    update_force,
)
from ppl.steps.hmc.state import (
    AUTOMATIC,
    ENERGY,
    FIXED,
    GRADIENT,
    HAMILTONIAN,
    LOGP,
    MOMENTUM,
    POSITION,
)
from ppl.steps.kernel_base import as_chain
from ppl.steps.state import BEST_SCALE, BEST_X, OK

as_state = record_of(HAMILTONIAN)

# In draws. At first the scales are refitted after each draw, and the step size is searched for.
FIRST_FIT, FITTING_ALWAYS, SEARCHING = 10, 30, 50
GROWTH = 0.5  # of the draws so far, from one fit to the next
# As shares of the warm-up.
LAST_CENTRING, SYMMETRIC_FROM, LAST_FIT = 0.5, 0.5, 0.7
LEAST_EVIDENCE = 5  # draws, to refit the centring


@kernel
def _restart_averaging(state: Record) -> None:
    state.averaged, state.shortfall = 0, 0.0
    state.log_centre = state.log_average = math.log(state.step_size)


@kernel
def _average_step_size(state: Record, acceptance: float) -> None:
    """Nesterov's dual averaging, as Hoffman and Gelman use it."""
    state.averaged += 1
    t = float(state.averaged)
    state.shortfall += (state.target_accept - acceptance - state.shortfall) / (t + state.t0)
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
    if chain.draw >= chain.tune:
        # No tuning follows, so a momentum that happens to be small must not excuse a large step.
        momentum = part(start, MOMENTUM, state.width)
        for i in range(state.size):
            momentum[i] = math.copysign(1.0, momentum[i])
        start[ENERGY] = 0.5 * state.size - start[LOGP]
    step, good = state.step_size, 0.0
    for attempt in range(100):
        status = leapfrog(chain, state, start, end, step, 1.0)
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


@export
def evaluate_for_climb(chain_memory: Memory, memory: Memory, x: Doubles, out: Doubles) -> int:
    """The log-density and its gradient in the coordinates that the sampler moves."""
    state = as_state(memory)
    point = point_at(state, 0 if state.current else 1)
    for i in range(state.size):
        part(point, POSITION, state.width)[i] = x[i]
    status = evaluate_point(as_chain(chain_memory), state, point)
    for i in range(state.size + 1):
        out[i] = point[LOGP + i]
    return status


@kernel
def _leave_bad_start(chain: Record, state: Record) -> int:
    """Far out, the energy is so large that its rounding alone would reject every step."""
    point = point_at(state, state.current)
    position = part(point, POSITION, state.width)
    best = state.climb_work + BEST_X * (state.size + 1)
    scale = state.climb_work + BEST_SCALE * (state.size + 1)
    if state.n_blocks and call_at(state.leave_necks, chain, state, point):
        status = evaluate_point(chain, state, point)
        if status != OK:
            return status
    for i in range(state.size):
        best[i] = position[i]
    status = call_integer(state.climb, (address_of(chain), address_of(state)))
    if status != OK or not state.was_far:
        return status
    for i in range(state.size):
        position[i] = best[i]
        if state.learn != FIXED:
            state.scale[i] = scale[i]
    return evaluate_point(chain, state, point)


@kernel
def _begin(chain: Record, state: Record) -> int:
    state.begun = chain.draw
    state.next_fit = FIRST_FIT
    if chain.draw < chain.tune:
        status = _leave_bad_start(chain, state)
        if status != OK:
            return status
    if state.learn != FIXED and chain.draw < chain.tune:
        gradient = part(point_at(state, state.current), GRADIENT, state.width)
        # A vanishing gradient, as at the mode, is no sign of a wide posterior.
        for i in range(state.size):
            state.scale[i] /= math.sqrt(max(1.0, abs(gradient[i]) * state.scale[i]))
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


@kernel
def _end_window(chain: Record, state: Record, done: int, length: int) -> int:
    """After a fit of the metric: plan the next, refit the centring and restart the step size."""
    if state.counts[1] >= 3:
        metric.forget_older_window(state)
    last_fit = int(LAST_FIT * length)
    state.next_fit = done + max(FIRST_FIT, int(GROWTH * done))
    if state.next_fit * (1 + 0.5 * GROWTH) > last_fit:
        state.next_fit = last_fit
    switched = 0
    if state.observed >= LEAST_EVIDENCE and done <= LAST_CENTRING * length:
        switched = call_at(state.refit_centring, chain, state, point_at(state, state.current))
        status = _follow_centring(chain, state, switched) if switched or state.recentred else OK
        if status != OK:
            return status
    if state.adapt_step_size and done < length:
        if switched or done < SEARCHING:
            return _search_step_size(chain, state)
        state.step_size = math.exp(state.log_average)
        _restart_averaging(state)
    return OK


@export
def warm_up(chain_memory: Memory, memory: Memory) -> int:
    """Called before the first transition, and after each one of the warm-up."""
    chain, state = as_chain(chain_memory), as_state(memory)
    if state.begun < 0:
        return _begin(chain, state)
    done, length = chain.draw + 1 - state.begun, chain.tune - state.begun
    last_fit = int(LAST_FIT * length)

    if state.adapt_step_size:
        is_late = done > SYMMETRIC_FROM * length
        _average_step_size(state, state.symmetric_acceptance if is_late else state.acceptance)
        if done == length:
            state.step_size = math.exp(state.log_average)
    if state.learn == FIXED:
        return OK
    point = point_at(state, state.current)
    if done > last_fit:
        # Beside other steps, slow mixing may be their doing.
        if chain.n_steps == 1:
            path_length.observe(state, point, done - last_fit, length - last_fit)
        return OK

    if state.informative:
        metric.remember(state, part(point, GRADIENT, state.width))
        if state.n_blocks and state.next_fit <= LAST_CENTRING * length:
            call_at(state.observe_centring, chain, state, point)
    is_due = done == state.next_fit or done == last_fit
    if state.counts[0] >= 3 and (is_due or (state.rank == 0 and done < FITTING_ALWAYS)):
        metric.fit_scale(state)
        if is_due and state.learn >= AUTOMATIC:
            metric.fit_directions(state)
            metric.form_matrix(state)
        update_force(state, point)
    return _end_window(chain, state, done, length) if is_due else OK
