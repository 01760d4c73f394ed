"""Cuts long loops into blocks that threads can share.

The blocks depend on the length alone, and their sums are added in order, so a result does not
depend on how many threads there are.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

from ppl.compiler.function import LINE
from ppl.compiler.loops.memory import Memory, View
from ppl.compiler.loops.program import Call
from ppl.compiler.loops.schedule import Kernel, Step

TALL = 16384  # rows from which a loop is worth sharing
_SHORTEST_BLOCK = 2048
_MOST_BLOCKS = 64


def block_count(rows: int) -> int:
    return 1 if rows < TALL else -(-rows // _block_length(rows))


def _block_length(rows: int) -> int:
    """Whole pairs of cache lines, so that two threads never write to one."""
    return max(_SHORTEST_BLOCK, -(-rows // (_MOST_BLOCKS * 2 * LINE)) * 2 * LINE)


@dataclass(eq=False)
class KernelInBlocks:
    """A kernel that gets its scalars from `frame`, and leaves a row of `sums` for each block."""

    kernel: Kernel
    blocks: int
    length: int
    frame: View
    sums: View


def in_blocks(steps: Sequence[Step], memory: Memory) -> list[Step | KernelInBlocks]:
    return [
        _cut(step, memory) if isinstance(step, Kernel) and _can_cut(step) else step
        for step in steps
    ]


def is_shared(step: Step | KernelInBlocks) -> bool:
    return isinstance(step, KernelInBlocks) or (isinstance(step, Call) and step.blocks > 1)


def _can_cut(kernel: Kernel) -> bool:
    """Whether a loop may run in parallel blocks, which must not write to the same place."""
    return kernel.domain[-1] >= TALL and all(store.target.strides[-1] for store in kernel.stores)


def _cut(kernel: Kernel, memory: Memory) -> KernelInBlocks:
    rows = kernel.domain[-1]
    for value in kernel.values:
        if value.op == "load" and value.domain and (column := memory.column(value.detail)):
            kernel.reloads[value] = column
    frame = memory.scratch((sum(not value.domain for value in kernel.values),))
    sums = memory.scratch((_MOST_BLOCKS, len(kernel.reductions)), long=(0, 1))
    return KernelInBlocks(kernel, block_count(rows), _block_length(rows), frame, sums)
