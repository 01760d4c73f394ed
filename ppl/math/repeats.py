"""`tile`, `repeat` and `roll`, as gathers."""

from __future__ import annotations

from typing import Any

import numpy as np

from ppl.graph import INT, Expr, as_expr, constant_value, escaped, implements, ops, own_constant
from ppl.graph.expr import TensorLike
from ppl.graph.lengths import Live
from ppl.graph.walk import MAX_INTERMEDIATE_ELEMENTS
from ppl.math.axes import count, one_axis, positions, shape_from, whole_number
from ppl.math.indexing import take
from ppl.math.shapes import at_least, flatten


def _copies(x: Expr, n: int) -> Expr:
    if n < 0:
        raise ValueError(f"{x!r} cannot be repeated {n} times.")
    return ops.zeros((n,))


@implements(np.tile)
def tile(x: TensorLike, reps: Any) -> Expr:
    """The whole of `x`, repeated `reps` times along its last axes.

    >>> pm.math.tile([1, 2], 2).eval()
    array([1, 2, 1, 2])
    """
    reps = shape_from(reps)
    x = at_least(x, len(reps))
    for axis, n in enumerate(reps, x.ndim - len(reps)):
        if n != 1 or isinstance(n, Live):
            x = take(x, flatten(ops.fill(_copies(x, n)[:, None], positions(x, axis))), axis)
    return x


@implements(np.repeat)
def repeat(x: TensorLike, repeats: Any, axis: int | None = None) -> Expr:
    """Each element of `x`, repeated along `axis` or in the flat `x`.

    >>> pm.math.repeat([1, 2], 2).eval()
    array([1, 1, 2, 2])
    """
    x, axis = (flatten(x), 0) if axis is None else (as_expr(x), axis)
    axis = one_axis(axis, x)
    if not as_expr(repeats).ndim:
        copies = _copies(x, whole_number(repeats, "`repeats`"))
        return take(x, flatten(ops.fill(copies, positions(x, axis)[:, None])), axis)
    counts = constant_value(as_expr(repeats))
    if counts is None or counts.dtype != INT:
        raise TypeError(f"The repeats of {x!r} must be fixed whole numbers, not {repeats!r}.")
    if counts.shape not in [(1,), (x.shape[axis],)] or (counts < 0).any():
        raise ValueError(
            f"{x!r} has {x.shape[axis]} elements along axis {axis}, and needs a count of zero or "
            f"more for each, but got {repeats!r}."
        )
    if counts.size == 1:
        return repeat(x, counts.item(), axis)
    n = escaped(x.shape[axis], "repeat, which has a count for each element")
    return take(x, _owners(counts, n), axis)


def _owners(counts: np.ndarray, n: int) -> Expr:
    """0, 1, ... up to `n`, each as often as its count."""
    if (total := counts.sum(dtype=float)) > MAX_INTERMEDIATE_ELEMENTS:
        raise ValueError(
            f"The repeats add up to {total:,.0f}, and the limit for an expression is "
            f"{MAX_INTERMEDIATE_ELEMENTS:,} elements."
        )
    return own_constant(np.repeat(np.arange(n), counts))


@implements(np.roll)
def roll(x: TensorLike, shift: Any, axis: int | None = None) -> Expr:
    """`x` moved `shift` places along `axis`, or in the flat `x`, and round the end.

    >>> pm.math.roll([1, 2, 3], 1).eval()
    array([3, 1, 2])
    """
    x, shift = as_expr(x), ops.total(as_expr(shift))  # several shifts add up, as in NumPy
    if axis is None and x.ndim != 1:
        return ops.reshape(roll(flatten(x), shift), shape=x.shape)
    axis = one_axis(axis or 0, x)
    return take(x, (positions(x, axis) - shift) % count(x, (axis,)), axis)
