"""A mixture of multivariate Student t distributions, as an independence proposal."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
from scipy import special

from ppl.steps.student_mixture_state import FREEDOM

MOST_COMPONENTS = 6
WIDE_SHARE, WIDENING = 0.12, 1.5
_DRAWS_EACH = 12  # effective ones that a component needs, for each dimension
_EM_STEPS = 12


@dataclass(frozen=True, eq=False)
class StudentMixture:
    """`factors` are the lower Cholesky factors of the components' scale matrices."""

    shares: np.ndarray
    centres: np.ndarray
    factors: np.ndarray

    def table(self) -> np.ndarray:
        """A row for each component, as the kernels read it."""
        factors = self.factors.reshape(len(self.shares), -1)
        return np.column_stack([self.shares, self._log_heights(), self.centres, factors])

    def _log_heights(self) -> np.ndarray:
        return np.log(self.shares) - np.log(self.factors.diagonal(0, 1, 2)).sum(axis=1)

    def _distances(self, points: np.ndarray) -> np.ndarray:
        """Squared and whitened, as (components, points)."""
        white = np.linalg.inv(self.factors) @ (points.T - self.centres[:, :, None])
        return (white**2).sum(axis=1)

    def logp(self, points: np.ndarray) -> np.ndarray:
        """Up to a constant that depends on the dimension alone."""
        falls = 0.5 * (FREEDOM + points.shape[1]) * np.log1p(self._distances(points) / FREEDOM)
        return special.logsumexp(self._log_heights()[:, None] - falls, axis=0)

    def draw(self, rng: np.random.Generator, count: int) -> np.ndarray:
        which = rng.choice(len(self.shares), count, p=self.shares)
        noise = rng.standard_normal((count, self.centres.shape[1], 1))
        stretch = np.sqrt(FREEDOM / rng.chisquare(FREEDOM, (count, 1)))
        return self.centres[which] + stretch * (self.factors[which] @ noise)[..., 0]

    def refit(
        self, points: np.ndarray, weights: np.ndarray, rng: np.random.Generator
    ) -> StudentMixture:
        """A mixture for weighted points, by EM. Its last component is a wide one over them all.

        This mixture's own last component steadies the fit where the points are few.
        """
        size, effective = points.shape[1], weights.sum() ** 2 / (weights**2).sum()
        weights = weights * effective / weights.sum()
        earlier = self.factors[-1] @ self.factors[-1].T / WIDENING**2
        whole = _components(points, weights[None], earlier)
        count = int(np.clip(effective / (_DRAWS_EACH * (size + 1)), 1, MOST_COMPONENTS))
        # Seeds favour the tails, which a single component serves worst.
        odds = weights * (1 + whole._distances(points)[0])
        seeds = points[rng.choice(len(points), count, replace=False, p=odds / odds.sum())]
        fitted = StudentMixture(np.ones(count), seeds, whole.factors.repeat(count, axis=0))
        usual = whole.factors[0] @ whole.factors[0].T / count ** (2 / size)
        for _ in range(_EM_STEPS if count > 1 else 1):
            heights = fitted._log_heights()[:, None] - 0.5 * fitted._distances(points)
            fitted = _components(points, weights * special.softmax(heights, axis=0), usual)
        return StudentMixture(
            np.append((1 - WIDE_SHARE) * fitted.shares, WIDE_SHARE),
            np.concatenate([fitted.centres, whole.centres]),
            np.concatenate([fitted.factors, WIDENING * whole.factors]),
        )


def _components(points: np.ndarray, weights: np.ndarray, usual: np.ndarray) -> StudentMixture:
    """A component for each row of weights, its covariance drawn a little towards `usual`."""
    weights, inertia = weights + 1e-9 * weights.sum(axis=0), 2.0 + points.shape[1]
    totals = weights.sum(axis=1)
    centres = weights @ points / totals[:, None]
    offsets = points - centres[:, None]
    scatter = (offsets * weights[..., None]).swapaxes(1, 2) @ offsets
    covariances = (scatter + inertia * usual) / (totals + inertia)[:, None, None]
    return StudentMixture(
        (totals + 1) / (totals + 1).sum(), centres, np.linalg.cholesky(covariances)
    )
