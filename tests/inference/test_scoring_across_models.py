"""Forecasts and refits of models from formulas, interventions, walks and differential equations."""

import numpy as np
import pandas as pd
import pytest

import ppl as pm

QUIET = {"random_seed": 1, "progressbar": False}
SHORT = {"draws": 300, "tune": 300, "chains": 2, **QUIET}
NOISE = np.random.default_rng(0).normal(size=40)


def fit_formula(formula, table):
    pytest.importorskip("formulaic")
    with pm.Model():
        pm.GLM.from_formula(formula, table)
        return pm.sample(**SHORT)


def test_a_forecast_does_not_ignore_a_table():
    trace = fit_formula("h ~ t", pd.DataFrame({"t": np.arange(40), "h": np.arange(40) + NOISE}))
    with pytest.raises(ValueError, match="no column of `data`"):
        pm.forecast(trace, 2, pd.DataFrame({"t": [100, 200]}))
    whole = pd.DataFrame({"t": [*range(40), 100, 200]})
    paths = pm.forecast(trace, 2, whole, **QUIET)["y"]
    np.testing.assert_allclose(paths.mean(axis=0), [100, 200], rtol=0.05)


def test_a_scaled_lag_is_not_known_beyond_one_step():
    trace = fit_formula("h ~ scale(lag(h))", pd.DataFrame({"h": NOISE.cumsum()}))
    with pytest.raises(ValueError, match="recent values"):
        pm.lfo(trace, -2, horizon=3)


@pytest.mark.parametrize("call", [pm.evidence, pm.kfold])
def test_draws_do_not_serve_another_intervention(call):
    with pm.Model() as model:
        pm.Normal("y", pm.Normal("a") + pm.Normal("b"), observed=NOISE)
        trace = pm.sample(**SHORT)
    with pytest.raises(ValueError, match="other interventions"):
        call(trace, model=pm.do(model, {"b": 1.0}))


@pytest.mark.parametrize("family", [pm.Poisson, pm.Exponential])
def test_a_walk_with_restricted_steps_is_scored_one_step_ahead_only(family):
    with pm.Model():
        step = family.dist(pm.Gamma("rate", 2, 1))
        pm.RandomWalk("y", family.dist(1), step, observed=np.cumsum([1, 2, 1, 3, 2, 1, 1, 2]))
        trace = pm.sample(**SHORT)
    with pytest.raises(ValueError, match="discrete or bounded"):
        pm.lfo(trace, -1, horizon=2)


@pytest.mark.parametrize("data", [None, {"t": [7, 8]}])
def test_a_forecast_says_how_to_continue_a_differential_equation(data):
    days = np.arange(1.0, 7.0)
    with pm.Model():
        times = pm.Data("t", days) if data else days
        ode = pm.ode.DifferentialEquation(
            lambda y, t, p: [-p[0] * y[0]], times, n_states=1, n_theta=1, t0=0
        )
        mean = ode(y0=[1], theta=[pm.Lognormal("k", -1.5, 0.3)])[:, 0]
        pm.Normal("y", mean, 0.1, observed=np.exp(-0.2 * days))
        trace = pm.sample(**SHORT)
    with pytest.raises(ValueError, match="differential equation at later times"):
        pm.forecast(trace, 2, data)
