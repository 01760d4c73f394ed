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
from ppl.native.vectors import copy
from ppl.steps import student_mixture_kernel as mixture
from ppl.steps.kernel_base import as_chain, evaluate, read_position, write_position
from ppl.steps.modes.state import (
    DEPTH,
    DIVERGING,
    HERE,
    LIKELIEST,
    MODAL,
    MODEL_LOGP,
    OF_ALL,
    OF_MODES,
    OUT,
    START,
    SUMMARIES,
    TREE_SIZE,
    TRIAL,
    TUNE,
    WHITE,
)
from ppl.steps.state import CLIMB, OK
from ppl.steps.student_mixture_state import CENTRE, FREEDOM, LOG_HEIGHT, SHARE

as_state, as_local = record_of(MODAL), record_of(CLIMB)

MAPPED, INDEPENDENT = range(2)  # the kinds of jump
MOST_JUMPS = 16
MEMORY = 0.05  # the chance that a draw's jumps leave its mode as it was, which tuning aims at
WALK_STEPS = 4


@inlined
def _vector(state: Record, number: int) -> Doubles:
    return state.vectors + number * (state.size + 1)


@inlined
def _logs(state: Record, number: int) -> Doubles:
    """The log-density of each component at HERE or TRIAL. The summaries come before it."""
    return state.logs + (number * (SUMMARIES + state.n_components) + SUMMARIES)


@inlined
def _log_share(state: Record, number: int, mode: int) -> float:
    return _logs(state, number)[mode] - _logs(state, number)[OF_MODES]


@inlined
def _whiten(state: Record, mode: int, x: Doubles) -> float:
    """Put x's standard scores under a mode in WHITE, and return their sum of squares."""
    return mixture.whiten(mixture.component(state, mode), state.size, x, _vector(state, WHITE))


@kernel
def _locate(state: Record, number: int) -> None:
    """Fill in `_logs` for HERE or TRIAL."""
    logs, best, total = _logs(state, number), 0, 0.0
    for k in range(state.n_components):
        squares = _whiten(state, k, _vector(state, number))
        fall = 0.5 * (FREEDOM + state.size) * math.log(1 + squares / FREEDOM)
        logs[k] = mixture.component(state, k)[LOG_HEIGHT] - fall
        if k < state.n_modes and logs[k] > logs[best]:
            best = k
    for k in range(state.n_modes):
        if logs[k] > logs[best] - 40:
            total += math.exp(logs[k] - logs[best])
    modes, wide = logs[best] + math.log(total), logs[state.n_modes]
    logs[LIKELIEST], logs[OF_MODES] = best, modes
    logs[OF_ALL] = max(modes, wide) + math.log1p(math.exp(-abs(modes - wide)))


@kernel
def _draw_mode(chain: Record, state: Record) -> int:
    left = random.uniform(chain.rng)
    for mode in range(state.n_modes):
        left -= math.exp(_log_share(state, HERE, mode))
        if left < 0:
            return mode
    return int(_logs(state, HERE)[LIKELIEST])


@kernel
def _relabel(chain: Record, state: Record, x: Doubles) -> bool:
    """Put x, in the chosen labelling, in WHITE. Says whether it was in that labelling."""
    out = _vector(state, WHITE)
    call_status(state.relabel, (x, chain.position, out, state.relabel_data, state.relabel_work))
    return out[state.size] != 0


@kernel
def _go_to(chain: Record, state: Record, x: Doubles) -> None:
    if state.relabel != 0 and not _relabel(chain, state, x):
        x = _vector(state, WHITE)
    copy(_vector(state, HERE), x, state.size)
    _locate(state, HERE)


@kernel
def _accept(chain: Record, state: Record, log_ratio: float) -> bool:
    """Move to TRIAL, or not. Modes are listed in one labelling, so the chain must keep to it."""
    here, trial = _vector(state, HERE), _vector(state, TRIAL)
    if not log_ratio > -random.exponential(chain.rng):
        return False
    if state.relabel and state.n_modes > 1 and not _relabel(chain, state, trial):
        return False
    copy(here, trial, state.size)
    for i in range(-SUMMARIES, state.n_components):
        _logs(state, HERE)[i] = _logs(state, TRIAL)[i]
    return True


@kernel
def _density(chain: Record, state: Record, number: int) -> tuple[int, float]:
    out = _vector(state, OUT)
    state.gradients += 1
    status = evaluate(chain, state, _vector(state, number), out)
    return status, out[0] if out[0] < math.inf else -math.inf


@kernel
def _move_within(chain: Record, state: Record, mode: int) -> int:
    """A transition of the mode's NUTS. That is reversible, so it serves as a proposal."""
    own, local = as_chain(state.local_chains[mode]), as_local(state.local_states[mode])
    own.rng, own.stop, own.position, local.stats = chain.rng, chain.stop, state.hidden, state.stats
    write_position(own, state, _vector(state, HERE))
    before = local.gradients
    status = call_integer(state.local_kernel, (state.local_chains[mode], state.local_states[mode]))
    own.draw += 1
    state.gradients += local.gradients - before
    read_position(own, state, _vector(state, TRIAL))
    log_ratio = 0.0
    if state.n_modes > 1:
        _locate(state, TRIAL)
        log_ratio = _log_share(state, TRIAL, mode) - _log_share(state, HERE, mode)
    is_refused = status == OK and not _accept(chain, state, log_ratio)
    if is_refused:  # NUTS reported the density of the point that it proposed
        status, logp = _density(chain, state, HERE)
        state.stats[MODEL_LOGP] = logp
    state.stats[state.local_stats + 1] = is_refused
    return status


@kernel
def _walk_within(chain: Record, state: Record, mode: int, logp: float) -> int:
    """A random walk, for a mode that gets too few draws to be worth a warm-up."""
    row, stats, status = mixture.component(state, mode), state.stats, OK
    here, trial, scale = _vector(state, HERE), _vector(state, TRIAL), 2 / math.sqrt(state.size)
    for _ in range(WALK_STEPS):
        mixture.add_noise(chain.rng, row, state.size, here, scale, trial)
        status, proposed = _density(chain, state, TRIAL)
        if status != OK:
            break
        _locate(state, TRIAL)
        shares = _log_share(state, TRIAL, mode) - _log_share(state, HERE, mode)
        if _accept(chain, state, proposed - logp + shares):
            logp = proposed
    stats[DEPTH] = stats[TREE_SIZE] = stats[DIVERGING] = stats[state.local_stats + 1] = 0.0
    stats[MODEL_LOGP] = logp
    return status


@kernel
def _map_to_another(chain: Record, state: Record) -> float:
    """Propose the point with the same standard scores in another mode. Returns the correction."""
    d, here, trial = state.size, _vector(state, HERE), _vector(state, TRIAL)
    source, target = _draw_mode(chain, state), 0
    left = (1 - mixture.component(state, state.n_modes)[SHARE]) * random.uniform(chain.rng)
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
    _locate(state, TRIAL)
    # A component's height is its share over its volume: the odds of the choice, and the Jacobian.
    correction = mixture.component(state, source)[LOG_HEIGHT] - row[LOG_HEIGHT]
    return correction + _log_share(state, TRIAL, target) - _log_share(state, HERE, source)


@kernel
def _jump(chain: Record, state: Record, kind: int, logp: float) -> tuple[int, float]:
    """A map between modes, which suits many dimensions, or an independent proposal."""
    if kind == MAPPED:
        correction = _map_to_another(chain, state)
    else:
        mixture.draw(chain.rng, state, _vector(state, TRIAL))
        _locate(state, TRIAL)
        correction = _logs(state, HERE)[OF_ALL] - _logs(state, TRIAL)[OF_ALL]
    if not correction > -math.inf:
        return OK, logp
    status, proposed = _density(chain, state, TRIAL)
    is_away = _logs(state, HERE)[LIKELIEST] != _logs(state, TRIAL)[LIKELIEST]
    if status == OK and _accept(chain, state, proposed - logp + correction):
        state.changes[kind] += is_away
        return OK, proposed
    return status, logp


@kernel
def _count_jumps(chain: Record, state: Record) -> None:
    """As many of the better kind as it takes to forget the mode, and one of the other."""
    best = MAPPED if state.changes[MAPPED] > state.changes[INDEPENDENT] else INDEPENDENT
    ideal = state.ideal_rate * state.n_jumps[best] * (chain.tune - state.local_draws)
    success = min((state.changes[best] + 1) / (ideal + 1), 0.99)
    state.n_jumps[best] = min(math.ceil(math.log(MEMORY) / math.log1p(-success)), MOST_JUMPS)
    state.n_jumps[1 - best] = 1


@kernel
def _warm_up_modes(chain: Record, state: Record) -> int:
    """This draw's part of the warm-ups of the modes' NUTS, which come one after another."""
    due = 0
    for mode in range(state.n_local):
        due += as_chain(state.local_chains[mode]).tune
    due = -(-due * (chain.draw + 1) // state.local_draws)
    for mode in range(state.n_local):
        own = as_chain(state.local_chains[mode])
        while own.draw < min(own.tune, due):
            if own.draw == 0:
                _go_to(chain, state, state.homes + mode * state.size)
            status = _move_within(chain, state, mode)
            if status != OK:
                return status
            state.stats[state.local_stats] = mode
        due -= own.tune
    if chain.draw == state.local_draws - 1:
        _go_to(chain, state, _vector(state, START))
    return OK


@kernel
def _move(chain: Record, state: Record) -> int:
    if state.follows:
        read_position(chain, state, _vector(state, HERE))
    if state.follows or chain.draw == 0:
        _go_to(chain, state, _vector(state, HERE))
    status, logp = _density(chain, state, HERE)
    for kind in range(2):
        for _ in range(state.n_jumps[kind]):
            if status == OK:
                status, logp = _jump(chain, state, kind, logp)
    if status != OK:
        return status
    if chain.draw == chain.tune - 1:
        _count_jumps(chain, state)
    state.stats[state.local_stats] = mode = _draw_mode(chain, state)
    if mode < state.n_local:
        return _move_within(chain, state, mode)
    return _walk_within(chain, state, mode, logp)


@export
def step(chain_memory: Memory, memory: Memory) -> int:
    chain, state = as_chain(chain_memory), as_state(memory)
    here = _vector(state, HERE)
    if state.follows or not state.is_begun:
        copy(state.hidden, chain.position, chain.size)
    if not state.is_begun:
        state.is_begun = 1
        read_position(chain, state, _vector(state, START))
        read_position(chain, state, here)
    if state.n_modes == 1:  # the chain is free, and only what is recorded of it is relabelled
        if state.follows:
            read_position(chain, state, here)
        status = _move_within(chain, state, 0)
    elif chain.draw < state.local_draws:
        status = _warm_up_modes(chain, state)
    else:
        status = _move(chain, state)
    if status == OK:
        state.stats[TUNE] = chain.draw < chain.tune
        is_relabelled = state.relabel != 0 and not _relabel(chain, state, here)
        write_position(chain, state, _vector(state, WHITE) if is_relabelled else here)
    return status
