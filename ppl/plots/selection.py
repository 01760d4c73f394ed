"""From a user's data to the scalar series that a plot has room for."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from ppl.common.arrays import axes_of
from ppl.common.labels import as_index, label_positions, same_labels, share_labels
from ppl.plots.canvas import Notes, check_count, logger
from ppl.trace import Draws, groups, select
from ppl.trace.draws import listing, name_of
from ppl.trace.pairing import are_labels
from ppl.trace.selection import as_numbers

Transform = Callable[[np.ndarray], np.ndarray] | None
Coords = Mapping[str, Any] | None


class Element(NamedTuple):
    """One scalar of a variable."""

    variable: Draws
    position: int  # within the flattened variable
    label: str
    values: np.ndarray  # (chains, draws), float64

    def matches(self, selection: Mapping[str, Any]) -> bool:
        """Whether it has the labels that `selection` gives for the variable's dimensions."""
        dims = self.variable.dims
        index = np.unravel_index(self.position, self.variable.shape) if dims else ()
        place = dict(zip(dims, index, strict=True))
        for dim in selection:
            if dim not in place:
                raise ValueError(f"{self.variable.name!r} has no dimension {dim!r}, only {dims}.")
        return all(
            np.isin(np.asarray(self.variable.coords[dim])[place[dim]], wanted)
            for dim, wanted in selection.items()
        )


def as_floats(values: Any, name: str) -> np.ndarray:
    """An array, list or pandas object as float64, with NaN for its gaps."""
    return as_numbers(name, values).astype(float, copy=False)


def for_elements(variable: Draws, values: Any, name: str) -> np.ndarray:
    """Numbers whose first axes, if they have labels, are looked up by those of the variable."""
    if variable.dims and set(variable.dims) <= set(getattr(values, "dims", ())):
        values = values.transpose(*variable.dims, ...)
    array = as_floats(values, name)
    for axis, (given, dim) in enumerate(zip(axes_of(values)[0], variable.dims, strict=False)):
        wanted = variable.coords[dim]
        if are_labels(given) and share_labels(given, wanted) and not same_labels(given, wanted):
            places = label_positions(wanted, given) if as_index(given).is_unique else np.array([-1])
            if (places < 0).any():
                raise ValueError(f"{name} needs one value for each label of {dim!r}.")
            array = array.take(places, axis)
    return array


def choose(
    data: Any, var_names: Any, filter_vars: str | None, coords: Coords, group: str = "posterior"
) -> list[Draws]:
    chosen = select(data, var_names, filter_vars=filter_vars, coords=coords, group=group)
    variables = [variable for variable in chosen.values() if variable.values.size]
    if not variables:
        raise ValueError("Nothing to plot: no variable with draws was selected.")
    return variables


def unchosen(data: Any, chosen: Sequence[Draws], group: str = "posterior") -> set[str]:
    """The other variables of `data`. A setting that names one of them is no misspelling."""
    return select(data, group=group, include_transformed=True).keys() - {x.name for x in chosen}


def transformed(values: np.ndarray, transform: Transform, name: str) -> np.ndarray:
    result = values if transform is None else np.asarray(transform(values))
    if result.shape != values.shape:
        raise ValueError(f"transform must keep the shape of the draws of {name!r}.")
    return result


def elements_of(variable: Draws, count: int, transform: Transform = None) -> list[Element]:
    """The first `count` scalars of a variable."""
    values = transformed(variable.values, transform, variable.name)
    columns = as_floats(values.reshape(*values.shape[:2], -1)[..., :count], variable.name)
    return [
        Element(variable, index, variable.label(index), columns[..., index])
        for index in range(columns.shape[-1])
    ]


def fit_elements(
    variables: Sequence[Draws],
    limit: tuple[str, int],
    notes: Notes,
    transform: Transform = None,
) -> list[Element]:
    """The scalars that fit `limit`, a keyword and its value.

    Room is shared out evenly, so that a long vector does not crowd out the scalars after it.
    """
    keyword, room = limit
    check_count(keyword, room)
    sizes = np.array([variable.size for variable in variables])
    counts = np.zeros_like(sizes)
    while (spare := room - counts.sum()) and (wanting := np.flatnonzero(counts < sizes)).size:
        counts[wanting[:spare]] += 1
    cut = [
        variable.name if count == 0 else f"{variable.name} after {variable.label(count - 1)}"
        for variable, count in zip(variables, counts.tolist(), strict=True)
        if count < variable.size
    ]
    if cut:
        note_left_out(notes, f"{counts.sum():,} of {sizes.sum():,} parameters", cut, keyword)
    return [
        element
        for variable, count in zip(variables, counts.tolist(), strict=True)
        if count
        for element in elements_of(variable, count, transform)
    ]


def note_left_out(notes: Notes, shown: str, cut: Sequence[str], keyword: str) -> None:
    listed = listing(cut, 4)
    notes.add(
        f"Showing {shown}; left out: {listed}. Choose with var_names or coords, or raise {keyword}."
    )


def finite_draws(values: np.ndarray, label: str, notes: Notes) -> np.ndarray:
    """The finite values, flat."""
    kept = values[np.isfinite(values)]
    note_not_finite(notes, label, values.size - kept.size, values.size)
    return kept


def note_not_finite(notes: Notes, label: str, lost: int, total: int) -> None:
    if lost:
        notes.add(f"{label}: left out {lost:,} of {total:,} values that are NaN or infinite.")


def sampler_statistic(data: Any, name: str, coords: Coords = None) -> np.ndarray | None:
    """A statistic as (chains, draws, step methods), or None if it was not recorded."""
    if "sample_stats" not in groups(data):
        return None
    of_draws = {dim: labels for dim, labels in (coords or {}).items() if dim in ("chain", "draw")}
    statistic = select(data, coords=of_draws, group="sample_stats").get(name)
    return None if statistic is None else statistic.columns()


def chain_numbers(coords: Coords, count: int) -> list[int]:
    """Which chains `coords` has picked, for labels."""
    picked = (coords or {}).get("chain", slice(None))
    if isinstance(picked, slice):
        return [(picked.start or 0) + (picked.step or 1) * index for index in range(count)]
    return np.ravel(picked).tolist()


def divergent_draws(data: Any, coords: Coords, notes: Notes | None = None) -> np.ndarray | None:
    """A (chains, draws) mask. With `notes`, they were asked for, so their absence is noted."""
    diverging = sampler_statistic(data, "diverging", coords)
    if diverging is None and notes is not None:
        notes.add("No divergences are marked: these draws carry no record of them.")
    return None if diverging is None else np.asarray(diverging.any(axis=-1))


def named_datasets(data: Any, names: Any, keyword: str) -> list[tuple[str, Any]]:
    """One set of draws or a list of them, each with a name for the legend."""
    several = isinstance(data, list | tuple) and not all(map(np.isscalar, data))
    datasets = list(data) if several else [data]
    if names is None:
        names = [f"model {index}" for index in range(len(datasets))] if several else [""]
    names = [names] if isinstance(names, str) else list(names)
    if len(names) != len(datasets):
        raise ValueError(f"{keyword} has {len(names)} names for {len(datasets)} sets of draws.")
    return list(zip(map(str, names), datasets, strict=True))


def align_elements(
    datasets: Sequence[Any],
    var_names: Any,
    filter_vars: str | None,
    coords: Coords,
    limit: tuple[str, int],
    notes: Notes,
    transform: Transform = None,
    group: str = "posterior",
) -> dict[str, dict[int, Element]]:
    """Label -> {index of the dataset: element}, for models that may share only some variables."""
    wanted = [var_names] * len(datasets)
    if len(datasets) > 1 and var_names is not None and filter_vars is None:
        wanted = _names_in_each(datasets, var_names, group)
    rows: dict[str, dict[int, Element]] = {}
    for index, (data, names) in enumerate(zip(datasets, wanted, strict=True)):
        if len(datasets) > 1 and names == []:
            continue
        variables = choose(data, names, filter_vars, coords, group)
        for element in fit_elements(variables, limit, notes, transform):
            rows.setdefault(element.label, {})[index] = element
    return rows


def _names_in_each(datasets: Sequence[Any], var_names: Any, group: str) -> list[Any]:
    listed = var_names if isinstance(var_names, list | tuple) else [var_names]
    names = [name_of(name) for name in listed]
    held = [select(data, group=group, include_transformed=True) for data in datasets]
    for name in names:
        if not any(name.removeprefix("~") in variables for variables in held):
            if not name.startswith("~"):
                raise ValueError(f"None of the models has a variable {name!r}.")
            logger.warning("var_names leaves out %r, but no model has such a variable.", name[1:])
    nothing: list[str] | None = None if all(name.startswith("~") for name in names) else []
    return [
        [name for name in names if name.removeprefix("~") in variables] or nothing
        for variables in held
    ]
