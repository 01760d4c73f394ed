"""Every release opens the stores in `format-1`. Never change them: a new format adds its own."""

from pathlib import Path

import numpy as np
import pandas as pd
import xarray as xr

from ppl.store import load_trace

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
