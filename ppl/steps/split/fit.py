"""Fitting a Gaussian to a posterior, from few gradients. It never decides what is kept.

The top of a hierarchy's density is far from its mass. So slope and curvature are averaged over
two points, one standard deviation to either side of the centre in every direction at once.
"""

from __future__ import annotations

import dataclasses
from collections.abc import Sequence

import numpy as np

from ppl.model import Density
from ppl.steps.climb import climb
from ppl.steps.split.gaussian import Gaussian
from ppl.structure.latent.affine import NoStructure

MOST_DENSE = 400  # elements outside the groups: each costs two gradients in a round
FEWEST_GROUPS, MOST_MEMBERS = 30, 12
MOST_COUPLING = 0.15  # between groups, as a share of their own curvature
CLIMB_GRADIENTS, ROUNDS, NEWTON_STEPS = 600, 14, 8
PROBE = 0.5  # standard deviations, so that the kinks of a Laplace likelihood average out
MOST_WIDENING = 10.0  # in a round, as a curvature near zero says little
SETTLED = 0.15  # the change in the logarithm of any scale, at which the fit ends


class Fit:
    """From the start `state`, with a fixed random stream."""

    def __init__(self, density: Density, state: np.ndarray) -> None:
        self.density, self.state, self.gradients = density, state, 0
        self._work, self._rng = density.function.new_workspace(), np.random.default_rng(0)
        self.signs = self._rng.choice([-1.0, 1.0], density.size)

    def at(self, x: np.ndarray) -> np.ndarray:
        """The log-density and its gradient."""
        self.gradients += 1
        return self.density.function(x, self.state, self._work)

    def run(self, shapes: Sequence[tuple[int, ...]]) -> Gaussian:
        """`shapes` are those of the density's variables, in their order."""
        members = group_members(shapes)
        _require_few(self.density.size - members.size)
        x, scale = self.climbed(self.state)
        gaussian = Gaussian.diagonal(x, scale, members)
        if members.size and self._are_coupled(gaussian):
            _require_few(x.size)
            gaussian = Gaussian.diagonal(x, scale, members[:0])
        for _ in range(ROUNDS):
            gaussian, change = self._reshaped(gaussian)
            before, gaussian = gaussian, self.recentred(gaussian, NEWTON_STEPS)
            moved = before.whiten(gaussian.centre)
            if change < SETTLED and np.abs(moved).max() < 1:
                break
        return gaussian

    def climbed(self, state: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """A point near the mass, and each element's scale there."""
        found = climb(self.density, state, CLIMB_GRADIENTS)
        self.gradients += found.gradients
        return found.state[self.density.indices], found.scale

    def smoothed(self, x: np.ndarray, offset: np.ndarray) -> np.ndarray:
        return (self.at(x + offset) + self.at(x - offset)) / 2

    def recentred(self, gaussian: Gaussian, steps: int) -> Gaussian:
        """Newton's method with the Gaussian's curvature, each step shortened until it gains."""
        centre, offset = gaussian.centre, gaussian.spread(self.signs)
        here = self.smoothed(centre, offset)
        for _ in range(steps):
            slope = gaussian.slope(here[1:])
            if not slope @ slope > 0.05:
                break
            for share in 0.4 ** np.arange(10):
                moved = centre + share * gaussian.spread(slope)
                if (there := self.smoothed(moved, offset))[0] > here[0]:
                    break
            else:
                break
            centre, here = moved, there
        return dataclasses.replace(gaussian, centre=centre)

    def _pull(self, gaussian: Gaussian, offset: np.ndarray) -> np.ndarray:
        """The curvature times `offset`. Skewness cancels between the two sides."""
        down, up = (self.at(gaussian.centre + side * offset) for side in (-1, 1))
        if not np.isfinite(down + up).all():
            raise NoStructure("the density ends or overflows beside its mass")
        return (down[1:] - up[1:]) / 2

    def _responses(self, gaussian: Gaussian, probes: np.ndarray) -> np.ndarray:
        """The curvature times each row, which is a move in `u`."""
        offset = gaussian.spread(self.signs)
        # Inwards where that is possible, as a wall may stand just beyond.
        signs = np.where(probes @ self.signs > 0, -PROBE, PROBE)[:, None]
        pulls = [self._pull(gaussian, offset + gaussian.spread(u)) for u in signs * probes]
        return (np.array(pulls) - self._pull(gaussian, offset)) / signs

    def _group_probes(self, gaussian: Gaussian, signs: np.ndarray) -> np.ndarray:
        """Moves of one member in all groups at once, by a sign for each group."""
        groups, m = gaussian.members.shape
        probes = np.zeros((m * bool(groups), gaussian.centre.size))
        for member, probe in enumerate(probes):
            probe[member : groups * m : m] = signs
        return probes

    def _are_coupled(self, gaussian: Gaussian) -> bool:
        """Whether a group's slope answers to moves of other groups."""
        groups, m = gaussian.members.shape
        moved = np.arange(groups) % 2 * self._rng.choice([-1.0, 1.0], groups)
        probes = self._group_probes(gaussian, moved)
        slopes = np.array([gaussian.slope(x) for x in self._responses(gaussian, probes)])
        sizes = np.square(slopes[:, : groups * m]).reshape(m, groups, m).sum(axis=(0, 2))
        return sizes[moved == 0].sum() > MOST_COUPLING**2 * sizes[moved != 0].sum()

    def _reshaped(self, gaussian: Gaussian) -> tuple[Gaussian, float]:
        """With the curvature measured anew; and how far the scales have changed."""
        members, factors, directions = gaussian.members, gaussian.factors, gaussian.directions
        signs = self._rng.choice([-1.0, 1.0], len(members))
        own = self._group_probes(gaussian, signs)
        shared = np.eye(len(directions), gaussian.centre.size, members.size)
        responses = self._responses(gaussian, np.vstack([own, shared]))
        own, shared = np.split(responses, [len(own)])
        changes = np.zeros(1)
        if members.size:
            blocks = np.einsum("gij,kgi,g->gjk", factors, own[:, members], signs)
            roots, changes = _inverse_roots(blocks)
            factors = factors @ roots
        # Each direction takes the groups along, to where their slopes are as they were.
        slopes = np.einsum("gij,kgi->kgj", factors, shared[:, members])
        flat = slopes.reshape(len(shared), members.size)
        root, change = _inverse_roots(directions @ shared.T - flat @ flat.T)
        directions = directions.copy()
        directions[:, members] -= np.einsum("gij,kgj->kgi", factors, slopes)
        made = Gaussian(gaussian.centre, members, factors, root @ directions)
        return made, max(np.sqrt(np.mean(changes**2)), np.abs(change).max(initial=0.0))


def _inverse_roots(curvatures: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Of nearly symmetric matrices; and the logarithms of the roots' eigenvalues."""
    sizes, vectors = np.linalg.eigh((curvatures + curvatures.swapaxes(-1, -2)) / 2)
    scales = np.maximum(np.abs(sizes), MOST_WIDENING**-2) ** -0.5
    return vectors * scales[..., None, :] @ vectors.swapaxes(-1, -2), np.log(scales)


def _require_few(dense: int) -> None:
    if dense > MOST_DENSE:
        raise NoStructure(f"a dense curvature of {dense:,} elements would cost too much")


def group_members(shapes: Sequence[tuple[int, ...]]) -> np.ndarray:
    """A guess at the groups: the longest axis, in all variables that have one of that length."""
    count = max((n for shape in shapes for n in shape), default=0)
    columns, start = [np.zeros((count, 0), np.int64)], 0
    for shape in shapes:
        places = start + np.arange(np.prod(shape, dtype=int)).reshape(shape)
        start += places.size
        if count in shape:
            columns.append(np.moveaxis(places, shape.index(count), 0).reshape(count, -1))
    members = np.hstack(columns)
    is_plausible = count >= FEWEST_GROUPS and members.shape[1] <= MOST_MEMBERS
    return members if is_plausible else np.zeros((0, 1), np.int64)
