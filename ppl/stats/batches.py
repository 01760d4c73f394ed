"""Parameters in batches: few NumPy calls for many scalars, bounded memory for a big array."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator

import numpy as np

from ppl.trace import Draws
from ppl.trace.selection import as_numbers

# A batch and its temporaries should stay in the processor's cache.
BATCH_VALUES = 2**16


def batches(variables: Iterable[Draws]) -> Iterator[np.ndarray]:
    """Every element of every variable, in order, as float64 `(elements, chains, draws)` arrays."""
    waiting: list[np.ndarray] = []
    for draws in variables:
        columns = as_numbers(draws.name, draws.columns()).transpose(2, 0, 1)
        length = columns.shape[1] * columns.shape[2]
        if length == 0:
            raise ValueError(f"{draws.name!r} has no draws.")
        width = max(1, BATCH_VALUES // length)
        for start in range(0, draws.size, width):
            part = columns[start : start + width]
            held = sum(map(len, waiting))
            if waiting and (held + len(part) > width or part.shape[1:] != waiting[0].shape[1:]):
                yield _packed(waiting)
                waiting = []
            waiting.append(part)
    if waiting:
        yield _packed(waiting)


def _packed(parts: list[np.ndarray]) -> np.ndarray:
    return np.concatenate(parts, out=np.empty((sum(map(len, parts)), *parts[0].shape[1:])))


def for_each_element(
    variables: Iterable[Draws], statistic: Callable[[np.ndarray], np.ndarray]
) -> np.ndarray:
    """`statistic` of each batch, joined: a row for each element. 0/0 is quietly NaN."""
    with np.errstate(all="ignore"):
        rows = [statistic(batch) for batch in batches(variables)]
    if not rows:
        raise ValueError("There are no variables with any elements to compute a statistic of.")
    return np.concatenate(rows)
