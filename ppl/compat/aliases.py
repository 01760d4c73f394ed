"""`install`: old package names for ppl's modules."""

from __future__ import annotations

import importlib
import importlib.util
import sys
from importlib.machinery import ModuleSpec
from types import ModuleType
from typing import Any

PACKAGES = {"pymc3": "ppl", "theano": "ppl.compat.theano", "arviz": "ppl.compat.arviz"}


def install() -> None:
    """Make `pymc3`, `theano` and `arviz`, with their submodules, import ppl's in this process.

    They take precedence over installed packages of those names. If one of those is imported
    already, nothing is changed and an `ImportError` says so.

    >>> ppl.compat.install()
    >>> import pymc3 as pm
    """
    for old, new in PACKAGES.items():
        if old in sys.modules and sys.modules[old] is not sys.modules.get(new):
            raise ImportError(
                f"The real {old} is imported already. Call ppl.compat.install() before that "
                f"import, or write `import {new} as {old}` where you need ppl's."
            )
    if _FINDER not in sys.meta_path:
        sys.meta_path.insert(0, _FINDER)


class _Finder:
    """Imports the real module and puts that one, not a copy, under the old name."""

    def find_spec(self, name: str, path: Any = None, target: Any = None) -> ModuleSpec | None:
        if name.partition(".")[0] not in PACKAGES:
            return None
        real = _real_name(name)
        if real not in sys.modules and importlib.util.find_spec(real) is None:
            return None
        return ModuleSpec(name, self)  # type: ignore[arg-type]

    def create_module(self, spec: ModuleSpec) -> None:
        return None

    def exec_module(self, module: ModuleType) -> None:
        sys.modules[module.__name__] = importlib.import_module(_real_name(module.__name__))


def _real_name(name: str) -> str:
    package, dot, rest = name.partition(".")
    return PACKAGES[package] + dot + rest


_FINDER = _Finder()
