"""Which axes of a model are time. Nothing declares it, so it is traced through the graph."""

from __future__ import annotations

from collections import defaultdict
from typing import Any

from ppl.common.labels import as_index
from ppl.distributions.families import series
from ppl.distributions.time_axis import are_dates, names_time
from ppl.graph import FLOAT, Expr, constant_value, dependents, leaves, ops, toposort
from ppl.inference.forecasting.axes import Key, Source, parameter_sources, sources_of
from ppl.inference.forecasting.history import Data, History, Variable
from ppl.trace.draws import missing

Line = Any  # stands for all the axes that run together: a `Key`, or the name of a dimension

_CUMSUM, _SCAN, _SERIES = 1, 2, 3
# How strongly its names and labels say that a line is time.
_OTHER_NAME, _TIME_NAME, _UNNAMED_SERIES, _NAMED_SERIES, _DATES, _CHOSEN = range(6)
_SUMMARIES = ops.sum_, ops.max_, ops.take


class Timeline:
    """Axes that meet in an operation or share a dimension form a line. `timed` lists those of time.

    The rows of an `indexed` line pick their times from a series, as in a table in long form.
    """

    def __init__(self, history: History, dim: str | None) -> None:
        self._history, self._parents = history, dict[Any, Any]()
        variables = history.variables
        self._observed = [x for x in variables if x.is_observed and x.ndim]
        roots = [*history.nodes.values(), *(y for x in variables for y in _defining(x))]
        self._nodes = [x for x in toposort(roots) if constant_value(x) is None]
        self.random = dependents(roots, variables)
        self._join_all()
        self._dims: dict[Line, list[str]] = defaultdict(list)
        for name in history.coords:
            self._dims[self._root(name)].append(name)
        self._named: dict[Line, list[tuple[str, int]]] = defaultdict(list)
        for name, node in history.nodes.items():
            for axis in range(node.ndim):
                self._named[self.line(node, axis)].append((name, axis))
        self.recursions = self._recursions()
        self.timed: set[Line] = set()
        self.indexed: set[Line] = set()
        self._choose(dim)
        self._add_indexed()
        self._add_observed(is_chosen=dim is not None)

    def line(self, node: Expr, axis: int) -> Line:
        return self._root((node.serial, axis))

    def time_axes(self, node: Expr) -> list[int]:
        return [axis for axis in range(node.ndim) if self.line(node, axis) in self.timed]

    def dims(self, line: Line) -> list[str]:
        return self._dims.get(line, [])

    def has_names(self, line: Line) -> bool:
        """Whether any variable or data lie along it."""
        return line in self._named

    def leader(self, line: Line) -> tuple[str, int, Any]:
        """The name, axis and labels (or None) of the array whose end is the end of the line."""
        history = self._history
        observed = [x.observations for x in self._observed if x.observations is not None]
        observed_data = set(leaves(observed))

        def rank(name: str, axis: int) -> tuple[bool, bool, bool, bool, int]:
            node = history.nodes[name]
            is_observed = getattr(node, "is_observed", False) or node in observed_data
            has_labels = history.labels(name, axis) is not None
            has_dim = history.dims(name)[axis] is not None
            is_variable = isinstance(node, Variable)
            return has_labels, is_observed, has_dim, is_variable, node.shape[axis]

        name, axis = max(self._named[line], key=lambda place: rank(*place))
        return name, axis, history.labels(name, axis)

    # Joining axes

    def _root(self, key: Key | str) -> Line:
        parents = self._parents
        while (parent := parents.get(key, key)) != key:
            parents[key] = parents.get(parent, parent)
            key = parent
        return key

    def _join(self, key: Key | str, source: Source) -> None:
        # Equal constants are one node, whatever they serve for. An early window is not the line.
        if constant_value(source.node) is None and 2 * source.lag < source.length > 1:
            self._parents[self._root(key)] = self._root(source.key)

    def _join_all(self) -> None:
        for node in self._nodes:
            for axis in range(node.ndim):
                sources = list((sources_of(node, axis) or {}).values())
                if isinstance(node, Variable):
                    sources = parameter_sources(node, axis) or []
                    if node.observations is not None and node.observations.ndim == node.ndim:
                        sources.append(Source(node.observations, axis))
                for source in sources:
                    self._join((node.serial, axis), source)
        for name, node in self._history.nodes.items():
            for axis, dim in enumerate(self._history.dims(name)):
                if dim is not None:
                    self._join(dim, Source(node, axis))

    # Choosing time

    def _recursions(self) -> dict[Line, int]:
        """The lines along which something depends on its own past, with the strongest kind."""
        observed = {self.line(x, axis) for x in self._observed for axis in range(x.ndim)}
        looked_up = {self.line(x.inputs[0], 0) for x in self._gathers()}
        # Such as the shares of a monotonic effect.
        looked_up -= {
            self.line(x, axis)
            for x in self._history.variables
            for axis in range(x.ndim)
            if parameter_sources(x, axis) is None
        }
        found: dict[Line, int] = {}
        for node in self._nodes:
            if isinstance(node, Variable) and isinstance(node.distribution, series.TimeSeries):
                line, kind = self.line(node, 0), _SERIES
            elif node.op is ops.scan:
                line, kind = self.line(node, 0), _SCAN
            elif node.op is ops.cumsum and node.dtype == FLOAT and node in self.random:
                line, kind = self.line(node, node.ndim - 1), _CUMSUM
            else:
                continue
            if kind == _SERIES or not observed or line in observed or line in looked_up:
                found[line] = max(kind, found.get(line, 0))
        return found

    def _gathers(self) -> list[Expr]:
        return [x for x in self._nodes if x.op is ops.take and x.inputs[1].ndim]

    def _score(self, line: Line, dim: str | None) -> int:
        dims, is_recursion = self.dims(line), line in self.recursions
        if dim in dims:
            return _CHOSEN
        labels = self.leader(line)[2] if line in self._named else None
        if labels is not None and are_dates(labels) and as_index(labels).is_unique:
            return _DATES
        if any(map(names_time, dims)):
            return _NAMED_SERIES if is_recursion else _TIME_NAME
        return _UNNAMED_SERIES if is_recursion and not dims else _OTHER_NAME

    def _choose(self, dim: str | None) -> None:
        if dim is not None and self._root(dim) not in self._named:
            raise missing("dimension", dim, [x for y in self._named for x in self.dims(y)])
        lines = [
            *self.recursions,
            *(self.line(x, i) for x in self._observed for i in range(x.ndim)),
        ]
        lines += [] if dim is None else [self._root(dim)]
        ranks = {x: (self._score(x, dim), self.recursions.get(x, 0)) for x in lines}
        ranks = {line: rank for line, rank in ranks.items() if any(rank)}
        best = max(ranks.values(), default=(0, 0))[0]
        for line in sorted(ranks, key=ranks.__getitem__, reverse=True):
            score = ranks[line][0]
            if score not in (best, _UNNAMED_SERIES) and best != _UNNAMED_SERIES:
                continue
            rivals = self._rivals(line)
            for name, rival in rivals:
                if ranks[rival] == ranks[line]:
                    raise ValueError(
                        f"Two axes of '{name}' could be time. Give it dims, and name the one to go "
                        "on along in `dim`."
                    )
            if not rivals:
                self.timed.add(line)

    def _rivals(self, line: Line) -> list[tuple[str, Line]]:
        """The arrays on this line that run along time on another axis."""
        nodes = {name: self._history.nodes[name] for name, _ in self._named.get(line, [])}
        return [(name, self.line(x, i)) for name, x in nodes.items() for i in self.time_axes(x)]

    def _add_indexed(self) -> None:
        observed = {self.line(x, axis) for x in self._observed for axis in range(x.ndim)}
        for node in self._gathers():
            line, source = self.line(node, 0), self.line(node.inputs[0], 0)
            is_series = source in self.timed and source in self.recursions
            is_table = line in observed and line not in self.recursions
            if is_series and is_table and (line in self.timed or not self._rivals(line)):
                self.timed.add(line)
                self.indexed.add(line)

    def _add_observed(self, is_chosen: bool) -> None:
        """Observations that no series reaches row by row, but whose rows are times too."""
        lengths = {x.shape[axis] for x in self._observed for axis in self.time_axes(x)}
        scrambled = dependents(self._nodes, filter(self._scrambles_time, self._nodes))
        for variable in self._observed:
            if self.time_axes(variable):
                continue
            is_alike = variable.shape[0] in lengths and not self._history.dims(variable.name)[0]
            # Such a variable will be refused by name, which is better than leaving it out.
            is_scrambled = not scrambled.isdisjoint(variable.distribution.inputs)
            if is_alike or is_scrambled or not (lengths or is_chosen):
                self.timed.add(self.line(variable, 0))

    def _scrambles_time(self, node: Expr) -> bool:
        """Whether it makes an array of a series in some other way than by rows or as a summary."""
        timed = [(x.serial, axis) for x in node.inputs for axis in self.time_axes(x)]
        if not timed or not node.ndim or node.op in _SUMMARIES:
            return False
        found = [sources_of(node, axis) for axis in range(node.ndim)]
        if node.op is ops.slice_:
            return any(x is None and n > 1 for x, n in zip(found, node.shape, strict=True))
        return not {source.key for x in found for source in (x or {}).values()} & set(timed)


def _defining(variable: Variable) -> list[Expr]:
    observations = [] if variable.observations is None else [variable.observations]
    return [*variable.distribution.inputs, *observations]


def data_under(node: Expr) -> list[Data]:
    return [leaf for leaf in leaves([node]) if isinstance(leaf, Data)]
