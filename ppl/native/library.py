"""Kernel modules as machine code: generated from their bitcode once, and cached on disk."""

from __future__ import annotations

import ctypes
import hashlib
import os
from collections.abc import Callable, Iterable
from typing import Any

import numpy as np

from ppl.common.locks import Lock
from ppl.native import bitcode, cache
from ppl.native.host import LoadedCode, binding, host_target, load_object
from ppl.native.portable import machine_code


class Library:
    """The exported functions of a kernel module. Nothing is read or built until first use.

    >>> kernels = Library("ppl.steps.hmc.nuts_kernel")
    >>> address = kernels.address("step")
    """

    def __init__(self, module: str) -> None:
        self.module = module
        self._lock = Lock()
        self._code: LoadedCode | None = None
        self._signatures: dict[str, list[str]] = {}
        self._functions: dict[str, Callable[..., Any]] = {}

    def __reduce__(self) -> tuple[type, tuple[str]]:
        return Library, (self.module,)

    def address(self, name: str) -> int:
        """The C entry point of an exported function."""
        return self.load().address(name)

    def function(self, name: str) -> Callable[..., Any]:
        """An exported function as a callable that releases the GIL.

        A pointer argument takes a contiguous array of the right dtype, an address or None.
        """
        if name not in self._functions:
            address = self.address(name)
            prototype = ctypes.CFUNCTYPE(*(_C_TYPES[kind] for kind in self._signatures[name]))
            self._functions[name] = prototype(address)
        return self._functions[name]

    def load(self) -> LoadedCode:
        """Load the code, first making whatever the package and the cache lack."""
        with self._lock:
            if not self.load_built():
                self._link(bitcode.make(self.module))
            assert self._code is not None
            return self._code

    def load_built(self) -> bool:
        """Load the code if that needs no numba, and say whether it is loaded."""
        with self._lock:
            if self._code is None and (payload := bitcode.find(self.module)):
                self._link(payload)
            return self._code is not None

    def _link(self, payload: bytes) -> None:
        import llvmlite

        description, portable = bitcode.split(payload)
        if description["llvm"] > binding().llvm_version_info[0]:
            raise ImportError(
                f"This ppl was built with llvmlite {description['llvmlite']}, and llvmlite "
                f"{llvmlite.__version__} cannot read its kernels. Upgrade llvmlite."
            )
        key = hashlib.sha256(payload + repr((host_target(), llvmlite.__version__)).encode())
        name = f"{self.module}-{key.hexdigest()[:24]}.bin"
        if (code := cache.read(name)) is None:
            code = machine_code(portable)
            cache.write(name, code)
        self._signatures = description["signatures"]
        self._code = load_object(code, description["needs"])


def load_together(libraries: Iterable[Library]) -> None:
    """Load several libraries, building side by side those that have no bitcode yet."""
    missing = [library for library in dict.fromkeys(libraries) if not library.load_built()]
    if missing:
        from concurrent.futures import ThreadPoolExecutor

        with ThreadPoolExecutor(os.cpu_count()) as pool:
            list(pool.map(Library.load, missing))


def _pointer_to(dtype: type | None) -> type:
    class Pointer(ctypes.c_void_p):
        @classmethod
        def from_param(cls, value: Any) -> Any:
            if isinstance(value, np.ndarray):
                if not value.flags.c_contiguous or (dtype and value.dtype != dtype):
                    raise TypeError(f"expected a contiguous array of {dtype}, got {value.dtype}")
                value = value.ctypes.data
            return ctypes.c_void_p(value)

    return Pointer


_C_TYPES: dict[str, Any] = {
    "none": None,
    "int64": ctypes.c_int64,
    "float64": ctypes.c_double,
    "float64*": _pointer_to(np.float64),
    "int64*": _pointer_to(np.int64),
    "uint64*": _pointer_to(np.uint64),
    "uint8*": _pointer_to(None),
}
