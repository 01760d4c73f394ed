"""Two arrays that describe the same rows, put in one order by their labels."""

from __future__ import annotations

from typing import Any

import numpy as np

from ppl.common.arrays import axes_of
from ppl.common.labels import as_index, label_order, share_labels
from ppl.trace.draws import SAMPLE_DIMS, STACKED_DIMS, is_numbering
from ppl.trace.selection import as_numbers


def paired_with(reference: Any, name: str, values: Any, axis: int | None = None) -> np.ndarray:
    """`values` as numbers, with its last axes (or `axis`) in the order of those of `reference`.

    Named axes of draws come first. Axes pair by position where either has no labels or is just
    numbered, or if they share no label.
    """
    wanted, wanted_names = axes_of(reference)
    if hasattr(type(values), "dims") and hasattr(type(values), "transpose") and axis is None:
        first = [dim for dim in SAMPLE_DIMS + STACKED_DIMS if dim in values.dims]
        last = [dim for dim in wanted_names if dim in values.dims and dim not in first]
        values = values.transpose(*first, ..., *(last if len(last) == len(wanted) else []))
    array, given = as_numbers(name, values), axes_of(values)[0]
    if len(given) != array.ndim or len(wanted) > array.ndim:
        return array
    start = array.ndim - len(wanted) if axis is None else axis
    for place, labels in enumerate(wanted, start):
        if are_labels(labels) and are_labels(given[place]) and share_labels(given[place], labels):
            order = label_order(name, given[place], labels, "the values that it is paired with")
            array = array if order is None else array.take(order, place)
    return array


def are_labels(labels: Any) -> bool:
    return labels is not None and not is_numbering(as_index(labels))
