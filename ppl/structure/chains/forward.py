"""Tables over a few states each, laid out as the steps of the forward algorithm."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from ppl.graph import Expr, as_expr, ops
from ppl.graph.ops.chain import Steps, chain_draw, chain_log_total
from ppl.structure.chains.order import Order
from ppl.structure.chains.tables import Tabulated, afford, distinct, reshaped, rows_of


class _Rows(NamedTuple):
    """Rows of a flat table, each to be added to the weights of a step.

    `digits[:, j]` says which of the step's states, the new one last, the table's axis `j` reads.
    """

    table: Expr
    counts: tuple[int, ...]
    kinds: np.ndarray
    steps: np.ndarray
    digits: np.ndarray

    def only(self, chosen: np.ndarray) -> _Rows:
        return _Rows(self.table, self.counts, *[x[chosen] for x in self[2:]])


class Forward:
    """The sum of `exp(factors)` over all values of the states, and a draw of those."""

    def __init__(self, factors: Sequence[Tabulated], order: Order) -> None:
        self._order, n = order, len(order.states)
        self._logs: list[Expr] = []
        self._rest: list[Expr] = []
        read = np.column_stack([order.memory[:-1], np.arange(n)])  # by each step
        counts = np.append(order.counts, 1)[read]
        moves, evidence = [], []
        for factor in factors:
            steps = np.append(order.steps, -1)[np.reshape(factor.scope, (-1, factor.kinds.size)).T]
            last = steps.max(axis=1, initial=-1)
            matches = steps[:, :, None] == read[last][:, None]
            digits = np.where(steps < 0, -1, matches.argmax(axis=2))
            table = reshaped(factor.table, (len(factor.table), int(np.prod(factor.counts))))
            rows = _Rows(table, factor.counts, factor.kinds, last, digits)
            is_move = ((steps >= 0) & (steps < last[:, None])).any(axis=1)
            moves.append(rows.only(is_move))
            alone = rows.only(~is_move & (last >= 0))
            evidence.append(alone._replace(digits=np.minimum(alone.digits, 0)))
            if (last < 0).any():  # rows whose states are all known
                self._rest.append(rows_of(table[:, 0], factor.kinds[last < 0]))

        is_kept = (read[:, :, None] == order.memory[1:, None]).any(axis=2) & (read >= 0)
        offsets, targets = _targets(counts, is_kept)
        fields = {
            "before": counts[:, :-1].prod(axis=1),
            "count": order.counts,
            "after": np.where(is_kept, counts, 1).prod(axis=1),
            "moves": self._add_weights(moves, counts),
            "evidence": self._add_weights(evidence, counts[:, -1:]),
            "targets": offsets,
        }
        self.joint_states = int(fields["after"].max())
        self.transitions = float((fields["before"] * order.counts).mean())
        logs = ops.concatenate(*[x.reshape(-1) for x in self._logs], axis=0)
        self._weights = logs, ops.stop_gradient(ops.exp(logs))
        self._steps = Steps(fields, targets, logs.size)

    def log_total(self) -> list[Expr]:
        """Arrays that add up to it."""
        return [chain_log_total(*self._weights, steps=self._steps)[0], *self._rest]

    def draw(self, uniform: Expr) -> Expr:
        """Each state's value, counted from 0, given one more uniform number than states."""
        return rows_of(chain_draw(*self._weights, uniform, steps=self._steps), self._order.steps)

    def _add_weights(self, terms: list[_Rows], counts: np.ndarray) -> np.ndarray:
        """Add tables over states with these `counts`, and give the offset of each step's.

        Steps with the same terms share a table.
        """
        shape_firsts, shapes = distinct(counts)
        firsts, labels = distinct(_same_terms(terms, shapes))
        uses, offsets = np.bincount(labels), np.empty(len(firsts), np.int64)
        for number, shape in enumerate(counts[shape_firsts]):
            own = np.flatnonzero(shapes[firsts] == number)
            afford(len(own), tuple(shape))
            places = np.full(len(counts), -1)
            places[firsts[own]] = np.arange(len(own))
            logs = ops.zeros((len(own), int(shape.prod())))
            for rows in terms:
                rows = rows.only(places[rows.steps] >= 0)
                logs = _with_rows(logs, rows._replace(steps=places[rows.steps]), tuple(shape))
            logs = ops.guard(logs > -np.inf, logs)  # NaN rules out its own values alone
            largest = ops.stop_gradient(ops.max_(logs, axes=(1,)))
            shift = ops.where(ops.isfinite(largest), largest, 0.0)
            offsets[own] = sum(x.size for x in self._logs) + np.arange(len(own)) * shape.prod()
            self._logs.append(logs - shift[:, None])
            self._rest.append(shift * uses[own])
        return offsets[labels]


def _same_terms(terms: list[_Rows], labels: np.ndarray) -> np.ndarray:
    """`labels` of the steps, parted until those with one label have the same terms."""
    labels = labels.copy()
    for rows in (x for x in terms if x.steps.size):
        entries = distinct(np.column_stack([rows.kinds, rows.digits]))[1]
        order = np.lexsort((entries, rows.steps))
        steps, entries = rows.steps[order], entries[order]
        ranks = np.arange(steps.size) - np.searchsorted(steps, steps)
        by_rank = np.argsort(ranks, kind="stable")
        for chosen in np.split(by_rank, np.cumsum(np.bincount(ranks))[:-1]):
            keys = labels[steps[chosen]] * (entries.size + 1) + entries[chosen]
            labels[steps[chosen]] = labels.max() + 1 + distinct(keys)[1]
    return labels


def _with_rows(total: Expr, rows: _Rows, shape: tuple[int, ...]) -> Expr:
    """`total`, whose columns are the joint values of states of this shape, with `rows` added."""
    if not rows.steps.size:
        return total
    values = np.indices(shape).reshape(len(shape), -1)
    values = np.vstack([values, np.zeros_like(values[0])])  # for an axis that reads no state
    firsts, layouts = distinct(rows.digits)
    for number, digits in enumerate(rows.digits[firsts]):
        own = rows.only(np.flatnonzero(layouts == number))
        own = own.only(np.argsort(own.steps, kind="stable"))
        afford(len(own.steps), shape)
        is_each = np.array_equal(own.steps, own.steps[0] + np.arange(len(own.steps)))
        added = rows_of(rows.table, own.kinds if np.ptp(own.kinds) else own.kinds[:1])
        columns = np.ravel_multi_index(tuple(values[digits]), rows.counts)
        if not np.array_equal(columns, np.arange(added.shape[1])):
            added = rows_of(added.T, columns).T
        added = ops.broadcast_to(added, shape=(len(own.steps), total.shape[1]))
        if not is_each:
            added = ops.scatter_add(added, as_expr(own.steps), length=len(total))
        elif len(added) < len(total):
            index = ((int(own.steps[0]), int(own.steps[-1]) + 1, 1),)
            added = ops.unslice(added, index=index, shape=total.shape)
        total = total + added
    return total


def _targets(counts: np.ndarray, is_kept: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """For each step, where to find the joint state after each move; -1 if it is the new value."""
    firsts, forms = distinct(np.column_stack([counts, is_kept]))
    offsets, targets = [], np.zeros(0, np.int64)
    for shape, kept in zip(counts[firsts], is_kept[firsts], strict=True):
        if kept[-1] and not kept[:-1].any():
            offsets.append(-1)
            continue
        after = np.where(kept, shape, 1)
        offsets.append(targets.size)
        targets = np.append(targets, np.broadcast_to(np.arange(after.prod()).reshape(after), shape))
    return np.array(offsets)[forms], targets
