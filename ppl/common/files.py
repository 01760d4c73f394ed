"""Atomic file writes, which a failure, a power cut or another program's open file cannot spoil."""

from __future__ import annotations

import contextlib
import errno
import os
import re
import stat
import sys
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, Literal, TypeVar

PARTIAL = re.compile(r".*\.[0-9a-f]{16}\.partial")  # the name of a file that is being written
PATIENCE = 20.0  # seconds for which another program may keep a file from us
_UNSUPPORTED = errno.EINVAL, errno.ENOTSUP, errno.ENOTTY, errno.ENOSYS, errno.EBADF

T = TypeVar("T")


def patiently(action: Callable[..., T], *arguments: Any, share: float = 1.0) -> T:
    """Try again, for a `share` of `PATIENCE`, while Windows says that a file is in use.

    It does not replace, move or delete a file that a reader or a virus scanner has open, nor move
    a directory that holds one, nor open a file that is being replaced.
    """
    deadline, pause = time.monotonic() + share * PATIENCE, 0.001
    while True:
        try:
            return action(*arguments)
        except PermissionError as error:
            if not hasattr(error, "winerror"):  # elsewhere a refusal is final
                raise
            if time.monotonic() >= deadline:
                error.add_note("Another program may have the file open.")
                raise
        time.sleep(pause)
        pause = min(2 * pause, 0.02)


def open_file(path: Path, mode: Literal["rb", "wb", "r+b"]) -> Any:
    return patiently(lambda: path.open(mode))


def read_file(path: Path) -> bytes:
    """The contents of a file that another process may be replacing."""

    def read() -> bytes:
        try:
            return path.read_bytes()
        except PermissionError:
            if os.path.isdir(path):  # Windows has one error for both
                raise IsADirectoryError(errno.EISDIR, "Is a directory", str(path)) from None
            raise

    return patiently(read)


def delete_leftover(path: Path) -> None:
    """Delete a file that does no harm if it has to stay."""
    with contextlib.suppress(FileNotFoundError, PermissionError):
        patiently(path.unlink, share=0.05)


@contextlib.contextmanager
def replacing(path: Path, mode: int | None = None, durably: bool = False) -> Iterator[Path]:
    """A temporary file to fill, which atomically replaces `path` once it is synced to disk.

    It has the permissions `mode` less the umask; by default, those of the file that it replaces.
    With `durably` the change outlasts a power cut, as does all that was synced before it.
    """
    keeps_mode = mode is None and patiently(path.exists)
    if keeps_mode and not os.access(path, os.W_OK):
        raise PermissionError(errno.EACCES, os.strerror(errno.EACCES), str(path))
    partial = path.with_name(f"{path.name[:50]}.{os.urandom(8).hex()}.partial")
    try:
        partial.touch(0o666 if mode is None else mode, exist_ok=False)
        if keeps_mode:
            with contextlib.suppress(OSError):  # some file systems have no permissions
                partial.chmod(stat.S_IMODE(path.stat().st_mode))
        yield partial
        with open_file(partial, "r+b") as file:
            _sync(file.fileno(), durably)
        patiently(os.replace, partial, path)
    except BaseException:
        delete_leftover(partial)
        raise
    if durably:
        sync_directory(path.parent, durably)


def sync_directory(path: Path, durably: bool = False) -> None:
    """Put the names in a directory on the disk, if there is one and the system has a way.

    Windows has none, but NTFS keeps changes of names in their order.
    """
    with contextlib.suppress(FileNotFoundError, NotADirectoryError, PermissionError), _if_able():
        descriptor = os.open(path, os.O_RDONLY)
        try:
            _sync(descriptor, durably)
        finally:
            os.close(descriptor)


def _sync(descriptor: int, durably: bool) -> None:
    os.fsync(descriptor)
    if sys.platform == "darwin" and durably:
        import fcntl

        # There fsync stops at the drive's cache. Emptying that is slow, but serves all files.
        with _if_able():
            fcntl.fcntl(descriptor, fcntl.F_FULLFSYNC)


@contextlib.contextmanager
def _if_able() -> Iterator[None]:
    try:
        yield
    except OSError as error:
        if error.errno not in _UNSUPPORTED:
            raise
