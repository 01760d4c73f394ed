"""Approximate R-hat and ESS of every parameter, to find the few that need the exact ones.

Ranking draws is what costs time. Here each draw is only compared with five quantiles, and the
answers are counted in stretches of each half chain. Sums of those counts stand in for
the ranks, the folded ranks and the tail indicators, and are as indifferent to heavy tails.
"""

from __future__ import annotations

import itertools
from collections.abc import Iterator

import numpy as np

from ppl.stats.batches import BATCH_VALUES, batches
from ppl.trace import Draws

CUTS = np.array([0.05, 0.25, 0.5, 0.75, 0.95])
# Location, spread, lower tail and upper tail, as weights on "the draw is at most this cut".
SIGNALS = np.array([[1, 1, 1, 1, 1], [1.5, 1, 0, -1, -1.5], [1, 0, 0, 0, 0], [0, 0, 0, 0, 1]])
REFERENCE_DRAWS = 128
STRETCHES = 8
# Variables this wide are read where they lie, since transposing costs more than the screen.
WIDE, WIDEST = 48, 1024

_SMALLER_CUT = np.minimum.outer(np.arange(len(CUTS)), np.arange(len(CUTS)))


def screen(variables: list[Draws]) -> np.ndarray:
    """A row for each element: rough R-hat, rough least ESS, and whether all draws are finite."""
    rows = []
    with np.errstate(all="ignore"):
        for values in _blocks(variables):
            shares, finite = _count_below_cuts(values)
            rows.append(np.column_stack([*_rough_diagnostics(shares), finite]))
    return np.concatenate(rows)


def _blocks(variables: list[Draws]) -> Iterator[np.ndarray]:
    """All elements in order, as `(chains, draws, elements)` with any strides."""
    for is_wide, alike in itertools.groupby(variables, lambda draws: draws.size >= WIDE):
        if not is_wide:
            yield from (batch.transpose(1, 2, 0) for batch in batches(alike))
            continue
        for draws in alike:
            yield from np.array_split(draws.columns(), -(-draws.size // WIDEST), axis=2)


def _count_below_cuts(values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The share of draws at or under each cut, `(elements, cuts, half chains, stretches)`."""
    chains, draws, width = values.shape
    spaced = values[:, :: max(1, chains * draws // REFERENCE_DRAWS)]
    reference = np.sort(spaced.reshape(-1, width).T, axis=1)
    cuts = np.ascontiguousarray(reference[:, (CUTS * reference.shape[1]).astype(int)].T)
    length = draws // (2 * STRETCHES)
    counts = np.empty((len(CUTS), chains, 2 * STRETCHES, width), np.min_scalar_type(length))
    finite = np.isfinite(values[:, 2 * STRETCHES * length :]).all(axis=(0, 1))
    stretches = values[:, : 2 * STRETCHES * length].reshape(chains, -1, length, width)
    for tile in _tiles(chains, length * width):
        part = stretches[tile]
        finite &= np.isfinite(part).all(axis=(0, 1, 2))
        for cut, total in zip(cuts, counts, strict=True):
            total[tile] = np.add.reduce((part <= cut).view(np.uint8), axis=2, dtype=total.dtype)
    by_element = np.ascontiguousarray(counts.transpose(3, 0, 1, 2))
    return by_element.reshape(width, len(CUTS), 2 * chains, STRETCHES) / length, finite


def _tiles(chains: int, stretch_size: int) -> list[tuple[slice, slice]]:
    """Chains and stretches in pieces that stay in the cache while they meet all five cuts."""
    step = max(1, BATCH_VALUES // stretch_size)
    if step >= chains * 2 * STRETCHES:
        return [np.s_[:, :]]
    starts = range(0, 2 * STRETCHES, step)
    return [np.s_[c : c + 1, start : start + step] for c in range(chains) for start in starts]


def _rough_diagnostics(shares: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Rough values of R-hat and of the least ESS; NaN where the cuts divide nothing."""
    parameters, cuts, halves, stretches = shares.shape
    flat = shares.reshape(parameters, cuts, -1)
    overall = flat.mean(axis=2)
    # The indicators are nested, so the mean of a product is the smaller of the two means.
    covariance = overall[:, _SMALLER_CUT] - overall[:, :, None] * overall[:, None, :]
    variance = np.vecdot(SIGNALS @ covariance, SIGNALS)
    variance[variance < 1e-9] = np.nan
    signals = SIGNALS @ (flat - overall[:, :, None])
    ess = flat.shape[2] * (flat.shape[2] - 1) * variance / np.vecdot(signals, signals)
    means = signals.reshape(parameters, len(SIGNALS), halves, stretches) @ np.ones(stretches)
    between = np.vecdot(means, means) / (stretches**2 * (halves - 1) * variance)
    # Slow drifts show between the halves before they show between stretches.
    ess = np.fmin(ess, 1.5 * halves / between)
    rhat = np.sqrt(1 + np.fmax(between[:, 0], between[:, 1]))
    return rhat, np.fmin.reduce(ess, axis=1)
