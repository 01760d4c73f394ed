"""The loop program: values that are functions of loop indices, and statements that store them.

A value's `domain` is the lengths of the loops that it varies over; a scalar has none. A value or
statement can run once all statements of a lower `level` have, so those of one level and domain
fuse into one loop.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

from ppl.compiler.loops.memory import Buffer, Memory, View
from ppl.graph import Shape

COMPARISONS = {"==": "oeq", "!=": "une", "<": "olt", "<=": "ole", "unordered": "uno"}
_LOGIC = {"and", "or", "xor"}
_COMMUTATIVE = {"add", "mul", "==", "!=", *_LOGIC}
# Rough cycles for a vector, to weigh computing a value again against storing it.
_COSTS = {
    "div": 8,
    "sqrt": 10,
    "gather": 8,
    "exp": 20,
    "decay": 15,
    "log": 20,
    "call": 80,
    "patch": 20,
}
_IN_CODE = {0.0, 0.5, 1.0, 2.0, math.inf}

Arguments = Sequence[View | int]


class Address(int):
    """The address of a routine, which the code reads from its table."""


class Value:
    """A double or a truth value at each point of `domain`. Equal values are one object."""

    __slots__ = ("args", "cost", "detail", "domain", "is_bool", "level", "op", "program", "serial")

    def __init__(self, program: Program, op: str, args: tuple[Value, ...], detail: Any) -> None:
        self.program, self.op, self.args, self.detail = program, op, args, detail
        self.serial = len(program.values)
        self.is_bool = op in COMPARISONS or op in _LOGIC or op == "truth"
        self.domain: Shape = ()
        self.level, self.cost = 0, _COSTS.get(op, 1)
        for arg in args:
            if arg.level > self.level:
                self.level = arg.level
            if arg.domain:
                self.domain = arg.domain
                self.cost = min(self.cost + arg.cost, 1000)

    def equals(self, number: float) -> bool:
        return self.op == "literal" and self.detail == number

    def apply(self, op: str, *others: Value | float, detail: Any = None) -> Value:
        """An operation on numbers."""
        program = self.program
        return program.make(op, *[program.number(x) for x in (self, *others)], detail=detail)

    def select(self, yes: Value | float, no: Value | float) -> Value:
        program = self.program
        condition, yes, no = program.truth(self), program.number(yes), program.number(no)
        if condition.op == "truth" or yes is no:
            return yes if condition.detail else no
        return program.make("select", condition, yes, no)

    def __add__(self, other: Value | float) -> Value:
        a, b = self.program.number(self), self.program.number(other)
        if a.equals(0) or b.equals(0):
            return b if a.equals(0) else a
        if a.op == "neg" or b.op == "neg":
            return a - b.args[0] if b.op == "neg" else b - a.args[0]
        return a.apply("add", b)

    def __sub__(self, other: Value | float) -> Value:
        a, b = self.program.number(self), self.program.number(other)
        if a.equals(0) or b.equals(0):
            return a if b.equals(0) else -b
        return a + b.args[0] if b.op == "neg" else a.apply("sub", b)

    def __mul__(self, other: Value | float) -> Value:
        a, b = self.program.number(self), self.program.number(other)
        for x, y in (a, b), (b, a):
            if x.equals(1) or x.equals(-1):
                return y if x.equals(1) else -y
            if x.op == "neg":  # signs move outwards, where sums absorb them
                return -(x.args[0] * y)
        return a.apply("mul", b)

    def __neg__(self) -> Value:
        if self.op == "literal":
            return self.program.number(-self.detail)
        return self.args[0] if self.op == "neg" else self.apply("neg")

    def __abs__(self) -> Value:
        return (self.args[0] if self.op == "neg" else self).apply("fabs")

    def __truediv__(self, other: Value | float) -> Value:
        return self.apply("div", other)

    def __rtruediv__(self, other: float) -> Value:
        return self.program.number(other) / self

    def __rsub__(self, other: float) -> Value:
        return self.program.number(other) - self

    def __lt__(self, other: Value | float) -> Value:
        return self.apply("<", other)

    def __le__(self, other: Value | float) -> Value:
        return self.apply("<=", other)

    def __gt__(self, other: Value | float) -> Value:
        return self.program.number(other) < self

    def __ge__(self, other: Value | float) -> Value:
        return self.program.number(other) <= self

    def __and__(self, other: Value) -> Value:
        a, b = self.program.truth(self), self.program.truth(other)
        if a.op == "truth" or b.op == "truth":
            known, unknown = (a, b) if a.op == "truth" else (b, a)
            return unknown if known.detail else known
        return self.program.make("and", a, b)

    def __or__(self, other: Value) -> Value:
        return self.program.make("or", self.program.truth(self), self.program.truth(other))

    def __xor__(self, other: Value) -> Value:
        return self.program.make("xor", self.program.truth(self), self.program.truth(other))

    def __invert__(self) -> Value:
        return self ^ self.program.make("truth", detail=True)

    __radd__, __rmul__ = __add__, __mul__


@dataclass(eq=False)
class Store:
    """Writes `value` over `target`, or combines the two by "add" or "max"."""

    target: View
    value: Value
    combine: str | None
    level: int


@dataclass(eq=False)
class Call:
    """Calls a routine. One that is `checked` gets the workspace first and returns a status.

    One that has `blocks` gets two more arguments: which block to do, and how many there are.
    """

    routine: Address
    arguments: Arguments
    checked: bool
    level: int
    blocks: int = 0


@dataclass(eq=False)
class Repeat:
    """Runs `body` `count` times, with the `moving` buffers a step further each time.

    With a `condition`, it does so only if the number there is not zero.
    """

    count: int
    body: Program
    moving: Sequence[Buffer]
    level: int
    condition: View | None = None


@dataclass(eq=False)
class Program:
    memory: Memory
    values: dict[tuple[Any, ...], Value] = field(default_factory=dict)
    statements: list[Store | Call | Repeat] = field(default_factory=list)
    _ready: dict[Buffer, int] = field(default_factory=dict)

    def make(self, op: str, *args: Value, detail: Any = None) -> Value:
        if op in _COMMUTATIVE and args[0].serial > args[1].serial:
            args = args[::-1]
        key = op, detail, *args
        found = self.values.get(key)
        if found is None:
            found = self.values[key] = Value(self, op, args, detail)
        return found

    def number(self, x: Value | float) -> Value:
        if not isinstance(x, Value):
            return self.make("literal", detail=float(x))
        return x.select(1.0, 0.0) if x.is_bool else x

    def truth(self, x: Value) -> Value:
        if x.op == "literal":
            return self.make("truth", detail=x.detail != 0)
        return x if x.is_bool else x.apply("!=", 0.0)

    def datum(self, number: float) -> Value:
        """A number from the model. It lies in the table, so that other data reuse the code."""
        if abs(number) in _IN_CODE and (number or math.copysign(1, number) > 0):
            return self.number(number)
        return self.make("datum", detail=float(number).hex())

    def load(self, source: View, index: Value | None = None, stride: int = 0) -> Value:
        """The elements of `source`, each moved on by `index * stride` if an index is given."""
        if not any(source.strides):
            source = View(source.buffer, source.offset, (), ())
        if index is None:
            value = self.make("load", detail=source._replace(padded=False))
        else:
            value = self.make("gather", index, detail=(source, stride))
        value.domain = source.shape or value.domain
        value.level = max(value.level, self._ready.get(source.buffer, 0))
        return value

    def reduce(self, combine: str, value: Value, domain: Shape) -> Value:
        """The sum or maximum of `value` over `domain`."""
        value = self.number(value)
        if not value.domain:
            return value * self.datum(math.prod(domain)) if combine == "add" else value
        if combine == "add" and value.op == "neg":
            return -self.reduce(combine, value.args[0], domain)
        result = self.make("reduce", value, detail=combine)
        result.domain, result.level = (), value.level + 1
        return result

    def store_apart(self, stores: Sequence[tuple[View, Value]], combine: str | None = None) -> None:
        """Store values in parts of one buffer that do not overlap, and so may share a loop."""
        earliest = self._when_ready([target for target, _ in stores]) if combine else 0
        for target, value in stores:
            level = max(value.level, earliest)
            self.statements.append(Store(target, self.number(value), combine, level))
            self._written(target.buffer, level)

    def call(
        self,
        routine: int,
        arguments: Arguments,
        result: View,
        checked: bool = False,
        blocks: int = 0,
    ) -> View:
        """Call `routine(*arguments, result)`."""
        level = self._when_ready([x for x in arguments if isinstance(x, View)])
        self.statements.append(Call(Address(routine), [*arguments, result], checked, level, blocks))
        self._written(result.buffer, level)
        return result

    def repeat(
        self,
        count: int,
        body: Program,
        moving: Sequence[Buffer],
        reads: Sequence[View],
        result: View,
        condition: View | None = None,
    ) -> None:
        level = self._when_ready([*reads, result])
        self.statements.append(Repeat(count, body, moving, level, condition))
        self._written(result.buffer, level)

    def _when_ready(self, views: Sequence[View]) -> int:
        return max((self._ready.get(view.buffer, 0) for view in views), default=0)

    def _written(self, buffer: Buffer, level: int) -> None:
        self._ready[buffer] = max(self._ready.get(buffer, 0), level + 1)
