"""Lowering of the operations that run other code: scans, branches and Python callbacks."""

from __future__ import annotations

import ctypes
from typing import Any

import numpy as np

from ppl.compiler.function import doubles_at
from ppl.compiler.loops.lowering import Lowering, lowers
from ppl.compiler.loops.memory import Buffer, View
from ppl.compiler.loops.program import Program
from ppl.compiler.loops.tensors import Tensor, contiguous, fill, in_memory, view_of, write
from ppl.graph import Expr, ops
from ppl.graph.branch import branch

# A state up to this size is read element by element, so each element's history can be contiguous.
_SMALL_STATE = 12


def _moving_row(sequence: View) -> View:
    """The row of `sequence` that belongs to the present step."""
    parent = sequence.buffer
    row = Buffer(parent.region, parent.size, sequence.offset, parent, sequence.strides[0])
    return View(row, 0, sequence.shape[1:], sequence.strides[1:])


def _inner_program(lowering: Lowering, body: Any, inputs: list[View], result: View) -> Program:
    """The body of a scan or a branch as a program of its own, which shares the outer memory."""
    inner = Lowering(Program(lowering.program.memory), lowering.failures, lowering.callbacks)
    tensors = dict(zip(body.inputs, map(in_memory, inputs), strict=True))
    write(inner.program, inner.run([body.result], tensors)[0], result)
    return inner.program


@lowers(ops.scan)
def _scan(lowering: Lowering, node: Expr, first: Tensor, *others: Tensor) -> Tensor:
    program, body, (steps, size) = lowering.program, node.attrs["body"], node.shape
    history = program.memory.scratch((steps + 1, size), (0,) if size <= _SMALL_STATE else ())
    in_turn = ((None, None, -1 if node.attrs["backwards"] else 1),)
    earlier = history.sliced(in_turn)
    later = earlier.sliced(((1, None, 1),))
    write(program, first, earlier.sliced((0,)))

    sequences = [
        contiguous(program, x) if x.constant is not None else view_of(program, x)
        for x in others[: len(body.rows)]
    ]
    fixed = [view_of(program, x) for x in others[len(body.rows) :]]
    next_state, *rows = map(_moving_row, [later, earlier, *[x.sliced(in_turn) for x in sequences]])
    inner = _inner_program(lowering, body, [*rows, *fixed], next_state)
    moving = [row.buffer for row in (next_state, *rows)]
    program.repeat(steps, inner, moving, [*sequences, *fixed], history)
    return in_memory(later.sliced(in_turn))


@lowers(branch)
def _branch(lowering: Lowering, node: Expr, condition: Tensor, *others: Tensor) -> Tensor:
    program, body = lowering.program, node.attrs["body"]
    result = program.memory.scratch(node.shape)
    fill(program, result, 0.0)
    flag, *arguments = [view_of(program, x) for x in (condition, *others)]
    inner = _inner_program(lowering, body, arguments, result)
    program.repeat(1, inner, [], [flag, *arguments], result, condition=flag)
    return in_memory(result)


@lowers(ops.callback)
def _callback(lowering: Lowering, node: Expr, *inputs: Tensor) -> Tensor:
    failures, function = lowering.failures, node.attrs["call"]
    kinds = [(x.size, x.shape, x.dtype) for x in node.inputs]

    def evaluate(*addresses: int) -> None:
        arrays = [
            doubles_at(address, size).reshape(shape).astype(dtype)
            for address, (size, shape, dtype) in zip(addresses, kinds, strict=False)
        ]
        with np.errstate(all="ignore"):
            result = function(*arrays)
        doubles_at(addresses[-1], result.size)[:] = result.ravel()

    signature = ctypes.CFUNCTYPE(ctypes.c_int32, *[ctypes.c_void_p] * (len(inputs) + 2))
    entry = signature(
        lambda work, *addresses: failures.status_of(work, lambda: evaluate(*addresses))
    )
    lowering.callbacks.append(entry)
    address = ctypes.cast(entry, ctypes.c_void_p).value or 0
    return lowering.by_routine(node, address, *inputs, checked=True)
