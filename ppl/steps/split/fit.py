"""Fitting a Gaussian to a posterior, from few gradients. It never decides what is kept.

The top of a hierarchy's density is far from its mass. So slope and curvature are averaged over
two points, one standard deviation to either side of the centre in every direction at once.
"""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from ppl.model import Density
from ppl.steps.climb import climb
from ppl.steps.split.gaussian import Gaussian
from ppl.structure.repair import NoStructure

MOST_DENSE = 400  # elements outside the groups: each costs two gradients in a round
FEWEST_GROUPS, MOST_MEMBERS = 30, 12
MOST_COUPLING = 0.15  # between groups, as a share of their own curvature
CLIMB_GRADIENTS, ROUNDS, NEWTON_STEPS = 600, 14, 8
PROBE = 0.5  # standard deviations, so that the kinks of a Laplace likelihood average out
MOST_WIDENING = 10.0  # in a round, as a curvature near zero says little
MOST_SLOPE = 0.5  # of the logarithm of a group's width, in a shared element of `u`
SETTLED = 0.15  # the change in the logarithm of any scale, at which the fit ends


class Fit:
    """From the start `state`, with a fixed random stream."""

    def __init__(self, density: Density, state: np.ndarray) -> None:
        self.density, self.state = density, state
        self._work, self._rng = density.function.new_workspace(), np.random.default_rng(0)
        self.signs = self._rng.choice([-1.0, 1.0], density.size)

    def at(self, gaussian: Gaussian, u: np.ndarray) -> np.ndarray:
        """The log-density of `u`, and its gradient."""
        out = self.density.function(gaussian.point(u), self.state, self._work)
        return gaussian.pulled_back(u, out)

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
            moved = self.ascend(gaussian, NEWTON_STEPS)
            gaussian = gaussian.about(moved)
            if change < SETTLED and np.abs(moved).max() < 1:
                break
        return gaussian

    def climbed(self, state: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """A point near the mass, and each element's scale there."""
        found = climb(self.density, state, CLIMB_GRADIENTS)
        return found.state[self.density.indices], found.scale

    def _sides(self, gaussian: Gaussian, u: np.ndarray, offset: np.ndarray) -> np.ndarray:
        """The mean of `at` on the two sides of `u`, and half its difference."""
        up, down = self.at(gaussian, u + offset), self.at(gaussian, u - offset)
        return np.array([up + down, down - up]) / 2

    def ascend(self, gaussian: Gaussian, steps: int) -> np.ndarray:
        """The `u` that Newton's method reaches from the centre, with the Gaussian's curvature."""
        u = np.zeros(self.signs.size)
        here = self._sides(gaussian, u, self.signs)[0]
        for _ in range(steps):
            if not here[1:] @ here[1:] > 0.05:
                break
            for share in 0.4 ** np.arange(10):
                if (there := self._sides(gaussian, u + share * here[1:], self.signs)[0])[0] > here[
                    0
                ]:
                    break
            else:
                break
            u, here = u + share * here[1:], there
        return u

    def _responses(self, gaussian: Gaussian, probes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """How the gradient answers to each row, which is a move in `u`.

        First comes the part that is the same on both sides of the centre, the curvature times the
        move. The other part is the third derivative times the move and `signs`.
        """
        # Inwards, as a wall may stand just beyond.
        lengths = np.where(probes @ self.signs > 0, -PROBE, PROBE)[:, None]
        offsets = [self.signs, *(self.signs + lengths * probes)]
        sides = np.array([self._sides(gaussian, 0 * offset, offset) for offset in offsets])
        if not np.isfinite(sides).all():
            raise NoStructure("the density ends or overflows beside its mass")
        third, second = np.moveaxis(sides[1:, :, 1:] - sides[0, :, 1:], 1, 0) / lengths
        return second, third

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
        slopes = self._responses(gaussian, probes)[0]
        sizes = np.square(slopes[:, : groups * m]).reshape(m, groups, m).sum(axis=(0, 2))
        return sizes[moved == 0].sum() > MOST_COUPLING**2 * sizes[moved != 0].sum()

    def _reshaped(self, gaussian: Gaussian) -> tuple[Gaussian, float]:
        """With the curvature measured anew; and how far the scales have changed."""
        members, size = gaussian.members, gaussian.members.size
        signs = self._rng.choice([-1.0, 1.0], len(members))
        own = self._group_probes(gaussian, signs)
        shared = np.eye(len(gaussian.directions), gaussian.centre.size, size)
        second, third = self._responses(gaussian, np.vstack([own, shared]))
        own, shared, third = second[: len(own), :size], second[len(own) :], third[len(own) :, :size]
        groups, m = members.shape
        blocks = own.T.reshape(groups, m, m) * signs[:, None, None]
        roots, changes = _inverse_roots(blocks)
        variances = roots @ roots
        # Each direction takes the groups along, to where their slopes are as they were.
        slopes = shared[:, :size].reshape(len(shared), groups, m)
        along = np.einsum("gij,kgj->kgi", variances, slopes).reshape(len(shared), size)
        root, change = _inverse_roots(shared[:, size:] - along @ shared[:, :size].T)
        directions = gaussian.directions.copy()
        directions[:, members] -= gaussian.in_groups(along)
        widenings = gaussian.widenings
        if size and np.std(changes) < 2 * SETTLED:  # until then they would be noise
            scales = variances.diagonal(axis1=1, axis2=2).ravel()
            widenings = widenings + third * self.signs[:size] * scales / 2
        widenings = np.clip(root @ widenings, -MOST_SLOPE, MOST_SLOPE)
        made = Gaussian(
            gaussian.centre, members, gaussian.factors @ roots, root @ directions, widenings
        )
        typical = np.linalg.norm(changes) / max(size, 1) ** 0.5
        return made, max(typical, np.abs(change).max(initial=0.0))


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
