"""A log-density as a weighted sum of the parts that are not linear in some leaves."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

import numpy as np

from ppl.graph import FLOAT, Expr, Shape, as_expr, dependents, ops, single_value

_MOST_PARTS = 20_000  # an expression that reuses its parts can have exponentially many
_PRODUCTS = ops.multiply, ops.mul_left_zero_wins, ops.mul_zero_wins
_ONE = as_expr(1.0)


class NoForm(Exception):
    """The terms lack the form that a repair needs. The text, if any, says why."""


class Part(NamedTuple):
    """The sum of `weight * node`, both broadcast to `shape`. The weight is free of the leaves."""

    weight: Expr
    node: Expr
    shape: Shape

    def slope(self) -> Expr:
        """The weight of each element of the node. It may lack axes along which it repeats."""
        if np.prod(self.shape) == self.node.size and len(self.shape) == self.node.ndim:
            return self.weight
        return summed_to(spread(self.weight, self.shape), self.node.shape)


class LinearForm(NamedTuple):
    """Up to a constant, the sum of `parts` where `conditions` hold, and -inf elsewhere.

    A condition applies to the rows whose weight is not zero.
    """

    parts: list[Part]
    conditions: list[Part]

    def slope(self, leaf: Expr) -> Expr:
        slopes = [part.slope() for part in self.parts if part.node is leaf]
        return sum(slopes[1:], slopes[0]) if slopes else as_expr(0.0)


def linear_form(logps: Iterable[Expr], variables: Iterable[Expr]) -> LinearForm:
    """The total of `logps`, opened up as far as it is linear in what depends on `variables`."""
    logps, form = list(logps), LinearForm([], [])
    moved = dependents(logps, variables)
    pending = [Part(_ONE, logp, logp.shape) for logp in reversed(logps)]
    for _ in range(_MOST_PARTS):
        if not pending:
            return form
        part = pending.pop()
        if part.node not in moved or not part.node.size:
            continue
        if part.node.op is ops.guard:
            form.conditions.append(part._replace(node=part.node.inputs[0]))
            pending.append(part._replace(node=part.node.inputs[1]))
        elif opened := list(_opened(part, moved)):
            pending += reversed(opened)
        else:
            form.parts.append(part)
    raise NoForm("its terms have too many parts")


def _opened(part: Part, moved: set[Expr]) -> Iterator[Part]:
    weight, node, shape = part
    op, inputs = node.op, node.inputs
    varies = [x in moved for x in inputs]
    if op in (ops.add, ops.to_float, ops.broadcast_to):
        yield from (Part(weight, x, shape) for x in inputs)
    elif op is ops.fill:
        yield Part(weight, inputs[1], shape)
    elif op in (ops.subtract, ops.negative):
        yield from (Part(weight, x, shape) for x in inputs[:-1])
        yield Part(-weight, inputs[-1], shape)
    elif op in _PRODUCTS and not all(varies):
        factor, x = inputs[::-1] if varies[0] else inputs
        yield Part(_times(weight, factor.astype(FLOAT)), x, shape)
    elif op is ops.divide and not varies[1]:
        yield Part(weight / inputs[1], inputs[0], shape)
    elif op is ops.where and not varies[0]:
        yield Part(ops.where(inputs[0], weight, 0.0), inputs[1], shape)
        yield Part(ops.where(inputs[0], 0.0, weight), inputs[2], shape)
    elif inputs and not op.is_elementwise:
        positions = [i for i, flag in enumerate(varies) if flag]
        if all(i in op.linear_in for i in positions) or (op.is_product and len(positions) == 1):
            slope = part.slope()
            if not slope.ndim and op in (ops.sum_, ops.reshape, ops.transpose):
                yield Part(slope, inputs[0], inputs[0].shape)
                return
            slopes = op.backward(positions, spread(slope, node.shape), node, *inputs, **node.attrs)
            for i, own in zip(positions, slopes, strict=True):
                yield Part(as_expr(own), inputs[i], inputs[i].shape)


def _times(weight: Expr, factor: Expr) -> Expr:
    if single_value(weight) in (1, -1):
        return factor if single_value(weight) == 1 else -factor
    return ops.mul_zero_wins(weight, factor)


def spread(x: Any, shape: Shape) -> Expr:
    """`x`, broadcast."""
    x = as_expr(x)
    return x if x.shape == shape else ops.broadcast_to(x, shape=shape)


def summed_to(x: Expr, shape: Shape) -> Expr:
    """The sum over the axes along which `shape` was broadcast to that of `x`."""
    padded = (1,) * (x.ndim - len(shape)) + tuple(shape)
    axes = tuple(i for i, n in enumerate(padded) if n != x.shape[i])
    return (ops.sum_(x, axes=axes) if axes else x).reshape(shape)


def selected(node: Expr, source: Expr) -> Expr:
    """What the selection `node` takes from `source`, in place of its first input."""
    if not source.ndim:
        return source
    return node.op(spread(source, node.inputs[0].shape), *node.inputs[1:], **node.attrs)
