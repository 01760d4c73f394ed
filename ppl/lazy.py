"""Names of a package that are imported on first use, which keeps `import ppl` fast."""

from __future__ import annotations

import ast
import functools
import importlib
import inspect
import sys
from collections.abc import Callable
from typing import Any


def on_first_use(package: str) -> tuple[Callable[[str], Any], Callable[[], list[str]]]:
    """A package's `__getattr__` and `__dir__`, which serve its imports under `if TYPE_CHECKING:`.

    Type checkers and the running program thus read the same list.
    """
    module = sys.modules[package]

    def load(name: str) -> Any:
        if name.startswith("_") or name not in _deferred(package):
            raise AttributeError(f"module {package!r} has no attribute {name!r}")
        home, original = _deferred(package)[name]
        if home == package:
            return importlib.import_module(f"{home}.{original}")
        return getattr(importlib.import_module(home), original)

    def names() -> list[str]:
        return [*module.__all__, *(name for name in vars(module) if name.startswith("__"))]

    return load, names


@functools.cache
def _deferred(package: str) -> dict[str, tuple[str, str]]:
    """For each deferred name, the module that has it and its name there."""
    return {
        alias.asname or alias.name: (line.module, alias.name)
        for block in ast.parse(inspect.getsource(sys.modules[package])).body
        if isinstance(block, ast.If) and ast.unparse(block.test) == "TYPE_CHECKING"
        for line in block.body
        if isinstance(line, ast.ImportFrom) and line.module
        for alias in line.names
    }
