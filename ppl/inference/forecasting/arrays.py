"""The streams of data: rows that were given, lags of what is observed, and counts of time."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence

import numpy as np

from ppl.inference.forecasting.axes import Source
from ppl.inference.forecasting.streams import Run, Stream
from ppl.inference.lags import Lag, agree, as_columns

Column = Lag | Callable[[int], float]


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
                assert column.function is not None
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
                found = columns[-count:, agree(columns[:-count], column[:, None]).all(axis=0)]
                if found.size and (found == found[:, :1]).all():
                    return name, found[:, 0].__getitem__
    return None
