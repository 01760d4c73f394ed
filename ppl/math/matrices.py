"""Diagonals, triangles and blocks of matrices."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from ppl.common.memory import require_memory
from ppl.graph import Expr, as_expr, broadcast_shapes, implements, ops
from ppl.graph.expr import TensorLike
from ppl.graph.lengths import derive
from ppl.math import reductions
from ppl.math.axes import first_integers, fixed_number, positions, some_axes
from ppl.math.indexing import gather, take
from ppl.math.shapes import at_least, concatenate, flatten, zeros


def matrix(x: Any) -> Expr:
    x = as_expr(x)
    if x.ndim < 2:
        raise ValueError(f"Expected a matrix, but {x!r} has shape {x.shape}.")
    return x


def _diagonal_numbers(x: Expr) -> Expr:
    """For each element of a matrix, its column less its row."""
    return positions(x, -1) - positions(x, -2)[:, None]


def _keep(mask: Expr, x: Expr) -> Expr:
    return ops.where(mask, x, np.zeros((), x.dtype))


@implements(np.diagonal)
def diagonal(x: TensorLike, offset: int = 0, axis1: int = 0, axis2: int = 1) -> Expr:
    """The diagonal of two axes of `x`, as the last axis of the result.

    >>> pm.math.diagonal([[1, 2], [3, 4]]).eval()
    array([1, 4])
    """
    x, offset = matrix(x), fixed_number(offset, "`offset`")
    axes = some_axes((axis1, axis2), x)
    if offset:
        x = ops.slice_axis(x, axes[offset > 0], abs(offset), None)
    line = first_integers(derive(min, *[x.shape[axis] for axis in axes]))
    return gather(x, dict.fromkeys(axes, line), x.ndim - 2)


@implements(np.linalg.diagonal)
def extract_diag(x: TensorLike, offset: int = 0) -> Expr:
    """The diagonal of a matrix, or of each in a stack.

    >>> pm.math.extract_diag([[1, 2], [3, 4]]).eval()
    array([1, 4])
    """
    return diagonal(x, offset, -2, -1)


@implements(np.trace)
def trace(x: TensorLike, offset: int = 0, axis1: int = 0, axis2: int = 1) -> Expr:
    """The sum of the diagonal.

    >>> pm.math.trace([[1, 2], [3, 4]]).eval()
    array(5)
    """
    return reductions.sum(diagonal(x, offset, axis1, axis2), -1)


@implements(np.diag)
def diag(x: TensorLike, k: int = 0) -> Expr:
    """A matrix with the vector `x` on diagonal `k`, or that diagonal of the matrix `x`.

    >>> pm.math.diag([1, 2]).eval()
    array([[1, 0],
           [0, 2]])
    """
    x, k = as_expr(x), fixed_number(k, "`k`")
    if x.ndim == 2:
        return diagonal(x, k)
    if x.ndim != 1:
        raise ValueError(f"`diag` takes a vector or a matrix, but {x!r} has shape {x.shape}.")
    if k:
        x = concatenate([x, np.zeros(abs(k), x.dtype)])
    line = positions(x, 0)
    return _keep(line - line[:, None] == k, x[:, None] if k > 0 else x)


def batched_diag(x: TensorLike) -> Expr:
    """Diagonal matrices from the rows of a matrix, or the diagonals of a stack of matrices.

    >>> pm.math.batched_diag([[1, 2]]).eval()
    array([[[1, 0],
            [0, 2]]])
    """
    x = matrix(x)
    if x.ndim > 2:
        return extract_diag(x)
    line = positions(x, 1)
    return _keep(line == line[:, None], x[:, None, :])


def fill_diagonal(x: TensorLike, value: Any) -> Expr:
    """A copy of the matrix `x` with `value` on its diagonal.

    >>> pm.math.fill_diagonal([[1, 2], [3, 4]], 0).eval()
    array([[0, 2],
           [3, 0]])
    """
    x = matrix(x)
    return ops.where(_diagonal_numbers(x) == 0, value, x)


@implements(np.tril)
def tril(x: TensorLike, k: int = 0) -> Expr:
    """`x` with zeros above diagonal `k`.

    >>> pm.math.tril([[1, 2], [3, 4]]).eval()
    array([[1, 0],
           [3, 4]])
    """
    x = matrix(x)
    return _keep(_diagonal_numbers(x) <= k, x)


@implements(np.triu)
def triu(x: TensorLike, k: int = 0) -> Expr:
    """`x` with zeros below diagonal `k`.

    >>> pm.math.triu([[1, 2], [3, 4]]).eval()
    array([[1, 2],
           [0, 4]])
    """
    x = matrix(x)
    return _keep(_diagonal_numbers(x) >= k, x)


def expand_packed_triangular(
    n: int, packed: TensorLike, lower: bool = True, diagonal_only: bool = False
) -> Expr:
    """The `n` by `n` triangle whose rows lie end to end in `packed`.

    Leading axes of `packed` give a stack of triangles.

    >>> pm.math.expand_packed_triangular(2, [1, 2, 3]).eval()
    array([[1, 0],
           [2, 3]])
    """
    n, packed = fixed_number(n, "`n`"), as_expr(packed)
    size = n * (n + 1) // 2
    if packed.shape[-1:] != (size,):
        raise ValueError(
            f"A packed {n} by {n} triangle has {size} elements, but {packed!r} has shape "
            f"{packed.shape}."
        )
    inside = np.tri(n, dtype=bool) if lower else np.tri(n, dtype=bool).T
    places = np.zeros((n, n), np.int64)
    places[inside] = np.arange(size)
    if diagonal_only:
        return take(packed, places.diagonal(), -1)
    return _keep(as_expr(inside), take(packed, places, -1))


def block_diag(*matrices: TensorLike) -> Expr:
    """The matrices along one diagonal, with zeros elsewhere. Stacks of them are broadcast.

    >>> pm.math.block_diag([[1, 2]], [[3]]).eval()
    array([[1, 2, 0],
           [0, 0, 3]])
    """
    blocks = [at_least(x, 2) for x in matrices]
    if not blocks:
        raise ValueError("`block_diag` needs at least one matrix.")
    if any(x.ndim > 2 for x in blocks):
        stack = zeros((*broadcast_shapes(*[x.shape[:-2] for x in blocks]), 1, 1))
        blocks = [ops.fill(stack, x) for x in blocks]
    rows, before, width = [], 0, sum(x.shape[-1] for x in blocks)
    for x in blocks:
        margins = before, width - before - x.shape[-1]
        left, right = (zeros((*x.shape[:-1], n), x.dtype) for n in margins)
        rows.append(concatenate([left, x, right], axis=-1))
        before += x.shape[-1]
    return concatenate(rows, axis=-2)


def block_diagonal(matrices: Sequence[Any]) -> Expr:
    """`block_diag` of a list of matrices.

    >>> pm.math.block_diagonal([[[1, 2]], [[3]]]).eval()
    array([[1, 2, 0],
           [0, 0, 3]])
    """
    return block_diag(*matrices)


def cartesian(*arrays: Any) -> np.ndarray:
    """A NumPy matrix with a row for each way to choose one element, or row, of each array.

    >>> pm.math.cartesian([1, 2], [5])
    array([[1, 5],
           [2, 5]])
    """
    tables = [np.reshape(x, (len(x), -1)) for x in map(np.atleast_1d, arrays)]
    rows = math.prod(len(table) for table in tables)
    columns = len(tables) + 2 * sum(table.shape[1] for table in tables)
    require_memory(8 * rows * columns, f"A grid of {rows:,} rows", "Use fewer points on each axis.")
    choices = np.indices([len(table) for table in tables]).reshape(len(tables), -1)
    return np.hstack([table[taken] for table, taken in zip(tables, choices, strict=True)])


implements(np.diagflat)(lambda x, k=0: diag(flatten(x), k))
implements(np.linalg.trace)(lambda x, offset=0: trace(x, offset, -2, -1))
implements(np.matrix_transpose, np.linalg.matrix_transpose)(lambda x: ops.swap_last(matrix(x)))
