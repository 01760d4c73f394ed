"""The API reference: every name in tests/public_names.txt, with its signature and docstring.

As an MkDocs hook, this turns `<!-- api: steps -->` into an mkdocstrings entry for each public name
of `ppl.steps`. As a Griffe extension, it describes those names from the live objects, since many
signatures and docstrings are made on import and cannot be read from the source. A name without a
docstring or a page is a warning, which fails `mkdocs build --strict`.
"""

import inspect
import logging
import pkgutil
import re
import sys
import textwrap
from collections import defaultdict
from pathlib import Path
from typing import Any

import griffe

sys.path.insert(0, str(Path(__file__).parents[2]))

import ppl
from tests.test_public_names import RESULTS, is_ours, promised_lines

log = logging.getLogger("mkdocs.plugins.reference")
MARK = re.compile(r"<!-- api: (\w+) -->")
ANCHOR = re.compile(r'id="pm\.([\w.]+)"')


def listing() -> tuple[dict[str, Any], dict[str, list[str]]]:
    """Objects by their paths below `pm`, and each one's other names. Stand-ins are left out."""
    objects, other_names = dict(RESULTS), defaultdict(list)
    for line in promised_lines():
        name, _, first = re.sub(r"\(.*|\bppl\.", "", line).partition(" = ")
        top, *rest = name.split(".")
        if top == "compat" or top not in [*ppl.__all__, *RESULTS]:
            continue
        if first:
            other_names[first].append(name)
        elif top in RESULTS:
            objects[name] = getattr(RESULTS[top], *rest)
        else:
            objects[name] = pkgutil.resolve_name(f"ppl:{name}")
    return objects, other_names


OBJECTS, OTHER_NAMES = listing()
CLASSES = {value: name for name, value in OBJECTS.items() if inspect.isclass(value)}


def package(name: str) -> str:
    """The subpackage of ppl under whose mark a name is shown."""
    top = name.partition(".")[0]
    value = RESULTS.get(top) or getattr(ppl, top)
    return (value.__name__ if inspect.ismodule(value) else value.__module__).split(".")[1]


def entries() -> list[str]:
    """The names with a heading of their own: `pm`'s first, and then each module's in turn."""
    found = [
        name
        for name, value in OBJECTS.items()
        if not inspect.isclass(OBJECTS.get(name.rpartition(".")[0])) and not inspect.ismodule(value)
    ]
    return sorted(found, key=lambda name: name.lower().rpartition("."))


def directive(name: str) -> str:
    # Users are handed a result's class, and `pm` does not have it.
    full = name not in RESULTS
    options = {
        "show_root_full_path": full,
        "show_root_members_full_path": full,
        "toc_label": f"pm.{name}" if full else name,
    }
    return f"::: pm.{name}\n    options: {options}\n"


def link(cls: type) -> str:
    return f"[{CLASSES[cls].rpartition('.')[2]}][pm.{CLASSES[cls]}]"


def on_page_markdown(markdown: str, **_: Any) -> str:
    return MARK.sub(
        lambda mark: "\n".join(directive(name) for name in entries() if package(name) == mark[1]),
        markdown,
    )


def on_post_build(config: Any) -> None:
    pages = Path(config.site_dir).glob("api/*.html")
    shown = {name for page in pages for name in ANCHOR.findall(page.read_text("utf-8"))}
    for name in sorted({*OBJECTS, *OTHER_NAMES} - shown):
        if not inspect.ismodule(OBJECTS.get(name)):
            log.warning("%s is on no page. Is <!-- api: %s --> in docs/api/?", name, package(name))


def as_markdown(docstring: str) -> str:
    """Make a list of the parameters, and highlight the examples."""
    blocks = []
    for block in re.split(r"\n\n|(?<=[.:])\n(?=>>>)", docstring):
        if block.startswith(">>>"):
            block = f"```pycon\n{block}\n```"
        elif block.startswith("    "):
            block = f"```python\n{textwrap.dedent(block)}\n```"
        elif block.startswith("Parameters\n---"):
            block = re.sub(r"^(\S.*?) : ", r"- `\1`: ", block.split("\n", 2)[2], flags=re.MULTILINE)
        blocks.append(block)
    return "\n\n".join(blocks)


def docstring(name: str, value: Any) -> str:
    if type(value) in CLASSES:  # the class has the text, and the instance says how it differs
        return f"An instance of {link(type(value))}: {value}."
    if not (callable(value) or inspect.isdatadescriptor(value) or is_ours(value)):
        return f"A dict of {len(value)} entries." if isinstance(value, dict) else f"`{value!r}`."
    if text := inspect.getdoc(value):
        return as_markdown(text)
    member = name.removeprefix("RandomVariable.")
    if member != name and f"math.{member}" in OBJECTS:
        return f"[pm.math.{member}][] of this variable."
    log.warning("%s has no docstring.", name)
    return ""


def description(name: str, value: Any) -> str:
    parts = [docstring(name, value)]
    if inspect.isclass(value) and (bases := [cls for cls in value.__mro__[1:] if cls in CLASSES]):
        parts.append(f"A subclass of {link(bases[0])}.")
    if others := OTHER_NAMES.get(name):
        parts.append(f"Also named {', '.join(f'`pm.{other}`' for other in others)}.")
    return "\n\n".join(parts)


def parameters(function: Any) -> griffe.Parameters:
    return griffe.Parameters(
        *(
            griffe.Parameter(
                p.name,
                kind=griffe.ParameterKind[p.kind.name.lower()],
                default=None if p.default is p.empty else re.sub(r"<.*>", "...", repr(p.default)),
            )
            for p in inspect.signature(function).parameters.values()
            if p.name != "self"
        )
    )


def described(name: str, value: Any) -> griffe.Object:
    short, text = name.rpartition(".")[2], griffe.Docstring(description(name, value))
    if inspect.isclass(value):
        found = griffe.Class(short, docstring=text)
        if not issubclass(value, Exception) and name not in RESULTS:
            found["__init__"] = griffe.Function("__init__", parameters=parameters(value))
        return found
    if callable(value):
        return griffe.Function(short, parameters=parameters(value), docstring=text)
    return griffe.Attribute(short, docstring=text)


class LiveObjects(griffe.Extension):
    def on_package(self, *, pkg: griffe.Module, **_: Any) -> None:
        for name, value in sorted(OBJECTS.items()):
            if inspect.ismodule(value):
                continue
            parent: Any = pkg
            for part in name.split(".")[:-1]:
                if part not in parent.members:
                    parent[part] = griffe.Module(part, filepath=pkg.filepath)
                parent = parent[part]
            member = described(name, value)
            parent[member.name] = member
