"""The lock of a store's one writer. It keeps out other threads too, and ends with its process.

It is the system's lock on an empty file, which stays unchanged and can be copied meanwhile. The
filelock library would lock the first byte, and on Windows a backup could then not read the file.
"""

from __future__ import annotations

import contextlib
import errno
import os
import sys
from collections.abc import Iterator
from pathlib import Path

from ppl.common.files import patiently, sync_directory
from ppl.common.locks import NO_FORK
from ppl.store.files import LOCK, PRIVATE, StoreError

_FAR_BYTE = 2**30  # beyond any read; releases that wrote formats 1 and 2 lock it too
_held: dict[object, int] = {}  # descriptors, by a token that a forked process does not find


@contextlib.contextmanager
def locked(root: Path) -> Iterator[None]:
    """Be the only writer of a store, whose directory is made if need be."""
    new = [path for path in (root / PRIVATE, root, *root.parents) if not path.exists()]
    (root / PRIVATE).mkdir(parents=True, exist_ok=True)
    for path in new:
        sync_directory(path.parent)
    token = object()
    try:
        with NO_FORK:
            _held[token] = _acquire(root)
        yield
    finally:
        with NO_FORK:
            if token in _held:
                _release(_held.pop(token))


def _acquire(root: Path) -> int:
    try:
        descriptor = patiently(os.open, root / PRIVATE / LOCK, os.O_RDWR | os.O_CREAT, 0o666)
    except OSError as error:
        raise StoreError(f"The store {root} cannot be locked for writing: {error}.") from None
    try:
        _lock(descriptor)
    except OSError as error:
        os.close(descriptor)
        if error.errno in (errno.EAGAIN, errno.EACCES):
            raise StoreError(
                f"The store {root} is locked: another run is writing to it. pm.load_trace reads "
                "it meanwhile."
            ) from None
        raise StoreError(
            f"The store {root} cannot be locked for writing: {error}. It needs a file system with "
            "locks, such as a local disk, NFS with its lock service, or Lustre mounted with flock."
        ) from None
    return descriptor


if sys.platform == "win32":
    import msvcrt

    def _lock(descriptor: int) -> None:
        os.lseek(descriptor, _FAR_BYTE, os.SEEK_SET)
        msvcrt.locking(descriptor, msvcrt.LK_NBLCK, 1)

    def _unlock(descriptor: int) -> None:
        msvcrt.locking(descriptor, msvcrt.LK_UNLCK, 1)

else:
    import fcntl

    def _lock(descriptor: int) -> None:
        os.lockf(descriptor, os.F_TEST, 0)  # an earlier release's lock, to which flock is blind
        # Unlike a POSIX lock, this one lasts when the process closes the file elsewhere.
        fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)

    def _unlock(descriptor: int) -> None:
        fcntl.flock(descriptor, fcntl.LOCK_UN)

    def _leave_to_parent() -> None:
        """A forked worker that outlived a killed run would keep its store locked."""
        while _held:
            os.close(_held.popitem()[1])

    os.register_at_fork(after_in_child=_leave_to_parent)


def _release(descriptor: int) -> None:
    with contextlib.suppress(OSError):  # closing releases it too, though not always at once
        _unlock(descriptor)
    os.close(descriptor)
