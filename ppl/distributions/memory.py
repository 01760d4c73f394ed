"""How much memory a result may take."""

from __future__ import annotations

import contextlib
import math
import os
from collections.abc import Mapping
from pathlib import Path

MEMORY_SHARE = 0.75  # of the machine's memory, that one result may take
_ALWAYS_FITS = 2**26


def memory_limit() -> float:
    """The bytes that one result may take."""
    if not hasattr(os, "sysconf"):  # Windows, which itself refuses too large an allocation
        return 2.0**62
    memory = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")
    with contextlib.suppress(OSError, ValueError):
        memory = min(memory, int(Path("/sys/fs/cgroup/memory.max").read_text()))
    return MEMORY_SHARE * memory


def check_result_size(what: str, draws: int, shapes: Mapping[str, tuple[int, ...]]) -> None:
    """Refuse `draws` values of each shape if the system would grant them, and kill us later."""
    needed = 8 * draws * sum(math.prod(shape) for shape in shapes.values())
    if needed > _ALWAYS_FITS and needed > (limit := memory_limit()):
        largest = max(shapes, key=lambda name: math.prod(shapes[name]))
        raise ValueError(
            f"{what} would take {needed / 2**30:,.1f} GiB, most of it for {draws:,} draws of "
            f"'{largest}' with shape {shapes[largest]}; the limit is {limit / 2**30:,.1f} GiB "
            f"({MEMORY_SHARE:.0%} of the memory). Use fewer draws or variables."
        )
