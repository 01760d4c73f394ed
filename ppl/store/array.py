"""An array in a store, read only when its values are asked for."""

from __future__ import annotations

import copy
import math
import weakref
from pathlib import Path
from typing import Any

import numpy as np

from ppl.store.table import Table


class Readers:
    """Lives as long as any array of one group does."""


READERS: weakref.WeakValueDictionary[tuple[Path, str], Readers] = weakref.WeakValueDictionary()


class StoredArray:
    """Slicing gives another `StoredArray`; any other use reads the values."""

    def __init__(self, root: Path, table: Table, key: str) -> None:
        self._root, self._table, self._key = root, table, key
        self._readers = READERS.setdefault((root, table.id), Readers())
        self._ranges = [range(n) for n in table.arrays[key]["shape"]]
        kind = table.arrays[key]["data_type"]
        self.dtype = np.dtype("T" if kind == "string" else kind)

    @property
    def shape(self) -> tuple[int, ...]:
        return tuple(map(len, self._ranges))

    @property
    def ndim(self) -> int:
        return len(self._ranges)

    @property
    def nbytes(self) -> int:
        return math.prod(self.shape) * self.dtype.itemsize

    def __len__(self) -> int:
        return self.shape[0]

    def __getitem__(self, index: Any) -> Any:
        parts = index if isinstance(index, tuple) else (index,)
        if len(parts) > self.ndim or not all(isinstance(p, slice | int) for p in parts):
            return np.asarray(self)[index]
        view = copy.copy(self)
        view._ranges = list(self._ranges)
        for axis, part in enumerate(parts):
            chosen = self._ranges[axis][part]
            view._ranges[axis] = chosen if isinstance(chosen, range) else range(chosen, chosen + 1)
        if all(isinstance(part, slice) for part in parts):
            return view
        return np.asarray(view)[tuple(slice(None) if isinstance(p, slice) else 0 for p in parts)]

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> np.ndarray:
        if not self.nbytes:
            return np.empty(self.shape, dtype or self.dtype)
        forwards = [r if r.step > 0 else r[::-1] for r in self._ranges]
        table, key = self._table, self._key
        values = table.reading(self._root, key, lambda at: table.chunks(at, key).read(forwards))
        backwards = tuple(axis for axis, r in enumerate(self._ranges) if r.step < 0)
        return np.asarray(np.flip(values, backwards) if backwards else values, dtype)

    def __copy__(self) -> StoredArray:
        other = object.__new__(StoredArray)
        other.__dict__.update(self.__dict__)
        return other

    def __reduce__(self) -> tuple[Any, ...]:
        """A pickle holds the values, and so does not depend on the store."""
        return np.asarray, (np.asarray(self),)

    def __repr__(self) -> str:
        return f"StoredArray({self._table.key}/{self._key}, shape={self.shape}, {self.dtype})"
