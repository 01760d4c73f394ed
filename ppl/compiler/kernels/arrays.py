"""Scatters, running sums and sorting, each on several rows. The result comes last."""

from __future__ import annotations

from ppl.native.kernel import Doubles, Integers, export, inlined, kernel
from ppl.native.lanes import add_up, load, splat
from ppl.native.struct import LANES


@inlined
def fill(x: Doubles, n: int, value: float) -> None:
    for i in range(n):
        x[i] = value


@export
def scatter(values: Doubles, index: Integers, rows: int, n: int, length: int, out: Doubles) -> None:
    fill(out, rows * length, 0.0)
    for row in range(rows):
        source, target = values + row * n, out + row * length
        for i in range(n):
            target[index[i]] += source[i]


@export
def scatter_checked(
    values: Doubles, index: Doubles, rows: int, n: int, length: int, out: Doubles
) -> None:
    fill(out, rows * length, 0.0)
    for row in range(rows):
        source, target = values + row * n, out + row * length
        for i in range(n):
            place = index[i] + length if index[i] < 0 else index[i]
            if 0 <= place < length:
                target[int(place)] += source[i]


@export
def scatter_segments(
    values: Doubles,
    starts: Integers,
    index: Integers,
    rows: int,
    n: int,
    length: int,
    segments: int,
    out: Doubles,
) -> None:
    fill(out, rows * length, 0.0)
    for row in range(rows):
        source, target = values + row * n, out + row * length
        for segment in range(segments):
            i, stop = starts[segment], starts[segment + 1]
            lanes, rest = splat(0.0), 0.0
            while i + LANES <= stop:
                lanes = lanes + load(source, i)
                i += LANES
            while i < stop:
                rest += source[i]
                i += 1
            target[index[segment]] += add_up(lanes) + rest


@export
def cumsum(x: Doubles, rows: int, n: int, out: Doubles) -> None:
    for row in range(rows):
        total = 0.0
        for i in range(row * n, row * n + n):
            total += x[i]
            out[i] = total


@inlined
def _sorts_after(x: Doubles, first: float, second: float) -> bool:
    """NumPy's stable order of two positions: NaN last, and ties as they came."""
    a, b = x[int(first)], x[int(second)]
    if a == b or (a != a and b != b):
        return first > second
    return a > b or a != a


@kernel
def _sift(x: Doubles, heap: Doubles, parent: int, size: int) -> None:
    while 2 * parent + 1 < size:
        child = 2 * parent + 1
        if child + 1 < size and _sorts_after(x, heap[child + 1], heap[child]):
            child += 1
        if not _sorts_after(x, heap[child], heap[parent]):
            return
        heap[parent], heap[child] = heap[child], heap[parent]
        parent = child


@export
def argsort(x: Doubles, rows: int, n: int, out: Doubles) -> None:
    for row in range(rows):
        keys, heap = x + row * n, out + row * n
        for i in range(n):
            heap[i] = i
        for parent in range(n // 2 - 1, -1, -1):
            _sift(keys, heap, parent, n)
        for size in range(n - 1, 0, -1):
            heap[0], heap[size] = heap[size], heap[0]
            _sift(keys, heap, 0, size)
