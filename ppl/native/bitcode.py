"""Kernel modules as LLVM bitcode, which is the same for every processor and system.

The package's build makes it, so an installed ppl needs no numba. In a checkout, a module that
was edited since then, or never built, is built on first use and cached.

The builder lists the files that it imported. That list is kept under the digest of the module
alone, and the bitcode under the digest of all of them, so bitcode of other sources is not found.
"""

from __future__ import annotations

import hashlib
import importlib.util
import json
import os
import sys
import threading
import time
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any

from ppl.common.files import replacing
from ppl.common.locks import NO_FORK
from ppl.native import cache

SHIPPED = Path(__file__).with_name("shipped")

# Each of these saves about half a second: no garbage collection, no BLAS for numba to set up,
# and entering ppl's packages without running them. The last also lets NumPy and numba suffice.
_BUILDER = """
import gc, pathlib, sys, types
gc.disable()
sys.modules["scipy.linalg"] = None
root = pathlib.Path(sys.argv[2])
for file in root.rglob("__init__.py"):
    package = types.ModuleType(".".join(file.parent.relative_to(root.parent).parts))
    package.__path__ = [str(file.parent)]
    sys.modules[package.__name__] = package
from ppl.native.build import build
print(build(sys.argv[1]).hex())
"""
_ROOT = Path(__file__).absolute().parents[1]
_announcement = threading.Lock()  # taken once, and never released


def split(payload: bytes) -> tuple[dict[str, Any], bytes]:
    """The description, which is a line of JSON, and the code after it."""
    header, _, code = payload.partition(b"\n")
    return json.loads(header), code


def find(module: str) -> bytes | None:
    """The payload that was built from the present text of the sources, if there is one."""
    return _find(module, _read_shipped) or _find(module, cache.read)


def make(module: str) -> bytes:
    """Build a module, and cache it."""
    if importlib.util.find_spec("numba") is None:
        raise ImportError(
            f"ppl has no compiled kernels for {module}: its sources were edited, or were not "
            "installed by pip. Install ppl again, or install numba, which compiles them."
        )
    if _announcement.acquire(blocking=False):
        print("ppl: building kernels from their sources (once)", file=sys.stderr)
    began = time.time()
    payload = _build(module)
    sources = _locate(list(split(payload)[0]["sources"]))
    if not any(began < source.stat().st_mtime <= time.time() for source in sources):
        for name, content in _files(module, payload).items():
            cache.write(name, content)
    return payload


def kernel_modules() -> list[str]:
    """The modules of ppl that export kernels, the largest first."""
    files = [file for file in sorted(_ROOT.rglob("*.py")) if b"\n@export" in file.read_bytes()]
    files.sort(key=lambda file: -file.stat().st_size)
    return [".".join(file.relative_to(_ROOT.parent).with_suffix("").parts) for file in files]


def ship(modules: Iterable[str], builder: str) -> None:
    """Leave in `SHIPPED` these modules, as the numba of version `builder` makes them."""
    from concurrent.futures import ThreadPoolExecutor

    def files_of(module: str) -> Iterable[str]:
        payload = _find(module, _read_shipped)
        if payload is None or split(payload)[0]["numba"] != builder:
            payload = _build(module)
        files = _files(module, payload)
        for name, content in files.items():
            with replacing(SHIPPED / name) as partial:
                partial.write_bytes(content)
        return files

    SHIPPED.mkdir(exist_ok=True)
    with ThreadPoolExecutor(min(os.cpu_count() or 1, 8)) as pool:
        current = {name for names in pool.map(files_of, modules) for name in names}
    for path in SHIPPED.iterdir():
        if path.name not in current:
            path.unlink()


def _read_shipped(name: str) -> bytes | None:
    path = SHIPPED / name
    return path.read_bytes() if path.exists() else None


def _find(module: str, read: Callable[[str], bytes | None]) -> bytes | None:
    names = read(_list_name(module))
    try:
        return names and read(_name(module, json.loads(names), "bc"))
    except FileNotFoundError:  # a listed source is gone
        return None


def _files(module: str, payload: bytes) -> dict[str, bytes]:
    names = list(split(payload)[0]["sources"])
    return {_name(module, names, "bc"): payload, _list_name(module): json.dumps(names).encode()}


def _list_name(module: str) -> str:
    return _name(module, [module.replace(".", "/") + ".py"], "sources")


def _name(module: str, sources: list[str], suffix: str) -> str:
    digest = hashlib.sha256()
    for name, source in zip(sources, _locate(sources), strict=True):
        digest.update(name.encode() + b"\0" + source.read_bytes() + b"\0")
    return f"{module}-{digest.hexdigest()[:24]}.{suffix}"


def _locate(names: list[str]) -> list[Path]:
    """Files that are named from their top package on, such as "ppl/native/kernel.py"."""
    tops = [name.partition("/")[0].removesuffix(".py") for name in names]
    roots = {"ppl": _ROOT.parent}
    for top in set(tops) - {"ppl"}:
        if (spec := importlib.util.find_spec(top)) is None:
            raise ModuleNotFoundError(f"no package {top!r} for a kernel module")
        roots[top] = Path(next(iter(spec.submodule_search_locations or [str(spec.origin)]))).parent
    return [roots[top] / name for top, name in zip(tops, names, strict=True)]


def _build(module: str) -> bytes:
    """Run numba in a child process: importing it costs half a second and 100 MB."""
    import subprocess

    # The user's numba settings must not reach the kernels, from the environment or from a file
    # in the working directory. LLVM optimises once, at the end.
    environment = {k: v for k, v in os.environ.items() if not k.startswith("NUMBA_")}
    environment["NUMBA_OPT"] = "0"
    environment.pop("PYTHONDONTWRITEBYTECODE", None)  # each child would parse numba's sources again
    environment["PYTHONPATH"] = os.pathsep.join(os.path.abspath(entry) for entry in sys.path)
    with NO_FORK:  # a process forked now would keep the pipes open
        child = subprocess.Popen(
            [sys.executable, "-P", "-c", _BUILDER, module, _ROOT],
            cwd=_ROOT,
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
