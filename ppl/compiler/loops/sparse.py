"""Lowering of the sparse Cholesky factorisation and its solves: one routine each."""

from __future__ import annotations

from ppl.compiler.loops.lowering import Lowering, lowers
from ppl.compiler.loops.program import Address, Arguments
from ppl.compiler.loops.tensors import Tensor, contiguous, in_memory
from ppl.graph import Expr
from ppl.graph.ops.sparse import SPARSE, sparse_cholesky, sparse_cholesky_adjoint, sparse_solve


@lowers(sparse_cholesky, sparse_cholesky_adjoint, sparse_solve)
def _by_routine(lowering: Lowering, node: Expr, *inputs: Tensor) -> Tensor:
    program, pattern = lowering.program, node.attrs["pattern"]
    lowering.callbacks.append(pattern)  # the code points into it
    is_solve = node.op is sparse_solve
    arguments: Arguments = [
        *(contiguous(program, x) for x in inputs),
        Address(pattern.struct.address),
        int(node.attrs["transposed"]) if is_solve else program.memory.scratch((pattern.size,)),
    ]
    routine = SPARSE.address(node.op.name.removeprefix("sparse_"))
    return in_memory(program.call(routine, arguments, program.memory.scratch(node.shape)))
