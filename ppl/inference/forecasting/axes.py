"""For each operation and distribution: where in its inputs one of its axes comes from."""

from __future__ import annotations

import copy
import math
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import numpy as np

from ppl.distributions.families.hidden_markov import HiddenMarkov
from ppl.distributions.families.mixture import Mixture
from ppl.distributions.families.series import TimeSeries
from ppl.distributions.parameters import Parametrised
from ppl.graph import Expr, Op, constant_value, ops
from ppl.graph.op import OPS

Key = tuple[int, int]


class Source(NamedTuple):
    """An axis of a node. Its reader's last row is made of the row `lag` before its own last."""

    node: Expr
    axis: int
    lag: int = 0

    @property
    def key(self) -> Key:
        return self.node.serial, self.axis

    @property
    def length(self) -> int:
        return int(self.node.shape[self.axis])

    @property
    def row_shape(self) -> tuple[int, ...]:
        return with_length(self.node.shape, self.axis, 1)


# By the position of an input. Those that are left out are the same for every row.
Sources = dict[int, Source]


def with_length(shape: tuple[int, ...], axis: int, length: int) -> tuple[int, ...]:
    return tuple(length if i == axis else int(n) for i, n in enumerate(shape))


def sources_of(node: Expr, axis: int) -> Sources | None:
    """What a further row along `axis` is made of; None if that is not defined."""
    rule = _broadcast if node.op.is_elementwise else _RULES.get(node.op)
    return None if rule is None else rule(node, axis)


def _broadcast(node: Expr, axis: int) -> Sources:
    found = {}
    for i, x in enumerate(node.inputs):
        own = axis - node.ndim + x.ndim
        if own >= 0 and x.shape[own] > 1:
            found[i] = Source(x, own)
    return found


def _reshape(node: Expr, axis: int) -> Sources | None:
    (x,), before = node.inputs, math.prod(node.shape[:axis])
    for own, length in enumerate(x.shape):
        if length == node.shape[axis] and math.prod(x.shape[:own]) == before:
            return {0: Source(x, own)}
    return None


def slice_entry(node: Expr, axis: int) -> tuple[list[Any], int]:
    """A slice's index with an entry for every axis, and the place of the one that gives `axis`."""
    index = list(node.attrs["index"])
    index += [ops.ALL] * (node.inputs[0].ndim - sum(entry is not None for entry in index))
    return index, [i for i, entry in enumerate(index) if not isinstance(entry, int)][axis]


def _slice(node: Expr, axis: int) -> Sources | None:
    (x,), (index, place) = node.inputs, slice_entry(node, axis)
    if index[place] is None:
        return None
    own = sum(entry is not None for entry in index[:place])
    kept = range(x.shape[own])[slice(*index[place])]
    return {0: Source(x, own, int(x.shape[own]) - kept.stop)} if kept.step == 1 else None


def _reduction(node: Expr, axis: int) -> Sources:
    (x,) = node.inputs
    return {0: Source(x, [i for i in range(x.ndim) if i not in node.attrs["axes"]][axis])}


def _concatenate(node: Expr, axis: int) -> Sources | None:
    if axis != node.attrs["axis"]:
        return {i: Source(x, axis) for i, x in enumerate(node.inputs)}
    # First values and then the rest. Short pieces are a pattern, or a series written out.
    last = node.inputs[-1]
    is_the_rest = 2 * last.shape[axis] > node.shape[axis]
    return {len(node.inputs) - 1: Source(last, axis)} if is_the_rest else None


def _matmul(node: Expr, axis: int) -> Sources:
    a, b = node.inputs
    return {0: Source(a, 0)} if a.ndim == 2 and axis == 0 else {1: Source(b, 1)}


def _take(node: Expr, axis: int) -> Sources:
    x, index = node.inputs
    if axis >= index.ndim:
        return {0: Source(x, axis - index.ndim + 1)}
    places = constant_value(index)
    is_list = index.ndim == 1 and index.size > 3
    if places is not None and is_list and (np.diff(places[1:]) == 1).all():
        return {0: Source(x, 0, int(~places[-1] % x.shape[0]))}  # a slice, after its first row
    return {1: Source(index, axis)}


def _scan(node: Expr, axis: int) -> Sources | None:
    if axis or node.attrs["backwards"]:
        return None
    return {i: Source(node.inputs[i], 0) for i in range(1, 1 + len(node.attrs["body"].rows))}


def _stack(node: Expr, axis: int) -> Sources | None:
    """For an operation on each of a stack of matrices."""
    is_stacked = axis < node.inputs[0].ndim - 2
    return {i: Source(x, axis) for i, x in enumerate(node.inputs)} if is_stacked else None


def _solve(node: Expr, axis: int) -> Sources | None:
    return {1: Source(node.inputs[1], axis)} if axis == node.ndim - 1 else _stack(node, axis)


_RULES: dict[Op, Callable[[Expr, int], Sources | None]] = {
    ops.broadcast_to: _broadcast,
    ops.reshape: _reshape,
    ops.transpose: lambda node, axis: {0: Source(node.inputs[0], node.attrs["axes"][axis])},
    ops.slice_: _slice,
    ops.sum_: _reduction,
    ops.max_: _reduction,
    ops.concatenate: _concatenate,
    ops.matmul: _matmul,
    ops.take: _take,
    ops.cumsum: lambda node, axis: {0: Source(node.inputs[0], axis)},
    ops.argsort: lambda node, axis: _broadcast(node, axis) if axis < node.ndim - 1 else None,
    ops.scan: _scan,
    **dict.fromkeys([OPS[name] for name in ("cholesky", "log_abs_det", "det_sign")], _stack),
    ops.solve: _solve,
    ops.solve_triangular: _solve,
}


# Distributions. An axis is counted by `after`: how many follow it, beside those of one value.


def value_ndim(distribution: Any) -> int:
    """How many last axes are drawn together at one time."""
    is_series = isinstance(distribution, TimeSeries)
    return distribution.step_ndim if is_series else distribution.event_ndim


def _components(distribution: Any, after: int) -> Iterator[tuple[str, Any, int]]:
    """The attributes that hold a distribution for every time, or a list of them."""
    for name, held in vars(distribution).items():
        if name == "init" and isinstance(distribution, TimeSeries):
            continue
        if isinstance(held, Parametrised):
            yield name, held, after + isinstance(distribution, Mixture | HiddenMarkov)
        elif isinstance(held, list | tuple) and held and isinstance(held[0], Parametrised):
            yield name, held, after


def declared_axes(distribution: Any, after: int) -> dict[Expr, int]:
    """The axis of each declared parameter, which is negative if it does not vary along it."""
    found = {}
    if isinstance(distribution, TimeSeries) and distribution.init is not None:
        found = dict.fromkeys(distribution.init.inputs, -1)
    for name, x in distribution.params.items():
        axis = x.ndim - distribution.domains[name].event_ndim - 1 - after
        found[x] = max(found.get(x, -1), axis if axis >= 0 and x.shape[axis] > 1 else -1)
    for _, held, further in _components(distribution, after):
        for part in held if isinstance(held, list | tuple) else [held]:
            found |= {x: max(i, found.get(x, -1)) for x, i in declared_axes(part, further).items()}
    return found


def parameter_sources(variable: Any, axis: int) -> list[Source] | None:
    """The parameters that vary along an axis of a variable; None if it is drawn as a whole."""
    distribution, length = variable.distribution, variable.shape[axis]
    after = variable.ndim - value_ndim(distribution) - 1 - axis
    is_series = isinstance(distribution, TimeSeries)
    if after < 0 or (is_series and axis):
        return None
    axes = declared_axes(distribution, after)
    lengths = {length, length - distribution.order if is_series else length} - {1}
    for x in distribution.inputs:
        if x not in axes:  # only its shape tells, so the step that results has to be checked
            fitting = [i for i in (x.ndim - 1 - after, 0) if 0 <= i < x.ndim]
            axes[x] = next((i for i in fitting if x.shape[i] in lengths), -1)
    return [Source(x, i) for x, i in axes.items() if i >= 0]


def for_one_time(distribution: Any, after: int) -> Any:
    """A copy in which every shape that was given has length one along that axis."""
    other = copy.copy(distribution)
    for name, held, further in _components(distribution, after):
        is_list = isinstance(held, list | tuple)
        parts = [for_one_time(part, further) for part in (held if is_list else [held])]
        setattr(other, name, parts if is_list else parts[0])
    if (shape := distribution.given_shape) is not None:
        other.given_shape = with_length(shape, len(shape) - value_ndim(distribution) - 1 - after, 1)
    return other
