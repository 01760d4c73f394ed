"""Emission of work in blocks: a function for one block, and the call that shares them out."""

from __future__ import annotations

from ppl.compiler.codegen.assembly import double
from ppl.compiler.codegen.kernel import IDENTITY, KernelWriter
from ppl.compiler.codegen.scope import Scope, combined, scalar_type
from ppl.compiler.loops.blocks import KernelInBlocks
from ppl.compiler.loops.program import Call
from ppl.compiler.team import BOARD, TEAM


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
    KernelWriter(part, kernel, width).write((first, count))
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
