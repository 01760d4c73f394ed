"""Transition matrices, labels and observed sequences as users hold them."""

from __future__ import annotations

import logging
import math
import numbers
from collections import Counter
from collections.abc import Hashable, Mapping, Sequence
from typing import Any

import numpy as np
from scipy import sparse
from scipy.sparse import csr_array

from ppl.common.arrays import Labelled, read_labelled
from ppl.common.labels import comparable, label_order, label_positions, mention, share_labels
from ppl.common.memory import require_memory

TOLERANCE = 1e-6  # on a sum of probabilities; single precision must pass
_DENSE_FIT_STATES = 1000


def read_chain(P: Any, states: Any) -> tuple[csr_array, tuple[Hashable, ...]]:
    """A checked copy of the matrix, with no stored zeros and exact row sums, and its labels."""
    try:
        table = None if sparse.issparse(P) else read_labelled("it", P, copy=False)
        if table is None and np.iscomplexobj(P):
            raise TypeError("it is complex")
    except (TypeError, ValueError) as error:
        raise ValueError(f"P must be a square matrix of probabilities: {error}") from None
    states = None if states is None else read_states(states)
    if table is not None:
        P, states = _read_table(table, states)
    P = P.astype(float)
    if P.ndim != 2 or P.shape[0] != P.shape[1] or P.shape[0] == 0:
        raise ValueError(f"P must be a square matrix of probabilities, but has shape {P.shape}.")
    labels = tuple(range(P.shape[0])) if states is None else states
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
    _check_distinct(labels, "states must be distinct")
    return labels


def _check_distinct(labels: Any, rule: str) -> None:
    if len(set(labels)) < len(labels):
        raise ValueError(f"{rule}, but {Counter(labels).most_common(1)[0][0]!r} is repeated.")


def label_array(labels: Sequence[Hashable]) -> np.ndarray:
    """The labels as an array, of objects where NumPy would change them (1 beside "a")."""
    if len(set(map(type, labels))) == 1 and isinstance(labels[0], str | numbers.Real):
        return np.array(labels)
    return np.fromiter(labels, dtype=object, count=len(labels))


def estimate(sequence: Any, states: Any, pseudocount: float) -> tuple[Any, tuple[Hashable, ...]]:
    """Transition frequencies and their labels."""
    import pandas as pd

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
        # No evidence about these rows is no evidence that the chain ends there.
        arrivals = sparse.csr_array(counts.sum(axis=0)[None])
        rows = sparse.csr_array(never_left[:, None].astype(float))
        advice = "Leave out the states that the sequence never leaves."
        require_memory(48 * rows.nnz * arrivals.nnz, "The fitted matrix", advice)
        counts = counts + rows @ arrivals
        logging.getLogger("ppl").warning(
            "The sequence holds no move out of %s, so the chain leaves for each state in "
            "proportion to how often the sequence enters it.",
            mention(labels[i] for i in np.flatnonzero(never_left)),
        )
    if pseudocount or size <= _DENSE_FIT_STATES:
        counts = counts.toarray() + pseudocount
    return counts / counts.sum(axis=1)[:, None], labels


def _in_order(labels: list[Any]) -> tuple[Hashable, ...]:
    try:
        return tuple(sorted(labels))
    except TypeError:
        return tuple(labels)


def _plain(values: Any, name: str) -> list[Any]:
    """Hashable Python values, with None where an array is masked."""
    if isinstance(values, set | frozenset | Mapping) or getattr(values, "ndim", 1) != 1:
        raise TypeError(f"{name} must be a one-dimensional sequence of labels.")
    if hasattr(type(values), "to_index"):  # a DataArray's items are arrays
        values = values.to_series()
    is_array = isinstance(values, np.ndarray) and values.dtype.kind not in "mM"
    try:
        items = values.tolist() if is_array else list(values)
        items = [v.item() if isinstance(v, np.number | np.str_ | np.bool_) else v for v in items]
        set(items)
    except TypeError as error:
        raise TypeError(f"{name} must be a one-dimensional sequence of labels: {error}") from None
    return items


def _read_table(table: Labelled, states: Any) -> tuple[np.ndarray, Any]:
    """The matrix with its rows and columns in the order of the states, and those."""
    P = table.values
    if P.ndim != 2 or all(labels is None for labels in table.labels):
        return P, states
    rows, columns = (
        range(n) if labels is None else labels
        for labels, n in zip(table.labels, P.shape, strict=True)
    )
    _check_distinct(rows, "P's rows must be distinct states")
    _check_distinct(columns, "P's columns must be distinct states")
    places = label_positions(*comparable(columns, rows))
    is_numbered = [
        labels is None or (list(labels) == list(range(len(labels))) and (places < 0).all())
        for labels in table.labels
    ]
    if (places >= 0).all():  # a crosstab has no column for a state that nothing enters
        P, given = np.zeros((len(rows), len(rows))), P
        P[:, places] = given
    elif any(is_numbered):
        rows = columns if is_numbered[0] else rows
    elif (places >= 0).any():
        raise ValueError(
            "P's rows and columns name different states: no row gives the moves out of "
            f"{mention(x for x, place in zip(columns, places, strict=True) if place < 0)}. Add "
            "such rows, or estimate the chain from its sequence with MarkovChain.fit."
        )
    elif states is None:
        raise ValueError(
            f"P's rows ({mention(rows)}) and columns ({mention(columns)}) name different "
            "states. Pass states= to read it by position."
        )
    if states is None:
        return P, read_states(rows)
    given, wanted = comparable(rows, states)
    renumbered = list(rows) == list(range(len(rows))) and set(rows) != set(states)
    if P.shape[0] == P.shape[1] == len(states) and share_labels(given, wanted) and not renumbered:
        order = label_order("P", given, wanted, "`states`")
        P = P if order is None else P[np.ix_(order, order)]
    return P, states
