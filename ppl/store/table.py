"""One Zarr group of a store: its variables, the keys that they lie under, and their metadata."""

from __future__ import annotations

import json
import os
import re
import unicodedata
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar

import numpy as np

from ppl.common.files import read_file, sync_directory
from ppl.store.files import METADATA, PRIVATE, damaged, move, write_json
from ppl.store.labels import as_coordinate
from ppl.trace.draws import SAMPLE_DIMS, Draws

if TYPE_CHECKING:
    from ppl.store.chunks import Chunks

CHUNK_BYTES = 2**21
DRAW = "draw"  # the key of the draws' numbers, which a group begun before format 3 lacks
_NUMBERS_PER_CHUNK = 2**16  # in a run
_DTYPES = re.compile(r"bool|u?int(8|16|32|64)|float(16|32|64)|complex(64|128)")
_DEVICES = re.compile(r"con|prn|aux|nul|com\d|lpt\d")  # no file may have these names on Windows
KEY = re.compile(r"\w[\w-]*")

Document = dict[str, Any]
Seals = dict[str, list[list[int]]]  # by the name of the chunk; see `Chunks`
T = TypeVar("T")


class Keys:
    """File names for users' names: the name itself where that is safe on every file system."""

    def __init__(self, reserved: Iterable[str] = ()) -> None:
        self._taken = set(reserved)

    def new(self, name: str) -> str:
        stem = re.sub(r"[^\w-]", "_", unicodedata.normalize("NFKC", name))
        stem = re.sub(r"^(-|__+|$)", "_", stem.encode()[:100].decode(errors="ignore"))
        key, number = stem, 0
        while key.casefold() in self._taken or _DEVICES.fullmatch(key.casefold()):
            number += 1
            key = f"{stem}-{number}"
        self._taken.add(key.casefold())
        return key


@dataclass(frozen=True)
class Table:
    """`variables` gives each one's `name`, `key` and `dims`; `arrays` has Zarr's metadata by key.

    A group lies at `key` in the store, or is parked under its `id`. That is in its own metadata
    too, which tells a reader whether it is still looking at the same group.
    """

    key: str
    id: str
    variables: list[dict[str, Any]]
    arrays: dict[str, Document]
    seals: dict[str, Seals] | None = field(default_factory=dict, compare=False)  # by key

    def documents(self) -> dict[str, Document]:
        """The metadata of the group and of its arrays, by their paths in the store."""
        attributes = {"inference_library": "ppl", "id": self.id}
        group = {"zarr_format": 3, "node_type": "group", "attributes": attributes}
        return {self.key: group} | {f"{self.key}/{k}": v for k, v in self.arrays.items()}

    def with_draws(self, draws: int) -> Table:
        arrays = dict(self.arrays)
        for variable in self.variables:
            document = arrays[variable["key"]]
            shape = [document["shape"][0], draws, *document["shape"][2:]]
            arrays[variable["key"]] = document | {"shape": shape}
        if DRAW in arrays:
            arrays[DRAW] = arrays[DRAW] | {"shape": [draws]}
        return replace(self, arrays=arrays)

    @property
    def along_draws(self) -> list[str]:
        """The keys of the arrays that grow with a run."""
        return [variable["key"] for variable in self.variables] + [DRAW] * (DRAW in self.arrays)

    def parking(self, root: Path) -> Path:
        return root / PRIVATE / "parked" / self.id

    def locate(self, root: Path) -> Path:
        """Where the group is now."""
        for directory in root / self.key, self.parking(root), root / self.key:  # it may be moving
            if id_at(directory) == self.id:
                return directory
        raise FileNotFoundError(f"the group {self.key} is missing, or has been replaced")

    def chunks(self, directory: Path, key: str) -> Chunks:
        from ppl.store.chunks import Chunks

        seals = None if self.seals is None else self.seals.setdefault(key, {})
        return Chunks(directory / key, self.arrays[key], seals)

    def reading(self, root: Path, key: str, read: Callable[[Path], T]) -> T:
        """`read(directory of the group)`, again if a retry of the run moves the group meanwhile."""
        try:
            while True:
                directory = self.locate(root)
                try:
                    result = read(directory)
                except (FileNotFoundError, ValueError):
                    if self.locate(root) == directory:
                        raise
                    continue
                if self.locate(root) == directory:
                    return result
        except (FileNotFoundError, ValueError) as error:
            raise damaged(root, f"in {self.key}/{key}, {error}") from error

    def create(self, root: Path, values: Mapping[str, Any]) -> None:
        """Make the group, parked, with the arrays that `values` has by key."""
        directory = self.parking(root)
        for path, document in self.documents().items():
            write_json(directory / path.partition("/")[2] / METADATA, document)
        for key, array in values.items():
            self.write(directory, key, array)
        self.number_draws(directory)
        for key in *self.arrays, "":
            sync_directory(directory / key)

    def number_draws(self, directory: Path) -> None:
        """Write the chunks that the draws' numbers lack. Each is full, and so is written once."""
        if (document := self.arrays.get(DRAW)) is not None and self.seals is not None:
            (length,) = document["chunk_grid"]["configuration"]["chunk_shape"]
            written = len(self.seals.get(DRAW, ())) * length
            for start in range(written, document["shape"][0], length):
                self.chunks(directory, DRAW).write([start], np.arange(start, start + length))

    def show(self, root: Path) -> None:
        """Move the group to its key, and park the one that was there."""
        here, there = self.locate(root), root / self.key
        if here != there:
            if there.exists():
                move(there, here.with_name(id_at(there) or new_id()))
            move(here, there)

    def write(self, directory: Path, key: str, values: Any, first_draw: int = 0) -> None:
        """Write a whole array, or draws from `first_draw` on, a piece at a time."""
        document = self.arrays[key]
        chunks, corner = self.chunks(directory, key), [0] * len(document["shape"])
        if tuple(document["dimension_names"][:2]) != SAMPLE_DIMS:
            chunks.write(corner, np.asarray(values).reshape(document["shape"]))
            return
        step = 8 * document["chunk_grid"]["configuration"]["chunk_shape"][1]
        for start in range(0, values.shape[1], step):
            corner[1] = first_draw + start
            chunks.write(corner, np.asarray(values[:, start : start + step]))


def new_id() -> str:
    return os.urandom(8).hex()


def id_at(directory: Path) -> str | None:
    try:
        found = json.loads(read_file(directory / METADATA))["attributes"]["id"]
    except (FileNotFoundError, NotADirectoryError, ValueError, KeyError, TypeError):
        return None
    return found if isinstance(found, str) and KEY.fullmatch(found) else None


def describe(
    key: str,
    variables: Sequence[Draws],
    chains: Sequence[int] | None,
    chunk_draws: int | None = None,
    sampled: bool = True,
) -> tuple[Table, dict[str, np.ndarray]]:
    """The table for `variables`, and the values of its coordinates.

    Unless `sampled`, the arrays have no axes for chain and draw. By default chains count from 0.
    """
    keys = Keys(SAMPLE_DIMS)
    # A name that needs no change gets its key before one that is changed can take it.
    order = sorted(range(len(variables)), key=lambda i: not KEY.fullmatch(variables[i].name))
    own_keys = {i: keys.new(variables[i].name) for i in order}
    entries, arrays, coordinates = [], {}, {}
    axes: dict[str, list[tuple[Any, str]]] = {}

    def add_coordinate(name: str, labels: Sequence[Any]) -> None:
        values, attributes = as_coordinate(labels)
        arrays[name] = _document(values.shape, values.dtype, [name]) | {"attributes": attributes}
        coordinates[name] = values

    def axis_key(dim: str, labels: Sequence[Any]) -> str:
        for known, name in axes.setdefault(dim, []):
            if known is labels or list(known) == list(labels):
                return name
        axes[dim].append((labels, name := keys.new(dim)))
        if not (isinstance(labels, range) and labels == range(len(labels))):
            add_coordinate(name, labels)
        return name

    for i, draws in enumerate(variables):
        dtype = np.dtype(draws.source.dtype)
        if not _DTYPES.fullmatch(dtype.name):
            raise TypeError(f"{draws.name!r} holds {dtype} values, and a store holds only numbers.")
        names = [axis_key(dim, labels) for dim, labels in draws.coords.items()]
        arrays[own_keys[i]] = (
            _document(draws.source.shape, dtype, [*SAMPLE_DIMS, *names], chunk_draws)
            if sampled
            else _document(draws.shape, dtype, names)
        )
        entries.append({"name": draws.name, "key": own_keys[i], "dims": list(draws.dims)})
    if sampled and len(sizes := {x.source.shape[:2] for x in variables}) == 1:
        ((count, length),) = sizes
        chains = range(count) if chains is None else chains
        room = _NUMBERS_PER_CHUNK if chunk_draws else length
        arrays[DRAW] = _document([room], np.dtype(np.int64), [DRAW]) | {"shape": [int(length)]}
    if chains is not None:
        add_coordinate("chain", chains)
    return Table(key, new_id(), entries, arrays), coordinates


def _document(
    shape: Sequence[int], dtype: np.dtype, dims: list[str], chunk_draws: int | None = None
) -> Document:
    """Zarr's metadata, spelt out so that the format does not follow the library's defaults."""
    lengths, axes = list(shape), list(reversed(range(len(shape))))
    if is_sampled := tuple(dims[:2]) == SAMPLE_DIMS:
        lengths[1], axes[-2:] = chunk_draws or lengths[1], [0, 1]
    chunk, room = [1] * len(shape), CHUNK_BYTES // dtype.itemsize
    for axis in axes:
        if is_sampled and axis == 1:
            room = 1 << (room.bit_length() - 1)  # so that a run's writes end where chunks do
        chunk[axis] = int(max(1, min(lengths[axis], room)))
        room //= chunk[axis]
    is_text = dtype.kind == "T"
    blosc = {"cname": "lz4", "clevel": 1, "shuffle": "shuffle", "blocksize": 0}
    return {
        "zarr_format": 3,
        "node_type": "array",
        "shape": [int(n) for n in shape],
        "data_type": "string" if is_text else dtype.name,
        "chunk_grid": {"name": "regular", "configuration": {"chunk_shape": chunk}},
        "chunk_key_encoding": {"name": "default", "configuration": {"separator": "."}},
        "fill_value": {"T": "", "b": False, "f": "NaN", "c": ["NaN", "NaN"]}.get(dtype.kind, 0),
        "codecs": [
            {"name": "vlen-utf8", "configuration": {}}
            if is_text
            else {"name": "bytes", "configuration": {"endian": "little"}},
            {
                "name": "blosc",
                "configuration": blosc | {"typesize": 1 if is_text else dtype.itemsize},
            },
            {"name": "crc32c"},
        ],
        "attributes": {},
        "dimension_names": dims,
    }
