"""`pm.do`: a model in which some variables are set from outside."""

from __future__ import annotations

import logging
from collections.abc import Mapping
from functools import partial
from typing import Any

import numpy as np

from ppl.common.arrays import first_offender
from ppl.common.errors import naming
from ppl.distributions import Distribution
from ppl.distributions.arguments import fits
from ppl.graph import FLOAT, Expr, as_expr, constant_value, ops
from ppl.graph.op import holds_nodes
from ppl.graph.walk import named_inputs
from ppl.model.data import Data
from ppl.model.fingerprint import checksum_of_graph
from ppl.model.model import Model
from ppl.model.usage import ValueDependents
from ppl.model.variables import DataContainer, DeterministicVariable, PotentialTerm
from ppl.model.what_if.bypass import check_not_bypassed
from ppl.model.what_if.copier import Copier, expressions_in, lengths_of
from ppl.model.what_if.rebuild import Change, Rebuild, nearest_parents, parents_of
from ppl.model.what_if.targets import in_order_of, present_lengths, read_targets

_log = logging.getLogger("ppl")


def do(
    model: Model,
    vars_to_interventions: Mapping[Any, Any],
    *,
    make_interventions_shared: bool = True,
    prune_vars: bool = False,
) -> Model:
    """A copy of `model` in which these variables, or names, are set and no longer modelled.

    `vars_to_interventions` maps each to its new value.

    Numbers become a `pm.Data` of the same name, which `set_data` can replace unless
    `make_interventions_shared` is False. An expression becomes a Deterministic, called `do_<name>`
    if it uses the variable itself, and a `.dist(...)` becomes a free variable. `prune_vars` drops
    all that no observed variable or Potential depends on. `model` itself is not changed.

    Predictions from a trace of `model` draw anew what lies downstream, and keep the rest.

    >>> with pm.do(model, {"dose": 0}):
    ...     untreated = pm.sample_posterior_predictive(trace, var_names=["response"])
    """
    targets = read_targets("pm.do", model, vars_to_interventions)
    for node, value in targets.items():
        with naming(node.name):
            if isinstance(node, PotentialTerm):
                raise ValueError("a Potential is a term of the density, and has no value to set")
            if isinstance(node, DeterministicVariable):
                check_not_bypassed(node, model)
            targets[node] = _simplified(node, value)
    data = {x: v for x, v in targets.items() if isinstance(x, DataContainer) and _is_numbers(v)}
    if data:  # they come first, because they may change the shapes of the others
        first = Rebuild(model, {})
        model = first.model
        _set_data({first.copy(x): v for x, v in data.items()}, model, make_interventions_shared)
        targets = {
            first.copy(x): v if _is_numbers(v) else first.copy(v)
            for x, v in targets.items()
            if x not in data
        }
        if not targets and not prune_vars:
            return model
    changes = {x: _change(x, v, make_interventions_shared) for x, v in targets.items()}
    return Rebuild(model, changes, prune_vars).model


def _simplified(node: Expr, value: Any) -> Any:
    """A distribution, an expression, or numbers, as which `zeros_like(node)` counts too."""
    if isinstance(value, Distribution) or not holds_nodes(value):
        return value
    value = as_expr(value)
    named = named_inputs([value])
    if len(named) == 1 and named[0] is node and not ValueDependents([node]).reach([value]):
        return value.eval()
    return value


def _is_numbers(value: Any) -> bool:
    if isinstance(value, Expr):
        return constant_value(value) is not None
    return not isinstance(value, Distribution)


def _set_data(values: Mapping[DataContainer, Any], model: Model, is_mutable: bool) -> None:
    def filled(container: DataContainer, value: Any) -> Any:
        if not isinstance(value, Expr) and np.ndim(value) >= container.ndim:
            return value
        given = in_order_of(container, value, model).values
        is_short = given.ndim < container.ndim and fits(given.shape, container.value.shape)
        return np.broadcast_to(given, container.value.shape) if is_short else given

    model.replace_data({x: filled(x, value) for x, value in values.items()}, {})
    for container in values:
        container.intervention, container.mutable = "numbers", is_mutable


def _change(node: Any, value: Any, is_mutable: bool) -> Change:
    if _is_numbers(value):
        return Change([], partial(_as_data, node, value, is_mutable))
    parents = nearest_parents(expressions_in(value))
    lengths = [] if isinstance(node, DataContainer) else [*expressions_in(lengths_of(node))]
    if not any(x is node for x in parents):
        return Change(parents + lengths, partial(_as_variable, node, value, node.name))
    parents = [x for x in parents if x is not node] + parents_of(node)
    return Change(parents, partial(_beside_itself, node, value))


def _check_shape(shape: tuple[int, ...], wanted: tuple[int, ...]) -> None:
    if not fits(shape, wanted):
        raise ValueError(f"it has shape {wanted}, but its intervention has shape {shape}")


def _as_data(node: Any, value: Any, is_mutable: bool, rebuild: Rebuild) -> Expr:
    data, shape = in_order_of(node, value, rebuild.old), rebuild.shape_of(node)
    given = data.values
    _check_shape(given.shape, shape)
    if (gaps := np.isnan(given)).any():
        raise ValueError(
            f"an intervention cannot have gaps, but holds {first_offender(gaps, given)}"
        )
    with np.errstate(invalid="ignore"):
        cast = given.astype(node.dtype)
    if node.dtype != FLOAT and (changed := cast != given).any():
        kind = "truth values" if node.dtype == bool else "whole numbers"
        raise ValueError(
            f"it takes {kind}, but its intervention holds {first_offender(changed, given)}"
        )
    whole = np.broadcast_to(cast, shape)
    made = Data(node.name, whole, dims=node.dims, mutable=is_mutable, model=rebuild.model)
    made.intervention = "numbers"
    if given.shape == shape and any(x is not None for x in data.labels):
        made.labels, rebuild.model._has_labelled_data = data.labels, True
    rebuild.first_shapes[made] = rebuild.old._graph.shared.get(node, node.shape)
    return made


def _as_variable(
    node: Any, value: Any, name: str, rebuild: Rebuild, copy: Copier | None = None
) -> Expr:
    shape, model = rebuild.shape_of(node), rebuild.model
    family = type(value).__name__ if isinstance(value, Distribution) else ""
    signature = checksum_of_graph(family, [*expressions_in(value)])
    copy = copy or rebuild.copy
    value = rebuild.up_to_date(value, copy)
    dtype = np.result_type(value.dtype, node.dtype)
    if dtype == FLOAT != node.dtype and not isinstance(node, DataContainer):
        raise ValueError("it takes whole numbers, but its intervention is continuous")
    _check_shape(_now(value.shape), shape)
    # Where it can, the result keeps a length that follows data.
    if not isinstance(node, DataContainer) and _now(node.shape) == shape:
        shape = present_lengths(copy(node.shape))
    made: Any
    if isinstance(value, Distribution):
        options = {"initval": value.initval, "transform": value.transform}
        made = model.add_variable(name, value, shape=shape, dims=node.dims, **options)
    else:
        value = ops.astype(value, dtype)
        if _now(value.shape) != _now(shape):
            value = ops.broadcast_to(value, shape=shape)
        made = model.add_deterministic(name, value, node.dims)
    made.intervention = signature
    return ops.astype(made, dtype)


def _now(shape: tuple[int, ...]) -> tuple[int, ...]:
    return tuple(map(int, present_lengths(shape)))


def _beside_itself(node: Any, value: Any, rebuild: Rebuild) -> Expr:
    """The variable stays, for the intervention alone to use."""
    name = f"do_{node.name}"
    while name in rebuild.old.named_vars:
        name = f"do_{name}"
    _log.warning("The intervention on '%s' uses its value, so it is called '%s'.", node.name, name)
    own = Copier(dict(rebuild.copy.named))
    rebuild.keep(node, own)
    return _as_variable(node, value, name, rebuild, own)
