"""What makes two runs the same run: digests of the model, and the settings that shape the draws."""

from __future__ import annotations

import dataclasses
import hashlib
import re
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np

from ppl.graph import Expr, toposort
from ppl.model import Joint
from ppl.steps.protocol import StepMethod
from ppl.store.labels import encode_label

# Raise it whenever a seed's draws, a sampler's state or a model's graph change between releases.
SAMPLER_REVISION = 4

_PLAIN = str | bool | int | float | np.generic | np.ndarray | None


class Digests:
    """Digests of values and graphs that are the same in every process.

    A Python function counts by its name alone.
    """

    def __init__(self) -> None:
        self._nodes: dict[Expr, str] = {}

    def of(self, value: Any) -> str:
        if isinstance(value, Expr):
            return self._of_graph(value)
        hasher = hashlib.sha256()
        for part in self._parts(value):
            hasher.update(part.encode(errors="surrogatepass") if isinstance(part, str) else part)
            hasher.update(b"\0")
        return hasher.hexdigest()[:32]

    def _of_graph(self, root: Expr) -> str:
        for node in toposort([root], stop=self._nodes):
            if node not in self._nodes:
                inputs = "".join(self._nodes[x] for x in node.inputs)
                name = getattr(node, "name", "")
                text = f"{node.op.name} {name!r} {list(map(int, node.shape))} {node.dtype} {inputs}"
                self._nodes[node] = self.of((text, node.attrs))
        return self._nodes[root]

    def _parts(self, value: Any) -> Iterable[Any]:
        if isinstance(value, np.ndarray | np.generic) and value.dtype.kind != "O":
            flat = np.ascontiguousarray(value).reshape(-1)
            return f"{value.dtype} {value.shape}", flat.view(np.uint8)
        if isinstance(value, int):
            return [str(int(value))]
        if value is None or isinstance(value, str | float | slice | range | np.dtype):
            return [repr(value)]
        if isinstance(value, Mapping):
            return sorted(self.of(item) for item in value.items())
        if isinstance(value, list | tuple):
            return ["list", *map(self.of, value)]
        if dataclasses.is_dataclass(value) and not isinstance(value, type):
            fields = [f.name for f in dataclasses.fields(value) if not f.name.startswith("_")]
            return [self.of(getattr(value, name)) for name in fields]
        if hasattr(type(value), "__array__") and not isinstance(value, np.ndarray):
            return [self.of(np.asarray(value))]
        return [getattr(value, "__name__", type(value).__name__)]


def identify(
    joint: Joint, steps: Sequence[StepMethod], names: Sequence[str] | None, **settings: Any
) -> dict[str, dict[str, Any]]:
    """A run's identity as JSON, in parts that can each be named when they differ."""
    digests, snapshot = Digests(), joint.snapshot()
    data = snapshot.constant_data | snapshot.observed_data
    recorded = list(joint.outputs if names is None else names)
    joint.bytes_per_draw(recorded)  # refuses an unknown name
    terms = {term.name: digests.of(term.logp) for term in joint.terms}
    derived = {f"{x} (as recorded)": digests.of(joint.outputs[x]) for x in recorded}
    layout = [f"{slot.name}{list(map(int, slot.shape))}" for slot in joint.layout]
    settings = settings | {"step": [repr(step) for step in steps], "trace": recorded}
    settings["sampler revision"] = SAMPLER_REVISION
    for number, step in enumerate(steps):
        for name, value in vars(step).items():
            if not name.startswith("_") and _is_setting(value):
                is_short = value is None or isinstance(value, str | int | float)
                label = f"{name} of step {number + 1} ({type(step).__name__})"
                settings[label] = str(value) if is_short else digests.of(value)
    return {
        "variables": {"free": layout},
        "data": {name: digests.of(array) for name, array in data.items()},
        "terms": terms,
        "settings": settings,
        "recorded": derived,
        "dims": {name: list(dims) for name, dims in snapshot.dims.items()},
        "labels": {dim: digests.of(_as_text(each)) for dim, each in snapshot.coords.items()},
    }


def _as_text(labels: Sequence[Any]) -> str:
    """The labels as they are stored, less the addresses in the text of arbitrary objects."""
    return re.sub(r" at 0x\w+>", ">", repr([encode_label(label, set()) for label in labels]))


def other_release(stored: Mapping[str, Any]) -> str | None:
    """Why this release cannot continue a run, if it cannot."""
    revision = stored["settings"].get("sampler revision", 1)
    if revision == SAMPLER_REVISION:
        return None
    return (
        f"another release of ppl, whose samplers are of revision {revision}, not "
        f"{SAMPLER_REVISION}. pm.load_trace opens it, and pm.sample(trace=pm.load_trace(...)) goes "
        "on from its last draws"
    )


def _is_setting(value: Any) -> bool:
    """Whether a step's attribute is a setting, such as `scaling=[1, 2]`, and not mutable state."""
    if isinstance(value, list | tuple | Mapping):
        entries = value.values() if isinstance(value, Mapping) else value
        return bool(value) and all(map(_is_setting, entries))
    return isinstance(value, _PLAIN) or hasattr(value, "__name__")


def difference(stored: Mapping[str, Any], present: Mapping[str, Any]) -> str | None:
    """How the run that made a store differs from this one, in words."""
    if cause := other_release(stored):
        return cause
    for part in present:
        old, new = stored[part], present[part]
        name = next((k for k in [*new, *old] if old.get(k) != new.get(k)), None)
        if name is None:
            continue
        if part == "variables":
            changed = [x for x in old[name] + new[name] if (x in old[name]) != (x in new[name])]
            what = f"only one of the two has {changed[0]}" if changed else "their order differs"
            return f"another model, with other free variables: {what}"
        if part == "settings":
            before, now = _short(old.get(name)), _short(new.get(name))
            return f"other settings: {name} was {before}, and is now {now}"
        if part == "dims":
            return f"other labels: the dims of {name!r} were {old.get(name)}, not {new.get(name)}"
        if part == "labels":
            return f"other labels of the dimension {name!r}"
        if name not in old or name not in new:
            return f"another model: only one of the two has {name!r}"
        if part == "data":
            return f"other data: the values of {name!r} differ"
        return (
            f"another model or other data: {name!r} differs in its distribution, its formula or "
            "the numbers in it"
        )
    return None


def _short(value: Any) -> str:
    text = str(value)
    return text if len(text) <= 120 else f"{text[:120]}..."
