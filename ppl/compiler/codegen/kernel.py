"""Emission of one fused kernel: a loop nest whose innermost loop works on vectors.

Every turn has a mask for the lanes that are in range, so that no second loop is needed for the
rest. Our own buffers are padded, and the mask guards only sums, gathers and callers' memory.
"""

from __future__ import annotations

import math
from collections.abc import Sequence

from ppl.compiler.codegen.assembly import Lanes
from ppl.compiler.codegen.scope import Scope, combined, compute, holds_indices, scalar_type
from ppl.compiler.loops.memory import View
from ppl.compiler.loops.program import Store, Value
from ppl.compiler.loops.schedule import Kernel

IDENTITY = {"add": 0.0, "max": -math.inf}
_TWO_VECTORS_FROM = 512  # rows; under it the longer compilation is not repaid


class KernelWriter:
    def __init__(self, scope: Scope, kernel: Kernel, width: int) -> None:
        self.scope, self.kernel, self.assembly = scope, kernel, scope.assembly
        self.lanes = Lanes(scope.assembly, 2 * width if _is_latency_bound(kernel) else width)
        self.summing = self.lanes  # of the running sums
        self.names: dict[Value, str] = {}
        self.index, self.mask = "0", ""
        self._strides: dict[int, str] = {}

    def write(self, block: tuple[str, str] | None = None) -> None:
        """`block` is the start and length of a part of the innermost axis."""
        kernel, scope, lanes = self.kernel, self.scope, self.lanes
        views = [store.target for store in kernel.stores]
        for value in kernel.values:
            if not value.domain:
                self.names[value] = lanes.splat(scalar_type(value), scope.scalar(value))
            elif source := self._source(value):
                views.append(source)
        self._strides = {
            n: scope.size(n) for n in dict.fromkeys(n for v in views for n in v.strides)
        }
        counts = [scope.size(n) for n in kernel.domain]
        pointers = {view: scope.start_of(view) for view in dict.fromkeys(views)}
        if block:
            pointers, counts[-1] = self._moved(pointers, -1, block[0]), block[1]
        totals = [self.summing.number(IDENTITY[total.detail]) for total in kernel.reductions]
        totals = self._nest(counts, pointers, totals)
        for reduction, total in zip(kernel.reductions, totals, strict=True):
            scope.names[reduction] = self._across(reduction.detail, total)

    def _source(self, value: Value) -> View | None:
        if value in self.kernel.reloads:
            return self.kernel.reloads[value]
        if value.op == "gather":
            return value.detail[0]
        return value.detail if value.op == "load" else None

    def _moved(self, pointers: dict[View, str], axis: int, index: str) -> dict[View, str]:
        moved = dict(pointers)
        for view, pointer in pointers.items():
            if view.strides and (stride := view.strides[axis]):
                distance = self.assembly.let(f"mul i64 {index}, {self._strides[stride]}")
                moved[view] = self.assembly.offset(pointer, distance, stored_as(view))
        return moved

    def _nest(
        self, counts: Sequence[str], pointers: dict[View, str], totals: list[str]
    ) -> list[str]:
        if len(counts) == 1:
            return self._innermost(counts[0], pointers, totals)
        assembly = self.assembly
        with assembly.loop(counts[0], 1, [(self.lanes.real, total) for total in totals]) as loop:
            moved = self._moved(pointers, -len(counts), loop.index)
            loop.updated = self._nest(counts[1:], moved, loop.carried)
        return loop.updated

    def _innermost(self, count: str, pointers: dict[View, str], totals: list[str]) -> list[str]:
        kernel, lanes, assembly = self.kernel, self.lanes, self.assembly
        by_row = [
            store for store in kernel.stores if store.combine and not store.target.strides[-1]
        ]
        sums = [(r.detail, r.args[0]) for r in kernel.reductions]
        sums += [(store.combine, store.value) for store in by_row]
        starts = totals + [lanes.number(IDENTITY[store.combine or ""]) for store in by_row]
        carried = [(self.summing.real, start) for start in starts]
        whole = count.isdigit() and int(count) % lanes.width == 0
        if not whole:
            limit = lanes.splat("i64", count)
            carried.append((lanes.integer, lanes.counting()))

        with assembly.loop(count, lanes.width, carried) as loop:
            self.index, self.mask = loop.index, ""
            if not whole:
                self.mask = assembly.let(f"icmp slt {lanes.integer} {loop.carried[-1]}, {limit}")
            for value in kernel.values:
                if value.domain:
                    self.names[value] = self._value(value, pointers)
            for store in kernel.stores:
                if store not in by_row:
                    self._store(store, pointers[store.target])
            for (combine, value), before in zip(sums, loop.carried, strict=False):
                loop.updated.append(self._summed(combine, before, value, pointers))
            if not whole:
                step = lanes.constant("i64", lanes.width)
                loop.updated.append(assembly.let(f"add {lanes.integer} {loop.carried[-1]}, {step}"))

        for store, total in zip(by_row, loop.updated[len(totals) :], strict=False):
            self.scope.store(
                pointers[store.target], self._across(store.combine or "", total), store.combine
            )
        return loop.updated[: len(totals)]

    def _summed(self, combine: str, before: str, value: Value, pointers: dict[View, str]) -> str:
        after = combined(self.lanes, combine, before, self.names[value])
        return self.lanes.select(self.mask, after, before) if self.mask else after

    def _across(self, combine: str, vector: str) -> str:
        """A horizontal reduction: the sum or maximum of a vector's lanes."""
        operand, suffix = (self.summing.real, vector), self.summing.suffix
        if combine == "max":
            return self.assembly.call("double", f"llvm.vector.reduce.fmaximum.{suffix}", operand)
        name = f"llvm.vector.reduce.fadd.{suffix}"
        return self.assembly.call("double", name, ("double", "-0.0"), operand, flags="reassoc")

    def _value(self, value: Value, pointers: dict[View, str]) -> str:
        source = self._source(value)
        if source and (value.op == "load" or value in self.kernel.reloads):
            return self._load(source, pointers[source])
        args = [self.names[arg] for arg in value.args]
        if source:
            return self._gather(value, args[0], pointers[source])
        if value.op == "call":
            return self._by_lane(value, args)
        if value.op == "patch":
            return self._patch(value, *args)
        return compute(self.lanes, value, args)

    def _in_range(self) -> tuple[str, str]:
        return self.lanes.truth, self.mask or self.lanes.constant("i1", "true")

    def _times(self, vector: str, stride: int) -> str:
        if stride == 1:
            return vector
        factor = self.lanes.splat("i64", self._strides.get(stride) or self.scope.size(stride))
        return self.assembly.let(f"mul {self.lanes.integer} {vector}, {factor}")

    def _addresses(self, pointer: str, stride: int, extra: str = "") -> tuple[str, str]:
        """The address of each lane of a strided row, moved on by `extra`."""
        lanes, let = self.lanes, self.assembly.let
        offsets = extra
        if stride:
            distance = let(f"mul i64 {self.index}, {self._strides[stride]}")
            pointer, offsets = (
                self.assembly.offset(pointer, distance),
                self._times(lanes.counting(), stride),
            )
            offsets = let(f"add {lanes.integer} {offsets}, {extra}") if extra else offsets
        return lanes.of("ptr"), let(
            f"getelementptr double, ptr {pointer}, {lanes.integer} {offsets}"
        )

    def _masked_read(self, kind: str, element: str, where: tuple[str, str]) -> str:
        width, vector = self.lanes.width, self.lanes.of(element)
        pointers = "p0" if kind == "load" else f"v{width}p0"
        types = f"v{width}{'f64' if element == 'double' else 'i64'}.{pointers}"
        rest = ("i32", "8"), self._in_range(), (vector, "zeroinitializer")
        return self.assembly.call(vector, f"llvm.masked.{kind}.{types}", where, *rest)

    def _load(self, view: View, pointer: str, flags: str = "") -> str:
        element, stride = "i64" if view.buffer.holds_indices else "double", view.strides[-1]
        if view.buffer.narrow:
            kind, let = stored_as(view), self.assembly.let
            address, vector = self.assembly.offset(pointer, self.index, kind), self.lanes.of(kind)
            loaded = let(f"load {flags} {vector}, ptr {address}, align 1")
            widen = "fpext" if kind == "float" else "sext" if element == "i64" else "sitofp"
            return let(f"{widen} {vector} {loaded} to {self.lanes.of(element)}")
        if stride == 0:
            return self.lanes.splat(element, self.assembly.let(f"load {element}, ptr {pointer}"))
        if stride != 1:
            return self._masked_read("gather", element, self._addresses(pointer, stride))
        address = self.assembly.offset(pointer, self.index)
        if self.mask and not view.buffer.is_ours:
            return self._masked_read("load", element, ("ptr", address))
        return self.assembly.let(f"load {flags} {self.lanes.of(element)}, ptr {address}, align 8")

    def _gather(self, value: Value, indices: str, pointer: str) -> str:
        lanes, (source, stride), (index,) = self.lanes, value.detail, value.args
        if not holds_indices(index):
            indices = self.assembly.let(f"fptosi {lanes.real} {indices} to {lanes.integer}")
        offsets, along = self._times(indices, stride), source.strides[-1] if source.strides else 0
        if along == 1 and _same_in_all_lanes(index):
            first = self.assembly.let(f"extractelement {lanes.integer} {offsets}, i64 0")
            return self._load(source, self.assembly.offset(pointer, first))
        return self._masked_read("gather", "double", self._addresses(pointer, along, offsets))

    def _store(self, store: Store, pointer: str) -> None:
        lanes, target, value = self.lanes, store.target, self.names[store.value]
        if store.combine:
            value = combined(lanes, store.combine, self._load(target, pointer), value)
        rest = ("i32", "8"), self._in_range()
        if target.strides[-1] != 1:
            name = f"llvm.masked.scatter.{lanes.suffix}.v{lanes.width}p0"
            where = self._addresses(pointer, target.strides[-1])
            self.assembly.call("void", name, (lanes.real, value), where, *rest)
            return
        address = self.assembly.offset(pointer, self.index)
        if self.mask and not target.padded:
            name = f"llvm.masked.store.{lanes.suffix}.p0"
            self.assembly.call("void", name, (lanes.real, value), ("ptr", address), *rest)
        else:
            self.assembly.do(f"store {lanes.real} {value}, ptr {address}, align 8")

    def _by_lane(self, value: Value, args: Sequence[str]) -> str:
        """A scalar routine on each lane, in a loop through the stack, to keep the code short."""
        lanes, assembly = self.lanes, self.assembly
        slots = [assembly.stack_slot(lanes.real) for _ in args]
        for slot, arg in zip(slots, args, strict=True):
            # Lanes past the end hold leftovers, on which an iterative routine could be slow.
            arg = lanes.select(self.mask, arg, lanes.number(0.5)) if self.mask else arg
            assembly.do(f"store {lanes.real} {arg}, ptr {slot}")
        callee = self.scope.callee(value.detail, len(args))
        with assembly.loop(str(lanes.width)) as loop:
            places = [assembly.offset(slot, loop.index) for slot in slots]
            result = self.scope.call(
                callee, [assembly.let(f"load double, ptr {p}") for p in places]
            )
            assembly.do(f"store double {result}, ptr {places[0]}")
        return assembly.let(f"load {lanes.real}, ptr {slots[0]}")

    def _patch(self, value: Value, fast: str, unusual: str, *args: str) -> str:
        lanes, assembly = self.lanes, self.assembly
        if self.mask:
            unusual = assembly.let(f"and {lanes.truth} {unusual}, {self.mask}")
        name = f"llvm.vector.reduce.or.v{lanes.width}i1"
        needed, before = assembly.call("i1", name, (lanes.truth, unusual)), assembly.block
        with assembly.rarely(needed):
            mended = lanes.select(unusual, self._by_lane(value, args), fast)
            inside = assembly.block
        return assembly.let(f"phi {lanes.real} [{fast}, %{before}], [{mended}, %{inside}]")


def stored_as(view: View) -> str:
    narrow = view.buffer.narrow
    return "double" if not narrow else "float" if narrow.kind == "f" else f"i{8 * narrow.itemsize}"


def _is_latency_bound(kernel: Kernel) -> bool:
    """Whether to unroll by two vectors: `exp` and `log` are bound by latency."""
    return kernel.domain[-1] >= _TWO_VECTORS_FROM and any(
        value.op in ("exp", "decay", "log") and value not in kernel.reloads
        for value in kernel.values
    )


def _same_in_all_lanes(index: Value) -> bool:
    return not index.domain or (index.op == "load" and index.detail.strides[-1] == 0)
