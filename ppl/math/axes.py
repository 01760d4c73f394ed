"""Axis arguments, and lengths and positions that stay right when `pm.Data` changes size."""

from __future__ import annotations

import operator
from typing import Any

import numpy as np

from ppl.graph import Expr, Shape, as_expr, constant_value, escaped, ops, stabilise
from ppl.graph.expr import Axes
from ppl.graph.op import length
from ppl.graph.walk import following_data


def fixed_number(value: Any, what: str) -> int:
    """A whole number that decides how a graph is built, and so cannot follow `pm.Data`."""
    return escaped(whole_number(value, what), f"its use as {what[0].lower()}{what[1:]}")


def whole_number(value: Any, what: str) -> int:
    """`value` as a Python integer. A length of `pm.Data` is kept as it is, and follows it."""
    value = following_data(value)
    if isinstance(value, int):
        return value
    known = constant_value(value) if isinstance(value, Expr) else value
    if known is None:
        raise TypeError(
            f"{what} must be a fixed whole number, because shapes are fixed, but it is {value!r}. "
            "To select by a random position, use pm.math.switch(np.arange(n) < position, a, b)."
        )
    try:
        return operator.index(known)
    except TypeError:
        raise TypeError(f"{what} must be a whole number, but it is {value!r}.") from None


def shape_from(shape: Any) -> Shape:
    shape = following_data(shape)
    entries = shape if isinstance(shape, tuple | list) or np.ndim(shape) else [shape]
    return tuple([whole_number(n, "A length") for n in entries])


def one_axis(axis: Any, x: Expr, added: int = 0) -> int:
    """`axis` counted from the front, among the axes of `x` and `added` new ones."""
    axis, ndim = fixed_number(axis, "An axis"), x.ndim + added
    if not -ndim <= axis < ndim:
        raise np.exceptions.AxisError(f"Axis {axis} is out of range for {x!r}, of shape {x.shape}.")
    return axis % ndim


def some_axes(axis: Axes, x: Expr, added: int = 0) -> tuple[int, ...]:
    """`one_axis` for each of one, several or (None) all axes, in the order given."""
    if axis is None:
        return tuple(range(x.ndim))
    given = axis if isinstance(axis, tuple | list) else [axis]
    axes = tuple([one_axis(entry, x, added) for entry in given])
    if len(set(axes)) < len(axes):
        raise ValueError(f"An axis of {x!r} is repeated in {axis}.")
    return axes


def count(x: Expr, axes: tuple[int, ...]) -> Expr:
    """The number of elements that a reduction of `x` over `axes` combines."""
    total = length(x, axis=axes[0]) if axes else as_expr(1)
    for axis in axes[1:]:
        total = total * length(x, axis=axis)
    return total


@stabilise.rule(length)
def settled_length(node: Expr) -> Expr:
    """Data are frozen before graphs are rewritten, so lengths are final by then."""
    return as_expr(int(node.inputs[0].shape[node.attrs["axis"]]))


def positions(x: Expr, axis: int) -> Expr:
    """0, 1, 2, ... along one axis of `x`. Only the shape of `x` plays a part."""
    others = tuple([other for other in range(x.ndim) if other != axis % x.ndim])
    line = ops.sum_(x, axes=others) if others else x
    return ops.cumsum(ops.fill(line, 1)) - 1


def first_integers(n: int) -> Expr:
    """`np.arange(n)`, for an `n` that may be a length of `pm.Data`."""
    return positions(ops.zeros((n,)), 0)


def along(vector: Expr, axis: int, ndim: int) -> Expr:
    """`vector`, laid so that it broadcasts along one of `ndim` axes."""
    after = ndim - 1 - axis % ndim
    return ops.slice_(vector, index=(ops.ALL, *[None] * after)) if after else vector
