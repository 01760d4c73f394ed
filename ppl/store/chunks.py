"""The chunks of a Zarr array with ppl's codecs. They are an extra: import this module on demand.

A run adds a few draws to each of many arrays at a time. Through `zarr.Array` that costs over twice
as much, its writes do not wait for the disk, and it reads a lost chunk as zeros.
"""

from __future__ import annotations

import contextlib
import itertools
import os
import zlib
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from ppl.common.extras import importing_extra
from ppl.common.files import read_file
from ppl.store.files import writing
from ppl.trace.draws import SAMPLE_DIMS

if TYPE_CHECKING:
    from ppl.store.table import Seals

with importing_extra("numcodecs", "A store"):
    from numcodecs import Blosc, VLenUTF8
    from numcodecs.checksum32 import CRC32C

_BLOSC, _CHECKSUM = Blosc("lz4", clevel=1, shuffle=Blosc.SHUFFLE), CRC32C(location="end")
# Random floats shrink by 5% at ten times the cost. A Blosc frame says how it was encoded.
_UNCOMPRESSED = Blosc("lz4", clevel=0, shuffle=Blosc.NOSHUFFLE)

Window = tuple[slice, ...]

_MOST_SEALS, _LATEST_SEALS = 32, 8  # of one chunk


class Chunks:
    """The array in `directory` that `document` describes, whatever its own metadata says now.

    Each write of a chunk leaves a seal: the draws that the chunk then held, a checksum of their
    values, and that of the file. Draws are read only under a seal, so a chunk of another run, or
    one from before they were made, is refused. Format 1 has no `seals`.
    """

    def __init__(self, directory: Path, document: Mapping[str, Any], seals: Seals | None) -> None:
        self._directory, self._seals = directory, seals
        self._whole = tuple(document["shape"])
        self._shape = tuple(document["chunk_grid"]["configuration"]["chunk_shape"])
        self._is_sampled = tuple(document["dimension_names"][:2]) == SAMPLE_DIMS
        self._is_text = document["data_type"] == "string"
        self._dtype = np.dtype(object if self._is_text else document["data_type"]).newbyteorder("<")

    def read(self, ranges: Sequence[range]) -> np.ndarray:
        """The values at the product of `ranges`, which ascend."""
        values = np.empty([len(r) for r in ranges], self._dtype)
        for path, inside, outside in self._overlaps(ranges):
            values[outside] = self._load(path, self._draws_to(inside))[inside]
        return values

    def write(self, corner: Sequence[int], values: np.ndarray) -> None:
        """Put `values` at `corner`. Each chunk is replaced whole, or not at all."""
        assert self._seals is not None
        ranges = [range(i, i + n) for i, n in zip(corner, values.shape, strict=True)]
        for path, inside, outside in self._overlaps(ranges):
            kept = inside[1].start if self._is_sampled else 0
            is_whole = np.shape(chunk := values[outside]) == self._shape
            if not is_whole:
                chunk = self._load(path, kept).copy() if kept else self._unwritten(path)
                chunk[inside] = values[outside]
            chunk = np.asarray(chunk, self._dtype, order="C")
            blosc = _UNCOMPRESSED if is_whole and self._dtype.kind == "f" else _BLOSC
            checksum = _CHECKSUM.checksum(encoded := blosc.encode(self._flat(chunk)))
            with writing(path) as file:
                file.write(encoded)
                file.write(checksum.to_bytes(4, "little"))
            draws = self._draws_to(inside)
            earlier = [seal for seal in self._seals.get(path.name, ()) if seal[0] <= kept]
            seal = [draws, self._checksum(chunk, draws), int(checksum)]
            self._seals[path.name] = _thinned([*earlier, seal])

    def draws_held(self) -> int:
        """How many of the first draws the files hold. An unchanged file is known by its end."""
        assert self._seals is not None
        held = self._whole[1]
        for path, inside, outside in self._overlaps([range(n) for n in self._whole]):
            first, seals = outside[1].start, self._seals.get(path.name, [])
            if first >= held or (seals and _stated_checksum(path) == seals[-1][2]):
                continue
            draws = 0
            with contextlib.suppress(FileNotFoundError, ValueError):
                chunk = self._decode(path)
                draws = next((n for n, x, _ in seals[::-1] if self._checksum(chunk, n) == x), 0)
            if draws < self._draws_to(inside):
                held = min(held, first + draws)
        return held

    def _draws_to(self, inside: Window) -> int:
        return inside[1].stop if self._is_sampled else 1

    def _flat(self, chunk: np.ndarray) -> Any:
        flat: Any = np.ascontiguousarray(chunk).reshape(-1)
        return VLenUTF8().encode(flat) if self._is_text else flat

    def _checksum(self, chunk: np.ndarray, draws: int) -> int:
        return zlib.crc32(self._flat(chunk[:, :draws] if self._is_sampled else chunk))

    def _unwritten(self, path: Path) -> np.ndarray:
        """A chunk to begin with. Draws that are made again leave the later ones in place."""
        with contextlib.suppress(FileNotFoundError, ValueError):
            return self._decode(path).copy()
        blank = {"O": "", "f": np.nan, "c": complex(np.nan, np.nan)}.get(self._dtype.kind, 0)
        return np.full(self._shape, blank, self._dtype)

    def _load(self, path: Path, draws: int) -> np.ndarray:
        """A chunk whose first `draws` draws match their checksum."""
        chunk = self._decode(path)
        if self._seals is not None:
            seal = next((x for x in self._seals.get(path.name, ()) if x[0] >= draws), None)
            if seal is None or self._checksum(chunk, seal[0]) != seal[1]:
                raise ValueError(f"the chunk {path.name} is from another save or another run")
        return chunk

    def _decode(self, path: Path) -> np.ndarray:
        try:
            data = _BLOSC.decode(_CHECKSUM.decode(_at_least_a_header(read_file(path))))
            flat = VLenUTF8().decode(data) if self._is_text else np.frombuffer(data, self._dtype)
            return flat.reshape(self._shape)
        except (FileNotFoundError, NotADirectoryError, IsADirectoryError):
            raise FileNotFoundError(f"the chunk {path.name} is missing") from None
        except (ValueError, RuntimeError):
            raise ValueError(
                f"the chunk {path.name} does not match its checksum or shape"
            ) from None

    def _overlaps(self, ranges: Sequence[range]) -> Iterator[tuple[Path, Window, Window]]:
        """Each chunk that `ranges` touch, the part of it, and where that lies in their product."""
        for parts in itertools.product(*map(_along_axis, ranges, self._shape)):
            name = ".".join(["c", *(str(part[0]) for part in parts)])
            yield self._directory / name, tuple(p[1] for p in parts), tuple(p[2] for p in parts)


def _at_least_a_header(data: bytes) -> bytes:
    """Four zeros are a valid checksum of nothing, and Blosc reads 16 bytes unchecked."""
    if len(data) < 20:
        raise ValueError("too short")
    return data


def _stated_checksum(path: Path) -> int | None:
    try:
        with path.open("rb", buffering=0) as file:
            file.seek(-4, os.SEEK_END)
            return int.from_bytes(file.read(), "little")
    except OSError:
        return None


def _thinned(seals: list[list[int]]) -> list[list[int]]:
    """Bound the manifest: of the older checksums, drop the one whose neighbours are closest."""
    if len(seals) > _MOST_SEALS:
        older = range(1, len(seals) - _LATEST_SEALS)
        del seals[min(older, key=lambda i: seals[i + 1][0] - seals[i - 1][0])]
    return seals


def _along_axis(indices: range, length: int) -> Iterator[tuple[int, slice, slice]]:
    done = 0
    while done < len(indices):
        number, start = divmod(indices[done], length)
        count = min(len(range(start, length, indices.step)), len(indices) - done)
        inside = slice(start, start + (count - 1) * indices.step + 1, indices.step)
        yield number, inside, slice(done, done + count)
        done += count
