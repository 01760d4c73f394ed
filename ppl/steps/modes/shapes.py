"""The centre, covariance and mass of the mode round each top.

Laplace's approximation serves where importance sampling bears it out. Elsewhere a short run of
NUTS measures the mode, and shows up tops that are not separate modes at all.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np
from scipy import special

from ppl.steps.modes.jumps import Mode, proposal_for
from ppl.steps.modes.search import Search, Tops
from ppl.steps.student_mixture_state import FREEDOM

TEST_DRAWS = 200
LEAST_EFFICIENCY = 0.25  # of importance sampling from a Laplace approximation that is kept
CROSSINGS = 12  # in a short run, between tops that NUTS needs no help to mix
MOST_PILOTS, MOST_MIRRORS = 12, 2
MOST_MEMORY = 0.9  # the correlation of successive draws, in a run that covers a ridge
VALLEY = 5.0  # in log-density: NUTS seldom crosses a deeper one
MINOR = 1e-3  # of the heaviest mode's mass: too little to be worth a short run

# The draws of a short run of NUTS from a point.
Pilot = Callable[[np.ndarray], np.ndarray]


def laplace_modes(search: Search, tops: Tops) -> list[Mode]:
    """The heaviest first."""
    modes = [
        Mode(point, *search.laplace(point, scale), point, np.ones(len(point)))
        for point, scale in zip(tops.points, tops.scales, strict=True)
    ]
    return by_mass(modes)


def by_mass(modes: list[Mode]) -> list[Mode]:
    return sorted(modes, key=lambda mode: -mode.log_mass)


def squared_gap(mode: Mode, other: Mode) -> float:
    """The mean square of the other's centre, in standard scores."""
    return float(np.mean(np.linalg.solve(mode.factor, other.centre - mode.centre) ** 2))


def refine(
    search: Search, modes: list[Mode], pilot: Pilot, is_top: bool, rng: np.random.Generator
) -> tuple[list[Mode], bool]:
    """The modes that are separate, better measured; and whether all are nearly Gaussian.

    Without `is_top` their centres were found with some elements held, and their masses say little.
    """
    refined: dict[int, Mode] = {}
    merged: set[int] = set()
    pilots, atlas = 0, _Atlas(modes)
    for number, mode in enumerate(modes):
        if number in merged:
            continue
        alike = [(modes[k], refined[k]) for k in atlas.mirror_images(number) if k in refined]
        image, error = _mirrored(search, alike, mode, rng)
        if error < 1 and any(squared_gap(other, image) < 2 for _, other in alike):
            continue  # a ring, which is its own mirror image
        if error < 1e-6:
            refined[number] = image
            continue
        log_mass, efficiency = _weigh(search, atlas, number, rng)
        is_minor = max(log_mass, mode.log_mass) < modes[0].log_mass + np.log(MINOR)
        if efficiency >= LEAST_EFFICIENCY or pilots == MOST_PILOTS or (is_minor and is_top):
            refined[number] = mode._replace(log_mass=log_mass)
            continue
        if error < 1:
            refined[number] = image
            continue
        pilots += 1
        draws = pilot(mode.home)
        homes = atlas.log_densities(draws).argmax(axis=0)
        visits = np.bincount(homes[1:][homes[1:] != homes[:-1]], minlength=len(modes))
        joined = {number, *np.flatnonzero(visits >= CROSSINGS).tolist()}
        joined |= _on_ridge(search, atlas.centres, number, draws)
        joined = {k for k in joined if k == number or _is_reached(search, atlas.centres[k], draws)}
        own = draws[np.isin(homes, list(joined))]
        if joined & refined.keys():
            continue
        merged |= joined
        refined[number] = _fitted(search, own) if len(own) >= len(draws) / 4 else mode
    return by_mass(list(refined.values())), not pilots


class _Atlas:
    """The Laplace approximations of all the tops, as arrays."""

    def __init__(self, modes: list[Mode]) -> None:
        self.modes, factors = modes, np.array([mode.factor for mode in modes])
        self.centres = np.array([mode.centre for mode in modes])
        self.log_masses = np.array([mode.log_mass for mode in modes])
        self._sds, self._inverses = np.linalg.norm(factors, axis=2), np.linalg.inv(factors)
        self._log_volumes = np.log(factors.diagonal(0, 1, 2)).sum(axis=1)

    def mirror_images(self, number: int) -> list[int]:
        gaps = np.copysign(self.centres[number], self.centres) - self.centres
        scores = np.einsum("kij,kj->ki", self._inverses, gaps)
        is_near = (abs(gaps) <= self._sds).all(axis=1) & ((scores**2).mean(axis=1) < 4)
        return np.flatnonzero(is_near).tolist()

    def log_densities(self, points: np.ndarray, rows: Any = slice(None)) -> np.ndarray:
        """Of each mode's Student t at each point, less a Gaussian's constant."""
        size = points.shape[1]
        constant = special.gammaln((FREEDOM + size) / 2) - special.gammaln(FREEDOM / 2)
        constant -= size / 2 * np.log(FREEDOM / 2)
        white = self._inverses[rows] @ (points.T - self.centres[rows, :, None])
        fall = (FREEDOM + size) / 2 * np.log1p((white**2).sum(axis=1) / FREEDOM)
        return constant - fall - self._log_volumes[rows, None]


def _on_ridge(search: Search, centres: np.ndarray, number: int, draws: np.ndarray) -> set[int]:
    """The tops that are level with one, and lie among the draws of a run that mixed from there."""
    mean, sd = draws.mean(axis=0), draws.std(axis=0)
    white = (draws - mean) / sd
    if not (white[1:] * white[:-1]).mean(axis=0).max() < MOST_MEMORY:
        return set()

    def squared_gaps(points: np.ndarray, others: np.ndarray) -> np.ndarray:
        squares = (points**2).sum(axis=1)[:, None] + (others**2).sum(axis=1)
        return (squares - 2 * points @ others.T).min(axis=1)

    heights, usual = search.evaluate(centres)[0], squared_gaps(*np.split(white, 2)).max()
    is_near = squared_gaps((centres - mean) / sd, white) <= usual
    return set(np.flatnonzero(is_near & (abs(heights - heights[number]) < 0.5)).tolist())


def _is_reached(search: Search, top: np.ndarray, draws: np.ndarray) -> bool:
    """Whether no deep valley lies between a top and the nearest of the draws."""
    nearest = draws[(((draws - top) / draws.std(axis=0)) ** 2).sum(axis=1).argmin()]
    heights = search.evaluate(np.linspace(nearest, top, 16))[0]
    return bool(heights.min() > min(heights[0], heights[-1]) - VALLEY)


def _weigh(
    search: Search, atlas: _Atlas, number: int, rng: np.random.Generator
) -> tuple[float, float]:
    """A mode's log mass by importance sampling, and the share of the draws that is effective."""
    mode, masses = atlas.modes[number], atlas.log_masses[:, None]
    noise = rng.normal(size=(TEST_DRAWS, len(mode.centre)))
    noise *= np.sqrt(FREEDOM / rng.chisquare(FREEDOM, (TEST_DRAWS, 1)))
    points = mode.centre + noise @ mode.factor.T
    glimpse = atlas.log_densities(points[:16]) + masses
    near = np.flatnonzero((glimpse - glimpse[number]).max(axis=1) > -7)
    densities = atlas.log_densities(points, near) + masses[near]
    # Each point counts for the modes in proportion to their densities there.
    logs = search.evaluate(points)[0] + mode.log_mass - np.logaddexp.reduce(densities)
    if not np.isfinite(logs.max()):
        return mode.log_mass, 0.0
    weights = np.exp(logs - logs.max())
    return logs.max() + np.log(weights.mean()), weights.mean() ** 2 / (weights**2).mean()


def _mirrored(
    search: Search, others: list[tuple[Mode, Mode]], mode: Mode, rng: np.random.Generator
) -> tuple[Mode, float]:
    """The reflection of another mode that is most like this one, and the error in log-density.

    `others` are pairs of a Laplace approximation and its refinement. A jump to a mirror image
    keeps the shape, however far from a Gaussian that is.
    """
    best = mode, np.inf
    for original, refined in others[:MOST_MIRRORS]:
        sd = np.linalg.norm(original.factor, axis=1)
        points = refined.home + 0.7 * rng.normal(size=(16, len(sd))) @ refined.factor.T
        heights = search.evaluate(points)[0]
        points, heights = points[np.isfinite(heights)], heights[np.isfinite(heights)]
        flipped, is_unclear = original.centre * mode.centre < 0, abs(original.centre) < 0.2 * sd
        for flips in (flipped, flipped & ~is_unclear, flipped | is_unclear):
            if not flips.any() or len(points) < 4:
                continue
            signs = np.where(flips, -1.0, 1.0)
            gains = search.evaluate(points * signs)[0] - heights
            if gains.std() < best[1]:
                factor = signs[:, None] * refined.factor * signs
                centre, home = signs * refined.centre, signs * refined.home
                log_mass = refined.log_mass + gains.mean()
                best = Mode(centre, factor, log_mass, home, signs * refined.signs), gains.std()
    return best


def _fitted(search: Search, draws: np.ndarray) -> Mode:
    """As NUTS fits its metric: with the gradients, a few draws give a Gaussian exactly."""
    heights, gradients = search.evaluate(draws)
    count, size = draws.shape
    scale = np.sqrt(draws.std(axis=0) / gradients.std(axis=0).clip(1e-150)).clip(1e-150)
    covariance = np.eye(size)
    if count > 2 * size:
        ridge = 1e-8 * np.eye(size)
        of_gradient = np.cov((gradients * scale).T) + ridge
        root, inverse = _power(of_gradient, 0.5), _power(of_gradient, -0.5)
        covariance = inverse @ _power(root @ (np.cov((draws / scale).T) + ridge) @ root, 0.5)
        covariance = _power(covariance @ inverse, 1.0)
    factor = scale[:, None] * np.linalg.cholesky(covariance)
    log_mass = heights.mean() + size / 2 + np.log(factor.diagonal()).sum()
    home = draws[np.argsort(heights)[count // 2]]
    return Mode(draws.mean(axis=0), factor, log_mass, home, np.ones(size))


def _power(matrix: np.ndarray, power: float) -> np.ndarray:
    values, vectors = np.linalg.eigh(matrix)
    return vectors * values.clip(1e-14 * values.max()) ** power @ vectors.T


def envelope(modes: list[Mode]) -> tuple[np.ndarray, np.ndarray]:
    """The centre and the standard deviations of a Gaussian that covers all the modes."""
    wide = proposal_for(modes)
    centre, spread = wide.centres[-1], 1.5 * wide.factors[-1].diagonal()
    # A thin ring's summary is far narrower than the ring.
    scores = (np.array([mode.home for mode in modes]) - centre) / spread
    return centre, spread * max(1.0, np.sqrt((scores**2).mean(axis=1).max()))
