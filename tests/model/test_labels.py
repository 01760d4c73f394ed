"""Labelled data are matched by label on their way into a model."""

import pickle
from decimal import Decimal

import numpy as np
import pandas as pd
import polars as pl
import pytest
import xarray as xr
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats

import ppl as pm

CITIES = ["Oslo", "Bern", "Rome"]
COORDS = {"city": CITIES}
OTHER_ORDER = ["Rome", "Oslo", "Bern"]
RAIN = pd.Series([1.0, 2.0, 4.0], CITIES)
HEAT = pd.Series([0.5, -1.0, 3.0], CITIES)
LEVEL = np.array([0.3, 1.1, 2.9])
DAYS = pd.date_range("2031-03-01", periods=6)


def shuffled(series):
    return series[OTHER_ORDER]


def normal(value, mean, scale=1.0):
    return stats.norm.logpdf(value, mean, scale).sum()


@pytest.mark.parametrize("in_container", [False, True])
@pytest.mark.parametrize(
    "data",
    [
        shuffled(RAIN),
        shuffled(RAIN).astype("Int64"),
        shuffled(RAIN).map(Decimal),
        shuffled(RAIN).set_axis(pd.CategoricalIndex(OTHER_ORDER)),
        shuffled(RAIN).rename(str.upper),
        xr.DataArray(shuffled(RAIN).to_numpy(), {"city": OTHER_ORDER}),
    ],
)
def test_observations_go_to_their_labels(data, in_container):
    with pm.Model(coords=COORDS) as model:
        data = pm.Data("data", data, dims="city") if in_container else data
        pm.Normal("y", pm.Flat("level", dims="city"), 1, observed=data, dims="city")
    assert_allclose(model.logp(level=LEVEL), normal(RAIN, LEVEL))


@pytest.mark.parametrize(
    "labels, given",
    [
        ([2, 0, 1], pd.Series([5, 2, 2, 0, 1, 1, 1][1:]).rename("g").value_counts()),
        (np.arange(3), pd.Series([2, 2, 0, 1, 1, 1], name="g").value_counts()),
        (DAYS[:3].date, pd.Series([3, 1, 2], DAYS[[2, 0, 1]])),
        ([("a", 1), ("b", 1)], pd.Series({("b", 1): 7, ("a", 1): 8})),
    ],
)
def test_kinds_of_label(labels, given):
    with pm.Model(coords={"k": labels}):
        held = pm.Data("x", given, dims="k").get_value()
    keys = DAYS[:3] if isinstance(given.index, pd.DatetimeIndex) else labels
    assert_array_equal(held, [given[key] for key in keys])


@pytest.mark.parametrize("dims", [None, "city"])
@pytest.mark.parametrize(
    "mean",
    [
        lambda level: level + 2 * shuffled(HEAT),
        lambda level: pm.Deterministic("d", 2 * pm.math.constant(shuffled(HEAT))) + level,
        lambda level: pm.Deterministic("d", shuffled(HEAT) + level, dims="city") + HEAT,
        lambda level: (level[:, None] + shuffled(HEAT).to_frame()).sum(axis=1) + HEAT,
        lambda level: pm.math.constant(HEAT) + shuffled(HEAT) + level,
    ],
)
def test_series_in_expressions_follow_the_dimension(mean, dims):
    with pm.Model(coords=COORDS) as model:
        level = pm.Flat("level", dims="city")
        pm.Normal("y", mean(level), shuffled(RAIN), observed=RAIN.sort_index(), dims=dims)
    assert_allclose(model.logp(level=LEVEL), normal(RAIN, LEVEL + 2 * HEAT, RAIN))


@pytest.mark.parametrize("index", [CITIES, [7, 3, 5]])
def test_series_in_one_likelihood_are_paired_by_label(index):
    table = pd.DataFrame({"x": HEAT, "y": RAIN, "group": [1, 1, 0]}).set_axis(index)
    other = table.sort_values("x")
    with pm.Model() as model:
        a, b = pm.Flat("a", shape=2), pm.Flat("b")
        y = pm.Normal("y", a[other.group] + b * other.x, 1, observed=table.y)
    assert_allclose(model.logp(a=[1, 2], b=3), normal(RAIN, [2, 2, 1] + 3 * HEAT))
    assert_array_equal(y.observations.eval(), RAIN)


def test_parameters_follow_the_dimension():
    cov = pd.DataFrame([[2, 0.5, 0], [0.5, 1, 0.2], [0, 0.2, 3]], CITIES, CITIES)
    with pm.Model(coords=COORDS | {"year": [1990, 1991, 1992]}) as model:
        pm.MvNormal("m", shuffled(HEAT), cov.loc[OTHER_ORDER, OTHER_ORDER], dims="city")
        pm.Gamma("g", mu=shuffled(RAIN), sigma=RAIN.sort_index() / 2, dims="city")
        pm.Truncated("t", pm.Normal.dist(shuffled(HEAT), 1), lower=0, dims="city")
        pm.Normal("rows", shuffled(HEAT), 1, dims=("city", "year"))
        model.Var("v", pm.Normal.dist(shuffled(HEAT), 1), dims="city")
    point = dict.fromkeys("mgtv", LEVEL) | {"rows": np.diag(LEVEL)}
    assert_allclose(model.m.logp(point), stats.multivariate_normal.logpdf(LEVEL, HEAT, cov))
    assert_allclose(model.g.logp(point), stats.gamma.logpdf(LEVEL, 4, scale=RAIN / 4).sum())
    assert_allclose(model.t.logp(point), stats.truncnorm.logpdf(LEVEL, -HEAT, np.inf, HEAT).sum())
    assert_allclose(model.rows.logp(point), normal(np.diag(LEVEL), HEAT.to_numpy()[:, None]))
    assert_allclose(model.v.logp(point), normal(LEVEL, HEAT))


def test_columns_of_a_design_go_to_their_coefficients():
    design = pd.DataFrame(np.arange(12.0).reshape(4, 3), columns=CITIES)
    with pm.Model(coords=COORDS) as model:
        b = pm.Flat("b", dims="city")
        pm.Normal("y", pm.math.dot(design[OTHER_ORDER], b), 1, observed=[1, 2, 3, 4])
    assert_allclose(model.logp(b=LEVEL), normal([1, 2, 3, 4], design @ LEVEL))


def test_a_closure_is_matched_to_the_observations():
    with pm.Model(coords=COORDS) as model:
        mean = pm.Flat("b") * shuffled(HEAT)
        pm.DensityDist("y", pm.Normal.dist(mean, 1).logp, observed=shuffled(RAIN), dims="city")
    assert_allclose(model.logp(b=2), normal(RAIN, 2 * HEAT))


@pytest.mark.parametrize("wrap", [lambda table: table, xr.DataArray])
def test_a_transposed_table_is_turned(wrap):
    table = pd.DataFrame(np.arange(9).reshape(3, 3), CITIES, ["a", "b", "c"])
    with pm.Model(coords=COORDS | {"kind": ["a", "b", "c"]}):
        given = wrap(table.T.loc[["c", "a", "b"], OTHER_ORDER])
        y = pm.Poisson("y", 3, observed=given, dims=("city", "kind"))
        assert_array_equal(pm.Data("x", given, dims=("city", "kind")).get_value(), table)
    assert_array_equal(y.observations.eval(), table)


def test_starts_and_points_are_read_by_label():
    with pm.Model(coords=COORDS) as model:
        x = pm.HalfNormal("x", 1, dims="city", initval=shuffled(RAIN))
        y = pm.Normal("y", x, 1e-9, dims="city")
    assert_allclose(x.eval(), RAIN)
    assert_allclose(model.fn(x)({"x": shuffled(RAIN) + 1}), RAIN + 1)
    assert_allclose(model.fn(x)({"x_log__": shuffled(HEAT)}), np.exp(HEAT))
    assert_allclose(y.random({"x": shuffled(RAIN)}), RAIN, atol=1e-6)


@pytest.mark.parametrize("labels", [["Oslo", "Bern", "Roma"], ["Bern", "Oslo", "Oslo"]])
def test_labels_that_match_in_part_are_refused(labels):
    with pm.Model(coords=COORDS) as model:
        with pytest.raises(ValueError, match=r"'y'.*'city'.*lacks 'Rome'"):
            pm.Normal("y", observed=RAIN.set_axis(labels), dims="city")
        with pytest.raises(ValueError, match=r"'x'.*'city'"):
            pm.Data("x", RAIN.set_axis(labels), dims="city")
        with pytest.raises(ValueError, match=r"'z'.*'Roma'"):
            pm.Normal("z", RAIN.rename({"Rome": "Roma"}), dims="city")
    assert not model.named_vars


def test_repeated_labels_match_only_in_the_same_order():
    with pm.Model(coords={"visit": ["a", "b", "a"]}):
        held = pm.Data("x", RAIN.set_axis(["a", "b", "a"]), dims="visit").get_value()
        with pytest.raises(ValueError, match=r"'y'.*'visit'.*repeated: 'a'"):
            pm.Normal("y", observed=RAIN.set_axis(["a", "a", "b"]), dims="visit")
    assert_array_equal(held, RAIN)


def test_a_plain_array_beside_reordered_data_is_refused():
    """It may come from the same table, or be in the order of the dimension."""
    heat = shuffled(HEAT).to_numpy()
    with pm.Model(coords=COORDS):
        b = pm.Flat("b")
        for mean in (
            heat,
            b * heat,
            pm.Deterministic("d", b * heat),
            (b * shuffled(HEAT)).cumsum(),
        ):
            with pytest.raises(ValueError, match=r"'y'.*'city'.*without labels"):
                pm.Normal("y", mean, 1, observed=shuffled(RAIN), dims="city")
        with pytest.raises(ValueError, match=r"'y'.*'city'.*without labels"):
            pm.Normal("y", pm.Data("x", shuffled(HEAT), dims="city"), 1, observed=heat)
        with pytest.raises(ValueError, match=r"'X'.*'city'.*dims"):
            pm.Normal("y", pm.Data("X", shuffled(HEAT)), 1, dims="city")


@pytest.mark.parametrize("coords", [{}, {"row": range(3)}, {"row": np.arange(3)}, {"row": CITIES}])
@pytest.mark.parametrize("index", [[0, 1, 2], [2, 0, 1], [1, 2, 9]])
def test_row_numbers_are_no_labels(coords, index):
    table = pd.DataFrame({"x": HEAT, "y": RAIN}).set_axis(index)
    with pm.Model(coords=coords) as model:
        mean = pm.Flat("b") * pm.Data("x", table.x, dims="row") + LEVEL
        pm.Normal("y", mean, 1, observed=table.y, dims="row")
    assert_allclose(model.logp(b=2), normal(RAIN, 2 * HEAT + LEVEL))


def test_lags_and_lookups_are_read_by_position():
    price = pd.Series([1.0, 3, 2, 5, 4, 7], DAYS)
    scale = RAIN[["Oslo", "Oslo", "Rome", "Bern", "Rome"]]
    with pm.Model(coords={"day": DAYS[1:]}) as model:
        pm.Normal("y", pm.Flat("b") * price[:-1], scale, observed=price[1:], dims="day")
    values = price.to_numpy()
    assert_allclose(model.logp(b=2), normal(values[1:], 2 * values[:-1], scale.to_numpy()))


@pytest.mark.parametrize("dims", [None, ("row", "city")])
@pytest.mark.parametrize("frame", [pd.DataFrame, pl.DataFrame])
def test_set_data_matches_columns(frame, dims):
    columns = {"Oslo": [1, 2], "Bern": [3, 4], "Rome": [5, 6]}
    with pm.Model(coords=COORDS):
        x = pm.Data("x", frame(columns), dims=dims)
        pm.set_data({"x": np.zeros((5, 3))})
        pm.set_data({"x": frame({city: columns[city][:1] for city in OTHER_ORDER})})
        assert_array_equal(x.get_value(), [[1, 3, 5]])
        x.set_value(frame({city: columns[city][1:] for city in OTHER_ORDER}))
        with pytest.raises(ValueError, match=r"'x'.*'Roma'"):
            pm.set_data({"x": frame({"Oslo": [0], "Bern": [0], "Roma": [0]})})
    assert_array_equal(x.get_value(), [[2, 4, 6]])


@pytest.mark.parametrize("dims", [None, "row", "city"])
def test_set_data_pairs_series_by_label(dims):
    with pm.Model(coords=COORDS) as model:
        x, y = pm.Data("x", 0 * HEAT, dims=dims), pm.Data("data", 0 * RAIN, dims=dims)
        pm.Normal("y", pm.Flat("b") * x, 1, observed=y, dims=dims)
        pm.set_data({"x": shuffled(HEAT), "data": RAIN.sort_index()})
    assert_allclose(model.logp(b=2), normal(RAIN, 2 * HEAT))
    assert_allclose(pickle.loads(pickle.dumps(model)).logp(b=2), normal(RAIN, 2 * HEAT))


def test_new_rows_keep_their_order_unless_the_model_has_its_own():
    with pm.Model() as model:
        x = pm.Data("x", HEAT)
        pm.Normal("y", pm.Flat("b") * x, 1, observed=RAIN)
        pm.set_data({"x": shuffled(HEAT)})
        assert_array_equal(x.get_value(), shuffled(HEAT))
        with pytest.raises(ValueError, match=r"'y'.*'x'.*labels differ"):
            model.logp(b=2)
    with pm.Model():
        x = pm.Data("x", HEAT)
        pm.Normal("y", pm.Flat("b", shape=3) * x, 1)
        pm.set_data({"x": shuffled(RAIN)})
        assert_array_equal(x.get_value(), RAIN)


@pytest.mark.parametrize("window", [slice(1, 4), slice(3, 6), slice(2, 6)])
def test_a_moved_window_brings_its_dates(window):
    price = pd.Series(np.arange(6.0), DAYS)
    with pm.Model(coords={"day": DAYS[:3]}) as model:
        x, y = pm.Data("x", price[:3], dims="day"), pm.Data("data", price[:3], dims="day")
        pm.Normal("y", pm.Flat("b") * x, 1, observed=y, dims="day")
        pm.set_data({"x": price[window]})
        assert list(model.coords["day"]) == list(DAYS[window])
        with pytest.raises(ValueError, match="'y'"):
            model.logp(b=2)
        pm.set_data({"data": price[window][::-1]})
    assert_allclose(model.logp(b=2), normal(price[window], 2 * price[window]))


def test_new_coords_reorder_or_rename():
    with pm.Model(coords=COORDS) as model:
        data = pm.Data("data", RAIN, dims="city")
        pm.Normal("y", pm.Flat("level", dims="city"), 1, observed=data, dims="city")
        pm.set_data({}, coords={"city": OTHER_ORDER})
        assert_array_equal(data.get_value(), shuffled(RAIN))
        pm.set_data({}, coords={"city": ["A", "B", "C"]})
        assert_allclose(model.logp(level=LEVEL), normal(shuffled(RAIN), LEVEL))
    with pm.Model(coords=COORDS) as model:
        pm.Normal("level", HEAT, dims="city")
        pm.set_data({}, coords={"city": OTHER_ORDER})
        with pytest.raises(ValueError, match=r"'level'.*'city'"):
            pm.sample_prior_predictive(1)


def test_set_data_refuses_a_plain_array_beside_reordered_data():
    with pm.Model(coords=COORDS):
        x = pm.Data("x", HEAT, dims="city")
        pm.Data("z", RAIN, dims="city")
        with pytest.raises(ValueError, match=r"'x'.*'city'.*'z'"):
            pm.set_data({"x": shuffled(RAIN), "z": LEVEL})
    assert_array_equal(x.get_value(), HEAT)


def test_a_point_with_both_names():
    with pm.Model() as model:
        pm.Exponential("rate", 1)
    point = model.array_to_dict([0.5])
    assert_allclose(model.logp_nojac(point), -np.exp(0.5))
    assert_allclose(model.logp_nojac(point | {"rate": 4}), -4)
    assert_allclose(model.logp_nojac(model.test_point, rate=4), -4)
    with pytest.raises(ValueError, match=r"'rate'.*'rate_log__'"):
        model.logp(point | {"rate_log__": 2.0})


@pytest.mark.parametrize("read", [pm.math.constant, lambda value: pm.Data("x", value)])
def test_masks_inside_lists_are_gaps(read):
    with pm.Model():
        value = read([[np.ma.masked_equal([1, 9], 9)], [[Decimal(2), pd.NA]]]).eval()
    assert_array_equal(value, [[[1, np.nan]], [[2, np.nan]]])


def test_a_data_array_on_the_left_keeps_its_labels():
    heat = xr.DataArray(shuffled(HEAT).to_numpy(), {"city": OTHER_ORDER})
    with pm.Model(coords=COORDS) as model:
        pm.Normal("y", heat * pm.Flat("level", dims="city") + 1, 1, observed=RAIN, dims="city")
    assert_allclose(model.logp(level=LEVEL), normal(RAIN, HEAT * LEVEL + 1))


def test_matrices_that_have_no_order_do_not_stop_the_matching():
    rows = pd.DataFrame(np.arange(9).reshape(3, 3), columns=CITIES)
    square = rows.set_axis(CITIES)
    with pm.Model(coords=COORDS | {"to": OTHER_ORDER}):
        mean = pm.Flat("mean", dims="city")
        spread = pm.Exponential.dist(1)
        chol = pm.LKJCholeskyCov("L", n=3, eta=2, sd_dist=spread, compute_corr=True)[0]
        for name, matrix in ({"chol": chol} | {"cov": np.eye(3)}).items():
            y = pm.MvNormal(name, mean, **{name: matrix}, observed=rows[OTHER_ORDER])
            assert_array_equal(y.observations.eval(), rows)
        moves = pm.Poisson("moves", 2, observed=square, dims=("city", "to"))
    assert_array_equal(moves.observations.eval(), square[OTHER_ORDER])


def test_an_expression_used_again_follows_its_new_company():
    with pm.Model(coords=COORDS) as model:
        mean = pm.Flat("b") * shuffled(HEAT)
        pm.Normal("first", mean, 1, observed=shuffled(RAIN))
        pm.Normal("second", mean + 1, 1, observed=RAIN, dims="city")
        pm.Normal("third", mean + 2, 1, observed=RAIN.sort_index())
    assert_allclose(model.logp(b=2), sum(normal(RAIN, 2 * HEAT + k) for k in range(3)))


def test_observations_that_stay_may_be_renamed_but_not_left_behind():
    with pm.Model(coords=COORDS) as model:
        x = pm.Data("x", HEAT, dims="city")
        pm.Normal("y", pm.Flat("b") * x, 1, observed=RAIN, dims="city")
        pm.set_data({"x": HEAT.set_axis(["Riga", "Kyiv", "Graz"])})
        assert model.coords["city"] == ("Riga", "Kyiv", "Graz")
        with pytest.raises(ValueError, match=r"'y'.*'city'"):
            model.logp(b=2)
        pm.set_data({"x": HEAT})
        pm.set_data({}, coords={"city": ["Oslo", "Bern", "Roma"]})
    assert_allclose(model.logp(b=2), normal(RAIN, 2 * HEAT))


@pytest.mark.parametrize("index", [CITIES, [7, 3, 5]])
def test_predictors_and_observations_may_be_replaced_in_turn(index):
    heat, rain = HEAT.set_axis(index), RAIN.set_axis(index)
    with pm.Model() as model:
        x, y = pm.Data("x", 0 * heat), pm.Data("data", 0 * rain)
        pm.Normal("y", pm.Flat("b") * x, 1, observed=y)
        pm.set_data({"x": heat.sort_values()})
        pm.set_data({"data": rain[::-1]})
    assert_allclose(model.logp(b=2), normal(RAIN, 2 * HEAT))


def test_two_likelihoods_on_a_dimension_without_labels():
    with pm.Model(coords={"row": range(3)}) as model:
        level = pm.Flat("level", dims="row")
        pm.Normal("y", level, 1, observed=RAIN, dims="row")
        pm.Normal("z", level, 1, observed=shuffled(HEAT), dims="row")
        assert_array_equal(pm.Data("x", shuffled(HEAT), dims="row").get_value(), HEAT)
    assert_allclose(model.logp(level=LEVEL), normal(RAIN, LEVEL) + normal(HEAT, LEVEL))


@pytest.mark.parametrize("seed", range(45))
def test_the_order_in_which_labelled_data_come_does_not_matter(seed):
    rng = np.random.default_rng(seed)
    index = [pd.Index(list("abcde")), DAYS[:5], pd.Index([9, 4, 7, 1, 3])][seed % 3]
    coords, dims = [({"row": index}, "row"), ({}, "row")][rng.integers(2)]
    old, new = (pd.DataFrame(rng.uniform(1, 2, (5, 4)), index, list("xzsy")) for _ in range(2))
    old["g"], new["g"] = rng.integers(2, size=(2, 5))
    held = [name for name in rng.permutation(list("xsyg")).tolist() if rng.random() < 0.6]

    def mixed(table, name):
        return table[name].iloc[rng.permutation(5)]

    with pm.Model(coords=coords) as model:
        data = {name: pm.Data(f"{name}_data", mixed(old, name), dims=dims) for name in held}
        data = {name: mixed(old, name) for name in old} | data
        a, b = pm.Flat("a", shape=2), pm.Flat("b")
        mean = a[data["g"]] + b * data["x"]
        mean = pm.Deterministic("mean", mean, dims=dims) if rng.integers(2) else mean
        pm.Normal("y", mean + b**2 * data["z"], data["s"], observed=data["y"], dims=dims)
        for table in (old, old.assign(**{name: new[name] for name in held})):
            if table is not old:
                pm.set_data({f"{name}_data": mixed(table, name) for name in held})
            exact = np.array([0.5, -1])[table.g] + 2 * table.x + 4 * table.z
            assert_allclose(model.logp(a=[0.5, -1], b=2), normal(table.y, exact, table.s))


@pytest.mark.parametrize(
    "declare",
    [
        lambda x, y: pm.Normal("y", pm.Flat("b") * x, observed=y),
        lambda x, y: pm.Normal("y", pm.Flat("b") * pm.Data("x", x), observed=y),
        lambda x, y: pm.Normal("y", x, pm.HalfNormal("s"), observed=y),
        lambda x, y: pm.GLM(x.to_frame("x"), y),
    ],
)
def test_a_shuffled_index_beside_the_default_one_is_refused(declare):
    x = pd.Series([1.0, 2.0, 4.0, 8.0])
    mixed = x.iloc[[2, 0, 3, 1]]
    for pair in (x, mixed), (mixed, x):
        with pm.Model(), pytest.raises(ValueError, match="sort_index"):
            declare(*pair)
    for pair in (mixed, mixed), (x, mixed.sort_index()), (x, mixed.to_numpy()):
        with pm.Model():
            declare(*pair)


@pytest.mark.parametrize(
    "read",
    [
        lambda x: pm.Data("x", x, dims="g").eval(),
        lambda x: pm.Normal("x", x, dims="g").distribution.params["mu"].eval(),
        lambda x: pm.Normal("x", observed=x, dims="g").eval(),
        lambda x: (pm.Data("x", np.ones(3), dims="g"), pm.set_data({"x": x}))[0].eval(),
    ],
)
def test_the_default_index_along_the_same_numbers_in_another_order_is_refused(read):
    x, coords = pd.Series([0.0, 10.0, 20.0]), {"g": [2, 0, 1]}
    with pm.Model(coords=coords), pytest.raises(ValueError, match="rename_axis"):
        read(x)
    for given, wanted in (x.rename_axis("g"), [20, 0, 10]), (x.to_numpy(), [0, 10, 20]):
        with pm.Model(coords=coords):
            assert list(read(given)) == wanted


def test_new_data_with_a_shuffled_index_beside_the_default_one_are_refused():
    x = pd.Series([1.0, 2.0, 4.0, 8.0])
    with pm.Model():
        pm.Normal("y", pm.Flat("b") * pm.Data("x", x), observed=pm.Data("seen", x))
        pm.set_data({"x": x[::-1], "seen": x[::-1]})
        with pytest.raises(ValueError, match="'seen' and 'x' have the index"):
            pm.set_data({"x": x[::-1], "seen": x})
