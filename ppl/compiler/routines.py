"""The addresses of the ready-made routines that compiled models call."""

from __future__ import annotations

import ctypes
import functools
import importlib
import re
from typing import Any

from ppl.native import Library

ARRAYS = Library("ppl.compiler.kernels.arrays")
MATRICES = Library("ppl.compiler.kernels.matrices")
SPECIAL = Library("ppl.compiler.kernels.special")

_capsule_name = ctypes.PYFUNCTYPE(ctypes.c_char_p, ctypes.py_object)(
    ("PyCapsule_GetName", ctypes.pythonapi)
)
_capsule_pointer = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)(
    ("PyCapsule_GetPointer", ctypes.pythonapi)
)


def _exports(module: str) -> dict[str, Any]:
    return importlib.import_module(module).__pyx_capi__


@functools.cache
def scipy_special(name: str) -> int:
    """The form of a function in `scipy.special` that takes and returns doubles."""
    exports = _exports("scipy.special.cython_special")
    for key in name, f"__pyx_fuse_0{name}", f"__pyx_fuse_1{name}":
        if key in exports and (signature := _capsule_name(exports[key])).startswith(b"double ("):
            return _capsule_pointer(exports[key], signature)
    raise RuntimeError(f"This version of SciPy does not export scipy.special.{name} to C.")


@functools.cache
def scipy_linalg(library: str, name: str) -> int:
    """A routine of SciPy's "blas" or "lapack", or 0 where the kernel must use its own loops.

    SciPy can be built with 64-bit integers. The kernels pass single integers in 64 bits, which
    suits either kind, but they expect 32 in the arrays of `dgetrf` and `dgesdd`.
    """
    capsule = _exports(f"scipy.linalg.cython_{library}")[name]
    signature = _capsule_name(capsule)
    if not re.search(rb"\bint \*", signature):
        if name == "dgetrf":
            return 0
        if name == "dgesdd":
            raise NotImplementedError(
                "A singular value decomposition cannot be compiled with this SciPy, which was "
                "built with 64-bit integers in cython_lapack. Use one of SciPy's own wheels."
            )
    return _capsule_pointer(capsule, signature)
