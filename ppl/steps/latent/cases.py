"""The parameters' posterior for single values of the switches that are summed out.

A switch point at the first day, or an indicator that is off, leaves parameters as wide as their
prior. The density there is low and has no top of its own, but the mass may be large.
"""

from __future__ import annotations

import math
from collections.abc import Iterator

import numpy as np

from ppl.compiler import compile_density
from ppl.graph import Placeholder
from ppl.model import Density, Joint
from ppl.steps.latent.approximation import Part
from ppl.steps.modes.search import Search
from ppl.structure.repair import Cases, total

MOST_CASES, MOST_PARTS = 256, 48
SPREAD = 8  # values that are tried between the ends of a range
GRADIENTS = 300  # for a climb
LIGHTEST = 1e-5
REACHES, DEEPEST = 3 * 2.0 ** np.arange(5), 6.0  # in standard deviations, and in log-density
ALIKE = 1.0  # the divergence from a heavier part, below which that one serves


def fit_cases(
    joint: Joint,
    cases: Cases,
    moved: list[Placeholder],
    mode: np.ndarray,
    log_mass: float,
    rng: np.random.Generator,
) -> list[Part]:
    """Gaussians for `moved`, with masses beside the `log_mass` of the marginal's `mode`."""
    function = compile_density(total(cases.logps), moved, list(joint.values.values()))
    density = Density(function, joint.layout.indices(moved), joint.layout.size, True)
    places = np.concatenate([joint.layout.indices([leaf]) for leaf in cases.supports])
    found, start = [], joint.start_state()
    for values, count in _configurations(cases, rng):
        state = start.copy()
        state[places] = values
        search = Search(density, state)
        tops = search.climb(mode[None], GRADIENTS)
        for point, scale in zip(tops.points, tops.scales, strict=True):
            factor, own = search.laplace(point, scale)
            found.append(Part(count * np.exp(min(own - log_mass, 100.0)), point, factor))
            found += _tails(search, found[-1]) if found[-1].mass > LIGHTEST else []
    return _distinct(found)


def _tails(search: Search, part: Part) -> list[Part]:
    """What a Gaussian misses along each axis. A vague prior reaches very far on a log scale."""
    covariance = part.factor @ part.factor.T
    steps = covariance / np.sqrt(covariance.diagonal())[:, None]
    steps = np.vstack([steps, -steps])
    points = part.centre + REACHES[:, None, None] * steps
    heights = search.evaluate(np.vstack([part.centre, *points]))[0]
    drops, found = heights[0] - heights[1:].reshape(points.shape[:2]), []
    for i, j in np.argwhere(drops < np.minimum(REACHES**2 / 4 - 0.5, DEEPEST)[:, None]):
        stride = 0.7 * REACHES[i]
        spread = covariance + np.outer(steps[j], steps[j]) * stride**2 / 3
        mass = part.mass * stride * np.exp(-max(drops[i, j], 0.0)) / 2.5
        found.append(Part(mass, points[i, j], np.linalg.cholesky(spread)))
    return found


def _configurations(cases: Cases, rng: np.random.Generator) -> Iterator[tuple[list, float]]:
    """Values of all the switches, and the number of configurations that they stand for."""
    lowest, counts = map(np.concatenate, zip(*cases.supports.values(), strict=True))
    tried = [_tried(count) for count in counts]
    shape = [len(x) for x in tried]
    numbers = rng.choice(math.prod(shape), min(math.prod(shape), MOST_CASES), replace=False)
    for picks in zip(*np.unravel_index(numbers, shape), strict=True):
        offsets, widths = np.transpose([x[i] for x, i in zip(tried, picks, strict=True)])
        yield lowest + offsets, widths.prod()


def _tried(count: int) -> np.ndarray:
    """Rows of an offset and a width. They crowd the ends, where a regime has few data."""
    near = np.r_[0, 2 ** np.arange(int(count).bit_length() - 1)]
    offsets = np.unique(np.r_[near, count - 1 - near, np.linspace(0, count - 1, SPREAD).round()])
    return np.column_stack([offsets, np.gradient(offsets) if count > 1 else 1.0])


def _distinct(parts: list[Part]) -> list[Part]:
    """The heaviest first, each with the mass of those that it stands in for."""
    kept: list[Part] = []
    for part in sorted((x for x in parts if x.mass > LIGHTEST), key=lambda x: -x.mass):
        alike = next((i for i, x in enumerate(kept) if _divergence(part, x) < ALIKE), None)
        if alike is not None:
            kept[alike] = kept[alike]._replace(mass=kept[alike].mass + part.mass)
        elif len(kept) < MOST_PARTS:
            kept.append(part)
    return kept


def _divergence(part: Part, other: Part) -> float:
    """Kullback and Leibler's."""
    white = np.linalg.solve(other.factor, np.c_[part.factor, part.centre - other.centre])
    return ((white**2).sum() - len(white)) / 2 - np.log(white.diagonal()).sum()
