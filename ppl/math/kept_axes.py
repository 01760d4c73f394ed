"""Refusing code that counts on later PyMC's default axes, where a model shows that it does.

There `logsumexp` drops the summed axes, and `softmax` runs over all elements.
"""

from __future__ import annotations

from collections.abc import Iterable
from weakref import WeakValueDictionary

from ppl.graph import Expr, ops
from ppl.graph.expr import Axes
from ppl.graph.named import ALIAS

_kept: WeakValueDictionary[int, Expr] = WeakValueDictionary()
_by_rows: WeakValueDictionary[int, Expr] = WeakValueDictionary()


class DefaultAxis(int):
    """An axis that the caller did not give."""


def noted_softmax(result: Expr, axis: Axes) -> Expr:
    """A softmax, which is watched if it has several rows and its axis was left to the default."""
    if isinstance(axis, DefaultAxis) and result.inputs and result.size > result.shape[-1]:
        _by_rows[result.serial] = result
    else:
        _by_rows.pop(result.serial, None)  # equal expressions are one node
    return result


def noted(result: Expr) -> Expr:
    """A result of `logsumexp` that has kept its axes, to be watched in the models that use it."""
    if result.inputs and result.size > 1:
        _kept[result.serial] = result
    return result


def check_kept_axes(nodes: Iterable[Expr]) -> None:
    """Refuse the uses that make sense only in later PyMC. `nodes` come inputs first."""
    for node in nodes if _kept or _by_rows else ():
        if columns := [x for x in node.inputs if x.serial in _kept]:
            _check_column(node, columns[0])
        if node.op.is_elementwise or node.op in (ALIAS, ops.sum_):  # a gather flattens too
            for x in node.inputs:
                _check_not_flattened(x)


def _check_column(node: Expr, column: Expr) -> None:
    if node.op.is_elementwise or node.op is ALIAS or _adds_axes(node):
        if node.size == column.size:
            noted(node)
        elif any(_is_doubled(n, node) for n in column.shape if n > 1):
            shapes = " and ".join(str(x.shape) for x in node.inputs if x.shape)
            raise ValueError(
                "pm.math.logsumexp keeps the summed axis, as in PyMC3, so here the shapes "
                f"{shapes} broadcast to {node.shape}. For later PyMC's meaning, pass "
                "keepdims=False; if you do mean all pairs, reshape the result"
            )
    # Every softmax and logsumexp begins with a maximum.
    elif (node.op is ops.max_ and node.size == column.size) or (
        node.op is ops.cumsum and column.shape[-1] == 1
    ):
        raise ValueError(
            "pm.math.logsumexp keeps the summed axis, as in PyMC3, so here a softmax, logsumexp, "
            f"extreme or running sum of the shape {column.shape} runs along an axis of length 1. "
            "For later PyMC's meaning, pass keepdims=False"
        )


def _check_not_flattened(x: Expr) -> None:
    if x.op is ops.reshape and x.ndim == 1:
        (table,) = x.inputs
        while table.op is ALIAS:
            (table,) = table.inputs
        if table.serial in _by_rows:
            raise ValueError(
                f"it flattens a softmax of shape {table.shape} that was given no axis. Write "
                "axis=-1 for rows that each sum to 1, or axis=None for one sum over all elements, "
                "as in later PyMC"
            )


def _adds_axes(node: Expr) -> bool:
    return node.op is ops.slice_ and node.ndim > node.inputs[0].ndim


def _is_doubled(length: int, node: Expr) -> bool:
    """Whether it has more axes of that length than any of its inputs."""
    return node.shape.count(length) > max(x.shape.count(length) for x in node.inputs)
