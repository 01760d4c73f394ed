"""Conjugate layers: variables with unknown parameters that can be integrated out in closed form.

The prior, and the terms that read the variable, must be linear in the sufficient statistics of
the Gamma, Beta or Dirichlet family. Their slopes are the prior's parameters and what data add.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from ppl.distributions import constraints, transforms
from ppl.graph import (
    Expr,
    Placeholder,
    as_expr,
    calls_python,
    constant_value,
    dependents,
    freeze,
    leaves,
    ops,
    single_value,
    stabilise,
    substitute,
)
from ppl.graph.analysis.dependence import dependence
from ppl.graph.analysis.values import is_nonnegative
from ppl.model import Joint
from ppl.model.joint.terms import Parameter
from ppl.structure.integrals import Integral, Slopes, integral
from ppl.structure.linear_form import LinearForm, NoForm
from ppl.structure.marginal import MOST_VARIABLES, TOO_MANY
from ppl.structure.repair import Decision, Repair, Target, eliminated, listed, refusals
from ppl.structure.statistics import Domain, Statistics

# The transforms that map onto all of a domain. One such as `ordered` cuts it down.
_DOMAINS: dict[type, Domain] = {
    transforms.Log: "positive",
    transforms.LogOdds: "unit",
    transforms.StickBreaking: "simplex",
}
_ENDS = {"positive": [0, math.inf], "unit": [0, 1]}


class _Term(NamedTuple):
    name: str
    kind: str
    logp: Expr


class _Layer:
    """A variable whose prior is in a conjugate family; `NoForm` if it is not."""

    def __init__(self, unknown: Parameter, domain: Domain, prior: Expr) -> None:
        self.unknown, self.name = unknown, unknown.variable.name
        self._x = Placeholder(self.name, unknown.natural.shape)
        self.statistics = statistics = Statistics(self._x, domain)
        self.constant, self.prior = self.linear(prior)
        read = {part.node for part in self.prior.parts}
        powers = [power for power, leaf in statistics.powers.items() if leaf in read]
        self.power = powers[0] if powers else 1.0
        self.family = statistics.of_family(self.power)
        if len(powers) != (domain == "positive") or not read <= set(self.family):
            raise NoForm

    def linear(self, logp: Expr, wanted: Sequence[Expr] = ()) -> tuple[Expr, LinearForm]:
        """The part of a term that is free of the variable, and the rest."""
        (natural,) = freeze([self.unknown.natural])
        (logp,) = stabilise(substitute([logp], {natural: self._x}))
        if self.unknown.leaf in set(leaves([logp])) or calls_python([logp], on=[self._x]):
            raise NoForm
        rewritten, form = self.statistics.linear(logp, wanted)
        zeros = {x: ops.zeros(x.shape) for x in self.statistics.leaves}
        return substitute([rewritten], zeros)[0], form


class Collapse(Repair):
    """Integrates out Gamma, Beta and Dirichlet layers, whose funnels no centring removes."""

    switch = "collapse"
    subject = "Beta, Gamma or Dirichlet priors with unknown parameters"

    def find(self, target: Target) -> list[_Layer]:
        candidates = [
            (x, domain)
            for x in reversed(self.joint.parameters)
            if x.leaf.name in target.moved and x.leaf.size and x.gaps is None
            if (domain := _DOMAINS.get(type(x.transform)))
            if any(constant_value(as_expr(p)) is None for p in x.distribution.inputs)
        ]
        if not candidates:
            return []
        # The terms are still the model's own, as this repair comes first.
        self._terms = [
            _Term(term.name, term.kind, logp)
            for term, logp in zip(self.joint.terms, target.logps, strict=True)
        ]
        priors = {term.name: term.logp for term in self._terms if term.kind == "prior"}
        found = []
        for x, domain in candidates:
            prior = priors[x.variable.name]
            if len(_unknowns([prior])) > 1 and _fills(self.joint, x, domain):
                try:
                    found.append(_Layer(x, domain, prior))
                except NoForm:
                    continue
        return found

    def plan(self, target: Target, found: Sequence[_Layer]) -> Target:
        self._collapsed: list[str] = []
        self._refused: dict[str, str] = {}
        if len(found) > MOST_VARIABLES:
            self._refused[f"{len(found)} layers"] = TOO_MANY
            return target
        for layer in found:
            try:
                self._terms, made = self._integrate(layer, target)
            except NoForm as reason:
                self._refused[layer.name] = str(reason)
                continue
            self._collapsed.insert(0, layer.name)
            logps = [term.logp for term in self._terms]
            target = target.without(layer.unknown.leaf, logps, made.draw, made.noise)
        return target

    def _integrate(self, layer: _Layer, target: Target) -> tuple[list[_Term], Integral]:
        leaf = layer.unknown.leaf
        reading = dependents([term.logp for term in self._terms], [leaf])
        own = (layer.name, "prior"), (leaf.name, "jacobian")
        kept, added = [], LinearForm([], [])
        for term in self._terms:
            if term.logp not in reading:
                kept.append(term)
            elif term[:2] not in own:
                constant, form = self._evidence(layer, term, target)
                kept.append(term._replace(logp=constant))
                added.parts.extend(form.parts)
        slopes = [Slopes(layer.prior.slope(x), added.slope(x)) for x in layer.family]
        self._check_untied([x.added for x in slopes], target)
        made = integral(
            layer.name, layer.statistics.domain, layer.family[0].shape, slopes, layer.power
        )
        self._check_normalised(layer, made, target)
        logps = [ops.guard(part.node, 0.0) for part in layer.prior.conditions] + [made.logp]
        return kept + [_Term(layer.name, "prior", logp) for logp in logps], made

    def _evidence(self, layer: _Layer, term: _Term, target: Target) -> tuple[Expr, LinearForm]:
        """A term that reads the layer, taken apart."""
        unknowns = {x.variable.name: x for x in self.joint.parameters}
        is_prior = term.kind == "prior" and not unknowns[term.name].variable.is_discrete
        if is_prior or term.kind == "jacobian":
            raise NoForm(f"the unobserved variable '{term.name}' depends on it")
        # Labels and switch points are summed out far more cheaply while the rows stay apart.
        allowed = {x.leaf for x in unknowns.values() if x.gaps or x.variable.name == term.name}
        for x in sorted(_unknowns([term.logp]), key=lambda x: x.name):
            if x.name not in target.moved and x not in allowed:
                raise NoForm(f"'{term.name}' reads it together with '{x.name}'")
        try:
            constant, form = layer.linear(term.logp, layer.family)
        except NoForm:
            raise NoForm(f"the way that '{term.name}' uses it is not conjugate") from None
        # A negative count could leave no integral. Only a Potential can hide one in unknowns.
        signs = (layer.power, -1) if layer.statistics.domain == "positive" else (1, 1)
        for sign, x in zip(signs, layer.family, strict=False):
            (slope,) = stabilise([form.slope(x) if sign > 0 else -form.slope(x)])
            is_checked = term.kind == "potential" or constant_value(slope) is not None
            if is_checked and not is_nonnegative(slope):
                raise NoForm(f"'{term.name}' could make its conditional distribution improper")
        return constant, form

    def _check_untied(self, slopes: list[Expr], target: Target) -> None:
        read = _unknowns(slopes)
        for x in self.joint.parameters:
            if x.leaf in read and x.leaf.name not in target.moved and x.gaps is None:
                tables = dependence(slopes, x.leaf)
                if tables is None or max(map(len, tables)) > 1:
                    raise NoForm(f"that would tie the elements of '{x.leaf.name}' together")

    def _check_normalised(self, layer: _Layer, made: Integral, target: Target) -> None:
        """The integral leaves out the prior's constant, which a user's own density may lack."""
        state = self.joint.start_state()
        moved = self.joint.layout.indices(sorted(target.moved))
        nearby = state.copy()
        nearby[moved] += 0.1 * np.cos(1.0 + np.arange(len(moved)))
        sums = stabilise([ops.total(layer.constant), ops.total(made.log_normaliser)])
        for point in state, nearby:
            with np.errstate(all="ignore"):
                constant, normaliser = self.joint.evaluate(sums, point)
            if abs(constant + normaliser) > 1e-6 * (layer.unknown.leaf.size + abs(constant)):
                raise NoForm("its prior density does not integrate to 1")

    def explain(self) -> Decision:
        sentences = []
        if self._collapsed:
            done = f"Integrated out {listed(self._collapsed)} by conjugacy"
            sentences.append(eliminated(done, self.switch))
        sentences += refusals("Did not integrate out {}", self._refused)
        return Decision(" ".join(sentences), is_used=bool(self._collapsed))


def _unknowns(graphs: Sequence[Expr]) -> set[Placeholder]:
    return {x for x in leaves(graphs) if isinstance(x, Placeholder)}


def _fills(joint: Joint, unknown: Parameter, domain: Domain) -> bool:
    """Whether the variable's support is the whole domain."""
    support = unknown.distribution.support
    if isinstance(support, constraints.Simplex):
        return domain == "simplex"
    if not isinstance(support, constraints.Interval) or support.lower is None:
        return False
    ends = [math.inf if x is None else x for x in (support.lower, support.upper)]
    known = [single_value(joint.resolve([x])[0]) if isinstance(x, Expr) else x for x in ends]
    return known == _ENDS.get(domain)
