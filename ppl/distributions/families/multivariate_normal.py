"""The normal and Student-t distributions of vectors, and the normal distribution of matrices."""

from __future__ import annotations

import math
from collections.abc import Mapping
from typing import Any

import numpy as np

from ppl import math as pmath
from ppl.distributions.arguments import Shape, one_of
from ppl.distributions.base import Continuous
from ppl.distributions.constraints import Vector, checked, positive, real, real_vector
from ppl.distributions.matrix_constraints import cholesky_factor, positive_definite
from ppl.distributions.special import HALF_LOG_TWO_PI
from ppl.graph import Expr, ops
from ppl.math.linalg import identity_like
from ppl.math.shapes import at_least

# The three ways to give the spread. A distribution holds only the one that it was given.
SPREADS = {"cov": positive_definite, "tau": positive_definite, "chol": cholesky_factor}


def _spread(lower: bool = True, **options: Any) -> dict[str, Any]:
    name, matrix = one_of(**options)
    if not lower and name == "chol":
        matrix = ops.swap_last(checked(name, matrix, Vector(real_vector)))
    shape = pmath.constant(matrix).shape
    if len(shape) < 2 or shape[-1] != shape[-2]:
        raise ValueError(f"{name} must be a square matrix, but has shape {shape}")
    return {name: matrix}


def _only(spreads: Mapping[str, Any], prefix: str = "") -> tuple[str, Any]:
    """The kind and value of the spread whose name starts with `prefix`."""
    (kind,) = [kind for kind in SPREADS if prefix + kind in spreads]
    return kind, spreads[prefix + kind]


def whiten(deviations: Expr, kind: str, matrix: Expr) -> tuple[Expr, Expr]:
    """Vectors made uncorrelated with unit variance, and half the covariance's log-determinant.

    Each matrix is factorised once, however many vectors share it.
    """
    factor = pmath.floatX(matrix) if kind == "chol" else pmath.cholesky(matrix)
    half_log_det = pmath.sum(ops.log(pmath.extract_diag(factor)), axis=-1)
    if kind == "tau":
        return _rows_times(deviations, factor), -half_log_det
    if deviations.size > factor.size:
        # With many rows, inverting the triangle once leaves a plain product for each.
        inverse = pmath.solve_triangular(factor, identity_like(factor), lower=True)
        return _rows_times(deviations, ops.swap_last(inverse)), half_log_det
    if factor.ndim == deviations.ndim == 2:
        return pmath.solve_triangular(factor, deviations.T, lower=True).T, half_log_det
    return pmath.solve_triangular(factor, deviations[..., None], lower=True)[..., 0], half_log_det


def _rows_times(rows: Expr, matrix: Expr) -> Expr:
    return rows @ matrix if matrix.ndim == 2 else (rows[..., None, :] @ matrix)[..., 0, :]


def _root(kind: str, matrix: np.ndarray) -> np.ndarray:
    """Matrices `A` for which `A @ A.T` is the covariance."""
    matrix = matrix[:1] if matrix.strides[0] == 0 else matrix  # the same in every draw
    if kind == "chol":
        return matrix
    factor = np.linalg.cholesky(matrix)
    return factor if kind == "cov" else np.linalg.inv(factor).swapaxes(-1, -2)


def _correlated(rng: np.random.Generator, shape: Shape, spread: Mapping[str, Any]) -> np.ndarray:
    root, noise = _root(*_only(spread)), rng.standard_normal(shape)
    if root.shape[-3] > 1:
        return (root @ noise[..., None])[..., 0]
    return noise @ root[..., 0, :, :].swapaxes(-1, -2)


def _location(mu: Any, ndim: int) -> Expr:
    return at_least(checked("mu", mu, real), ndim)


class _Elliptical(Continuous):
    """Vectors with a location `mu` and one of the `SPREADS`."""

    event_ndim = 1
    support = real_vector

    def event_shape(self) -> Shape:
        kind, matrix = _only(self.params)
        mu = self.params["mu"]
        if mu.shape[-1] not in (1, matrix.shape[-1]):
            raise ValueError(f"mu has shape {mu.shape}, but {kind} has shape {matrix.shape}")
        return matrix.shape[-1:]

    @staticmethod
    def start(mu: Expr, **others: Expr) -> Expr:
        return mu


class MvNormal(_Elliptical):
    """Normal vectors, along the last axis, with mean `mu`.

    Give one of the covariance `cov`, its inverse `tau`, and its Cholesky factor `chol`, which is
    lower triangular unless `lower=False`. Leading axes of the parameters broadcast.

        pm.MvNormal("y", mu=np.zeros(2), cov=[[1, 0.5], [0.5, 2]], observed=rows)
    """

    domains = {"mu": real_vector, **SPREADS}

    @staticmethod
    def parametrise(
        mu: Any = 0.0, cov: Any = None, tau: Any = None, chol: Any = None, lower: bool = True
    ) -> dict[str, Any]:
        return {"mu": _location(mu, 1), **_spread(lower, cov=cov, tau=tau, chol=chol)}

    @staticmethod
    def log_density(x: Expr, mu: Expr, **spread: Expr) -> Expr:
        z, half_log_det = whiten(x - mu, *_only(spread))
        constant = half_log_det + x.shape[-1] * HALF_LOG_TWO_PI
        return -0.5 * pmath.sum(ops.square(z), axis=-1) - constant

    @staticmethod
    def draw(rng: np.random.Generator, shape: Shape, mu: Any, **spread: Any) -> np.ndarray:
        return mu + _correlated(rng, shape, spread)


class MvStudentT(_Elliptical):
    """Student-t vectors with `nu` degrees of freedom and location `mu`.

    The scale matrix is `Sigma` (also called `cov` or `scale`), or is given by its inverse `tau`
    or its Cholesky factor `chol`, which is lower triangular unless `lower=False`. The covariance
    is `nu / (nu - 2)` times the scale matrix.

        pm.MvStudentT("returns", nu=4, mu=mu, chol=chol, observed=rows)
    """

    domains = {"nu": positive, "mu": real_vector, **SPREADS}

    @staticmethod
    def parametrise(
        nu: Any,
        Sigma: Any = None,
        mu: Any = 0.0,
        cov: Any = None,
        tau: Any = None,
        chol: Any = None,
        lower: bool = True,
        scale: Any = None,
    ) -> dict[str, Any]:
        name, matrix = one_of(Sigma=Sigma, cov=cov, scale=scale, tau=tau, chol=chol)
        spread = _spread(lower, **{name if name in SPREADS else "cov": matrix})
        return {"nu": nu, "mu": _location(mu, 1), **spread}

    @staticmethod
    def log_density(x: Expr, nu: Expr, mu: Expr, **spread: Expr) -> Expr:
        z, half_log_det = whiten(x - mu, *_only(spread))
        half = x.shape[-1] / 2
        constant = ops.log_rising(nu / 2, half) - half * ops.log(math.pi * nu) - half_log_det
        return constant - (nu / 2 + half) * ops.log1p(pmath.sum(ops.square(z), axis=-1) / nu)

    @staticmethod
    def draw(rng: np.random.Generator, shape: Shape, nu: Any, mu: Any, **spread: Any) -> np.ndarray:
        stretch = np.sqrt(nu / rng.chisquare(nu, shape[:-1]))
        return mu + stretch[..., None] * _correlated(rng, shape, spread)


class MatrixNormal(Continuous):
    """Normal matrices with mean `mu`, whose covariance is the Kronecker product of two.

    Give one of `rowcov`, `rowchol` and `rowtau` for the covariance between rows, and one of
    `colcov`, `colchol` and `coltau` for that between columns.

        pm.MatrixNormal("m", mu=0, rowcov=np.eye(3), colcov=[[1, 0.5], [0.5, 2]])
    """

    event_ndim = 2
    support = Vector(real_vector)
    domains = {"mu": support} | {
        side + kind: domain for side in ("row", "col") for kind, domain in SPREADS.items()
    }

    @staticmethod
    def parametrise(
        mu: Any = 0.0,
        rowcov: Any = None,
        rowchol: Any = None,
        rowtau: Any = None,
        colcov: Any = None,
        colchol: Any = None,
        coltau: Any = None,
    ) -> dict[str, Any]:
        rows = _spread(rowcov=rowcov, rowchol=rowchol, rowtau=rowtau)
        columns = _spread(colcov=colcov, colchol=colchol, coltau=coltau)
        return {"mu": _location(mu, 2), **rows, **columns}

    def event_shape(self) -> Shape:
        shape = tuple(_only(self.params, side)[1].shape[-1] for side in ("row", "col"))
        mu = self.params["mu"]
        if any(n not in (1, m) for n, m in zip(mu.shape[-2:], shape, strict=True)):
            raise ValueError(f"mu has shape {mu.shape}, but the covariances are for shape {shape}")
        return shape

    @staticmethod
    def log_density(x: Expr, mu: Expr, **spreads: Expr) -> Expr:
        z = x - mu
        constant: Any = x.shape[-1] * x.shape[-2] * HALF_LOG_TWO_PI
        for side in ("col", "row"):
            kind, matrix = _only(spreads, side)
            stacked = matrix.ndim > 2
            z, half_log_det = whiten(z, kind, matrix[..., None, :, :] if stacked else matrix)
            constant = constant + z.shape[-2] * (half_log_det[..., 0] if stacked else half_log_det)
            z = ops.swap_last(z)
        return -0.5 * pmath.sum(ops.square(z), axis=(-2, -1)) - constant

    @staticmethod
    def draw(rng: np.random.Generator, shape: Shape, mu: Any, **spreads: Any) -> np.ndarray:
        rows, columns = (_root(*_only(spreads, side)) for side in ("row", "col"))
        return mu + rows @ rng.standard_normal(shape) @ columns.swapaxes(-1, -2)

    @staticmethod
    def start(mu: Expr, **spreads: Expr) -> Expr:
        return mu
