"""Leave-one-out densities by Pareto-smoothed importance sampling.

The method is that of Vehtari, Simpson, Gelman, Yao and Gabry (2024). Only each observation's
largest importance ratios are smoothed, and the others matter only through their sum. So the
draws stream past, and the draws-by-observations matrix is never held.
"""

from __future__ import annotations

import math
from collections.abc import Iterable

import numpy as np

SHORTEST_TAIL = 5
ROWS_AT_ONCE = 16
# The weak prior on the shape: this many observations' worth, at this value.
PRIOR_WEIGHT, PRIOR_SHAPE = 10, 0.5


def tail_size(samples: int, reff: float) -> int:
    """How many of the largest ratios are kept: the tail, and its cutoff."""
    return min(math.ceil(min(samples / 5, 3 * math.sqrt(samples / reff))) + 1, samples)


def leave_one_out(
    blocks: Iterable[np.ndarray], samples: int, reff: float
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Each observation's leave-one-out and in-sample log predictive density, and its Pareto k.

    `blocks` are log-likelihoods `(observations, draws)` that together hold `samples` draws.
    """
    keep = tail_size(samples, reff)
    lowest, rest, total = None, np.array(-np.inf), np.array(-np.inf)
    for block in blocks:
        total = np.logaddexp(total, log_sum_exp(block))
        lowest = block.copy() if lowest is None else np.concatenate([lowest, block], axis=1)
        if lowest.shape[1] > keep:
            lowest.partition(keep - 1, axis=1)
            rest = np.logaddexp(rest, log_sum_exp(-lowest[:, keep:]))
            lowest = lowest[:, :keep]
    assert lowest is not None
    ratios = np.sort(-lowest, axis=1)
    peak = ratios[:, -1].copy()
    ratios -= peak[:, None]
    smoothed, shapes = _smooth(ratios)
    # An unsmoothed ratio cancels its likelihood, so each of those draws adds one to the sum.
    unsmoothed = math.log(samples - keep) if samples > keep else -np.inf
    weighted = np.logaddexp(unsmoothed, log_sum_exp(smoothed - ratios)) - peak
    weights = np.logaddexp(rest - peak, log_sum_exp(smoothed))
    left_in = total - math.log(samples)
    # A likelihood whose mean is its least is constant: there is no tail, and nothing to doubt.
    shapes[np.isinf(shapes) & (left_in + peak < 1e-10)] = 0
    return weighted - weights, left_in, shapes


def log_sum_exp(rows: np.ndarray) -> np.ndarray:
    """For finite rows; SciPy's guards make it several times slower."""
    peak = rows.max(axis=1)
    shifted = rows - peak[:, None]
    return np.log(np.exp(shifted, out=shifted).sum(axis=1)) + peak


def _smooth(ratios: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Replace the sorted log ratios above each row's first by the quantiles of a fitted tail."""
    cutoffs = np.maximum(ratios[:, :1], math.log(np.finfo(float).tiny))
    lengths = np.count_nonzero(ratios > cutoffs, axis=1)  # ties with the cutoff shorten a tail
    smoothed, shapes = ratios.copy(), np.full(len(ratios), np.inf)
    for length in np.unique(lengths[lengths >= SHORTEST_TAIL]):
        alike = np.flatnonzero(lengths == length)
        log_survival = np.log1p(-(np.arange(length) + 0.5) / length)
        for start in range(0, len(alike), ROWS_AT_ONCE):
            rows = alike[start : start + ROWS_AT_ONCE]
            floor = np.exp(cutoffs[rows])
            with np.errstate(all="ignore"):
                shape, scale = _fit_pareto(np.exp(ratios[rows, -length:]) - floor)
                excess = scale * np.expm1(-shape * log_survival) / shape
                tail = np.minimum(np.log(floor + excess), 0)
            fitted = np.isfinite(tail).all(axis=1)
            smoothed[rows[fitted], -length:] = tail[fitted]
            shapes[rows[fitted]] = shape[fitted, 0]
    return smoothed, shapes


def _fit_pareto(excess: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Shape and scale of a generalised Pareto for each sorted row (Zhang and Stephens, 2009).

    It averages theta = -shape / scale over a grid, weighted by the profile likelihood.
    """
    count = excess.shape[1]
    points = 30 + int(math.sqrt(count))
    quartile = excess[:, [int(count / 4 + 0.5) - 1]]
    grid = 1 / excess[:, -1:] + (1 - np.sqrt(points / (np.arange(points) + 0.5))) / (3 * quartile)
    shapes = np.log1p(-grid[:, :, None] * excess[:, None, :]).mean(axis=2)
    profile = count * (np.log(-grid / shapes) - shapes - 1)
    theta = np.vecdot(grid, np.exp(profile - log_sum_exp(profile)[:, None]))[:, None]
    shape = np.log1p(-theta * excess).mean(axis=1, keepdims=True)
    return (count * shape + PRIOR_WEIGHT * PRIOR_SHAPE) / (count + PRIOR_WEIGHT), -shape / theta
