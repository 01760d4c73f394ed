"""The search for a model's modes: where to climb from, and when to stop."""

from __future__ import annotations

from collections.abc import Collection, Sequence
from typing import NamedTuple

import numpy as np

from ppl.compiler.cost import cost_of_nodes, solves_odes
from ppl.graph import Expr, leaves
from ppl.model import Density, Joint
from ppl.steps.modes import starts
from ppl.steps.modes.screen import Landscape
from ppl.steps.modes.search import Search, Tops
from ppl.structure.repair import Target

# The first climbs. If they agree, there are no more.
CLIMBS = {Landscape.LINEAR: 4, Landscape.GENERAL: 40, Landscape.PERIODIC: 256}
# Their budget: a default run takes 30,000 gradients or more. A cheap density gets more of them.
GRADIENTS, MOST_GRADIENTS, WORK = 2000, 40_000, 3e6
FEWEST_CLIMBS = 12  # for which that budget is trebled: where climbs are slow, so is NUTS
# The same once they disagree, and for a periodic density, which can have thousands of tops.
FURTHER = {
    Landscape.LINEAR: (4000, 100_000, 3e7),
    Landscape.GENERAL: (6000, 200_000, 1e8),
    Landscape.PERIODIC: (40_000, 600_000, 6e8),
}
UNSEEN = 0.01  # the chance that one more climb ends at a new top, at which the search ends
OVERHEAD = 100  # of a gradient, in computed elements
MOST_GIVEN, NUDGE = 16, 0.3
SCREENED = 8  # draws for each climb, when only the highest are climbed from
NECK = 5.0  # how far the logarithm of a scale must differ between tops
HELD_TRIALS, HELD_GRADIENTS = 16, 100  # values of the switch points, and gradients for each


class Found(NamedTuple):
    search: Search
    tops: Tops
    is_complete: bool  # False if the budget ended while new tops were still turning up
    climbs: int
    n_tops: int  # that they reached; `tops` may keep only the high ones
    arrivals: int  # the climbs that reached any


def explore(
    joint: Joint,
    target: Target,
    density: Density,
    nodes: Sequence[Expr],
    landscape: Landscape,
    given: np.ndarray | None,
    rng: np.random.Generator,
    switches: Collection[str] = (),
) -> Found:
    """`nodes` are those of the density that depend on a variable, and `given` the user's starts.

    `switches` are continuous switch points, which are held.
    """
    state, count = _held_state(joint, density, switches), CLIMBS[landscape]
    points = starts.scattered(joint, rng, count)
    if landscape is not Landscape.LINEAR:
        drawn = starts.from_prior(joint, rng, count)
        marks = starts.at_landmarks(joint, nodes, drawn, rng)
        # In turns, as the budget may end early. Every eighth is near the default start.
        turns = np.r_[np.arange(len(marks)), np.arange(count), 8 * np.arange(count // 8) + 0.5]
        points = np.vstack([marks, drawn, points[: count // 8]])[np.argsort(turns, kind="stable")]
    chosen = points[:0] if given is None else np.unique(given, axis=0)[:MOST_GIVEN]
    # Loosened rates make a differential equation stiff, and each gradient fifty times as dear.
    loose = points[:0] if solves_odes(nodes) else starts.loosened(joint)
    points = np.vstack([state, chosen, loose, points])[:, density.indices]
    cost = OVERHEAD + cost_of_nodes(nodes)

    # A start on a plane of symmetry, as with loadings of zero, would climb along it to a saddle.
    search, fixed = Search(density, state), points[: len(chosen) + 3]
    is_level = search.evaluate(fixed)[1] == 0
    fixed[is_level] += rng.normal(0, NUDGE, is_level.sum())

    fewest = 0 if target.centred else FEWEST_CLIMBS
    found = _climb(search, joint, points, landscape, cost, fewest, rng)
    scales = leaves(prior.parameters[1] for prior in target.centred)
    held = np.isin(density.indices, joint.layout.indices([x.name for x in scales]))
    if target.centred and not held.all() and _has_neck(found, held):
        search = Search(density, state, held)  # with the scales held there is none
        return _climb(search, joint, points, landscape, cost, FEWEST_CLIMBS, rng)
    return found


def _has_neck(found: Found, scales: np.ndarray) -> bool:
    """Whether most climbs went up a funnel's neck, or some reached a top in one and others not.

    A top in a neck has almost no mass, though its funnel may have all of it.
    """
    if found.tops.hits.sum() <= found.climbs / 2:
        return True
    return bool(np.any(np.ptp(found.tops.points[:, scales], axis=0) > NECK))


def _held_state(joint: Joint, density: Density, switches: Collection[str]) -> np.ndarray:
    """The default start, with the switches where they fit: at their own a regime may be empty."""
    start = joint.start_state()
    if not switches:
        return start
    drawn = starts.from_prior(joint, np.random.default_rng(0), HELD_TRIALS)
    states, places = np.tile(start, (1 + HELD_TRIALS, 1)), joint.layout.indices(list(switches))
    states[1:, places] = drawn[:, places]
    points = np.vstack([start, drawn[:1]])[:, density.indices]
    tops = [Search(density, state).climb(points, HELD_GRADIENTS) for state in states]
    return states[np.argmax([x.heights.max(initial=-np.inf) for x in tops])]


def _climb(
    search: Search,
    joint: Joint,
    points: np.ndarray,
    landscape: Landscape,
    cost: int,
    fewest: int,
    rng: np.random.Generator,
) -> Found:
    least, most, work = FURTHER[landscape]
    budget = int(np.clip(work / cost, least, most))
    first = int(np.clip(WORK / cost, GRADIENTS, MOST_GRADIENTS))
    tops = search.climb(points, budget if landscape is Landscape.PERIODIC else first)
    if landscape is Landscape.GENERAL and search.climbs < fewest:
        tops = search.climb(points[search.climbs : fewest], 3 * first)
    if len(tops.hits) < 2:
        return Found(search, tops, True, search.climbs, len(tops.hits), int(tops.hits.sum()))
    tops = search.climb(points[search.climbs :], budget)
    # Good and Turing's estimate: the share of the climbs that were alone at their top.
    while (unseen := np.sum(tops.hits == 1) / search.climbs) > UNSEEN or search.climbs < 64:
        if search.gradients >= budget:
            break
        count = min(max(search.climbs, 32), 1024)
        tops = search.climb(_further(search, joint, tops, count, rng), budget)
    is_complete = unseen <= 10 * UNSEEN
    return Found(search, tops, is_complete, search.climbs, len(tops.hits), int(tops.hits.sum()))


def _further(
    search: Search, joint: Joint, tops: Tops, count: int, rng: np.random.Generator
) -> np.ndarray:
    """Draws of the prior, in turn with a high top that has one element drawn afresh.

    With the other elements fitted, the density at such a point says whether it is worth a climb.
    """
    drawn = starts.from_prior(joint, rng, count * SCREENED)[:, search.density.indices]
    rows, size = np.arange(len(drawn)), drawn.shape[1]
    mixed = tops.points[np.minimum(rng.geometric(0.3, len(drawn)), len(tops.hits)) - 1]
    elements = rows // SCREENED % size
    mixed[rows, elements] = drawn[rows, elements]
    heights = search.evaluate(mixed)[0].reshape(count, SCREENED)
    best = mixed[rows[::SCREENED] + heights.argmax(axis=1)]
    return np.where(np.arange(count)[:, None] % (2 * size) < size, drawn[:count], best)
