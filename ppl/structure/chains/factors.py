"""A log-density as a sum of tables, each over a few elements of its discrete variables."""

from __future__ import annotations

import functools
import math
from collections import defaultdict
from collections.abc import Mapping, Sequence

import numpy as np

from ppl.graph import FLOAT, Expr, all_values, as_expr, constant_value, dependents, ops, toposort
from ppl.graph.analysis.separable import opened
from ppl.graph.ops.structure import python_index
from ppl.structure.chains.rolling import FEWEST_ROLLED
from ppl.structure.chains.tables import (
    MOST_ENTRIES,
    TOO_WIDE,
    Tabulated,
    afford,
    common_scope,
    concatenated,
    distinct,
    elementwise,
    from_blocks,
    in_blocks,
    reshaped,
    rows_of,
    side_by_side,
)
from ppl.structure.enumeration import NotSummable
from ppl.structure.selections import only_selects, selected_positions

Support = tuple[np.ndarray, np.ndarray]  # each element's lowest value, and number of values

_ON_MATRICES = ops.cholesky, ops.solve, ops.solve_triangular, ops.log_abs_det, ops.det_sign
_MOST_REUSES = 20  # of a node, on average: a graph can have exponentially many summands
_LONGEST_UNROLLED = 64


def open_sums(logps: Sequence[Expr], leaves: Sequence[Expr]) -> tuple[list[Expr], list[Expr]]:
    """Arrays that add up to the terms' total: those that read `leaves`, and the rest.

    Unlike `summands` it parts any sum of arrays, as a transition apart from its emission is cheap.
    """
    moved = dependents(logps, leaves)
    found: list[Expr] = []
    rest: list[Expr] = []
    pending: list[tuple[Expr, Expr | None]] = [(x, None) for x in reversed(logps)]
    budget = _MOST_REUSES * (len(moved) + len(logps))
    while pending:
        (node, weight), budget = pending.pop(), budget - 1
        if node.size == 0:
            continue
        parts = _each_condition(node, weight) if node in moved else None
        if parts is None and node in moved and budget > 0:
            parts = opened(node, weight, moved)
        if parts is None:
            (found if node in moved else rest).append(node if weight is None else weight * node)
            continue
        for new in toposort([x for x, _ in parts], stop=moved):
            if not moved.isdisjoint(new.inputs):
                moved.add(new)
        pending += reversed(parts)
    return found, rest


def _each_condition(node: Expr, weight: Expr | None) -> Sequence[tuple[Expr, Expr | None]] | None:
    """A density that is zero unless all of some conditions hold, as a term for each."""
    if node.size > 1 or weight is not None or node.op not in (ops.guard, ops.where):
        return None
    condition, value, *otherwise = node.inputs
    if otherwise:
        for holds, kept, other in (condition, value, *otherwise), (~condition, *otherwise, value):
            if all_values(other, np.isneginf):
                return [(ops.guard(holds, 0.0), None), (kept, None)]
        return None
    if constant_value(value) is None or constant_value(value) != 0:
        return None
    if condition.op is ops.logical_and:
        return [(ops.guard(x, 0.0), None) for x in condition.inputs]
    none_of: tuple[Expr, ...] = ()
    if condition.op is ops.equal:
        none_of = condition.inputs
    elif condition.op is ops.logical_not and condition.inputs[0].op in (ops.greater, ops.not_equal):
        none_of = condition.inputs[0].inputs
    is_count = none_of and none_of[0].op is ops.sum_ and all_values(none_of[1], np.logical_not)
    if is_count and (faults := none_of[0].inputs[0]).dtype == bool:
        return [(ops.guard(~faults, 0.0), None)]
    return None


def factors_of(parts: Sequence[Expr], supports: Mapping[Expr, Support]) -> list[Tabulated]:
    """Flat arrays that add up as `parts` do. The states are the leaves' elements, end to end."""
    tabulator = _Tabulator(supports)
    for node in toposort(parts):
        if node.size and not tabulator.known.keys().isdisjoint(node.inputs):
            tabulator.known[node] = tabulator.derive(node)
    by_counts = defaultdict(list)
    for x in [*map(tabulator.of, parts), *tabulator.guards]:
        if not all_values(x.table, np.logical_not):
            by_counts[x.counts].append(x._replace(table=x.table.astype(FLOAT)).select(np.ravel))
    return [
        factor
        for alike in by_counts.values()
        for factor in (alike if len(alike) < FEWEST_ROLLED else [concatenated(alike, 0)])
    ]


class _Tabulator:
    def __init__(self, supports: Mapping[Expr, Support]) -> None:
        self.known: dict[Expr, Tabulated] = {}
        self.guards: list[Tabulated] = []  # -inf for the values that send an index out of range
        self._fixed: dict[Expr, Tabulated] = {}
        first = 0
        for leaf, (lowest, counts) in supports.items():
            firsts, kinds = distinct(np.stack([lowest, counts], axis=1))
            steps = np.minimum(np.arange(counts.max()), counts[firsts, None] - 1)
            table = as_expr((lowest[firsts, None] + steps).astype(leaf.dtype))
            states = np.arange(first, first := first + leaf.size).reshape(leaf.shape)
            self.known[leaf] = Tabulated(table, kinds.reshape(leaf.shape), [states])

    def of(self, node: Expr) -> Tabulated:
        if node in self.known:
            return self.known[node]
        if node not in self._fixed:
            self._fixed[node] = self._without_states(node)
        return self._fixed[node]

    def _without_states(self, node: Expr) -> Tabulated:
        if only_selects(node) and node.size:
            return self._selection(node)
        if node.size > MOST_ENTRIES:
            afford(node.size, ())
        if node.size > 1 and (value := constant_value(node)) is not None:
            flat = np.ascontiguousarray(value).ravel()
            firsts, kinds = distinct(flat.view(np.int64) if flat.dtype == FLOAT else flat)
            return Tabulated(as_expr(flat[firsts]), kinds.reshape(node.shape))
        return Tabulated(reshaped(node, (node.size,)), np.arange(node.size).reshape(node.shape))

    def _selection(self, node: Expr) -> Tabulated:
        return self.of(node.inputs[0]).select(functools.partial(selected_positions, node))

    def derive(self, node: Expr) -> Tabulated:
        """A node's tables, from those of its inputs."""
        op, attrs = node.op, node.attrs
        if only_selects(node):
            return self._selection(node)
        inputs = [self.of(x) for x in node.inputs if x.size]
        if op.is_elementwise:
            return elementwise(op, inputs, node.shape)
        if op is ops.take:
            return self._take(node, *inputs)
        if op is ops.concatenate:
            return concatenated(inputs, attrs["axis"])
        if op is ops.sum_ or op is ops.max_:
            return _reduced(op, inputs[0], attrs["axes"])
        if op is ops.matmul:
            return _product(*inputs)
        if op is ops.unslice:
            places = np.arange(node.size).reshape(node.shape)[python_index(attrs["index"])]
            return _scattered(inputs[0], places, node)
        if op is ops.scatter_add and (index := constant_value(node.inputs[1])) is not None:
            return _scattered(inputs[0], np.arange(node.size).reshape(node.shape)[index], node)
        solves_columns = op in (ops.solve, ops.solve_triangular) and node.ndim == 2
        if solves_columns and (matrix := node.inputs[0]) not in self.known:
            return _product(self.of(op(matrix, np.eye(len(matrix)), **attrs)), inputs[1])
        if op in _ON_MATRICES or op is ops.cumsum:
            return _on_blocks(node, inputs, 1 if op is ops.cumsum else 2)
        raise NotSummable(
            "a Python function depends on it"
            if op is ops.callback
            else f"it passes through {op.name}, which may tie all of its elements together"
        )

    def _take(self, node: Expr, source: Tabulated, index: Tabulated) -> Tabulated:
        length, rest = node.inputs[0].shape[0], node.inputs[0].shape[1:]
        in_range = (index.table >= -length) & (index.table < length)
        if not all_values(in_range, np.asarray):
            self.guards.append(index._replace(table=ops.guard(in_range, 0.0)))
        safe = ops.where(in_range, index.table, 0)
        if (places := constant_value(safe)) is None:  # it also reads another random variable
            if source.scope:
                raise NotSummable("a random index chooses among its elements")
            return from_blocks(ops.take(node.inputs[0], safe), index.kinds, index.scope)

        firsts, kinds = distinct(index.kinds.ravel())
        places, kinds = places[index.kinds.ravel()[firsts]], kinds.reshape(index.kinds.shape)
        afford(len(places) * math.prod(rest), index.counts + source.counts)
        axes = tuple(range(1, places.ndim))
        if (scope := common_scope([x[places] for x in source.scope], axes)) is None:
            raise NotSummable("some of its elements choose among the others")
        rows = np.moveaxis(source.kinds[places], axes, range(-len(axes), 0))
        rows = rows.reshape(len(places) * math.prod(rest), *index.counts)
        firsts, numbers = distinct(rows)
        wider = (..., *[None] * len(rest))
        return Tabulated(
            rows_of(source.table, rows[firsts]),
            np.asarray(numbers.reshape(len(places), *rest)[kinds]),
            [np.broadcast_to(x[wider], node.shape) for x in index.scope]
            + [np.asarray(x[kinds]) for x in scope],
        )


def _reduced(op: object, x: Tabulated, axes: tuple[int, ...]) -> Tabulated:
    shape = tuple([n for axis, n in enumerate(x.kinds.shape) if axis not in axes])
    x = x.select(lambda a: np.moveaxis(a, axes, range(-len(axes), 0)).reshape(*shape, -1))
    if (blocks := in_blocks(x, 1)) is not None:
        reduction = ops.sum_ if op is ops.sum_ else ops.max_
        return blocks._replace(table=reduction(blocks.table, axes=(blocks.table.ndim - 1,)))
    if (length := x.kinds.shape[-1]) > _LONGEST_UNROLLED:
        raise NotSummable(TOO_WIDE)
    pair = ops.add if op is ops.sum_ else ops.maximum
    columns = [x.select(functools.partial(np.take, indices=i, axis=-1)) for i in range(length)]
    return functools.reduce(lambda a, b: elementwise(pair, [a, b], shape), columns)


def _product(a: Tabulated, b: Tabulated) -> Tabulated:
    inner, shape = a.kinds.ndim - 1, a.kinds.shape + b.kinds.shape[1:]
    afford(math.prod(shape), ())
    if b.kinds.ndim == 2:
        a = a.select(lambda x: x[..., None])
    return _reduced(ops.sum_, elementwise(ops.multiply, [a, b], shape), (inner,))


def _scattered(values: Tabulated, places: np.ndarray, node: Expr) -> Tabulated:
    """Zeros like `node`, with `values` added at these flat places."""
    places, zero = places.ravel(), Tabulated(as_expr(np.zeros(1, node.dtype)), np.zeros(1, int))
    order = np.argsort(places, kind="stable")
    ranks = np.arange(places.size) - np.searchsorted(places[order], places[order])
    afford(node.size * (most := int(ranks.max()) + 1), ())
    sources = np.full((node.size, most), places.size)
    sources[places[order], ranks] = order
    padded = concatenated([values.select(np.ravel), zero], 0)
    if most == 1:
        return padded.select(lambda x: x[sources.reshape(node.shape)])
    return _reduced(ops.sum_, padded.select(lambda x: x[sources]), (1,)).select(
        lambda x: x.reshape(node.shape)
    )


def _on_blocks(node: Expr, inputs: Sequence[Tabulated], ndim: int) -> Tabulated:
    """For an operation on each vector, or each matrix, of a stack."""
    blocks = [block for x in inputs if (block := in_blocks(x, ndim)) is not None]
    if len(blocks) < len(inputs):
        raise NotSummable(f"{node.op.name} ties its elements together")
    tables, kinds, scope = side_by_side(blocks, blocks[0].kinds.shape)
    stack = np.broadcast_shapes(*[x.shape[:-ndim] for x in tables])
    tables = [ops.broadcast_to(x, shape=stack + x.shape[-ndim:]) for x in tables]
    return from_blocks(node.op(*tables, **node.attrs), kinds, scope)
