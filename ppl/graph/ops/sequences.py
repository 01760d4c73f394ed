"""Operations on pairs of sequences, which lie along the last axes of equal stacks."""

from __future__ import annotations

from typing import Any

import numpy as np

from ppl.graph.expr import FLOAT, INT, Expr, Shape
from ppl.graph.op import Op, compact, shape_of
from ppl.graph.ops.structure import ALL, flip, unslice


def _infer_correlate(x: Expr, weights: Expr) -> tuple[Shape, np.dtype]:
    if x.shape[:-1] != weights.shape[:-1] or not 0 < weights.shape[-1] <= x.shape[-1]:
        raise ValueError(
            f"Shapes do not match in a convolution: {weights!r} of shape {weights.shape} must fit "
            f"within {x!r} of shape {x.shape}."
        )
    return (*x.shape[:-1], x.shape[-1] - weights.shape[-1] + 1), FLOAT


def _correlate(x: Any, weights: Any) -> np.ndarray:
    x, weights = np.asarray(x, FLOAT), np.asarray(weights, FLOAT)
    windows = np.lib.stride_tricks.sliding_window_view(x, weights.shape[-1], axis=-1)
    return np.einsum("...ij,...j->...i", windows, weights)


def _correlate_rule(g: Any, result: Any, x: Any, weights: Any) -> Any:
    """A full convolution of `g` and the weights, in which the shorter of the two slides."""
    last = len(shape_of(g)) - 1
    short, long = sorted([g, weights], key=lambda x: shape_of(x)[-1])
    margin, n = shape_of(short)[-1] - 1, shape_of(long)[-1]
    index, shape = (*[ALL] * last, (margin, margin + n, 1)), (*shape_of(g)[:-1], n + 2 * margin)
    return correlate(unslice(long, index=index, shape=shape), flip(short, last))


# The weighted sum of each window of `x`: result[i] = sum(x[i + j] * weights[j]).
correlate: Op = Op(
    "correlate",
    _infer_correlate,
    _correlate,
    [_correlate_rule, lambda g, result, x, weights: correlate(x, g)],
    takes_stacks=True,
    is_product=True,
    keeps_finite=True,
)


def _searchsorted(table: Any, values: Any, right: bool) -> np.ndarray:
    side: Any = "right" if right else "left"
    if table.size == 0 or compact(table)[..., 0].size == 1:
        return np.searchsorted(table[(0,) * (table.ndim - 1)], values, side)
    return np.stack([_searchsorted(*pair, right) for pair in zip(table, values, strict=True)])


# For each value, how many entries of the ascending table lie below it or, with `right`, not above.
# The values have the leading axes of a stack of tables, and any number of their own.
searchsorted = Op(
    "searchsorted",
    lambda table, values, right: (values.shape, INT),
    _searchsorted,
    takes_stacks=True,
    has_derivative=False,
)
