"""Factorisations, solves and determinants, of a matrix or of each in a stack.

Where a factorisation fails the result is NaN, and a model's log-density is then -inf. That check
costs nothing, so it is made whatever `check_finite` is.
"""

from __future__ import annotations

import math
from collections.abc import Callable
from functools import partial, reduce
from typing import Any, NamedTuple

import numpy as np

from ppl.common.choices import one_of
from ppl.graph import FLOAT, Expr, as_expr, broadcast_shapes, implements, ops
from ppl.graph.expr import TensorLike
from ppl.graph.ops.linalg import check_square
from ppl.math import reductions
from ppl.math.axes import Axes, fixed_number, positions, some_axes
from ppl.math.products import matmul, outer
from ppl.math.shapes import flatten

_KINDS = {
    **dict.fromkeys(["gen", "general", "diagonal", "tridiagonal", "banded"], "gen"),
    **dict.fromkeys(["sym", "symmetric", "her", "hermitian"], "sym"),
    **dict.fromkeys(["pos", "positive definite"], "pos"),
    "lower triangular": "lower",
    "upper triangular": "upper",
}


def as_square(a: Any) -> Expr:
    a = as_expr(a)
    check_square(a)
    return a.astype(FLOAT)


def identity_like(a: Expr) -> Expr:
    """One identity matrix, of the size of the square matrices `a`."""
    line = positions(a, -1)
    return ops.to_float(line == line[:, None])


def symmetric(a: Expr, lower: bool) -> Expr:
    """The symmetric matrices that have the `lower` triangles of `a`, or the upper ones."""
    line = positions(a, -1)
    return ops.where(line <= line[:, None] if lower else line >= line[:, None], a, ops.swap_last(a))


def cholesky(a: TensorLike, lower: bool = True, *, check_finite: bool = True) -> Expr:
    """The triangular `L` with `L @ L.T == a`, or with `lower=False` its transpose.

    Only that triangle of `a` is read.

    >>> pm.math.cholesky([[4, 2], [2, 2]]).eval()
    array([[2., 0.],
           [1., 1.]])
    """
    a = as_square(a)
    return ops.cholesky(a) if lower else ops.swap_last(ops.cholesky(ops.swap_last(a)))


def _solved(solver: Callable[[Expr, Expr], Expr], a: Expr, b: Any, b_ndim: int | None) -> Expr:
    """`solver`, which wants matrices in equal stacks, for vectors `b` and with broadcasting."""
    b = ops.astype(b, FLOAT)
    if b_ndim not in (None, 1, 2):
        raise ValueError(f"b_ndim must be 1 for vectors or 2 for matrices, not {b_ndim!r}.")
    is_vectors = (b_ndim or b.ndim) == 1
    right = b[..., None] if is_vectors else b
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
    return x[..., 0] if is_vectors else x


@implements(np.linalg.solve)
def solve(
    a: TensorLike,
    b: TensorLike,
    *,
    assume_a: str = "gen",
    lower: bool = False,
    transposed: bool = False,
    b_ndim: int | None = None,
    check_finite: bool = True,
) -> Expr:
    """The `x` with `a @ x == b`, for a vector or a matrix `b`; with `b_ndim=1`, a stack of vectors.

    If `assume_a` is "sym" or "pos" (positive definite), only the upper or `lower` triangle is read.

    >>> pm.math.solve([[2, 0], [1, 1]], [2, 3]).eval()
    array([1., 2.])
    """
    a, kind = as_square(a), _KINDS[one_of("assume_a", assume_a, tuple(_KINDS))]
    if kind == "pos":
        return cho_solve((cholesky(a, lower), lower), b, b_ndim=b_ndim)
    if kind in ("lower", "upper"):
        return solve_triangular(a, b, kind == "lower", transposed, b_ndim=b_ndim)
    a = symmetric(a, lower) if kind == "sym" else ops.swap_last(a) if transposed else a
    return _solved(ops.solve, a, b, b_ndim)


def solve_triangular(
    a: TensorLike,
    b: TensorLike,
    lower: bool = False,
    trans: bool | int | str = False,
    *,
    unit_diagonal: bool = False,
    b_ndim: int | None = None,
    check_finite: bool = True,
) -> Expr:
    """`solve` with the upper or the `lower` triangle of `a`, or with `trans` its transpose.

    >>> pm.math.solve_triangular([[2, 0], [1, 1]], [2, 3], lower=True).eval()
    array([1., 2.])
    """
    a = as_square(a) if lower else ops.swap_last(as_square(a))
    if isinstance(trans, str):
        trans = one_of("trans", trans, ("N", "T", "C")) != "N"
    if unit_diagonal:
        a = ops.where(identity_like(a), 1.0, a)
    solver = partial(ops.solve_triangular, transposed=bool(trans) == bool(lower))
    return _solved(solver, a, b, b_ndim)


def cho_solve(
    c_and_lower: tuple[TensorLike, bool],
    b: TensorLike,
    *,
    b_ndim: int | None = None,
    check_finite: bool = True,
) -> Expr:
    """`solve(a, b)`, given the Cholesky factor of `a` and whether that is the lower one.

    >>> pm.math.cho_solve(([[2, 0], [1, 1]], True), [6, 4]).eval()
    array([1., 1.])
    """
    is_pair = isinstance(c_and_lower, tuple | list) and len(c_and_lower) == 2
    if not is_pair or not isinstance(c_and_lower[1], int | np.bool_):
        raise TypeError("cho_solve takes a pair first: cho_solve((factor, is_lower), b).")
    (factor, lower), axes = c_and_lower, b_ndim or min(as_expr(b).ndim, 2)
    half = solve_triangular(factor, b, lower, not lower, b_ndim=axes or None)
    return solve_triangular(factor, half, lower, lower, b_ndim=axes)


@implements(np.linalg.inv)
def matrix_inverse(a: TensorLike) -> Expr:
    """The inverse of a square matrix.

    >>> pm.math.matrix_inverse([[2, 0], [1, 1]]).eval()
    array([[ 0.5,  0. ],
           [-0.5,  1. ]])
    """
    a = as_square(a)
    return solve(a, identity_like(a))


def logdet(a: TensorLike) -> Expr:
    """`log(abs(det(a)))`, without overflow.

    >>> pm.math.logdet([[2, 0], [1, 1]]).eval()
    array(0.69314718)
    """
    return ops.log_abs_det(as_square(a))


@implements(np.linalg.det)
def det(a: TensorLike) -> Expr:
    """The determinant.

    >>> pm.math.det([[2, 0], [1, 1]]).eval()
    array(2.)
    """
    return ops.det_sign(as_square(a)) * ops.exp(logdet(a))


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
    factors, m = [as_square(factor) for factor in factors], as_expr(m)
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


@implements(np.linalg.slogdet)
def slogdet(a: TensorLike) -> _SignAndLog:
    """The sign of the determinant, and `logdet`.

    >>> pm.math.slogdet([[0, 2], [1, 1]])[0].eval()
    array(-1.)
    """
    return _SignAndLog(ops.det_sign(as_square(a)), logdet(a))


@implements(np.linalg.matrix_power)
def matrix_power(a: TensorLike, n: int) -> Expr:
    """The product of `n` copies of a square matrix, or for a negative `n` of its inverse.

    >>> pm.math.matrix_power([[2]], 3).eval()
    array([[8.]])
    """
    a, n = as_square(a), fixed_number(n, "The exponent")
    if n <= 0:
        return matrix_power(matrix_inverse(a), -n) if n else ops.fill(a, identity_like(a))
    if n == 1:
        return a
    even = matrix_power(matmul(a, a), n // 2)
    return matmul(even, a) if n % 2 else even


implements(np.linalg.cholesky)(lambda a, upper=False: cholesky(a, lower=not upper))
