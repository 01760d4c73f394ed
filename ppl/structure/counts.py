"""A model with its unbounded counts summed out, each element over a window of its own."""

from __future__ import annotations

import numpy as np

from ppl.graph import Placeholder, dependents, leaves
from ppl.model.joint.joint import finite_support
from ppl.structure.enumeration import MOST_UNROLLED
from ppl.structure.linear_form import NoForm
from ppl.structure.marginal import MOST_VARIABLES, TOO_MANY
from ppl.structure.repair import Decision, Repair, Target, eliminated, listed, refusals

MOST_ENUMERATED = 32  # values; a window pays for a wider range


class SumCounts(Repair):
    """Sums out counts whose elements share no term, and whose tails can be bounded."""

    switch = "marginalize"
    subject = "unbounded counts to marginalise"

    def find(self, target: Target) -> dict[Placeholder, Target | str]:
        """Each count, with the target once it is summed out or the reason to leave it."""
        self._values: dict[Placeholder, float] = {}
        for x in reversed(self.joint.parameters):
            is_left = x.variable.is_discrete and x.leaf.size and x.leaf not in target.draws
            if is_left and x.gaps is None and not x.distribution.event_ndim:
                support = finite_support(self.joint, x.variable.name)
                self._values[x.leaf] = np.inf if support is None else support[1].max()
        counts = [leaf for leaf, values in self._values.items() if values > MOST_ENUMERATED]
        found: dict[Placeholder, Target | str] = {}
        for leaf in counts:
            try:
                if len(counts) > MOST_VARIABLES:
                    raise NoForm(TOO_MANY)
                found[leaf] = target = self._without(leaf, target)
            except NoForm as reason:
                # A finite range is left to enumeration, which gives its own reason.
                if np.isinf(self._values[leaf]):
                    found[leaf] = str(reason)
        return found | self._gaps(target)

    def _gaps(self, target: Target) -> dict[Placeholder, Target]:
        """Missing counts beside a discrete variable, such as a switch, which they would hold."""
        found: dict[Placeholder, Target] = {}
        for x in self.joint.parameters if self._values else ():
            if x.gaps is not None and x.variable.is_discrete and x.leaf not in target.draws:
                from ppl.structure.windows import without_gaps

                is_finite = finite_support(self.joint, x.variable.name) is not None
                if not is_finite:
                    earlier, target = target, without_gaps(self.joint, target, x, self._values)
                    found |= {} if target is earlier else {x.leaf: target}
        return found

    def plan(self, target: Target, found: dict[Placeholder, Target | str]) -> Target:
        self._found = {leaf.name: outcome for leaf, outcome in reversed(found.items())}
        return next((x for x in self._found.values() if isinstance(x, Target)), target)

    def _without(self, leaf: Placeholder, target: Target) -> Target:
        reading = dependents(target.logps, [leaf])
        read = set(leaves([logp for logp in target.logps if logp in reading])) - {leaf}
        for other, values in self._values.items():
            if other in read and MOST_UNROLLED < values < np.inf:
                raise NoForm(f"it shares a term with '{other.name}', which has many values")
        from ppl.structure.windows import without_count

        return without_count(self.joint, target, leaf)

    def explain(self) -> Decision:
        sentences, outcomes = [], self._found
        if summed := [name for name, x in outcomes.items() if isinstance(x, Target)]:
            done = f"Marginalised {listed(summed)} over all plausible counts"
            sentences.append(eliminated(done, self.switch))
        reasons = {name: x for name, x in outcomes.items() if isinstance(x, str)}
        sentences += refusals("Did not marginalise {}", reasons)
        return Decision(" ".join(sentences), is_used=bool(summed))
