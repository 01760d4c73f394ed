"""Independence proposals where switch points or a few indicators are summed out."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from scipy import special, stats

import ppl as pm
from ppl.steps.student_mixture import StudentMixture
from ppl.structure.enumeration import Enumeration
from tests.steps import family, harness
from tests.steps.harness import QUIET, same
from tests.steps.test_calibration import pvalue_of_ranks

DAY = np.arange(50)


def evidence(predictors, y, scale):
    """Of a regression with unit noise, and coefficients of this prior scale."""
    cov = np.eye(len(y)) + scale**2 * predictors @ predictors.T
    return stats.multivariate_normal(cov=cov).logpdf(y)


def at_the_ends(logps):
    first, last = special.softmax(logps)[[0, -1]]
    assert min(first, last) > 0.01
    return [
        ("s", lambda s: s == 0, stats.bernoulli(first)),
        ("s", lambda s: s == len(DAY), stats.bernoulli(last)),
    ]


def two_lines():
    """With the switch at either end, two variables are as wide as their priors."""
    rng = np.random.default_rng(1)
    x = rng.normal(size=len(DAY))
    y = rng.normal(np.where(DAY < 25, 1 + x, 2.1 + 0.2 * x))
    a, b, c, d = (pm.Normal(name, 0, 20) for name in "abcd")
    is_early = pm.DiscreteUniform("s", 0, len(DAY)) > DAY
    pm.Normal("y", pm.math.switch(is_early, a + b * x, c + d * x), 1, observed=y)
    sides = [np.c_[s > DAY, s <= DAY] for s in range(len(DAY) + 1)]
    return at_the_ends([evidence(np.c_[side, side * x[:, None]], y, 20) for side in sides])


def vague_rates():
    """The logarithm of a rate without data spreads over hundreds."""
    y = np.random.default_rng(1).poisson(np.where(DAY < 25, 3, 6))
    early, late = pm.Gamma("early", 0.01, 0.01), pm.Gamma("late", 0.01, 0.01)
    is_early = pm.DiscreteUniform("s", 0, len(DAY)) > DAY
    pm.Poisson("y", pm.math.switch(is_early, early, late), observed=y)
    before = np.arange(len(DAY) + 1)[:, None] > DAY
    sides = np.array([before, ~before])
    a, b = 0.01 + sides @ y, 0.01 + sides.sum(axis=2)
    return at_the_ends((special.gammaln(a) - a * np.log(b)).sum(axis=0))


def slabs(scale=10):
    rng = np.random.default_rng(1)
    x = rng.normal(size=(80, 4))
    y = rng.normal(x[:, :3] @ [1, 0.45, 0.35])
    coefficients = pm.Bernoulli("z", 0.5, shape=4) * pm.Normal("b", 0, scale, shape=4)
    pm.Normal("y", pm.math.dot(x, coefficients), 1, observed=y)
    return x, y


def selection():
    (x, y), every = slabs(), family.every_configuration(2, 4)
    chances = special.softmax([evidence(x * z, y, 10) for z in every]) @ every
    return [("z", lambda z, i=i: z[..., i], stats.bernoulli(chances[i])) for i in (1, 2, 3)]


@pytest.mark.parametrize("target", [two_lines, vague_rates, selection])
def test_regions_where_parameters_are_free_get_their_mass(target):
    trace = harness.assert_samples(target, draws=3000, min_ess=2500, draw_on=False)
    assert "accept" in trace.stat_names


def one_label():
    z = pm.Bernoulli("z", 0.3)
    pm.Normal("x", 0, 0.1 + 10 * z)
    return [("z", same, stats.bernoulli(0.3))]


def test_the_harness_catches_a_dropped_volume_of_the_proposal(monkeypatch):
    harness.assert_samples(one_label, draws=2000)
    monkeypatch.setattr(StudentMixture, "_log_heights", lambda self: np.log(self.shares))
    with pytest.raises(AssertionError, match=r"ESS|MCSE"):
        harness.assert_samples(one_label, draws=2000, draw_on=False)


def test_the_harness_catches_a_dropped_case(monkeypatch):
    monkeypatch.setattr(Enumeration, "log_total", lambda self: self._listed[0])
    with pytest.raises(AssertionError, match="MCSE"):
        harness.assert_samples(one_label, draws=2000)


def test_calibration():
    rng, day, draws = np.random.default_rng(0), np.arange(12), []
    with pm.Model():
        rates = pm.Gamma("rates", 2, 0.5, shape=2)[1 * (pm.DiscreteUniform("s", 0, 12) > day)]
        pm.Poisson("y", rates, observed=pm.Data("data", 0 * day))
        for seed in range(50):
            s, truth = rng.integers(13), rng.gamma(2, 2, 2)
            pm.set_data({"data": rng.poisson(truth[1 * (s > day)])})
            trace = pm.sample(57, chains=1, random_seed=seed, **QUIET)
            assert "accept" in trace.stat_names
            draws.append(np.vstack([[s, *truth], np.c_[trace["s"], trace["rates"]][::3]]))
    assert pvalue_of_ranks(np.transpose(draws), rng) > 1e-3


def test_draws_are_the_same_on_any_cores_and_after_resuming(tmp_path):
    def draws(count=60, **more):
        return pm.sample(count, tune=200, random_seed=3, **QUIET, **more)["a"]

    with pm.Model():
        two_lines()
        draws(25, store=tmp_path / "run", cores=3)
        assert_array_equal(draws(store=tmp_path / "run", resume=True), draws(cores=1))


def test_a_funnel_is_left_to_nuts():
    with pm.Model():
        slabs(pm.HalfNormal("scale", 3))
        plan = pm.explain(find_modes=False)
    assert plan.startswith("Step methods: NUTS") and "a hierarchical prior needs NUTS" in plan


@pytest.mark.parametrize("is_chain", [False, True])
def test_labels_from_a_loop_are_no_switches(is_chain):
    y = np.repeat([-3, 3, -3, 3], 3) + np.random.default_rng(0).normal(size=12)
    with pm.Model():
        labels = [pm.Bernoulli("z0", 0.5)]
        for i in range(1, len(y)):
            labels.append(pm.Bernoulli(f"z{i}", 0.2 + 0.6 * labels[-1] if is_chain else 0.5))
        mu = pm.Normal("mu", 0, 5, shape=2)
        for i, label in enumerate(labels):
            pm.Normal(f"y{i}", mu[label], 1, observed=y[i])
        plan = pm.explain()
    assert plan.startswith("Step methods: NUTS")
    assert ("labels of 'mu' are exchangeable" if is_chain else "Found 2 modes") in plan
