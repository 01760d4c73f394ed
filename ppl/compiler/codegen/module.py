"""Emission of a whole function."""

from __future__ import annotations

from collections.abc import Sequence

from ppl.compiler.codegen.assembly import Assembly
from ppl.compiler.codegen.blocks import write_call_in_blocks, write_kernel_in_blocks
from ppl.compiler.codegen.carried import carried_values
from ppl.compiler.codegen.kernel import KernelWriter
from ppl.compiler.codegen.scope import Scope
from ppl.compiler.loops.blocks import KernelInBlocks, is_shared
from ppl.compiler.loops.memory import Memory
from ppl.compiler.loops.program import Call, Store
from ppl.compiler.loops.schedule import Kernel, Loop, Step

ENTRY = "ppl_function"
_PARAMETERS = "ptr %x, ptr %given, ptr noalias %out, ptr noalias %data, ptr %work"


def module_text(steps: Sequence[Step | KernelInBlocks], memory: Memory, width: int) -> str:
    """LLVM IR for `steps`, with vectors of `width` doubles. It is valid for any processor."""
    assembly = Assembly(ENTRY)
    _write_steps(Scope(assembly, memory, {}), steps, width)
    return "\n".join(
        [
            _definition(assembly, _PARAMETERS),
            *[_definition(part, f"{_PARAMETERS}, i64 %block") for part in assembly.parts],
            *assembly.declarations,
            f'attributes #0 = {{ nounwind "min-legal-vector-width"="{64 * width}" }}',
            '!0 = !{!"branch_weights", i32 1, i32 2000}',
        ]
    )


def _definition(assembly: Assembly, parameters: str) -> str:
    head = [f"define i32 @{assembly.name}({parameters}) #0 {{", "entry:", *assembly.slots]
    return "\n".join([*head, *assembly.lines, "ret i32 0", "failed:", "ret i32 1", "}"])


def _write_steps(scope: Scope, steps: Sequence[Step | KernelInBlocks], width: int) -> None:
    for step in steps:
        if isinstance(step, Kernel):
            KernelWriter(scope, step, width).write()
        elif isinstance(step, KernelInBlocks):
            write_kernel_in_blocks(scope, step, width)
        elif isinstance(step, Store):
            scope.store(scope.start_of(step.target), scope.scalar(step.value), step.combine)
        elif isinstance(step, Call):
            _write_call(scope, step)
        elif step.repeat.condition is None:
            _write_loop(scope, step, width)
        else:
            flag = scope.assembly.let(f"load double, ptr {scope.start_of(step.repeat.condition)}")
            with scope.assembly.rarely(scope.lanes.compare("une", flag, "0.0")):
                _write_loop(scope, step, width)


def _write_call(scope: Scope, call: Call) -> None:
    if is_shared(call) and not scope.moving:
        write_call_in_blocks(scope, call)
        return
    assembly = scope.assembly
    arguments = scope.arguments(call) + (", i64 0, i64 1" if call.blocks else "")
    routine = scope.callee(call.routine, len(call.arguments))
    if not call.checked:
        assembly.do(f"call void {routine}({arguments})")
        return
    status = assembly.let(f"call i32 {routine}(ptr %work, {arguments})")
    after = assembly.fresh("after")
    assembly.do(f"br i1 {assembly.let(f'icmp ne i32 {status}, 0')}, label %failed, label %{after}")
    assembly.begin(after)


def _write_loop(scope: Scope, loop: Loop, width: int) -> None:
    assembly, rows = scope.assembly, loop.repeat.moving
    starts = [("ptr", scope.pointer(row.parent or row, row.start)) for row in rows]
    strides = [scope.size(row.step) for row in rows]
    before = Scope(assembly, scope.memory, {row: starts[i][1] for i, row in enumerate(rows)})
    carried = carried_values(loop)
    starts += [("double", before.scalar(load)) for load in carried]
    with assembly.loop(scope.size(loop.repeat.count), 1, starts) as turn:
        pointers, numbers = turn.carried[: len(rows)], turn.carried[len(rows) :]
        inner = Scope(assembly, scope.memory, scope.moving | dict(zip(rows, pointers, strict=True)))
        inner.names.update(zip(carried, numbers, strict=True))
        _write_steps(inner, loop.steps, width)
        turn.updated = list(map(assembly.offset, pointers, strides))
        turn.updated += map(inner.scalar, carried.values())
