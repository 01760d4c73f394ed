"""Orders a program's statements and fuses them into kernels."""

from __future__ import annotations

from collections.abc import Container, Iterable
from dataclasses import dataclass, field

from ppl.compiler.loops.memory import View
from ppl.compiler.loops.program import Call, Program, Repeat, Store, Value
from ppl.graph import Shape

# A value that costs more than this is stored for a later kernel, not computed again.
_WORTH_STORING = 6


@dataclass(eq=False)
class Kernel:
    """One loop nest over `domain`. `reloads` are values that lie ready in memory."""

    domain: Shape
    stores: list[Store] = field(default_factory=list)
    reductions: list[Value] = field(default_factory=list)
    values: list[Value] = field(default_factory=list)
    reloads: dict[Value, View] = field(default_factory=dict)

    @property
    def roots(self) -> list[Value]:
        return [store.value for store in self.stores] + [r.args[0] for r in self.reductions]


@dataclass(eq=False)
class Loop:
    repeat: Repeat
    steps: list[Step]


Step = Kernel | Store | Call | Loop


def ancestors(roots: Iterable[Value], known: Container[Value] = ()) -> list[Value]:
    """`roots` and what they are computed from, inputs first, leaving out `known` values."""
    found: set[Value] = set()
    pending = list(roots)
    while pending:
        value = pending.pop()
        if value not in found and value not in known:
            found.add(value)
            pending += value.args
    return sorted(found, key=lambda value: value.serial)


def schedule(program: Program) -> list[Step]:
    kernels: dict[tuple[int, Shape], Kernel] = {}
    steps: list[tuple[int, Step]] = []

    def kernel_for(level: int, domain: Shape) -> Kernel:
        if (level, domain) not in kernels:
            kernels[level, domain] = Kernel(domain)
            steps.append((level, kernels[level, domain]))
        return kernels[level, domain]

    for statement in program.statements:
        if isinstance(statement, Repeat):
            steps.append((statement.level, Loop(statement, schedule(statement.body))))
        elif isinstance(statement, Store) and statement.target.shape:
            kernel_for(statement.level, statement.target.shape).stores.append(statement)
        else:
            steps.append((statement.level, statement))
    for value in ancestors(s.value for s in program.statements if isinstance(s, Store)):
        if value.op == "reduce":
            kernel_for(value.level - 1, value.args[0].domain).reductions.append(value)

    ordered = [step for _, step in sorted(steps, key=lambda pair: pair[0])]
    _share_values(program, [step for step in ordered if isinstance(step, Kernel)])
    return ordered


def _share_values(program: Program, kernels: list[Kernel]) -> None:
    """Find each kernel's values; expensive ones are stored, not recomputed."""
    computed_in: dict[Value, Kernel] = {}
    stored: dict[Value, View] = {}
    for kernel in kernels:
        found: set[Value] = set()
        pending = kernel.roots
        while pending:
            value = pending.pop()
            if value in found:
                continue
            found.add(value)
            dear = value.cost > _WORTH_STORING and not value.is_bool and value in computed_in
            if dear and value not in stored:
                stored[value] = program.memory.scratch(
                    value.domain, tuple(range(len(value.domain)))
                )
                computed_in[value].stores.append(Store(stored[value], value, None, 0))
            if value in stored:
                kernel.reloads[value] = stored[value]
            elif value.domain:
                pending += value.args
        kernel.values = sorted(found, key=lambda value: value.serial)
        for value in kernel.values:
            if value.domain:
                computed_in.setdefault(value, kernel)
        for store in kernel.stores:
            # A padded target is a whole buffer, written once, unless it is being accumulated.
            if store.target.padded and store.value.domain and not store.combine:
                stored.setdefault(store.value, store.target)
