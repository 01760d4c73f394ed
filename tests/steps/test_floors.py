"""Scales far below the rounding of their variables keep their share of the posterior."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import special, stats

import ppl as pm
from tests.steps.harness import QUIET

Y = np.array([2.9, 3.4, 2.2, 3.1, 3.6, 2.7])
TIMES = np.arange(6)


def level():
    return pm.Normal("level", 3, 2)


def walk(scale):
    return pm.GaussianRandomWalk("x", sigma=scale, init=pm.Normal.dist(3, 2), shape=6)


# Each gives the means of Y, and their covariance as a constant plus scale**2 times a matrix.
GAUSSIAN = {
    "constant": (lambda s: pm.Normal("x", 3, s, shape=6), 0, np.eye(6)),
    "zero": (lambda s: 3 + pm.Normal("x", 0, s, shape=6), 0, np.eye(6)),
    "free": (lambda s: pm.Normal("x", level(), s, shape=6), 4, np.eye(6)),
    "near zero": (lambda s: 3 + pm.Normal("x", pm.Normal("m", 0, 2), s, shape=6), 4, np.eye(6)),
    "varying": (
        lambda s: pm.Normal("x", level(), s * (1 + TIMES), shape=6),
        4,
        np.diag((1 + TIMES) ** 2),
    ),
    "lognormal": (lambda s: pm.math.log(pm.Lognormal("x", level(), s, shape=6)), 4, np.eye(6)),
    "walk": (walk, 4, np.minimum.outer(TIMES, TIMES)),
}


def assert_log_scale(trace, constant, matrix):
    grid = np.linspace(-400, 5, 4000)
    covariance = np.eye(6) + constant + np.exp(2 * grid)[:, None, None] * matrix
    misfit = np.linalg.slogdet(covariance)[1] + np.linalg.inv(covariance) @ (Y - 3) @ (Y - 3)
    weights = special.softmax(stats.norm.logpdf(grid, -40, 40) - misfit / 2)
    for edge in (-80, -35, -3):
        assert_allclose(np.mean(trace["log_scale"] < edge), weights[grid < edge].sum(), atol=0.04)
    assert trace["diverging"].mean() < 0.02


def scale():
    return pm.math.exp(pm.Normal("log_scale", -40, 40))


@pytest.mark.parametrize("name", GAUSSIAN)
def test_lost_scales_keep_their_weight(name):
    declare, constant, matrix = GAUSSIAN[name]
    with pm.Model():
        pm.Normal("y", declare(scale()), 1, observed=Y)
        trace = pm.sample(2500, random_seed=1, **QUIET)
    assert_log_scale(trace, constant, matrix)


@pytest.mark.parametrize("marginalize", [True, False])
def test_lost_scales_beside_a_discrete_variable(marginalize):
    with pm.Model():
        x = pm.Normal("x", level(), scale(), shape=6)
        pm.Normal("y", x + 1e-9 * pm.Bernoulli("flag", 0.3), 1, observed=Y)
        trace = pm.sample(2500, random_seed=1, marginalize=marginalize, **QUIET)
    assert_log_scale(trace, 4, np.eye(6))
    assert_allclose(trace["flag"].mean(), 0.3, atol=0.03)


@pytest.mark.parametrize(
    "prior",
    [lambda s: pm.StudentT("x", 5, 3, sigma=s, shape=3), lambda s: pm.Laplace("x", 3, s, shape=3)],
)
def test_a_scale_that_underflows_has_its_prior_on_any_cores(prior):
    with pm.Model():
        prior(pm.Lognormal("s", -700, 100))
        one, two = (pm.sample(1000, random_seed=1, cores=cores, **QUIET) for cores in (1, 2))
    assert_array_equal(one["s_log__"], two["s_log__"])
    assert_allclose([one["s_log__"].mean(), one["s_log__"].std()], [-700, 100], atol=10)
    assert np.all(one["x"][one["s"] < 1e-20] == 3)
