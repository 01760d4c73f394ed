"""Highest-density intervals."""

from __future__ import annotations

import logging
from collections.abc import Mapping
from typing import Any

import numpy as np

from ppl.common.arguments import whole_number
from ppl.common.old_keywords import old_keywords
from ppl.stats.estimates import estimate
from ppl.stats.modes import shortest_region
from ppl.stats.settings import interval_probability
from ppl.trace import select
from ppl.trace.selection import as_numbers, is_bare_array

ENDS = ["lower", "higher"]


@old_keywords
def hdi(
    ary: Any,
    hdi_prob: float | None = None,
    circular: bool = False,
    multimodal: bool = False,
    skipna: bool = False,
    group: str = "posterior",
    var_names: Any = None,
    filter_vars: str | None = None,
    coords: Mapping[str, Any] | None = None,
    max_modes: int = 10,
) -> Any:
    """The narrowest interval that holds `hdi_prob` (default 0.94) of the draws.

    An array `(n,)` gives `(2,)`; `(n, k)` and `(chains, n, k)` give `(k, 2)`. A trace gives each
    variable as `(*shape, 2)`. `circular` is for angles in radians. `multimodal` gives the
    shortest union of up to `max_modes` intervals, `(modes, 2)`. A NaN among the draws gives NaN
    unless `skipna`.

        low, high = pm.hdi(trace["mu"], 0.89)
    """
    prob = interval_probability(hdi_prob)
    if circular and multimodal:
        raise ValueError("hdi can be circular or multimodal, but not both.")
    max_modes = whole_number("max_modes", max_modes, least=1)
    if is_bare_array(ary) and np.ndim(ary := as_numbers("ary", ary)) == 2:
        ary = ary[None]

    def interval(draws: np.ndarray) -> np.ndarray:
        if multimodal:
            return np.array([_modes(row, prob, max_modes) for row in draws])
        return _arc(draws, prob) if circular else narrowest(np.sort(draws, axis=1), prob)

    def statistic(values: np.ndarray) -> np.ndarray:
        pooled = values.reshape(len(values), -1)
        result = interval(pooled)
        for i in np.flatnonzero(np.isnan(pooled).any(axis=1)):
            known = pooled[i][~np.isnan(pooled[i])]
            result[i] = interval(known[None])[0] if skipna and len(known) else np.nan
        return result

    variables = select(ary, var_names, filter_vars=filter_vars, coords=coords, group=group)
    axes = {"mode": None, "hdi": ENDS} if multimodal else {"hdi": ENDS}
    result = estimate(ary, variables, statistic, axes)
    if multimodal and is_bare_array(ary):
        found = ~np.isnan(result[..., 0]).reshape(-1, max_modes).all(axis=0)
        return result[..., found, :]
    return result


@old_keywords
def hpd(
    ary: Any, alpha: float | None = None, *, hdi_prob: float | None = None, **options: Any
) -> Any:
    """`hdi` as early PyMC3 had it: `alpha` (default 0.05) is the mass *outside* the interval.

    `pm.hpd(x, alpha=0.11)` is `pm.hdi(x, 0.89)`. Other keywords are `hdi`'s.

    >>> low, high = pm.hpd(trace["mu"], alpha=0.11)
    """
    if hdi_prob is not None and alpha is not None:
        raise ValueError("Give hpd either alpha or hdi_prob, not both.")
    if alpha is not None and not 0 <= alpha < 1:
        raise ValueError(f"alpha must be at least 0 and below 1, got {alpha!r}.")
    if alpha is not None and alpha > 0.5:
        logging.getLogger("ppl").warning(
            f"alpha={alpha} is the mass outside the interval, which so holds {1 - alpha:.0%}. "
            f"For one that holds {alpha:.0%}, pass hdi_prob={alpha}.",
        )
    if hdi_prob is None:
        hdi_prob = 0.95 if alpha is None else round(1 - alpha, 12)
    return hdi(ary, hdi_prob, **options)


def narrowest(ordered: np.ndarray, prob: float) -> np.ndarray:
    """The ends `(rows, 2)` of the narrowest window over `prob` of each sorted row."""
    size = ordered.shape[1]
    span = min(int(prob * size), size - 1)
    widths = ordered[:, span:] - ordered[:, : size - span]
    start = np.where(np.isnan(widths), np.inf, widths).argmin(axis=1)
    ends = np.take_along_axis(ordered, start[:, None] + [0, span], axis=1)
    return np.where(np.isnan(ordered[:, -1:]), np.nan, ends)


def _arc(angles: np.ndarray, prob: float) -> np.ndarray:
    """The interval after cutting the circle opposite the mean direction."""
    directions = np.exp(1j * angles)
    mean = np.angle(directions.mean(axis=1, keepdims=True))
    ends = narrowest(np.sort(np.angle(directions * np.exp(-1j * mean)), axis=1), prob)
    return np.angle(np.exp(1j * (ends + mean)))


def _modes(draws: np.ndarray, prob: float, most: int) -> np.ndarray:
    intervals = np.full((most, 2), np.nan)
    if not np.isfinite(draws).all():
        return intervals
    if np.ptp(draws) == 0:
        intervals[0] = draws[0]
        return intervals
    found = shortest_region(draws, prob, most)
    if len(found) == 1:
        found = narrowest(np.sort(draws)[None], prob)
    intervals[: len(found)] = found
    return intervals
