"""Distributions of plain arrays, and of several models side by side."""

from __future__ import annotations

from typing import Any

import numpy as np
from matplotlib.axes import Axes

from ppl.common.choices import one_of
from ppl.common.old_keywords import old_keywords
from ppl.plots import canvas, estimates, marginals
from ppl.plots.canvas import Keywords, Notes, Options, Size, as_written, scatter_subset
from ppl.plots.keywords import explain_keywords
from ppl.plots.selection import (
    Coords,
    Transform,
    align_elements,
    as_floats,
    finite_draws,
    named_datasets,
)
from ppl.stats import hdi, interval_probability
from ppl.trace.pairing import paired_with

_MOST_RUG_MARKS = 2000


@old_keywords
@explain_keywords
def plot_kde(
    values: Any,
    values2: Any = None,
    cumulative: bool = False,
    rug: bool = False,
    label: str | None = None,
    *,
    bw: Any = "default",
    quantiles: Any = None,
    rotated: bool = False,
    contour: bool = True,
    hdi_probs: Any = None,
    fill_last: bool = False,
    legend: bool = True,
    plot_kwargs: Options = None,
    fill_kwargs: Options = None,
    rug_kwargs: Options = None,
    contour_kwargs: Options = None,
    contourf_kwargs: Options = None,
    pcolormesh_kwargs: Options = None,
    figsize: Size = None,
    textsize: float | None = None,
    ax: Any = None,
    **kwargs: Any,
) -> Axes:
    """Add the density of `values`, or their joint density with `values2`, to the current axes.

    `bw` is the kernel's standard deviation, "scott" or "silverman". `quantiles` splits the area
    under the curve. In two dimensions, contours enclose `hdi_probs` of the mass, `fill_last`
    colours the rest too, and `contour=False` draws an image. Other keywords style the line.

    `contour_kwargs`, `contourf_kwargs` and `pcolormesh_kwargs` go to those functions of matplotlib.

    >>> pm.plot_kde(trace["mu"], rug=True, label="posterior")
    """
    notes = Notes()
    of_line: Keywords = {"cumulative": cumulative, "rug": rug, "label": label, "rotated": rotated}
    of_line |= {"quantiles": quantiles is not None, "bw": bw != "default", **kwargs}
    of_line |= {"plot_kwargs": plot_kwargs, "fill_kwargs": fill_kwargs, "rug_kwargs": rug_kwargs}
    of_surface: Keywords = {
        "hdi_probs": hdi_probs,
        "contour_kwargs": contour_kwargs,
        "contourf_kwargs": contourf_kwargs,
        "pcolormesh_kwargs": pcolormesh_kwargs,
    }
    if values2 is not None:
        _warn_unused([name for name, value in of_line.items() if value], "with values2")
        x, y = _finite_pairs(values, values2, notes)
        ax = canvas.current_axes(ax, figsize)
        marginals.draw_contours(ax, x, y, contour=contour, fill_last=fill_last, **of_surface)
    else:
        unused = [name for name, value in of_surface.items() if value is not None]
        _warn_unused(unused, "without values2")
        x = _finite_values(values, notes)
        ax = canvas.current_axes(ax, figsize)
        style = canvas.line_style({**kwargs, **(plot_kwargs or {})}, label=label)
        style |= {"rotated": rotated, "fill": fill_kwargs if quantiles is None else None}
        if cumulative:
            style.setdefault("drawstyle", "steps-post")
            line = marginals.draw_line(ax, *estimates.ecdf(x), **style)
        else:
            line = marginals.draw_curve(ax, x, bw=bw, **style)
            marginals.note_far_tails(x, "values", notes)
        if quantiles is not None and x.min() < x.max():
            _shade_between(ax, line, np.quantile(x, quantiles), rotated, fill_kwargs)
        if rug:
            _add_rug(ax, x, rotated, notes, canvas.line_style(rug_kwargs, color=line.get_color()))
        if label and legend:
            _refresh_legend(ax)
    canvas.finish(ax, notes, textsize, own_figure=False)
    return ax


@old_keywords
@explain_keywords
def plot_dist(
    values: Any,
    values2: Any = None,
    color: Any = None,
    kind: str = "auto",
    cumulative: bool = False,
    label: str | None = None,
    rotated: bool = False,
    rug: bool = False,
    *,
    hist_kwargs: Options = None,
    rug_kwargs: Options = None,
    figsize: Size = None,
    textsize: float | None = None,
    ax: Any = None,
    **kwargs: Any,
) -> Axes:
    """Add a histogram of whole numbers, or else a density, to the current axes.

    `kind` is "auto", "hist" or "kde". `hist_kwargs` (such as `bins`) go to the histogram, and
    other keywords to `plot_kde`.

    It is that of `values`, or jointly of `values` and `values2`, in the colour `color`.

    >>> pm.plot_dist(trace["switchpoint"], color="C1")
    """
    one_of("kind", kind, ("auto", "kde", "hist"))
    notes = Notes()
    if kind == "hist" and values2 is not None:
        raise ValueError("kind='hist' takes one set of values; use kind='kde' with values2.")
    if kind == "auto":
        discrete = values2 is None and estimates.is_discrete(as_floats(values, "values"))
        kind = "hist" if discrete else "kde"
    style = {} if color is None else {"color": color}
    if kind == "kde":
        _warn_unused(["hist_kwargs"] if hist_kwargs else [], "on a density")
        kwargs |= {"rug_kwargs": rug_kwargs, "figsize": figsize, "textsize": textsize, **style}
        return plot_kde(values, values2, cumulative, rug, label, rotated=rotated, ax=ax, **kwargs)

    _warn_unused(list(kwargs), "on a histogram")
    x = _finite_values(values, notes)
    ax = canvas.current_axes(ax, figsize)
    bars = {"label": label, "cumulative": cumulative, **style, **(hist_kwargs or {})}
    marginals.draw_bars(ax, x, rotated=rotated, **bars)
    if np.ndim(bars.get("bins", 0)) == 0:
        marginals.note_far_tails(x, "values", notes)
    if rug:
        _add_rug(ax, x, rotated, notes, canvas.line_style(rug_kwargs, color=canvas.foreground()))
    if label:
        _refresh_legend(ax)
    canvas.finish(ax, notes, textsize, own_figure=False)
    return ax


@old_keywords
@explain_keywords
def plot_density(
    data: Any,
    group: str = "posterior",
    data_labels: Any = None,
    var_names: Any = None,
    *,
    filter_vars: str | None = None,
    coords: Coords = None,
    transform: Transform = None,
    hdi_prob: float | None = None,
    point_estimate: str | None = "auto",
    colors: Any = "cycle",
    outline: bool = True,
    hdi_markers: str = "",
    shade: float = 0.0,
    bw: Any = "default",
    max_panels: int = 24,
    grid: tuple[int, int] | None = None,
    figsize: Size = None,
    textsize: float | None = None,
    ax: Any = None,
) -> Any:
    """Overlay the densities of one or several models, each cut to its highest-density interval.

    `hdi_prob=1` shows them whole. `shade` is the opacity of the area under each. Returns a 2-D
    array of axes.

    `data` may be a list of fits, named by `data_labels`. `outline` draws the curves, and
    `hdi_markers` is a matplotlib marker for the ends of the intervals.

    >>> pm.plot_density([pooled, hierarchical], data_labels=["pooled", "hierarchical"])
    """
    probability = 1.0 if hdi_prob == 1 else interval_probability(hdi_prob)
    estimate = marginals.point_estimate_name(point_estimate)
    names, datasets = zip(*named_datasets(data, data_labels, "data_labels"), strict=True)
    palette = canvas.series_colors(colors, len(names))
    notes, limit = Notes(), ("max_panels", max_panels)
    rows = align_elements(datasets, var_names, filter_vars, coords, limit, notes, transform, group)
    axes, panels = canvas.panel_grid(len(rows), ax, grid, figsize)
    for panel, (label, elements) in zip(panels, rows.items(), strict=True):
        for index, element in elements.items():
            values = finite_draws(element.values, label, notes)
            if not values.size:
                continue
            ends = hdi(values, probability) if probability < 1 else (values.min(), values.max())
            style = {"color": palette[index], "linestyle": "-" if outline else "none"}
            if ends[0] == ends[1] and not estimates.is_discrete(values):
                panel.axvline(ends[0], **style)
            else:
                x, density = estimates.outline_between(values, ends[0], ends[1], bw)
                fill = {"alpha": shade} if shade else None
                marginals.draw_line(panel, x, density, fill=fill, **style)
                marginals.note_far_tails(values, label, notes)
            on_axis = {"color": palette[index], "edge": 0, "clip_on": False, "markersize": 7}
            if hdi_markers:
                canvas.add_rug(panel, ends, marker=hdi_markers, **on_axis)
            if estimate:
                point = marginals.point_value(values, estimate, bw)
                canvas.add_rug(panel, point, marker="o", **on_axis)
        panel.set_title(label, **as_written(label))
        panel.set_yticks([])
    samples = [canvas.line_sample(color=color) for color in palette]
    canvas.add_legend(panels[0], [pair for pair in zip(samples, names, strict=True) if pair[1]])
    canvas.finish(panels, notes, textsize, own_figure=ax is None)
    return np.atleast_2d(axes) if ax is None else ax


def _finite_values(values: Any, notes: Notes) -> np.ndarray:
    finite = finite_draws(as_floats(values, "values"), "values", notes)
    if not finite.size:
        raise ValueError("Nothing to plot: values holds no finite number.")
    return finite


def _finite_pairs(values: Any, values2: Any, notes: Notes) -> tuple[np.ndarray, np.ndarray]:
    x, y = (
        as_floats(values, "values").ravel(),
        paired_with(values, "values2", values2).astype(float).ravel(),
    )
    if x.size != y.size:
        raise ValueError(f"values has {x.size} numbers but values2 has {y.size}.")
    x_kept = _finite_values(np.where(np.isfinite(y), x, np.nan), notes)
    y_kept = y[np.isfinite(x) & np.isfinite(y)]
    marginals.note_far_tails(x_kept, "values", notes)
    marginals.note_far_tails(y_kept, "values2", notes)
    return x_kept, y_kept


def _shade_between(ax: Axes, line: Any, cuts: Any, rotated: bool, options: Options) -> None:
    grid, height = line.get_data()[:: -1 if rotated else 1]
    bounds = np.r_[grid[0], np.clip(np.sort(cuts, axis=None), grid[0], grid[-1]), grid[-1]]
    for index in range(bounds.size - 1):
        x = np.linspace(bounds[index], bounds[index + 1], 200)
        style = {"color": line.get_color(), "alpha": (0.25, 0.5)[index % 2], "linewidth": 0}
        fill = ax.fill_betweenx if rotated else ax.fill_between
        fill(x, np.interp(x, grid, height), **{**style, **(options or {})})


def _add_rug(ax: Axes, x: np.ndarray, rotated: bool, notes: Notes, style: dict[str, Any]) -> None:
    shown = x[scatter_subset(x[None], _MOST_RUG_MARKS, notes, "values in the rug")]
    canvas.add_rug(ax, shown, rotated=rotated, **{"alpha": 0.4, **style})


def _refresh_legend(ax: Axes) -> None:
    """The legend of all that has a label, also from earlier calls and with a leading `_`."""
    bars = [container[0] for container in ax.containers if len(container)]
    artists = dict.fromkeys([*ax.lines, *ax.collections, *ax.patches, *bars])
    automatic = ("_child", "_nolegend_", "_container")
    labelled = [
        (artist, label)
        for artist in artists
        if (label := str(artist.get_label() or "")) and not label.startswith(automatic)
    ]
    canvas.add_legend(ax, labelled, loc=None, fontsize=None)


def _warn_unused(keywords: list[str], where: str) -> None:
    if keywords:
        canvas.logger.warning("No effect %s: %s.", where, ", ".join(keywords))


densityplot = plot_density
kdeplot = plot_kde
