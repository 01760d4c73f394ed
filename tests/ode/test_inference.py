import logging
import pickle
import subprocess
import sys

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import optimize, stats

import ppl as pm
from ppl.graph import calls_python
from tests.ode.helpers import decay, equation, robertson

TIMES, DATA = np.array([0.5, 1, 2, 4]), np.array([7.6, 6.3, 3.5, 1.5])
QUIET = {"random_seed": 1, "progressbar": False}


def log_posterior(k):
    means = 10 * np.exp(-np.multiply.outer(k, TIMES))
    return stats.norm.logpdf(k, 0.4, 0.2) + stats.norm.logpdf(DATA, means, 0.3).sum(axis=-1)


GRID = np.linspace(0.2, 0.9, 2001)
WEIGHTS = np.exp(log_posterior(GRID))
MEAN = np.average(GRID, weights=WEIGHTS)
SD = np.sqrt(np.average((GRID - MEAN) ** 2, weights=WEIGHTS))


def decaying():
    with pm.Model() as model:
        k, times = pm.Normal("k", 0.4, 0.2), pm.Data("times", TIMES)
        mean = pm.Deterministic("mean", equation(decay, times)(y0=[10], theta=[k])[:, 0])
        pm.Normal("y", mean, 0.3, observed=DATA)
    return model


def test_logp_mode_and_curvature():
    model = decaying()
    assert_allclose(model.logp(k=0.6), log_posterior(0.6), atol=1e-3)
    assert not calls_python(term.logp for term in model.joint().terms)
    mode = optimize.minimize_scalar(lambda k: -log_posterior(k), (0.3, 0.7)).x
    assert_allclose(pm.find_MAP(model=model, progressbar=False)["k"], mode, rtol=1e-4)
    curvature = -np.diff(log_posterior(mode + np.array([-1e-4, 0, 1e-4])), 2) / 1e-8
    assert_allclose(pm.find_hessian({"k": mode}, model=model), [curvature], rtol=1e-5)


@pytest.mark.parametrize(
    "fit",
    [
        lambda: pm.sample(**QUIET),
        lambda: pm.sample(step=pm.NUTS(), **QUIET),
        lambda: pm.sample_smc(1000, chains=2, **QUIET),
        lambda: pm.fit(**QUIET).sample(4000, random_seed=1),
    ],
    ids=["default", "nuts", "smc", "advi"],
)
def test_posterior(fit):
    with decaying():
        trace = fit()
    assert abs(trace["k"].mean() - MEAN) < 0.15 * SD and abs(trace["k"].std() / SD - 1) < 0.1
    assert_allclose(trace["mean"], 10 * np.exp(-np.outer(trace["k"], TIMES)), rtol=1e-5)


def test_prediction_at_new_times_with_longer_data_in_func():
    with pm.Model():
        k, times = pm.Normal("k", 0.4, 0.2), pm.Data("times", TIMES)
        daily = pm.Data("daily", np.ones(5))
        ode = equation(lambda y, t, p: -p[0] * daily[t.astype(int)] * y, times)
        mean = pm.Deterministic("mean", ode([10], [k])[:, 0])
        pm.Normal("y", mean, 0.3, observed=DATA)
        trace = pm.sample(100, chains=1, compute_convergence_checks=False, **QUIET)
        pm.set_data({"times": [7, 0, 3], "daily": [1, 1, 1, 1, 1, 0, 2, 2]})
        new = pm.sample_posterior_predictive(trace, var_names=["mean"], **QUIET)
        assert_allclose(new["mean"], 10 * np.exp(-np.outer(trace["k"], [7, 0, 3])), rtol=1e-5)
        pm.set_data({"times": [1, -2]})
        with pytest.raises(ValueError, match="times must not be before t0"):
            pm.sample_posterior_predictive(trace, var_names=["mean"], **QUIET)


def test_prediction_for_other_rows_and_doses_of_the_subjects():
    with pm.Model():
        k = pm.Uniform("k", 0.1, 1, shape=3)
        times, who = pm.Data("times", [1.0, 2, 3]), pm.Data("who", [0, 1, 2])
        doses = pm.ode.Doses(pm.Data("at", [0.0]), 2)
        pm.Deterministic("left", equation(decay, times, subject=who, doses=doses)([0], [k])[:, 0])
        pm.set_data({"times": [5, 1], "who": [2, 0], "at": [4, 0]})
        prior = pm.sample_prior_predictive(5, random_seed=1)
    k = prior["k"].T
    exact = 2 * np.c_[np.exp(-5 * k[2]) + np.exp(-k[2]), np.exp(-k[0])]
    assert_allclose(prior["left"], exact, rtol=1e-5)


def test_a_pickled_trace_opens_in_a_new_process(tmp_path):
    with decaying():
        trace = pm.sample(50, chains=1, compute_convergence_checks=False, **QUIET)
    (tmp_path / "trace").write_bytes(pickle.dumps(trace))
    code = "import pickle, sys, numpy; trace = pickle.load(open(sys.argv[1], 'rb'))\n"
    code += "print(numpy.asarray(trace.log_likelihood['y']).sum())"
    found = subprocess.check_output([sys.executable, "-c", code, tmp_path / "trace"])
    assert_allclose(float(found), stats.norm.logpdf(DATA, trace["mean"], 0.3).sum())


def explosive(transform=lambda y: y):
    """The solution 1 / (1 - k t) reaches t = 1 only if k < 1, which the default start is not."""
    with pm.Model() as model:
        k = pm.Normal("k", 1.5, 1)
        states = equation(lambda y, t, p: p[0] * y**2, [0.2, 1.0])([1], [k])
        pm.Normal("y", transform(states[0, 0]), 100, observed=1)
    return model


@pytest.mark.parametrize("step", [pm.NUTS, pm.Metropolis])
def test_explosions_are_rejected_and_reported_once(step, caplog):
    with explosive(), caplog.at_level(logging.WARNING, "ppl"):
        trace = pm.sample(1000, step(), tune=200, chains=2, **QUIET)
    exact = stats.truncnorm(-np.inf, -0.5, 1.5)
    assert trace["k"].max() < 1 and abs(trace["k"].mean() - exact.mean()) < 0.15
    (message,) = [x for x in caplog.messages if "differential equation" in x]
    assert "times, because the solution exploded" in message and message in trace.report.warnings


def test_a_failure_is_not_hidden_by_a_switch():
    model = explosive(lambda y: pm.math.switch(y > 0, y, 0))
    assert model.logp(k=2.0) == -np.inf < model.logp(k=0.5)
    assert model.density().logp(np.array([2.0])) == -np.inf


def test_other_fits_and_draws_name_the_failure(caplog):
    with explosive():
        with pytest.raises(ValueError, match="the solution exploded"):
            pm.sample_prior_predictive(20, random_seed=1)
        assert "exploded" in pm.sample_smc(100, chains=1, **QUIET).report.warnings[-1]
        with pytest.raises(pm.SamplingError, match="failed once, because the solution"):
            pm.sample(start={"k": 2}, **QUIET)


FAILURES = {
    "exploded": lambda: equation(lambda y, t, p: y**2, [2])([1], [0]),
    "left the domain": lambda: equation(lambda y, t, p: -1 + 0 * np.log(y), [2])([1], [0]),
    "not finite at the start": lambda: equation(lambda y, t, p: np.log(y), [2])([-1], [0]),
    "ran out of steps": lambda: equation(robertson, [1e5], 3, 3, method="rk45")(
        [1, 0, 0], [0.04, 3e7, 1e4]
    ),
    "back and forth": lambda: equation(lambda y, t, p: -np.sign(y), [2])([1], [0]),
}


@pytest.mark.parametrize("cause", FAILURES)
def test_a_failed_solve_of_plain_numbers_is_nan_and_says_why(cause, caplog):
    assert np.isnan(FAILURES[cause]().eval()).all()
    assert "failed once" in caplog.text and cause in caplog.text
