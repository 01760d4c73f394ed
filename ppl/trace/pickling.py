"""A pickled result is versioned plain data, so that it opens whatever is renamed inside ppl.

It names one class of ours, that of the result. `tests/trace/pickles` has a sample of each version.
"""

from __future__ import annotations

import io
import pickle
import pkgutil
from types import FunctionType
from typing import TYPE_CHECKING, Any

from ppl.trace.draws import Draws
from ppl.trace.report import Report

if TYPE_CHECKING:
    from ppl.trace.origin import Origin

VERSION = 1

# The parts of a likelihood, from their names in a pickle, which never change, to where they are.
# The first release pickled them by path: if one moves, give `_Unpickler` a `find_class` for it.
_PARTS = {
    "snapshot": "ppl.model.snapshot:Snapshot",
    "summed": "ppl.model.joint.row_labels:SummedLikelihood",
    "labels": "ppl.model.joint.row_labels:_Labels",
    "rows": "ppl.model.joint.row_labels:_Batch",
    "graph": "ppl.graph.walk:_unflatten",
    "constant": "ppl.graph.walk:_broadcast_constant",
    "op": "ppl.graph.op:_op_named",
    "placeholder": "ppl.graph.named:Placeholder",
    "loop": "ppl.graph.loop:Body",
    "branch": "ppl.graph.branch:Subgraph",
    "callback": "ppl.graph.callback:Callback",
    "callback gradient": "ppl.math.black_box:_slopes",
    "callback results": "ppl.math.black_box:_joined",
    "callback results gradient": "ppl.math.black_box:_joined_slopes",
}
_PART_NAMES = {path: name for name, path in _PARTS.items()}
# From the attributes of a trace to their names in a pickle.
_ARRAYS = {"_values": "values", "_stats": "stats", "_length": "draws", "chains": "chains"}


class _Pickler(pickle.Pickler):
    def persistent_id(self, value: Any) -> str | None:
        if isinstance(value, type | FunctionType):
            return _PART_NAMES.get(f"{value.__module__}:{value.__qualname__}")
        return None


class _Unpickler(pickle.Unpickler):
    def persistent_load(self, name: str) -> Any:
        return pkgutil.resolve_name(_PARTS[name])


def dump_likelihood(likelihood: Any) -> bytes:
    file = io.BytesIO()
    _Pickler(file).dump(likelihood)
    return file.getvalue()


def load_likelihood(data: bytes) -> Any:
    return _Unpickler(io.BytesIO(data)).load()


class _AsDict:
    """An origin that pickles as a dict. A copy shares it, and so keeps any likelihood."""

    def __init__(self, origin: Origin) -> None:
        self.origin = origin

    def __reduce__(self) -> tuple[Any, ...]:
        return dict, (self.origin.__getstate__(),)

    def __deepcopy__(self, memo: dict[int, Any]) -> _AsDict:
        return self


def to_plain(attributes: dict[str, Any]) -> dict[str, Any]:
    """The state to pickle, from the attributes of a trace or a predictive result."""
    rest = {name: x for name, x in attributes.items() if name not in ("_datasets", "_shown")}
    state = {"version": VERSION, "origin": _AsDict(rest.pop("origin"))}
    state["groups"] = {
        group: {name: (x.source, x.dims, x.coords) for name, x in variables.items()}
        for group, variables in rest.pop("_added").items()
    }
    if "_values" in rest:
        state |= {key: rest.pop(name) for name, key in _ARRAYS.items()}
        state["report"] = dict(vars(rest.pop("report")))
    return state | {"attributes": rest}


def from_plain(state: dict[str, Any]) -> dict[str, Any]:
    """The attributes of a result, from its pickled state."""
    from ppl.trace.origin import Origin

    if "_added" in state:  # the first release pickled the attributes themselves
        return state | ({"report": _report(vars(state["report"]))} if "report" in state else {})
    if state["version"] > VERSION:
        raise pickle.UnpicklingError(
            f"This result was pickled by a later ppl, in version {state['version']} of the format. "
            f"This one reads up to version {VERSION}: upgrade ppl-bayes."
        )
    origin = state["origin"]
    attributes = state["attributes"] | {
        "origin": origin.origin if isinstance(origin, _AsDict) else Origin(**origin),
        "_added": {
            group: {name: Draws(name, *parts) for name, parts in variables.items()}
            for group, variables in state["groups"].items()
        },
        "_datasets": {},
    }
    if "values" in state:
        attributes |= {name: state[key] for name, key in _ARRAYS.items()}
        attributes |= {"report": _report(state["report"]), "_shown": {}}
    return attributes


def _report(fields: dict[str, Any]) -> Report:
    """A report, with the defaults of any fields that are newer than the pickle."""
    report = Report()
    vars(report).update(fields)
    return report
