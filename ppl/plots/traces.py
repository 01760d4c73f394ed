"""The trace plot: each variable's distribution beside its draws."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes

from ppl.common.choices import one_of
from ppl.common.old_keywords import old_keywords
from ppl.plots import canvas, estimates, marginals
from ppl.plots.canvas import Notes, Options, Size, as_written, envelope, scatter_subset
from ppl.plots.diagnostics import draw_ranks
from ppl.plots.keywords import explain_keywords
from ppl.plots.selection import (
    Coords,
    Element,
    Transform,
    as_floats,
    chain_numbers,
    choose,
    divergent_draws,
    elements_of,
    finite_draws,
    fit_elements,
    for_elements,
    note_left_out,
    unchosen,
)
from ppl.trace import Draws
from ppl.trace.draws import is_hidden, name_of

_CHAIN_DASHES = ("-", ":", "--", "-.")
_MOST_POINTS_IN_A_LINE = 4000
_MOST_POINTS_IN_A_PANEL = 40_000
_MOST_MARKS = 2000


@old_keywords
@explain_keywords
def plot_trace(
    data: Any,
    var_names: Any = None,
    *,
    filter_vars: str | None = None,
    coords: Coords = None,
    transform: Transform = None,
    kind: str = "trace",
    compact: bool = True,
    combined: bool = False,
    divergences: str | bool | None = "auto",
    lines: Any = None,
    priors: Any = None,
    prior_alpha: float = 1.0,
    prior_style: str = "--",
    rug: bool = False,
    legend: bool = False,
    plot_kwargs: Options = None,
    fill_kwargs: Options = None,
    trace_kwargs: Options = None,
    max_rows: int = 20,
    max_elements: int = 20,
    figsize: Size = None,
    textsize: float | None = None,
    axes: Any = None,
    ax: Any = None,
) -> np.ndarray:
    """Plot each variable's density on the left and its draws on the right.

    A scalar has a colour for each chain. A vector has a colour for each element and a dash for
    each chain, or with `compact=False` a row for each element. `combined` pools the chains on
    the left; `kind="rank_bars"` or "rank_vlines" puts rank histograms on the right.
    `divergences` are ticks along the "bottom" or "top"; None hides them.

    `lines` marks values: `{name: value}` or `[(name, {dim: label}, value)]`. `priors` adds a
    dashed density: a dict by name, or a list by variable, of ppl distributions, frozen SciPy
    distributions or draws. Returns axes of shape (rows, 2), which `axes` or `ax` may supply.

    `prior_alpha` and `prior_style` are the opacity and dashes of the priors, and `trace_kwargs`
    style the lines on the right. `max_elements` is the most elements in one row.

    >>> pm.plot_trace(trace, lines={"theta": 0.3}, priors={"theta": pm.Beta.dist(12, 12)})
    """
    one_of("kind", kind, ("trace", "rank_bars", "rank_vlines"))
    one_of("divergences", divergences, ("auto", "bottom", "top", True, False, None))
    if axes is not None and ax is not None:
        raise TypeError("Pass either axes or ax, not both.")
    given = ax if axes is None else axes
    notes = Notes()
    variables = choose(data, var_names, filter_vars, coords)
    if compact and kind == "trace":
        rows = _compact_rows(variables, max_rows, max_elements, transform, notes)
    else:
        elements = fit_elements(variables, ("max_rows", max_rows), notes, transform)
        rows = [(element.label, [element]) for element in elements]
    marked = _marked_values(lines, variables, rows, unchosen(data, variables))
    prior_of = _priors_by_name(priors, variables)
    if prior_of and transform is not None:
        raise ValueError("priors cannot be drawn with transform, which changes the scale.")
    diverging = divergent_draws(data, coords) if divergences else None

    most_lines = max(len(row) * len(row[0].values) for _, row in rows)
    points = int(np.clip(_MOST_POINTS_IN_A_PANEL // most_lines, 1000, _MOST_POINTS_IN_A_LINE))

    if given is None:
        grid = canvas.subplots(len(rows), 2, figsize or (12, 2 * len(rows) + 0.6))
    else:
        grid = canvas.given_axes(given, 2 * len(rows)).reshape(-1, 2)
    for (left, right), (title, row), values in zip(grid, rows, marked, strict=True):
        _draw_densities(left, row, combined, rug, notes, plot_kwargs, fill_kwargs)
        if kind == "trace":
            _draw_chains(right, row, points, notes, trace_kwargs)
        else:
            draw_ranks(right, row[0], coords, notes, kind=kind.removeprefix("rank_"))
        if (prior := prior_of.get(row[0].variable.name)) is not None:
            style = {"color": canvas.foreground(), "alpha": prior_alpha, "linestyle": prior_style}
            _draw_prior(left, prior, row, notes, {"linewidth": 1.2, "label": "prior", **style})
        if diverging is not None and diverging.any():
            edge = 0.97 if divergences == "top" else 0.03
            _mark_divergences(left, right if kind == "trace" else None, row, diverging, edge, notes)
        for value in values:
            left.axvline(value, color=canvas.foreground(), linewidth=1.2)
            if kind == "trace":
                right.axhline(value, color=canvas.foreground(), linewidth=1.2)
        if legend:
            canvas.add_legend(right, _legend_entries(row, coords), ncols=1 + len(row) // 4)
        left.set_yticks([])
        left.set_title(title, **as_written(title))
        right.set_title(title, **as_written(title))
    canvas.finish(grid, notes, textsize, own_figure=given is None)
    return grid if given is None else given


Row = tuple[str, list[Element]]


def _compact_rows(
    variables: list[Draws], max_rows: int, max_elements: int, transform: Transform, notes: Notes
) -> list[Row]:
    canvas.check_count("max_rows", max_rows)
    canvas.check_count("max_elements", max_elements)
    if cut := [variable.name for variable in variables[max_rows:]]:
        note_left_out(notes, f"{max_rows} of {len(variables):,} variables", cut, "max_rows")
    rows = []
    for variable in variables[:max_rows]:
        title = variable.name
        if variable.size > max_elements:
            title += f" (first {max_elements} of {variable.size:,})"
            rest = f"those after {variable.label(max_elements - 1)}"
            shown = f"{max_elements} of {variable.size:,} elements of {variable.name}"
            note_left_out(notes, shown, [rest], "max_elements")
        rows.append((title, elements_of(variable, max_elements, transform)))
    return rows


def _series_style(row: Sequence[Element], element: int, chain: int) -> dict[str, Any]:
    if len(row) == 1:
        return {"color": f"C{chain}"}
    return {"color": f"C{element}", "linestyle": _CHAIN_DASHES[chain % len(_CHAIN_DASHES)]}


def _legend_entries(row: Sequence[Element], coords: Coords) -> list[tuple[Any, str]]:
    labels = [element.label for element in row]
    if len(row) == 1:
        labels = [f"chain {chain}" for chain in chain_numbers(coords, len(row[0].values))]
    return [(canvas.line_sample(color=f"C{index}"), label) for index, label in enumerate(labels)]


def _draw_densities(
    ax: Axes,
    row: Sequence[Element],
    combined: bool,
    rug: bool,
    notes: Notes,
    options: Options,
    fill: Options,
) -> None:
    discrete = all(estimates.is_discrete(element.values) for element in row)
    for index, element in enumerate(row):
        pooled = finite_draws(element.values, element.label, notes)
        if not pooled.size:
            continue
        edges = estimates.bin_edges(pooled, True) if discrete else None
        marginals.note_far_tails(pooled, element.label, notes)
        for chain, draws in enumerate([pooled] if combined else element.values):
            draws = draws[np.isfinite(draws)]
            if not draws.size:
                continue
            style = canvas.line_style(options, **_series_style(row, index, chain))
            shade = fill or ({"alpha": 0.1} if discrete else None)
            marginals.draw_outline(ax, draws, edges, fill=shade, **style)
            if rug:
                shown = scatter_subset(draws[None], _MOST_MARKS, notes, "draws in each rug")
                canvas.add_rug(ax, draws[shown], color=style["color"], alpha=0.3)
    if not ax.lines:
        canvas.say_empty(ax)
    elif discrete:
        marginals.whole_ticks(ax.xaxis)


def _draw_chains(
    ax: Axes, row: Sequence[Element], most: int, notes: Notes, options: Options
) -> None:
    draws = row[0].values.shape[1]
    look = {"linewidth": 0.7, "alpha": 0.6, "marker": "o" if draws == 1 else "none"}
    for index, element in enumerate(row):
        for chain, series in enumerate(element.values):
            shown = envelope(series, most, notes)
            # Dashes cannot be told apart on a jagged line, and are slow to draw.
            color = _series_style(row, index, chain)["color"]
            ax.plot(shown, series[shown], **canvas.line_style(options, color=color, **look))
    ax.set_xlim(0, max(draws - 1, 1))
    if all(estimates.is_discrete(element.values) for element in row):
        marginals.whole_ticks(ax.yaxis)


def _mark_divergences(
    left: Axes,
    right: Axes | None,
    row: Sequence[Element],
    diverging: np.ndarray,
    edge: float,
    notes: Notes,
) -> None:
    values = np.stack([element.values[diverging] for element in row])
    shown = scatter_subset(values, _MOST_MARKS, notes, "divergences")
    style = {"color": canvas.foreground(), "edge": edge, "label": "divergence", "zorder": 3}
    canvas.add_rug(left, values[:, shown], **style)
    if right is not None:
        canvas.add_rug(right, np.nonzero(diverging)[1][shown], **style)


def _marked_values(
    lines: Any, variables: Sequence[Draws], rows: Sequence[Row], others: set[str]
) -> list[list[float]]:
    """For each row, the values that `lines` marks in it."""
    if isinstance(lines, Mapping):
        lines = [(name, {}, value) for name, value in lines.items()]
    marked: list[list[float]] = [[] for _ in rows]
    named = {variable.name: variable for variable in variables}
    for line in lines or ():
        if not isinstance(line, list | tuple) or len(line) != 3:
            raise ValueError(f"Each of lines must be (name, {{dim: label}}, value), not {line!r}.")
        name, selection = name_of(line[0]), line[1] or {}
        if name not in named:
            # A point such as find_MAP's holds the hidden, transformed variables too.
            if not is_hidden(name) and name not in others:
                canvas.logger.warning("lines names %r, which is not in this plot.", name)
            continue
        values = for_elements(named[name], line[2], f"the line for {name}").ravel()
        one_each = not selection and values.size == named[name].size
        for found, (_, row) in zip(marked, rows, strict=True):
            positions = [
                e.position for e in row if e.variable.name == name and e.matches(selection)
            ]
            if positions:
                found.extend(values[positions] if one_each else values)
    return marked


def _priors_by_name(priors: Any, variables: Sequence[Draws]) -> dict[str, Any]:
    names = [variable.name for variable in variables]
    if priors is None:
        return {}
    if isinstance(priors, Mapping):
        by_name = {name_of(name): prior for name, prior in priors.items()}
        if by_name and by_name.keys().isdisjoint(names):
            raise ValueError(f"priors names {list(by_name)}, but the plot shows {names}.")
        return by_name
    priors = priors if isinstance(priors, list | tuple) else [priors]
    if len(priors) != len(names):
        raise ValueError(f"priors has {len(priors)} entries for the variables {names}.")
    return dict(zip(names, priors, strict=True))


def _draw_prior(
    ax: Axes, prior: Any, row: Sequence[Element], notes: Notes, style: dict[str, Any]
) -> None:
    """The prior over the range of the posterior, which a vague prior must not squeeze."""
    variable, limits = row[0].variable, ax.get_xlim()
    discrete = all(estimates.is_discrete(element.values) for element in row)
    x = np.linspace(*limits, 400)
    if discrete:
        x, style = np.unique(np.rint(x)), {"drawstyle": "steps-mid", **style}
    density = _prior_density(getattr(prior, "distribution", prior), x, variable, discrete)
    if density.shape[1] == variable.size:
        density = density[:, [element.position for element in row]]
    for curve in np.unique(density, axis=1).T:
        ax.plot(x, curve, **style)
    ax.set_xlim(limits)


def _prior_density(prior: Any, x: np.ndarray, variable: Draws, discrete: bool) -> np.ndarray:
    """Densities at `x`, as (len(x), elements), or (len(x), 1) if the elements share one."""
    points = x.reshape(-1, *[1] * len(variable.shape))
    if hasattr(prior, "logp"):
        return np.exp(prior.logp(points).eval()).reshape(x.size, -1)
    if hasattr(prior, "cdf"):
        return getattr(prior, "pmf" if hasattr(prior, "pmf") else "pdf")(points).reshape(x.size, -1)
    draws = as_floats(prior, f"the prior of {variable.name}")
    by_element = draws.ndim > len(variable.shape) > 0 and draws.shape[-1] == variable.shape[-1]
    curves = []
    for column in draws.reshape(-1, variable.size if by_element else 1).T:
        column = column[np.isfinite(column)]
        if discrete:
            curves.append(np.mean(column == x[:, None], axis=1))
        elif column.size and column.min() < column.max():
            curves.append(np.interp(x, *estimates.kde(column), left=0, right=0))
        else:
            raise ValueError(f"The prior of {variable.name!r} must be a distribution or draws.")
    return np.stack(curves, axis=1)


traceplot = plot_trace
