"""The installed ArviZ's own container, in and out, and through a netCDF file."""

import datetime
import decimal
import enum

import arviz as az
import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
import xarray
from numpy.testing import assert_allclose, assert_array_equal

import ppl as pm
import ppl.compat.arviz as stand_in
from ppl.trace import groups, select
from tests.arviz_lines import IS_EARLY

Side = enum.Enum("Side", "UP DOWN FLAT")
DAYS = pd.date_range("2024-03-30", periods=3)
# These come back as they were.
KEPT = {
    "text": ["b", "å/c", ""],
    "numbers": [2.5, np.inf, -1.0],
    "timestamps": DAYS,
    "dates": DAYS.date,
    "zoned": DAYS.tz_localize("Europe/Oslo"),
    "repeated hour": pd.date_range("2024-10-27 01:00", periods=3, freq="h", tz="Europe/Oslo"),
    "periods": pd.period_range("2024Q1", periods=3, freq="Q"),
    "durations": pd.to_timedelta([1, 2, 3], "D"),
    "categories": pd.CategoricalIndex(["b", "c", "a"]),
}
AS_TEXT = {
    "tuples": pd.MultiIndex.from_tuples([("b", 1), ("a", 2), ("a", 1)]),
    "mixed": ["b", 3, None],
    "alike as text": [1, "1", "a"],
    "intervals": pd.interval_range(0, 3),
    "times": [datetime.time(9), datetime.time(8), datetime.time(7)],
    "decimals": [decimal.Decimal(x) for x in ("0.3", "0.1", "0.2")],
    "members": list(Side),
    "huge": [2**70, 1, 2],
    "unwritable": ["a\0b", "b", "c"],
}
LEVELS = np.random.default_rng(0).normal([-5, 0, 5], 0.1, (2, 60, 3))


def fit(labels=("a", "b", "c")):
    with pm.Model(coords={"k": labels}) as model:
        pm.Normal("y", pm.Normal("level", 0, 9, dims="k"), 1, observed=[-5, 0, 5], dims="k")
    stats = {"energy": LEVELS[..., 0], "diverging": np.zeros((2, 60), bool)}
    return pm.Trace({"level": LEVELS}, stats, model=model)


@pytest.mark.parametrize("kind", KEPT | AS_TEXT)
def test_every_kind_of_label_reaches_netcdf_and_still_matches(kind, tmp_path):
    labels = (KEPT | AS_TEXT)[kind]
    trace = fit(labels)
    data = pm.to_inference_data(trace)
    options = {"model": trace.model, "random_seed": 1}
    pm.sample_posterior_predictive(data, extend_inferencedata=True, **options)
    data.to_netcdf(str(tmp_path / "fit.nc"))
    loaded = az.from_netcdf(str(tmp_path / "fit.nc"))
    if kind in KEPT:
        assert list(select(loaded)["level"].coords["k"]) == list(labels)
    shuffled = loaded.isel(k=[2, 0, 1])
    predicted = pm.sample_posterior_predictive(shuffled, var_names="level", **options)
    assert_array_equal(predicted["level"], trace["level"])
    assert_allclose(pm.waic(shuffled, model=trace.model).waic, pm.waic(trace).waic)


def test_the_stand_in_writes_any_labels_and_names_of_either_container(tmp_path):
    trace = pm.Trace({"km/h": LEVELS}, dims={"km/h": ["a/b"]}, coords={"a/b": KEPT["periods"]})
    for data in trace, pm.to_inference_data(trace):
        loaded = stand_in.from_netcdf(stand_in.to_netcdf(data, tmp_path / "fit.nc"))
        assert select(loaded)["km/h"].labels()[0] == "km/h[2024Q1]"
        assert list(select(loaded)["km/h"].dims) == ["a/b"]


def test_the_container_and_its_groups_are_read_everywhere(tmp_path):
    trace = fit()
    data = pm.to_inference_data(trace)
    assert isinstance(data, az.InferenceData if IS_EARLY else xarray.DataTree)
    for each in data, data.posterior, az.extract(data, keep_dataset=True):
        assert pm.summary(each).equals(pm.summary(trace))
        predicted = pm.sample_posterior_predictive(each, model=trace.model, random_seed=1)
        assert_allclose(predicted["y"].mean(axis=0), [-5, 0, 5], atol=0.4)
    again = pm.to_inference_data(data, posterior_predictive=predicted)
    assert type(again) is type(data) and {*groups(again)} == {*groups(data), "posterior_predictive"}
    assert_allclose(pm.loo(again).loo, pm.loo(trace).loo)
    assert_array_equal(pm.bfmi(again), pm.bfmi(trace))
    trace.extend(again)
    assert_array_equal(trace.posterior_predictive["y"], predicted.posterior_predictive["y"])
    stand_in.concat(data, predicted, inplace=True)
    pm.plot_ppc(data)
    ax = pm.plot_hdi([0, 1, 2], hdi_data=az.hdi(data)["level"], figsize=(3, 3))
    assert_allclose(ax.dataLim.intervaly, [-5.2, 5.2], atol=0.1)
    plt.close("all")


@pytest.mark.filterwarnings("ignore")
def test_arviz_reads_ours_and_we_plot_its_comparison():
    trace = fit()
    data = pm.to_inference_data(trace)
    score = az.loo(data)
    assert_allclose(score.elpd_loo if IS_EARLY else score.elpd, pm.loo(trace).loo, atol=0.01)
    ax = pm.plot_compare(az.compare({"first": data, "second": data}))
    assert {label.get_text() for label in ax.get_yticklabels()} == {"first", "second"}
    plt.close("all")
