"""Metropolis with joint proposals: flipped bits, and differences of past positions."""

from __future__ import annotations

import math

from ppl.native import random
from ppl.native.kernel import Memory, Record, export, kernel, record_of
from ppl.steps.kernel_base import as_chain, evaluate, read_position, write_position
from ppl.steps.metropolis import state as layout
from ppl.steps.metropolis.random_walk_kernel import symmetric_draw, tuning_factor
from ppl.steps.state import OK

as_binary = record_of(layout.BINARY)
as_differential = record_of(layout.DIFFERENTIAL)


@kernel
def _begin(chain: Record, state: Record) -> int:
    read_position(chain, state, state.x)
    return evaluate(chain, state, state.x, state.logp) if chain.stale else OK


@kernel
def _decide(chain: Record, state: Record) -> int:
    """Accept or reject `x`, and write the statistics accept, accepted and tune."""
    logp = state.logp
    status = evaluate(chain, state, state.x, logp + 1)
    if status != OK:
        return status
    chance = math.exp(min(logp[1] - logp[0], 0.0)) if math.isfinite(logp[1]) else 0.0
    accepted = random.uniform(chain.rng) < chance
    if accepted:
        logp[0] = logp[1]
        write_position(chain, state, state.x)
    state.stats[0], state.stats[1], state.stats[2] = chance, accepted, chain.draw < chain.tune
    return OK


@kernel
def _retuning(chain: Record, state: Record) -> float:
    """The factor for the size of jumps after this draw."""
    if chain.draw >= chain.tune or state.tune_interval == 0:
        return 1.0
    state.acceptance += state.stats[0]
    if (chain.draw + 1) % state.tune_interval:
        return 1.0
    factor = tuning_factor(state.acceptance, state.tune_interval, state.size)
    state.acceptance = 0.0
    return factor


@export
def binary(chain_memory: Memory, memory: Memory) -> int:
    chain, state = as_chain(chain_memory), as_binary(memory)
    status = _begin(chain, state)
    if status != OK:
        return status
    flip_chance = 1.0 - 0.5**state.scaling
    for i in range(state.size):
        if random.uniform(chain.rng) < flip_chance:
            state.x[i] = 2.0 * state.lowest[i] + 1.0 - state.x[i]
    status = _decide(chain, state)
    if status != OK:
        return status
    state.stats[3] = flip_chance
    factor = _retuning(chain, state)
    if factor != 1.0:
        # At scaling 1 a proposal already forgets the position; the floor flips about one bit.
        state.scaling = min(max(state.scaling * factor**2, 1.0 / state.size), 1.0)
    return OK


@kernel
def _scout(chain: Record, state: Record) -> int:
    """A self-scaling walk in each element, so that the history has every direction's scale."""
    for i in range(state.size):
        state.x[i] += state.scouting[i] * random.normal(chain.rng)
        status = _decide(chain, state)
        if status != OK:
            return status
        state.x[i] = chain.position[state.indices[i]]
        state.scouting[i] *= math.exp((state.stats[0] - 0.44) * 4.0 / math.sqrt(4.0 + chain.draw))
    return OK


@kernel
def _keep_history(state: Record, first: int, every: int) -> None:
    state.stored = (state.stored - first + every - 1) // every
    for row in range(state.stored):
        for i in range(state.size):
            source = (first + row * every) * state.size + i
            state.history[row * state.size + i] = state.history[source]


@kernel
def _remember(chain: Record, state: Record) -> None:
    if chain.draw % state.stride == 0:
        read_position(chain, state, state.history + state.stored * state.size)
        state.stored += 1
    if state.stored == state.capacity:
        _keep_history(state, 0, 2)
        state.stride *= 2
    if chain.draw + 1 == chain.tune:
        _keep_history(state, int(state.drop_fraction * state.stored), 1)


@export
def differential(chain_memory: Memory, memory: Memory) -> int:
    """Ter Braak and Vrugt's DE-MCz with one chain and no snooker move."""
    chain, state = as_chain(chain_memory), as_differential(memory)
    status = _begin(chain, state)
    if status == OK and state.tune_interval and 2 * chain.draw < chain.tune:
        status = _scout(chain, state)
    if status != OK:
        return status
    for i in range(state.size):
        spread = state.spread[i] * min(state.scouting[i], 1.0)  # or it swamps a narrow element
        state.x[i] += state.scaling * symmetric_draw(chain.rng, state.kind, spread)
    if state.stored > 1:
        first, second = (
            random.below(chain.rng, state.stored),
            random.below(chain.rng, state.stored - 1),
        )
        a = state.history + first * state.size
        b = state.history + (second + (second >= first)) * state.size
        for i in range(state.size):
            state.x[i] += state.lamb * (a[i] - b[i])
    status = _decide(chain, state)
    if status != OK:
        return status
    state.stats[3], state.stats[4] = state.scaling, state.lamb
    factor = _retuning(chain, state)
    if state.tunes_lamb:
        # The history sets the scale, so a factor far from the theory's only reflects transients.
        best = 2.38 / math.sqrt(2.0 * state.size)
        if factor != 1.0:
            state.lamb = min(max(state.lamb * factor, 0.2 * best), 2.0 * best)
    else:
        state.scaling *= factor
    _remember(chain, state)
    return OK
