"""Independent draws from a fine grid, for the posteriors that no peer samples well."""

import itertools

import numpy as np
from scipy import special, stats

from benchmarks.models import Data, Draws

SHAPE = 4, 5000


def _draw(logp: np.ndarray, *axes: np.ndarray) -> list[np.ndarray]:
    """From cells around evenly spaced points."""
    rng = np.random.default_rng(0)
    cells = np.unravel_index(rng.choice(logp.size, SHAPE, p=special.softmax(logp.flat)), logp.shape)
    within = rng.uniform(-0.5, 0.5, (len(axes), *SHAPE))
    return [x[i] + (x[1] - x[0]) * u for x, i, u in zip(axes, cells, within, strict=True)]


def matern52(x: np.ndarray, length: float) -> np.ndarray:
    r = 5**0.5 * np.abs(np.subtract.outer(x, x)) / length
    return (1 + r + r**2 / 3) * np.exp(-r)


def marginal_gp(data: Data) -> Draws:
    """In the eigenvectors of the kernel the rows are independent. The grid is of logarithms."""
    bounds = {"length": (0.5, 4), "amplitude": (0.3, 5), "sigma": (0.24, 0.37)}
    axes = [np.linspace(*np.log(ends), 48) for ends in bounds.values()]
    amplitude, sigma = np.exp(axes[1])[:, None], np.exp(axes[2])
    logp = []
    for length in np.exp(axes[0]):
        values, vectors = np.linalg.eigh(matern52(data["x"], length))
        variances = amplitude[..., None] ** 2 * values + sigma[:, None] ** 2
        fit = -((data["y"] @ vectors) ** 2 / variances + np.log(variances)).sum(axis=2) / 2
        priors = stats.gamma.logpdf(length, 2) - (amplitude / 2) ** 2 / 2 - sigma**2 / 2
        logp.append(fit + priors + np.log(length * amplitude * sigma))
    return dict(zip(bounds, np.exp(_draw(np.array(logp), *axes)), strict=True))


def hsgp(data: Data) -> Draws:
    """The hyperparameters, with the intercept and the 100 waves integrated out."""
    x, y = data["x"], data["y"]
    half = np.ptp(x)  # of the box, which is twice as wide as the data
    omega = np.pi * np.arange(1, 101) / (2 * half)
    waves = np.sin(np.outer(x - (x.min() + x.max()) / 2 + half, omega)) / half**0.5
    design = np.c_[np.ones(len(x)), waves]
    gram, moments = design.T @ design, design.T @ y
    bounds = {"ls": (0.35, 2.5), "eta": (0.3, 6), "sigma": (0.475, 0.52)}
    axes = [np.linspace(*np.log(ends), 48) for ends in bounds.values()]
    noise, logp = np.exp(2 * axes[2])[:, None], []
    for ls, eta in itertools.product(np.exp(axes[0]), np.exp(axes[1])):
        power = eta**2 * 16 / 3 * 5**2.5 * ls / (5 + (ls * omega) ** 2) ** 3
        sds = np.r_[2, power**0.5]
        values, vectors = np.linalg.eigh(sds[:, None] * gram * sds)
        explained = (((sds * moments) @ vectors) ** 2 / (values + noise)).sum(axis=1)
        misfit = (y @ y - explained) / noise[:, 0] + np.log1p(values / noise).sum(axis=1)
        priors = stats.invgamma.logpdf(ls, 5, scale=5) - (eta / 2) ** 2 / 2 - noise[:, 0] / 2
        logp.append(priors - misfit / 2 - (len(y) - 1) * axes[2] + np.log(ls * eta))
    return dict(zip(bounds, np.exp(_draw(np.reshape(logp, (48, 48, 48)), *axes)), strict=True))


def switch_point(counts: np.ndarray) -> Draws:
    """Given the switch, each rate has a Gamma posterior."""
    days, before = np.arange(len(counts)), np.cumsum(counts) - counts
    shapes = 1 + np.array([before, counts.sum() - before])
    rates = 1 / counts.mean() + np.array([days, len(counts) - days])
    logp = (special.gammaln(shapes) - shapes * np.log(rates)).sum(axis=0)
    rng = np.random.default_rng(0)
    switch = rng.choice(days, SHAPE, p=special.softmax(logp))
    early, late = rng.gamma(shapes[:, switch], 1 / rates[:, switch])
    return {"switch": switch, "early": early, "late": late}


def star_wobble(data: Data) -> Draws:
    """Given the frequency and the noise it is a linear model, whose wave is drawn exactly."""

    def designs(frequencies: np.ndarray) -> np.ndarray:
        phases = 2 * np.pi * frequencies[..., None] * data["day"]
        return np.stack([np.sin(phases), np.cos(phases)], axis=-1)

    y, frequencies, sigmas = data["velocity"], np.linspace(0.02, 1, 5000), np.linspace(0.4, 5, 200)
    left, lengths, _ = np.linalg.svd(designs(frequencies), full_matrices=False)
    explained, noise = (y @ left)[..., None] ** 2, sigmas**2
    variances = noise + (5 * lengths[..., None]) ** 2
    inside = (explained / variances + np.log(variances)).sum(axis=1)
    outside = (y @ y - explained.sum(axis=1)) / noise + (len(y) - 2) * np.log(noise)
    frequency, sigma = _draw(-(inside + outside + noise / 3**2) / 2, frequencies, sigmas)

    X = designs(frequency) / sigma[..., None, None]
    cov = np.linalg.inv(X.mT @ X + np.eye(2) / 5**2)
    normals = np.random.default_rng(1).normal(size=(*SHAPE, 2, 1))
    wave = cov @ X.mT @ (y / sigma[..., None])[..., None] + np.linalg.cholesky(cov) @ normals
    return {"frequency": frequency, "sigma": sigma, "wave": wave[..., 0]}
