"""The centre, covariance and mass of the mode round each top.

Laplace's approximation serves where importance sampling bears it out. Elsewhere a short run of
NUTS measures the mode, and shows up tops that are not separate modes at all.
"""

from __future__ import annotations

from collections.abc import Callable

import numpy as np
from scipy import special

from ppl.steps.modes.jumps import Mode, proposal_for
from ppl.steps.modes.search import Search, Tops
from ppl.steps.student_mixture_state import FREEDOM

TEST_DRAWS = 200
LEAST_EFFICIENCY = 0.25  # of importance sampling from a Laplace approximation that is kept
CROSSINGS = 12  # in a short run, between tops that NUTS needs no help to mix
MOST_PILOTS = 12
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


def refine(
    search: Search, modes: list[Mode], pilot: Pilot, is_top: bool, rng: np.random.Generator
) -> tuple[list[Mode], bool]:
    """The modes that are separate, better measured; and whether all are nearly Gaussian.

    Without `is_top` their centres were found with some elements held, and their masses say little.
    """
    refined: dict[int, Mode] = {}
    merged: set[int] = set()
    pilots = 0
    for number, mode in enumerate(modes):
        if number in merged:
            continue
        mirrors = (_mirrored(search, modes[k], x, mode, rng) for k, x in refined.items())
        if (image := next(filter(None, mirrors), None)) is not None:
            refined[number] = image
            continue
        log_mass, efficiency = _weigh(search, modes, number, rng)
        is_minor = max(log_mass, mode.log_mass) < modes[0].log_mass + np.log(MINOR)
        if efficiency >= LEAST_EFFICIENCY or pilots == MOST_PILOTS or (is_minor and is_top):
            refined[number] = mode._replace(log_mass=log_mass)
            continue
        pilots += 1
        draws = pilot(mode.home)
        homes = _log_densities(modes, draws).argmax(axis=0)
        visits = np.bincount(homes[1:][homes[1:] != homes[:-1]], minlength=len(modes))
        joined = {number, *np.flatnonzero(visits >= CROSSINGS).tolist()}
        own = draws[np.isin(homes, list(joined))]
        if joined & refined.keys():
            continue
        merged |= joined
        refined[number] = _fitted(search, own) if len(own) >= len(draws) / 4 else mode
    return by_mass(list(refined.values())), not pilots


def _log_densities(modes: list[Mode], points: np.ndarray) -> np.ndarray:
    """Of each mode's Student t at each point, scaled so that a Gaussian's constant is left out."""
    size = points.shape[1]
    constant = special.gammaln((FREEDOM + size) / 2) - special.gammaln(FREEDOM / 2)
    constant -= size / 2 * np.log(FREEDOM / 2)
    rows = []
    for mode in modes:
        squares = (np.linalg.solve(mode.factor, (points - mode.centre).T) ** 2).sum(axis=0)
        fall = (FREEDOM + size) / 2 * np.log1p(squares / FREEDOM)
        rows.append(constant - fall - np.log(mode.factor.diagonal()).sum())
    return np.array(rows)


def _weigh(
    search: Search, modes: list[Mode], number: int, rng: np.random.Generator
) -> tuple[float, float]:
    """A mode's log mass by importance sampling, and the share of the draws that is effective."""
    mode = modes[number]
    noise = rng.normal(size=(TEST_DRAWS, len(mode.centre)))
    noise *= np.sqrt(FREEDOM / rng.chisquare(FREEDOM, (TEST_DRAWS, 1)))
    points = mode.centre + noise @ mode.factor.T
    densities = _log_densities(modes, points)
    masses = np.array([[x.log_mass] for x in modes])
    # Each point counts for the modes in proportion to their densities there.
    logs = search.evaluate(points)[0] + mode.log_mass - special.logsumexp(densities + masses, 0)
    if not np.isfinite(logs.max()):
        return mode.log_mass, 0.0
    weights = np.exp(logs - logs.max())
    return logs.max() + np.log(weights.mean()), weights.mean() ** 2 / (weights**2).mean()


def _mirrored(
    search: Search, original: Mode, refined: Mode, mode: Mode, rng: np.random.Generator
) -> Mode | None:
    """`refined` reflected, if a symmetry of signs takes `original` to `mode`."""
    sd = np.linalg.norm(original.factor, axis=1)
    if (abs(abs(original.centre) - abs(mode.centre)) > sd).any():
        return None
    points = refined.home + 0.3 * rng.normal(size=(3, len(sd))) @ refined.factor.T
    heights = search.evaluate(points)[0]
    flipped, is_unclear = original.centre * mode.centre < 0, abs(original.centre) < 0.2 * sd
    for flips in (flipped, flipped & ~is_unclear, flipped | is_unclear):
        signs = np.where(flips, -1.0, 1.0)
        if flips.any() and np.allclose(search.evaluate(points * signs)[0], heights, 1e-9, 1e-6):
            factor = signs[:, None] * refined.factor * signs
            centre, home = signs * refined.centre, signs * refined.home
            return Mode(centre, factor, refined.log_mass, home, signs * refined.signs)
    return None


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
    return wide.centres[-1], 1.5 * wide.factors[-1].diagonal()
