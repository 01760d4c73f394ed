"""Pushing a sum down through linear operations, until only weighted products are left.

Weights travel from the total towards the leaves as cotangents do in reverse mode. So a sum of
data times `X @ b` arrives at `b` with the weight `X.T @ y`, and one over `a[g]` with counts.
"""

from __future__ import annotations

import heapq
import math
from collections import Counter
from collections.abc import Callable, Iterator

import numpy as np

from ppl.compiler.rows.terms import (
    MOST_FACTORS,
    Factor,
    Factors,
    Role,
    Summand,
    Weight,
    data_of,
    masked,
    shape_of,
    split_positive,
    split_product,
    unbroadcast,
)
from ppl.graph import Expr, Op, Shape, all_values, constant_value, ops, toposort

# With fewer rows, no saving is worth a larger graph.
FEWEST_ROWS = 24
# With fewer rows, adding up a predictor that is computed anyway beats hoisting its parts.
FEWEST_TO_HOIST_SHARED = 256
# Data that add up to more are not parted from what they may cancel: it would cost 1e-7.
_LARGEST_HOISTED = 1e9

SIGNS: dict[Op, tuple[float, ...]] = {ops.add: (1.0, 1.0), ops.subtract: (1.0, -1.0)}
PRODUCTS = (ops.multiply, ops.divide, ops.mul_left_zero_wins, ops.negative)
_LINEAR = (*SIGNS, ops.where, ops.guard, ops.matmul, ops.take, ops.sum_, ops.log)


class Graph:
    """The order of a graph's nodes, and how many users each has."""

    def __init__(self, total: Expr) -> None:
        self.nodes = toposort([total])
        self.position = {node: i for i, node in enumerate(self.nodes)}
        self.users = Counter(x for node in self.nodes for x in node.inputs)


class Descent:
    """A reverse topological walk, in which the weights of equal multipliers are added up."""

    def __init__(self, graph: Graph) -> None:
        self.graph = graph
        self.waiting: dict[Expr, dict[Factors, Weight]] = {}
        self.queue: list[int] = []

    def add(self, node: Expr, factors: Factors, weight: Weight) -> None:
        if node not in self.waiting:
            self.waiting[node] = {}
            heapq.heappush(self.queue, -self.graph.position[node])
        accumulate(self.waiting[node], factors, weight)

    def __iter__(self) -> Iterator[tuple[Expr, Factors, Weight, bool]]:
        """Also says whether to go on below the node: not if that could multiply the terms."""
        while self.queue:
            node = self.graph.nodes[-heapq.heappop(self.queue)]
            arrivals = self.waiting.pop(node)
            for factors, weight in arrivals.items():
                yield node, factors, weight, max(len(arrivals), len(factors)) <= MOST_FACTORS // 2


def accumulate(weights: dict[Factors, Weight], factors: Factors, weight: Weight) -> None:
    weights[factors] = weights[factors].plus(weight) if factors in weights else weight


def linear_factor(factors: Factors, among: tuple[Op, ...]) -> tuple[Expr, Factors] | None:
    """The one factor worth multiplying out, and the others, which are scalars or gathers."""
    rows = [f for f in factors if f.node.size > 1]
    if len(rows) > 1:
        rows = [f for f in rows if not _is_gathered(f.node)]
    if len(rows) != 1 or rows[0].role is not Role.TIMES or rows[0].node.op not in among:
        return None
    return rows[0].node, tuple([f for f in factors if f is not rows[0]])


def _is_gathered(node: Expr) -> bool:
    while len(node.inputs) == 1:
        node = node.inputs[0]
    return node.op is ops.take


def data_matrix(node: Expr) -> tuple[np.ndarray, Expr] | None:
    """`X` and `b`, if `node` is the product `X @ b` of data and a vector, in either order."""
    if node.op is not ops.matmul or node.ndim != 1:
        return None
    left, right = node.inputs
    if left.ndim == 2:
        return None if (matrix := constant_value(left)) is None else (matrix, right)
    return None if (matrix := constant_value(right)) is None else (matrix.T, left)


class Expansion:
    """The terms of a scalar. `entered` holds the nodes that were taken apart."""

    def __init__(self, total: Expr, graph: Graph) -> None:
        self.graph, self.descent = graph, Descent(graph)
        self.values: dict[Factors, Weight] = {}
        self.conditions: dict[Factors, Weight] = {}
        self.entered: set[Expr] = set()
        self.descent.add(total, (), Weight())
        for node, factors, weight, go_on in self.descent:
            own = (*factors, Factor(Role.TIMES, node))
            shape, rule = shape_of(own), _RULES.get(node.op)
            if (data := data_of(node)) is not None:
                self.finish(factors, weight.times(data), shape)
            elif (
                rule
                and go_on
                and self.may_open(node, factors, shape)
                and rule(self, node, factors, weight, shape)
            ):
                self.entered.add(node)
            else:
                self.finish(own, weight, shape)

    def terms(self) -> list[Summand]:
        return [Summand(factors, weight) for factors, weight in self.values.items()] + [
            Summand(factors, weight, True) for factors, weight in self.conditions.items()
        ]

    def may_open(self, node: Expr, factors: Factors, shape: Shape) -> bool:
        if node.op in (ops.sum_, ops.guard) or (node.op is ops.matmul and not node.shape):
            return all(x.size for x in node.inputs)
        if node.size == 1 and factors:
            return False
        return self.graph.users[node] <= 1 or math.prod(shape) >= FEWEST_TO_HOIST_SHARED

    def send(self, node: Expr, factors: Factors, weight: Weight, shape: Shape) -> None:
        """Pass on `weight`, which was summed over `shape`."""
        if weight.is_dead():
            return
        if (data := data_of(node)) is not None:
            self.finish(factors, weight.times(data), shape)
            return
        node = unbroadcast(node)
        own = (*factors, Factor(Role.TIMES, node))
        if node in self.graph.position:
            self.descent.add(node, factors, weight.summed(shape, shape_of(own)))
        else:
            self.finish(own, weight, shape)

    def finish(self, factors: Factors, weight: Weight, shape: Shape) -> None:
        if not weight.is_dead():
            accumulate(self.values, factors, weight.summed(shape, shape_of(factors)))

    def through_addition(self, node: Expr, factors: Factors, weight: Weight, shape: Shape) -> bool:
        if not weight.is_uniform and math.prod(shape) < FEWEST_ROWS:
            return False
        for operand in node.inputs if shape else ():
            data = data_of(operand)
            if data is None:
                continue
            # Under a multiplier of unknown size, as in `(x - mu) / sigma`, any data may be large.
            if factors and isinstance(data, np.ndarray):
                return False
            if _LARGEST_HOISTED < np.abs(weight.value * data).mean() * math.prod(shape) < np.inf:
                return False
        for operand, sign in zip(node.inputs, SIGNS[node.op], strict=True):
            self.send(operand, factors, weight if sign > 0 else weight.times(sign), shape)
        return True

    def through_product(self, node: Expr, factors: Factors, weight: Weight, shape: Shape) -> bool:
        return self.multiply([node], factors, weight, shape)

    def multiply(self, nodes: list[Expr], factors: Factors, weight: Weight, shape: Shape) -> bool:
        new, weight = split_product(nodes, weight)
        if any(factor.node is nodes[0] for factor in new) and len(nodes) == 1:
            return False
        factors += new
        if len(factors) == 1 and factors[0].role is Role.TIMES:
            self.send(factors[0].node, (), weight, shape)
        elif found := linear_factor(factors, _LINEAR):
            self.send(*found, weight, shape)
        else:
            self.finish(factors, weight, shape)
        return True

    def through_choice(self, node: Expr, factors: Factors, weight: Weight, shape: Shape) -> bool:
        condition, first, second = node.inputs
        data = data_of(condition)
        if data is None or math.prod(shape) < FEWEST_ROWS:
            return False
        self.send(first, factors, weight.only(np.not_equal(data, 0)), shape)
        self.send(second, factors, weight.only(np.equal(data, 0)), shape)
        return True

    def through_guard(self, node: Expr, factors: Factors, weight: Weight, shape: Shape) -> bool:
        if factors or not weight.is_positive():
            return False
        pending, seen = [node.inputs[0]], set()
        while pending:
            ok = unbroadcast(pending.pop())
            if ok in seen or all_values(ok, lambda value: value != 0):
                continue
            seen.add(ok)
            if ok.op is ops.logical_and:
                pending += reversed(ok.inputs)
                continue
            ok = _without_data(ok) if ok.size >= FEWEST_ROWS else ok
            mask = Weight() if weight.live is None else Weight().only(weight.live)
            mask = mask.summed(shape, ok.shape)
            accumulate(self.conditions, (Factor(Role.TIMES, ok),), mask)
        self.send(node.inputs[1], factors, weight, shape)
        return True

    def through_sum(self, node: Expr, factors: Factors, weight: Weight, shape: Shape) -> bool:
        (inner,) = node.inputs
        if shape != node.shape or any(f.node.shape for f in factors):
            return False
        if node.size > 1 and self.graph.users[node] > 1:
            return False
        if not weight.is_uniform:
            axes = node.attrs["axes"]
            value = np.expand_dims(np.broadcast_to(weight.value, shape), axes)
            weight = (
                Weight(value)
                if weight.live is None
                else Weight(value, np.expand_dims(np.broadcast_to(weight.live, shape), axes))
            )
        self.send(inner, factors, weight, inner.shape)
        return True

    def through_gather(self, node: Expr, factors: Factors, weight: Weight, shape: Shape) -> bool:
        table, index = node.inputs
        rows = constant_value(index)
        if rows is None or table.ndim != 1 or any(f.node.shape for f in factors):
            return False
        if node.size < max(FEWEST_ROWS, 2 * table.size):
            return False
        rows = rows.ravel() % table.size
        sums = np.bincount(rows, np.broadcast_to(weight.value, shape).ravel(), table.size)
        used = np.zeros(table.size, bool)
        used[rows if weight.live is None else rows[np.broadcast_to(weight.live, shape).flat]] = True
        self.send(table, factors, masked(sums, used), table.shape)
        return True

    def through_matmul(self, node: Expr, factors: Factors, weight: Weight, shape: Shape) -> bool:
        if shape != node.shape or any(f.node.shape for f in factors):
            return False
        if not node.shape:
            left, right = node.inputs
            if left.size < FEWEST_ROWS:
                return False
            if left is not right:
                return self.multiply([left, right], factors, weight, left.shape)
            self.finish((*factors, Factor(Role.TIMES, ops.square(left))), weight, left.shape)
            return True
        found = data_matrix(node)
        if found is None or node.size < FEWEST_ROWS or not found[1].size:
            return False
        matrix, vector = found
        sums = np.einsum("n,nk->k", np.broadcast_to(weight.value, shape), matrix)  # not BLAS
        if not np.isfinite(sums).all():
            return False
        self.send(vector, factors, Weight(sums), vector.shape)
        return True

    def through_log(self, node: Expr, factors: Factors, weight: Weight, shape: Shape) -> bool:
        """log(sigma * data) is log(sigma) + log(data)."""
        if node.size < FEWEST_ROWS:
            return False
        data, rest = split_positive(node.inputs[0])
        if rest.size == node.size and not isinstance(data, np.ndarray):
            return False
        self.finish(factors, weight.times(np.log(data)), shape)
        self.finish((*factors, Factor(Role.TIMES, ops.log(rest))), weight, shape)
        return True


def _without_data(ok: Expr) -> Expr:
    """`sigma * data > 0` as `sigma > 0`, for positive data."""
    if ok.op not in (ops.greater, ops.greater_equal):
        return ok
    value, bound = ok.inputs
    if not isinstance(limit := data_of(bound), float) or limit != 0:
        return ok
    return ok.op(unbroadcast(split_positive(value)[1]), 0.0)


_RULES: dict[Op, Callable[[Expansion, Expr, Factors, Weight, Shape], bool]] = {
    **dict.fromkeys(SIGNS, Expansion.through_addition),
    **dict.fromkeys(PRODUCTS, Expansion.through_product),
    ops.where: Expansion.through_choice,
    ops.guard: Expansion.through_guard,
    ops.sum_: Expansion.through_sum,
    ops.take: Expansion.through_gather,
    ops.matmul: Expansion.through_matmul,
    ops.log: Expansion.through_log,
}
