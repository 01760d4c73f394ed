import contextlib
import os
import sys
from types import SimpleNamespace

import numpy as np
import pytest

import ppl as pm
import ppl.compat.arviz as az
from ppl.common.files import replacing


def test_a_file_is_replaced_whole_or_not_at_all_and_keeps_its_permissions(tmp_path):
    path, neighbour = tmp_path / "result", tmp_path / "result.partial"
    path.write_text("old")
    neighbour.write_text("mine")
    path.chmod(0o600)
    mode = path.stat().st_mode  # Windows keeps less of it
    with pytest.raises(KeyboardInterrupt), replacing(path) as partial:
        partial.write_text("ne")
        raise KeyboardInterrupt
    assert path.read_text() == "old"
    with replacing(path) as partial:
        partial.write_text("new")
    assert path.stat().st_mode == mode
    assert {p: p.read_text() for p in tmp_path.iterdir()} == {path: "new", neighbour: "mine"}


@pytest.mark.skipif(sys.platform == "win32", reason="it syncs no directories")
@pytest.mark.parametrize("durably", [False, True])
def test_macos_empties_the_drives_cache_around_a_durable_change(tmp_path, monkeypatch, durably):
    path, seen = tmp_path / "result", []
    apple = SimpleNamespace(F_FULLFSYNC=51, fcntl=lambda *call: seen.append(os.path.exists(path)))
    monkeypatch.setitem(sys.modules, "fcntl", apple)
    monkeypatch.setattr(sys, "platform", "darwin")
    with replacing(path, durably=durably):
        pass
    assert seen == [False, True] * durably


def test_netcdf_keeps_the_earlier_file_after_a_failure_and_saves_over_its_own_source(tmp_path):
    path, link, draws = tmp_path / "fit.nc", tmp_path / "latest.nc", np.arange(6.0).reshape(2, 3)
    az.to_netcdf(pm.Trace({"rate": draws}), path)
    with pytest.raises(ValueError):
        az.to_netcdf(pm.Trace({"rate": np.full((2, 3), object())}), path)
    with contextlib.suppress(OSError):
        link.symlink_to(path)
    if not link.is_symlink():
        pytest.skip("Windows keeps links for administrators and developers")
    az.from_netcdf(path).to_netcdf(link)
    np.testing.assert_array_equal(az.from_netcdf(path).posterior["rate"], draws)
    assert link.is_symlink() and len(list(tmp_path.iterdir())) == 2
