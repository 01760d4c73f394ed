"""The limits that a container, Slurm or systemd puts on this process, through Linux's cgroups."""

from __future__ import annotations

import contextlib
import math
from collections.abc import Iterator
from pathlib import Path, PurePosixPath

MEMBERSHIP = Path("/proc/self/cgroup")
MOUNT = Path("/sys/fs/cgroup")


def memory_quota() -> float:
    """In bytes, or infinite."""
    names = "memory.max", "memory.limit_in_bytes"  # in versions 2 and 1
    limits = [n for group in _groups("memory") for name in names for n in _numbers(group / name)]
    return min(limits, default=math.inf)


def core_quota() -> float:
    """The cores that the allowed processor time keeps busy, rounded up; or infinite."""
    least = math.inf
    for group in _groups("cpu"):
        names = "cpu.max", "cpu.cfs_quota_us", "cpu.cfs_period_us"  # version 2 has both in one
        match [n for name in names for n in _numbers(group / name)]:
            case [time, period] if time > 0 and period > 0:
                least = min(least, math.ceil(time / period))
    return least


def _groups(controller: str) -> Iterator[Path]:
    """The process's own group and those above it, whose limits hold as well.

    A container may see its own group at the top, whatever its path is called.
    """
    for line in _text(MEMBERSHIP).splitlines():
        controllers, _, path = line.partition(":")[2].partition(":")
        if not controllers or controller in controllers.split(","):
            own = PurePosixPath(path.lstrip("/"))
            top = MOUNT / controller if controllers else MOUNT
            yield from (top / group for group in (own, *own.parents))


def _numbers(path: Path) -> list[int]:
    """None for "max", which is no limit."""
    with contextlib.suppress(ValueError):
        return [int(word) for word in _text(path).split()]
    return []


def _text(path: Path) -> str:
    try:
        return path.read_text("utf-8", "surrogateescape")
    except OSError:
        return ""
