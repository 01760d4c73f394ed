"""These run beside ArviZ 0 and ArviZ 1."""

import numpy as np
import pytest
from matplotlib.figure import Figure
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats

import ppl as pm
from ppl.compat.arviz import InferenceData
from ppl.trace import groups, select

QUIET = {"progressbar": False, "random_seed": 1}


def sample(**options):
    return pm.sample(200, tune=100, chains=2, compute_convergence_checks=False, **QUIET, **options)


@pytest.mark.parametrize("step", [pm.Metropolis, pm.Slice])
def test_kept_warmup_is_not_posterior(step):
    with pm.Model():
        pm.Normal("y", pm.Normal("mu", 0, 1), 1, observed=[0.5, 1.0, -1.0])
        trace = sample(step=step(), discard_tuned_samples=False, start={"mu": 40.0})
        assert pm.sample_posterior_predictive(trace, **QUIET)["y"].shape == (400, 3)
    draws = trace.array("mu")
    assert len(trace) == 300 and len(pm.trace_to_dataframe(trace)) == 600
    data = pm.to_inference_data(trace)
    assert_array_equal(data.posterior["mu"], draws[:, 100:])
    assert_array_equal(data.warmup_posterior["mu"], draws[:, :100])
    assert data.log_likelihood["y"].shape == (2, 200, 3)
    assert_allclose(pm.summary(trace, round_to="none")["mean"], draws[:, 100:].mean())
    assert_allclose(pm.summary(trace[:50], round_to="none")["mean"], draws[:, :50].mean())
    assert pm.loo(trace).n_samples == 400 and pm.loo(trace[::2]).n_samples == 200
    assert_array_equal(trace.posterior["mu"], draws[:, 100:])
    assert trace.sample_stats["tune"].shape == (2, 200)
    trace.posterior["twice"] = 2 * trace.posterior["mu"]
    trace.posterior = trace.posterior.assign(less=trace.posterior["mu"] - 1)
    assert_array_equal(trace.array("mu"), draws)
    assert_array_equal(trace.posterior["twice"], 2 * draws[:, 100:])


def test_kept_warmup_reaches_no_other_result_and_no_regression_line():
    is_warmup = np.tile(np.arange(10) < 4, (2, 1))
    values = np.where(is_warmup, 99.0, 1.0)
    trace = pm.Trace({"Intercept": values, "x": values}, {"tune": is_warmup})
    data = InferenceData()
    data.extend(trace)
    assert_array_equal(data.posterior["x"], values[:, 4:])
    assert not data.sample_stats["tune"].any()
    for draws in trace, pm.to_inference_data(trace):
        ax = pm.plot_posterior_predictive_glm(draws, eval=[0, 1], ax=Figure().subplots())
        assert_array_equal([line.get_ydata() for line in ax.lines], [[1, 2]] * 12)


def test_an_exported_fit_is_extended_and_scored():
    import arviz as az

    with pm.Model():
        pm.Normal("y", pm.Normal("mu", 0, 1), 1, observed=[2.0, 1.0])
        data = sample(return_inferencedata=True)
        pm.sample_posterior_predictive(data, extend_inferencedata=True, **QUIET)
        pm.sample_posterior_predictive(data, extend_inferencedata=True, **QUIET)
        assert "prior" in groups(pm.sample_prior_predictive(9, return_inferencedata=True))
    assert_allclose(float(az.summary(data).loc["mu", "mean"]), 1, atol=0.15)
    assert_allclose(data.posterior_predictive["y"].std(), np.sqrt(4 / 3), rtol=0.15)
    assert_allclose(pm.loo(data).loo, stats.norm.logpdf([2, 1], [0.5, 1], 1.5**0.5).sum(), atol=0.3)


@pytest.mark.parametrize("name", ["draw", "chain", "km/h", "team", "y_dim_0"])
def test_odd_names_and_labels_are_exported(name):
    with pm.Model(coords={"team": [("a", 1), "b", 3], "per/day": [1, 2]}):
        pm.Normal("effect", dims=("team", "per/day"))
        pm.Normal("y", pm.Normal(name, 0, 10), 0.1, observed=[5.0, 5.0])
        data = sample(return_inferencedata=True)
        predicted = pm.sample_posterior_predictive(data, **QUIET)
    assert not isinstance(data, pm.Trace)
    assert_allclose([select(data)[name].values.mean(), predicted["y"].mean()], 5, atol=0.1)


def test_a_fit_without_a_pointwise_likelihood_is_exported_without_it(caplog):
    with pm.Model():
        pm.GaussianRandomWalk("y", sigma=pm.HalfNormal("s"), observed=[0, np.nan, 1, 2])
        data = sample(return_inferencedata=True)
    assert "posterior" in groups(data) and "log_likelihood" not in groups(data)
    assert "'y' has no pointwise" in caplog.text


def test_a_failed_export_returns_the_draws(caplog):
    with pm.Model():
        pm.Normal("x", shape=2)
        with pytest.raises(TypeError, match="'cords'"):
            sample(return_inferencedata=True, idata_kwargs={"cords": {}})
        trace = sample(return_inferencedata=True, idata_kwargs={"dims": {"z": ["k"]}})
    assert trace["x"].shape == (400, 2) and "returned as a Trace" in caplog.text


def test_a_given_model_scores_sorted_draws_on_the_fitted_data():
    with pm.Model(coords={"shop": ["b", "c", "a"]}) as model:
        level = pm.Normal("level", dims="shop")
        pm.Normal("y", level * pm.Data("x", [1.0, 2, 3]), 1, observed=[-1, 0, 4], dims="shop")
    draws = np.random.default_rng(0).normal([-1, 0, 1], 0.1, (1, 200, 3))
    data = pm.to_inference_data(pm.Trace({"level": draws}, model=model), log_likelihood=False)
    data = data.isel(shop=[2, 0, 1])
    pm.set_data({"x": [0.0, 0, 0]}, model)
    terms = stats.norm.logpdf([-1, 0, 4], draws[0] * [1, 2, 3])
    exact = np.log(np.exp(terms).mean(axis=0)) - terms.var(axis=0)
    assert_allclose(pm.waic(data, model=model).waic_i, exact)


def test_fits_are_joined_by_label_and_only_for_the_same_data():
    from ppl.compat import arviz as az

    def part(labels, y):
        values = np.broadcast_to([ord(x) for x in labels], (1, 5, 2))
        return az.from_dict(
            {"v": values}, observed_data={"y": y}, dims={"v": ["k"]}, coords={"k": list(labels)}
        )

    joined = az.concat(part("ab", 1.0), part("ba", 1.0), dim="chain")
    assert_array_equal(joined.posterior["v"].sel(k="a"), ord("a"))
    with pytest.raises(ValueError, match="different values of 'y'"):
        az.concat(part("ab", 1.0), part("ab", 2.0), dim="chain")
