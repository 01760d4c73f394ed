"""From a bad start to where the posterior has its mass, and each element's scale there.

Rounds of L-BFGS alternate with measurements of the curvature, so the units of the variables do
not matter. As in Pathfinder (Zhang, Carpenter, Gelman and Vehtari 2022), the result is not the
highest point, which in a hierarchy is in the neck of the funnel, but the one with most mass.
"""

from __future__ import annotations

import math

from ppl.native.kernel import (
    Doubles,
    Memory,
    Record,
    address_of,
    call_integer,
    export,
    inlined,
    kernel,
    record_of,
    stack,
)
from ppl.native.vectors import copy
from ppl.steps.kernel_base import as_chain, evaluate
from ppl.steps.state import (
    BEST_SCALE,
    BEST_X,
    CLIMB,
    DIRECTION,
    FIRST_PAIR,
    OK,
    OTHER_OUT,
    OUT,
    PAIRS,
    SCALE,
    TRIAL_OUT,
    TRIAL_X,
    X,
)

as_state = record_of(CLIMB)

PROBES = 16  # more elements than this share their probes of the curvature
ITERATIONS = 30  # in a round
# A start is far if the climb gains this much, or finds a scale this far from 1.
FAR_GAIN, FAR_GAIN_EACH, FAR_SCALE = 1e4, 100.0, 1e4
LEAST_SCALE = 1e-60  # below this the measurement may have stopped short, and the mass is unknown


@inlined
def _row(state: Record, number: int) -> Doubles:
    return state.climb_work + number * (state.size + 1)


@kernel
def _dot(x: Doubles, y: Doubles, count: int) -> float:
    total = 0.0
    for i in range(count):
        total += x[i] * y[i]
    return total


@kernel
def _evaluate(chain: Record, state: Record, x: Doubles, out: Doubles) -> int:
    """The log-density counts as -inf where the gradient is not finite."""
    if state.climb_through:
        status = call_integer(state.climb_through, (address_of(chain), address_of(state), x, out))
    else:
        state.gradients += 1
        status = evaluate(chain, state, x, out)
    for i in range(state.size + 1):
        if not math.isfinite(out[i]):
            out[0] = -math.inf
    return status


@kernel
def _probe(chain: Record, state: Record, first: int, side: float, out: Doubles) -> int:
    """Evaluate with every PROBES-th element moved by about half its scale, up or down."""
    x, trial, scale = _row(state, X), _row(state, TRIAL_X), _row(state, SCALE)
    gradient = _row(state, OUT) + 1
    for i in range(first, state.size, PROBES):
        sign = side if (i * i * 2654435761) & (1 << 20) else -side
        # The probe must show through the rounding of the gradient and of the position.
        reach = 0.5 * scale[i] * max(1.0, 1e-6 * abs(gradient[i]) * scale[i])
        trial[i] = x[i] + sign * max(reach, 1e-15 * abs(x[i]))
    return _evaluate(chain, state, trial, out)


@kernel
def _measure(chain: Record, state: Record) -> int:
    """Bring each scale near the element's conditional standard deviation at X."""
    x, trial, scale = _row(state, X), _row(state, TRIAL_X), _row(state, SCALE)
    up, down, gradient = _row(state, TRIAL_OUT), _row(state, OTHER_OUT), _row(state, OUT) + 1
    limit = _row(state, DIRECTION)  # on a change of log-scale, with the sign of the last one
    for first in range(min(state.size, PROBES)):
        copy(trial, x, state.size)
        for attempt in range(20):
            status = _probe(chain, state, first, 1.0, up)
            if status == OK:
                status = _probe(chain, state, first, -1.0, down)
            if status != OK:
                return status
            largest = 0.0
            for i in range(first, state.size, PROBES):
                wanted = 0.0
                if min(up[0], down[0]) > -math.inf:
                    curvature = abs(0.5 * (up[i + 1] - down[i + 1]) / (trial[i] - x[i]))
                    # A straight slope has no curvature, but is not endlessly wide.
                    wanted = min(curvature**-0.5, max(1.0, abs(x[i]), 1 / abs(gradient[i])))
                elif max(up[0], down[0]) > -math.inf:  # beside a wall
                    side = up if up[0] > down[0] else down
                    bend = abs(side[i + 1] - gradient[i]) / abs(trial[i] - x[i])
                    wanted = min(bend**-0.5, 1 / abs(gradient[i]))
                change = math.log(wanted / scale[i]) if wanted < math.inf else 0.0
                if attempt == 0:
                    limit[i] = 9.0
                elif change * limit[i] < 0:
                    limit[i] *= 0.5
                limit[i] = math.copysign(limit[i], change)
                change = math.copysign(min(abs(change), abs(limit[i])), change)
                scale[i] = min(max(scale[i] * math.exp(change), 1e-150), 1e150)
                largest = max(largest, abs(change))
            if largest < 1:
                break
    return OK


@kernel
def _search_line(chain: Record, state: Record, slope: float) -> tuple[int, float]:
    """A status, and a step along DIRECTION to near the top, with its point in the trial rows."""
    x, trial, scale = _row(state, X), _row(state, TRIAL_X), _row(state, SCALE)
    out, direction = _row(state, TRIAL_OUT), _row(state, DIRECTION)
    height = _row(state, OUT)[0]
    step, low, high, low_slope, high_slope = 1.0, 0.0, math.inf, slope, math.nan
    for attempt in range(41):
        for i in range(state.size):
            trial[i] = x[i] + step * scale[i] * direction[i]
        status, here = _evaluate(chain, state, trial, out), 0.0
        for i in range(state.size):
            here += out[i + 1] * scale[i] * direction[i]
        has_risen = out[0] >= height - 1e-13 * abs(height)
        if status != OK or attempt == 40 or (has_risen and abs(here) <= 0.3 * slope):
            return status, step
        if has_risen and here > 0:
            low, low_slope, height = step, here, out[0]
        else:
            high, high_slope = step, here if out[0] > -math.inf else math.nan
        if attempt == 39 or high - low < 1e-3 * low:
            if step == low or low == 0:
                return OK, low
            step = low
        elif high == math.inf:
            step *= 4
        else:
            share = low_slope / (low_slope - high_slope) if high_slope < 0 else 0.0
            step = low + (high - low) * min(max(share, 0.3 if low else 0.03), 0.9)
    return OK, 0.0


@kernel
def _choose_direction(state: Record, count: int) -> float:
    """L-BFGS's two loops, in units of the scales. Returns the slope along the direction."""
    n, direction, weights = state.size, _row(state, DIRECTION), stack(PAIRS)
    gradient, scale = _row(state, OUT) + 1, _row(state, SCALE)
    for i in range(n):
        direction[i] = scale[i] * gradient[i]
    oldest = max(count - PAIRS, 0)
    for k in range(count - 1, oldest - 1, -1):
        s = _row(state, FIRST_PAIR + 2 * (k % PAIRS))
        y = s + (n + 1)
        weights[k % PAIRS] = _dot(s, direction, n) / s[n]
        for i in range(n):
            direction[i] -= weights[k % PAIRS] * y[i]
    for k in range(oldest, count):
        s = _row(state, FIRST_PAIR + 2 * (k % PAIRS))
        weight = weights[k % PAIRS] - _dot(s + (n + 1), direction, n) / s[n]
        for i in range(n):
            direction[i] += weight * s[i]
    slope = 0.0
    for i in range(n):
        slope += scale[i] * gradient[i] * direction[i]
    return slope


@kernel
def _round(chain: Record, state: Record, least_gain: float) -> int:
    """L-BFGS from X, until it stops gaining or the scales have become too wide."""
    n, x, out, scale = state.size, _row(state, X), _row(state, OUT), _row(state, SCALE)
    trial, trial_out = _row(state, TRIAL_X), _row(state, TRIAL_OUT)
    count = idle = 0
    for _ in range(ITERATIONS):
        slope = _choose_direction(state, count)
        if not 1e-12 < slope < math.inf or state.gradients >= state.climb_limit:
            break
        status, step = _search_line(chain, state, slope)
        if status != OK or step == 0 or not trial_out[0] > out[0]:
            return status
        s = _row(state, FIRST_PAIR + 2 * (count % PAIRS))
        y = s + (n + 1)
        for i in range(n):
            s[i], y[i] = (trial[i] - x[i]) / scale[i], (out[i + 1] - trial_out[i + 1]) * scale[i]
        s[n] = _dot(s, y, n)
        count = count + 1 if s[n] > 0 else 0
        idle = idle + 1 if trial_out[0] - out[0] < least_gain else 0
        copy(x, trial, n)
        copy(out, trial_out, n + 1)
        if idle == 3 or (count and _dot(y, y, n) > (30 + n) * s[n]):
            break
    return OK


@export
def climb(chain_memory: Memory, memory: Memory) -> int:
    """Climb from BEST_X. Leaves a point there and its scales in BEST_SCALE, and sets `was_far`."""
    chain, state = as_chain(chain_memory), as_state(memory)
    n, x, out, scale = state.size, _row(state, X), _row(state, OUT), _row(state, SCALE)
    best_x, best_scale = _row(state, BEST_X), _row(state, BEST_SCALE)
    for i in range(n):
        x[i], scale[i], best_scale[i] = best_x[i], 1.0, 1.0
    status = _evaluate(chain, state, x, out)
    start, most, idle, is_first = out[0], -math.inf, 0, True
    state.was_far = 0
    while status == OK and start > -math.inf:
        status = _measure(chain, state)
        mass, is_awkward = out[0], False
        for i in range(n):
            mass += math.log(scale[i])
            is_awkward |= not 1 / FAR_SCALE < scale[i] < FAR_SCALE
            if scale[i] < LEAST_SCALE:
                mass = -math.inf
        idle += 1
        if is_first or mass > most + 1 + 0.05 * n:
            most, idle, is_first = mass, 0, False
            copy(best_x, x, n)
            copy(best_scale, scale, n)
            state.was_far = is_awkward or out[0] - start > FAR_GAIN + FAR_GAIN_EACH * n
        if status != OK or (idle > 2 * state.was_far and most > -math.inf):
            break
        before = out[0]
        status = _round(chain, state, 0.01)
        if not out[0] > before + 0.5:
            break
    return status
