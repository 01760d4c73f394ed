"""What `plot_series` draws: for each panel the fitted draws, the forecast and the data, by time."""

from __future__ import annotations

import itertools
from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from ppl.common.arrays import read_labelled
from ppl.common.labels import as_index, label_positions
from ppl.inference.forecasting.dates import as_times
from ppl.plots.canvas import Notes
from ppl.plots.selection import note_left_out
from ppl.plots.series_times import Stretch, index_labels, on_one_axis, time_dim, with_labels
from ppl.trace import Draws, groups, select
from ppl.trace.draws import is_numbering, missing, name_of
from ppl.trace.grouped import Group
from ppl.trace.selection import choose_names

_FITTED_GROUPS = "posterior", "posterior_predictive", "prior", "prior_predictive"


class Panel(NamedTuple):
    title: str
    dim: str | None
    fitted: Stretch | None
    future: Stretch | None
    observed: Stretch | None
    observed_name: str
    ticks: list[str] | None  # the labels, if the times are only their places


class _Series(NamedTuple):
    """Draws, with the dimension that is time."""

    draws: Draws
    dim: str

    @property
    def others(self) -> dict[str, Any]:
        return {dim: labels for dim, labels in self.draws.coords.items() if dim != self.dim}

    def at(self, place: tuple[int, ...]) -> Stretch:
        values = np.moveaxis(self.draws.values, 2 + self.draws.dims.index(self.dim), -1)
        values = values[(slice(None), slice(None), *place)]  # type: ignore[arg-type]
        return Stretch(self.draws.coords[self.dim], values.reshape(-1, values.shape[-1]))


def read_panels(
    data: Any,
    forecast: Any,
    selection: tuple[Any, str | None, Mapping[str, Any] | None, str | None],
    observed: Any,
    x: Any,
    dim: str | None,
    room: int,
    notes: Notes,
) -> list[Panel]:
    var_names, filter_vars, coords, group = selection
    fitted, future, seen = _groups(data, forecast, group)
    dims = {name for each in (fitted, future) for draws in each.values() for name in draws.dims}
    for name in [*(coords or {}), *filter(None, [dim])]:
        if name not in (*dims, "chain", "draw"):
            raise missing("dimension", name, sorted(dims))
    known = [_labels(draws, dim) for draws in seen.values() if draws.shape]
    known += index_labels(getattr(data, "model", None))
    panels, cut, total = list[Panel](), [], 0
    for name in _names(future | fitted, list(fitted | future), var_names, filter_vars, dim):
        later = _read(future.get(name), dim, coords, is_first=True)
        past = _read(fitted.get(name), dim, coords, later)
        first = past or later
        assert first is not None
        places = itertools.product(*(range(len(labels)) for labels in first.others.values()))
        count = first.draws.size // len(first.draws.coords[first.dim])
        total += count
        cut += [name] * (len(panels) + count > room)
        for place in itertools.islice(places, room - len(panels)):
            stretches = [None if each is None else each.at(place) for each in (past, later)]
            if x is None and past is not None:
                stretches[0] = with_labels(past.at(place), known)
            found = _data_for(name, first, place, stretches[0], seen, observed, coords)
            labels = [str(x[i]) for x, i in zip(first.others.values(), place, strict=True)]
            title = f"{name}[{', '.join(labels)}]" if labels else name
            shown_dim = None if "_dim_" in first.dim or x is not None else first.dim
            placed, ticks = on_one_axis([*stretches, found[1]], x, known)
            panels.append(Panel(title, shown_dim, placed[0], placed[1], placed[2], found[0], ticks))
    if cut:
        note_left_out(notes, f"{len(panels):,} of {total:,} series", cut, "max_panels")
    return panels


def _groups(data: Any, forecast: Any, group: str | None) -> tuple[Group, Group, Group]:
    """The fitted, the forecast and the observed variables."""

    def read(source: Any, name: str) -> Group:
        return (
            select(source, group=name, include_transformed=True) if name in groups(source) else {}
        )

    fitted: Group = {}
    if group not in (None, "predictions"):
        fitted = select(data, group=str(group), include_transformed=True)
    for name in _FITTED_GROUPS if group is None else ():
        fitted |= {key: x for key, x in read(data, name).items() if key not in fitted}
    seen = read(data, "observed_data")
    if forecast is not None:
        future = read(forecast, "predictions") or select(forecast)
        return fitted, future, seen | read(forecast, "observed_data")
    future = {} if group else read(data, "predictions")
    if group == "predictions":
        future = select(data, group=group)
    for name in [name for name, draws in future.items() if not is_forecast(draws, fitted | seen)]:
        draws = future.pop(name)
        if name not in fitted:  # it is for other inputs, so it stands alone
            fitted[name] = draws
            seen.pop(name, None)
    return fitted, future, seen


def is_forecast(draws: Draws, others: Group) -> bool:
    """Whether its first axis has later labels than the fit had along that dimension."""
    if not draws.shape or is_numbering(labels := draws.coords[draws.dims[0]]):
        return False
    past = next((x.coords[draws.dims[0]] for x in others.values() if draws.dims[0] in x.dims), ())
    return as_times(labels) is not None and not as_index(labels).isin(as_index(past)).any()


def _names(
    variables: Group, order: list[str], var_names: Any, filter_vars: str | None, dim: str | None
) -> list[str]:
    names = choose_names(order, var_names, filter_vars, False)
    listed = var_names if isinstance(var_names, list | tuple) else [var_names]
    asked = set() if var_names is None or filter_vars else set(map(name_of, listed))

    def is_series(name: str) -> bool:
        draws = variables[name]
        return bool(draws.shape and draws.size) and dim in (None, *draws.dims)

    for name in names:
        if name in asked and not is_series(name):
            raise ValueError(f"{name!r} has no axis {dim or 'of time'}, so it is not a series.")
    names = [name for name in names if is_series(name)]
    if not names:
        raise ValueError("Nothing to plot: no variable with an axis of time was selected.")
    if var_names is not None or dim is not None:
        return names
    # Without names for time, short vectors are more likely coefficients.
    longest = max(max(variables[name].shape) for name in names)
    dated = [name for name in names if time_dim(variables[name])]
    timed = {len(_labels(variables[name], None)) for name in dated} or {longest}
    return [
        name
        for name in names
        if name in dated or any(n in timed or 2 * n > longest for n in variables[name].shape)
    ]


def _labels(draws: Draws, dim: str | None) -> Any:
    return draws.coords[dim if dim in draws.dims else time_dim(draws) or draws.dims[0]]


def _read(
    draws: Draws | None,
    dim: str | None,
    coords: Mapping[str, Any] | None,
    later: _Series | None = None,
    is_first: bool = False,
) -> _Series | None:
    if draws is None:
        return None
    own = [x for x in (dim, later and later.dim, time_dim(draws)) if x in draws.dims]
    if later is not None:
        own += [x for x in draws.dims if x not in later.others]
    time = (own or [draws.dims[0 if is_first else int(np.argmax(draws.shape))]])[0]
    assert isinstance(time, str)
    picked = dict(coords or {})
    if time in picked and not isinstance(picked[time], slice):
        # A list of dates may reach over the fit and the forecast.
        wanted = [x for x in np.ravel(picked[time]) if x in as_index(draws.coords[time])]
        picked[time] = wanted if wanted or (later is None and not is_first) else slice(0, 0)
    series = _Series(draws.at(picked), time)
    if later is not None and [*map(len, series.others.values())] != [
        *map(len, later.others.values())
    ]:
        raise ValueError(f"The forecast of {draws.name!r} is not of the shape of its draws.")
    return series


def _data_for(
    name: str,
    series: _Series,
    place: tuple[int, ...],
    past: Stretch | None,
    seen: Group,
    observed: Any,
    coords: Mapping[str, Any] | None,
) -> tuple[str, Stretch | None]:
    """The observations to draw beside one element of a series, and their name in the legend."""
    if observed is False:
        return "", None
    is_chosen = observed is not None and observed is not True
    if is_chosen and not (isinstance(observed, str) or hasattr(observed, "observed_parts")):
        values, labels, _ = read_labelled("observed", observed)
        if values.ndim != 1 + len(place):
            raise ValueError(
                f"observed needs the axes of {name!r}, time first, not {values.shape}."
            )
        for axis, wanted in enumerate(series.others.values(), 1):
            if labels[axis] is not None and as_index(wanted).isin(labels[axis]).all():
                values = values.take(label_positions(wanted, labels[axis]), axis)
        if values.shape[1:] != tuple(map(len, series.others.values())):
            raise ValueError(f"observed has shape {values.shape}, which does not fit {name!r}.")
        if labels[0] is None and past is not None and len(values) != len(past.times):
            raise ValueError(f"observed has {len(values)} values for {len(past.times)} times.")
        times = range(len(values)) if labels[0] is None else labels[0]
        return "data", Stretch(times, values[None, :, *place])
    if is_chosen and name_of(observed) not in seen:
        raise missing("observed variable", name_of(observed), seen)
    own = name_of(observed) if is_chosen else name
    for key in [own] if own in seen else seen:
        if len(seen[key].shape) != 1 + len(place):
            continue
        picked = {k: v for k, v in (coords or {}).items() if k not in ("chain", "draw")}
        dim = series.dim if series.dim in seen[key].dims else None
        data = _read(seen[key], dim, picked)
        assert data is not None
        if [*map(len, data.others.values())] != [*map(len, series.others.values())]:
            continue
        stretch = data.at(place)
        if key == own or (past is not None and _follows(past.values, stretch.values[0])):
            return ("data" if key == name else key), stretch
    if is_chosen:
        raise ValueError(f"The observed {own!r} does not have the axes of {name!r}.")
    return "", None


def _follows(values: np.ndarray, data: np.ndarray) -> bool:
    """Whether a series is on the scale of the data: a level is, but a log volatility is not."""
    if values.shape[1] != len(data):
        return False
    errors = values[:: 1 + len(values) // 200].mean(axis=0) - data
    present = np.isfinite(errors)
    return bool(present.any() and np.mean(errors[present] ** 2) < np.var(data[present]))
