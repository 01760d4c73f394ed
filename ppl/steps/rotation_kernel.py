"""Hamiltonian trajectories of a vector `u` that is nearly standard normal.

The Hamiltonian is split into that Gaussian, which rotates exactly, and the rest, which kicks
(Shahbaba, Lan, Johnson and Neal 2014). The state has the fields of ROTATION.
"""

from __future__ import annotations

import math

from ppl.native import random
from ppl.native.kernel import Doubles, Record, call_status, kernel
from ppl.native.vectors import copy
from ppl.steps.state import OK

DIVERGENT = 1000.0  # an error in the energy


@kernel
def squares(x: Doubles, count: int) -> float:
    total = 0.0
    for i in range(count):
        total += x[i] * x[i]
    return total


@kernel
def second_stage(state: Record, u: Doubles, results: Doubles) -> int:
    state.gradients += 1
    return call_status(state.second, (u, u, results, state.second_data, state.second_work))


@kernel
def draw_momentum(chain: Record, state: Record) -> float:
    """Into the start of `scratch`. Returns the kinetic energy."""
    for i in range(state.n_latent):
        state.scratch[i] = random.normal(chain.rng)
    return 0.5 * squares(state.scratch, state.n_latent)


@kernel
def _kick(state: Record, u: Doubles, results: Doubles, length: float) -> None:
    for i in range(state.n_latent):
        state.scratch[i] += length * (results[1 + i] + u[i])


@kernel
def rotate(
    chain: Record,
    state: Record,
    u: Doubles,
    results: Doubles,
    steps: int,
    angle: float,
    kick: float,
) -> tuple[int, float, bool]:
    """Steps of `angle` between two kicks each, and then the Metropolis test.

    Returns a status, the error in the energy, and whether `u` and its `results` have moved.
    """
    n, momentum, saved = state.n_latent, state.scratch, state.scratch + state.n_latent
    copy(saved, u, n)
    copy(saved + n, results, 2 * n + 1)
    energy, status = 0.5 * squares(momentum, n) - results[0], OK
    cos, sin = math.cos(angle), math.sin(angle)
    for _ in range(steps):
        _kick(state, u, results, kick)
        for i in range(n):
            u[i], momentum[i] = cos * u[i] + sin * momentum[i], cos * momentum[i] - sin * u[i]
        status = second_stage(state, u, results)
        if status != OK:
            break
        _kick(state, u, results, kick)
    error = 0.5 * squares(momentum, n) - results[0] - energy
    error = error if error == error and math.isfinite(results[0]) else math.inf
    if status == OK and error < random.exponential(chain.rng):
        return status, error, True
    copy(u, saved, n)
    copy(results, saved + n, 2 * n + 1)
    return status, error, False
