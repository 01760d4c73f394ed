"""Forecasts from chosen parameters, and their comparison with exact Gaussian ones."""

import numpy as np

import ppl as pm

DRAWS, MOST_ERRORS = 4000, 4.5
NOISE = np.random.default_rng(0).normal(size=(40, 3))
y, x = NOISE[:, 0].cumsum() / 2, NOISE[:, 1]
T = len(y)


def fixed(model=None, **point):
    """A trace whose one draw is `point`."""
    values = {name: np.asarray(value)[None, None] for name, value in point.items()}
    return pm.Trace(values, model=pm.modelcontext(model))


def ahead(point, steps=4, data=None, samples=DRAWS, **options):
    return pm.forecast(fixed(**point), steps, data, samples=samples, random_seed=1, **options)


def assert_gaussian(paths, mean, cov, draws=None):
    """The mean and the whole covariance, each entry within its Monte Carlo error."""
    paths = paths.reshape(len(paths), -1)
    draws, variances = draws or len(paths), np.diag(cov)
    assert paths.shape[1] == len(cov)
    errors = (paths.mean(axis=0) - np.ravel(mean)) / np.sqrt(variances / draws)
    assert np.abs(errors).max() < MOST_ERRORS
    spread = np.sqrt((np.outer(variances, variances) + cov**2) / draws)
    assert np.abs((np.cov(paths.T) - cov) / spread).max() < MOST_ERRORS


def walk(sigmas):
    """The covariance of a walk with steps of these scales."""
    variances = np.cumsum(np.square(sigmas))
    return np.minimum.outer(variances, variances)


def autoregression(past, rho, sigma, added):
    """The mean and covariance of `y[t] = added[t] + rho @ (y[t - 1], ...) + sigma * noise`."""
    steps, mean = len(added), list(past)
    for term in added:
        mean.append(term + np.dot(rho, mean[: -len(rho) - 1 : -1]))
    system = np.eye(steps) - sum(r * np.eye(steps, k=-lag) for lag, r in enumerate(rho, 1))
    response = np.linalg.inv(system) * sigma
    return np.array(mean[len(past) :]), response @ response.T
