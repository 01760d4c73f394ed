"""A Metropolis-Hastings jump of a switch, which takes its group's continuous elements along.

A Gaussian is fitted to those at the old value of the switch and at the new one, and they keep their
standard scores.
"""

from __future__ import annotations

import math

from ppl.native import random
from ppl.native.kernel import Memory, Record, export, inlined, kernel, record_of
from ppl.steps.kernel_base import as_chain, read_position
from ppl.steps.state import OK
from ppl.steps.switches.gaussians import (
    colour,
    evaluate_groups,
    fit,
    fit_with_tails,
    group_at,
    whiten,
)
from ppl.steps.switches.state import JUMPS

as_state = record_of(JUMPS)

SETTLING = 0.2  # the share of warm-up in which the chain is not yet where it will stay
SCOUT_EVERY = 8  # draws of warm-up
# Jumps cost about as much as the other steps, or for a cheap model this much in a draw.
CHEAP, LEAST_RATE, MOST_RATE = 2e5, 0.25, 2.0


@inlined
def _n_cells(state: Record, switch: int) -> int:
    return state.cell_starts[switch + 1] - state.cell_starts[switch]


@kernel
def _cell_of(chain: Record, state: Record, switch: int) -> int:
    """-1 beyond the cells."""
    cell = (chain.position[state.places[switch]] - state.lowest[switch]) / state.spacing[switch]
    return int(cell) if 0 <= cell < _n_cells(state, switch) else -1


@kernel
def _put(chain: Record, state: Record, switch: int, cell: int) -> None:
    offset = cell + (random.uniform(chain.rng) if state.is_continuous[switch] else 0.0)
    chain.position[state.places[switch]] = state.lowest[switch] + offset * state.spacing[switch]


@kernel
def _propose(chain: Record, state: Record, switch: int) -> float:
    """Give a switch a new value. Returns the correction."""
    weights, old = state.weights + state.cell_starts[switch], _cell_of(chain, state, switch)
    left, cell = random.uniform(chain.rng) * state.totals[switch], 0
    while cell < _n_cells(state, switch) - 1 and left >= weights[cell]:
        left, cell = left - weights[cell], cell + 1
    _put(chain, state, switch, cell)
    return math.log(weights[old] / weights[cell]) if old >= 0 else -math.inf


@kernel
def _favour(chain: Record, state: Record, switch: int, cell: int, reach: int) -> None:
    """Add weight round a cell. Over all of warm-up it comes to about that at the start."""
    first, end = max(cell - reach, 0), min(cell + reach + 1, _n_cells(state, switch))
    for k in range(first, end):
        state.weights[state.cell_starts[switch] + k] += 1 / (chain.tune * (end - first))
    state.totals[switch] += 1 / chain.tune


@kernel
def _choose_switches(chain: Record, state: Record) -> None:
    read_position(chain, state, state.x)
    for g in range(state.n_groups):
        group, first = group_at(state, g), state.switch_starts[g]
        group.switch = first + random.below(chain.rng, state.switch_starts[g + 1] - first)
        group.before = chain.position[state.places[group.switch]]


@kernel
def _jump(chain: Record, state: Record) -> int:
    _choose_switches(chain, state)
    status = evaluate_groups(chain, state, state.out)
    for g in range(state.n_groups):
        group_at(state, g).log_ratio = -state.out[g]
    if status == OK:
        status = fit_with_tails(chain, state)
    for g in range(state.n_groups):
        group = group_at(state, g)
        group.log_ratio += whiten(chain, state, g) + _propose(chain, state, group.switch)
    if status == OK:
        status = fit_with_tails(chain, state)
    for g in range(state.n_groups):
        group_at(state, g).log_ratio += colour(state, g)
    if status == OK:
        status = evaluate_groups(chain, state, state.out)
    for g in range(state.n_groups):
        group = group_at(state, g)
        log_ratio = group.log_ratio + state.out[g]
        if status == OK and log_ratio > -random.exponential(chain.rng):
            for j in range(state.counts[g]):
                i = state.members[g * state.width + j]
                chain.position[state.indices[i]] = state.x[i]
        else:
            chain.position[state.places[group.switch]] = group.before
    return status


@kernel
def _scout(chain: Record, state: Record) -> int:
    """From a random cell, look for a peak: a sharp one would never be proposed by chance.

    The fit at that cell becomes the reference. The chain stays where it is.
    """
    _choose_switches(chain, state)
    for g in range(state.n_groups):
        group = group_at(state, g)
        group.cell = int(_n_cells(state, group.switch) * (0.05 + 0.9 * random.uniform(chain.rng)))
        _put(chain, state, group.switch, group.cell)
    status = fit(chain, state)
    if status == OK:
        status = evaluate_groups(chain, state, state.out)
    for g in range(state.n_groups):
        group_at(state, g).height = state.out[g]
        for j in range(state.counts[g] if status == OK and state.out[g] > -math.inf else 0):
            i = state.members[g * state.width + j]
            state.reference[i] = state.x[i]
    stride = 0.2
    while status == OK and abs(stride) * state.most_cells > 0.6:
        for g in range(state.n_groups):
            group = group_at(state, g)
            count = _n_cells(state, group.switch)
            cell = int(group.cell + 0.5 + stride * count)
            _put(chain, state, group.switch, min(max(cell, 0), count - 1))
        status = evaluate_groups(chain, state, state.out)
        for g in range(state.n_groups):
            group = group_at(state, g)
            if state.out[g] > group.height:
                group.height, group.cell = state.out[g], _cell_of(chain, state, group.switch)
        stride *= -1.0 if stride > 0 else -0.6
    for g in range(state.n_groups):
        group = group_at(state, g)
        _favour(chain, state, group.switch, group.cell, state.is_continuous[group.switch])
        chain.position[state.places[group.switch]] = group.before
    return status


@kernel
def _learn(chain: Record, state: Record) -> None:
    """Favour the cells that the chain visits, and set how often to jump."""
    for switch in range(state.switch_starts[state.n_groups]):
        cell = _cell_of(chain, state, switch)
        if chain.draw >= SETTLING * chain.tune and cell >= 0:
            reach = (_n_cells(state, switch) / 16) ** random.uniform(chain.rng) - 1
            _favour(chain, state, switch, cell, max(int(reach), 0))
    spent = state.gradients * state.cost
    allowed = max((chain.spent - spent) / (chain.draw + 1), CHEAP)
    state.rate = min(max(allowed * state.jumps / max(spent, 1), LEAST_RATE), MOST_RATE)


@export
def step(chain_memory: Memory, memory: Memory) -> int:
    chain, state = as_chain(chain_memory), as_state(memory)
    status = OK
    if chain.draw < chain.tune:
        _learn(chain, state)
        if chain.draw % SCOUT_EVERY == 0:
            status = _scout(chain, state)
    state.credit += state.rate
    while status == OK and state.credit >= 1:
        status = _jump(chain, state)
        state.credit, state.jumps = state.credit - 1, state.jumps + 1
    return status
