"""Predictive checks: the data among data sets that the model predicts."""

from __future__ import annotations

import logging
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes

from ppl.common.choices import one_of
from ppl.common.old_keywords import old_form, old_keywords
from ppl.common.seeds import RandomSeed, generator
from ppl.plots import canvas, estimates, marginals
from ppl.plots.canvas import Notes, Size, as_written, indexable_axes, scatter_subset
from ppl.plots.keywords import explain_keywords
from ppl.plots.selection import Coords, as_floats, choose, note_left_out
from ppl.plots.splitting import split_pairs
from ppl.trace import Draws, groups, select

_MOST_POOLED_VALUES = 2_000_000
_MOST_AVERAGED_CURVES = 200
_FEWEST_FOR_A_DENSITY = 5
_DOTS: dict[str, Any] = {"linestyle": "none", "marker": "o", "markeredgewidth": 0}


@old_form(indexable_axes)
@old_keywords
@explain_keywords
def plot_ppc(
    data: Any,
    kind: str = "kde",
    alpha: float | None = None,
    mean: bool = True,
    observed: bool | None = None,
    *,
    var_names: Any = None,
    filter_vars: str | None = None,
    coords: Coords = None,
    flatten: Any = None,
    data_pairs: Mapping[str, str] | None = None,
    group: str = "posterior",
    num_pp_samples: int | None = None,
    random_seed: RandomSeed = 0,
    color: Any = "C0",
    colors: Sequence[Any] | None = None,
    legend: bool = True,
    max_panels: int = 12,
    grid: tuple[int, int] | None = None,
    figsize: Size = None,
    textsize: float | None = None,
    ax: Any = None,
) -> Any:
    """Plot the distribution of the observed data among those of data sets that the model predicts.

    `data` is the result of `sample_posterior_predictive`, or of `sample_prior_predictive` with
    `group="prior"`, or a trace or InferenceData extended by one. `kind` is "kde", "cumulative"
    or "scatter". `num_pp_samples` predicted sets are drawn (100; 5 for "scatter"), and `mean`
    adds the average of their curves. `colors` are for the predicted, the observed and the mean.
    `data_pairs` maps an observed name to a predicted one, where they differ. `flatten` lists the
    dimensions to pool, by default all; each label of the others gets a panel.

    `observed` says whether to draw the data: by default, only in a posterior check. `alpha` and
    `color` are the opacity and colour of the predicted sets, and `random_seed` fixes which are
    drawn.

    >>> pm.plot_ppc(pm.sample_posterior_predictive(trace, model=model), num_pp_samples=50)
    """
    one_of("kind", kind, ("kde", "cumulative", "scatter"))
    one_of("group", group, ("posterior", "prior"))
    canvas.check_count("max_panels", max_panels)
    if num_pp_samples is not None:
        canvas.check_count("num_pp_samples", num_pp_samples)
    palette = canvas.series_colors(colors or [color, canvas.foreground(), "C1"], 3)
    notes = Notes()
    pairs = _observed_and_predicted(data, group, var_names, filter_vars, coords, data_pairs or {})
    pairs = split_pairs(pairs, flatten)
    if cut := [seen.name for seen, _ in pairs[max_panels:]]:
        note_left_out(notes, f"{max_panels} of {len(pairs)} variables", cut, "max_panels")
    pairs = pairs[:max_panels]
    show_data = group == "posterior" if observed is None else observed
    rng = generator(random_seed)

    axes, panels = canvas.panel_grid(len(pairs), ax, grid, figsize, (5, 3.6))
    for panel, (seen, predicted) in zip(panels, pairs, strict=True):
        actual = as_floats(seen.values, seen.name).ravel()
        sets = predicted.values.reshape(-1, predicted.size)
        # Where a datum is missing, so is what its prediction would be compared with.
        present = np.isfinite(actual) if actual.size == predicted.size else slice(None)
        order = rng.permutation(len(sets))
        pooled = as_floats(sets[order[: 1 + _MOST_POOLED_VALUES // predicted.size]], seen.name)
        count = num_pp_samples or (5 if kind == "scatter" else 100)
        replicates = as_floats(sets[order[:count]], seen.name)[:, present]
        averaged = len(pooled)
        actual, pooled = actual[np.isfinite(actual)], pooled[:, present]
        if lost := np.count_nonzero(~np.isfinite(pooled)):
            notes.add(f"{seen.name}: left out {lost:,} predictions that are NaN or infinite.")
        pooled = pooled[np.isfinite(pooled)]
        panel.set_xlabel(seen.name, **as_written(seen.name))
        if not pooled.size:
            canvas.say_empty(panel)
            continue

        few = actual.size < _FEWEST_FOR_A_DENSITY and kind != "scatter"
        if num_pp_samples is None and count < len(sets) and not few:
            notes.add(f"Showing {count} of {len(sets):,} predicted data sets.", logging.INFO)
        layers = _Layers(panel, kind, pooled, actual if show_data else actual[:0], notes)
        entries = []
        if few:
            # So few values have no distribution to speak of: show where they fall in the whole.
            whole = layers.draw(pooled, color=palette[0], fill={"alpha": 0.3})
            entries.append((whole, f"{group} predictive"))
        else:
            opacity = alpha if alpha is not None else 0.6 if kind == "scatter" else 0.2
            for row, values in enumerate(replicates, start=1):
                layers.draw(values, row, color=palette[0], alpha=opacity, linewidth=0.8)
            look = _DOTS if kind == "scatter" else {}
            entries.append((canvas.line_sample(color=palette[0], **look), f"{group} predictive"))
            if mean:
                if layers.are_densities:
                    averaged = min(max(count, min(averaged, _MOST_AVERAGED_CURVES)), len(sets))
                curves = (as_floats(sets[i], seen.name)[present] for i in order[:averaged])
                line = layers.draw_mean(pooled, curves, len(replicates), color=palette[2])
                entries.append((line, f"{group} predictive mean"))
        if mean and averaged < len(sets):
            notes.add(f"The mean is of {averaged:,} predicted data sets.", logging.INFO)
        if show_data and actual.size:
            style = {"color": palette[1], "linewidth": 2, "zorder": 3, "label": "observed"}
            if few:
                lines = [panel.axvline(value, **style) for value in actual]
            else:
                lines = [layers.draw(actual, 0, **style)]
            entries.append((lines[0], "observed"))
        if kind != "cumulative":
            panel.set_yticks([])
            marginals.note_far_tails(pooled, f"predicted {seen.name}", notes)
            if show_data and kind == "kde" and not few:
                marginals.note_far_tails(actual, f"observed {seen.name}", notes)
        if legend and panel is panels[0]:
            canvas.add_legend(panel, entries, loc="lower right" if kind == "cumulative" else "best")
    canvas.finish(panels, notes, textsize, own_figure=ax is None)
    return axes


class _Layers:
    """Draws data sets on one axes in one manner, and on the same bins if they are whole numbers."""

    def __init__(
        self, ax: Axes, kind: str, pooled: np.ndarray, actual: np.ndarray, notes: Notes
    ) -> None:
        self.ax, self.kind, self.notes, self.edges = ax, kind, notes, None
        self.support = estimates.bulk_range(pooled)
        if estimates.is_discrete(pooled) and estimates.is_discrete(actual):
            ends = [estimates.bulk_range(values) for values in (pooled, actual) if values.size]
            self.edges = estimates.bin_edges(np.ravel(ends), True)
            marginals.whole_ticks(ax.xaxis)

    @property
    def are_densities(self) -> bool:
        return self.kind == "kde" and self.edges is None

    def draw(self, values: np.ndarray, row: int = 0, **style: Any) -> Any:
        values = values[np.isfinite(values)]
        if not values.size:
            return None
        if self.are_densities:
            return marginals.draw_curve(self.ax, values, support=self.support, **style)
        if self.kind == "kde":
            return marginals.draw_outline(self.ax, values, self.edges, **style)
        if self.kind == "cumulative":
            style.pop("fill", None)
            return self.ax.plot(*estimates.ecdf(values), drawstyle="steps-post", **style)[0]
        values = values[scatter_subset(values[None], 1000, self.notes, "values in a row")]
        spread = 0.25 if values.size > 20 else 0
        jitter = np.random.default_rng(row).uniform(-spread, spread, values.size)
        size = float(np.clip(40 / np.sqrt(values.size), 2, 6))
        return self.ax.plot(values, row + jitter, markersize=size, **_DOTS, **style)[0]

    def draw_mean(
        self, pooled: np.ndarray, sets: Iterable[np.ndarray], rows: int, color: Any
    ) -> Any:
        style = {"color": color, "linestyle": "--", "linewidth": 2, "zorder": 4}
        if self.are_densities:
            # The density of the pool is another curve: more values make its kernel narrower.
            finite = (values[np.isfinite(values)] for values in sets)
            curves = [
                estimates.kde(x, support=self.support) for x in finite if x.size and np.ptp(x)
            ]
            if curves:
                return marginals.draw_line(self.ax, *estimates.mean_curve(curves), **style)
        if self.kind != "scatter":
            return self.draw(pooled, **style)
        x, density = estimates.outline_between(pooled, *self.support)
        return self.ax.plot(x, rows * density / density.max(), **style)[0]


def _observed_and_predicted(
    data: Any,
    group: str,
    var_names: Any,
    filter_vars: str | None,
    coords: Coords,
    data_pairs: Mapping[str, str],
) -> list[tuple[Draws, Draws]]:
    predictive = f"{group}_predictive"
    if missing := [name for name in (predictive, "observed_data") if name not in groups(data)]:
        is_prior = group != "prior" and "prior_predictive" in groups(data)
        raise ValueError(
            f"plot_ppc needs {' and '.join(missing)}, but the data has only {groups(data)}. "
            f"Pass the result of sample_{predictive}"
            + (', or group="prior" for a prior check.' if is_prior else ".")
        )
    of_data = {dim: at for dim, at in (coords or {}).items() if dim not in ("chain", "draw")}
    seen = choose(data, var_names, filter_vars, of_data, "observed_data")
    predicted = select(data, coords=coords, group=predictive)
    names = [data_pairs.get(variable.name, variable.name) for variable in seen]
    absent = [name for name in names if name not in predicted]
    if absent and (var_names is not None or len(absent) == len(names)):
        raise ValueError(
            f"{predictive} has no draws of {absent}, only of {list(predicted)}. "
            "Use data_pairs if they go by other names."
        )
    pairs = [(v, predicted[name]) for v, name in zip(seen, names, strict=True) if name in predicted]
    return [(v, draws.arranged(draws.dims, v.coords)) for v, draws in pairs]
