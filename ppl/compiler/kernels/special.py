"""The special functions that neither the C library nor SciPy's C interface offers cheaply."""

from __future__ import annotations

import math

from ppl.native.kernel import export


@export
def digamma(x: float) -> float:
    result = 0.0
    if x <= 0:
        if x == math.floor(x):
            return -math.inf if x == 0 else math.nan
        result, x = -math.pi / math.tan(math.pi * (x - math.floor(x))), 1 - x
    while x < 12:
        result -= 1 / x
        x += 1
    t = 1 / (x * x)
    tail = 1 / 240 - t * (1 / 132 - t * (691 / 32760 - t / 12))
    return result + math.log(x) - 0.5 / x - t * (1 / 12 - t * (1 / 120 - t * (1 / 252 - t * tail)))


@export
def hurwitz_zeta(s: float, x: float) -> float:
    """By Euler and Maclaurin's formula, for the small whole `s` of digamma's derivatives."""
    if not x > -1e6:
        return math.nan
    result = 0.0
    while x < 25:
        result += x**-s
        x += 1
    term, series = s / x, x / (s - 1) + 0.5
    for k, weight in enumerate((1 / 12, -1 / 720, 1 / 30240, -1 / 1209600, 1 / 47900160)):
        series += weight * term
        term *= (s + 2 * k + 1) * (s + 2 * k + 2) / (x * x)
    return result + (series * x**-s if x < math.inf else 0.0)
