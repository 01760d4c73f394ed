"""Atomic file writes: a failure or a crash leaves the earlier file whole."""

from __future__ import annotations

import contextlib
import errno
import os
import re
import stat
from collections.abc import Iterator
from pathlib import Path

PARTIAL = re.compile(r".*\.[0-9a-f]{16}\.partial")  # the name of a file that is being written


@contextlib.contextmanager
def replacing(path: Path, mode: int | None = None) -> Iterator[Path]:
    """A temporary file to fill, which atomically replaces `path` once it is synced to disk.

    It has the permissions `mode` less the umask; by default, those of the file that it replaces.
    """
    keeps_mode = mode is None and path.exists()
    if keeps_mode and not os.access(path, os.W_OK):
        raise PermissionError(errno.EACCES, os.strerror(errno.EACCES), str(path))
    partial = path.with_name(f"{path.name[:50]}.{os.urandom(8).hex()}.partial")
    try:
        partial.touch(0o666 if mode is None else mode, exist_ok=False)
        if keeps_mode:
            with contextlib.suppress(OSError):  # some file systems have no permissions
                partial.chmod(stat.S_IMODE(path.stat().st_mode))
        yield partial
        with partial.open("r+b") as file:
            os.fsync(file.fileno())
        partial.replace(path)
    except BaseException:
        partial.unlink(missing_ok=True)
        raise
