"""Kernel modules as machine code: built once by numba, cached on disk, loaded by llvmlite.

Importing numba costs half a second and 100 MB, so it runs only in a child process, and only
when the cache has no object for these sources and this processor.
"""

from __future__ import annotations

import contextlib
import ctypes
import functools
import hashlib
import importlib.util
import json
import logging
import os
import stat
import sys
import threading
import time
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any

import numpy as np

from ppl.common.files import replacing
from ppl.common.locks import NO_FORK, Lock
from ppl.native.host import LoadedCode, host_target, load_object

log = logging.getLogger("ppl")

# Each of these saves about half a second: no garbage collection, no BLAS for numba to set up,
# and entering the packages around the kernel module without running them.
_BUILDER = """
import gc, importlib.util, sys
gc.disable()
sys.modules["scipy.linalg"] = None
parts = sys.argv[1].split(".")
for name in ["ppl", *(".".join(parts[:i]) for i in range(1, len(parts)))]:
    sys.modules[name] = importlib.util.module_from_spec(importlib.util.find_spec(name))
    sys.modules[name].__file__ = None
from ppl.native.build import build
print(build(sys.argv[1]).hex())
"""
_DIGEST_SIZE = hashlib.sha256().digest_size
_announcement = threading.Lock()  # taken once, and never released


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
        """Load the code, building it first if the cache does not have it."""
        with self._lock:
            if not self.load_cached():
                began = time.time()
                payload = _build(self.module)
                _save(self.module, payload, began)
                self._link(payload)
            assert self._code is not None
            return self._code

    def load_cached(self) -> bool:
        """Load the code if that needs no build, and say whether it is loaded."""
        with self._lock:
            if self._code is None and (payload := _cached(self.module)):
                self._link(payload)
            return self._code is not None

    def _link(self, payload: bytes) -> None:
        header, _, code = payload.partition(b"\n")
        description = json.loads(header)
        self._signatures = description["signatures"]
        self._code = load_object(code, description["needs"])


def load_together(libraries: Iterable[Library]) -> None:
    """Load several libraries, building side by side those that the cache lacks."""
    missing = [library for library in dict.fromkeys(libraries) if not library.load_cached()]
    if missing:
        from concurrent.futures import ThreadPoolExecutor

        with ThreadPoolExecutor(os.cpu_count()) as pool:
            list(pool.map(Library.load, missing))


def cache_directory() -> Path:
    """Where compiled kernels are kept: `PPL_CACHE_DIR`, or else the user's cache."""
    if chosen := os.environ.get("PPL_CACHE_DIR"):
        return Path(chosen)
    import platformdirs

    return platformdirs.user_cache_path("ppl", appauthor=False)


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


def _cached(module: str) -> bytes | None:
    """The payload that was built from the present text of the sources, if there is one.

    The builder lists the files that it imported. That list is kept under the digest of the module
    alone, and the code under the digest of all of them, so a wrong list finds no code.
    """
    with contextlib.suppress(OSError):
        if names := _read(_list_path(module)):
            return _read(_cache_path(module, _locate(json.loads(names))))
    return None


def _save(module: str, payload: bytes, began: float) -> None:
    """Cache a build, unless a source was edited since it `began`."""
    names = json.loads(payload.partition(b"\n")[0])["sources"]
    sources = _locate(names)
    path = _cache_path(module, sources)
    if not any(began < source.stat().st_mtime <= time.time() for source in sources):
        _write(path, payload)
        _write(_list_path(module), json.dumps(names).encode())


def _list_path(module: str) -> Path:
    return _cache_path(module, _locate([module.replace(".", "/") + ".py"])).with_suffix(".sources")


def _locate(names: list[str]) -> list[Path]:
    """Files that are named from their top package on, such as "ppl/native/kernel.py"."""
    tops = [name.partition("/")[0].removesuffix(".py") for name in names]
    roots = {}
    for top in set(tops):
        if (spec := importlib.util.find_spec(top)) is None:
            raise ModuleNotFoundError(f"no package {top!r} for a kernel module")
        roots[top] = Path(next(iter(spec.submodule_search_locations or [str(spec.origin)]))).parent
    return [roots[top] / name for top, name in zip(tops, names, strict=True)]


def _cache_path(module: str, sources: list[Path]) -> Path:
    import llvmlite

    digest = hashlib.sha256(repr((host_target(), llvmlite.__version__)).encode())
    for source in sources:
        digest.update(os.fsencode(source.name) + b"\0" + source.read_bytes() + b"\0")
    return cache_directory() / f"{module}-{digest.hexdigest()[:24]}.bin"


def _build(module: str) -> bytes:
    import subprocess

    if _announcement.acquire(blocking=False):
        print("ppl: compiling kernels for this machine (once; a few seconds)", file=sys.stderr)
    # The user's numba settings must not reach the kernels. LLVM optimises once, at the end.
    environment = {k: v for k, v in os.environ.items() if not k.startswith("NUMBA_")}
    environment["NUMBA_OPT"] = "0"
    environment["PYTHONPATH"] = os.pathsep.join(os.path.abspath(entry) for entry in sys.path)
    command = [sys.executable, "-P", "-c", _BUILDER, module]
    with NO_FORK:  # a process forked now would keep the pipes open
        child = subprocess.Popen(
            command,
            env=environment,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
        )
    with child:
        try:
            output, errors = child.communicate()
        except BaseException:
            child.kill()
            raise
    if child.returncode:
        raise RuntimeError(f"could not compile {module}:\n{errors.decode(errors='replace')}")
    return bytes.fromhex(output.split()[-1].decode())


def _is_trusted(status: os.stat_result) -> bool:
    """Whether only this user, or root, can have written a file."""
    if not hasattr(os, "geteuid"):
        return True
    return status.st_uid in (0, os.geteuid()) and not status.st_mode & (stat.S_IWGRP | stat.S_IWOTH)


def _read(path: Path) -> bytes | None:
    """The cached payload, unless it is absent, damaged or open to others: it is run as code."""
    try:
        with path.open("rb") as file:
            if not _is_trusted(os.fstat(file.fileno())):
                return None
            stored = file.read()
    except OSError:
        return None
    payload = stored[_DIGEST_SIZE:]
    return payload if hashlib.sha256(payload).digest() == stored[:_DIGEST_SIZE] else None


def _write(path: Path, payload: bytes) -> None:
    directory = path.parent
    try:
        directory.mkdir(0o700, parents=True, exist_ok=True)
        # A directory that the user chose keeps its permissions.
        if not os.environ.get("PPL_CACHE_DIR") and not _is_trusted(directory.stat()):
            directory.chmod(0o700)
        with replacing(path, 0o644) as partial:
            partial.write_bytes(hashlib.sha256(payload).digest() + payload)
        if not _is_trusted(path.stat()):
            _warn_once(directory, "other users can change its files")
    except OSError as error:
        _warn_once(directory, error.strerror)


@functools.cache
def _warn_once(directory: Path, cause: str) -> None:
    log.warning(
        "Could not cache compiled kernels in %s (%s), so every process compiles them again. "
        "Set PPL_CACHE_DIR to a writable directory of your own.",
        directory,
        cause,
    )
