"""The rules for PyTensor's operations on shapes and indices."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from ppl import math as pmath
from ppl.graph import BOOL, FLOAT, Expr, as_expr, broadcast_shapes, constant_value, ops
from ppl.graph.walk import following_data, names_under
from ppl.math.indexing import select
from ppl.pymc.tables import ConversionError, is_a


def whole(x: Expr | None) -> Any:
    """A length or a position as an int, which follows the data that it comes from."""
    if x is None:
        return None
    if names := names_under(x):
        raise ConversionError(f"a length or a slice depends on {names}, and ppl's shapes are fixed")
    return following_data(x.astype(int))


def lengths(vector: Expr) -> tuple[int, ...]:
    return tuple(whole(element(vector, i)) for i in range(vector.shape[0]))


def element(x: Expr, position: int) -> Expr:
    """`x[..., position]`; of a stack, the very expression that went into it."""
    if x.op is ops.concatenate and x.attrs["axis"] == x.ndim - 1 and len(x.inputs) == x.shape[-1]:
        part = x.inputs[position]
        if all(each.shape[-1] == 1 for each in x.inputs):
            is_lifted = part.op is ops.slice_ and part.inputs[0].shape == part.shape[:-1]
            if is_lifted and all(entry in (None, ops.ALL) for entry in part.attrs["index"]):
                return part.inputs[0]
            return part[..., 0]
    return x[..., position]


def padded(x: Expr, ndim: int) -> Expr:
    return x if x.ndim >= ndim else ops.slice_(x, index=(None,) * (ndim - x.ndim))


def unpadded(x: Any, least: int = 0) -> Any:
    """Without the leading axes that PyTensor adds to broadcast, which would hide structure."""
    while isinstance(x, Expr) and x.ndim > least:
        if constant_value(x) is not None and x.shape[0] == 1:
            x = x.reshape(x.shape[1:])
        elif x.op is ops.slice_ and x.attrs["index"] and set(x.attrs["index"]) == {None}:
            return padded(unpadded(x.inputs[0], least), least)
        else:
            break
    return x


def dim_shuffle(op: Any, x: Expr) -> Expr:
    order = list(op.new_order)
    kept = [axis for axis in order if axis != "x"]
    if len(kept) < x.ndim:
        x = select(x, tuple(ops.ALL if axis in kept else 0 for axis in range(x.ndim)))
    if kept != sorted(kept):
        x = pmath.transpose(x, [sorted(kept).index(axis) for axis in kept])
    if "x" not in order[len(order) - len(kept) :]:
        return padded(x, len(order))
    return select(x, tuple(None if axis == "x" else ops.ALL for axis in order))


def second(like: Expr, value: Expr) -> Expr:
    return alloc(value, broadcast_shapes(like.shape, value.shape))


def alloc(value: Expr, shape: Sequence[int]) -> Expr:
    return pmath.broadcast_to(unpadded(value), tuple(shape))


def make_vector(op: Any, *items: Expr) -> Expr:
    return pmath.stack(list(items)) if items else as_expr(np.zeros(0))


def join(op: Any, *parts: Expr) -> Expr:
    if hasattr(op, "axis"):
        return pmath.concatenate(list(parts), op.axis)
    return pmath.concatenate(list(parts[1:]), int(parts[0]))  # PyTensor 2


def split(op: Any, x: Expr, *rest: Expr) -> list[Expr]:
    axis = (op.axis if hasattr(op, "axis") else int(rest[0])) % x.ndim
    ends = [0, *np.cumsum(np.asarray(rest[-1])).tolist()]
    return [ops.slice_axis(x, axis, ends[i], ends[i + 1]) for i in range(op.len_splits)]


def join_dims(op: Any, x: Expr) -> Expr:
    return x.reshape((*x.shape[: op.start_axis], -1, *x.shape[op.start_axis + op.n_axes :]))


def split_dims(op: Any, x: Expr, shape: Expr) -> Expr:
    return x.reshape((*x.shape[: op.axis], *lengths(shape), *x.shape[op.axis + 1 :]))


def _index(op: Any, inputs: Sequence[Any]) -> list[Any]:
    """The entries between the brackets: ints, slices, arrays and None."""
    if is_a(op, "AdvancedSubtensor1", "AdvancedIncSubtensor1") or not hasattr(op, "idx_list"):
        entries = list(inputs)  # PyTensor 2
    else:
        from pytensor.tensor.subtensor import indices_from_subtensor

        entries = list(indices_from_subtensor(inputs, op.idx_list))

    def position(x: Any) -> Any:
        return None if x is None else whole(as_expr(x))

    def read(entry: Any) -> Any:
        if isinstance(entry, slice):
            return slice(position(entry.start), position(entry.stop), position(entry.step))
        if entry is None or entry.ndim or entry.dtype == BOOL or constant_value(entry) is None:
            return entry
        return int(entry)

    return [read(entry) for entry in entries]


def subtensor(op: Any, x: Expr, *inputs: Any) -> Expr:
    index = _index(op, inputs)
    if x.ndim == 1 and len(index) == 1 and type(index[0]) is int:
        return element(x, index[0])
    # Not `x[index]`, which takes a -1 among group codes for a missing value.
    return select(x, tuple((e.start, e.stop, e.step) if type(e) is slice else e for e in index))


def inc_subtensor(op: Any, x: Expr, value: Expr, *inputs: Any) -> Expr:
    part = x[tuple(_index(op, inputs))]
    value = unpadded(value)
    if op.set_instead_of_inc:
        return pmath.set_subtensor(part, value)
    if getattr(op, "ignore_duplicates", False):
        return pmath.set_subtensor(part, part + value)
    return pmath.inc_subtensor(part, value)


def argmax(op: Any, x: Expr) -> Expr:
    axes = list(range(x.ndim) if op.axis is None else op.axis)
    moved = pmath.moveaxis(x, axes, list(range(-len(axes), 0)))
    return pmath.argmax(moved.reshape((*moved.shape[: x.ndim - len(axes)], -1)), axis=-1)


def check(op: Any, value: Expr, *conditions: Expr) -> Expr:
    """A failed check of a random condition rejects the draw; one of the data is an error."""
    holds = as_expr(True)
    for condition in conditions:
        holds = holds & pmath.all(condition)
    if is_a(op, "CheckParameterValue"):
        return ops.guard(holds, value)
    if names_under(holds):
        return ops.where(holds, value, np.nan) if value.dtype == FLOAT else value
    if not holds:
        raise ConversionError(f"a check fails: {op.msg}")
    return value
