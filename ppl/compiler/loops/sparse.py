"""Lowering of the sparse Cholesky factorisation and its solves: one routine each."""

from __future__ import annotations

from ppl.compiler.loops.lowering import Lowering, lowers
from ppl.compiler.loops.program import Address
from ppl.compiler.loops.tensors import Tensor
from ppl.graph import Expr
from ppl.graph.ops.sparse import SPARSE, sparse_cholesky, sparse_cholesky_adjoint, sparse_solve


@lowers(sparse_cholesky, sparse_cholesky_adjoint, sparse_solve)
def _by_routine(lowering: Lowering, node: Expr, *inputs: Tensor) -> Tensor:
    memory, pattern = lowering.program.memory, node.attrs["pattern"]
    lowering.callbacks.append(pattern)  # the code points into it
    is_solve = node.op is sparse_solve
    last = int(node.attrs["transposed"]) if is_solve else memory.scratch((pattern.size,))
    routine = SPARSE.address(node.op.name.removeprefix("sparse_"))
    return lowering.by_routine(node, routine, *inputs, Address(pattern.struct.address), last)
