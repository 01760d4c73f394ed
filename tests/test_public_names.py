"""The public names and their signatures are those in public_names.txt: what the manual shows.

A line there is a promise to users: it may gain optional arguments, and is otherwise neither removed
nor changed. `python -m tests.test_public_names` rewrites the listing after an addition. A class's
members are public only if listed, so add those by hand.
"""

import inspect
import pkgutil
import re
from pathlib import Path

import ppl as pm
from ppl.model import RandomVariable
from ppl.steps import StepContext
from ppl.trace import Predictive, Report
from ppl.variational import Approximation, Inference

ROOT = Path(__file__).parents[1]
LISTING = Path(__file__).with_name("public_names.txt")
PAGES = [ROOT / "README.md", *ROOT.glob("docs/*.md")]
MANUAL = "\n".join(page.read_text("utf-8") for page in PAGES if page.name != "architecture.md")
SHOWN = set(re.findall(r"\w+", " ".join(re.findall(r"```.*?```|`[^`]+`", MANUAL, re.DOTALL))))
SHOWN_PATHS = {f"ppl.{x}" for x in re.findall(r"(?<![\w/.])(?:pm|ppl)\.([a-zA-Z][\w.]*\w)", MANUAL)}
# Users are handed these, so their members are promised, but not their paths.
RESULTS = {
    cls.__name__: cls
    for cls in (Approximation, Inference, Predictive, RandomVariable, Report, StepContext)
}


def is_ours(value):
    home = value.__name__ if inspect.ismodule(value) else getattr(value, "__module__", None) or ""
    return home.partition(".")[0] == "ppl"


def public_names():
    """Everything that an `__all__` leads to from `ppl`, by its dotted path, shortest first."""
    found, modules = {}, [("ppl", pm)]
    for path, module in modules:
        for name in module.__all__:
            value = found[f"{path}.{name}"] = getattr(module, name)
            is_new = inspect.ismodule(value) and all(value is not seen for _, seen in modules)
            if is_new and is_ours(value) and hasattr(value, "__all__"):
                modules.append((f"{path}.{name}", value))
    return found


def shown_names():
    """Those that the manual shows. What `pm` has is shown in a subpackage only by a full path."""
    found = {
        path: value
        for path, value in public_names().items()
        if (name := path.rpartition(".")[2]) in SHOWN
        and (path.startswith(("ppl.math.", "ppl.compat.")) or vars(pm).get(name) is not value)
    }
    found = {f"ppl.{name}": getattr(pm, name) for name in pm.__all__ if name in SHOWN} | found
    paths = sorted(path for path in SHOWN_PATHS if not path.endswith(".dist"))
    return found | {path: pkgutil.resolve_name(path) for path in paths}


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
    found, first_paths = shown_names(), {}
    # A function is written out under its own name, and its other names refer to that.
    for path in sorted(
        found, key=lambda x: not x.endswith(f".{getattr(found[x], '__name__', '')}")
    ):
        value = found[path]
        if not callable(value) or not is_ours(value):
            yield path
        elif (first := first_paths.setdefault(id(value), path)) != path:
            yield f"{path} = {first}"
        else:
            yield path + (arguments(value) if inspect.isclass(value) else signature(value))
    found |= RESULTS
    for line in promised_lines():
        owner, _, name = re.match(r"[\w.]+", line)[0].rpartition(".")
        if inspect.isclass(found.get(owner)) and hasattr(found[owner], name) and name in SHOWN:
            member = getattr(found[owner], name)
            yield f"{owner}.{name}" + (signature(member) if callable(member) else "")


def test_no_public_name_or_signature_is_lost_or_unlisted():
    promised, present = set(promised_lines()), set(present_lines())
    assert sorted(promised - present) == [], (
        "These were removed or changed, or the manual lost them."
    )
    assert sorted(present - promised) == [], f"Add these to {LISTING.name}."


def test_every_public_name_has_a_docstring():
    undocumented = [
        path
        for path, value in public_names().items()
        if is_ours(value) and not (value.__doc__ or "").strip()
    ]
    assert undocumented == []


if __name__ == "__main__":
    LISTING.write_text(
        "".join(f"{line}\n" for line in sorted(set(present_lines()))), encoding="utf-8"
    )
