"""The independence proposal for hyperparameters: a mixture for each mode, and parts for tails."""

from __future__ import annotations

import numpy as np

from ppl.steps.latent.approximation import Laplace
from ppl.steps.student_mixture import WIDENING, StudentMixture

MOST_IN_TAILS = 0.25, 0.6  # of the proposals: where they are light, and where they are heavy
FEWEST_POINTS = 4  # effective ones for each dimension, to refit a mode's mixture


class Proposal:
    """A chain sticks where the proposal is thin, so tails and light modes get more than their mass.

    `masses` are those of `laplace.modes`, as last estimated.
    """

    def __init__(self, laplace: Laplace) -> None:
        self._tails, self._has_cases = [*laplace.tails, *laplace.cases], bool(laplace.cases)
        self.masses = np.array([mode.mass for mode in laplace.modes])
        self._parts = [
            StudentMixture(np.ones(1), mode.centre[None], WIDENING * mode.factor[None])
            for mode in laplace.modes
        ]

    def mixture(self) -> StudentMixture:
        """All the parts. The heaviest mode's come last, and so shape the random walk."""
        tails = [StudentMixture(np.ones(1), x.centre[None], x.factor[None]) for x in self._tails]
        masses = np.array([tail.mass for tail in self._tails])
        in_tails, most = 0.25 * np.sqrt(masses), np.clip(masses.sum() / 3, *MOST_IN_TAILS)
        in_tails *= most / max(in_tails.sum(), most)
        in_modes = (self.masses / self.masses.sum() + 1e-3) ** 0.7
        shares = [*in_tails, *((1 - in_tails.sum()) * in_modes / in_modes.sum())[::-1]]
        parts = [*tails, *self._parts[::-1]]
        return StudentMixture(
            np.concatenate([share * x.shares for share, x in zip(shares, parts, strict=True)]),
            np.concatenate([x.centres for x in parts]),
            np.concatenate([x.factors for x in parts]),
        )

    def refit(self, points: np.ndarray, weights: np.ndarray, rng: np.random.Generator) -> None:
        """Each mode's mixture, to the weighted points that it explains best."""
        owners = np.argmax([part.logp(points) for part in self._parts], axis=0)
        self.masses = np.bincount(owners, weights, len(self._parts)) / weights.sum()
        if self._has_cases:  # a few points far out would spoil the fit, and have their own parts
            weights = weights * np.maximum(self._outside_tails(points), 1e-300)
        for number, part in enumerate(self._parts):
            own = weights[owners == number]
            effective = own.sum() ** 2 / max(own @ own, 1e-300)
            if len(self._parts) == 1 or effective > FEWEST_POINTS * (points.shape[1] + 1):
                self._parts[number] = part.refit(points[owners == number], own, rng)

    def _outside_tails(self, points: np.ndarray) -> np.ndarray:
        """The chance that each point, if proposed, came from the modes' mixtures."""
        whole, first = self.mixture(), len(self._tails)
        modes = StudentMixture(whole.shares[first:], whole.centres[first:], whole.factors[first:])
        return np.exp(modes.logp(points) - whole.logp(points))
