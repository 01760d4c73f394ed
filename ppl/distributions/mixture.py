"""Finite mixtures, with the labels summed out."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable
from functools import reduce
from typing import Any

import numpy as np

from ppl import math as pmath
from ppl.distributions.arguments import Shape, as_shape, scale_from
from ppl.distributions.base import Distribution
from ppl.distributions.components import check_component, conditions_of, joint_shape
from ppl.distributions.constraints import (
    Constraint,
    Integers,
    Interval,
    Vector,
    real,
    weights,
    whole,
)
from ppl.distributions.drawing import Values
from ppl.distributions.normal import Normal
from ppl.distributions.special import HALF_LOG_TWO_PI
from ppl.graph import Expr, as_expr, ops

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

    Where discrete and continuous components are mixed, as in a hurdle model, a value that a
    discrete component can take is credited to the discrete components alone.

        pm.Mixture("y", w=[0.9, 0.1], comp_dists=[pm.Normal.dist(0, 1), pm.Cauchy.dist(0, 5)])
        pm.Mixture("counts", w=w, comp_dists=pm.Poisson.dist(mu=rates), observed=counts)
    """

    domains = {"w": weights}
    comp_dists: Any

    @staticmethod
    def parametrise(w: Any, comp_dists: Any) -> dict[str, Any]:
        listed = isinstance(comp_dists, Iterable) and not isinstance(comp_dists, Expr | str)
        parts = list(comp_dists) if listed else [comp_dists]
        for part in parts:
            check_component("each of comp_dists", part)
        events = [part.shape[len(part.shape) - part.event_ndim :] for part in parts]
        if len(set(events)) != 1:
            raise ValueError(f"comp_dists must have values of one shape, but they have {events}")
        kinds = {part.discrete for part in parts}
        has_masses = len(kinds) > 1 or any(getattr(p, "has_point_masses", False) for p in parts)
        return {
            "w": w,
            "comp_dists": parts if listed else comp_dists,
            "event_ndim": parts[0].event_ndim,
            "discrete": kinds == {True},
            "has_point_masses": has_masses,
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
            element: Constraint = whole if self.discrete else real
            return reduce(lambda inner, _: Vector(inner), range(self.event_ndim), element)
        lower = self._outermost([s.lower for s in supports], pmath.minimum, pmath.min)
        upper = self._outermost([s.upper for s in supports], pmath.maximum, pmath.max)
        return (Integers if self.discrete else Interval)(lower, upper)

    def _outermost(self, bounds: list[Any], of_two: Callable, of_axis: Callable) -> Expr | None:
        if any(bound is None for bound in bounds):
            return None
        bound = reduce(of_two, bounds)
        return of_axis(bound, axis=-1) if self._is_batched and bound.ndim else bound

    def _weighted(self, method: str, x: Expr) -> Any:
        """log(w) plus a method of each component: a list, or with a last axis if batched."""
        log_w = ops.log(self.params["w"])
        if self._is_batched:
            spread = pmath.expand_dims(x, -1 - self.event_ndim)
            return log_w + getattr(self.comp_dists, method)(spread)
        return [log_w[..., k] + getattr(part, method)(x) for k, part in enumerate(self.comp_dists)]

    @staticmethod
    def _summed(terms: Any) -> Expr:
        if isinstance(terms, list):
            return _log_sum(terms)
        return pmath.logsumexp(terms, axis=-1, keepdims=False)

    def log_density(self, x: Expr, w: Expr) -> Expr:
        terms = self._weighted("logp", x)
        atoms = [part.support.holds(x) for part in self._parts if part.discrete]
        if atoms and not self.discrete:
            # A probability and a density cannot be added: the former is infinitely larger.
            is_atom = reduce(ops.logical_or, atoms)
            terms = [
                term if part.discrete else ops.where(is_atom, -math.inf, term)
                for term, part in zip(terms, self._parts, strict=True)
            ]
        return self._summed(terms)

    def logcdf(self, value: Any) -> Expr:
        """log P(X <= value)."""
        return self._tail("logcdf", as_expr(value))

    def logsf(self, value: Any) -> Expr:
        """log P(X > value)."""
        return self._tail("logsf", as_expr(value))

    def _tail(self, method: str, x: Expr) -> Expr:
        self._check_value_shape(x)
        return self._masked(pmath.minimum(self._summed(self._weighted(method, x)), 0.0), x)

    def start(self, w: Expr) -> Expr:
        """That of the heaviest component: the mean may lie where no component has any mass."""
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
        """Of the components, in the shape of a batched `comp_dists`."""
        return -1 - self.event_ndim

    def _with_component_axis(self) -> Distribution:
        return self.comp_dists.with_shape(self._component_shape(self.implied_shape))

    def _component_shape(self, shape: Shape) -> Shape:
        batch = len(shape) - self.event_ndim
        return (*shape[:batch], self.params["w"].shape[-1], *shape[batch:])

    def _labels(
        self, rng: np.random.Generator, draws: int, values: Values, shape: Shape
    ) -> np.ndarray:
        """A component for each event, with axes of length one for those of the event."""
        running = np.cumsum(self.parameter_values(draws, values, shape)["w"], axis=-1)
        batch = (draws, *shape[: len(shape) - self.event_ndim])
        labels = np.sum(running <= rng.random((*batch, 1)) * running[..., -1:], axis=-1)
        return labels.reshape(batch + (1,) * self.event_ndim)

    def _draw_batch(
        self, rng: np.random.Generator, draws: int, values: Values, shape: Shape
    ) -> np.ndarray:
        labels = self._labels(rng, draws, values, shape)
        if self._is_batched:
            every = self.comp_dists.draw_batch(rng, draws, values, self._component_shape(shape))
            chosen = np.take_along_axis(every, np.expand_dims(labels, self._axis), self._axis)
            return chosen.squeeze(self._axis)
        result = np.empty((draws, *shape), self.dtype)
        for k, part in enumerate(self.comp_dists):
            np.copyto(result, part.draw_batch(rng, draws, values, shape), where=labels == k)
        return result


class NormalMixture(Mixture):
    """A mixture of normals with weights `w`, means `mu`, and scales `sigma` or precisions `tau`.

    The last axis of each is over the components.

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
