"""Element-by-element updates: finite supports, random walks and slice sampling."""

from __future__ import annotations

import math

import numpy as np

from ppl.native import random
from ppl.native.kernel import (
    Doubles,
    Integers,
    Memory,
    Record,
    Words,
    call_integer,
    export,
    inlined,
    kernel,
    record_of,
)
from ppl.native.vectors import clear, copy
from ppl.steps.kernel_base import as_chain, evaluate
from ppl.steps.metropolis.random_walk_kernel import symmetric_draw, tuning_factor
from ppl.steps.state import OK
from ppl.steps.sweep import state as layout
from ppl.steps.sweep.colours import accept, begin, chance_of_move, members_of, own_logp, reject

as_sequence = record_of(layout.SEQUENCE)
as_finite = record_of(layout.FINITE)
as_walk = record_of(layout.WALK)
as_slice = record_of(layout.SLICE)
as_search = record_of(layout.SEARCH)
_SEARCH_SIZE = len(layout.SEARCH)


@export
def sequence(chain_memory: Memory, memory: Memory) -> int:
    """Run the parts, which add their statistics to the tally."""
    chain, state = as_chain(chain_memory), as_sequence(memory)
    clear(state.tally, state.n_stats)
    for part in range(state.n_parts):
        if state.n_parts > 1:
            chain.stale = 1
        status = call_integer(state.program[2 * part], (chain_memory, state.program[2 * part + 1]))
        if status != OK:
            return status
    copy(state.stats, state.tally, state.n_stats)
    return OK


@kernel
def _pick(rng: Words, weights: Doubles, count: int, total: float) -> int:
    remaining, chosen = random.uniform(rng) * total, 0
    for k in range(count):
        if weights[k] > 0.0:  # so that rounding cannot choose an impossible value
            chosen = k
            remaining -= weights[k]
            if remaining < 0.0:
                break
    return chosen


@kernel
def _choose(rng: Words, logps: Doubles, count: int, current: int, exact: bool) -> int:
    """A draw from the conditional, or else Liu's Metropolised one, which moves more often."""
    best = -math.inf
    for k in range(count):
        best = max(best, logps[k])
    if best == -math.inf:
        return current
    others = 0.0
    for k in range(count):
        logps[k] = math.exp(logps[k] - best)
        if exact or k != current:
            others += logps[k]
    if exact:
        return _pick(rng, logps, count, others)
    if others == 0.0:
        return current
    own, logps[current] = logps[current], 0.0
    proposed = _pick(rng, logps, count, others)
    back = others - logps[proposed] + own
    return proposed if random.uniform(rng) * back < others else current


@kernel
def _enumerate(chain: Record, state: Record, members: Integers, count: int) -> int:
    most = 0
    for j in range(count):
        most = max(most, state.counts[members[j]])
    for k in range(most):
        for j in range(count):
            i = members[j]
            state.x[i] = state.lowest[i] + min(k, state.counts[i] - 1)
        status = evaluate(chain, state, state.x, state.out)
        if status != OK:
            return status
        for j in range(count):
            state.logps[j * most + k] = own_logp(state, state.out, members[j])
    for j in range(count):
        i = members[j]
        current = int(chain.position[state.indices[i]] - state.lowest[i])
        # With two values the Metropolised draw can alternate for ever.
        exact = state.kind == layout.EXACT or state.counts[i] == 2
        k = _choose(chain.rng, state.logps + j * most, state.counts[i], current, exact)
        state.x[i] = chain.position[state.indices[i]] = state.lowest[i] + k
    return OK


@kernel
def _try_others(chain: Record, state: Record, members: Integers, count: int) -> int:
    proposals = 0
    for j in range(count):
        i = members[j]
        n = state.counts[i]
        if n > 2 or (n == 2 and random.uniform(chain.rng) < state.flip_chance):
            k = int(state.x[i] - state.lowest[i]) + 1
            if n > 2:
                k += random.below(chain.rng, n - 1)
            state.x[i] = state.lowest[i] + (k - n if k >= n else k)
            proposals += 1
    if proposals == 0:
        return OK
    status = evaluate(chain, state, state.x, state.out)
    if status != OK:
        return status
    for j in range(count):
        i = members[j]
        if state.x[i] != chain.position[state.indices[i]]:
            if random.uniform(chain.rng) < chance_of_move(state, i):
                accept(chain, state, i)
            else:
                reject(chain, state, i)
    return OK


@export
def finite(chain_memory: Memory, memory: Memory) -> int:
    chain, state = as_chain(chain_memory), as_finite(memory)
    proposing = state.kind == layout.PROPOSE
    status = begin(chain, state, proposing)
    for turn in range(state.n_colours):
        if status != OK:
            break
        members, count = members_of(state, turn)
        if proposing:
            status = _try_others(chain, state, members, count)
        else:
            status = _enumerate(chain, state, members, count)
    return status


@export
def walk(chain_memory: Memory, memory: Memory) -> int:
    chain, state = as_chain(chain_memory), as_walk(memory)
    status = begin(chain, state, True)
    if status != OK:
        return status
    chances, accepted, scales = 0.0, 0.0, 0.0
    for turn in range(state.n_colours):
        members, count = members_of(state, turn)
        for j in range(count):
            i = members[j]
            jump = state.scaling[i] * symmetric_draw(chain.rng, state.kind, state.spread[i])
            state.x[i] += np.rint(jump) if state.discrete[i] else jump
            scales += state.scaling[i]
        status = evaluate(chain, state, state.x, state.out)
        if status != OK:
            return status
        for j in range(count):
            i = members[j]
            chance = chance_of_move(state, i)
            if random.uniform(chain.rng) < chance:
                accept(chain, state, i)
                accepted += 1.0
            else:
                reject(chain, state, i)
            state.acceptance[i] += chance
            chances += chance

    tuning, interval = chain.draw < chain.tune, state.tune_interval
    if tuning and interval and (chain.draw + 1) % interval == 0:
        for i in range(state.size):
            factor = tuning_factor(state.acceptance[i], interval, 1)
            state.scaling[i] = min(max(state.scaling[i] * factor, 1e-100), 1e100)
            state.acceptance[i] = 0.0
    state.stats[0] += chances * state.share
    state.stats[1] += accepted * state.share
    state.stats[2] = tuning
    state.stats[3] += scales * state.share
    return OK


@inlined
def _next_point(rng: Words, search: Record) -> float:
    if search.steps_left:
        return search.left
    if search.steps_right:
        return search.right
    return search.left + random.uniform(rng) * (search.right - search.left)


@kernel
def _advance(chain: Record, state: Record, i: int, search: Record) -> None:
    """One move of Neal's stepping out and shrinkage, given the density at the point tried."""
    inside = own_logp(state, state.out, i) > search.level
    point, origin = state.x[i], chain.position[state.indices[i]]
    if search.steps_left:
        search.steps_left = search.steps_left - 1 if inside else 0
        search.left -= state.width[i] if inside else 0.0
    elif search.steps_right:
        search.steps_right = search.steps_right - 1 if inside else 0
        search.right += state.width[i] if inside else 0.0
    elif inside:
        accept(chain, state, i)
        search.done = 1
        if state.adapt and chain.draw < chain.tune:
            # Two points of a slice are a third of its length apart; early jumps are forgotten.
            weight = 1.0 / (2.0 + 0.2 * chain.draw)
            state.width[i] += weight * (3.0 * abs(point - origin) - state.width[i])
    elif point == origin or not search.right - search.left < math.inf:
        reject(chain, state, i)  # shrunk to nothing, as where the density is too large to resolve
        search.done = 1
    elif point < origin:
        search.left = point
    else:
        search.right = point


@export
def slice_(chain_memory: Memory, memory: Memory) -> int:
    chain, state = as_chain(chain_memory), as_slice(memory)
    status = begin(chain, state, True)
    if status != OK:
        return status
    for turn in range(state.n_colours):
        members, count = members_of(state, turn)
        for j in range(count):
            i, search = members[j], as_search(state.searches + j * _SEARCH_SIZE)
            search.level = own_logp(state, state.kept, i) - random.exponential(chain.rng)
            search.left = state.x[i] - random.uniform(chain.rng) * state.width[i]
            search.right = max(search.left + state.width[i], state.x[i])
            # Dividing the limit at random between the sides keeps the move reversible.
            search.steps_left = random.below(chain.rng, state.step_limit)
            search.steps_right = state.step_limit - 1 - search.steps_left
            search.done = 0
        searching = count
        while searching:
            for j in range(count):
                search = as_search(state.searches + j * _SEARCH_SIZE)
                if not search.done:
                    state.x[members[j]] = _next_point(chain.rng, search)
            status = evaluate(chain, state, state.x, state.out)
            if status != OK:
                return status
            for j in range(count):
                search = as_search(state.searches + j * _SEARCH_SIZE)
                if not search.done:
                    _advance(chain, state, members[j], search)
                    searching -= search.done
    return OK
