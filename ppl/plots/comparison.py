"""The plot of a model comparison."""

from __future__ import annotations

from typing import Any

import numpy as np
from matplotlib.axes import Axes

from ppl.common.choices import one_of
from ppl.common.old_keywords import old_keywords
from ppl.plots import canvas
from ppl.plots.canvas import Notes, Options, Size, as_written
from ppl.plots.keywords import explain_keywords
from ppl.stats.criteria import SCALES


@old_keywords
@explain_keywords
def plot_compare(
    comp_df: Any,
    insample_dev: bool = True,
    plot_standard_error: bool = True,
    plot_ic_diff: bool = True,
    order_by_rank: bool = True,
    *,
    legend: bool = True,
    plot_kwargs: Options = None,
    figsize: Size = None,
    textsize: float | None = None,
    ax: Any = None,
) -> Axes:
    """Plot `comp_df`, the table that `compare` returns, with the best model on top.

    Open circles are the criterion with its standard error; filled ones (`insample_dev`) are
    the fit before the penalty. Triangles (`plot_ic_diff`) carry the standard error of the
    difference from the best model, which is the one to judge by. `plot_kwargs` may set
    `color_ic`, `marker_ic`, `color_dse`, `marker_dse`, `color_insample_dev` and
    `marker_insample_dev`.

    `plot_standard_error=False` leaves out the bars of the circles, and `order_by_rank=False` keeps
    the order of the table.

    >>> pm.plot_compare(pm.compare({"pooled": pooled, "hierarchical": hierarchical}))
    """
    columns = list(getattr(comp_df, "columns", ()))
    if {"elpd", "p"} <= set(columns):  # ArviZ 1 has no other criterion
        comp_df = comp_df.rename(columns={"elpd": "elpd_loo", "p": "p_loo"})
        columns = list(comp_df.columns)
    criterion = next((c for c in ("loo", "waic", "elpd_loo", "elpd_waic") if c in columns), None)
    if criterion is None or not {"rank", "se", "dse"} <= set(columns):
        raise ValueError("plot_compare needs the DataFrame that compare returns.")
    look = {"color_ic": "C0", "color_dse": "0.5", "color_insample_dev": canvas.foreground()}
    look |= {"marker_ic": "o", "marker_dse": "^", "marker_insample_dev": "o"}
    for key in plot_kwargs or ():
        one_of("Each key of plot_kwargs", key, list(look))
    look |= plot_kwargs or {}

    table = comp_df.sort_values("rank") if order_by_rank else comp_df
    short = criterion.removeprefix("elpd_")
    scale = next((table[c].iloc[0] for c in (f"{short}_scale", "scale") if c in columns), "log")
    factor = SCALES[scale]
    score, se, dse, penalty, rank = (
        table[column].to_numpy(float) for column in (criterion, "se", "dse", f"p_{short}", "rank")
    )
    y, best = np.arange(len(table)), rank.argmin()

    panel = canvas.panel_grid(1, ax, None, figsize or (8, 2 + 0.5 * len(table)))[1][0]
    panel.axvline(score[best], color="0.5", linestyle="--", linewidth=1)
    style = {"color": look["color_ic"], "fmt": look["marker_ic"], "mfc": panel.get_facecolor()}
    points = panel.errorbar(score, y, xerr=se if plot_standard_error else None, ms=7, **style)
    entries: list[tuple[Any, str]] = [(points, short.upper())]
    if plot_ic_diff and len(table) > 1:
        rest = y != best
        style = {"color": look["color_dse"], "fmt": look["marker_dse"], "elinewidth": 1}
        differences = panel.errorbar(score[rest], y[rest] - 0.25, xerr=dse[rest], **style)
        entries.append((differences, "difference from the best"))
    if insample_dev:
        style = {"color": look["color_insample_dev"], "marker": look["marker_insample_dev"]}
        (fits,) = panel.plot(score + factor * penalty, y, linestyle="none", zorder=3, **style)
        entries.append((fits, "in sample"))
    models = [str(name) for name in table.index]
    panel.set_yticks(y, models, **as_written(*models))
    panel.set_ylim(len(table) - 0.5, -0.5)
    better = "higher" if factor > 0 else "lower"
    panel.set_xlabel(f"{short.upper()}, {scale.replace('_', ' ')} scale ({better} is better)")
    if legend:
        canvas.add_legend(panel, entries, loc="lower center", bbox_to_anchor=(0.5, 1), ncols=3)
    canvas.finish(panel, Notes(), textsize, own_figure=ax is None)
    return panel


compareplot = plot_compare
