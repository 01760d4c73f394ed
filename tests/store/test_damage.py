"""Whatever happens to a store's files, it gives its own first draws or a StoreError."""

import os
import shutil
import tempfile
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import ppl as pm
from ppl.store import StoreError, chunks, table
from tests.inference.long_runs import QUIET, assert_same, contents

LENGTHS = 3, 6, 8, 13  # of the saves; a chunk has four draws


def model(y):
    with pm.Model(coords={"site": [f"{y}", "b"]}) as result:
        pm.Normal("y", pm.Normal("x", dims="site"), 1, observed=[y, 2.0], dims="site")
    return result


def run(draws, root=None, y=1.0, seed=1):
    with model(y):
        more = QUIET | {"random_seed": seed, "store": root, "resume": root is not None}
        return pm.sample(draws, tune=5, chains=2, step=pm.Slice(), **more)


@pytest.fixture(scope="module")
def saves(tmp_path_factory):
    """Copies of three runs at each length, by (y, seed, length), and their unbroken traces."""
    base, copies, traces = tmp_path_factory.mktemp("saves"), {}, {}
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(table, "CHUNK_BYTES", 4 * 2 * 2 * 8)
        patch.setattr(os, "fsync", lambda file: None)
        for y, seed in (1.0, 1), (1.0, 2), (5.0, 1):
            traces[y, seed] = run(15, None, y, seed)
            for length in LENGTHS:
                run(length, live := base / f"{y}-{seed}", y, seed)
                copies[y, seed, length] = shutil.copytree(live, base / f"{y}-{seed}-{length}")
    return copies, traces


def files(root):
    """In an order that does not depend on the random names."""
    return sorted(path.relative_to(root) for path in root.rglob("*") if path.is_file())


def harm(data, root, copies):
    path = root / data.draw(st.sampled_from(files(root)))
    kind = data.draw(st.sampled_from(["flip", "cut", "zero", "delete", "mix", "folder", "swap"]))
    content, donor = path.read_bytes(), copies[data.draw(st.sampled_from(list(copies)))]
    place = data.draw(st.integers(0, 2**16)) % max(len(content), 1)
    twin = donor / path.relative_to(root)
    if kind == "flip" and content:
        path.write_bytes(content[:place] + bytes([content[place] ^ 1]) + content[place + 1 :])
    elif kind in ("cut", "zero"):
        path.write_bytes(content[:place] if kind == "cut" else bytes(len(content)))
    elif kind == "folder":
        shutil.copytree(twin.parent, path.parent, dirs_exist_ok=True)
    elif kind == "swap":
        shutil.copy(donor / data.draw(st.sampled_from(files(donor))), path)
    elif kind == "mix" and twin.exists():
        shutil.copy(twin, path)
    else:
        path.unlink()


@settings(max_examples=80, deadline=None, derandomize=True)
@given(st.data())
def test_a_damaged_or_mixed_store_gives_a_true_prefix_or_an_error(saves, data):
    copies, traces = saves
    with tempfile.TemporaryDirectory() as directory, pytest.MonkeyPatch.context() as patch:
        patch.setattr(os, "fsync", lambda file: None)
        root = Path(directory) / "mixed"
        shutil.copytree(copies[1.0, 1, data.draw(st.sampled_from(LENGTHS))], root)
        for _ in range(data.draw(st.integers(1, 3))):
            harm(data, root, copies)
        # The root decides whose store it is.
        own = (root / "zarr.json").read_bytes() if (root / "zarr.json").exists() else None
        whose = (k[:2] for k, copy in copies.items() if (copy / "zarr.json").read_bytes() == own)
        y, seed = next(whose, (1.0, 1))
        try:
            found = pm.load_trace(root)
            assert_same(found, traces[y, seed][: len(found)])
            assert found.observed_data["y"].sel(site=f"{y}") == y
        except StoreError as error:
            assert "mixed" in str(error)
        before = contents(root)
        try:
            assert_same(run(15, root, y, seed), traces[y, seed])
        except StoreError as error:
            assert "mixed" in str(error)
            after = contents(root)
            assert all(after[path] == before[path] for path in before)


@pytest.mark.parametrize("length", LENGTHS[:-1])
def test_a_copy_that_reached_the_manifest_last_has_the_draws_that_it_holds(
    saves, length, tmp_path, caplog
):
    copies, traces = saves
    root = shutil.copytree(copies[1.0, 1, length], tmp_path / "backup")
    shutil.copy(copies[1.0, 1, 13] / "zarr.json", root)
    found = pm.load_trace(root)
    assert_same(found, traces[1.0, 1][:length])
    assert found.report.n_draws == length and not found.report.ok
    assert f"only the first {length} of its 13 draws" in caplog.text


def test_a_copy_that_reached_the_manifest_first_has_the_draws_that_it_lists(saves, tmp_path):
    copies, traces = saves
    root = shutil.copytree(copies[1.0, 1, 13], tmp_path / "backup")
    shutil.copytree(copies[1.0, 1, 6] / "ppl", root / "ppl", dirs_exist_ok=True)
    shutil.copy(copies[1.0, 1, 6] / "zarr.json", root)
    assert_same(pm.load_trace(root), traces[1.0, 1][:6])
    assert_same(run(15, root), traces[1.0, 1])


def test_a_chunk_that_is_exchanged_after_opening_is_noticed(saves, tmp_path):
    root = shutil.copytree(saves[0][1.0, 1, 13], tmp_path / "s")
    opened = pm.load_trace(root)
    shutil.copy(root / "posterior/x/c.0.1.0", root / "posterior/x/c.0.0.0")
    with pytest.raises(StoreError, match=r"posterior/x, the chunk c.0.0.0 is from another save"):
        opened["x"]


def test_the_seals_of_a_chunk_are_bounded_and_every_prefix_stays_readable(tmp_path, monkeypatch):
    monkeypatch.setattr(os, "fsync", lambda file: None)
    values, seals = np.arange(100.0)[None], {}
    document = table._document(values.shape, values.dtype, ["chain", "draw"])
    array = chunks.Chunks(tmp_path, document, seals)
    for draw in range(100):
        array.write([0, draw], values[:, draw : draw + 1])
        if draw == 49:
            earlier = (tmp_path / "c.0.0").read_bytes()
    assert len(seals["c.0.0"]) == 32
    assert all(array.read([range(1), range(n)])[0, -1] == n - 1 for n in range(1, 101))
    (tmp_path / "c.0.0").write_bytes(earlier)
    assert 42 <= array.draws_held() <= 50
