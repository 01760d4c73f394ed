"""`exp` and `log` on vectors, inline and in portable IR: llvmlite has no vector maths library."""

from __future__ import annotations

import math
import struct

from ppl.compiler.codegen.assembly import Lanes
from ppl.compiler.loops.formulas import polynomial

# log 2 in two parts, the first short enough that its product with an exponent is exact.
_LOG2_HIGH = float.fromhex("0x1.62e42feep-1")
_LOG2_LOW = float.fromhex("0x1.a39ef35793c76p-33")
# Adding this rounds to a whole number, and leaves that number in the low bits.
_ROUNDER = 1.5 * 2.0**52
# Chebyshev fits of (exp(r) - 1 - r) / r² for |r| <= log(2) / 2,
# and of (2 atanh(s) / s - 2) / s² in s² for |s| <= 3 - 2√2.
_EXP_SERIES = [
    0.5,
    0.1666666666666667,
    0.04166666666666667,
    0.008333333333326136,
    0.0013888888888883748,
    0.00019841269874820627,
    2.4801587325547743e-05,
    2.7557255400206422e-06,
    2.75572736431103e-07,
    2.5105217004720745e-08,
    2.0914686968086876e-09,
]
_LOG_SERIES = [
    0.666666666666667,
    0.39999999999899444,
    0.2857142862600327,
    0.22222211130259878,
    0.18182889455674947,
    0.15331710618210773,
    0.14616585424888623,
]


def _bits_of(number: float) -> int:
    return struct.unpack("<q", struct.pack("<d", number))[0]


class _Vector:
    """An IR operand of doubles, with arithmetic, and with integer arithmetic on its bits."""

    def __init__(self, lanes: Lanes, name: str) -> None:
        self.lanes, self.name = lanes, name

    def _text(self, other: _Vector | float) -> str:
        return other.name if isinstance(other, _Vector) else self.lanes.number(other)

    def _with(self, instruction: str, other: _Vector | float) -> _Vector:
        return _Vector(self.lanes, self.lanes.arithmetic(instruction, self.name, self._text(other)))

    def __add__(self, other: _Vector | float) -> _Vector:
        return self._with("fadd", other)

    def __sub__(self, other: _Vector | float) -> _Vector:
        return self._with("fsub", other)

    def __mul__(self, other: _Vector | float) -> _Vector:
        return self._with("fmul", other)

    def __truediv__(self, other: _Vector | float) -> _Vector:
        return self._with("fdiv", other)

    def test(self, predicate: str, number: float) -> str:
        return self.lanes.compare(predicate, self.name, self._text(number))

    def unless(self, condition: str, other: _Vector | float) -> _Vector:
        return _Vector(self.lanes, self.lanes.select(condition, self._text(other), self.name))

    def on_bits(self, *steps: tuple[str, int | _Vector]) -> _Vector:
        lanes, let = self.lanes, self.lanes.assembly.let

        def bits(x: int | _Vector) -> str:
            if isinstance(x, int):
                return lanes.constant("i64", x)
            return let(f"bitcast {lanes.real} {x.name} to {lanes.integer}")

        result = bits(self)
        for instruction, operand in steps:
            result = let(f"{instruction} {lanes.integer} {result}, {bits(operand)}")
        return _Vector(lanes, let(f"bitcast {lanes.integer} {result} to {lanes.real}"))


def _split_exp(x: _Vector, bias: int) -> tuple[_Vector, _Vector]:
    """exp(x) as m * 2**k: m, and a number with k + bias in its low bits."""
    biased = x * (1 / math.log(2)) + (_ROUNDER + bias)
    k = biased - (_ROUNDER + bias)
    r = k * -_LOG2_LOW + (k * -_LOG2_HIGH + x)
    return r * r * polynomial(_EXP_SERIES, r) + r + 1.0, biased


def exp(lanes: Lanes, operand: str) -> str:
    x = _Vector(lanes, operand)
    vanishes = x.test("olt", -745.14)  # kept out of the arithmetic, where underflow is slow
    m, k = _split_exp(x.unless(x.test("ogt", 710.0), 710.0).unless(vanishes, 0.0), 2 * 1023)
    half = k.on_bits(("lshr", 1))  # 2**k as two factors, so that each is a normal number
    result = m * half.on_bits(("shl", 52)) * k.on_bits(("sub", half), ("shl", 52))
    return result.unless(vanishes, 0.0).name


def decay(lanes: Lanes, operand: str) -> str:
    """`exp` of a number that is not positive, with 0 for results under 1e-307."""
    x = _Vector(lanes, operand)
    vanishes = x.test("olt", -707.0)
    m, k = _split_exp(x.unless(vanishes, -707.0), 1023)
    return (m * k.on_bits(("shl", 52))).unless(vanishes, 0.0).name


def log(lanes: Lanes, operand: str) -> str:
    x = _Vector(lanes, operand)
    subnormal = x.test("olt", 2.0**-1022)
    # x = 2**k * m, with m between √½ and √2.
    root_half = _bits_of(math.sqrt(0.5))
    moved = x.unless(subnormal, x * 2.0**54).on_bits(("add", _bits_of(1.0) - root_half))
    bias = _Vector(lanes, lanes.number(2.0**52 + 1023)).unless(subnormal, 2.0**52 + 1023 + 54)
    k = moved.on_bits(("lshr", 52), ("or", _bits_of(2.0**52))) - bias
    f = moved.on_bits(("and", 2**52 - 1), ("add", root_half)) - 1.0
    s = f / (f + 2.0)
    squared = s * s
    result = k * _LOG2_HIGH + (
        f - (s * (f - squared * polynomial(_LOG_SERIES, squared)) - k * _LOG2_LOW)
    )
    result = result.unless(x.test("ult", 0.0), math.nan).unless(x.test("oeq", 0.0), -math.inf)
    return result.unless(x.test("oeq", math.inf), math.inf).name
