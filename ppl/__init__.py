"""Bayesian models in PyMC3's language, compiled in milliseconds."""

import lazy_loader as _lazy_loader

from ppl import distributions, math, plots, stats  # noqa: F401
from ppl.compat.adapt import accept_old_spellings as _accept_old_spellings

# The names are listed in `__init__.pyi`, which type checkers read too.
__getattr__, __dir__, __all__ = _lazy_loader.attach_stub(__name__, __file__)

# What a plain fit needs is imported now, so that the first fit is as quick as the next.
for _package in math, distributions:
    for _name in sorted({*_package.__all__} - {"EulerMaruyama", "HiddenMarkov"}):
        getattr(_package, _name)
_accept_old_spellings()
__getattr__("sample")
