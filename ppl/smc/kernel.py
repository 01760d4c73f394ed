"""Moves that leave `prior * likelihood**beta` unchanged, for each particle of a population.

A particle's `densities` are its log-prior and its log-likelihood.
"""

from __future__ import annotations

import math

import numpy as np

from ppl.native import random
from ppl.native.kernel import (
    Doubles,
    Memory,
    Record,
    call_status,
    export,
    integers,
    kernel,
    poll,
    record_of,
)
from ppl.native.vectors import copy
from ppl.smc import state as layout

as_moves = record_of(layout.MOVES)

TRAJECTORY = 1.5  # about a quarter turn of a standard normal, which forgets the start
MAX_LEAPFROGS = 16


@kernel
def _call(moves: Record, function: int, x: Doubles, out: Doubles) -> None:
    """If a Python function in the model raises, the population stops."""
    row, stop = moves.functions + 3 * function, integers(moves.stop)
    if poll(stop) or call_status(row[0], (x, x + moves.n_smooth, out, row[1], row[2])):
        stop[0], out[0] = 1, -math.inf


@kernel
def _evaluate(moves: Record, x: Doubles, first: int) -> float:
    """The tempered density, from the prior `first` and the likelihood that follows it."""
    prior, likelihood = moves.out, moves.out + (moves.n_smooth + 1)
    _call(moves, first, x, prior)
    if moves.beta == 0.0 or not math.isfinite(prior[0]):
        return prior[0]
    _call(moves, first + 1, x, likelihood)
    return prior[0] + moves.beta * likelihood[0]


@kernel
def _accept(moves: Record, densities: Doubles, proposed: float, bonus: float) -> bool:
    present = densities[0] + moves.beta * densities[1]
    if not (math.isfinite(proposed) and present - proposed - bonus < random.exponential(moves.rng)):
        return False
    densities[0], densities[1] = moves.out[0], moves.out[moves.n_smooth + 1]
    return True


@kernel
def _kick(moves: Record, time: float) -> None:
    size, momentum = moves.n_smooth, moves.momentum
    for i in range(size):
        push = time * (moves.out[1 + i] + moves.beta * moves.out[size + 2 + i])
        if moves.dense:
            row = moves.scale + i * size
            for j in range(i + 1):
                momentum[j] += row[j] * push
        else:
            momentum[i] += moves.scale[i] * push


@kernel
def _drift(moves: Record, time: float) -> None:
    size, momentum = moves.n_smooth, moves.momentum
    for i in range(size):
        if moves.dense:
            row, speed = moves.scale + i * size, 0.0
            for j in range(i + 1):
                speed += row[j] * momentum[j]
        else:
            speed = moves.scale[i] * momentum[i]
        moves.x[i] += time * speed


@kernel
def _hmc_move(moves: Record, particle: Doubles, densities: Doubles) -> None:
    """A Hamiltonian trajectory. Its step is random, so that narrow regions get short ones."""
    step = moves.step_size * 2.0 ** (0.5 - 2.0 * random.uniform(moves.rng))
    leapfrogs = min(1 + int(TRAJECTORY / step), MAX_LEAPFROGS)
    copy(moves.x, particle, moves.size)
    kinetic = 0.0
    for i in range(moves.n_smooth):
        moves.momentum[i] = random.normal(moves.rng)
        kinetic += 0.5 * moves.momentum[i] ** 2
    logp = _evaluate(moves, moves.x, layout.PRIOR_WITH_GRADIENT)
    for i in range(leapfrogs):
        _kick(moves, step if i else 0.5 * step)
        _drift(moves, step)
        logp = _evaluate(moves, moves.x, layout.PRIOR_WITH_GRADIENT)
        if not math.isfinite(logp):
            return
    _kick(moves, 0.5 * step)
    for i in range(moves.n_smooth):
        kinetic -= 0.5 * moves.momentum[i] ** 2
    if _accept(moves, densities, logp, kinetic):
        copy(particle, moves.x, moves.n_smooth)
        moves.acceptance += 1.0


@kernel
def _guide(moves: Record) -> Doubles:
    return moves.guides + random.below(moves.rng, moves.count) * moves.size


@kernel
def _differential_move(moves: Record, particle: Doubles, densities: Doubles, share: float) -> None:
    """A step along the difference of two other particles. All of it leads from mode to mode."""
    one, other = _guide(moves), _guide(moves)
    for i in range(moves.size):
        step = share * (one[i] - other[i])
        moves.x[i] = particle[i] + (step if i < moves.n_real else np.rint(step))
    if _accept(moves, densities, _evaluate(moves, moves.x, layout.PRIOR), 0.0):
        copy(particle, moves.x, moves.size)


@kernel
def _single_site_move(moves: Record, particle: Doubles, densities: Doubles, i: int) -> None:
    """A step of one element, of any size up to the population's spread."""
    before, step = particle[i], _guide(moves)[i] - _guide(moves)[i]
    if random.uniform(moves.rng) < 0.5:
        step *= 2.0 ** (-6.0 * random.uniform(moves.rng))
    if i >= moves.n_real:
        step = np.rint(step)
        if step == 0.0:
            step = 1.0 if random.uniform(moves.rng) < 0.5 else -1.0
    particle[i] += step
    if not _accept(moves, densities, _evaluate(moves, particle, layout.PRIOR), 0.0):
        particle[i] = before


@export
def sweep(memory: Memory, particles: Doubles, densities: Doubles) -> None:
    """Offer each particle each kind of move."""
    moves = as_moves(memory)
    moves.acceptance = 0.0
    for k in range(moves.count):
        if poll(integers(moves.stop)):
            return
        particle, own = particles + k * moves.size, densities + 2 * k
        _differential_move(moves, particle, own, 1.0)
        _differential_move(
            moves, particle, own, 2.4 * random.uniform(moves.rng) / math.sqrt(moves.size)
        )
        for i in range(moves.n_smooth, moves.size):
            _single_site_move(moves, particle, own, i)
        if moves.n_smooth:
            _hmc_move(moves, particle, own)


@export
def evaluate(memory: Memory, particles: Doubles, densities: Doubles, function: int) -> None:
    """Fill in each particle's prior or its likelihood."""
    moves = as_moves(memory)
    for k in range(moves.count):
        _call(moves, function, particles + k * moves.size, moves.out)
        densities[2 * k + function] = moves.out[0]
