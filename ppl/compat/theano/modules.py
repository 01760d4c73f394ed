"""Module paths that only give another way to names defined elsewhere."""

from __future__ import annotations

import sys
from collections.abc import Callable
from types import ModuleType
from typing import Any

from ppl.common.old_names import explain_missing


class _CallableModule(ModuleType):
    """`scan` and `ifelse` name a function and also a package, and code uses them as both."""

    _function: Callable[..., Any]

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        return self._function(*args, **kwargs)


def submodule(package: str, path: str, call: Any = None, /, **names: Any) -> Any:
    """An importable module that holds `names`. With `call`, it is also that function."""
    name = f"{package}.{path}"
    module = ModuleType(name) if call is None else _CallableModule(name, call.__doc__)
    vars(module).update(names, __path__=[], __getattr__=explain_missing(name), _function=call)
    sys.modules[name] = module
    return module
