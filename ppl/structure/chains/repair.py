"""The repair that sums out Markov chains of discrete states."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from ppl.graph import Expr, Placeholder, dependents, stabilise
from ppl.graph.analysis.dependence import dependence
from ppl.structure.chains.factors import Support, factors_of, open_sums
from ppl.structure.chains.forward import Forward
from ppl.structure.chains.order import MOST_JOINT_STATES, Order
from ppl.structure.chains.scans import without_scans
from ppl.structure.chains.supports import state_supports
from ppl.structure.enumeration import NotSummable
from ppl.structure.repair import Decision, Repair, Target, eliminated, listed, refusals

_FEWEST_IN_A_LOOP = 5  # fewer variables are summed out as well one after another
_NOTABLE_TRANSITIONS = 500  # at a step


class SumOutChains(Repair):
    """Sums out finite variables whose elements are tied to their neighbours in a sequence."""

    switch = "marginalize"
    subject = "Markov chains of discrete states"

    def find(self, target: Target) -> list[list[Placeholder]]:
        """The sets of variables to try, the largest first."""
        self._supports = {
            leaf: support
            for leaf, support in state_supports(self.joint, target).items()
            if support[1].max() <= MOST_JOINT_STATES
        }
        if len(self._supports) < _FEWEST_IN_A_LOOP and all(x.size == 1 for x in self._supports):
            return []
        leaves = list(self._supports)
        self._logps = without_scans(stabilise(target.logps), leaves)
        parts, _ = open_sums(self._logps, leaves)
        attempts = []
        for group in _sharing_terms(parts, leaves):
            if len(group) >= _FEWEST_IN_A_LOOP:
                forms = {x: (x.size, int(self._supports[x][1].max())) for x in group}
                listed_forms = list(forms.values())
                usual = max(dict.fromkeys(listed_forms), key=listed_forms.count)
                subsets = [group, [x for x in group if forms[x] == usual]]
                tied = [x for x in group if forms[x] != usual and _is_tied(parts, x)]
            else:
                tied = [x for x in group if _is_tied(parts, x)]
                subsets = [group] if tied else []
            attempts += [*subsets, tied, *[[x] for x in tied]]
        return [list(x) for x in {tuple(map(id, x)): x for x in attempts if x}.values()]

    def plan(self, target: Target, found: list[list[Placeholder]]) -> Target:
        self._lines: list[str] = []
        self._is_costly = False
        refused: dict[Placeholder, str] = {}
        for leaves in found:
            if any(leaf in target.draws for leaf in leaves):
                continue
            try:
                target = self._without(target, leaves)
            except NotSummable as reason:
                refused |= dict.fromkeys(leaves, str(reason))
        self._is_used = bool(self._lines)
        left = {x.name: why for x, why in refused.items() if x not in target.draws}
        self._lines += refusals("Did not treat {} as a Markov chain", left)
        return target

    def explain(self) -> Decision:
        return Decision(" ".join(self._lines), self._is_costly, self._is_used)

    def _without(self, target: Target, leaves: list[Placeholder]) -> Target:
        supports: dict[Expr, Support] = {leaf: self._supports[leaf] for leaf in leaves}
        lowest, counts = map(np.concatenate, zip(*supports.values(), strict=True))
        moved = dependents(self._logps, leaves)
        parts, rest = open_sums([x for x in self._logps if x in moved], leaves)
        factors = factors_of(parts, supports)
        order = Order(factors, counts)
        forward = Forward(factors, order)

        noise = Placeholder(f"{leaves[0].name} noise", (counts.size + 1,))
        values = forward.draw(noise) + lowest
        ends = np.cumsum([leaf.size for leaf in leaves]).tolist()
        draws = {
            leaf: values[end - leaf.size : end].reshape(leaf.shape).astype(leaf.dtype)
            for leaf, end in zip(leaves, ends, strict=True)
        }
        self._logps = [*[x for x in self._logps if x not in moved], *rest, *forward.log_total()]

        is_costly = forward.transitions > _NOTABLE_TRANSITIONS
        self._is_costly |= is_costly
        chains = "a Markov chain" if order.chains == 1 else f"{order.chains:,} Markov chains"
        steps = f"{counts.size:,} steps" + " in all" * (order.chains > 1)
        cost = f", so a gradient goes through {forward.transitions:,.0f} transitions at each"
        done = (
            f"Marginalised {listed([x.name for x in leaves])} as {chains} of "
            f"{forward.joint_states} states and {steps}{cost * is_costly}"
        )
        self._lines.append(eliminated(done, self.switch))
        return target.without_all(draws, self._logps, noise)


def _is_tied(parts: Sequence[Expr], leaf: Expr) -> bool:
    """Whether a row of the log-density reads several of its elements."""
    if leaf.size == 1:
        return False
    tables = dependence(parts, leaf)
    return tables is None or any((np.count_nonzero(x, axis=0) > 1).any() for x in tables)


def _sharing_terms(parts: Sequence[Expr], leaves: list[Placeholder]) -> list[list[Placeholder]]:
    """The leaves in groups, such that no part reads two groups."""
    if len(leaves) == 1:
        return [leaves]
    from scipy.sparse import coo_array, csgraph

    numbers = {x: i for i, x in enumerate([*leaves, *dependents(parts, leaves) - set(leaves)])}
    links = [(i, numbers[x]) for node, i in numbers.items() for x in node.inputs if x in numbers]
    ends = tuple(np.reshape(links, (-1, 2)).astype(np.int64).T)
    graph = coo_array((np.ones(len(links)), ends), shape=(len(numbers),) * 2)
    labels = csgraph.connected_components(graph, directed=False)[1]
    groups: dict[int, list[Placeholder]] = {}
    for leaf, label in zip(leaves, labels.tolist(), strict=False):
        groups.setdefault(label, []).append(leaf)
    return list(groups.values())
