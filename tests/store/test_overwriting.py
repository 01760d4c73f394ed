import gc
import os

import numpy as np
import pytest
import xarray as xr
import zarr

import ppl as pm
from tests.inference.long_runs import contents, for_each_file

OLD, NEW = np.arange(6.0).reshape(2, 3), np.ones((1, 4))


@pytest.fixture
def root(tmp_path):
    pm.save_trace(pm.Trace({"x": OLD}), tmp_path / "fit")
    return tmp_path / "fit"


def overwrite(root):
    pm.save_trace(pm.Trace({"z": NEW}), root, overwrite=True)


@pytest.mark.parametrize("is_damaged", [False, True])
def test_the_users_files_stay_wherever_they_are(root, is_damaged):
    names = ["README", "plots/c.0", "posterior/notes.txt", "posterior/x/why.md", "ppl/todo"]
    for name in names:
        (root / name).parent.mkdir(exist_ok=True)
        (root / name).write_text(name)
    if is_damaged:
        (root / "zarr.json").write_text("{")
    overwrite(root)
    assert [(root / name).read_text() for name in names] == names
    assert pm.load_trace(root).varnames == ["z"] and not list(root.rglob("x/c.*"))
    np.testing.assert_array_equal(xr.open_zarr(root, group="posterior", chunks=None)["z"], NEW)


@pytest.mark.filterwarnings("ignore:Consolidated metadata", "ignore:Object at ppl")
def test_an_array_that_the_user_added_with_zarr_is_not_replaced(root):
    zarr.create_array(root / "posterior" / "z", data=OLD, dimension_names=["chain", "draw"])
    zarr.consolidate_metadata(root)
    np.testing.assert_array_equal(pm.load_trace(root).array("x"), OLD)
    before = contents(root)
    with pytest.raises(FileExistsError, match="would replace posterior/z"):
        overwrite(root)
    assert contents(root) == before


def test_open_traces_keep_their_draws_and_the_space_is_freed_after_them(root):
    opened = pm.load_trace(root)
    part = opened[1:]
    pm.save_trace(opened[2:], root, overwrite=True)
    del opened
    overwrite(root)
    np.testing.assert_array_equal(part.array("x"), OLD[:, 1:])
    del part
    gc.collect()
    assert not list((root / "ppl" / "parked").iterdir())


def test_a_failure_at_any_write_leaves_the_earlier_store(root, monkeypatch):
    before = contents(root)
    for room in range(100):
        writes = iter(range(room))

        def fill(writes=writes):
            if next(writes, None) is None:
                raise OSError("full")

        monkeypatch.setattr(os, "fsync", for_each_file(fill))
        try:
            overwrite(root)
            break
        except OSError:
            assert contents(root) == before
    assert room > 5 and pm.load_trace(root).varnames == ["z"]
