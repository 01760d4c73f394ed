"""Strength reduction: where a cheaper instruction gives the same result to rounding."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from ppl.graph import FLOAT, Expr, all_values, ops
from ppl.graph.analysis.values import NonFinite, finiteness

_STEPS = {ops.floor, ops.ceil, ops.rint, ops.trunc, ops.floor_divide, ops.remainder, ops.sign}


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
    """The `mul_zero_wins` nodes in which no zero can meet NaN or infinity, given `finite` inputs.

    Overflow counts only beside a `where`, whose unselected branch may well overflow.
    """
    risk = finiteness(order, finite)
    masked: set[Expr] = set()
    plain: set[Expr] = set()
    for node in order:
        if node.op is ops.where or not masked.isdisjoint(node.inputs):
            masked.add(node)
        if node.op is ops.mul_zero_wins:
            allowed = NonFinite.NEVER if node.inputs[0] in masked else NonFinite.BY_OVERFLOW
            if risk[node] <= allowed or any(map(_is_plain_factor, node.inputs)):
                plain.add(node)
    return plain


def _is_plain_factor(node: Expr) -> bool:
    return all_values(node, lambda value: np.isfinite(value) & (value != 0))
