"""Streams: the further rows of a node along its axis of time, made one at a time.

Rows are counted from the end of the fit, so row -1 is the last fitted one. They keep the axis of
time, with length one, after a first axis of draws.
"""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from ppl.graph import Expr, Op, Placeholder, ops, substitute
from ppl.inference.forecasting.axes import Key, Source, Sources, slice_entry


class Stream:
    """The rows of `at`. They are made of rows of `sources`, and of `held` as in the fit."""

    sources: Sequence[Source] = ()
    optional: Sequence[Source] = ()  # which only the values of an index may call for
    held: Sequence[Expr] = ()
    owner = ""  # the variable that needs it, for messages

    def __init__(self, at: Source) -> None:
        self.at = at

    def needs(self, k: int, run: Run) -> Iterator[tuple[Source, int]]:
        """The rows that must be there before row `k` is made."""
        return ((source, k) for source in self.sources)

    def rows_from(self, k: int, run: Run) -> list[np.ndarray]:
        """Row `k`, and any later ones that come with it."""
        raise NotImplementedError


class Refused(Stream):
    """What cannot go on. That is an error only if one of its rows is needed."""

    def __init__(self, at: Source, reason: str) -> None:
        super().__init__(at)
        self.reason = reason

    @property
    def message(self) -> str:
        return (
            f"Cannot forecast '{self.owner}': {self.reason}. To forecast only what does not need "
            "it, use `var_names`."
        )

    def rows_from(self, k: int, run: Run) -> list[np.ndarray]:
        raise ValueError(self.message)


class Run:
    """The rows of all streams for some draws. Each is made when another first needs it."""

    def __init__(
        self,
        streams: Mapping[Key, Stream],
        tails: Mapping[Key, np.ndarray],
        held: Mapping[Expr, np.ndarray],
        rng: np.random.Generator,
        draws: int,
    ) -> None:
        self.held, self.rng, self.draws = held, rng, draws
        self.states: dict[Key, np.ndarray] = {}  # hidden ones, which are no node's rows
        self._streams, self._tails = streams, tails
        self._rows: dict[Key, list[np.ndarray]] = {key: [] for key in streams}

    def row(self, source: Source, k: int) -> np.ndarray:
        """The row of `source` that goes into its reader's row `k`."""
        k -= source.lag
        if k >= 0:
            return self._rows[source.key][k]
        return self._tails[source.key][*[slice(None)] * (1 + source.axis), k : k + 1 or None]

    def repeated(self, value: np.ndarray) -> np.ndarray:
        return np.broadcast_to(value, (self.draws, *value.shape))

    def make(self, source: Source, k: int) -> None:
        """Make the rows up to `k`. Graphs may be thousands of nodes deep, so this is a loop."""
        waiting = {source.key: k - source.lag}
        while waiting:
            key = next(reversed(waiting))
            stream, rows = self._streams[key], self._rows[key]
            if len(rows) > waiting[key]:
                del waiting[key]
                continue
            for other, wanted in stream.needs(len(rows), self):
                if len(self._rows[other.key]) > wanted - other.lag:
                    continue
                if other.key in waiting:
                    raise ValueError(
                        f"Cannot forecast '{stream.owner}': its distribution at each time depends "
                        "on its own data at that time."
                    )
                waiting[other.key] = wanted - other.lag
                break
            else:
                rows += stream.rows_from(len(rows), self)


def applied(op: Op, arrays: Sequence[np.ndarray], **attrs: Any) -> np.ndarray:
    """As `evaluate_batch`, but whole numbers of the past may go on as fractions."""
    with np.errstate(all="ignore"):
        if all(x.strides[0] == 0 for x in arrays):
            value = op.compute(*[x[0] for x in arrays], **attrs)
            return np.broadcast_to(value, (len(arrays[0]), *np.shape(value)))
        if op.batch:
            return op.batch(*arrays, **attrs)
        return np.stack([op.compute(*row, **attrs) for row in zip(*arrays, strict=True)])


class Same(Stream):
    """The rows of another node."""

    def __init__(self, at: Source, source: Source) -> None:
        super().__init__(at)
        self.sources = [source]

    def rows_from(self, k: int, run: Run) -> list[np.ndarray]:
        return [run.row(self.sources[0], k)]


class Computed(Stream):
    """The node's own operation, on a row of each input that runs along time."""

    def __init__(self, at: Source, sources: Sources) -> None:
        super().__init__(at)
        node = at.node
        self._op, self._attrs = node.op, dict(node.attrs)
        self._inputs: list[Expr | Source] = [sources.get(i, x) for i, x in enumerate(node.inputs)]
        if node.op is ops.fill:  # its first input gives only a shape
            self._op, self._inputs = ops.broadcast_to, self._inputs[1:]
        if self._op in (ops.broadcast_to, ops.reshape):
            self._attrs["shape"] = at.row_shape
        elif node.op is ops.slice_:
            index, place = slice_entry(node, at.axis)
            self._attrs["index"] = (*index[:place], ops.ALL, *index[place + 1 :])
        self.sources = [x for x in self._inputs if isinstance(x, Source)]
        self.held = [x for x in self._inputs if isinstance(x, Expr)]

    def _arrays(self, k: int, run: Run) -> list[np.ndarray]:
        return [run.row(x, k) if isinstance(x, Source) else run.held[x] for x in self._inputs]

    def rows_from(self, k: int, run: Run) -> list[np.ndarray]:
        return [applied(self._op, self._arrays(k, run), **self._attrs)]


class Accumulated(Stream):
    """A cumulative sum along time."""

    def __init__(self, at: Source, terms: Source) -> None:
        super().__init__(at)
        self.sources = [at._replace(lag=1), terms]

    def rows_from(self, k: int, run: Run) -> list[np.ndarray]:
        return [applied(ops.add, [run.row(source, k) for source in self.sources])]


class Scanned(Computed):
    """One more step of a scan, from the state that the last one left."""

    def __init__(self, at: Source, sources: Sources) -> None:
        super().__init__(at, {0: at._replace(lag=1), **sources})

    def rows_from(self, k: int, run: Run) -> list[np.ndarray]:
        last, *arrays = self._arrays(k, run)
        body = self._attrs["body"]
        wider = {
            x: Placeholder(x.name, x.shape)
            for x, row in zip(body.rows, arrays, strict=False)
            if row.dtype.kind == "f" != x.dtype.kind
        }
        if wider:
            rows, (step,) = [wider.get(x, x) for x in body.rows], substitute([body.result], wider)
            self._attrs["body"] = replace(body, rows=tuple(rows), next_state=step)
        return [applied(ops.scan, [last[:, 0], *arrays], **self._attrs)]


class Gathered(Stream):
    """`x[index]` for an index along time. If `x` goes on, it may pick up to `ahead` new rows."""

    def __init__(self, at: Source, index: Source, ahead: int) -> None:
        super().__init__(at)
        self._table, self._ahead = Source(at.node.inputs[0], 0), ahead
        self.sources, self.held = [index], [self._table.node]
        self.optional = [self._table] if ahead else []

    def _index(self, k: int, run: Run) -> np.ndarray:
        index, length = run.row(self.sources[0], k), self._table.length
        wrong = (index < -length) | (index >= length + self._ahead) | (index % 1 != 0)
        if wrong.any():
            further = f", and the forecast adds {self._ahead}" if self._ahead else ""
            raise ValueError(
                f"Cannot forecast '{self.owner}': the index {self.sources[0].node!r} goes on to "
                f"{index[wrong][0]}, but {self._table.node!r} has {length} rows{further}. Indices "
                "count from 0."
            )
        return index.astype(np.int64, copy=False)

    def needs(self, k: int, run: Run) -> Iterator[tuple[Source, int]]:
        yield self.sources[0], k
        if (last := self._index(k, run).max(initial=0) - self._table.length) >= 0:
            yield self._table, int(last)

    def rows_from(self, k: int, run: Run) -> list[np.ndarray]:
        index, table, length = self._index(k, run), run.held[self._table.node], self._table.length
        if index.max(initial=0) >= length:
            used, places = np.unique(index, return_inverse=True)
            rows = [table[:, [i]] if i < length else run.row(self._table, i - length) for i in used]
            index, table = places.reshape(index.shape), np.concatenate(rows, axis=1)
        return [applied(ops.take, [table, index])]
