"""A module's `__getattr__` for PyMC3's names: today's object, or an error with what to use."""

from __future__ import annotations

import difflib
import pkgutil
import sys
from collections.abc import Callable, Iterable
from typing import Any

import lazy_loader

from ppl.common.spellings import MISSING, OLD_NAMES
from ppl.common.version import __version__


def attach_with_old_names(
    package: str, file: str
) -> tuple[Callable[[str], Any], Callable[[], list[str]], list[str]]:
    """`lazy_loader.attach_stub`, with a `__getattr__` that knows the old names too."""
    load, listing, names = lazy_loader.attach_stub(package, file)
    return (lambda name: load(name) if name in names else old_name(name, package)), listing, names


def old_name(name: str, module: str = "ppl") -> Any:
    """What an old name is today, for a module's `__getattr__`."""
    if name == "__version__":
        return __version__
    today, known = OLD_NAMES.get(name), dir(sys.modules[module])
    if today is None or not (module == "ppl" or today in known or today.startswith("compat.")):
        raise no_such_name(module, name, known)
    return pkgutil.resolve_name(f"ppl.{today}")


def no_such_name(module: str, name: str, known: Iterable[str]) -> AttributeError:
    """The error for a name that a module lacks, with what to use."""
    advice = ""
    if name in MISSING:
        advice = f": ppl does not provide it. Use {MISSING[name]}."
    elif not name.startswith("_"):
        close = difflib.get_close_matches(name, [x for x in known if x[0] != "_"], 1, 0.75)
        advice = (
            f". Did you mean {close[0]!r}?" if close else "; docs/pymc3.md says what ppl lacks."
        )
    return AttributeError(f"module {module!r} has no attribute {name!r}{advice}")


def explain_missing(module: str) -> Callable[[str], Any]:
    """A `__getattr__` for a module that has no old names, only missing ones."""

    def lookup(name: str) -> Any:
        raise no_such_name(module, name, vars(sys.modules[module]))

    return lookup
