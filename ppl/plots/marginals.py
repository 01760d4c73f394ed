"""Drawing the distribution of one or two scalars on given axes."""

from __future__ import annotations

from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator

from ppl.common.choices import one_of
from ppl.plots import estimates
from ppl.plots.canvas import Notes, Options, foreground, line_style

_CONTOUR_PROBABILITIES = (0.1, 0.3, 0.5, 0.7, 0.85, 0.94)


def draw_curve(
    ax: Axes,
    values: np.ndarray,
    *,
    bw: Any = "default",
    support: tuple[float, float] | None = None,
    rotated: bool = False,
    fill: Options = None,
    **style: Any,
) -> Any:
    """The density of finite draws as a line; a constant is a line across the axes."""
    if values.min() == values.max():
        return (ax.axhline if rotated else ax.axvline)(values[0], **style)
    return draw_line(ax, *estimates.kde(values, bw, support), rotated=rotated, fill=fill, **style)


def draw_line(
    ax: Axes, x: Any, height: Any, *, rotated: bool = False, fill: Options = None, **style: Any
) -> Any:
    """A line of heights that rise from zero."""
    (line,) = ax.plot(*((height, x) if rotated else (x, height)), **style)
    # The axis starts at zero, yet still grows when more is drawn on it.
    ax.update_datalim([(0, x[0]) if rotated else (x[0], 0)])
    (line.sticky_edges.x if rotated else line.sticky_edges.y).append(0)
    if fill:
        shade = {"color": line.get_color(), "alpha": 0.25, "linewidth": 0, **fill}
        (ax.fill_betweenx if rotated else ax.fill_between)(x, height, **shade)
    return line


def draw_outline(ax: Axes, values: np.ndarray, edges: np.ndarray | None, **style: Any) -> Any:
    """A distribution as a line that others can overlay: in steps if it has bin `edges`."""
    if edges is None:
        return draw_curve(ax, values, **style)
    return draw_line(ax, *estimates.steps(values, edges), **style)


def draw_bars(
    ax: Axes, values: np.ndarray, bins: Any = None, *, rotated: bool = False, **style: Any
) -> np.ndarray:
    """A histogram of unit area. Returns the bin edges."""
    discrete = estimates.is_discrete(values)
    edges, heights = estimates.histogram(values, estimates.bin_edges(values, discrete, bins))
    orientation = "horizontal" if rotated else "vertical"
    style = {"rwidth": 0.9, "orientation": orientation, **style}
    if style.get("cumulative"):
        heights = heights * np.diff(edges)
    ax.hist(edges[:-1], edges.tolist(), weights=heights, **style)
    if discrete:
        whole_ticks(ax.yaxis if rotated else ax.xaxis)
    return edges


def whole_ticks(axis: Any) -> None:
    axis.set_major_locator(MaxNLocator("auto", integer=True, min_n_ticks=1, steps=[1, 2, 5, 10]))


def note_far_tails(values: np.ndarray, label: str, notes: Notes) -> None:
    low, high = estimates.bulk_range(values)
    if beyond := np.count_nonzero((values < low) | (values > high)):
        notes.add(
            f"{label}: the density leaves out {beyond:,} far values; "
            f"all lie between {values.min():.3g} and {values.max():.3g}."
        )


def point_value(values: np.ndarray, estimate: str, bw: Any = "default") -> float:
    if estimate != "mode":
        return float(np.mean(values) if estimate == "mean" else np.median(values))
    if estimates.is_discrete(values) or values.min() == values.max():
        distinct, counts = np.unique(values, return_counts=True)
        return float(distinct[counts.argmax()])
    x, density = estimates.kde(values, bw)
    return float(x[density.argmax()])


def point_estimate_name(point_estimate: str | None) -> str | None:
    one_of("point_estimate", point_estimate, ("auto", "mean", "median", "mode", None))
    return "mean" if point_estimate == "auto" else point_estimate


def draw_contours(
    ax: Axes,
    x: np.ndarray,
    y: np.ndarray,
    *,
    contour: bool = True,
    hdi_probs: Any = None,
    fill_last: bool = False,
    contour_kwargs: Options = None,
    contourf_kwargs: Options = None,
    pcolormesh_kwargs: Options = None,
) -> None:
    """The joint density of finite draws, with contours that enclose `hdi_probs` of it."""
    probabilities = np.ravel(_CONTOUR_PROBABILITIES if hdi_probs is None else hdi_probs)
    if not probabilities.size or not np.all((probabilities > 0) & (probabilities < 1)):
        raise ValueError(f"hdi_probs must lie between 0 and 1, not {hdi_probs!r}.")
    if x.min() == x.max() or y.min() == y.max():
        # All the mass is on a segment, which has no contours.
        ax.plot([x.min(), x.max()], [y.min(), y.max()], **line_style(None, marker="o"))
        return
    grid_x, grid_y, density = estimates.kde_2d(x, y)
    surface = (grid_x, grid_y, density.T)
    if not contour:
        ax.pcolormesh(*surface, **{"rasterized": True, **(pcolormesh_kwargs or {})})
        return
    levels = estimates.enclosing_levels(density, probabilities)
    bands = np.unique(np.r_[[0.0] if fill_last else [], levels, 1.001 * density.max()])
    ax.contourf(*surface, **{"levels": bands, **(contourf_kwargs or {})})
    lines = {"levels": levels, "linewidths": 0.5, "alpha": 0.6, **(contour_kwargs or {})}
    if "cmap" not in lines:
        lines.setdefault("colors", [foreground()])
    ax.contour(*surface, **lines)
