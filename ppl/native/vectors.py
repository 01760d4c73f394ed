"""Dense algebra on short vectors, padded with zeros to a whole number of lanes."""

from __future__ import annotations

from ppl.native.kernel import Doubles, kernel
from ppl.native.lanes import add_up, load, splat, store
from ppl.native.struct import LANES


@kernel
def combine(out: Doubles, weights: Doubles, rows: Doubles, count: int, width: int) -> None:
    """`out = weights @ rows`, for `count` rows."""
    i = 0
    # Four sums at a time hide the latency of the additions.
    while i + 4 * LANES <= width:
        a = b = c = d = splat(0.0)
        for j in range(count):
            weight, at = splat(weights[j]), j * width + i
            a = a + weight * load(rows, at)
            b = b + weight * load(rows, at + LANES)
            c = c + weight * load(rows, at + 2 * LANES)
            d = d + weight * load(rows, at + 3 * LANES)
        store(out, i, a)
        store(out, i + LANES, b)
        store(out, i + 2 * LANES, c)
        store(out, i + 3 * LANES, d)
        i += 4 * LANES
    while i < width:
        a = b = splat(0.0)
        for j in range(0, count - 1, 2):
            a = a + splat(weights[j]) * load(rows, j * width + i)
            b = b + splat(weights[j + 1]) * load(rows, (j + 1) * width + i)
        if count & 1:
            a = a + splat(weights[count - 1]) * load(rows, (count - 1) * width + i)
        store(out, i, a + b)
        i += LANES


@kernel
def dot(x: Doubles, y: Doubles, width: int) -> float:
    a = b = c = d = splat(0.0)
    i = 0
    while i + 4 * LANES <= width:
        a = a + load(x, i) * load(y, i)
        b = b + load(x, i + LANES) * load(y, i + LANES)
        c = c + load(x, i + 2 * LANES) * load(y, i + 2 * LANES)
        d = d + load(x, i + 3 * LANES) * load(y, i + 3 * LANES)
        i += 4 * LANES
    while i < width:
        a = a + load(x, i) * load(y, i)
        i += LANES
    return add_up((a + b) + (c + d))


@kernel
def add_scaled(out: Doubles, factor: float, x: Doubles, width: int) -> None:
    """`out += factor * x`."""
    factors = splat(factor)
    for i in range(0, width, LANES):
        store(out, i, load(out, i) + factors * load(x, i))


@kernel
def assign_scaled(out: Doubles, factor: float, x: Doubles, width: int) -> None:
    """`out = factor * x`."""
    factors = splat(factor)
    for i in range(0, width, LANES):
        store(out, i, factors * load(x, i))


@kernel
def clear(out: Doubles, count: int) -> None:
    for i in range(count):
        out[i] = 0.0


@kernel
def copy(out: Doubles, x: Doubles, count: int) -> None:
    for i in range(count):
        out[i] = x[i]
