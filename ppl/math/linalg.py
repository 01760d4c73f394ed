"""Factorisations, solves and determinants, of a matrix or of each in a stack.

Where a factorisation fails the result is NaN, and a model's log-density is then -inf.
"""

from __future__ import annotations

import math
from collections.abc import Callable
from functools import partial, reduce
from typing import Any, NamedTuple

import numpy as np

from ppl.graph import FLOAT, Expr, as_expr, broadcast_shapes, implements, ops
from ppl.graph.expr import TensorLike
from ppl.graph.ops.linalg import check_square
from ppl.math import reductions
from ppl.math.axes import Axes, fixed_number, positions, some_axes
from ppl.math.products import matmul, outer
from ppl.math.shapes import flatten


def _square(a: Any) -> Expr:
    a = as_expr(a)
    check_square(a)
    return a.astype(FLOAT)


def identity_like(a: Expr) -> Expr:
    """One identity matrix, of the size of the square matrices `a`."""
    line = positions(a, -1)
    return ops.to_float(line == line[:, None])


def cholesky(a: TensorLike, lower: bool = True) -> Expr:
    """The triangular `L` with `L @ L.T == a`, or with `lower=False` its transpose.

    Only that triangle of `a` is read.

    >>> pm.math.cholesky([[4, 2], [2, 2]]).eval()
    array([[2., 0.],
           [1., 1.]])
    """
    a = _square(a)
    return ops.cholesky(a) if lower else ops.swap_last(ops.cholesky(ops.swap_last(a)))


def _solved(solver: Callable[[Expr, Expr], Expr], a: Expr, b: Any) -> Expr:
    """`solver`, which wants matrices in equal stacks, for a vector `b` and with broadcasting."""
    b = ops.astype(b, FLOAT)
    right = b[:, None] if b.ndim == 1 else b
    try:
        fits = right.ndim > 1 and right.shape[-2] == a.shape[-1]
        broadcast_shapes(a.shape[:-2], right.shape[:-2])
    except ValueError:
        fits = False
    if not fits:
        raise ValueError(
            f"Shapes do not match in `solve`: {a!r} of shape {a.shape} and {b!r} of shape "
            f"{b.shape}."
        )
    if max(a.ndim, right.ndim) > 2:
        a, right = ops.fill(right[..., :1, :1], a), ops.fill(a[..., :1, :1], right)
    x = solver(a, right)
    return x[..., 0] if b.ndim == 1 else x


@implements(np.linalg.solve)
def solve(a: TensorLike, b: TensorLike) -> Expr:
    """The `x` with `a @ x == b`, for a vector or a matrix `b`.

    >>> pm.math.solve([[2, 0], [1, 1]], [2, 3]).eval()
    array([1., 2.])
    """
    return _solved(ops.solve, _square(a), b)


def solve_triangular(
    a: TensorLike, b: TensorLike, lower: bool = False, trans: bool = False
) -> Expr:
    """`solve` with the upper or the `lower` triangle of `a`, or with `trans` its transpose.

    >>> pm.math.solve_triangular([[2, 0], [1, 1]], [2, 3], lower=True).eval()
    array([1., 2.])
    """
    a = _square(a) if lower else ops.swap_last(_square(a))
    return _solved(partial(ops.solve_triangular, transposed=bool(trans) == bool(lower)), a, b)


@implements(np.linalg.inv)
def matrix_inverse(a: TensorLike) -> Expr:
    """The inverse of a square matrix.

    >>> pm.math.matrix_inverse([[2, 0], [1, 1]]).eval()
    array([[ 0.5,  0. ],
           [-0.5,  1. ]])
    """
    a = _square(a)
    return solve(a, identity_like(a))


def logdet(a: TensorLike) -> Expr:
    """log |det a|, without overflow.

    >>> pm.math.logdet([[2, 0], [1, 1]]).eval()
    array(0.69314718)
    """
    return ops.log_abs_det(_square(a))


@implements(np.linalg.det)
def det(a: TensorLike) -> Expr:
    """The determinant.

    >>> pm.math.det([[2, 0], [1, 1]]).eval()
    array(2.)
    """
    return ops.det_sign(_square(a)) * ops.exp(logdet(a))


@implements(np.linalg.norm)
def norm(x: TensorLike, ord: Any = None, axis: Axes = None, keepdims: bool = False) -> Expr:
    """The Euclidean or Frobenius norm, or for vectors the norm of order `ord`.

    >>> pm.math.norm([3, 4]).eval()
    array(5.)
    """
    x = ops.astype(x, FLOAT)
    vectors = len(some_axes(axis, x)) == 1
    if ord is None or ord == (2 if vectors else "fro"):
        return ops.sqrt(reductions.sum(ops.square(x), axis, keepdims))
    if not vectors or isinstance(ord, str):
        raise ValueError(
            f"The norm {ord!r} of {x!r} is not available; for matrices, only 'fro' is."
        )
    if math.isinf(ord):
        return (reductions.max if ord > 0 else reductions.min)(abs(x), axis, keepdims)
    if ord == 0:
        return ops.to_float(reductions.sum(x != 0, axis, keepdims))
    return reductions.sum(abs(x) ** ord, axis, keepdims) ** (1 / ord)


def _through_kronecker(apply: Callable[[Any, Expr], Expr], factors: Any, m: Any) -> Expr:
    """A linear map of a Kronecker product on the columns of `m`, from that of each factor."""
    factors, m = [_square(factor) for factor in factors], as_expr(m)
    columns = m[:, None] if m.ndim == 1 else m
    size = math.prod(factor.shape[0] for factor in factors)
    if columns.ndim != 2 or columns.shape[0] != size:
        raise ValueError(
            f"The Kronecker product has {size} columns, but {m!r} has shape {m.shape}."
        )
    # Each round maps the leading axis and moves it to the end.
    x = columns
    for factor in factors:
        x = apply(factor, x.reshape(factor.shape[0], -1)).T
    return x.reshape(-1, size).T


def kron_dot(factors: Any, m: TensorLike) -> Expr:
    """`kron(*factors) @ m` as a matrix, without forming the Kronecker product.

    >>> pm.math.kron_dot([[[2]], [[2, 0], [1, 1]]], [1, 1]).eval()
    array([[4.],
           [4.]])
    """
    return _through_kronecker(matmul, factors, m)


def kron_solve_lower(factors: Any, m: TensorLike) -> Expr:
    """`solve(kron(*factors), m)` as a matrix, for lower triangular factors.

    >>> pm.math.kron_solve_lower([[[2]], [[2, 0], [1, 1]]], [4, 4]).eval()
    array([[1.],
           [1.]])
    """
    return _through_kronecker(partial(solve_triangular, lower=True), factors, m)


def kron_solve_upper(factors: Any, m: TensorLike) -> Expr:
    """`solve(kron(*factors), m)` as a matrix, for upper triangular factors.

    >>> pm.math.kron_solve_upper([[[2]], [[1, 1], [0, 2]]], [4, 4]).eval()
    array([[1.],
           [1.]])
    """
    return _through_kronecker(solve_triangular, factors, m)


def flat_outer(a: TensorLike, b: TensorLike) -> Expr:
    """`outer(a, b)` as a vector.

    >>> pm.math.flat_outer([1, 2], [1, 10]).eval()
    array([ 1, 10,  2, 20])
    """
    return flatten(outer(a, b))


def kron_diag(*diagonals: Any) -> Expr:
    """The diagonal of a Kronecker product, from the diagonals of its factors.

    >>> pm.math.kron_diag([1, 2], [1, 10]).eval()
    array([ 1, 10,  2, 20])
    """
    return as_expr(reduce(flat_outer, diagonals))


class _SignAndLog(NamedTuple):
    sign: Expr
    logabsdet: Expr


@implements(np.linalg.matrix_power)
def _matrix_power(a: Any, n: int) -> Expr:
    a, n = _square(a), fixed_number(n, "The exponent")
    if n <= 0:
        return _matrix_power(matrix_inverse(a), -n) if n else ops.fill(a, identity_like(a))
    if n == 1:
        return a
    even = _matrix_power(matmul(a, a), n // 2)
    return matmul(even, a) if n % 2 else even


implements(np.linalg.cholesky)(lambda a, upper=False: cholesky(a, lower=not upper))
implements(np.linalg.slogdet)(lambda a: _SignAndLog(ops.det_sign(_square(a)), logdet(a)))
