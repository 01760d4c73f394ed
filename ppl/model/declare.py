"""Building a random variable from a distribution and the user's keywords."""

from __future__ import annotations

import numbers
from collections.abc import Mapping
from typing import Any

import numpy as np

from ppl.common.arrays import read_array
from ppl.distributions import Distribution
from ppl.distributions.arguments import fits
from ppl.distributions.parameters import FROM_SUPPORT
from ppl.distributions.transforms import Transform
from ppl.graph import Expr, as_expr, constant_value, freeze, ops, own_constant
from ppl.graph.op import holds_nodes
from ppl.model.checks import (
    check_counted_once,
    check_observed,
    fit_to_observations,
)
from ppl.model.errors import check_elements
from ppl.model.joint.total_size import check_same_lengths
from ppl.model.missing import MissingValues, check_imputable, is_left_out
from ppl.model.variables import FreeVariable, ObservedVariable


def free_variable(
    name: str, distribution: Distribution, transform: Transform | None, initval: Any
) -> FreeVariable:
    check_elements(name, distribution.shape)
    distribution.check_unobserved()
    if transform is not None and distribution.discrete:
        raise ValueError("a discrete variable cannot have a transform")
    variable = FreeVariable(name, distribution, distribution.shape, distribution.dtype)
    variable.use_transform(transform)
    variable.logp_elemwiset = distribution.logp(variable)
    check_counted_once(variable.logp_elemwiset, [variable])
    if initval is not None:
        variable.initval = _read_initval(variable, initval)
    return variable


def _read_initval(variable: FreeVariable, initval: Any) -> Expr:
    start = read_expression("its initval", initval)
    extra = start.ndim - variable.ndim
    if extra > 0 and set(start.shape[:extra]) == {1}:
        start = start.reshape(start.shape[extra:])
    if not fits(start.shape, variable.shape):
        raise ValueError(f"its initval has shape {start.shape}, but it has shape {variable.shape}")
    value = constant_value(start)
    if value is not None and variable.is_discrete and np.any(value != np.round(value)):
        raise ValueError("its initval must be whole numbers, as it is discrete")
    return start


def read_expression(what: str, value: Any) -> Expr:
    """An expression, a list that holds some, or data in any container."""
    if isinstance(value, Expr):
        return value
    if holds_nodes(value):
        return as_expr(value)
    return own_constant(read_array(what, value))


def observed_variable(
    name: str,
    distribution: Distribution,
    observed: Any,
    transform: Transform | None,
    total_size: Any,
) -> ObservedVariable:
    if isinstance(observed, Mapping):
        variable = _observing_several(name, distribution, observed)
    else:
        variable = _observing_one(name, distribution, observed, transform)
    variable.total_size = _read_total_size(total_size, variable.logp_elemwiset.ndim)
    return variable


def _observing_several(
    name: str, distribution: Distribution, observed: Mapping[str, Any]
) -> ObservedVariable:
    if not distribution.takes_named_values:
        raise TypeError("only a DensityDist can observe a dict; pass an array, list or Series")
    parts = {key: read_expression(f"the observed '{key}'", data) for key, data in observed.items()}
    for key, part in parts.items():
        if MissingValues.of(part) is not None:
            raise ValueError(f"the observed '{key}' has missing values, which a dict cannot impute")
    logp = distribution.logp(parts)
    check_counted_once(logp, parts.values())
    variable = ObservedVariable(name, distribution, distribution.shape, distribution.dtype)
    variable.observations, variable.logp_elemwiset = parts, logp
    return variable


def _observing_one(
    name: str, distribution: Distribution, observed: Any, transform: Transform | None
) -> ObservedVariable:
    if isinstance(getattr(observed, "shape", None), tuple):
        check_elements(name, observed.shape)
    observations = read_expression("the observed data", observed)
    try:
        distribution = fit_to_observations(distribution.observing(observations), observations.shape)
    except ValueError:
        check_same_lengths([observations, *distribution.inputs])
        raise
    # The contents of a pm.Data may be a stand-in, so they are checked when they are used.
    observations = check_observed(distribution, observations, constant_value)
    (present,) = freeze([observations])
    dtype = distribution.dtype if constant_value(present) is not None else observations.dtype
    variable = ObservedVariable(name, distribution, observations.shape, dtype)
    variable.observations = observations
    variable.logp_elemwiset = distribution.logp(variable)
    check_counted_once(variable.logp_elemwiset, [variable])
    if not (gaps := MissingValues.of(present)) or is_left_out(distribution):
        distribution.transform = FROM_SUPPORT  # data ignore it, so their predictions must too
    else:
        check_imputable(distribution, transform)
        missing = variable.missing = FreeVariable(
            f"{name}_missing", distribution, gaps.shape, distribution.dtype
        )
        missing.imputes, variable.transform = variable, transform
        missing.use_transform(gaps.transform(transform))
        missing.logp_elemwiset = ops.fill(missing, 0.0)  # its density is part of the data's
    return variable


def _read_total_size(total_size: Any, ndim: int) -> tuple[int | None, ...] | None:
    if total_size is None:
        return None
    sizes = list(total_size) if isinstance(total_size, list | tuple) else [total_size]
    if Ellipsis in sizes:
        at = sizes.index(Ellipsis)
        sizes[at : at + 1] = [None] * (ndim - len(sizes) + 1)
    valid = all(n is None or (isinstance(n, numbers.Integral) and int(n) > 0) for n in sizes)
    if not valid or len(sizes) > max(ndim, 1):
        raise ValueError(
            f"total_size must be a positive integer, or one (or None) for each of the {ndim} "
            f"axes of its rows, not {total_size!r}"
        )
    return tuple(sizes)
