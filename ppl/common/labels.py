"""Index alignment: matching one sequence of labels to another."""

from __future__ import annotations

import itertools
from collections.abc import Iterable
from typing import Any

import numpy as np


def label_order(what: str, given: Any, wanted: Any, where: str) -> np.ndarray | None:
    """The positions in `given` of the labels `wanted`; None if the two are in one order already.

    Both must hold the same labels, and unless they are in one order, each only once. Otherwise
    the error says that `what` does not match `where`, such as "dimension 'city'".
    """
    if same_labels(given, wanted):
        return None
    given, wanted = as_index(given), as_index(wanted)
    extra, absent = given[~_among(given, wanted)], wanted[~_among(wanted, given)]
    if len(extra) or len(absent):
        faults = [f"has {mention(extra)}, which {where} lacks"] if len(extra) else []
        faults += [f"lacks {mention(absent)}"] if len(absent) else []
        raise ValueError(f"{what} is matched to {where} by label, but it {', and '.join(faults)}.")
    for labels in (given, wanted):
        if not labels.is_unique:
            raise ValueError(
                f"{what} has the labels of {where} in another order, and cannot be matched to it "
                f"because these are repeated: {mention(labels[labels.duplicated()].unique())}."
            )
    return label_positions(wanted, given)


def label_positions(labels: Any, within: Any) -> np.ndarray:
    """Where each of `labels` stands among the distinct labels `within`, or -1 if it is absent."""
    return as_index(within).get_indexer(as_index(labels))


def same_labels(first: Any, second: Any) -> bool:
    """Whether both hold the same labels in the same order."""
    if first is second or len(first) != len(second):
        return first is second
    if type(first) is type(second) and isinstance(first, tuple | range) and first == second:
        return True
    return bool(as_index(first).equals(as_index(second)))


def share_labels(first: Any, second: Any) -> bool:
    """Whether any label is in both."""
    return bool(_among(as_index(first), as_index(second)).any())


def as_index(labels: Any) -> Any:
    """A flat pandas Index, in which dates are equal whichever type holds them."""
    import pandas as pd

    if not isinstance(labels, pd.Index):
        labels = pd.Index(labels, tupleize_cols=False)
    labels = labels.to_flat_index()
    if isinstance(labels, pd.CategoricalIndex):
        labels = pd.Index(np.asarray(labels))
    if labels.dtype == object and labels.inferred_type in ("date", "datetime", "datetime64"):
        return pd.DatetimeIndex(labels)
    return labels


def comparable(given: Any, wanted: Any) -> tuple[Any, Any]:
    """Both as indexes; as text if they agree only so, as 2020 and "2020" or "Oslo" and "oslo"."""
    given, wanted = as_index(given), as_index(wanted)
    if "string" in (given.inferred_type, wanted.inferred_type) and not share_labels(given, wanted):
        first, second = (x.astype(str).str.strip().str.casefold() for x in (given, wanted))
        if share_labels(first, second):
            return first, second
    return given, wanted


def is_row_numbers(labels: Any) -> bool:
    """Whether it is what sorting or filtering leaves of pandas' default index."""
    return getattr(labels, "name", "") is None and labels.dtype.kind in "iu"


def is_shuffled_numbering(labels: Any) -> bool:
    """Whether it is all of pandas' default index, in another order."""
    return is_row_numbers(labels) and permutation(labels, range(len(labels))) is not None


def shuffled_numbering_error(what: str, other: str) -> ValueError:
    """The default index may be that of the same rows, or of the shuffled ones numbered anew."""
    return ValueError(
        f"{what} and {other} have the index 0, 1, 2, ... in different orders, so it is unclear "
        "whether their rows pair by label or by position. Call .sort_index() on the shuffled one "
        "for the first, or .to_numpy() for the second"
    )


def _among(labels: Any, within: Any) -> np.ndarray:
    return label_positions(labels, within.unique()) >= 0


def mention(labels: Iterable[Any]) -> str:
    """The first few labels, for a message."""
    first = list(itertools.islice(labels, 6))
    return ", ".join(map(repr, first[:5])) + (", ..." if len(first) > 5 else "")


def permutation(given: Any, wanted: Any) -> np.ndarray | None:
    """As `label_order`, but None unless both hold the same distinct labels in different orders."""
    if len(given) != len(wanted) or same_labels(given, wanted):
        return None
    given, wanted = as_index(given), as_index(wanted)
    if not (given.is_unique and wanted.is_unique):
        return None
    order = given.get_indexer(wanted)
    return order if (order >= 0).all() else None
