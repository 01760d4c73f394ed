"""The marginal likelihood against closed forms and quadrature."""

import numpy as np
import pytest
from scipy import integrate, stats
from scipy.special import logsumexp

import ppl as pm

QUIET = {"random_seed": 1, "progressbar": False}
Y = np.array([0.3, 1.9, 1.2, -0.4, 0.8])


def assert_evidence(model, exact, most_error=0.03):
    value, error = result = pm.evidence(pm.sample(model=model, **QUIET), **QUIET)
    assert (value, error) == (result.log_marginal_likelihood, result.error)
    assert error < most_error and abs(value - exact) < 4 * error + 1e-3


def log_mean(logs, grid):
    """Under a uniform prior on the grid's range."""
    return np.log(integrate.simpson(np.exp(logs - max(logs)), x=grid) / np.ptp(grid)) + max(logs)


def test_a_collinear_regression():
    rng = np.random.default_rng(1)
    x = np.c_[np.ones(40), 1000 + rng.normal(size=40)]
    y = x @ [1, 0.01] + rng.normal(size=40)
    with pm.Model() as model:
        pm.Normal("y", x @ pm.Normal("b", 0, 10, shape=2), 1, observed=y)
    assert_evidence(model, stats.multivariate_normal(cov=100 * x @ x.T + np.eye(40)).logpdf(y))


def test_transformed_variables_from_an_inference_data():
    pytest.importorskip("arviz")
    with pm.Model() as model:
        pm.Binomial("y", 20, pm.Beta("p", 2, 3), observed=1)
    value, error = pm.evidence(
        pm.sample(model=model, return_inferencedata=True, **QUIET), model=model
    )
    assert abs(value - stats.betabinom(20, 2, 3).logpmf(1)) < 5 * error < 0.02


@pytest.mark.parametrize("is_centred", [True, False])
def test_a_funnel_of_many_effects(is_centred):
    y, scales = 1.1 * np.random.default_rng(2).normal(size=80), np.linspace(0, 3, 601)
    with pm.Model() as model:
        tau = pm.Uniform("tau", 0, 3)
        a = pm.Normal("a", 0, tau, shape=80) if is_centred else tau * pm.Normal("z", shape=80)
        pm.Normal("y", a, 1, observed=y)
    logs = stats.norm(0, np.hypot(1, scales)[:, None]).logpdf(y).sum(axis=1)
    assert_evidence(model, log_mean(logs, scales))


def test_effects_under_counts():
    y, scales = np.random.default_rng(3).poisson(3, size=30), np.linspace(0, 2, 201)
    with pm.Model() as model:
        a = pm.Normal("a", 1, pm.Uniform("tau", 0, 2), shape=30)
        pm.Poisson("y", pm.math.exp(a), observed=y)
    nodes, weights = np.polynomial.hermite_e.hermegauss(100)
    rows = stats.poisson(np.exp(1 + scales[:, None, None] * nodes)).pmf(y[:, None])
    assert_evidence(model, log_mean(np.log(rows @ weights / weights.sum()).sum(1), scales), 0.05)


def test_a_collapsed_layer():
    hits, rates = np.array([3, 11, 26, 48, 70]), np.linspace(1, 9, 401)
    with pm.Model() as model:
        pm.Binomial("y", 100, pm.Beta("p", 2, pm.Uniform("b", 1, 9), shape=5), observed=hits)
    logs = stats.betabinom(100, 2, rates[:, None]).logpmf(hits).sum(axis=1)
    assert_evidence(model, log_mean(logs, rates))


def test_every_labelling_of_a_mixture_counts():
    y, grid = np.array([-3.2, -2.7, -3.1, 2.8, 3.3, 3.0]), np.linspace(-8, 8, 321)
    with pm.Model() as model:
        label = pm.Categorical("label", [0.5, 0.5], shape=6)
        pm.Normal("y", pm.Normal("mu", 0, 3, shape=2)[label], 0.5, observed=y)
    rows, prior = stats.norm(grid[:, None], 0.5).pdf(y), stats.norm(0, 3).pdf(grid) * 0.05
    assert_evidence(model, np.log(prior @ ((rows[:, None] + rows) / 2).prod(axis=2) @ prior))


@pytest.mark.parametrize("kind", ["bound", "potential", "own"])
def test_a_prior_that_does_not_integrate_to_one_is_normalised(kind):
    with pm.Model() as model:
        if kind == "bound":
            mu = pm.Bound(pm.Normal, lower=0)("mu", 0, 1)
        elif kind == "own":
            mu = pm.DensityDist("mu", lambda x: -(x**2) / 2, transform=pm.transforms.log, initval=1)
        else:
            mu = pm.HalfNormal("mu", 1)
            pm.Potential("cut", pm.math.switch(mu > 1e-3, 0, -np.inf))
        pm.Normal("y", mu, 1, observed=Y)
    grid = np.linspace(0, 8, 801)
    logs = stats.halfnorm.logpdf(grid) + stats.norm(grid[:, None]).logpdf(Y).sum(axis=1)
    assert_evidence(model, log_mean(logs, grid) + np.log(8))


def test_an_angle_counts_once():
    with pm.Model() as model:
        pm.VonMises("y", pm.VonMises("angle", 0, 0.5), 4, observed=[3.0, -3.1, 2.9])
    grid = np.linspace(-np.pi, np.pi, 401)
    logs = stats.vonmises(4, grid[:, None]).logpdf([3.0, -3.1, 2.9]).sum(axis=1)
    assert_evidence(
        model, log_mean(logs + stats.vonmises(0.5).logpdf(grid), grid) + np.log(2 * np.pi)
    )


def test_a_model_of_discrete_variables_alone_is_exact():
    with pm.Model() as model:
        pm.Normal("y", pm.DiscreteUniform("k", 0, 3), 1, observed=Y)
    exact = logsumexp(stats.norm(np.arange(4)[:, None]).logpdf(Y).sum(axis=1)) - np.log(4)
    assert_evidence(model, exact)


@pytest.mark.parametrize(
    "prior",
    [
        lambda: pm.HalfFlat("s"),
        lambda: pm.DensityDist(
            "s", lambda x: -pm.math.log(x), transform=pm.transforms.log, initval=1
        ),
    ],
)
def test_improper_priors_are_refused(prior):
    with pm.Model():
        pm.Normal("y", 0, prior(), observed=Y)
        with pytest.raises(ValueError, match="prior of 's' is improper"):
            pm.evidence(pm.sample(200, tune=200, **QUIET))
