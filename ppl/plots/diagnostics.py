"""MCMC diagnostic plots: autocorrelation, ranks and energy."""

from __future__ import annotations

from typing import Any

import numpy as np
from matplotlib.axes import Axes

from ppl.common.choices import one_of
from ppl.common.old_keywords import old_keywords
from ppl.plots import canvas, estimates, marginals
from ppl.plots.canvas import Notes, Options, Size, as_written
from ppl.plots.keywords import explain_keywords
from ppl.plots.selection import (
    Coords,
    Element,
    Transform,
    chain_numbers,
    choose,
    finite_draws,
    fit_elements,
    sampler_statistic,
)
from ppl.stats import autocorr
from ppl.stats import bfmi as missing_information


@old_keywords
@explain_keywords
def plot_autocorr(
    data: Any,
    var_names: Any = None,
    *,
    filter_vars: str | None = None,
    coords: Coords = None,
    max_lag: int = 100,
    combined: bool = False,
    max_panels: int = 40,
    grid: tuple[int, int] | None = None,
    figsize: Size = None,
    textsize: float | None = None,
    ax: Any = None,
) -> Any:
    """Plot autocorrelation against lag, for each parameter and chain.

    `combined` averages over the chains. Independent draws stay within the grey band 95% of
    the time.

    The lags go up to `max_lag`.

    >>> pm.plot_autocorr(trace, var_names=["mu"], max_lag=30)
    """
    canvas.check_count("max_lag", max_lag)
    canvas.check_count("max_panels", max_panels)
    notes = Notes()
    variables = choose(data, var_names, filter_vars, coords)
    each = 1 if combined else variables[0].values.shape[0]
    elements = fit_elements(variables, ("max_panels", max(1, max_panels // each)), notes)
    series = [
        (element.label, "C0", element.values)
        if combined
        else (f"{element.label}, chain {number}", f"C{chain}", element.values[chain, None])
        for element in elements
        for chain, number in enumerate(
            [0] if combined else chain_numbers(coords, len(element.values))
        )
    ]
    if grid is None and 2 <= each <= 6 and len(series) == each * len(elements):
        grid = (len(elements), each)
    axes, panels = canvas.panel_grid(len(series), ax, grid, figsize, (3.2, 2.0))
    for panel, (title, color, chains) in zip(panels, series, strict=True):
        lags = np.arange(min(max_lag + 1, chains.shape[1]))
        if not np.isfinite(chains).all():
            canvas.say_empty(panel, "undefined: NaN or\ninfinite draws")
        elif np.any(chains.min(axis=1) == chains.max(axis=1)):
            canvas.say_empty(panel, "undefined:\nconstant draws")
        else:
            noise = 1.96 / np.sqrt(chains.size)
            panel.axhspan(-noise, noise, color="0.5", alpha=0.3, linewidth=0)
            panel.vlines(
                lags, 0, autocorr(chains, axis=1)[:, : lags.size].mean(axis=0), color=color
            )
        panel.set(ylim=(-1.05, 1.05), yticks=[-1, 0, 1])
        panel.locator_params(axis="x", nbins=3, integer=True)
        panel.set_title(title, **as_written(title))
    canvas.finish(panels, notes, textsize, own_figure=ax is None)
    return axes


@old_keywords
@explain_keywords
def plot_rank(
    data: Any,
    var_names: Any = None,
    *,
    filter_vars: str | None = None,
    coords: Coords = None,
    transform: Transform = None,
    bins: int | None = None,
    kind: str = "bars",
    colors: Any = "cycle",
    ref_line: bool = True,
    labels: bool = True,
    max_panels: int = 24,
    grid: tuple[int, int] | None = None,
    figsize: Size = None,
    textsize: float | None = None,
    ax: Any = None,
) -> Any:
    """Plot a histogram, for each chain, of the ranks of its draws among those of all chains.

    Chains that explore the same distribution have flat histograms. `kind` is "bars" or "vlines".

    Each has `bins` bars, by default 20. `ref_line` marks the height of a flat one, and
    `labels=False` leaves out the titles and the labels of the axes.

    >>> pm.plot_rank(trace, var_names=["tau"])
    """
    one_of("kind", kind, ("bars", "vlines"))
    if bins is not None:
        canvas.check_count("bins", bins)
    notes = Notes()
    variables = choose(data, var_names, filter_vars, coords)
    elements = fit_elements(variables, ("max_panels", max_panels), notes, transform)
    axes, panels = canvas.panel_grid(len(elements), ax, grid, figsize)
    for panel, element in zip(panels, elements, strict=True):
        draw_ranks(
            panel, element, coords, notes, kind=kind, bins=bins, colors=colors, ref_line=ref_line
        )
        if labels:
            panel.set_title(element.label, **as_written(element.label))
        else:
            panel.set(xlabel="", ylabel="", yticks=[])
    canvas.finish(panels, notes, textsize, own_figure=ax is None)
    return axes


def draw_ranks(
    ax: Axes,
    element: Element,
    coords: Coords,
    notes: Notes,
    *,
    kind: str,
    bins: int | None = None,
    colors: Any = "cycle",
    ref_line: bool = True,
) -> None:
    values = finite_draws(element.values, element.label, notes)
    if not values.size or values.min() == values.max():
        canvas.say_empty(ax, "undefined:\nconstant draws" if values.size else "no finite draws")
        return
    chains = len(element.values)
    chain_of = np.nonzero(np.isfinite(element.values))[0]
    # Ties are broken at random: shared ranks would pile discrete draws into a few bins.
    shuffled = np.random.default_rng(0).permutation(values.size)
    by_rank = chain_of[shuffled[np.argsort(values[shuffled], kind="stable")]]
    bins = min(bins or 20, values.size)
    bin_of = np.arange(values.size) * bins // values.size
    counts = np.bincount(by_rank * bins + bin_of, minlength=chains * bins).reshape(chains, bins)
    heights = 0.9 * counts / counts.max()
    edges = np.linspace(0, values.size, bins + 1)
    centres = (edges[:-1] + edges[1:]) / 2
    for chain, color in enumerate(canvas.series_colors(colors, chains)):
        top, flat = chain + heights[chain], chain + heights[chain].mean()
        if kind == "bars":
            ax.stairs(top, edges, baseline=chain, fill=True, color=color, alpha=0.8)
        else:
            ax.vlines(centres, flat, top, color=color)
            ax.plot(centres, top, "o", color=color, markersize=3)
        if ref_line:
            ax.axhline(flat, color=canvas.foreground(), linestyle="--", linewidth=0.8)
    ticks = np.arange(0, chains, 1 + chains // 12)
    ax.set_yticks(ticks + heights.mean(), np.take(chain_numbers(coords, chains), ticks))
    ax.set(xlabel="rank among all chains", ylabel="chain", xlim=(0, values.size))


@old_keywords
@explain_keywords
def plot_energy(
    data: Any,
    kind: str = "kde",
    bfmi: bool = True,
    *,
    legend: bool = True,
    fill_alpha: tuple[float, float] = (0.5, 0.5),
    fill_color: tuple[Any, Any] = ("C0", "C1"),
    bw: Any = "default",
    plot_kwargs: Options = None,
    fill_kwargs: Options = None,
    figsize: Size = None,
    textsize: float | None = None,
    ax: Any = None,
) -> Axes:
    """Overlay the distribution of a Hamiltonian sampler's energy and that of its changes.

    If the changes are much the narrower (a BFMI under 0.3), the sampler explores the tails
    slowly. `kind` is "kde" or "hist".

    `bfmi` puts each chain's BFMI in the legend. `fill_color` and `fill_alpha` are pairs, for the
    two distributions.

    >>> pm.plot_energy(trace)
    """
    one_of("kind", kind, ("kde", "hist"))
    recorded = sampler_statistic(data, "energy")
    if recorded is None or recorded.shape[1] < 2:
        raise ValueError("plot_energy needs the statistic 'energy', which NUTS and HMC record.")
    notes = Notes()
    if recorded.shape[-1] > 1:
        notes.add(f"Showing the first of {recorded.shape[-1]} step methods that record an energy.")
    energy = recorded[..., 0].astype(float)
    marginal = finite_draws(energy, "energy", notes)
    changes = np.diff(energy, axis=1)
    changes = changes[np.isfinite(changes)]
    if not changes.size:
        raise ValueError("Nothing to plot: the statistic 'energy' is not finite.")
    panel = canvas.panel_grid(1, ax, None, figsize)[1][0]
    entries = []
    curves = {"marginal energy": marginal - marginal.mean(), "energy transition": changes}
    for (label, values), color, alpha in zip(curves.items(), fill_color, fill_alpha, strict=True):
        style = canvas.line_style(plot_kwargs, color=color, label=label)
        style["fill"] = {"alpha": alpha, **(fill_kwargs or {})}
        if kind == "hist":
            line = marginals.draw_outline(
                panel, values, estimates.bin_edges(values, False), **style
            )
        else:
            line = marginals.draw_curve(panel, values, bw=bw, **style)
        marginals.note_far_tails(values, label, notes)
        entries.append((line, label))
    if bfmi:
        fractions = missing_information(energy)
        blank = canvas.line_sample(linestyle="none")
        if len(fractions) <= 8:
            entries += [(blank, f"chain {i} BFMI = {f:.2f}") for i, f in enumerate(fractions)]
        else:
            entries.append((blank, f"BFMI {fractions.min():.2f} to {fractions.max():.2f}"))
    if legend:
        canvas.add_legend(panel, entries)
    panel.set(yticks=[], xlabel="energy, centred")
    canvas.finish(panel, notes, textsize, own_figure=ax is None)
    return panel


autocorrplot = plot_autocorr
energyplot = plot_energy
