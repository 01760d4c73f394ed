"""More ways to plot a distribution: violins, its distribution function, and beside its prior."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np
from matplotlib.axes import Axes

from ppl.common.choices import one_of
from ppl.common.old_keywords import old_keywords
from ppl.plots import canvas, estimates, marginals
from ppl.plots.canvas import Notes, Options, Size, as_written
from ppl.plots.distributions import plot_dist
from ppl.plots.selection import (
    Coords,
    Transform,
    as_floats,
    choose,
    finite_draws,
    fit_elements,
)
from ppl.stats import hdi, interval_probability
from ppl.trace import Draws, groups, select

_MOST_RUG_MARKS = 2000


@old_keywords
def plot_violin(
    data: Any,
    var_names: Any = None,
    *,
    filter_vars: str | None = None,
    coords: Coords = None,
    transform: Transform = None,
    quartiles: bool = True,
    rug: bool = False,
    side: str = "both",
    hdi_prob: float | None = None,
    shade: float = 0.35,
    bw: Any = "default",
    sharey: bool = True,
    shade_kwargs: Options = None,
    rug_kwargs: Options = None,
    max_panels: int = 24,
    grid: tuple[int, int] | None = None,
    figsize: Size = None,
    textsize: float | None = None,
    ax: Any = None,
) -> Any:
    """Plot each parameter's density upright, around its interval, quartiles and median.

    >>> az.plot_violin(trace, var_names=["theta"])
    """
    one_of("side", side, ("both", "left", "right"))
    probability, notes = interval_probability(hdi_prob), Notes()
    variables = choose(data, var_names, filter_vars, coords)
    elements = fit_elements(variables, ("max_panels", max_panels), notes, transform)
    axes, panels = canvas.panel_grid(len(elements), ax, grid, figsize, (2.2, 3.2))
    for panel, element in zip(panels, elements, strict=True):
        if sharey and ax is None and panel is not panels[0]:
            panel.sharey(panels[0])
        panel.set_title(element.label, **as_written(element.label))
        panel.set_xticks([])
        values = finite_draws(element.values, element.label, notes)
        if not values.size:
            canvas.say_empty(panel)
            continue
        y, width = estimates.outline_between(values, *estimates.bulk_range(values), bw)
        marginals.note_far_tails(values, element.label, notes)
        fill = {"alpha": shade, "linewidth": 0, **(shade_kwargs or {})}
        panel.fill_betweenx(y, -width * (side != "right"), width * (side != "left"), **fill)
        line = {"color": canvas.foreground(), "solid_capstyle": "butt"}
        panel.plot([0, 0], hdi(values, probability), linewidth=1.2, **line)
        if quartiles:
            panel.plot([0, 0], np.quantile(values, [0.25, 0.75]), linewidth=4, **line)
        panel.plot(0, np.median(values), "o", color=panel.get_facecolor(), mec=line["color"])
        if rug:
            shown = canvas.scatter_subset(values[None], _MOST_RUG_MARKS, notes, "draws in each rug")
            style = canvas.line_style(rug_kwargs, alpha=0.3)
            canvas.add_rug(panel, values[shown], rotated=True, **style)
    canvas.finish(panels, notes, textsize, own_figure=ax is None)
    return axes


@old_keywords
def plot_dist_comparison(
    data: Any,
    kind: str = "latent",
    *,
    var_names: Any = None,
    coords: Coords = None,
    transform: Transform = None,
    legend: bool = True,
    prior_kwargs: Options = None,
    posterior_kwargs: Options = None,
    max_rows: int = 12,
    figsize: Size = None,
    textsize: float | None = None,
    ax: Any = None,
) -> np.ndarray:
    """Plot each parameter's prior, its posterior, and both. Returns axes of shape (rows, 3).

    `kind="observed"` plots the two predictive distributions of each observed variable, pooled.
    `prior_kwargs` and `posterior_kwargs` go to `plot_dist`.

    >>> az.plot_dist_comparison(trace, var_names=["mu"])
    """
    one_of("kind", kind, ("latent", "observed"))
    names = [x if kind == "latent" else f"{x}_predictive" for x in ("prior", "posterior")]
    if absent := [name for name in names if name not in groups(data)]:
        raise ValueError(f"plot_dist_comparison needs {absent}, but the data has {groups(data)}.")
    notes, priors = Notes(), select(data, coords=coords, group=names[0])
    chosen = choose(data, var_names, None, coords, names[1])
    shared = [x for x in chosen if x.name in priors and x.shape == priors[x.name].shape]
    if left_out := [x.name for x in chosen if x not in shared]:
        if not shared:
            raise ValueError(f"{names[0]} has no draws of {left_out}.")
        notes.add(f"Left out {', '.join(left_out)}: {names[0]} has no such draws.")
    both = [[priors[x.name].arranged(x.dims, x.coords) for x in shared], shared]
    if kind == "observed":
        both = [[Draws(x.name, x.values.reshape(1, -1)) for x in side] for side in both]
    sides = [fit_elements(side, ("max_rows", max_rows), notes, transform) for side in both]
    rows = len(sides[0])
    if ax is None:
        grid = canvas.subplots(rows, 3, figsize or (12, 2.4 * rows + 0.4))
    else:
        grid = canvas.given_axes(ax, 3 * rows).reshape(rows, 3)
    for column, options in enumerate((prior_kwargs, posterior_kwargs)):
        for panels, element in zip(grid, sides[column], strict=True):
            for panel in panels[column], panels[2]:
                style = {"color": f"C{column}", "label": names[column] if legend else None}
                plot_dist(element.values, ax=panel, **{**style, **(options or {})})
                panel.set_xlabel(element.label, **as_written(element.label))
    canvas.finish(grid, notes, textsize, own_figure=ax is None)
    return grid


@old_keywords
def plot_ecdf(
    values: Any,
    values2: Any = None,
    *,
    cdf: Callable[[np.ndarray], np.ndarray] | None = None,
    eval_points: Any = None,
    npoints: int = 100,
    difference: bool = False,
    pit: bool = False,
    confidence_bands: bool | str = False,
    ci_prob: float | None = None,
    plot_kwargs: Options = None,
    fill_kwargs: Options = None,
    figsize: Size = None,
    ax: Any = None,
) -> Axes:
    """Plot the empirical distribution function of `values`, alone or against a reference.

    The reference is a function `cdf`, or that of the sample `values2`. `difference` subtracts it,
    and `pit` puts it on the x axis. `confidence_bands` around it are "pointwise", or with True
    hold at all points at once, by the Dvoretzky-Kiefer-Wolfowitz inequality.

    >>> az.plot_ecdf(draws, cdf=scipy.stats.norm.cdf, difference=True, confidence_bands=True)
    """
    from scipy.stats import binom

    one_of("confidence_bands", confidence_bands, (False, True, "auto", "pointwise"))
    canvas.check_count("npoints", npoints)
    notes, probability = Notes(), interval_probability(ci_prob)
    sample = np.sort(finite_draws(as_floats(values, "values"), "values", notes))
    if not sample.size:
        raise ValueError("Nothing to plot: values holds no finite number.")
    if cdf is not None and values2 is not None:
        raise ValueError("Give the reference once, as cdf or as values2.")
    if cdf is None and values2 is None and (difference or pit or confidence_bands):
        raise ValueError("difference, pit and confidence_bands need cdf or values2.")
    x = np.linspace(sample[0], sample[-1], npoints)
    if eval_points is not None:
        x = np.sort(as_floats(eval_points, "eval_points"), axis=None)
    heights, size = np.searchsorted(sample, x, "right") / sample.size, sample.size
    expected = np.zeros_like(x) if cdf is None else cdf(x)
    if values2 is not None:
        other = np.sort(finite_draws(as_floats(values2, "values2"), "values2", notes))
        expected = np.searchsorted(other, x, "right") / other.size
        size = max(1, size * other.size // (size + other.size))  # both samples have noise
    x, base = expected if pit else x, expected if difference else 0
    panel = canvas.panel_grid(1, ax, None, figsize)[1][0]
    if confidence_bands:
        reach = np.sqrt(np.log(2 / max(1 - probability, 1e-300)) / (2 * size))
        band = np.clip([expected - reach, expected + reach], 0, 1)
        if confidence_bands == "pointwise":
            band = np.array(binom.interval(probability, size, expected)) / size
        shade = {"step": "post", "alpha": 0.2, **(fill_kwargs or {})}
        panel.fill_between(x, *(band - base), **shade)
    panel.plot(x, heights - base, **canvas.line_style(plot_kwargs, drawstyle="steps-post"))
    canvas.finish(panel, notes, None, own_figure=ax is None)
    return panel
