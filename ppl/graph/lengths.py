"""Symbolic lengths: numbers with a present value, recomputed when a `Shared` array is resized.

They are what ppl's own code finds in a shape. Python reads an `int` without asking it, so users
get them wrapped in a `Size`, which can tell when that happens.
"""

from __future__ import annotations

import operator
from collections.abc import Callable, Iterable
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from ppl.graph.expr import Expr

_ADDITIVE = operator.add, operator.sub
_MULTIPLICATIVE = operator.mul, operator.floordiv


def derive(operation: Callable[..., Any], *operands: Any) -> Any:
    """`operation` of numbers, which remembers how it was computed if any of them follows data."""
    value = operation(*map(plain, operands))
    if not any(isinstance(x, Live) for x in operands):
        return value
    derived: Any = _Real(value) if isinstance(value, float) else _Whole(value)
    derived.operation, derived.operands = operation, operands
    derived.key = hash(repr((id(operation), *map(key_of, operands))))
    return derived


def plain(n: Any) -> Any:
    """The number as it is now, which follows nothing."""
    return n if not isinstance(n, Live) else int(n) if isinstance(n, int) else float(n)  # type: ignore[arg-type]


def key_of(n: Any) -> Any:
    """Equal for two numbers only if they stay equal whatever the data become."""
    return (n.key,) if isinstance(n, Live) else n


def _both_ways(operation: Callable[..., Any]) -> tuple[Any, Any]:
    return lambda a, *b: a._combine(operation, a, *b), lambda a, b: a._combine(operation, b, a)


class Arithmetic:
    """Python's binary operators, each as `self._combine(operation, left, right)`."""

    __add__, __radd__ = _both_ways(operator.add)
    __sub__, __rsub__ = _both_ways(operator.sub)
    __mul__, __rmul__ = _both_ways(operator.mul)
    __truediv__, __rtruediv__ = _both_ways(operator.truediv)
    __floordiv__, __rfloordiv__ = _both_ways(operator.floordiv)
    __mod__, __rmod__ = _both_ways(operator.mod)
    __pow__, __rpow__ = _both_ways(operator.pow)


class Live(Arithmetic):
    """A symbolic number that follows `set_data`: `x.shape[0] - 1`, `1 / x.shape[0]`."""

    key: int
    operation: Callable[..., Any]
    operands: tuple[Any, ...] = ()

    @staticmethod
    def _combine(operation: Callable[..., Any], a: Any, b: Any) -> Any:
        if not isinstance(a, int | float) or not isinstance(b, int | float):
            return NotImplemented
        unit = 0 if operation in _ADDITIVE else 1 if operation in _MULTIPLICATIVE else None
        if type(b) is int and b == unit and isinstance(a, int):
            return a
        if type(a) is int and a == unit and operation in (operator.add, operator.mul):
            return b
        return derive(operation, a, b)

    def __neg__(self) -> Any:
        return derive(operator.neg, self)

    def __abs__(self) -> Any:
        return derive(abs, self)

    def __reduce__(self) -> tuple[Any, ...]:
        return derive, (self.operation, *self.operands)


class Length(Live, int):
    """The length of an axis of a `Shared` array; with no axis, the value of a scalar of data."""

    source: Expr
    axis: int | None

    def __new__(cls, value: int, source: Expr, axis: int | None) -> Length:
        self = super().__new__(cls, value)
        self.source, self.axis, self.key = source, axis, hash(repr((id(source), axis)))
        return self

    def __reduce__(self) -> tuple[Any, ...]:
        return Length, (int(self), self.source, self.axis)


class _Whole(Live, int):
    pass


class _Real(Live, float):
    pass


def _parts(numbers: Iterable[Any]) -> list[Any]:
    """The live numbers that these are computed from, operands first. Loops make long chains."""
    order: dict[int, Live] = {}
    stack = [n for n in numbers if isinstance(n, Live)]
    while stack:
        pending = [x for x in stack[-1].operands if isinstance(x, Live) and x.key not in order]
        if pending:
            stack += pending
        else:
            done = stack.pop()
            order[done.key] = done
    return list(order.values())


def sources_of(numbers: Iterable[Any]) -> list[Expr]:
    """The nodes that these numbers are read from."""
    return list(dict.fromkeys(n.source for n in _parts(numbers) if isinstance(n, Length)))


def recomputed(value: Any, read: Callable[[Length], int]) -> Any:
    """A number, or nested tuples of them, computed again with each `Length` as `read` gives it."""
    if type(value) is tuple:
        return tuple([recomputed(entry, read) for entry in value])
    if not isinstance(value, Live):
        return value
    new: dict[int, Any] = {}
    for n in _parts([value]):
        operands = [new[x.key] if isinstance(x, Live) else x for x in n.operands]
        new[n.key] = read(n) if isinstance(n, Length) else derive(n.operation, *operands)
    return new[value.key]


def live_numbers(values: Iterable[Any]) -> list[Live]:
    """Those among `values`, and in nested tuples, that follow data."""
    found: list[Live] = []
    for value in values:
        if type(value) is tuple:
            found += live_numbers(value)
        elif isinstance(value, Live):
            found.append(value)
    return found


def _stretched(*lengths: int) -> int:
    return next((n for n in lengths if n != 1), 1)


def broadcast_length(a: int, b: int) -> int:
    """The length to which two axes broadcast, of which either may yet become 1, or cease to be."""
    parts = {
        key_of(part): part
        for n in (a, b)
        for part in (n.operands if getattr(n, "operation", None) is _stretched else (n,))  # type: ignore[attr-defined]
        if isinstance(part, Live) or part != 1
    }
    # Live ones first: a variable's fixed length may follow its parameters or its dimension.
    ordered = sorted(parts.values(), key=lambda n: not isinstance(n, Live))
    return ordered[0] if len(ordered) == 1 else derive(_stretched, *ordered)
