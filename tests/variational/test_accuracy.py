"""The default fit has the right spread, and a fit that is off says so in its draws."""

import pickle

import numpy as np
import pytest
from scipy import special

import ppl as pm

QUIET = {"progressbar": False, "random_seed": 2}


def linear_model(X):
    """Declares a regression with known noise, and returns its posterior mean and sd."""
    y = np.random.default_rng(1).normal(size=len(X))
    pm.Normal("y", X @ pm.Normal("b", 0, 1000, shape=X.shape[1]), 1, observed=y)
    covariance = np.linalg.inv(X.T @ X + np.eye(X.shape[1]) / 1e6)
    return covariance @ X.T @ y, np.sqrt(np.diag(covariance))


@pytest.mark.parametrize("columns", [2, 40, 150])
def test_the_default_has_the_spread_of_correlated_coefficients(columns):
    X = np.random.default_rng(0).normal(300, 1, size=(400, columns))
    X[:, 0] = 1
    with pm.Model():
        mean, sd = linear_model(X)
        approx = pm.fit(2000, **QUIET)
    np.testing.assert_allclose(approx.std.eval(), sd, rtol=0.03)
    np.testing.assert_allclose((approx.mean.eval() - mean) / sd, 0, atol=0.1)
    assert approx.sample(10).report.ok


def test_independent_normals_are_obeyed_and_marked_also_after_pickling():
    X = np.c_[np.ones(50), np.linspace(1, 3, 50)]
    with pm.Model():
        linear_model(X)
        approx = pm.fit(2000, method="advi", **QUIET)
    np.testing.assert_allclose(approx.std.eval(), (X**2).sum(axis=0) ** -0.5, rtol=0.1)
    (warning,) = pickle.loads(pickle.dumps(approx)).sample(10).report.warnings
    assert "'b[" in warning and "too narrow" in warning


def funnel():
    pm.Normal(
        "y", pm.Normal("effect", 0, pm.HalfNormal("scale", 5), shape=12), 10, observed=np.zeros(12)
    )


def two_modes():
    pm.Normal("y", pm.Normal("root", 0, 3) ** 2, 0.1, observed=4.0)


def long_walk():
    pm.GaussianRandomWalk("walk", sigma=1, init=pm.Normal.dist(0, 1), shape=1200)


@pytest.mark.parametrize("declare", [funnel, two_modes, long_walk])
def test_what_the_default_cannot_fit_is_marked(declare):
    with pm.Model():
        declare()
        assert not pm.fit(2000, **QUIET).sample(10).report.ok


def logistic():
    rng = np.random.default_rng(0)
    x = rng.normal(50, 2, 200)
    eta = pm.Flat("a") + pm.Flat("b") * x
    pm.Bernoulli("y", logit_p=eta, observed=rng.uniform(size=200) < special.expit(x - 50))


def skewed():
    pm.Gamma("g", 2, 3, shape=5), pm.Beta("p", 1, 4), pm.Dirichlet("w", [2, 3, 9])
    pm.Lognormal("wide", 0, 3), pm.HalfNormal("h", 1), pm.Laplace("kink", 0, 1)


def many():
    pm.Normal("x", np.arange(1500), 2)


@pytest.mark.parametrize("declare", [logistic, skewed, many])
def test_a_good_fit_is_not_marked(declare):
    with pm.Model():
        declare()
        assert pm.fit(3000, **QUIET).sample(10).report.warnings == []


def test_a_function_that_raises_far_away_does_not_cost_the_fit():
    @pm.as_op(shape=(), gradient=lambda g, x: g)
    def solver(x):
        if abs(x) > 0.5:
            raise ArithmeticError("no solution")
        return x

    with pm.Model():
        pm.Normal("y", solver(pm.Normal("x")), 0.01, observed=0.1)
        approx = pm.fit(300, start_sigma={"x": 0.01}, **QUIET)
    assert approx.std.eval() == pytest.approx([0.01], rel=0.02) and approx.sample(5).report.ok


def test_an_approximation_that_was_never_fitted_is_marked():
    with pm.Model():
        pm.Normal("x", 40, 1, initval=0)
        assert "'x'" in pm.variational.MeanField().sample(10).report.warnings[0]


@pytest.mark.parametrize("method", ["advi", None])
@pytest.mark.parametrize("direction", [np.pi, -2.9])
def test_an_angle_opposite_to_its_start(method, direction):
    with pm.Model():
        pm.VonMises("angle", direction, 400, initval=0)
        trace = pm.fit(1000, method=method, **QUIET).sample(4000)
    errors = np.angle(np.exp(1j * (trace["angle"] - direction)))
    assert np.sqrt(np.mean(errors**2)) == pytest.approx(400**-0.5, rel=0.06) and trace.report.ok
