"""Highest-density regions of several pieces.

Such a region is the shortest that holds its share. It is found on the quantiles of the draws,
which unlike a density estimate on a grid resolve every mode, whatever the tails.
"""

from __future__ import annotations

import math

import numpy as np


def shortest_region(draws: np.ndarray, prob: float, most: int) -> np.ndarray:
    """Up to `most` intervals `(pieces, 2)` that together hold `prob` of finite, unequal draws."""
    ordered, size = np.sort(draws), len(draws)
    distinct, first, counts = np.unique(ordered, return_index=True, return_counts=True)
    # Equal draws are spread over their cell, or else each whole number would be a mode.
    within = (np.arange(size) - np.repeat(first, counts) + 0.5) / np.repeat(counts, counts)
    spread = ordered - ordered[0] + within * np.diff(distinct).min()

    cells = min(size - 1, int(np.clip(10 / max(min(prob, 1 - prob), 1e-9), 400, 2000)))
    ranks = np.linspace(0, size - 1, cells + 1).round().astype(int)
    dropped = cells - math.ceil(prob * cells - 1e-9)
    # Chance shortens a region with each further piece, by about this share. Repeats count once.
    changes = 1 + np.count_nonzero(np.diff(draws))
    penalty = 0.01 + 4 * math.sqrt(min(prob, 1 - prob) / changes) / prob
    kept = _kept_cells(np.diff(spread[ranks]), dropped, most, penalty)

    edges = np.flatnonzero(np.diff(kept, prepend=False, append=False))
    ends = ordered[ranks[edges]].reshape(-1, 2)
    step = 1 if np.array_equal(distinct, distinct.round()) else 0
    apart = ends[1:, 0] > ends[:-1, 1] + step
    return np.column_stack([ends[np.r_[True, apart], 0], ends[np.r_[apart, True], 1]])


def _kept_cells(lengths: np.ndarray, dropped: int, most: int, penalty: float) -> np.ndarray:
    """All cells but `dropped`, in at most `most` runs: the least log length + penalty * runs."""
    # The least length so far by cells dropped and runs begun, with the last cell inside or outside.
    inside, outside = np.full((2, dropped + 1, most + 1), np.inf)
    outside[0, 0] = 0
    history = []
    for length in lengths:
        opened = np.full_like(inside, np.inf)
        opened[:, 1:] = outside[:, :-1]
        history.append((inside <= opened, inside < outside))
        either = np.minimum(inside, outside)
        inside = np.minimum(inside, opened) + length
        outside = np.full_like(inside, np.inf)
        outside[1:] = either[:-1]
    totals = np.minimum(inside[-1], outside[-1])
    with np.errstate(divide="ignore"):
        runs = int(np.argmin(np.log(totals) + penalty * np.arange(most + 1)))
    kept, is_inside = np.zeros(len(lengths), bool), inside[-1, runs] <= outside[-1, runs]
    for cell in reversed(range(len(lengths))):
        kept[cell], (continued, closed) = is_inside, history[cell]
        if is_inside:
            is_inside = continued[dropped, runs]
            runs -= not is_inside
        else:
            dropped -= 1
            is_inside = closed[dropped, runs]
    return kept
