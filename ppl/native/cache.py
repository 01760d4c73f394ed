"""The user's cache of compiled kernels. What is in it is run as code, so it is checked."""

from __future__ import annotations

import functools
import hashlib
import logging
import os
import stat
from pathlib import Path

from ppl.common.files import replacing

log = logging.getLogger("ppl")

_DIGEST_SIZE = hashlib.sha256().digest_size


def directory() -> Path:
    """Where compiled kernels are kept: `PPL_CACHE_DIR`, or else the user's cache."""
    if chosen := os.environ.get("PPL_CACHE_DIR"):
        return Path(chosen)
    import platformdirs

    return platformdirs.user_cache_path("ppl", appauthor=False)


def read(name: str) -> bytes | None:
    """A cached file, unless it is absent, damaged or open to others."""
    try:
        with (directory() / name).open("rb") as file:
            if not _is_trusted(os.fstat(file.fileno())):
                return None
            stored = file.read()
    except OSError:
        return None
    payload = stored[_DIGEST_SIZE:]
    return payload if hashlib.sha256(payload).digest() == stored[:_DIGEST_SIZE] else None


def write(name: str, payload: bytes) -> None:
    """Cache a file, or warn that it cannot be done."""
    folder = directory()
    try:
        folder.mkdir(0o700, parents=True, exist_ok=True)
        # A directory that the user chose keeps its permissions.
        if not os.environ.get("PPL_CACHE_DIR") and not _is_trusted(folder.stat()):
            folder.chmod(0o700)
        with replacing(folder / name, 0o644) as partial:
            partial.write_bytes(hashlib.sha256(payload).digest() + payload)
        if not _is_trusted((folder / name).stat()):
            _warn_once(folder, "other users can change its files")
    except OSError as error:
        _warn_once(folder, error.strerror)


def _is_trusted(status: os.stat_result) -> bool:
    """Whether only this user, or root, can have written a file."""
    if not hasattr(os, "geteuid"):
        return True
    return status.st_uid in (0, os.geteuid()) and not status.st_mode & (stat.S_IWGRP | stat.S_IWOTH)


@functools.cache
def _warn_once(folder: Path, cause: str) -> None:
    log.warning(
        "Could not cache compiled kernels in %s (%s), so every process compiles them again. "
        "Set PPL_CACHE_DIR to a writable directory of your own.",
        folder,
        cause,
    )
