"""The values that the states of a chain can take."""

from __future__ import annotations

import numpy as np

from ppl.graph import Expr, Placeholder, constant_value, ops, stabilise, toposort
from ppl.model import Joint
from ppl.model.joint.joint import finite_support
from ppl.structure.chains.factors import Support
from ppl.structure.chains.scans import without_scans
from ppl.structure.repair import Target
from ppl.structure.selections import origin


def state_supports(joint: Joint, target: Target) -> dict[Placeholder, Support]:
    """Those of the discrete variables that are left, where they are finite."""
    found = {}
    for x in joint.parameters:
        if x.variable.is_discrete and x.leaf.size and x.leaf not in target.draws:
            support = finite_support(joint, x.variable.name)
            if support is None and x.leaf.size > 1:
                lower = getattr(x.distribution.support, "lower", None)
                known = None if lower is None else constant_value(joint.resolve([lower])[0])
                support = _as_index(target, x.leaf, -np.inf if known is None else known.min())
            if support is not None and support[1].min() > 0:
                found[x.leaf] = support
    return found


def _as_index(target: Target, leaf: Expr, lowest: float) -> Support | None:
    """The density is zero where an index is out of range, which bounds a `DensityDist`'s states."""
    lengths = np.full(leaf.size, np.inf)
    if not any(node.op in (ops.take, ops.scan) for node in toposort(target.logps)):
        return None
    for node in toposort(without_scans(stabilise(target.logps), [leaf])):
        if node.op is ops.take and constant_value(node.inputs[1]) is None:
            source, places = origin(node.inputs[1])
            if source is leaf:
                lengths[places] = np.minimum(lengths[places], len(node.inputs[0]))
    if np.isinf(lengths).any():
        return None
    low = np.maximum(-lengths, np.ceil(lowest))
    return low, (lengths - low).astype(np.int64)
