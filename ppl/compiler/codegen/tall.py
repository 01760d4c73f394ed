"""Emission of a block of a regression's rows, with a running sum for each of many predictors.

As a plain kernel it would hold every predictor in a register from the linear form to the
gradient, and a sum for each vector of a turn. That is far more than there are registers.
"""

from __future__ import annotations

from ppl.compiler.codegen.assembly import Lanes
from ppl.compiler.codegen.kernel import KernelWriter, stored_as
from ppl.compiler.codegen.scope import Scope, combined
from ppl.compiler.loops.memory import View
from ppl.compiler.loops.program import Value
from ppl.compiler.loops.schedule import Kernel

_MANY_SUMS = 8
_AHEAD, _LINE = 512, 64  # bytes


def has_many_sums(kernel: Kernel) -> bool:
    return len(kernel.domain) == 1 and len(kernel.reductions) >= _MANY_SUMS


class TallWriter(KernelWriter):
    def __init__(self, scope: Scope, kernel: Kernel, width: int) -> None:
        super().__init__(scope, kernel, width)
        self.lanes, self.summing = Lanes(self.assembly, 2 * width), Lanes(self.assembly, width)

    def _summed(self, combine: str, before: str, value: Value, pointers: dict[View, str]) -> str:
        factors = [self.names[value]]
        if value.op == "mul" and value not in self.kernel.reloads:
            factors = [self._read_again(arg, pointers) for arg in value.args]
        for first in range(0, self.lanes.width, self.summing.width):
            term, *other = (self._part(x, "double", first) for x in factors)
            term = self.summing.arithmetic("fmul", term, *other) if other else term
            after = combined(self.summing, combine, before, term)
            before = self.summing.select(self._part(self.mask, "i1", first), after, before)
        return before

    def _read_again(self, value: Value, pointers: dict[View, str]) -> str:
        """From the first cache. `volatile` keeps LLVM from using the earlier load."""
        if value.op != "load" or value not in self.kernel.reloads:
            return self.names[value]
        column = self.kernel.reloads[value]
        self._prefetch(column, pointers[column])
        return self._load(column, pointers[column], "volatile")

    def _prefetch(self, column: View, pointer: str) -> None:
        """The processor does not follow so many streams by itself."""
        assembly, narrow = self.assembly, column.buffer.narrow
        here = assembly.offset(pointer, self.index, stored_as(column))
        for line in range(0, self.lanes.width * (narrow.itemsize if narrow else 8), _LINE):
            ahead = "ptr", assembly.offset(here, str(_AHEAD + line), "i8")
            assembly.call(
                "void", "llvm.prefetch.p0", ahead, ("i32", "0"), ("i32", "3"), ("i32", "1")
            )

    def _part(self, vector: str, element: str, first: int) -> str:
        kind, width = self.lanes.of(element), self.summing.width
        places = ", ".join(f"i32 {first + lane}" for lane in range(width))
        return self.assembly.let(
            f"shufflevector {kind} {vector}, {kind} poison, <{width} x i32> <{places}>"
        )
