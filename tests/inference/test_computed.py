import numpy as np
import pytest
from scipy import stats

import ppl as pm

pytest.importorskip("xarray")


@pytest.fixture
def fitted():
    with pm.Model(coords={"city": ["Oslo", "Rome"]}) as model:
        city, y = pm.Data("index", [0, 1, 1]), pm.Data("data", [0.5, 2.0, 2.5])
        a, sigma = pm.Normal("a", 1, 2, dims="city"), pm.HalfNormal("sigma", 3)
        pm.Normal("y", pm.Deterministic("mean", a[city]), sigma, observed=y)
    rng = np.random.default_rng(1)
    draws = {"a": rng.normal(size=(2, 1500, 2)), "sigma": 1 + rng.random((2, 1500))}
    return model, pm.Trace(draws, model=model), draws["a"], draws["sigma"][..., None]


def test_new_rows_are_scored_with_effects_matched_by_label(fitted):
    model, trace, a, sigma = fitted
    pm.set_data(
        {"index": [0, 2], "data": [1.0, 3.0]}, model, coords={"city": ["Rome", "Oslo", "Bern"]}
    )
    found = pm.compute_log_likelihood(trace, extend_inferencedata=False)["y"].values
    np.testing.assert_allclose(found[..., :1], stats.norm(a[..., 1:], sigma).logpdf(1.0))
    new_city = stats.norm(1, np.hypot(2, sigma)).pdf(3.0).mean()
    assert np.exp(found[..., 1]).mean() == pytest.approx(new_city, rel=0.06)
    assert not trace.stores("log_likelihood")
    assert pm.compute_log_likelihood(trace) is trace
    assert np.array_equal(trace.log_likelihood["y"], found)


def test_gaps_in_new_data_are_left_out():
    with pm.Model() as model:
        pm.Normal("y", pm.Normal("mu"), observed=pm.Data("data", [np.nan, 1.0]))
    trace = pm.Trace({"mu": [[0.0, 1.0]], "y_missing": [[[0.3], [0.4]]]}, model=model)
    pm.set_data({"data": [2.0, np.nan, np.nan, 3.0]}, model)
    found = pm.compute_log_likelihood(trace).log_likelihood["y"]
    np.testing.assert_allclose(found[0], stats.norm([[0], [1]]).logpdf([2, 3]))


def test_log_prior_is_on_the_natural_scale(fitted):
    model, trace, a, sigma = fitted
    pytest.importorskip("arviz")
    for data in pm.to_inference_data(trace), trace:
        found = pm.compute_log_prior(data, model=model).log_prior
        np.testing.assert_allclose(found["sigma"], stats.halfnorm(0, 3).logpdf(sigma[..., 0]))
        np.testing.assert_allclose(found["a"].sel(city="Rome"), stats.norm(1, 2).logpdf(a[..., 1]))
    assert "sigma" in pm.to_inference_data(trace).log_prior


def test_deterministics_follow_the_present_data(fitted):
    model, trace, a, _ = fitted
    with model:
        pm.Deterministic("twice", 2 * model["a"], dims="city")
        pm.set_data({"index": [1, 0], "data": [0.0, 0.0]})
        found = pm.compute_deterministics(trace)
        assert list(found) == ["mean", "twice"] and np.array_equal(found["mean"], a[..., ::-1])
        late = trace.posterior.sel(draw=slice(1000, None))
        merged = pm.compute_deterministics(late, var_names=["twice"], merge_dataset=True)
        assert set(merged) == {"a", "sigma", "twice"} and merged["draw"][0] == 1000
        assert pm.compute_deterministics(trace, extend_dataset=True) is trace
        assert np.array_equal(trace.array("twice"), 2 * a)
        prior = pm.sample_prior_predictive(7, var_names=["a"], random_seed=1)
        assert np.array_equal(
            pm.compute_deterministics(prior, group="prior")["twice"][0], 2 * prior["a"]
        )


def test_draws_that_do_not_hold_are_refused_and_not_replaced(fitted):
    trace = fitted[1]
    trace.remove_values("sigma")
    with pytest.raises(ValueError, match="'sigma'"):
        pm.compute_log_likelihood(trace)
    with pytest.raises(ValueError, match="No variable 'a'"):
        pm.compute_log_likelihood(trace, var_names=["a"])


def test_arviz_stats_finds_a_prior_that_fights_the_data():
    arviz = pytest.importorskip("arviz", minversion="1")
    y = np.random.default_rng(2).normal(3, 1, size=20)
    with pm.Model():
        pm.Normal("y", pm.Normal("mu", 0, 0.2), 1, observed=y)
        trace = pm.compute_log_prior(pm.sample(random_seed=1, progressbar=False))
        pm.sample_posterior_predictive(trace, extend_inferencedata=True, random_seed=1)
    idata = pm.to_inference_data(trace)
    assert "conflict" in arviz.psense_summary(idata)["diagnosis"]["mu"]
    precisions = 25 + 19
    exact = stats.norm((y.sum() - y) / precisions, np.sqrt(1 + 1 / precisions)).cdf(y)
    np.testing.assert_allclose(arviz.loo_pit(idata)["y"], exact, atol=0.04)
