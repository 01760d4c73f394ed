"""Learning what the rest of the model says of each element, from warm-up's gradients.

The force on an element is its gradient less its own prior's. Where the rest of the model is
Gaussian in it, the force is `pull - precision * z`, and two draws tell both numbers.
"""

from __future__ import annotations

import math

from ppl.native.kernel import Doubles, Integers, Record, inlined, kernel
from ppl.steps.centring.parameters import row
from ppl.steps.centring.state import (
    COUNT,
    EXTRA,
    FAMILY,
    FLOOR,
    FOLLOWS,
    FORCES,
    LAG,
    LAPLACE,
    LOCATION,
    MAGNITUDE,
    MEAN_FORCE,
    MEAN_LOCATION,
    MEAN_MAGNITUDE,
    MEAN_SCALE,
    MEAN_Z,
    NORMAL,
    OWN_SCALES,
    PRECISION,
    PRODUCTS,
    PULL,
    SCALE,
    SD,
    SHRINKAGE,
    SQUARES_FORCE,
    SQUARES_Z,
    STANDARDISED,
    STUDENT,
)

# Below this mean share of the prior in the elements' precision, the centred form does as well,
# and above that the non-centred.
LEAST_SHRINKAGE, MOST_SHRINKAGE = 0.2, 0.98
# The user's non-centred form is kept unless forces follow their own elements this closely. If they
# do not, the data fix combinations of elements, as with a cumulative sum.
LEAST_CORRELATION = 0.25
# Data this many standard errors from the location have escaped a prior with heavy tails.
OUTLYING = 4.0


@inlined
def _prior_force(family: int, gap: float, scale: float, nu: float) -> float:
    if family == NORMAL:
        return -gap / (scale * scale)
    if family == LAPLACE:
        return -math.copysign(1 / scale, gap)
    return -(nu + 1) * gap / (nu * scale * scale + gap * gap)


@kernel
def observe(state: Record, block: Integers, z: Doubles, gradient: Doubles, is_active: bool) -> None:
    """Add a draw to the evidence. `gradient` is the sampler's, so in u if the block is active."""
    sheet, evidence, lag, share = state.sheet, state.evidence, block[LAG], 1 / state.observed
    m, s = row(state, sheet, block, LOCATION), row(state, sheet, block, SCALE)
    extra, sd = row(state, sheet, block, EXTRA), row(state, sheet, block, SD)
    shrinkage, n = row(state, sheet, block, SHRINKAGE), state.row_length
    for i in range(lag, block[COUNT]):
        location = m[i] + extra[i] * z[i - lag] if lag else m[i]
        force = gradient[i] / sd[i] if is_active else gradient[i]
        if block[FAMILY] == STANDARDISED:
            value, force = location + s[i] * z[i], (force + z[i]) / s[i]
        else:
            value = z[i]
            force -= _prior_force(block[FAMILY], value - location, s[i], extra[i])
        j, least = i + lag, s[i]
        if i < j < block[COUNT]:
            least = min(least, s[j])
            force -= extra[j] * (z[j] - m[j] - extra[j] * z[i]) / (s[j] * s[j])
            if is_active:
                force -= extra[j] * shrinkage[j] * gradient[j] / sd[j]
        own = row(state, evidence, block, 0) + i
        own[MEAN_LOCATION * n] += share * (location - own[MEAN_LOCATION * n])
        own[MEAN_SCALE * n] += share * (s[i] - own[MEAN_SCALE * n])
        own[MEAN_MAGNITUDE * n] += share * (abs(location) - own[MEAN_MAGNITUDE * n])
        # Deep in the neck, the rounding of the prior's force hides that of the data.
        if abs(force) * least > 1e-6 + 1e-14 * abs(value) / least:
            own[FORCES * n] += 1
            weight = 1 / own[FORCES * n]
            z_gap, force_gap = value - own[MEAN_Z * n], force - own[MEAN_FORCE * n]
            own[MEAN_Z * n] += weight * z_gap
            own[MEAN_FORCE * n] += weight * force_gap
            own[SQUARES_Z * n] += (1 - weight) * z_gap * z_gap
            own[SQUARES_FORCE * n] += (1 - weight) * force_gap * force_gap
            own[PRODUCTS * n] += (1 - weight) * force_gap * z_gap


@kernel
def fit(state: Record, block: Integers) -> bool:
    """Set a block's part of `learnt` from the evidence, and say whether the map is worth using."""
    n, count = state.row_length, block[COUNT] - block[LAG]
    has_heavy_tails = block[FAMILY] == STUDENT or block[FAMILY] == LAPLACE
    total_shrinkage = most_shrinkage = distance = correlation = 0.0
    for i in range(block[LAG], block[COUNT]):
        own, out = row(state, state.evidence, block, 0) + i, row(state, state.learnt, block, 0) + i
        precision = math.sqrt(own[SQUARES_FORCE * n] / own[SQUARES_Z * n])
        if not math.isfinite(precision + own[MEAN_FORCE * n]):
            precision = own[MEAN_FORCE * n] = 0.0
        if precision > 0 and own[FORCES * n] >= 3:
            correlation -= own[PRODUCTS * n] / (precision * own[SQUARES_Z * n])
        # A Gaussian that would peak far from all draws is noise.
        limit = 3 * math.sqrt(precision)
        pull = precision * own[MEAN_Z * n] + min(max(own[MEAN_FORCE * n], -limit), limit)
        if own[FORCES * n] < 3:
            precision, pull = out[PRECISION * n], out[PULL * n]
        force = pull - precision * own[MEAN_LOCATION * n]
        misfit = force * force / precision if precision > 0 else 0.0
        is_outlier = has_heavy_tails and misfit > OUTLYING**2
        floor = misfit / precision if is_outlier else 0.0
        out[PRECISION * n], out[PULL * n] = precision, pull
        out[MAGNITUDE * n] = own[MEAN_MAGNITUDE * n]
        out[FOLLOWS * n], out[FLOOR * n] = 0.0 if is_outlier else 1.0, floor
        variance = floor if is_outlier else own[MEAN_SCALE * n] * own[MEAN_SCALE * n]
        shrinkage = 1 / (1 + precision * variance)
        total_shrinkage += shrinkage
        most_shrinkage = max(most_shrinkage, shrinkage)
        distance += misfit
    if block[FAMILY] == STANDARDISED:
        return total_shrinkage < MOST_SHRINKAGE * count and correlation > LEAST_CORRELATION * count
    # Unless the data rule out a scale of zero, there is a funnel, visited yet or not.
    has_neck = distance < 2 * count + 30
    may_have_own_neck = block[OWN_SCALES] != 0 and most_shrinkage > 0.5
    return has_neck or may_have_own_neck or total_shrinkage > LEAST_SHRINKAGE * count
