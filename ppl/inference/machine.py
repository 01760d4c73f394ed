"""What sampling may take of this machine: cores and memory."""

from __future__ import annotations

import contextlib
import os
from pathlib import Path

MEMORY_SHARE = 0.75  # of the machine's memory, that the draws of one run may take


def usable_cores() -> int:
    """The number of cores that this process may run on."""
    if hasattr(os, "sched_getaffinity"):
        return len(os.sched_getaffinity(0))
    return os.cpu_count() or 1


def memory_limit() -> float:
    """The bytes that the draws of one run may take."""
    if not hasattr(os, "sysconf"):  # Windows, which itself refuses too large an allocation
        return 2.0**62
    memory = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")
    with contextlib.suppress(OSError, ValueError):
        memory = min(memory, int(Path("/sys/fs/cgroup/memory.max").read_text()))
    return MEMORY_SHARE * memory


def require_memory(needed: int) -> None:
    """Refuse a run whose draws would not fit; the system would grant them, and kill it later."""
    if needed > 2**26 and needed > (limit := memory_limit()):
        raise ValueError(
            f"The draws would take {needed / 2**30:,.1f} GiB, and the limit is "
            f"{limit / 2**30:,.1f} GiB ({MEMORY_SHARE:.0%} of the memory). Take fewer draws or "
            "chains, or record only some variables with trace=[...]."
        )
