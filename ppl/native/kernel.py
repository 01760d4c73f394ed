"""What a kernel module is written with. Imports numba, so only kernel modules import this.

Kernels work on raw pointers: `p[i]` reads and writes, `p + n` is a pointer n elements on.
They neither allocate nor raise, and nothing checks their indices.

    from __future__ import annotations

    @export
    def total(x: Doubles, n: int) -> float:
        result = 0.0
        for i in range(n):
            result += x[i]
        return result
"""

from __future__ import annotations

import inspect
import operator
from collections import defaultdict
from collections.abc import Callable, Mapping
from typing import Any, TypeAlias

import numba
import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, models, overload, register_model

Doubles: TypeAlias = Any  # double*
Integers: TypeAlias = Any  # int64*
Words: TypeAlias = Any  # uint64*
Memory: TypeAlias = Any  # void*, which takes an array of any dtype
Record: TypeAlias = Any  # named fields in memory; see `record_of`

_TYPES = {
    "None": types.none,
    "int": types.int64,
    "address": types.int64,
    "float": types.float64,
    "Doubles": types.CPointer(types.float64),
    "Integers": types.CPointer(types.int64),
    "Words": types.CPointer(types.uint64),
    "Memory": types.CPointer(types.uint8),
}
_OPTIONS = {
    "_nrt": False,
    "error_model": "numpy",
    "no_cpython_wrapper": True,
    "no_cfunc_wrapper": True,
}

EXPORTS: dict[str, dict[str, tuple[Any, Any]]] = defaultdict(dict)


def kernel(function: Callable[..., Any]) -> Any:
    """A function that other kernels call. Arithmetic is strict IEEE."""
    return numba.njit(**_OPTIONS)(function)


def inlined(function: Callable[..., Any]) -> Any:
    """A kernel that is always merged into its callers."""
    return numba.njit(**_OPTIONS, forceinline=True)(function)


def reordered(function: Callable[..., Any]) -> Any:
    """A kernel whose sums may be reordered, so that they vectorise. NaN and inf are kept."""
    return numba.njit(**_OPTIONS, fastmath={"reassoc", "contract"})(function)


def export(function: Callable[..., Any]) -> Any:
    """A kernel that `Library` offers, with the C signature that its annotations spell."""
    # The pointer types are all `Any` to Python: kernel modules keep annotations as text.
    spelt = {name: _TYPES[kind] for name, kind in function.__annotations__.items()}
    signature = spelt["return"](*(spelt[name] for name in inspect.signature(function).parameters))
    compiled = kernel(function)
    EXPORTS[function.__module__][function.__name__] = compiled, signature
    return compiled


def _cast_to(target: Any) -> Any:
    @intrinsic
    def cast(_: Any, source: Any) -> Any:
        def emit(context: Any, builder: Any, _: Any, arguments: Any) -> Any:
            convert = builder.inttoptr if isinstance(source, types.Integer) else builder.bitcast
            return convert(arguments[0], context.get_value_type(target))

        return target(source), emit

    return cast


# Each views an address, a record or another pointer as its own kind of pointer.
doubles = _cast_to(_TYPES["Doubles"])
integers = _cast_to(_TYPES["Integers"])
words = _cast_to(_TYPES["Words"])


class _StructType(types.Record):
    """A record that may hold pointers, for which NumPy has no dtype."""

    @property
    def dtype(self) -> np.dtype:
        return np.dtype((np.void, self.size))


register_model(_StructType)(models.RecordModel)


def record_of(layout: Mapping[str, str]) -> Any:
    """A function that views an address or pointer as a `Struct` with these fields."""
    fields = [
        (name, {"type": _TYPES[kind], "offset": 8 * slot})
        for slot, (name, kind) in enumerate(layout.items())
    ]
    return _cast_to(_StructType(fields, 8 * len(fields), aligned=True))


@intrinsic
def address_of(_: Any, pointer: Any) -> Any:
    """A pointer as an integer."""

    def emit(context: Any, builder: Any, _: Any, arguments: Any) -> Any:
        return builder.ptrtoint(arguments[0], ir.IntType(64))

    return types.int64(pointer), emit


@intrinsic
def _offset(_: Any, pointer: Any, count: Any) -> Any:
    def emit(context: Any, builder: Any, _: Any, arguments: Any) -> Any:
        return builder.gep(arguments[0], [arguments[1]])

    return pointer(pointer, types.int64), emit


@overload(operator.add, jit_options=_OPTIONS)
def _add_to_pointer(pointer, count):  # type: ignore[no-untyped-def]
    if isinstance(pointer, types.CPointer) and isinstance(count, types.Integer):
        return lambda pointer, count: _offset(pointer, count)
    return None


@intrinsic
def poll(_: Any, flag: Any) -> Any:
    """`flag[0]`, read afresh each time, as another thread may set it."""

    def emit(context: Any, builder: Any, _: Any, arguments: Any) -> Any:
        return builder.load_atomic(arguments[0], "monotonic", 8)

    return flag.dtype(flag), emit


@intrinsic
def trailing_zeros(_: Any, value: Any) -> Any:
    """The index of the lowest set bit."""

    def emit(context: Any, builder: Any, _: Any, arguments: Any) -> Any:
        return builder.cttz(arguments[0], ir.IntType(1)(0))

    return types.int64(types.int64), emit


@intrinsic(prefer_literal=True)
def stack(_: Any, count: Any) -> Any:
    """Room for a constant number of doubles, until the calling function returns."""

    def emit(context: Any, builder: Any, _: Any, arguments: Any) -> Any:
        return cgutils.alloca_once(builder, ir.DoubleType(), size=count.literal_value)

    return _TYPES["Doubles"](count), emit


def _caller(result: Any) -> Any:
    @intrinsic
    def call(_: Any, address: Any, arguments: Any) -> Any:
        def emit(context: Any, builder: Any, _: Any, values: Any) -> Any:
            passed = cgutils.unpack_tuple(builder, values[1])
            returned = ir.VoidType() if result == types.none else context.get_value_type(result)
            prototype = ir.FunctionType(returned, [value.type for value in passed])
            value = builder.call(builder.inttoptr(values[0], prototype.as_pointer()), passed)
            return context.get_dummy_value() if result == types.none else value

        return result(types.int64, arguments), emit

    return call


# `call_status(address, (a, b))` calls a C function; they differ in what it returns.
call_status = _caller(types.int32)
call_integer = _caller(types.int64)
call_double = _caller(types.float64)
call_void = _caller(types.none)
