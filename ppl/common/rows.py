"""Values that are given for each row of a table, matched to its rows by label."""

from __future__ import annotations

from typing import Any

from ppl.common.arrays import axes_of
from ppl.common.labels import (
    as_index,
    is_shuffled_numbering,
    label_order,
    label_positions,
    same_labels,
    share_labels,
    shuffled_numbering_error,
)


def row_index(data: Any) -> Any:
    """The index of a pandas object, also the default one, or of an xarray or a `pm.Data`."""
    if hasattr(type(data), "iloc"):
        return data.index
    labels = getattr(data, "labels", ()) if hasattr(type(data), "op") else axes_of(data)[0]
    return next(iter(labels), None)


def along_rows(what: str, value: Any, rows: Any, where: str, *, is_column: bool = False) -> Any:
    """`value` in the order of the index `rows`, as pandas aligns a new column.

    It is read by position if either has no labels, or if theirs are of different kinds. Unless
    it `is_column` of a table, a shuffled index beside the default one is refused.
    """
    own = row_index(value)
    if own is None or rows is None or same_labels(own, rows) or not share_labels(own, rows):
        return value
    is_numbered = len(own) == len(rows) and (_counts_rows(own) or _counts_rows(rows))
    if is_numbered and not is_column and any(map(is_shuffled_numbering, (own, rows))):
        raise shuffled_numbering_error(what, where)
    order: Any = label_positions(rows, own) if own.is_unique else None
    is_found = order is not None and (order >= 0).all()
    if not (is_found and (as_index(rows).is_unique or len(own) != len(rows))):
        if is_numbered:
            return value
        order = order if is_found else label_order(what, own, rows, where)
    if hasattr(type(value), "set_value"):  # the order would outlive these data
        raise ValueError(f"{what} has the rows of {where} in another order. Give both one order.")
    return value.iloc[order] if hasattr(type(value), "iloc") else value[order]


def _counts_rows(index: Any) -> bool:
    return same_labels(index, range(len(index)))
