"""Lowering of sums over counts, and of their draws."""

from __future__ import annotations

import ctypes

from ppl.compiler.loops.lowering import Lowering, lowers
from ppl.compiler.loops.program import Address
from ppl.compiler.loops.tensors import Tensor
from ppl.graph import Expr
from ppl.graph.ops.series import KERNELS, draw_series, sum_series, too_wide

_ALARM = ctypes.CFUNCTYPE(ctypes.c_int32, ctypes.c_void_p)


def _with_sizes(inputs: tuple[Tensor, ...]) -> list[Tensor | int]:
    rows, width = inputs[2].shape
    return [*inputs, rows, width // 2]


@lowers(sum_series)
def _sum(lowering: Lowering, node: Expr, *inputs: Tensor) -> Tensor:
    arguments = *_with_sizes(inputs), node.attrs["moving"], node.attrs["most"]
    return lowering.by_routine(node, KERNELS.address("sum_series"), *arguments)


@lowers(draw_series)
def _draw(lowering: Lowering, node: Expr, *inputs: Tensor) -> Tensor:
    failures, name, most = lowering.failures, node.attrs["name"], node.attrs["most"]

    def fail() -> None:
        raise too_wide(name, most)

    alarm = _ALARM(lambda work: failures.status_of(work, fail))
    lowering.callbacks.append(alarm)
    address = Address(ctypes.cast(alarm, ctypes.c_void_p).value or 0)
    routine = KERNELS.address("draw_series")
    return lowering.by_routine(node, routine, *_with_sizes(inputs), most, address, checked=True)
