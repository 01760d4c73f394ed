"""The sets of covariance matrices, correlation matrices and their Cholesky factors."""

from __future__ import annotations

import numpy as np

from ppl import math as pmath
from ppl.distributions import transforms
from ppl.distributions.constraints import Constraint, all_of, every
from ppl.distributions.matrix_transforms import (
    CholeskyCov,
    CholeskyCovPacked,
    PartialCorrelations,
    correlation_matrix,
    triangle_side,
)
from ppl.distributions.transforms import Transform
from ppl.graph import Expr, as_expr, ops

# On the scale of correlations. Wide enough for float32 data and for computed inverses.
SYMMETRY_TOLERANCE = 1e-5


def _has_positive_diagonal(factor: Expr) -> Expr:
    diagonal = pmath.extract_diag(factor)
    return every((diagonal > 0) & ops.isfinite(diagonal), 1)


class PositiveDefinite(Constraint):
    """Symmetric positive definite matrices. The test shares the density's Cholesky factor."""

    event_ndim = 2

    def holds(self, x: Expr) -> Expr:
        x = pmath.floatX(as_expr(x))
        factor, scales = pmath.cholesky(x), ops.sqrt(pmath.extract_diag(x))
        allowed = SYMMETRY_TOLERANCE * scales[..., None] * scales[..., None, :]
        symmetric = every(abs(x - ops.swap_last(x)) <= allowed, 2)
        return all_of(symmetric, _has_positive_diagonal(factor))

    def transform(self) -> Transform:
        return CholeskyCov()

    def example(self, u: np.ndarray) -> np.ndarray:
        return u @ u.swapaxes(-1, -2) / u.shape[-1] + np.eye(u.shape[-1])

    def __str__(self) -> str:
        return "symmetric and positive definite"


class CholeskyFactor(Constraint):
    """Lower triangular matrices with a positive diagonal."""

    event_ndim = 2

    def holds(self, x: Expr) -> Expr:
        x = as_expr(x)
        if x.shape[-1] != x.shape[-2]:
            raise ValueError(f"a Cholesky factor must be square, but has shape {x.shape}")
        triangular = every((pmath.triu(x, 1) == 0) & ops.isfinite(x), 2)
        return all_of(triangular, _has_positive_diagonal(x))

    def example(self, u: np.ndarray) -> np.ndarray:
        return np.linalg.cholesky(positive_definite.example(u))

    def __str__(self) -> str:
        return "lower triangular (upper with lower=False) with a positive diagonal"


class PackedCholeskyFactor(Constraint):
    """The rows of a Cholesky factor, end to end. `scale` is the transform of their lengths."""

    event_ndim = 1

    def __init__(self, scale: Transform = transforms.log) -> None:
        self.scale = scale

    def holds(self, x: Expr) -> Expr:
        x = as_expr(x)
        diagonal = pmath.expand_packed_triangular(triangle_side(x.shape[-1]), x, diagonal_only=True)
        return every(diagonal > 0, 1)

    def transform(self) -> Transform:
        return CholeskyCovPacked(self.scale)

    def __str__(self) -> str:
        return "a packed lower triangle with a positive diagonal"


class Correlations(Constraint):
    """The upper triangles, without the diagonal, of positive definite correlation matrices."""

    event_ndim = 1

    def holds(self, x: Expr) -> Expr:
        return _has_positive_diagonal(pmath.cholesky(correlation_matrix(as_expr(x))))

    def transform(self) -> Transform:
        return PartialCorrelations()

    def __str__(self) -> str:
        return "the upper triangle of a positive definite correlation matrix"


positive_definite = PositiveDefinite()
cholesky_factor = CholeskyFactor()
correlations = Correlations()
