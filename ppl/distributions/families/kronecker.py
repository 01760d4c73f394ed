"""The normal distribution on a grid, whose covariance is a Kronecker product plus noise."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from ppl import math as pmath
from ppl.distributions.arguments import one_of
from ppl.distributions.base import Continuous
from ppl.distributions.constraints import all_of, checked, every, nonnegative, real, real_vector
from ppl.distributions.drawing import Array, Values
from ppl.distributions.families.multivariate_normal import whiten
from ppl.distributions.matrix_constraints import SYMMETRY_TOLERANCE, positive_definite
from ppl.distributions.special import HALF_LOG_TWO_PI
from ppl.graph import Expr, Shape, evaluate_batch, ops, single_value
from ppl.math.shapes import at_least


def _covariance(kind: str, factor: Any) -> Expr:
    if kind == "evds":
        values, vectors = (checked("evds", x, real) for x in factor)
        return (vectors * values) @ vectors.T
    matrix = pmath.floatX(checked(kind, factor, real))
    if matrix.ndim != 2 or matrix.shape[0] != matrix.shape[1]:
        raise ValueError(f"{kind} must be a list of square matrices, but one has {matrix.shape}")
    return matrix @ matrix.T if kind == "chols" else matrix


def _is_semidefinite(matrix: Expr) -> Expr:
    allowed = SYMMETRY_TOLERANCE * pmath.max(abs(matrix))
    lowest = pmath.min(pmath.eigh(matrix)[0])
    return all_of(every(abs(matrix - matrix.T) <= allowed, 2), lowest >= -allowed)


class KroneckerNormal(Continuous):
    """Normal vectors with the covariance `kron(*covs) + sigma**2 * I`, which is never formed.

    `mu` is the mean. Give one of three lists: the matrices `covs`, their Cholesky factors `chols`,
    or `evds`, which holds pairs of eigenvalues and eigenvectors. `sigma` is 0 by default.

    >>> pm.KroneckerNormal("grid", mu=0, covs=[over_time, over_space], sigma=0.1)
    """

    event_ndim = 1
    support = real_vector
    domains = {"mu": real_vector, "sigma": nonnegative}
    covs: list[Expr]

    @staticmethod
    def parametrise(
        mu: Any, covs: Any = None, chols: Any = None, evds: Any = None, sigma: Any = None
    ) -> dict[str, Any]:
        kind, factors = one_of(covs=covs, chols=chols, evds=evds)
        matrices = [_covariance(kind, factor) for factor in factors]
        if not matrices:
            raise ValueError(f"{kind} is empty")
        sigma = checked("sigma", 0.0 if sigma is None else sigma, nonnegative)
        if sigma.size != 1:
            raise ValueError(f"sigma must be one number, but has shape {sigma.shape}")
        mu = at_least(checked("mu", mu, real), 1)
        return {"mu": mu, "sigma": sigma.reshape(()), "covs": matrices}

    def relations(self, mu: Expr, sigma: Expr) -> dict[str, Expr]:
        is_exact = single_value(sigma) == 0
        test = positive_definite.holds if is_exact else _is_semidefinite
        rule = "definite" if is_exact else "semidefinite"
        return {
            f"covs[{i}] must be symmetric and positive {rule}": test(matrix)
            for i, matrix in enumerate(self.covs)
        }

    def event_shape(self) -> Shape:
        size, mu = math.prod(x.shape[0] for x in self.covs), self.params["mu"]
        if mu.shape[-1] not in (1, size):
            raise ValueError(f"mu has shape {mu.shape}, but the covariance is for {size} values")
        return (size,)

    def log_density(self, x: Expr, mu: Expr, sigma: Expr) -> Expr:
        gaps, sides = x - mu, [matrix.shape[0] for matrix in self.covs]
        z, size = gaps.reshape((*gaps.shape[:-1], *sides)), gaps.shape[-1]
        constant: Any = size * HALF_LOG_TWO_PI
        if is_exact := single_value(sigma) == 0:
            for matrix in reversed(self.covs):
                z, half_log_det = whiten(z, "cov", matrix)
                z = pmath.moveaxis(z, -1, -len(sides))
                constant += size / matrix.shape[0] * half_log_det
        else:
            values, vectors = zip(*map(pmath.eigh, self.covs), strict=True)
            for basis in reversed(vectors):
                z = pmath.moveaxis(z @ basis, -1, -len(sides))
            variances = pmath.kron_diag(*[ops.maximum(v, 0.0) for v in values]) + ops.square(sigma)
            constant += 0.5 * pmath.sum(ops.log(variances))
        squares = ops.square(z).reshape(gaps.shape)
        return -0.5 * pmath.sum(squares if is_exact else squares / variances, axis=-1) - constant

    def _draw_batch(
        self, rng: np.random.Generator, draws: int, values: Values, shape: Shape
    ) -> Array:
        params = self.parameter_values(draws, values, shape)
        covs: Sequence[Array] = evaluate_batch(self.covs, values, draws)
        z = rng.standard_normal((draws, math.prod(shape[:-1]), *[len(x.T) for x in covs]))
        for matrix in covs:
            sizes, vectors = np.linalg.eigh(matrix[:1] if matrix.strides[0] == 0 else matrix)
            roots = (vectors * np.sqrt(sizes.clip(0))[:, None]).swapaxes(1, 2)
            z = np.moveaxis(z, 2, -1)
            z = (z.reshape(draws, math.prod(z.shape[1:-1]), z.shape[-1]) @ roots).reshape(z.shape)
        noise = params["sigma"][..., None] * rng.standard_normal((draws, *shape))
        return params["mu"] + z.reshape(draws, *shape) + noise

    @staticmethod
    def start(mu: Expr, sigma: Expr) -> Expr:
        return mu
