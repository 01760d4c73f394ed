"""LKJ and Wishart priors for correlation and covariance matrices."""

from __future__ import annotations

from typing import Any

import numpy as np

from ppl import math as pmath
from ppl.common.errors import naming
from ppl.distributions import transforms
from ppl.distributions.arguments import Component, Shape, as_shape, fits
from ppl.distributions.base import Continuous
from ppl.distributions.constraints import always, checked, positive
from ppl.distributions.context import current_model
from ppl.distributions.drawing import Values
from ppl.distributions.families.components import (
    as_prior_component,
    conditions_of,
    has_atoms,
    joint_shape,
)
from ppl.distributions.families.gamma import ChiSquared
from ppl.distributions.families.normal import Normal
from ppl.distributions.matrix_constraints import (
    PackedCholeskyFactor,
    cholesky_factor,
    correlations,
    positive_definite,
)
from ppl.distributions.matrix_transforms import (
    correlation_matrix,
    correlation_places,
    placed,
    times_transpose,
)
from ppl.distributions.special import LOG_PI, LOG_TWO
from ppl.graph import Expr, as_expr, ops


def _dimension(n: Any, least: int) -> int:
    lengths = as_shape(n, "n")
    if len(lengths) != 1 or lengths[0] < least:
        raise ValueError(f"n is the side of the matrix, and must be at least {least}, not {n!r}")
    return lengths[0]


def _check_unused(model: Any, names: list[str]) -> None:
    """Before the first of several variables is added, so that a refused call adds none."""
    for name in map(model.name_for, names):
        if name in model.root:
            raise ValueError(f"the name '{name}' already exists in this model")


def _log_diagonal(factor: Expr) -> Expr:
    return ops.log(pmath.extract_diag(factor))


def _lkj_log_constant(eta: Expr, n: int) -> Expr:
    """The logarithm of the factor that makes det(R) ** (eta - 1) a density."""
    halves = np.arange(1, n) / 2
    terms = ops.log_rising(eta[..., None] + ((n - 1) / 2 - halves), halves) - halves * LOG_PI
    return pmath.sum(terms, axis=-1)


def _lkj_factors(rng: np.random.Generator, batch: Shape, eta: np.ndarray, n: int) -> np.ndarray:
    """Cholesky factors of LKJ draws, whose partial correlations are independent betas."""
    rows, columns = correlation_places(n)
    concentration = eta[..., None] + (n - 2 - columns) / 2
    shares = np.full((*batch, n, n), 0.5)
    shares[..., rows, columns] = rng.beta(concentration, concentration, (*batch, len(rows)))
    left = np.ones_like(shares)
    left[..., 1:] = np.cumprod(2 * np.sqrt(shares * (1 - shares)), axis=-1)[..., :-1]
    return (2 * shares - 1 + np.eye(n)) * left


class LKJCorr(Continuous):
    """An `n` by `n` correlation matrix R, with density proportional to `det(R)**(eta - 1)`.

    The value is the upper triangle, row by row and without the diagonal: n (n - 1) / 2 numbers.
    `eta = 1` is uniform over the matrices, and larger values favour weak correlations.

    Name the arguments, since later PyMC takes them in another order.

        pm.LKJCorr("correlations", eta=2, n=3)
    """

    domains = {"eta": positive}
    event_ndim = 1
    support = correlations
    later_order = "n", "eta"
    n: int

    @staticmethod
    def parametrise(eta: Any, n: Any) -> dict[str, Any]:
        return {"eta": eta, "n": _dimension(n, 2)}

    def event_shape(self) -> Shape:
        return (self.n * (self.n - 1) // 2,)

    def log_density(self, x: Expr, eta: Expr) -> Expr:
        half_log_det = pmath.sum(_log_diagonal(pmath.cholesky(correlation_matrix(x))), axis=-1)
        return 2 * (eta - 1) * half_log_det + _lkj_log_constant(eta, self.n)

    def draw(self, rng: np.random.Generator, shape: Shape, eta: Any) -> np.ndarray:
        factors = _lkj_factors(rng, shape[:-1], eta, self.n)
        return (factors @ factors.swapaxes(-1, -2))[..., *correlation_places(self.n)]

    @staticmethod
    def start(eta: Expr) -> float:
        return 0.0


class LKJCholeskyCov(Continuous):
    """The Cholesky factor of a covariance with `LKJCorr(eta, n)` correlations.

    The standard deviations follow `sd_dist`, a `.dist(...)` of shape () or (n,). The value is the
    packed factor: see `pm.expand_packed_triangular`. With `compute_corr=True` the call returns
    the factor as a matrix, the correlation matrix and the standard deviations, and records the
    last two as `<name>_corr` and `<name>_stds` unless `store_in_trace=False`.

        chol, corr, stds = pm.LKJCholeskyCov(
            "chol", eta=2, n=3, sd_dist=pm.Exponential.dist(1), compute_corr=True
        )
    """

    domains = {"eta": positive}
    event_ndim = 1
    n: int
    sd_dist: Continuous

    def __new__(
        cls,
        name: Any = None,
        *args: Any,
        compute_corr: bool = False,
        store_in_trace: bool = True,
        **kwargs: Any,
    ) -> Any:
        if len(args) > 3:
            (compute_corr, store_in_trace), args = (*args[3:], store_in_trace)[:2], args[:3]
        if not compute_corr:
            return super().__new__(cls, name, *args, **kwargs)
        with naming(name, family=cls.__name__):
            model = current_model(kwargs.get("model"))
            _check_unused(model, [f"{name}_stds", f"{name}_corr"] if store_in_trace else [])
        packed = super().__new__(cls, name, *args, **kwargs)
        factor = pmath.expand_packed_triangular(packed.distribution.n, packed)
        stds = pmath.norm(factor, axis=-1)
        corr = times_transpose(factor / stds[..., None])
        corr = ops.where(np.eye(corr.shape[-1], dtype=bool), 1.0, corr)
        if store_in_trace:
            stds = model.add_deterministic(f"{name}_stds", stds)
            corr = model.add_deterministic(f"{name}_corr", corr)
        return factor, corr, stds

    @staticmethod
    def parametrise(eta: Any, n: Any, sd_dist: Component) -> dict[str, Any]:
        n = _dimension(n, 1)
        sd_dist = as_prior_component("sd_dist", sd_dist, scalar=True)
        if has_atoms(sd_dist) or not fits(sd_dist.shape[-1:], (n,)):
            raise ValueError(
                f"sd_dist must be continuous, with no point mass and shape () or ({n},), but it "
                f"is {sd_dist!r} with shape {sd_dist.shape}"
            )
        return {"eta": eta, "n": n, "sd_dist": sd_dist}

    def check_unpacking(self, name: str) -> None:
        if self.shape == (3,):
            raise TypeError(
                f"'{name}' is the packed factor alone. For (chol, corr, stds), give "
                f"LKJCholeskyCov compute_corr=True; for its elements, write {name}[0] and so on."
            )

    @property
    def support(self) -> PackedCholeskyFactor:
        scales = self.sd_dist.support
        is_positive = scales.lower is not None and always(scales.lower >= 0)
        return PackedCholeskyFactor(scales.transform() if is_positive else transforms.log)

    def event_shape(self) -> Shape:
        return (self.n * (self.n + 1) // 2,)

    def _batch_shape(self) -> Shape:
        return joint_shape(eta=self.params["eta"].shape, sd_dist=self.sd_dist.shape[:-1])

    def conditions(self) -> dict[str, Expr]:
        return super().conditions() | conditions_of("sd_dist", self.sd_dist, reduced=1)

    def log_density(self, x: Expr, eta: Expr) -> Expr:
        n, row = self.n, np.arange(self.n)
        stds = pmath.norm(pmath.expand_packed_triangular(n, x), axis=-1)
        log_stds = ops.log(stds)
        unit_diagonal = ops.log(pmath.expand_packed_triangular(n, x, diagonal_only=True)) - log_stds
        # LKJ's density and the Jacobian from the factor to correlations and standard deviations.
        shape_terms = (2 * eta[..., None] + (n - 2 - row)) * unit_diagonal - row * log_stds
        terms = self.sd_dist.logp(stds) + shape_terms
        return pmath.sum(terms, axis=-1) + _lkj_log_constant(eta, n)

    def _draw_batch(
        self, rng: np.random.Generator, draws: int, values: Values, shape: Shape
    ) -> np.ndarray:
        eta, batch = self.parameter_values(draws, values, shape)["eta"], shape[:-1]
        stds = self.sd_dist.draw_batch(rng, draws, values, (*batch, self.n))
        if (stds < 0).any():
            raise ValueError("sd_dist gave a negative standard deviation; use a positive one")
        factors = stds[..., None] * _lkj_factors(rng, (draws, *batch), eta, self.n)
        return factors[..., *np.tril_indices(self.n)]

    def start(self, eta: Expr) -> Expr:
        stds = self.sd_dist.with_shape((*self.shape[:-1], self.n)).initial_value()
        rows, columns = np.tril_indices(self.n)
        return ops.where(rows == columns, ops.where(stds > 0, stds, 1.0)[..., rows], 0.0)


class Wishart(Continuous):
    """Positive definite matrices with `nu` degrees of freedom and scale matrix `V`.

    The mean is `nu * V`. As a prior it is sampled through its Cholesky factor.

        precision = pm.Wishart("precision", nu=4, V=np.eye(3))
    """

    domains = {"nu": positive, "V": positive_definite}
    event_ndim = 2
    support = positive_definite

    @staticmethod
    def relations(nu: Expr, V: Expr) -> dict[str, Expr]:
        least = V.shape[-1] - 1
        return {f"nu must be above {least}, the side of V less one": nu > least}

    def event_shape(self) -> Shape:
        return self.params["V"].shape[-2:]

    @staticmethod
    def log_density(x: Expr, nu: Expr, V: Expr) -> Expr:
        n = x.shape[-1]
        factor, scale = pmath.cholesky(x), pmath.cholesky(V)
        trace = pmath.sum(ops.square(pmath.solve_triangular(scale, factor, lower=True)), (-2, -1))
        nu = nu[..., None]
        constant = nu * (_log_diagonal(scale) + LOG_TWO / 2) + ops.gammaln((nu - np.arange(n)) / 2)
        terms = (nu - n - 1) * _log_diagonal(factor) - constant
        return pmath.sum(terms, axis=-1) - trace / 2 - n * (n - 1) / 4 * LOG_PI

    @staticmethod
    def draw(rng: np.random.Generator, shape: Shape, nu: Any, V: Any) -> np.ndarray:
        n = shape[-1]
        diagonal = np.sqrt(rng.chisquare(nu[..., None] - np.arange(n), shape[:-1]))
        bartlett = np.tril(rng.standard_normal(shape), -1) + diagonal[..., None] * np.eye(n)
        factor = np.linalg.cholesky(V) @ bartlett
        return factor @ factor.swapaxes(-1, -2)

    @staticmethod
    def start(nu: Expr, V: Expr) -> Expr:
        return nu[..., None, None] * V


def WishartBartlett(
    name: str,
    S: Any,
    nu: Any,
    is_cholesky: bool = False,
    return_cholesky: bool = False,
    testval: Any = None,
    *,
    initval: Any = None,
    model: Any = None,
) -> Expr:
    """`Wishart(nu, S)` as a deterministic of the free variables `<name>_c` and `<name>_z`.

    With `is_cholesky`, `S` is the Cholesky factor of the scale matrix. With `return_cholesky`,
    the result is the Cholesky factor of the Wishart matrix. `initval` (or `testval`) is a
    start for that matrix.

        precision = pm.WishartBartlett("precision", S=np.eye(3), nu=4)
    """
    with naming(name, family="WishartBartlett"):
        model = current_model(model)
        _check_unused(model, [name, f"{name}_c", f"{name}_c_log__", f"{name}_z"])
        S, nu = checked("S", S, cholesky_factor if is_cholesky else positive_definite), as_expr(nu)
        n, scale = S.shape[-1], S if is_cholesky else pmath.cholesky(S)
        if S.ndim != 2 or n < 2 or nu.ndim:
            raise ValueError("S must be one matrix, at least 2 by 2, and nu a number")
        if always(nu <= n - 1):
            raise ValueError(f"nu must be above {n - 1}, the side of S less one")
        if initval is not None and testval is not None:
            raise ValueError("give only one of initval and testval")
        below, squares, normals = np.tril_indices(n, -1), None, None
        if (start := testval if initval is None else initval) is not None:
            start = checked("initval", start, positive_definite)
            if start.shape != S.shape:
                raise ValueError(f"initval has shape {start.shape}, but S has shape {S.shape}")
            start = pmath.cholesky(start)
            start = pmath.solve_triangular(scale, start, lower=True)
            squares, normals = ops.square(pmath.extract_diag(start)), start[below]

    c = ChiSquared(f"{name}_c", nu - np.arange(n), initval=squares, model=model)
    z = Normal(f"{name}_z", 0, 1, shape=len(below[0]), initval=normals, model=model)
    factor = scale @ (pmath.diag(pmath.sqrt(c)) + placed(as_expr(z), below, n))
    return model.add_deterministic(name, factor if return_cholesky else times_transpose(factor))
