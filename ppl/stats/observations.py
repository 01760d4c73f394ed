"""Which observations a pointwise score is of, and how those of two models pair up."""

from __future__ import annotations

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from ppl.common.labels import permutation, same_labels
from ppl.trace import Draws
from ppl.trace.draws import is_numbering


@dataclass(frozen=True, eq=False)
class Observed:
    """The observations of one variable: the cells `places` of a grid with the labels `coords`."""

    coords: dict[str, Any]
    places: np.ndarray
    values: np.ndarray | None  # (observations, numbers in each), if the fit has its data

    @classmethod
    def of(cls, terms: Draws, data: Draws | None) -> Observed:
        """From a variable's log-likelihood, which has no terms for gaps, and its data."""
        everything = np.arange(terms.size)
        if data is None or not data.size:
            return cls(terms.coords, everything, None)
        values = data.values[0, 0].astype(float)
        if terms.dims and set(terms.dims) <= set(data.dims):
            values = np.moveaxis(
                values, [*map(data.dims.index, terms.dims)], range(len(terms.dims))
            )
            for axis, dim in enumerate(terms.dims):
                if (order := permutation(data.coords[dim], terms.coords[dim])) is not None:
                    values = values.take(order, axis)
        if values.shape[: len(terms.shape)] == terms.shape:
            return cls(terms.coords, everything, values.reshape(terms.size, -1))
        for axes in range(values.ndim, 0, -1):
            rows = values.reshape(math.prod(values.shape[:axes]), -1)
            present = np.flatnonzero(~np.isnan(rows).all(axis=1))
            if len(present) == terms.size:
                return cls(dict(list(data.coords.items())[:axes]), present, rows[present])
        return cls(terms.coords, everything, None)


def pair(first: Mapping[str, Observed], second: Mapping[str, Observed]) -> np.ndarray:
    """For each observation of `first`, its position among as many of `second`.

    Variables pair by name, or else by their data. Observations pair by label, or else by position,
    or else by value if no two are equal. A `ValueError` says how the data differ.
    """
    ours, theirs = _positions(first), _positions(second)
    paired = np.empty(sum(map(len, ours.values())), np.intp)
    left, unused = [], list(second)
    for name, variable in first.items():
        others = [name] if name in second else [x for x in unused if x not in first]
        for other in others:
            is_known = variable.values is not None and second[other].values is not None
            order = _order(variable, second[other]) if other == name or is_known else None
            if order is not None:
                paired[ours[name]] = theirs[other][order]
                unused.remove(other)
                break
        else:
            left.append(name)
    if left:  # one model may hold in several variables what the other holds in one
        a, b = _joined([first[x] for x in left]), _joined([second[x] for x in unused])
        order = _order(a, b)
        if order is None:
            raise ValueError(_difference(", ".join(map(repr, left)), a, b))
        paired[np.concatenate([ours[x] for x in left])] = np.concatenate(
            [theirs[x] for x in unused]
        )[order]
    return paired


def _positions(variables: Mapping[str, Observed]) -> dict[str, np.ndarray]:
    ends = np.cumsum([len(x.places) for x in variables.values()])
    return dict(zip(variables, np.split(np.arange(ends[-1]), ends[:-1]), strict=True))


def _joined(variables: Sequence[Observed]) -> Observed:
    if len(variables) == 1:
        return variables[0]
    known = [x.values for x in variables if x.values is not None]
    fits = len(known) == len(variables) and len({x.shape[1] for x in known}) == 1
    size = sum(len(x.places) for x in variables)
    return Observed({}, np.arange(size), np.concatenate(known) if fits else None)


def _order(a: Observed, b: Observed) -> np.ndarray | None:
    """The first of the possible pairings under which the data agree."""
    if len(a.places) != len(b.places):
        return None
    for order in _pairings(a, b):
        if a.values is None or b.values is None or not _are_alike(a, b):
            return order
        if _agree(a.values, b.values[order]).all():
            return order
    return None


def _are_alike(a: Observed, b: Observed) -> bool:
    """Whether both have data in one coding: a category may be a number or a row of counts."""
    return a.values is not None and b.values is not None and a.values.shape == b.values.shape


def _pairings(a: Observed, b: Observed) -> Iterator[np.ndarray]:
    are_labelled = all(not all(map(is_numbering, x.coords.values())) for x in (a, b))
    if (order := _by_label(a, b)) is not None:
        yield order
        if are_labelled:
            return
    elif are_labelled and a.coords.keys() == b.coords.keys() and not _are_alike(a, b):
        return  # other labels, and no data to show that they name the same observations
    yield np.arange(len(a.places))
    if a.values is not None and b.values is not None and _are_alike(a, b):
        ours, theirs = np.lexsort(a.values.T), np.lexsort(b.values.T)
        if np.diff(a.values[ours], axis=0).any(axis=1).all():
            yield theirs[np.argsort(ours)]


def _by_label(a: Observed, b: Observed) -> np.ndarray | None:
    if not a.coords or len(a.coords) != len(b.coords):
        return None
    dims = list(a.coords if a.coords.keys() == b.coords.keys() else b.coords)
    grid = np.full([len(labels) for labels in b.coords.values()], -1)
    grid.reshape(-1)[b.places] = np.arange(len(b.places))
    grid = grid.transpose([list(b.coords).index(dim) for dim in dims])
    for axis, (dim, wanted) in enumerate(zip(dims, a.coords.values(), strict=True)):
        if (order := permutation(b.coords[dim], wanted)) is not None:
            grid = grid.take(order, axis)
        elif not same_labels(b.coords[dim], wanted):
            return None
    found = grid.reshape(-1)[a.places]
    return found if (found >= 0).all() else None


def _agree(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    """For each row, whether it is the same up to rounding, to single precision too."""
    spread = np.std(a[np.isfinite(a)]) if np.isfinite(a).any() else 0.0
    with np.errstate(over="ignore"):
        rounded = (a.astype(np.float32) == b) | (b.astype(np.float32) == a)
    return (rounded | np.isclose(a, b, 1e-13, 1e-8 * spread, equal_nan=True)).all(axis=1)


def _difference(names: str, a: Observed, b: Observed) -> str:
    if a.values is None or b.values is None or not _are_alike(a, b):
        return f"the observations of {names} have other labels"
    if _agree(a.values[np.lexsort(a.values.T)], b.values[np.lexsort(b.values.T)]).all():
        return (
            f"the values of {names} are the same, but in another order or under other labels. Put "
            "them in one order, or label each observation through dims"
        )
    order = _by_label(a, b)
    theirs = b.values if order is None else b.values[order]
    row = np.argmin(_agree(a.values, theirs))
    return (
        f"{names} has {a.values[row].squeeze()} in one where the other has "
        f"{theirs[row].squeeze()}. Scores compare only for the same data on the same scale: in "
        "place of a Normal of log(y), for example, fit a Lognormal to y"
    )
