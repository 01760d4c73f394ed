"""A scan's steps side by side, for the analyses that cannot look into a loop."""

from __future__ import annotations

from ppl.graph import Expr, Pass, Placeholder, ops, substitute, toposort
from ppl.graph.analysis.vectorise import can_vectorise, vectorise
from ppl.graph.loop import states_before
from ppl.graph.op import CONSTANT


def stepped(scan: Expr, states: Expr) -> Expr:
    """What each step of a scan gives, if the steps before it gave `states`."""
    body, (first, *others) = scan.attrs["body"], scan.inputs
    rows, fixed = others[: len(body.rows)], others[len(body.rows) :]
    (step,) = substitute([body.next_state], dict(zip(body.fixed, fixed, strict=True)))
    before = {body.state: states_before(first, states, scan.attrs["backwards"])}
    return vectorise([step], before | dict(zip(body.rows, rows, strict=True)))[0]


def _two_steps(node: Expr) -> Expr | None:
    body = node.attrs["body"]
    steps = [x for x in toposort([body.next_state]) if x.inputs]
    if not all(can_vectorise(x, [y.op is not CONSTANT for y in x.inputs]) for x in steps):
        return None
    return stepped(node, stepped(node, ops.zeros(node.shape) + Placeholder("state")))


# Two steps of a scan are as linear in each variable as all of them, and show it to `degrees`.
unrolled = Pass("unrolled")
unrolled.rule(ops.scan)(_two_steps)
