"""Emission of values and addresses, for scalars and for vectors alike."""

from __future__ import annotations

from collections.abc import Sequence

from ppl.compiler.codegen import vector_math
from ppl.compiler.codegen.assembly import Assembly, Lanes, double
from ppl.compiler.loops.memory import RUN_TIME_SIZE, Buffer, Memory, View
from ppl.compiler.loops.program import COMPARISONS, Address, Call, Value
from ppl.compiler.loops.schedule import ancestors

_ARITHMETIC = {"add": "fadd", "sub": "fsub", "mul": "fmul", "div": "fdiv"}
_INLINE = {"exp": vector_math.exp, "decay": vector_math.decay, "log": vector_math.log}


def compute(lanes: Lanes, value: Value, args: Sequence[str]) -> str:
    """An operation that touches no memory."""
    op, let = value.op, lanes.assembly.let
    if op in _ARITHMETIC:
        return lanes.arithmetic(_ARITHMETIC[op], *args)
    if op == "select":
        return lanes.select(*args)
    if op in COMPARISONS:
        return lanes.compare(COMPARISONS[op], *args)
    if op == "neg":
        return let(f"fneg {lanes.real} {args[0]}")
    if value.is_bool:
        return let(f"{op} {lanes.truth} {args[0]}, {args[1]}")
    return _INLINE[op](lanes, *args) if op in _INLINE else lanes.intrinsic(op, *args)


def combined(lanes: Lanes, combine: str, a: str, b: str) -> str:
    if combine == "add":
        return lanes.arithmetic("fadd", a, b)
    larger = lanes.select(lanes.compare("ogt", b, a), b, a)
    return lanes.select(lanes.compare("uno", b, b), b, larger)


def holds_indices(value: Value) -> bool:
    return value.op == "load" and value.detail.buffer.holds_indices


def scalar_type(value: Value) -> str:
    return "i1" if value.is_bool else "i64" if holds_indices(value) else "double"


class Scope:
    """The scalars of one program, each emitted just before its first use."""

    def __init__(self, assembly: Assembly, memory: Memory, moving: dict[Buffer, str]) -> None:
        self.assembly, self.memory, self.moving = assembly, memory, moving
        self.lanes = Lanes(assembly, 1)
        self.names: dict[Value, str] = {}

    def from_table(self, kind: str, number: float | int) -> str:
        address = self.assembly.offset("%data", str(self.memory.entry(number)))
        return self.assembly.let(f"load {kind}, ptr {address}")

    def size(self, n: int) -> str:
        fixed = abs(n) < RUN_TIME_SIZE and not isinstance(n, Address)
        return str(n) if fixed else self.from_table("i64", int(n))

    def pointer(self, buffer: Buffer, offset: int = 0) -> str:
        (buffer.parent or buffer).is_read = True
        if buffer.parent is not None:
            return self.assembly.offset(self.moving[buffer], self.size(offset))
        start = buffer.start + offset
        fixed = buffer.size < RUN_TIME_SIZE and (buffer.is_ours or start < RUN_TIME_SIZE)
        elements = str(start) if fixed else self.from_table("i64", int(start))
        return self.assembly.offset(f"%{buffer.region}", elements)

    def start_of(self, view: View) -> str:
        return self.pointer(view.buffer, view.offset)

    def arguments(self, call: Call) -> str:
        return ", ".join(
            f"ptr {self.start_of(x)}" if isinstance(x, View) else f"i64 {self.size(x)}"
            for x in call.arguments
        )

    def callee(self, routine: str | Address, arity: int) -> str:
        if isinstance(routine, Address):
            return self.from_table("ptr", int(routine))
        self.assembly.declarations[
            f"declare double @{routine}({', '.join(['double'] * arity)})"
        ] = None
        return f"@{routine}"

    def call(self, callee: str, args: Sequence[str]) -> str:
        # SciPy's functions take one more argument, which other routines never read.
        extra = [] if callee.startswith("@") else ["i32 0"]
        listed = ", ".join([f"double {arg}" for arg in args] + extra)
        return self.assembly.let(f"call double {callee}({listed})")

    def moved(self, pointer: str, index: Value, name: str, stride: int) -> str:
        """`pointer` offset by a scalar index."""
        let = self.assembly.let
        whole = name if holds_indices(index) else let(f"fptosi double {name} to i64")
        return self.assembly.offset(pointer, let(f"mul i64 {whole}, {self.size(stride)}"))

    def store(self, address: str, value: str, combine: str | None) -> None:
        if combine:
            before = self.assembly.let(f"load double, ptr {address}")
            value = combined(self.lanes, combine, before, value)
        self.assembly.do(f"store double {value}, ptr {address}")

    def scalar(self, root: Value) -> str:
        if root not in self.names:
            for value in ancestors([root], self.names):
                self.names[value] = self._emit(value, [self.names[arg] for arg in value.args])
                self.assembly.break_long_block()
        return self.names[root]

    def _emit(self, value: Value, args: list[str]) -> str:
        op, detail = value.op, value.detail
        if op == "literal":
            return double(detail)
        if op == "truth":
            return "true" if detail else "false"
        if op == "datum":
            return self.from_table("double", float.fromhex(detail))
        if op == "load":
            return self.assembly.let(f"load {scalar_type(value)}, ptr {self.start_of(detail)}")
        if op == "gather":
            address = self.moved(self.start_of(detail[0]), value.args[0], args[0], detail[1])
            return self.assembly.let(f"load double, ptr {address}")
        if op == "call":
            return self.call(self.callee(detail, len(args)), args)
        return compute(self.lanes, value, args)
