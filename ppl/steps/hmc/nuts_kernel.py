"""One transition of the No-U-Turn sampler, with multinomial choice of the draw.

The tree is built without recursion: a stack holds finished subtrees, and leaf n joins as many
of them as n has trailing zero bits. Subtrees refer to points by slot, so nothing is copied.
"""

from __future__ import annotations

import math

from ppl.native import random
from ppl.native.kernel import Memory, Record, export, inlined, kernel, record_of, trailing_zeros
from ppl.native.lanes import add_up, load, splat
from ppl.native.struct import LANES
from ppl.steps.hmc.integrator import (
    begin,
    finish,
    jittered_step_size,
    leapfrog,
    part,
    point_at,
)
from ppl.steps.hmc.refinement import keeps_energy, refine
from ppl.steps.hmc.state import ENERGY, JACOBIAN, LOGP, MOMENTUM, NUTS, TRAVEL
from ppl.steps.kernel_base import as_chain
from ppl.steps.state import OK

as_state = record_of(NUTS)

EARLY_DRAWS = 200
UNREFINED_SHARE = 0.2  # of warm-up: far from the posterior, large errors are normal
# Weights are relative to the start's. Only a chain far from the posterior gains this much.
MAX_LOG_WEIGHT = 600.0


@kernel
def _turns(state: Record, first: int, last: int, direction: float) -> bool:
    """Whether either end of a span has turned against the sum of the span's momenta."""
    width, a, b = state.width, point_at(state, first), point_at(state, last)
    pa, pb = part(a, MOMENTUM, width), part(b, MOMENTUM, width)
    ya, yb = part(a, TRAVEL, width), part(b, TRAVEL, width)
    sign, half = splat(direction), splat(0.5)
    at_first = at_last = splat(0.0)
    for i in range(0, width, LANES):
        total = sign * (load(yb, i) - load(ya, i)) + half * (load(pa, i) + load(pb, i))
        at_first = at_first + total * load(pa, i)
        at_last = at_last + total * load(pb, i)
    return (add_up(at_first) <= 0) | (add_up(at_last) <= 0)


@inlined
def _join_turns(state: Record, a: int, b: int, c: int, d: int, direction: float) -> bool:
    """For the spans a..b and then c..d. The whole alone misses turns on near-Gaussian targets."""
    if _turns(state, a, d, direction):
        return True
    return a != b and (_turns(state, a, c, direction) or _turns(state, b, d, direction))


@export
def step(chain_memory: Memory, memory: Memory) -> int:
    chain, state = as_chain(chain_memory), as_state(memory)
    status = begin(chain, state)
    if status != OK:
        return status
    rng, subtrees, weights = chain.rng, state.subtrees, state.weights
    tuning = chain.draw < chain.tune
    is_early = tuning and chain.draw < EARLY_DRAWS
    max_depth = state.early_max_treedepth if is_early else state.max_treedepth
    refines = state.refine_steps != 0 and chain.draw >= UNREFINED_SHARE * chain.tune
    # Unrefined, longer trajectories would run into more divergences.
    least_depth = state.least_depth if refines else 0
    step_size = jittered_step_size(chain, state)

    origin = earliest = latest = chosen = state.current
    start_energy = point_at(state, origin)[ENERGY]
    total_weight, acceptance, symmetric_acceptance, worst_error = 1.0, 0.0, 0.0, 0.0
    depth = leaves = 0
    diverged = turned = False

    while depth < max_depth and not (diverged or turned):
        forwards = random.uniform(rng) < 0.5
        direction = 1.0 if forwards else -1.0
        far, near = (earliest, latest) if forwards else (latest, earliest)
        held = (1 << origin) | (1 << far) | (1 << near) | (1 << chosen)
        in_use, height, weight = held, 0, 0.0
        first = last = candidate = near

        for leaf in range(1, (1 << depth) + 1):
            previous, last = last, trailing_zeros(~in_use)
            start, point = point_at(state, previous), point_at(state, last)
            status = leapfrog(chain, state, start, point, direction * step_size, 1.0)
            leaves += 1
            # The step size is tuned to whole steps, so a refined one counts as rejected.
            is_refined = refines and status == OK and not keeps_energy(state, start, point)
            if is_refined:
                status, is_reversible = refine(chain, state, start, point, direction * step_size)
                turned = not is_reversible
            if status != OK:
                return status
            if turned:
                break
            error = point[ENERGY] - start_energy
            if not math.isfinite(error):
                error = math.inf
            if abs(error) > abs(worst_error):
                worst_error = error
            if error > state.max_energy_error:
                diverged = True
                break
            weight = math.exp(min(-error, MAX_LOG_WEIGHT))
            if not is_refined:
                acceptance += min(weight, 1.0)
                symmetric_acceptance += 2 * min(weight, 1.0) / (1 + weight)

            first = candidate = last
            for joined in range(1, trailing_zeros(leaf) + 1):
                height -= 1
                older = subtrees + 4 * height
                turned = joined >= least_depth and _join_turns(
                    state, older[0], older[1], first, last, direction
                )
                if turned:
                    break
                first = older[0]
                weight += weights[height]
                if random.uniform(rng) * weight < weights[height]:
                    candidate = older[2]
            if turned:
                break
            in_use = subtrees[4 * height - 1] if height else held
            in_use |= (1 << first) | (1 << last) | (1 << candidate)
            top = subtrees + 4 * height
            top[0], top[1], top[2], top[3] = first, last, candidate, in_use
            weights[height] = weight
            height += 1

        depth += 1
        if not (diverged or turned):
            # Favouring the new half moves the chain further, and keeps the posterior invariant.
            if random.uniform(rng) * total_weight < weight:
                chosen = candidate
            total_weight += weight
            turned = depth >= least_depth and _join_turns(state, far, near, first, last, direction)
            earliest, latest = (far, last) if forwards else (last, far)

    state.acceptance = acceptance / leaves
    state.symmetric_acceptance = symmetric_acceptance / leaves
    state.informative = chosen != origin and not (diverged and leaves <= 4)

    point, stats = point_at(state, chosen), state.stats
    stats[0] = depth
    stats[1] = step_size
    stats[2] = tuning
    stats[3] = state.acceptance
    stats[4] = state.step_size
    stats[5] = leaves
    stats[6] = diverged
    stats[7] = point[ENERGY] - start_energy
    stats[8] = point[ENERGY]
    stats[9] = worst_error
    stats[10] = point[LOGP] - point[JACOBIAN]
    stats[11] = not (diverged or turned)
    return finish(chain, state, chosen)
