"""Plots for judging between models: Pareto k, pointwise scores and Bayes factors."""

from __future__ import annotations

import itertools
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes

from ppl.common.choices import one_of
from ppl.common.old_keywords import old_keywords
from ppl.compat.arviz.scores import bayes_factor, prior_and_posterior
from ppl.plots import canvas, estimates, marginals
from ppl.plots.canvas import LITERAL, Notes, Options, Size, as_written
from ppl.plots.selection import as_floats
from ppl.stats import defaults
from ppl.stats.comparison import _on_common_rows, _scored
from ppl.stats.criteria import LARGEST_PARETO_K, SCALES
from ppl.trace.datasets import from_data_array

_MOST_ANNOTATIONS = 50


def _labels_of(values: Any) -> list[str]:
    """Of each observation in a pointwise result."""
    is_array = hasattr(values, "dims")
    draws = from_data_array("", values) if is_array else getattr(values, "_draws", None)
    if draws is None:
        return [str(index) for index in range(np.size(values))]
    return [", ".join(map(str, place)) for place in itertools.product(*draws.coords.values())]


def _name_points(
    ax: Axes, heights: np.ndarray, labels: Sequence[str], chosen: np.ndarray, notes: Notes
) -> None:
    places = np.flatnonzero(chosen)
    if places.size > _MOST_ANNOTATIONS:
        notes.add(f"Named {_MOST_ANNOTATIONS} of the {places.size:,} points past the threshold.")
    for at in places[np.argsort(-np.abs(heights[places]))][:_MOST_ANNOTATIONS].tolist():
        style = {"textcoords": "offset points", "ha": "center", **LITERAL}
        ax.annotate(labels[at], (at, heights[at]), (0, 4), **style)


def _label_ticks(ax: Axes, labels: Sequence[str]) -> None:
    ticks = range(0, len(labels), 1 + len(labels) // _MOST_ANNOTATIONS)
    shown = [labels[at] for at in ticks]
    ax.set_xticks(ticks, shown, rotation=90, **as_written(*shown))


@old_keywords
def plot_khat(
    khats: Any,
    color: Any = "C0",
    xlabels: bool = False,
    show_hlines: bool = False,
    show_bins: bool = False,
    bin_format: str = "{1:.1f}%",
    *,
    threshold: float | None = None,
    markersize: float | None = None,
    hlines_kwargs: Options = None,
    figsize: Size = None,
    textsize: float | None = None,
    ax: Any = None,
    **kwargs: Any,
) -> Axes:
    """Plot each observation's Pareto k, from the result of `loo` or an array.

    Points above `threshold` are named. `show_hlines` draws the limits of good and bad values, and
    `show_bins` their counts and percentages, by `bin_format`. Other keywords style the points.

    >>> az.plot_khat(az.loo(trace), threshold=0.7)
    """
    good = LARGEST_PARETO_K
    if "n_data_points" in getattr(khats, "keys", tuple)():
        if "pareto_k" not in khats:
            raise ValueError("plot_khat needs the result of loo(..., pointwise=True).")
        khats, good = khats["pareto_k"], khats.get("good_k", good)
    shapes, labels, notes = np.ravel(as_floats(khats, "khats")), _labels_of(khats), Notes()
    shown = shapes.copy()
    if (infinite := np.isposinf(shapes)).any():
        shown[infinite] = 1.1 * np.max(shapes, where=np.isfinite(shapes), initial=1)
        notes.add(f"{infinite.sum():,} values of k are infinite, and are drawn at the top.")
    panel = canvas.panel_grid(1, ax, None, figsize)[1][0]
    style = {"marker": "+", "color": color, "s": markersize and markersize**2, **kwargs}
    panel.scatter(np.arange(shown.size), shown, **style)
    if threshold is not None:
        _name_points(panel, shown, labels, shapes > threshold, notes)
    for limit in (good, 1) if show_hlines or show_bins else ():
        panel.axhline(limit, **canvas.line_style(hlines_kwargs, color="C1", linestyle="--"))
    if show_bins:
        counts = np.bincount(np.digitize(shapes, [good, 1], right=True), minlength=3)
        places = (good, "top"), (good, "bottom"), (1, "bottom")
        for count, (y, side) in zip(counts, places, strict=True):
            text = bin_format.format(count, 100 * count / shapes.size)
            panel.text(1.01, y, text, va=side, transform=panel.get_yaxis_transform())
    if xlabels:
        _label_ticks(panel, labels)
    panel.set(xlabel="observation", ylabel="Pareto k")
    canvas.finish(panel, notes, textsize, own_figure=ax is None)
    return panel


@old_keywords
def plot_elpd(
    compare_dict: Mapping[Any, Any],
    color: Any = "C0",
    xlabels: bool = False,
    *,
    threshold: float | None = None,
    ic: str | None = None,
    scale: str | None = None,
    var_name: Any = None,
    plot_kwargs: Options = None,
    figsize: Size = None,
    textsize: float | None = None,
    ax: Any = None,
) -> Any:
    """Plot the difference in each observation's score, for each pair of the models of `compare`.

    Points over `threshold` standard deviations from the mean difference are named.

    >>> az.plot_elpd({"pooled": pooled, "hierarchical": hierarchical}, threshold=2)
    """
    if not isinstance(compare_dict, Mapping) or len(compare_dict) < 2:
        raise ValueError("plot_elpd takes a dict from the names of two or more models to fits.")
    ready = [each for each in compare_dict.values() if hasattr(type(each), "iloc")]
    ic = ic or (ready[0].index[0].removeprefix("elpd_") if ready else defaults.ic)
    scale = scale or (ready[0]["scale"] if ready else defaults.ic_scale)
    one_of("ic", ic, ("loo", "waic"))
    one_of("scale", scale, tuple(SCALES))
    results = {name: _scored(name, fit, ic, var_name) for name, fit in compare_dict.items()}
    logs, notes = _on_common_rows(results, ic)[0], Notes()
    first = next(iter(results))
    pointwise = results[first][f"{ic}_i"]
    # Rows may have been left out or put in another model's order, and are then only numbered.
    own = np.ravel(pointwise) / SCALES[results[first]["scale"]]
    labels = _labels_of(pointwise if np.array_equal(own, logs[first]) else logs[first])
    pairs = list(itertools.combinations(logs, 2))
    axes, panels = canvas.panel_grid(len(pairs), ax, None, figsize, (5, 3.6))
    for panel, (one, other) in zip(panels, pairs, strict=True):
        gaps = SCALES[scale] * np.asarray(logs[one] - logs[other])
        style = {"marker": "+", "color": color, **(plot_kwargs or {})}
        panel.scatter(np.arange(gaps.size), gaps, **style)
        if threshold is not None:
            far = np.abs(gaps - gaps.mean()) > threshold * gaps.std()
            _name_points(panel, gaps, labels, far, notes)
        if xlabels:
            _label_ticks(panel, labels)
        panel.set(xlabel="observation", ylabel=f"difference in {ic.upper()}")
        panel.set_title(title := f"{one} - {other}", **as_written(title))
    canvas.finish(panels, notes, textsize, own_figure=ax is None)
    return axes


@old_keywords
def plot_bf(
    idata: Any,
    var_name: str,
    prior: Any = None,
    ref_val: float = 0,
    colors: Any = ("C0", "C1"),
    *,
    hist_kwargs: Options = None,
    plot_kwargs: Options = None,
    figsize: Size = None,
    textsize: float | None = None,
    ax: Any = None,
) -> tuple[dict[str, float], Axes]:
    """Plot a scalar's prior and posterior with their `bayes_factor`. Returns that and the axes.

    >>> factors, ax = az.plot_bf(trace, "theta", ref_val=0.5)
    """
    factors, heights = bayes_factor(idata, var_name, ref_val, prior, return_ref_vals=True)
    draws, notes = prior_and_posterior(idata, var_name, prior), Notes()
    panel = canvas.panel_grid(1, ax, None, figsize)[1][0]
    palette = canvas.series_colors(colors, 2)
    for (label, height), values, color in zip(heights.items(), draws, palette, strict=True):
        if all(map(estimates.is_discrete, draws)):
            bars = {"color": color, "alpha": 0.5, "label": label, **(hist_kwargs or {})}
            marginals.draw_bars(panel, values, **bars)
        else:
            style = canvas.line_style(plot_kwargs, color=color, label=label)
            marginals.draw_curve(panel, values, **style)
        marginals.note_far_tails(values, label, notes)
        panel.plot(ref_val, height, "o", color=canvas.foreground(), zorder=3)
    panel.axvline(ref_val, color=canvas.foreground(), linestyle="--")
    panel.set_title(f"BF10 = {factors['BF10']:.3g}, BF01 = {factors['BF01']:.3g}")
    panel.set_xlabel(str(var_name), **as_written(str(var_name)))
    panel.legend(loc="upper right")
    canvas.finish(panel, notes, textsize, own_figure=ax is None)
    return factors, panel
