"""Symbolic lengths as users see them, in the shape of an expression that follows `pm.Data`."""

from __future__ import annotations

import linecache
import math
import numbers
import operator
import re
import sys
from collections.abc import Callable
from typing import Any

import numpy as np

from ppl.graph.expr import Expr, Shape, implementation
from ppl.graph.lengths import Arithmetic, Live, derive, plain

_SHAPE: Any = vars(Expr)["shape"]
# A line that calls nothing else, and binds no name, cannot hand a length on to a model.
_ONLY_SHOWS = re.compile(r"\s*(print\(|assert )(\blen\(|(?!:=)[^(;])*")


def unwrapped(value: Any) -> Any:
    """The live number in a `Size`; anything else as it is."""
    return value.number if isinstance(value, Size) else value


def _numbers(*values: Any) -> list[Any] | None:
    found = [x.item() if isinstance(x, np.generic) else unwrapped(x) for x in values]
    return found if all(isinstance(x, int | float) for x in found) else None


def _wrapped(n: Any) -> Any:
    return n if not isinstance(n, Live) else _WholeSize(n) if isinstance(n, int) else Size(n)


def _arithmetic(operation: Callable[..., Any]) -> Callable[..., Any]:
    return lambda *values: Size._combine(operation, *values)


def _comparison(operation: Callable[..., Any]) -> Callable[..., Any]:
    """Only the outcome escapes, so `if n > 1` allows any new length that is above 1."""

    def method(*values: Any) -> Any:
        if (operands := _numbers(*values)) is None:
            return NotImplemented
        return bool(implementation("escape")(derive(operation, *operands), "a comparison"))

    return method


def _apply(ufunc: np.ufunc, *operands: Any) -> Any:
    return ufunc(*operands).item()


class Size(Arithmetic):
    """A length of `pm.Data`, or a number computed from one.

    In an expression or a shape it follows `set_data`. Any other code can use it as the number that
    it is now, and the data then note that it has escaped.
    """

    def __init__(self, number: Any) -> None:
        self.number = number

    def _escaped(self, how: str) -> Any:
        return implementation("escape")(self.number, how)

    def __repr__(self) -> str:
        return repr(plain(self.number))

    def __format__(self, spec: str) -> str:
        return format(plain(self.number), spec)

    def __hash__(self) -> int:
        return hash(self.number)

    def __int__(self) -> int:
        return int(self._escaped("int()"))

    def __float__(self) -> float:
        return float(self._escaped("float() or a function of the math module"))

    def __bool__(self) -> bool:
        return self != 0

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> np.ndarray:
        return np.array(self._escaped("a NumPy array"), dtype)

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *inputs: Any, **kwargs: Any) -> Any:
        if any(isinstance(x, Expr) for x in inputs):
            return NotImplemented
        operands = _numbers(*inputs)
        if operands and method == "__call__" and not kwargs and ufunc.nout == 1:
            result = derive(_apply, ufunc, *operands)
            if isinstance(_apply(ufunc, *map(plain, operands)), bool):
                return bool(implementation("escape")(result, "a comparison"))
            return _wrapped(result)
        how = "arithmetic with a NumPy array"
        arrays = [x._escaped(how) if isinstance(x, Size) else x for x in inputs]
        return getattr(ufunc, method)(*arrays, **kwargs)

    @staticmethod
    def _combine(operation: Callable[..., Any], *values: Any) -> Any:
        operands = _numbers(*values)
        return NotImplemented if operands is None else _wrapped(derive(operation, *operands))

    __neg__, __pos__ = _arithmetic(operator.neg), _arithmetic(operator.pos)
    __abs__, __round__ = _arithmetic(abs), _arithmetic(round)
    __floor__, __ceil__ = _arithmetic(math.floor), _arithmetic(math.ceil)
    __trunc__ = _arithmetic(math.trunc)
    __eq__, __ne__ = _comparison(operator.eq), _comparison(operator.ne)
    __lt__, __le__ = _comparison(operator.lt), _comparison(operator.le)
    __gt__, __ge__ = _comparison(operator.gt), _comparison(operator.ge)

    def __divmod__(self, other: Any) -> tuple[Any, Any]:
        return self // other, self % other

    def __rdivmod__(self, other: Any) -> tuple[Any, Any]:
        return other // self, other % self


class _WholeSize(Size):
    def __index__(self) -> int:
        return self._escaped("range(), a NumPy shape or another use as an int")


numbers.Real.register(Size)
numbers.Integral.register(_WholeSize)


def sizes(shape: Shape) -> Shape:
    """A shape for users: as the present data make it, with a `Size` for what follows them."""
    return tuple([_wrapped(n) for n in implementation("present")(shape)])


def _as_seen_by_caller(shape: Shape) -> Shape:
    """Graph code compares and multiplies lengths all the time, and keeps them live by itself."""
    if not any(isinstance(n, Live) for n in shape):
        return shape
    package = sys._getframe(2).f_globals.get("__name__", "").partition(".")[0]
    return shape if package in ("ppl", "autograd") else sizes(shape)


class Resizable(Expr):
    """A node whose shape may follow data. Other nodes keep theirs in a slot, which is faster."""

    __slots__ = ()

    @property
    def shape(self) -> Shape:
        """The lengths of its axes. Those that come from a `pm.Data` follow `set_data`."""
        return _as_seen_by_caller(_SHAPE.__get__(self))

    @shape.setter
    def shape(self, shape: Shape) -> None:
        _SHAPE.__set__(self, shape)

    @property
    def size(self) -> int:
        return _as_seen_by_caller((math.prod(_SHAPE.__get__(self)),))[0]

    def __len__(self) -> int:
        caller = sys._getframe(1)
        if _ONLY_SHOWS.fullmatch(linecache.getline(caller.f_code.co_filename, caller.f_lineno)):
            return plain(self._rows())
        return implementation("escape")(self._rows(), "len() or iteration")

    def _rows(self) -> int:
        return implementation("present")(super().__len__())

    def __array_function__(self, function: Any, types: Any, args: Any, kwargs: Any) -> Any:
        result = super().__array_function__(function, types, args, kwargs)
        if function is np.size:
            return _as_seen_by_caller((result,))[0]
        return _as_seen_by_caller(result) if function is np.shape else result


def new_node(
    op: Any, inputs: tuple[Expr, ...], attrs: dict[str, Any], shape: Shape, dtype: np.dtype
) -> Expr:
    for n in shape:
        if isinstance(n, Live):
            return Resizable(op, inputs, attrs, shape, dtype)
    return Expr(op, inputs, attrs, shape, dtype)
