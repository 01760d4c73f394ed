"""A Gaussian whose precision is block-diagonal over groups, with a dense border."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np


@dataclass(frozen=True, eq=False)
class Gaussian:
    """The distribution of `point(u)` for a standard normal `u`, whose groups' elements come first.

    A group's `u` moves only its `members`, by its matrix in `factors`. Each of the other, shared
    elements moves all variables along a row of `directions`. It also widens the groups, by the
    exponential of a row of `widenings`, which takes out the funnel of an unknown scale. Without
    groups this is a plain Gaussian with a dense covariance.
    """

    centre: np.ndarray
    members: np.ndarray  # (groups, m): places in `centre`
    factors: np.ndarray  # (groups, m, m)
    directions: np.ndarray
    widenings: np.ndarray

    @classmethod
    def diagonal(cls, centre: np.ndarray, scale: np.ndarray, members: np.ndarray) -> Gaussian:
        border = np.delete(np.arange(centre.size), members.ravel())
        directions = np.zeros((border.size, centre.size))
        directions[np.arange(border.size), border] = scale[border]
        factors = scale[members][..., None] * np.eye(members.shape[1])
        return cls(centre, members, factors, directions, np.zeros((border.size, members.size)))

    @property
    def border(self) -> np.ndarray:
        """The places of the variables that are in no group."""
        return np.delete(np.arange(self.centre.size), self.members.ravel())

    def in_groups(self, own: np.ndarray) -> np.ndarray:
        """The moves of the members, for rows of the groups' elements of `u`."""
        own = own.reshape(*own.shape[:-1], *self.members.shape)
        return np.einsum("gij,...gj->...gi", self.factors, own)

    def point(self, u: np.ndarray) -> np.ndarray:
        own, shared = np.split(u, [self.members.size])
        x = self.centre + shared @ self.directions
        x[self.members] += self.in_groups(own * np.exp(shared @ self.widenings))
        return x

    def pulled_back(self, u: np.ndarray, out: np.ndarray) -> np.ndarray:
        """A log-density and its gradient at `point(u)`, as those of `u`."""
        (own, shared), gradient = np.split(u, [self.members.size]), out[1:]
        logs = shared @ self.widenings
        slope = np.einsum("gij,gi->gj", self.factors, gradient[self.members]).ravel() * np.exp(logs)
        rest = self.directions @ gradient + self.widenings @ (own * slope + 1)
        return np.concatenate([[out[0] + logs.sum()], slope, rest])

    def whiten(self, x: np.ndarray) -> np.ndarray:
        """The inverse of `point`."""
        move, border = x - self.centre, self.border
        shared = np.linalg.solve(self.directions[:, border].T, move[border])
        left = (move - shared @ self.directions)[self.members]
        own = np.linalg.solve(self.factors, left[..., None]).ravel()
        return np.append(own * np.exp(-shared @ self.widenings), shared)

    def about(self, u: np.ndarray) -> Gaussian:
        """With its centre at `point(u)`, and the shape that it has there."""
        own, shared = np.split(u, [self.members.size])
        widths, directions = np.exp(shared @ self.widenings), self.directions.copy()
        directions[:, self.members] += self.in_groups(self.widenings * own * widths)
        factors = self.factors * widths.reshape(self.members.shape)[:, None]
        return Gaussian(self.point(u), self.members, factors, directions, self.widenings)
