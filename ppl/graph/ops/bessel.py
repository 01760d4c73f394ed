"""Bessel functions of real order, and logarithms of the modified ones that do not overflow."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any

from scipy import special

from ppl.graph.expr import Expr
from ppl.graph.ops.elementwise import (
    Elementwise,
    abs_,
    exp,
    isfinite,
    log,
    maximum,
    multiply,
    slope,
    sqrt,
    square,
    stop_gradient,
    where,
)
from ppl.graph.ops.special import i0e, i1e, side
from ppl.graph.stable_forms import stabilise
from ppl.graph.traits import nonnegative

# The slope in the order has no closed form. Central differences of sixth order give ten digits.
_STEP, _WEIGHTS = 2.0**-9, (3 / 4, -3 / 20, 1 / 60)
# Debye's polynomials u_k(t) / t**k, in t**2 and with the lowest power first.
_DEBYE = [
    [3 / 24, -5 / 24],
    [81 / 1152, -462 / 1152, 385 / 1152],
    [30375 / 414720, -369603 / 414720, 765765 / 414720, -425425 / 414720],
    [c / 39813120 for c in (4465125, -94121676, 349922430, -446185740, 185910725)],
]


def _bessel(name: str, in_x: Callable[..., Any], **traits: Any) -> Elementwise:
    """`in_x(z, x, below, above)` gives the slope in `x`, from the orders one below and above."""

    def in_order(z: Any, v: Any, x: Any) -> Any:
        # At small x the function grows as x**v, so the step shrinks with the logarithm.
        step = stop_gradient(_STEP / maximum(-0.2 * log(maximum(abs_(x), 1e-300)), 1.0))
        terms = [w * (op(v + k * step, x) - op(v - k * step, x)) for k, w in enumerate(_WEIGHTS, 1)]
        return sum(terms[1:], terms[0]) / step

    by_neighbours = slope(lambda z, v, x: in_x(z, x, op(v - 1.0, x), op(v + 1.0, x)))
    op = Elementwise(name, getattr(special, name), slope(in_order), by_neighbours, **traits)
    return op


jv = _bessel("jv", lambda z, x, below, above: 0.5 * (below - above))
yv = _bessel("yv", lambda z, x, below, above: 0.5 * (below - above))
iv = _bessel("iv", lambda z, x, below, above: 0.5 * (below + above))
kv = _bessel("kv", lambda z, x, below, above: -0.5 * (below + above), sign=nonnegative)
# iv times exp(-|x|), and kv times exp(x).
ive = _bessel("ive", lambda z, x, below, above: 0.5 * (below + above) - side(x) * z)
kve = _bessel("kve", lambda z, x, below, above: z - 0.5 * (below + above), sign=nonnegative)
j0: Elementwise = Elementwise("j0", special.j0, slope(lambda z, x: -j1(x)))
j1: Elementwise = Elementwise("j1", special.j1, slope(lambda z, x: 0.5 * (j0(x) - jv(2.0, x))))


def _debye(v: Expr, x: Expr, sign: int) -> Expr:
    """log iv (sign 1) or log kv (sign -1), where the order or the argument is large."""
    r = sqrt(square(v) + square(x))
    t2, series = square(v / r), 0.0
    for coefficients in reversed(_DEBYE):
        term: Any = 0.0
        for c in reversed(coefficients):
            term = term * t2 + c
        series = (series + term) * sign / r
    exponent = r + abs_(v) * log(x / (abs_(v) + r))
    return sign * exponent + 0.5 * log((0.5 * math.pi**-sign) / r) + log(1.0 + series)


@stabilise.rule(log)
def log_of_modified_bessel(node: Expr) -> Expr | None:
    """They leave the range of floats from x = 700, and at small x from an order of about 100."""
    (inner,) = node.inputs
    if inner.op is multiply and inner.inputs[0].op in (i0e, i1e) and inner.inputs[1].op is exp:
        return log(inner.inputs[0]) + inner.inputs[1].inputs[0]
    if inner.op not in (iv, kv):
        return None
    v, x = (part.astype(float) for part in inner.inputs)
    scaled, sign = (ive(v, x), 1) if inner.op is iv else (kve(v, x), -1)
    in_range = (scaled > 1e-280) & (scaled < 1e280)
    is_large = (x > 0) & isfinite(x) & ((abs_(v) >= 8) | (x > 1e3))
    if inner.op is iv:
        is_large &= (v >= 0) | (v % 1 == 0) | (x > square(v))
    return where(is_large & ~in_range, _debye(v, x, sign), log(scaled) + sign * abs_(x))
