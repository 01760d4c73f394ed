"""Enumeration: expressions with a discrete variable at one value, or at many along a new axis."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np

from ppl.compiler.hoist import ELEMENTWISE, before_broadcast
from ppl.graph import (
    Expr,
    Pass,
    as_expr,
    ops,
    own_constant,
    rebuild,
    single_value,
    stabilise,
    substitute,
)
from ppl.graph.analysis.vectorise import vectorise

_narrow = Pass("narrow")
_narrow.rule(*ELEMENTWISE)(before_broadcast)


@_narrow.rule(*ELEMENTWISE)
def _repeated_number(node: Expr) -> Expr | None:
    """An operand that repeats one number makes no rows of its own."""
    numbers = [single_value(x) if x.size > 1 else None for x in node.inputs]
    if all(number is None for number in numbers):
        return None
    pairs = zip(node.inputs, numbers, strict=True)
    return rebuild(node, [x if number is None else as_expr(number) for x, number in pairs])


@_narrow.rule(ops.take)
def _repeated_index(node: Expr) -> Expr | None:
    """mu[[k, k, k]] -> mu[k], broadcast."""
    source, index = node.inputs
    position = single_value(index)
    return None if position is None else ops.slice_(source, index=(int(position),))


def at_value(outputs: Iterable[Expr], values: Mapping[Expr, Any]) -> list[Expr]:
    """`outputs` with some nodes set to arrays or numbers, and what then repeats done once."""
    constants = {
        node: own_constant(np.broadcast_to(np.asarray(value, node.dtype), node.shape))
        for node, value in values.items()
    }
    return _narrow(stabilise(_narrow(substitute(outputs, constants))))


def at_each_value(outputs: Iterable[Expr], variable: Expr, values: np.ndarray) -> list[Expr]:
    """`outputs`, which depend on `variable`, for each of `values` along a new first axis.

    Another axis has length 1 where it would only repeat, in `values` and in the results. Indices
    that depend on the variable must be in range.
    """
    stacks = {variable: own_constant(values.astype(variable.dtype))}
    return vectorise(list(outputs), stacks, narrow=True)
