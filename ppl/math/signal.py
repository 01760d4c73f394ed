"""Convolution along one axis or two."""

from __future__ import annotations

from typing import Any

import numpy as np

from ppl.common.choices import one_of
from ppl.graph import FLOAT, Expr, as_expr, broadcast_shapes, implements, ops
from ppl.graph.expr import TensorLike
from ppl.graph.ops.sequences import correlate
from ppl.math import reductions
from ppl.math.axes import first_integers, positions
from ppl.math.casts import whole_like
from ppl.math.indexing import gather
from ppl.math.padding import pad
from ppl.math.shapes import at_least, flip

_BOUNDARIES = {"fill": "constant", "wrap": "wrap", "symm": "symmetric"}


def _slid(x: Expr, kernel: Expr) -> Expr:
    """The convolution along the last axis, wherever all of `kernel` lies within `x`."""
    x, weights = x.astype(FLOAT), flip(kernel.astype(FLOAT), -1)
    if max(x.ndim, weights.ndim) > 1:
        x, weights = ops.fill(weights[..., :1], x), ops.fill(x[..., :1], weights)
    return correlate(x, weights)


def _padded(in1: Any, in2: Any, ndim: int, mode: str, padding: Any = None) -> tuple[Expr, Expr]:
    """The signal and the kernel whose "valid" convolution over `ndim` axes is that of `mode`."""
    x, kernel = as_expr(in1), as_expr(in2)
    one_of("mode", mode, ("full", "valid", "same"))
    shapes = f"{x!r} of shape {x.shape} and {kernel!r} of shape {kernel.shape}"
    if min(x.ndim, kernel.ndim) < ndim or 0 in (*x.shape[-ndim:], *kernel.shape[-ndim:]):
        raise ValueError(f"A convolution over {ndim} axes needs elements on each: {shapes}.")
    try:
        broadcast_shapes(x.shape[:-ndim], kernel.shape[:-ndim])
    except ValueError:
        raise ValueError(f"Shapes do not match in a convolution: {shapes}.") from None
    lengths = kernel.shape[-ndim:]
    excess = [n - k for n, k in zip(x.shape[-ndim:], lengths, strict=True)]
    if mode == "valid":
        if min(excess) < 0 < max(excess):
            raise ValueError(f"In a 'valid' convolution, one must fit in the other: {shapes}.")
        return (kernel, x) if min(excess) < 0 else (x, kernel)
    widths = [(k - 1, k - 1) if mode == "full" else (k // 2, (k - 1) // 2) for k in lengths]
    return pad(x, [(0, 0)] * (x.ndim - ndim) + widths, **(padding or {})), kernel


def convolve1d(in1: TensorLike, in2: TensorLike, mode: str = "full") -> Expr:
    """The convolution along the last axes, with the others broadcast.

    The `mode` keeps all of it ("full"), the middle that is as long as `in1` ("same"), or the part
    where one lies within the other ("valid").

    >>> pm.math.convolve1d([1, 2, 3], [1, 10]).eval()
    array([ 1, 12, 23, 30])
    """
    a, b = as_expr(in1), as_expr(in2)
    if mode == "full" and a.shape[-1:] < b.shape[-1:]:
        a, b = b, a  # the padding is as long as the kernel
    return whole_like(_slid(*_padded(a, b, 1, mode)), a, b)


@implements(np.convolve)
def convolve(a: TensorLike, v: TensorLike, mode: str = "full") -> Expr:
    """`np.convolve`: as `convolve1d`, but "same" is as long as the longer of the two.

    >>> pm.math.convolve([1, 10], [1, 2, 3], "same").eval()
    array([ 1, 12, 23])
    """
    a, v = at_least(a, 1), at_least(v, 1)
    return convolve1d(v, a, mode) if a.shape[-1] < v.shape[-1] else convolve1d(a, v, mode)


def convolve2d(
    in1: TensorLike,
    in2: TensorLike,
    mode: str = "full",
    boundary: str = "fill",
    fillvalue: TensorLike = 0,
) -> Expr:
    """`scipy.signal.convolve2d` over the last two axes, with the others broadcast.

    >>> pm.math.convolve2d([[1, 2], [3, 4]], [[1, 1]], "valid").eval()
    array([[3],
           [7]])
    """
    padding: dict[str, Any] = {"mode": _BOUNDARIES[one_of("boundary", boundary, (*_BOUNDARIES,))]}
    if boundary == "fill":
        padding["constant_values"] = fillvalue
    x, kernel = _padded(in1, in2, 2, mode, padding)
    rows = first_integers(x.shape[-2] - kernel.shape[-2] + 1)[:, None] + positions(kernel, -2)
    windows = gather(x, {x.ndim - 2: rows}, x.ndim - 2)
    by_row = _slid(windows, flip(kernel, -2)[..., None, :, :])
    return whole_like(reductions.sum(by_row, -2), x, kernel)
