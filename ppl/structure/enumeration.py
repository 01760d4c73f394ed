"""Marginalising one finite discrete variable by enumeration, and its exact conditional draw.

Elements that share a row of the log-density form a group. Groups are independent, so they all
go through their configurations side by side, and the work is that of the largest group.
"""

from __future__ import annotations

import functools
import itertools
import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from ppl.graph import (
    FLOAT,
    Elementwise,
    Expr,
    as_expr,
    calls_python,
    dependents,
    ops,
    rebuild,
    toposort,
)
from ppl.graph.analysis.dependence import dependence
from ppl.graph.analysis.separable import index_guards, summands
from ppl.graph.analysis.values import value_range
from ppl.graph.analysis.vectorise import NoRule
from ppl.math import logaddexp
from ppl.structure.alternatives import at_each_value, at_value
from ppl.structure.switch_points import running_sums

MOST_CONFIGURATIONS = 2**20
MOST_UNROLLED = 8  # up to here each configuration gets its own copy of the graph, in one loop


class NotSummable(Exception):
    """Its text says why."""


@dataclass(frozen=True, eq=False)
class _Groups:
    """Configuration `k` of a group gives each element in it `lowest + k // stride % count`."""

    numbers: np.ndarray  # each element's group
    lowest: np.ndarray
    strides: np.ndarray
    counts: np.ndarray
    sizes: np.ndarray  # each group's number of configurations

    @property
    def most(self) -> int:
        return int(self.sizes.max())

    @property
    def are_alike(self) -> bool:
        """Whether each element is a group of its own, and all have the same values."""
        alone = self.sizes.size == self.numbers.size
        return alone and not np.ptp(self.lowest) and not np.ptp(self.counts)

    def values(self, shape: tuple[int, ...]) -> np.ndarray:
        """The variable in each configuration, with axes of length 1 if its elements are alike."""
        k = np.arange(self.most)[:, None]
        if self.are_alike:
            return (self.lowest[0] + k).reshape(-1, *[1] * len(shape))
        return (self.lowest + k // self.strides % self.counts).reshape(-1, *shape)


class Enumeration:
    """The log-density of each group in each configuration.

    `lowest` and `counts` give each element's values. `rest` holds the summands that do not
    depend on the variable. Raises `NotSummable` rather than compute over `limit` elements.
    """

    def __init__(
        self,
        terms: Sequence[Expr],
        variable: Expr,
        lowest: np.ndarray,
        counts: np.ndarray,
        limit: float,
    ) -> None:
        self._variable, self._limit = variable, limit
        support = lowest.reshape(variable.shape), (lowest + counts - 1).reshape(variable.shape)
        guards = index_guards(terms, variable, support)
        parts, self.rest = summands(_clamped([*terms, *guards], variable, support), variable)
        if calls_python(parts, on=[variable]):
            raise NotSummable("a Python function depends on it")
        self._groups, owners = _group(parts, variable, lowest.astype(np.int64), counts)
        owned = [self._owned(*pair) for pair in zip(parts, owners, strict=True)]
        self._parts = [(part, owner) for part, owner in owned if part.size]

        sizes, most = self._groups.sizes, self._groups.most
        self._listed: list[Expr] = []
        if most <= MOST_UNROLLED:
            values = self._groups.values(variable.shape)
            self._listed = [_possible(self._one(x), k < sizes) for k, x in enumerate(values)]
        else:
            self._require(most * sizes.size)
            self._table = _possible(self._all(), np.arange(most)[:, None] < sizes)

    @property
    def n_groups(self) -> int:
        return self._groups.sizes.size

    def log_total(self) -> Expr:
        """For each group, the log-density summed over its configurations."""
        if not self._listed:
            return ops.logsumexp(self._table, (0,))
        if len(self._listed) <= 2:
            return functools.reduce(logaddexp, self._listed)
        largest = ops.stop_gradient(functools.reduce(ops.maximum, self._listed))
        shift = ops.where(ops.isfinite(largest), largest, 0.0)
        return (
            ops.log(functools.reduce(ops.add, [ops.exp(x - shift) for x in self._listed])) + shift
        )

    def draw(self, uniform: Expr) -> Expr:
        """The variable, drawn by inversion with one number in [0, 1) for each group."""
        if self._listed:
            largest = functools.reduce(ops.maximum, self._listed)
            *below, total = itertools.accumulate(ops.exp(x - largest) for x in self._listed)
            chosen = sum(
                (x <= uniform * total for x in below), as_expr(np.zeros(len(uniform), int))
            )
        else:
            running = ops.cumsum(ops.exp(self._table - ops.max_(self._table, axes=(0,))).T)
            chosen = (running[:, :-1] <= uniform[:, None] * running[:, -1:]).sum(axis=1)
        groups = self._groups
        if not groups.are_alike:
            chosen = ops.take(chosen, as_expr(groups.numbers)) // groups.strides % groups.counts
        return (chosen + groups.lowest).reshape(self._variable.shape).astype(self._variable.dtype)

    def _owned(self, part: Expr, owner: np.ndarray) -> tuple[Expr, np.ndarray]:
        """The rows that depend on the variable, which are few where it fills gaps in data."""
        free = owner < 0
        if not free.any():
            return part, owner
        lowest = self._groups.lowest.reshape(self._variable.shape)
        self.rest.append(ops.where(free, at_value([part], {self._variable: lowest})[0], 0.0))
        return _rows_of(part, np.flatnonzero(~free)), owner[~free]

    def _one(self, value: np.ndarray) -> Expr:
        parts = at_value([part for part, _ in self._parts], {self._variable: value})
        total = ops.zeros((self.n_groups,))
        for part, (_, owner) in zip(parts, self._parts, strict=True):
            total = total + _by_group(part, owner, self.n_groups)
        return total

    def _all(self) -> Expr:
        groups, variable = self._groups, self._variable
        total = ops.zeros((groups.most, self.n_groups))
        for part, owner in self._parts:
            try:
                sums = None
                if groups.are_alike and part.size > variable.size:
                    values = groups.values(())
                    sums = running_sums(part, variable, values, owner)
                if sums is None:
                    self._require(groups.most * max(x.size for x in dependents([part], [variable])))
                    (stack,) = at_each_value([part], variable, groups.values(variable.shape))
                    sums = _by_group(stack, owner, self.n_groups)
            except NoRule as operation:
                raise NotSummable(f"each of its values would need its own {operation}") from None
            total = total + sums
        return total

    def _require(self, elements: int) -> None:
        if elements > self._limit:
            raise NotSummable(f"going through {self._groups.most:,} values would cost too much")


def _possible(logp: Expr, exists: np.ndarray) -> Expr:
    """-inf for NaN, as in any density, and for configurations that a small group lacks."""
    return ops.guard(logp > -np.inf if exists.all() else (logp > -np.inf) & exists, logp)


def _clamped(
    terms: list[Expr], variable: Expr, support: tuple[np.ndarray, np.ndarray]
) -> list[Expr]:
    """An index that some value sends out of range must rule out that value, not all of them."""
    new = {variable: variable}
    for node in toposort(terms):
        if new.keys().isdisjoint(node.inputs):
            continue
        inputs = [new.get(x, x) for x in node.inputs]
        if node.op is ops.take and node.inputs[1] in new:
            n, (low, high) = len(inputs[0]), value_range(inputs[1], {variable: support})
            if np.any(low < -n) or np.any(high >= n):
                inputs[1] = ops.minimum(ops.maximum(inputs[1], -n), n - 1)
        new[node] = rebuild(node, inputs)
    return [new.get(term, term) for term in terms]


def _group(
    parts: list[Expr], variable: Expr, lowest: np.ndarray, counts: np.ndarray
) -> tuple[_Groups, list[np.ndarray]]:
    """The groups, and for each part the group of each row, or -1."""
    tables = dependence(parts, variable) if variable.size > 1 else None
    if tables is None:
        numbers = np.zeros(variable.size, np.int64)
        owners = [np.zeros(part.shape, np.int64) for part in parts]
    else:
        numbers = _components(tables, variable.size)
        owners = [np.append(-1, numbers)[table.max(axis=0, initial=0)] for table in tables]
    logs = np.bincount(numbers, np.log(counts))
    if logs.max() > math.log(MOST_CONFIGURATIONS + 0.5):
        tied = np.count_nonzero(numbers == logs.argmax())
        raise NotSummable(
            f"the model ties {tied:,} of its elements together"
            if tied > 1
            else f"it has {counts.max():,} values"
        )
    sizes, strides = np.ones(logs.size, np.int64), np.ones(variable.size, np.int64)
    if logs.size == variable.size:
        sizes = counts
    else:
        for i, number in enumerate(numbers.tolist()):
            strides[i] = sizes[number]
            sizes[number] *= counts[i]
    return _Groups(numbers, lowest, strides, counts, sizes), [np.asarray(x) for x in owners]


def _components(tables: list[np.ndarray], size: int) -> np.ndarray:
    """A number for each element, the same for those that are linked by shared rows."""
    links = [
        np.stack([table[table > 0], np.broadcast_to(table.max(axis=0), table.shape)[table > 0]])
        for table in tables
        if len(table) > 1
    ]
    if not links:
        return np.arange(size)
    from scipy.sparse import coo_array, csgraph

    ends = np.concatenate(links, axis=1) - 1
    graph = coo_array((np.ones(ends.shape[1]), tuple(ends)), shape=(size, size))
    numbers = csgraph.connected_components(graph, directed=False)[1].astype(np.int64)
    return np.arange(size) if numbers.max() + 1 == size else numbers


def _by_group(rows: Expr, owner: np.ndarray, n_groups: int) -> Expr:
    """Sums by group over the last axes of `rows`, which broadcast to the shape of `owner`."""
    first = rows.shape[: rows.ndim - owner.ndim]
    in_order = np.arange(n_groups)
    if math.prod(rows.shape[len(first) :]) == 1 and np.array_equal(owner.ravel(), in_order):
        return rows.astype(FLOAT).reshape((*first, 1))
    rows = ops.broadcast_to(rows.astype(FLOAT), shape=first + owner.shape)
    alike = [axis for axis in range(owner.ndim) if not np.ptp(owner, axis=axis).any()]
    if alike:
        rows = ops.sum_(rows, axes=tuple(len(first) + axis for axis in alike))
        owner = owner.max(axis=tuple(alike))
    rows = rows.reshape((*first, owner.size))
    if np.array_equal(owner.ravel(), in_order):
        return rows
    return ops.scatter_add(rows.T, as_expr(owner.ravel()), length=n_groups).T


def _rows_of(part: Expr, rows: np.ndarray) -> Expr:
    """`part.ravel()[rows]`, chosen before its elementwise operations and not after them."""
    nodes = toposort([part])
    whole = {x for x in nodes if not isinstance(x.op, Elementwise) or x.shape != part.shape}
    chosen: dict[Expr, Expr] = {}
    for node in toposort([part], stop=whole):
        if node not in whole:
            chosen[node] = rebuild(node, [chosen[x] for x in node.inputs])
        elif node.size == 1 and node is not part:
            chosen[node] = node.reshape(())
        else:
            places = np.broadcast_to(np.arange(node.size).reshape(node.shape), part.shape)
            chosen[node] = ops.take(node.reshape(-1), as_expr(places.ravel()[rows]))
    return ops.broadcast_to(chosen[part], shape=rows.shape)
