"""A store's directory: writes that survive a crash, and one writer at a time."""

from __future__ import annotations

import contextlib
import json
import os
import shutil
from collections.abc import Iterator
from pathlib import Path
from typing import IO, Any

METADATA = "zarr.json"
PRIVATE = "ppl"  # the directory for all that is not a Zarr array
_LOCK = "lock"
_UNFINISHED = "creating"


class StoreError(ValueError):
    """A store that cannot be read or continued. The message gives the cause."""


def damaged(root: Path, cause: object) -> StoreError:
    return StoreError(f"The store {root} is damaged: {cause}.")


def read_path(path: Any) -> Path:
    """An absolute path, so that a trace outlives a change of working directory."""
    if not isinstance(path, str | os.PathLike):
        raise TypeError(f"A store is named by the path of a directory, not {type(path).__name__}.")
    if not os.fspath(path) or "://" in os.fspath(path):
        raise ValueError(f"A store is a directory on a mounted file system, not {path!r}.")
    return Path(path).expanduser().resolve()


@contextlib.contextmanager
def replacing(path: Path) -> Iterator[IO[bytes]]:
    """A file that takes the place of `path` once it is whole and on the disk."""
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_name(f"{path.name}.partial")
    try:
        with partial.open("wb") as file:
            yield file
            file.flush()
            os.fsync(file.fileno())
        partial.replace(path)
    except BaseException:
        partial.unlink(missing_ok=True)
        raise


def write_json(path: Path, document: Any) -> None:
    with replacing(path) as file:
        file.write(json.dumps(document, allow_nan=False).encode())


def is_vacant(root: Path) -> bool:
    """Whether `root` is absent, empty, or the remains of a store that was never finished making."""
    if not root.is_dir():
        return not root.exists()
    if (root / METADATA).exists():
        return False
    if (root / PRIVATE / _UNFINISHED).exists():
        return True
    harmless = root / PRIVATE, root / PRIVATE / _LOCK
    return all(path in harmless for path in root.rglob("*"))


@contextlib.contextmanager
def creating(root: Path) -> Iterator[None]:
    """Fill a vacant, locked directory. It stays vacant until its root metadata is written."""
    marker = root / PRIVATE / _UNFINISHED
    marker.touch()
    yield
    shutil.rmtree(root / PRIVATE / "parked")  # what an earlier try left
    marker.unlink()


@contextlib.contextmanager
def locked(root: Path) -> Iterator[None]:
    """Be the only writer. The lock ends with the process, however that ends."""
    # SQLite's lock is the standard library's only portable one. It also keeps out other threads,
    # is not inherited by forked workers, and leaves its empty file unchanged.
    import sqlite3

    (root / PRIVATE).mkdir(parents=True, exist_ok=True)
    with contextlib.ExitStack() as stack:
        try:
            holder = sqlite3.connect(root / PRIVATE / _LOCK, timeout=0, isolation_level=None)
            stack.callback(holder.close)
            holder.execute("PRAGMA journal_mode = OFF")
            holder.execute("BEGIN EXCLUSIVE")
        except sqlite3.Error as error:
            if error.sqlite_errorname == "SQLITE_BUSY":
                raise StoreError(
                    f"The store {root} is locked: another run is writing to it. pm.load_trace "
                    "reads it meanwhile."
                ) from None
            raise StoreError(f"The store {root} cannot be locked for writing: {error}.") from None
        yield
