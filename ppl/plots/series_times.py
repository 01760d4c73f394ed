"""The axis of time in `plot_series`: labels as numbers or dates that matplotlib can draw."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np

from ppl.common.labels import as_index, same_labels
from ppl.distributions.time_axis import names_time
from ppl.inference.forecasting.dates import as_times, is_dated
from ppl.model.regions import data_axes
from ppl.trace import Draws
from ppl.trace.draws import is_numbering


class Stretch(NamedTuple):
    times: Any  # labels at first; in a `Panel`, increasing numbers or dates
    values: np.ndarray  # (draws, times)


def time_dim(draws: Draws) -> str | None:
    """The dimension that has dates, or else a name such as "day"."""
    dated = [dim for dim, x in draws.coords.items() if is_dated(as_times(x[:2]))]
    named = [dim for dim in draws.dims if names_time(dim) and "_dim_" not in dim]
    return next(iter(dated + named), None)


def index_labels(model: Any) -> list[Any]:
    """The index of each observed Series or table, which a trace does not keep."""
    if model is None:
        return []
    nodes = [y for x in model.observed_RVs for y in (x, *x.observed_parts.values())]
    axes = [axis for node in nodes for axis in data_axes(node) if axis.position == -node.ndim]
    return [labels for axis in axes if (labels := axis.labels(model.coords)) is not None]


def with_labels(stretch: Stretch, known: list[Any]) -> Stretch:
    """An axis that is merely numbered takes the dates of observations of its length."""
    if is_numbering(stretch.times):
        for labels in known:
            if len(labels) == len(stretch.times) and not is_numbering(labels):
                return stretch._replace(times=labels) if as_times(labels) is not None else stretch
    return stretch


def on_one_axis(
    stretches: list[Stretch | None], x: Any, known: list[Any]
) -> tuple[list[Stretch | None], list[str] | None]:
    """The fit, the forecast and the data with times that can be drawn, and any text for them."""
    past, later, data = stretches
    if data is not None and is_numbering(data.times):
        same = [s for s in (past,) if s is not None and len(s.times) == len(data.times)]
        data = data._replace(times=same[0].times) if same else with_labels(data, known)
    before = past or data
    start = 0 if before is None else len(before.times)
    if x is not None:
        past, later, data = _at_given_times(as_index(x), past, later, data)
    elif later is not None and is_numbering(later.times):
        later = later._replace(times=range(start, start + len(later.times)))
    parts = [past, later, data]
    times = [None if s is None else _drawable(s.times) for s in parts]
    kinds = {None if t is None else t.dtype.kind for s, t in zip(parts, times, strict=True) if s}
    ticks = None
    if kinds not in ({"M"}, {"f"}):
        reference = (past or data or Stretch((), np.empty(0))).times
        ticks = [str(label) for label in (*reference, *(later.times if later else ()))]
        if past and data and not same_labels(past.times, data.times):
            raise ValueError(
                "The data and the draws have different labels, so give the times in x."
            )
        spans = (0, len(reference)), (len(reference), len(ticks)), (0, len(reference))
        times = [np.arange(*span, dtype=float) for span in spans]
    placed: list[Stretch | None] = []
    for stretch, at in zip(parts, times, strict=True):
        if stretch is None or at is None or not len(at):
            placed.append(None)
            continue
        order = slice(None) if (at[1:] >= at[:-1]).all() else np.argsort(at, kind="stable")
        placed.append(Stretch(at[order], stretch.values[:, order]))
    return placed, ticks


def _at_given_times(
    x: Any, past: Stretch | None, later: Stretch | None, data: Stretch | None
) -> list[Stretch | None]:
    """`x` has the fitted times and then the forecast ones, or those of a forecast alone."""
    before, after = (0 if s is None else len(s.times) for s in (past or data, later))
    if past is None and len(x) == after:
        before, data = 0, data if data and is_dated(as_times(data.times)) else None
    elif data is not None and len(data.times) == before:
        data = data._replace(times=x[:before])
    if len(x) != before + after:
        raise ValueError(f"x must have {before + after} times, but it has {len(x)}.")
    return [
        past and past._replace(times=x[:before]),
        later and later._replace(times=x[before:]),
        data,
    ]


def _drawable(labels: Any) -> np.ndarray | None:
    times = as_times(labels)
    if times is None or times.dtype.kind == "m":
        return None
    if not is_dated(times):
        return times.to_numpy(float)
    times = times.to_timestamp() if hasattr(times, "to_timestamp") else times.tz_localize(None)
    return times.to_numpy("datetime64[us]")
