"""NumPy's indexing, as slices and gathers."""

from __future__ import annotations

import operator
import weakref
from typing import Any

import numpy as np

from ppl.graph import (
    BOOL,
    FLOAT,
    INT,
    Expr,
    Op,
    Placeholder,
    as_expr,
    broadcast_shapes,
    constant_value,
    implements,
    leaves,
    ops,
)
from ppl.graph.expr import TensorLike
from ppl.graph.walk import read_length
from ppl.math.axes import along, count, one_axis, positions, whole_number
from ppl.math.codes import Unguarded, check_codes
from ppl.math.shapes import expand_dims, flatten, moveaxis

# Its shape depends on the values of a mask made of `pm.Data`, so it is gone once data are frozen.
_true_places = Op(
    "true_places", lambda mask: ((read_length(ops.total(mask), None),), INT), np.flatnonzero
)

# For `set_subtensor`: by a result's serial, a reference to it and the `x` and `index` it came from.
_origins: dict[int, tuple[Any, Expr, tuple[Any, ...]]] = {}


@implements(operator.getitem)
def getitem(x: Expr, index: Any) -> Expr:
    """`x[index]`."""
    given = index if isinstance(index, tuple) else (index,)
    entries = tuple([_entry(e, x) for e in given])
    result = _check_codes(x, given, entries, select(x, entries))
    if constant_value(result) is not None:
        # Equal constants are one node, but zeros[0] and zeros[1] are different targets.
        result = Expr(result.op, (), result.attrs, result.shape, result.dtype)
    elif result is x:
        result = ops.slice_(x, index=())
    serial, origins = result.serial, _origins
    origins[serial] = weakref.ref(result, lambda _: origins.pop(serial, None)), x, entries
    return result


def origin(part: Any) -> tuple[Expr, tuple[Any, ...]] | None:
    """The `x` and the entries for `select` of which `part` was made, if it is `x[index]`."""
    if isinstance(part, Unguarded):
        raise ValueError(part.fault)
    found = _origins.get(part.serial) if isinstance(part, Expr) else None
    return None if found is None else found[1:]


def _entry(entry: Any, x: Expr) -> Any:
    """None, Ellipsis, an integer, (start, stop, step), or an integer or boolean node."""
    if entry is None or entry is Ellipsis or type(entry) is int:
        return entry
    if isinstance(entry, slice):
        limits = entry.start, entry.stop, entry.step
        if entry.step is not None and whole_number(entry.step, "A slice's step") == 0:
            raise ValueError(f"The step of a slice of {x!r} cannot be zero.")
        return tuple([n if n is None else whole_number(n, f"A slice of {x!r}") for n in limits])
    index = as_expr(entry)
    if index.dtype == FLOAT and index.size:
        raise TypeError(
            f"An index into {x!r} must hold integers or booleans, but {index!r} holds floats. "
            "Drop any missing values, and convert it with .astype(int)."
        )
    value = constant_value(index)
    if value is not None and index.dtype == INT and not index.ndim:
        return int(value)
    return index.astype(INT) if index.dtype == FLOAT else index


def _check_codes(x: Expr, given: tuple[Any, ...], entries: tuple[Any, ...], picked: Expr) -> Expr:
    axis, spare = 0, x.ndim - sum(map(_axes_used, entries))
    for one, entry in zip(given, entries, strict=True):
        if isinstance(entry, Expr) and entry.dtype == INT and entry.ndim:
            picked = check_codes(one, entry, x, axis, picked)
        axis += spare if entry is Ellipsis else _axes_used(entry)
    return picked


def _axes_used(entry: Any) -> int:
    if isinstance(entry, Expr) and entry.dtype == BOOL:
        return entry.ndim
    return 0 if entry is None or entry is Ellipsis else 1


def select(x: Expr, entries: tuple[Any, ...]) -> Expr:
    """At most one slice, and then at most one gather."""
    spare = x.ndim - sum(map(_axes_used, entries))
    if spare < 0:
        raise IndexError(f"Too many indices for {x!r}, which has shape {x.shape}.")
    ellipses = sum(entry is Ellipsis for entry in entries)
    if ellipses > 1:
        raise IndexError(f"An index into {x!r} can hold only one ellipsis.")

    basic: list[Any] = []
    arrays: dict[int, Expr] = {}  # by their axis after the basic slice
    axis = kept = 0
    first_fancy = None
    padded: tuple[Any, ...] = entries if ellipses else (*entries, Ellipsis)
    for entry in padded:
        if first_fancy is None and isinstance(entry, int | Expr):
            first_fancy = kept
        if isinstance(entry, Expr):
            indices = _index_arrays(entry, x, axis)
            arrays.update(enumerate(indices, kept))
            pieces = [ops.ALL] * len(indices) if _axes_used(entry) else [None]
        else:
            pieces = [ops.ALL] * spare if entry is Ellipsis else [entry]
        basic += pieces
        axis += sum(piece is not None for piece in pieces)
        kept += sum(not isinstance(piece, int) for piece in pieces)

    if any(piece != ops.ALL for piece in basic):
        x = ops.slice_(x, index=tuple(basic))
    if not arrays:
        return x
    # As in NumPy, the indexed axes stay in place if they are neighbours, and else go first.
    fancy = [i for i, entry in enumerate(entries) if isinstance(entry, int | Expr)]
    together = fancy[-1] - fancy[0] < len(fancy)
    return gather(x, arrays, (first_fancy or 0) if together else 0)


def _index_arrays(index: Expr, x: Expr, axis: int) -> list[Expr]:
    """The integer indices that an entry stands for, one for each axis from `axis` on."""
    if index.dtype != BOOL:
        return [_checked(index, x, axis)]
    if any(isinstance(leaf, Placeholder) for leaf in leaves([index])):
        raise TypeError(
            f"The mask {index!r} is random, so {x!r}[mask] would have no fixed shape. "
            "Use pm.math.switch(mask, x, 0), or mask.astype(int) to index by 0 and 1."
        )
    if index.shape != x.shape[axis : axis + index.ndim]:
        raise IndexError(
            f"A mask of shape {index.shape} does not match {x!r}, of shape {x.shape}, "
            f"from axis {axis} on."
        )
    places = _true_places(flatten(index))
    if index.ndim <= 1:
        return [places]
    grids = [along(positions(index, i), i, index.ndim) for i in range(index.ndim)]
    return [ops.take(flatten(ops.fill(index, grid)), places) for grid in grids]


def _checked(index: Expr, x: Expr, axis: int) -> Expr:
    """`index`, if those of its values that are known now fit that axis of `x`."""
    values, n = getattr(index, "value", constant_value(index)), x.shape[axis]
    if (wrong := ops.out_of_range(values, n)) is not None:
        raise IndexError(
            f"Index {wrong} is out of range for axis {axis} of {x!r}, of shape {x.shape}. "
            "Indices count from 0."
        )
    return index


def gather(x: Expr, indices: dict[int, Expr], place: int) -> Expr:
    """Index some axes of `x` by arrays, whose common axes go to `place` in the result."""
    try:
        ndim = len(broadcast_shapes(*[index.shape for index in indices.values()]))
    except ValueError:
        shapes = " and ".join(str(index.shape) for index in indices.values())
        raise IndexError(f"Indices into {x!r} of shapes {shapes} do not broadcast.") from None
    if len(indices) == 1:
        ((axis, index),) = indices.items()
        taken = ops.take(moveaxis(x, axis, 0) if axis else x, index)
    else:
        others = [axis for axis in range(x.ndim) if axis not in indices]
        after = tuple(range(-len(others), 0))
        grid = {axis: expand_dims(index, after) for axis, index in indices.items()}
        grid |= {axis: along(positions(x, axis), i, len(others)) for i, axis in enumerate(others)}
        taken = _gather_flat(x, grid, wrapped=set(indices))
    block = tuple(range(ndim))
    return moveaxis(taken, block, [place + axis for axis in block]) if place else taken


def _gather_flat(x: Expr, grid: dict[int, Expr], wrapped: set[int]) -> Expr:
    """One gather from the flat `x`, by an index for each axis; `wrapped` ones may be negative."""
    flat, valid = as_expr(0), as_expr(True)
    for axis in range(x.ndim):
        index, n = grid[axis], count(x, (axis,))
        if axis in wrapped:
            valid = valid & (index < n) & (index >= -n)
            index = ops.take(positions(x, axis), index)
        flat = flat * n + index if axis else index
    # An index out of range on one axis must not land on another element.
    return ops.take(flatten(x), ops.where(valid, flat, count(x, tuple(range(x.ndim)))))


@implements(np.take)
def take(x: TensorLike, indices: TensorLike, axis: int | None = None) -> Expr:
    """The elements of `x` at `indices` along `axis`, or in the flat `x`.

    >>> pm.math.take([10, 20, 30], [2, 0]).eval()
    array([30, 10])
    """
    x, axis = (flatten(x), 0) if axis is None else (as_expr(x), axis)
    index = _entry(indices, x)
    index, axis = index.astype(INT) if isinstance(index, Expr) else index, one_axis(axis, x)
    picked = select(x, (*[ops.ALL] * axis, index))
    return check_codes(indices, index, x, axis, picked) if isinstance(index, Expr) else picked


@implements(np.take_along_axis)
def take_along_axis(x: TensorLike, indices: TensorLike, axis: int | None = -1) -> Expr:
    """From each line of `x` along `axis`, the elements at that line's own `indices`.

    >>> pm.math.take_along_axis([[1, 2], [3, 4]], [[1], [0]]).eval()
    array([[2],
           [3]])
    """
    x, axis = (flatten(x), 0) if axis is None else (as_expr(x), axis)
    axis, index = one_axis(axis, x), as_expr(indices)
    if index.ndim != x.ndim or index.dtype != INT:
        raise ValueError(
            f"Indices along an axis of {x!r} must be integers with its {x.ndim} axes, "
            f"but they are {index.dtype} of shape {index.shape}."
        )
    if x.ndim == 1:
        return ops.take(x, index)
    grid = {i: along(positions(x, i), i, x.ndim) for i in range(x.ndim)}
    return _gather_flat(x, grid | {axis: _checked(index, x, axis)}, wrapped={axis})
