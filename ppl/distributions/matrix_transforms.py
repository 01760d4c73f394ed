"""Transforms of correlation and covariance matrices, through their Cholesky factors.

The coordinates are the log-odds of partial correlations, and the unconstrained standard
deviations. Any values of them give a positive definite matrix, the units of the data move only
the latter, and under LKJ priors all are independent.
"""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from ppl import math as pmath
from ppl.distributions import transforms
from ppl.distributions.special import LOG_TWO
from ppl.distributions.transforms import Transform
from ppl.graph import Expr, as_expr, ops

Places = tuple[np.ndarray, np.ndarray]


def triangle_side(size: int) -> int:
    """The side of the triangle that has `size` elements, its diagonal included."""
    side = (math.isqrt(8 * size + 1) - 1) // 2
    if side * (side + 1) // 2 != size:
        raise ValueError(f"a vector of length {size} is not a packed triangle")
    return side


def correlation_places(n: int) -> Places:
    """Rows and columns below the diagonal, mirroring the upper triangle read row by row."""
    columns, rows = np.triu_indices(n, 1)
    return rows, columns


def entries(matrix: Expr, places: Places) -> Expr:
    """The vector of a matrix's elements at `places`."""
    n = matrix.shape[-1]
    flat = matrix.reshape(*matrix.shape[:-2], n * n)
    return flat[..., places[0] * n + places[1]]


def placed(vector: Expr, places: Places, n: int) -> Expr:
    """The `n` by `n` matrix with `vector` at `places`, and zeros elsewhere."""
    source = np.full((n, n), -1)
    source[places] = np.arange(len(places[0]))
    return ops.where(source >= 0, vector[..., np.maximum(source, 0)], 0.0)


def correlation_matrix(correlations: Expr) -> Expr:
    """The full matrix, from its upper triangle without the diagonal."""
    n = triangle_side(correlations.shape[-1]) + 1
    lower = placed(correlations, correlation_places(n), n)
    return lower + ops.swap_last(lower) + np.eye(n)


def times_transpose(factor: Expr) -> Expr:
    return factor @ ops.swap_last(factor)


def _log_shrink(odds: Expr) -> Expr:
    """log sqrt(1 - z**2), for the partial correlation z = tanh(odds / 2). It is 0 at 0."""
    return LOG_TWO + 0.5 * odds - ops.softplus(odds)


def _unit_factor(odds: Expr) -> Expr:
    """The Cholesky factor of a correlation matrix, from odds that are 0 from the diagonal up.

    Each element takes its share of the length that its row has left.
    """
    shrink = _log_shrink(odds)
    left = ops.exp(ops.cumsum(shrink) - shrink)
    return (ops.tanh(0.5 * odds) + np.eye(odds.shape[-1])) * left


def _odds(factor: Expr) -> Expr:
    """The inverse of `_unit_factor`, below the diagonal. The lengths of the rows do not matter."""
    n = factor.shape[-1]
    squares_after = ops.square(factor) @ np.tri(n, k=-1)
    return 2 * ops.arcsinh(factor / ops.sqrt(squares_after))


class PartialCorrelations(Transform):
    """The upper triangle of a correlation matrix. With two variables it is `interval(-1, 1)`."""

    name = "interval"
    event_ndim = 1

    def forward(self, x: Any) -> Expr:
        matrix = correlation_matrix(as_expr(x))
        return entries(_odds(ops.cholesky(matrix)), correlation_places(matrix.shape[-1]))

    def backward(self, u: Any) -> Expr:
        u = as_expr(u)
        n = triangle_side(u.shape[-1]) + 1
        places = correlation_places(n)
        return entries(times_transpose(_unit_factor(placed(u, places, n))), places)

    def jacobian_det(self, u: Any) -> Expr:
        u = as_expr(u)
        n = triangle_side(u.shape[-1]) + 1
        _, columns = correlation_places(n)
        return pmath.sum((n - columns) * _log_shrink(u) - LOG_TWO, axis=-1)


class CholeskyCovPacked(Transform):
    """A packed Cholesky factor. The diagonal's places hold the rows' lengths, through `scale`."""

    name = "cholesky-cov-packed"
    event_ndim = 1

    def __init__(self, scale: Transform = transforms.log) -> None:
        self.scale = scale

    def forward(self, x: Any) -> Expr:
        x = as_expr(x)
        n = triangle_side(x.shape[-1])
        factor = pmath.expand_packed_triangular(n, x)
        scales = self.scale.forward(pmath.norm(factor, axis=-1))
        both = ops.where(np.eye(n, dtype=bool), scales[..., None], _odds(factor))
        return entries(both, np.tril_indices(n))

    def factor(self, u: Expr) -> Expr:
        """`backward`, as a matrix."""
        scales, odds = self._parts(u)
        return self.scale.backward(scales)[..., None] * _unit_factor(odds)

    def backward(self, u: Any) -> Expr:
        factor = self.factor(as_expr(u))
        return entries(factor, np.tril_indices(factor.shape[-1]))

    def jacobian_det(self, u: Any) -> Expr:
        scales, odds = self._parts(as_expr(u))
        n = odds.shape[-1]
        row = np.arange(n)
        lengths = self.scale.jacobian_det(scales) + row * ops.log(self.scale.backward(scales))
        directions = np.tril(row[:, None] - row) * _log_shrink(odds)
        halves = n * (n - 1) / 2 * LOG_TWO
        return pmath.sum(lengths, axis=-1) + pmath.sum(directions, axis=(-2, -1)) - halves

    @staticmethod
    def _parts(u: Expr) -> tuple[Expr, Expr]:
        n = triangle_side(u.shape[-1])
        below = ops.where(np.tri(n, k=-1, dtype=bool), pmath.expand_packed_triangular(n, u), 0.0)
        return pmath.expand_packed_triangular(n, u, diagonal_only=True), below


class CholeskyCov(Transform):
    """A positive definite matrix, as the coordinates of its packed Cholesky factor."""

    name = "cholesky-cov"
    event_ndim = 2
    _packed = CholeskyCovPacked()

    def forward(self, x: Any) -> Expr:
        factor = pmath.cholesky(x)
        return self._packed.forward(entries(factor, np.tril_indices(factor.shape[-1])))

    def backward(self, u: Any) -> Expr:
        return times_transpose(self._packed.factor(as_expr(u)))

    def jacobian_det(self, u: Any) -> Expr:
        diagonal = pmath.extract_diag(self._packed.factor(as_expr(u)))
        n = diagonal.shape[-1]
        squaring = pmath.sum(np.arange(n, 0, -1) * ops.log(diagonal) + LOG_TWO, axis=-1)
        return self._packed.jacobian_det(u) + squaring
