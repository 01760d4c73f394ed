"""Autocorrelation and Geweke's diagnostic."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from ppl.common.old_keywords import old_keywords
from ppl.stats.chains import FEWEST_DRAWS, autocovariance, plain_ess
from ppl.stats.estimates import estimate
from ppl.trace import select
from ppl.trace.selection import as_numbers, begins_with_draws, is_bare_array


def autocov(ary: Any, axis: int | None = None) -> Any:
    """The autocovariance at every lag, with divisor n. See `autocorr` for the shapes.

    >>> pm.stats.autocov(trace.array("mu")[0])[:10]
    """
    return _along_draws(ary, axis, _covariances)


def autocorr(ary: Any, axis: int | None = None) -> Any:
    """The autocorrelation at every lag from 0; NaN for a constant.

    An array keeps its shape, with lags in place of `axis`, by default that of the draws. A trace
    gives each variable as `(*shape, chains, lags)`.

        pm.autocorr(trace.get_values("mu", chains=0))[:10]
    """

    def correlations(values: np.ndarray) -> np.ndarray:
        covariances = _covariances(values)
        return covariances / covariances[..., :1]

    return _along_draws(ary, axis, correlations)


def _covariances(values: np.ndarray) -> np.ndarray:
    shifted = values - values[..., :1]  # makes a constant exactly zero
    return autocovariance(shifted - shifted.mean(axis=-1, keepdims=True))


def _along_draws(ary: Any, axis: int | None, function: Callable[[np.ndarray], np.ndarray]) -> Any:
    if not is_bare_array(ary):
        if axis not in (None, -1):
            raise ValueError("axis applies only to an array: a trace has its own axis of draws.")
        return estimate(ary, select(ary), function, {"chains": None, "lag": None})
    values = np.atleast_1d(as_numbers("ary", ary)).astype(float)
    if axis is None:
        axis = 0 if begins_with_draws(values.shape) else 1
    values = np.moveaxis(values, axis, -1)
    if values.shape[-1] == 0:
        raise ValueError("ary has no draws.")
    with np.errstate(all="ignore"):
        return np.moveaxis(function(values), -1, axis)


@old_keywords
def geweke(ary: Any, first: float = 0.1, last: float = 0.5, intervals: int = 20) -> Any:
    """Geweke's z-scores: does a chain's start have the same mean as its end?

    For each of `intervals` burn-ins, the `first` fraction of what remains is compared with the
    `last`. Each standard error allows for autocorrelation, so that a converged chain's scores
    are about standard normal. One chain gives `(intervals, 2)`: the burn-in and the score. A
    trace gives each variable as `(*shape, chains, intervals, 2)`.

        pm.geweke(trace.get_values("mu", chains=0))
    """
    if not (first > 0 and last > 0 and first + last < 1):
        raise ValueError(f"first and last must be positive and sum below 1, got {first}, {last}.")
    if intervals < 1:
        raise ValueError(f"intervals must be at least 1, got {intervals}.")

    def scores(values: np.ndarray) -> np.ndarray:
        rows, draws = values.reshape(-1, 1, values.shape[2]), values.shape[2]
        table = np.empty((len(rows), intervals, 2))
        for i, burn in enumerate(np.linspace(0, (1 - last) * (draws - 1), intervals).astype(int)):
            left = draws - burn
            early, late = (
                rows[..., burn : burn + int(first * left)],
                rows[..., draws - int(last * left) :],
            )
            table[:, i, 0], table[:, i, 1] = burn, _z_score(early, late)
        return table.reshape(*values.shape[:2], intervals, 2)

    axes = {"chains": None, "interval": None, "geweke": ["start", "z"]}
    result = estimate(ary, select(ary), scores, axes)
    is_one_chain = is_bare_array(ary) and begins_with_draws(np.shape(ary) or (1,))
    return result[..., 0, :, :] if is_one_chain else result


def _z_score(early: np.ndarray, late: np.ndarray) -> np.ndarray | float:
    if min(early.shape[2], late.shape[2]) < FEWEST_DRAWS:
        return np.nan
    variance = sum(part.var(axis=(1, 2), ddof=1) / plain_ess(part) for part in (early, late))
    return (early.mean(axis=(1, 2)) - late.mean(axis=(1, 2))) / np.sqrt(variance)
