"""Transition matrices, labels and observed sequences as users hold them."""

from __future__ import annotations

import logging
import math
import numbers
from collections import Counter
from collections.abc import Hashable, Mapping, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

if TYPE_CHECKING:
    from scipy.sparse import csr_array

TOLERANCE = 1e-6  # on a sum of probabilities; single precision must pass
_DENSE_FIT_STATES = 1000


def read_chain(P: Any, states: Any) -> tuple[csr_array, tuple[Hashable, ...]]:
    """A checked copy of the matrix, with no stored zeros and exact row sums, and its labels."""
    from scipy import sparse

    if hasattr(P, "columns"):
        P, states = _read_frame(P, states)
    try:
        P = P if sparse.issparse(P) else np.ma.filled(np.ma.asarray(P), np.nan)
        if np.iscomplexobj(P):
            raise TypeError("it is complex")
        P = P.astype(float)
    except (TypeError, ValueError) as error:
        raise ValueError(f"P must be a square matrix of probabilities: {error}") from None
    if P.ndim != 2 or P.shape[0] != P.shape[1] or P.shape[0] == 0:
        raise ValueError(f"P must be a square matrix of probabilities, but has shape {P.shape}.")
    labels = tuple(range(P.shape[0])) if states is None else read_states(states)
    if len(labels) != P.shape[0]:
        raise ValueError(f"P has {P.shape[0]} rows, but there are {len(labels)} states.")

    def row_name(row: int) -> str:
        return f"row {row}" if states is None else f"row {row} ({labels[row]!r})"

    matrix = sparse.csr_array(P)
    matrix.sum_duplicates()
    matrix.eliminate_zeros()
    rows, columns = matrix.tocoo().coords
    for entry in np.flatnonzero(~(matrix.data > 0))[:1]:
        raise ValueError(
            f"P has {matrix.data[entry]} in {row_name(rows[entry])}, column {columns[entry]}, "
            "but probabilities must be between 0 and 1."
        )
    totals = matrix.sum(axis=1)
    for row in np.flatnonzero(np.abs(totals - 1) > TOLERANCE)[:1]:
        transposed = np.allclose(matrix.sum(axis=0), 1)
        raise ValueError(
            f"Each row of P must sum to 1, but {row_name(row)} sums to {totals[row]:.8g}."
            + (" The columns do: pass P.T." if transposed else "")
        )
    matrix.data /= totals[rows]
    return matrix, labels


def read_states(states: Any) -> tuple[Hashable, ...]:
    """Distinct labels, in the order given."""
    labels = tuple(_plain(states, "states"))
    if len(set(labels)) < len(labels):
        repeated = Counter(labels).most_common(1)[0][0]
        raise ValueError(f"states must be distinct, but {repeated!r} is repeated.")
    return labels


def label_array(labels: Sequence[Hashable]) -> np.ndarray:
    """The labels as an array, of objects where NumPy would change them (1 beside "a")."""
    if len(set(map(type, labels))) == 1 and isinstance(labels[0], str | numbers.Real):
        return np.array(labels)
    return np.fromiter(labels, dtype=object, count=len(labels))


def whole_number(name: str, value: Any) -> int:
    """A count, which may be written 1e6."""
    if not isinstance(value, numbers.Real) or not 0 <= float(value) < math.inf or value % 1:
        raise ValueError(f"{name} must be a whole number, 0 or more, but is {value!r}.")
    return int(value)  # type: ignore[call-overload]


def estimate(sequence: Any, states: Any, pseudocount: float) -> tuple[Any, tuple[Hashable, ...]]:
    """Transition frequencies and their labels."""
    import pandas as pd
    from scipy import sparse

    if not 0 <= pseudocount < math.inf:
        raise ValueError(f"pseudocount must be 0 or more, but is {pseudocount!r}.")
    values = _plain(sequence, "sequence")
    codes, seen = pd.factorize(np.fromiter(values, dtype=object, count=len(values)))
    counted = (codes[:-1] >= 0) & (codes[1:] >= 0)
    if not counted.any():
        raise ValueError("sequence needs at least two consecutive states that are not missing.")
    labels = _in_order(seen.tolist()) if states is None else read_states(states)
    place = {label: i for i, label in enumerate(labels)}
    for label in seen:
        if label not in place:
            raise ValueError(f"sequence holds {label!r}, which is not one of the states.")
    codes = np.array([place[label] for label in seen])[codes]
    size = len(labels)
    moves = codes[:-1][counted], codes[1:][counted]
    counts = sparse.csr_array((np.ones(moves[0].size), moves), shape=(size, size))

    if pseudocount and size > 10 * _DENSE_FIT_STATES:
        raise ValueError(f"A pseudocount would make the matrix of {size:,} states dense.")
    never_left = counts.sum(axis=1) == 0
    if never_left.any() and not pseudocount:
        logging.getLogger("ppl").warning(
            "The sequence never leaves %s, so the fitted chain stays there for ever. "
            "Pass pseudocount= to allow transitions that were not seen.",
            mention([labels[i] for i in np.flatnonzero(never_left)]),
        )
        counts = counts + sparse.diags_array(never_left.astype(float))
    if pseudocount or size <= _DENSE_FIT_STATES:
        counts = counts.toarray() + pseudocount
    return counts / counts.sum(axis=1)[:, None], labels


def mention(items: Sequence[Any]) -> str:
    """The first few items, for a message."""
    return ", ".join(map(repr, items[:5])) + (", ..." if len(items) > 5 else "")


def _in_order(labels: list[Any]) -> tuple[Hashable, ...]:
    try:
        return tuple(sorted(labels))
    except TypeError:
        return tuple(labels)


def _plain(values: Any, name: str) -> list[Any]:
    """Hashable Python values, with None where an array is masked."""
    if isinstance(values, set | frozenset | Mapping) or getattr(values, "ndim", 1) != 1:
        raise TypeError(f"{name} must be a one-dimensional sequence of labels.")
    is_array = isinstance(values, np.ndarray) and values.dtype.kind not in "mM"
    try:
        items = values.tolist() if is_array else list(values)
        items = [v.item() if isinstance(v, np.number | np.str_ | np.bool_) else v for v in items]
        set(items)
    except TypeError as error:
        raise TypeError(f"{name} must be a one-dimensional sequence of labels: {error}") from None
    return items


def _read_frame(frame: Any, states: Any) -> tuple[np.ndarray, Any]:
    """A frame whose rows and columns hold the same labels is read by label, others by position."""
    rows, columns = list(frame.index), list(frame.columns)
    if set(rows) == set(columns) and len(set(rows)) == len(rows):
        states = rows if states is None else read_states(states)
        order = list(states) if set(states) == set(rows) else rows
        frame = frame.loc[order, order]
    elif states is None:
        named = [labels for labels in (rows, columns) if labels != list(range(len(labels)))]
        if len(named) == 2:
            raise ValueError(
                f"P's rows ({mention(rows)}) and columns ({mention(columns)}) name different "
                "states. Pass states= to read it by position."
            )
        states = named[0] if named else None
    return frame.to_numpy(dtype=float, na_value=np.nan), states
