"""Every release opens the store in `format-2`. Never change it: a new format adds its own."""

from decimal import Decimal
from pathlib import Path

import numpy as np
import xarray as xr

from ppl.store import load_trace

STORE = Path(__file__).parent / "format-2" / "run"
# The run's step added 1 in each draw, to starts of (0, 10) and (100, 110), and it tuned for two.
X = np.array([[0, 10], [100, 110]])[:, None] + np.array([3.0, 4.0, 5.0])[:, None]


def test_it_opens():
    trace = load_trace(STORE)
    np.testing.assert_array_equal(trace.array("x"), X, strict=True)
    assert list(trace.coords["price"]) == [Decimal("0.50"), Decimal("1.25")]
    assert trace.observed_data["y"].values.tolist() == [1, -2]
    assert (trace.report.n_tune, trace.report.n_draws, trace.report.ok) == (2, 3, True)


def test_xarray_opens_it():
    tree = xr.open_datatree(STORE, engine="zarr")
    np.testing.assert_array_equal(tree.posterior["x"].sel(price="1.25"), X[..., 1])
