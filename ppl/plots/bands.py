"""A band of intervals along a predictor."""

from __future__ import annotations

from typing import Any

import numpy as np
from matplotlib.axes import Axes

from ppl.common.arrays import axes_of
from ppl.common.labels import as_index
from ppl.common.old_keywords import old_keywords
from ppl.plots import canvas
from ppl.plots.canvas import Notes, Options, Size
from ppl.plots.keywords import explain_keywords
from ppl.plots.selection import as_floats
from ppl.stats import hdi, interval_probability
from ppl.trace.pairing import are_labels, paired_with

_MOST_WIDENING = 0.05  # of a band by smoothing, at each edge


@old_keywords
@explain_keywords
def plot_hdi(
    x: Any,
    y: Any = None,
    hdi_prob: float | None = None,
    hdi_data: Any = None,
    color: Any = "C1",
    *,
    smooth: bool = False,
    smooth_kwargs: Options = None,
    fill_kwargs: Options = None,
    plot_kwargs: Options = None,
    figsize: Size = None,
    ax: Any = None,
) -> Axes:
    """Add a band of highest-density intervals along `x` to the current axes.

    `y` is (draws, len(x)) or (chains, draws, len(x)); or pass the intervals themselves as
    `hdi_data`, (len(x), 2). `x` holds numbers or dates, in any order; labelled inputs are matched
    by label. `smooth` evens out the noise of the edges with a Savitzky-Golay filter, which takes
    `smooth_kwargs`. It only ever widens the band, and by little.

    `color` is that of the band. `plot_kwargs`, if given, also draws its edges.

    >>> pm.plot_hdi(x, trace["mu"], hdi_prob=0.89, color="C0")
    """
    if (y is None) == (hdi_data is None):
        raise ValueError("plot_hdi needs either the draws y or the intervals hdi_data.")
    given, x = x, _positions(x)
    if y is not None:
        draws = _along(given, "y", y, None)
        if draws.ndim > 2 and draws.shape[-1] == 1 and x.size > 1:
            draws = draws[..., 0]
        if draws.ndim < 2 or draws.shape[-1] != x.size:
            raise ValueError(f"y must have shape (draws, {x.size}) to match x, not {draws.shape}.")
        band = hdi(draws.reshape(-1, x.size), interval_probability(hdi_prob))
    else:
        if hasattr(hdi_data, "data_vars") and len(hdi_data.data_vars) == 1:
            (hdi_data,) = hdi_data.data_vars.values()
        for ends in {"hdi", "ci_bound"} & set(getattr(hdi_data, "dims", ())):  # ArviZ 0 and 1
            hdi_data = hdi_data.transpose(..., ends)
        band = _along(given, "hdi_data", hdi_data, 0)
        if band.shape != (x.size, 2):
            raise ValueError(f"hdi_data must have shape ({x.size}, 2), not {band.shape}.")

    notes = Notes()
    usable = ~np.isnan(x) & np.isfinite(band).all(axis=1)
    if not usable.any():
        raise ValueError("Nothing to plot: at no x is the interval finite.")
    if not usable.all():
        notes.add(f"Left out {np.sum(~usable):,} of {x.size:,} intervals that are not finite.")
    order = np.argsort(x[usable], kind="stable")
    x, band = x[usable][order], band[usable][order]
    if (smooth or smooth_kwargs) and x[0] < x[-1]:
        x, band = _smoothed(x, band, smooth_kwargs)

    ax = canvas.current_axes(ax, figsize)
    if plot_kwargs:
        ax.plot(x, band, **canvas.line_style(plot_kwargs, color=color))
    fill = {"color": color, "alpha": 0.5, "linewidth": 0, **(fill_kwargs or {})}
    ax.fill_between(x, band[:, 0], band[:, 1], **fill)
    canvas.finish(ax, notes, None, own_figure=False)
    return ax


def _along(x: Any, name: str, values: Any, axis: int | None) -> np.ndarray:
    """`values` in the order of `x`, by the labels that `x` has, or else that it is."""
    import pandas as pd

    own = axes_of(x)[0]
    if len(own) != 1 or not are_labels(own[0]):
        points = as_index(np.ravel(x))
        x = None
        for labels in filter(are_labels, axes_of(values)[0]):
            is_same_set = len(labels) == len(points) and points.isin(as_index(labels)).all()
            if is_same_set and points.is_unique:
                x = pd.Series(0, points)
    return paired_with(x, name, values, axis).astype(float, copy=False)


def _positions(x: Any) -> np.ndarray:
    import pandas as pd

    flat = np.ravel(x)
    if pd.api.types.infer_dtype(flat) in ("datetime64", "datetime", "date"):
        return pd.to_datetime(flat, utc=True).tz_localize(None).to_numpy("datetime64[us]")
    return as_floats(x, "x").ravel()


def _smoothed(x: np.ndarray, band: np.ndarray, options: Options) -> tuple[np.ndarray, np.ndarray]:
    from scipy.signal import savgol_filter

    span = x[-1] - x[0]
    known, first, inverse = np.unique((x - x[0]) / span, return_index=True, return_inverse=True)
    grid = np.linspace(0, 1, 200)
    # Where x repeats, the band holds the draws of each.
    low, high = np.full(len(known), np.inf), np.full(len(known), -np.inf)
    np.minimum.at(low, inverse, band[:, 0])
    np.maximum.at(high, inverse, band[:, 1])
    even = [np.interp(grid, known, end) for end in (low, high)]
    smooth = savgol_filter(even, **{"window_length": 55, "polyorder": 2, **(options or {})})
    lower, higher = (np.interp(known, grid, end) for end in smooth)
    # Left to itself the filter cuts peaks, and overshoots at a bend, past a probability's 0 or 1.
    room = _MOST_WIDENING * (high - low)
    lower = np.clip(lower, np.maximum(low - room, low.min()), low)
    higher = np.clip(higher, high, np.minimum(high + room, high.max()))
    return x[first], np.column_stack([lower, higher])


plot_hpd = plot_hdi
