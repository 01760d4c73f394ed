"""The Gaussian that a latent block follows given its hyperparameters, exactly or nearly.

The remainder of the log-density is summed up as a site `slope * eta - curvature * eta**2 / 2` for
each element of each predictor. Sites only shape a change of variables, `z = mean + inv(L.T) @ u`.
The density of `u` is the model's own at `z`, so the posterior is exact whatever they are.
"""

from __future__ import annotations

import weakref
from collections.abc import Sequence
from typing import Any

import numpy as np

from ppl.compiler.rows import reduce_rows
from ppl.graph import (
    Expr,
    Placeholder,
    as_expr,
    constant_value,
    gradient,
    loop,
    ops,
    stabilise,
    substitute,
    toposort,
)
from ppl.graph.loop import joined
from ppl.structure.latent.affine import Jacobians
from ppl.structure.latent.centred import Centred
from ppl.structure.latent.precision import Precision
from ppl.structure.latent.quadratic import Product, Quadratic, unguarded
from ppl.structure.repair import Target, total


def split(flat: Expr, like: Sequence[Expr]) -> dict[Expr, Expr]:
    """The inverse of `joined`, by the arrays that it stands for."""
    parts = loop.split(flat, [x.size for x in like]) if like else []
    return {x: part.reshape(x.shape) for x, part in zip(like, parts, strict=True)}


def _design_entries(logp: Expr) -> int:
    """The nonzero entries of the data in its matrix products."""
    operands = (x for node in toposort([logp]) if node.op is ops.matmul for x in node.inputs)
    return sum(int(np.count_nonzero(x)) for x in map(constant_value, operands) if x is not None)


class LatentModel:
    """A block's log-density, taken apart. `z` below is its coordinates, end to end."""

    def __init__(self, target: Target) -> None:
        assert target.block is not None
        self.block = target.block
        self.centred = Centred(stabilise([total(target.logps)])[0], self.block.latents)
        self.coordinates = self.centred.coordinates
        self.quadratic = Quadratic(self.centred.logp, self.coordinates)
        self.jacobians = Jacobians(self.coordinates)
        self.logp = reduce_rows(self.centred.logp)
        self.is_exact = self.quadratic.is_exact
        # A dense design, such as a basis, has become a QR factor, which gives the same precision.
        if self.is_exact and 2 * _design_entries(self.logp) < _design_entries(self.centred.logp):
            reduced = Quadratic(self.logp, self.coordinates)
            self.quadratic = reduced if reduced.is_exact else self.quadratic
        self.polynomial = unguarded(
            [self.logp if self.is_exact else reduce_rows(self.quadratic.polynomial)]
        )[0]
        self.n_sites = sum(x.size for x in self.quadratic.predictors)

    def at(self, z: Expr, outputs: Sequence[Expr]) -> list[Expr]:
        return substitute(outputs, split(z, self.coordinates))

    def latents_at(self, z: Expr) -> Expr:
        """The user's variables, end to end."""
        return joined(self.at(z, self.centred.to_latents))

    def remainder(self) -> tuple[Placeholder, Expr]:
        """The remainder as a function of the predictors, end to end."""
        eta = Placeholder("predictors", (self.n_sites,))
        return eta, substitute([self.quadratic.remainder], split(eta, self.quadratic.predictors))[0]


class Conditional:
    """The change of variables for these sites: a row of curvatures and one of slopes."""

    def __init__(self, model: LatentModel, sites: Any) -> None:
        self.model, self.cost = model, 0.0
        self.log_jacobian, self.surrogate = model.centred.log_jacobian, model.polynomial
        self.mean = ops.zeros((0,))
        if not model.block.size:
            return
        predictors, products = model.quadratic.predictors, list(model.quadratic.products)
        curvatures, slopes = (split(row, predictors) for row in as_expr(sites))
        for eta in predictors:
            products.append(Product(-0.5 * curvatures[eta], eta, eta))
            self.surrogate += ops.total(slopes[eta] * eta - 0.5 * curvatures[eta] * ops.square(eta))
        self._precision = precision = Precision(products, model.jacobians, model.block.size)
        slope = joined(gradient(self.surrogate, model.coordinates))
        (linear,) = model.at(ops.zeros((model.block.size,)), [slope])
        self.mean = precision.colour(precision.solve_lower(linear))
        self.log_jacobian -= precision.half_log_det
        self.cost = precision.cost

    def z(self, u: Expr) -> Expr:
        return self.mean + self._precision.colour(u) if u.size else u

    def u(self) -> Expr:
        """`u` as an expression of the user's variables."""
        z = joined(list(self.model.centred.from_latents.values()))
        return self._precision.whiten(z - self.mean)

    def logp(self, u: Expr) -> Expr:
        """The joint log-density of the hyperparameters and `u`."""
        return self.model.at(self.z(u), [self.model.logp])[0] + self.log_jacobian

    def laplace(self) -> Expr:
        """`logp` at `u = 0`: for an exact block, the marginal density of the hyperparameters."""
        # There the gradient in the latents is zero, so the mean's own derivative is not needed.
        mean = ops.stop_gradient(self.mean) if self.model.is_exact else self.mean
        return self.model.at(mean, [self.model.logp])[0] + self.log_jacobian


_models: weakref.WeakKeyDictionary[Target, LatentModel] = weakref.WeakKeyDictionary()


def latent_model(target: Target) -> LatentModel:
    """The target's block, taken apart once."""
    if target not in _models:
        _models[target] = LatentModel(target)
    return _models[target]
