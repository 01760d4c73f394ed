"""Code that was written for PyMC 5, which takes every result for an InferenceData."""

import pickle

import numpy as np
import pytest
from scipy import stats

import ppl as pm
import ppl.compat.arviz as az

QUICK = {"tune": 50, "chains": 2, "random_seed": 1, "quiet": True}


def test_idata_kwargs_alone(fit):
    assert isinstance(
        pm.sample(20, model=fit[0], idata_kwargs={"log_likelihood": True}, **QUICK), pm.Trace
    )
    with pytest.raises(TypeError, match="log_likelyhood"):
        pm.sample(20, model=fit[0], idata_kwargs={"log_likelyhood": True}, **QUICK)


def test_a_trace_has_the_methods_of_an_inference_data(fit):
    trace = fit[1].copy()
    part = trace.sel(draw=slice(150, None))
    np.testing.assert_array_equal(part.posterior["s"], trace.array("s")[:, 150:])
    assert part.log_likelihood["y"].shape == (2, 50, 5)
    assert trace.mean(("chain", "draw")).posterior["s"] == pytest.approx(trace["s"].mean())
    trace.rename({"s": "scale"}, inplace=True)
    np.testing.assert_array_equal(trace["scale"], fit[1]["s"])
    assert pm.loo(trace).loo == pytest.approx(pm.loo(fit[1]).loo)
    trace.add_groups(extra=fit[1].posterior[["s"]])
    assert trace.extra["s"].shape == (2, 200) and "extra" not in fit[1].groups()
    with pytest.raises(ValueError, match="keeps its chains and draws"):
        trace.isel(draw=slice(5), inplace=True)
    assert pm.Trace({"mean": np.ones((1, 3))}).mean.shape == (3,)


def test_the_result_of_extending_is_the_fit_too(fit):
    model, trace = fit[0], fit[1].copy()
    idata = pm.sample_posterior_predictive(trace, model, extend_inferencedata=True)
    idata = pm.sample_posterior_predictive(idata, model, extend_inferencedata=True)
    for each in idata, pickle.loads(pickle.dumps(idata)):
        assert each["y"].shape == (400, 5)
        np.testing.assert_array_equal(each.posterior_predictive["y"][0], idata["y"][:200])
        assert az.summary(each).equals(az.summary(trace))
        assert az.loo(each).loo == pytest.approx(pm.loo(trace).loo)


def test_axes_of_predictions_have_both_numbers(fit):
    result = pm.sample_posterior_predictive(fit[1], fit[0], ["y"], random_seed=1)
    y = result.posterior_predictive.y
    np.testing.assert_allclose(y.mean("y_dim_2").values.ravel(), result["y"].mean(axis=1))
    np.testing.assert_array_equal(y.sel(y_dim_2=3).values.ravel(), result["y"][:, 3])
    assert y.dims[2] == "y_dim_0" and list(y.y_dim_2) == [0, 1, 2, 3, 4]
    assert az.extract(result, "posterior_predictive")["y"].sum("y_dim_2").shape == (400,)
    assert y.rename({"y_dim_2": "row"}).dims[2] == "row"
    with pytest.raises(ValueError, match="y_dim_3"):
        y.mean("y_dim_3")


def test_predictions_keep_their_predictors():
    with pm.Model(coords_mutable={"row": range(2)}) as model:
        x = pm.Data("x", [1.0, 2.0], dims="row")
        pm.Normal("y", pm.Normal("b") * x, observed=[1, 2], dims="row")
    trace = pm.Trace({"b": np.ones((1, 5))}, model=model)
    model.set_data("x", [3.0, 4.0, 5.0], coords={"row": range(3)})
    trace.extend(pm.sample_posterior_predictive(trace, predictions=True))
    assert trace.predictions_constant_data["x"].values.tolist() == [3, 4, 5]
    assert trace.constant_data["x"].values.tolist() == [1, 2]


def test_debug_names_the_impossible_term(capsys):
    with pm.Model() as model:
        theta = pm.Uniform("theta", -2, 1)
        pm.Bernoulli("y", theta, observed=[0, 1])
    model.debug()
    assert "'y' is -inf" in capsys.readouterr().out
    model.debug({"theta": 0.5})
    assert "No problems" in capsys.readouterr().out
    assert model.point_logps({"theta": 0.5}, 6)["y"] == pytest.approx(np.log(0.25))
    assert model.compile_logp(jacobian=False)({"theta": 0.5}) == pytest.approx(np.log(0.25 / 3))
    assert model.rvs_to_values[theta].name == "theta_interval__"


def test_later_keywords_of_variables():
    transforms = pm.distributions.transforms
    with pm.Model() as model:
        pm.HalfNormal("a", default_transform=None, initval="support_point")
        pm.Normal("b", transform=transforms.Interval(lower=1, upper=None))
        pm.Normal("c", shape=2, transform=transforms.univariate_ordered)
    point = {"a": 0.5, "b_interval__": 0.0, "c_ordered__": [0.0, 0.0]}
    exact = stats.halfnorm.logpdf(0.5) + stats.norm.logpdf([2, 0, 1]).sum()
    assert model.logp(point) == pytest.approx(exact)
    x, y = pm.Minibatch(np.ones((9, 2)), np.ones(9), batch_size=3)
    assert (x.ndim, y.ndim, y.batch_size) == (2, 1, 3)
