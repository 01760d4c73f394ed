"""Random-walk Metropolis: a sweep over blocks of elements, each with a scale of its own."""

from __future__ import annotations

import math

import numpy as np

from ppl.native import random
from ppl.native.kernel import Memory, Record, Words, call_integer, export, kernel, record_of
from ppl.steps.kernel_base import as_chain, evaluate, read_position
from ppl.steps.metropolis import state as kinds
from ppl.steps.state import OK

as_state = record_of(kinds.METROPOLIS)


@kernel
def symmetric_draw(rng: Words, kind: int, spread: float) -> float:
    if kind == kinds.NORMAL:
        return spread * random.normal(rng)
    if kind == kinds.UNIFORM:
        size = spread * random.uniform(rng)
    elif kind == kinds.CAUCHY:
        size = spread * math.tan(0.5 * math.pi * random.uniform(rng))
    elif kind == kinds.LAPLACE:
        size = spread * random.exponential(rng)
    else:
        # A centred Poisson count is skewed, and would bias the chain without the random sign.
        size = -spread
        arrival = random.exponential(rng)
        while arrival < spread:
            size += 1.0
            arrival += random.exponential(rng)
    return size if random.uniform(rng) < 0.5 else -size


@kernel
def _draw_jump(rng: Words, state: Record) -> int:
    jump, size = state.jump, state.size
    if state.kind == kinds.CALLBACK:
        return call_integer(state.propose, (0,))
    if state.kind != kinds.CORRELATED:
        for i in range(size):
            jump[i] = symmetric_draw(rng, state.kind, state.spread[i])
        return OK
    for i in range(size):
        jump[i] = 0.0
    for j in range(size):
        z = random.normal(rng)
        for i in range(j, size):
            jump[i] += state.spread[i * size + j] * z
    return OK


@kernel
def tuning_factor(acceptance: float, interval: int, size: int) -> float:
    """On a Gaussian line, a walk of scale s accepts (2/π) atan(2/s): solve for the best rate."""
    floor = 0.5 / (interval + 1)
    rate = min(max(acceptance / interval, floor), 1 - floor)
    best = 0.234 + 0.206 / size
    factor = math.tan(0.5 * math.pi * rate) / math.tan(0.5 * math.pi * best)
    # The rate falls faster in many dimensions, and a short interval measures it badly.
    return factor ** ((0.4 + 0.6 / size) * min(1.0, interval / 50))


@kernel
def _tune(state: Record) -> None:
    for block in range(state.n_blocks):
        first, end = state.edges[block], state.edges[block + 1]
        factor = tuning_factor(state.acceptance[block], state.tune_interval, end - first)
        for i in range(first, end):
            state.scaling[i] = min(max(state.scaling[i] * factor, 1e-100), 1e100)
        state.acceptance[block] = 0.0


@export
def step(chain_memory: Memory, memory: Memory) -> int:
    chain, state = as_chain(chain_memory), as_state(memory)
    x, logp = state.x, state.logp
    if chain.stale:
        read_position(chain, state, x)
        status = evaluate(chain, state, x, logp)
        if status != OK:
            return status
    status = _draw_jump(chain.rng, state)
    if status != OK:
        return status

    chances, accepted, scales = 0.0, 0.0, 0.0
    for block in range(state.n_blocks):
        first, end = state.edges[block], state.edges[block + 1]
        for i in range(first, end):
            jump = state.scaling[i] * state.jump[i]
            x[i] += np.rint(jump) if state.discrete[i] else jump
            scales += state.scaling[i]
        status = evaluate(chain, state, x, logp + 1)
        if status != OK:
            return status
        chance = math.exp(min(logp[1] - logp[0], 0.0)) if math.isfinite(logp[1]) else 0.0
        if random.uniform(chain.rng) < chance:
            logp[0] = logp[1]
            accepted += 1.0
            for i in range(first, end):
                chain.position[state.indices[i]] = x[i]
        else:
            for i in range(first, end):
                x[i] = chain.position[state.indices[i]]
        state.acceptance[block] += chance
        chances += chance

    tuning = chain.draw < chain.tune
    if tuning and state.tune_interval and (chain.draw + 1) % state.tune_interval == 0:
        _tune(state)
    state.stats[0] = chances / state.n_blocks
    state.stats[1] = accepted / state.n_blocks
    state.stats[2] = tuning
    state.stats[3] = scales / state.size
    return OK
