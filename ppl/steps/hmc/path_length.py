"""Lengthening trajectories where U-turns come too soon for the slowest element.

Along a curved ridge the many narrow directions turn long before the wide one has moved far. It
then makes a random walk, and trajectories of twice the length at least repay their cost.
"""

from __future__ import annotations

import math

from ppl.native.kernel import Doubles, Record, kernel
from ppl.native.lanes import load, splat, store
from ppl.native.struct import LANES
from ppl.native.vectors import assign_scaled, clear
from ppl.steps.hmc.integrator import part
from ppl.steps.hmc.state import ENERGY, POSITION

SLOW = 0.6  # the correlation of successive draws
# No length helps an element that waits for the energy to change, so it must be slower than that.
SLOWER = 0.8
FEWEST_DRAWS = 100  # to estimate it
DEEPEST = 7


@kernel
def observe(state: Record, point: Doubles, count: int, total: int) -> None:
    """Take in draw `count` of the last `total`, and after the last set `least_depth`.

    The metric is done with `moments`, so the sums are kept there.
    """
    width, x = state.width, part(point, POSITION, state.width)
    mean, squares, jumps = state.moments, state.moments + width, state.moments + 2 * width
    previous, share = state.moments + 3 * width, splat(1.0 / count)
    energy = state.moments + 4 * width  # the same four sums
    if count == 1:
        clear(state.moments, 5 * width)
        energy[3] = point[ENERGY]
        assign_scaled(previous, 1.0, x, width)
        state.gradients_before = state.gradients
    for i in range(0, width, LANES):
        gap, jump = load(x, i) - load(mean, i), load(x, i) - load(previous, i)
        store(mean, i, load(mean, i) + share * gap)
        store(squares, i, load(squares, i) + gap * (load(x, i) - load(mean, i)))
        store(jumps, i, load(jumps, i) + jump * jump)
        store(previous, i, load(x, i))
    change = point[ENERGY] - energy[0]
    energy[0] += change / count
    energy[1] += change * (point[ENERGY] - energy[0])
    energy[2] += (point[ENERGY] - energy[3]) * (point[ENERGY] - energy[3])
    energy[3] = point[ENERGY]
    if count == total and total >= FEWEST_DRAWS:
        steps = (state.gradients - state.gradients_before) / (total - 1)
        depth = int(math.log2(steps + 1) + 0.5) + 1
        limit = min(2 * (1 - SLOW), SLOWER * energy[2] / energy[1])
        for i in range(state.size):
            if depth <= DEEPEST and jumps[i] < limit * squares[i]:
                state.least_depth = depth
