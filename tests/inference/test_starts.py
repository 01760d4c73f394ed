"""Chains reach the posterior from the default start, whatever the units."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import special, stats

import ppl as pm
from ppl.model import Density
from ppl.steps.climb import climb

X = np.linspace(0.5, 2.5, 60)
NOISE = np.random.default_rng(5).normal(size=60)


def sample(**options):
    options = {"chains": 3, "random_seed": 2, "compute_convergence_checks": False} | options
    return pm.sample(600, progressbar=False, **options)


def assert_moments(draws, mean, sd):
    assert_allclose((draws.mean(axis=0) - mean) / sd, 0, atol=0.25)
    assert_allclose(draws.std(axis=0), sd, rtol=0.2)


@pytest.mark.parametrize("method", [None, pm.HamiltonianMC])
@pytest.mark.parametrize(
    ("unit", "offset", "noise"),
    [(1e7, 0, 1), (1e12, 0, 1), (1, 0, 1e-9), (1e9, 0, 1e9), (1e-9, 0, 1), (1e5, 1.7e9, 1)],
)
def test_regression_in_any_units(unit, offset, noise, method):
    x, y = offset + unit * X, 3 + max(noise, 1) * X + noise * NOISE
    with pm.Model():
        pm.Normal("y", pm.Flat("a") + pm.Flat("b") * x, pm.HalfFlat("s"), observed=y)
        trace = sample(step=method and method())
    line = np.polyfit(X, y, 1)
    error = np.sqrt(np.sum((y - np.polyval(line, X)) ** 2) / 55 / (60 * X.var()))
    assert_moments(unit * trace["b"], line[0], error)


@pytest.mark.parametrize("init", ["auto", "adapt_diag", "map"])
def test_widths_from_a_trillionth_to_1e30(init):
    widths = np.array([1e-30, 1e-12, 1e-9, 1, 1e9, 1e30])
    with pm.Model():
        pm.Normal("y", pm.Flat("x", shape=6), widths, observed=7 * widths)
        pm.Laplace("kinked", 0, 1e9)
        trace = sample(init=init)
    assert_moments(trace["x"] / widths, 7, 1)
    assert_moments(trace["kinked"] / 1e9, 0, np.sqrt(2))


@pytest.mark.parametrize("unit", [1e2, 1e4, 1e10])
@pytest.mark.parametrize("family", ["counts", "binary"])
def test_generalised_regression_on_a_large_predictor(family, unit):
    rng = np.random.default_rng(1)
    a, b = np.meshgrid(np.linspace(-8, 6, 200), np.linspace(-3, 6, 200))
    eta = a[..., None] + b[..., None] * X
    with pm.Model():
        linear = pm.Flat("a") + pm.Normal("b", 0, 10) * (unit * X)
        if family == "counts":
            y = rng.poisson(np.exp(X - 1))
            pm.Poisson("y", pm.math.exp(linear), observed=y)
        else:
            y = rng.random(60) < special.expit(X - 1.5)
            pm.Bernoulli("y", logit_p=linear, observed=y)
        trace = sample()
    total = np.exp(eta) if family == "counts" else np.logaddexp(0, eta)
    weights = special.softmax((y * eta - total).sum(-1))
    mean = np.sum(weights * b)
    assert_moments(unit * trace["b"], mean, np.sqrt(np.sum(weights * (b - mean) ** 2)))


def test_a_scale_that_is_the_exponential_of_a_long_sum():
    basis = np.random.default_rng(0).uniform(2, 12, 40)
    with pm.Model():
        log_scale = pm.Deterministic("log_scale", basis @ pm.Normal("w", 0, 1, shape=40))
        pm.Normal("y", 0, pm.math.exp(log_scale), observed=NOISE)
        trace = sample(chains=6)
    mean = (np.log(NOISE @ NOISE / 2) - special.digamma(30)) / 2
    assert_moments(trace["log_scale"], mean, np.sqrt(special.polygamma(1, 30)) / 2)


@pytest.mark.parametrize("marginalize", [True, False])
def test_a_large_predictor_beside_discrete_variables(marginalize):
    y = 2 * X + 0.1 * NOISE
    with pm.Model():
        shift = 5 * pm.Bernoulli("shifted", 0.5, shape=60) * (np.arange(60) == 0)
        pm.Normal("y", pm.Normal("b", 0, 1) * (1e10 * X) + shift, 0.1, observed=y)
        trace = sample(marginalize=marginalize)
    assert_moments(1e10 * trace["b"], X @ y / (X @ X), 0.1 / np.sqrt(X @ X))


@pytest.mark.parametrize("unit", [1e-9, 1e9])
def test_a_hierarchy_in_any_units(unit):
    y, grid = 2 * NOISE[:12], np.linspace(0.001, 12, 2000)
    variance = 1 + grid**2
    weights = special.softmax(-5.5 * np.log(variance) - 6 * y.var() / variance)
    with pm.Model():
        effects = pm.Normal("effects", pm.Flat("mu"), pm.HalfFlat("tau"), shape=12)
        pm.Normal("y", effects, unit, observed=unit * (y + 50))
        trace = sample()
    mean = weights @ grid
    assert_moments(trace["tau"] / unit, mean, np.sqrt(weights @ (grid - mean) ** 2))


def test_the_climb_finds_the_mass_and_the_scales_of_many_elements():
    widths = 10.0 ** np.linspace(-12, 9, 200)
    density = Density.from_function(lambda x: -0.5 * ((x / widths - 5) ** 2).sum(), 200)
    found = climb(density, np.ones(200))
    assert found.was_far
    assert_allclose(found.state / widths, 5, atol=3)
    assert_allclose(found.scale, widths, rtol=0.1)


def test_the_climb_stays_out_of_the_neck_of_a_funnel():
    def funnel(x):
        return -0.5 * (x[0] / 3) ** 2 - 30 * x[0] - 0.5 * ((x[1:] / np.exp(x[0])) ** 2).sum()

    found = climb(Density.from_function(funnel, 31), np.r_[0, 1e4 * NOISE[:30]])
    assert found.was_far
    assert abs(found.state[0]) < stats.norm.isf(0.001, scale=3)


def test_an_impossible_default_start_is_searched_around():
    with pm.Model():
        pm.Uniform("y", 0, pm.Exponential("top", 1), observed=[9.0, 30.0])
        assert_allclose(sample()["top"].mean(), 30.94, atol=0.2)


def test_a_hierarchy_that_starts_with_all_effects_at_their_mean():
    with pm.Model():
        pm.Normal("effects", pm.Normal("mu", 3, 1), pm.HalfNormal("tau", 1), shape=8)
        assert_moments(sample(init="adapt_diag")["tau"], *np.sqrt([2 / np.pi, 1 - 2 / np.pi]))


@pytest.mark.parametrize("marginalize", [True, False])
@pytest.mark.parametrize(
    "declare",
    [
        lambda: pm.Normal("none", shape=(0, 2)),
        lambda: pm.HalfNormal("none", 1, shape=0),
        lambda: pm.Bernoulli("none", 0.5, shape=0),
        lambda: pm.Categorical("none", [0.2, 0.3, 0.5], shape=0),
        lambda: pm.Poisson("none", 3, shape=0),
    ],
)
@pytest.mark.parametrize("beside", [None, pm.Normal, pm.Poisson])
def test_empty_variables_have_draws_of_no_elements(declare, beside, marginalize):
    with pm.Model():
        shape = declare().shape
        if beside:
            beside("other", 4)
        trace = sample(marginalize=marginalize, compute_convergence_checks=True)
        assert pm.find_MAP()["none"].shape == shape
    assert trace["none"].shape == (1800, *shape)
    if beside:
        assert_allclose(trace["other"].mean(), 4, atol=0.5)


@pytest.mark.parametrize(
    "method",
    [pm.NUTS, pm.Metropolis, pm.Slice, pm.BinaryGibbsMetropolis, pm.CategoricalGibbsMetropolis],
)
def test_a_step_for_an_empty_variable_does_nothing(method):
    with pm.Model():
        none = (
            pm.Bernoulli("none", 0.5, shape=0)
            if "Gibbs" in method.__name__
            else pm.Normal("none", shape=0)
        )
        pm.Normal("other", 4, 1)
        assert_moments(sample(step=method([none]))["other"], 4, 1)


@pytest.mark.parametrize("method", [pm.Metropolis, pm.Slice, pm.DEMetropolisZ])
def test_walks_reach_a_far_level_and_a_narrow_slope(method):
    with pm.Model():
        pm.Normal("y", pm.Normal("level", 0, 1e9), pm.HalfNormal("s"), observed=5e7 + NOISE)
        pm.Normal("z", pm.Normal("slope") * 1e7 * X, 1, observed=2 * X)
        trace = sample(step=method(), chains=8)
    assert_moments(trace["level"], 5e7 + NOISE.mean(), NOISE.std(ddof=1) / np.sqrt(58))
    assert_moments(trace["slope"], 2e-7, 1e-7 / np.linalg.norm(X))
