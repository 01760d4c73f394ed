"""Binomials whose number of trials is continuous."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import optimize, special

import ppl as pm

K = np.arange(4)


def binomial(k, n, p):
    return special.binom(n, k) * p**k * (1 - p) ** (n - k)


@pytest.mark.parametrize(
    ("dist", "terms"),
    [
        (pm.Binomial.dist(3.6, 0.8), binomial(K, 3.6, 0.8)),
        (
            pm.ZeroInflatedBinomial.dist(0.7, 3.6, 0.8),
            0.7 * binomial(K, 3.6, 0.8) + 0.3 * (K == 0),
        ),
        (
            pm.BetaBinomial.dist(3, 1, 3.6),
            special.binom(3.6, K) * special.beta(3 + K, 4.6 - K) / special.beta(3, 1),
        ),
    ],
)
def test_draws_and_tails_are_in_proportion_to_the_terms(dist, terms):
    assert_allclose(np.exp(dist.logp(np.arange(5)).eval()), [*terms, 0])
    shares = terms / terms.sum()
    assert_allclose(np.exp(dist.logcdf(K).eval()), shares.cumsum())
    assert_allclose(np.exp(dist.logsf(K).eval()), 1 - shares.cumsum(), atol=1e-12)
    assert_allclose(np.bincount(dist.random(size=40_000, random_seed=1)) / 4e4, shares, atol=0.01)


def test_the_number_of_trials_has_a_gradient():
    seen = np.array([4, 7, 5])
    with pm.Model():
        pm.Binomial("seen", pm.Uniform("n", 7, 60), 0.3, observed=seen)
        found = pm.find_MAP()["n"]
    best = optimize.minimize_scalar(lambda n: -np.log(binomial(seen, n, 0.3)).sum(), bounds=(7, 60))
    assert_allclose(found, best.x, rtol=1e-4)
