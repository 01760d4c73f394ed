"""Bridge sampling: the integral of a density, from draws of it.

Half the draws shape a normal proposal. The density is averaged with its mirror image about the
proposal's centre, which removes its skew (Meng and Schilling, 2002), and the other half then meets
the proposal's draws in the optimal bridge of Meng and Wong (1996).
"""

from __future__ import annotations

import math
from collections.abc import Callable

import numpy as np
from scipy.special import expit

from ppl.stats import ess
from ppl.trace import Draws

PROPOSALS = 4  # for each draw
MOST_CORRELATED = 2000  # elements; more get a diagonal covariance
SHRINKAGES = np.r_[0.0, np.logspace(-8, -1, 8), 0.3, 0.5, 0.7, 0.9, 1.0]
_MOST_VALUES = 2**22


class _Proposal:
    """A normal distribution. Its correlations are shrunk as far as held-out draws favour."""

    def __init__(self, points: np.ndarray) -> None:
        self.centre, self.scale = points.mean(axis=0), points.std(axis=0)
        self.axes, self.lengths = None, np.ones(len(self.centre))
        if len(self.centre) <= MOST_CORRELATED:
            standard = (points - self.centre) / self.scale
            first, second = np.array_split(standard, [3 * len(points) // 4])
            values, axes = np.linalg.eigh(first.T @ first / len(first))
            trials = np.outer(1 - SHRINKAGES, np.maximum(values, 1e-16)) + SHRINKAGES[:, None]
            losses = (np.log(trials) + np.square(second @ axes).mean(axis=0) / trials).sum(axis=1)
            shrinkage = SHRINKAGES[losses.argmin()]
            values, self.axes = np.linalg.eigh(standard.T @ standard / len(points))
            self.lengths = np.sqrt((1 - shrinkage) * np.maximum(values, 1e-16) + shrinkage)
        volumes = np.log(self.scale * self.lengths) + 0.5 * math.log(2 * math.pi)
        self._log_volume = volumes.sum()

    def logp(self, points: np.ndarray) -> np.ndarray:
        z = (points - self.centre) / self.scale
        z = (z if self.axes is None else z @ self.axes) / self.lengths
        return -0.5 * np.vecdot(z, z) - self._log_volume

    def draw(self, rng: np.random.Generator, count: int) -> np.ndarray:
        z = rng.standard_normal((count, len(self.centre))) * self.lengths
        return self.centre + self.scale * (z if self.axes is None else z @ self.axes.T)


def log_integral(
    logp: Callable[[np.ndarray], np.ndarray], draws: np.ndarray, rng: np.random.Generator
) -> tuple[float, float]:
    """The log of the integral of `exp(logp)` and its error, from `(chains, draws, size)` of it."""
    from scipy.optimize import brentq

    early, late = np.array_split(draws, 2, axis=1)
    proposal = _Proposal(np.concatenate(early))

    def log_ratios(points: np.ndarray) -> np.ndarray:
        both = np.logaddexp(logp(points), logp(2 * proposal.centre - points))
        return both - math.log(2) - proposal.logp(points)

    ours = np.array([log_ratios(chain) for chain in late])
    count, step = PROPOSALS * ours.size, 1 + _MOST_VALUES // draws.shape[2]
    sizes = [min(step, count - start) for start in range(0, count, step)]
    theirs = np.concatenate([log_ratios(proposal.draw(rng, size)) for size in sizes])
    if not (np.isfinite(ours).all() and np.isfinite(theirs).any()):
        return math.nan, math.inf

    def effective(values: np.ndarray) -> float:
        return float(np.fmin(ess({"x": Draws("x", values)}, method="mean")["x"], values.size))

    odds = math.log(effective(ours) / count)

    def parts(guess: float) -> tuple[np.ndarray, np.ndarray]:
        return expit(theirs - guess + odds), math.exp(odds) * expit(guess - ours - odds)

    def imbalance(guess: float) -> float:
        first, second = parts(guess)
        return float(first.mean() - second.mean())

    finite = np.append(ours, theirs[np.isfinite(theirs)])
    found = brentq(imbalance, finite.min() - 50, finite.max() + 50, xtol=1e-9, maxiter=2000)
    first, second = parts(found)
    with np.errstate(all="ignore"):  # Frühwirth-Schnatter (2004)
        variance = first.var() / first.mean() ** 2 / count
        variance += second.var() / second.mean() ** 2 / effective(second)
    return found, float(np.nan_to_num(variance**0.5, nan=math.inf))
