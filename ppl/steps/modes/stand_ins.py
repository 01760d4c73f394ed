"""Where a gradient is costly, a cheaper density is searched, and its high tops are checked."""

from __future__ import annotations

import dataclasses
from collections.abc import Callable, Sequence

import numpy as np

from ppl.common.progress import announce
from ppl.compiler import compile_density
from ppl.graph import Expr, Placeholder
from ppl.model import Density, Joint
from ppl.steps.modes.explore import Found
from ppl.steps.modes.search import Search, Tops
from ppl.structure.repair import Target, switchable, total
from ppl.structure.rough_sums import roughly_summed
from ppl.structure.subsets import on_fewer_rows
from ppl.structure.windows import narrowed, require_summable

DEPTH = 20.0  # below the highest top, down to which a stand-in's tops are checked
MOST_CHECKED, GRADIENTS_EACH = 128, 500
FEWEST_ROWS, ROWS_EACH, GROWTH = 1000, 20, 4  # in all, for each element, and between subsets
COSTLY = 100_000  # of `Function.cost`
MOST_FITS = 3  # that a subset may leave for all the rows to choose between
MATTERS = 1e-3  # of the heaviest top's mass
ALL_ROWS = switchable("Searching all the rows for the modes of a periodic model", "find_modes")


@dataclasses.dataclass(frozen=True, eq=False)
class StandIns:
    """`density` is that of `target` in `inputs`. `explore` searches one, given its terms."""

    joint: Joint
    target: Target
    inputs: Sequence[Placeholder]
    density: Density
    explore: Callable[[Density, Sequence[Expr]], Found]

    def with_rough_sums(self) -> Found:
        """Far from the start a count's window may have millions of terms."""
        logps = self.target.logps
        found = self.explore(self._compiled(roughly_summed(logps)), logps)
        high, states = _high(found.tops), []
        masses = high.heights + np.log(high.scales).sum(axis=1)
        for point, mass in zip(high.points, masses, strict=True):
            states.append(state := found.search.state.copy())
            state[self.density.indices] = point
            if mass > masses.max() + np.log(MATTERS):
                require_summable(self.joint, self.target, state)
        exact = narrowed(logps, self.joint, [found.search.state, *states])
        return _checked(found, high, self._compiled(exact))

    def on_subsets(self, rng: np.random.Generator, progressbar: bool) -> Found:
        """A period has a peak for each count of cycles, and a random subset keeps them in place.

        Ever larger subsets are searched, until one shows which peaks matter.
        """
        logps, cost = self.target.logps, self.density.function.cost
        count = max(FEWEST_ROWS, ROWS_EACH * self.density.size)
        while cost >= COSTLY:
            subset = on_fewer_rows(logps, self.inputs, count, rng)
            if subset is None or (cheap := self._compiled(subset)).function.cost > cost / 3:
                announce(ALL_ROWS, progressbar)
                break
            announce(f"Searching {count:,} rows for the modes of a periodic model.", progressbar)
            found = self.explore(cheap, subset)
            if self._is_decided(found):
                return _checked(found, _high(found.tops), self.density)
            count *= GROWTH
        return self.explore(self.density, logps)

    def _is_decided(self, found: Found) -> bool:
        """Whether the high tops are a few fits of the data, with their mirror images and aliases.

        The other rows add the same to each image of a fit. Peaks of noise all fare differently.
        """
        high = _high(found.tops)
        whole = Search(self.density, found.search.state).evaluate(high.points)[0]
        if not (len(whole) and np.isfinite(whole).all()):
            return False
        return bool(np.sum(np.diff(np.sort(whole - high.heights)) > 1) < MOST_FITS)

    def _compiled(self, logps: Sequence[Expr]) -> Density:
        function = compile_density(total(logps), self.inputs, list(self.joint.values.values()))
        return dataclasses.replace(self.density, function=function)


def _high(tops: Tops) -> Tops:
    """A low top may be wide, so those of much mass count too."""
    masses = tops.heights + np.log(tops.scales).sum(axis=1)
    is_high = [x > x.max(initial=-np.inf) - DEPTH for x in (tops.heights, masses)]
    return tops.take(np.flatnonzero(is_high[0] | is_high[1])[:MOST_CHECKED])


def _checked(found: Found, high: Tops, density: Density) -> Found:
    """The tops of `density` that `high` lead to. Each inherits the hits of those nearest to it."""
    search = Search(density, found.search.state, found.search.held)
    tops = search.climb(high.points, GRADIENTS_EACH * len(high.hits))
    if len(tops.hits):
        gaps = (tops.points - high.points[:, None]) / high.scales[:, None]
        nearest = (gaps**2).sum(axis=2).argmin(axis=1)
        tops = tops._replace(hits=np.bincount(nearest, high.hits, len(tops.hits)).clip(1))
    return found._replace(search=search, tops=tops)
