"""The streams of data: rows that were given, lags of what is observed, and counts of time."""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from ppl.inference.forecasting.axes import Source
from ppl.inference.forecasting.streams import Run, Stream

# What users do to a lagged series in NumPy, where the graph does not see it.
_FUNCTIONS: tuple[Callable[..., np.ndarray], ...] = np.asarray, np.square, np.abs, np.log, np.log1p
_LOG_CHANCE = math.log(1e-6)  # of an accidental match
_SCREENED_ROWS = 24


class Lag(NamedTuple):
    """A function of one column of an observed variable, some times earlier."""

    source: Source
    column: int
    function: Callable[..., np.ndarray]


Column = Lag | Callable[[int], float]


def as_columns(values: np.ndarray, axis: int) -> np.ndarray:
    """A matrix with a row for each time."""
    return np.moveaxis(values, axis, 0).reshape(values.shape[axis], -1).astype(float)


class Given(Stream):
    def __init__(self, at: Source, rows: np.ndarray) -> None:
        super().__init__(at)
        self._rows = rows

    def rows_from(self, k: int, run: Run) -> list[np.ndarray]:
        if k >= (count := self._rows.shape[self.at.axis]):
            raise ValueError(
                f"The forecast of '{self.owner}' needs more rows of {self.at.node!r} than the "
                f"{count} in `data`."
            )
        return [run.repeated(self._rows.take([k], self.at.axis))]


class Columns(Stream):
    """An array whose columns each go on in a way of their own."""

    def __init__(self, at: Source, columns: Sequence[Column]) -> None:
        super().__init__(at)
        self._columns = columns
        lags = [x.source for x in columns if isinstance(x, Lag)]
        self.sources = list({(*x.key, x.lag): x for x in lags}.values())
        self._is_fractional = any(x.node.dtype.kind == "f" for x in lags)

    def rows_from(self, k: int, run: Run) -> list[np.ndarray]:
        row = np.empty((run.draws if self.sources else 1, len(self._columns)))
        for i, column in enumerate(self._columns):
            if isinstance(column, Lag):
                earlier = run.row(column.source, k).reshape(run.draws, -1)[:, column.column]
                with np.errstate(all="ignore"):
                    row[:, i] = column.function(earlier)
            else:
                row[:, i] = column(k)
        typed = row.astype(self.at.node.dtype) if np.isfinite(row).all() else row
        row = row if self._is_fractional or (typed != row).any() else typed
        return [
            np.broadcast_to(row.reshape(-1, *self.at.row_shape), (run.draws, *self.at.row_shape))
        ]


class Observations:
    """The observed series, in which lagged copies are recognised by their values.

    `y[:-1]` of a NumPy array reaches the model as new numbers, with no trace of `y`.
    """

    def __init__(self, series: Sequence[tuple[Source, np.ndarray]]) -> None:
        self._series = [(source, as_columns(values, source.axis)) for source, values in series]

    def lag_of(self, column: np.ndarray, is_copy: bool = False) -> Lag | None:
        """The one lag that gives these values. Unless `is_copy`, chance must be ruled out."""
        for function in _FUNCTIONS:
            found = []
            for source, series in self._series:
                with np.errstate(all="ignore"):
                    values = np.where(np.isnan(series), np.nan, np.nan_to_num(function(series)))
                for end, j in _ends(values, column):
                    count = min(end + 1, len(column))
                    theirs, ours = values[end + 1 - count : end + 1, j], column[-count:]
                    ours, theirs = ours[~np.isnan(theirs)], theirs[~np.isnan(theirs)]
                    is_whole = is_copy and count == len(series)
                    if _agree(ours, theirs).all() and (is_whole or _is_telling(ours, column)):
                        found.append(Lag(source._replace(lag=len(series) - 1 - end), j, function))
            if found:
                return found[0] if len(found) == 1 else None
        return None


def _agree(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    return np.isclose(a, b, rtol=1e-12, atol=0.0)


def _ends(values: np.ndarray, column: np.ndarray) -> list[tuple[int, int]]:
    """The rows and columns of `values` at which the last rows of `column` may end."""
    ends, places = np.nonzero(_agree(values, column[-1]) | np.isnan(values))
    for back in range(1, min(_SCREENED_ROWS, len(column))):
        theirs = np.where(ends >= back, values[np.maximum(ends - back, 0), places], np.nan)
        kept = _agree(theirs, column[-1 - back]) | np.isnan(theirs)
        ends, places = ends[kept], places[kept]
    return list(zip(ends.tolist(), places.tolist(), strict=True))


def _is_telling(matched: np.ndarray, column: np.ndarray) -> bool:
    """Whether these values are too varied to agree with others by chance."""
    if len(matched) >= 3 and len(np.unique(matched)) == len(matched) and (matched * 4 % 1).any():
        return True
    values, counts = np.unique(column, return_counts=True)
    shares = counts[np.searchsorted(values, matched).clip(max=len(values) - 1)] / len(column)
    return bool(np.log(shares).sum() < _LOG_CHANCE)


def count_of_time(column: np.ndarray) -> Callable[[int], float] | None:
    """The further values of a column that is constant, evenly spaced, or `t % period`.

    The first row may differ, as that of a series' first value often does.
    """
    rest = column[1:] if len(column) > 4 else column
    if (rest == rest[0]).all():
        return lambda k: rest[0]
    step = (rest[-1] - rest[0]) / (len(rest) - 1)
    if len(rest) >= 4 and np.allclose(np.diff(rest), step, rtol=1e-6, atol=0.0):
        return lambda k: rest[-1] + (k + 1) * step
    low, period = column.min(), np.ptp(column) + 1
    cycles = low + (column[0] - low + np.arange(len(column))) % period
    if len(column) >= max(2 * period, 10) and np.array_equal(column, cycles):
        return lambda k: low + (column[-1] - low + k + 1) % period
    return None


def continuation(
    column: np.ndarray, wholes: Mapping[str, np.ndarray], count: int
) -> tuple[str, Callable[[int], float]] | None:
    """The name and last `count` rows of an array whose earlier rows end in `column`."""
    for name, whole in wholes.items():
        for axis in range(whole.ndim):
            if whole.shape[axis] >= len(column) + count:
                columns = as_columns(whole, axis)[-len(column) - count :]
                found = columns[-count:, _agree(columns[:-count], column[:, None]).all(axis=0)]
                if found.size and (found == found[:, :1]).all():
                    return name, found[:, 0].__getitem__
    return None
