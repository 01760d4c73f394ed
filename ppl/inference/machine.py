"""What sampling may take of this machine: cores and memory."""

from __future__ import annotations

import os

from ppl.distributions.memory import MEMORY_SHARE, memory_limit


def usable_cores() -> int:
    """The number of cores that this process may run on."""
    if hasattr(os, "sched_getaffinity"):
        return len(os.sched_getaffinity(0))
    return os.cpu_count() or 1


def require_memory(needed: int) -> None:
    """Refuse a run whose draws would not fit; the system would grant them, and kill it later."""
    if needed > 2**26 and needed > (limit := memory_limit()):
        raise ValueError(
            f"The draws would take {needed / 2**30:,.1f} GiB, and the limit is "
            f"{limit / 2**30:,.1f} GiB ({MEMORY_SHARE:.0%} of the memory). Take fewer draws or "
            "chains, record only some variables with trace=[...], or write them to disk with "
            "store=path."
        )
