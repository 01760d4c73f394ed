"""Hoisting of elementwise operations above broadcasts and gathers, onto fewer elements."""

from __future__ import annotations

from ppl.graph import Expr, Pass, ops, rebuild
from ppl.graph.op import OPS

hoist_elementwise = Pass("hoist_elementwise")
ELEMENTWISE = [op for op in OPS.values() if op.is_elementwise]


@hoist_elementwise.rule(*ELEMENTWISE)
def before_broadcast(node: Expr) -> Expr | None:
    """f(broadcast(x)) -> broadcast(f(x)), as far as the other operands allow."""
    if all(x.op is not ops.broadcast_to for x in node.inputs):
        return None
    return rebuild(node, [x.inputs[0] if x.op is ops.broadcast_to else x for x in node.inputs])


@hoist_elementwise.rule(
    ops.exp, ops.log, ops.log1p, ops.sqrt, ops.sigmoid, ops.softplus, ops.gammaln
)
def before_gather(node: Expr) -> Expr | None:
    """f(x[index]) -> f(x)[index]: once for each group, not for each row."""
    (inner,) = node.inputs
    if inner.op is not ops.take or inner.inputs[0].size * 2 > inner.size:
        return None
    source, index = inner.inputs
    return ops.take(node.op(source), index)
