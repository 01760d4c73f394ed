"""The posterior plot: a distribution with its interval, estimate and reference values."""

from __future__ import annotations

import math
from collections.abc import Callable, Collection, Mapping, Sequence
from typing import Any, Literal

import numpy as np
from matplotlib.axes import Axes
from matplotlib.font_manager import FontProperties

from ppl.common.arrays import axes_of
from ppl.common.choices import one_of
from ppl.common.labels import share_labels
from ppl.common.old_keywords import old_form, old_keywords
from ppl.plots import canvas, estimates, marginals
from ppl.plots.canvas import LITERAL, Keywords, Notes, Size, as_written, indexable_axes
from ppl.plots.keywords import explain_keywords
from ppl.plots.selection import (
    Coords,
    Element,
    Transform,
    as_floats,
    choose,
    finite_draws,
    fit_elements,
    for_elements,
    unchosen,
)
from ppl.stats import hdi, interval_probability
from ppl.trace.pairing import are_labels

Format = Callable[[float], str]


@old_form(indexable_axes)
@old_keywords
@explain_keywords
def plot_posterior(
    data: Any,
    var_names: Any = None,
    *,
    filter_vars: str | None = None,
    coords: Coords = None,
    transform: Transform = None,
    group: str = "posterior",
    hdi_prob: float | Literal["hide"] | None = None,
    multimodal: bool = False,
    point_estimate: str | None = "auto",
    ref_val: Any = None,
    rope: Any = None,
    ref_val_color: Any = "C1",
    rope_color: Any = "C2",
    round_to: int | None = None,
    kind: str | None = None,
    bins: Any = None,
    bw: Any = "default",
    max_panels: int = 24,
    grid: tuple[int, int] | None = None,
    figsize: Size = None,
    textsize: float | None = None,
    ax: Any = None,
    **kwargs: Any,
) -> Any:
    """Plot each parameter's distribution with its highest-density interval and a point estimate.

    `point_estimate` is "mean", "median", "mode" or None; `hdi_prob="hide"` drops the interval.
    `ref_val` adds the probability on either side of a value, and `rope=(low, high)` that of a
    region of practical equivalence. Each may be one for all panels, a list by panel, or a dict
    by name. `round_to` counts significant digits; by default they follow the spread.

    `kind` is "kde" or "hist"; whole numbers and `bins` imply the latter. Other keywords go to
    matplotlib. Returns one Axes for one panel, else an array.

    `multimodal` lets the interval have several parts. `ref_val_color` and `rope_color` are the
    colours of those marks.

    >>> pm.plot_posterior(trace, var_names=["effect"], ref_val=0, rope=(-0.1, 0.1))
    """
    one_of("kind", kind, (None, "kde", "hist"))
    if kind == "kde" and bins is not None:
        canvas.logger.warning("No effect with kind='kde': bins.")
    probability = None if hdi_prob == "hide" else interval_probability(hdi_prob)
    estimate = marginals.point_estimate_name(point_estimate)
    notes = Notes()
    variables = choose(data, var_names, filter_vars, coords, group)
    elements = fit_elements(variables, ("max_panels", max_panels), notes, transform)
    others = unchosen(data, variables, group)
    references = by_element(ref_val, "ref_val", (), elements, others)
    regions = by_element(rope, "rope", (2,), elements, others)

    axes, panels = canvas.panel_grid(len(elements), ax, grid, figsize)
    for panel, element, reference, region in zip(
        panels, elements, references, regions, strict=True
    ):
        panel.set_title(element.label, **as_written(element.label))
        panel.set_yticks([])
        panel.spines[["left", "top", "right"]].set_visible(False)
        values = finite_draws(element.values, element.label, notes)
        if not values.size:
            canvas.say_empty(panel)
            continue
        discrete = estimates.is_discrete(values)
        bars = kind == "hist" or (kind is None and (discrete or bins is not None))
        if bars and (discrete or values.min() < values.max()):
            marginals.draw_bars(panel, values, bins, **{"alpha": 0.6, **kwargs})
        else:
            line = canvas.line_style(kwargs, linewidth=2)
            marginals.draw_curve(panel, values, bw=bw, fill={"alpha": 0.15}, **line)
        if np.ndim(bins) == 0:
            marginals.note_far_tails(values, element.label, notes)

        number = _number_format(values, round_to)
        count = sum(setting is not None for setting in (estimate, reference, region))
        ceiling = _make_headroom(panel, count, textsize)
        if values.min() == values.max() and not (bars and discrete):
            panel.lines[-1].set_ydata([0, ceiling])
        headlines = []
        if estimate:
            point = marginals.point_value(values, estimate, bw)
            headlines.append((f"{estimate} = {number(point)}", canvas.foreground()))
        if reference is not None:
            panel.axvline(reference, ymax=ceiling, color=ref_val_color, linewidth=2)
            headlines.append((_either_side(values, float(reference)), ref_val_color))
        if region is not None:
            panel.axvspan(*region, ymax=ceiling, color=rope_color, alpha=0.25, linewidth=0)
            inside = np.mean((values >= region[0]) & (values <= region[1]))
            text = f"{inside:.1%} in ROPE [{region[0]:g}, {region[1]:g}]"
            headlines.append((text, rope_color))
        if probability is not None:
            several = multimodal and values.min() < values.max()
            intervals = np.reshape(hdi(values, probability, multimodal=several), (-1, 2))
            _draw_intervals(panel, intervals, probability, number)
        _write_headlines(panel, headlines)
    canvas.finish(panels, notes, textsize, own_figure=ax is None)
    return axes


def by_element(
    setting: Any,
    keyword: str,
    shape: tuple[int, ...],
    elements: Sequence[Element],
    others: Collection[str] = (),
) -> list[Any]:
    """For each element a value of `shape` or None, from one value, a list or a dict by name.

    A dict may also name the `others`, which are not plotted.
    """
    if setting is None:
        return [None] * len(elements)
    rows: Any = next(iter(axes_of(setting)[0]), None)
    if are_labels(rows):
        variables = {element.variable.name: element.variable for element in elements}
        if share_labels(rows, [element.label for element in elements]):
            setting = dict(zip(rows, as_floats(setting, keyword), strict=True))
        elif all(x.dims and share_labels(rows, x.coords[x.dims[0]]) for x in variables.values()):
            setting = dict.fromkeys(variables, setting)
    if isinstance(setting, Mapping):
        known = {name for e in elements for name in (e.label, e.variable.name)}
        for name in setting.keys() - known - set(others):
            canvas.logger.warning("%s names %r, which is not in this plot.", keyword, name)
        return [_look_up(setting, keyword, shape, element) for element in elements]
    values = _checked(setting, keyword, [shape, (len(elements), *shape)])
    return list(np.broadcast_to(values, (len(elements), *shape)))


def _look_up(setting: Mapping, keyword: str, shape: tuple[int, ...], element: Element) -> Any:
    entry = setting.get(element.label, setting.get(element.variable.name))
    if isinstance(entry, list | tuple) and entry and isinstance(entry[0], Mapping):
        # ArviZ's form: [{dim: label, keyword: value}, ...]
        matching = (
            choice.get(keyword)
            for choice in entry
            if element.matches({dim: choice[dim] for dim in choice if dim != keyword})
        )
        entry = next(matching, None)
    if entry is None:
        return None
    entry = for_elements(element.variable, entry, keyword) if axes_of(entry)[0] else entry
    values = _checked(entry, keyword, [shape, (*element.variable.shape, *shape)])
    return values if values.shape == shape else values.reshape(-1, *shape)[element.position]


def _checked(setting: Any, keyword: str, shapes: list[tuple[int, ...]]) -> np.ndarray:
    values = as_floats(setting, keyword)
    is_region = shapes[0] == (2,)
    if values.shape not in shapes or (is_region and np.any(values[..., 0] > values[..., 1])):
        one = "(low, high)" if is_region else "a number"
        raise ValueError(f"{keyword} must be {one}, or that for each panel, not {setting!r}.")
    return values


def _number_format(values: np.ndarray, round_to: int | None) -> Format:
    """Enough digits to tell the ends of the interval apart, however far from zero they are."""
    spread = float(np.ptp(np.quantile(values, [0.1, 0.9])))
    discrete = estimates.is_discrete(values)

    def number(value: float) -> str:
        if discrete and value == round(value):
            return f"{value:.0f}"
        magnitude = math.floor(math.log10(abs(value))) if value else 0
        if round_to is not None:
            rounded = round(value, max(max(round_to, 1) - magnitude - 1, 0))
            return f"{rounded:z.15g}"
        if spread == 0:
            return f"{value:.4g}"
        decimals = 2 - math.floor(math.log10(spread))
        if -6 < decimals < 8:
            return f"{value:z.{max(decimals, 0)}f}"
        return f"{value:.{max(magnitude + decimals + 1, 2)}g}"

    return number


def _either_side(values: np.ndarray, reference: float) -> str:
    above = round(float(np.mean(values > reference)), 3)
    sign = "≤" if np.any(values == reference) else "<"
    return f"{1 - above:.1%} {sign} {reference:g} < {above:.1%}"


def _draw_intervals(ax: Axes, intervals: np.ndarray, probability: float, number: Format) -> None:
    along = ax.get_xaxis_transform()
    backing = canvas.backing(ax)
    place: Keywords = {
        "xycoords": along,
        "textcoords": "offset points",
        "va": "bottom",
        "bbox": backing,
    }
    bar = {"color": canvas.foreground(), "linewidth": 3.5, "solid_capstyle": "butt"}
    for low, high in intervals:
        ax.plot([low, high], [0.025, 0.025], transform=along, label="_hdi", **bar)
        # Outward from the ends, the two never overlap.
        ax.annotate(number(low), (low, 0.04), (-1, 3), ha="right", **place)
        if high > low:
            ax.annotate(number(high), (high, 0.04), (1, 3), ha="left", **place)
    middle = intervals[np.ptp(intervals, axis=1).argmax()].mean()
    title = f"{100 * probability:g}% HDI"
    ax.annotate(title, (middle, 0.04), (0, 18), ha="center", **place, **LITERAL)


def _make_headroom(ax: Axes, lines: int, textsize: float | None) -> float:
    """Clear a strip above the curve for lines of text. Returns the share of the axes under it."""
    line_pixels = 1.3 * FontProperties(size=textsize).get_size_in_points() * ax.figure.dpi / 72
    ceiling = max(0.4, 0.96 - lines * line_pixels / ax.bbox.height)
    if ax.dataLim.y1 > 0:
        ax.set_ylim(0, ax.dataLim.y1 / ceiling)
    return ceiling


def _write_headlines(ax: Axes, headlines: Sequence[tuple[str, Any]]) -> None:
    above: Any = None
    for text, color in headlines:
        anchor = (0.5, 0.98) if above is None else (0.5, -0.15)
        place: Keywords = {"xycoords": above or "axes fraction", "ha": "center", "va": "top"}
        above = ax.annotate(text, anchor, color=color, **place, **LITERAL)
