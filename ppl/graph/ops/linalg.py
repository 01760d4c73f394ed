"""Matrix operations. A factorisation that fails gives NaN, which a density reads as -inf."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from ppl.graph.expr import FLOAT, Expr, Shape
from ppl.graph.op import Op, shape_of
from ppl.graph.ops.elementwise import mul_zero_wins, where
from ppl.graph.ops.structure import ALL, broadcast_to, slice_, sum_, transpose
from ppl.graph.traits import AFTER_FIRST, EVERY


def swap_last(x: Any) -> Any:
    ndim = len(shape_of(x))
    return transpose(x, axes=(*range(ndim - 2), ndim - 1, ndim - 2))


def _infer_matmul(a: Expr, b: Expr) -> tuple[Shape, np.dtype]:
    if not (1 <= a.ndim <= 2 and 1 <= b.ndim <= 2 and a.shape[-1] == b.shape[0]):
        raise ValueError(
            f"Shapes do not match in `dot`: {a!r} of shape {a.shape} and {b!r} of shape {b.shape}."
        )
    return a.shape[:-1] + b.shape[1:], FLOAT


def _outer(g: Any, other: Any, g_first: bool) -> Any:
    """The outer product of a cotangent and a vector."""
    column = (*[ALL] * len(shape_of(g if g_first else other)), None)
    if not shape_of(g):
        return mul_zero_wins(g, other)
    if g_first:
        return mul_zero_wins(slice_(g, index=column), other)
    return mul_zero_wins(g, slice_(other, index=column))


def _matmul_left(g: Any, result: Any, a: Any, b: Any) -> Any:
    return _outer(g, b, True) if len(shape_of(b)) == 1 else matmul(g, swap_last(b))


def _matmul_right(g: Any, result: Any, a: Any, b: Any) -> Any:
    if len(shape_of(a)) == 1:
        return _outer(g, a, False)
    return matmul(g, a) if len(shape_of(b)) == 1 else matmul(swap_last(a), g)


def _matmul_batch(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    a, b = a.astype(FLOAT, copy=False), b.astype(FLOAT, copy=False)
    if a.strides[0] == 0 and b.ndim == 2:
        return b @ a[0].T
    if b.strides[0] == 0:
        return a @ b[0]
    product = (a[:, None] if a.ndim == 2 else a) @ (b[..., None] if b.ndim == 2 else b)
    return product.reshape(a.shape[:-1] + b.shape[2:])


# The product of two vectors or matrices.
matmul = Op(
    "matmul",
    _infer_matmul,
    lambda a, b: np.matmul(a, b, dtype=FLOAT),
    [_matmul_left, _matmul_right],
    _matmul_batch,
    is_product=True,
    keeps_finite=True,
)


def stacked_matmul(a: Any, b: Any) -> Any:
    """The product of matrices, or of stacks of them with equal leading axes."""
    stack = len(shape_of(a)) - 2
    if not stack:
        return matmul(a, b)
    lead = [ALL] * stack
    terms = slice_(a, index=(*lead, ALL, ALL, None)) * slice_(b, index=(*lead, None))
    return sum_(terms, axes=(stack + 1,))


def check_square(a: Expr) -> Shape:
    if a.ndim < 2 or a.shape[-1] != a.shape[-2]:
        raise ValueError(f"Expected a square matrix, but {a!r} has shape {a.shape}.")
    return a.shape


def _infer_solve(a: Expr, b: Expr, **attrs: Any) -> tuple[Shape, np.dtype]:
    if check_square(a)[:-1] != b.shape[:-1]:
        raise ValueError(f"Shapes do not match in `solve`: {a.shape} and {b.shape}.")
    return b.shape, FLOAT


def _or_nan(function: Callable[..., np.ndarray], *stacks: np.ndarray) -> np.ndarray:
    """`function` on stacks of matrices, with NaN for those on which it fails."""
    try:
        return function(*stacks)
    except np.linalg.LinAlgError:
        if stacks[0].ndim == 2:
            return np.full(stacks[-1].shape, np.nan)
        return np.stack([_or_nan(function, *row) for row in zip(*stacks, strict=True)])


def _cholesky(a: Any) -> np.ndarray:
    return _or_nan(np.linalg.cholesky, np.asarray(a, FLOAT))


def _cholesky_rule(g: Any, factor: Any, a: Any) -> Any:
    lower = np.tri(shape_of(a)[-1], dtype=bool)
    half_diagonal = lower - 0.5 * np.eye(len(lower))
    inner = stacked_matmul(swap_last(factor), where(lower, g, 0.0)) * half_diagonal
    left = solve_triangular(factor, inner, transposed=True)
    both = solve_triangular(factor, swap_last(left), transposed=True)
    return (both + swap_last(both)) * half_diagonal


# The lower factor, from the lower triangle alone. It and the solvers take stacks of matrices.
cholesky = Op(
    "cholesky", lambda a: (check_square(a), FLOAT), _cholesky, [_cholesky_rule], _cholesky
)


def _solve(a: Any, b: Any) -> np.ndarray:
    return _or_nan(np.linalg.solve, np.asarray(a, FLOAT), np.asarray(b, FLOAT))


def _solve_triangular(a: Any, b: Any, transposed: bool) -> np.ndarray:
    # LU leaves an upper triangle as it is, so both cases are plain back substitution.
    a = np.tril(a)
    if transposed:
        return _solve(a.swapaxes(-1, -2), b)
    return _solve(a[..., ::-1, ::-1], b[..., ::-1, :])[..., ::-1, :]


class _Solve(Op):
    def backward(
        self, positions: Sequence[int], g: Any, result: Any, *inputs: Any, **attrs: Any
    ) -> list[Any]:
        a, _ = inputs
        transposed = attrs.get("transposed")
        for_b = self(a, g, transposed=not transposed) if attrs else self(swap_last(a), g)
        if 0 not in positions:
            return [for_b]
        left, right = (result, for_b) if transposed else (for_b, result)
        for_a = -stacked_matmul(left, swap_last(right))
        if attrs:
            for_a = where(np.tri(shape_of(a)[-1], dtype=bool), for_a, 0.0)
        return [(for_a, for_b)[position] for position in positions]


# X in `a @ X = b`, for a matrix `b`. The triangular form reads the lower triangle of `a`, and
# with `transposed` solves with that triangle's transpose.
solve = _Solve(
    "solve", _infer_solve, _solve, batch=_solve, linear_in=AFTER_FIRST, backward_in=EVERY
)
solve_triangular = _Solve(
    "solve_triangular",
    _infer_solve,
    _solve_triangular,
    batch=_solve_triangular,
    linear_in=AFTER_FIRST,
    backward_in=EVERY,
)


def _log_abs_det(a: Any) -> np.ndarray:
    return np.linalg.slogdet(a).logabsdet


def _det_sign(a: Any) -> np.ndarray:
    return np.linalg.slogdet(a).sign


def _log_abs_det_rule(g: Any, result: Any, a: Any) -> Any:
    shape = shape_of(a)
    identity = broadcast_to(np.eye(shape[-1]), shape=shape)
    return mul_zero_wins(
        slice_(g, index=(*[ALL] * (len(shape) - 2), None, None)), solve(swap_last(a), identity)
    )


def _infer_determinant(a: Expr) -> tuple[Shape, np.dtype]:
    return check_square(a)[:-2], FLOAT


log_abs_det = Op("log_abs_det", _infer_determinant, _log_abs_det, [_log_abs_det_rule], _log_abs_det)
det_sign = Op("det_sign", _infer_determinant, _det_sign, batch=_det_sign, has_derivative=False)
