"""The density for where a centred prior's scale is lost to rounding.

Once a scale is below about 1e-14 of its variable, `(z - m) / s` is noise. But there the rest of the
model cannot tell `z` from `m`, so the density of the sampler's standard scores is the same with any
scale that small. The map and the prior therefore both take a floor in its place, while the scale's
own prior keeps the true value.
"""

from __future__ import annotations

import dataclasses
from collections.abc import Sequence
from typing import Any

from ppl.distributions import Laplace, Normal, StudentT
from ppl.graph import Expr, ops
from ppl.model import Joint
from ppl.model.joint.terms import Term
from ppl.structure.hierarchy import ScaledPrior


def with_floors(joint: Joint, priors: Sequence[ScaledPrior], floors: Sequence[Expr]) -> Joint:
    """`joint`, with each prior's scale no less than its floor."""
    floored = {prior.name: (prior, floor) for prior, floor in zip(priors, floors, strict=True)}
    # A Lognormal's term and its Jacobian become one Normal term.
    jacobians = {prior.leaf.name for prior in priors}
    terms = [
        dataclasses.replace(term, logp=_logp(joint, term, *floored[term.name]))
        if term.kind == "prior" and term.name in floored
        else term
        for term in joint.terms
        if not (term.kind == "jacobian" and term.name in jacobians)
    ]
    return joint.with_terms(terms)


def _logp(joint: Joint, term: Term, prior: ScaledPrior, floor: Expr) -> Expr:
    if prior.family == "standardised":
        return term.logp
    z, (location, scale, extra) = prior.leaf, prior.parameters
    scale = ops.where((scale >= 0) & (scale < floor), floor, scale)
    if prior.family == "student":
        return StudentT.dist(nu=extra, mu=location, sigma=scale).logp(z)
    if prior.family == "laplace":
        return Laplace.dist(location, scale).logp(z)
    if prior.family == "normal":
        return Normal.dist(location, scale).logp(z)
    location, slope = (ops.broadcast_to(x, shape=z.shape)[1:] for x in (location, extra))
    steps = Normal.dist(location + slope * z[:-1], scale[1:]).logp(z[1:]).sum()
    series: Any = term.distribution
    return (
        steps if series.init is None else steps + joint.resolve([series.init.logp(z[:1])])[0].sum()
    )
