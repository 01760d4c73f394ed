"""Numbers that serve as plain ones now, and follow a `Shared` array once they are in a graph."""

from __future__ import annotations

import operator
from collections.abc import Callable
from typing import Any

from ppl.graph.expr import Expr


def _derive(operation: Callable[..., Any], *operands: Any) -> Any:
    if not all(isinstance(x, int | float) for x in operands):
        return NotImplemented
    value = operation(*[int(x) if isinstance(x, int) else float(x) for x in operands])
    derived = _Whole(value) if isinstance(value, int) else _Real(value)
    derived.operation, derived.operands = operation, operands
    return derived


def _both_ways(operation: Callable[..., Any]) -> tuple[Any, Any]:
    return lambda a, b: _derive(operation, a, b), lambda a, b: _derive(operation, b, a)


class _Arithmetic:
    """So that `x.shape[0] - 1` and `1 / x.shape[0]` do not go stale."""

    __add__, __radd__ = _both_ways(operator.add)
    __sub__, __rsub__ = _both_ways(operator.sub)
    __mul__, __rmul__ = _both_ways(operator.mul)
    __truediv__, __rtruediv__ = _both_ways(operator.truediv)
    __floordiv__, __rfloordiv__ = _both_ways(operator.floordiv)
    __pow__, __rpow__ = _both_ways(operator.pow)

    def __neg__(self) -> Any:
        return _derive(operator.neg, self)


class Length(_Arithmetic, int):
    """The length of an axis of a `Shared` array. In an expression it follows `set_value`."""

    source: Expr
    axis: int

    def __new__(cls, value: int, source: Expr, axis: int) -> Length:
        self = super().__new__(cls, value)
        self.source, self.axis = source, axis
        return self

    def __reduce__(self) -> tuple[Any, ...]:
        return Length, (int(self), self.source, self.axis)

    def current(self) -> int:
        return self.source.shape[self.axis]


class FromLengths(_Arithmetic):
    """The result of arithmetic on a `Length`, which remembers how it was computed."""

    operation: Callable[..., Any]
    operands: tuple[Any, ...]


class _Whole(FromLengths, int):
    pass


class _Real(FromLengths, float):
    pass


def live_lengths(attrs: dict[str, Any]) -> list[tuple[int, int, int]]:
    """Identifies the entries of a `shape` attribute that follow a `Shared` array."""
    if "shape" not in attrs:
        return []
    entries = enumerate(attrs["shape"])
    return [(i, n.source.serial, n.axis) for i, n in entries if isinstance(n, Length)]
