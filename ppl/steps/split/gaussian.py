"""A Gaussian whose precision is block-diagonal over groups, with a dense border."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np


@dataclass(frozen=True, eq=False)
class Gaussian:
    """`centre + spread(u)` for a standard normal `u`, whose elements for the groups come first.

    A group's `u` moves only its `members`, by its matrix in `factors`. Each of the others moves
    all elements, along a row of `directions`. Without groups, that is a dense covariance.
    """

    centre: np.ndarray
    members: np.ndarray  # (groups, m): places in `centre`
    factors: np.ndarray  # (groups, m, m)
    directions: np.ndarray

    @classmethod
    def diagonal(cls, centre: np.ndarray, scale: np.ndarray, members: np.ndarray) -> Gaussian:
        border = np.delete(np.arange(centre.size), members.ravel())
        directions = np.zeros((border.size, centre.size))
        directions[np.arange(border.size), border] = scale[border]
        return cls(centre, members, scale[members][..., None] * np.eye(members.shape[1]), directions)

    def spread(self, u: np.ndarray) -> np.ndarray:
        own, shared = np.split(u, [self.members.size])
        move = shared @ self.directions
        move[self.members] += np.einsum("gij,gj->gi", self.factors, own.reshape(self.members.shape))
        return move

    def slope(self, gradient: np.ndarray) -> np.ndarray:
        """A gradient, as one in `u`."""
        own = np.einsum("gij,gi->gj", self.factors, gradient[self.members])
        return np.append(own, self.directions @ gradient)

    def whiten(self, x: np.ndarray) -> np.ndarray:
        """The `u` of a point."""
        move, border = x - self.centre, np.delete(np.arange(x.size), self.members.ravel())
        shared = np.linalg.solve(self.directions[:, border].T, move[border])
        left = (move - shared @ self.directions)[self.members]
        return np.append(np.linalg.solve(self.factors, left[..., None]), shared)
