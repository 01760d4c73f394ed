"""Independent draws from a fine grid, for the hard posteriors that no peer samples well."""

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
