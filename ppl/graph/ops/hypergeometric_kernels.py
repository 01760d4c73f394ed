"""Kernels for Gauss's hypergeometric function of z < 1, and its derivatives in a and c."""

from __future__ import annotations

import math

from ppl.native.kernel import Doubles, call_double, export, kernel

TOLERANCE = 1e-16
# About 37 / (1 - z) are needed. Past this: NaN.
MAX_TERMS = 20_000_000


@kernel
def series(a: float, b: float, c: float, z: float, da: float, db: float, dc: float) -> tuple:
    """The power series, and its derivative as the parameters move at the rates da, db and dc."""
    term, total, term_slope, slope = 1.0, 1.0, 0.0, 0.0
    for k in range(MAX_TERMS):
        common = z / ((c + k) * (k + 1))
        ratio = (a + k) * (b + k) * common
        ratio_slope = (da * (b + k) + db * (a + k)) * common - dc * ratio / (c + k)
        term_slope = term_slope * ratio + term * ratio_slope
        term *= ratio
        total += term
        slope += term_slope
        size = abs(total) + abs(slope)
        if not size < math.inf:
            return total, slope
        # Terms can shrink and then grow again, until c + k is positive.
        is_falling = c + k > 0 and (abs(ratio) < 1 or term == 0)
        if is_falling and abs(term) + abs(term_slope) <= TOLERANCE * (1 - z) * size:
            return total, slope
    return math.nan, math.nan


@kernel
def with_slope(a: float, b: float, c: float, z: float, da: float, dc: float) -> tuple:
    if not z < 1:
        return math.nan, math.nan
    if z >= 0:
        return series(a, b, c, z, da, 0.0, dc)
    # Pfaff's transformation gives an argument in (0, 1). The smaller parameter is kept, so that
    # the terms alternate as little as they can.
    log_base, w = math.log1p(-z), z / (z - 1)
    if a <= b:
        total, slope = series(a, c - b, c, w, da, dc, dc)
        factor = math.exp(-a * log_base)
        return factor * total, factor * (slope - da * log_base * total)
    total, slope = series(c - a, b, c, w, dc - da, 0.0, dc)
    factor = math.exp(-b * log_base)
    return factor * total, factor * slope


@export
def hyp2f1(a: float, b: float, c: float, z: float) -> float:
    return with_slope(a, b, c, z, 0.0, 0.0)[0]


@export
def hyp2f1_da(a: float, b: float, c: float, z: float) -> float:
    return with_slope(a, b, c, z, 1.0, 0.0)[1]


@export
def hyp2f1_dc(a: float, b: float, c: float, z: float) -> float:
    return with_slope(a, b, c, z, 0.0, 1.0)[1]


@export
def apply_to_rows(routine: int, width: int, rows: Doubles, count: int, out: Doubles) -> None:
    for i in range(count):
        row = rows + i * width
        out[i] = call_double(routine, (row[0], row[1], row[2], row[3]))
