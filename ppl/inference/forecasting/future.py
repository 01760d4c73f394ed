"""What is known of the times to come: their labels, and the predictors that the user gave."""

from __future__ import annotations

import logging
from collections.abc import Mapping
from typing import Any

import numpy as np

from ppl.common.arrays import Labelled, first_offender, read_array, read_labelled
from ppl.common.labels import as_index, label_order, label_positions, mention
from ppl.graph import Shared
from ppl.inference.forecasting import dates
from ppl.inference.forecasting.history import Data, History
from ppl.inference.forecasting.timeline import Line, Timeline, data_under
from ppl.model.coords import read_labels
from ppl.model.labels import names_entries, reordered, transposed_to
from ppl.trace.datasets import free_name
from ppl.trace.draws import missing, name_of

_log = logging.getLogger("ppl")

_PLAIN_ARRAYS = (
    "For a plain array, give its fitted rows followed by its future ones, under any name, or hold "
    "it in a pm.Data"
)


class Future:
    """`wholes` are the arrays in `data` that name no `pm.Data`: a past with its future."""

    def __init__(
        self, history: History, timeline: Timeline, steps: int, data: Any, coords: Any
    ) -> None:
        self._history, self._timeline, self.steps = history, timeline, steps
        self._given: dict[Data, Any] = {}
        self.wholes: dict[str, np.ndarray] = {}
        self._is_table = hasattr(type(data), "columns")
        self._observed = {
            under[0]: x.name
            for x in history.variables
            if x.observations is not None and x.observations not in timeline.random
            if len(under := data_under(x.observations)) == 1
        }
        self._counts: dict[Line, int] = {}
        self._dates: dict[Line, tuple[Any, str]] = {}  # and who gave them
        self._labels: dict[Line, Any] = {}
        self.used: set[str] = set()
        self._take_coords(coords or {})
        (self._take_table if self._is_table else self._take_dict)({} if data is None else data)
        self._rows = {
            leaf: self._read(leaf, axes[0])
            for leaf in self._given
            if (axes := timeline.time_axes(leaf))
        }

    def _take_coords(self, coords: Any) -> None:
        timeline = self._timeline
        lines = {line: self._dim(line) for line in timeline.timed if timeline.has_names(line)}
        known = {dim: line for line, own in lines.items() for dim in (own, *timeline.dims(line))}
        if not isinstance(coords, Mapping):
            raise TypeError(
                f"coords must be a dict, such as {{{next(iter(known), 'time')!r}: dates}}."
            )
        for dim, given in coords.items():
            if dim not in known:
                raise missing("dimension of time", dim, known)
            labels = read_labels(dim, given)
            for line in {known[dim], *(x for x, own in lines.items() if own == dim)}:
                self._labels[line] = labels
                if line in timeline.indexed:
                    self._counts[line] = len(labels)
                elif len(labels) != self.steps:
                    raise ValueError(
                        f"coords has {len(labels)} labels of '{dim}' for {self.steps} steps."
                    )

    def _take_dict(self, data: Any) -> None:
        if not isinstance(data, Mapping):
            raise TypeError(f"data must be a dict or a table, not {type(data).__name__}.")
        by_name = {x.name: x for x in self._history.data.values()}
        drawn_names = {x.name for x in self._history.variables if self._timeline.time_axes(x)}
        for key, value in data.items():
            name = name_of(key)
            leaf = by_name.get(name)
            if leaf in self._observed or name in drawn_names:
                drawn = self._observed.get(leaf, name)  # type: ignore[arg-type]
                raise ValueError(f"The forecast draws '{drawn}', so `data` cannot give '{name}'.")
            if leaf is None:
                self.wholes[name] = read_array(f"The data '{name}'", value)
            else:
                self._given[leaf] = value

    def _take_table(self, table: Any) -> None:
        """Columns go to the data of their names, or to a matrix with those columns."""
        columns = list(table.columns)
        for leaf in self._history.data.values():
            own = self._history.labels(leaf.name, 1) if leaf.ndim == 2 else None
            if leaf in self._observed or not leaf.ndim:
                continue
            if leaf.name in columns:
                self._given[leaf] = table[leaf.name]
            elif own is not None and set(own) <= set(columns):
                self._given[leaf] = table[list(own)]
        for column in columns if len(table) > self.steps else []:
            if np.asarray(table[column]).dtype.kind in "biuf":
                self.wholes[str(column)] = read_array(f"The data '{column}'", table[column])

    def check_used(self) -> None:
        """Refuse what was given in vain. A table may have other columns."""
        for name in () if self._is_table else self.wholes:
            if name not in self.used:
                known = ", ".join(x.name for x in self._history.data.values()) or "none"
                raise ValueError(
                    f"`data` has '{name}', which is not among the model's pm.Data ({known}), and "
                    f"continues none of its plain arrays. {_PLAIN_ARRAYS}."
                )
        for leaf in () if self._is_table else self._given:
            if leaf not in self._rows:
                raise ValueError(f"`data` has '{leaf.name}', which does not run along time.")

    def check_table_used(self) -> None:
        if self._is_table and not (self._rows or self.used):
            raise ValueError(
                "The forecast can use no column of `data`: none is a pm.Data that runs along time, "
                f"or continues a plain array. {_PLAIN_ARRAYS}. A model from a formula takes a new "
                "table in its own `predict`."
            )

    def count(self, line: Line) -> int:
        """How many rows the forecast has along it."""
        return self._counts.get(line, self.steps)

    def rows(self, leaf: Data, axis: int) -> np.ndarray | None:
        """The future rows of some data, if they were given."""
        if leaf in self._given and leaf not in self._rows:
            self._rows[leaf] = self._read(leaf, axis)
        return self._rows.get(leaf)

    def predictors(self) -> dict[Shared, np.ndarray]:
        """The future rows that were given, by the model's own data."""
        return {leaf.container: rows for leaf, rows in self._rows.items()}

    def observer_of(self, leaf: Data) -> str | None:
        return self._observed.get(leaf)

    # Reading predictors

    def _read(self, leaf: Data, axis: int) -> np.ndarray:
        what, line = f"The data '{leaf.name}'", self._timeline.line(leaf, axis)
        data = read_labelled(what, self._given[leaf])
        if not data.values.ndim and leaf.ndim == 1:
            data = read_labelled(what, np.full(self.count(line), data.values))
        data = self._in_order(leaf, axis, data)
        past = leaf.shape[axis]
        if line in self._timeline.indexed:
            self._counts.setdefault(line, data.values.shape[axis])
        elif data.labels[axis] is not None:
            data = self._by_date(leaf, axis, data)
        rows, count = data.values, self.count(line)
        if rows.shape[axis] == past + count and np.allclose(
            rows.take(range(past), axis), leaf.value
        ):
            rows = rows.take(range(past, past + count), axis)
        if rows.shape[axis] != count:
            raise ValueError(f"{what} has {rows.shape[axis]} rows, but the forecast has {count}.")
        if rows.dtype.kind == "f" and np.isnan(rows).any():
            raise ValueError(f"{what} has a gap: {first_offender(np.isnan(rows), rows)}.")
        if leaf.container.indexes and rows.min(initial=0) < 0 <= leaf.value.min(initial=0):
            raise ValueError(
                f"{what} serves as an index, but has {first_offender(rows < 0, rows)}."
            )
        typed = rows.astype(leaf.dtype) if np.isfinite(rows).all() else rows
        return typed if np.array_equal(typed, rows) else rows

    def _in_order(self, leaf: Data, time: int, data: Labelled) -> Labelled:
        """With its other axes as in the fit."""
        what, history = f"The data '{leaf.name}'", self._history
        data = transposed_to(data, history.dims(leaf.name), history.coords)
        shape = data.values.shape
        for axis, labels in enumerate(data.labels if len(shape) == leaf.ndim else ()):
            wanted = history.labels(leaf.name, axis)
            if axis == time or labels is None or wanted is None:
                continue
            if names_entries(labels, history.dims(leaf.name)[axis] or "", wanted):
                data = reordered(data, axis, label_order(what, labels, wanted, "the fitted one"))
        others = [[int(n) for i, n in enumerate(x) if i != time] for x in (shape, leaf.shape)]
        if len(shape) != leaf.ndim or others[0] != others[1]:
            wanted = tuple(self.steps if i == time else int(n) for i, n in enumerate(leaf.shape))
            raise ValueError(f"{what} must have shape {wanted} in the forecast, not {shape}.")
        return data

    def _by_date(self, leaf: Data, axis: int, data: Labelled) -> Labelled:
        """The rows of the times to come, in order, if their labels tell which those are."""
        what, line = f"The data '{leaf.name}'", self._timeline.line(leaf, axis)
        times = dates.as_times(data.labels[axis])
        shared = self._past(line)
        own = self._history.labels(leaf.name, axis)
        past = shared if own is None else dates.as_times(own)
        if times is None or past is None or dates.is_dated(times) != dates.is_dated(past):
            return reordered(data, axis, times.argsort()) if dates.is_dated(times) else data
        if type(times) is not type(past) and dates.is_dated(times):
            times = times.to_timestamp() if past.dtype.kind == "M" else times.to_period(past.freq)
        if getattr(times, "tz", None) is not None and getattr(past, "tz", None) is not None:
            times = times.tz_convert(past.tz)
        elif getattr(times, "tz", None) is not getattr(past, "tz", None):
            raise ValueError(f"{what} and the fitted dates must both have a time zone, or neither.")
        is_in_step = shared is not None and shared.max() == past.max()  # it may be lagged
        expected = dates.later(past.unique().sort_values(), self.steps)
        if is_in_step and (chosen := dates.as_times(self._labels.get(line, ["none"]))) is not None:
            expected = dates.Later(chosen, True)
        if not dates.is_dated(times) and not (expected and expected.labels.isin(times).all()):
            return data  # these may be row numbers
        if not times.is_unique:
            raise ValueError(
                f"{what} has repeated dates: {mention(map(str, times[times.duplicated()]))}."
            )
        wanted = times[times > past.max()].sort_values()[: self.steps]
        if expected is not None and expected.is_exact:
            wanted = expected.labels
            if not wanted.isin(times).all():
                lacking = mention(map(str, wanted[~wanted.isin(times)]))
                raise ValueError(
                    f"{what} has no rows for {lacking}. To use other dates, give `coords`."
                )
        if len(wanted) < self.steps:
            raise ValueError(
                f"{what} has {len(wanted)} rows after {past.max()}, for {self.steps} steps."
            )
        if is_in_step:
            first, name = self._dates.setdefault(line, (wanted, leaf.name))
            if not first.equals(wanted):
                raise ValueError(f"{what} and '{name}' have different dates.")
        return reordered(data, axis, label_positions(wanted, times))

    # Labels

    def _past(self, line: Line) -> Any:
        labels = self._timeline.leader(line)[2] if self._timeline.has_names(line) else None
        return None if labels is None else dates.as_times(labels)

    def _dim(self, line: Line) -> str:
        name, axis, labels = self._timeline.leader(line)
        own = self._history.dims(name)[axis] or next(iter(self._timeline.dims(line)), None)
        given = getattr(labels, "name", None)
        taken = {*self._history.coords, *self._history.nodes, "chain", "draw"}
        return own or free_name(given if isinstance(given, str) else "time", taken)

    def labels(self, name: str, axis: int) -> tuple[str, Any, Any]:
        """The name of a variable's dimension of time, with its fitted and its future labels."""
        history, node = self._history, self._history.nodes[name]
        line, length = self._timeline.line(node, axis), node.shape[axis]
        leader, leader_axis, shared = self._timeline.leader(line)
        total, own = history.nodes[leader].shape[leader_axis], history.labels(name, axis)
        dim = history.dims(name)[axis]
        if own is not None:
            is_in_step = shared is not None and as_index(own)[-1] == as_index(shared)[-1]
        else:
            is_in_step = length <= total + 1  # a first value may come before the observations
        if not is_in_step:
            past = range(length) if own is None else own
            return dim or f"{name}_dim_{axis}", past, self._after(name, past, line)
        shared = range(total) if shared is None else shared
        if line not in self._labels:
            self._labels[line] = self._after(leader, shared, line, self._dates.get(line, [None])[0])
        past = shared[max(total - length, 0) :] if own is None else own
        return dim or self._dim(line), past, self._labels[line]

    def _after(self, name: str, past: Any, line: Line, given: Any = None) -> Any:
        count, times = self.count(line), dates.as_times(past)
        numbers = range(len(past), len(past) + count)
        if isinstance(past, range) and past.step > 0:
            return range(past[-1] + past.step, past[-1] + (count + 1) * past.step, past.step)
        if (
            times is None
            or not times.is_unique
            or (line in self._timeline.indexed and count != self.steps)
        ):
            return numbers
        if not times.is_monotonic_increasing:
            if not dates.is_dated(times):
                return numbers
            if line in self._timeline.recursions or times.is_monotonic_decreasing:
                raise ValueError(
                    f"The dates of '{name}' do not increase, so its last row is not its latest. "
                    "Sort the data by date, and sample again."
                )
        found = (
            dates.Later(given, True)
            if given is not None
            else dates.later(times.sort_values(), count)
        )
        if found is None and dates.is_dated(times):
            _log.warning(
                "The dates of '%s' keep to no calendar, so the forecast's rows are numbered. Give "
                "their dates in `coords`.",
                name,
            )
        return numbers if found is None else dates.like(past, found.labels)
