"""Defaults that a user may change for a whole session."""

from __future__ import annotations

from dataclasses import dataclass
from numbers import Real


@dataclass(slots=True)
class Defaults:
    """`pm.stats.defaults.hdi_prob = 0.89` changes the interval of every summary and plot."""

    hdi_prob: float = 0.94
    ic: str = "loo"
    ic_scale: str = "log"


defaults = Defaults()


def interval_probability(hdi_prob: float | None) -> float:
    """`hdi_prob`, checked, or the default if it is None."""
    prob = defaults.hdi_prob if hdi_prob is None else hdi_prob
    if not isinstance(prob, Real) or not 0 < prob <= 1:
        raise ValueError(f"hdi_prob must be above 0 and at most 1, got {prob!r}.")
    return float(prob)
