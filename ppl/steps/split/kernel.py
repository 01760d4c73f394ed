"""One draw: about a quarter turn of the whitened position, tested against the full density."""

from __future__ import annotations

import math

from ppl.native import random
from ppl.native.kernel import Doubles, Memory, Record, address_of, export, kernel, record_of
from ppl.native.struct import REAL
from ppl.native.vectors import combine, copy, dot
from ppl.steps.hmc.state import NUTS_STATS
from ppl.steps.kernel_base import as_chain, evaluate, write_position
from ppl.steps.rotation_kernel import DIVERGENT, draw_momentum, rotate, second_stage
from ppl.steps.split.state import SPLIT
from ppl.steps.state import OK

as_state = record_of(SPLIT)
as_stats = record_of(dict.fromkeys(NUTS_STATS, REAL))

FINER = 3
STUCK = 3.0  # an error in the energy, after which a start moves halfway to the centre
# In half turns. A little past the quarter makes up for the draws that are refused.
LEAST_TURN, MOST_TURN = 0.48, 0.58


@kernel
def _log_widths(state: Record, u: Doubles) -> float:
    """Into `widths`. Their sum is the log-Jacobian, up to a constant."""
    grouped, total = state.n_groups * state.n_members, 0.0
    combine(state.widths, u + grouped, state.widenings, state.size - grouped, state.group_width)
    for i in range(grouped):
        total += state.widths[i]
    return total


@export
def whitened(u: Doubles, given: Doubles, results: Doubles, memory: Memory, work: Doubles) -> int:
    """The log-density at `u`, its gradient in `u`, and the step's variables there."""
    state = as_state(memory)
    n, m, x, gradient = state.size, state.n_members, state.x, state.out + 1
    grouped, widths = state.n_groups * m, state.widths
    combine(x, u + grouped, state.directions, n - grouped, state.width)
    log_jacobian = _log_widths(state, u)
    for i in range(grouped):
        widths[i] = math.exp(widths[i])
    for first in range(0, grouped, m):
        for i in range(first, first + m):
            for j in range(m):
                x[state.members[i]] += state.factors[i * m + j] * widths[first + j] * u[first + j]
    for i in range(n):
        x[i] += state.centre[i]
    status = evaluate(as_chain(state.chain), state, x, state.out)

    results[0] = state.out[0] + log_jacobian
    for first in range(0, grouped, m):
        for j in range(m):
            total = 0.0
            for i in range(first, first + m):
                total += state.factors[i * m + j] * gradient[state.members[i]]
            results[1 + first + j] = total * widths[first + j]
    for i in range(grouped):  # now the slope in each logarithm of a width
        widths[i] = u[i] * results[1 + i] + 1
    for i in range(n - grouped):
        slope = dot(state.directions + i * state.width, gradient, state.width)
        slope += dot(state.widenings + i * state.group_width, widths, state.group_width)
        results[1 + grouped + i] = slope
    copy(results + (1 + n), x, n)
    return status


@export
def step(chain_memory: Memory, memory: Memory) -> int:
    chain, state = as_chain(chain_memory), as_state(memory)
    state.chain = address_of(chain)
    status = second_stage(state, state.u, state.results) if chain.stale else OK
    if status != OK:
        return status
    energy = draw_momentum(chain, state) - state.results[0]
    turn = math.pi * (LEAST_TURN + (MOST_TURN - LEAST_TURN) * random.uniform(chain.rng))
    # Where the posterior is much more curved than the Gaussian, the usual step fails every time.
    is_finer = random.uniform(chain.rng) < state.finer_share or chain.draw < state.settled
    steps = state.steps * (FINER if is_finer else 1)
    angle = turn / steps
    # Kicks of the tangent, not of half the angle, are exact for a shifted Gaussian and for a flat
    # density too. So neither an error in the centre nor a heavy tail costs acceptance.
    kick = math.tan(angle / 2)
    status, error, has_moved = rotate(chain, state, state.u, state.results, steps, angle, kick)
    if status == OK and chain.draw < state.settled and error > STUCK:
        for i in range(state.size):
            state.u[i] *= 0.5
        status = second_stage(state, state.u, state.results)
    if status != OK:
        return status
    write_position(chain, state, state.results + (1 + state.size))

    stats = as_stats(state.stats)
    stats.depth = math.floor(math.log2(steps)) + 1.0
    stats.step_size = angle
    stats.step_size_bar = math.pi * (LEAST_TURN + MOST_TURN) / 2 / state.steps
    stats.tune = chain.draw < chain.tune
    stats.mean_tree_accept = math.exp(min(-error, 0.0))
    stats.tree_size = steps
    stats.diverging = error > DIVERGENT
    stats.energy_error = stats.max_energy_error = error
    stats.energy = energy + error if has_moved else energy
    stats.model_logp = state.results[0] - _log_widths(state, state.u)
    return OK
