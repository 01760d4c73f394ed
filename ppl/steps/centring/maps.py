"""Each element's Gaussian given its parents, z = mean + sd * u, and the derivatives of that.

In a series, the evidence of all later times is first filtered back to each element. So u is the
score under a Gaussian approximation of the whole series, at the present step size, in O(N).
"""

from __future__ import annotations

import math

from ppl.native.kernel import Doubles, Integers, Record, inlined, kernel
from ppl.native.lanes import load, splat, store
from ppl.native.struct import LANES
from ppl.native.vectors import copy
from ppl.steps.centring.parameters import row
from ppl.steps.centring.state import (
    ALL_PRECISION,
    ALL_PULL,
    COTANGENTS,
    COUNT,
    DEVIATION,
    EXTRA,
    FAMILY,
    FLOOR,
    FOLLOWS,
    LAG,
    LOCATION,
    LOST_SCALE,
    MAGNITUDE,
    MEAN,
    PRECISION,
    PULL,
    SCALE,
    SD,
    SHRINKAGE,
    SLOPE_IN_Z,
    STAND_IN,
    STANDARDISED,
    VARIANCE,
)

# A scale is lost below this share of its variable's value, and where its cube would underflow.
RESOLUTION, LEAST_SCALE = 1e-14, 1e-100


@kernel
def _condition_elements(state: Record, block: Integers) -> None:
    sheet, learnt, one = state.sheet, state.learnt, splat(1.0)
    m, s = row(state, sheet, block, LOCATION), row(state, sheet, block, SCALE)
    h, b = row(state, learnt, block, PRECISION), row(state, learnt, block, PULL)
    follows, floor = row(state, learnt, block, FOLLOWS), row(state, learnt, block, FLOOR)
    variance, shrinkage = row(state, sheet, block, VARIANCE), row(state, sheet, block, SHRINKAGE)
    mean, sd = row(state, sheet, block, MEAN), row(state, sheet, block, SD)
    for i in range(0, block[COUNT], LANES):
        v = load(follows, i) * load(s, i) * load(s, i) + load(floor, i)
        k = one / (one + load(h, i) * v)
        store(variance, i, v)
        store(shrinkage, i, k)
        store(mean, i, k * (load(m, i) + load(b, i) * v))
        store(sd, i, k * v)


@kernel
def _condition_standardised(state: Record, block: Integers) -> None:
    sheet, learnt, one = state.sheet, state.learnt, splat(1.0)
    m, s = row(state, sheet, block, LOCATION), row(state, sheet, block, SCALE)
    h, b = row(state, learnt, block, PRECISION), row(state, learnt, block, PULL)
    shrinkage = row(state, sheet, block, SHRINKAGE)
    mean, sd = row(state, sheet, block, MEAN), row(state, sheet, block, SD)
    for i in range(0, block[COUNT], LANES):
        k = one / (one + load(h, i) * load(s, i) * load(s, i))
        store(shrinkage, i, k)
        store(mean, i, k * load(s, i) * (load(b, i) - load(h, i) * load(m, i)))
        store(sd, i, k)


@kernel
def _condition_series(state: Record, block: Integers) -> None:
    """The first values, which have no step before them, are sampled as they are."""
    sheet, learnt, lag = state.sheet, state.learnt, block[LAG]
    m, s = row(state, sheet, block, LOCATION), row(state, sheet, block, SCALE)
    h, b = row(state, learnt, block, PRECISION), row(state, learnt, block, PULL)
    all_h, all_b = row(state, sheet, block, ALL_PRECISION), row(state, sheet, block, ALL_PULL)
    slope, shrinkage = row(state, sheet, block, EXTRA), row(state, sheet, block, SHRINKAGE)
    mean, sd = row(state, sheet, block, MEAN), row(state, sheet, block, SD)
    for first in range(lag):
        t = block[COUNT] - lag + first
        # The precision is carried as a fraction, so that no step waits for a division.
        above, below, inverse, pull = h[t], 1.0, 1.0, b[t]
        while t >= lag:
            v, rho, precision = s[t] * s[t], slope[t], above * inverse
            wider = below + v * above
            inverse = 1 / wider
            k = below * inverse
            all_h[t], all_b[t], shrinkage[t] = precision, pull, k
            mean[t], sd[t] = k * (m[t] + pull * v), k * v
            pull = (b[t - lag] - rho * k * precision * m[t]) + rho * k * pull
            t -= lag
            above, below = h[t] * wider + rho * rho * above, wider
            if below > 1e50:
                above, below, inverse = above * inverse, 1.0, 1.0
        mean[first], sd[first] = 0.0, 1.0


@kernel
def condition(state: Record, block: Integers) -> None:
    """Fill MEAN and SD from the parameters. A series' mean lacks its past value's share."""
    if block[LAG]:
        _condition_series(state, block)
    elif block[FAMILY] == STANDARDISED:
        _condition_standardised(state, block)
    else:
        _condition_elements(state, block)
    sd = row(state, state.sheet, block, SD)
    for i in range(block[COUNT]):
        sd[i] = math.sqrt(sd[i])


@kernel
def log_jacobian(state: Record, block: Integers) -> float:
    """The sum of log(sd), through products: logarithms would cost more than all the rest."""
    sd, count = row(state, state.sheet, block, SD), block[COUNT]
    total, product = 0.0, 1.0
    for i in range(0, count - 3, 4):
        left, right = sd[i] * sd[i + 1], sd[i + 2] * sd[i + 3]
        longer = product * (left * right)
        if 1e-100 < longer < 1e100:
            product = longer
        else:
            total, product = total + math.log(product * left) + math.log(right), 1.0
    for i in range(count - count % 4, count):
        if sd[i] < 1e-50:
            total += math.log(sd[i])
        else:
            product *= sd[i]
    return total + math.log(product)


@kernel
def to_values(state: Record, block: Integers, u: Doubles, z: Doubles) -> None:
    sheet, lag = state.sheet, block[LAG]
    mean, sd = row(state, sheet, block, MEAN), row(state, sheet, block, SD)
    deviation = row(state, sheet, block, DEVIATION)
    for i in range(block[COUNT]):
        deviation[i] = sd[i] * u[i]
        z[i] = mean[i] + deviation[i]
    slope, shrinkage = row(state, sheet, block, EXTRA), row(state, sheet, block, SHRINKAGE)
    for first in range(lag):
        t, value = first + lag, z[first]
        while t < block[COUNT]:
            value = z[t] = z[t] + slope[t] * shrinkage[t] * value
            t += lag


@inlined
def _least_scale(z: float, magnitude: float) -> float:
    return max(RESOLUTION * max(abs(z), magnitude), LEAST_SCALE)


@kernel
def replace_lost_scales(state: Record, block: Integers, z: Doubles) -> bool:
    """Put stand-ins for the scales that z is too coarse to show, and say if there are any."""
    sheet, count = state.sheet, 0
    s, magnitude = row(state, sheet, block, SCALE), row(state, state.learnt, block, MAGNITUDE)
    for i in range(block[COUNT]):
        count += s[i] < _least_scale(z[i], magnitude[i])
    if count == 0 or block[FAMILY] == STANDARDISED:
        return False
    stand_in, lost = row(state, sheet, block, STAND_IN), row(state, sheet, block, LOST_SCALE)
    follows, count = row(state, state.learnt, block, FOLLOWS), 0
    for i in range(block[LAG], block[COUNT]):
        least = _least_scale(z[i], magnitude[i])
        if 0 <= s[i] < least < math.inf and follows[i]:
            lost[i], stand_in[i], s[i] = s[i], least, least
            count += 1
    return count > 0


@kernel
def restore_lost_scales(state: Record, block: Integers) -> None:
    s, stand_in = row(state, state.sheet, block, SCALE), row(state, state.sheet, block, STAND_IN)
    lost = row(state, state.sheet, block, LOST_SCALE)
    for i in range(block[COUNT]):
        if stand_in[i]:
            s[i], stand_in[i] = lost[i], 0.0


@kernel
def hold_stand_ins(state: Record, block: Integers) -> None:
    """After `pull_back`: a stand-in does not follow the scale's parents."""
    in_log_s = row(state, state.sheet, block, COTANGENTS + SCALE)
    stand_in = row(state, state.sheet, block, STAND_IN)
    for i in range(block[COUNT]):
        if stand_in[i]:
            in_log_s[i] = 0.0


@kernel
def to_scores(state: Record, block: Integers, z: Doubles, u: Doubles) -> None:
    """Where the scale is lost, z says nothing of u, which stays as it is."""
    sheet, lag = state.sheet, block[LAG]
    mean, sd = row(state, sheet, block, MEAN), row(state, sheet, block, SD)
    slope, shrinkage = row(state, sheet, block, EXTRA), row(state, sheet, block, SHRINKAGE)
    stand_in = row(state, sheet, block, STAND_IN)
    for i in range(block[COUNT]):
        past = slope[i] * shrinkage[i] * z[i - lag] if 0 < lag <= i else 0.0
        if not stand_in[i]:
            u[i] = (z[i] - past - mean[i]) / sd[i]


@kernel
def _pull_back_elements(state: Record, block: Integers) -> None:
    sheet, learnt, two = state.sheet, state.learnt, splat(2.0)
    m, follows = row(state, sheet, block, LOCATION), row(state, learnt, block, FOLLOWS)
    h, b = row(state, learnt, block, PRECISION), row(state, learnt, block, PULL)
    variance, shrinkage = row(state, sheet, block, VARIANCE), row(state, sheet, block, SHRINKAGE)
    deviation, in_z = row(state, sheet, block, DEVIATION), row(state, sheet, block, SLOPE_IN_Z)
    in_m = row(state, sheet, block, COTANGENTS + LOCATION)
    in_log_s = row(state, sheet, block, COTANGENTS + SCALE)
    for i in range(0, block[COUNT], LANES):
        g, k = load(in_z, i), load(shrinkage, i)
        shift = two * load(variance, i) * k * (load(b, i) - load(h, i) * load(m, i))
        store(in_m, i, g * k)
        store(in_log_s, i, load(follows, i) * (g * k * (shift + load(deviation, i)) + k))


@kernel
def _pull_back_standardised(state: Record, block: Integers) -> None:
    sheet, one = state.sheet, splat(1.0)
    s, h = row(state, sheet, block, SCALE), row(state, state.learnt, block, PRECISION)
    mean, shrinkage = row(state, sheet, block, MEAN), row(state, sheet, block, SHRINKAGE)
    deviation, in_z = row(state, sheet, block, DEVIATION), row(state, sheet, block, SLOPE_IN_Z)
    in_m = row(state, sheet, block, COTANGENTS + LOCATION)
    in_log_s = row(state, sheet, block, COTANGENTS + SCALE)
    for i in range(0, block[COUNT], LANES):
        g, k = load(in_z, i), load(shrinkage, i)
        store(in_m, i, splat(-1.0) * g * k * load(s, i) * load(h, i))
        narrowing = (one - k) * (g * load(deviation, i) + one)
        store(in_log_s, i, g * load(mean, i) * (k + k - one) - narrowing)


@kernel
def _pull_back_series(state: Record, block: Integers, z: Doubles, gradient: Doubles) -> None:
    """Reverse `to_values`, and then the filter of `_condition_series`."""
    sheet, lag, count = state.sheet, block[LAG], block[COUNT]
    m, s = row(state, sheet, block, LOCATION), row(state, sheet, block, SCALE)
    all_h, all_b = row(state, sheet, block, ALL_PRECISION), row(state, sheet, block, ALL_PULL)
    slope, shrinkage = row(state, sheet, block, EXTRA), row(state, sheet, block, SHRINKAGE)
    deviation, in_z = row(state, sheet, block, DEVIATION), row(state, sheet, block, SLOPE_IN_Z)
    in_m = row(state, sheet, block, COTANGENTS + LOCATION)
    in_log_s = row(state, sheet, block, COTANGENTS + SCALE)
    in_slope = row(state, sheet, block, COTANGENTS + EXTRA)
    for first in range(lag):
        t, carried = count - lag + first, 0.0
        while t >= lag:
            carried = in_z[t] = gradient[t] + carried
            carried *= slope[t] * shrinkage[t]
            t -= lag
        in_z[first] = gradient[first] + carried

        t, in_h, in_b = first + lag, 0.0, 0.0
        while t < count:
            g, k, h, b, v = in_z[t], shrinkage[t], all_h[t], all_b[t], s[t] * s[t]
            passed, excess = slope[t] * k, b - h * m[t]
            in_log_k = g * (z[t] - 0.5 * deviation[t]) + 0.5 + in_b * passed * excess
            through_h = in_h * passed * h
            in_m[t] = g * k - in_b * passed * h
            in_slope[t] = k * (g * z[t - lag] + in_b * excess) + 2 * through_h
            in_log_s[t] = (
                g * (2 * k * b * v + deviation[t])
                + 1
                - 2 * h * v * k * (in_log_k + slope[t] * through_h)
            )
            in_h = passed * passed * in_h - (in_b * passed * m[t] + in_log_k * v * k)
            in_b = passed * in_b + g * k * v
            t += lag


@kernel
def pull_back(state: Record, block: Integers, z: Doubles, gradient: Doubles) -> None:
    """Turn a gradient in z into that in u and the parameters' cotangents, with the Jacobian."""
    sd, in_z = row(state, state.sheet, block, SD), row(state, state.sheet, block, SLOPE_IN_Z)
    if block[LAG]:
        _pull_back_series(state, block, z, gradient)
    else:
        copy(in_z, gradient, block[COUNT])
        if block[FAMILY] == STANDARDISED:
            _pull_back_standardised(state, block)
        else:
            _pull_back_elements(state, block)
    for i in range(block[COUNT]):
        gradient[i] = in_z[i] * sd[i]
