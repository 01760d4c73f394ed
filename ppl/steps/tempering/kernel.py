"""Non-reversible parallel tempering (Syed, Bouchard-Côté, Deligiannidis and Doucet 2022).

Even and odd pairs of rungs swap in strict turns, so a replica keeps its direction on the ladder.
Warm-up spaces the rungs so that all swaps are rejected equally often.
"""

from __future__ import annotations

import math

from ppl.native import random
from ppl.native.kernel import Doubles, Memory, Record, export, inlined, kernel, record_of
from ppl.steps.kernel_base import as_chain, evaluate, read_position, write_position
from ppl.steps.state import OK
from ppl.steps.tempering.state import NEITHER, REFERENCE, TEMPERING

as_state = record_of(TEMPERING)

TARGET_ACCEPT = 0.75
ODD_STEPS = 0.2  # the share of moves whose step is far from the tuned one, for other modes' widths
FIRST_FIT, GROWTH, LAST_FIT = 10, 0.3, 0.75  # in draws; of the draws so far; of the warm-up


@inlined
def _replica(state: Record, rung: int) -> Doubles:
    return state.replicas + rung * (2 * state.size + 2)


@inlined
def _point(state: Record, replica: Doubles) -> Doubles:
    return replica + (1 + state.size)


@kernel
def _evaluate(chain: Record, state: Record, replica: Doubles) -> int:
    state.gradients += 1
    status = evaluate(chain, state, _point(state, replica), replica)
    for i in range(state.size + 1):
        if not math.isfinite(replica[i]):
            replica[0] = -math.inf
    return status


@kernel
def _log_reference(state: Record, replica: Doubles) -> float:
    x, total = _point(state, replica), 0.0
    for i in range(state.size):
        total -= 0.5 * ((x[i] - state.centre[i]) / state.spread[i]) ** 2
    return total


@inlined
def _tempered(state: Record, replica: Doubles, beta: float) -> float:
    return beta * replica[0] + (1 - beta) * _log_reference(state, replica)


@inlined
def _force(state: Record, replica: Doubles, beta: float, i: int) -> float:
    pull = (state.centre[i] - _point(state, replica)[i]) / state.spread[i] ** 2
    return beta * replica[1 + i] + (1 - beta) * pull


@kernel
def _move(chain: Record, state: Record, rung: int) -> tuple[int, float]:
    """A Hamiltonian move of random length. Returns a status and the chance of acceptance."""
    n, beta, momentum, scale = state.size, state.betas[rung], state.momentum, state.scale
    replica, trial = _replica(state, rung), _replica(state, state.n_rungs)
    x, log_scales = _point(state, trial), state.log_scales + rung * n
    is_odd, reach = random.uniform(chain.rng) < ODD_STEPS, random.uniform(chain.rng)
    step = math.exp(state.log_steps[rung] + (9 * reach - 5 if is_odd else 0.6 * reach - 0.3))
    for i in range(2 * n + 1):
        trial[i] = replica[i]
    gain = -_tempered(state, replica, beta)
    for i in range(n):
        scale[i], momentum[i] = step * math.exp(log_scales[i]), random.normal(chain.rng)
        gain += 0.5 * momentum[i] ** 2
    for _ in range(1 + random.below(chain.rng, state.n_leapfrogs)):
        for i in range(n):
            momentum[i] += 0.5 * scale[i] * _force(state, trial, beta, i)
            x[i] += scale[i] * momentum[i]
        status = _evaluate(chain, state, trial)
        if status != OK:
            return status, 0.0
        if trial[0] == -math.inf:
            break
        for i in range(n):
            momentum[i] += 0.5 * scale[i] * _force(state, trial, beta, i)
    gain += _tempered(state, trial, beta)
    for i in range(n):
        gain -= 0.5 * momentum[i] ** 2
    chance = math.exp(min(gain, 0.0)) if gain > -math.inf else 0.0
    if random.uniform(chain.rng) < chance:
        for i in range(2 * n + 1):
            replica[i] = trial[i]
    if chain.draw < chain.tune:
        rate = 1 / math.sqrt(4.0 + chain.draw)
        if not is_odd:
            state.log_steps[rung] += 2 * rate * (chance - TARGET_ACCEPT)
        for i in range(n if chain.draw < LAST_FIT * chain.tune else 0):
            # A conditional standard deviation is about one over the usual force.
            wanted = -math.log(abs(_force(state, replica, beta, i)) + 0.1 / state.spread[i])
            log_scales[i] += 0.5 * rate * (wanted - log_scales[i])
    return OK, chance


@kernel
def _swap(chain: Record, state: Record, first: int) -> float:
    """Offer swaps to every other pair of rungs. Returns the sum of their chances."""
    total = 0.0
    for rung in range(first, state.n_rungs - 1, 2):
        low, high = _replica(state, rung), _replica(state, rung + 1)
        gap = low[0] - _log_reference(state, low) - high[0] + _log_reference(state, high)
        gain = (state.betas[rung + 1] - state.betas[rung]) * gap
        chance = math.exp(min(gain, 0.0)) if gain > -math.inf else 0.0
        # Outside the support no spacing of the rungs would help.
        state.rejections[rung] += 1 - chance if low[0] > -math.inf else 0.0
        total += chance
        if random.uniform(chain.rng) < chance:
            for i in range(2 * state.size + 2):
                low[i], high[i] = high[i], low[i]
    return total


@kernel
def _fit_schedule(state: Record) -> None:
    """Space the rungs evenly in the rejections that have piled up below them."""
    count, betas, rejections, total = state.n_rungs - 1, state.betas, state.rejections, 0.0
    for rung in range(count):
        rejections[rung] += 1e-3
        total += rejections[rung]
    old, below = 0, 0.0
    for rung in range(1, count):
        wanted = total * rung / count
        while old < count - 1 and below + rejections[old] < wanted:
            old, below = old + 1, below + rejections[old]
        share, low, high = (wanted - below) / rejections[old], betas[old], betas[old + 1]
        state.new_betas[rung] = low * (high / low) ** share if old else high * share**2
    for rung in range(count):
        betas[rung], rejections[rung] = state.new_betas[rung], 0.0


@kernel
def _begin(chain: Record, state: Record) -> int:
    state.is_begun, state.next_fit = 1, chain.draw + FIRST_FIT
    for rung in range(state.n_rungs):
        replica = _replica(state, rung)
        read_position(chain, state, _point(state, replica))
        status = _evaluate(chain, state, replica)
        if status != OK:
            return status
        for i in range(state.size):
            force = abs(_force(state, replica, state.betas[rung], i))
            state.log_scales[rung * state.size + i] = -math.log(force + 1 / state.spread[i])
        state.log_steps[rung] = -1.0
    return OK


@export
def step(chain_memory: Memory, memory: Memory) -> int:
    chain, state = as_chain(chain_memory), as_state(memory)
    bottom, top = _replica(state, 0), _replica(state, state.n_rungs - 1)
    status, chance, swaps, mark = OK, 0.0, 0.0, 2 * state.size + 1
    if not state.is_begun:
        status = _begin(chain, state)
    elif chain.stale and not state.is_apart:
        read_position(chain, state, _point(state, top))
        status = _evaluate(chain, state, top)
    for parity in range(2):
        for i in range(state.size):
            noise = random.normal(chain.rng)
            _point(state, bottom)[i] = state.centre[i] + state.spread[i] * noise
        bottom[mark] = REFERENCE
        if status == OK:
            status = _evaluate(chain, state, bottom)
        for rung in range(1, state.n_rungs):
            if status == OK:
                status, chance = _move(chain, state, rung)
        if status != OK:
            return status
        swaps += _swap(chain, state, parity)
        state.round_trips += top[mark] == REFERENCE
        top[mark] = NEITHER
    if state.next_fit <= chain.draw < LAST_FIT * chain.tune:
        _fit_schedule(state)
        state.next_fit = chain.draw + max(FIRST_FIT, int(GROWTH * chain.draw))
    write_position(chain, state, _point(state, top))
    state.stats[0], state.stats[1] = chance, swaps / (state.n_rungs - 1)
    state.stats[2], state.round_trips = state.round_trips, 0
    return OK
