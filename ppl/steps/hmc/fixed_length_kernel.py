"""One transition of Hamiltonian Monte Carlo: a trajectory, then a Metropolis test of its end."""

from __future__ import annotations

import math

from ppl.native import random
from ppl.native.kernel import Memory, export, record_of
from ppl.native.struct import REAL
from ppl.steps.hmc.integrator import begin, finish, jittered_step_size, leapfrog, point_at
from ppl.steps.hmc.state import ENERGY, HMC, HMC_STATS, JACOBIAN, LOGP
from ppl.steps.kernel_base import as_chain
from ppl.steps.state import OK

as_state = record_of(HMC)
as_stats = record_of(dict.fromkeys(HMC_STATS, REAL))


@export
def step(chain_memory: Memory, memory: Memory) -> int:
    chain, state = as_chain(chain_memory), as_state(memory)
    status = begin(chain, state)
    if status != OK:
        return status
    step_size = jittered_step_size(chain, state)
    # A fixed length can be a period of the posterior, and bring every trajectory back.
    length = state.path_length * (0.5 + random.uniform(chain.rng))
    wanted = int(min(max(length / step_size + 0.5, 1.0), state.max_steps))

    start, end = point_at(state, state.current), point_at(state, 1 - state.current)
    steps, error, diverged = 0, 0.0, False
    while steps < wanted and not diverged:
        status = leapfrog(chain, state, end if steps else start, end, step_size, 1.0)
        if status != OK:
            return status
        steps += 1
        error = end[ENERGY] - start[ENERGY]
        diverged = not (math.isfinite(error) and error <= state.max_energy_error)

    chance = 0.0 if diverged else math.exp(min(-error, 0.0))
    accepted = random.uniform(chain.rng) < chance
    state.acceptance = state.symmetric_acceptance = chance
    state.informative = accepted

    point, stats = end if accepted else start, as_stats(state.stats)
    stats.step_size = step_size
    stats.n_steps = steps
    stats.tune = chain.draw < chain.tune
    stats.step_size_bar = state.step_size
    stats.accept = chance
    stats.diverging = diverged
    stats.energy_error = error if math.isfinite(error) else math.inf
    stats.energy = point[ENERGY]
    stats.path_length = steps * step_size
    stats.accepted = accepted
    stats.model_logp = point[LOGP] - point[JACOBIAN]
    return finish(chain, state, 1 - state.current if accepted else state.current)
