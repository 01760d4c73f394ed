"""The priors of a model that have a location and a scale, as centring needs to know them."""

from __future__ import annotations

from collections.abc import Callable, Collection
from dataclasses import dataclass
from typing import Any, Literal

from ppl import distributions
from ppl.distributions import transforms
from ppl.graph import Expr, Placeholder, as_expr, ops, stabilise, toposort
from ppl.model.joint import Joint
from ppl.model.terms import Unknown

Family = Literal["normal", "student", "laplace", "series"]

# For exactly these classes, as a subclass may change the density: the family, the location, the
# scale, and then Student's degrees of freedom or a series' slope on its last value.
_FORMS: dict[type, Callable[[Any], tuple[Family, Any, Any, Any]]] = {
    distributions.Normal: lambda d: ("normal", d.mu, d.sigma, 0.0),
    distributions.Lognormal: lambda d: ("normal", d.mu, d.sigma, 0.0),
    distributions.StudentT: lambda d: ("student", d.mu, d.sigma, d.nu),
    distributions.Cauchy: lambda d: ("student", d.alpha, d.beta, 1.0),
    distributions.Laplace: lambda d: ("laplace", d.mu, d.b, 0.0),
    distributions.GaussianRandomWalk: lambda d: ("series", d.mu, d.sigma, 1.0),
}


@dataclass(frozen=True, eq=False)
class ScaledPrior:
    """A free variable whose `leaf` is its location plus its scale times standard noise."""

    name: str
    leaf: Placeholder
    family: Family
    parameters: list[Expr]  # as in `_FORMS`, over the joint's values
    parents: list[str]  # the leaves that they depend on
    level: int  # how deeply it is nested in other such priors


def scaled_priors(
    joint: Joint, moved: Collection[str], barred: Collection[str]
) -> list[ScaledPrior]:
    """The series among the leaves `moved`, and the priors whose scale depends on one of those.

    Priors are left out if their parameters depend on the leaves `barred`, or call Python.
    """
    found: dict[str, ScaledPrior] = {}
    names: dict[Expr, str] = {leaf: name for name, leaf in joint.values.items()}
    for unknown in joint.unknowns:
        if unknown.leaf.name not in moved or not _has_form(unknown):
            continue
        family, *given = _FORMS[type(unknown.distribution)](unknown.distribution)
        parameters = joint.resolve(map(as_expr, given))
        if family == "series":
            is_wanted = unknown.leaf.shape[0] > 1
        else:
            is_wanted = any(names.get(node) in moved for node in toposort(parameters[1:2]))
        nodes = toposort(parameters) if is_wanted else []
        parents = [names[node] for node in nodes if node in names]
        if nodes and not any(n.op is ops.callback or names.get(n) in barred for n in nodes):
            level = max((found[x].level + 1 for x in parents if x in found), default=0)
            parameters = stabilise([x.astype(float) for x in parameters])
            found[unknown.leaf.name] = ScaledPrior(
                unknown.variable.name, unknown.leaf, family, parameters, parents, level
            )
    return sorted(found.values(), key=lambda prior: prior.level)


def _has_form(unknown: Unknown) -> bool:
    kind = type(unknown.distribution)
    if kind not in _FORMS or unknown.gaps is not None or not unknown.leaf.size:
        return False
    if kind is distributions.Lognormal:
        return type(unknown.transform) is transforms.Log
    return unknown.transform is None
