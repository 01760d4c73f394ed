"""The search for the modes of a latent Gaussian model's hyperparameters.

A gradient here costs a factorisation, and a whole run only a few thousand of them.
"""

from __future__ import annotations

import numpy as np

from ppl.graph import leaves, toposort
from ppl.model import Joint
from ppl.steps.modes.screen import PERIODIC
from ppl.steps.modes.search import Search, Tops
from ppl.steps.modes.starts import from_prior
from ppl.structure.latent.conditional import LatentModel

# Budgets in gradients: for the first climbs, and once they have reached a second top.
GRADIENTS, FURTHER_GRADIENTS = 200, 1200
STARTS = 64
# The values tried for one element. A period or a frequency has many narrow peaks.
SCAN, PERIODIC_SCAN, MOST_SCAN, SCAN_WORK = 8, 500, 8000, 5e7
PEAKS, SCAN_ROUNDS = 8, 3


def find_tops(
    joint: Joint,
    model: LatentModel,
    search: Search,
    top: np.ndarray,
    cost: float,
    rng: np.random.Generator,
) -> Tops:
    """Climb from `top`, from draws of the prior, and from peaks along lines through the best."""
    hyper = model.block.hyperparameters
    periodic = set(leaves(x for x in toposort([model.logp]) if x.op in PERIODIC))
    longest = int(np.clip(SCAN_WORK / cost, PERIODIC_SCAN, MOST_SCAN))
    lengths = [longest if x in periodic else SCAN for x in hyper for _ in range(x.size)]
    drawn = from_prior(joint, rng, max(STARTS, *lengths), hyper)

    tops = search.climb(np.vstack([top, drawn[:STARTS]]), GRADIENTS)
    if len(tops.hits) > 1:
        tops = search.climb(drawn[search.climbs : STARTS], FURTHER_GRADIENTS)
    for _ in range(SCAN_ROUNDS):
        best, height = (tops.points[0], tops.heights[0]) if len(tops.hits) else (top, -np.inf)
        peaks = [_peaks(search, best, i, drawn[:n, i]) for i, n in enumerate(lengths)]
        tops = search.climb(np.vstack(peaks), search.gradients + FURTHER_GRADIENTS)
        if not len(tops.hits) or tops.heights[0] < height + 1:
            break
    return tops


def _peaks(search: Search, top: np.ndarray, element: int, values: np.ndarray) -> np.ndarray:
    """The highest local maxima along one axis through `top`, other than itself."""
    line = np.tile(top, (values.size + 1, 1))
    line[:, element] = np.sort(np.append(values, top[element]))
    heights = np.pad(search.evaluate(line)[0], 1, constant_values=-np.inf)
    is_peak = (heights[1:-1] > heights[:-2]) & (heights[1:-1] > heights[2:])
    is_peak &= line[:, element] != top[element]
    return line[is_peak][np.argsort(-heights[1:-1][is_peak])[:PEAKS]]
