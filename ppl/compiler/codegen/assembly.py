"""Writing LLVM IR as text, which is several times quicker than building it as objects."""

from __future__ import annotations

import struct
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field

_LONGEST_BLOCK = 400  # instructions


def double(number: float) -> str:
    return "0x" + struct.pack(">d", number).hex()


@dataclass
class LoopState:
    """Inside a loop: its index, the carried values, and what they are to be next."""

    index: str
    carried: list[str]
    updated: list[str] = field(default_factory=list)


class Assembly:
    """The body of one function, and the declarations that it needs."""

    def __init__(self, name: str) -> None:
        self.name = name
        self.parts: list[Assembly] = []
        self.slots: list[str] = []
        self.lines: list[str] = []
        self.declarations: dict[str, None] = {}
        self.block = "entry"
        self._count = self._block_start = 0

    def new_part(self) -> Assembly:
        """A further function, for one block of a loop."""
        part = Assembly(f"{self.name}_part{len(self.parts)}")
        part.declarations = self.declarations
        self.parts.append(part)
        return part

    def fresh(self, prefix: str) -> str:
        self._count += 1
        return f"{prefix}{self._count}"

    def let(self, instruction: str) -> str:
        self._count += 1
        self.lines.append(f"%v{self._count} = {instruction}")
        return f"%v{self._count}"

    def do(self, instruction: str) -> None:
        self.lines.append(instruction)

    def stack_slot(self, kind: str) -> str:
        name = self.fresh("%slot")
        self.slots.append(f"{name} = alloca {kind}")
        return name

    def begin(self, block: str) -> None:
        self.lines.append(f"{block}:")
        self.block, self._block_start = block, len(self.lines)

    def break_long_block(self) -> None:
        """LLVM's time is quadratic in a block's length, and it would undo a plain jump."""
        if len(self.lines) - self._block_start > _LONGEST_BLOCK:
            never, after = self.let("icmp eq ptr %data, null"), self.fresh("after")
            self.do(f"br i1 {never}, label %failed, label %{after}")
            self.begin(after)

    def call(self, returns: str, name: str, *arguments: tuple[str, str], flags: str = "") -> str:
        """Call an intrinsic or a C library function with (type, operand) pairs."""
        self.declarations[f"declare {returns} @{name}({', '.join(t for t, _ in arguments)})"] = None
        instruction = f"call {flags} {returns} @{name}({', '.join(map(' '.join, arguments))})"
        if returns != "void":
            return self.let(instruction)
        self.do(instruction)
        return ""

    def offset(self, pointer: str, elements: str, kind: str = "double") -> str:
        if elements == "0":
            return pointer
        return self.let(f"getelementptr {kind}, ptr {pointer}, i64 {elements}")

    @contextmanager
    def loop(
        self, count: str, step: int = 1, carried: Sequence[tuple[str, str]] = ()
    ) -> Iterator[LoopState]:
        """A loop that runs at least once. `carried` gives the type and start of each value."""
        if count.isdigit() and int(count) <= step:
            yield LoopState("0", [start for _, start in carried])
            return
        before, head, after = self.block, self.fresh("loop"), self.fresh("after")
        self.do(f"br label %{head}")
        self.begin(head)
        phis = len(self.lines)
        self.do("")
        state = LoopState(self.fresh("%i"), [self.fresh("%c") for _ in carried])
        yield state
        following = self.let(f"add nuw nsw i64 {state.index}, {step}")
        more = self.let(f"icmp ult i64 {following}, {count}")
        self.do(f"br i1 {more}, label %{head}, label %{after}")
        merged = zip(
            [state.index, *state.carried],
            [("i64", "0"), *carried],
            [following, *state.updated],
            strict=True,
        )
        self.lines[phis] = "\n".join(
            f"{name} = phi {kind} [{start}, %{before}], [{again}, %{self.block}]"
            for name, (kind, start), again in merged
        )
        self.begin(after)

    @contextmanager
    def rarely(self, condition: str) -> Iterator[None]:
        inside, after = self.fresh("rare"), self.fresh("after")
        self.do(f"br i1 {condition}, label %{inside}, label %{after}, !prof !0")
        self.begin(inside)
        yield
        self.do(f"br label %{after}")
        self.begin(after)


class Lanes:
    """The types, and spellings of constants, for `width` elements; width 1 is scalar."""

    def __init__(self, assembly: Assembly, width: int) -> None:
        self.assembly, self.width = assembly, width
        self.real, self.integer, self.truth = map(self.of, ("double", "i64", "i1"))
        self.suffix = "f64" if width == 1 else f"v{width}f64"

    def of(self, element: str) -> str:
        return element if self.width == 1 else f"<{self.width} x {element}>"

    def constant(self, element: str, text: object) -> str:
        return str(text) if self.width == 1 else f"splat ({element} {text})"

    def number(self, value: float) -> str:
        return self.constant("double", double(value))

    def counting(self) -> str:
        return f"<{', '.join(f'i64 {lane}' for lane in range(self.width))}>"

    def splat(self, element: str, scalar: str) -> str:
        if not scalar.startswith("%"):
            return self.constant(element, scalar)
        kind, let = self.of(element), self.assembly.let
        first = let(f"insertelement {kind} poison, {element} {scalar}, i64 0")
        return let(f"shufflevector {kind} {first}, {kind} poison, {self.of('i32')} zeroinitializer")

    def arithmetic(self, instruction: str, a: str, b: str) -> str:
        # Only `contract`: -inf and NaN are values, so no other fast-math flag is safe.
        return self.assembly.let(f"{instruction} contract {self.real} {a}, {b}")

    def compare(self, predicate: str, a: str, b: str) -> str:
        return self.assembly.let(f"fcmp {predicate} {self.real} {a}, {b}")

    def select(self, condition: str, yes: str, no: str, kind: str = "") -> str:
        kind = kind or self.real
        return self.assembly.let(f"select {self.truth} {condition}, {kind} {yes}, {kind} {no}")

    def intrinsic(self, name: str, *operands: str) -> str:
        arguments = [(self.real, operand) for operand in operands]
        return self.assembly.call(self.real, f"llvm.{name}.{self.suffix}", *arguments)
