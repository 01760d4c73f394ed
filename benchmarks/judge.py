"""Effective sizes, and whether two sets of draws are of one posterior."""

import numpy as np

import ppl
from benchmarks.models import Draws

RIGHT, PARTLY_RIGHT, REFERENCE = "right", "right in part", "reference"
WRONG, UNCONVERGED, UNCHECKED, FAILED = "wrong", "unconverged", "unchecked", "failed"
ESTIMATES = "estimates"  # in place of draws: figures whose Monte Carlo errors are under 0.04
LEAST_ESS, LEAST_REFERENCE_ESS, MOST_ERRORS = 400, 50, 5


def spaced(draws: Draws, most: int = 100) -> Draws:
    """Arrays of (chains, draws, elements), with at most so many evenly spaced elements."""
    flat = {name: np.reshape(x, (*x.shape[:2], -1)) for name, x in draws.items()}
    return {name: x[..., :: -(-x.shape[2] // most)].astype(float) for name, x in flat.items()}


def _sizes(x: np.ndarray, method: str = "bulk") -> np.ndarray:
    """An element that never moves is worth one draw."""
    sizes = np.nan_to_num(np.asarray(ppl.ess(x, method=method)), nan=1.0)
    return np.where(np.ptp(x, axis=(0, 1)) > 0, sizes, 1.0)


def least_ess(draws: Draws) -> float:
    return min(float(_sizes(x).min()) for x in spaced(draws, 1000).values())


def verdict(draws: Draws, reference: Draws) -> str:
    """Compare the shares of draws under three quantiles, which holds for any tails and modes."""
    if ESTIMATES in draws:
        gaps = np.abs(draws[ESTIMATES] - reference[ESTIMATES])[np.isfinite(reference[ESTIMATES])]
        return RIGHT if np.all(gaps < 0.2) else WRONG
    checked = []
    for name in draws.keys() & reference.keys():
        ours, theirs = draws[name], reference[name]
        checked += list(usable := _sizes(theirs) >= LEAST_REFERENCE_ESS)
        for quantile in np.quantile(theirs, [0.1, 0.5, 0.9], axis=(0, 1)):
            below = [(x <= quantile).astype(float) for x in (ours, theirs)]
            share, expected = (x.mean(axis=(0, 1)) for x in below)
            # Draws that all lie on one side say nothing of their mixing, so their bulk ESS stands.
            inverses = [
                1 / np.where(np.ptp(side, axis=(0, 1)) > 0, _sizes(side, "mean"), _sizes(x))
                for side, x in zip(below, (ours, theirs), strict=True)
            ]
            error = np.sqrt(np.maximum(expected * (1 - expected), 0.01) * sum(inverses))
            if np.any(usable & (np.abs(share - expected) > MOST_ERRORS * error)):
                return WRONG
    if least_ess(draws) < LEAST_ESS:
        return UNCONVERGED
    if not any(checked):
        return UNCHECKED
    return RIGHT if all(checked) and draws.keys() <= reference.keys() else PARTLY_RIGHT
