"""Applying the table of old spellings to the package."""

from __future__ import annotations

import difflib
import functools
import importlib
import inspect
import logging
import operator
import sys
from collections.abc import Callable, Iterable, Mapping
from types import ModuleType
from typing import Any

from ppl.compat.forms import OLD_FORMS
from ppl.compat.spellings import MISSING, OLD_KEYWORDS, OLD_MODULES, OLD_NAMES, Keywords, Meaning

log = logging.getLogger("ppl")


def accept_old_spellings() -> None:
    """Give `ppl`, `ppl.stats` and `ppl.plots` the old keywords and names, and add old modules."""
    for package in "ppl", "ppl.stats", "ppl.plots":
        names = vars(sys.modules[package])
        names.update({name: _adapted(value) for name, value in names.items()})
        names["__getattr__"] = functools.partial(_look_up, package, names.get("__getattr__"))
    for path, sources in OLD_MODULES.items():
        parent, _, name = f"ppl.{path}".rpartition(".")
        if name not in vars(sys.modules[parent]):
            module = sys.modules[f"ppl.{path}"] = _OldModule(f"ppl.{path}", sources)
            setattr(sys.modules[parent], name, module)


def _look_up(package: str, load: Callable[[str], Any] | None, name: str) -> Any:
    """A name that the package imports on first use, or else an old one."""
    module = sys.modules[package]
    if load is None or name not in module.__all__:
        return old_name(name, package)
    vars(module)[name] = _adapted(load(name))
    return vars(module)[name]


def old_name(name: str, module: str = "ppl") -> Any:
    """What an old name is today, for a module's `__getattr__`."""
    if name == "__version__":
        from importlib.metadata import version

        return version("ppl")
    today, known = OLD_NAMES.get(name), dir(sys.modules[module])
    if today is None or not (module == "ppl" or today in known or today.startswith("compat.")):
        raise no_such_name(module, name, known)
    return operator.attrgetter(today)(sys.modules["ppl"])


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


def _adapted(value: Any) -> Any:
    """`value`, taking old keywords too if it is a function that had any and is not yet adapted."""
    is_due = inspect.isfunction(value) and value.__module__ != "ppl"
    return _with_old_keywords(value) if is_due and value.__name__ in OLD_KEYWORDS else value


@functools.cache
def _with_old_keywords(function: Callable[..., Any]) -> Callable[..., Any]:
    name = function.__name__

    def translated(*args: Any, **kwargs: Any) -> Any:
        return function(*args, **_translate(name, function, OLD_KEYWORDS[name], kwargs))

    def reformed(*args: Any, **kwargs: Any) -> Any:
        return OLD_FORMS[name](translated, *args, **kwargs)

    wrapper = functools.wraps(function)(reformed if name in OLD_FORMS else translated)
    wrapper.__module__, wrapper.__qualname__ = "ppl", name  # where pickle finds it
    return wrapper


def _translate(
    name: str, function: Callable[..., Any], meanings: Mapping[str, Meaning], given: Keywords
) -> Keywords:
    if meanings.keys().isdisjoint(given):
        return given
    own = inspect.signature(function).parameters
    old = {key: value for key, value in given.items() if key in meanings and key not in own}
    result = {key: value for key, value in given.items() if key not in old}
    for key, value in old.items():
        meaning = meanings[key]
        if meaning is None:
            if value is not None and value is not False:
                log.warning("%s: %s has no effect in ppl.", name, key)
            continue
        for new, setting in (
            {meaning: value} if isinstance(meaning, str) else meaning(value)
        ).items():
            if setting is None:
                continue
            if result.get(new) is not None:
                raise TypeError(f"{name}() got {new!r} twice, once as the older {key!r}.")
            result[new] = setting
    return result
