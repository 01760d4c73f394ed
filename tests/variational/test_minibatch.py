"""Minibatches change the cost of a fit, and not the posterior."""

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import ppl as pm

QUIET = {"progressbar": False, "random_seed": 3}
X = np.random.default_rng(4).normal(1, 2, 1030)
Y = np.random.default_rng(5).normal(-3 * X, 1)

WAYS = {
    "plain": lambda b, x, y, **k: pm.Normal("y", b * x, 1, observed=y, **k),
    "summed": lambda b, x, y, **k: pm.DensityDist(
        "y", lambda x, y: -0.5 * ((y - b * x) ** 2).sum(), observed={"x": x, "y": y}, **k
    ),
    "shape of a batch": lambda b, x, y, **k: pm.Normal("y", b * x, 1, observed=y, shape=25, **k),
    "last axis": lambda b, x, y, **k: pm.Normal("y", b * x[None], 1, observed=y[None], **k),
}


def assert_slope(approx, x=X, times=1):
    sd = (times * x @ x) ** -0.5
    assert approx.std.eval() == pytest.approx([sd], rel=0.05)
    assert approx.mean.eval() == pytest.approx([x @ Y / (x @ x)], abs=0.2 * sd)


@pytest.mark.parametrize("total_size", [None, 1030, 4120])
@pytest.mark.parametrize("way", WAYS)
def test_a_batch_counts_as_the_whole_data(way, total_size, caplog):
    with pm.Model():
        x, y = pm.Minibatch(X, 40, random_seed=1), pm.Minibatch(Y, 25)
        WAYS[way](pm.Flat("b"), x, y, total_size=total_size)
        assert_slope(pm.fit(2000, **QUIET), times=(total_size or 1030) / 1030)
    assert not caplog.text


def test_total_size_counts_the_rows_that_a_density_has_summed():
    with pm.Model() as model:
        mu = pm.Flat("mu")
        pm.DensityDist("y", lambda y: -((y - mu) ** 2).sum(), observed=[1.0, 2.0], total_size=6)
    assert model.logp(mu=0.0) == pytest.approx(-3 * 5)


def test_a_term_that_is_no_sum_over_rows_takes_them_all(caplog):
    with pm.Model():
        x, y = pm.Minibatch(X, 3), pm.Minibatch(Y, 3)
        WAYS["plain"](pm.Flat("b"), x - x.mean(), y)
        assert_slope(pm.fit(1000, **QUIET), X - X.mean())
    assert "'y' is not a sum over the rows" in caplog.text


def test_scores_predictions_and_chains_see_every_row():
    with pm.Model():
        WAYS["plain"](pm.Flat("b"), pm.Minibatch(X, 50), pm.Minibatch(Y, 50))
        trace = pm.fit(2000, **QUIET).sample(500)
        assert pm.sample_posterior_predictive(trace, **QUIET)["y"].shape == (500, 1030)
        assert pm.sample(500, **QUIET)["b"].std() == pytest.approx((X @ X) ** -0.5, rel=0.15)
    best = stats.norm.logpdf(Y, X * (X @ Y) / (X @ X)).sum()
    assert pm.loo(trace).loo == pytest.approx(best - 1, abs=0.5)


def test_draws_know_the_data_that_replaced_the_models():
    with pm.Model():
        x, y = pm.Data("x", np.ones(5)), pm.Data("data", np.zeros(5))
        WAYS["plain"](pm.Flat("b"), x, y)
        new = {x: pm.Minibatch(X / 2, 50) * 2, y: pm.Minibatch(Y, 50)}
        approx = pm.fit(2000, more_replacements=new, **QUIET)
    assert_slope(approx)
    np.testing.assert_array_equal(approx.sample(5).observed_data["y"], Y)


def test_every_row_is_checked():
    counts, group = np.r_[np.ones(999), -1], np.r_[np.zeros(999, int), 7]
    with pm.Model(), pytest.raises(ValueError, match=r"'sold'.*index 999"):
        pm.Poisson("sold", pm.Exponential("rate", 1), observed=pm.Minibatch(counts, 5))
        pm.fit(10, **QUIET)
    with pm.Model(), pytest.raises((ValueError, IndexError), match="7"):
        mu = pm.Normal("mu", shape=2)[pm.Minibatch(group, 5)]
        pm.Normal("y", mu, observed=pm.Minibatch(counts, 5))
        pm.fit(10, **QUIET)
    with pytest.raises(ValueError, match="nan at index 1"):
        pm.Minibatch([1, None])


def test_what_is_ambiguous_is_refused():
    with pm.Model(), pytest.raises(ValueError, match="Minibatches have 1029 and 1030 rows"):
        WAYS["plain"](pm.Flat("b"), pm.Minibatch(X, 10), pm.Minibatch(Y[1:], 10))
    with pm.Model(), pytest.raises(ValueError, match=r"'misfit'.*Minibatch"):
        pm.Potential("misfit", -((pm.Minibatch(Y, 10) - pm.Flat("mu")) ** 2))
        pm.fit(10, **QUIET)
    x, y = pd.Series(X, index=np.arange(1030)), pd.Series(Y, index=np.arange(1030))
    with pm.Model(), pytest.raises(ValueError, match=r"'y'.*different orders"):
        WAYS["plain"](pm.Flat("b"), pm.Minibatch(x[::-1], 10), pm.Minibatch(y, 10))
        pm.fit(10, **QUIET)
