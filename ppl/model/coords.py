"""Named dimensions: their labels, and the shapes they give to variables."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

Dims = tuple[str | None, ...]
DimsLike = str | Sequence[str | None] | None
Coords = dict[str, Sequence[Any]]


def read_labels(dim: str, labels: Any) -> Sequence[Any]:
    if not isinstance(dim, str):
        raise TypeError(f"The name of a dimension must be a string, not {dim!r}.")
    if dim in ("chain", "draw"):
        raise ValueError(f"The dimension name '{dim}' is reserved for the axes of the draws.")
    if isinstance(labels, range):
        return labels
    if type(labels).__name__ == "RangeIndex":
        return range(labels.start, labels.stop, labels.step)
    if isinstance(labels, str | set) or not hasattr(labels, "__iter__"):
        raise TypeError(f"The labels of dimension '{dim}' must be a sequence, not {labels!r}.")
    if getattr(labels, "ndim", 1) != 1:
        raise ValueError(f"The labels of dimension '{dim}' must be one-dimensional.")
    if hasattr(type(labels), "to_index"):  # a DataArray's items are arrays, which do not hash
        labels = labels.to_index()
    return tuple(labels)


def read_dims(name: str, dims: Any) -> Dims | None:
    if dims is None:
        return None
    listed = (dims,) if isinstance(dims, str) or not hasattr(dims, "__iter__") else tuple(dims)
    if not all(dim is None or isinstance(dim, str) for dim in listed):
        raise TypeError(f"'{name}': dims must be names of dimensions, not {dims!r}.")
    return listed


def shape_from_dims(
    name: str, dims: Dims, coords: Mapping[str, Sequence[Any]], implied: tuple[int, ...]
) -> tuple[int, ...]:
    """The lengths of `dims`; one that has no labels takes its length from the parameters."""
    shape = []
    for axis, dim in enumerate(dims, start=-len(dims)):
        if dim is not None and dim in coords:
            shape.append(len(coords[dim]))
        elif -axis <= len(implied):
            shape.append(implied[axis])
        else:
            known = ", ".join(map(repr, coords)) or "none"
            raise ValueError(
                f"'{name}': the dimension {dim!r} has no length. Give its labels, as in "
                f"pm.Model(coords={{{dim!r}: labels}}). The model's dimensions are: {known}."
            )
    return tuple(shape)


def new_dimensions(
    name: str, dims: Dims | None, shape: tuple[int, ...], coords: Mapping[str, Sequence[Any]]
) -> Coords:
    """Check `dims` against `shape`, and number the entries of those that are new."""
    if dims is None:
        return {}
    if len(dims) != len(shape):
        raise ValueError(f"'{name}' has shape {shape}, which does not match its dims {dims}.")
    added: Coords = {}
    for dim, length in zip(dims, shape, strict=True):
        if dim is None:
            continue
        labels = coords.get(dim)
        if labels is None:
            labels = added.setdefault(dim, read_labels(dim, range(length)))
        if len(labels) != length:
            raise ValueError(
                f"'{name}' has shape {shape}, but its dimension '{dim}' has length {len(labels)}."
            )
    return added
