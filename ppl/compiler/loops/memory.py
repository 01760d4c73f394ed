"""Buffers, strided views of them, and their places in a function's two blocks of memory."""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from ppl.compiler.function import LINE, aligned_zeros
from ppl.graph import Shape
from ppl.graph.ops.structure import Index

# Lengths, strides and offsets from here on are read at run time, so that data of another size
# reuse the code.
RUN_TIME_SIZE = 128
_NARROW = np.int8, np.int16, np.int32, np.float32
_SAMPLE = 256


@dataclass(eq=False)
class Buffer:
    """Memory at `start` in one of the function's arguments, or a row of `parent` that moves by
    `step` at each turn of a scan. All writes to a buffer come before all reads."""

    region: str
    size: int
    start: int = 0
    parent: Buffer | None = None
    step: int = 0
    holds_indices: bool = False
    narrow: np.dtype | None = None  # the type of a column, if not one of eight bytes
    is_read: bool = False  # whether the code refers to it

    @property
    def is_ours(self) -> bool:
        """Whether ppl allocated the buffer, so that a vector load may run past its end."""
        return self.region in ("data", "work")


class View(NamedTuple):
    """An array in a buffer. With `padded`, whole vectors may be stored at the end of each row."""

    buffer: Buffer
    offset: int
    shape: Shape
    strides: tuple[int, ...]
    padded: bool = False

    def sliced(self, index: Index) -> View:
        offset, axes = self.offset, iter(zip(self.shape, self.strides, strict=True))
        kept = []
        for entry in index:
            n, stride = (1, 0) if entry is None else next(axes)
            if entry is None:
                kept.append((n, stride))
            elif isinstance(entry, tuple):
                chosen = range(*slice(*entry).indices(n))
                offset += chosen.start * stride
                kept.append((len(chosen), chosen.step * stride))
            else:
                offset += entry % n * stride
        kept += axes
        return View(self.buffer, offset, tuple(n for n, _ in kept), tuple(s for _, s in kept))

    def transposed(self, axes: tuple[int, ...]) -> View:
        shape = tuple([self.shape[axis] for axis in axes])
        return View(self.buffer, self.offset, shape, tuple([self.strides[axis] for axis in axes]))

    def broadcast(self, shape: Shape) -> View:
        own = [0 if n == 1 else s for n, s in zip(self.shape, self.strides, strict=True)]
        return View(self.buffer, self.offset, shape, (*[0] * (len(shape) - len(own)), *own))

    def reshaped(self, shape: Shape) -> View | None:
        """The same memory under another shape, if that needs no copy."""
        if [n for n in shape if n != 1] == [n for n in self.shape if n != 1]:
            own = (s for n, s in zip(self.shape, self.strides, strict=True) if n != 1)
            strides = tuple([0 if n == 1 else next(own) for n in shape])
            return View(self.buffer, self.offset, shape, strides)
        if not self.is_contiguous:
            return None
        return View(self.buffer, self.offset, shape, row_major(shape))

    @property
    def is_contiguous(self) -> bool:
        expected = zip(self.shape, self.strides, row_major(self.shape), strict=True)
        return all(n == 1 or stride == plain for n, stride, plain in expected)

    def cell(self, position: tuple[int, ...], long: tuple[int, ...]) -> View:
        """The elements along the axes `long`, at `position` on the others."""
        offset = self.offset + sum(i * s for i, s in zip(position, self.strides, strict=True))
        shape = tuple([self.shape[axis] for axis in long])
        strides = tuple([self.strides[axis] for axis in long])
        return View(self.buffer, offset, shape, strides, self.padded and strides[-1:] == (1,))


def row_major(shape: Shape) -> tuple[int, ...]:
    return tuple([math.prod(shape[axis + 1 :]) for axis in range(len(shape))])


def _round_up(n: int) -> int:
    unit = LINE if n < RUN_TIME_SIZE else 2 * LINE
    return -(-n // unit) * unit


class Memory:
    """Hands out scratch buffers and constant ones, and lays them out."""

    def __init__(self) -> None:
        self._scratch: list[Buffer] = []
        self._constants: dict[Buffer, tuple[View, np.ndarray]] = {}
        self._columns: dict[View, View] = {}
        self.table: list[float | int] = []  # single numbers, which lie below the data pointer

    def scratch(self, shape: Shape, long: tuple[int, ...] = ()) -> View:
        """An array whose `long` axes lie innermost, in that order; without any, in C order."""
        view = _laid_out("work", shape, long)
        self._scratch.append(view.buffer)
        return view

    def constant(
        self, array: np.ndarray, long: tuple[int, ...] = (), indices: bool = False
    ) -> View:
        view = _laid_out("data", array.shape, long)
        view.buffer.holds_indices = indices
        self._constants[view.buffer] = view, array
        return view

    def column(self, view: View) -> View | None:
        """A whole row of a constant, kept apart in the narrowest type that holds it exactly.

        It serves only for vector loads. None for any other view.
        """
        if view.buffer not in self._constants or view.strides != (1,):
            return None
        whole, array = self._constants[view.buffer]
        array = array.transpose(sorted(range(array.ndim), key=lambda axis: -whole.strides[axis]))
        number, rest = divmod(view.offset, _round_up(view.shape[0]))
        if rest or not whole.padded or array.shape[-1:] != view.shape:
            return None
        if view not in self._columns:
            row, indices = (
                array[np.unravel_index(number, array.shape[:-1])],
                view.buffer.holds_indices,
            )
            narrow = _narrowest(row, _NARROW[:-1] if indices else _NARROW)
            # An odd number of pairs of lines, so that columns fall on different sets of the cache.
            pairs = ((narrow.itemsize if narrow else 8) * row.size // (16 * LINE) + 2) | 1
            buffer = Buffer("data", 2 * LINE * pairs, holds_indices=indices, narrow=narrow)
            self._columns[view] = View(buffer, 0, view.shape, (1,))
            self._constants[buffer] = self._columns[view], row
        return self._columns[view]

    def entry(self, number: float | int) -> int:
        """The offset from the data pointer of a new table entry."""
        self.table.append(number)
        return -len(self.table)

    def place(self) -> int:
        """Fix where every buffer starts. Returns the size of the workspace."""
        _place(list(self._constants))
        return _place(self._scratch)

    def data(self) -> tuple[np.ndarray, int]:
        """The block of constants, and the data pointer into it."""
        below = _round_up(len(self.table))
        size = sum(_round_up(buffer.size) for buffer in self._constants)
        block = aligned_zeros(below + size + 2 * LINE)
        as_integers = block.view(np.int64)
        for slot, number in enumerate(self.table, 1):
            (as_integers if isinstance(number, int) else block)[below - slot] = number
        for buffer, (view, array) in self._constants.items():
            if not buffer.is_read:  # its columns have taken over; untouched pages cost no memory
                continue
            dtype = buffer.narrow or np.dtype(np.int64 if buffer.holds_indices else np.float64)
            strides = [dtype.itemsize * stride for stride in view.strides]
            np.ndarray(view.shape, dtype, block, 8 * (below + buffer.start), strides)[...] = array
        return block, block.ctypes.data + 8 * below


def _narrowest(row: np.ndarray, dtypes: tuple[type, ...]) -> np.dtype | None:
    """The first type from which every value comes back with the same bits, as -0.0 would not."""

    def is_exact(values: np.ndarray, dtype: type) -> bool:
        wide = np.ascontiguousarray(values, float)
        return np.array_equal(wide.astype(dtype).astype(float).view(np.int64), wide.view(np.int64))

    with np.errstate(all="ignore"):
        for dtype in dtypes:
            if is_exact(row[:_SAMPLE], dtype) and is_exact(row, dtype):
                return np.dtype(dtype)
    return None


def _laid_out(region: str, shape: Shape, long: tuple[int, ...]) -> View:
    order = [*[axis for axis in range(len(shape)) if axis not in long], *long]
    strides, size = [0] * len(shape), 1
    for axis in reversed(order):
        strides[axis] = size
        size *= _round_up(shape[axis]) if long and axis == long[-1] else shape[axis]
    return View(Buffer(region, size), 0, shape, tuple(strides), padded=bool(long))


def _place(buffers: list[Buffer]) -> int:
    """Small buffers come first, so that their offsets do not depend on the data's length."""
    end = 0
    for buffer in sorted(buffers, key=lambda buffer: buffer.size >= RUN_TIME_SIZE):
        buffer.start, end = end, end + _round_up(buffer.size)
    return end + 2 * LINE
