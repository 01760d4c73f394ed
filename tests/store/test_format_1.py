"""Every release opens the stores in `format-1`. Never change them: a new format adds its own."""

import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import xarray as xr

import ppl as pm
from ppl.store import StoreError, load_trace

STORES = Path(__file__).parent / "format-1"
# The run's step added 1 in each draw, to starts of (0, 10) and (100, 110), and it tuned for two.
X = np.array([[0, 10], [100, 110]])[:, None] + np.array([3.0, 4.0, 5.0])[:, None]


def test_the_store_of_a_run_opens():
    trace = load_trace(STORES / "run")
    np.testing.assert_array_equal(trace.array("x"), X, strict=True)
    np.testing.assert_array_equal(trace.array("a/b"), 2 * X[..., 0])
    assert trace["odd"].tolist() == [False, True, False] * 2
    assert list(trace.coords["day"]) == list(pd.date_range("2020-01-01", periods=2))
    assert trace.observed_data["y"].sel(day="2020-01-02") == -2
    assert trace.constant_data["centre"] == 0.5
    assert (trace.report.n_tune, trace.report.n_draws, trace.report.ok) == (2, 3, True)


def test_a_saved_trace_opens():
    trace = load_trace(STORES / "saved")
    np.testing.assert_array_equal(trace.array("count"), np.arange(12).reshape(2, 3, 2))
    assert trace.chains == [4, 5] and trace.coords["kind"] == ("α", ("b", 1))
    assert trace["model_logp"].tolist() == [0, -1, -2, -3, -4, -5]
    assert trace.predictions["z"].sel(place="north").values[1].tolist() == [0.75, 1, 1.25]
    assert trace.report.warnings == ["careful"]


def test_xarray_opens_both():
    run = xr.open_datatree(STORES / "run", engine="zarr")
    np.testing.assert_array_equal(run.posterior["x"].sel(day="2020-01-02"), X[..., 1])
    np.testing.assert_array_equal(run.posterior["a_b"], 2 * X[..., 0])
    assert run.constant_data["centre"] == 0.5
    saved = xr.open_zarr(STORES / "saved", group="sample_stats", consolidated=False, chunks=None)
    assert saved["lp"].sel(chain=5).values.tolist() == [-3, -4, -5]


def test_a_nuts_run_of_another_release_is_refused_for_that_reason_and_can_be_continued(tmp_path):
    root = shutil.copytree(STORES.with_name("format-1-nuts"), tmp_path / "run")
    settings = dict(tune=30, random_seed=1, progressbar=False, compute_convergence_checks=False)
    with pm.Model():
        pm.Normal("y", pm.Normal("mu", 0, 2), 1, observed=[1.0, 2.0, 4.0])
        with pytest.raises(StoreError, match=r"another release of ppl.*revision 1"):
            pm.sample(8, chains=1, store=root, resume=True, **settings)
        trace = load_trace(root)
        lp = -(trace["mu"] ** 2) / 8 - ((trace["mu"][:, None] - [1, 2, 4]) ** 2).sum(axis=1) / 2
        np.testing.assert_allclose(trace["model_logp"], lp - np.log(2 * (2 * np.pi) ** 2))
        assert len(pm.sample(4, trace=trace, **settings)) == 8


def test_a_shape_is_checked_against_the_arrays_own_metadata(tmp_path):
    root = shutil.copytree(STORES / "run", tmp_path / "run")
    own = root / "posterior" / "x" / "zarr.json"
    own.write_text(own.read_text().replace('"shape": [2, 3, 2]', '"shape": [2, 2, 2]'))
    np.testing.assert_array_equal(load_trace(root).array("x"), X[:, :2])  # a copy during the run
    manifest = root / "zarr.json"
    manifest.write_text(manifest.read_text().replace('"shape": [2, 3, 2]', '"shape": [2, 3, 1]'))
    with pytest.raises(StoreError, match="is damaged: in posterior/x"):
        load_trace(root)
