import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats

import ppl as pm

X = np.array([1.0, 2.0, 3.0, 4.0])


@pytest.fixture
def fit():
    """A line with almost no noise, and a trace in which each draw has its own slope."""
    with pm.Model() as model:
        slope, s = pm.Normal("slope", 0, 10), pm.HalfNormal("s", 1e-6)
        mu = pm.Deterministic("mu", slope * pm.Data("x", X, dims="row"), dims="row")
        pm.Normal("y", mu, s, observed=2 * X, dims="row")
    states = np.stack([np.arange(100.0), np.full(100, -20.0)], axis=-1).reshape(2, 50, 2)
    return model, pm.Trace(model.joint().expand(states), model=model)


def test_prior_draws_follow_their_parents():
    with pm.Model():
        centre = pm.Normal("centre", 0, 100)
        groups = pm.Normal("groups", centre, 0.01, shape=5)
        pm.Poisson("k", pm.Gamma("rate", 3, 2), observed=np.zeros(2))
        pm.Normal("y", groups, 0.01, observed=[[0, 0, None, 0, 0]] * 2)
        prior, many = (
            pm.sample_prior_predictive(5, random_seed=1),
            pm.sample_prior_predictive(4000, random_seed=1),
        )
    assert prior["y"].shape == (5, 2, 5) and np.unique(prior["y"]).size == 50
    assert_allclose(prior["y"] - prior["centre"][:, None, None], 0, atol=0.1)
    assert_array_equal(prior["y_missing"], prior["y"][:, :, 2])
    assert_allclose(prior["rate_log__"], np.log(prior["rate"]))
    assert many["k"].dtype == np.int64
    assert_allclose(np.mean(many["k"] == 0), stats.nbinom.pmf(0, 3, 2 / 3), atol=0.025)
    assert prior.prior["groups"].shape == (1, 5, 5)
    assert list(prior.prior_predictive) == ["k", "y"]


def test_ordered_prior_is_the_distribution_given_the_order():
    with pm.Model():
        pm.Normal("same", 0, 1, shape=2, transform=pm.transforms.ordered)
        pm.Normal("apart", [1, 0], 1, transform=pm.transforms.ordered)
        prior = pm.sample_prior_predictive(4000, random_seed=1)
    assert_allclose(prior["same"].mean(axis=0), np.array([-1, 1]) / np.sqrt(np.pi), atol=0.05)
    gap = stats.truncnorm(np.sqrt(0.5), np.inf, loc=-1, scale=np.sqrt(2))
    assert_allclose(np.diff(prior["apart"]).mean(), gap.mean(), atol=0.05)


def test_improper_prior_is_named_and_drawn_only_if_needed():
    with pm.Model():
        pm.Flat("anything")
        pm.Normal("x")
        assert list(pm.sample_prior_predictive(2, var_names=["x"])) == ["x"]
        with pytest.raises(ValueError, match="'anything'"):
            pm.sample_prior_predictive(2)


def test_random_conditions_on_a_point(fit):
    model, _ = fit
    assert_allclose(model.y.random({"slope": 3}, size=(2, 3)), np.tile(3 * X, (2, 3, 1)), atol=1e-4)
    assert_allclose(model.y.random({"mu": -X}), -X, atol=1e-4)


@pytest.mark.parametrize(
    ("options", "slopes"),
    [
        ({}, np.arange(100)),
        ({"samples": 7}, np.arange(7)),
        ({"samples": 103}, np.arange(103) % 100),
        ({"samples": 7, "size": 2}, np.arange(7).repeat(2).reshape(7, 2)),
        ({"keep_size": True}, np.arange(100).reshape(2, 50)),
    ],
)
def test_each_data_set_comes_from_its_own_draw(fit, options, slopes):
    model, trace = fit
    y = pm.sample_posterior_predictive(trace, model=model, **options)["y"]
    assert y.shape == (*slopes.shape, 4)
    assert_allclose(y, slopes[..., None] * X, atol=1e-6)


def test_seed_decides_the_draws(fit):
    a, b, c = (pm.sample_posterior_predictive(fit[1], random_seed=s)["y"] for s in (1, 1, 2))
    assert (a == b).all() and (a != c).any()


def test_any_holder_of_draws_will_do(fit):
    model, trace = fit
    expected = trace["mu"]
    with model:
        for holder in (pm.to_inference_data(trace), trace.posterior, list(trace.points())):
            assert_allclose(pm.fast_sample_posterior_predictive(holder)["y"], expected, atol=1e-6)
        point = {"slope": 2, "s_log__": -20}
        assert_allclose(pm.sample_posterior_predictive([point], 3)["y"], [2 * X] * 3)


@pytest.mark.parametrize("rows", [1, 4, 6])
def test_prediction_follows_new_data(fit, rows):
    model, trace = fit
    x = -np.arange(1.0, rows + 1)
    with model:
        pm.set_data({"x": x})
        result = pm.sample_posterior_predictive(trace, var_names=["y", "mu", "slope"])
    assert_allclose(result["y"], trace["slope"][:, None] * x, atol=1e-6)
    assert_array_equal(result["mu"], trace["slope"][:, None] * x)
    assert_array_equal(result["slope"], trace["slope"])
    assert result.posterior_predictive["y"].sizes == {"chain": 2, "draw": 50, "row": rows}
    assert result.observed_data["y"].shape == (4,)


def test_variables_added_after_sampling(fit):
    model, trace = fit
    with model:
        pm.Deterministic("later", pm.Normal("new", model.slope, 1e-9) + model.y[0])
        later = pm.sample_posterior_predictive(trace, var_names=["later"])["later"]
    assert_allclose(later, 2 * trace["slope"], atol=1e-6)


def test_extending_a_trace(fit):
    _, trace = fit
    pm.sample_posterior_predictive(trace, extend_inferencedata=True)
    assert trace.posterior_predictive["y"].shape == (2, 50, 4)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"var_names": ["nope"]}, "'nope'"),
        ({"samples": 0}, "samples"),
        ({"samples": 5, "keep_size": True}, "keep_size"),
        ({"samples": 10**12}, "limit"),
        ({"trace": [{"other": 1.0}]}, "none of the model's variables"),
        ({"trace": [{"slope": [1.0, 2.0]}]}, "'slope' has shape"),
        ({"trace": {"slope": 1.0}}, "list of points"),
    ],
)
def test_bad_arguments(fit, options, message):
    model, trace = fit
    with pytest.raises((ValueError, TypeError), match=message):
        pm.sample_posterior_predictive(**({"trace": trace, "model": model} | options))


def test_weighted_prediction_mixes_models_by_weight():
    traces = []
    for name, level in (("y", 0.0), ("z", 100.0)):
        with pm.Model() as model:
            pm.Normal(name, pm.Flat("mu"), observed=[0, 0])
        traces.append(pm.Trace({"mu": np.full((1, 5), level)}, model=model))
    y = pm.sample_posterior_predictive_w(traces, 4000, weights=[1, 3], random_seed=1)["y"]
    assert y.shape == (4000, 2)
    assert_allclose((y[:2000] > 50).mean(), 0.75, atol=0.03)
    assert pm.sample_posterior_predictive_w(traces, weights=[0, 1])["y"].min() > 50
    with pytest.raises(ValueError, match="one weight for each"):
        pm.sample_posterior_predictive_w(traces, weights=[1])


def test_an_observed_predictor_is_simulated_unless_it_is_kept(caplog):
    points = [{"b": 2.0, "x_missing": [5.0]}, {"b": 3.0, "x_missing": [7.0]}]
    with pm.Model():
        x = pm.Exponential("x", 1, observed=[1, np.nan, 3])
        pm.Normal("y", pm.Normal("b") * x, 1e-9, observed=[2, 9, 6])
        kept = pm.sample_posterior_predictive(points, keep_observed="x")
        assert list(kept) == ["y"] and not caplog.text
        np.testing.assert_allclose(kept["y"], [[2, 10, 6], [3, 21, 9]])

        drawn = pm.sample_posterior_predictive(points, random_seed=1)
        np.testing.assert_allclose(drawn["y"], [[2], [3]] * drawn["x"], atol=1e-7)
        assert "keep_observed=['x']" in caplog.text
        with pytest.raises(ValueError, match="'x' has gaps"):
            pm.sample_posterior_predictive([{"b": 2.0}], keep_observed=[x])
        with pytest.raises(ValueError, match="not 'b'"):
            pm.sample_posterior_predictive(points, keep_observed=["b"])


@pytest.mark.parametrize("new", [None, [1.0] * 6, [1.0] * 5 + [np.nan]])
def test_prior_draws_after_set_data_has_moved_the_gaps(new):
    with pm.Model():
        rate, data = pm.Data("rate", X), [1.0, np.nan, 2.0, np.nan]
        pm.Exponential("y", rate, observed=data if new is None else pm.Data("data", data))
        pm.set_data({"rate": np.full(6, 5.0)} | ({"data": new} if new else {}))
        prior = pm.sample_prior_predictive(2000, random_seed=1)
        assert_allclose(prior["y"].mean(axis=0), np.full(6, 0.2), rtol=0.1)
        if new and np.isnan(new).any():
            assert_array_equal(prior["y_missing"], prior["y"][:, 5:])
        else:
            assert list(prior) == ["y"]
            with pytest.raises(ValueError, match="'y' has no gaps for 'y_missing' to fill"):
                pm.sample_prior_predictive(var_names=["y_missing"])
