"""PyMC3's module paths, and `install`, which adds the old package names."""

from __future__ import annotations

import importlib
import importlib.util
import sys
from importlib.machinery import ModuleSpec
from types import ModuleType
from typing import Any

from ppl.common.old_names import no_such_name
from ppl.common.spellings import OLD_MODULES

PACKAGES = {"pymc3": "ppl", "theano": "ppl.compat.theano", "arviz": "ppl.compat.arviz"}
LATER = {"pymc": "ppl", "aesara": "ppl.compat.theano", "pytensor": "ppl.compat.theano"}


def install(later: bool = False) -> None:
    """Make `pymc3`, `theano` and `arviz` import ppl's, and with `later` their successors too.

    They take precedence over installed packages of those names. If one of those is imported
    already, nothing is changed and an `ImportError` says so.

    >>> ppl.compat.install()
    >>> import pymc3 as pm
    """
    packages = PACKAGES | LATER if later else PACKAGES
    for old, new in packages.items():
        if old in sys.modules and sys.modules[old] is not sys.modules.get(new):
            raise ImportError(
                f"The real {old} is imported already. Call ppl.compat.install() before that "
                f"import, or write `import {new} as {old}` where you need ppl's."
            )
    _FINDER.names.update(packages)
    if _FINDER not in sys.meta_path:
        sys.meta_path.insert(0, _FINDER)


def add_old_modules() -> None:
    """Make PyMC3's module paths, such as `ppl.distributions.continuous`, importable."""
    for path, sources in OLD_MODULES.items():
        parent, _, name = f"ppl.{path}".rpartition(".")
        module = sys.modules[f"ppl.{path}"] = _OldModule(f"ppl.{path}", sources)
        setattr(sys.modules[parent], name, module)


class _OldModule(ModuleType):
    """A module path of PyMC3, whose names are looked up where they live now."""

    def __init__(self, name: str, sources: tuple[str, ...]) -> None:
        super().__init__(name)
        self.__path__: list[str] = []
        self._sources = [f"ppl.{source}".rstrip(".") for source in sources]

    def __getattr__(self, name: str) -> Any:
        modules = [importlib.import_module(source) for source in self._sources]
        if name == "__all__":
            return [each for module in modules for each in module.__all__]
        for module in () if name.startswith("__") else modules:
            if hasattr(module, name):
                return getattr(module, name)
        raise no_such_name(self.__name__, name, self.__all__)


class _Finder:
    """Imports the real module and puts that one, not a copy, under the old name."""

    def __init__(self) -> None:
        self.names: set[str] = set()

    def find_spec(self, name: str, path: Any = None, target: Any = None) -> ModuleSpec | None:
        if name.partition(".")[0] not in self.names:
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
    return (PACKAGES | LATER)[package] + dot + rest


_FINDER = _Finder()
