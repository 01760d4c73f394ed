"""The memory limit on results, and errors for those that exceed it."""

from __future__ import annotations

import math
from collections.abc import Mapping

from ppl.common.control_groups import memory_quota

MEMORY_SHARE = 0.75  # of the machine's memory, that one result may take
_ALWAYS_FITS = 2**26
_FEWER_DRAWS = (
    "Take fewer draws or chains, record only some variables with trace=[...], or write them to "
    "disk with store=path."
)


def memory_limit() -> float:
    """The bytes that one result may take."""
    import psutil

    return MEMORY_SHARE * min(psutil.virtual_memory().total, memory_quota())


def require_memory(needed: float, what: str = "The draws", advice: str = _FEWER_DRAWS) -> None:
    """Refuse `needed` bytes that would not fit; the system would grant them, and kill us later."""
    if needed > _ALWAYS_FITS and needed > (limit := memory_limit()):
        raise ValueError(
            f"{what} would take {needed / 2**30:,.1f} GiB, and the limit is "
            f"{limit / 2**30:,.1f} GiB ({MEMORY_SHARE:.0%} of the memory). {advice}"
        )


def check_result_size(what: str, draws: int, shapes: Mapping[str, tuple[int, ...]]) -> None:
    """`require_memory` for `draws` values of each shape, naming the largest."""
    sizes = {name: math.prod(map(int, shape)) for name, shape in shapes.items()}
    if sizes:
        largest = max(sizes, key=sizes.__getitem__)
        what = f"{what}, mostly {draws:,} draws of '{largest}' with shape {shapes[largest]},"
        require_memory(8 * draws * sum(sizes.values()), what, "Use fewer draws or variables.")
