"""Which terms of a model belong to its prior, and whether that prior is proper."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np

from ppl.distributions import Distribution, Flat, HalfFlat
from ppl.graph import Expr, constant_value, leaves, ops, stabilise
from ppl.model import Joint
from ppl.model.joint.terms import Parameter, total_of
from ppl.model.variables import FreeVariable, TransformedVariable

FAR, FAR_TRANSFORMED = (1e13, 1e14), (150.0, 300.0)
MOST_PROBES = 200


def constraints_of(joint: Joint) -> set[str]:
    """The Potentials that only rule values out, such as `switch(a > b, 0, -inf)`.

    They restrict the prior, as `Bound` does, unless they mention data or stand for all of them.
    """
    found = {
        potential.name
        for potential in joint.contents.potentials
        if all(isinstance(x, FreeVariable | TransformedVariable) for x in leaves([potential]))
        and _is_indicator(joint.resolve([potential])[0])
    }
    others = [x for x in joint.terms if x.kind in ("likelihood", "potential")]
    return found if len(others) > len(found) else set()


def _is_indicator(logp: Expr) -> bool:
    """Whether it can only be 0 or -inf."""
    pending, seen = [logp], set()
    while pending:
        if (node := pending.pop()) in seen:
            continue
        seen.add(node)
        if (value := constant_value(node)) is not None:
            if not ((value == 0) | (value == -np.inf)).all():
                return False
        elif node.op is ops.where:
            pending += node.inputs[1:]
        elif node.op.name in ("add", "sum", "reshape", "broadcast_to", "astype"):
            pending += node.inputs
        elif node.op is not ops.log or not _is_truth(node.inputs[0]):
            return False
    return True


def _is_truth(node: Expr) -> bool:
    if (value := constant_value(node)) is not None:
        return bool(np.isin(value, (0, 1)).all())
    if node.op is ops.where:
        return all(map(_is_truth, node.inputs[1:]))
    return node.dtype.kind == "b" or (node.op.name == "astype" and _is_truth(node.inputs[0]))


def flat_cause(joint: Joint) -> str | None:
    """The improper flat prior or `init` that leaves the marginal likelihood undefined, if any."""
    for term in joint.terms:
        if term.distribution is None:
            continue
        if getattr(term.distribution, "unscored", 0):
            return (
                f"the series '{term.name}' has a flat start, so the number would depend on its "
                "unit. Give it an `init`, such as init=pm.Normal.dist(0, 10)"
            )
        if term.kind == "prior" and isinstance(term.distribution, Flat | HalfFlat):
            return improper(term.name)
    return None


def improper(name: str) -> str:
    return (
        f"the prior of '{name}' is improper (it has no finite integral), so the number would "
        "depend on its unit. Give it a proper prior"
    )


def is_improper(joint: Joint, unknown: Parameter, state: np.ndarray) -> bool:
    """Whether a user's density keeps its weight far from `state`, along an axis or a diagonal."""
    names = unknown.variable.name, unknown.leaf.name
    (logp,) = stabilise([total_of(term.logp for term in joint.terms if term.name in names)])
    far = FAR if unknown.transform is None else FAR_TRANSFORMED
    moves = np.array(list(_directions(unknown.leaf.size)))
    moves = np.vstack([moves, -moves])
    states = np.tile(state, (2, len(moves), 1))
    states[..., joint.layout[unknown.leaf.name].slice] += np.multiply.outer(far, moves)
    with np.errstate(all="ignore"):
        near, further = joint.evaluate_states(logp, states)
        # The mass of each power of ten must fall. A transform is logarithmic already.
        return bool((further - near + (unknown.transform is None) * np.log(10) > -0.01).any())


def _directions(size: int) -> Iterator[np.ndarray]:
    yield np.ones(size)
    for index in np.unique(np.linspace(0, size - 1, MOST_PROBES).astype(int)):
        yield 1.0 * (np.arange(size) == index)


def is_extreme(distribution: Distribution, natural: np.ndarray, share: float) -> bool:
    """Whether over `share` of the draws come near the limits of a float, or round to 1."""
    if distribution.discrete or not natural.size:
        return False
    size = abs(natural)
    extreme = ~(size < 1e100) | ((size < 1e-100) & (size > 0)) | (size == np.nextafter(1.0, 0.0))
    return bool(extreme.mean(axis=0).max() > share)
