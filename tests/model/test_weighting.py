"""Forward draws follow the joint density where a prior is cut off without renormalising."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import stats

import ppl as pm

DRAWS = 4000


def prior(name):
    return pm.sample_prior_predictive(DRAWS, var_names=[name], random_seed=1)[name]


def assert_follows(draws, law):
    assert stats.kstest(draws, law.cdf).pvalue > 1e-3


@pytest.mark.parametrize(
    "child",
    [
        lambda m: pm.Bound(pm.Normal, lower=0)("x", m, 1),
        lambda m: pm.Bound(pm.SkewNormal, lower=0)("x", m, 1, alpha=0),
        lambda m: pm.Normal("x", m, 1, transform=pm.transforms.log),
        lambda m: pm.Normal("x", 0, 1, transform=pm.transforms.upperbound(m)),
        lambda m: pm.Normal("x", m * np.arange(2), 0.5**0.5, transform=pm.transforms.ordered),
    ],
    ids=["bound", "no cdf", "log", "random bound", "ordered"],
)
def test_a_parent_is_weighed_by_the_mass_that_it_leaves(child):
    with pm.Model():
        child(pm.Normal("m", 0, 1))  # each keeps a share Phi(m)
        assert_follows(prior("m"), stats.skewnorm(1))
        assert_follows(pm.sample_prior_predictive(DRAWS, random_seed=2)["m"], stats.skewnorm(1))


def test_every_element_and_every_child_weighs():
    with pm.Model():
        m = pm.Normal("m", 0, 1)
        pm.Bound(pm.Normal, lower=0)("x", m, 1, shape=30)
        pm.Bound(pm.Normal, upper=0)("z", m, 1, shape=10)
        assert_follows(stats.norm.cdf(prior("m")), stats.beta(31, 11))


def test_a_tiny_share_that_is_always_the_same_changes_nothing():
    with pm.Model():
        pm.Bound(pm.Normal, lower=0)("x", 0, pm.HalfNormal("scale"), shape=200)
        assert_follows(prior("scale"), stats.halfnorm)


def test_a_known_parent_is_left_as_it_is():
    with pm.Model():
        x = pm.Bound(pm.Normal, lower=0)("x", pm.Normal("m", 0, 1), 1)
    assert_follows(x.random({"m": -1.0}, DRAWS, random_seed=1), stats.truncnorm(1, np.inf, -1))


def test_a_continuous_number_of_trials_is_weighed_too():
    with pm.Model():
        pm.Binomial("k", pm.Uniform("n", 0, 1), 0.9)  # the only term is 0.1**n
        assert_follows(prior("n"), stats.truncexpon(np.log(10), scale=1 / np.log(10)))


def test_a_bound_that_is_out_of_reach_is_refused():
    with pm.Model(), pytest.raises(ValueError, match=r"'x'.*Truncated"):
        pm.Bound(pm.Normal, lower=12)("x", pm.Normal("m", 0, 1), 1)
        prior("m")


def test_a_series_starts_from_its_imputed_first_values():
    with pm.Model():
        pm.AR("y", [0.5], sigma=1, observed=[np.nan, 40.0, 21.0, 9.0])
        trace = pm.sample(200, chains=1, random_seed=1, progressbar=False)
        predicted = pm.sample_posterior_predictive(trace, random_seed=1)["y"]
    assert_allclose(predicted[:, 0], trace["y_missing"][:, 0])
    assert_allclose(predicted[:, 0].mean(), 80, atol=1)


def test_a_transform_that_states_the_support_of_a_class_does_not_weigh():
    class Waiting(pm.Continuous):
        def __init__(self, rate, **kwargs):
            super().__init__(transform=pm.transforms.log, **kwargs)
            self.rate, self.mode = rate, 1.0

        def logp(self, value):
            return np.log(self.rate) - self.rate * value

    with pm.Model():
        Waiting("x", pm.HalfNormal("rate"))
        assert_follows(prior("rate"), stats.halfnorm)
