"""Warm-up draws that a trace has kept. They are not draws of the posterior."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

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


def with_warmup(trace: Trace, values: Any, before: Any) -> Any:
    """Values for the draws after warm-up, led by those of `before` if they fit, or else by NaN."""
    length = len(trace) - values.shape[1]
    if not length or len(values) != trace.nchains or length != warmup_length(trace):
        return values
    if before is None or before.shape[2:] != values.shape[2:]:
        before = np.full((len(values), length, *values.shape[2:]), np.nan)
    return np.concatenate([before[:, :length], values], axis=1)


def flag_warmup(trace: Trace) -> None:
    """Record the statistic `tune` if no step method did, so that slices know their warm-up."""
    if "tune" not in trace.stat_names and (length := warmup_length(trace)):
        first, *others = trace.step_stats or [{}]
        flags = np.tile(np.arange(len(trace)) < length, (trace.nchains, 1))
        trace._stats = [first | {"tune": flags}, *others]
