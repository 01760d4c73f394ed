"""Operations that move, select and combine elements: views, gathers and reductions."""

from __future__ import annotations

import itertools
import math
import operator
from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np

from ppl.graph.expr import BOOL, FLOAT, INT, Expr, Shape, implementation, implements
from ppl.graph.lengths import Live, broadcast_length, derive, key_of
from ppl.graph.op import OPS, Op, as_expr, constant_value, shape_of
from ppl.graph.traits import EVERY, FIRST, Sign

# One entry for each axis: an integer drops it, (start, stop, step) slices it, None adds one.
Index = tuple[int | tuple[int | None, int | None, int | None] | None, ...]
ALL = (None, None, None)

_linear = partial(Op, linear_in=FIRST, keeps_finite=True)


def broadcast_shapes(*shapes: Shape) -> Shape:
    """NumPy's rule, keeping the entries themselves, which may follow a shared array."""
    longest = max(shapes, key=len)
    result = list(longest)
    for shape in shapes:
        for axis in range(-len(shape), 0):
            n, m = result[axis], shape[axis]
            if n != m and n != 1 and m != 1:
                listed = " and ".join(map(str, shapes))
                raise ValueError(f"Shapes {listed} do not broadcast together.")
            if n is not m and (isinstance(n, Live) or isinstance(m, Live)):
                result[axis] = broadcast_length(n, m)
            elif n == 1:
                result[axis] = m
    return tuple(result)


def common_dtype(*inputs: Any) -> np.dtype:
    kinds = {x.dtype.kind for x in inputs}
    return FLOAT if "f" in kinds else BOOL if kinds == {"b"} else INT


def pad_dims(batched: np.ndarray, ndim: int) -> np.ndarray:
    """Pad the axes after the leading one to `ndim`, as broadcasting would."""
    return batched.reshape(batched.shape[:1] + (1,) * (ndim + 1 - batched.ndim) + batched.shape[1:])


def _shifted(axes: Sequence[int], first: tuple[int, ...] = ()) -> dict[str, Any]:
    return {"axes": (*first, *[axis + 1 for axis in axes])}


def _is_stretched(n: int, wide: int) -> bool:
    """Whether an axis of length `n` was broadcast to `wide`, also after the data have changed."""
    if not isinstance(n, Live):
        return n != wide or (n == 1 and isinstance(wide, Live))
    if key_of(n) == key_of(wide):
        return False
    return bool(implementation("escape")(derive(operator.ne, n, wide), "a gradient"))


def sum_to(g: Any, shape: Shape) -> Any:
    """Undo broadcasting from `shape`, for a cotangent."""
    wide = shape_of(g)
    added = len(wide) - len(shape)
    axes = [i for i, n in enumerate(wide) if i < added or _is_stretched(shape[i - added], n)]
    if not axes:
        return g
    total = sum_(g, axes=tuple(axes))
    return total if shape_of(total) == shape else reshape(total, shape=shape)


def restore_axes(x: Any, axes: Sequence[int]) -> Any:
    """Put back, with length one, the axes that a reduction removed."""
    ndim = len(shape_of(x)) + len(axes)
    return slice_(x, index=tuple([None if axis in axes else ALL for axis in range(ndim)]))


def _infer_broadcast(x: Expr, shape: Shape) -> tuple[Shape, np.dtype]:
    if broadcast_shapes(x.shape, shape) != shape:
        raise ValueError(f"Shape {x.shape} does not broadcast to {shape}.")
    return shape, x.dtype


broadcast_to = Op(
    "broadcast_to",
    _infer_broadcast,
    lambda x, shape: np.broadcast_to(x, shape),
    [lambda g, result, x, shape: sum_to(g, shape_of(x))],
    lambda x, shape: np.broadcast_to(pad_dims(x, len(shape)), (len(x), *shape)),
    selects=True,
)


def _resolve(old: Shape, shape: Shape) -> Shape:
    size, known = math.prod(old), math.prod(n for n in shape if n != -1)
    resolved = tuple([size // derive(max, known, 1) if n == -1 else n for n in shape])
    if math.prod(resolved) != size or shape.count(-1) > 1 or min(resolved, default=0) < 0:
        raise ValueError(f"An array of shape {old} cannot be reshaped to {shape}.")
    return resolved


reshape: Op = Op(
    "reshape",
    lambda x, shape: (_resolve(x.shape, shape), x.dtype),
    lambda x, shape: np.reshape(x, _resolve(np.shape(x), shape)),
    [lambda g, result, x, shape: reshape(g, shape=shape_of(x))],
    lambda x, shape: x.reshape((len(x), *_resolve(x.shape[1:], shape))),
    selects=True,
)


def _infer_transpose(x: Expr, axes: tuple[int, ...]) -> tuple[Shape, np.dtype]:
    if sorted(axes) != list(range(x.ndim)):
        raise ValueError(f"Axes {axes} are not an order of the {x.ndim} axes of {x!r}.")
    return tuple([x.shape[axis] for axis in axes]), x.dtype


transpose: Op = Op(
    "transpose",
    _infer_transpose,
    lambda x, axes: np.transpose(x, axes),
    [lambda g, result, x, axes: transpose(g, axes=tuple(np.argsort(axes).tolist()))],
    batch_attrs=partial(_shifted, first=(0,)),
    selects=True,
)


def python_index(index: Index) -> tuple[Any, ...]:
    return tuple([slice(*entry) if isinstance(entry, tuple) else entry for entry in index])


def _slice_length(n: int, *limits: int | None) -> int:
    return len(range(n)[slice(*limits)])


def _infer_slice(x: Expr, index: Index) -> tuple[Shape, np.dtype]:
    if sum(entry is not None for entry in index) > x.ndim:
        raise IndexError(f"Too many indices for {x!r}, which has shape {x.shape}.")
    shape, lengths = [], iter(x.shape)
    for entry in index:
        n = 1 if entry is None else next(lengths)
        if entry is None or entry == ALL:
            shape.append(n)
        elif isinstance(entry, tuple):
            shape.append(derive(_slice_length, n, *entry))
        elif not -n <= entry < n:
            raise IndexError(f"Index {entry} is out of range for {x!r}, of shape {x.shape}.")
    return (*shape, *lengths), x.dtype


slice_ = Op(
    "slice",
    _infer_slice,
    lambda x, index: np.asarray(x)[python_index(index)],
    [lambda g, result, x, index: unslice(g, index=index, shape=shape_of(x))],
    batch_attrs=lambda index: {"index": (ALL, *index)},
    selects=True,
)


def _unslice(x: Any, index: Index, shape: Shape) -> np.ndarray:
    result = np.zeros(shape, np.result_type(x))
    result[python_index(index)] = x
    return result


# Zeros of `shape`, with `x` written at `index`.
unslice: Op = _linear(
    "unslice",
    lambda x, index, shape: (shape, x.dtype),
    _unslice,
    [lambda g, result, x, index, shape: slice_(g, index=index)],
    lambda x, index, shape: _unslice(x, (ALL, *index), (len(x), *shape)),
)


def slice_axis(x: Any, axis: int, start: int | None, stop: int | None, step: int = 1) -> Any:
    return slice_(x, index=(*[ALL] * axis, (start, stop, step)))


def out_of_range(indices: Any, n: int) -> int | None:
    """The highest or lowest of `indices`, if they are known and leave an axis of length `n`."""
    if not isinstance(indices, np.ndarray) or not indices.size:
        return None
    return indices.max() if indices.max() >= n else indices.min() if indices.min() < -n else None


def _check_index(index: Expr, n: int, target: str) -> None:
    if index.dtype != INT:
        raise TypeError(f"An index into {target} must hold integers, but it is {index.dtype}.")
    if (wrong := out_of_range(constant_value(index), n)) is not None:
        raise IndexError(
            f"Index {wrong} is out of range for {target}, of length {n}. Indices count from 0."
        )


def _infer_take(x: Expr, index: Expr) -> tuple[Shape, np.dtype]:
    if not x.shape:
        raise IndexError(f"{x!r} is a scalar and cannot be indexed.")
    _check_index(index, x.shape[0], repr(x))
    return index.shape + x.shape[1:], x.dtype


def _locate(index: Any, n: int) -> tuple[np.ndarray, np.ndarray]:
    """Indices clipped to an axis of length `n`, and which of them were in range."""
    index = np.asarray(index)
    wrapped = np.where(index < 0, index + n, index)
    return np.clip(wrapped, 0, n - 1).astype(INT, copy=False), (wrapped >= 0) & (wrapped < n)


def _blank(values: np.ndarray, valid: np.ndarray, blank: float) -> np.ndarray:
    if valid.all():
        return values
    return np.where(valid.reshape(valid.shape + (1,) * (values.ndim - valid.ndim)), values, blank)


def _take(x: Any, index: Any) -> np.ndarray:
    safe, valid = _locate(index, len(x))
    values = np.take(x, safe, axis=0)
    return _blank(values, valid, np.nan) if values.dtype == FLOAT else values


def _take_batch(x: np.ndarray, index: np.ndarray) -> np.ndarray:
    safe, valid = _locate(index[:1] if index.strides[0] == 0 else index, x.shape[1])
    if len(safe) == 1:
        values = np.take(x, safe[0], axis=1)
    else:
        values = x[pad_dims(np.arange(len(x)), index.ndim - 1), safe]
    return _blank(values, valid, np.nan) if values.dtype == FLOAT else values


# `x[index]` along the first axis. Negative indices wrap. A constant index is checked; any other
# is clamped where it is out of range, and a float result is NaN there.
take = Op(
    "take",
    _infer_take,
    _take,
    [lambda g, result, x, index: scatter_add(g, index, length=shape_of(x)[0])],
    _take_batch,
    selects=True,
    bounds=lambda x, index: (np.min(x[0], initial=np.inf), np.max(x[1], initial=-np.inf)),
)


def _infer_scatter(values: Expr, index: Expr, length: int) -> tuple[Shape, np.dtype]:
    _check_index(index, length, "the target")
    if values.shape[: index.ndim] != index.shape:
        raise ValueError(f"Values of shape {values.shape} do not match indices {index.shape}.")
    return (length, *values.shape[index.ndim :]), FLOAT


def _scatter_add(values: Any, index: Any, length: int) -> np.ndarray:
    safe, valid = _locate(index, length)
    values = _blank(np.asarray(values, FLOAT), valid, 0.0)
    result = np.zeros((length, *values.shape[safe.ndim :]))
    np.add.at(result, safe, values)
    return result


# Zeros of `length` rows, with each row of `values` added at its `index` if that is in range.
scatter_add: Op = _linear(
    "scatter_add",
    _infer_scatter,
    _scatter_add,
    [lambda g, result, values, index, length: take(g, index)],
)


class _Concatenate(Op):
    def infer(self, *parts: Expr, **attrs: Any) -> tuple[Shape, np.dtype]:
        axis, first = attrs["axis"], parts[0].shape
        others = {(part.ndim, part.shape[:axis], part.shape[axis + 1 :]) for part in parts}
        if len(others) > 1 or not 0 <= axis < len(first):
            shapes = ", ".join(str(part.shape) for part in parts)
            raise ValueError(f"Shapes {shapes} cannot be joined along axis {axis}.")
        total = sum(part.shape[axis] for part in parts)
        return (*first[:axis], total, *first[axis + 1 :]), common_dtype(*parts)

    def backward(
        self, positions: Sequence[int], g: Any, result: Any, *parts: Any, **attrs: Any
    ) -> list[Any]:
        axis = attrs["axis"]
        edges = [0, *itertools.accumulate(shape_of(part)[axis] for part in parts)]
        return [slice_axis(g, axis, edges[i], edges[i + 1]) for i in positions]


concatenate = _Concatenate(
    "concatenate",
    compute=lambda *parts, axis: np.concatenate(parts, axis),
    batch=lambda *parts, axis: np.concatenate(parts, axis + 1),
    linear_in=EVERY,
    keeps_finite=True,
    backward_in=EVERY,
)


def _reduced(x: Expr, axes: tuple[int, ...]) -> Shape:
    if list(axes) != sorted(set(axes)) or not all(0 <= axis < x.ndim for axis in axes):
        raise ValueError(f"{x!r} has shape {x.shape} and cannot be reduced over axes {axes}.")
    return tuple([n for axis, n in enumerate(x.shape) if axis not in axes])


def _summed_dtype(x: Expr) -> np.dtype:
    return INT if x.dtype == BOOL else x.dtype


def _spread(g: Any, x: Any, axes: tuple[int, ...]) -> Any:
    shape = shape_of(x)
    return broadcast_to(g if len(axes) == len(shape) else restore_axes(g, axes), shape=shape)


sum_ = _linear(
    "sum",
    lambda x, axes: (_reduced(x, axes), _summed_dtype(x)),
    lambda x, axes: np.sum(x, axes),
    [lambda g, result, x, axes: _spread(g, x, axes)],
    batch_attrs=_shifted,
    sign=lambda signs: min(Sign.NONNEGATIVE, *signs),
)


def total(x: Any) -> Any:
    """The sum of all elements."""
    ndim = len(shape_of(x))
    return sum_(x, axes=tuple(range(ndim))) if ndim else x


def _infer_max(x: Expr, axes: tuple[int, ...]) -> tuple[Shape, np.dtype]:
    shape = _reduced(x, axes)
    if any(x.shape[axis] == 0 for axis in axes):
        raise ValueError(f"{x!r} is empty and has no largest element.")
    return shape, x.dtype


def _max_rule(g: Any, result: Any, x: Any, axes: tuple[int, ...]) -> Any:
    winners = OPS["equal"](x, restore_axes(result, axes))
    return OPS["where"](winners, restore_axes(g / sum_(winners, axes=axes), axes), 0.0)


max_ = Op(
    "max",
    _infer_max,
    lambda x, axes: np.max(x, axes),
    [_max_rule],
    batch_attrs=_shifted,
    keeps_finite=True,
)


def flip(x: Any, axis: int) -> Any:
    return slice_axis(x, axis, None, None, -1)


def _along_last(x: Expr) -> Shape:
    if not x.shape:
        raise ValueError(f"{x!r} is a scalar and has no axis to run along.")
    return x.shape


def _cumsum_rule(g: Any, result: Any, x: Any) -> Any:
    last = len(shape_of(x)) - 1
    return flip(cumsum(flip(g, last)), last)


def _cumsum(x: Any) -> np.ndarray:
    return np.cumsum(x, axis=-1)


def _argsort(x: Any) -> np.ndarray:
    return np.argsort(x, axis=-1, kind="stable")


# Both run along the last axis.
cumsum = _linear(
    "cumsum",
    lambda x: (_along_last(x), _summed_dtype(x)),
    _cumsum,
    [_cumsum_rule],
    batch_attrs=dict,
)
argsort = Op(
    "argsort", lambda x: (_along_last(x), INT), _argsort, batch_attrs=dict, has_derivative=False
)


@implements("zeros")
def zeros(shape: Shape) -> Expr:
    return broadcast_to(as_expr(0.0), shape=shape)
