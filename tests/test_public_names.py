"""The public names and their signatures are those in public_names.txt.

A line there is a promise to users: it may gain optional arguments, and is otherwise neither removed
nor changed. `python -m tests.test_public_names` rewrites the listing after an addition. Every name
in an `__all__` is listed. A class's members are public only if listed, so add those by hand.
"""

import importlib
import inspect
import re
from pathlib import Path

import ppl as pm

LISTING = Path(__file__).with_name("public_names.txt")
PACKAGES = [
    "ppl",
    "ppl.inference",
    "ppl.markov",
    "ppl.model",
    "ppl.steps",
    "ppl.store",
    "ppl.trace",
]


def is_ours(value):
    home = value.__name__ if inspect.ismodule(value) else getattr(value, "__module__", None) or ""
    return home.partition(".")[0] == "ppl"


def public_names():
    """Everything that an `__all__` leads to from the public packages, by its dotted path."""
    found = {}
    modules = [importlib.import_module(name) for name in PACKAGES]
    for module in modules:
        for name in module.__all__:
            value = found[f"{module.__name__}.{name}"] = getattr(module, name)
            is_new = inspect.ismodule(value) and is_ours(value) and value not in modules
            if is_new and hasattr(value, "__all__"):
                modules.append(value)
    return found


def signature(function):
    """Without annotations, whose spelling is no promise."""
    bare = [
        parameter.replace(annotation=parameter.empty)
        for parameter in inspect.signature(function).parameters.values()
        if parameter.name != "self"
    ]
    return re.sub(r"<[^<>]*>+", "...", str(inspect.Signature(bare)))


def arguments(cls):
    """A distribution's parameters, or the arguments of any other class."""
    if issubclass(cls, pm.Distribution) and cls.parametrise:
        return signature(cls.parametrise)
    if issubclass(cls, pm.Distribution) and cls.domains:
        return f"({', '.join(cls.domains)})"
    return signature(cls.__init__) if is_ours(cls.__init__) else ""


def promised_lines():
    return LISTING.read_text(encoding="utf-8").splitlines()


def present_lines():
    found, first_paths = public_names(), {}
    for path, value in found.items():
        if not callable(value) or not is_ours(value):
            yield path
        elif (first := first_paths.setdefault(id(inspect.unwrap(value)), path)) != path:
            yield f"{path} = {first}"
        else:
            yield path + (arguments(value) if inspect.isclass(value) else signature(value))
    for line in promised_lines():
        owner, _, name = re.match(r"[\w.]+", line)[0].rpartition(".")
        if inspect.isclass(found.get(owner)) and hasattr(found[owner], name):
            member = getattr(found[owner], name)
            yield f"{owner}.{name}" + (signature(member) if callable(member) else "")


def test_no_public_name_or_signature_is_lost_or_unlisted():
    promised, present = set(promised_lines()), set(present_lines())
    assert sorted(promised - present) == [], "These were removed or changed."
    assert sorted(present - promised) == [], f"Add these to {LISTING.name}."


def test_every_public_name_has_a_docstring():
    undocumented = [
        path
        for path, value in public_names().items()
        if is_ours(value) and not (value.__doc__ or "").strip()
    ]
    assert undocumented == []


if __name__ == "__main__":
    LISTING.write_text("".join(f"{line}\n" for line in sorted(present_lines())), encoding="utf-8")
