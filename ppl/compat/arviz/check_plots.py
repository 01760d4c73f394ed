"""Plots that hold predictions against data: p-values, calibration and separation."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
from matplotlib.axes import Axes

from ppl.common.choices import one_of
from ppl.common.old_keywords import old_keywords
from ppl.compat.arviz.scores import loo_pit, share_below
from ppl.plots import canvas, marginals
from ppl.plots.canvas import Notes, Options, Size, as_written
from ppl.plots.predictive import _observed_and_predicted
from ppl.plots.selection import Coords, as_floats, finite_draws, note_left_out
from ppl.plots.splitting import split_pairs
from ppl.stats import interval_probability
from ppl.trace import select

_STATISTICS: dict[str, Callable[..., Any]] = {"mean": np.mean, "median": np.median, "std": np.std}
_UNIT = np.linspace(0, 1, 201)


@old_keywords
def plot_bpv(
    data: Any,
    kind: str = "u_value",
    t_stat: Any = "median",
    bpv: bool = True,
    plot_mean: bool = True,
    reference: str | None = "analytical",
    *,
    mse: bool = False,
    n_ref: int = 100,
    hdi_prob: float | None = None,
    color: Any = "C0",
    data_pairs: Mapping[str, str] | None = None,
    var_names: Any = None,
    filter_vars: str | None = None,
    coords: Coords = None,
    flatten: Any = None,
    group: str = "posterior",
    plot_ref_kwargs: Options = None,
    max_panels: int = 12,
    grid: tuple[int, int] | None = None,
    figsize: Size = None,
    textsize: float | None = None,
    ax: Any = None,
) -> Any:
    """Plot Bayesian p-values, from data with predictive draws as for `plot_ppc`.

    "u_value" is the density, over observations, of the share of predictions below each: flat if
    the model is calibrated. "p_value" is the density, over draws, of the share of observations
    that exceed their prediction. The `reference` shows a calibrated model's, as a band or curve
    ("analytical") or as `n_ref` "samples". "t_stat" is the density of a statistic of predicted
    data sets ("mean", "median", "std", a quantile or a function), with the observed one as a dot.

    >>> az.plot_bpv(trace, kind="t_stat", t_stat="std")
    """
    one_of("kind", kind, ("u_value", "p_value", "t_stat"))
    one_of("reference", reference, ("analytical", "samples", None))
    one_of("group", group, ("posterior", "prior"))
    canvas.check_count("n_ref", n_ref)
    canvas.check_count("max_panels", max_panels)
    probability, notes = interval_probability(hdi_prob), Notes()
    pairs = _observed_and_predicted(data, group, var_names, filter_vars, coords, data_pairs or {})
    pairs = split_pairs(pairs, flatten)
    if cut := [seen.name for seen, _ in pairs[max_panels:]]:
        note_left_out(notes, f"{max_panels} of {len(pairs)} variables", cut, "max_panels")
    axes, panels = canvas.panel_grid(min(len(pairs), max_panels), ax, grid, figsize, (5, 3.6))
    for panel, (observed, draws) in zip(panels, pairs, strict=False):
        if observed.shape != draws.shape:
            raise ValueError(
                f"{observed.name!r} has shape {observed.shape}, and its predictions {draws.shape}."
            )
        seen = as_floats(observed.values, observed.name).ravel()
        sets = as_floats(draws.values, draws.name).reshape(-1, seen.size)[:, np.isfinite(seen)]
        seen = seen[np.isfinite(seen)]
        panel.set_title(observed.name, **as_written(observed.name))
        if not seen.size:
            canvas.say_empty(panel, "no observations")
        elif kind == "u_value":
            _draw_uniform(panel, seen.size, reference, n_ref, probability, plot_ref_kwargs)
            density = _unit_density(share_below(seen, sets.T))
            label = f"mse={100 * np.mean((density - 1) ** 2):.2f}" if mse else None
            marginals.draw_line(panel, _UNIT, density, color=color, label=label)
            panel.set_xlim(0, 1)
        elif kind == "p_value":
            heads = np.random.default_rng(0).random(sets.shape) < 0.5
            shares = np.mean((sets < seen) | (sets == seen) & heads, axis=1)
            marginals.draw_curve(panel, shares, color=color)
            _draw_binomial(panel, seen.size, len(sets), reference, n_ref, plot_ref_kwargs)
        else:
            actual, predicted = _statistic(t_stat, seen, sets)
            predicted = finite_draws(predicted, observed.name, notes)
            label = f"bpv={np.mean(predicted <= actual):.2f}" if bpv else None
            marginals.draw_curve(panel, predicted, color=color, label=label)
            marginals.note_far_tails(predicted, observed.name, notes)
            if plot_mean:
                panel.plot(actual, 0, "o", color=color, mec=canvas.foreground(), clip_on=False)
        if kind != "u_value":
            panel.set_yticks([])
        if panel.get_legend_handles_labels()[0]:  # with those of earlier calls on these axes
            panel.legend(loc="upper right")
    canvas.finish(panels, notes, textsize, own_figure=ax is None)
    return axes


def _statistic(t_stat: Any, seen: np.ndarray, sets: np.ndarray) -> tuple[float, np.ndarray]:
    """Of the data, and of each predicted data set."""
    if callable(t_stat):
        return float(t_stat(seen)), np.array([float(t_stat(row)) for row in sets])
    if t_stat in _STATISTICS:
        return _STATISTICS[t_stat](seen), _STATISTICS[t_stat](sets, axis=1)
    try:
        return np.quantile(seen, float(t_stat)), np.quantile(sets, float(t_stat), axis=1)
    except (ValueError, TypeError):
        raise ValueError(
            f"t_stat must be 'mean', 'median', 'std', a quantile or a function, not {t_stat!r}."
        ) from None


def _unit_density(shares: np.ndarray) -> np.ndarray:
    """On `_UNIT`, reflected at 0 and 1. The kernel's width follows the count alone, so that the
    curves of uniform samples are a fair reference."""
    from scipy.ndimage import gaussian_filter1d

    cells = len(_UNIT) - 1
    heights = np.histogram(shares, _UNIT, density=True)[0]
    smooth = gaussian_filter1d(heights, 0.26 * shares.size**-0.2 * cells, mode="reflect")
    return np.interp(_UNIT, (_UNIT[1:] + _UNIT[:-1]) / 2, smooth)


def _draw_uniform(
    ax: Axes, size: int, reference: str | None, count: int, probability: float, options: Options
) -> None:
    """What `_unit_density` makes of uniform samples: their curves, or a pointwise band."""
    if reference is None:
        return
    rng, is_band = np.random.default_rng(1), reference == "analytical"
    curves = np.array([_unit_density(rng.random(size)) for _ in range(400 if is_band else count)])
    if is_band:
        band = np.quantile(curves, [(1 - probability) / 2, (1 + probability) / 2], axis=0)
        ax.fill_between(_UNIT, *band, **{"color": "0.5", "alpha": 0.25, **(options or {})})
    else:
        ax.plot(_UNIT, curves.T, **canvas.line_style(options, color="0.5", alpha=0.15))


def _draw_binomial(
    ax: Axes, size: int, draws: int, reference: str | None, count: int, options: Options
) -> None:
    """The share of heads in `size` tosses of a fair coin."""
    from scipy.stats import binom

    if reference == "analytical":
        low, high = binom.interval(0.9999, size, 0.5)
        heads = np.arange(low, high + 1)
        style = canvas.line_style(options, color=canvas.foreground(), linestyle="--")
        ax.plot(heads / size, size * binom.pmf(heads, size, 0.5), **style)
    elif reference == "samples":
        for shares in np.random.default_rng(1).binomial(size, 0.5, (count, draws)) / size:
            marginals.draw_curve(ax, shares, **canvas.line_style(options, color="0.5", alpha=0.15))


@old_keywords
def plot_loo_pit(
    idata: Any = None,
    y: Any = None,
    y_hat: Any = None,
    log_weights: Any = None,
    ecdf: bool = False,
    *,
    ecdf_fill: bool = True,
    n_unif: int = 100,
    use_hdi: bool = False,
    hdi_prob: float | None = None,
    color: Any = "C0",
    legend: bool = True,
    plot_kwargs: Options = None,
    plot_unif_kwargs: Options = None,
    hdi_kwargs: Options = None,
    fill_kwargs: Options = None,
    figsize: Size = None,
    textsize: float | None = None,
    ax: Any = None,
) -> Axes:
    """Plot the density of `loo_pit` among those of uniform samples, or with `use_hdi` in a band.

    `ecdf` plots its distribution function less the uniform one, in a pointwise band.

    >>> az.plot_loo_pit(trace, y="y", ecdf=True)
    """
    from scipy.stats import binom

    if ecdf and use_hdi:
        raise ValueError("use_hdi is for the density, so it cannot go with ecdf.")
    canvas.check_count("n_unif", n_unif)
    probability = interval_probability(hdi_prob)
    shares = np.ravel(np.asarray(loo_pit(idata, y=y, y_hat=y_hat, log_weights=log_weights)))
    shares = np.sort(shares[~np.isnan(shares)])
    panel, size = canvas.panel_grid(1, ax, None, figsize)[1][0], shares.size
    style = canvas.line_style(plot_kwargs, color=color, linewidth=2, label="LOO-PIT", zorder=3)
    if ecdf:
        band = np.array(binom.interval(probability, size, _UNIT)) / size - _UNIT
        if ecdf_fill:
            shade = {"color": "0.5", "alpha": 0.25, **(fill_kwargs or {})}
            panel.fill_between(_UNIT, *band, **shade)
        else:
            panel.plot(_UNIT, band.T, **canvas.line_style(plot_unif_kwargs, color="0.5"))
        panel.plot(_UNIT, np.searchsorted(shares, _UNIT, "right") / size - _UNIT, **style)
    else:
        look = ("analytical", hdi_kwargs) if use_hdi else ("samples", plot_unif_kwargs)
        _draw_uniform(panel, size, look[0], n_unif, probability, look[1])
        marginals.draw_line(panel, _UNIT, _unit_density(shares), **style)
    panel.set_xlim(0, 1)
    if legend:
        panel.legend(loc="upper right")
    canvas.finish(panel, Notes(), textsize, own_figure=ax is None)
    return panel


@old_keywords
def plot_separation(
    idata: Any = None,
    y: Any = None,
    y_hat: Any = None,
    y_hat_line: bool = False,
    expected_events: bool = False,
    *,
    color: Any = "C0",
    legend: bool = True,
    plot_kwargs: Options = None,
    y_hat_line_kwargs: Options = None,
    exp_events_kwargs: Options = None,
    figsize: Size = None,
    textsize: float | None = None,
    ax: Any = None,
) -> Axes:
    """Plot binary outcomes in the order of their predicted probabilities, with ones dark.

    `y` and `y_hat` are names in `idata`, or arrays of outcomes and probabilities.
    `expected_events` marks where the ones would begin if the separation were perfect.

    >>> az.plot_separation(trace, y="y")
    """
    if isinstance(y, str) and (y_hat is None or isinstance(y_hat, str)):
        names = {y: y_hat or y}
        ((seen, draws),) = _observed_and_predicted(idata, "posterior", y, None, None, names)
        y, y_hat = seen.values, draws.values.mean(axis=(0, 1))
    elif isinstance(y, str):
        y = select(idata, y, group="observed_data")[y].values
    elif isinstance(y_hat, str):
        y_hat = select(idata, y_hat, group="posterior_predictive")[y_hat].values.mean(axis=(0, 1))
    elif y is None or y_hat is None:
        raise ValueError("plot_separation needs y as a name in idata, or both y and y_hat.")
    outcomes, chances = as_floats(y, "y").ravel(), as_floats(y_hat, "y_hat").ravel()
    if outcomes.size != chances.size:
        raise ValueError(f"y has {outcomes.size} values, but y_hat has {chances.size}.")
    order = np.argsort(chances, kind="stable")
    order = order[~np.isnan(outcomes[order])]
    outcomes, chances = outcomes[order], chances[order]
    if not outcomes.size or not np.isin(outcomes, (0, 1)).all():
        raise ValueError("plot_separation needs outcomes y that are 0 or 1.")
    panel = canvas.panel_grid(1, ax, None, figsize or (8, 1.5))[1][0]
    edges, fill = np.linspace(0, 1, outcomes.size + 1), {"color": color, **(plot_kwargs or {})}
    panel.stairs(1 - outcomes, edges, fill=True, **(fill | {"alpha": 0.3}))
    panel.stairs(outcomes, edges, fill=True, **fill)
    if y_hat_line:
        style = canvas.line_style(y_hat_line_kwargs, color=canvas.foreground(), label="predicted")
        panel.plot((edges[1:] + edges[:-1]) / 2, chances, **style)
    if expected_events:
        mark = {"color": canvas.foreground(), "marker": "^", "label": "expected events"}
        panel.scatter(1 - chances.mean(), 0, clip_on=False, **{**mark, **(exp_events_kwargs or {})})
    panel.set(xlim=(0, 1), ylim=(0, 1), xticks=[], yticks=[])
    if legend and (y_hat_line or expected_events):
        panel.legend(loc="upper left")
    canvas.finish(panel, Notes(), textsize, own_figure=ax is None)
    return panel
