"""The forest plot: intervals of many parameters, chains and models on one axis."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from matplotlib.axes import Axes

from ppl import stats
from ppl.common.choices import one_of
from ppl.common.old_keywords import old_keywords
from ppl.plots import canvas, estimates, marginals
from ppl.plots.canvas import Notes, Size, as_written
from ppl.plots.keywords import explain_keywords
from ppl.plots.posterior import by_element
from ppl.plots.selection import (
    Coords,
    Element,
    Transform,
    align_elements,
    finite_draws,
    named_datasets,
)
from ppl.trace import Draws


class _Interval(NamedTuple):
    """One interval: of a chain, or of all the chains of a model."""

    y: float
    color: Any
    values: np.ndarray


@old_keywords
@explain_keywords
def plot_forest(
    data: Any,
    kind: str = "forestplot",
    model_names: Any = None,
    var_names: Any = None,
    *,
    filter_vars: str | None = None,
    coords: Coords = None,
    transform: Transform = None,
    combined: bool = False,
    hdi_prob: float | None = None,
    quartiles: bool = True,
    rope: Any = None,
    ess: bool = False,
    r_hat: bool = False,
    colors: Any = "cycle",
    linewidth: float = 1.2,
    markersize: float = 4.5,
    legend: bool = True,
    ridgeplot_alpha: float = 0.6,
    ridgeplot_overlap: float = 1.5,
    ridgeplot_truncate: bool = True,
    max_rows: int = 100,
    figsize: Size = None,
    textsize: float | None = None,
    ax: Any = None,
) -> np.ndarray:
    """Plot each parameter's highest-density interval (thin), quartiles (thick) and median.

    There is a line for each chain unless `combined`. `data` may be a list of fits, named by
    `model_names`. `kind="ridgeplot"` draws densities, cut to the interval if
    `ridgeplot_truncate`. `ess` and `r_hat` each add a panel. Returns a 1-D array of axes.

    `quartiles=False` leaves out the thick lines, and `rope=(low, high)` shades a region.
    `linewidth` and `markersize` are in points. `ridgeplot_alpha` is the opacity of the ridges, and
    `ridgeplot_overlap` their height over the distance between them.

    >>> pm.plot_forest([centred, noncentred], var_names=["theta"], combined=True, r_hat=True)
    """
    if var_names is None and isinstance(kind, list | tuple):
        # Before ArviZ, the names came second.
        kind, var_names = "forestplot", kind
    one_of("kind", kind, ("forestplot", "ridgeplot"))
    probability = stats.interval_probability(hdi_prob)
    names, datasets = zip(*named_datasets(data, model_names, "model_names"), strict=True)
    palette = canvas.series_colors(colors, len(names))
    notes, limit = Notes(), ("max_rows", max_rows)
    rows = align_elements(datasets, var_names, filter_vars, coords, limit, notes, transform)
    regions = by_element(rope, "rope", (2,), [next(iter(row.values())) for row in rows.values()])
    intervals, centres, most_in_a_row = _lay_out(rows, palette, combined, notes)

    columns = 1 + bool(ess) + bool(r_hat)
    if ax is None:
        row_inches = max(0.24, 0.08 * most_in_a_row + 0.08) * (1.5 if kind == "ridgeplot" else 1)
        figsize = figsize or (5 + 2 * columns, min(1.4 + row_inches * len(rows), 60))
        ratios = [3] + [1] * (columns - 1)
        axes = canvas.subplots(1, columns, figsize, width_ratios=ratios)[0]
    else:
        axes = canvas.given_axes(ax, columns)
    main, top = axes[0], -0.6
    if kind == "forestplot":
        _draw_intervals(main, intervals, probability, quartiles, linewidth, markersize)
    else:
        height = ridgeplot_overlap / most_in_a_row
        cut_to = probability if ridgeplot_truncate else None
        _draw_ridges(main, intervals, cut_to, height, ridgeplot_alpha, linewidth)
        top -= height
        for _, _, element in () if ridgeplot_truncate else centres:
            if (values := element.values[np.isfinite(element.values)]).size:
                marginals.note_far_tails(values, element.label, notes)
    if kind == "forestplot" or ridgeplot_truncate:
        title = f"{100 * probability:g}% HDI"
        main.set_title(title, **as_written(title))
    for row, region in enumerate(regions):
        if region is not None:
            main.fill_betweenx([row - 0.5, row + 0.5], *region, color="C2", alpha=0.25, linewidth=0)

    diagnostics = [("ess", stats.ess, 0)] * bool(ess) + [("r_hat", stats.rhat, 1)] * bool(r_hat)
    for panel, (title, statistic, base) in zip(axes[1:], diagnostics, strict=True):
        values = [float(statistic({"x": Draws("x", each.values)})["x"]) for _, _, each in centres]
        y, point_colors, _ = zip(*centres, strict=True)
        panel.scatter(values, y, s=markersize**2, color=point_colors, zorder=3)
        panel.axvline(base, color="0.5", linewidth=0.8)
        panel.set(title=title, yticks=[])
    for panel in axes:
        panel.set_ylim(len(rows) - 0.4, top)
        panel.grid(False, axis="y")
        for row in range(1, len(rows), 2) if kind == "forestplot" else ():
            panel.axhspan(row - 0.5, row + 0.5, color="0.5", alpha=0.1, linewidth=0, zorder=0)
    main.set_yticks(range(len(rows)), list(rows), **as_written(*rows))
    main.tick_params(axis="y", length=0)
    if legend:
        samples = [canvas.line_sample(color=color, linewidth=3) for color in palette]
        entries = [pair for pair in zip(samples, names, strict=True) if pair[1]]
        outside = {"loc": "upper left", "bbox_to_anchor": (1, 1)} if ax is None else {"loc": "best"}
        canvas.add_legend(axes[-1] if ax is None else main, entries, **outside)
    canvas.finish(axes, notes, textsize, own_figure=ax is None)
    return axes


def _lay_out(
    rows: dict[str, dict[int, Element]], palette: Sequence[Any], combined: bool, notes: Notes
) -> tuple[list[_Interval], list[tuple[float, Any, Element]], int]:
    """The layout: each interval's place, each element's mean place, and the most in one row."""
    intervals, centres, most = [], [], 1
    for row, (label, elements) in enumerate(rows.items()):
        count = sum(1 if combined else len(element.values) for element in elements.values())
        places = iter(row + 0.8 * ((np.arange(count) + 0.5) / count - 0.5))
        most = max(most, count)
        for model, element in elements.items():
            pooled = finite_draws(element.values, label, notes)
            chains = [pooled] if combined else element.values
            own = [_Interval(next(places), palette[model], c[np.isfinite(c)]) for c in chains]
            intervals += [x for x in own if x.values.size]
            centres.append((float(np.mean([x.y for x in own])), palette[model], element))
    return intervals, centres, most


def _draw_intervals(
    ax: Axes,
    intervals: Sequence[_Interval],
    probability: float,
    quartiles: bool,
    linewidth: float,
    markersize: float,
) -> None:
    if not intervals:
        canvas.say_empty(ax)
        return
    y, colors, draws = zip(*intervals, strict=True)
    low, high = np.transpose([stats.hdi(values, probability) for values in draws])
    first, median, third = np.transpose([np.quantile(v, [0.25, 0.5, 0.75]) for v in draws])
    ax.hlines(y, low, high, colors=colors, linewidth=linewidth)
    if quartiles:
        ax.hlines(y, first, third, colors=colors, linewidth=2.5 * linewidth)
    hollow = {"facecolors": [ax.get_facecolor()], "edgecolors": colors, "linewidths": linewidth}
    ax.scatter(median, y, s=markersize**2, zorder=3, **hollow)


def _draw_ridges(
    ax: Axes,
    intervals: Sequence[_Interval],
    probability: float | None,
    height: float,
    alpha: float,
    linewidth: float,
) -> None:
    for y, color, values in intervals:
        ends = (
            (values.min(), values.max()) if probability is None else stats.hdi(values, probability)
        )
        x, density = estimates.outline_between(values, *ends)
        # The y axis points down.
        ridge = y - height * density / density.max()
        ax.fill_between(x, y, ridge, color=color, alpha=alpha, linewidth=0, zorder=2)
        ax.plot(x, ridge, color=color, linewidth=linewidth, zorder=2)


forestplot = plot_forest
