"""Replacing what a store holds, in place: the user's own files stay, and so do open traces."""

from __future__ import annotations

import contextlib
import os
import weakref
from collections.abc import Collection, Iterator
from pathlib import Path
from typing import Any

from ppl.common.files import delete_leftover, patiently, read_file
from ppl.store.array import READERS
from ppl.store.files import (
    METADATA,
    PRIVATE,
    StoreError,
    discard,
    files_under,
    is_store_file,
    move,
    write_json,
)
from ppl.store.manifest import LABELS, Manifest
from ppl.store.table import id_at, new_id


def replace_contents(root: Path, manifest: Manifest, labels: Any) -> None:
    """Commit `manifest`, whose groups are parked, in a locked store that holds something else."""
    old = _groups_in(root)
    new = {table.key: table.parking(root) for table in manifest.tables.values()}
    keys = [key for key in old | new if os.path.lexists(root / key)]
    foreign = {key: list(_foreign_files(root / key, old.get(key, ()))) for key in keys}
    for key in new.keys() & foreign.keys():
        for path in foreign[key]:
            if os.path.lexists(new[key] / path) or any(
                (new[key] / parent).is_file() for parent in path.parents
            ):
                raise FileExistsError(
                    f"The store {root} is not overwritten, as that would replace "
                    f"{Path(key, path).as_posix()}, which is not part of it. Move that away first."
                )

    # Parked groups are still read, so the store is whole at every moment.
    parked: dict[str, Path] = {}
    pending = manifest.pending_labels(root)
    is_in_use = pending.exists()  # after a crash in an earlier overwrite
    try:
        write_json(pending, labels)
        for key in keys:
            place = root / PRIVATE / "parked" / (id_at(root / key) or new_id())
            parked[key] = place.with_name(new_id()) if place.exists() else place
            move(root / key, parked[key])
        manifest.write(root)
    except BaseException:
        if not _is_listed(root, manifest.tables["posterior"].id):
            if not is_in_use:
                delete_leftover(pending)
            for key, place in parked.items():
                if os.path.lexists(place):
                    move(place, root / key)
        raise
    for table in manifest.tables.values():
        table.show(root)
    for key, paths in foreign.items():
        for path in paths:
            (root / key / path).parent.mkdir(parents=True, exist_ok=True)
            move(parked[key] / path, root / key / path)
    patiently(os.replace, pending, root / LABELS)
    for pattern in "state-*.npz", "labels-*.json":
        for path in (root / PRIVATE).glob(pattern):
            delete_leftover(path)


def discard_unused(root: Path, groups: Collection[Path]) -> None:
    """Delete parked groups that the store does not list, once this process no longer reads them."""
    for group in groups:
        if (readers := READERS.get((root, group.name))) is None:
            _discard_unlisted(root, group, os.getpid())
        else:
            weakref.finalize(readers, _discard_unlisted, root, group, os.getpid())


def _discard_unlisted(root: Path, group: Path, process: int) -> None:
    with contextlib.suppress(OSError):
        if process == os.getpid() and not _is_listed(root, group.name):  # not in a forked copy
            discard(group)


def _is_listed(root: Path, group: str) -> bool:
    try:
        return group.encode() in read_file(root / METADATA)
    except (FileNotFoundError, NotADirectoryError):
        return False


def _groups_in(root: Path) -> dict[str, Collection[str]]:
    """The keys of the store's groups, and of the arrays in each."""
    try:
        return {table.key: table.arrays for table in Manifest.read(root).tables.values()}
    except StoreError:
        groups = [path for path in root.iterdir() if id_at(path)]
        return {group.name: os.listdir(group) for group in groups}


def _foreign_files(group: Path, arrays: Collection[str]) -> Iterator[Path]:
    """What ppl did not write, by its path in the group. With no `arrays`, that is everything."""
    if group.is_symlink() and arrays:
        return
    if group.is_symlink() or not group.is_dir():
        yield Path()
        return
    for path in files_under(group):
        is_in_store = path.parts[0] in arrays if len(path.parts) > 1 else bool(arrays)
        if not (is_in_store and is_store_file(path)):
            yield path
