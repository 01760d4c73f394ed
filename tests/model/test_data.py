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
    assert pm.sample_prior_predictive(3, model, ["y"])["y"].shape == (3, after)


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
