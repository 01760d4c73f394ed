"""Validation of observations and parameters, with errors in the user's terms."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable

import numpy as np

from ppl.common.arrays import first_offender
from ppl.distributions import Distribution
from ppl.distributions.arguments import fits
from ppl.graph import Expr, Shape, constant_value, own_constant, toposort

# The value of an expression, or None if it is not known yet.
Lookup = Callable[[Expr], np.ndarray | None]


def fit_to_observations(distribution: Distribution, shape: Shape) -> Distribution:
    """The distribution with the data's shape, if it then counts each observation exactly once."""
    wanted = [("parameters have shape", distribution.implied_shape)]
    if distribution.given_shape is not None:
        wanted.append(("declared shape is", distribution.given_shape))
    padded = (1,) * (max(len(other) for _, other in wanted) - len(shape)) + tuple(shape)
    for what, other in wanted:
        if any(n not in (1, m) for n, m in zip(other[::-1], padded[::-1], strict=False)):
            raise ValueError(
                f"the observed data have shape {shape}, but its {what} {other}. "
                + _shape_advice(shape, other)
            )
    return distribution.with_shape(padded)


def _shape_advice(observed: Shape, other: Shape) -> str:
    try:
        both = np.broadcast_shapes(observed, other)
    except ValueError:
        return "They do not broadcast together"
    advice = f"Broadcasting them to {both} would count each observation several times"
    if [n for n in observed if n != 1] == [n for n in other if n != 1]:
        advice += ": give both the same shape, for example with .ravel()"
    elif not observed:
        advice += f": to observe that value for each element, write np.full({both}, value)"
    return advice


def check_counted_once(logp: Expr, parts: Iterable[Expr]) -> None:
    """Refuse a user's density that has paired each of n values with each of n parameters."""
    shapes = [part.shape for part in parts if part.size > 1]
    n = math.prod(shapes[0]) if shapes else 0
    if n and logp.shape == (n, n) and all(shape in ((n,), (n, 1)) for shape in shapes):
        raise ValueError(
            f"its values have shape {shapes[0]}, but its log-density has shape {logp.shape}: a "
            f"column {(n, 1)} was broadcast against a row {(n,)}, which counts each value {n} "
            "times. Give both the same shape, or sum the log-density if that is what you mean"
        )


def check_observed(distribution: Distribution, observations: Expr, lookup: Lookup) -> Expr:
    """Observations as the density reads them; an error if known ones are outside the support."""
    data = constant_value(observations)
    if data is None:
        return observations
    if (moved := _onto_bounds(distribution, data, lookup)) is not None:
        data, observations = moved, own_constant(moved)
    _check_support(distribution, data, lookup)
    return observations


def _onto_bounds(distribution: Distribution, data: np.ndarray, lookup: Lookup) -> np.ndarray | None:
    """Data that were held as float32, with any that stand for a bound put exactly on it.

    float32(0.7) is below 0.7, so it would pass for a value that was not censored there.
    """
    moved = None
    for side in distribution.edges() if data.dtype.kind == "f" else []:
        bound = lookup(side)
        if bound is None or not fits(bound.shape, data.shape):
            continue
        with np.errstate(over="ignore"):
            rounded = (data == bound.astype(np.float32)) & (data != bound)
            if rounded.any() and np.array_equal(data, data.astype(np.float32), equal_nan=True):
                moved = np.where(rounded, bound, data if moved is None else moved)
    return moved


def _check_support(distribution: Distribution, data: np.ndarray, lookup: Lookup) -> None:
    """Refuse data outside the support, as far as the support is known. NaNs are gaps."""
    support = distribution.support
    present = ~np.isnan(data)
    if distribution.discrete and data.dtype.kind == "f":
        whole = (data == np.round(data)) & (np.abs(data) < 2.0**63)
        _refuse(present & ~whole, data, distribution, "whole numbers")
    holds = lookup(support.holds(own_constant(data)))
    if holds is not None:
        rows = present.all(axis=tuple(range(-support.event_ndim, 0)))
        _refuse(rows & ~holds, data, distribution, str(support))
        return
    for side, beyond in (("lower", np.less), ("upper", np.greater)):
        bound = getattr(support, side, None)
        if bound is not None and (limit := lookup(bound)) is not None:
            _refuse(beyond(data, limit), data, distribution, str(support))


def _refuse(bad: np.ndarray, data: np.ndarray, distribution: Distribution, rule: str) -> None:
    if np.any(bad):
        bad = np.reshape(bad, np.shape(bad)[max(np.ndim(bad) - data.ndim, 0) :])
        raise ValueError(
            f"observed values of {type(distribution).__name__} must be {rule}, but the data hold "
            f"{first_offender(bad, data)}, which is outside the support. {distribution.data_advice}"
        )


def on_an_edge(distribution: Distribution, data: np.ndarray, lookup: Lookup) -> str | None:
    """Why these data leave an unknown parameter a single possible value, if they do."""
    for edge, name in distribution.edge_powers.items():
        if (at_edge := data == edge).any() and lookup(distribution.params[name]) is None:
            return (
                f"the data hold {first_offender(at_edge, data)}, on the edge of the support, where "
                f"the density of {type(distribution).__name__} is zero or infinite unless {name} "
                "is exactly 1. Move such values inside, or model them apart, with pm.Censored or "
                "a Mixture that has a pm.Constant component"
            )
    return None


def holds_nan(node: Expr) -> bool:
    value = constant_value(node)
    return value is not None and value.dtype.kind == "f" and bool(np.isnan(value).any())


def check_no_nan_data(distribution: Distribution) -> None:
    """Refuse gaps in predictors, unless the model keeps them from the parameters (by `switch`)."""
    for name, parameter in distribution.params.items():
        if any(map(holds_nan, toposort([parameter]))):
            value = parameter.eval()
            if np.isnan(value).any():
                raise ValueError(
                    f"its parameter {name} is {first_offender(np.isnan(value), value)}, because "
                    "the data in it have NaN or missing values. Only `observed` values are "
                    "imputed: drop those rows, fill them in, or model that column as observed"
                )


def why_impossible(
    distribution: Distribution, value: np.ndarray | None, lookup: Callable[[Expr], np.ndarray]
) -> str | None:
    """The parameter or value that is out of bounds, if one is."""
    parameters = {name: lookup(x) for name, x in distribution.params.items()}
    for name, array in parameters.items():
        if np.isnan(array).any():
            return (
                f"its parameter {name} is {first_offender(np.isnan(array), array)}; look for "
                "missing values in the data, or for a log or square root of a negative number"
            )
    for message, condition in distribution.conditions().items():
        holds = lookup(condition)
        if not holds.all():
            found = parameters.get(message.split()[0])
            if found is None or found.shape[: holds.ndim] != holds.shape:
                return message
            return f"{message}, but it is {first_offender(~holds, found)}"
    if value is not None:
        holds = lookup(distribution.support.holds(own_constant(value)))
        if not holds.all():
            bad = ~holds.reshape(holds.shape[max(holds.ndim - value.ndim, 0) :])
            return (
                f"its value {first_offender(bad, value)} is outside the support: it must be "
                f"{distribution.support}"
            )
    return None
