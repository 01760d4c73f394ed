"""Hyperparameters by independence proposals with `u` held, then `u` with them held."""

from __future__ import annotations

import math

from ppl.native import random
from ppl.native.kernel import (
    Doubles,
    Memory,
    Record,
    call_status,
    export,
    inlined,
    kernel,
    record_of,
)
from ppl.native.vectors import copy
from ppl.steps import student_mixture_kernel as mixture
from ppl.steps.kernel_base import as_chain, evaluate, read_position
from ppl.steps.latent.state import ALTERNATING, LOG_JACOBIAN, LOGP
from ppl.steps.rotation_kernel import DIVERGENT, draw_momentum, rotate, second_stage, squares
from ppl.steps.state import OK

as_state = record_of(ALTERNATING)

WALK_EVERY = 3  # draws
MOST_STEPS, FINER = 64, 3
TARGET_WALK_ACCEPT = 0.3


@inlined
def _point(state: Record, slot: int) -> Doubles:
    return state.points + slot * (state.n_proposed + 3 * state.n_latent + state.n_cache + 1)


@inlined
def _cache(state: Record, point: Doubles) -> Doubles:
    return point + (state.n_proposed + state.n_latent)


@inlined
def _results(state: Record, point: Doubles) -> Doubles:
    return _cache(state, point) + state.n_cache


@inlined
def _second_stage(state: Record, point: Doubles) -> None:
    second_stage(state, point + state.n_proposed, _results(state, point))


@inlined
def _logp(state: Record, point: Doubles) -> float:
    """With `u`, or for an exact block without it."""
    value = _cache(state, point)[LOGP] + (0.0 if state.is_exact else _results(state, point)[0])
    return value if math.isfinite(value) else -math.inf


@kernel
def _propose(chain: Record, state: Record, is_walk: bool) -> tuple[int, float]:
    """One Metropolis-Hastings update of the hyperparameters: a status and its acceptance."""
    d, here, there = (
        state.n_proposed,
        _point(state, state.current),
        _point(state, 1 - state.current),
    )
    if is_walk:
        widest = mixture.component(state, state.n_components - 1)
        mixture.add_noise(chain.rng, widest, d, here, state.walk_scale, there)
    else:
        mixture.draw(chain.rng, state, there)
    state.gradients += 1
    status = evaluate(chain, state, there, _cache(state, there))
    if status != OK:
        return status, 0.0
    if not state.is_exact:
        copy(there + d, here + d, state.n_latent)
        _second_stage(state, there)
    gain = _logp(state, there) - _logp(state, here)
    if not is_walk:
        gain += mixture.logp(state, here, state.scratch) - mixture.logp(state, there, state.scratch)
    acceptance = math.exp(min(gain, 0.0)) if gain == gain else 0.0
    if random.uniform(chain.rng) < acceptance:
        if state.is_exact:
            copy(there + d, here + d, state.n_latent)
        state.current = 1 - state.current
    return OK, acceptance


@kernel
def _rotate(chain: Record, state: Record) -> tuple[int, float, float]:
    """About a quarter turn of `u`: the steps that it took, its energy error and the energy."""
    n, point = state.n_latent, _point(state, state.current)
    u, results = point + state.n_proposed, _results(state, point)
    if state.is_exact:  # a quarter turn swaps `u` with its fresh momentum
        energy = 0.5 * squares(u, n) - _logp(state, point)
        for i in range(n):
            u[i] = random.normal(chain.rng)
        _second_stage(state, point)
        return 1, 0.0, energy + 0.5 * squares(u, n)

    energy = draw_momentum(chain, state) - _logp(state, point)
    angle = math.pi * (0.35 + 0.25 * random.uniform(chain.rng))
    steps = min(math.ceil(angle / state.step_size), MOST_STEPS)
    length = min(angle / steps, state.step_size)
    # In a heavy tail the usual step fails every time, so every other draw takes finer ones.
    if 1 < steps < MOST_STEPS // FINER and chain.draw >= state.learn_until and chain.draw % 2:
        steps, length = steps * FINER, length / FINER
    _, error, has_moved = rotate(chain, state, u, results, steps, length, 0.5 * length)
    return steps, error, energy + error if has_moved else energy


@kernel
def _read(chain: Record, state: Record) -> int:
    point = _point(state, state.current)
    read_position(chain, state, point)
    status = evaluate(chain, state, point, _cache(state, point))
    if state.n_latent:
        u, out = point + state.n_proposed, state.scratch
        call_status(state.standardise, (u, u, out, state.standardise_data, state.standardise_work))
        copy(u, out, state.n_latent)
    _second_stage(state, point)
    return status


@export
def step(chain_memory: Memory, memory: Memory) -> int:
    chain, state = as_chain(chain_memory), as_state(memory)
    is_learning, is_tuning = chain.draw < state.learn_until, chain.draw < chain.tune
    if is_tuning and not is_learning:
        return OK  # there is nothing left to learn
    status = _read(chain, state) if chain.stale else OK
    accepted = walked = 0.0
    for _ in range(state.proposals):
        if status == OK:
            status, acceptance = _propose(chain, state, False)
            accepted += acceptance / state.proposals
    if status == OK and state.proposals and (is_learning or chain.draw % WALK_EVERY == 0):
        status, walked = _propose(chain, state, True)
    if status != OK:
        return status
    steps, error, energy = _rotate(chain, state)
    acceptance = math.exp(min(-error, 0.0))
    if is_learning:
        rate = 2 / math.sqrt(chain.draw + 25)
        state.walk_scale *= math.exp(rate * (walked - TARGET_WALK_ACCEPT))
        state.step_size = min(
            state.step_size * math.exp(rate * (acceptance - state.target_accept)), 2.0
        )

    point, d, n = _point(state, state.current), state.n_proposed, state.n_latent
    latents = _results(state, point) + (1 + n)
    for i in range(state.size):
        chain.position[state.indices[i]] = point[i] if i < d else latents[i - d]
    logp = _logp(state, point) - _cache(state, point)[LOG_JACOBIAN]
    if state.is_exact:
        logp -= 0.5 * squares(point + d, n)
    reported = (  # in the order of STATS
        math.floor(math.log2(steps)) + 1.0,
        state.step_size,
        1.0 * is_tuning,
        acceptance,
        state.step_size,
        1.0 * steps,
        1.0 * (error > DIVERGENT),
        error,
        energy,
        error,
        logp,
        1.0 * (steps == MOST_STEPS),
        accepted,
    )
    for i, value in enumerate(reported):
        state.stats[i] = value
    return OK
