import numpy as np

import ppl as pm
from tests.steps import harness
from tests.steps.harness import QUIET


def test_target_ess_continues_the_same_chains():
    with pm.Model():
        harness.correlated(0.9)
        trace = pm.sample(200, pm.Metropolis(), target_ess=1500, random_seed=1, **QUIET)
        unbroken = pm.sample(len(trace), pm.Metropolis(), random_seed=1, **QUIET)
    x = trace.array("x")
    assert 1500 <= min(pm.ess(x, method="bulk").min(), pm.ess(x, method="tail").min()) < 5000
    assert pm.rhat(x).max() < 1.01
    assert trace.report.ok
    np.testing.assert_array_equal(x, unbroken.array("x"))


def test_stopping_short_of_target_ess_is_reported():
    with pm.Model():
        harness.bounded()
        trace = pm.sample(100, target_ess=1e6, max_draws=700, random_seed=1, **QUIET)
    assert len(trace) == 700
    assert "max_draws" in trace.report.warnings[0]


def test_divergences_lead_to_smaller_steps_unless_the_target_is_given(caplog):
    with pm.Model():
        log_scale = pm.Normal("log_scale", 0, 0.8)
        pm.Normal("x", 0, pm.math.exp(log_scale))
        given = pm.sample(4000, reparameterize=False, target_accept=0.8, random_seed=1, **QUIET)
        assert "starts again" not in caplog.text
        retried = pm.sample(4000, reparameterize=False, random_seed=1, **QUIET)
    assert "starts again" in caplog.text
    assert retried["diverging"].mean() <= 0.001 < given["diverging"].mean()
    assert retried.report.n_tune == 2000


def test_a_wall_gets_one_retry_and_keeps_its_divergences(caplog):
    with pm.Model():
        x = pm.Normal("x", 0, 1, initval=1.0)
        pm.Potential("wall", pm.math.switch(x > 0, 0.0, -np.inf))
        trace = pm.sample(random_seed=1, **QUIET)
    assert caplog.text.count("starts again") == 1
    assert trace["diverging"].mean() > 0.1
