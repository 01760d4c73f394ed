"""Labels in the types that netCDF can hold, and back again.

Dates, periods and times with a zone become plain timestamps, with an attribute that says what they
were. Any other label that is neither a number nor text becomes its text.
"""

from __future__ import annotations

import contextlib
from typing import Any

import numpy as np

from ppl.common.labels import as_index

KIND = "ppl_labels"  # the attribute: "date", "period <frequency>" or "zone <name>"


def storable(dataset: Any) -> Any:
    """A Dataset over the same values, which can be written whatever its labels."""
    for dim in list(dataset.dims):
        index = dataset.indexes.get(dim)
        if index is not None and index.nlevels > 1:
            dataset = dataset.reset_index(dim)
    changed = {}
    for name, coord in dataset.coords.items():
        if coord.ndim == 1 and (found := _storable_labels(coord.to_index())) is not None:
            labels, kind = found
            changed[name] = (coord.dims, labels, coord.attrs | ({KIND: kind} if kind else {}))
    return dataset.assign_coords(changed) if changed else dataset


def _storable_labels(index: Any) -> tuple[Any, str] | None:
    """None if they can be written as they are."""
    import pandas as pd

    if isinstance(index.dtype, np.dtype) and index.dtype.kind in "biufmM":
        return None
    labels = list(index)
    texts = [as_text(label) for label in labels]
    if all(isinstance(x, str) for x in labels):
        is_plain = texts == labels and all(type(x) is str for x in labels)
        return (
            None if is_plain and index.dtype.name != "category" else (np.array(texts, object), "")
        )
    with contextlib.suppress(ValueError, TypeError):  # such as times in several zones
        typed = as_index(labels)
        if isinstance(typed, pd.PeriodIndex):
            return typed.to_timestamp().to_numpy(), f"period {typed.freqstr}"
        if getattr(typed, "tz", None) is not None:
            return _without_zone(typed)
        if isinstance(typed.dtype, np.dtype) and typed.dtype.kind in "biufmM":
            return typed.to_numpy(), "date" if index.inferred_type == "date" else ""
    if len(set(texts)) < index.nunique(dropna=False):  # 1 and "1"
        texts = [as_text(repr(label)) for label in labels]
    return np.array(texts, object), ""


def _without_zone(times: Any) -> tuple[Any, str]:
    """As the clock showed them, unless it showed some twice or its zone has no name."""
    with contextlib.suppress(Exception):  # the error depends on the library of zones
        if times.tz_localize(None).tz_localize(str(times.tz)).equals(times):
            return times.tz_localize(None).to_numpy(), f"zone {times.tz}"
    return times.tz_convert(None).to_numpy(), "zone UTC"


def as_text(label: Any) -> str:
    """HDF5 ends a string at a NUL."""
    return str(label).replace("\0", "\\x00")


def labels_of(coord: Any) -> Any:
    """The index of a coordinate, in the type that it had before `storable`."""
    index, (kind, _, detail) = coord.to_index(), str(coord.attrs.get(KIND, "")).partition(" ")
    if not kind or index.dtype.kind != "M" or getattr(index, "tz", None) is not None:
        return index
    if kind == "period":
        return index.to_period(detail)
    return index.tz_localize(detail) if kind == "zone" else tuple(index.date)


def as_known(labels: Any, known: Any) -> Any:
    """`labels`, with each that is the text of one of `known` as that label."""
    if labels is known or isinstance(labels, range) or not all(isinstance(x, str) for x in labels):
        return labels
    originals = {as_text(x): x for x in known}
    if len(originals) < len(set(known)):
        originals = {as_text(repr(x)): x for x in known}
    if all(type(originals.get(x, x)) is str and originals.get(x, x) == x for x in labels):
        return labels
    return tuple(originals.get(x, x) for x in labels)
