"""Lowering of linear algebra: fused where it is thin, routines where small, BLAS where large."""

from __future__ import annotations

import math
import operator

from ppl.compiler.loops.arrays import cells_of, reduced, reshaped, transposed
from ppl.compiler.loops.blocks import block_count
from ppl.compiler.loops.lowering import Lowering, lowers
from ppl.compiler.loops.program import Address, Arguments, Program
from ppl.compiler.loops.tensors import (
    SHORT,
    Tensor,
    contiguous,
    from_values,
    in_memory,
    long_axes,
    values_of,
)
from ppl.compiler.routines import MATRICES, scipy_linalg
from ppl.graph import Expr, ops

# Multiplications in one matrix operation from which BLAS repays its import and its call.
_BLAS_WORK = 32**3


def _is_thin(rows: int, columns: int) -> bool:
    """Whether a column for each value pays: one pass over the rows then serves the gradient too."""
    return rows > SHORT and columns <= (32 if rows >= 1000 else 8 if rows >= 64 else SHORT)


def _external(library: str, name: str, work: int) -> Address:
    return Address(scipy_linalg(library, name) if work >= _BLAS_WORK else 0)


def _product_summed(
    program: Program, a: Tensor, b: Tensor, axis: int, long: tuple[int, ...] | None = None
) -> Tensor:
    shape = tuple(map(max, a.shape, b.shape))
    long = long_axes(shape) if long is None else long
    products = map(operator.mul, *[values_of(program, x, shape, long) for x in (a, b)])
    return reduced(program, "add", from_values(list(products), shape, long), (axis,))


def _matrix_vector(program: Program, matrix: Tensor, vector: Tensor, axis: int) -> Tensor:
    """The sum over `matrix`'s `axis` of its product with `vector`."""
    rows, columns = matrix.shape
    if min(rows, columns) <= SHORT or _is_thin(rows, columns) or _is_thin(columns, rows):
        long = (0,) if _is_thin(rows, columns) else (1,) if _is_thin(columns, rows) else None
        vector = reshaped(program, vector, (1, columns) if axis else (rows, 1))
        return _product_summed(program, matrix, vector, axis, long)
    # Both directions read one copy of the matrix, whose contiguous axis is the longer if we choose.
    view = matrix.view
    flip = view.transposed((1, 0)).is_contiguous if view else rows > columns
    if flip:
        matrix.flipped = matrix.flipped or transposed(program, matrix, (1, 0))
        matrix, axis = matrix.flipped, 1 - axis
    arguments: Arguments = [contiguous(program, matrix), contiguous(program, vector), *matrix.shape]
    result = program.memory.scratch((matrix.shape[1 - axis],))
    routine = MATRICES.address("dot_rows" if axis else "combine_rows")
    # A block is a part of the result: groups of four rows, or a stretch of the columns.
    blocks = min(block_count(max(rows, columns)), -(-result.shape[0] // 4))
    return in_memory(program.call(routine, arguments, result, blocks=blocks))


@lowers(ops.matmul)
def _matmul(lowering: Lowering, node: Expr, a: Tensor, b: Tensor) -> Tensor:
    program, inner = lowering.program, b.shape[0]
    if inner == 0:
        return reduced(program, "add", Tensor((*node.shape, 0)), (node.ndim,))
    if node.ndim == 0:
        return _product_summed(program, a, b, 0)
    if node.ndim == 1:
        return _matrix_vector(program, *((a, b, 1) if len(b.shape) == 1 else (b, a, 0)))
    rows, columns = node.shape
    if sorted([rows, inner, columns])[1] <= SHORT or min(rows, inner, columns) == 1:
        a, b = reshaped(program, a, (rows, inner, 1)), reshaped(program, b, (1, inner, columns))
        return _product_summed(program, a, b, 1)
    blas = _external("blas", "dgemm", rows * inner * columns)
    return lowering.by_routine(node, MATRICES.address("matmul"), a, b, rows, inner, columns, blas)


def _stack(a: Tensor) -> tuple[int, int]:
    """How many square matrices `a` holds, and their side."""
    return math.prod(a.shape[:-2]), a.shape[-1]


@lowers(ops.cholesky)
def _cholesky(lowering: Lowering, node: Expr, a: Tensor) -> Tensor:
    count, n = _stack(a)
    lapack = _external("lapack", "dpotrf", n**3 // 3)
    return lowering.by_routine(node, MATRICES.address("cholesky"), a, count, n, lapack)


def _substitute(program: Program, a: Tensor, b: Tensor, backwards: bool) -> Tensor:
    """A small triangular solve, spelt out, so that it fuses with the work on `b`'s columns."""
    n, long = a.shape[0], (1,) if b.shape[1] > SHORT else ()
    lower, x = cells_of(program, a, ()), cells_of(program, b, long).copy()
    for i in reversed(range(n)) if backwards else range(n):
        for j in range(i + 1, n) if backwards else range(i):
            x[i] = [
                p - q * (lower[j, i] if backwards else lower[i, j])
                for p, q in zip(x[i], x[j], strict=True)
            ]
        inverse = lower[i, i].select(1.0 / lower[i, i], math.nan)
        x[i] = [p * inverse for p in x[i]]
    return Tensor(b.shape, x, long)


@lowers(ops.solve_triangular)
def _solve_triangular(lowering: Lowering, node: Expr, a: Tensor, b: Tensor) -> Tensor:
    program, (count, n), columns = lowering.program, _stack(a), b.shape[-1]
    backwards = node.attrs["transposed"]
    if len(a.shape) == 2 and n <= SHORT:
        return _substitute(program, a, b, backwards)
    blas = _external("blas", "dtrsm", n * n * columns if min(n, columns) > 8 else 0)
    routine = MATRICES.address("solve_triangular")
    return lowering.by_routine(node, routine, a, b, count, n, columns, int(backwards), blas)


@lowers(ops.solve)
def _solve(lowering: Lowering, node: Expr, a: Tensor, b: Tensor) -> Tensor:
    program, (count, n), columns = lowering.program, _stack(a), b.shape[-1]
    work = n**3 // 3 + n * n * columns if n > 16 else 0
    external = _external("lapack", "dgetrf", work), _external("blas", "dtrsm", work)
    routine, spare = MATRICES.address("solve"), program.memory.scratch((n * n + n,))
    return lowering.by_routine(node, routine, a, b, count, n, columns, *external, spare)


@lowers(ops.log_abs_det, ops.det_sign)
def _determinant(lowering: Lowering, node: Expr, a: Tensor) -> Tensor:
    program, (count, n) = lowering.program, _stack(a)
    lapack, spare = _external("lapack", "dgetrf", n**3 // 3), program.memory.scratch((n * n + n,))
    routine, is_sign = MATRICES.address("determinant"), node.op is ops.det_sign
    return lowering.by_routine(node, routine, a, count, n, int(is_sign), lapack, spare)
