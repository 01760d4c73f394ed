"""Warm-up draws that a trace has kept. They are not draws of the posterior."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np

if TYPE_CHECKING:
    from ppl.trace.trace import Trace


def warmup_length(trace: Trace) -> int:
    """How many draws at the start of each chain are warm-up."""
    flags = trace.stat_arrays("tune")
    if not flags:  # not every step method records it
        tune, draws = trace.report.n_tune, trace.report.n_draws
        return tune if tune and draws is not None and len(trace) == tune + draws else 0
    places = [np.flatnonzero(np.atleast_3d(each).any(axis=(0, 2))) for each in flags]
    return max((int(each[-1]) + 1 for each in places if len(each)), default=0)


def after_warmup(trace: Trace) -> Trace:
    """The trace without its warm-up. A slice of the warm-up alone is left as it is."""
    length = warmup_length(trace)
    return trace[length:] if 0 < length < len(trace) else trace
