"""A model's variables as value leaves, and its log-density as a list of terms over them."""

from __future__ import annotations

from collections.abc import Collection, Iterable
from dataclasses import dataclass, replace
from typing import Literal

import numpy as np

from ppl.common.errors import naming
from ppl.distributions import Distribution
from ppl.distributions.transforms import Transform
from ppl.graph import FLOAT, Expr, Placeholder, Shape, as_expr, constant_value, ops, own_constant
from ppl.graph.tally import rejecting_failures
from ppl.model.checks import check_observed
from ppl.model.errors import check_elements
from ppl.model.joint.resolver import AFTER_SET_DATA, Resolver, fresh_leaf, transform_of, value_shape
from ppl.model.joint.total_size import check_no_minibatch, check_rows_match, likelihood_weight
from ppl.model.missing import MissingValues, is_left_out
from ppl.model.variables import FreeVariable, ObservedVariable, PotentialTerm, RandomVariable


@dataclass(frozen=True, eq=False)
class Term:
    """One summand of the joint log-density, not yet summed over its elements.

    A Jacobian has the transformed name of its variable, and a prior the natural one. `value` is
    what `distribution` is evaluated at; the distribution's parameters need `Joint.resolve`.
    """

    name: str
    kind: Literal["prior", "jacobian", "likelihood", "potential"]
    logp: Expr
    distribution: Distribution | None = None
    value: Expr | None = None
    gaps: MissingValues | None = None
    weight: float = 1.0  # from `total_size`; it is already a factor of `logp`


@dataclass(frozen=True, eq=False)
class Parameter:
    """A free variable: `leaf` is what samplers move, and `natural` the value that it gives."""

    variable: FreeVariable
    distribution: Distribution
    transform: Transform | None
    leaf: Placeholder
    natural: Expr
    gaps: MissingValues | None = None


class TermBuilder:
    """Binds each variable in turn, so that later ones are expressed in the leaves of earlier ones.

    Variables named in `untransformed` get their natural value as their leaf.
    """

    def __init__(self, resolve: Resolver, untransformed: Collection[str] = ()) -> None:
        self.resolve, self.untransformed = resolve, untransformed
        self.parameters: list[Parameter] = []
        self.terms: list[Term] = []

    def add(self, variables: Iterable[RandomVariable], potentials: Iterable[PotentialTerm]) -> None:
        for variable in variables:
            with naming(variable.name):
                if isinstance(variable, ObservedVariable):
                    self._add_observed(variable)
                elif isinstance(variable, FreeVariable) and variable.imputes is None:
                    self._add_free(variable)
        for potential in potentials:
            with naming(potential.name):
                if self.resolve.has_data:
                    check_no_minibatch(potential)
                self.terms.append(Term(potential.name, "potential", self.resolve(potential)))
        logps = rejecting_failures([term.logp for term in self.terms])
        self.terms = [replace(term, logp=x) for term, x in zip(self.terms, logps, strict=True)]

    def _add_free(self, variable: FreeVariable) -> None:
        distribution = self.resolve.distribution(variable)
        check_elements(variable.name, distribution.shape)
        shape = value_shape(variable, distribution)
        transform = transform_of(variable, distribution)
        natural = self._add_unknown(variable, distribution, transform, shape)
        logp = self._logp(variable, distribution, natural)
        self.terms.append(Term(variable.name, "prior", logp, distribution, natural))

    def _add_unknown(
        self,
        variable: FreeVariable,
        distribution: Distribution,
        transform: Transform | None,
        shape: tuple[int, ...],
        gaps: MissingValues | None = None,
    ) -> Expr:
        resolve, transformed = self.resolve, variable.transformed
        if transform is None or transformed is None or variable.name in self.untransformed:
            leaf = fresh_leaf(variable.name, shape, variable.dtype)
            natural: Expr = leaf
            if transform is not None and transformed is not None:
                resolve.bind(transformed, resolve(transform.forward(leaf)))
            transform = None
        else:
            same = shape == variable.shape
            leaf_shape = transformed.shape if same else transform.transformed_shape(shape)
            leaf = fresh_leaf(transformed.name, leaf_shape, FLOAT)
            natural = resolve(transform.backward(leaf))
            resolve.bind(transformed, leaf)
            self.terms.append(Term(leaf.name, "jacobian", resolve(transform.jacobian_det(leaf))))
        resolve.bind(variable, natural)
        self.parameters.append(Parameter(variable, distribution, transform, leaf, natural, gaps))
        return natural

    def _logp(self, variable: RandomVariable, distribution: Distribution, value: Expr) -> Expr:
        # A user's density function closes over expressions of the old shapes: do not call it again.
        same = distribution is variable.distribution or distribution.closes_over_graph
        return self.resolve(variable.logp_elemwiset if same else distribution.logp(value))

    def _known(self, expression: Expr) -> np.ndarray | None:
        return constant_value(self.resolve(expression))

    def _add_observed(self, variable: ObservedVariable) -> None:
        if isinstance(variable.observations, dict):
            logp = self.resolve(variable.logp_elemwiset)
            self._add_likelihood(variable, logp, None, None, None)
            return
        with naming(variable.name, AFTER_SET_DATA):
            distribution = self.resolve.distribution(variable)
            value = self.resolve(variable.observations)
            if value_shape(variable, distribution) != value.shape:
                raise ValueError(
                    f"the observed data have shape {value.shape}, but the data in its parameters "
                    f"or dims now give it shape {distribution.shape}"
                )
        if self.resolve.has_data:
            value = check_observed(distribution, value, self._known)
        data = constant_value(value)
        gaps = MissingValues.of(value)
        if gaps is not None and is_left_out(distribution):
            self._add_present(variable, distribution, value, gaps)
            return
        if (gaps is None) != (variable.missing is None):
            raise ValueError(
                "set_data cannot add gaps to data that had none, or remove all of them, because "
                f"'{variable.name}_missing' is a variable of the model. Build the model again"
            )
        if gaps is not None and variable.missing is not None:
            transform = gaps.transform(transform_of(variable, distribution))
            missing = self._add_unknown(variable.missing, distribution, transform, gaps.shape, gaps)
            value = gaps.filled(missing)
        elif data is not None and data.dtype != variable.dtype:
            value = own_constant(data.astype(variable.dtype))
        self.resolve.bind(variable, value)
        logp = self._logp(variable, distribution, value)
        self._add_likelihood(variable, logp, distribution, value, gaps)

    def _add_present(
        self,
        variable: ObservedVariable,
        distribution: Distribution,
        data: Expr,
        gaps: MissingValues,
    ) -> None:
        """The gaps add no term, and stay NaN for whatever reads the variable."""
        self.resolve.bind(variable, data)
        present = gaps.data[~gaps.mask]
        value = own_constant(np.where(gaps.mask, present[0] if present.size else 0.0, gaps.data))
        logp = ops.where(gaps.mask, 0.0, self.resolve(distribution.logp(value)))
        self._add_likelihood(variable, logp, distribution, value, gaps)

    def _add_likelihood(
        self,
        variable: ObservedVariable,
        logp: Expr,
        distribution: Distribution | None,
        value: Expr | None,
        gaps: MissingValues | None,
    ) -> None:
        weight = 1.0
        if self.resolve.has_data:
            check_rows_match(variable)
        if variable.total_size:
            weight = likelihood_weight(variable, self._rows(variable, logp, value))
        weighted = logp if weight == 1.0 else logp * as_expr(weight)
        term = Term(variable.name, "likelihood", weighted, distribution, value, gaps, weight)
        self.terms.append(term)

    def _rows(self, variable: ObservedVariable, logp: Expr, value: Expr | None) -> Shape:
        """The axes over observations, also if a user's density has summed them."""
        if logp.ndim:
            return logp.shape
        if value is not None:
            return value.shape[: value.ndim - variable.distribution.event_ndim]
        parts = self.resolve.all(variable.observed_parts.values())
        return max((part.shape[:1] for part in parts), default=())


def total_of(logps: Iterable[Expr]) -> Expr:
    """The sum of all their elements."""
    return sum((logp.sum() for logp in logps), as_expr(0.0))


def pointwise(term: Term) -> Expr:
    """The log-likelihood of each observation. With gaps: of those that are present, flat."""
    logp = term.logp if term.weight == 1.0 else term.logp / term.weight
    if term.distribution is None or term.value is None:
        return logp
    rows = term.value.shape[: term.value.ndim - term.distribution.event_ndim]
    if logp.shape != rows and logp.size == np.prod(rows):
        logp = logp.reshape(rows)
    if term.gaps is None:
        return logp
    gaps = term.gaps.mask.reshape(int(np.prod(rows)), -1)
    if logp.shape != rows or np.any(gaps.any(axis=1) != gaps.all(axis=1)):
        raise ValueError(
            f"'{term.name}' has no pointwise log-likelihood, because its distribution ties imputed "
            "values to observed ones. Leave out the incomplete rows to compare models."
        )
    return logp.reshape(-1)[np.flatnonzero(~gaps.any(axis=1))]
