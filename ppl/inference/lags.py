"""Predictors that were computed from earlier observations, recognised by their values.

`np.log(y[:-1])` of a NumPy array reaches the model as new numbers, with no trace of `y`.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator, Sequence
from functools import cached_property
from typing import NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from scipy.special import gammaln

from ppl.inference.forecasting.axes import Source

Function = Callable[..., np.ndarray]

# Any function of a lag is noticed. These, in any units, are also known beyond the values seen.
_FORMULAS: list[Function] = [np.asarray, np.square, np.abs, np.log, np.log1p, np.sqrt, np.exp]
_LOG_CHANCE = math.log(1e-6)  # of an accidental match
_ROUNDING = 1e-9  # as a share of a column's range
_FEWEST_ROWS, _SCREENED_ROWS = 8, 32
_LONGEST_MIX = 32  # in lags


class Lag(NamedTuple):
    """A function of one column of an observed variable, `source.lag` times earlier."""

    source: Source
    column: int
    function: Function | None = None  # None if the values do not tell which it is

    def __str__(self) -> str:
        steps = self.source.lag
        return f"'{self.source.node!r}' {steps} step{'s' * (steps != 1)} earlier"


def as_columns(values: np.ndarray, axis: int) -> np.ndarray:
    """A matrix with a row for each time."""
    return np.moveaxis(values, axis, 0).reshape(values.shape[axis], -1).astype(float)


def agree(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    return np.isclose(a, b, rtol=1e-12, atol=0.0)


class Observations:
    """The observed series, with NaN in their gaps. Lags count from the last row of each array."""

    def __init__(self, series: Sequence[tuple[Source, np.ndarray]]) -> None:
        self._series = [_Series(source, as_columns(x, source.axis)) for source, x in series]

    def lags_of(
        self, column: np.ndarray, recent: range, deepest: int | None = None, is_copy: bool = False
    ) -> list[Lag]:
        """The lags that `column` may be made of.

        Those with a known function, up to `deepest`, come alone; failing them, those in `recent`
        with any. Unless the column `is_copy` of some observations, chance is ruled out.
        """
        if (column == column[0]).all():
            return []
        with np.errstate(all="ignore"):
            known: dict[tuple[bool, int], list[Lag]] = {}
            for rank, formula in enumerate(_FORMULAS):
                for series in self._series:
                    for lag in series.by_formula(column, formula, deepest, is_copy):
                        known.setdefault((lag.function is not formula, rank), []).append(lag)
                if (False, rank) in known:  # in its own units, which no later formula can better
                    break
            for _, lags in sorted(known.items()):
                if certain := [x for x in lags if x.function]:
                    return certain
            found = [x for lags in known.values() for x in lags if x.source.lag in recent]
            for series in self._series:
                found = found or [*series.by_order(column, recent), *series.by_mix(column, recent)]
        return found


class _Series:
    def __init__(self, source: Source, values: np.ndarray) -> None:
        self._source, self._values = source, values
        self._images: dict[Function, np.ndarray] = {}
        self._mixes: dict[int, tuple[np.ndarray, np.ndarray]] = {}

    def _lag(self, lag: int, j: int, function: Function | None = None) -> Lag:
        return Lag(self._source._replace(lag=lag), j, function)

    # A known formula, perhaps in other units

    def by_formula(
        self, column: np.ndarray, formula: Function, deepest: int | None, is_copy: bool
    ) -> Iterator[Lag]:
        if formula not in self._images:
            gaps = np.isnan(self._values)
            self._images[formula] = np.where(gaps, np.nan, np.nan_to_num(formula(self._values)))
        image = self._images[formula]
        for lag, j in _in_proportion(image, column, deepest):
            theirs, ours = _paired(image[:, j], column, lag)
            is_whole = is_copy and not lag and len(column) >= len(image)
            is_telling = is_whole or _is_telling(ours, column)
            if agree(theirs, ours).all() and is_telling:
                yield self._lag(lag, j, formula)
            elif (lag or is_copy) and len(ours) >= _FEWEST_ROWS and (line := _line(theirs, ours)):
                # A line can be laid through a few values of any function.
                if (count := len(np.unique(ours))) > 3 and is_telling:
                    yield self._lag(lag, j, _rescaled(formula, *line))
                elif count == len(np.unique(theirs)):
                    yield self._lag(lag, j)

    # Any function of one lag

    @cached_property
    def _neighbours(self) -> np.ndarray:
        """For each column, how far from its end some rows lie that are next in size."""
        order = np.argsort(self._values[::-1], axis=0)
        first = np.maximum(np.isfinite(self._values).sum(axis=0) - _SCREENED_ROWS, 0) // 2
        return np.take_along_axis(order, first + np.arange(len(order))[:_SCREENED_ROWS, None], 0)

    def by_order(self, column: np.ndarray, recent: range) -> Iterator[Lag]:
        backwards = np.append(column[::-1], np.nan)
        for lag in recent[: max(len(self._values) - _FEWEST_ROWS, 0)]:
            steps = np.diff(backwards[(self._neighbours - lag).clip(-1, len(column))], axis=0)
            zigzags = (steps[1:] * steps[:-1] < 0).sum(axis=0)  # by chance, 2 rows in 3
            for j in np.flatnonzero(zigzags <= _SCREENED_ROWS / 3).tolist():
                if _is_function(*_paired(self._values[:, j], column, lag)):
                    yield self._lag(lag, j)

    # A weighted sum of lags, such as a difference or a moving average

    def by_mix(self, column: np.ndarray, recent: range) -> Iterator[Lag]:
        depth = min(_LONGEST_MIX, (min(len(column), len(self._values)) - _FEWEST_ROWS) // 2)
        if depth < 2 or not recent:
            return
        if depth not in self._mixes:
            last = self._values[-2 * depth - _FEWEST_ROWS + 1 :]
            lags = sliding_window_view(np.diff(last, axis=0), depth, axis=0)[..., ::-1]
            lags = np.nan_to_num(lags.swapaxes(0, 1), posinf=0.0, neginf=0.0)
            lags[np.linalg.matrix_rank(lags) < depth] = 0  # its lags cannot be told apart
            self._mixes[depth] = lags, np.linalg.pinv(lags)
        lags, inverses = self._mixes[depth]
        changes = np.diff(column)[-lags.shape[1] :]  # which are free of any constant term
        weights = inverses @ changes
        errors = abs((lags @ weights[..., None])[..., 0] - changes).max(axis=1)
        for j in np.flatnonzero(errors < _ROUNDING * abs(changes).max()).tolist():
            used = np.flatnonzero(abs(weights[j]) > 1e-6 * abs(weights[j]).max())
            yield from (self._lag(lag, j) for lag in used.tolist() if lag in recent)


def _paired(values: np.ndarray, column: np.ndarray, lag: int) -> tuple[np.ndarray, np.ndarray]:
    """The rows that both have, once `values` are delayed by `lag`."""
    count = max(min(len(values) - lag, len(column)), 0)
    theirs, ours = values[len(values) - lag - count :][:count], column[len(column) - count :]
    is_there = ~np.isnan(theirs) & np.isfinite(ours)
    return theirs[is_there], ours[is_there]


def _in_proportion(
    values: np.ndarray, column: np.ndarray, deepest: int | None
) -> Iterator[tuple[int, int]]:
    """The lags and columns of `values` whose last rows may be those of `column` in other units."""
    ours, values = column[::-1], values[::-1]
    searched = values[:-2][: None if deepest is None else deepest + 1]
    lags, places = np.divmod(np.arange(searched.size), values.shape[1])

    def change(back: int) -> np.ndarray:
        rows = np.minimum(lags + back, len(values) - 1)
        return np.where(rows == lags + back, values[rows, places] - values[lags, places], np.nan)

    changes = ours - ours[0]
    far = int(np.argmax(abs(changes) > 1e-3 * abs(changes[:_SCREENED_ROWS]).max()))
    for back in range(1, min(_SCREENED_ROWS, len(ours))):
        if not len(lags):
            break
        unit = change(far)
        error = change(back) / unit - changes[back] / changes[far]
        kept = (unit != 0) & ~(abs(error) > 1e-6) & (lags + far < len(values))  # gaps pass
        lags, places = lags[kept], places[kept]
    return zip(lags.tolist(), places.tolist(), strict=True)


def _line(x: np.ndarray, y: np.ndarray) -> tuple[float, float, float] | None:
    """A point and the slope of the line on which all points lie, if they do and it is not level."""
    low, high = np.argmin(x), np.argmax(x)
    slope = (y[high] - y[low]) / (x[high] - x[low])
    is_line = (abs(y[low] + slope * (x - x[low]) - y) < _ROUNDING * np.ptp(y)).all()
    return (x[low], y[low], slope) if is_line else None


def _rescaled(formula: Function, x: float, y: float, slope: float) -> Function:
    return lambda values: y + slope * (formula(values) - x)


def _is_telling(matched: np.ndarray, column: np.ndarray) -> bool:
    """Whether these values are too varied to agree with others by chance."""
    if len(matched) >= 3 and len(np.unique(matched)) == len(matched) and (matched * 4 % 1).any():
        return True
    values, counts = np.unique(column, return_counts=True)
    shares = counts[np.searchsorted(values, matched).clip(max=len(values) - 1)] / len(column)
    return bool(np.log(shares).sum() < _LOG_CHANCE)


def _is_function(x: np.ndarray, y: np.ndarray) -> bool:
    """Whether `y` is a function of `x`, and not merely one of time, in whose order both are."""
    if len(x) < _FEWEST_ROWS:
        return False
    order = np.argsort(x, kind="stable")
    dx, dy = np.diff(x[order]), _steps(y[order])
    conflicts = int(np.count_nonzero(dy[dx == 0]))
    is_table = not conflicts and 2 * len(dx[dx > 0]) < len(x)  # which may turn at every value
    # Where x only grows, as a running total does, its order is that of time. Slopes still tell.
    return (
        _is_orderly(y[order], y, conflicts, is_table)
        or _is_orderly(dy[dx > 0] / dx[dx > 0], np.diff(y), conflicts)
    ) and not _is_seasonal(y)


def _is_orderly(
    values: np.ndarray, by_time: np.ndarray, conflicts: int, may_turn: bool = False
) -> bool:
    """Whether `values` rise and fall far more seldom than they do by time, or would by chance."""
    turns, counts = _turns(values) + conflicts, np.unique(values, return_counts=True)[1]
    if (turns > 1 + len(counts) / 8 and not may_turn) or _turns(by_time) < 2 * turns + 3:
        return False
    # Each order with so few turns is a way to deal the values into that many monotone runs.
    deals = gammaln(counts + turns + 1) - gammaln(counts + 1) - gammaln(turns + 1)
    orders = gammaln(len(values) + 1) - gammaln(counts + 1).sum()
    return bool(math.log(2) + deals.sum() - orders < _LOG_CHANCE)


def _steps(values: np.ndarray) -> np.ndarray:
    """The differences, with zero for those of rounding."""
    steps = np.diff(values)
    return np.where(abs(steps) > _ROUNDING * abs(values[1:]), steps, 0.0)


def _turns(values: np.ndarray) -> int:
    steps = _steps(values)
    return int(np.count_nonzero(np.diff(steps[steps != 0] > 0)))


def _is_seasonal(values: np.ndarray) -> bool:
    """A marker of January is known in advance, even if every December has the highest values."""
    close = _ROUNDING * np.ptp(values)
    periods = 1 + np.flatnonzero(abs(values[1 : len(values) // 2 + 1] - values[0]) <= close)
    return any((abs(values[p:] - values[:-p]) <= close).all() for p in periods)
