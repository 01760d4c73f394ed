"""The marginal likelihood under priors that are vague, cut, unnormalised or improper."""

import numpy as np
import pytest
from scipy import integrate, special, stats

import ppl as pm
from tests.distributions.test_drawing import OldNormal
from tests.smc.test_sample_smc import assert_evidence, smc

Y = np.array([0.7, -1.9, 2.4, 0.2])


@pytest.mark.parametrize("family", [pm.Gamma, pm.InverseGamma])
def test_vague_prior_of_a_precision_or_variance(family):
    with pm.Model():
        x = family("x", 0.001, 0.001)
        pm.Normal("y", 0, tau=x if family is pm.Gamma else 1 / x, observed=Y)
        assert_evidence(smc(), stats.multivariate_t(np.zeros(4), np.eye(4), df=0.002).logpdf(Y))


@pytest.mark.parametrize("count", [0, 5])
def test_vague_rate_also_if_the_posterior_underflows(count):
    with pm.Model():
        pm.Poisson("y", pm.Gamma("rate", 0.001, 0.001), observed=count)
        assert_evidence(smc(), stats.nbinom.logpmf(count, 0.001, 0.001 / 1.001), 0.15)


@pytest.mark.parametrize("heads", [3, 10])
def test_vague_proportion(heads):
    with pm.Model():
        pm.Binomial("y", n=10, p=pm.Beta("p", 0.01, 0.01), observed=heads)
        assert_evidence(smc(), stats.betabinom.logpmf(heads, 10, 0.01, 0.01), 0.15)


def test_vague_prior_above_group_effects():
    u = np.linspace(-30, 12, 20_001)
    logs = stats.norm.logpdf(3 * Y[:, None], 0, np.sqrt(1 + np.exp(-u))).sum(axis=0)
    logs += stats.gamma.logpdf(np.exp(u), 0.001, scale=1000) + u
    with pm.Model():
        effects = pm.Normal("effects", 0, tau=pm.Gamma("tau", 0.001, 0.001), shape=4)
        pm.Normal("y", effects, 1, observed=3 * Y)
        assert_evidence(smc(), special.logsumexp(logs) + np.log(u[1] - u[0]), 0.2)


def test_a_point_null_has_its_likelihood():
    with pm.Model():
        pm.Normal("y", 0, 2, observed=Y)
        assert_evidence(smc(), stats.norm.logpdf(Y, 0, 2).sum(), 1e-12)


def constrained(form):
    x = pm.Normal("x")
    pm.Potential("above", form(x > 1))
    return x


ABOVE_ONE = {
    "switch": lambda: constrained(lambda holds: pm.math.switch(holds, 0, -np.inf)),
    "log": lambda: constrained(pm.math.log),
    "Bound": lambda: pm.Bound(pm.Normal, lower=1)("x", 0, 1),
    "Truncated": lambda: pm.Truncated("x", pm.Normal.dist(), lower=1),
    "DensityDist": lambda: pm.DensityDist(
        "x", lambda x: 7 - x**2 / 2, transform=pm.transforms.lowerbound(1), initval=2
    ),
}


@pytest.mark.parametrize("way", ABOVE_ONE)
def test_each_way_to_write_one_prior_has_one_evidence(way):
    joint = integrate.quad(lambda x: stats.norm.pdf(x) * stats.norm.pdf(3, x), 1, 12)[0]
    with pm.Model():
        pm.Normal("y", ABOVE_ONE[way](), 1, observed=3.0)
        assert_evidence(smc(), np.log(joint / stats.norm.sf(1)))


def test_bound_with_a_random_mean_counts_as_normalised_with_it():
    sd = 10**0.5  # of x before it is bounded
    joint = integrate.quad(lambda x: stats.norm.pdf(x, 0, sd) * stats.norm.pdf(6, x), 5, 20)[0]
    with pm.Model():
        pm.Normal("y", pm.Bound(pm.Normal, lower=5)("x", pm.Normal("m", 0, 3), 1), observed=6.0)
        assert_evidence(smc(), np.log(joint / stats.norm.sf(5, 0, sd)))


def test_a_series_has_evidence_only_with_an_init():
    def report(**init):
        with pm.Model():
            pm.GaussianRandomWalk("y", sigma=1, observed=Y, **init)
            return smc().report

    exact = stats.norm.logpdf(np.diff(Y, prepend=0)).sum()
    assert report(init=pm.Normal.dist()).log_marginal_likelihood == pytest.approx([exact] * 4)
    with pytest.raises(ValueError, match=r"'y'.*init"):
        _ = report().log_marginal_likelihood


def test_a_users_improper_density_has_no_evidence():
    with pm.Model():
        s = pm.DensityDist("s", lambda s: -pm.math.log(s), transform=pm.transforms.log, initval=1)
        pm.Normal("y", 0, s, observed=Y)
        trace = smc()
    assert "'s' is improper" in trace.report.why_no_evidence
    assert np.mean(trace["s"] ** -2) == pytest.approx(4 / (Y @ Y), rel=0.06)


def test_prior_with_a_random_method_and_two_unnamed_parameters():
    with pm.Model():
        a = pm.Normal("a", 0, 0.01)
        pm.Normal("y", OldNormal("x", a + 50, pm.math.exp(a)), 1, observed=50.0)
        assert_evidence(smc(400), stats.norm(0, 2**0.5).logpdf(0))
