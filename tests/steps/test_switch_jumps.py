"""Jumps of switch points, where independence proposals do not serve."""

import functools

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from scipy import special, stats

import ppl as pm
from ppl.steps.switches import method
from ppl.structure.switches import group_switches
from tests.steps import harness, switches, test_cases
from tests.steps.harness import QUIET
from tests.steps.switches import DAY

SHORT = {"draws": 1000, "tune": 500, "min_ess": 500, "draw_on": False}


def has_jumps(trace):
    return "SwitchJumps: [s]" in trace.report.plan[0] or "SwitchJumps: [z]" in trace.report.plan[0]


@pytest.mark.parametrize("is_continuous", [False, True])
@pytest.mark.parametrize(
    "target",
    [switches.several_series, switches.group_effects, switches.non_centred_group_effects],
)
def test_the_ends_get_their_mass_in_vectors_and_hierarchies(target, is_continuous):
    assert has_jumps(harness.assert_samples(functools.partial(target, is_continuous), **SHORT))


def test_a_continuous_switch_point_is_not_left_to_nuts():
    trace = harness.assert_samples(lambda: switches.one_series(True), **SHORT)
    assert trace.report.plan[0].startswith("Step methods: NUTS: [early, late]; Slice: [s]")


@pytest.mark.parametrize(
    "target",
    [switches.one_series, test_cases.two_lines, test_cases.vague_rates, test_cases.selection],
)
def test_the_ends_get_their_mass_when_nuts_is_asked_for(target):
    assert has_jumps(harness.assert_samples(target, target_accept=0.9, **SHORT))


def test_the_harness_catches_a_run_without_jumps():
    with pytest.raises(AssertionError, match=r"ESS|MCSE"):
        harness.assert_samples(switches.one_series, target_accept=0.9, find_modes=False, **SHORT)


def test_the_harness_catches_a_jump_that_is_not_exact(monkeypatch):
    original = method.SwitchJumps.start

    def start(*arguments):
        transition = original(*arguments)
        transition.state["totals"][:] *= 3  # so that the last day is proposed too often
        return transition

    monkeypatch.setattr(method.SwitchJumps, "start", start)
    with pytest.raises(AssertionError, match="MCSE"):
        harness.assert_samples(switches.one_series, target_accept=0.9, **SHORT)


def test_two_sharp_peaks_among_many_days():
    def bump():
        day = np.arange(900)
        y = 4.0 * ((day >= 300) & (day < 600)) + 0.001 * (day < 300)
        early, late = pm.Normal("early", 0, 10), pm.Normal("late", 0, 10)
        rate = pm.math.switch(pm.DiscreteUniform("s", 0, 900) > day, early, late)
        pm.Normal("y", rate, 1, observed=y)
        sides = (np.c_[s > day, s <= day] * 1.0 for s in range(901))
        logps = [switches.evidence(x, y, np.full(2, 10.0)) for x in sides]
        return [("s", lambda s: s > 450, stats.bernoulli(special.softmax(logps)[451:].sum()))]

    assert has_jumps(harness.assert_samples(bump, target_accept=0.9, **SHORT | {"min_ess": 200}))


@pytest.mark.parametrize("is_continuous", [False, True])
@pytest.mark.parametrize("is_mixture", [False, True])
def test_jumps_between_modes_and_labels_go_on_beside_them(is_continuous, is_mixture):
    def both():
        if not is_mixture:
            pm.Normal("square", pm.Normal("x", 0.5, 2) ** 2, 0.2, observed=9.0)
            other = "x", lambda x: x > 0, stats.bernoulli(special.expit(0.75))
        else:
            x, y = pm.Normal("x", 0, 10, shape=2), np.repeat([-5.0, 5.0], 10)
            pm.NormalMixture("mixed", np.full(2, 0.5), x, 1, observed=y)
            other = "x", lambda x: x[..., 1], stats.norm(50 / 10.01, 10.01**-0.5)
        return [other, *switches.one_series(is_continuous)]

    trace = harness.assert_samples(both, target_accept=0.9, **SHORT | {"min_ess": 300})
    assert has_jumps(trace) and "mode" in trace.stat_names


def test_modes_are_found_in_a_term_that_starts_switched_off():
    def square():
        mean = pm.Bernoulli("z", 0.3) * pm.Normal("x", 0.5, 2) ** 2
        pm.Normal("y", mean, 0.2, observed=9.0)
        return [("x", lambda x: x > 0, stats.bernoulli(special.expit(0.75)))]

    assert has_jumps(harness.assert_samples(square, target_accept=0.9, **SHORT))


def test_a_group_holds_what_only_its_switch_governs():
    with pm.Model() as model:
        mean, noise = pm.Normal("mean"), pm.HalfNormal("noise")
        levels = pm.Normal("levels", mean, 1, shape=(3, 2))
        is_late = pm.DiscreteUniform("s", 0, 40, shape=3)[:, None] <= DAY
        pm.Normal("y", levels[np.c_[:3], 1 * is_late], noise, observed=np.zeros((3, 40)))
    groups = group_switches(model.joint(), ["s"], ["mean", "noise_log__", "levels"])
    assert groups.owners.tolist() == [-1, -1, 0, 0, 1, 1, 2, 2, 0, 1, 2]


def test_labels_that_only_a_hidden_regime_tells_apart_are_not_exchanged():
    day = np.arange(100)
    y = np.where(day % 10 < np.where(day < 50, 9, 3), -2.0, 2.0)
    with pm.Model():
        # At its start, 0, no day is early.
        w = pm.math.switch(pm.Normal("s", 0, 60) > day, 0.1, pm.Beta("p", 1, 1))
        mu = pm.Normal("mu", 0, 3, shape=2)
        pm.NormalMixture("y", pm.math.stack([w, 1 - w], axis=1), mu, 0.5, observed=y)
        trace = pm.sample(300, tune=300, random_seed=1, **QUIET)
    assert not any("exchangeable" in line for line in trace.report.plan)
    assert np.mean(trace["mu"][:, 0] > 0) > 0.99 and 45 < np.median(trace["s"]) < 58


def hinge():
    bend = pm.Uniform("s", 0, 40)
    pm.Normal("y", pm.math.switch(bend < DAY, pm.Normal("b") * (DAY - bend), 0), observed=DAY)


def constraint():
    line = pm.Normal("a", 5) + pm.Normal("b", 1) * DAY
    pm.Potential("positive", pm.math.switch(line > 0, 0, -np.inf))
    pm.Normal("y", pm.Normal("level", line.mean()), observed=25.0)


def forecast():
    p = pm.Beta("p", 2, 2)
    pm.Binomial("seen", 20, p, observed=5)
    pm.Binomial("next", 20, p)


def labels():
    mu = pm.Normal("mu", np.arange(12), 0.1, shape=12)
    pm.Normal("y", mu[pm.Categorical("z", np.ones(12) / 12, shape=6)], observed=np.arange(6))


def test_modes_are_found_in_a_regime_that_has_no_data_at_the_start():
    def square():
        is_early = pm.Normal("s", 0, 60) > DAY
        mean = is_early * pm.Normal("x", 0.5, 2) ** 2
        pm.Normal("y", mean, 0.5, observed=9.0 * (DAY < 20))
        return [("x", lambda x: x > 0, stats.bernoulli(special.expit(0.75)))]

    assert has_jumps(harness.assert_samples(square, **SHORT))


@pytest.mark.parametrize("declare", [hinge, constraint, forecast, labels])
def test_near_misses_are_left_to_nuts(declare):
    with pm.Model():
        declare()
        plan = pm.sample(5, tune=5, chains=1, target_accept=0.9, **QUIET).report.plan[0]
    assert "NUTS" in plan and "SwitchJumps" not in plan and "Slice" not in plan


@pytest.mark.parametrize("is_continuous", [False, True])
def test_draws_are_the_same_on_any_cores_and_after_resuming(tmp_path, is_continuous):
    def draws(count=40, **more):
        return pm.sample(count, tune=60, random_seed=3, **QUIET, **more)["s"]

    with pm.Model():
        switches.several_series(is_continuous)
        draws(15, store=tmp_path / "run", cores=3)
        assert_array_equal(draws(store=tmp_path / "run", resume=True), draws(cores=1))
