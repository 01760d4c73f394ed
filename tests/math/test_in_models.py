"""The newer operations under `sample`, whose planner reads every graph for structure."""

import numpy as np
from numpy.testing import assert_allclose
from scipy import linalg, special, stats

import ppl as pm

QUICK = {"draws": 500, "tune": 300, "chains": 2, "random_seed": 1, "progressbar": False}


def test_deconvolution_has_the_gaussian_posterior():
    n, kernel = 120, np.array([0.5, 0.3, 0.2])
    blur = linalg.convolution_matrix(kernel, n)
    y = np.random.default_rng(0).normal(size=n + 2)
    with pm.Model():
        x = pm.Normal("x", 0, 1, shape=n)
        pm.Normal("y", pm.math.convolve1d(x, kernel), 0.5, observed=y)
        trace = pm.sample(**QUICK)
    covariance = np.linalg.inv(np.eye(n) + 4 * blur.T @ blur)
    assert_allclose(trace["x"].mean(0), 4 * covariance @ blur.T @ y, atol=0.15)
    assert_allclose(trace["x"].std(0).mean(), np.sqrt(np.diag(covariance)).mean(), rtol=0.03)


def test_a_discrete_variable_passes_through_each_operation():
    def mean(m, k, scale):
        a = np.array([[1.0, 0.5], [0.5, 2.0]]) * (k + 1) * scale / 4
        parts = np.linalg.eigvalsh(a)[1], m.expm(a)[0, 1], np.convolve(a[0], a[1])[1]
        return sum(parts) + np.interp(k * scale, [0.0, 1.5, 9.0], [0.0, 1.0, 0.0])

    with pm.Model():
        k, scale = pm.DiscreteUniform("k", 0, 3), pm.Uniform("scale", 0.5, 1.5)
        pm.Normal("y", mean(pm.math, k, scale), 1, observed=3.0)
        trace = pm.sample(**QUICK)
    grid = np.linspace(0.51, 1.49, 50)
    mass = [sum(stats.norm.pdf(3.0, mean(linalg, k, s)) for s in grid) for k in range(4)]
    assert_allclose(np.bincount(trace["k"], minlength=4) / 1000, mass / np.sum(mass), atol=0.07)


def test_a_root_from_a_loop_that_stops_is_fitted_and_recorded():
    def step(w, x):
        new = w - (w - x * np.exp(-w)) / (1 + w)
        return new, pm.until(abs(new - w) < 1e-12)

    with pm.Model():
        x = pm.Uniform("x", 1, 5)
        path = pm.scan(step, outputs_info=1.0, non_sequences=x, n_steps=200)
        pm.Deterministic("steps", path.shape[0])
        pm.Normal("y", pm.Deterministic("w", path[-1]), 0.01, observed=special.lambertw(3).real)
        trace = pm.sample(**QUICK)
    assert_allclose(trace["w"], special.lambertw(trace["x"]).real)
    assert abs(trace["x"].mean() - 3) < 0.02 and trace["steps"].max() < 8
