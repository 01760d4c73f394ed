"""NUTS with a metric for each mode, and jumps between the modes.

The point x is paired with a mode k, drawn in proportion to the components' densities r(k | x).
Every move leaves p(x) r(k | x) invariant, so x follows p whatever the components are.
"""

from __future__ import annotations

import math

from ppl.native import random
from ppl.native.kernel import (
    Doubles,
    Memory,
    Record,
    call_integer,
    call_status,
    export,
    inlined,
    kernel,
    record_of,
)
from ppl.steps import student_mixture_kernel as mixture
from ppl.steps.kernel_base import as_chain, evaluate, read_position, write_position
from ppl.steps.modes.state import MODAL
from ppl.steps.state import CLIMB, OK
from ppl.steps.student_mixture_state import CENTRE, FREEDOM, LOG_HEIGHT, SHARE

as_state, as_local = record_of(MODAL), record_of(CLIMB)

HERE, TRIAL, WHITE, OUT = range(4)


@inlined
def _vector(state: Record, number: int) -> Doubles:
    return state.vectors + number * (state.size + 1)


@kernel
def _whiten(state: Record, mode: int, x: Doubles) -> float:
    """Put x's standard scores under a mode in WHITE, and return their sum of squares."""
    d, row, white = state.size, mixture.component(state, mode), _vector(state, WHITE)
    factor, squares = row + (CENTRE + d), 0.0
    for i in range(d):
        rest = x[i] - row[CENTRE + i]
        for j in range(i):
            rest -= factor[i * d + j] * white[j]
        white[i] = rest / factor[i * d + i]
        squares += white[i] * white[i]
    return squares


@kernel
def _share_out(state: Record, x: Doubles) -> None:
    """Set `shares` to r(k | x)."""
    shares, highest, total = state.shares, -math.inf, 0.0
    for k in range(state.n_modes):
        fall = 0.5 * (FREEDOM + state.size) * math.log1p(_whiten(state, k, x) / FREEDOM)
        shares[k] = mixture.component(state, k)[LOG_HEIGHT] - fall
        highest = max(highest, shares[k])
    for k in range(state.n_modes):
        shares[k] = math.exp(shares[k] - highest)
        total += shares[k]
    for k in range(state.n_modes):
        shares[k] /= total


@kernel
def _draw_mode(chain: Record, state: Record) -> int:
    _share_out(state, _vector(state, HERE))
    left, mode = random.uniform(chain.rng), 0
    while mode < state.n_modes - 1 and left >= state.shares[mode]:
        left, mode = left - state.shares[mode], mode + 1
    return mode


@kernel
def _relabel(chain: Record, state: Record, x: Doubles) -> bool:
    """Put x, in the chosen labelling, in WHITE. Says whether it was in that labelling."""
    out = _vector(state, WHITE)
    call_status(state.relabel, (x, chain.position, out, state.relabel_data, state.relabel_work))
    return out[state.size] != 0


@kernel
def _accept(chain: Record, state: Record, log_ratio: float) -> bool:
    """Move to TRIAL, or not. Modes are listed in one labelling, so the chain must keep to it."""
    here, trial = _vector(state, HERE), _vector(state, TRIAL)
    if not log_ratio > -random.exponential(chain.rng):
        return False
    if state.relabel and state.n_modes > 1 and not _relabel(chain, state, trial):
        return False
    for i in range(state.size):
        here[i] = trial[i]
    return True


@kernel
def _move_within(chain: Record, state: Record, mode: int) -> int:
    """A transition of the mode's NUTS. That is reversible, so it serves as a proposal."""
    own, local = as_chain(state.local_chains[mode]), as_local(state.local_states[mode])
    here, trial = _vector(state, HERE), _vector(state, TRIAL)
    own.rng, own.stop, own.position, local.stats = chain.rng, chain.stop, state.hidden, state.stats
    write_position(own, state, here)
    before = local.gradients
    status = call_integer(state.local_kernel, (state.local_chains[mode], state.local_states[mode]))
    own.draw += 1
    state.gradients += local.gradients - before
    read_position(own, state, trial)
    log_ratio = 0.0
    if state.n_modes > 1:
        _share_out(state, here)
        log_ratio -= math.log(state.shares[mode])
        _share_out(state, trial)
        log_ratio += math.log(state.shares[mode])
    if status == OK and not _accept(chain, state, log_ratio):
        state.stats[state.local_stats + 1] = -1.0
    return status


@kernel
def _map_to_another(chain: Record, state: Record) -> float:
    """Propose the point with the same standard scores in another mode. Returns the correction."""
    d, here, trial = state.size, _vector(state, HERE), _vector(state, TRIAL)
    source, target, total = _draw_mode(chain, state), 0, 0.0
    correction = -math.log(state.shares[source])
    for k in range(state.n_modes):
        total += mixture.component(state, k)[SHARE]
    left = total * random.uniform(chain.rng)
    while target < state.n_modes - 1 and left >= mixture.component(state, target)[SHARE]:
        left, target = left - mixture.component(state, target)[SHARE], target + 1
    if target == source:
        return -math.inf
    _whiten(state, source, here)
    row, white = mixture.component(state, target), _vector(state, WHITE)
    for i in range(d):
        white[i] *= state.signs[source * d + i] * state.signs[target * d + i]
        trial[i] = row[CENTRE + i]
        for j in range(i + 1):
            trial[i] += row[CENTRE + d + i * d + j] * white[j]
    _share_out(state, trial)
    # A component's height is its share over its volume: the odds of the choice, and the Jacobian.
    correction += mixture.component(state, source)[LOG_HEIGHT] - row[LOG_HEIGHT]
    return correction + math.log(state.shares[target])


@kernel
def _jump(chain: Record, state: Record) -> int:
    """Maps between modes, which suit many dimensions, in turn with independent proposals."""
    here, trial, out = _vector(state, HERE), _vector(state, TRIAL), _vector(state, OUT)
    status = evaluate(chain, state, here, out)
    logp, white = out[0], _vector(state, WHITE)
    state.gradients += 1
    for attempt in range(state.n_jumps):
        if attempt % 2:
            mixture.draw(chain.rng, state, trial)
            correction = mixture.logp(state, here, white) - mixture.logp(state, trial, white)
        else:
            correction = _map_to_another(chain, state)
        if status == OK and correction > -math.inf:
            status = evaluate(chain, state, trial, out)
            state.gradients += 1
            if out[0] < math.inf and _accept(chain, state, out[0] - logp + correction):
                logp = out[0]
    return status


@kernel
def _begin(chain: Record, state: Record) -> int:
    """Warm up each mode's NUTS in that mode, and then go to the chain's start."""
    here = _vector(state, HERE)
    for i in range(chain.size):
        state.hidden[i] = chain.position[i]
    for mode in range(state.n_modes if state.n_modes > 1 else 0):
        for i in range(state.size):
            here[i] = state.homes[mode * state.size + i]
        for _ in range(as_chain(state.local_chains[mode]).tune):
            status = _move_within(chain, state, mode)
            if status != OK:
                return status
    read_position(chain, state, here)
    state.is_begun = 1
    return OK


@export
def step(chain_memory: Memory, memory: Memory) -> int:
    chain, state = as_chain(chain_memory), as_state(memory)
    here, mode = _vector(state, HERE), 0
    status = OK if state.is_begun else _begin(chain, state)
    if status == OK and state.n_modes > 1:
        read_position(chain, state, here)
        status = _jump(chain, state)
        mode = _draw_mode(chain, state)
    extra = state.stats + state.local_stats
    extra[1] = 0.0
    if status == OK:
        status = _move_within(chain, state, mode)
    if status == OK and extra[1] < 0:  # NUTS reported the density of the point that was refused
        status = evaluate(chain, state, here, _vector(state, OUT))
        state.stats[10] = _vector(state, OUT)[0]
    if status != OK:
        return status
    state.stats[2], extra[0], extra[1] = chain.draw < chain.tune, mode, extra[1] < 0
    # With one mode the chain is free, and only what is recorded of it is relabelled.
    is_relabelled = state.relabel != 0 and not _relabel(chain, state, here)
    write_position(chain, state, _vector(state, WHITE) if is_relabelled else here)
    return OK
