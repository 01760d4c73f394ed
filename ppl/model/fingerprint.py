"""A small record of a model's variables, data and labels, by which draws know what they fit."""

from __future__ import annotations

import weakref
import zlib
from collections.abc import Iterable
from typing import TYPE_CHECKING, Any, NotRequired, TypedDict

import numpy as np

from ppl.graph import Expr, Shared, compact, constant_value, toposort
from ppl.graph.named import Named
from ppl.graph.walk import named_inputs
from ppl.model.joint.joint import FrozenModel
from ppl.model.variables import DataContainer, FreeVariable

if TYPE_CHECKING:
    from ppl.model.model import Model


class Fingerprint(TypedDict):
    """Checksums of a model's variables and data, as JSON that is kept with the draws."""

    free: list[str]
    unrecorded: list[str]  # free variables that the sampler was told to leave out
    data: dict[str, str]  # checksums, by `data_keys`
    observed: dict[str, str]
    constants: list[str]  # of the arrays in the parameters, such as a predictor that is no Data
    labels: dict[str, str]  # of the dimensions of the free variables
    interventions: NotRequired[dict[str, str]]  # of what `pm.do` has set, if anything


_known: weakref.WeakKeyDictionary[FrozenModel, Fingerprint] = weakref.WeakKeyDictionary()


def fingerprint(model: Model) -> Fingerprint:
    """The fingerprint of the model as it is now."""
    contents, snapshot = model.contents(), model.snapshot()
    if contents not in _known:
        free = [x for x in contents.variables if isinstance(x, FreeVariable)]
        dims = dict.fromkeys(dim for x in free for dim in x.dims or () if dim)
        _known[contents] = Fingerprint(
            free=[x.name for x in free],
            unrecorded=[],
            data={key: checksum(contents.data[x]) for x, key in data_keys(contents).items()},
            observed={name: checksum(x) for name, x in snapshot.observed_data.items()},
            constants=sorted(set(constant_arrays(contents).values())),
            labels={dim: checksum_of_labels(contents.coords[dim]) for dim in dims},
        )
        named, data = model.named_vars.items(), _known[contents]["data"]
        if set_by_do := {k: x.intervention for k, x in named if getattr(x, "intervention", None)}:
            _known[contents]["interventions"] = {k: data.get(k, x) for k, x in set_by_do.items()}
    return _known[contents]


def data_keys(contents: FrozenModel) -> dict[Shared, str]:
    """A `pm.Data` goes by its name, and any other shared array by its place in the model."""
    named: dict[Shared, str] = {x: x.name for x in contents.data if isinstance(x, DataContainer)}
    others = [x for x in contents.data if x not in named]
    return named | {x: f"shared array {i + 1}" for i, x in enumerate(others)}


def constant_arrays(contents: FrozenModel) -> dict[Expr, str]:
    """The checksum of each constant in the variables' parameters that is more than one number."""
    nodes = toposort(x for variable in contents.variables for x in variable.distribution.inputs)
    values = {x: compact(value) for x in nodes if (value := constant_value(x)) is not None}
    return {x: checksum(value) for x, value in values.items() if value.size > 1}


def has_other_constants(fitted: Fingerprint, constants: Iterable[str]) -> bool:
    """Whether an array of the fit has given way to another of its shape."""
    then, now = set(fitted["constants"]), set(constants)
    gone, come = ({text.rpartition(" ")[0] for text in x} for x in (then - now, now - then))
    return not gone.isdisjoint(come)


def checksum(values: Any) -> str:
    """The same for the same numbers, whatever their dtype."""
    flat = np.ascontiguousarray(values, float).reshape(-1)
    return f"{list(np.shape(values))} {zlib.crc32(flat.view(np.uint8)):08x}"  # type: ignore[arg-type]


def checksum_of_graph(kind: str, outputs: list[Expr]) -> str:
    """The same for the same formula of the same names, in any process."""
    rows: dict[Expr, int] = {}
    lines = [kind]
    for node in toposort(outputs, stop=set(named_inputs(outputs))):
        rows[node] = len(rows)
        if isinstance(node, Named) or (value := constant_value(node)) is not None:
            lines.append(node.name if isinstance(node, Named) else checksum(value))
        else:
            plain = [x for x in node.attrs.values() if isinstance(x, int | tuple)]
            inner = [checksum_of_graph("", [x]) for x in node.op.subgraphs(**node.attrs)]
            lines.append(repr((node.op.name, [rows[x] for x in node.inputs], plain, inner)))
    return checksum_of_labels([*lines, *(rows[x] for x in outputs)])


def checksum_of_labels(labels: Iterable[Any]) -> str:
    text = "\0".join(map(str, labels)).encode(errors="surrogatepass")
    return f"{zlib.crc32(text):08x}"
