"""Sums over counts, and draws of counts, whose terms have a known ratio: see `series_kernels`.

Both take `slope` and `curve` of shape (rows,), `shifts` of (rows, 2 pairs), and a `table`.
"""

from __future__ import annotations

from typing import Any

import numpy as np

from ppl.graph.expr import FLOAT
from ppl.graph.op import Op, shape_of
from ppl.graph.ops.elementwise import mul_zero_wins
from ppl.graph.ops.structure import ALL, concatenate, slice_, slice_axis
from ppl.native import Library

KERNELS = Library("ppl.graph.ops.series_kernels")

# The columns of `sum_series`: an n near the mode; the log of the sum, over the term at that n; its
# slopes in `slope` and `curve`; the number of terms; and its slopes in the first `moving` pairs.
START, LOG_SUM, MEAN, SQUARE, TERMS, SHIFTS = range(6)


def too_wide(name: str, most: int) -> ValueError:
    return ValueError(
        f"Summing out '{name}' takes over {most:,} terms where the sampler has gone, and fewer "
        "would cut off part of its distribution. Give it a prior with a lighter tail, make it "
        "continuous, or sample with marginalize=False."
    )


def _dense(*arrays: Any) -> list[np.ndarray]:
    return [np.ascontiguousarray(x, np.float64) for x in arrays]


def _sum(slope: Any, curve: Any, shifts: Any, table: Any, moving: int, most: int) -> np.ndarray:
    rows, pairs = len(slope), shifts.shape[1] // 2
    out = np.zeros((rows, SHIFTS + 4 * moving))
    arrays = _dense(slope, curve, shifts, table)
    KERNELS.function("sum_series")(*arrays, rows, pairs, moving, most, out)
    return out


def _times_column(g: Any, result: Any, column: int) -> Any:
    return mul_zero_wins(slice_(g, index=(ALL, LOG_SUM)), slice_(result, index=(ALL, column)))


def _shifts_rule(g: Any, result: Any, *inputs: Any, moving: int, most: int) -> Any:
    rows, width = shape_of(inputs[2])
    fixed = np.zeros((rows, width // 2 - moving))
    a, b = (slice_axis(result, 1, first, first + moving) for first in (SHIFTS, SHIFTS + moving))
    slopes = concatenate(a, fixed, b, fixed, axis=1) if fixed.size else concatenate(a, b, axis=1)
    return mul_zero_wins(slice_axis(g, 1, LOG_SUM, LOG_SUM + 1), slopes)


# Only the column LOG_SUM may be differentiated, and only once.
sum_series = Op(
    "sum_series",
    lambda slope, *_, moving, most: ((slope.shape[0], SHIFTS + 4 * moving), FLOAT),
    _sum,
    [
        lambda g, result, *_, **attrs: _times_column(g, result, MEAN),
        lambda g, result, *_, **attrs: _times_column(g, result, SQUARE),
        _shifts_rule,
    ],
)


def _draw(*inputs: Any, most: int, name: str) -> np.ndarray:
    out, pairs = np.zeros(len(inputs[0])), inputs[2].shape[1] // 2
    if KERNELS.function("draw_series")(out, *_dense(*inputs), len(out), pairs, most, 0, out):
        raise too_wide(name, most)
    return out


# Its last input is uniform noise.
draw_series = Op(
    "draw_series", lambda slope, *_, most, name: (slope.shape, FLOAT), _draw, has_derivative=False
)
