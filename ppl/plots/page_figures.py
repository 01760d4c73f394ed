"""The figures of a report, as images that a page can hold."""

from __future__ import annotations

import base64
import io
import math
import time
import warnings
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from ppl.common.progress import DELAY, Progress
from ppl.common.seeds import RandomSeed
from ppl.distributions.families.series import TimeSeries
from ppl.inference.forecasting.dates import as_times, is_dated
from ppl.inference.predictive import sample_posterior_predictive
from ppl.model import Model
from ppl.plots.canvas import Keywords
from ppl.plots.diagnostics import plot_energy
from ppl.plots.forest import plot_forest
from ppl.plots.posterior import plot_posterior
from ppl.plots.predictive import plot_ppc
from ppl.plots.series import plot_series
from ppl.plots.series_data import is_forecast
from ppl.plots.series_times import time_dim
from ppl.plots.traces import plot_trace
from ppl.trace import Draws, Trace, select
from ppl.trace.draws import listing
from ppl.trace.origin import Origin
from ppl.trace.warmup import after_warmup

LONGEST_LISTED = 30  # elements of a variable, in the table and the forest
_MOST_PANELS, _MOST_FOREST_ROWS, _MOST_SERIES, _MOST_CHAIN_ROWS = 12, 60, 6, 8
_REPLICATES, _REPLICATED_VALUES = 200, 10**7
_DPI, _PAGE_DPI = 130, 88

Job = tuple[str, Callable[[], Any] | None]  # a caption, and what draws the figure if there is one


class Figure(NamedTuple):
    caption: str
    image: str | None = None  # a data URL; without one, the caption says why
    width: int = 0


def figures(
    trace: Trace,
    model: Model | None,
    variables: list[Draws],
    forecast: Any,
    random_seed: RandomSeed,
    progressbar: bool,
) -> list[Figure]:
    """The main figures of a fit. The user's own figures and style are left as they were."""
    import matplotlib.pyplot as plt

    jobs = [
        *_estimates(trace, model, variables, forecast),
        _predictive_check(trace, model, random_seed),
        *_chains(trace, variables),
    ]
    progress, began, found = Progress(len(jobs)), time.monotonic(), []
    current = plt.gcf() if plt.get_fignums() else None
    with plt.ioff(), plt.style.context("default"):
        for caption, draw in jobs:
            before = set(plt.get_fignums())
            try:
                found.append(Figure(caption) if draw is None else _rendered(caption, draw()))
            finally:
                for number in set(plt.get_fignums()) - before:
                    plt.close(number)
            if progressbar and time.monotonic() - began > DELAY:
                progress.update(len(found), "figures", last=len(found) == len(jobs))
    if current is not None:
        plt.figure(current)
    return [figure for figure in found if figure.caption]


def _rendered(caption: str, axes: Any) -> Figure:
    """A PNG; or if matplotlib's font lacks some letters, an SVG whose text the browser sets."""
    import matplotlib

    figure, file, kind = np.ravel(axes)[0].figure, io.BytesIO(), "png"
    with warnings.catch_warnings(record=True) as said:
        warnings.filterwarnings("always", "Glyph")
        figure.savefig(file, format="png", dpi=_DPI)
        if any(str(x.message).startswith("Glyph") for x in said):
            file, kind = io.BytesIO(), "svg+xml"
            with matplotlib.rc_context({"svg.fonttype": "none", "svg.hashsalt": "ppl"}):
                figure.savefig(file, format="svg", metadata={"Date": None})
    data = file.getvalue()
    if kind != "png":  # XML may hold no control characters
        data = data.translate(None, bytes(set(range(32)) - set(b"\t\n\r")))
    url = f"data:image/{kind};base64,{base64.b64encode(data).decode()}"
    return Figure(caption, url, round(_PAGE_DPI * figure.get_figwidth()))


def _fitting(
    variables: list[Draws], room: int, size: Callable[[Draws], int]
) -> tuple[list[str], str]:
    """The names of the first variables that there is room for, and words for the others."""
    used = np.cumsum([size(x) for x in variables])
    count = max(1, int(np.searchsorted(used, room, side="right")))
    left = [x.name for x in variables[count:]]
    return [x.name for x in variables[:count]], f" Not shown: {listing(left, 6)}." * bool(left)


def _estimates(
    trace: Trace, model: Model | None, variables: list[Draws], forecast: Any
) -> Iterator[Job]:
    walks = [] if model is None else model.variables
    walks = [x.name for x in walks if isinstance(x.distribution, TimeSeries)]
    series = [
        x
        for x in variables
        if x.name in walks
        or max(x.shape, default=0) > (LONGEST_LISTED if time_dim(x) else _MOST_FOREST_ROWS)
        or any(is_dated(as_times(labels[:2])) for labels in x.coords.values())
    ]
    scalars = [x for x in variables if not x.shape]
    vectors = [x for x in variables if x.shape and x not in series]
    if scalars:
        names, rest = _fitting(scalars, _MOST_PANELS, lambda x: 1)
        columns = min(len(names), 3)
        grid = math.ceil(len(names) / columns), columns
        size = 3.6 * columns, 2.6 * grid[0]
        caption = "The posterior of each parameter, with its mean and its narrowest interval."
        yield caption + rest, partial(plot_posterior, trace, names, grid=grid, figsize=size)
    if vectors:
        names, rest = _fitting(vectors, _MOST_FOREST_ROWS, lambda x: x.size)
        caption = "The median, the middle half and the narrowest interval of each element."
        options: Keywords = {"combined": True, "max_rows": _MOST_FOREST_ROWS}
        yield caption + rest, partial(plot_forest, trace, var_names=names, **options)
    names = [x.name for x in series]
    if forecast is not None:
        names = list(dict.fromkeys([*select(forecast), *names]))
    elif "predictions" in trace.groups():
        fitted, later = trace.group("posterior"), trace.group("predictions")
        names += [k for k, x in later.items() if k not in names and is_forecast(x, fitted)]
    if names:
        rest = f" Not shown: {listing(names[_MOST_SERIES:], 6)}." * (len(names) > _MOST_SERIES)
        draw = partial(plot_series, trace, names[:_MOST_SERIES], forecast=forecast)
        caption = "The median and central intervals of each long variable, along its dates or rows."
        yield caption + rest, partial(draw, max_panels=_MOST_SERIES)


def _predictive_check(trace: Trace, model: Model | None, random_seed: RandomSeed) -> Job:
    caption = "The data among data sets that the model predicts. They should look alike."
    observed = trace.origin.observed_data
    predicted: Any = trace
    if not observed:
        return "", None
    if "posterior_predictive" not in trace.groups():
        if model is None:
            return "There is no predictive check, since that needs the model.", None
        if difference := trace.origin.difference(Origin.of(model)):
            return f"There is no predictive check, since the model now has {difference}.", None
        kept, values = after_warmup(trace), sum(x.size for x in observed.values())
        count = min(_REPLICATES, max(1, _REPLICATED_VALUES // max(values, 1)))
        kept = kept[:: max(1, len(kept) * kept.nchains // count)]
        try:
            predicted = sample_posterior_predictive(
                kept, model=model, random_seed=random_seed, keep_observed=[]
            )
        except ValueError as error:
            return f"There is no predictive check: {error}", None
    drawn = predicted.group("posterior_predictive")
    both = [x for name, x in drawn.items() if name in observed]
    if not both:
        return "", None
    names, rest = _fitting(both, _MOST_SERIES, lambda x: 1)
    columns = min(len(names), 2)
    grid = math.ceil(len(names) / columns), columns
    size = 4 + 3.3 * columns, 3.6 * grid[0]
    count = min(50, math.prod(both[0].source.shape[:2]))
    options: Keywords = {"grid": grid, "figsize": size, "num_pp_samples": count}
    return caption + rest, partial(plot_ppc, predicted, var_names=names, **options)


def _chains(trace: Trace, variables: list[Draws]) -> Iterator[Job]:
    if small := sorted([x for x in variables if x.size <= 20], key=lambda x: bool(x.shape)):
        names, rest = _fitting(small, _MOST_CHAIN_ROWS, lambda x: 1)
        caption = "Each chain's density and draws. Chains should overlap, and show no trend."
        yield (
            caption + rest,
            partial(plot_trace, trace, names, figsize=(11, 0.4 + 1.7 * len(names))),
        )
    if len(trace.stat_arrays("energy")) == 1 and len(after_warmup(trace)) > 3:
        caption = "The sampler's energy and its changes. A BFMI under 0.3 means slow exploration."
        yield caption, partial(plot_energy, trace, figsize=(7.3, 3.4))
