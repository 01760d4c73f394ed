"""One step of Radau IIA, the implicit method (Hairer and Wanner 1996, section IV.8).

Sensitivities have the Jacobian of the states, so one pair of factorisations serves them all.
"""

from __future__ import annotations

import math
from typing import Any

from numba import types
from numba.extending import intrinsic

from ppl.native.kernel import Doubles, Integers, Record, inlined, integers, kernel, reordered
from ppl.native.vectors import copy
from ppl.ode.base_kernel import evaluate, excess, interpolate, recall, run, weigh
from ppl.ode.state import (
    COMPLEX_ROOT,
    FROM_COMPLEX,
    FROM_REAL,
    HEADER,
    JACOBIAN,
    RADAU_CHECK,
    RADAU_NODES,
    REAL_ROOT,
    SLOPE_AT_CHECK,
    SLOPE_AT_END,
    SLOPE_AT_START,
    TIME,
    TO_COMPLEX,
    TO_REAL,
    VALUE_AT_CHECK,
)

MOST_ITERATIONS = 8
# In tolerances: what Newton's method may leave, and a correction that may be rounding alone.
NEWTON_ERROR, NEGLIGIBLE = 0.02, 1e-3
SLOW_CONTRACTION = 0.02  # from which the next step takes a new Jacobian
ALWAYS_FRESH = 8  # states, up to which a factorisation costs less than an iteration
STALE = -1


@intrinsic
def _complexes(_: Any, pointer: Any) -> Any:
    target = types.CPointer(types.complex128)

    def emit(context: Any, builder: Any, _: Any, arguments: Any) -> Any:
        return builder.bitcast(arguments[0], context.get_value_type(target))

    return target(pointer), emit


@kernel
def find_jacobian(s: Record) -> None:
    """At the present point, with an estimate of its spectral radius that is free of units."""
    n, matrix = s.n, s.jacobian
    if s.is_backward:
        recall(s, s.origin - s.t)
    else:
        s.frame[TIME] = s.t
        copy(s.frame + HEADER, s.here, n)
    run(s, JACOBIAN, s.here, matrix)
    for i in range(n * n):
        if not math.isfinite(matrix[i]):  # as that of a square root at 0
            matrix[i] = 0.0
    largest = 0.0
    for i in range(n):
        total = 0.0
        for j in range(n):
            total += abs(matrix[i * n + j] * matrix[j * n + i])
        largest = max(largest, total)
    s.radius, s.jacobian_age, s.factorised_h = math.sqrt(largest), 0, 0.0


@inlined
def _reciprocal(x: Any) -> Any:
    size = 1.0 / (abs(x.real) + abs(x.imag))
    unit = x * size
    return unit.conjugate() * (size / (unit.real * unit.real + unit.imag * unit.imag))


@reordered
def _factorise(s: Record, shift: Any, lu: Any, pivots: Integers) -> None:
    """LU of `shift - J`, with the reciprocals on its diagonal. Zeros cost nothing to eliminate."""
    n, jacobian = s.n, s.jacobian
    down, across = (1, n) if s.is_backward else (n, 1)
    for i in range(n):
        for j in range(n):
            lu[i * n + j] = -jacobian[i * down + j * across]
        lu[i * n + i] += shift
    for k in range(n):
        best, largest = k, 0.0
        for i in range(k, n):
            size = abs(lu[i * n + k].real) + abs(lu[i * n + k].imag)
            if size > largest:
                best, largest = i, size
        pivots[k], top = best, lu + k * n
        if best != k:
            for j in range(n):
                top[j], lu[best * n + j] = lu[best * n + j], top[j]
        top[k] = _reciprocal(top[k])
        for i in range(k + 1, n):
            row = lu + i * n
            if row[k] != 0:
                factor = row[k] * top[k]
                row[k] = factor
                for j in range(k + 1, n):
                    row[j] -= factor * top[j]


@reordered
def _substitute(lu: Any, pivots: Integers, n: int, x: Any, stride: int) -> None:
    for i in range(n):
        other = pivots[i] * stride
        total = x[other]
        x[other] = x[i * stride]
        for j in range(i):
            total -= lu[i * n + j] * x[j * stride]
        x[i * stride] = total
    for i in range(n - 1, -1, -1):
        total = x[i * stride]
        for j in range(i + 1, n):
            total -= lu[i * n + j] * x[j * stride]
        x[i * stride] = total * lu[i * n + i]


@kernel
def _solve(s: Record, shift: Any, lu: Any, pivots: Integers, x: Any) -> None:
    n = s.n
    for k in range(-1, s.used_columns):
        start, stride = (0, 1) if k < 0 else (n + k * s.column_stride, s.row_stride)
        _substitute(lu, pivots, n, x + start, stride)
    for i in range(n * (1 + s.columns), s.size):  # plain integrals
        x[i] *= _reciprocal(shift)


@inlined
def _mix(weights: Any, x: Doubles, i: int, size: int) -> Any:
    return weights[0] * x[i] + weights[1] * x[size + i] + weights[2] * x[2 * size + i]


@reordered
def _newton(s: Record, h: float) -> bool:
    """Solve for the changes at the three nodes, which are the first rows of the stages."""
    size, here, trial, changes = s.size, s.here, s.trial, s.stages
    rates, real, paired = changes + 3 * size, changes + 6 * size, _complexes(changes + 7 * size)
    real_shift, complex_shift = REAL_ROOT / h, COMPLEX_ROOT * (1.0 / h)
    pivots, complex_lu = integers(s.pivots), _complexes(s.complex_lu)
    if abs(h - s.factorised_h) > 1e-9 * h:
        _factorise(s, real_shift, s.real_lu, pivots)
        _factorise(s, complex_shift, complex_lu, pivots + s.n)
        s.factorised_h = h
    last = math.inf
    for iteration in range(MOST_ITERATIONS):
        for node in range(3):
            for i in range(size):
                trial[i] = here[i] + changes[node * size + i]
            evaluate(s, s.t + RADAU_NODES[node] * h, trial, rates + node * size)
        for i in range(size):
            real[i] = _mix(TO_REAL, rates, i, size) - real_shift * _mix(TO_REAL, changes, i, size)
            paired[i] = _mix(TO_COMPLEX, rates, i, size)
            paired[i] -= complex_shift * _mix(TO_COMPLEX, changes, i, size)
        _solve(s, real_shift, s.real_lu, pivots, real)
        _solve(s, complex_shift, complex_lu, pivots + s.n, paired)
        for node in range(3):
            from_real, from_complex = FROM_REAL[node], FROM_COMPLEX[node]
            for i in range(size):
                rates[node * size + i] = from_real * real[i] + (from_complex * paired[i]).real
                changes[node * size + i] += rates[node * size + i]
        for i in range(size):
            trial[i] = here[i] + changes[2 * size + i]
        if iteration < 2:
            weigh(s, trial)
        total = excess(s, rates) + excess(s, rates + size) + excess(s, rates + 2 * size)
        norm = math.sqrt(math.sqrt(total))
        if not math.isfinite(norm):
            return False
        ratio, last = norm / last, norm
        # A Jacobian from elsewhere can make a first correction small, however far off it is.
        if iteration or s.jacobian_age == 0:
            is_near = iteration > 0 and ratio < 1 and norm * ratio < NEWTON_ERROR * (1 - ratio)
            if is_near or norm < NEGLIGIBLE:
                if ratio > SLOW_CONTRACTION:
                    s.jacobian_age = STALE
                return True
        # Sensitivities follow the states one iteration late.
        if iteration > 1 and ratio > 0.9:
            return False
    return False


@reordered
def _error(s: Record, h: float) -> float:
    """From the cubic's defect at the start of the step and inside it.

    The usual estimate has only the former. In a stiff system it bounds the error at the step's
    end, and lets the dense output be far off.
    """
    size, here, changes = s.size, s.here, s.stages
    defect, pivots, inverse = changes + 3 * size, integers(s.pivots), 1.0 / h
    for i in range(size):
        s.trial[i] = here[i] + _mix(VALUE_AT_CHECK, changes, i, size)
    evaluate(s, s.t + RADAU_CHECK * h, s.trial, defect)
    for i in range(size):
        defect[i] -= inverse * _mix(SLOPE_AT_CHECK, changes, i, size)
    _solve(s, REAL_ROOT / h, s.real_lu, pivots, defect)
    inside = excess(s, defect)
    for i in range(size):
        defect[i] = 0.25 * (here[size + i] - inverse * _mix(SLOPE_AT_START, changes, i, size))
    _solve(s, REAL_ROOT / h, s.real_lu, pivots, defect)
    return inside + excess(s, defect)


@kernel
def attempt(s: Record, h: float) -> float:
    """The `excess` of a step of length `h`, or NaN. If it is at most 1, the step is in `there`."""
    size, here, there, changes = s.size, s.here, s.there, s.stages
    if s.jacobian_age == STALE or (s.jacobian_age and s.n <= ALWAYS_FRESH):
        find_jacobian(s)
    for node in range(3):
        guess = changes + node * size
        if s.has_past:
            interpolate(s, s.t + RADAU_NODES[node] * h, size, guess)
        for i in range(size):
            guess[i] = guess[i] - here[i] if s.has_past else 0.0
    if not _newton(s, h):
        s.jacobian_age, s.has_past = STALE if s.jacobian_age else 0, False
        return math.nan
    error = _error(s, h)
    if error <= 1.0:
        inverse = 1.0 / h
        for i in range(size):
            there[i] = here[i] + changes[2 * size + i]
            here[size + i] = inverse * _mix(SLOPE_AT_START, changes, i, size)
            there[size + i] = inverse * _mix(SLOPE_AT_END, changes, i, size)
            there[2 * size + i] = 0.0
        if s.jacobian_age != STALE:
            s.jacobian_age += 1
    return error
