import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import special, stats

import ppl as pm
from tests.inference.test_conjugate import CLOSED_FORMS
from tests.steps import family, harness
from tests.steps.harness import QUIET, same

Y = np.array([0.5, 1.5, 4.0, 2.0])


def normal_and_its_variance():
    variance = pm.InverseGamma("variance", 5, 3)
    mu = pm.Normal("mu", 0, pm.math.sqrt(variance))
    pm.Normal("y", mu, variance**0.5, observed=Y)
    a, b = 7, 3 + (Y @ Y - Y.sum() ** 2 / 5) / 2
    return [
        ("variance", lambda v: 1 / v, stats.gamma(a, scale=1 / b)),
        ("mu", same, stats.t(2 * a, Y.sum() / 5, np.sqrt(b / a / 5))),
    ]


def switch_point():
    counts, time = np.array([4, 6, 3, 5, 1, 3, 0, 1]), np.arange(8)
    early, late = pm.Exponential("early", 0.5), pm.Exponential("late", 0.5)
    switch = pm.DiscreteUniform("switch", 1, 7)
    pm.Poisson("y", pm.math.switch(time < switch, early, late), observed=counts)
    k = np.arange(1, 8)
    before = counts.cumsum()[:-1]
    logps = sum(
        special.gammaln(1 + total) - (1 + total) * np.log(0.5 + n)
        for total, n in ((before, k), (counts.sum() - before, 8 - k))
    )
    return [("switch", same, family.tabulated(k, logps))]


def mixture_with_no_data():
    """Every variable keeps its prior, though each is drawn given the others."""
    w = pm.Dirichlet("w", np.array([0.6, 2.0, 3.0]))
    mu, tau = pm.Normal("mu", [-1, 0, 1], 1), pm.Gamma("tau", 4, [4, 8, 12])
    z = pm.Categorical("z", w, shape=4)
    pm.Normal("x", mu[z], tau=tau[z], shape=4)
    return [
        ("w", lambda w: w[..., 0], stats.beta(0.6, 5)),
        ("mu", lambda mu: mu[..., 2], stats.norm(1)),
        ("tau", lambda tau: tau[..., 1], stats.gamma(4, scale=1 / 8)),
    ]


def hidden_chain_with_no_data():
    P = pm.Dirichlet("P", np.array([[3.0, 1.0], [2.0, 2.0]]))
    z = pm.Bernoulli("z", 0.5, shape=5)
    pm.Potential("moves", pm.Categorical.dist(P[z[:-1]]).logp(z[1:]))
    return [("P", lambda P: P[..., 0, 0], stats.beta(3, 1))]


def missing_values():
    pm.Normal("y", pm.Flat("mu"), 1.0, observed=[9.0, np.nan, 11.0, np.nan])
    pm.Bernoulli("b", pm.Beta("p", 1, 1), observed=[1, 1, np.nan, 0])
    return [
        ("mu", same, stats.norm(10, 0.5**0.5)),
        ("y_missing", lambda y: y[..., 1], stats.norm(10, 1.5**0.5)),
        ("p", same, stats.beta(3, 2)),
    ]


@pytest.mark.parametrize(
    "target",
    [
        *harness.CONTINUOUS,
        family.labels,
        family.group_rates,
        normal_and_its_variance,
        switch_point,
        mixture_with_no_data,
        hidden_chain_with_no_data,
        missing_values,
    ],
)
def test_conditionals_found_in_the_graph(target):
    harness.assert_samples(target, pm.Gibbs, draws=5000)


@pytest.mark.parametrize("case", ["uniform", "complement", "exponential", "slope"])
def test_draws_from_a_closed_form_are_exact(case):
    prior, use, exact = CLOSED_FORMS[case]
    with pm.Model():
        use(prior())
        x = pm.sample(20_000, pm.Gibbs(), tune=0, chains=1, random_seed=1, **QUIET)["x"]
    assert stats.kstest(x, exact.cdf).pvalue > 1e-3


def test_vague_priors_without_data_stay_finite():
    with pm.Model():
        pm.Gamma("tau", 0.001, 0.001), pm.Beta("p", 0.01, 0.03), pm.Dirichlet("w", np.full(3, 0.01))
        pm.Gamma("own", 0.001, 1)
        step = pm.Gibbs(conditionals={"own": lambda point, rng: rng.gamma(0.001)})
        trace = pm.sample(4000, step, tune=0, chains=1, random_seed=1, **QUIET)
    assert all(np.isfinite(trace[name]).all() for name in trace.varnames)
    assert_allclose([trace["p"].mean(), *trace["w"].mean(0)], [0.25, *[1 / 3] * 3], atol=0.03)


def test_a_users_conditional_mixes_with_a_found_one():
    def variance(point, rng):
        squares = point["mu"] ** 2 + ((Y - point["mu"]) ** 2).sum()
        return (3 + squares / 2) / rng.gamma(5 + 5 / 2)

    def step():
        return pm.Gibbs(conditionals={"variance": variance})

    harness.assert_samples(normal_and_its_variance, step, draws=3000, chains=2, tune=20)


def test_a_step_follows_set_data():
    with pm.Model():
        pm.Poisson("y", pm.Gamma("rate", 1, 1), observed=pm.Data("counts", [1]))
        step = pm.Gibbs()
        pm.set_data({"counts": [100, 100, 99]})
        assert_allclose(pm.sample(step=step, random_seed=1, **QUIET)["rate"].mean(), 75, rtol=0.01)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ((["sigma"],), r"'sigma'.*pm.NUTS\(\[sigma\]\)"),
        ((["mu"],), "'mu': the way that 'robust' uses it"),
        ((["count"],), r"'count'.*pm.Metropolis"),
        ((["walk"],), "600 elements depend on one another"),
        ((["flat"],), "'flat' is improper"),
        ((["flat"], {"mu": print}), "not among vars"),
        ((["sigma"], {"sigma_log__": print}), "natural scale"),
        ((["sigma"], {"sigma": 1.0}), r"must be f\(point, rng\)"),
        ((["sigma"], {"sigma": lambda point, rng: -1.0}), "'sigma' gave -1.0"),
        ((["sigma"], {"sigma": lambda point, rng: None}), "numbers for 'sigma'"),
    ],
)
def test_refusals_name_the_variable(arguments, message):
    with pm.Model():
        pm.StudentT("robust", 4, pm.Normal("mu"), sigma=pm.HalfCauchy("sigma", 1), observed=Y)
        pm.Poisson("count", 3.0), pm.Flat("flat")
        pm.Normal("total", pm.Normal("walk", shape=600).sum(), observed=0.0)
        with pytest.raises((ValueError, TypeError), match=message):
            pm.sample(2, pm.Gibbs(*arguments), tune=0, chains=1, **QUIET)
