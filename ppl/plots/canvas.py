"""Figures, axes and text: what every plot needs of matplotlib."""

from __future__ import annotations

import logging
import math
import textwrap
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import matplotlib
import numpy as np
from matplotlib.axes import Axes
from matplotlib.cbook import normalize_kwargs
from matplotlib.colors import is_color_like
from matplotlib.lines import Line2D

logger = logging.getLogger("ppl")

Options = Mapping[str, Any] | None
Keywords = dict[str, Any]
Size = tuple[float, float] | None

# Text properties under which a name is drawn as written, whatever `$` or `_` it holds.
LITERAL: dict[str, Any] = {"parse_math": False, "usetex": False}


def as_written(*names: str) -> Keywords:
    """`LITERAL` if the names need it. A title or label keeps these properties when the user
    later gives it a formula, so they are not set otherwise."""
    special = set("$\\_^%&#{}~<>") if matplotlib.rcParams["text.usetex"] else {"$"}
    return {} if all(map(special.isdisjoint, names)) else LITERAL


class Notes:
    """What a figure leaves out, to be said under it and in the log."""

    def __init__(self) -> None:
        self._levels: dict[str, int] = {}

    def add(self, text: str, level: int = logging.WARNING) -> None:
        self._levels[text] = level

    def publish(self, axes: Sequence[Axes], own_figure: bool) -> None:
        if not self._levels:
            return
        for text, level in self._levels.items():
            logger.log(level, "%s", text)
        shown = [textwrap.shorten(text, 240, placeholder=" ...") for text in self._levels]
        if len(shown) > 4:
            shown[3:] = [f"{len(shown) - 3} more notes are in the log."]
        _write_note(" ".join(shown), axes[-1], own_figure)


def _write_note(text: str, ax: Axes, own_figure: bool) -> None:
    figure = ax.figure
    style = {"fontweight": "normal", "alpha": 0.75, **LITERAL}
    if own_figure:
        width = max(30, int(13 * figure.bbox.width / figure.dpi))
        figure.supxlabel(textwrap.fill(text, width), fontsize=9, **style)
        return
    # A user's layout has room for about two small lines under the axes.
    width = max(30, int(18 * ax.bbox.width / figure.dpi))
    lines = textwrap.wrap(text, width)
    if len(lines) + 2 * bool(ax.get_xlabel()) <= 2:
        below: Keywords = {
            "xycoords": ("axes fraction", ax.xaxis.label),
            "ha": "center",
            "va": "top",
        }
        ax.annotate("\n".join(lines), (0.5, 0), fontsize=7, **below, **style)
    else:
        inside: Keywords = {
            "transform": ax.transAxes,
            "ha": "right",
            "va": "center",
            "bbox": backing(ax),
        }
        ax.text(0.99, 0.5, textwrap.fill(text, width // 2), fontsize=7, **inside, **style)


def backing(ax: Axes) -> dict[str, Any]:
    """A box that keeps text legible over what is drawn."""
    return {"boxstyle": "round,pad=0.1", "fc": ax.get_facecolor(), "ec": "none", "alpha": 0.6}


def finish(axes: Any, notes: Notes, textsize: float | None, *, own_figure: bool) -> None:
    """Apply `textsize` and publish the notes. A user's figure is touched only at its `axes`."""
    flat = [ax for ax in np.ravel(axes) if ax is not None and ax.axison]
    for ax in flat if textsize is not None else ():
        ax.tick_params(labelsize=textsize)
        in_legend = ax.get_legend().get_texts() if ax.get_legend() else []
        for text in (ax.title, ax.xaxis.label, ax.yaxis.label, *ax.texts, *in_legend):
            text.set_fontsize(textsize)
    notes.publish(flat, own_figure)


def subplots(rows: int, columns: int, figsize: Size, **options: Any) -> np.ndarray:
    """A new figure's axes, as a 2-D array."""
    import matplotlib.pyplot as plt

    return plt.subplots(
        rows, columns, figsize=figsize, squeeze=False, layout="constrained", **options
    )[1]


def given_axes(ax: Any, count: int) -> np.ndarray:
    """The first `count` of the user's axes, flat."""
    flat = np.ravel(ax)
    if not all(hasattr(one, "plot") for one in flat):
        raise TypeError(f"Expected matplotlib Axes, or an array of them, but got {ax!r}.")
    if flat.size < count:
        raise ValueError(
            f"This plot needs {count} axes but was given {flat.size}. "
            "Pass more, or choose fewer variables with var_names or coords."
        )
    return flat[:count]


def current_axes(ax: Any, figsize: Size) -> Axes:
    """The axes of a plot that adds to a figure: the given, else the current, unless sized."""
    import matplotlib.pyplot as plt

    if ax is not None:
        return given_axes(ax, 1)[0]
    return plt.gca() if figsize is None else subplots(1, 1, figsize)[0, 0]


def panel_grid(
    count: int,
    ax: Any,
    grid: tuple[int, int] | None,
    figsize: Size,
    panel_size: tuple[float, float] = (3.8, 2.8),
) -> tuple[Any, np.ndarray]:
    """Axes for `count` panels: squeezed, as they are returned to the user, and flat."""
    if ax is not None:
        return ax, given_axes(ax, count)
    if grid is None:
        columns = count if count <= 4 else 3 if count in (5, 6, 9) else 4
        grid = (math.ceil(count / columns), columns)
    rows, columns = grid
    if rows * columns < count:
        raise ValueError(f"grid={grid} has no room for {count} panels.")
    if figsize is None and rows * columns > 1:
        figsize = (panel_size[0] * columns, panel_size[1] * rows + 0.3)
    axes = subplots(rows, columns, figsize)
    for unused in axes.ravel()[count:]:
        unused.set_axis_off()
    return axes[0, 0] if axes.size == 1 else axes.squeeze(), axes.ravel()[:count]


def add_legend(ax: Axes, entries: Sequence[tuple[Any, str]], **options: Any) -> None:
    """A legend of (artist, label) pairs. Matplotlib would drop a label that starts with `_`."""
    if not entries:
        return
    handles, labels = zip(*entries, strict=True)
    # "best" searches every drawn point, which is slow with many.
    options = {"loc": "upper right", "fontsize": "small", **options}
    legend = ax.legend(handles, ["label"] * len(handles), **options)
    for text, label in zip(legend.get_texts(), labels, strict=True):
        text.set(text=label, **LITERAL)


def line_sample(**style: Any) -> Any:
    """A line that is drawn only in a legend."""
    return Line2D([], [], **style)


def line_style(options: Options, **defaults: Any) -> dict[str, Any]:
    """`options` over `defaults`, with matplotlib's short names (`lw`, `c`) spelt out."""
    return {**defaults, **normalize_kwargs(dict(options or {}), Line2D)}


def foreground() -> Any:
    """The style's colour for text: black would vanish on a dark background."""
    return matplotlib.rcParams["text.color"]


def series_colors(colors: Any, count: int) -> list[Any]:
    """A colour for each series, from "cycle", one colour or a list of them."""
    if isinstance(colors, str) and colors == "cycle":
        return [f"C{index}" for index in range(count)]
    if is_color_like(colors):
        return [colors] * count
    if isinstance(colors, str) or len(colors) < count:
        raise ValueError(f"colors must be 'cycle', a colour or {count} colours, not {colors!r}.")
    return list(colors)[:count]


def add_rug(
    ax: Axes, positions: Any, *, edge: float = 0.02, rotated: bool = False, **style: Any
) -> Any:
    """Tick marks at `positions`, at the fraction `edge` of the way across the axes."""
    positions = np.ravel(positions)
    across = np.full(positions.size, edge)
    style = line_style(style, linestyle="none", marker="_" if rotated else "|", markersize=9)
    if rotated:
        return ax.plot(across, positions, transform=ax.get_yaxis_transform(), **style)[0]
    return ax.plot(positions, across, transform=ax.get_xaxis_transform(), **style)[0]


def say_empty(ax: Axes, text: str = "no finite draws") -> None:
    ax.text(0.5, 0.5, text, transform=ax.transAxes, ha="center", va="center")


def check_count(name: str, value: Any) -> None:
    if not isinstance(value, int | np.integer) or value < 1:
        raise ValueError(f"{name} must be a positive whole number, not {value!r}.")


def envelope(series: np.ndarray, most: int, notes: Notes) -> np.ndarray:
    """Indices of about `most` points whose line covers the same pixels as the whole series."""
    if series.size <= most:
        return np.arange(series.size)
    run = math.ceil(2 * series.size / most)
    notes.add(f"Lines join the lowest and highest of every {run:,} draws.", logging.INFO)
    runs = np.pad(series, (0, -series.size % run), mode="edge").reshape(-1, run)
    finite, starts = np.isfinite(runs), np.arange(0, series.size, run)
    lowest = starts + np.where(finite, runs, np.inf).argmin(axis=1)
    highest = starts + np.where(finite, runs, -np.inf).argmax(axis=1)
    return np.unique(np.r_[0, lowest, highest, series.size - 1])


def scatter_subset(columns: np.ndarray, most: int, notes: Notes, what: str = "draws") -> np.ndarray:
    """Indices of about `most` draws of (variables, draws), with each variable's two extremes."""
    count = columns.shape[1]
    if count <= most:
        return np.arange(count)
    finite = np.isfinite(columns)
    lowest = np.where(finite, columns, np.inf).argmin(axis=1)
    highest = np.where(finite, columns, -np.inf).argmax(axis=1)
    notes.add(f"Showing {most:,} of {count:,} {what}, and the extremes.", logging.INFO)
    return np.unique(np.r_[np.linspace(0, count - 1, most).astype(int), lowest, highest])


class OnlyAxes(Axes):
    """An Axes that is also its own first element: `ax[0]`."""

    __iter__ = None  # or __getitem__ would make it iterable, and libraries take it for an array

    def __getitem__(self, index: int) -> OnlyAxes:
        return [self][index]


def indexable_axes(plot: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
    """In early ArviZ, a single panel came in an array too."""
    axes = plot(*args, **kwargs)
    if type(axes) is Axes and kwargs.get("ax") is None:
        axes.__class__ = OnlyAxes
    return axes
