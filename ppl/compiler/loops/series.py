"""Lowering of sums over counts, and of their draws."""

from __future__ import annotations

import ctypes

from ppl.compiler.loops.lowering import Lowering, lowers
from ppl.compiler.loops.program import Address, Arguments
from ppl.compiler.loops.tensors import Tensor, contiguous, in_memory
from ppl.graph import Expr
from ppl.graph.ops.series import KERNELS, draw_series, sum_series, too_wide

_ALARM = ctypes.CFUNCTYPE(ctypes.c_int32, ctypes.c_void_p)


def _arguments(lowering: Lowering, inputs: tuple[Tensor, ...]) -> Arguments:
    rows, width = inputs[2].shape
    return [*(contiguous(lowering.program, x) for x in inputs), rows, width // 2]


@lowers(sum_series)
def _sum(lowering: Lowering, node: Expr, *inputs: Tensor) -> Tensor:
    program = lowering.program
    arguments = [*_arguments(lowering, inputs), node.attrs["moving"], node.attrs["most"]]
    result = program.memory.scratch(node.shape)
    return in_memory(program.call(KERNELS.address("sum_series"), arguments, result))


@lowers(draw_series)
def _draw(lowering: Lowering, node: Expr, *inputs: Tensor) -> Tensor:
    program, failures = lowering.program, lowering.failures
    name, most = node.attrs["name"], node.attrs["most"]

    def fail() -> None:
        raise too_wide(name, most)

    alarm = _ALARM(lambda work: failures.status_of(work, fail))
    lowering.callbacks.append(alarm)
    address = Address(ctypes.cast(alarm, ctypes.c_void_p).value or 0)
    arguments = [*_arguments(lowering, inputs), most, address]
    result = program.memory.scratch(node.shape)
    return in_memory(program.call(KERNELS.address("draw_series"), arguments, result, checked=True))
