"""The chunks of a Zarr array with ppl's codecs. They are an extra: import this module on demand.

A run adds a few draws to each of many arrays at a time. Through `zarr.Array` that costs over twice
as much, its writes do not wait for the disk, and it reads a lost chunk as zeros.
"""

from __future__ import annotations

import itertools
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from ppl.store.files import replacing

try:
    from numcodecs import Blosc, VLenUTF8
    from numcodecs.checksum32 import CRC32C
except ImportError as error:
    raise ImportError(
        f"A store needs Zarr and its codecs, which could not be imported ({error}). Install them "
        "with `pip install 'zarr>=3.1'`, or with `pip install -e '.[store]'` in your clone of ppl."
    ) from error

_BLOSC, _CHECKSUM = Blosc("lz4", clevel=1, shuffle=Blosc.SHUFFLE), CRC32C(location="end")
# Random floats shrink by 5% at ten times the cost. A Blosc frame says how it was encoded.
_UNCOMPRESSED = Blosc("lz4", clevel=0, shuffle=Blosc.NOSHUFFLE)

Window = tuple[slice, ...]


class Chunks:
    """The array in `directory` that `document` describes, whatever its own metadata says now."""

    def __init__(self, directory: Path, document: Mapping[str, Any]) -> None:
        self._directory = directory
        self._shape = tuple(document["chunk_grid"]["configuration"]["chunk_shape"])
        self._is_text = document["data_type"] == "string"
        self._dtype = np.dtype(object if self._is_text else document["data_type"]).newbyteorder("<")

    def read(self, ranges: Sequence[range]) -> np.ndarray:
        """The values at the product of `ranges`, which ascend."""
        values = np.empty([len(r) for r in ranges], self._dtype)
        for path, inside, outside in self._overlaps(ranges):
            values[outside] = self._load(path)[inside]
        return values

    def write(self, corner: Sequence[int], values: np.ndarray) -> None:
        """Put `values` at `corner`. Each chunk is replaced whole, or not at all."""
        ranges = [range(i, i + n) for i, n in zip(corner, values.shape, strict=True)]
        for path, inside, outside in self._overlaps(ranges):
            is_whole = np.shape(chunk := values[outside]) == self._shape
            if not is_whole:
                if path.exists() or any(part.start for part in inside):
                    chunk = self._load(path).copy()
                else:
                    chunk = np.full(self._shape, "" if self._is_text else 0, self._dtype)
                chunk[inside] = values[outside]
            flat: Any = np.ascontiguousarray(chunk, self._dtype).reshape(-1)
            blosc = _UNCOMPRESSED if is_whole and self._dtype.kind == "f" else _BLOSC
            encoded = blosc.encode(VLenUTF8().encode(flat) if self._is_text else flat)
            with replacing(path) as file:
                file.write(encoded)
                file.write(_CHECKSUM.checksum(encoded).to_bytes(4, "little"))

    def _load(self, path: Path) -> np.ndarray:
        try:
            data = _BLOSC.decode(_CHECKSUM.decode(path.read_bytes()))
        except FileNotFoundError:
            raise FileNotFoundError(f"the chunk {path.name} is missing") from None
        except (ValueError, RuntimeError):
            raise ValueError(f"the chunk {path.name} does not match its checksum") from None
        flat = VLenUTF8().decode(data) if self._is_text else np.frombuffer(data, self._dtype)
        return flat.reshape(self._shape)

    def _overlaps(self, ranges: Sequence[range]) -> Iterator[tuple[Path, Window, Window]]:
        """Each chunk that `ranges` touch, the part of it, and where that lies in their product."""
        for parts in itertools.product(*map(_along_axis, ranges, self._shape)):
            name = ".".join(["c", *(str(part[0]) for part in parts)])
            yield self._directory / name, tuple(p[1] for p in parts), tuple(p[2] for p in parts)


def _along_axis(indices: range, length: int) -> Iterator[tuple[int, slice, slice]]:
    done = 0
    while done < len(indices):
        number, start = divmod(indices[done], length)
        count = min(len(range(start, length, indices.step)), len(indices) - done)
        inside = slice(start, start + (count - 1) * indices.step + 1, indices.step)
        yield number, inside, slice(done, done + count)
        done += count
