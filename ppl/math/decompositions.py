"""Eigenvalues, singular values, QR and the exponential, of a matrix or of each in a stack."""

from __future__ import annotations

import operator
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from ppl.common.choices import one_of
from ppl.graph import FLOAT, Expr, escaped, implements, ops
from ppl.graph.expr import TensorLike
from ppl.graph.lengths import derive
from ppl.graph.ops import decompositions as core
from ppl.math import reductions
from ppl.math.axes import positions
from ppl.math.linalg import as_square, cholesky, identity_like, solve, solve_triangular, symmetric
from ppl.math.matrices import matrix
from ppl.math.products import matmul
from ppl.math.shapes import concatenate, eye, zeros

_LARGEST_LYAPUNOV = 50  # its time grows as the sixth power of the rows


class _Eigh(NamedTuple):
    eigenvalues: Expr
    eigenvectors: Expr


class _SVD(NamedTuple):
    U: Expr
    S: Expr
    Vh: Expr


class _QR(NamedTuple):
    Q: Expr
    R: Expr


def _signs(rows: Expr) -> Expr:
    """The sign that makes each row point along one fixed direction, as a column.

    LAPACK's own signs jump about as the matrix changes. The direction has no symmetry, so that the
    eigenvectors of a patterned matrix are not orthogonal to it.
    """
    direction = 1.0 / (positions(rows, -1) + np.pi / 4)
    return ops.where(reductions.sum(rows * direction, -1, keepdims=True) < 0, -1.0, 1.0)


def eigh(
    a: TensorLike,
    b: TensorLike | None = None,
    lower: bool = True,
    UPLO: str | None = None,
    driver: str = "evd",
) -> _Eigh:
    """The ascending eigenvalues `w` of a symmetric matrix, and its eigenvectors as columns `v`.

    With a positive definite `b`, they solve `a @ v == b @ v * w`. Only the `lower` triangles are
    read, or the upper ones. Every `driver` gives the same result.

    >>> pm.math.eigh([[2, 1], [1, 2]])[0].eval()
    array([1., 3.])
    """
    if isinstance(b, str):  # NumPy's and Theano's second argument
        b, UPLO = None, b
    one_of("driver", driver, ("evr", "evd"))
    lower = lower if UPLO is None else one_of("UPLO", UPLO, ("L", "U")) == "L"
    a = symmetric(as_square(a), lower)
    if b is not None:
        factor = cholesky(symmetric(as_square(b), lower))
        half = ops.swap_last(solve_triangular(factor, a, lower=True))
        values, vectors = eigh(solve_triangular(factor, half, lower=True))
        return _Eigh(values, solve_triangular(factor, vectors, lower=True, trans=True))
    values, rows, _ = core.unpacked(core.eigh(a))
    return _Eigh(core.parted(values), ops.swap_last(rows * _signs(rows)))


def eigvalsh(a: TensorLike, b: TensorLike | None = None, lower: bool = True) -> Expr:
    """The eigenvalues of `eigh`.

    >>> pm.math.eigvalsh([[2, 1], [1, 2]]).eval()
    array([1., 3.])
    """
    return eigh(a, b, lower).eigenvalues


def _sides(compare: Callable[[int, int], bool], a: Expr) -> bool:
    """How its rows compare with its columns. That decides what is built, so data must keep it."""
    return bool(escaped(derive(compare, *a.shape[-2:]), "a factorisation, as tall, square or wide"))


def _completed(a: Expr) -> Expr:
    """The columns that complete the thin Q of a tall `a`, as LAPACK's reflections give them."""
    (m, n), (reflected, _, q) = a.shape[-2:], core.unpacked(core.qr(a))
    q = q * ops.where(reflected[..., None, :] > 0, 1.0, -1.0)
    moved = eye(m, n) - q
    rest = solve(ops.swap_last(moved[..., :n, :]), ops.swap_last(q[..., n:, :]))
    return eye(m, m - n, -n) + matmul(moved, rest)


@implements(np.linalg.svd)
def svd(a: TensorLike, full_matrices: bool = True, compute_uv: bool = True) -> Any:
    """`U, s, Vh` with `a == U * s @ Vh` and `s` descending, or without `compute_uv` only `s`.

    With `full_matrices`, `U` and `Vh` are square: they gain columns or rows that no `s` meets.

    >>> pm.math.svd([[3, 0], [0, -4]], compute_uv=False).eval()
    array([4., 3.])
    """
    a = matrix(a).astype(FLOAT)
    is_wide = _sides(operator.lt, a)
    values, vh, u = core.unpacked(core.svd(ops.swap_last(a) if is_wide else a))
    values, signs = core.parted(values), _signs(vh)
    if not compute_uv:
        return values
    u, vh = u * ops.swap_last(signs), vh * signs
    if full_matrices and _sides(operator.ne, a):
        u = concatenate([u, _completed(u)], axis=-1)
    return _SVD(ops.swap_last(vh), values, ops.swap_last(u)) if is_wide else _SVD(u, values, vh)


def qr(a: TensorLike, mode: str = "full") -> Any:
    """`Q, R` with `a == Q @ R`, for orthonormal columns `Q` and an upper triangle `R`.

    `Q` is square in the mode "full" or "complete", and has at most the columns of `a` in
    "economic" or "reduced". The mode "r" gives the full `R` alone.

    >>> pm.math.qr([[3, 1], [4, 3]], mode="r").eval()
    array([[-5., -3.],
           [ 0.,  1.]])
    """
    one_of("mode", mode, ("full", "complete", "economic", "reduced", "r"))
    a = matrix(a).astype(FLOAT)
    (*stack, m, n), is_wide = a.shape, _sides(operator.lt, a)
    _, r, q = core.unpacked(core.qr(a[..., :m] if is_wide else a))
    if is_wide:
        r = concatenate([r, matmul(ops.swap_last(q), a[..., m:])], axis=-1)
    elif mode not in ("economic", "reduced") and _sides(operator.ne, a):
        r = concatenate([r, zeros((*stack, m - n, n))], axis=-2)
        q = q if mode == "r" else concatenate([q, _completed(a)], axis=-1)
    return r if mode == "r" else _QR(q, r)


@implements(np.linalg.qr)
def numpy_qr(a: TensorLike, mode: str = "reduced") -> Any:
    """`qr` with NumPy's and Theano's modes, in which `R` is thin unless it is "complete"."""
    return qr(a, "reduced").R if mode == "r" else qr(a, mode)


def expm(a: TensorLike) -> Expr:
    """The matrix exponential: `expm(A * t) @ x` solves `dx/dt = A @ x`.

    >>> pm.math.expm([[0, 2], [0, 0]]).eval()
    array([[1., 2.],
           [0., 1.]])
    """
    return core.expm(as_square(a))


def pinv(x: TensorLike, hermitian: bool = False) -> Expr:
    """The pseudo-inverse. Singular values within rounding of 0 count as 0.

    >>> pm.math.pinv([[2, 0], [0, 0]]).eval()
    array([[0.5, 0. ],
           [0. , 0. ]])
    """
    x = symmetric(as_square(x), True) if hermitian else matrix(x)
    u, s, vh = svd(x, full_matrices=False)
    inverse = ops.where(s <= 1e-15 * derive(max, *x.shape[-2:]) * s[..., :1], 0.0, 1.0 / s)
    return matmul(ops.swap_last(vh) * inverse[..., None, :], ops.swap_last(u))


def _pairs(a: Expr, b: Expr) -> Expr:
    """The Kronecker product of each pair of matrices."""
    if a.shape[-1] > _LARGEST_LYAPUNOV:
        raise ValueError(
            f"A Lyapunov equation may have up to {_LARGEST_LYAPUNOV} rows, but this one has "
            f"{a.shape[-1]}. For a stable system, iterate it with pm.scan."
        )
    n, product = a.shape[-1], a[..., :, None, :, None] * b[..., None, :, None, :]
    return product.reshape((*product.shape[:-4], n * n, n * n))


def _solve_for_matrix(system: Expr, q: Expr) -> Expr:
    flat = solve(system, q.reshape((*q.shape[:-2], -1, 1)))
    return flat.reshape((*flat.shape[:-2], *q.shape[-2:]))


def solve_discrete_lyapunov(A: TensorLike, Q: TensorLike, method: str = "direct") -> Expr:
    """The `X` with `A @ X @ A.T + Q == X`: the stationary covariance of a vector autoregression.

    Either `method` solves for all elements at once, so `A` may have up to 50 rows.

    >>> pm.math.solve_discrete_lyapunov([[0.5]], [[3]]).eval()
    array([[4.]])
    """
    one_of("method", method, ("direct", "bilinear"))
    both = _pairs(as_square(A), as_square(A))
    return _solve_for_matrix(identity_like(both) - both, as_square(Q))


def solve_continuous_lyapunov(A: TensorLike, Q: TensorLike) -> Expr:
    """The `X` with `A @ X + X @ A.T == Q`, for matrices of up to 50 rows.

    >>> pm.math.solve_continuous_lyapunov([[0.5]], [[3]]).eval()
    array([[3.]])
    """
    a, one = as_square(A), identity_like(as_square(A))
    return _solve_for_matrix(_pairs(a, one) + _pairs(one, a), as_square(Q))


implements(np.linalg.eigh)(lambda a, UPLO="L": eigh(a, UPLO=UPLO))
implements(np.linalg.eigvalsh)(lambda a, UPLO="L": eigh(a, UPLO=UPLO).eigenvalues)
implements(np.linalg.svdvals)(lambda x: svd(x, compute_uv=False))
implements(np.linalg.pinv)(pinv)
