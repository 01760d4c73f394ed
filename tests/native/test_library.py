import ctypes
import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import special, stats

from ppl.native import Library, bitcode, cache, load_module
from ppl.native.struct import DOUBLES, INTEGER, REAL, Struct

MODULE = "tests.native.example_kernels"
KERNELS = Library(MODULE)


def test_pointer_arithmetic_and_reordered_sums_keep_nan():
    x = np.random.default_rng(0).normal(size=101)
    product = KERNELS.function("lagged_product")
    assert_allclose(product(x, 101, 3), x[:-3] @ x[3:])
    x[50] = np.nan
    assert np.isnan(product(x, 101, 3))


def test_an_array_of_the_wrong_kind_is_refused():
    for x in (np.zeros(4, np.float32), np.zeros(8)[::2]):
        with pytest.raises(ctypes.ArgumentError, match="contiguous"):
            KERNELS.function("lagged_product")(x, 4, 0)


def test_a_struct_is_updated_in_place_and_survives_a_snapshot():
    layout = {"visits": INTEGER, "balance": REAL, "history": DOUBLES}
    first, second = Struct(layout, balance=1.0, history=2), Struct(layout, history=2)
    KERNELS.function("deposit")(first.address, 2.5)
    second.restore(first.snapshot())
    KERNELS.function("deposit")(second.address, 4.0)
    assert (second["visits"], second["balance"], first["history"][1]) == (2, 7.5, 0)
    assert_allclose(second["history"], special.gammaln([3.5, 7.5]))


def test_explicit_vectors():
    a, b = np.random.default_rng(0).normal(size=(2, 12))
    assert_allclose(KERNELS.function("squared_distance")(a, b, 12), ((a - b) ** 2).sum())


def test_kernels_call_function_pointers():
    prototype = ctypes.CFUNCTYPE(ctypes.c_double, ctypes.POINTER(ctypes.c_double), ctypes.c_int64)
    power = prototype(lambda x, n: x[0] ** n)
    assert KERNELS.function("apply")(ctypes.cast(power, ctypes.c_void_p).value, 2.0) == 8.0


def test_random_numbers_are_numpys_sfc64_and_normal_into_the_tails():
    n = 2_000_000
    uniforms, normals = np.empty(n), np.empty(n)
    rng = np.random.SFC64(5).state["state"]["state"]
    KERNELS.function("fill")(rng, uniforms, normals, n)
    assert_array_equal(uniforms, np.random.Generator(np.random.SFC64(5)).random(n))
    edges = np.r_[-np.inf, np.linspace(-4.2, 4.2, 85), np.inf]
    counts = np.histogram(normals, edges)[0]
    assert stats.chisquare(counts, n * np.diff(stats.norm.cdf(edges))).pvalue > 1e-3


def test_an_unknown_symbol_is_an_error_and_not_a_crash():
    with pytest.raises(RuntimeError, match="no_such_function"):
        load_module("declare void @no_such_function()")


def test_a_later_process_loads_the_cache_without_numba():
    KERNELS.load()
    script = (
        f"import sys; sys.path[:] = {sys.path!r}; from ppl.native import Library;"
        f"Library({MODULE!r}).load(); assert 'numba' not in sys.modules"
    )
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert (done.returncode, done.stderr) == (0, "")


@pytest.fixture
def builds(monkeypatch, tmp_path):
    """An empty cache, and a list of the builds, which reuse one real result."""
    KERNELS.load()
    payload = bitcode.find(MODULE)
    seen = []
    monkeypatch.setenv("PPL_CACHE_DIR", str(tmp_path))
    monkeypatch.setattr(bitcode, "_build", lambda module: seen.append(module) or payload)
    return seen


def test_threads_build_once_and_a_damaged_cache_is_rebuilt(builds, tmp_path):
    with ThreadPoolExecutor(4) as pool:
        assert len(set(pool.map(Library(MODULE).address, ["apply"] * 4))) == 1
    Library(MODULE).load()
    assert len(builds) == 1
    for damaged, count in ("*.bin", 1), ("*.bc", 2):
        (stored,) = tmp_path.glob(damaged)
        stored.write_bytes(stored.read_bytes()[:-100])
        assert Library(MODULE).function("lagged_product")(np.ones(3), 3, 1) == 2
        assert len(builds) == count


def test_an_unwritable_cache_works_and_says_so(builds, tmp_path, monkeypatch, caplog):
    (tmp_path / "file").touch()
    monkeypatch.setenv("PPL_CACHE_DIR", str(tmp_path / "file" / "cache"))
    assert Library(MODULE).function("lagged_product")(np.ones(3), 3, 1) == 2
    assert "PPL_CACHE_DIR" in caplog.text


def test_an_edit_to_what_a_kernel_imports_rebuilds_it_and_no_other_edit_does(tmp_path, monkeypatch):
    package = tmp_path / "some_kernels"
    package.mkdir()
    (package / "outer.py").write_text(
        "from __future__ import annotations\n"
        "from ppl.native.kernel import export\n"
        "if True:\n    from .inner import LIMIT\n"
        "@export\ndef limit() -> int:\n    return LIMIT\n"
    )
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setenv("PPL_CACHE_DIR", str(tmp_path / "cache"))
    for value in (1, 20):
        (package / "inner.py").write_text(f"LIMIT = {value}\n")
        assert Library("some_kernels.outer").function("limit")() == value
    (package / "inner.py").write_text("LIMIT = 1\n")
    (package / "other.py").write_text("LIMIT = 3\n")
    again = Library("some_kernels.outer")
    assert again.load_built() and again.function("limit")() == 1


@pytest.mark.skipif(os.name == "nt", reason="Windows has no such permissions")
def test_the_cache_is_private_and_code_that_others_can_change_is_not_run(tmp_path, monkeypatch):
    monkeypatch.setenv("PPL_CACHE_DIR", str(tmp_path / "cache"))
    path, umask = cache.directory() / "kernels.bin", os.umask(0)
    try:
        cache.write(path.name, b"code")
    finally:
        os.umask(umask)
    assert path.parent.stat().st_mode & 0o077 == 0 and cache.read(path.name) == b"code"
    path.chmod(0o664)
    assert cache.read(path.name) is None
    cache.write(path.name, b"code")
    assert path.stat().st_mode & 0o022 == 0
