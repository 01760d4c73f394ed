"""Detail that lies wholly above a basis. A fit takes it for noise, so only residuals show it."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from ppl.gp.sine_basis import calc_eigenvalues, calc_eigenvectors

# Between the residuals of neighbouring points, in standard errors and as it is.
MOST_ERRORS, MOST_CORRELATION = 5.0, 0.2


@dataclass(frozen=True, eq=False)
class DetailJudge:
    process: str
    m: Sequence[int]
    L: np.ndarray
    boundary: Sequence[str]

    def __call__(self, points: np.ndarray) -> Iterator[str]:
        return iter(())  # the draws alone tell nothing

    def of_residuals(self, residuals: np.ndarray, points: np.ndarray) -> Iterator[str]:
        """What is wrong, given the slope of the log-density in the value at each centred point."""
        if points.shape[1] == 1:
            places, which = np.unique(points, return_inverse=True)
            points = places[:, None]
        else:
            points, which = np.unique(points, axis=0, return_inverse=True)
        residuals = np.bincount(which.ravel(), residuals)
        points, residuals = points[residuals != 0], residuals[residuals != 0]  # those with data
        if len(points) <= MOST_ERRORS**2 or not np.isfinite(residuals).all():
            return
        pairs = self._neighbours(points)
        if not _correlation(residuals, pairs):
            return
        # What the basis could have fitted was left out by the prior, and is no fault of the basis.
        eigenvalues = calc_eigenvalues(self.L, self.m, self.boundary)
        basis = calc_eigenvectors(points, self.L, eigenvalues, self.m, self.boundary).eval()
        rest = residuals - basis @ np.linalg.lstsq(basis, residuals)[0]
        if found := rest.var() > 1e-6 * residuals.var() and _correlation(rest, pairs):
            yield (
                f"The data have finer detail than the basis of {self.process} can represent with "
                f"m={list(self.m)}, and the fit took it for noise: the residuals of neighbouring "
                f"points correlate by {found:.2f}. Raise `m` severalfold, or give that detail a "
                "term of its own."
            )

    def _neighbours(self, points: np.ndarray) -> np.ndarray:
        """Pairs of rows, as two rows of indices. The points are distinct and sorted."""
        rows = np.arange(len(points))
        if points.shape[1] == 1:
            return np.stack([rows[:-1], rows[1:]])
        from scipy.spatial import KDTree

        in_waves = points * self.m / self.L
        nearest = KDTree(in_waves).query(in_waves, k=[2])[1][:, 0]
        return np.unique(np.sort([rows, nearest], axis=0), axis=1)


def _correlation(residuals: np.ndarray, pairs: np.ndarray) -> float:
    """That within the pairs, or 0 unless it is both large and beyond chance."""
    products = residuals[pairs].prod(axis=0)
    correlation = products.mean() / np.mean(residuals[pairs] ** 2)
    is_certain = products.sum() > MOST_ERRORS * np.linalg.norm(products)
    return float(correlation) if is_certain and correlation > MOST_CORRELATION else 0.0
