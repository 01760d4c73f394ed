"""Sliding sums and binary search, on pairs of rows. The result comes last."""

from __future__ import annotations

from ppl.native.kernel import Doubles, export, reordered
from ppl.native.lanes import load, splat, store
from ppl.native.struct import LANES


@reordered
def _window(x: Doubles, weights: Doubles, k: int) -> float:
    total = 0.0
    for j in range(k):
        total += x[j] * weights[j]
    return total


@export
def correlate(x: Doubles, weights: Doubles, rows: int, n: int, k: int, out: Doubles) -> None:
    length = n - k + 1
    whole = length - length % LANES if k <= 32 else 0  # short windows go side by side
    for row in range(rows):
        source, own, target = x + row * n, weights + row * k, out + row * length
        for i in range(0, whole, LANES):
            lanes = splat(0.0)
            for j in range(k):
                lanes = lanes + splat(own[j]) * load(source, i + j)
            store(target, i, lanes)
        for i in range(whole, length):
            target[i] = _window(source + i, own, k)


@export
def searchsorted(
    table: Doubles, values: Doubles, rows: int, n: int, k: int, right: int, out: Doubles
) -> None:
    for row in range(rows):
        own = table + row * n
        for i in range(row * k, row * k + k):
            low, high = 0, n
            while low < high:
                middle = (low + high) >> 1
                if values[i] < own[middle] or (values[i] == own[middle] and not right):
                    high = middle
                else:
                    low = middle + 1
            out[i] = low
