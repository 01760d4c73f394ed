import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import stats

import ppl as pm

DATA = np.array([4.0, 5.5, 6.0])


@pytest.mark.parametrize("penalty", [-np.inf, -1e10])
def test_a_constraint_conditions_the_prior_and_its_parents(penalty):
    with pm.Model():
        centre = pm.Normal("centre")
        pm.Potential("gain", pm.math.switch(pm.Normal("x", centre) > 0, 0, penalty))
        prior = pm.sample_prior_predictive(4000, var_names=["centre"], random_seed=1)
    assert list(prior) == ["centre"]
    assert stats.kstest(prior["centre"], stats.skewnorm(1).cdf).pvalue > 1e-3


def test_constraints_reach_the_targets_through_each_other():
    with pm.Model():
        a, b, c = (pm.Uniform(name) for name in "abc")
        pm.Potential("second", pm.math.switch(b < c, 0, -np.inf))
        pm.Potential("first", pm.math.switch(a < b, 0, -np.inf))
        least = pm.sample_prior_predictive(3000, var_names=["a"], random_seed=1)["a"]
    assert stats.kstest(least, stats.beta(1, 3).cdf).pvalue > 1e-3


def test_a_constraint_on_a_new_variable_holds_for_each_draw():
    with pm.Model():
        level = pm.Normal("level")
        pm.Potential("above", pm.math.switch(pm.Normal("next", level) > level, 0, -np.inf))
        levels = np.arange(1000.0)
        points = [{"level": x} for x in levels]
        drawn = pm.sample_posterior_predictive(points, var_names=["next"], random_seed=1)["next"]
    assert stats.kstest(drawn - levels, stats.halfnorm.cdf).pvalue > 1e-3


@pytest.mark.parametrize(
    "likelihood",
    [
        lambda mu: pm.Normal.dist(mu, 1).logp(DATA).sum(),
        lambda mu: pm.Normal.dist(mu, 1e-3).logp(pm.Data("held", 100 * DATA)),
        lambda mu: -0.5 * (DATA - mu) ** 2,
        lambda mu: pm.Uniform.dist(mu - 0.1, mu + 0.1).logp(DATA).sum(),
        lambda mu: pm.Normal.dist(mu, 1).logp(5.0),
        lambda mu: 4 * pm.Normal.dist(mu, 1).logcdf(-3.0),
    ],
)
@pytest.mark.parametrize("has_observed", [False, True])
def test_a_likelihood_has_no_part_in_the_prior(likelihood, has_observed):
    with pm.Model():
        mu = pm.Normal("mu")
        if has_observed:
            pm.Normal("y", mu, observed=[1, 2])
        pm.Potential("likelihood", likelihood(mu))
        drawn = pm.sample_prior_predictive(1000, random_seed=1)["mu"]
    assert stats.kstest(drawn, stats.norm.cdf).pvalue > 1e-3


@pytest.mark.parametrize(
    "factor", [lambda x: -100 * x**2, lambda x: pm.Normal.dist([1, 2], 0.1).logp(x)]
)
def test_a_factor_of_the_prior_is_refused_only_where_it_matters(factor, caplog):
    with pm.Model():
        x = pm.Normal("x", shape=2)
        pm.Potential("tight", factor(x))
        pm.Normal("other"), pm.Normal("y", x.sum(), 1e-9, observed=0.0)
        with pytest.raises(ValueError, match="'tight' reweights 'x'"):
            pm.sample_prior_predictive(5)
        assert pm.sample_prior_predictive(5, var_names=["other"])["other"].shape == (5,)
        assert_allclose(pm.sample_posterior_predictive([{"x": [1, 2]}])["y"], 3)
        loose = pm.sample_prior_predictive(1000, ignore_potentials=["tight"], random_seed=1)
        with pytest.raises(ValueError, match="'nope'"):
            pm.sample_prior_predictive(ignore_potentials=["nope"])
    assert_allclose(loose["x"].std(), 1, atol=0.06)
    assert not caplog.text


def test_a_constraint_that_is_never_met_is_named():
    with pm.Model():
        pm.Potential("far", pm.math.switch(pm.Normal("x") > 30, 0, -np.inf))
        with pytest.raises(ValueError, match="no draw meets the Potential 'far'"):
            pm.sample_prior_predictive(10)


def test_a_density_that_is_constant_makes_no_constraint_a_likelihood():
    impossible = pm.Exponential.dist(1).logp(-1.0)
    with pm.Model():
        pm.Potential("far", pm.math.switch(pm.Normal("x") > 30, 0, impossible))
        with pytest.raises(ValueError, match="no draw meets the Potential 'far'"):
            pm.sample_prior_predictive(10)


def test_a_weighted_smoothness_penalty_is_no_likelihood():
    with pm.Model():
        level = pm.Normal("level", shape=4)
        pm.Potential("smooth", -(DATA * (level[1:] - level[:-1]) ** 2).sum())
        with pytest.raises(ValueError, match="'smooth' reweights 'level'"):
            pm.sample_prior_predictive(10)
