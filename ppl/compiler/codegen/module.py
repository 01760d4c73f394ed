"""Emission of a whole function."""

from __future__ import annotations

from collections.abc import Sequence

from ppl.compiler.codegen.assembly import Assembly, double
from ppl.compiler.codegen.kernel import IDENTITY, KernelWriter
from ppl.compiler.codegen.scope import Scope, combined, scalar_type
from ppl.compiler.codegen.tall import TallWriter, has_many_sums
from ppl.compiler.loops.blocks import KernelInBlocks, is_shared
from ppl.compiler.loops.memory import Buffer, Memory, View
from ppl.compiler.loops.program import Call, Store, Value
from ppl.compiler.loops.schedule import Kernel, Loop, Step
from ppl.compiler.team import BOARD, TEAM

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


def carried_values(loop: Loop) -> dict[Value, Value]:
    """Each such load, with the value that was stored. Going through memory doubles a short step."""
    moving = set(loop.repeat.moving)
    stores = [step for step in loop.repeat.body.statements if isinstance(step, Store)]
    stores = [store for store in stores if store.target.buffer in moving]
    if any(store.combine or store.target.shape for store in stores):
        return {}
    stored = {_place(store.target, 0): store.value for store in stores}
    return {
        value: stored[_place(value.detail, 1)]
        for value in loop.repeat.body.values.values()
        if value.op == "load" and not value.domain and value.detail.buffer in moving
        if _place(value.detail, 1) in stored
    }


def _place(view: View, turn: int) -> tuple[Buffer | None, int, int]:
    row = view.buffer
    return row.parent, row.step, row.start + view.offset + turn * row.step


def write_kernel_in_blocks(scope: Scope, work: KernelInBlocks, width: int) -> None:
    kernel, part = work.kernel, Scope(scope.assembly.new_part(), scope.memory, {})
    let = part.assembly.let
    for place, value in enumerate(value for value in kernel.values if not value.domain):
        name, kind = scope.scalar(value), scalar_type(value)
        if name.startswith("%"):
            scope.assembly.do(f"store {kind} {name}, ptr {scope.pointer(work.frame.buffer, place)}")
            name = let(f"load {kind}, ptr {part.pointer(work.frame.buffer, place)}")
        part.names[value] = name

    length = part.size(work.length)
    first = let(f"mul i64 %block, {length}")
    rest = let(f"sub i64 {part.size(kernel.domain[-1])}, {first}")
    count = part.assembly.call("i64", "llvm.umin.i64", ("i64", length), ("i64", rest))
    writer = TallWriter if has_many_sums(kernel) else KernelWriter
    writer(part, kernel, width).write((first, count))
    for reduction, slot in zip(kernel.reductions, _sums_of(part, work, "%block"), strict=True):
        part.store(slot, part.names[reduction], None)

    blocks = _share_out(scope, part, work.blocks)
    if kernel.reductions:
        _add_up(scope, work, blocks)


def write_call_in_blocks(scope: Scope, call: Call) -> None:
    part = Scope(scope.assembly.new_part(), scope.memory, {})
    routine, blocks = part.callee(call.routine, 0), part.from_table("i64", call.blocks)
    part.assembly.do(f"call void {routine}({part.arguments(call)}, i64 %block, i64 {blocks})")
    _share_out(scope, part, call.blocks)


def _share_out(scope: Scope, part: Scope, count: int) -> str:
    run = scope.from_table("ptr", TEAM.address("run_blocks"))
    board, blocks = scope.from_table("ptr", BOARD.ctypes.data), scope.from_table("i64", count)
    scope.assembly.do(
        f"call void {run}(ptr {board}, ptr @{part.assembly.name}, "
        f"ptr %x, ptr %given, ptr %out, ptr %data, ptr %work, i64 {blocks})"
    )
    return blocks


def _sums_of(scope: Scope, work: KernelInBlocks, block: str) -> list[str]:
    assembly = scope.assembly
    distance = assembly.let(f"mul i64 {block}, {work.sums.strides[0]}")
    row = assembly.offset(scope.start_of(work.sums), distance)
    return [assembly.offset(row, str(place)) for place in range(work.sums.shape[1])]


def _add_up(scope: Scope, work: KernelInBlocks, blocks: str) -> None:
    assembly, reductions = scope.assembly, work.kernel.reductions
    starts = [("double", double(IDENTITY[reduction.detail])) for reduction in reductions]
    with assembly.loop(blocks, 1, starts) as loop:
        places = _sums_of(scope, work, loop.index)
        for reduction, total, place in zip(reductions, loop.carried, places, strict=True):
            more = assembly.let(f"load double, ptr {place}")
            loop.updated.append(combined(scope.lanes, reduction.detail, total, more))
    scope.names.update(zip(reductions, loop.updated, strict=True))
