"""Exact conditional distributions, found in the graph of the log-density.

Nothing here knows one distribution's density from another's. A variable's support proposes a
family; the terms that mention the variable must then be provably linear in that family's
sufficient statistics, and their slopes in those statistics give its parameters.
"""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from ppl.distributions import constraints, transforms
from ppl.graph import (
    Expr,
    Placeholder,
    as_expr,
    gradient,
    leaves,
    ops,
    single_value,
    stabilise,
    substitute,
    toposort,
)
from ppl.graph.analysis.degree import degree, linear_part
from ppl.graph.analysis.separable import separate
from ppl.model.joint.joint import Joint, unknown_named
from ppl.model.joint.terms import Parameter
from ppl.structure.linear_form import NoForm, spread
from ppl.structure.statistics import Domain, Statistics

FAMILIES = "Gamma", "InverseGamma", "Beta", "Dirichlet", "Normal", "MvNormal"
_DOMAINS: dict[str, Domain] = {"Beta": "unit", "Dirichlet": "simplex"}
MAX_JOINT_NORMAL = 500  # elements; a draw factorises their precision
MAX_VALUES = 10_000  # in a finite support that is enumerated


class NoConditional(ValueError):
    """A variable has no exact conditional that ppl can prove. The message is the reason."""


@dataclass(frozen=True, eq=False)
class Conditional:
    """A family and two parameters of the variable's shape, over other natural-scale leaves.

    Gamma, InverseGamma and Beta have alpha and beta, and Dirichlet its concentration and ones.
    Normal and MvNormal have `precision @ probe` and `precision @ mean`; a Normal's precision is
    diagonal, so a probe of ones gives it.
    """

    family: str
    first: Expr
    second: Expr
    probe: Placeholder


def on_natural_scale(joint: Joint) -> Joint:
    """The same model and data with no transforms."""
    return Joint(joint.contents, untransformed=set(joint.naturals))


def find_conditional(natural: Joint, name: str) -> Conditional:
    """The conditional of a continuous variable of `on_natural_scale(joint)`, or NoConditional."""
    unknown = unknown_named(natural, name)
    leaf = unknown.leaf
    chosen = [term for term in natural.terms_of([name]) if leaf in set(leaves([term.logp]))]
    terms = dict(zip(chosen, stabilise([term.logp for term in chosen]), strict=True))
    reason = ""
    for family in _families(natural, unknown):
        statistics = {term.name: _statistics(logp, leaf, family) for term, logp in terms.items()}
        failed = [term for term, found in statistics.items() if found is None]
        if not failed:
            return _assemble(family, leaf, list(statistics.values()), list(terms.values()))
        if not reason or name not in failed:
            culprit = "its prior" if failed[0] == name else f"the way that '{failed[0]}' uses it"
            reason = f"{culprit} does not keep it in the {family} family"
    raise NoConditional(reason)


def _families(natural: Joint, unknown: Parameter) -> tuple[str, ...]:
    """The families that have the variable's support."""
    support = unknown.distribution.support
    while isinstance(support, constraints.Vector):
        support = support.element
    ends = tuple(
        absent if bound is None else single_value(natural.resolve([bound])[0])
        for bound, absent in ((support.lower, -math.inf), (support.upper, math.inf))
    )
    families: tuple[str, ...] = ()
    covering: list[Any] = [None, support.transform()]
    if isinstance(support, constraints.Simplex):
        families = ("Dirichlet",)
    elif isinstance(support, constraints.Interval):
        families = {
            (-math.inf, math.inf): ("Normal",),
            (0, math.inf): ("Gamma", "InverseGamma"),
            (0, 1): ("Beta",),
        }.get(ends, ())  # type: ignore[arg-type]
        covering += [transforms.log, transforms.log_exp_m1] if ends[0] == 0 else []
        covering += [transforms.logodds] if ends == (0, 1) else []
    if not families:
        raise NoConditional(f"no conjugate family has its support (it must be {support})")

    # A transform such as `ordered` cuts the support down, and the density does not show it.
    own = unknown.variable.transform
    if own is not None and unknown.variable.transformed is not None:
        u = Placeholder("u", own.transformed_shape(unknown.distribution.shape))
        image = own.backward(u)
        if not any(t is own or (type(t) is type(own) and t.backward(u) is image) for t in covering):
            raise NoConditional(f"its {own.name} transform restricts it")
    for other in natural.parameters:
        free = other.variable.transformed
        needs = [] if other is unknown or free is None else leaves(natural.resolve([free]))
        if unknown.leaf in set(needs):
            raise NoConditional(f"it bounds '{other.variable.name}'")
    return families


def _statistics(logp: Expr, leaf: Expr, family: str) -> Any:
    """What one term adds: itself if quadratic, else its slopes in the statistics; or None."""
    if family == "Normal":
        logp = _without_idle_uses(logp, leaf)
        return logp if degree(logp, [leaf]) <= 2 else None
    statistics = Statistics(leaf, _DOMAINS.get(family, "positive"))
    wanted = statistics.of_family(-1.0 if family == "InverseGamma" else 1.0)
    try:
        _, form = statistics.linear(logp, wanted)
    except NoForm:
        return None
    return [form.slope(x) for x in wanted]


def _without_idle_uses(logp: Expr, leaf: Expr) -> Expr:
    """Remove `leaf` from tests of finiteness, and from where it only lends its shape."""
    idle: dict[Expr, Expr] = {}
    for node in toposort([logp]):
        if node.op is ops.fill:
            (value,) = substitute([node.inputs[1]], idle)
            idle[node] = ops.broadcast_to(value, shape=node.shape)
        elif _tests_finiteness(node) and all(degree(x, [leaf]) <= 2 for x in node.inputs):
            (idle[node],) = substitute([node], {leaf: ops.zeros(leaf.shape)})
    return substitute([logp], idle)[0]


def _tests_finiteness(node: Expr) -> bool:
    if node.op.is_inequality:
        return any(single_value(x) in (-math.inf, math.inf) for x in node.inputs)
    return node.op in (ops.isfinite, ops.isnan)


def _assemble(family: str, leaf: Expr, found: list[Any], terms: list[Expr]) -> Conditional:
    probe = Placeholder("probe", leaf.shape)
    n = leaf.size
    if family == "Normal":
        (slope,) = gradient(sum((ops.total(logp) for logp in found), as_expr(0.0)), [leaf])
        if degree(slope, [leaf]) > 1:
            raise NoConditional("its conditional density is not provably quadratic")
        (first,) = substitute([-linear_part(slope, leaf)], {leaf: probe})
        (second,) = substitute([slope], {leaf: ops.zeros(leaf.shape)})
        separation = separate(terms, leaf) if n > 1 else None
        if n > 1 and (separation is None or separation.n_colours > 1):
            family = "MvNormal"
            if n > MAX_JOINT_NORMAL:
                raise NoConditional(
                    f"its {n:,} elements depend on one another, and at most {MAX_JOINT_NORMAL} "
                    "are drawn jointly"
                )
        return Conditional(family, first, second, probe)

    exponent, *others = (spread(sum(slopes), leaf.shape) for slopes in zip(*found, strict=True))
    first = -exponent - 1 if family == "InverseGamma" else exponent + 1
    if family == "Dirichlet":
        return Conditional(family, first, as_expr(np.ones(leaf.shape)), probe)
    return Conditional(family, first, others[0] + 1 if family == "Beta" else -others[0], probe)
