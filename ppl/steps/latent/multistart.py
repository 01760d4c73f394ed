"""The search for the modes of a latent Gaussian model's hyperparameters.

A gradient here costs a factorisation, and a whole run only a few thousand of them.
"""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

from ppl.compiler.cost import solves_odes
from ppl.graph import leaves, toposort
from ppl.model import Joint
from ppl.steps.modes.images import mirrors, with_images
from ppl.steps.modes.screen import PERIODIC
from ppl.steps.modes.search import Search, Tops
from ppl.steps.modes.starts import from_prior
from ppl.structure.latent.conditional import LatentModel
from ppl.structure.repair import NoStructure

# Budgets in gradients: for the first climbs, and once they have reached a second top.
GRADIENTS, FURTHER_GRADIENTS = 200, 1200
# The first grows with the elements, as climbs get longer, and where a gradient is cheap.
GRADIENTS_EACH, WORK = 60, 1e6
STARTS, MOST_IMAGES, NEWTON_STEPS = 64, 32, 60
# Their factor for a differential equation, whose false tops are many and whose gradient is cheaper.
WHEN_SOLVING = 8
# The values tried for one element. A period or a frequency has many narrow peaks.
SCAN, PERIODIC_SCAN, MOST_SCAN, SCAN_WORK = 8, 500, 8000, 5e7
PEAKS, SCAN_ROUNDS = 8, 3


def find_tops(
    joint: Joint,
    model: LatentModel,
    search: Search,
    starts: np.ndarray,
    cost: float,
    rng: np.random.Generator,
) -> Tops:
    """Climb from `starts`, draws of the prior, peaks along lines, and mirror images."""
    hyper = model.block.hyperparameters
    nodes = toposort([model.logp])
    periodic = set(leaves(x for x in nodes if x.op in PERIODIC))
    longest = int(np.clip(SCAN_WORK / cost, PERIODIC_SCAN, MOST_SCAN))
    lengths = [longest if x in periodic else SCAN for x in hyper for _ in range(x.size)]
    drawn = from_prior(joint, rng, max(STARTS, *lengths), hyper)

    top, points = starts[0], np.vstack([starts, drawn[:STARTS]])
    effort = WHEN_SOLVING if solves_odes(nodes) else 1
    first = int(max(effort * GRADIENTS, GRADIENTS_EACH * top.size, WORK / cost))
    tops = search.climb(points, first)
    if len(tops.hits) > 1:
        tops = search.climb(points[search.climbs :], first + effort * FURTHER_GRADIENTS)
    for _ in range(SCAN_ROUNDS):
        best, height = (tops.points[0], tops.heights[0]) if len(tops.hits) else (top, -np.inf)
        peaks = [_peaks(search, best, i, drawn[:n, i]) for i, n in enumerate(lengths)]
        tops = search.climb(np.vstack(peaks), search.gradients + FURTHER_GRADIENTS)
        if not len(tops.hits) or tops.heights[0] < height + 1:
            break
    return with_images(search, tops, mirrors(joint, hyper), MOST_IMAGES) if len(tops.hits) else tops


def _peaks(search: Search, top: np.ndarray, element: int, values: np.ndarray) -> np.ndarray:
    """The highest local maxima along one axis through `top`, other than itself."""
    line = np.tile(top, (values.size + 1, 1))
    line[:, element] = np.sort(np.append(values, top[element]))
    heights = np.pad(search.evaluate(line)[0], 1, constant_values=-np.inf)
    is_peak = (heights[1:-1] > heights[:-2]) & (heights[1:-1] > heights[2:])
    is_peak &= line[:, element] != top[element]
    return line[is_peak][np.argsort(-heights[1:-1][is_peak])[:PEAKS]]


def newton(
    density: Callable[[np.ndarray], np.ndarray], x: np.ndarray, scale: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """A mode, and the inverse of the curvature there. `density` gives a value and its gradient."""
    here, radius = density(x), 4.0
    for _ in range(NEWTON_STEPS):
        moved = np.array([density(x + step)[1:] for step in np.diag(0.05 * scale)])
        curvature = (here[1:] - moved) * scale / 0.05
        if not np.isfinite(curvature).all():
            break
        sizes, vectors = np.linalg.eigh((curvature + curvature.T) / 2)
        inverse = vectors / np.maximum(np.abs(sizes), 1e-8) @ vectors.T
        step = inverse @ (scale * here[1:])
        if step @ (scale * here[1:]) < 0.01:
            return x, inverse * np.outer(scale, scale)
        step *= scale * min(1.0, radius / np.abs(step).max())
        for share in 0.5 ** np.arange(30):
            if (there := density(x + share * step))[0] > here[0]:
                break
        else:
            break
        x, here, radius = x + share * step, there, radius * 3 if share == 1 else max(radius / 3, 1)
        scale = scale * np.clip(np.abs(curvature.diagonal()) ** -0.5, 0.2, 2.0)
    raise NoStructure("no mode of the hyperparameters was found")
