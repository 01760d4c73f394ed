"""Sharing the blocks of one loop between threads, without locks.

The board holds its number of slots, and then the slots, each on cache lines of its own. A thread
with a job takes a slot and works from the first block on; helpers work from the last block back,
so each core keeps meeting the rows that are in its cache.
"""

from __future__ import annotations

from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from ppl.native.kernel import Integers, call_status, export, inlined, kernel
from ppl.native.portable import PAUSE

_SLOT = 16
_IN_USE, _WAITING, _DONE, _PART, _X, _GIVEN, _OUT, _DATA, _WORK = range(9)
# _WAITING holds the first block that nobody has taken, and above it the end of those blocks.
_END = 1 << 32
_IDLE_LOOKS = 5000
_BLOCKS_BETWEEN_RETURNS = 2000


@intrinsic
def _read(_: Any, place: Any) -> Any:
    def emit(context: Any, builder: Any, _: Any, arguments: Any) -> Any:
        return builder.load_atomic(arguments[0], "acquire", 8)

    return types.int64(place), emit


@intrinsic
def _add(_: Any, place: Any, amount: Any) -> Any:
    def emit(context: Any, builder: Any, _: Any, arguments: Any) -> Any:
        return builder.atomic_rmw("add", *arguments, "acq_rel")

    return types.int64(place, types.int64), emit


@intrinsic
def _replace(_: Any, place: Any, old: Any, new: Any) -> Any:
    def emit(context: Any, builder: Any, _: Any, arguments: Any) -> Any:
        return builder.extract_value(builder.cmpxchg(*arguments, "acq_rel", "acquire"), 1)

    return types.boolean(place, types.int64, types.int64), emit


@intrinsic
def _pause(_: Any) -> Any:
    """Leave the core to its other hardware thread for a moment."""

    def emit(context: Any, builder: Any, _: Any, arguments: Any) -> Any:
        kind = ir.FunctionType(ir.VoidType(), [])
        builder.call(cgutils.get_or_insert_function(builder.module, kind, PAUSE), [])
        return context.get_dummy_value()

    return types.none(), emit


@kernel
def _run_one(slot: Integers, from_end: bool) -> bool:
    """Take a block and run it, if one is left."""
    while True:
        waiting = _read(slot + _WAITING)
        first, end = waiting % _END, waiting // _END
        if first == end:
            return False
        if _replace(slot + _WAITING, waiting, waiting - _END if from_end else waiting + 1):
            # The job cannot end before this block does, so its arguments are safe to read now.
            block = end - 1 if from_end else first
            call_status(
                slot[_PART], (slot[_X], slot[_GIVEN], slot[_OUT], slot[_DATA], slot[_WORK], block)
            )
            _add(slot + _DONE, 1)
            return True


@inlined
def _slot(board: Integers, number: int) -> Integers:
    return board + _SLOT * (1 + number % board[0])


@export
def run_blocks(
    board: Integers, part: int, x: int, given: int, out: int, data: int, work: int, blocks: int
) -> None:
    """Call `part(x, given, out, data, work, block)` for each block, with whoever helps."""
    for number in range(board[0]):
        slot = _slot(board, number)
        if _read(slot + _IN_USE) or not _replace(slot + _IN_USE, 0, 1):
            continue
        slot[_PART], slot[_X], slot[_GIVEN], slot[_OUT] = part, x, given, out
        slot[_DATA], slot[_WORK], slot[_DONE] = data, work, 0
        _replace(slot + _WAITING, _read(slot + _WAITING), blocks * _END)
        while _run_one(slot, False):
            pass
        while _read(slot + _DONE) < blocks:
            _pause()
        _add(slot + _IN_USE, -1)
        return
    for block in range(blocks):
        call_status(part, (x, given, out, data, work, block))


@export
def serve(board: Integers, helper: int) -> int:
    """Run others' blocks for a while, and return how many. An idle board gets one look."""
    served, looks_left = 0, 1
    while looks_left and served < _BLOCKS_BETWEEN_RETURNS:
        looks_left -= 1
        _pause()
        for number in range(helper, helper + board[0]):
            while served < _BLOCKS_BETWEEN_RETURNS and _run_one(_slot(board, number), True):
                served, looks_left = served + 1, _IDLE_LOOKS
    return served
