"""How likely a model is to have several modes, as far as its graph shows. It sets the effort."""

from __future__ import annotations

import enum
from collections.abc import Mapping, Sequence

from ppl.graph import Expr, Placeholder, ops, toposort
from ppl.model import Joint
from ppl.model.joint.terms import Term


class Landscape(enum.Enum):
    CONCAVE = enum.auto()  # the log-density is, so it has one mode
    LINEAR = enum.auto()  # a generalised linear model: only a conflict with a prior splits it
    GENERAL = enum.auto()
    PERIODIC = enum.auto()


# Their log-densities are concave in the natural parameter, and have one top in the scale.
_CONCAVE = {
    *("Bernoulli", "Beta", "Binomial", "Categorical", "Exponential", "Gamma", "Lognormal"),
    *("Multinomial", "MvNormal", "NegativeBinomial", "Normal", "Poisson"),
}
# Families whose log-density is concave: as priors, and as likelihoods with a link of a linear form.
_CONCAVE_PRIORS = {"Flat", "Laplace", "Logistic", "Normal"}
_CONCAVE_LINKS = {
    "Bernoulli": (ops.sigmoid, ops.ndtr),
    "Binomial": (ops.sigmoid, ops.ndtr),
    "Poisson": (ops.exp,),
}
PERIODIC = {ops.sin, ops.cos, ops.tan, ops.remainder}
_LINKS = {ops.exp, ops.sigmoid, ops.softplus, ops.ndtr, ops.sqrt}
VIEWS = {ops.reshape, ops.broadcast_to, ops.transpose, ops.slice_, ops.take}
_SUMS = {*VIEWS, ops.add, ops.subtract, ops.negative, ops.sum_, ops.cumsum, ops.concatenate}
_PRODUCTS = {ops.multiply, ops.matmul}

# What a node is, as a function of the variables. SCALE is a positive variable.
_CONSTANT, _SCALE, _AFFINE, _LINKED, _OTHER = range(5)


def moving_nodes(logps: Sequence[Expr]) -> list[Expr]:
    """The nodes that depend on a variable, inputs first."""
    moving: dict[Expr, None] = {}
    for node in toposort(logps):
        if isinstance(node, Placeholder) or any(x in moving for x in node.inputs):
            moving[node] = None
    return list(moving)


def landscape(joint: Joint, nodes: Sequence[Expr]) -> Landscape:
    """`nodes` are the `moving_nodes` of the density."""
    if any(node.op in PERIODIC for node in nodes):
        return Landscape.PERIODIC
    inputs: list[Expr] = []
    for term in joint.terms:
        family = type(term.distribution).__name__
        is_open = term.kind == "potential" or "Mixture" in family or family == "DensityDist"
        if is_open or (term.kind == "likelihood" and family not in _CONCAVE):
            return Landscape.GENERAL
        if term.distribution is not None:
            inputs += term.distribution.inputs
    if any(x.variable.is_discrete for x in joint.parameters):
        return Landscape.GENERAL
    kinds = {x.natural: _SCALE if x.natural.op is ops.exp else _AFFINE for x in joint.parameters}
    for node in toposort(joint.resolve(inputs), stop=kinds):
        if node not in kinds:
            kinds[node] = _kind(node, [kinds[x] for x in node.inputs])
            if kinds[node] == _OTHER:
                return Landscape.GENERAL
    is_concave = all(_is_concave(joint, term, kinds) for term in joint.terms)
    return Landscape.CONCAVE if is_concave else Landscape.LINEAR


def _is_concave(joint: Joint, term: Term, kinds: Mapping[Expr, int]) -> bool:
    """For a term of a generalised linear model. A transformed variable proves nothing."""
    family = type(term.distribution).__name__
    if term.distribution is None or (term.kind == "prior" and family not in _CONCAVE_PRIORS):
        return False
    inputs = joint.resolve(term.distribution.inputs)
    moving = [x for x in inputs if kinds[x] != _CONSTANT]
    if family in _CONCAVE_LINKS:
        return all(x.op in _CONCAVE_LINKS[family] and kinds[x] == _LINKED for x in moving)
    # Only the location, which comes first, may move.
    is_shifted = all(x is inputs[0] and kinds[x] == _AFFINE for x in moving)
    return family in _CONCAVE_PRIORS and is_shifted and len(moving) < 2


def _kind(node: Expr, inputs: list[int]) -> int:
    moving = sorted(kind for kind in inputs if kind != _CONSTANT)
    if not moving:
        return _CONSTANT
    is_scaled = node.op in _PRODUCTS or (node.op is ops.divide and inputs[1] == _CONSTANT)
    if len(moving) == 1 and (is_scaled or node.op in VIEWS):
        return moving[0]
    if node.op in _SUMS and moving[-1] <= _AFFINE:
        return _AFFINE
    if node.op in _PRODUCTS and moving == [_SCALE, _AFFINE]:  # a non-centred effect
        return _AFFINE
    if moving == [_SCALE] and node.op in (ops.power, ops.square, ops.divide, ops.sqrt):
        return _SCALE
    return _LINKED if node.op in _LINKS and moving[-1] <= _AFFINE else _OTHER
