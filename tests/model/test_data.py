import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import stats

import ppl as pm


def regression(x, group, y):
    """Uses its data in every way that could keep an old length."""
    with pm.Model() as model:
        x, group = pm.Data("x", x, dims="row"), pm.Data("group", group, dims="row")
        effect = pm.Normal("effect", shape=2)
        by_shape = pm.Normal("by_shape", shape=x.shape[0])
        by_dims = pm.HalfNormal("by_dims", dims="row")
        by_bounds = pm.Uniform("by_bounds", x - 1, x + 2)
        centred = x - x.mean() + x.sum() / x.shape[0] + by_dims.mean()
        mu = pm.Deterministic("mu", effect[group] + centred + by_shape + by_bounds, dims="row")
        pm.Normal("y", mu, 1, observed=pm.Data("y_data", y), dims="row")
        pm.DensityDist("d", lambda v: -((v - mu) ** 2), observed=model.y_data)
        pm.Uniform("flat", -100, 100, observed=model.y_data)
        pm.Potential("penalty", -(mu**2).mean())
    return model


@pytest.mark.parametrize(("before", "after"), [(4, 6), (4, 2), (4, 1), (1, 3), (2, 2)])
def test_set_data_equals_building_the_model_on_the_new_data(before, after):
    rng = np.random.default_rng(0)

    def data(n):
        return rng.normal(size=n), rng.integers(2, size=n), rng.normal(size=n)

    model, new = regression(*data(before)), data(after)
    model.density(backend="autograd")
    pm.set_data(dict(zip(["x", "group", "y_data"], new, strict=True)), model)
    fresh = regression(*new)
    state = rng.normal(size=fresh.ndim)
    assert_allclose(model.logp_array(state), fresh.logp_array(state))
    assert_allclose(model.density(backend="autograd").logp(state), fresh.logp_array(state))
    assert_allclose(model.joint().expand(state)["mu"], fresh.joint().expand(state)["mu"])
    assert len(model.coords["row"]) == after
    prior = pm.sample_prior_predictive(3, model, ["y"], ignore_potentials="penalty")
    assert prior["y"].shape == (3, after)


def line():
    with pm.Model(coords={"row": list("abc")}) as model:
        x, y = pm.Data("x", [1, 2, 3], dims="row"), pm.Data("y_data", [1, 1, 1])
        pm.ConstantData("fixed", 1.0)
        pm.Poisson("y", pm.Flat("b") * x, observed=y)
    return model


def test_integer_data_may_become_fractional():
    model = line()
    gradient = model.dlogp()
    pm.set_data({"x": pd.Series([0.5, 1.5, 2.5], index=[2, 1, 0])}, model)
    assert_allclose(model.logp(b=1), stats.poisson.logpmf(1, [0.5, 1.5, 2.5]).sum())
    assert_allclose(gradient(b=1), [3 - 4.5])
    assert model.coords["row"] == ("a", "b", "c")


def test_set_value_is_noticed_too():
    model = line()
    model.logp(b=1)
    model.y_data.set_value([0, 0, 0])
    assert_allclose(model.logp(b=1), -6)


@pytest.mark.parametrize(
    ("new", "message"),
    [
        ({"x": [1, 2]}, "'y'.*matching lengths"),
        ({"x": [1]}, "'y'.*matching lengths"),
        ({"y_data": [1]}, "'y'.*matching lengths"),
        ({"y_data": [1, 1.5, 1]}, r"'y'.*1\.5 at index 1"),
        ({"y_data": [1, -1, 1]}, "'y'.*-1 at index 1"),
        ({"y_data": [1, None, 1]}, "'y'.*gaps"),
        ({"x": [1, None, 1]}, "'y'.*mu is nan at index 1"),
    ],
)
def test_unusable_data_are_refused_when_they_are_used(new, message):
    model = line()
    pm.set_data(new, model)
    with pytest.raises(ValueError, match=message):
        model.joint().start_states([{"b": 1}])


@pytest.mark.parametrize(
    ("bad", "message"),
    [
        ({"nope": 1}, "'nope' is not a pm.Data"),
        ({"b": 1}, "'b' is not a pm.Data"),
        ({"fixed": 2}, "'fixed' is constant"),
        ({"y_data": [[1]]}, "'y_data'.*axes"),
        ({"y_data": ["a"]}, "'y_data'.*numbers"),
    ],
)
def test_a_refused_set_data_changes_nothing(bad, message):
    model = line()
    with pytest.raises((ValueError, TypeError), match=message):
        pm.set_data({"x": [5, 6]} | bad, model)
    assert model.x.get_value().tolist() == [1, 2, 3] and len(model.coords["row"]) == 3


def test_new_labels():
    model = line()
    with pytest.raises(ValueError, match=r"'x'.*'row' has length 1"):
        pm.set_data({"x": [5, 6]}, model, coords={"row": ["p"]})
    pm.set_data({"x": [5, 6]}, model, coords={"row": ["p", "q"]})
    assert model.coords["row"] == ("p", "q")
    with model:
        pm.Data("s", pd.Series([1, 2], index=["u", "v"]), dims="i", export_index_as_coords=True)
    assert model.coords["i"] == ("u", "v")


def test_gaps_move_with_the_data():
    with pm.Model() as model:
        pm.Exponential("y", 2, observed=pm.Data("held", [1, None]))
    pm.set_data({"held": [None, 3, None]}, model)
    assert_allclose(model.logp_nojac(y_missing=[1, 2]), 3 * np.log(2) - 12)


def test_variables_declared_after_a_resize_see_the_new_length():
    with pm.Model() as model:
        x = pm.Data("x", [1.0, 2.0])
        mu = pm.Deterministic("mu", pm.Flat("b") * x)
        pm.set_data({"x": [1.0, 2.0, 3.0]})
        pm.Normal("free", mu)
        pm.Normal("y", mu, observed=[1, 2, 3])
    assert_allclose(model.logp(b=1, free=[1, 2, 3]), 6 * stats.norm.logpdf(0))


@pytest.mark.parametrize(
    "function",
    [
        lambda x: x.astype(int),
        lambda x: np.round(x),
        lambda x: np.round(x, -1),
        lambda x: x @ np.array([1, 2, 3]),
        np.prod,
        np.cumprod,
        np.min,
        lambda x: np.sum(x[0]),
    ],
)
def test_functions_of_whole_numbers_follow_them_to_fractions(function):
    whole, fractions = np.array([1, 2, 13]), np.array([1.4, 2.6, 17.5])
    with pm.Model() as model:
        value = function(pm.Data("x", whole))
        pm.Normal("y", pm.Flat("b") * value, observed=np.zeros(value.shape))
    for data in (whole, fractions):
        pm.set_data({"x": data}, model)
        expected = stats.norm.logpdf(2 * function(data)).sum()
        assert_allclose(model.density().logp(np.array([2.0])), expected)
        assert model.fn(value)().dtype == function(data).dtype


def test_parameters_follow_data_to_another_dtype():
    with pm.Model() as model:
        flag = pm.Data("flag", [True, False])
        pm.Normal("y", flag, 1, observed=[1, 2])
        pm.Potential("term", pm.Normal.dist(flag, 1).logp([1, 2]))
        pm.Binomial("k", pm.Data("n", [3, 4]), 0.5, observed=[1, 2])
        pm.set_data({"flag": [1.5, 3.5], "n": [2.5, 4]})
    terms = model.check_test_point(round_vals=9)
    assert_allclose(terms[["y", "term"]], stats.norm.logpdf([0.5, 1.5]).sum())
    assert_allclose(terms["k"], np.log(2.5 * 0.5**2.5 * 6 * 0.5**4))


def test_rows_of_probabilities_in_a_potential_follow_the_data():
    p = np.array([[0.2, 0.8], [0.6, 0.4], [0.1, 0.9]])
    with pm.Model() as model:
        pm.Potential("term", pm.Categorical.dist(pm.Data("p", p[:1])).logp(1))
        pm.set_data({"p": p})
    assert_allclose(model.logp(), np.log(p[:, 1]).sum())


def test_black_box_follows_the_length_of_its_input():
    wave = pm.as_op(np.sin, gradient=lambda g, x: g * np.cos(x))
    new = np.array([0.5, 2.0])
    with pm.Model() as model:
        mu = wave(pm.Flat("b") * pm.Data("x", np.ones(5)))
        pm.Normal("y", mu, 1e-3, observed=pm.Data("held", np.zeros(5)))
        pm.set_data({"x": new, "held": np.zeros(2)})
        assert_allclose(pm.sample_posterior_predictive([{"b": 1}])["y"], [np.sin(new)], atol=0.01)
    assert_allclose(model.dlogp()(b=1), -1e6 * np.sum(np.sin(new) * np.cos(new) * new))


@pytest.mark.parametrize(
    "declare",
    [
        lambda eta: pm.Normal("y", eta, 1, observed=[0, 1]),
        lambda eta: pm.OrderedLogistic("y", eta, [0, 1], observed=[0, 1]),
        lambda eta: pm.Bernoulli("y", logit_p=eta, observed=[0, 1]),
        lambda eta: pm.Censored("y", pm.Normal.dist(eta), lower=0, observed=[0, 1]),
    ],
)
def test_gap_in_a_new_predictor_is_refused(declare):
    with pm.Model():
        declare(pm.Normal("b") * pm.Data("x", [1.0, 2.0]))
        pm.set_data({"x": [1.0, np.nan]})
        with pytest.raises(ValueError, match=r"'y'.*NaN.*missing values"):
            pm.sample_posterior_predictive([{"b": 1.0}])
