"""A compiled function at many points."""

from __future__ import annotations

from ppl.native.kernel import Doubles, Integers, call_status, export


@export
def evaluate_rows(
    function: int,
    data: int,
    work: Doubles,
    out: Doubles,
    points: Doubles,
    count: int,
    size: int,
    picks: Integers,
    width: int,
    results: Doubles,
) -> int:
    """The outputs `picks` at each of `count` points of `size` numbers. Returns a status."""
    for row in range(count):
        x = points + row * size
        if call_status(function, (x, x, out, data, work)):
            return 1
        for i in range(width):
            results[row * width + i] = out[picks[i]]
    return 0
