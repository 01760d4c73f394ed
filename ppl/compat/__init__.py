"""Running code that was written for PyMC3, Theano and the ArviZ of their time.

Old spellings work on `ppl` itself. `ppl.compat.theano` and `ppl.compat.arviz` stand in for those
packages, and `install()` gives all three their old names.
"""

import importlib
from typing import Any

from ppl.compat import dist_math, functions  # noqa: F401  (old modules look their names up here)
from ppl.compat.aliases import install

__all__ = ["install"]


def __getattr__(name: str) -> Any:
    if name in ("arviz", "theano"):
        return importlib.import_module(f"{__name__}.{name}")
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
