"""Diagnostics, summaries and model comparison."""

import pkgutil
from typing import Any

from ppl.common.old_names import attach_with_old_names

_load, __dir__, __all__ = attach_with_old_names(__name__, __file__)


def __getattr__(name: str) -> Any:
    # PyMC3 has `loo` here too. It may refit the model, so it is defined above this package.
    return pkgutil.resolve_name("ppl:loo") if name == "loo" else _load(name)
