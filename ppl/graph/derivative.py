"""Reverse-mode automatic differentiation: autograd's backward pass, run on symbolic values."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from autograd.core import VJPNode, backward_pass
from autograd.tracer import isbox, new_box, trace_stack

from ppl.common.locks import Lock
from ppl.graph.callback import callbacks_of
from ppl.graph.evaluator import apply, run
from ppl.graph.expr import FLOAT, Expr
from ppl.graph.op import as_expr
from ppl.graph.ops.structure import broadcast_to, zeros
from ppl.graph.walk import toposort

# autograd numbers its traces with one global counter.
AUTOGRAD_LOCK = Lock()


def gradient(output: Expr, inputs: Sequence[Expr], cotangent: Any = 1.0) -> list[Expr]:
    """The gradient of `sum(cotangent * output)` with respect to each of `inputs`, as graphs."""

    def visit(node: Expr, values: list[Any]) -> Any:
        return apply(node, values) if any(map(isbox, values)) else node

    found: dict[Expr, Expr] = {}

    def collector(x: Expr) -> VJPNode:
        """A root of the trace for each input saves packing the inputs into one vector."""

        def keep(g: Any) -> tuple[()]:
            found[x] = as_expr(g)
            return ()

        root = VJPNode.new_root()
        root.vjp = keep
        return root

    with AUTOGRAD_LOCK, trace_stack.new_trace() as trace:
        boxes = {x: new_box(x, trace, collector(x)) for x in inputs if x.dtype == FLOAT}
        (result,) = run([output], boxes, visit)
        if isbox(result):
            backward_pass(broadcast_to(as_expr(cotangent), shape=output.shape), result._node)
    return [found[x] if x in found else zeros(x.shape) for x in inputs]


def without_gradient(outputs: Sequence[Expr]) -> dict[Expr, str]:
    """The nodes that feed a Python function with no gradient, each with that function's name."""
    blocked: dict[Expr, str] = {}
    for node in toposort(outputs):
        for call in callbacks_of(node):
            if call.gradient is None:
                blocked.update(dict.fromkeys(toposort(node.inputs), call.name))
                break
    return blocked
