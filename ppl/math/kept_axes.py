"""Telling code for PyMC3's `logsumexp`, which keeps the summed axes, from code for later PyMC's."""

from __future__ import annotations

from collections.abc import Iterable
from weakref import WeakValueDictionary

from ppl.graph import Expr, ops
from ppl.graph.named import ALIAS

_kept: WeakValueDictionary[int, Expr] = WeakValueDictionary()


def noted(result: Expr) -> Expr:
    """A result of `logsumexp` that has kept its axes, to be watched in the models that use it."""
    if result.inputs and result.size > 1:
        _kept[result.serial] = result
    return result


def check_kept_axes(nodes: Iterable[Expr]) -> None:
    """Refuse a kept axis that pairs each row with every other. `nodes` come inputs first."""
    for node in nodes if _kept else ():
        columns = [x for x in node.inputs if x.serial in _kept]
        if not columns or not (node.op.is_elementwise or node.op is ALIAS or _adds_axes(node)):
            continue
        if node.size == columns[0].size:
            noted(node)
        elif any(_is_doubled(n, node) for n in columns[0].shape if n > 1):
            shapes = " and ".join(str(x.shape) for x in node.inputs if x.shape)
            raise ValueError(
                "pm.math.logsumexp keeps the summed axis, as in PyMC3, so here the shapes "
                f"{shapes} broadcast to {node.shape}. For later PyMC's meaning, pass "
                "keepdims=False; if you do mean all pairs, reshape the result"
            )


def _adds_axes(node: Expr) -> bool:
    return node.op is ops.slice_ and node.ndim > node.inputs[0].ndim


def _is_doubled(length: int, node: Expr) -> bool:
    """Whether it has more axes of that length than any of its inputs."""
    return node.shape.count(length) > max(x.shape.count(length) for x in node.inputs)
