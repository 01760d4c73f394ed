"""A store's directory: atomic writes, and what lies in it."""

from __future__ import annotations

import contextlib
import json
import os
import re
from collections.abc import Iterator
from pathlib import Path
from typing import IO, Any

from ppl.common.files import delete_leftover, open_file, patiently, replacing, sync_directory

METADATA = "zarr.json"
PRIVATE = "ppl"  # the directory for all that is not a Zarr array
LOCK = "lock"
_UNFINISHED = "creating"
_STORE_FILE = re.compile(r"(zarr\.json|c(\.\d+)*)((\.[0-9a-f]{16})?\.partial)?")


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
def writing(path: Path, durably: bool = False) -> Iterator[IO[bytes]]:
    """A file that takes the place of `path` once it is whole and on the disk."""
    path.parent.mkdir(parents=True, exist_ok=True)
    with replacing(path, durably=durably) as partial, open_file(partial, "wb") as file:
        yield file


def write_json(path: Path, document: Any, durably: bool = False) -> None:
    with writing(path, durably) as file:
        file.write(json.dumps(document, allow_nan=False).encode())


def move(source: Path, target: Path) -> None:
    patiently(os.rename, source, target)


def files_under(directory: Path) -> list[Path]:
    """Files and links, by their paths from `directory`. Links are not followed."""
    return [
        path.relative_to(directory)
        for parent, directories, files in os.walk(directory)
        for name in (*directories, *files)
        if (path := Path(parent, name)).is_symlink() or not path.is_dir()
    ]


def is_store_file(path: Path) -> bool:
    """Whether ppl writes files at this path within a group."""
    return len(path.parts) <= 2 and bool(_STORE_FILE.fullmatch(path.name))


def parked_groups(root: Path) -> set[Path]:
    return set((root / PRIVATE / "parked").glob("*"))


def discard(group: Path) -> None:
    """Delete a group, but no file that someone else put in it."""
    if group.is_symlink():
        patiently(group.unlink)
        return
    for path in filter(is_store_file, files_under(group)):
        delete_leftover(group / path)
    for directory, _, _ in os.walk(group, topdown=False):
        if not os.listdir(directory):
            with contextlib.suppress(PermissionError):  # Windows, while a program looks at it
                os.rmdir(directory)


def is_vacant(root: Path) -> bool:
    """Whether `root` is absent, empty, or the remains of a store that was never finished making."""
    if not root.is_dir():
        return not root.exists()
    if patiently((root / METADATA).exists):
        return False
    if patiently((root / PRIVATE / _UNFINISHED).exists):
        return True
    harmless = root / PRIVATE, root / PRIVATE / LOCK
    return all(path in harmless for path in root.rglob("*"))


@contextlib.contextmanager
def creating(root: Path) -> Iterator[None]:
    """Fill a vacant, locked directory. It stays vacant until its root metadata is written."""
    marker = root / PRIVATE / _UNFINISHED
    marker.touch()
    sync_directory(marker.parent)
    yield
    for group in parked_groups(root):  # what an earlier try left
        discard(group)
    patiently(marker.unlink)
