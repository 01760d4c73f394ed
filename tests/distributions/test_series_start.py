"""Where a series starts, and along which axis it runs."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import ppl as pm

DATES = pd.date_range("2021-03-01", periods=6)


def test_prior_draws_start_at_the_first_value_that_is_present():
    prices = np.array([[np.nan, 7], [np.nan, 8], [50, np.nan], [51, 9]])
    with pm.Model():
        pm.GaussianRandomWalk("price", sigma=1, observed=prices)
        drawn = pm.sample_prior_predictive(5, random_seed=1)["price"]
    assert_allclose(drawn[:, 0], [[50, 7]] * 5)


def test_draws_start_at_observations_that_are_computed_from_data():
    with pm.Model():
        pm.GaussianRandomWalk("log_price", observed=pm.math.log(pm.Data("price", [50.0, 52, 51])))
        drawn = pm.sample_prior_predictive(5, random_seed=1)["log_price"]
    assert_allclose(drawn[:, 0], np.log(50))


@pytest.mark.parametrize(
    ("dim", "labels"), [("when", DATES), ("trading_day", range(6)), ("when", DATES.astype(str))]
)
def test_dims_with_time_last_are_refused(dim, labels):
    with pm.Model(coords={"shop": ["a", "b"], dim: labels}):
        with pytest.raises(ValueError, match=f"'sales'.*{dim}"):
            pm.AR("sales", [0.5], dims=("shop", dim))
        assert pm.AR("sales", [0.5], dims=(dim, "shop")).shape == (6, 2)
        assert pm.AR("across", [0.5], dims=("shop", dim), along="shop").shape == (2, 6)


def test_a_table_with_dates_as_columns_is_refused():
    with pm.Model(), pytest.raises(ValueError, match=r"'sales'.*columns"):
        pm.GaussianRandomWalk("sales", observed=pd.DataFrame(np.ones((2, 6)), columns=DATES))
