"""Lowering of decompositions, the matrix exponential, sliding sums and searches: a routine each."""

from __future__ import annotations

import math

import numpy as np

from ppl.compiler.loops.lowering import Lowering, lowers
from ppl.compiler.loops.program import Address
from ppl.compiler.loops.tensors import Tensor, contiguous
from ppl.compiler.routines import scipy_linalg
from ppl.graph import Expr
from ppl.graph.ops.decompositions import eigh, expm, expm_slope, parted, qr, svd
from ppl.graph.ops.sequences import correlate, searchsorted
from ppl.native import Library

_DECOMPOSITIONS = Library("ppl.compiler.kernels.decompositions")
_SEQUENCES = Library("ppl.compiler.kernels.sequences")
_LAPACK = {eigh: ["dsyevd"], svd: ["dgesdd"], qr: ["dgeqrf", "dorgqr"]}
_BLAS_SIDE = 16


@lowers(parted)
def _parted(lowering: Lowering, node: Expr, values: Tensor) -> Tensor:
    return values


@lowers(*_LAPACK)
def _decomposition(lowering: Lowering, node: Expr, a: Tensor) -> Tensor:
    *stack, m, n = a.shape
    size = 7 * n * n + 64 * n + m + 1  # the most that any of them needs, with room for blocks
    spare = lowering.program.memory.scratch((size + m * n + 4 * n + 2,))
    lapack = [Address(scipy_linalg("lapack", name)) for name in _LAPACK[node.op]]
    sides, routine = [n] if node.op is eigh else [m, n], _DECOMPOSITIONS.address(node.op.name)
    return lowering.by_routine(node, routine, a, math.prod(stack), *sides, *lapack, size, spare)


def _expm_needs(n: int) -> tuple[int, int]:
    """The address of BLAS's product, or 0, and the doubles of spare room."""
    return scipy_linalg("blas", "dgemm") if n >= _BLAS_SIDE else 0, 13 * n * n + n


@lowers(expm, expm_slope)
def _expm(lowering: Lowering, node: Expr, *inputs: Tensor) -> Tensor:
    program, (*stack, n, _) = lowering.program, node.shape
    views, (dgemm, size) = [contiguous(program, x) for x in inputs], _expm_needs(n)
    sizes, spare = (math.prod(stack), n, len(inputs)), program.memory.scratch((size,))
    routine = _DECOMPOSITIONS.address("expm")
    return lowering.by_routine(node, routine, views[0], views[-1], *sizes, Address(dgemm), spare)


def _expm_batch(a: np.ndarray) -> np.ndarray:
    """For predictions, which may need millions: SciPy takes a call for each matrix."""
    a, n = np.ascontiguousarray(a, float), int(a.shape[-1])
    out, (dgemm, size) = np.empty_like(a), _expm_needs(n)
    if a.size:
        _DECOMPOSITIONS.function("expm")(a, a, a.size // n**2, n, 1, dgemm, np.empty(size), out)
    return out


expm.batch = _expm_batch


@lowers(correlate, searchsorted)
def _of_pairs(lowering: Lowering, node: Expr, a: Tensor, b: Tensor) -> Tensor:
    rows = math.prod(a.shape[:-1])
    sizes = rows, a.shape[-1], math.prod(b.shape) // rows
    routine = _SEQUENCES.address(node.op.name)
    return lowering.by_routine(node, routine, a, b, *sizes, *map(int, node.attrs.values()))
