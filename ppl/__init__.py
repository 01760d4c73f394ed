"""Bayesian models in PyMC3's language, compiled in milliseconds."""

from ppl import distributions, math
from ppl.common.old_names import attach_with_old_names as _attach
from ppl.compat.aliases import add_old_modules as _add_old_modules

# The names are listed in `__init__.pyi`, which type checkers read too.
__getattr__, __dir__, __all__ = _attach(__name__, __file__)

# What a plain fit needs is imported now, so that the first fit is as quick as the next.
_RARE = {"CAR", "CustomDist", "EulerMaruyama", "HiddenMarkov", "ICAR", "KroneckerNormal"}
for _package in math, distributions:
    for _name in sorted({*_package.__all__} - _RARE):
        getattr(_package, _name)
__getattr__("sample")
_add_old_modules()
