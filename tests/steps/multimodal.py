"""Targets with several modes, in the form that `harness.assert_samples` takes."""

import numpy as np
from scipy import optimize, stats

import ppl as pm


class NormalMixture:
    """The part of a SciPy distribution that the harness reads."""

    def __init__(self, weights, centres, widths):
        self.weights, self.centres, self.widths = map(np.array, (weights, centres, widths))

    def mean(self):
        return self.weights @ self.centres

    def var(self):
        return self.weights @ (self.widths**2 + self.centres**2) - self.mean() ** 2

    def cdf(self, x):
        return self.weights @ stats.norm.cdf(x, self.centres, self.widths)

    def ppf(self, share):
        return optimize.brentq(lambda x: self.cdf(x) - share, -1e6, 1e6)


def on_a_grid(logp, low, high):
    edges = np.linspace(low, high, 400_001)
    heights = logp((edges[1:] + edges[:-1]) / 2)
    return stats.rv_histogram((np.exp(heights - heights.max()), edges), density=True)


def first(x):
    return x[..., 0]


def same(x):
    return x


def gaussians(size=2, weights=(0.3, 0.7), centres=(-6.0, 9.0), widths=(0.01, 1.0)):
    x = pm.Flat("x", shape=size)
    parts = [
        np.log(weight) - size * np.log(width) - 0.5 * (((x - centre) / width) ** 2).sum()
        for weight, centre, width in zip(weights, centres, widths, strict=True)
    ]
    pm.Potential("density", pm.math.logsumexp(pm.math.stack(parts)))
    return [("x", first, NormalMixture(weights, centres, widths))]


def square_root():
    x = pm.Normal("x", 0.3, 2)
    pm.Normal("y", x**2, 0.2, observed=9.0)
    exact = on_a_grid(lambda x: stats.norm.logpdf(x, 0.3, 2) - (x**2 - 9) ** 2 / 0.08, -5, 5)
    return [("x", same, exact)]


def cauchy_conflict():
    data = np.array([-20.1, -19.8, -20.3, 14.9, 15.2, 15.1])
    pm.Cauchy("y", pm.Normal("x", 0, 30), 0.2, observed=data)

    def logp(x):
        return stats.norm.logpdf(x, 0, 30) + stats.cauchy.logpdf(data[:, None], x, 0.2).sum(axis=0)

    return [("x", same, on_a_grid(logp, -60, 60))]


def aliased_period():
    rng = np.random.default_rng(3)
    time = np.arange(40) + rng.normal(0, 0.01, 40)
    data = np.cos(2 * np.pi * 0.31 * time) + rng.normal(0, 0.5, 40)
    frequency = pm.Uniform("f", 0.01, 2)
    pm.Normal("y", pm.math.cos(2 * np.pi * frequency * time), 0.5, observed=data)

    def logp(f):
        return -2 * sum(
            (y - np.cos(2 * np.pi * f * t)) ** 2 for t, y in zip(time, data, strict=True)
        )

    return [("f", same, on_a_grid(logp, 0.01, 2))]


def prior_conflict():
    """Either the mean is near its prior and the scale is large, or it is near the data."""
    data = 9.0 + np.array([-0.3, 0.1, 0.25, -0.15, 0.4, -0.2, 0.0, 0.1, -0.35, 0.2, 0.05, -0.1])
    pm.Normal("y", pm.Normal("mu", 0, 1), pm.InverseGamma("var", 1, 0.05) ** 0.5, observed=data)

    def logp(mu):
        return -(mu**2) / 2 - 7 * np.log(0.05 + ((data[:, None] - mu) ** 2).sum(axis=0) / 2)

    return [("mu", same, on_a_grid(logp, -6, 12))]


def rings():
    """Two modes that no Gaussian fits."""
    x = pm.Normal("x", 0, 10, shape=2)
    radius = pm.math.sqrt((x**2).sum())
    near, far = (-0.5 * ((radius - r) / 0.1) ** 2 for r in (1, 4))
    pm.Potential("rings", pm.math.logaddexp(near, far))

    def logp(r):
        return np.log(r) - r**2 / 200 + np.logaddexp(-50 * (r - 1) ** 2, -50 * (r - 4) ** 2)

    return [("x", lambda x: np.linalg.norm(x, axis=-1), on_a_grid(logp, 0, 6))]
