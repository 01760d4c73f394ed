"""The pointwise log-likelihood, with each row's discrete latent variables marginalised out.

An observation that is left out takes its label with it. Given the label, its density would
depend on a draw that was fitted to that observation, which no reweighting undoes. So

    p(y[i] | rest) = sum_k p(z[i] = k | rest) p(y[i] | z[i] = k, rest),

where the weights come from all the other terms that read `z[i]`, other observations included.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from ppl.graph import FLOAT, Expr, Placeholder, as_expr, dependents, leaves, ops, stabilise
from ppl.graph.analysis.dependence import dependence, follow_labels
from ppl.graph.analysis.separable import greedy_colours, index_guards, summands
from ppl.model.joint.batches import chunks, evaluate_draws
from ppl.model.joint.joint import Joint, finite_support
from ppl.model.joint.terms import Term

# Of the likelihood, for each draw. Past it labels stay as drawn, as continuous latent values do.
MOST_EVALUATIONS = 1024
# A label that more observations read hardly depends on any one of them.
MOST_READERS = 16


@dataclass(frozen=True, eq=False)
class _Labels:
    """Combination `c` of a row's labels gives each the value `lowest + c // stride % count`."""

    leaf: Placeholder
    places: np.ndarray  # in the flat variable
    rows: np.ndarray
    lowest: np.ndarray
    counts: np.ndarray
    strides: np.ndarray


@dataclass(frozen=True, eq=False)
class _Batch:
    """Rows whose labels share no term, and for each the sum of the other terms that read them."""

    is_member: np.ndarray
    log_weight: Expr


@dataclass(frozen=True, eq=False)
class SummedLikelihood:
    """`logp`, summed over each row's `combinations` of labels."""

    logp: Expr
    labels: list[_Labels]
    combinations: np.ndarray
    batches: list[_Batch]

    @property
    def shape(self) -> tuple[int, ...]:
        return self.logp.shape

    @property
    def graphs(self) -> list[Expr]:
        return [self.logp, *(batch.log_weight for batch in self.batches)]

    def evaluate(self, values: Mapping[Any, np.ndarray], batch: tuple[int, ...]) -> np.ndarray:
        """An array `batch + shape`, from values of the leaves that begin with the axes `batch`."""
        draws = int(np.prod(batch))
        flat = {leaf: array.reshape(draws, *leaf.shape) for leaf, array in values.items()}
        result = np.empty((draws, self.logp.size))
        for part in chunks(draws, self.graphs):
            given = {leaf: array[part] for leaf, array in flat.items()}
            for rows in self.batches:
                summed = self._summed(rows, given, part.stop - part.start)
                result[part, rows.is_member] = summed[:, rows.is_member]
        return result.reshape(*batch, *self.shape)

    def _summed(self, rows: _Batch, given: dict[Any, np.ndarray], draws: int) -> np.ndarray:
        outputs = {"logp": self.logp.reshape(-1), "log_weight": rows.log_weight}
        given = given | {labels.leaf: given[labels.leaf].copy() for labels in self.labels}
        joint, total = np.full((2, draws, self.logp.size), -np.inf)
        with np.errstate(invalid="ignore"):
            for c in range(self.combinations[rows.is_member].max()):
                for x in self.labels:
                    own = rows.is_member[x.rows]
                    value = x.lowest + c // x.strides % x.counts
                    given[x.leaf].reshape(draws, -1)[:, x.places[own]] = value[own]
                logp, log_weight = evaluate_draws(outputs, given, (draws,)).values()
                is_possible = (c < self.combinations) & ~np.isnan(logp + log_weight)
                np.logaddexp(joint, logp + log_weight, out=joint, where=is_possible)
                np.logaddexp(total, log_weight, out=total, where=is_possible)
            return joint - total


def sum_row_labels(logp: Expr, term: Term, joint: Joint) -> Expr | SummedLikelihood:
    """`logp`, the pointwise log-likelihood of `term`, without the labels of its rows."""
    if not any(leaf.dtype.kind != "f" for leaf in leaves([logp])):
        return logp
    others = [other.logp for other in joint.terms if other is not term]
    shared = max(min(MOST_READERS, logp.size - 1), 1)
    # A series checks all its parameters at once, which would tie each time to every label.
    is_checked_whole = logp.op is ops.guard and logp.inputs[0].size == 1 < logp.inputs[1].size
    rows = logp.inputs[1] if is_checked_whole else logp
    return _summed(rows, others, joint, shared) or _summed(rows, others, joint, 1) or logp


def _summed(logp: Expr, others: list[Expr], joint: Joint, readers: int) -> SummedLikelihood | None:
    from scipy.sparse import csr_array

    combinations = np.ones(logp.size)
    labels = [
        found
        for leaf in leaves([logp])
        if isinstance(leaf, Placeholder) and leaf.dtype.kind != "f"
        if (found := _labels_of_rows(logp, leaf, joint, readers, combinations))
    ]
    if not labels:
        return None
    parts, count = stabilise(others), 1
    numbered: dict[Expr, np.ndarray] = {}
    for x in labels:
        found_parts, rest = summands([*parts, *index_guards([logp, *parts], x.leaf)], x.leaf)
        parts = found_parts + rest
        numbered[x.leaf] = np.zeros(x.leaf.shape, np.int64)
        numbered[x.leaf].reshape(-1)[x.places] = count + x.places
        count += x.leaf.size
    moved = dependents(parts, numbered)
    parts = [logp, *(part for part in parts if part in moved)]
    tables = follow_labels(parts, numbered)
    if tables is None:
        return None

    def links(starts: np.ndarray, ends: np.ndarray, shape: tuple[int, int]) -> Any:
        return csr_array((np.ones(len(starts), bool), (starts, ends)), shape)

    numbers = np.concatenate([numbered[x.leaf].ravel()[x.places] for x in labels])
    rows_of_label = links(numbers, np.concatenate([x.rows for x in labels]), (count, logp.size))
    touched = []  # for each element of each part, the rows whose labels it reads
    for table, part in zip(tables, parts, strict=True):
        flat = table.reshape(len(table), part.size)
        layers, elements = np.nonzero(flat)
        touched.append(links(elements, flat[layers, elements], (part.size, count)) @ rows_of_label)
    touched[0] += links(np.arange(logp.size), np.arange(logp.size), (logp.size, logp.size))
    colours = _colours(touched, logp.size, int(MOST_EVALUATIONS // combinations.max()))
    if colours is None:
        return None
    batches = [_batch(colours == colour, parts, touched) for colour in np.unique(colours)]
    return SummedLikelihood(logp, labels, combinations.astype(np.int64), batches)


def _labels_of_rows(
    logp: Expr, leaf: Placeholder, joint: Joint, readers: int, combinations: np.ndarray
) -> _Labels | None:
    """The elements of `leaf` that few rows read. They multiply those rows' `combinations`."""
    support = finite_support(joint, leaf.name)
    tables = None if support is None else dependence([logp], leaf)
    if support is None or tables is None:
        return None
    table = tables[0].reshape(len(tables[0]), logp.size)
    is_own = np.bincount(table.ravel(), minlength=leaf.size + 1) <= readers
    is_own[0] = False
    lowest, counts = support
    sizes = np.where(is_own[table], counts[table - 1], 1).astype(float)
    with np.errstate(over="ignore"):
        running = combinations * np.cumprod(sizes, axis=0)
    layers, rows = np.nonzero(is_own[table] & (running <= MOST_EVALUATIONS))
    if not len(rows):
        return None
    places = table[layers, rows] - 1
    strides = (running[layers, rows] / sizes[layers, rows]).astype(np.int64)
    np.multiply.at(combinations, rows, counts[places])
    return _Labels(leaf, places, rows, lowest[places].astype(np.int64), counts[places], strides)


def _colours(touched: Sequence[Any], size: int, most: int) -> np.ndarray | None:
    """Graph colouring: a number below `most` for each row, distinct where labels share a term."""
    from scipy.sparse import vstack

    rows, terms = vstack(touched).T.tocsr().nonzero()
    if np.bincount(terms).max(initial=0) > most:  # known without the search, which would be long
        return None
    colours = greedy_colours(rows, terms, size, in_order=False)
    return colours if colours.max() < most else None


def _batch(is_member: np.ndarray, parts: Sequence[Expr], touched: Sequence[Any]) -> _Batch:
    """`parts` begin with the likelihood itself, of which only the other rows are weights."""
    size = len(is_member)
    total, numbers = ops.zeros((size,)), np.arange(1, size + 1)
    for place, (part, matrix) in enumerate(zip(parts, touched, strict=True)):
        owners = matrix @ (numbers * is_member)  # 0 where no member's label is read
        if not place:
            owners[is_member] = 0
        if not owners.any():
            continue
        flat = part.astype(FLOAT).reshape(-1)
        if not np.array_equal(owners, numbers):
            flat = ops.scatter_add(flat, as_expr(owners.astype(np.int64)), length=size + 1)[1:]
        total = total + flat
    return _Batch(is_member, total)
