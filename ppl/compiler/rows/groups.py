"""Group-by: finding the rows that agree in all their keys."""

from __future__ import annotations

import math
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from ppl.compiler.rows.view import Key

_MIXER = np.uint64(0x9E3779B97F4A7C15)
_HALF = np.uint64(32)
_FEWEST_TO_SAMPLE = 1500


@dataclass(frozen=True)
class Groups:
    """`rows` lists the rows group by group, and `starts` is where each group begins in it."""

    rows: np.ndarray
    starts: np.ndarray

    def __len__(self) -> int:
        return len(self.starts)

    @cached_property
    def sizes(self) -> np.ndarray:
        return np.diff(self.starts, append=len(self.rows))

    @property
    def first(self) -> np.ndarray:
        return self.rows[self.starts]


def main_index(keys: Iterable[Key]) -> Key | None:
    """The index into the longest array: sorted by it, a gradient's scatter is runs of sums."""
    indices = [key for key in keys if key.indexes and key.table.shape[1] == 1]
    return max(indices, key=lambda key: key.indexes, default=None)


def find_groups(keys: Iterable[Key], rows: np.ndarray) -> Groups:
    """Group `rows` by their keys, in the order of the main index."""
    keys = list(keys)
    if not keys:
        return Groups(rows, np.zeros(1, int))
    main = main_index(keys)
    if any(key is not main for key in keys):
        rows = rows[np.argsort(_hashes(keys, rows), kind="stable")]
    if main is not None:
        rows = rows[order_by(main, rows)]
    # Neighbours are compared in full: a collision of hashes may split a group, never join two.
    begins = np.zeros(len(rows), bool)
    begins[0] = True
    for key in keys:
        bits = _bits(key.table[rows])
        begins[1:] |= (bits[1:] != bits[:-1]).any(axis=1)
    return Groups(rows, np.flatnonzero(begins))


def order_by(index: Key, rows: np.ndarray) -> np.ndarray:
    values = index.table[rows, 0] % index.indexes
    # NumPy sorts 16-bit integers in linear time.
    return np.argsort(values.astype(np.uint16) if index.indexes < 2**16 else values, kind="stable")


def may_repeat(keys: Iterable[Key], rows: np.ndarray) -> bool:
    """A quick test on about sqrt(n) rows. If a third of the rows are repeats, it expects 20."""
    if len(rows) < _FEWEST_TO_SAMPLE:
        return True
    size = 8 * math.isqrt(len(rows))
    sample = rows[np.random.default_rng(0).choice(len(rows), size, replace=False)]
    hashes = np.sort(_hashes(keys, sample))
    return int(np.count_nonzero(hashes[1:] == hashes[:-1])) >= 3


def _bits(table: np.ndarray) -> np.ndarray:
    return table.astype(np.uint64) if table.dtype == bool else table.view(np.uint64)


def _hashes(keys: Iterable[Key], rows: np.ndarray) -> np.ndarray:
    hashes = np.zeros(len(rows), np.uint64)
    for key in keys:
        for column in _bits(key.table[rows]).T:
            hashes ^= column
            hashes ^= hashes >> _HALF
            hashes *= _MIXER
    return hashes
