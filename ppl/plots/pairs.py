"""Plots of parameters against each other: pairs, one joint distribution, parallel coordinates."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection

from ppl.common.choices import one_of
from ppl.common.old_keywords import old_keywords
from ppl.plots import canvas, estimates
from ppl.plots import marginals as drawing
from ppl.plots.canvas import Notes, Options, Size, as_written, scatter_subset
from ppl.plots.distributions import plot_dist
from ppl.plots.keywords import explain_keywords
from ppl.plots.posterior import by_element
from ppl.plots.selection import (
    Coords,
    Element,
    Transform,
    choose,
    divergent_draws,
    finite_draws,
    fit_elements,
)

_MOST_POINTS = 5000
_MOST_LINES = 1000


@old_keywords
@explain_keywords
def plot_pair(
    data: Any,
    group: str = "posterior",
    var_names: Any = None,
    *,
    filter_vars: str | None = None,
    coords: Coords = None,
    transform: Transform = None,
    kind: str | Sequence[str] = "scatter",
    marginals: bool = False,
    divergences: bool = False,
    point_estimate: str | None = None,
    reference_values: Mapping[str, Any] | None = None,
    gridsize: Any = "auto",
    contour: bool = True,
    fill_last: bool = False,
    scatter_kwargs: Options = None,
    kde_kwargs: Options = None,
    hexbin_kwargs: Options = None,
    divergences_kwargs: Options = None,
    marginal_kwargs: Options = None,
    max_variables: int = 8,
    figsize: Size = None,
    textsize: float | None = None,
    ax: Any = None,
) -> Any:
    """Plot every pair of parameters.

    `kind` is "scatter", "kde", "hexbin" or a list of them; `kde_kwargs` are those of a
    two-dimensional `plot_kde`. `reference_values` marks a point, given by name.
    For k parameters it returns (k - 1, k - 1) axes, which for two is a single Axes, or (k, k)
    with `marginals` on the diagonal.

    `divergences` marks the divergent draws. `gridsize` is the number of hexagons across. `contour`
    and `fill_last` are as in `plot_kde`. `scatter_kwargs`, `hexbin_kwargs`, `divergences_kwargs`
    and `marginal_kwargs` style those parts.

    >>> pm.plot_pair(trace, var_names=["mu", "tau"], divergences=True)
    """
    if var_names is None and isinstance(group, list | tuple):
        # Before ArviZ, the names came second.
        group, var_names = "posterior", group
    kinds = [kind] if isinstance(kind, str) else list(kind)
    for each in kinds:
        one_of("kind", each, ("scatter", "kde", "hexbin"))
    estimate = drawing.point_estimate_name(point_estimate)
    notes = Notes()
    variables = choose(data, var_names, filter_vars, coords, group)
    elements = fit_elements(variables, ("max_variables", max_variables), notes, transform)
    columns = _columns(elements, "plot_pair")
    finite = [finite_draws(element.values, element.label, notes) for element in elements]
    references = by_element(reference_values, "reference_values", (), elements)
    points = [drawing.point_value(v, estimate) if estimate and v.size else None for v in finite]
    divergent = _divergent_columns(data, coords, columns, notes) if divergences else columns[:, :0]
    shown = scatter_subset(columns, _MOST_POINTS, notes) if "scatter" in kinds else np.arange(0)
    for element, values in zip(elements, finite, strict=True):
        if values.size and (marginals or "kde" in kinds):
            drawing.note_far_tails(values, element.label, notes)

    # Without the diagonal, the first row and the last column would be empty.
    skipped = 0 if marginals else 1
    side = len(elements) - skipped
    beside = marginals and side == 2
    grid = _triangle(side, marginals, ax, figsize)
    dots = {"marker": ".", "linestyle": "none", "markeredgewidth": 0, "markersize": 5}
    dots |= {"color": "C0", "alpha": float(np.clip(25 / np.sqrt(shown.size + 1), 0.3, 0.9))}
    flags = dots | {"color": "C1", "alpha": 1, "markersize": 8, "label": "divergence", "zorder": 3}
    for row, column in zip(*np.tril_indices(side), strict=True):
        panel, i, j = grid[row, column], column, row + skipped
        if i == j:
            _draw_marginal(panel, finite[i], beside and i == 1, marginal_kwargs)
        else:
            x, y = columns[[i, j]][:, np.isfinite(columns[[i, j]]).all(axis=0)]
            if "hexbin" in kinds and x.size:
                across = int(np.clip(x.size**0.38, 8, 60)) if gridsize == "auto" else gridsize
                cells = {"gridsize": across, "mincnt": 1, "linewidths": 0.2}
                panel.hexbin(x, y, **{**cells, **(hexbin_kwargs or {})})
            if "scatter" in kinds:
                style = canvas.line_style(scatter_kwargs, zorder=0.9, rasterized=True, **dots)
                panel.plot(columns[i, shown], columns[j, shown], **style)
            if "kde" in kinds and x.size:
                surface = {"contour": contour, "fill_last": fill_last, **(kde_kwargs or {})}
                drawing.draw_contours(panel, x, y, **surface)
            if divergent.size:
                style = canvas.line_style(divergences_kwargs, **flags)
                panel.plot(divergent[i], divergent[j], **style)
            _mark(panel, points[i], points[j], marker="s", color=canvas.foreground())
            _mark(panel, references[i], references[j], marker="X", color="C3")
        if row == side - 1 and not (beside and i == j):
            panel.set_xlabel(elements[i].label, **as_written(elements[i].label))
        if column == 0 and i != j:
            panel.set_ylabel(elements[j].label, **as_written(elements[j].label))
    canvas.finish(grid[np.tril_indices(side)], notes, textsize, own_figure=ax is None)
    if ax is not None:
        return ax
    return grid[0, 0] if side == 1 else grid


@old_keywords
@explain_keywords
def plot_joint(
    data: Any,
    group: str = "posterior",
    var_names: Any = None,
    *,
    kind: str = "scatter",
    joint_kwargs: Options = None,
    ax: Any = None,
    **kwargs: Any,
) -> np.ndarray:
    """Plot the joint distribution of two parameters, with their marginals above and beside it.

    It takes the keywords of `plot_pair`; `joint_kwargs` style the chosen `kind`. Returns the
    joint, top and right axes, which `ax` may supply in that order.

    >>> pm.plot_joint(trace, var_names=["alpha", "beta"], kind="kde")
    """
    one_of("kind", kind, ("scatter", "kde", "hexbin"))
    variables = choose(data, var_names, kwargs.get("filter_vars"), kwargs.get("coords"), group)
    if (count := sum(variable.size for variable in variables)) != 2:
        raise ValueError(
            f"plot_joint needs two parameters but got {count}; choose with var_names or coords."
        )
    if ax is not None:
        joint, top, right = canvas.given_axes(ax, 3)
        ax = np.array([[top, joint], [joint, right]])
    kwargs.setdefault(f"{kind}_kwargs", joint_kwargs)
    grid = plot_pair(data, group, var_names, kind=kind, marginals=True, ax=ax, **kwargs)
    return grid[[1, 0, 1], [0, 0, 1]]


@old_keywords
@explain_keywords
def plot_parallel(
    data: Any,
    var_names: Any = None,
    *,
    filter_vars: str | None = None,
    coords: Coords = None,
    norm_method: str | None = None,
    colornd: Any = None,
    colord: Any = "C1",
    shadend: float = 0.05,
    legend: bool = True,
    max_variables: int = 40,
    figsize: Size = None,
    textsize: float | None = None,
    ax: Any = None,
) -> Axes:
    """Plot each draw as a line across the parameters, to show where divergent ones gather.

    `norm_method` puts the parameters on one scale: "normal", "minmax" or "rank". Divergent
    draws have the colour `colord`; the others have `colornd` and the opacity `shadend`.

    >>> pm.plot_parallel(trace, var_names=["tau", "theta"], norm_method="normal")
    """
    one_of("norm_method", norm_method, (None, "normal", "minmax", "rank"))
    notes = Notes()
    variables = choose(data, var_names, filter_vars, coords)
    elements = fit_elements(variables, ("max_variables", max_variables), notes)
    columns = _columns(elements, "plot_parallel")
    for column, element in zip(columns, elements, strict=True):
        if (finite := finite_draws(column, element.label, notes)).size and norm_method:
            column[np.isfinite(column)] = _normalised(finite, norm_method)
    mask = divergent_draws(data, coords)
    diverging = np.zeros(columns.shape[1], bool) if mask is None else mask.ravel()

    figsize = figsize or (max(7, 0.3 * len(elements)), 4.5)
    panel = canvas.panel_grid(1, ax, None, figsize)[1][0]
    places, entries = np.arange(len(elements)), []
    for label, chosen, color, alpha in [
        ("draws", columns[:, ~diverging], colornd or canvas.foreground(), shadend),
        ("divergent draws", columns[:, diverging], colord, 0.6),
    ]:
        if chosen.size:
            heights = chosen[:, scatter_subset(chosen, _MOST_LINES, notes, label)].T
            lines: Any = np.stack(np.broadcast_arrays(places, heights), axis=-1)
            panel.add_collection(LineCollection(lines, color=color, alpha=alpha, linewidth=0.8))
            entries.append((canvas.line_sample(color=color), label))
    panel.autoscale_view()
    labels = [element.label for element in elements]
    crowded = len(labels) * max(map(len, labels)) > 60
    slant = {"rotation": 45, "ha": "right", "rotation_mode": "anchor"} if crowded else {}
    panel.set_xticks(places, labels, **slant, **as_written(*labels))
    if legend and diverging.any():
        canvas.add_legend(panel, entries)
    canvas.finish(panel, notes, textsize, own_figure=ax is None)
    return panel


def _columns(elements: Sequence[Element], plot: str) -> np.ndarray:
    if len(elements) < 2:
        raise ValueError(f"{plot} needs at least two parameters but got only {elements[0].label}.")
    if len({element.values.size for element in elements}) > 1:
        counts = {element.label: element.values.size for element in elements}
        raise ValueError(f"{plot} needs equally many draws of each parameter but got {counts}.")
    return np.stack([element.values.ravel() for element in elements])


def _divergent_columns(data: Any, coords: Coords, columns: np.ndarray, notes: Notes) -> np.ndarray:
    mask = divergent_draws(data, coords, notes)
    if mask is None:
        return columns[:, :0]
    if mask.size != columns.shape[1]:
        raise ValueError("Divergences can be marked only on the posterior draws.")
    divergent = columns[:, mask.ravel()]
    return divergent[:, scatter_subset(divergent, _MOST_POINTS, notes, "divergences")]


def _triangle(side: int, marginals: bool, ax: Any, figsize: Size) -> np.ndarray:
    """A square of axes whose lower triangle shares x by column and y by row."""
    if ax is not None:
        if np.ndim(ax) == 2 and min(np.shape(ax)) >= side:
            ax = np.asarray(ax)[:side, :side]
        return canvas.given_axes(ax, side * side).reshape(side, side)
    inches, beside = max(5.5, 1.8 * side), marginals and side == 2
    ratios = {"width_ratios": [4, 1], "height_ratios": [1, 4]} if beside else {}
    grid = canvas.subplots(side, side, figsize or (inches + 0.5, inches), **ratios)
    for (row, column), panel in np.ndenumerate(grid):
        if column > row:
            panel.set_axis_off()
            panel.set_in_layout(False)
            continue
        if row < side - 1:
            panel.sharex(grid[-1, column])
        if column > 0 and (column < row or beside or not marginals):
            panel.sharey(grid[row, 0])
        panel.tick_params(labelbottom=row == side - 1, labelleft=column == 0)
    return grid


def _draw_marginal(ax: Axes, values: np.ndarray, rotated: bool, options: Options) -> None:
    style = {"color": "C0", **(options or {})}
    if not values.size:
        canvas.say_empty(ax)
    elif any(key == "kind" or key.endswith("_kwargs") for key in style):
        plot_dist(values, rotated=rotated, ax=ax, **style)
    elif estimates.is_discrete(values):
        drawing.draw_bars(ax, values, rotated=rotated, **style)
    else:
        drawing.draw_curve(ax, values, rotated=rotated, fill={"alpha": 0.15}, **style)
    (ax.set_xticks if rotated else ax.set_yticks)([])


def _mark(ax: Axes, x: Any, y: Any, **style: Any) -> None:
    if x is not None and y is not None:
        ax.plot([x], [y], markersize=6, markeredgecolor=ax.get_facecolor(), zorder=4, **style)


def _normalised(values: np.ndarray, method: str) -> np.ndarray:
    if method == "rank":
        _, inverse, counts = np.unique(values, return_inverse=True, return_counts=True)
        return (np.cumsum(counts) - (counts - 1) / 2)[inverse]
    if values.min() == values.max():
        return np.zeros_like(values)
    if method == "normal":
        return (values - values.mean()) / values.std()
    return (values - values.min()) / np.ptp(values)


pairplot = plot_pair
