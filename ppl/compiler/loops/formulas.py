"""Lowering of each elementwise operation to the code generator's primitives.

Composite functions are spelt out here, so that a value and its derivative share their parts.
"""

from __future__ import annotations

import math
import operator
from collections.abc import Callable, Sequence
from typing import Any

from ppl.compiler.loops.program import Address, Value
from ppl.compiler.routines import SPECIAL, scipy_special
from ppl.graph import Op, ops
from ppl.graph.ops import bessel
from ppl.graph.ops.special import ASYMPTOTIC_FROM, DIGAMMA_SERIES, LGAMMA_SERIES

# Chebyshev fit of (2 atanh(s) / s - 2) / s² in s², for s up to 1/3.
_ATANH_SERIES = [
    0.6666666666666666,
    0.40000000000014585,
    0.2857142856710876,
    0.22222222717427864,
    0.18181789436132859,
    0.15385570064958623,
    0.13314144209654935,
    0.12001072809590713,
    0.08800738486144674,
    0.1616404561194353,
]


def polynomial(coefficients: Sequence[Any], x: Any) -> Any:
    """Lowest power first, by Estrin's scheme, whose chain of dependent steps is short."""
    terms = list(coefficients)
    while len(terms) > 1:
        pairs = [x * high + low for low, high in zip(terms[::2], terms[1::2], strict=False)]
        terms = pairs + terms[2 * len(pairs) :]
        x = x * x if len(terms) > 1 else x
    return terms[0]


def call(routine: str | int, *args: Value) -> Value:
    """A C library function, or the routine at an address, on one element at a time."""
    target = routine if isinstance(routine, str) else Address(routine)
    return args[0].apply("call", *args[1:], detail=target)


def _patched(fast: Value, unusual: Value, routine: str | int, *args: Value) -> Value:
    """`fast`, except in the rare lanes where only the scalar routine is right."""
    program = fast.program
    target = routine if isinstance(routine, str) else Address(routine)
    return program.make("patch", fast, unusual, *map(program.number, args), detail=target)


def exp(x: Value) -> Value:
    return x.apply("exp") if x.domain else call("exp", x)


def log(x: Value) -> Value:
    return x.apply("log") if x.domain else call("log", x)


def log1p(x: Value) -> Value:
    if not x.domain:
        return call("log1p", x)
    rounded = x + 1.0
    lost = (x - (rounded - 1.0)) * (1.0 / rounded)
    return log(rounded) + (abs(lost) < 1.0).select(lost, 0.0)


def expm1(x: Value) -> Value:
    if not x.domain:
        return call("expm1", x)
    series = x * x * polynomial([1 / math.factorial(k) for k in range(2, 16)], x) + x
    return (abs(x) < 0.5).select(series, exp(x) - 1.0)


def _logistic_parts(x: Value) -> tuple[Value, Value, Value]:
    """e = exp(-|x|), 1 / (1 + e) and 1 / (2 + e); for vectors, from one division."""
    if not x.domain:
        e = exp(-abs(x))
        return e, 1.0 / (e + 1.0), 1.0 / (e + 2.0)
    e = (-abs(x)).apply("decay")
    shared = 1.0 / ((e + 1.0) * (e + 2.0))
    return e, (e + 2.0) * shared, (e + 1.0) * shared


def sigmoid(x: Value) -> Value:
    e, above_half, _ = _logistic_parts(x)
    return _is_negative(x).select(e * above_half, above_half)


def _is_negative(x: Value) -> Value:
    return x.args[0] > 0.0 if x.op == "neg" else x < 0.0


def softplus(x: Value) -> Value:
    e, _, over_two_plus = _logistic_parts(x)
    if x.domain:
        s = e * over_two_plus  # log1p(e) = 2 atanh(s) = e - s e + s³ P(s²)
        tail = e - s * (e - s * s * polynomial(_ATANH_SERIES, s * s))
    else:
        tail = log1p(e)
    return _is_negative(x).select(0.0, x) + tail


def tanh(x: Value) -> Value:
    if not x.domain:
        return call("tanh", x)
    t = expm1(abs(x) * -2.0)
    return (t / (t + 2.0)).apply("copysign", x)


def power(x: Value, p: Value) -> Value:
    if not (x.domain or p.domain):
        return call("pow", x, p)
    exponent = p * log(x)
    usual = (abs(exponent) < math.inf) | (x.apply("==", 0.0) & (abs(p) > 0.0))
    return _patched(exp(exponent), ~usual, "pow", x, p)


def _stirling_correction(inverse: Value) -> Value:
    return inverse * polynomial(LGAMMA_SERIES, inverse * inverse)


def _digamma_correction(inverse: Value) -> Value:
    return inverse * inverse * polynomial(DIGAMMA_SERIES, inverse * inverse)


def _shifted_up(x: Value) -> tuple[Value, Value, Value, Value]:
    """Where x is small: that fact, x + 8, x (x + 1) ... (x + 7), and that product's derivative."""
    small = x < float(ASYMPTOTIC_FROM)
    u = x * (x + 7.0)  # the factors pair up as u, u + 6, u + 10 and u + 12
    left, right = u * (u + 6.0), (u + 10.0) * (u + 12.0)
    slope = (x * 2.0 + 7.0) * ((u * 2.0 + 6.0) * right + left * (u * 2.0 + 22.0))
    return small, small.select(x + 8.0, x), left * right, slope


def gammaln(x: Value) -> Value:
    if not x.domain:
        return call("lgamma", x)
    small, z, product, _ = _shifted_up(x)
    stirling = (z - 0.5) * (log(z) - 1.0) + _stirling_correction(1.0 / z)
    fast = stirling + (0.5 * math.log(2 * math.pi) - 0.5) - log(small.select(product, 1.0))
    return _patched(fast, x < 0.0, "lgamma", x)


def digamma(x: Value) -> Value:
    if not x.domain:
        return call(SPECIAL.address("digamma"), x)
    small, z, product, slope = _shifted_up(x)
    asymptotic = log(z) - (1.0 / z) * 0.5 - _digamma_correction(1.0 / z)
    fast = asymptotic - small.select(slope / product, 0.0)
    return _patched(fast, x < 0.0, SPECIAL.address("digamma"), x)


def _both_large(a: Value, b: Value) -> Value:
    return (a >= float(ASYMPTOTIC_FROM)) & (b >= float(ASYMPTOTIC_FROM))


def log_rising(a: Value, n: Value) -> Value:
    b = a + n
    correction = _stirling_correction(1.0 / b) - _stirling_correction(1.0 / a)
    large = (b - 0.5) * log1p(n * (1.0 / a)) + n * (log(a) - 1.0) + correction
    return _both_large(a, b).select(large, gammaln(b) - gammaln(a))


def digamma_gap(a: Value, n: Value) -> Value:
    b, ratio = a + n, n * (1.0 / a)
    correction = _digamma_correction(1.0 / a) - _digamma_correction(1.0 / b)
    large = log1p(ratio) + ratio * (1.0 / b) * 0.5 + correction
    return _both_large(a, b).select(large, digamma(b) - digamma(a))


def remainder(a: Value, b: Value) -> Value:
    rest = call("fmod", a, b)
    return (rest.apply("!=", 0.0) & ((rest < 0.0) ^ (b < 0.0))).select(rest + b, rest)


def bitwise_and(a: Value, b: Value) -> Value:
    """Bit by bit, for the whole numbers that a double holds. Halving leaves 0 or -1, the sign."""
    total = a.program.number(0.0)
    for bit in range(53):
        half_a, half_b = (a * 0.5).apply("floor"), (b * 0.5).apply("floor")
        total = total + (a - half_a * 2.0) * (b - half_b * 2.0) * 2.0**bit
        a, b = half_a, half_b
    return total - a * b * 2.0**53


def _is_nan(x: Value) -> Value:
    return x.apply("unordered", x)


def _extreme(first_wins: Value, a: Value, b: Value) -> Value:
    return (first_wins | _is_nan(a)).select(a, b)


def scale(a: Value, b: Value) -> Value:
    return a.program.truth(a).select(a * b, 0.0)


def _primitive(name: str) -> Callable[..., Value]:
    return lambda first, *others: first.apply(name, *others)


def _from_c_library(name: str) -> Callable[..., Value]:
    return lambda *args: call(name, *args)


def _from_scipy(name: str) -> Callable[..., Value]:
    return lambda *args: call(scipy_special(name), *args)


FORMULAS: dict[Op, Callable[..., Value]] = {
    ops.add: operator.add,
    ops.subtract: operator.sub,
    ops.multiply: operator.mul,
    ops.divide: operator.truediv,
    ops.negative: operator.neg,
    ops.abs_: abs,
    ops.square: lambda x: x * x,
    ops.mul_left_zero_wins: scale,
    ops.mul_zero_wins: lambda g, slope: (g & slope).select(g * slope, 0.0),
    ops.sign: lambda x: (x > 0.0).select(1.0, (x < 0.0).select(-1.0, x)),
    ops.remainder: remainder,
    ops.floor_divide: lambda a, b: ((a - remainder(a, b)) / b).apply("rint"),
    ops.maximum: lambda a, b: _extreme(a > b, a, b),
    ops.minimum: lambda a, b: _extreme(a < b, a, b),
    ops.equal: _primitive("=="),
    ops.not_equal: _primitive("!="),
    ops.less: operator.lt,
    ops.less_equal: operator.le,
    ops.greater: operator.gt,
    ops.greater_equal: operator.ge,
    ops.isnan: _is_nan,
    ops.isfinite: lambda x: abs(x) < math.inf,
    ops.logical_and: operator.and_,
    ops.logical_or: operator.or_,
    ops.logical_xor: operator.xor,
    ops.logical_not: operator.invert,
    ops.bitwise_and: bitwise_and,
    ops.where: Value.select,
    ops.guard: lambda ok, value: ok.select(value, -math.inf),
    ops.fill: lambda like, value: value,
    ops.stop_gradient: lambda x: x,
    ops.to_float: lambda x: x,
    ops.to_int: _primitive("trunc"),
    ops.to_bool: lambda x: x.program.truth(x),
    ops.exp: exp,
    ops.expm1: expm1,
    ops.log: log,
    ops.log1p: log1p,
    ops.sigmoid: sigmoid,
    ops.softplus: softplus,
    ops.tanh: tanh,
    ops.power: power,
    ops.gammaln: gammaln,
    ops.digamma: digamma,
    ops.log_rising: log_rising,
    ops.digamma_gap: digamma_gap,
    ops.hurwitz_zeta: lambda s, x: call(SPECIAL.address("hurwitz_zeta"), s, x),
    **{op: _primitive(op.name) for op in (ops.sqrt, ops.floor, ops.ceil, ops.rint, ops.trunc)},
    **{
        op: _from_c_library(op.name.replace("arc", "a"))
        for op in (
            *(ops.sin, ops.cos, ops.tan, ops.arcsin, ops.arccos, ops.arctan, ops.arctan2),
            *(ops.sinh, ops.cosh, ops.arcsinh, ops.arccosh, ops.arctanh, ops.erf, ops.erfc),
        )
    },
    **{
        op: _from_scipy(op.name)
        for op in (
            *(ops.erfcx, ops.erfinv, ops.erfcinv, ops.ndtr, ops.ndtri, ops.log_ndtr),
            *(ops.i0e, ops.i1e, bessel.j0, bessel.j1),
            *(bessel.jv, bessel.yv, bessel.iv, bessel.kv, bessel.ive, bessel.kve),
        )
    },
}
