"""One transition of the No-U-Turn sampler, with multinomial choice of the draw.

The tree is built without recursion: a stack holds finished subtrees, and leaf n joins as many
of them as n has trailing zero bits. Subtrees refer to points by slot, so nothing is copied.
"""

from __future__ import annotations

import math

from ppl.native import random
from ppl.native.kernel import (
    Doubles,
    Memory,
    Record,
    export,
    inlined,
    kernel,
    record_of,
    stack,
    trailing_zeros,
)
from ppl.native.lanes import add_up, load, splat
from ppl.native.struct import LANES, REAL
from ppl.steps.hmc.integrator import (
    begin,
    finish,
    jittered_step_size,
    leapfrog,
    part,
    point_at,
)
from ppl.steps.hmc.refinement import keeps_energy, refine
from ppl.steps.hmc.state import ENERGY, JACOBIAN, LOGP, MOMENTUM, NUTS, NUTS_STATS, TRAVEL, TREE
from ppl.steps.kernel_base import as_chain
from ppl.steps.state import OK

as_state = record_of(NUTS)
as_stats = record_of(dict.fromkeys(NUTS_STATS, REAL))
as_tree = record_of(TREE)
_TREE_SIZE = len(TREE)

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


@inlined
def _weigh(state: Record, tree: Record, point: Doubles, is_refined: bool) -> float:
    """A new leaf's weight. Its energy error goes into the tree's statistics."""
    error = point[ENERGY] - tree.start_energy
    if not math.isfinite(error):
        error = math.inf
    if abs(error) > abs(tree.worst_error):
        tree.worst_error = error
    tree.diverged = error > state.max_energy_error
    weight = math.exp(min(-error, MAX_LOG_WEIGHT))
    # The step size is tuned to whole steps, so a refined one counts as rejected.
    if not (is_refined or tree.diverged):
        tree.acceptance += min(weight, 1.0)
        tree.symmetric_acceptance += 2 * min(weight, 1.0) / (1 + weight)
    return weight


@inlined
def _build_subtree(
    chain: Record, state: Record, tree: Record, near: int, depth: int, direction: float, held: int
) -> int:
    """Take 2**depth steps on from `near`, sparing the points in `held`. Returns a status.

    Unless the tree has turned or diverged, the subtree is then the only one on the stack.
    """
    subtrees, weights, step_size = state.subtrees, state.weights, direction * tree.step_size
    in_use, height, last = held, 0, near
    for leaf in range(1, (1 << depth) + 1):
        start, last = point_at(state, last), trailing_zeros(~in_use)
        point = point_at(state, last)
        status = leapfrog(chain, state, start, point, step_size, 1.0)
        tree.leaves += 1
        is_refined = tree.refines != 0 and status == OK and not keeps_energy(state, start, point)
        if is_refined:
            status, is_reversible = refine(chain, state, start, point, step_size)
            tree.turned = not is_reversible
        if status != OK or tree.turned:
            return status
        weight = _weigh(state, tree, point, is_refined)
        if tree.diverged:
            return OK

        first = candidate = last
        for joined in range(1, trailing_zeros(leaf) + 1):
            height -= 1
            older = subtrees + 4 * height
            tree.turned = joined >= tree.least_depth and _join_turns(
                state, older[0], older[1], first, last, direction
            )
            if tree.turned:
                return OK
            first = older[0]
            weight += weights[height]
            if random.uniform(chain.rng) * weight < weights[height]:
                candidate = older[2]
        in_use = subtrees[4 * height - 1] if height else held
        in_use |= (1 << first) | (1 << last) | (1 << candidate)
        top = subtrees + 4 * height
        top[0], top[1], top[2], top[3] = first, last, candidate, in_use
        weights[height] = weight
        height += 1
    return OK


@export
def step(chain_memory: Memory, memory: Memory) -> int:
    chain, state = as_chain(chain_memory), as_state(memory)
    status = begin(chain, state)
    if status != OK:
        return status
    tuning = chain.draw < chain.tune
    is_early = tuning and chain.draw < EARLY_DRAWS
    max_depth = state.early_max_treedepth if is_early else state.max_treedepth
    origin = earliest = latest = chosen = state.current
    depth, total_weight = 0, 1.0

    tree = as_tree(stack(_TREE_SIZE))
    tree.leaves = tree.diverged = tree.turned = 0
    tree.acceptance = tree.symmetric_acceptance = tree.worst_error = 0.0
    tree.refines = state.refine_steps != 0 and chain.draw >= UNREFINED_SHARE * chain.tune
    # Unrefined, longer trajectories would run into more divergences.
    tree.least_depth = state.least_depth if tree.refines else 0
    tree.step_size = jittered_step_size(chain, state)
    tree.start_energy = point_at(state, origin)[ENERGY]

    while depth < max_depth and not (tree.diverged or tree.turned):
        forwards = random.uniform(chain.rng) < 0.5
        direction = 1.0 if forwards else -1.0
        far, near = (earliest, latest) if forwards else (latest, earliest)
        held = (1 << origin) | (1 << far) | (1 << near) | (1 << chosen)
        status = _build_subtree(chain, state, tree, near, depth, direction, held)
        if status != OK:
            return status
        depth += 1
        if not (tree.diverged or tree.turned):
            first, last, candidate = state.subtrees[0], state.subtrees[1], state.subtrees[2]
            # Favouring the new half moves the chain further, and keeps the posterior invariant.
            if random.uniform(chain.rng) * total_weight < state.weights[0]:
                chosen = candidate
            total_weight += state.weights[0]
            if depth >= tree.least_depth:
                tree.turned = _join_turns(state, far, near, first, last, direction)
            earliest, latest = (far, last) if forwards else (last, far)

    state.acceptance = tree.acceptance / tree.leaves
    state.symmetric_acceptance = tree.symmetric_acceptance / tree.leaves
    state.informative = chosen != origin and not (tree.diverged and tree.leaves <= 4)

    point, stats = point_at(state, chosen), as_stats(state.stats)
    stats.depth = depth
    stats.step_size = tree.step_size
    stats.tune = tuning
    stats.mean_tree_accept = state.acceptance
    stats.step_size_bar = state.step_size
    stats.tree_size = tree.leaves
    stats.diverging = tree.diverged
    stats.energy_error = point[ENERGY] - tree.start_energy
    stats.energy = point[ENERGY]
    stats.max_energy_error = tree.worst_error
    stats.model_logp = point[LOGP] - point[JACOBIAN]
    stats.reached_max_treedepth = not (tree.diverged or tree.turned)
    return finish(chain, state, chosen)
