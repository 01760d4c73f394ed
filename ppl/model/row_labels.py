"""The log-likelihood of each observation, with the discrete labels that only it reads summed out.

An observation that is left out takes its label with it. Given the label, its density would
depend on a draw that was fitted to that observation alone, which no reweighting undoes. So

    p(y[i] | rest) = sum_k p(z[i] = k | rest) p(y[i] | z[i] = k, rest),

where the weights come from all the other terms that read `z[i]`.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from ppl.graph import FLOAT, Expr, Placeholder, as_expr, dependents, leaves, ops, stabilise
from ppl.model.batches import chunks, evaluate_draws
from ppl.model.conjugacy import finite_support
from ppl.model.dependence import dependence, follow_labels
from ppl.model.joint import Joint
from ppl.model.separable import index_guards, summands
from ppl.model.terms import Term

# Of the likelihood, for each draw. Past it labels stay as drawn, as continuous latent values do.
MOST_EVALUATIONS = 1024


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
    """`logp`, the pointwise log-likelihood of `term`, without the labels of single rows."""
    combinations = np.ones(logp.size)
    labels = [
        found
        for leaf in leaves([logp])
        if isinstance(leaf, Placeholder) and leaf.dtype.kind != "f"
        if (found := _own_labels(logp, leaf, joint, combinations))
    ]
    if not labels:
        return logp
    parts = stabilise([other.logp for other in joint.terms if other is not term])
    numbered = {}
    for x in labels:
        found_parts, rest = summands([*parts, *index_guards([logp, *parts], x.leaf)], x.leaf)
        parts = found_parts + rest
        numbered[x.leaf] = np.zeros(x.leaf.shape, np.int64)
        numbered[x.leaf].reshape(-1)[x.places] = x.rows + 1
    moved = dependents(parts, numbered)
    parts = [part for part in parts if part in moved]
    tables = follow_labels(parts, numbered)
    if tables is None:
        return logp
    tables = [
        table.reshape(len(table), part.size) for table, part in zip(tables, parts, strict=True)
    ]
    colours = _colours(tables, logp.size, int(MOST_EVALUATIONS // combinations.max()))
    if colours is None:
        return logp
    batches = [_batch(colours == colour, parts, tables) for colour in np.unique(colours)]
    return SummedLikelihood(logp, labels, combinations.astype(np.int64), batches)


def _own_labels(
    logp: Expr, leaf: Placeholder, joint: Joint, combinations: np.ndarray
) -> _Labels | None:
    """The elements of `leaf` that just one row reads. They multiply that row's `combinations`."""
    support = finite_support(joint, leaf.name)
    tables = None if support is None else dependence([logp], leaf)
    if support is None or tables is None:
        return None
    table = tables[0].reshape(len(tables[0]), logp.size)
    is_own = np.bincount(table.ravel(), minlength=leaf.size + 1) == 1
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


def _colours(tables: Sequence[np.ndarray], size: int, most: int) -> np.ndarray | None:
    """A number below `most` for each row, which differs between rows whose labels share a term."""
    terms_of: dict[int, list[set[int]]] = {}
    for table in tables:
        for column in table[:, np.count_nonzero(table, axis=0) > 1].T:
            taken: set[int] = set()
            for row in column[column > 0].tolist():
                terms_of.setdefault(row - 1, []).append(taken)
    colours = np.zeros(size, np.int64)
    for row, terms in sorted(terms_of.items()):
        used = set().union(*terms)
        colour = next(c for c in range(len(used) + 1) if c not in used)
        if colour >= most:
            return None
        colours[row] = colour
        for taken in terms:
            taken.add(colour)
    return colours


def _batch(is_member: np.ndarray, parts: Sequence[Expr], tables: Sequence[np.ndarray]) -> _Batch:
    size = len(is_member)
    total = ops.zeros((size,))
    for part, table in zip(parts, tables, strict=True):
        owners = np.where(np.append(False, is_member)[table], table, 0).max(axis=0, initial=0)
        flat = part.astype(FLOAT).reshape(-1)
        if not np.array_equal(owners, np.arange(1, size + 1)):
            flat = ops.scatter_add(flat, as_expr(owners.astype(np.int64)), length=size + 1)[1:]
        total = total + flat
    return _Batch(is_member, total)
