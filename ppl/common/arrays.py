"""Data as users hold it, read into plain arrays and the labels of their axes."""

from __future__ import annotations

import numbers
import sys
from typing import Any, NamedTuple

import numpy as np

from ppl.common.labels import as_index, label_order, permutation, same_labels, share_labels
from ppl.common.sparse import is_sparse, sparse_refusal

_HINT = " Turn labels into codes first, as `series.astype('category').cat.codes` does."


class Labelled(NamedTuple):
    """Values and, for each axis, its labels and its name, or None where it has none."""

    values: np.ndarray
    labels: tuple[Any, ...]
    names: tuple[Any, ...]


def read_labelled(what: str, data: Any, *, copy: bool = True) -> Labelled:
    """`read_array`, with the labels of a pandas or xarray object, or a polars frame's columns.

    pandas' default index 0, 1, 2, ... numbers the rows and does not label them.
    """
    if isinstance(data, list | tuple) and data and all(axes_of(row)[0] for row in data):
        return _stacked(what, [read_labelled(what, row) for row in data])
    values = read_array(what, data, copy=copy)
    labels, names = axes_of(data)
    unlabelled = (None,) * (values.ndim - len(labels))  # a column's cells may be rows
    return Labelled(values, labels + unlabelled, names + unlabelled)


def _stacked(what: str, rows: list[Labelled]) -> Labelled:
    """A list of Series or tables as one array, each in the order of the first."""
    first, arrays = rows[0], []
    shared = list(first.labels)
    for values, labels, _ in rows:
        for axis, (own, wanted) in enumerate(zip(labels, first.labels, strict=False)):
            if own is None or wanted is None or same_labels(own, wanted):
                continue
            order = permutation(own, wanted)
            if (
                order is None
                and as_index(own).inferred_type == "string"
                and share_labels(own, wanted)
            ):
                order = label_order(what, own, wanted, "its first row")
            if order is None:  # such as the dates of another year
                shared[axis] = None
            else:
                values = values.take(order, axis)
        arrays.append(values)
    return Labelled(read_array(what, arrays), (None, *shared), (None, *first.names))


def axes_of(data: Any) -> tuple[tuple[Any, ...], tuple[Any, ...]]:
    """The labels and the names of the axes of `data`; both are empty for plain arrays."""
    kind = type(data)
    if hasattr(kind, "to_index") and hasattr(kind, "indexes"):
        return tuple(data.indexes.get(dim) for dim in data.dims), tuple(data.dims)
    if hasattr(kind, "iloc"):
        labels = tuple(None if _is_default(index) else index for index in data.axes)
        return labels, tuple(index.name for index in data.axes)
    if hasattr(kind, "get_column"):
        return (None, tuple(data.columns)), (None, None)
    return (), ()


def is_numbered(data: Any) -> bool:
    """Whether it is a Series or table with pandas' default index, or a node made from one."""
    if hasattr(type(data), "iloc"):
        return _is_default(data.index)
    return hasattr(type(data), "is_numbered") and data.is_numbered is True


def _is_default(index: Any) -> bool:
    is_range = type(index).__name__ == "RangeIndex" and index.name is None
    return is_range and index.start == 0 and index.step == 1


def read_array(what: str, data: Any, *, copy: bool = True) -> np.ndarray:
    """A new bool, int64 or float64 array, read by position, with NaN in the gaps.

    Gaps are NaN, None, `pd.NA` and masked entries. `what` begins the error messages. With
    `copy=False`, an array of real numbers is returned as it is, in its own dtype.
    """
    if isinstance(data, list | tuple) and _holds_masked(data):
        data = [read_array(what, item) for item in data]
    if isinstance(data, np.ma.MaskedArray):
        gaps = np.ma.getmaskarray(data)
        values = read_array(what, np.where(gaps, np.zeros((), data.dtype), np.ma.getdata(data)))
        return np.where(gaps, np.nan, values) if gaps.any() else values
    if is_sparse(data):
        raise sparse_refusal(what, data)
    try:
        array = np.asarray(data)
    except ValueError as error:
        raise ValueError(f"{what} must be rectangular: every row needs the same length.") from error
    if array.dtype.kind == "O" and array.ndim == 1 and array.size and np.ndim(array[0]):
        return read_array(what, list(array))  # a column whose cells are rows
    if array.dtype.kind == "O":
        array = _read_objects(what, array)
    if array.dtype.kind not in "biuf":
        example = f" such as '{array.flat[0]}'" if array.size else ""
        kind = "text" if array.dtype.kind in "SUT" else array.dtype.name
        hint = _HINT if kind == "text" else ""
        raise TypeError(f"{what} must be real numbers, not {kind}{example}.{hint}")
    if not copy:
        return array
    if array.dtype == np.uint64 and array.size and array.max() > np.iinfo(np.int64).max:
        return array.astype(np.float64, order="C")
    dtype = {"b": np.bool_, "f": np.float64}.get(array.dtype.kind, np.int64)
    return np.array(array, dtype=dtype, order="C")


def _holds_masked(items: list | tuple) -> bool:
    kinds = set(map(type, items))
    if any(issubclass(kind, np.ma.MaskedArray) for kind in kinds):
        return True
    nested = list in kinds or tuple in kinds
    return nested and any(_holds_masked(row) for row in items if isinstance(row, list | tuple))


def _read_objects(what: str, array: np.ndarray) -> np.ndarray:
    # Data can hold pd.NA only if pandas has been imported already.
    not_available = getattr(sys.modules.get("pandas"), "NA", None)
    items: list[float] = []
    for item in array.flat:
        if item is None or item is not_available or item is np.ma.masked:
            items.append(np.nan)
            continue
        if isinstance(item, np.ndarray | np.bool_) and not item.ndim:
            item = item.item()
        if isinstance(item, bool):
            items.append(item)
        elif isinstance(item, numbers.Integral) and abs(int(item)) < 2**63:
            items.append(int(item))
        elif isinstance(item, numbers.Number) and not isinstance(item, complex):
            items.append(float(item))  # type: ignore[arg-type]
        else:
            hint = _HINT if isinstance(item, str) else ""
            shown = f"{type(item).__name__} {item!r:.40}"
            raise TypeError(f"{what} must be real numbers, not the {shown}.{hint}")
    return np.array(items).reshape(array.shape)


def first_offender(bad: np.ndarray, values: np.ndarray) -> str:
    """Such as `-0.3 at index 1 (and 2 more)`. `bad` may lack the last axes of `values`."""
    bad = np.broadcast_to(bad, values.shape[: np.ndim(bad)] if np.ndim(bad) else ())
    index = tuple(int(i) for i in np.unravel_index(int(np.argmax(bad)), bad.shape))
    value = np.array2string(np.asarray(values[index]), threshold=8, separator=", ")
    if np.ndim(values[index]) == 0:
        value = repr(values[index].item())
    where = f" at index {index[0] if len(index) == 1 else index}" if index else ""
    others = int(np.count_nonzero(bad)) - 1
    return f"{value}{where}" + (f" (and {others:,} more)" if others > 0 else "")
