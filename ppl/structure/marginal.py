"""A model with its finite discrete variables summed out, where that is affordable.

Variables are eliminated one after another, and drawn again in the opposite order.
"""

from __future__ import annotations

import dataclasses
from collections.abc import Iterable

import numpy as np

from ppl.compiler.rows import reduce_rows
from ppl.compiler.rows.reduce import work
from ppl.graph import Expr, Placeholder, leaves, stabilise
from ppl.model.joint.joint import finite_support
from ppl.structure.enumeration import Enumeration, NotSummable
from ppl.structure.repair import (
    Cases,
    Decision,
    Repair,
    Target,
    eliminated,
    listed,
    refusals,
    total,
)

MOST_SLOWDOWN = 25  # of a gradient
NOTABLE_SLOWDOWN = 3
MOST_VARIABLES = 64
TOO_MANY = f"there are over {MOST_VARIABLES} of them; declare them as one, with a shape"
_OVERHEAD = 1000  # of a leapfrog step, in computed elements
_MOST_ELEMENTS = 2**25  # in one array


Supports = dict[Placeholder, tuple[np.ndarray, np.ndarray]]


class SumOut(Repair):
    """Sums out each variable of finite support that leaves the gradient's cost within bounds."""

    switch = "marginalize"
    subject = "discrete variables that take finitely many values"

    def find(self, target: Target) -> Supports:
        return {
            x.leaf: support
            for x in reversed(self.joint.parameters)
            if x.leaf.size and x.leaf not in target.draws
            if (support := finite_support(self.joint, x.variable.name)) and support[1].min() > 0
        }

    def plan(self, target: Target, found: Supports) -> Target:
        self._summed: list[str] = []
        self._refused: dict[str, str] = {}
        if len(found) > MOST_VARIABLES:
            self._refused = {leaf.name: TOO_MANY for leaf in reversed(found)}
            return target

        # A list, as two terms may be one node.
        pending = [(logp, set(leaves([logp]))) for logp in stabilise(target.logps)]
        cost = base = _OVERHEAD + _cost(target.logps)
        for leaf in sorted(found, key=lambda leaf: -leaf.size):
            logps = [logp for logp, mentioned in pending if leaf in mentioned]
            try:
                limit = min(MOST_SLOWDOWN * base, _MOST_ELEMENTS)
                enumeration = Enumeration(logps, leaf, *found[leaf], limit)
                summed = [enumeration.log_total(), *enumeration.rest]
                if (new_cost := cost + _cost(summed) - _cost(logps)) > MOST_SLOWDOWN * base:
                    raise NotSummable(f"a gradient would cost {new_cost / base:.0f} times as much")
            except NotSummable as reason:
                self._refused[leaf.name] = str(reason)
                continue
            cases = None
            if enumeration.n_groups == 1:  # a switch, and not a label for each row
                cases = target.cases or Cases([x for x, _ in pending], {})
                cases = cases._replace(supports={**cases.supports, leaf: found[leaf]})
            target = dataclasses.replace(target, cases=cases)
            pending = [pair for pair in pending if leaf not in pair[1]]
            pending += [(logp, set(leaves([logp]))) for logp in summed]
            cost, noise = new_cost, Placeholder(f"{leaf.name} noise", (enumeration.n_groups,))
            target = target.without(leaf, [x for x, _ in pending], enumeration.draw(noise), noise)
        self._summed = [x.name for x in reversed(found) if x in target.draws]
        self._slowdown = cost / base
        return target

    def explain(self) -> Decision:
        sentences, is_costly = [], bool(self._summed) and self._slowdown >= NOTABLE_SLOWDOWN
        if self._summed:
            cost = f", so a gradient costs about {self._slowdown:.0f} times as much"
            done = f"Marginalised {listed(self._summed)}{cost * is_costly}"
            sentences.append(eliminated(done, self.switch))
        sentences += refusals("Did not marginalise {}", self._refused)
        return Decision(" ".join(sentences), is_costly)


def _cost(logps: Iterable[Expr]) -> int:
    """The elements computed for their total, once the compiler has shortened its sums."""
    return work(reduce_rows(stabilise([total(logps)])[0]))
