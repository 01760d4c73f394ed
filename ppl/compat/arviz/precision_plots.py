"""Plots of how precisely the draws estimate each part of a distribution."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np
from matplotlib.axes import Axes

from ppl.common.choices import one_of
from ppl.common.old_keywords import old_keywords
from ppl.plots import canvas
from ppl.plots.canvas import Notes, Options, Size, as_written
from ppl.plots.selection import Coords, choose, fit_elements, sampler_statistic
from ppl.stats import ess, mcse
from ppl.trace import Draws

_DOTS = {"marker": "o", "linestyle": "none"}


def _of(statistic: Callable[..., Any], chains: np.ndarray, method: str, **options: Any) -> float:
    return float(statistic({"x": Draws("x", chains)}, method=method, **options)["x"])


@old_keywords
def plot_ess(
    idata: Any,
    var_names: Any = None,
    filter_vars: str | None = None,
    kind: str = "local",
    relative: bool = False,
    coords: Coords = None,
    *,
    rug: bool = False,
    rug_kind: str = "diverging",
    n_points: int = 20,
    extra_methods: bool = False,
    min_ess: float = 400,
    extra_kwargs: Options = None,
    hline_kwargs: Options = None,
    rug_kwargs: Options = None,
    max_panels: int = 24,
    grid: tuple[int, int] | None = None,
    figsize: Size = None,
    textsize: float | None = None,
    ax: Any = None,
    **kwargs: Any,
) -> Any:
    """Plot the effective sample size of `n_points` intervals ("local") or of each "quantile".

    "evolution" plots the bulk and tail ESS of ever longer beginnings of the chains. `rug` marks
    the quantiles of divergent draws, and `extra_methods` adds the ESS of the mean and the sd.
    Other keywords style the points.

    >>> az.plot_ess(trace, var_names=["tau"], kind="quantile")
    """
    one_of("kind", kind, ("local", "quantile", "evolution"))
    canvas.check_count("n_points", n_points)
    if kind == "evolution" and (rug or extra_methods):
        raise ValueError("rug and extra_methods are for the kinds 'local' and 'quantile'.")
    notes, flags = Notes(), _flags(idata, rug_kind, coords) if rug else None
    variables = choose(idata, var_names, filter_vars, coords)
    elements = fit_elements(variables, ("max_panels", max_panels), notes)
    axes, panels = canvas.panel_grid(len(elements), ax, grid, figsize)
    for panel, element in zip(panels, elements, strict=True):
        chains, counts = element.values, element.values.size
        if kind == "evolution":
            lengths = np.unique(np.arange(1, n_points + 1) * chains.shape[1] // n_points)
            lengths = lengths[lengths > 0]
            x = counts = lengths * len(chains)
            for method, options in (("bulk", kwargs), ("tail", {**kwargs, **(extra_kwargs or {})})):
                sizes = [_of(ess, chains[:, :n], method, relative=relative) for n in lengths]
                panel.plot(x, sizes, **canvas.line_style(options, marker="o", label=method))
            panel.legend(loc="upper left")
        else:
            if kind == "local":
                x = np.arange(n_points) / n_points
                probs: Any = [(i / n_points, (i + 1) / n_points) for i in range(n_points)]
            else:
                x = probs = np.linspace(1 / n_points, 1 - 1 / n_points, n_points)
            sizes = [_of(ess, chains, kind, prob=prob, relative=relative) for prob in probs]
            panel.plot(x, sizes, **canvas.line_style(kwargs, **_DOTS))
            if extra_methods:
                _draw_moments(panel, ess, chains, extra_kwargs, relative=relative)
            _draw_flags(panel, chains, flags, rug_kwargs)
        style = canvas.line_style(hline_kwargs, color="0.5", linestyle="--")
        if relative and kind == "evolution":
            panel.plot(x, min_ess / counts, **style)
        else:
            panel.axhline(min_ess / counts if relative else min_ess, **style)
        panel.set_xlabel("draws of all chains" if kind == "evolution" else "quantile")
        panel.set_ylabel("relative ESS" if relative else "ESS")
        panel.update_datalim([(x[0], 0)])
        panel.autoscale_view()
        panel.set_title(element.label, **as_written(element.label))
    canvas.finish(panels, notes, textsize, own_figure=ax is None)
    return axes


@old_keywords
def plot_mcse(
    idata: Any,
    var_names: Any = None,
    filter_vars: str | None = None,
    coords: Coords = None,
    errorbar: bool = False,
    *,
    extra_methods: bool = False,
    rug: bool = False,
    rug_kind: str = "diverging",
    n_points: int = 20,
    extra_kwargs: Options = None,
    rug_kwargs: Options = None,
    max_panels: int = 24,
    grid: tuple[int, int] | None = None,
    figsize: Size = None,
    textsize: float | None = None,
    ax: Any = None,
    **kwargs: Any,
) -> Any:
    """Plot the Monte Carlo error of `n_points` quantiles, or with `errorbar` those with theirs.

    The other arguments are those of `plot_ess`.

    >>> az.plot_mcse(trace, var_names=["tau"], extra_methods=True)
    """
    canvas.check_count("n_points", n_points)
    if errorbar and extra_methods:
        raise ValueError("extra_methods plots errors, and errorbar values: give one of them.")
    notes, flags = Notes(), _flags(idata, rug_kind, coords) if rug else None
    variables = choose(idata, var_names, filter_vars, coords)
    elements = fit_elements(variables, ("max_panels", max_panels), notes)
    axes, panels = canvas.panel_grid(len(elements), ax, grid, figsize)
    probs = np.linspace(1 / n_points, 1 - 1 / n_points, n_points)
    for panel, element in zip(panels, elements, strict=True):
        chains, style = element.values, canvas.line_style(kwargs, **_DOTS)
        errors = [_of(mcse, chains, "quantile", prob=prob) for prob in probs]
        if errorbar:
            panel.errorbar(probs, np.quantile(chains, probs), errors, **style)
        else:
            panel.plot(probs, errors, **style)
        if extra_methods:
            _draw_moments(panel, mcse, chains, extra_kwargs)
        _draw_flags(panel, chains, flags, rug_kwargs)
        panel.set(xlabel="quantile", ylabel="value ± MCSE" if errorbar else "MCSE")
        panel.set_title(element.label, **as_written(element.label))
    canvas.finish(panels, notes, textsize, own_figure=ax is None)
    return axes


def _flags(idata: Any, name: str, coords: Coords) -> np.ndarray:
    recorded = sampler_statistic(idata, name, coords)
    if recorded is None:
        raise ValueError(f"rug needs the sampler statistic {name!r}, which these draws lack.")
    return np.asarray(recorded.any(axis=-1))


def _draw_flags(ax: Axes, chains: np.ndarray, flags: np.ndarray | None, options: Options) -> None:
    if flags is not None:
        ranks = np.searchsorted(np.sort(chains, axis=None), chains[flags]) / chains.size
        canvas.add_rug(ax, ranks, **canvas.line_style(options, color=canvas.foreground()))


def _draw_moments(
    ax: Axes, statistic: Callable[..., Any], chains: np.ndarray, options: Options, **more: Any
) -> None:
    for method, dashes in (("mean", "-"), ("sd", ":")):
        look = {"color": canvas.foreground(), "linestyle": dashes, "label": method}
        ax.axhline(_of(statistic, chains, method, **more), **canvas.line_style(options, **look))
    ax.legend(loc="best")
