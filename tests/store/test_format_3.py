"""Every release opens the store in `format-3`. Never change it: a new format adds its own."""

import json
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import xarray as xr

import ppl as pm
from ppl.store import table
from ppl.store.manifest import digest
from tests.inference.long_runs import QUIET, assert_same, normal, wall

STORE = Path(__file__).parent / "format-3" / "run"
# The run's step added 1 in each draw, to starts of (0, 10) and (100, 110), and it tuned for two.
X = np.array([[0, 10], [100, 110]])[:, None] + np.array([3.0, 4.0, 5.0])[:, None]


def test_it_opens():
    trace = pm.load_trace(STORE)
    np.testing.assert_array_equal(trace.array("x"), X, strict=True)
    assert trace.coords["side"] == ("left", "right")
    assert trace.observed_data["y"].values.tolist() == [1, -2]
    assert (trace.report.n_tune, trace.report.n_draws, trace.report.ok) == (2, 3, True)


def test_xarray_opens_it():
    x = xr.open_datatree(STORE, engine="zarr").posterior["x"]
    np.testing.assert_array_equal(x.sel(side="right", draw=slice(0, 1)), X[:, :2, 1])


def test_every_group_has_the_coordinates_of_the_trace_and_goes_on_to_netcdf(tmp_path):
    with pm.Model(coords={"day": pd.date_range("2020-01-01", periods=2), "shop": ["a", "ü"]}):
        pm.Normal("y", pm.Normal("x", dims=("day", "shop")), observed=np.eye(2))
        trace = pm.sample(4, tune=4, chains=2, chain_idx=3, **QUIET)
        trace.extend(pm.sample_posterior_predictive(trace, random_seed=1, progressbar=False))
        trace.extend(pm.sample_prior_predictive(7, random_seed=1))
    tree = xr.open_datatree(pm.save_trace(trace, tmp_path / "fit"), engine="zarr")
    tree.to_netcdf(tmp_path / "fit.nc", engine="h5netcdf")
    with xr.open_datatree(tmp_path / "fit.nc", engine="h5netcdf") as passed_on:
        for name in "posterior", "sample_stats", "posterior_predictive", "prior":
            for axis in "chain", "draw":
                expected = getattr(trace, name).indexes[axis]
                assert list(passed_on[name].indexes[axis]) == list(expected), (name, axis)
        np.testing.assert_array_equal(
            passed_on.posterior["x"].sel(day="2020-01-02", shop="ü"), trace.array("x")[..., 1, 1]
        )


@pytest.mark.parametrize("consolidated", [True, False])
def test_the_numbers_of_the_draws_grow_with_a_run(tmp_path, monkeypatch, consolidated):
    monkeypatch.setattr(table, "_NUMBERS_PER_CHUNK", 256)
    for draws in 1, 600, 1100:  # the second is a retry, in groups of its own
        pm.sample(draws, tune=100, chains=1, model=wall(), store=tmp_path, resume=True, **QUIET)
        for group in "posterior", "sample_stats":
            shown = xr.open_zarr(tmp_path, group=group, consolidated=consolidated, chunks=None)
            assert list(shown.indexes["draw"]) == list(range(draws))


def test_a_run_of_format_2_goes_on(tmp_path):
    settings = dict(tune=10, chains=2, model=normal(), **QUIET)
    pm.sample(5, store=tmp_path, **settings)
    root = json.loads((tmp_path / "zarr.json").read_bytes())
    own = json.loads(root["attributes"]["ppl"])
    for group in own["groups"]:
        if group["layout"].pop("draw", None):
            del own["seals"][group["id"]]["draw"]
            del root["consolidated_metadata"]["metadata"][f"{group['key']}/draw"]
            shutil.rmtree(tmp_path / group["key"] / "draw")
    root["attributes"] = {"format_version": 2, "ppl": own, "checksum": digest(own)}
    (tmp_path / "zarr.json").write_text(json.dumps(root))
    pm.sample(9, store=tmp_path, resume=True, **settings)
    assert_same(pm.load_trace(tmp_path), pm.sample(9, **settings))
