"""The draws of one variable, with the names and labels of its axes."""

from __future__ import annotations

import difflib
import itertools
import math
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np

from ppl.common.labels import permutation, same_labels
from ppl.trace.netcdf import as_known

SAMPLE_DIMS = ("chain", "draw")
STACKED_DIMS = ("sample", "__sample__")  # ArviZ's names for both in one axis


class MissingError(KeyError, ValueError):
    """A variable, group or label that the data does not have.

    PyMC3 code expects a `KeyError`, and bad input to ppl is a `ValueError`, so this is both.
    """

    def __str__(self) -> str:
        return str(self.args[0])


def missing(kind: str, name: object, known: Iterable[object]) -> MissingError:
    """The error for an unknown name: it lists what there is, the closest names first."""
    names = [str(each) for each in known]
    close = difflib.get_close_matches(str(name), names)
    names = close + [each for each in names if each not in close]
    there_are = f"Available: {listing(names, 12)}." if names else "There are none."
    return MissingError(f"No {kind} {name!r}. {there_are}")


def listing(names: Sequence[str], most: int) -> str:
    """'a, b and 3 more'."""
    rest = f" and {len(names) - most:,} more" if len(names) > most else ""
    return ", ".join(names[:most]) + rest


def name_of(variable: object) -> str:
    """The name of a model's variable, or the string itself."""
    name = variable if isinstance(variable, str) else getattr(variable, "name", None)
    if not isinstance(name, str):
        raise TypeError(f"Expected a variable or its name, got {type(variable).__name__}.")
    return name


def is_hidden(name: str) -> bool:
    """Transformed variables, such as `sigma_log__`, are shown only on request."""
    return name.endswith("__")


def is_numbering(labels: Any) -> bool:
    """Whether labels are just 0, 1, 2, ..., which an axis has by default."""
    if isinstance(labels, range):
        return labels == range(len(labels))
    return all(isinstance(x, int | np.integer) and x == i for i, x in enumerate(labels))


def read_only(values: Any) -> np.ndarray:
    """A view through which the stored draws cannot be changed by accident."""
    view = np.asarray(values).view()
    view.flags.writeable = False
    return view


class Draws:
    """One variable's values, shaped `(chains, draws, *shape)`, and the labels of its elements.

    `source` is read only when `values` is asked for, so it may be an array on disk. An axis
    without a name is called `x_dim_0`, and one without labels is numbered.
    """

    def __init__(
        self,
        name: str,
        source: Any,
        dims: Sequence[str | None] | None = None,
        coords: Mapping[str, Any] | None = None,
    ) -> None:
        self.name = name
        self.source = source
        self.shape: tuple[int, ...] = tuple(source.shape[2:])
        given = list(dims or ())[: len(self.shape)]
        given += [None] * (len(self.shape) - len(given))
        coords = coords or {}
        self.coords: dict[str, Any] = {}
        for axis, (dim, length) in enumerate(zip(given, self.shape, strict=True)):
            labels = None if dim is None else coords.get(dim)
            # Labels go stale when set_data changes a length; a number is then the honest label.
            if dim is None or (labels is not None and len(labels) != length):
                dim, labels = f"{name}_dim_{axis}", None
            if dim in self.coords or dim in SAMPLE_DIMS:
                dim = f"{dim}_{axis}"  # xarray cannot hold one dimension twice
            self.coords[dim] = range(length) if labels is None else labels
        self.dims: tuple[str, ...] = tuple(self.coords)

    @property
    def values(self) -> np.ndarray:
        return read_only(self.source)

    @property
    def size(self) -> int:
        """The number of elements in one draw."""
        return math.prod(self.shape)

    def arranged(self, dims: Sequence[Any], coords: Mapping[str, Any]) -> Draws:
        """With its axes and their labels in the order of these, where they are the same ones."""
        draws = self
        if tuple(dims) != self.dims and sorted(map(str, dims)) == sorted(self.dims):
            axes = [2 + self.dims.index(dim) for dim in dims]
            draws = Draws(self.name, self.values.transpose(0, 1, *axes), dims, self.coords)
        for axis, (dim, given) in enumerate(draws.coords.items(), 2):
            wanted = coords.get(dim, given)
            given = as_known(given, wanted)
            if given is not draws.coords[dim] and same_labels(given, wanted):
                draws = Draws(self.name, draws.source, draws.dims, draws.coords | {dim: wanted})
            elif (order := permutation(given, wanted)) is not None:
                values = draws.values.take(order, axis)
                draws = Draws(self.name, values, draws.dims, draws.coords | {dim: coords[dim]})
        return draws

    def columns(self) -> np.ndarray:
        """The values as `(chains, draws, size)`."""
        values = self.values
        return values.reshape(*values.shape[:2], self.size)

    def elements(self, indices: Any) -> np.ndarray:
        """`columns()[:, :, indices]`, which copies no more than that whatever the layout."""
        place: Any = np.unravel_index(indices, self.shape) if self.shape else ()
        return self.values[:, :, *place]

    def labels(self) -> list[str]:
        """A name for each element, in C order: `a`, `a[0]`, `m[0, 1]`, `c[label]`."""
        if not self.shape:
            return [self.name]
        axes = [[str(label) for label in labels] for labels in self.coords.values()]
        return [f"{self.name}[{', '.join(parts)}]" for parts in itertools.product(*axes)]

    def label(self, index: int) -> str:
        """`labels()[index]`, without making the others."""
        if not self.shape:
            return self.name
        places = zip(self.coords.values(), np.unravel_index(index, self.shape), strict=True)
        return f"{self.name}[{', '.join(str(labels[int(i)]) for labels, i in places)}]"

    def at(self, coords: Mapping[str, Any]) -> Draws:
        """The part with the given labels. Dimensions that this variable lacks are passed over."""
        values, kept = self.source, dict(self.coords)
        for axis, dim in enumerate((*SAMPLE_DIMS, *self.dims)):
            if dim not in coords:
                continue
            labels = kept.get(dim, range(values.shape[axis]))
            places = _places(dim, labels, coords[dim])
            values = np.take(np.asarray(values), places, axis=axis)
            if dim in kept:
                kept[dim] = [labels[i] for i in places]
        return Draws(self.name, values, self.dims, kept)

    def __repr__(self) -> str:
        return f"Draws({self.name!r}, shape={tuple(self.source.shape)}, dims={self.dims})"


def _places(dim: str, labels: Sequence[Any], wanted: Any) -> list[int]:
    """Positions of one label, several, or a slice of them with both ends included."""
    import pandas as pd

    index = pd.Index(list(labels), tupleize_cols=False)
    everywhere = np.arange(len(index))
    if isinstance(wanted, slice):
        return everywhere[index.slice_indexer(wanted.start, wanted.stop, wanted.step)].tolist()
    is_one = np.isscalar(wanted) or not np.iterable(wanted)
    if is_one or (isinstance(wanted, tuple) and wanted in index):
        wanted = [wanted]
    elif isinstance(wanted, list) and len(wanted) == 1 and isinstance(wanted[0], np.ndarray):
        wanted = wanted[0].ravel()  # ArviZ lets an array of labels stand in a list
    places: list[int] = []
    for label in wanted:
        label = label.item() if hasattr(label, "dims") else label
        if label not in index:
            raise missing(f"{dim!r} labelled", label, labels)
        places += np.atleast_1d(everywhere[index.get_loc(label)]).tolist()
    return places
