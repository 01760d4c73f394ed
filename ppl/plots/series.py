"""`plot_series`: a variable or a forecast as a fan along its dates."""

from __future__ import annotations

import logging
import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.dates import AutoDateLocator, ConciseDateFormatter
from matplotlib.patches import Patch
from matplotlib.ticker import MaxNLocator

from ppl.common.arguments import between, whole_number
from ppl.plots import canvas
from ppl.plots.canvas import Notes, Size, as_written
from ppl.plots.keywords import explain_keywords
from ppl.plots.selection import Coords, Transform, note_not_finite, transformed
from ppl.plots.series_data import Panel, read_panels
from ppl.plots.series_times import Stretch
from ppl.stats.settings import interval_probability

_LEAST_HISTORY, _HISTORY_FOR_A_STEP = 200, 10
_MOST_POINTS, _MOST_TICKS = 400, 10
_BLOCK_VALUES = 2**22


@explain_keywords
def plot_series(
    data: Any,
    var_names: Any = None,
    *,
    forecast: Any = None,
    observed: Any = None,
    x: Any = None,
    dim: str | None = None,
    probs: float | Sequence[float] | None = None,
    paths: int = 0,
    last: int | None = None,
    group: str | None = None,
    filter_vars: str | None = None,
    coords: Coords = None,
    transform: Transform = None,
    colors: Any = "cycle",
    legend: bool = True,
    max_panels: int = 12,
    grid: tuple[int, int] | None = None,
    figsize: Size = None,
    textsize: float | None = None,
    ax: Any = None,
) -> Any:
    """Plot the median and central intervals of each series along its dates, with the data.

    `data` is a trace, a forecast, predictive draws or an array `(draws, times)`. A trace's fan goes
    on into `forecast`. `probs` are the probabilities of the bands, and `paths` adds so many draws.

    The data are the observations of the same name, or else the ones that the series follows.
    `observed` names others, gives their values, or with False hides them. `x` gives the times and
    `dim` their dimension. `last` is how many fitted times to show. `colors` are for the fit and the
    forecast.

    >>> pm.plot_series(trace, "level", forecast=pm.forecast(trace, 12))
    """
    if probs is None:
        probs = 0.5, 0.8, min(interval_probability(None), 1 - 1e-12)
    masses = sorted({between("probs", p, 0, 1) for p in np.ravel(probs)}, reverse=True)
    paths = whole_number("paths", paths)
    canvas.check_count("max_panels", max_panels)
    if last is not None:
        canvas.check_count("last", last)
    palette, notes = canvas.series_colors(colors, 2), Notes()
    found = read_panels(
        data, forecast, (var_names, filter_vars, coords, group), observed, x, dim, max_panels, notes
    )
    if grid is None:
        columns = 1 if len(found) <= 4 else 2
        grid = math.ceil(len(found) / columns), columns
    size = figsize or (9 + 3 * (grid[1] - 1), 0.9 + 2.5 * grid[0])
    axes, panels = canvas.panel_grid(len(found), ax, grid, size)
    for number, (panel, series) in enumerate(zip(panels, found, strict=True)):
        series = _recent(series, last, notes)
        entries: list[tuple[Any, str]] = []
        for stretch, color in zip((series.fitted, series.future), palette, strict=True):
            if stretch is not None:
                bands = _draw_fan(panel, series, stretch, transform, masses, paths, color, notes)
                entries = entries or bands
        if series.fitted is not None and series.future is not None:
            entries.append((canvas.line_sample(color=palette[1]), "forecast"))
        if series.observed is not None:
            entries.append((_draw_data(panel, series, transform), series.observed_name))
        _label_times(panel, series)
        panel.set_title(series.title, **as_written(series.title))
        if legend and not number:
            panel.set_ymargin(0.15)  # room for the legend
            top = {"loc": "upper left", "borderaxespad": 0.1}
            compact = {"columnspacing": 1, "handlelength": 1.3, "handletextpad": 0.4}
            canvas.add_legend(panel, entries, ncols=len(entries), frameon=False, **top, **compact)
    canvas.finish(panels, notes, textsize, own_figure=ax is None)
    return axes


def _recent(series: Panel, last: int | None, notes: Notes) -> Panel:
    """Without the early times, beside which a forecast would be a sliver."""
    past = [x for x in (series.fitted, series.observed) if x is not None]
    if not past or (last is None and series.future is None):
        return series
    times = np.unique(np.concatenate([x.times for x in past]))
    if last is None and series.future is not None:
        last = max(_LEAST_HISTORY, _HISTORY_FOR_A_STEP * len(series.future.times))
        if len(times) > last:
            notes.add(
                f"Showing the last {last:,} of {len(times):,} times; raise last for more.",
                logging.INFO,
            )
    start = times[-min(last or len(times), len(times))]

    def cut(stretch: Stretch | None) -> Stretch | None:
        if stretch is None or not (kept := stretch.times >= start).any():
            return None
        return Stretch(stretch.times[kept], stretch.values[:, kept])

    return series._replace(fitted=cut(series.fitted), observed=cut(series.observed))


def _quantiles(values: np.ndarray, levels: list[float], title: str, notes: Notes) -> np.ndarray:
    """Of each time's finite draws, a block of times at once so that no copy of all is made."""
    result, lost = np.full((len(levels), values.shape[1]), np.nan), 0
    width = max(1, _BLOCK_VALUES // len(values))
    for start in range(0, values.shape[1], width):
        block = np.ascontiguousarray(values[:, start : start + width].T)
        finite = np.isfinite(block)
        whole, part = finite.all(axis=1), result[:, start : start + width]
        part[:, whole] = np.quantile(np.sort(block[whole]), levels, axis=1)
        for i in np.flatnonzero(~whole & finite.any(axis=1)):
            part[:, i] = np.quantile(block[i, finite[i]], levels)
        lost += finite.size - np.count_nonzero(finite)
    note_not_finite(notes, title, lost, values.size)
    return result


def _draw_fan(
    ax: Axes,
    series: Panel,
    stretch: Stretch,
    transform: Transform,
    masses: list[float],
    paths: int,
    color: Any,
    notes: Notes,
) -> list[tuple[Any, str]]:
    times = stretch.times
    values = np.asarray(transformed(stretch.values, transform, series.title), float)
    levels = [0.5, *(0.5 + side * mass / 2 for mass in masses for side in (-1, 1))]
    median, *edges = _quantiles(values, levels, series.title, notes)
    entries: list[tuple[Any, str]] = []
    for i, mass in enumerate(masses):
        low, high, label = edges[2 * i], edges[2 * i + 1], f"{100 * mass:.4g}%"
        if len(times) > 1:
            ax.fill_between(times, low, high, color=color, alpha=0.2, linewidth=0, label=label)
        else:
            ax.vlines(times, low, high, color=color, alpha=0.2, linewidth=8, label=label)
        shade = 1 - 0.8 ** (i + 1)  # of the bands that overlap here
        entries.insert(0, (Patch(facecolor=color, alpha=shade), label))
    for row in np.linspace(0, len(values) - 1, min(paths, len(values))).astype(int):
        ax.plot(times, values[row], color=color, linewidth=0.6, alpha=0.6)
    width, marker = 1.6 if len(times) < 1000 else 0.8, "o" if len(times) == 1 else None
    (line,) = ax.plot(times, median, color=color, linewidth=width, marker=marker, label="median")
    return [(line, "median"), *entries]


def _draw_data(ax: Axes, series: Panel, transform: Transform) -> Any:
    """Points over a fan. With no fan under them, a line that leads into the forecast."""
    assert series.observed is not None
    times, values = series.observed
    values = transformed(values, transform, series.title)[0].astype(float)
    is_alone = series.fitted is None and series.future is not None
    style: dict[str, Any] = {"linestyle": "none", "markersize": 4}
    if len(times) > _MOST_POINTS:
        style |= {"markersize": 1.5, "alpha": 0.6}
    if is_alone and len(np.unique(times)) == len(times):
        style = {"linewidth": 0.8, "markersize": 2.5}
    return ax.plot(times, values, marker=".", color=canvas.foreground(), label="data", **style)[0]


def _label_times(ax: Axes, series: Panel) -> None:
    stretches = [x for x in (series.observed, series.fitted, series.future) if x is not None]
    times = np.concatenate([x.times for x in stretches])
    ax.margins(x=0.01)
    if times.dtype.kind == "M":
        locator = AutoDateLocator()
        ax.xaxis.set_major_locator(locator)
        ax.xaxis.set_major_formatter(ConciseDateFormatter(locator))
        return
    if series.ticks is not None:
        places = np.unique(times).astype(int)
        places = places[:: math.ceil(len(places) / _MOST_TICKS)]
        labels = [series.ticks[i] for i in places]
        ax.set_xticks(places, labels, **as_written(*labels))
    elif not (times % 1).any():
        ax.xaxis.set_major_locator(MaxNLocator("auto", integer=True, steps=[1, 2, 5, 10]))
    if series.dim is not None:
        ax.set_xlabel(series.dim, **as_written(series.dim))
