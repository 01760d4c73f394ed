"""What can be proved of an expression's values: their sign, their finiteness and their range."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from enum import IntEnum

import numpy as np

from ppl.graph.expr import BOOL, FLOAT, Expr
from ppl.graph.op import compact, constant_value
from ppl.graph.ops.elementwise import divide, exp, log, sqrt
from ppl.graph.ops.structure import take
from ppl.graph.rewrite import all_values
from ppl.graph.traits import Interval, Sign
from ppl.graph.walk import toposort

# Rewrites ask at many nodes, so a walk to the leaves would take quadratic time.
_SIGN_DEPTH = 12


def selected_from(x: Expr) -> Expr:
    """The array that `x` takes its elements from, under any views and gathers."""
    while x.op.selects:
        x = x.inputs[0]
    return x


def _sign(x: Expr, depth: int, known: dict[Expr, Sign]) -> Sign:
    x = selected_from(x)
    if x not in known:
        if (value := constant_value(x)) is not None:
            lowest = compact(value).min(initial=1)
            known[x] = Sign(int(lowest >= 0) + int(lowest > 0))
        elif x.op.sign and depth:
            known[x] = x.op.sign(_sign(operand, depth - 1, known) for operand in x.inputs)
        else:
            return Sign.NONNEGATIVE if x.dtype == BOOL else Sign.UNKNOWN
    return known[x]


def is_nonnegative(x: Expr) -> bool:
    """Whether no element of `x` can be below zero."""
    return _sign(x, _SIGN_DEPTH, {}) >= Sign.NONNEGATIVE


def is_positive(x: Expr) -> bool:
    """Whether no element of `x` can be zero or below, underflow apart."""
    return _sign(x, _SIGN_DEPTH, {}) is Sign.POSITIVE


class NonFinite(IntEnum):
    """How a value can come to be NaN or infinite."""

    NEVER = 0  # short of sums and products beyond 1e308
    BY_OVERFLOW = 1
    ANYHOW = 2


def finiteness(order: Iterable[Expr], finite: Iterable[Expr]) -> dict[Expr, NonFinite]:
    """For each node of a topological `order`, given the leaves that are `finite`."""
    risks = dict.fromkeys(finite, NonFinite.NEVER)
    for node in order:
        if node not in risks:
            risks[node] = _risk(node, risks)
    return risks


def _risk(node: Expr, risks: dict[Expr, NonFinite]) -> NonFinite:
    op, inputs = node.op, node.inputs
    if node.dtype != FLOAT or all_values(node, np.isfinite):
        return NonFinite.NEVER
    if not inputs or (op is take and constant_value(inputs[1]) is None):  # NaN out of range
        return NonFinite.ANYHOW
    worst = max(risks[x] for x in inputs)
    if op.keeps_finite:
        return worst
    if op is exp or (op in (divide, log, sqrt) and is_positive(inputs[-1])):
        return max(worst, NonFinite.BY_OVERFLOW)
    return NonFinite.ANYHOW


def is_finite(x: Expr) -> bool:
    """Whether finite leaves keep `x` finite, so that zero times it is zero."""
    order = toposort([x])
    leaves = [node for node in order if not node.inputs and constant_value(node) is None]
    return finiteness(order, leaves)[x] is NonFinite.NEVER


def value_range(index: Expr, known: Mapping[Expr, Interval] | None = None) -> Interval:
    """Bounds, perhaps infinite, on each element of an integer expression, given those `known`."""
    ranges = dict(known or {})
    with np.errstate(invalid="ignore"):
        for node in toposort([index]):
            if node not in ranges:
                ranges[node] = _range(node, [ranges[x] for x in node.inputs])
    return ranges[index]


def _range(node: Expr, inputs: list[Interval]) -> Interval:
    if node.dtype == FLOAT:  # it could be NaN
        return -np.inf, np.inf
    if (value := constant_value(node)) is not None:
        return (value.astype(float),) * 2
    if node.dtype == BOOL:
        return 0.0, 1.0
    if node.op.bounds:
        return node.op.bounds(*inputs)
    if node.op.selects:
        low, high = (np.broadcast_to(end, node.inputs[0].shape) for end in inputs[0])
        return node.op.compute(low, **node.attrs), node.op.compute(high, **node.attrs)
    return -np.inf, np.inf
