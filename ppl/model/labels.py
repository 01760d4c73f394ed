"""How the labels of one array are matched to those of a dimension."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from ppl.common.arrays import Labelled, is_numbered, read_labelled
from ppl.common.labels import (
    as_index,
    comparable,
    is_row_numbers,
    is_shuffled_numbering,
    label_order,
    permutation,
    same_labels,
    share_labels,
)
from ppl.model.coords import Dims

BY_POSITION = "To read it by position, pass its .to_numpy()."


@dataclass(frozen=True, eq=False)
class Axis:
    """An axis whose order is settled: that of a dimension, a `pm.Data`, or data in the model."""

    owner: str  # for messages
    position: int  # counted from the end
    dim: str | None = None
    container: Any = None
    fixed: Any = None

    def labels(self, coords: Mapping[str, Any]) -> Any:
        """Its labels as they are now, or None."""
        if self.dim is not None:
            return coords.get(self.dim)
        return self.fixed if self.container is None else self.container.labels[self.position]


@dataclass(frozen=True, eq=False)
class Pairing:
    """Two axes that were matched by label in the declaration of `name`."""

    name: str
    first: Axis
    second: Axis
    is_observed: bool  # then it matters to a fit only, and not to predictions

    def is_broken(self, coords: Mapping[str, Any]) -> bool:
        """Whether `set_data` has left them equally long, but with labels that disagree."""
        first, second = self.first.labels(coords), self.second.labels(coords)
        if first is None or second is None or len(first) != len(second):
            return False
        return not isinstance(second, range) and not in_same_order(first, second)

    def fault(self) -> str:
        return (
            f"'{self.name}' pairs {self.first.owner} with {self.second.owner} by label, but since "
            "set_data their labels differ. Hold such data in pm.Data and replace them together, "
            "or give set_data arrays without labels to pair them by position."
        )


def order_along(what: str, given: Any, dim: str, wanted: Sequence[Any]) -> np.ndarray | None:
    """The order that puts data labelled `given` along a dimension; None to read them as they are.

    An error if the labels are meant as the dimension's, but cannot be matched to them.
    """
    if given is None or len(given) != len(wanted) or not names_entries(given, dim, wanted):
        return None
    try:
        return label_order(what, *comparable(given, wanted), f"dimension '{dim}'")
    except ValueError as error:
        raise ValueError(f"{error} {BY_POSITION}") from None


def names_entries(given: Any, dim: str, wanted: Sequence[Any]) -> bool:
    """Whether `given` are meant as labels of the dimension, and not as those of something else."""
    name = getattr(given, "name", None)
    if isinstance(wanted, range) and wanted == range(len(wanted)):
        return name == dim and holds_same(given, wanted)
    given, wanted = comparable(given, wanted)
    if same_labels(wanted, range(len(wanted))):
        return name is not None and holds_same(given, wanted)
    if is_row_numbers(given):
        return holds_same(given, wanted)
    return (
        share_labels(given, wanted)
        or (_is_dates(given) and _is_dates(wanted))
        or (name == dim and given.inferred_type == wanted.inferred_type)
    )


def holds_same(given: Any, wanted: Any) -> bool:
    """Whether both have the same labels, in one order or, if they are distinct, in any."""
    given, wanted = comparable(given, wanted)
    return same_labels(given, wanted) or permutation(given, wanted) is not None


def in_same_order(given: Any, wanted: Any) -> bool:
    """Whether both have the same labels in one order."""
    return len(given) == len(wanted) and same_labels(*comparable(given, wanted))


def is_lag_or_lookup(given: Any, wanted: Any) -> bool:
    """Whether data with these labels are rows picked on purpose, such as yesterday's prices."""
    given, wanted = comparable(given, wanted)
    if not given.is_unique:
        return wanted.is_unique
    in_time = all(_is_dates(x) or x.dtype.kind in "iuf" for x in (given, wanted))
    return in_time and given.is_monotonic_increasing and wanted.is_monotonic_increasing


def _is_dates(index: Any) -> bool:
    return index.inferred_type in ("datetime64", "period")


def dimension_of(labels: Any, name: Any, dims: Dims, coords: Mapping[str, Any]) -> list[int]:
    """The axes of a variable that an axis with these labels and this name may belong to."""
    if name is not None and name in dims:
        return [axis for axis, dim in enumerate(dims) if dim == name]
    return [
        axis
        for axis, dim in enumerate(dims)
        if labels is not None
        and dim is not None
        and dim in coords
        and len(labels) == len(coords[dim])
        and holds_same(labels, coords[dim])
        and names_entries(labels, dim, coords[dim])
    ]


def transposed_to(data: Labelled, dims: Dims | None, coords: Mapping[str, Any]) -> Labelled:
    """`data` with its axes in the order of `dims`, where their names or labels tell it."""
    if dims is None or len(dims) < 2 or data.values.ndim != len(dims):
        return data
    places = [dimension_of(*x, dims, coords) for x in zip(data.labels, data.names, strict=True)]
    if all(axis in found for axis, found in enumerate(places) if found):
        return data
    known = {found[0]: axis for axis, found in enumerate(places) if len(found) == 1}
    if len(known) < sum(map(bool, places)):
        return data
    others = (axis for axis in range(len(dims)) if axis not in known.values())
    axes = [known[place] if place in known else next(others) for place in range(len(dims))]
    return Labelled(
        np.ascontiguousarray(data.values.transpose(axes)),
        tuple(data.labels[axis] for axis in axes),
        tuple(data.names[axis] for axis in axes),
    )


def reordered(data: Labelled, axis: int, order: np.ndarray | None) -> Labelled:
    """`data` with the entries of one axis, and their labels, in another order."""
    if order is None:
        return data
    labels = list(data.labels)
    labels[axis] = as_index(labels[axis])[order]
    return Labelled(data.values.take(order, axis), tuple(labels), data.names)


def arranged(what: str, data: Labelled, dims: Dims | None, coords: Mapping[str, Any]) -> Labelled:
    """`data` in the order of `dims` and their labels. Its axes are the last of `dims`."""
    data = transposed_to(data, dims, coords)
    for axis, dim in zip(range(-1, -data.values.ndim - 1, -1), (dims or ())[::-1], strict=False):
        if dim is not None:
            wanted = coords.get(dim, range(data.values.shape[axis]))
            data = reordered(data, axis, order_along(what, data.labels[axis], dim, wanted))
    return data


def check_numbering(what: str, value: Any, dims: Dims | None, coords: Mapping[str, Any]) -> None:
    """Refuse pandas' default index along a dimension that has the same numbers in another order.

    pandas 3 makes that index of the keys 0, 1, 2, ... too, so it may well be meant as labels.
    """
    if not dims or not is_numbered(value) or value.ndim > len(dims):
        return
    labels = coords.get((dim := dims[-value.ndim]) or "", ())
    if len(labels) == value.shape[0] and is_shuffled_numbering(as_index(labels).rename(None)):
        raise ValueError(
            f"{what} has the index 0, 1, 2, ... and dimension '{dim}' has those numbers in another "
            "order. If it is a column of the table that gave the dimension, pass its .to_numpy(). "
            f"If its index holds the labels, pass its .rename_axis({dim!r})."
        )


def read_for(
    what: str, value: Any, dims: Dims | None, axes: Sequence[Axis], coords: Mapping[str, Any]
) -> np.ndarray:
    """A user's value for a variable, in the order of its `dims` or else of its own data."""
    data = read_labelled(what, value)
    check_numbering(what, value, dims, coords)
    if not any(x is not None for x in data.labels + data.names):
        return data.values
    return arranged_for(what, data, dims, axes, coords).values


def arranged_for(
    what: str, data: Labelled, dims: Dims | None, axes: Sequence[Axis], coords: Mapping[str, Any]
) -> Labelled:
    """`read_for`, of data that have been read, and with their labels."""
    data = arranged(what, data, dims, coords)
    for axis, labels in enumerate(data.labels):
        for own in () if labels is None else axes:
            if holds_same(labels, own.labels(coords)):
                data = reordered(data, axis, permutation(labels, own.labels(coords)))
                break
    return data
