"""`pm.observe`: a model in which some variables have data."""

from __future__ import annotations

from collections.abc import Mapping
from functools import partial
from typing import Any

from ppl.graph import Expr, Shared, as_expr
from ppl.graph.op import holds_nodes, labelled_constant
from ppl.model.alignment import is_labelled
from ppl.model.declare import read_expression
from ppl.model.model import Model
from ppl.model.variables import FreeVariable, ObservedVariable, RandomVariable, group_of, reachable
from ppl.model.what_if.copier import expressions_in, lengths_of
from ppl.model.what_if.rebuild import Change, Rebuild, closed_over, parents_of
from ppl.model.what_if.targets import in_order_of, read_targets


def observe(model: Model, vars_to_observations: Mapping[Any, Any]) -> Model:
    """A copy of `model` in which some random variables have data.

    `vars_to_observations` maps each variable, or its name, to a value that is read as `observed=`
    reads it: gaps are imputed and labels are matched. It replaces any data that the variable had.
    `model` itself is not changed.

    >>> with pm.observe(model, {"y": [0.1, 0.4, 0.2]}):
    ...     trace = pm.sample()
    """
    targets = read_targets("pm.observe", model, vars_to_observations)
    if lengths := _lengths_for_stand_ins(targets, model):
        first = Rebuild(model, {})
        model = first.model
        targets = {
            first.copy(x): first.copy(value) if holds_nodes(value) else value
            for x, value in targets.items()
        }
        for dim, length in lengths.items():
            model.set_dim(dim, length)
    changes: dict[Any, Change] = {}
    for node, value in targets.items():
        if getattr(node, "stands_for", None):
            changes[node] = _as_whole(node, _read(node, value, model))
            continue
        if not isinstance(node, RandomVariable):
            raise ValueError(
                f"'{node.name}' has no distribution, so it cannot be observed. Observe a random "
                "variable, such as a pm.Censored for a clipped one; pm.do fixes any variable."
            )
        data = _read(node, value, model)
        earlier = set(node.observed_parts.values() if isinstance(node, ObservedVariable) else ())
        earlier -= set(node.distribution.inputs)
        parents = [*(x for x in parents_of(node) if x not in earlier), *expressions_in(data)]
        declare = partial(_declare, node.name, node.distribution, node, data)
        changes[node] = Change(parents, declare, is_observed=True)
    observed = Rebuild(model, changes).model
    for node, change in changes.items():
        for part in change.replaces:
            if part.name in observed:
                raise ValueError(f"'{node}' cannot be observed, as its part '{part}' is in use.")
    return observed


def _as_whole(node: Any, data: Any) -> Change:
    """A variable that was declared in parts gets its own distribution back."""
    whole, *parts = node.stands_for
    for part in parts:
        if not isinstance(part, FreeVariable) or part.intervention:
            raise ValueError(f"'{node}' cannot be observed, as its part '{part}' has been set.")
    parents = [*expressions_in([whole, lengths_of(node), data])]
    declare = partial(_declare, node.name, whole, parts[-1], data)
    return Change(parents, declare, is_observed=True, replaces=tuple(parts))


def _lengths_for_stand_ins(targets: Mapping[Any, Any], model: Model) -> dict[str, int]:
    """A model of one row, with the coordinate [0], takes its number of rows from the data."""
    holders = [x for x in model.named_vars.values() if isinstance(x, Shared | ObservedVariable)]
    fixed = {dim for x in holders if x not in targets for dim in x.dims or ()}  # type: ignore[union-attr]
    lengths = {}
    for node, value in targets.items():
        for axis, dim in enumerate(node.dims or ()):
            if (
                dim
                and dim not in fixed
                and len(labels := model.coords[dim]) == 1
                and labels[0] == 0
            ):
                shape = read_expression(f"The value for '{node.name}'", value).shape
                if len(shape) == node.ndim and shape[axis] != 1:
                    lengths[dim] = int(shape[axis])
    return lengths


def _read(node: RandomVariable, value: Any, model: Model) -> Any:
    if isinstance(value, dict):
        return {key: as_expr(x) if holds_nodes(x) else x for key, x in value.items()}
    if holds_nodes(value):
        return as_expr(value)
    if node.dims or not is_labelled(value):
        return value
    # A declaration would sort the parameters by these data, but later variables have their order.
    return labelled_constant(in_order_of(node, value, model))


def _declare(name: str, law: Any, node: RandomVariable, data: Any, rebuild: Rebuild) -> Expr:
    copier = partial(rebuild.copy, closed_over=closed_over(node))
    distribution, shape = rebuild.up_to_date(law, copier), rebuild.shape_of(node)
    if isinstance(node, ObservedVariable) and not isinstance(node.observations, dict):
        distribution.given_shape = None  # it came from the earlier data
    elif distribution.given_shape is not None:
        distribution.given_shape = shape
    if isinstance(data, Expr):
        data = rebuild.up_to_date(data, rebuild.copy)
    elif isinstance(data, dict):
        data = rebuild.copy(data)
    made = rebuild.model.add_variable(
        name,
        distribution,
        observed=data,
        dims=node.dims,
        transform=distribution.transform,
        total_size=getattr(node, "total_size", None),
    )
    made.intervention, made.axes = node.intervention, made.axes or node.axes
    if made.shape != shape:
        own = set(group_of(rebuild.old.named_vars[name]))
        others = [x for x in rebuild.old.named_vars.values() if x not in own]
        if not own.isdisjoint(reachable(others)):
            raise ValueError(
                f"the observed data have shape {made.shape}, but other variables use it with "
                f"shape {shape}"
            )
    return made
