"""Explicit SIMD for kernels: four doubles at a time.

Short vectors, padded to a multiple of four, gain nothing from LLVM's loop vectoriser, whose
alias checks and scalar remainders cost more than the loop.

    total = splat(0.0)
    for i in range(0, n, LANES):
        total = total + load(a, i) * load(b, i)
    return add_up(total)
"""

from __future__ import annotations

import operator
from typing import Any

from llvmlite import ir
from numba import types
from numba.core.typing.templates import ConcreteTemplate, infer_global
from numba.extending import intrinsic, lower_builtin, models, register_model

from ppl.native.struct import LANES

_VECTOR = ir.VectorType(ir.DoubleType(), LANES)


class _LanesType(types.Type):
    pass


_lanes = _LanesType("lanes")


@register_model(_LanesType)
class _LanesModel(models.PrimitiveModel):
    def __init__(self, manager: Any, kind: Any) -> None:
        super().__init__(manager, kind, _VECTOR)


def _define(operation: Any, instruction: str) -> None:
    @infer_global(operation)
    class Typing(ConcreteTemplate):
        cases = [_lanes(_lanes, _lanes)]

    @lower_builtin(operation, _LanesType, _LanesType)
    def emit(_context: Any, builder: Any, _: Any, arguments: Any) -> Any:
        return getattr(builder, instruction)(*arguments, flags=("contract",))


_define(operator.add, "fadd")
_define(operator.sub, "fsub")
_define(operator.mul, "fmul")
_define(operator.truediv, "fdiv")


def _at(builder: Any, pointer: Any, index: Any) -> Any:
    return builder.bitcast(builder.gep(pointer, [index]), _VECTOR.as_pointer())


@intrinsic
def load(_: Any, pointer: Any, index: Any) -> Any:
    """The four doubles from `pointer[index]` on."""

    def emit(_context: Any, builder: Any, _: Any, arguments: Any) -> Any:
        return builder.load(_at(builder, *arguments), align=8)

    return _lanes(pointer, types.int64), emit


@intrinsic
def store(_: Any, pointer: Any, index: Any, value: Any) -> Any:
    """Write four doubles from `pointer[index]` on."""

    def emit(context: Any, builder: Any, _: Any, arguments: Any) -> Any:
        builder.store(arguments[2], _at(builder, *arguments[:2]), align=8)
        return context.get_dummy_value()

    return types.none(pointer, types.int64, _lanes), emit


@intrinsic
def splat(_: Any, value: Any) -> Any:
    """One number in every lane."""

    def emit(_context: Any, builder: Any, _: Any, arguments: Any) -> Any:
        vector = _VECTOR(ir.Undefined)
        for lane in range(LANES):
            vector = builder.insert_element(vector, arguments[0], ir.IntType(32)(lane))
        return vector

    return _lanes(types.float64), emit


@intrinsic
def add_up(_: Any, value: Any) -> Any:
    """The sum of the lanes."""

    def emit(_context: Any, builder: Any, _: Any, arguments: Any) -> Any:
        a, b, c, d = (builder.extract_element(arguments[0], ir.IntType(32)(i)) for i in range(4))
        return builder.fadd(builder.fadd(a, c), builder.fadd(b, d))

    return types.float64(_lanes), emit
