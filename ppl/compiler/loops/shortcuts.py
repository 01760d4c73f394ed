"""Where a cheaper instruction gives the same result to rounding."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from ppl.graph import FLOAT, Expr, all_values, constant_value, is_nonnegative, ops

_STEPS = {ops.floor, ops.ceil, ops.rint, ops.trunc, ops.floor_divide, ops.remainder, ops.sign}

# How a value can fail to be finite when the function's inputs are.
_NEVER, _BY_OVERFLOW, _ANYHOW = range(3)
_KEEPS_FINITE = {
    *(
        ops.add,
        ops.subtract,
        ops.multiply,
        ops.negative,
        ops.square,
        ops.mul_left_zero_wins,
        ops.mul_zero_wins,
    ),
    *(ops.abs_, ops.sign, ops.maximum, ops.minimum, ops.where, ops.fill, ops.to_float),
    *(ops.sigmoid, ops.softplus, ops.tanh, ops.sin, ops.cos, ops.stop_gradient),
    *(ops.broadcast_to, ops.reshape, ops.transpose, ops.slice_, ops.unslice, ops.concatenate),
    *(ops.sum_, ops.max_, ops.cumsum, ops.matmul, ops.scatter_add),
}


def feeding_steps(order: Sequence[Expr]) -> set[Expr]:
    """The nodes whose last bit may decide a comparison or a rounding, as in floor(49 / 49)."""
    exact: set[Expr] = set()
    for node in reversed(order):
        if node.op is ops.guard or (node.dtype != FLOAT and _tests_infinity(node)):
            continue
        if node.op in _STEPS or node.dtype != FLOAT or node in exact:
            exact.update(node.inputs)
    return exact


def _tests_infinity(node: Expr) -> bool:
    return node.op is ops.isfinite or any(
        not x.shape and all_values(x, np.isinf) for x in node.inputs
    )


def plain_products(order: Sequence[Expr], finite: Sequence[Expr]) -> set[Expr]:
    """The `chain` nodes in which no zero can meet a NaN or an infinity, given `finite` inputs.

    Overflow counts only beside a `where`, whose unselected branch may well overflow.
    """
    risk = dict.fromkeys(finite, _NEVER)
    masked: set[Expr] = set()
    plain: set[Expr] = set()
    for node in order:
        if node not in risk:
            risk[node] = _risk(node, risk)
        if node.op is ops.where or not masked.isdisjoint(node.inputs):
            masked.add(node)
        if node.op is ops.mul_zero_wins:
            allowed = _NEVER if node.inputs[0] in masked else _BY_OVERFLOW
            if risk[node] <= allowed or any(map(_is_plain_factor, node.inputs)):
                plain.add(node)
    return plain


def _is_plain_factor(node: Expr) -> bool:
    return all_values(node, lambda value: np.isfinite(value) & (value != 0))


def _risk(node: Expr, risk: dict[Expr, int]) -> int:
    if node.dtype != FLOAT:
        return _NEVER
    if not node.inputs:
        return _NEVER if all_values(node, np.isfinite) else _ANYHOW
    worst = max(risk[x] for x in node.inputs)
    if node.op in _KEEPS_FINITE or (
        node.op is ops.take and constant_value(node.inputs[1]) is not None
    ):
        return worst
    if node.op is ops.exp or (
        node.op in (ops.divide, ops.log, ops.sqrt) and _is_positive(node.inputs[-1])
    ):
        return max(worst, _BY_OVERFLOW)
    return _ANYHOW


def _is_positive(node: Expr, depth: int = 4) -> bool:
    if node.op in (ops.slice_, ops.reshape, ops.broadcast_to, ops.take, ops.square, ops.sqrt):
        return depth > 0 and _is_positive(node.inputs[0], depth - 1)
    if node.op in (ops.multiply, ops.divide):
        return depth > 0 and all(_is_positive(x, depth - 1) for x in node.inputs)
    if node.op is ops.add:
        return (
            depth > 0
            and is_nonnegative(node)
            and any(_is_positive(x, depth - 1) for x in node.inputs)
        )
    return node.op in (ops.exp, ops.sigmoid, ops.softplus) or all_values(
        node, lambda value: value > 0
    )
