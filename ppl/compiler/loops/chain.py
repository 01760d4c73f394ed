"""Lowering of the forward algorithm and its backward draw: one routine each."""

from __future__ import annotations

from ppl.compiler.loops.lowering import Lowering, lowers
from ppl.compiler.loops.tensors import Tensor
from ppl.graph import Expr
from ppl.graph.ops.chain import CHAIN, chain_draw, chain_log_total


@lowers(chain_log_total, chain_draw)
def _by_routine(lowering: Lowering, node: Expr, *inputs: Tensor) -> Tensor:
    memory, steps = lowering.program.memory, node.attrs["steps"]
    table, work = memory.constant(steps.table, indices=True), memory.scratch((steps.work_size,))
    routine = CHAIN.address(node.op.name.removeprefix("chain_"))
    return lowering.by_routine(node, routine, *inputs, table, work)
