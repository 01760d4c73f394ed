"""A cheap look at every parameter, to find the few that are worth the exact diagnostics.

Ranking draws is what costs time. Here each draw is only compared with five quantiles, and the
answers are counted as bits, in stretches of each half chain. Sums of those counts stand in for
the ranks, the folded ranks and the tail indicators, and are as indifferent to heavy tails.
"""

from __future__ import annotations

import numpy as np

from ppl.stats.chains import split

CUTS = np.array([0.05, 0.25, 0.5, 0.75, 0.95])
# Location, spread, lower tail and upper tail, as weights on "the draw is at most this cut".
SIGNALS = np.array([[1, 1, 1, 1, 1], [1.5, 1, 0, -1, -1.5], [1, 0, 0, 0, 0], [0, 0, 0, 0, 1]])
REFERENCE_DRAWS = 128
WORD = 32
STRETCHES = 8
FEWEST_DRAWS = 2 * 2 * WORD

_SMALLER_CUT = np.minimum.outer(np.arange(len(CUTS)), np.arange(len(CUTS)))


def count_below_cuts(values: np.ndarray) -> np.ndarray:
    """The share of draws at or under each cut: `(parameters, cuts, half chains, stretches)`."""
    pooled = values.reshape(len(values), -1)
    reference = np.sort(pooled[:, :: pooled.shape[1] // REFERENCE_DRAWS | 1], axis=1)
    cuts = reference[:, (CUTS * reference.shape[1]).astype(int)]
    below = pooled[:, None, :] <= cuts[:, :, None]
    halves = split(below.reshape(-1, *values.shape[1:]))
    words = halves.shape[2] // WORD
    per_stretch = max(1, words // STRETCHES)
    used = words - words % per_stretch
    bits = np.ascontiguousarray(np.packbits(halves, axis=2)[:, :, : used * WORD // 8])
    counts = np.bitwise_count(bits.view(np.uint32)).astype(np.float32)
    if per_stretch > 1:
        counts = counts.reshape(-1, per_stretch) @ np.ones(per_stretch, np.float32)
    return counts.reshape(len(values), len(CUTS), halves.shape[1], -1) / (per_stretch * WORD)


def rough_diagnostics(shares: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Rough values of R-hat and of the least ESS; NaN where the cuts divide nothing."""
    parameters, cuts, halves, stretches = shares.shape
    flat = shares.reshape(parameters, cuts, -1)
    overall = flat.mean(axis=2, dtype=float)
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
