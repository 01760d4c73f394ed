"""The state of all chains as one `.npz` file, with a record for each part of each snapshot."""

from __future__ import annotations

import hashlib
from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np

from ppl.common.files import open_file
from ppl.store.files import PRIVATE, damaged, writing

Snapshot = Sequence[Mapping[str, np.ndarray]]


def write_states(root: Path, name: str, snapshots: Sequence[Snapshot]) -> str:
    """Write the file, and return its checksum."""
    records = {
        f"{chain}-{number}": _record(part)
        for chain, snapshot in enumerate(snapshots)
        for number, part in enumerate(snapshot)
    }
    with writing(root / PRIVATE / name) as file:
        np.savez(file, **records)  # type: ignore[arg-type]
    return _checksum(root / PRIVATE / name)


def _checksum(path: Path) -> str:
    with open_file(path, "rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def _record(part: Mapping[str, np.ndarray]) -> np.ndarray:
    record = np.zeros((), [(name, value.dtype, value.shape) for name, value in part.items()])
    for name, value in part.items():
        record[name] = value
    return record


def read_states(root: Path, name: str, checksum: str, chains: int) -> list[Snapshot]:
    try:
        if _checksum(root / PRIVATE / name) != checksum:
            raise ValueError("it does not match its checksum")
        with (
            open_file(root / PRIVATE / name, "rb") as source,
            np.load(source, allow_pickle=False, max_header_size=2**26) as file,
        ):
            parts = range(len(file) // chains)
            records = [[file[f"{chain}-{i}"] for i in parts] for chain in range(chains)]
    except Exception as error:  # a damaged archive raises many types
        raise damaged(
            root, f"the sampler's state, {PRIVATE}/{name}, is unreadable ({error})"
        ) from None
    return [[{k: np.array(r[k]) for k in r.dtype.names or ()} for r in each] for each in records]
