"""SciPy can be built with 64-bit integers. NumPy's wheels bring such a LAPACK, which stands in."""

import ctypes

import numpy as np
import pytest
from threadpoolctl import threadpool_info

from ppl.compiler import compile_density, routines
from ppl.graph import Placeholder

new_capsule = ctypes.PYFUNCTYPE(ctypes.py_object, *[ctypes.c_void_p] * 3)(
    ("PyCapsule_New", ctypes.pythonapi)
)
SIGNATURE = b"void (char *, int64_t *, double *, int64_t *)"
NAMES = "dgemm", "dtrsm", "dpotrf", "dgetrf", "dsyevd", "dgesdd", "dgeqrf", "dorgqr"


@pytest.fixture
def wide_integers(monkeypatch):
    paths = [x["filepath"] for x in threadpool_info() if "scipy_openblas64" in x["filepath"]]
    if not paths:
        pytest.skip("this NumPy has no OpenBLAS with 64-bit integers")
    library = ctypes.CDLL(paths[0])
    exports = {name: new_capsule(library[f"scipy_{name}_64_"], SIGNATURE, None) for name in NAMES}
    monkeypatch.setattr(routines, "_exports", lambda module: exports)
    routines.scipy_linalg.cache_clear()
    yield
    routines.scipy_linalg.cache_clear()


def test_linear_algebra_is_right_or_refused_with_64_bit_integers(wide_integers):
    a = np.random.default_rng(0).normal(size=(67, 67))
    x = Placeholder("x", a.shape)

    def total(m):
        square = m @ m.T + np.eye(67)
        parts = np.linalg.solve(m, a[0]), np.linalg.slogdet(m)[1], np.linalg.cholesky(square)
        parts += np.linalg.eigh(square)[0] ** 0.5, np.linalg.qr(m)[1] ** 2
        return sum(part.sum() for part in parts)

    np.testing.assert_allclose(compile_density(total(x), [x])(a.ravel())[0], total(a))
    with pytest.raises(NotImplementedError, match="64-bit integers"):
        compile_density(np.linalg.svd(x, compute_uv=False).sum(), [x])


def test_the_usual_scipy_serves_every_routine():
    assert all(routines.scipy_linalg("lapack", name) for name in NAMES[2:])
