"""Mixture draws given the component assignments, at a cost of rows + components."""

from __future__ import annotations

import copy
import math
from collections.abc import Sequence

import numpy as np

from ppl.common.memory import check_result_size
from ppl.distributions.base import Distribution
from ppl.distributions.drawing import Array, Values
from ppl.graph import Expr, Placeholder, Shape, evaluate_batch

# Up to here it is quickest to draw every row from every component.
FEW_COMPONENTS = 8


def draw_from_list(
    parts: Sequence[Distribution],
    labels: Array,
    rng: np.random.Generator,
    values: Values,
    shape: Shape,
) -> Array:
    """Draws of shape `(draws, *shape)`, each from the one of `parts` that `labels` names."""
    draws, event = len(labels), shape[labels.ndim - 1 :]
    rows = math.prod(labels.shape[1:])
    dtype = np.result_type(*(part.dtype for part in parts))
    result = np.empty((draws, rows, *event), dtype)
    order = np.argsort(labels, axis=None, kind="stable")
    groups = np.split(order, np.searchsorted(labels.ravel()[order], np.arange(1, len(parts))))
    for part, places in zip(parts, groups, strict=True):
        draw, row = np.divmod(places, max(rows, 1))
        if len(parts) > FEW_COMPONENTS and part.shape == event:
            # Its rows are alike, so each draw needs only as many as chose it.
            row_drawn = np.arange(len(draw)) - np.searchsorted(draw, draw)
            count = int(row_drawn.max(initial=0)) + 1
            drawn = part.draw_batch(rng, draws, values, (count, *event))
        else:
            row_drawn, drawn = row, part.draw_batch(rng, draws, values, shape).reshape(result.shape)
        result[draw, row] = drawn[draw, row_drawn]
    return result.reshape(draws, *shape)


def draw_from_axis(
    parts: Distribution, labels: Array, rng: np.random.Generator, values: Values, shape: Shape
) -> Array:
    """The same, for one distribution whose last axis before those of a value has the components."""
    draws, axis = len(labels), labels.ndim
    count = math.prod(parts.shape[: len(parts.shape) - parts.event_ndim][-1:])
    if count > FEW_COMPONENTS and _gains_by_choosing(parts, count):
        given = dict(values)
        return _chosen(parts, labels, given).draw_batch(rng, draws, given, shape)
    wide = (*shape[: axis - 1], count, *shape[axis - 1 :])
    check_result_size("The draws of all components", draws, {type(parts).__name__: wide})
    index = labels.reshape(labels.shape + (1,) * (1 + parts.event_ndim))
    return np.take_along_axis(parts.draw_batch(rng, draws, values, wide), index, axis).squeeze(axis)


def _gains_by_choosing(parts: Distribution, count: int) -> bool:
    """Whether its parameters are all declared, and a row's own are less than a draw of each."""
    base = getattr(parts, "base", None)
    known = {*parts.params.values(), *([] if base is None else base.inputs)}
    held = [item for item in vars(parts).values() if isinstance(item, Distribution | list)]
    sizes = [math.prod(_event_of(parts, name)) for name in parts.params]
    return (
        bool(parts.domains)
        and type(parts).random is Distribution.random
        and known.issuperset(parts.inputs)
        and all(item is base for item in held)
        and max(sizes, default=1) < count * math.prod(parts.event_shape())
        and (base is None or _gains_by_choosing(base, count))
    )


def _event_of(parts: Distribution, name: str) -> Shape:
    shape = parts.params[name].shape
    return shape[len(shape) - parts.domains[name].event_ndim :]


def _chosen(parts: Distribution, labels: Array, values: dict[Expr, Array]) -> Distribution:
    """`parts` with each row's own parameters, as new leaves that are added to `values`."""
    chosen, params, axis = copy.copy(parts), parts.params, labels.ndim
    chosen.given_shape = None
    arrays = evaluate_batch(params.values(), values, len(labels))
    for name, array in zip(params, arrays, strict=True):
        event = _event_of(parts, name)
        table = np.expand_dims(array, tuple(range(1, axis + len(event) + 2 - array.ndim)))
        index = (labels % table.shape[axis]).reshape(labels.shape + (1,) * (1 + len(event)))
        leaf = Placeholder(name, (*labels.shape[1:], *event), array.dtype)
        values[leaf] = np.take_along_axis(table, index, axis).squeeze(axis)
        setattr(chosen, name, leaf)
    if (base := getattr(parts, "base", None)) is not None:
        vars(chosen)["base"] = _chosen(base, labels, values)
    return chosen
