"""The priors of a model that have a location and a scale, as centring needs to know them."""

from __future__ import annotations

import dataclasses
import graphlib
from collections import defaultdict
from collections.abc import Collection, Iterator
from typing import Any, Literal

from ppl import distributions
from ppl.graph import (
    Expr,
    Placeholder,
    as_expr,
    calls_python,
    ops,
    single_value,
    stabilise,
    toposort,
)
from ppl.graph.analysis.values import is_positive
from ppl.model.joint.joint import Joint
from ppl.model.joint.terms import Parameter
from ppl.structure.repair import Decision, Repair, Target, listed, switchable

Family = Literal["normal", "student", "laplace", "series", "standardised"]
# The family, location and scale, and then Student's degrees of freedom or a series' slope on its
# last value.
Form = tuple[Family, Any, Any, Any]


@dataclasses.dataclass(frozen=True, eq=False)
class ScaledPrior:
    """A free variable whose `leaf` is its location plus its scale times standard noise.

    In the family "standardised" the leaf is that noise, and the user has written out the sum.
    """

    name: str
    leaf: Placeholder
    family: Family
    parameters: list[Expr]  # as in `Form`, over the joint's values
    parents: list[str]  # the leaves that they depend on
    level: int = 0  # how deeply it is nested in other such priors


class Centre(Repair):
    """Learnt centring. NUTS applies it round the compiled density, so the graph stays as it is."""

    switch = "reparameterize"
    subject = "hierarchical priors or random walks left to reparameterise"

    def find(self, target: Target) -> list[ScaledPrior]:
        if target.block is not None:
            return []
        # A map that followed the eliminated variables would not leave the marginal invariant.
        barred = {name for name, leaf in self.joint.values.items() if leaf in target.draws}
        return scaled_priors(self.joint, target.moved, barred)

    def plan(self, target: Target, found: list[ScaledPrior]) -> Target:
        self._names = [prior.name for prior in found]
        return dataclasses.replace(target, centred=found)

    def explain(self) -> Decision:
        names = listed(self._names)
        done = f"Reparameterising {names}: warm-up chooses between centred and non-centred"
        return Decision(switchable(done, self.switch))


def scaled_priors(
    joint: Joint, moved: Collection[str], barred: Collection[str]
) -> list[ScaledPrior]:
    """The series among the leaves `moved`, and the priors whose scale depends on one of those.

    Priors are left out if their parameters depend on the leaves `barred`, or call Python.
    """
    found: dict[str, ScaledPrior] = {}
    names: dict[Expr, str] = {leaf: name for name, leaf in joint.values.items()}
    for unknown, family, parameters in _candidates(joint, moved):
        if family != "series" and not any(names.get(x) in moved for x in toposort(parameters[1:2])):
            continue
        nodes = toposort(parameters)
        if not any(names.get(x) in barred for x in nodes) and not calls_python(parameters):
            found[unknown.leaf.name] = ScaledPrior(
                unknown.variable.name,
                unknown.leaf,
                family,
                stabilise([x.astype(float) for x in parameters]),
                parents=[names[x] for x in nodes if x in names],
            )
    return _by_level(found)


def _candidates(
    joint: Joint, moved: Collection[str]
) -> Iterator[tuple[Parameter, Family, list[Expr]]]:
    standard = []
    for unknown in joint.parameters:
        if unknown.leaf.name in moved and (form := _form(unknown)):
            parameters = joint.resolve(map(as_expr, form[1:]))
            is_normal = type(unknown.distribution) is distributions.Normal
            if is_normal and [single_value(x) for x in parameters[:2]] == [0, 1]:
                standard.append(unknown)
            else:
                yield unknown, form[0], parameters
    if standard:
        own = {unknown.variable.name for unknown in standard}
        users: dict[Expr, list[Expr]] = defaultdict(list)
        for node in toposort(term.logp for term in joint.terms if term.name not in own):
            for x in node.inputs:
                users[x].append(node)
        for unknown in standard:
            if written_out := _written_out(unknown.leaf, users):
                yield unknown, "standardised", [*written_out, as_expr(0.0)]


def _form(unknown: Parameter) -> Form | None:
    kind = type(unknown.distribution)
    own = unknown.distribution.support.transform() if kind.is_sampled_as_noise else None
    hook = vars(kind).get("location_scale")
    if hook is None or unknown.gaps is not None or type(unknown.transform) is not type(own):
        return None
    form = hook(unknown.distribution)
    is_too_short = form is not None and form[0] == "series" and unknown.leaf.shape[0] < 2
    return None if is_too_short or not unknown.leaf.size else form


def _written_out(leaf: Expr, users: dict[Expr, list[Expr]]) -> tuple[Expr, Expr] | None:
    """The location and scale, if the model sees `leaf` only in `location + scale * leaf`."""

    def other_operand(node: Expr, op: Any) -> Expr | None:
        if len(users[node]) != 1 or users[node][0].op is not op:
            return None
        user = users[node][0]
        return user.inputs[user.inputs[0] is node] if user.shape == leaf.shape else None

    product, scale = leaf, None
    # A factor that can be 0 or negative is a coefficient, not a scale.
    while (factor := other_operand(product, ops.multiply)) is not None and is_positive(factor):
        product, scale = users[product][0], factor if scale is None else scale * factor
    if scale is None:
        return None
    location = other_operand(product, ops.add)
    return as_expr(0.0) if location is None else location, scale


def _by_level(priors: dict[str, ScaledPrior]) -> list[ScaledPrior]:
    """Parents first. Of two written-out effects that are each other's location, one is dropped."""
    while True:
        graph = {name: [x for x in prior.parents if x in priors] for name, prior in priors.items()}
        try:
            order = list(graphlib.TopologicalSorter(graph).static_order())
            break
        except graphlib.CycleError as error:
            del priors[next(x for x in error.args[1] if priors[x].family == "standardised")]
    levels: dict[str, int] = {}
    for name in order:
        levels[name] = max((levels[x] + 1 for x in graph[name]), default=0)
    nested = [dataclasses.replace(priors[name], level=levels[name]) for name in order]
    return sorted(nested, key=lambda prior: prior.level)
