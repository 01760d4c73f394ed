"""Which rows each refit goes without, and which it predicts."""

from __future__ import annotations

import heapq
import itertools
import numbers
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from ppl.common.arguments import whole_number
from ppl.common.labels import as_index
from ppl.common.rows import along_rows
from ppl.graph import Expr, Shared, constant_value
from ppl.inference.forecasting.axes import Source, sources_of
from ppl.inference.forecasting.dates import is_dated
from ppl.inference.lags import Lag, Observations, as_columns
from ppl.inference.scoring.rows import Rows, Series

Masks = dict[str, np.ndarray]


class Holdout(NamedTuple):
    hidden: Masks
    scored: Masks
    until: int | None = None  # the time that is scored, in a walk forward


class Folds:
    """Each row's fold by variable, or -1 for a row that is never held out."""

    def __init__(self, numbers: Masks, labels: Sequence[str]) -> None:
        self.numbers, self.labels = numbers, labels

    def holdout(self, index: int) -> Holdout:
        masks = {name: folds == index for name, folds in self.numbers.items()}
        return Holdout(masks, masks)


class Windows:
    """A refit for each of `times`, which knows the rows up to `horizon` before it."""

    def __init__(
        self, timed: Sequence[Rows], scored: Sequence[Rows], start: int, horizon: int
    ) -> None:
        self.horizon, self._names = horizon, [x.name for x in scored]
        self._clocks = {x.name: _times_of(x) for x in timed}
        has_data = np.logical_or.reduce([x.present.reshape(x.shape[0], -1).any(1) for x in scored])
        self.times = (start + np.flatnonzero(has_data[start:])).tolist()
        labels = scored[0].labels()
        self.labels = [f"row {t}" if labels is None else str(labels[t]) for t in self.times]

    def holdout(self, index: int) -> Holdout:
        time = self.times[index]
        hidden = {name: clock > time - self.horizon for name, clock in self._clocks.items()}
        return Holdout(hidden, {name: self._clocks[name] == time for name in self._names}, time)


def _times_of(rows: Rows) -> np.ndarray:
    return (np.arange(rows.size) // (rows.size // rows.shape[0])).reshape(rows.shape)


# Folds


def folds_of_rows(variables: Sequence[Rows], k: int) -> Folds:
    """A fixed shuffle, so that models of the same data get the same folds.

    Variables of one shape are taken for columns of one table, whose rows leave together.
    """
    total, rng = sum(int(x.present.sum()) for x in variables), np.random.default_rng(0)
    if k > total:
        raise ValueError(f"k is {k:,}, but there are only {total:,} observations to hold out.")
    tables: dict[Any, list[Rows]] = {}
    for x in variables:
        tables.setdefault(x.shape or x.name, []).append(x)
    columns = list(tables.values())
    if k > sum(_any_present(table).sum() for table in columns):
        columns = [[x] for x in variables]
    found, dealt = Masks(), 0
    for table in columns:
        places = rng.permutation(np.flatnonzero(_any_present(table)))
        folds = np.full(table[0].size, -1)
        folds[places], dealt = (dealt + np.arange(len(places))) % k, dealt + len(places)
        found |= {x.name: folds.reshape(x.shape) for x in table}
    return Folds(found, [f"fold {i}" for i in range(k)])


def _any_present(table: Sequence[Rows]) -> np.ndarray:
    return np.logical_or.reduce([x.present for x in table])


def folds_of_groups(variables: Sequence[Rows], k: int, groups: Any) -> Folds:
    """At most `k` folds of whole groups, as equal in size as the groups allow."""
    import pandas as pd

    labels = _labels_for_each(variables, groups)
    kept = [own[x.present.ravel()] for x, own in zip(variables, labels, strict=True)]
    codes, names = pd.factorize(np.concatenate(kept))
    if (codes < 0).any():
        raise ValueError("groups has missing values: give every observation a group.")
    if len(names) < 2:
        raise ValueError("groups has one group only, and holding it out would leave no data.")
    sizes, k = np.bincount(codes), min(k, len(names))
    loads, fold_of = [(0, i) for i in range(k)], np.arange(len(names))
    for group in np.argsort(-sizes, kind="stable") if k < len(names) else ():
        load, fold_of[group] = heapq.heappop(loads)
        heapq.heappush(loads, (load + sizes[group], fold_of[group]))
    found, ends = {}, np.cumsum([len(x) for x in kept])
    for x, own in zip(variables, np.split(codes, ends[:-1]), strict=True):
        found[x.name] = np.full(x.shape, -1)
        found[x.name][x.present] = fold_of[own]
    is_one_each = k == len(names)
    return Folds(found, [f"group {names[i]}" if is_one_each else f"fold {i}" for i in range(k)])


def _labels_for_each(variables: Sequence[Rows], groups: Any) -> list[np.ndarray]:
    """A flat array for each variable, with the group of each of its rows."""
    if isinstance(groups, Mapping):
        if set(groups) != {x.name for x in variables}:
            names = ", ".join(f"'{x.name}'" for x in variables)
            raise ValueError(f"As a dict, groups needs an entry for each of {names}, and no other.")
        return [_labels_for_each([x], groups[x.name])[0] for x in variables]
    data = variables[0].joint.contents.data
    if isinstance(groups, str):
        if not (named := [x for x in data if x.name == groups]):
            raise ValueError(f"groups is {groups!r}, but the model has no pm.Data of that name.")
        groups = named[0]
    if isinstance(groups, Expr):
        groups = data[groups] if isinstance(groups, Shared) and groups in data else groups.eval()
    sizes = [x.size for x in variables]
    if len(variables) > 1 and np.shape(groups) == (sum(sizes),):
        return np.split(np.asarray(groups, object), np.cumsum(sizes)[:-1])
    found = []
    for x in variables:
        own = np.asarray(along_rows("groups", groups, x.labels(), f"'{x.name}'"), object)
        own = own[:, 0] if own.shape == (*x.shape[:1], 1) else own
        if not own.ndim or own.shape != x.shape[: own.ndim]:
            raise ValueError(
                f"groups needs a label for each row of '{x.name}', whose observations have shape "
                f"{x.shape}, but it has shape {own.shape}."
            )
        found.append(np.repeat(own.ravel(), x.size // own.size))
    return found


# Windows


def timed_rows(rows: Mapping[str, Rows], names: Sequence[str] | None) -> list[Rows]:
    """The variables that run along time, of which `names` are scored if they are given."""
    chosen = [rows[name] for name in names] if names else [x for x in rows.values() if x.size > 1]
    if not chosen or not all(x.shape for x in chosen):
        raise ValueError("lfo needs an observed variable with a row for each time.")
    if len({x.shape[0] for x in chosen}) > 1:
        lengths = ", ".join(f"'{x.name}' has {x.shape[0]}" for x in chosen)
        raise ValueError(
            f"lfo walks along the first axis, but {lengths} rows. Name the series in var_name; "
            "data of another length are then taken as known from the start."
        )
    timed = [x for x in rows.values() if x.shape[:1] == chosen[0].shape[:1]]
    for x in timed:
        if _are_dates(x.labels()) and not as_index(x.labels()).is_monotonic_increasing:
            raise ValueError(
                f"lfo walks down the rows, but the dates of '{x.name}' do not increase. Sort the "
                "data by date."
            )
    return timed


def _are_dates(labels: Any) -> bool:
    return labels is not None and is_dated(as_index(labels))


def read_start(start: Any, timed: Sequence[Rows], horizon: int) -> int:
    """The first row to score, from an index or a label."""
    first, length = timed[0], timed[0].shape[0]
    if isinstance(start, numbers.Real):
        index = whole_number("start", start, least=-length)
        index += length * (index < 0)
    elif (labels := first.labels()) is not None and _are_dates(labels):
        index = int(as_index(labels).searchsorted(start))
    elif labels is not None and start in list(labels):
        index = list(labels).index(start)
    else:
        raise TypeError(f"start must be an index, or a label of '{first.name}', not {start!r}.")
    if index >= length:
        raise ValueError(f"start is {start!r}, but '{first.name}' has only {length:,} rows.")
    series: list[Any] = [x.term.distribution for x in timed if isinstance(x, Series)]
    needed = max((x.unscored if horizon == 1 else max(x.order, 1) for x in series), default=0)
    if index < (least := needed + horizon - 1):
        raise ValueError(
            f"With horizon={horizon}, start must be row {least} or later, not {index}."
        )
    return index


def check_no_recent_lags(timed: Sequence[Rows], horizon: int) -> None:
    """A predictor is taken as known, which an observation short of the horizon is not."""
    joint, length = timed[0].joint, timed[0].shape[0]
    series = [
        Observations([(Source(x.variable, 0), data)])
        for x in timed
        for part in joint.resolve(x.variable.observed_parts.values())
        if (data := constant_value(part)) is not None and data.shape[:1] == (length,)
    ]
    seen = set[tuple[Expr, int]]()
    imputed = {x.term.value: Source(x.variable, 0) for x in timed if x.term.gaps is not None}

    def recent_lags(node: Expr, delay: int) -> Iterator[Lag]:
        if node in imputed and delay:
            yield Lag(imputed[node]._replace(lag=delay), 0)
        if (array := constant_value(node)) is None:
            return
        recent = range(0 if delay else 1, horizon - delay)
        for axis in (i for i, n in enumerate(array.shape) if n >= max(length - horizon, 2)):
            for column, observations in itertools.product(as_columns(array, axis).T, series):
                lags = observations.lags_of(column, recent, deepest=2 * horizon)
                if lags and all(x.source.lag in recent for x in lags):
                    yield Lag(lags[0].source._replace(lag=lags[0].source.lag + delay), 0)

    for term in joint.terms:
        inputs = joint.resolve(term.distribution.inputs) if term.distribution else [term.logp]
        for node, delay in _delayed(inputs, length - horizon, horizon, seen):
            for lag in recent_lags(node, delay):
                raise ValueError(
                    f"'{term.name}' is predicted from recent values, which are not known {horizon} "
                    f"steps ahead: a predictor is a function of {lag}. Use horizon=1, or write it "
                    "as a series, such as pm.AR, whose values in between can be integrated over. "
                    "If the predictor is in fact known in advance, pass check_lags=False."
                )


def _delayed(
    roots: Sequence[Expr], length: int, horizon: int, seen: set[tuple[Expr, int]]
) -> Iterator[tuple[Expr, int]]:
    """The nodes under `roots`, with the delay that slices of at least `length` rows give each."""
    pending = [(x, 0) for x in roots]
    while pending:
        node, delay = pending.pop()
        if (node, delay) in seen or delay >= horizon:
            continue
        seen.add((node, delay))
        yield node, delay
        axes = [axis for axis, n in enumerate(node.shape) if n >= length]
        lags = {i: x.lag for axis in axes[:1] for i, x in (sources_of(node, axis) or {}).items()}
        pending += [(x, delay + lags.get(i, 0)) for i, x in enumerate(node.inputs)]
