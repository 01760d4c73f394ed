"""A summand, `sum(weight * factors)` with the data in the weight, and its conversion to a graph."""

from __future__ import annotations

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from enum import Enum
from functools import reduce
from typing import Any, NamedTuple

import numpy as np

from ppl.graph import (
    FLOAT,
    Expr,
    Shape,
    as_expr,
    broadcast_shapes,
    compact,
    constant_value,
    ops,
    own_constant,
)

# Bounds on how far a product is taken apart, which keep the pass linear in the graph's size.
MOST_FACTORS = 8
_DEEPEST = 5


class Role(Enum):
    TIMES = "times"
    OVER = "over"
    SCALE = "scale"  # a scalar whose zero wins


class Factor(NamedTuple):
    role: Role
    node: Expr

    def __eq__(self, other: Any) -> bool:  # `==` on nodes would build a node
        return self.role is other.role and self.node is other.node

    def __hash__(self) -> int:
        return tuple.__hash__(self)


Factors = tuple[Factor, ...]


@dataclass(frozen=True, slots=True)
class Weight:
    """Numbers that broadcast against a term. Rows that are not `live` count for nothing.

    A live row of weight zero still turns -inf into NaN, as `0 * x` does; a dead one does not.
    """

    value: Any = 1.0
    live: np.ndarray | None = None

    @property
    def is_uniform(self) -> bool:
        return self.live is None and not isinstance(self.value, np.ndarray)

    def times(self, data: Any) -> Weight:
        product = self.value * data
        return Weight(
            product if self.live is None else np.where(self.live, product, 0.0), self.live
        )

    def only(self, mask: Any) -> Weight:
        if np.all(mask):
            return self
        live = np.asarray(mask if self.live is None else mask & self.live)
        return Weight(np.where(live, self.value, 0.0), live)

    def plus(self, other: Weight) -> Weight:
        if self.live is None or other.live is None:
            return Weight(self.value + other.value)
        return masked(self.value + other.value, self.live | other.live)

    def summed(self, wide: Shape, narrow: Shape) -> Weight:
        """The weight of something of shape `narrow`, which is broadcast to `wide`."""
        if wide == narrow:
            return self
        if self.is_uniform:
            return Weight(self.value * (math.prod(wide) // math.prod(narrow)))
        added = len(wide) - len(narrow)
        axes = tuple(i for i, n in enumerate(wide) if i < added or narrow[i - added] != n)
        value = np.broadcast_to(self.value, wide).sum(axes).reshape(narrow)
        if self.live is None:
            return Weight(plain(value))
        return masked(plain(value), np.reshape(np.broadcast_to(self.live, wide).any(axes), narrow))

    def is_positive(self) -> bool:
        if self.is_uniform:
            return self.value > 0
        return bool(np.all(self.value > 0 if self.live is None else (self.value > 0) | ~self.live))

    def is_dead(self) -> bool:
        return self.live is not None and not self.live.any()


def masked(value: Any, live: np.ndarray) -> Weight:
    return Weight(value, None if live.all() else live)


class Summand(NamedTuple):
    """`weight` times the factors, summed over their broadcast shape.

    A condition is a term too, so that it is grouped with the rest: its one factor must be true.
    """

    factors: Factors
    weight: Weight
    is_condition: bool = False


def shape_of(factors: Factors) -> Shape:
    if len(factors) == 1:
        return factors[0].node.shape
    return broadcast_shapes((), *[factor.node.shape for factor in factors])


def plain(array: np.ndarray) -> Any:
    """A float for an array of one element, since arithmetic on small arrays is slow."""
    return float(array.item()) if array.size == 1 else array.astype(FLOAT, copy=False)


def data_of(node: Expr) -> Any:
    """A constant's numbers, broadcastable to its shape; None for any other node."""
    value = constant_value(node)
    return None if value is None else plain(compact(value))


def data_node(value: Any) -> Expr:
    return own_constant(np.asarray(value, order="C"))


def unbroadcast(node: Expr) -> Expr:
    while node.op is ops.broadcast_to or node.op is ops.to_float:
        node = node.inputs[0]
    return node


def split_positive(node: Expr, depth: int = _DEEPEST) -> tuple[Any, Expr]:
    """`node` as positive data times a rest, as in `1 / sqrt(tau * weights)`."""
    data = data_of(node)
    if data is not None:
        return (data, as_expr(1.0)) if np.all((data > 0) & (data < np.inf)) else (1.0, node)
    if not depth or node.op not in (ops.multiply, ops.divide, ops.sqrt, ops.square):
        return 1.0, node
    numbers, rests = zip(*[split_positive(x, depth - 1) for x in node.inputs], strict=True)
    if all(rest is x for rest, x in zip(rests, node.inputs, strict=True)):
        return 1.0, node
    data, one = plain(np.asarray(node.op.compute(*numbers))), as_expr(1.0)
    if len(rests) == 2 and rests[1] is one:
        return data, rests[0]
    return data, rests[1] if node.op is ops.multiply and rests[0] is one else node.op(*rests)


def split_product(operands: Sequence[Expr], weight: Weight) -> tuple[Factors, Weight]:
    """The product of `operands` as factors, with its data moved into `weight`."""
    factors: list[Factor] = []
    pending = [(Role.TIMES, node) for node in reversed(operands)]
    budget = 2 * MOST_FACTORS
    while pending:
        role, node = pending.pop()
        node = unbroadcast(node)
        data, op = data_of(node), node.op
        budget -= 1
        if data is not None:
            weight = weight.times(data if role is Role.TIMES else np.divide(1.0, data))
        elif budget < 0 or (node.size == 1 and node is not operands[0]):
            factors.append(Factor(role, node))
        elif op is ops.negative:
            weight = weight.times(-1.0)
            pending.append((role, node.inputs[0]))
        elif op is ops.multiply:
            pending += [(role, node.inputs[1]), (role, node.inputs[0])]
        elif op is ops.divide:
            flipped = Role.OVER if role is Role.TIMES else Role.TIMES
            pending += [(flipped, node.inputs[1]), (role, node.inputs[0])]
        elif op is ops.mul_left_zero_wins and role is Role.TIMES and _scales_simply(node):
            first, second = node.inputs
            if (data := data_of(first)) is None:
                factors.append(Factor(Role.SCALE, unbroadcast(first)))
            else:
                weight = weight.only(data != 0).times(data)
            pending.append((role, second))
        elif op is ops.sqrt:
            data, rest = split_positive(node)
            weight = weight.times(data if role is Role.TIMES else 1.0 / data)
            factors.append(Factor(role, rest))
        else:
            factors.append(Factor(role, node))
    return tuple(factors), weight


def _scales_simply(node: Expr) -> bool:
    first = unbroadcast(node.inputs[0])
    return first.size == 1 or constant_value(first) is not None


def multiply_out(value: Expr | None, factors: Iterable[Factor]) -> Expr:
    """`value`, or else 1, times the factors."""
    for role in Role:
        for node in [factor.node for factor in factors if factor.role is role]:
            if role is Role.TIMES:
                value = node if value is None else ops.multiply(value, ops.astype(node, FLOAT))
            elif role is Role.OVER:
                value = ops.divide(1.0 if value is None else value, node)
            else:
                value = node if value is None else ops.mul_left_zero_wins(node, value)
    return as_expr(1.0) if value is None else ops.astype(value, FLOAT)


def scalar(node: Expr) -> Expr:
    return ops.reshape(node, shape=()) if node.shape else node


def _weighted(value: Expr, weight: Weight) -> Expr:
    numbers = data_node(weight.value)
    if weight.live is None:
        return ops.multiply(numbers, value)
    if np.all(weight.live == (weight.value != 0)):
        return ops.mul_left_zero_wins(numbers, value)
    return ops.where(data_node(weight.live), ops.multiply(numbers, value), 0.0)


def _combine(parts: list[tuple[float, Expr]]) -> tuple[float, Expr]:
    """A linear combination as a number times an expression, in few multiplications."""
    by_size: dict[float, list[tuple[float, Expr]]] = {}
    for number, part in parts:
        by_size.setdefault(abs(number), []).append((number, part))
    sums = []
    for (number, value), *others in by_size.values():
        for other, part in others:
            value = ops.add(value, part) if other == number else ops.subtract(value, part)
        sums.append((number, value))
    if len(sums) == 1:
        return sums[0]
    sums.sort(key=lambda part: abs(part[0]) != 1)
    sign = -1.0 if sums[0][0] == -1 else 1.0
    value = _times(sign * sums[0][0], sums[0][1])
    for number, part in sums[1:]:
        value = ops.add(value, _times(sign * number, part))
    return sign, value


def _times(number: float, value: Expr) -> Expr:
    return value if number == 1 else ops.multiply(float(number), value)


def assemble(terms: Iterable[Summand]) -> Expr:
    """The sum of the terms under one guard, with one reduction for each shape and multiplier."""
    constant = 0.0
    conditions: dict[Shape, dict[Expr, None]] = {}
    sums: dict[tuple[Factors, Shape], list[tuple[float, Expr]]] = {}
    for factors, weight, is_condition in terms:
        if is_condition:
            ok = factors[0].node
            ok = ok if weight.live is None else ops.logical_or(ok, data_node(~weight.live))
            conditions.setdefault(ok.shape, {})[ok] = None
            continue
        if not factors:
            constant += weight.value
            continue
        inner = tuple([f for f in factors if f.node.size > 1])
        outer = tuple([f for f in factors if f.node.size == 1])
        if not inner:
            inner = tuple(
                [Factor(f.role, scalar(f.node)) for f in outer if f.role is not Role.SCALE]
            )
            outer = tuple([f for f in outer if f.role is Role.SCALE])
        value = multiply_out(None, inner)
        part = (weight.value, value) if weight.is_uniform else (1.0, _weighted(value, weight))
        sums.setdefault((outer, value.shape), []).append(part)

    totals = []
    for (outer, _), parts in sums.items():
        number, value = _combine(parts)
        value = ops.total(value) if value.size > 1 else scalar(value)
        if outer:  # the number goes inside, where a zero can win over it
            outer = tuple([Factor(role, scalar(node)) for role, node in outer])
            number, value = 1.0, multiply_out(_times(number, value), outer)
        totals.append((number, value))
    if constant or not totals:
        totals.append((1.0, as_expr(float(constant))))
    total = _times(*_combine(totals))
    tests = [_everywhere(reduce(ops.logical_and, alike)) for alike in conditions.values()]
    return ops.guard(reduce(ops.logical_and, tests), total) if tests else total


def _everywhere(ok: Expr) -> Expr:
    return scalar(ok) if ok.size == 1 else ops.equal(ops.total(ops.guard(ok, 0.0)), 0.0)
