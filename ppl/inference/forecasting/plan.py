"""The streams that some variables need, and running them for all draws."""

from __future__ import annotations

from collections.abc import Callable, Collection, Mapping
from functools import cached_property

import numpy as np

from ppl.distributions.densities import is_density_of_data
from ppl.graph import Expr, constant_value, ops, toposort
from ppl.graph.folds import unfolded
from ppl.inference.forecasting import arrays, streams
from ppl.inference.forecasting.axes import Key, Source, sources_of
from ppl.inference.forecasting.draws import variable_stream
from ppl.inference.forecasting.future import Future
from ppl.inference.forecasting.history import Data, History, Variable
from ppl.inference.forecasting.streams import Refused, Run, Stream
from ppl.inference.forecasting.timeline import Timeline, data_under
from ppl.inference.lags import Lag, Observations, as_columns

_CHUNK_ELEMENTS = 2**24


class Lacking(Refused):
    """Data whose future rows the user must give."""

    def __init__(self, at: Source) -> None:
        super().__init__(at, f"it needs the future rows of '{at.node!r}' in `data`")


class Unsolved(Refused):
    """The solution of a differential equation, which has rows for its own times alone."""

    def __init__(self, at: Source) -> None:
        super().__init__(
            at,
            "it needs a differential equation at later times. Hold the times in a pm.Data, and "
            "call pm.set_data and pm.sample_posterior_predictive",
        )


class Untold(Refused):
    """A function of earlier observations, of which only the fitted values are known."""

    def __init__(self, at: Source, what: str, lag: Lag) -> None:
        super().__init__(
            at,
            f"{what} is a function of {lag}, and its values do not tell which. Hold the series in "
            "a pm.Data, observe a slice of that, and compute the predictor from it in the model, "
            "as in pm.math.tanh(series[:-1]). If the predictor is in fact known in advance, make "
            "it a pm.Data and give its future rows in `data`",
        )


class Plan:
    """A stream for each target and for all that it needs. Anything else keeps its fitted value."""

    def __init__(
        self,
        history: History,
        timeline: Timeline,
        future: Future,
        targets: Mapping[str, Source],
        ignored: Collection[Expr],
    ) -> None:
        self._history, self._timeline, self._future = history, timeline, future
        self._targets = targets
        self._potentials = [x for x in history.model.potentials if x not in set(ignored)]
        self._streams: dict[Key, Stream] = {}
        pending = [(source, name) for name, source in targets.items()][::-1]
        while pending:
            source, owner = pending.pop()
            if source.key not in self._streams:
                stream = self._streams[source.key] = self._stream(source._replace(lag=0))
                stream.owner = source.node.name if isinstance(source.node, Variable) else owner
                pending += [(x, stream.owner) for x in (*stream.sources, *stream.optional)]
        kinds = set(map(type, self._streams.values()))
        if kinds & {Unsolved, Untold}:  # what was given for them would be called unused
            self._check_needed()
        future.check_used()
        if Lacking not in kinds:
            future.check_table_used()
        self._check_needed()

    def _check_needed(self) -> None:
        """Refuse before any work is done, and name all the missing data at once."""
        needed, pending = dict[Key, Stream](), list(self._targets.values())
        while pending:
            source = pending.pop()
            if source.key not in needed and source.lag < self._future.steps:
                needed[source.key] = self._streams[source.key]
                pending += needed[source.key].sources
        refused = [
            x for key, x in self._streams.items() if key in needed and isinstance(x, Refused)
        ]
        for stream in refused:
            if not isinstance(stream, Lacking):
                raise ValueError(stream.message)
        if refused:
            names = sorted(f"'{x.at.node!r}'" for x in refused)
            raise ValueError(
                f"The forecast of '{refused[0].owner}' needs the future rows of "
                f"{', '.join(names)}. Give them as data={{{names[0]}: ...}}."
            )

    # One stream

    def _stream(self, at: Source) -> Stream:
        node = at.node
        if at.length < 2:
            return Refused(at, f"{node!r} has too few rows to tell what varies in time")
        if set(self._timeline.time_axes(node)) - {at.axis}:
            return Refused(at, f"{node!r} runs along time on two of its axes")
        if isinstance(node, Variable):
            steps = self._future.count(self._timeline.line(node, at.axis))
            return self._under_potential(at) or variable_stream(node, at.axis, steps, self._history)
        if isinstance(node, Data):
            return self._data(at, node)
        if constant_value(node) is not None:
            recipe = unfolded(node)
            if recipe is not None and sources_of(recipe, at.axis) is not None:
                return streams.Same(at, Source(recipe, at.axis))
            return self._plain(at)
        may_be_lag = self._transformed and node not in self._timeline.random
        if may_be_lag and not self._transformed.isdisjoint(data_under(node)):
            lags = self._lags(at)
            return lags if isinstance(lags, arrays.Columns) else self._operation(at)
        return self._operation(at)

    def _operation(self, at: Source) -> Stream:
        node, sources = at.node, sources_of(at.node, at.axis)
        if (node.inputs[0] if node.op is ops.take else node).op.name == "ode_solve":
            return Unsolved(at)
        if sources is None:
            return Refused(at, f"{node!r} does not work through time row by row")
        is_joined = node.op is ops.concatenate and node.attrs["axis"] == at.axis
        if is_joined or (node.op is ops.take and 0 in sources and at.axis < node.inputs[1].ndim):
            return streams.Same(at, *sources.values())
        if node.op is ops.cumsum and at.axis == node.ndim - 1:
            return streams.Accumulated(at, sources[0])
        if node.op is ops.take and 1 in sources:
            table = node.inputs[0]
            is_series = self._timeline.line(table, 0) in self._timeline.recursions
            is_data = table not in self._timeline.random
            return streams.Gathered(at, sources[1], self._future.steps * (is_series or is_data))
        if node.op is not ops.scan:
            return streams.Computed(at, sources)
        for inner in toposort([node.attrs["body"].result]):
            if inner.op is ops.take and inner.inputs[0].shape[0] >= at.length:
                return Refused(at, "a scan looks its rows up by an index. Pass them as `sequences`")
        return streams.Scanned(at, sources)

    def _under_potential(self, at: Source) -> Refused | None:
        """A Potential on a series is part of its dynamics, and has no term for later times."""
        for potential in self._potentials:
            nodes = toposort(self._history.resolved([potential]))
            if is_density_of_data(potential) and any(map(_holds_data, nodes)):
                continue  # a likelihood, and later times have no data
            readers = [x for x in nodes if any(y is at.node for y in x.inputs)]
            if nodes[-1] is at.node or not all(_is_one_time(x, at.axis) for x in readers):
                return Refused(
                    at,
                    f"the Potential '{potential.name}' bears on it, and has no terms for later "
                    "times. Write the series with a distribution, or if the Potential is about the "
                    f"past alone, pass ignore_potentials=['{potential.name}']",
                )
        return None

    # Data

    @cached_property
    def _observations(self) -> Observations:
        timeline, found = self._timeline, []
        for x in self._history.variables:
            if (axes := timeline.time_axes(x)) and (
                values := self._history.observed(x)
            ) is not None:
                found.append((Source(x, axes[0]), values))
        return Observations(found)

    @cached_property
    def _transformed(self) -> set[Data]:
        """The data of which a function is observed, such as the logarithm."""
        observed = [x.observations for x in self._history.variables if x.observations is not None]
        nodes = [x for x in toposort(observed) if x.inputs and x.op is not ops.slice_]
        return {leaf for x in nodes for leaf in data_under(x) if self._future.observer_of(leaf)}

    def _lag(self, column: np.ndarray, is_copy: bool = False) -> Lag | None:
        """The one lag that gives these values, or one without a function that they depend on."""
        lags = self._observations.lags_of(column, range(1, self._future.steps), is_copy=is_copy)
        return lags[0] if len(lags) == 1 or (lags and not lags[0].function) else None

    def _lags(self, at: Source, is_copy: bool = False) -> Stream | None:
        """Its stream if its columns are lags of observed series, beside any constant ones."""
        values, columns = self._history.known(at.node), list[arrays.Column]()
        for column in () if values is None else as_columns(values, at.axis).T:
            is_level = (column == column[0]).all()
            found = arrays.count_of_time(column) if is_level else self._lag(column, is_copy)
            if found is None:
                return None
            if isinstance(found, Lag) and not found.function:
                return Untold(at, f"'{at.node!r}'", found)
            columns.append(found)
        has_lags = any(isinstance(x, Lag) for x in columns)
        return arrays.Columns(at, columns) if has_lags else None

    def _data(self, at: Source, leaf: Data) -> Stream:
        if (rows := self._future.rows(leaf, at.axis)) is not None:
            return arrays.Given(at, rows)
        observer = self._future.observer_of(leaf)
        if lags := self._lags(at, is_copy=observer is not None):
            return lags
        if observer is None:
            return Lacking(at)
        return Refused(at, f"it needs '{leaf.name}', which cannot be had back from '{observer}'")

    def _plain(self, at: Source) -> Stream:
        future, columns = self._future, list[arrays.Column]()
        values = constant_value(at.node)
        assert values is not None
        for i, column in enumerate(as_columns(values, at.axis).T):
            count, lag = arrays.count_of_time(column), self._lag(column)
            if lag and count and not lag.function:
                lag = None
            # Rows that are given must not stand in for what the forecast has yet to draw.
            is_drawn = lag is not None and lag.source.lag < future.steps
            given = None if is_drawn else arrays.continuation(column, future.wholes, future.steps)
            if given is not None:
                future.used.add(given[0])
            found = given[1] if given else None if lag and count else lag or count
            if found is None or (isinstance(found, Lag) and not found.function):
                shown = ", ".join(f"{x:.4g}" for x in column[-3:])
                which = f"column {i} of " if values.ndim > 1 else ""
                what = f"{which}an array of shape {values.shape} that ends in {shown}"
                if found is not None:
                    return Untold(at, what, found)
                return Refused(
                    at,
                    f"it needs the future of {what}. That is a plain array, so `data` must have "
                    "its fitted rows followed by its future ones, under any name. Or hold it in a "
                    "pm.Data",
                )
            columns.append(found)
        return arrays.Columns(at, columns)

    # Running

    def run(
        self, rng: np.random.Generator, draws: int, report: Callable[[float], None]
    ) -> dict[str, np.ndarray]:
        """Each target as `(draws, steps, ...)`. The fit's draws are used in turn, and again."""
        fitted = min(draws, self._history.batch[0] * self._history.batch[1])
        tails = self._tails()
        held = dict.fromkeys(x for stream in self._streams.values() for x in stream.held)
        past = self._history.evaluate([*tails.values(), *held], fitted)
        counts = {
            k: self._future.count(self._timeline.line(*x[:2])) for k, x in self._targets.items()
        }
        longest = max(counts.values())
        size = longest * sum(x.at.node.size // max(x.at.length, 1) for x in self._streams.values())
        size += sum(x[0].size for x in past.values() if len(x) > 1)
        chunk = max(1, _CHUNK_ELEMENTS // max(size, 1))
        results: dict[str, np.ndarray] = {}
        for start in range(0, draws, chunk):
            stop = min(start + chunk, draws)
            values = {node: _rows(x, start, stop) for node, x in past.items()}
            ends = {key: values[node] for key, node in tails.items()}
            run = Run(self._streams, ends, values, rng, stop - start)
            for k in range(longest):
                for name, target in self._targets.items():
                    run.make(target, min(k, counts[name] - 1))
                report(start + (stop - start) * (k + 1) / longest)
            for name, target in self._targets.items():
                rows = [run.row(target, k).squeeze(1 + target.axis) for k in range(counts[name])]
                part = np.stack(rows, axis=1)
                whole = results.setdefault(name, np.empty((draws, *part.shape[1:]), part.dtype))
                results[name] = whole.astype(np.result_type(whole, part), copy=False)
                results[name][start:stop] = part
        return results

    def _tails(self) -> dict[Key, Expr]:
        """The last fitted rows of each node that is read with a lag."""
        lagged = [x for stream in self._streams.values() for x in stream.sources if x.lag]
        deepest = {x.key: x for x in sorted(lagged, key=lambda x: x.lag)}
        return {key: ops.slice_axis(x.node, x.axis, -x.lag, None) for key, x in deepest.items()}


def _holds_data(node: Expr) -> bool:
    """Zeros are no data: a density of them is a way to write a prior."""
    value = node.value if isinstance(node, Data) else constant_value(node)
    return value is not None and bool((value != value.flat[:1]).any())


def _is_one_time(node: Expr, axis: int) -> bool:
    if node.op is not ops.slice_:
        return False
    entries = [entry for entry in node.attrs["index"] if entry is not None]
    return axis < len(entries) and isinstance(entries[axis], int)


def _rows(values: np.ndarray, start: int, stop: int) -> np.ndarray:
    if len(values) == 1:
        return np.broadcast_to(values, (stop - start, *values.shape[1:]))
    return (
        values[start:stop] if stop <= len(values) else values[np.arange(start, stop) % len(values)]
    )
