"""The repairs, in the order in which they are made."""

from __future__ import annotations

import dataclasses
import weakref
from typing import NamedTuple

from ppl.graph import freeze
from ppl.model import Joint
from ppl.structure.chains.repair import SumOutChains
from ppl.structure.counts import SumCounts
from ppl.structure.hierarchy import Centre
from ppl.structure.latent.repair import LatentGaussianBlock
from ppl.structure.layers import Collapse
from ppl.structure.marginal import SumOut
from ppl.structure.repair import Repair, Target

REPAIRS: tuple[type[Repair], ...] = (
    Collapse,
    SumOutChains,
    SumCounts,
    SumOut,
    LatentGaussianBlock,
    Centre,
)

_made: weakref.WeakKeyDictionary[Joint, dict[Recipe, Target]] = weakref.WeakKeyDictionary()


class Recipe(NamedTuple):
    """All that a step keeps of a run's repairs: a worker makes the same target from it."""

    moved: frozenset[str]  # the leaves that NUTS would move without repairs
    switches: frozenset[str]  # those that are on

    def target(self, joint: Joint) -> Target:
        made = _made.setdefault(joint, {})
        if self not in made:
            target = Target(freeze(term.logp for term in joint.terms), self.moved)
            for repair in (kind(joint) for kind in REPAIRS if kind.switch in self.switches):
                if found := repair.find(target):
                    target = repair.plan(target, found)
                    decisions = [*target.decisions, repair.explain()._replace(repair=type(repair))]
                    target = dataclasses.replace(target, decisions=decisions)
            made[self] = target
        return made[self]
