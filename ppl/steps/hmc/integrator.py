"""Leapfrog integration under the metric, and the two ends of a Hamiltonian transition.

A transition calls `begin`, makes points with `leapfrog`, and gives one of them to `finish`.
"""

from __future__ import annotations

import math

from ppl.native import random
from ppl.native.kernel import Doubles, Record, address_of, call_integer, inlined, kernel
from ppl.native.lanes import add_up, load, splat, store
from ppl.native.struct import LANES
from ppl.native.vectors import add_scaled, combine, dot
from ppl.steps.hmc.state import (
    ENERGY,
    FORCE,
    GRADIENT,
    HEADER,
    JACOBIAN,
    LOGP,
    MOMENTUM,
    POSITION,
    TRAVEL,
    VECTORS,
)
from ppl.steps.kernel_base import evaluate, read_position, write_position
from ppl.steps.state import OK

JITTER = 0.1


@inlined
def point_at(state: Record, slot: int) -> Doubles:
    return state.points + slot * (HEADER + VECTORS * state.width)


@inlined
def part(point: Doubles, vector: int, width: int) -> Doubles:
    """One of a point's vectors. FORCE is the whitened gradient, TRAVEL a sum of momenta."""
    return point + (HEADER + vector * width)


@inlined
def call_at(address: int, chain: Record, state: Record, point: Doubles) -> int:
    """Call one of centring's kernels."""
    return call_integer(address, (address_of(chain), address_of(state), point))


@inlined
def evaluate_point(chain: Record, state: Record, point: Doubles) -> int:
    """Set the log-density and the gradient from the position."""
    state.gradients += 1
    if state.recentred:
        return call_at(state.evaluate_recentred, chain, state, point)
    point[JACOBIAN] = 0.0
    return evaluate(chain, state, part(point, POSITION, state.width), point + LOGP)


@kernel
def _apply_metric(state: Record, out: Doubles, x: Doubles) -> None:
    """`out = W x`."""
    width = state.width
    if 2 * state.rank >= state.size:
        combine(out, x, state.matrix, state.size, width)
        return
    for i in range(0, width, LANES):
        store(out, i, load(x, i))
    for j in range(state.rank):
        direction = state.directions + j * width
        add_scaled(out, state.stretch[j] * dot(direction, x, width), direction, width)


@kernel
def update_force(state: Record, point: Doubles) -> None:
    width = state.width
    gradient, force = part(point, GRADIENT, width), part(point, FORCE, width)
    scaled = state.temporary if state.rank else force
    for i in range(0, width, LANES):
        store(scaled, i, load(state.scale, i) * load(gradient, i))
    if state.rank:
        _apply_metric(state, force, scaled)


@kernel
def leapfrog(
    chain: Record, state: Record, start: Doubles, end: Doubles, step: float, share: float
) -> int:
    """One step of signed length from `start` to `end`, which counts as `share` of a step."""
    width, scale, is_diagonal = state.width, state.scale, state.rank == 0
    x0, x = part(start, POSITION, width), part(end, POSITION, width)
    p0, p = part(start, MOMENTUM, width), part(end, MOMENTUM, width)
    f0, f = part(start, FORCE, width), part(end, FORCE, width)
    y0, y = part(start, TRAVEL, width), part(end, TRAVEL, width)
    whole, half, sign = splat(step), splat(0.5 * step), splat(math.copysign(share, step))

    for i in range(0, width, LANES):
        momentum = load(p0, i) + half * load(f0, i)
        store(p, i, momentum)
        store(y, i, load(y0, i) + sign * momentum)
        if is_diagonal:
            store(x, i, load(x0, i) + whole * load(scale, i) * momentum)
    if not is_diagonal:
        velocity = state.temporary
        _apply_metric(state, velocity, p)
        for i in range(0, width, LANES):
            store(x, i, load(x0, i) + whole * load(scale, i) * load(velocity, i))

    status = evaluate_point(chain, state, end)

    if not is_diagonal:
        update_force(state, end)
    gradient, squares = part(end, GRADIENT, width), splat(0.0)
    for i in range(0, width, LANES):
        force = load(scale, i) * load(gradient, i) if is_diagonal else load(f, i)
        momentum = load(p, i) + half * force
        store(f, i, force)
        store(p, i, momentum)
        squares = squares + momentum * momentum
    end[ENERGY] = 0.5 * add_up(squares) - end[LOGP]
    return status


@kernel
def draw_momentum(chain: Record, state: Record, point: Doubles) -> None:
    momentum, travel = part(point, MOMENTUM, state.width), part(point, TRAVEL, state.width)
    squares = 0.0
    for i in range(state.size):
        z = random.normal(chain.rng)
        momentum[i] = z
        travel[i] = 0.0
        squares += z * z
    point[ENERGY] = 0.5 * squares - point[LOGP]


@inlined
def begin(chain: Record, state: Record) -> int:
    """Bring the point `state.current` up to date, and give it a fresh momentum."""
    point = point_at(state, state.current)
    if chain.stale:
        if state.recentred:
            read_position(chain, state, state.natural)
            call_at(state.from_natural, chain, state, point)
        else:
            read_position(chain, state, part(point, POSITION, state.width))
        status = evaluate_point(chain, state, point)
        if status == OK and state.begun < 0:
            status = call_integer(state.warm_up, (address_of(chain), address_of(state)))
        if status != OK:
            return status
        update_force(state, point)
    draw_momentum(chain, state, point)
    return OK


@inlined
def jittered_step_size(chain: Record, state: Record) -> float:
    """A fixed step size can resonate with a period of the posterior."""
    return state.step_size * (1 + JITTER * (2 * random.uniform(chain.rng) - 1))


@inlined
def finish(chain: Record, state: Record, slot: int) -> int:
    """Move to a point. Set `acceptance`, `symmetric_acceptance` and `informative` first."""
    state.current = slot
    if state.recentred:
        call_at(state.to_natural, chain, state, point_at(state, slot))
        write_position(chain, state, state.natural)
    else:
        write_position(chain, state, part(point_at(state, slot), POSITION, state.width))
    if chain.draw < chain.tune:
        return call_integer(state.warm_up, (address_of(chain), address_of(state)))
    return OK
