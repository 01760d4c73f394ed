"""Reading which variables a user wants changed, and the values that they are to have."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from ppl.common.arrays import Labelled, read_labelled
from ppl.graph import Expr, Shape
from ppl.graph.labelled import LabelledConstant
from ppl.graph.walk import Rebuilder, named_inputs
from ppl.model.joint.ancestral import Simulation
from ppl.model.labels import Axis, arranged_for
from ppl.model.model import Model
from ppl.model.regions import Regions, data_axes, dimension_axes
from ppl.model.variables import DataContainer, RandomVariable, TransformedVariable


def read_targets(function: str, model: Any, given: Any) -> dict[Any, Any]:
    """`given`, with the model's own variables as its keys."""
    if not isinstance(model, Model):
        raise TypeError(f"{function} takes a pm.Model first, not {type(model).__name__}.")
    if model.parent is not None:
        raise ValueError(f"{function} takes a whole model, but this one lies inside another.")
    if not isinstance(given, Mapping) and not hasattr(given, "items"):
        raise TypeError(f"{function} takes a dict from variables, or their names, to values.")
    targets: dict[Any, Any] = {}
    for key, value in given.items():
        if key not in model:
            other = ": it belongs to another, so give its name" if isinstance(key, Expr) else ""
            known = ", ".join(model.named_vars) or "none"
            raise ValueError(f"'{key}' is not a variable of this model{other}. It has: {known}.")
        node: Any = model[key] if isinstance(key, str) else key
        whole: Any = node.variable if isinstance(node, TransformedVariable) else node
        whole = whole if getattr(whole, "imputes", None) is None else whole.imputes
        if whole is not node:
            raise ValueError(f"'{node.name}' is part of '{whole.name}'. Give that a value instead.")
        if node in targets:
            raise ValueError(f"'{node.name}' is given two values.")
        if value is None:
            raise TypeError(f"The value for '{node.name}' is None.")
        _check_own_data(value, model)
        targets[node] = value
    return targets


def _check_own_data(value: Any, model: Model) -> None:
    for x in named_inputs([value] if isinstance(value, Expr) else []):
        if isinstance(x, DataContainer) and x not in model and x.name in model:
            raise ValueError(f"'{x.name}' belongs to another model. Write model['{x.name}'].")


def present_shape(node: Any, model: Model) -> Shape:
    """Its shape with the data and coordinates as they are now."""
    resolve = model.contents().resolver()
    Simulation({node.name: node}, {}, resolve)
    return tuple(map(int, resolve(node).shape))


def is_stale(model: Model) -> bool:
    """Whether data or coordinates have changed some shape since it was declared."""
    if model._graph.is_resized:
        return True
    for x in (*model.variables, *model.deterministics):
        for dim, n in zip(x.dims or [None] * x.ndim, x.shape, strict=True):
            if (dim and len(model.coords[dim]) != n) or present_lengths((n,)) != (n,):
                return True
    return False


def present_lengths(shape: Shape) -> Shape:
    """`shape`, with the lengths that follow data as those now are."""
    return Rebuilder({}).shape(shape)


def in_order_of(node: Any, value: Any, model: Model) -> Labelled:
    """A value for `node`, matched by label to its dimensions or else to the data in it."""
    what = f"The value for '{node.name}'"
    if isinstance(value, Expr):
        labels = value.labels if isinstance(value, LabelledConstant) else (None,) * value.ndim
        data = Labelled(value.eval(), labels, (None,) * value.ndim)
    else:
        data = read_labelled(what, value)
    if all(x is None for x in data.labels + data.names):
        return data
    return arranged_for(what, data, node.dims, _settled_axes(node, model), model.coords)


def _settled_axes(node: Any, model: Model) -> list[Axis]:
    inputs = node.distribution.inputs if isinstance(node, RandomVariable) else node.inputs
    axes = data_axes(node)
    for x in Regions(set(), {}).around(inputs):
        axes += data_axes(x)
        axes += [a for a in dimension_axes(x) if not isinstance(a.labels(model.coords), range)]
        if isinstance(x, LabelledConstant):
            axes += [Axis("", 0, fixed=labels) for labels in x.labels if labels is not None]
    return axes
