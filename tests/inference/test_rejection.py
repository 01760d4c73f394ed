import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import special, stats

import ppl as pm


def coin(p):
    return 21 * np.log(p) + 51 * np.log1p(-p)


def bell(x):
    return -0.5 * x**2


@pytest.mark.parametrize("make", [stats.uniform, lambda: pm.Uniform.dist(0, 1)])
def test_coin_has_the_exact_posterior_bound_and_rate(make, caplog):
    result = pm.rejection_sample(coin, make(), 20_000, random_seed=1)
    assert result.draws.shape == (20_000,)
    assert stats.kstest(result.draws, stats.beta(22, 52).cdf).pvalue > 1e-3
    assert 0 <= result.log_bound - coin(21 / 72) < 0.01
    exact_rate = np.exp(special.betaln(22, 52) - coin(21 / 72))
    assert_allclose(result.acceptance_rate, exact_rate, rtol=0.03)
    assert_array_equal(result.draws, pm.rejection_sample(coin, make(), 20_000, None, 1).draws)
    assert not caplog.text


def test_a_tight_bound_and_a_proposal_equal_to_the_target_are_accepted():
    for bound in (0.5 * np.log(2 * np.pi), None):
        result = pm.rejection_sample(bell, stats.norm(), 1000, bound, random_seed=1)
        assert result.acceptance_rate > 0.99


def test_target_written_with_a_distribution():
    result = pm.rejection_sample(pm.Gamma.dist(3, 2).logp, stats.cauchy(1), 5000, random_seed=1)
    assert stats.kstest(result.draws, stats.gamma(3, scale=0.5).cdf).pvalue > 1e-3


def test_discrete_target():
    target = stats.binom(10, 0.3)
    draws = pm.rejection_sample(target.logpmf, stats.poisson(3), 20_000, random_seed=1).draws
    assert draws.dtype.kind == "i"
    assert_allclose(np.bincount(draws, minlength=11) / 20_000, target.pmf(range(11)), atol=0.012)


@pytest.mark.parametrize(
    "make",
    [
        lambda: stats.multivariate_t([0, 0], df=4),
        lambda: stats.norm([0, 0], 2),
        lambda: pm.Normal.dist(0, 2, shape=2),
    ],
)
def test_correlated_target(make):
    target = stats.multivariate_normal([0, 0], [[1, 0.8], [0.8, 1]])
    draws = pm.rejection_sample(target.logpdf, make(), 20_000, random_seed=1).draws
    assert_allclose(np.cov(draws.T), target.cov, atol=0.04)


def test_simplex_target():
    proposal = stats.dirichlet([1, 1, 1])
    result = pm.rejection_sample(lambda p: np.log(p) @ [2, 1, 1], proposal, 5000, random_seed=1)
    assert_allclose(result.draws.mean(axis=0), np.array([3, 2, 2]) / 7, atol=0.012)


def test_a_spike_that_the_search_missed_restarts_the_sampling():
    def spiked(x):
        return np.where(np.abs(x - 0.123) < 2e-6, np.log(20.0), 0.0)

    result = pm.rejection_sample(spiked, stats.uniform(), 1_000_000, random_seed=2)
    assert result.log_bound >= np.log(20.0)
    assert 45 < np.sum(np.abs(result.draws - 0.123) < 2e-6) < 120  # Poisson, with mean 80


def test_a_proposal_that_cuts_the_target_is_refused():
    with pytest.raises(ValueError, match="never draws"):
        pm.rejection_sample(bell, stats.uniform(-1, 2), 10, random_seed=1)


@pytest.mark.parametrize(
    ("logp", "proposal", "bound", "message"),
    [
        (coin, stats.uniform(), coin(21 / 72) - 0.01, "too low"),
        (stats.cauchy.logpdf, stats.norm(), 8.0, "too low"),
        (stats.cauchy.logpdf, stats.norm(), None, "lighter tails"),
        (stats.beta(0.5, 0.5).logpdf, stats.uniform(), None, "unbounded"),
        (bell, stats.norm(), 50.0, "hopeless.*far above"),
        (stats.uniform(50, 1).logpdf, stats.norm(), None, "-inf at all"),
        (np.log, stats.norm(), None, "NaN"),
        (lambda x: bell(x).sum(), stats.norm(), None, "one value for each point"),
        (bell, stats.norm, None, "frozen"),
        (bell, stats.norm(), np.nan, "finite"),
    ],
)
def test_refusals_give_the_reason(logp, proposal, bound, message):
    with pytest.raises((ValueError, TypeError), match=message):
        pm.rejection_sample(logp, proposal, 1000, bound, random_seed=1)


def test_a_logp_may_hold_only_on_the_support_of_the_proposal():
    result = pm.rejection_sample(lambda x: -2 * x, stats.expon(), 2000, random_seed=1)
    assert stats.kstest(result.draws, stats.expon(scale=0.5).cdf).pvalue > 1e-3
