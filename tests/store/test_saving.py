import datetime
import decimal
import json
import pickle
import shutil
import uuid
import warnings

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

import ppl as pm
from ppl.store import StoreError, table
from ppl.store.array import StoredArray
from ppl.trace import Report
from tests.inference.long_runs import contents

RNG = np.random.default_rng(0)


def normal_model(y=(1.0, 2.0, 4.0)):
    with pm.Model(coords={"day": ["mo", "tu", "we"]}) as model:
        mu = pm.Normal("mu", pm.Data("centre", 0.5), 2)
        pm.Normal("y", mu, 1, observed=list(y), dims="day")
    return model


@pytest.fixture
def small(tmp_path):
    pm.save_trace(pm.Trace({"x": np.arange(24.0).reshape(2, 4, 3)}), tmp_path / "s")
    return tmp_path / "s"


def test_values_statistics_and_report_come_back_with_their_types(tmp_path):
    values = {
        "real": np.array([[np.nan, -np.inf, -0.0], [1e-320, 2.0, 3.0]]),
        "count": RNG.integers(-(2**62), 2**62, (2, 3, 4, 2)),
        "flag": RNG.random((2, 3, 5)) < 0.5,
        "single": RNG.random((2, 3)).astype(np.float32),
        "nothing": np.zeros((2, 3, 0)),
    }
    steps = [{"accept": RNG.random((2, 3))}, {}, {"accept": RNG.random((2, 3))}]
    report = Report(5, 3, 0.5, 0.1, np.int64(7), ["careful"], np.array([-np.inf, -1.25]))
    pm.save_trace(pm.Trace(values, steps, chains=[3, 7], report=report), tmp_path)

    loaded = pm.load_trace(tmp_path)
    assert loaded.varnames == list(values) and loaded.chains == [3, 7]
    for name, expected in values.items():
        np.testing.assert_array_equal(loaded.array(name), expected, strict=True)
    np.testing.assert_array_equal(loaded.stat_arrays("accept"), [s["accept"] for s in steps[::2]])
    assert (loaded.report.n_gradients, loaded.report.warnings) == (7, ["careful"])
    assert loaded.report.log_marginal_likelihood.tolist() == [-np.inf, -1.25]


def test_any_name_stays_inside_the_store_and_opens_in_xarray(tmp_path):
    names = ["../../up", "/abs", "a/b", "a_b", "a", "A", "zarr.json", ".", "", "__x", "CON", "σ²"]
    names += ["chain", "draw", "x" * 400, "x" * 401, "new\nline\0", "\ud800", "é", "e\u0301", "-a"]
    values = {name: np.full((1, 2, 2), float(i)) for i, name in enumerate(names)}
    trace = pm.Trace(values, dims={"a": ["../dim"], "A": ["a"]}, coords={"../dim": ["u", "v"]})
    root = tmp_path / "one" / "two" / "s"
    pm.save_trace(trace, root)

    assert all(root in path.parents for path in tmp_path.rglob("*") if path.is_file())
    keys = [path.name.casefold() for path in (root / "posterior").iterdir()]
    assert len(set(keys)) == len(keys) and "con" not in keys
    loaded = pm.load_trace(root)
    assert {name: loaded[name][0, 0] for name in loaded.varnames} == {
        name: i for i, name in enumerate(names)
    }
    assert loaded.dims["a"] == ("../dim",)
    dataset = xr.open_zarr(root, group="posterior", chunks=None)
    assert sorted(x.values[0, 0, 0] for x in dataset.values()) == list(range(len(names)))
    assert dataset["a_b"][0, 0, 0] == names.index("a_b")


LABELS = {
    "text": ["a", "ü"],
    "mixed": [1, "1"],
    "huge": [2**70, -1],
    "reals": [0.5, np.inf],
    "pairs": pd.MultiIndex.from_tuples([("a", 1), ("b", 2)]),
    "days": pd.date_range("2020-03-01", periods=2),
    "zoned": pd.date_range("2020-03-01", periods=2, tz="Europe/Paris"),
    "numpy_days": np.array(["2020-03-01", "2020-03-02"], "datetime64[D]"),
    "dates": [datetime.date(1500, 1, 1), datetime.date(2020, 1, 2)],
    "quarters": pd.period_range("2020Q1", periods=2, freq="Q"),
    "lags": pd.to_timedelta([1, 2], unit="h"),
    "bins": pd.interval_range(0, 2),
    "prices": [decimal.Decimal("0.10"), decimal.Decimal(2)],
    "hours": [datetime.time(9, 30), datetime.time(16)],
    "ids": [uuid.UUID(int=1), uuid.UUID(int=2)],
    "odd": range(1, 5, 2),
}


def test_labels_keep_their_values_and_xarray_selects_by_them(tmp_path):
    values = {f"x_{dim}": np.array([[[0.0, 1.0]]]) for dim in LABELS}
    dims = {f"x_{dim}": [dim] for dim in LABELS}
    pm.save_trace(pm.Trace(values, dims=dims, coords=LABELS), tmp_path)
    coords = pm.load_trace(tmp_path).coords
    for dim, labels in LABELS.items():
        assert list(coords[dim]) == list(labels), dim
    assert str(coords["zoned"][0].tz) == "Europe/Paris"
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", xr.SerializationWarning)  # the year 1500
        dataset = xr.open_zarr(tmp_path, group="posterior", chunks=None, drop_variables="dates")
    for dim, label in {"text": "ü", "days": "2020-03-02", "odd": 3}.items():
        assert dataset[f"x_{dim}"].sel({dim: label}).values == 1


def test_data_and_predictions_are_saved_and_only_the_right_model_gives_a_likelihood(tmp_path):
    with normal_model() as model:
        trace = pm.Trace({"mu": RNG.normal(size=(2, 5))}, model=model)
        trace.extend(pm.sample_posterior_predictive(trace, random_seed=1, progressbar=False))
    pm.save_trace(trace, tmp_path)

    loaded = pm.load_trace(tmp_path)
    assert loaded.observed_data["y"].sel(day="we") == 4 and loaded.constant_data["centre"] == 0.5
    assert loaded.posterior_predictive["y"].equals(trace.posterior_predictive["y"])
    with normal_model(y=(0.0, 0.0, 0.0)):
        assert "log_likelihood" not in pm.load_trace(tmp_path).groups()
    with normal_model():
        found = pm.load_trace(tmp_path).log_likelihood["y"]
    np.testing.assert_allclose(found, stats.norm.logpdf([1, 2, 4], trace.array("mu")[..., None]))
    with pm.Model() as other:
        pm.Normal("mu", shape=2)
    with pytest.raises(ValueError, match=r"'mu' has shape \(\) in it and \(2,\)"):
        pm.load_trace(tmp_path, other)


def test_a_store_keeps_its_data_for_the_likelihood_after_the_model_has_others(tmp_path):
    with pm.Model() as model:
        pm.Normal("y", pm.Normal("mu"), 1, observed=pm.Data("rows", [1.0, 2.0]))
        pm.Normal("other")
        trace = pm.sample(5, tune=5, trace=["mu"], store=tmp_path, compute_convergence_checks=False)
        pm.set_data({"rows": [7.0, 8.0, 9.0]})
    loaded = pm.load_trace(tmp_path, model)
    expected = stats.norm.logpdf([1, 2], trace.array("mu")[..., None])
    np.testing.assert_allclose(loaded.log_likelihood["y"], expected)
    assert loaded.origin.fingerprint["unrecorded"] == ["other"]


@pytest.fixture(scope="module")
def chunked(tmp_path_factory):
    values, root = RNG.normal(size=(3, 11, 5)), tmp_path_factory.mktemp("chunked")
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(table, "CHUNK_BYTES", 8 * 15 * 4)
        pm.save_trace(pm.Trace({"x": values}), root)
    assert len(list((root / "posterior" / "x").glob("c.*"))) == 3
    return values, pm.load_trace(root)


@given(st.slices(11), st.slices(11), st.integers(-3, 2))
def test_slices_of_stored_draws_are_numpys(chunked, first, second, chain):
    values, trace = chunked
    source = trace[first][second].group("posterior")["x"].source
    assert isinstance(source, StoredArray)
    np.testing.assert_array_equal(source[chain], values[:, first][:, second][chain], strict=True)


def test_a_pickle_of_a_loaded_trace_outlives_the_store_and_the_trace_says_that_it_is_gone(small):
    loaded = pm.load_trace(small)
    kept = pickle.dumps(loaded[1:])
    shutil.rmtree(small)
    pm.save_trace(pickle.loads(kept)[1:], small)
    assert pm.load_trace(small)["x"][0].tolist() == [6, 7, 8]
    assert pickle.loads(kept)["x"][0].tolist() == [3, 4, 5]
    assert list(small.parent.iterdir()) == [small]
    with pytest.raises(StoreError, match="replaced"):
        loaded["x"]


def test_saving_never_costs_what_was_there(small, tmp_path):
    trace, before = pm.load_trace(small), contents(tmp_path)
    with pytest.raises(FileExistsError, match="overwrite=True"):
        pm.save_trace(trace, small)
    with pytest.raises(FileExistsError, match="not a ppl store"):
        pm.save_trace(trace, tmp_path, overwrite=True)
    with pytest.raises(TypeError, match="'word' holds"):
        pm.save_trace(pm.Trace({"word": np.array([["a"]])}), small, overwrite=True)
    assert contents(tmp_path) == before


@pytest.mark.parametrize(
    "path", ["zarr.json", "ppl/labels.json", "posterior/zarr.json", "posterior/x/c.0.0.0"]
)
@pytest.mark.parametrize("harm", ["delete", "cut", "flip"])
def test_damage_is_reported_and_never_read_as_draws(small, path, harm):
    data = (small / path).read_bytes()
    (small / path).unlink()
    middle = data.index(rb'"draws\": 4') + 10 if path == "zarr.json" else len(data) - 5
    if harm != "delete":
        flipped = bytes([data[middle] ^ 1]) + data[middle + 1 :]
        (small / path).write_bytes(data[:middle] + (flipped if harm == "flip" else b""))
    with pytest.raises(StoreError, match="is damaged"):
        pm.load_trace(small)["x"]


def test_what_is_not_a_store_of_this_release_is_named(small, tmp_path):
    with pytest.raises(FileNotFoundError, match="no store at"):
        pm.load_trace(tmp_path / "absent")
    for path in tmp_path, small / "zarr.json", small / "posterior":
        with pytest.raises(StoreError, match="not a ppl store"):
            pm.load_trace(path)
    root = json.loads((small / "zarr.json").read_text())
    root["consolidated_metadata"]["metadata"]["posterior/x"]["codecs"][1]["name"] = "pickle"
    (small / "zarr.json").write_text(json.dumps(root))
    with pytest.raises(StoreError, match="codecs"):
        pm.load_trace(small)
    root["attributes"] = {"format_version": 4}
    (small / "zarr.json").write_text(json.dumps(root))
    with pytest.raises(StoreError, match=r"version 4, which is newer.*ppl-bayes"):
        pm.load_trace(small)


@pytest.mark.parametrize("is_run", [True, False])
def test_xarray_is_not_shown_kept_warm_up_as_the_posterior(tmp_path, is_run):
    xr, path = pytest.importorskip("xarray"), tmp_path / "fit.zarr"
    with pm.Model():
        pm.Normal("x", 50, 1)
        options = {"tune": 30, "chains": 1, "discard_tuned_samples": False, "quiet": True}
        trace = pm.sample(20, store=path if is_run else None, random_seed=1, **options)
    draws = np.array(trace["x"])
    if not is_run:
        pm.save_trace(trace, path)
    tree = xr.open_datatree(path, engine="zarr")
    assert "posterior" not in tree and tree["warmup_and_posterior"]["x"].shape == (1, 50)
    assert np.array_equal(pm.load_trace(path)["x"], draws)

    pm.save_trace(pm.load_trace(path)[30:], path, overwrite=True)
    tree = xr.open_datatree(path, engine="zarr")
    assert "warmup_and_posterior" not in tree
    assert np.array_equal(tree["posterior"]["x"][0], draws[30:])
