"""The walk along a chain's transitions, as machine code."""

from __future__ import annotations

from ppl.native.kernel import Doubles, Integers, Words, export
from ppl.native.random import uniform


@export
def accumulate(size: int, rows: Integers, chances: Doubles) -> None:
    """Turn each row of a CSR matrix into its running sum."""
    for row in range(size):
        for entry in range(rows[row] + 1, rows[row + 1]):
            chances[entry] += chances[entry - 1]


@export
def walk(
    rows: Integers, columns: Integers, cumulative: Doubles, rng: Words, n: int, path: Integers
) -> None:
    """Fill `path` onwards from its first state."""
    state = path[0]
    for time in range(1, n):
        u = uniform(rng)
        low, high = rows[state], rows[state + 1] - 1
        while low < high:
            middle = (low + high) >> 1
            if cumulative[middle] > u:
                high = middle
            else:
                low = middle + 1
        state = columns[low]
        path[time] = state
