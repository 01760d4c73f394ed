"""Finite mixtures, with the component assignments marginalised out."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable
from functools import reduce
from typing import Any

import numpy as np

from ppl import math as pmath
from ppl.distributions.arguments import Component, Shape, as_shape, scale_from
from ppl.distributions.base import Distribution
from ppl.distributions.constraints import (
    Constraint,
    Integers,
    Interval,
    arrays_of,
    real,
    weights,
    whole,
)
from ppl.distributions.drawing import Values
from ppl.distributions.families.categorical import draw_labels
from ppl.distributions.families.chosen import draw_from_axis, draw_from_list
from ppl.distributions.families.components import (
    as_component,
    conditions_of,
    has_atoms,
    joint_shape,
)
from ppl.distributions.families.normal import Normal
from ppl.distributions.special import HALF_LOG_TWO_PI
from ppl.graph import Expr, as_expr, is_random, ops

# PyMC3's. It admits the weights of a truncated stick-breaking process.
WEIGHT_TOLERANCE = 1e-5
# Up to here, a term for each component keeps a row's work in registers; past it, code grows.
MOST_UNROLLED = 8


def _log_sum(terms: list[Expr]) -> Expr:
    """log(sum(exp(terms))), elementwise."""
    if len(terms) <= 2:
        return reduce(pmath.logaddexp, terms)
    if len(terms) > MOST_UNROLLED:
        return pmath.logsumexp(pmath.stack(pmath.broadcast_arrays(*terms)), 0, keepdims=False)
    largest = ops.stop_gradient(reduce(ops.maximum, terms))
    shift = ops.where(ops.isfinite(largest), largest, 0.0)
    return ops.log(reduce(ops.add, [ops.exp(term - shift) for term in terms])) + shift


class Mixture(Distribution):
    """A value from one of several components, which is chosen with probabilities `w`.

    `comp_dists` is a list of `.dist(...)`s, or a single one with an axis over the components:
    its last, or for a multivariate one the last before those of a value. The last axis of `w`
    is over the components too, and sums to 1.

    Where some components have point masses and others a density, as in a hurdle model, a value
    that has a point mass is credited to the point masses alone.

        pm.Mixture("y", w=[0.9, 0.1], comp_dists=[pm.Normal.dist(0, 1), pm.Cauchy.dist(0, 5)])
        pm.Mixture("counts", w=w, comp_dists=pm.Poisson.dist(mu=rates), observed=counts)
    """

    domains = {"w": weights}
    comp_dists: Any

    @staticmethod
    def parametrise(w: Any, comp_dists: Component) -> dict[str, Any]:
        listed = isinstance(comp_dists, Iterable) and not isinstance(comp_dists, Expr | str)
        given = comp_dists if listed else [comp_dists]
        parts = [as_component("each of comp_dists", part) for part in given]
        events = [part.shape[len(part.shape) - part.event_ndim :] for part in parts]
        if len(set(events)) != 1:
            raise ValueError(f"comp_dists must have values of one shape, but they have {events}")
        discrete = all(part.discrete for part in parts)
        return {
            "w": w,
            "comp_dists": parts if listed else parts[0],
            "event_ndim": parts[0].event_ndim,
            "discrete": discrete,
            "has_point_masses": not discrete and any(map(has_atoms, parts)),
        }

    @staticmethod
    def relations(w: Expr) -> dict[str, Expr]:
        return {"w must sum to 1": abs(pmath.sum(w, axis=-1) - 1) <= WEIGHT_TOLERANCE}

    @property
    def _is_batched(self) -> bool:
        return not isinstance(self.comp_dists, list)

    @property
    def _parts(self) -> list[Distribution]:
        return [self.comp_dists] if self._is_batched else self.comp_dists

    def event_shape(self) -> Shape:
        shape = self._parts[0].shape
        return shape[len(shape) - self.event_ndim :]

    def _batch_shape(self) -> Shape:
        w = self.params["w"]
        batches = [part.shape[: len(part.shape) - self.event_ndim] for part in self._parts]
        count = len(batches)
        if self._is_batched:
            count, batches = math.prod(batches[0][-1:]), [batches[0][:-1]]
        if count != w.shape[-1]:
            shape = f" (shape {self.comp_dists.shape})" if self._is_batched else ""
            raise ValueError(
                f"w has {w.shape[-1]} weights along its last axis, but comp_dists has "
                f"{count} components{shape}"
            )
        named = {f"component {k}": batch for k, batch in enumerate(batches)}
        return joint_shape(w=w.shape[:-1], **named)

    def conditions(self) -> dict[str, Expr]:
        conditions = super().conditions()
        if self._is_batched:
            return conditions | conditions_of("the components", self.comp_dists, reduced=1)
        for k, part in enumerate(self.comp_dists):
            conditions |= conditions_of(f"component {k}", part)
        return conditions

    @property
    def support(self) -> Constraint:
        """The components' own if they share one, and else the least interval around them all."""
        first = self._parts[0]
        supports = [part.support for part in self._parts]
        shared = type(first).support if self._is_batched else supports[0]
        if all(support is shared for support in supports):
            return shared
        if self.event_ndim:
            return arrays_of(whole if self.discrete else real, self.event_ndim)
        lower = self._outermost([s.lower for s in supports], pmath.minimum, pmath.min)
        upper = self._outermost([s.upper for s in supports], pmath.maximum, pmath.max)
        return (Integers if self.discrete else Interval)(lower, upper)

    def _outermost(self, bounds: list[Any], of_two: Callable, of_axis: Callable) -> Expr | None:
        if any(bound is None for bound in bounds):
            return None
        bound = reduce(of_two, bounds)
        return of_axis(bound, axis=-1) if self._is_batched and bound.ndim else bound

    def _of_each(self, method: str, x: Expr) -> Any:
        """A method of each component: a list, or with a last axis if batched."""
        if self._is_batched:
            return getattr(self.comp_dists, method)(pmath.expand_dims(x, self._axis))
        return [getattr(part, method)(x) for part in self.comp_dists]

    def _weighted(self, terms: Any) -> Any:
        log_w = ops.log(self.params["w"])
        if self._is_batched:
            return log_w + terms
        return [log_w[..., k] + term for k, term in enumerate(terms)]

    def has_atom_at(self, x: Expr) -> Expr:
        if not has_atoms(self):
            return as_expr(False)
        w, atoms = self.params["w"], self._of_each("has_atom_at", x)
        is_used = as_expr(np.ones(w.shape[-1], bool)) if is_random(w) else w > 0
        if self._is_batched:
            return pmath.any(ops.logical_and(is_used, atoms), axis=-1)
        used = [ops.logical_and(is_used[..., k], atom) for k, atom in enumerate(atoms)]
        return reduce(ops.logical_or, used)

    def component_logps(self, x: Expr) -> Any:
        """The components' `logp`, on one footing: a list, or with a last axis if batched.

        A probability and a density cannot be added, since the former is infinitely larger.
        """
        logps = self._of_each("logp", x)
        if not self.has_point_masses:
            return logps
        is_atom, masses = self.has_atom_at(x), self._of_each("log_mass", x)
        if self._is_batched:
            return ops.where(is_atom[..., None], masses, logps)
        return [ops.where(is_atom, mass, logp) for mass, logp in zip(masses, logps, strict=True)]

    @staticmethod
    def _summed(terms: Any) -> Expr:
        if isinstance(terms, list):
            return _log_sum(terms)
        return pmath.logsumexp(terms, axis=-1, keepdims=False)

    def log_density(self, x: Expr, w: Expr) -> Expr:
        return self._summed(self._weighted(self.component_logps(x)))

    def logcdf(self, value: Any) -> Expr:
        """`log P(X <= value)`."""
        return self._tail("logcdf", as_expr(value))

    def logsf(self, value: Any) -> Expr:
        """`log P(X > value)`."""
        return self._tail("logsf", as_expr(value))

    def _tail(self, method: str, x: Expr) -> Expr:
        self._check_value_shape(x)
        total = self._summed(self._weighted(self._of_each(method, x)))
        return self._masked(pmath.minimum(total, 0.0), x)

    def start(self, w: Expr) -> Expr:
        """The heaviest component's initial value: the mean may lie where no component has mass."""
        heaviest = pmath.argmax(w, axis=-1)[..., *[None] * self.event_ndim]
        if self._is_batched:
            starts = list(
                pmath.moveaxis(self._with_component_axis().initial_value(), self._axis, 0)
            )
        else:
            starts = [part.initial_value() for part in self.comp_dists]
        chosen = [ops.where(heaviest == k, start, 0) for k, start in enumerate(starts)]
        return reduce(ops.add, chosen)

    @property
    def _axis(self) -> int:
        """The axis of the components, in the shape of a batched `comp_dists`."""
        return -1 - self.event_ndim

    def _with_component_axis(self) -> Distribution:
        return self.comp_dists.with_shape(self._component_shape(self.implied_shape))

    def _component_shape(self, shape: Shape) -> Shape:
        batch = len(shape) - self.event_ndim
        return (*shape[:batch], self.params["w"].shape[-1], *shape[batch:])

    def _draw_batch(
        self, rng: np.random.Generator, draws: int, values: Values, shape: Shape
    ) -> np.ndarray:
        w = self.parameter_values(draws, values, shape)["w"]
        labels = draw_labels(rng, (draws, *shape[: len(shape) - self.event_ndim]), w)
        return self.draw_given(labels, rng, values, shape)

    def draw_given(
        self, labels: np.ndarray, rng: np.random.Generator, values: Values, shape: Shape
    ) -> np.ndarray:
        """For each draw and event, a value of the component that `labels` names."""
        draw = draw_from_axis if self._is_batched else draw_from_list
        return draw(self.comp_dists, labels, rng, values, shape).astype(self.dtype, copy=False)


class NormalMixture(Mixture):
    """A mixture of normals with weights `w`, means `mu`, and scales `sigma` or precisions `tau`.

    The last axis of each is over the components. `comp_shape`, which is seldom needed, is a shape
    to which the components are broadcast.

        pm.NormalMixture("y", w=w, mu=means, sigma=scales, observed=y)
    """

    @staticmethod
    def parametrise(  # type: ignore[override]
        w: Any, mu: Any, sigma: Any = None, tau: Any = None, sd: Any = None, comp_shape: Any = ()
    ) -> dict[str, Any]:
        normals = Normal.dist(mu, scale_from(sigma=sigma, tau=tau, sd=sd))
        shape = joint_shape(
            w=as_expr(w).shape[-1:], mu_and_sigma=normals.shape, comp_shape=as_shape(comp_shape)
        )
        parameters = Mixture.parametrise(w, normals.with_shape(shape))
        return parameters | normals.params

    def log_density(self, x: Expr, w: Expr) -> Expr:
        count = w.shape[-1]
        if count > MOST_UNROLLED:
            return super().log_density(x, w)
        mu, sigma = self.comp_dists.mu, self.comp_dists.sigma
        heights = ops.log(w) - ops.log(sigma) - HALF_LOG_TWO_PI

        def term(k: int) -> Expr:
            z = (x - _of_component(mu, k)) / _of_component(sigma, k)
            return heights[..., k] - 0.5 * ops.square(z)

        return _log_sum([term(k) for k in range(count)])


def _of_component(parameter: Expr, k: int) -> Expr:
    return parameter[..., k % parameter.shape[-1]] if parameter.ndim else parameter
