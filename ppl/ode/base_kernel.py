"""What both methods need: the right-hand side, the size of an error, and dense output."""

from __future__ import annotations

from ppl.native.kernel import (
    Doubles,
    Record,
    call_status,
    inlined,
    integers,
    kernel,
    reordered,
)
from ppl.ode.state import ADJOINT, HEADER, RATE, TAPED_LENGTH, TAPED_TIME, TAPED_VALUES, TIME, UNIT

EPSILON = 2.0**-52


@inlined
def run(s: Record, function: int, x: Doubles, out: Doubles) -> None:
    table = integers(s.functions) + 2 * function
    call_status(table[0], (x, s.frame, out, table[1], s.scratch))


@inlined
def shortest_step(t: float) -> float:
    return 4 * EPSILON * abs(t) + 1e-290


@inlined
def hermite_weights(x: float, h: float) -> tuple[float, float, float, float]:
    """At the share `x` of a step: of its change, its first and last rates, and its bulge."""
    both = x * (1.0 - x)
    return x * x * (3.0 - 2.0 * x), h * both * (1.0 - x), -h * both * x, both * both


@inlined
def _blend(
    weights: tuple[float, float, float, float],
    base: float,
    start: Doubles,
    end: Doubles,
    stride: int,
    count: int,
    out: Doubles,
) -> None:
    change, first, last, bulge = weights
    for i in range(count):
        rates = first * start[stride + i] + last * end[stride + i]
        bend = rates + bulge * end[2 * stride + i]
        out[i] = base * start[i] + (change * (end[i] - start[i]) + bend)


@kernel
def interpolate(s: Record, t: float, count: int, out: Doubles) -> None:
    """The first `count` values at `t`, by the polynomial of the last step."""
    weights = hermite_weights((t - s.last_t) / s.last_h, s.last_h)
    _blend(weights, 1.0, s.there, s.here, s.size, count, out)


@kernel
def interpolate_rates(s: Record, t: float, out: Doubles) -> None:
    x, h = (t - s.last_t) / s.last_h, s.last_h
    both = x * (1.0 - x)
    weights = 6 * both / h, (1 - x) * (1 - 3 * x), x * (3 * x - 2), 2 * both * (1 - 2 * x) / h
    _blend(weights, 0.0, s.there, s.here, s.size, s.n, out)


@inlined
def taped_step(s: Record, index: int) -> Doubles:
    return s.tape + index * (TAPED_VALUES + 5 * s.n)


@kernel
def seek(s: Record, t: float) -> None:
    """Move the cursor to the step that holds `t`, among those since the last event."""
    while s.cursor > s.first_step and t < taped_step(s, s.cursor)[TAPED_TIME]:
        s.cursor -= 1
    while s.cursor + 1 < s.n_taped and t > taped_step(s, s.cursor + 1)[TAPED_TIME]:
        s.cursor += 1


@kernel
def recall(s: Record, t: float) -> None:
    """Put `t` and the states then into the frame, from the tape."""
    seek(s, t)
    step, n = taped_step(s, s.cursor), s.n
    h, start = step[TAPED_LENGTH], step + TAPED_VALUES
    weights = hermite_weights((t - step[TAPED_TIME]) / h, h)
    _blend(weights, 1.0, start, start + 2 * n, n, n, s.frame + HEADER)
    s.frame[TIME] = t


@inlined
def evaluate(s: Record, t: float, values: Doubles, rates: Doubles) -> None:
    """The adjoint counts its time back from `origin`, where its last transient began."""
    if s.is_backward:
        recall(s, s.origin - t)
        run(s, ADJOINT, values, rates)
    else:
        s.frame[TIME] = t
        run(s, RATE, values, rates)


@reordered
def weigh(s: Record, new: Doubles) -> None:
    """The reciprocal of each value's tolerance, in a step to `new`. `functions.py` has its twin.

    A sensitivity times the size of its parameter is held to the tolerance of its state.
    """
    old, floors, weights, half = s.here, s.floors, s.weights, 0.5 * s.rtol
    strictness = s.strictness
    if not s.is_backward:
        for i in range(s.n):
            floors[i] = s.atol[i] * s.frame[UNIT]
            of_state = floors[i] + half * (abs(old[i]) + abs(new[i]))
            row, stride, scales = floors + (s.n + i * s.row_stride), s.column_stride, s.scales
            for k in range(s.columns):
                row[k * stride] = of_state * scales[k]
    for i in range(s.size):
        weights[i] = strictness / (floors[i] + half * (abs(old[i]) + abs(new[i])))


@reordered
def excess(s: Record, errors: Doubles) -> float:
    """The sum of the fourth powers of the weighted errors: at most 1 only if each is."""
    total, weights = 0.0, s.weights
    for i in range(s.size):
        square = (errors[i] * weights[i]) * (errors[i] * weights[i])
        total += square * square
    return total
