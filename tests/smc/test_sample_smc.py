import numpy as np
import pytest
from scipy import integrate, special, stats

import ppl as pm
from tests.steps import harness

QUIET = {"progressbar": False, "compute_convergence_checks": False, "random_seed": 1}


def smc(draws=1000, **options):
    return pm.sample_smc(draws, **{**QUIET, **options})


def assert_evidence(trace, exact, tolerance=0.1):
    assert trace.report.log_marginal_likelihood.shape == (trace.nchains,)
    assert trace.report.log_marginal_likelihood.mean() == pytest.approx(exact, abs=tolerance)


@pytest.mark.parametrize("target", harness.CONTINUOUS + harness.DISCRETE)
def test_harness(target):
    with pm.Model():
        quantities = target()
        trace = smc(2000)
    for name, function, exact in quantities:
        harness.assert_moments_within_mcse(function(trace.array(name)), exact, 2000, name)


@pytest.mark.parametrize(("alpha", "beta"), [(4, 8), (0.5, 0.5), (80, 20)])
def test_evidence_is_the_beta_binomial(alpha, beta):
    with pm.Model():
        pm.Binomial("y", n=300, p=pm.Beta("p", alpha, beta), observed=90)
        trace = smc(2000)
    assert_evidence(trace, stats.betabinom.logpmf(90, 300, alpha, beta))
    harness.assert_moments_within_mcse(trace.array("p"), stats.beta(alpha + 90, beta + 210))


def test_evidence_of_a_correlated_regression_in_twelve_dimensions():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(60, 12)) + 5
    y = X @ rng.normal(size=12) + rng.normal(size=60)
    with pm.Model():
        pm.Normal("y", X @ pm.Normal("b", 0, 10, shape=12), 1, observed=y)
        trace = smc()
    exact = stats.multivariate_normal.logpdf(y, np.zeros(60), 100 * X @ X.T + np.eye(60))
    assert_evidence(trace, exact, 0.35)


def test_separated_modes_get_their_weights():
    with pm.Model():
        x = pm.Uniform("x", -2, 2, shape=4)
        modes = [pm.Normal.dist(m, 0.05).logp(x).sum() for m in (0.5, -0.5)]
        pm.Potential("modes", pm.math.logaddexp(np.log(0.1) + modes[0], np.log(0.9) + modes[1]))
        trace = smc(1500, n_steps=6, chains=2)
    assert (trace["x"][:, 0] > 0).mean() == pytest.approx(0.1, abs=0.03)
    assert_evidence(trace, -4 * np.log(4), 0.15)


def test_switchpoint_matches_enumeration():
    counts = np.array([4, 5, 3, 6, 4, 2, 3, 1, 0, 2, 1, 0])

    def marginal(y):  # Poisson counts with an Exponential(1) rate
        total = y.sum()
        return special.gammaln(total + 1) - (total + 1) * np.log(len(y) + 1)

    logs = np.array([marginal(counts[:k]) + marginal(counts[k:]) for k in range(12)])
    logs -= special.gammaln(counts + 1).sum() + np.log(12)
    with pm.Model():
        k, rates = pm.DiscreteUniform("k", 0, 11), pm.Exponential("rates", 1, shape=2)
        pm.Poisson("y", pm.math.switch(np.arange(12) < k, rates[0], rates[1]), observed=counts)
        trace = smc()
    assert trace["k"].dtype == np.int64
    assert_evidence(trace, special.logsumexp(logs))
    shares = np.bincount(trace["k"], minlength=12) / 4000
    np.testing.assert_allclose(shares, special.softmax(logs), atol=0.03)


def test_labels_alone_and_a_likelihood_that_rules_out_most_of_the_prior():
    with pm.Model():
        z = pm.Bernoulli("z", 0.3, shape=6)
        pm.Binomial("y", n=z.sum(), p=0.9, observed=4)
        trace = smc()
    joint = stats.binom.pmf(np.arange(7), 6, 0.3) * stats.binom.pmf(4, np.arange(7), 0.9)
    assert_evidence(trace, np.log(joint.sum()), 0.2)
    assert (trace["z"].sum(axis=1) == 4).mean() == pytest.approx(joint[4] / joint.sum(), abs=0.02)


def test_missing_values_are_integrated_out():
    with pm.Model():
        pm.Poisson("y", pm.Gamma("rate", 2, 1), observed=[3, np.nan, np.nan])
        trace = smc()
    assert_evidence(trace, stats.nbinom.logpmf(3, 2, 0.5), 0.05)
    harness.assert_moments_within_mcse(trace.array("y_missing")[..., 1], stats.nbinom(5, 2 / 3))


def test_a_prior_that_forward_draws_miss():
    # Bound does not renormalise, so it tilts the prior of `m` by P(x > 0).
    with pm.Model():
        pm.Bound(pm.Normal, lower=0)("x", mu=pm.Normal("m", 0, 1), sigma=1)
        trace = smc(2000)
    harness.assert_moments_within_mcse(trace.array("m"), stats.skewnorm(1))


def test_ordered_prior_counts_as_normalised():
    with pm.Model():
        x = pm.Normal("x", 0, 1, shape=2, transform=pm.transforms.ordered, initval=[-1, 1])
        pm.Normal("y", x[1], 1, observed=1.5)
        trace = smc()
    density = stats.skewnorm(1).pdf  # of the larger of two standard normals
    exact = integrate.quad(lambda x: density(x) * stats.norm.pdf(1.5, x), -9, 9)[0]
    assert_evidence(trace, np.log(exact), 0.06)


def test_flat_prior_has_a_posterior_and_no_evidence(tmp_path):
    with pm.Model():
        pm.Normal("y", pm.Flat("mu"), 2, observed=300.0)
        trace = smc()
    harness.assert_moments_within_mcse(trace.array("mu"), stats.norm(300, 2))
    pm.save_trace(trace, tmp_path / "fit")
    for kept in trace, trace[::2], pm.load_trace(tmp_path / "fit"):
        assert "log_marginal_likelihood" not in kept.stat_names and repr(kept.report)
        with pytest.raises(ValueError, match="'mu' is improper"):
            _ = kept.report.log_marginal_likelihood


def test_walk_with_a_flat_first_value_is_not_taken_to_start_at_zero():
    with pm.Model():
        pm.Normal("y", pm.GaussianRandomWalk("w", sigma=1, shape=3)[-1], 1, observed=20.0)
        trace = smc(500)
    assert "`init`" in trace.report.why_no_evidence
    harness.assert_moments_within_mcse(trace.array("w")[..., 0], stats.norm(20, 3**0.5))


def test_python_function_without_a_gradient_and_its_exception():
    is_broken = False

    @pm.as_op(itypes=["dscalar"], otypes=["dscalar"])
    def doubled(x):
        if is_broken:
            raise ZeroDivisionError("broken")
        return 2 * x

    with pm.Model():
        pm.Normal("y", doubled(pm.Normal("x", 0, 1)), 1, observed=1.0)
        trace = smc(500, chains=2, cores=1)
        is_broken = True
        with pytest.raises(ZeroDivisionError, match="broken"):
            smc(100)
    assert_evidence(trace, stats.norm.logpdf(1, 0, 5**0.5), 0.15)
    harness.assert_moments_within_mcse(trace.array("x"), stats.norm(0.4, 0.2**0.5))


def test_a_seed_fixes_the_draws_whatever_the_cores():
    with pm.Model():
        harness.bounded()
        one, two = smc(100, cores=1), smc(100, cores=2)
    np.testing.assert_array_equal(one["p"], two["p"])
    assert len(set(one.report.log_marginal_likelihood)) == 4


def test_refusals():
    with pm.Model():
        pm.Uniform("y", 0, pm.Uniform("top", 0, 1), observed=2.0)
        with pytest.raises(pm.SamplingError, match=r"(?s)impossible in all 100 draws.*'y'"):
            smc(100)
        for options in [{"kernel": "abc"}, {"threshold": 1}, {"chains": 0}, {"draws": 1e13}]:
            with pytest.raises(ValueError, match=next(iter(options))):
                smc(**options)
