"""Eigenvalues, singular values, QR and the exponential, of each matrix in a stack.

An operation has one result, so the factors are packed one below the other. A matrix that is not
finite gives NaN, and never reaches LAPACK, which may not return from it.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from autograd.tracer import getval

from ppl.graph.expr import FLOAT, Expr, Shape
from ppl.graph.op import Op, shape_of
from ppl.graph.ops.elementwise import abs_, add, greater, less_equal, mul_zero_wins, where
from ppl.graph.ops.linalg import solve_triangular, stacked_matmul, swap_last
from ppl.graph.ops.structure import (
    ALL,
    concatenate,
    max_,
    restore_axes,
    slice_,
    slice_axis,
    sum_,
    unslice,
)
from ppl.graph.traits import AFTER_FIRST, EVERY

# Relative to an eigenvalue: the distance within which another repeats it, and the step that parts
# them. Relative to the largest: the gap below which rounding has chosen the eigenvectors.
_TIE, _STEP, _NOISE = 1e-9, 1e-8, 1e-15


def _where_finite(function: Callable[..., np.ndarray]) -> Callable[..., np.ndarray]:
    def compute(*stacks: Any) -> np.ndarray:
        arrays = [np.asarray(x, FLOAT) for x in stacks]
        ok = np.all([np.isfinite(x).all((-2, -1), keepdims=True) for x in arrays], axis=0)
        return np.where(ok, function(*[np.where(ok, x, 0.0) for x in arrays]), np.nan)

    return compute


def _of_stacks(
    name: str, rows: Callable[[int, int], int], function: Callable[..., np.ndarray], rule: Any
) -> Op:
    """An operation on matrices whose result has as many columns, and `rows(rows, columns)` rows."""

    def infer(a: Expr) -> tuple[Shape, np.dtype]:
        *stack, m, n = a.shape
        if m < n:
            raise ValueError(f"`{name}` needs as many rows as columns, but {a!r} has {a.shape}.")
        return (*stack, rows(m, n), n), FLOAT

    return Op(name, infer, _where_finite(function), [rule], batch_attrs=dict)


def _rows(x: Any, start: int | None, stop: int | None) -> Any:
    return slice_axis(x, len(shape_of(x)) - 2, start, stop)


def unpacked(packed: Any) -> tuple[Any, Any, Any]:
    """The first row, the square below it, and the rest."""
    *stack, _, n = shape_of(packed)
    first = slice_(packed, index=(*[ALL] * len(stack), 0))
    return first, _rows(packed, 1, n + 1), _rows(packed, n + 1, None)


def _as_row(vector: Any) -> Any:
    return restore_axes(vector, (len(shape_of(vector)) - 1,))


def _largest(values: Any) -> Any:
    last = (len(shape_of(values)) - 1,)
    return restore_axes(max_(abs_(values), axes=last), last)


def _part(values: Any) -> Any:
    """Repeated values, moved slightly apart."""
    *stack, n = shape_of(values)
    fixed = getval(values)
    row = _as_row(fixed)
    is_tie = less_equal(abs_(row - swap_last(row)), _TIE * abs_(row))
    earlier = sum_(where(np.tri(n, k=-1, dtype=bool), is_tie, False), axes=(len(stack) + 1,))
    return add(values, _STEP * earlier * where(greater(_largest(fixed), 0.0), abs_(fixed), 1.0))


class _Parted(Op):
    def _trace(self, inputs: tuple[Any, ...], attrs: dict[str, Any]) -> Any:
        return _part(*inputs)


# Eigenvalues or singular values as they are, but parted while a gradient is taken. The slope of
# `V f(w) V.T` needs (f(a) - f(b)) / (a - b), which nothing can recover once `a` equals `b`.
parted = _Parted(
    "parted",
    lambda values: (values.shape, FLOAT),
    lambda values: values,
    [lambda g, result, values: g],
    batch_attrs=dict,
)


def _divided(g: Any, divisor: Any, values: Any) -> Any:
    """`g / divisor`, but 0 where the divisor is lost in the rounding of `values`."""
    is_clear = greater(abs_(divisor), _NOISE * _as_row(_largest(values)))
    return mul_zero_wins(g, where(is_clear, 1.0 / divisor, 0.0))


def _skew(x: Any) -> Any:
    return 0.5 * (x - swap_last(x))


def _diagonal(vector: Any) -> Any:
    return where(np.eye(shape_of(vector)[-1], dtype=bool), _as_row(vector), 0.0)


def _eigh(a: np.ndarray) -> np.ndarray:
    values, vectors = np.linalg.eigh(a)
    return np.concatenate([values[..., None, :], vectors.mT], axis=-2)


def _eigh_rule(g: Any, result: Any, a: Any) -> Any:
    (values, rows, _), (g_values, g_rows, _) = unpacked(result), unpacked(g)
    w = _as_row(_part(values))
    turn = _skew(stacked_matmul(rows, swap_last(g_rows)))
    inner = _diagonal(g_values) + _divided(turn, w - swap_last(w), values)
    return stacked_matmul(swap_last(rows), stacked_matmul(inner, rows))


# Of a symmetric matrix: the eigenvalues in ascending order, and the eigenvectors as rows.
eigh = _of_stacks("eigh", lambda m, n: 1 + n, _eigh, _eigh_rule)


def _svd(a: np.ndarray) -> np.ndarray:
    v, values, ut = np.linalg.svd(a.mT, full_matrices=False)  # as LAPACK sees compiled code's
    return np.concatenate([values[..., None, :], v.mT, ut.mT], axis=-2)


def _svd_rule(g: Any, result: Any, a: Any) -> Any:
    (values, vt, u), (g_values, g_vt, g_u) = unpacked(result), unpacked(g)
    s, along_u = _as_row(_part(values)), stacked_matmul(swap_last(u), g_u)
    left, right = _skew(along_u), _skew(stacked_matmul(vt, swap_last(g_vt)))
    inner = (
        _diagonal(g_values)
        + _divided(left + right, s - swap_last(s), values)
        + _divided(left - right, s + swap_last(s), values)
    )
    total = stacked_matmul(u, inner)
    if shape_of(a)[-2] > shape_of(a)[-1]:
        total = total + _divided(g_u - stacked_matmul(u, along_u), s, values)
    return stacked_matmul(total, vt)


# Of a matrix that is not wide: the singular values in descending order, V.T and the thin U.
svd = _of_stacks("svd", lambda m, n: 1 + n + m, _svd, _svd_rule)


def _qr(a: np.ndarray) -> np.ndarray:
    (q, r), (_, scales) = np.linalg.qr(a), np.linalg.qr(a, "raw")
    return np.concatenate([np.sign(scales)[..., None, :], r, q], axis=-2)


def _qr_rule(g: Any, result: Any, a: Any) -> Any:
    (_, r, q), (_, g_r, g_q) = unpacked(result), unpacked(g)
    lower = np.tri(shape_of(a)[-1], dtype=bool)
    m = stacked_matmul(r, where(lower, swap_last(g_r), 0.0)) - stacked_matmul(swap_last(g_q), q)
    total = g_q + stacked_matmul(q, where(lower, m, swap_last(m)))
    return swap_last(solve_triangular(swap_last(r), swap_last(total), transposed=True))


# Of a matrix that is not wide: 1 for each column that LAPACK reflected, R and the thin Q.
qr = _of_stacks("qr", lambda m, n: 1 + n + m, _qr, _qr_rule)


def _expm(a: np.ndarray) -> np.ndarray:
    from scipy.linalg import expm

    return expm(a)


def _unit(direction: Any) -> Any:
    """A size to divide by: a long direction would have the exponential squared too often."""
    ndim = len(shape_of(direction))
    axes = ndim - 2, ndim - 1
    size = restore_axes(max_(abs_(getval(direction)), axes=axes), axes)
    return where(greater(size, 0.0), size, 1.0)


def _blocks(diagonal: Any, corner: Any) -> Any:
    """[[diagonal, corner], [0, diagonal]], whose exponential has the slope in its corner."""
    last = len(shape_of(corner)) - 1
    top = concatenate(diagonal, corner, axis=last)
    bottom = concatenate(np.zeros(shape_of(corner)), diagonal, axis=last)
    return concatenate(top, bottom, axis=last - 1)


def _expm_slope(a: np.ndarray, direction: np.ndarray) -> np.ndarray:
    n, unit = a.shape[-1], _unit(direction)
    return _expm(_blocks(a, direction / unit))[..., :n, n:] * unit


class _ExpmSlope(Op):
    def backward(
        self, positions: Sequence[int], g: Any, result: Any, *inputs: Any, **attrs: Any
    ) -> list[Any]:
        a, direction = inputs
        found = {1: self(swap_last(a), g)}
        if 0 in positions:
            (*stack, n, _), unit = shape_of(a), _unit(direction)
            lead, first, second = [ALL] * len(stack), (None, n, None), (n, None, None)
            corner = unslice(g, index=(*lead, first, second), shape=(*stack, 2 * n, 2 * n))
            both = self(swap_last(_blocks(a, direction / unit)), corner)
            top, bottom = (slice_(both, index=(*lead, half, half)) for half in (first, second))
            found[0] = (top + bottom) * unit
        return [found[position] for position in positions]


expm = _of_stacks("expm", lambda m, n: n, _expm, lambda g, result, a: expm_slope(swap_last(a), g))
# The Fréchet derivative of `expm` at its first input, in the direction of its second.
expm_slope: Op = _ExpmSlope(
    "expm_slope",
    lambda a, direction: (a.shape, FLOAT),
    _where_finite(_expm_slope),
    takes_stacks=True,
    linear_in=AFTER_FIRST,
    backward_in=EVERY,
)
