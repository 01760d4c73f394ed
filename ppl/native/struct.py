"""Named numbers and arrays in one block of memory, shared by Python and kernels."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

# The kinds of field, each eight bytes wide. A layout is a dict from names to kinds.
INTEGER = "int"
REAL = "float"
ADDRESS = "address"  # an integer that means something in this process only
DOUBLES = "Doubles"
INTEGERS = "Integers"
WORDS = "Words"

LANES = 4  # doubles in the vectors of `ppl.native.lanes`

_ELEMENT = {DOUBLES: np.float64, INTEGERS: np.int64, WORDS: np.uint64}
_LINE = 16  # words in a pair of cache lines, which processors fetch together


def padded(size: int) -> int:
    """`size`, rounded up to whole vectors."""
    return size + -size % LANES


@dataclass(frozen=True)
class Borrowed:
    """An array that a struct points to and keeps alive, but does not copy or save."""

    array: np.ndarray


class Struct:
    """A C struct with the fields of `layout`, followed by the arrays that it points to.

    A pointer field takes an array (copied), a length (zeros) or `Borrowed(array)`. Fields left
    out are zero. No other memory shares a cache line with the block.

    >>> state = Struct({"scale": REAL, "x": DOUBLES}, scale=2.0, x=3)
    >>> state["x"][0] = state["scale"]
    """

    def __init__(self, layout: Mapping[str, str], **values: Any) -> None:
        self._layout = layout
        self._slots = {name: slot for slot, name in enumerate(layout)}
        self._borrowed: dict[str, np.ndarray] = {}
        self._owned: dict[str, slice] = {}

        end = len(layout)
        for name, value in values.items():
            if layout[name] in _ELEMENT and not isinstance(value, Borrowed):
                start = end + -end % 8
                end = start + (value.size if isinstance(value, np.ndarray) else int(value))
                self._owned[name] = slice(start, end)
        memory = np.zeros(end + 2 * _LINE, np.int64)
        base = memory.ctypes.data
        skipped = -(base // 8) % _LINE
        self.address: int = base + 8 * skipped
        self._integers = memory[skipped:]
        self._reals = self._integers.view(np.float64)

        for name, value in values.items():
            if name in self._owned:
                self._integers[self._slots[name]] = self.address + 8 * self._owned[name].start
                if not isinstance(value, np.ndarray):
                    continue
            self[name] = value

    def __contains__(self, name: str) -> bool:
        return name in self._layout

    def __getitem__(self, name: str) -> Any:
        kind = self._layout[name]
        if name in self._owned:
            return self._integers[self._owned[name]].view(_ELEMENT[kind])
        if kind in _ELEMENT:
            return self._borrowed[name]
        return (self._reals if kind == REAL else self._integers).item(self._slots[name])

    def __setitem__(self, name: str, value: Any) -> None:
        kind = self._layout[name]
        if name in self._owned:
            self[name][:] = np.ravel(value)
        elif kind in _ELEMENT:
            self._borrowed[name] = value.array
            self._integers[self._slots[name]] = value.array.ctypes.data
        else:
            (self._reals if kind == REAL else self._integers)[self._slots[name]] = value

    def snapshot(self) -> dict[str, np.ndarray]:
        """Copies of the numbers and the owned arrays: all that outlives a process."""
        return {
            name: np.array(self[name])
            for name, kind in self._layout.items()
            if kind in (INTEGER, REAL) or name in self._owned
        }

    def restore(self, snapshot: Mapping[str, np.ndarray]) -> None:
        """Take back the contents of a struct that was made in the same way."""
        for name, value in snapshot.items():
            self[name] = value
