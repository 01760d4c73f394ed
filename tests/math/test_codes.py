"""pandas' code -1 is no group, while NumPy's index -1 is the last element."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_array_equal

import ppl as pm

LEVELS = np.array([10.0, 20.0, 30.0])
FARMS = pd.Series(["east", "hill", None, "mill", "hill"], dtype="category")
CODES = {
    "cat.codes": FARMS.cat.codes,
    "codes": FARMS.array.codes,
    "int64 column": FARMS.cat.codes.astype("int64"),
    "nullable column": FARMS.cat.codes.astype("Int32"),
    "factorize": pd.factorize(FARMS)[0],
    "one row each": pd.factorize(FARMS[:4])[0],
    "last group unused": np.array([0, 1, -1, 1], np.int32),
    "polars": pl.Series([0, 1, -1]),
    "list": FARMS.cat.codes.tolist(),
}
ROUTES = {
    "index": lambda x, codes: x[codes],
    "take": pm.math.take,
    "column": lambda x, codes: x[None][..., codes],
    "Data": lambda x, codes: x[pm.Data("farm", codes)],
    "cast Data": lambda x, codes: x[pm.Data("farm", np.array(codes, float)).astype(int)[1:]],
    "Minibatch": lambda x, codes: x[pm.Minibatch(codes, 1)],
}


@pytest.mark.parametrize("route", ROUTES)
@pytest.mark.parametrize("name", CODES)
def test_a_missing_category_is_refused(name, route):
    with pm.Model(), pytest.raises(ValueError, match=r"holds -1 .* pandas' code"):
        pm.Normal("y", ROUTES[route](pm.Normal("level", shape=3), CODES[name]))


@pytest.mark.parametrize("codes", [np.array([2, -1, 0, 0]), pd.Series([2, -1, 0, 0], list("dcba"))])
def test_a_switch_may_discard_the_rows_without_a_category(codes):
    with pm.Model() as model:
        level = pm.Normal("level", shape=3)
        picked, switch = level[codes], pm.math.switch
        for bad in (
            switch(codes > 0, 0, picked),
            switch(codes >= 0, picked - picked.mean(), 0),
            switch(codes >= 0, picked, 0) + picked,
        ):
            with pytest.raises(ValueError, match="holds -1"):
                pm.Deterministic("bad", bad)
        with pytest.raises(ValueError, match="holds -1"):
            pm.math.set_subtensor(picked, 0)
        total = switch(codes >= 0, 2 * picked, 0) + np.where(codes == -1, 1, picked)
        pm.Normal("y", total, observed=np.zeros(4))
    assert_array_equal(total.eval({level: LEVELS}), [90, 1, 30, 30])
    assert_array_equal(model.dlogp()({"level": LEVELS}), [-190, -20, -300])


def test_new_data_with_an_unknown_category_are_refused():
    with pm.Model():
        level, table = pm.Normal("level", shape=3), pm.Data("table", [[0, -1], [2, 5]])
        batch = pm.Minibatch(np.zeros(500, int), 1, name="batch")
        mean = pm.Deterministic("mean", level[table[:, 0]] + level[batch].mean())
        pm.set_data({"table": [[1, -1]]})
        with pytest.raises(ValueError, match=r"'table' indexes level.* row 1"):
            pm.set_data({"table": [[1, 0], [-1, 0]]})
        with pytest.raises(ValueError, match=r"'batch' indexes level.* row 499"):
            batch.set_value([0] * 499 + [-1])
        assert_array_equal(mean.eval({level: LEVELS}), [30])


@pytest.mark.parametrize(
    "index",
    [
        -1,
        np.int8(-1),
        [0, -1],
        [0, 0, 1, -1],
        [0, 1, 2, -1],
        np.array([0, -1]),
        np.array([0, 0, -1, -1]),
        np.full(4, -1),
        np.arange(3) - 1,
        pd.Series([-2, -1, 0]),
    ],
    ids=str,
)
def test_positions_from_the_end_work_as_in_numpy(index):
    assert_array_equal(pm.math.constant(LEVELS)[index].eval(), LEVELS[index])


def test_an_index_that_is_computed_from_data_may_be_negative():
    with pm.Model():
        day = pm.Data("day", [0, 1, 2])
        assert_array_equal(pm.math.constant(LEVELS)[day - 1].eval(), [30, 10, 20])


@pytest.mark.parametrize("table", [LEVELS, LEVELS.astype(int)])
def test_an_index_that_is_drawn_out_of_range_is_called_that(table):
    with pm.Model():
        k = pm.DiscreteUniform("k", 0, 3)
        picked = pm.math.constant(table)[k]
        pm.Deterministic("guarded", pm.math.switch(k < 3, picked, 0))
        prior = pm.sample_prior_predictive(50, random_seed=1)
        assert_array_equal(prior["guarded"], np.append(table, 0)[prior["k"]])
        pm.Poisson("count", picked)
        with pytest.raises(ValueError, match=r"'count'.*index k was drawn as 3.*out of range"):
            pm.sample_prior_predictive(50, random_seed=1)
