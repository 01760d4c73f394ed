"""The places where a right-hand side jumps, as switches that the solver can stop at.

A comparison or a rounding of what changes with time has a smooth *gap*, and a *mode* that follows
it: the gap's floor, or for a comparison 0 if the gap is at least 0, and else -1. With the modes
held, the right-hand side is smooth. So no pulse is stepped over, no step straddles a jump, and the
gradient can take in how the time of a jump moves.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import NamedTuple

from ppl.graph import FLOAT, Expr, Op, Placeholder, dependents, ops, rebuild, toposort


class Switches(NamedTuple):
    """`rates` and `gaps` are functions of the `modes`. The comparisons come first."""

    rates: list[Expr]
    modes: list[Placeholder]
    gaps: list[Expr]
    n_signs: int  # elements that are comparisons


class _Holder:
    def __init__(self) -> None:
        self.signs: dict[Expr, Placeholder] = {}
        self.floors: dict[Expr, Placeholder] = {}

    def at_least(self, a: Expr | float, b: Expr | float) -> Expr:
        return _mode(self.signs, ops.subtract(a, b)) >= 0.0

    def floor(self, x: Expr) -> Expr:
        return _mode(self.floors, x)

    def trunc(self, x: Expr) -> Expr:
        return self.floor(x) + (self.floor(x) < 0.0)


def _mode(known: dict[Expr, Placeholder], gap: Expr) -> Placeholder:
    if gap not in known:
        known[gap] = Placeholder("mode", gap.shape)
    return known[gap]


_JUMPS: dict[Op, Callable[..., Expr]] = {
    ops.greater_equal: lambda held, a, b: held.at_least(a, b),
    ops.less_equal: lambda held, a, b: held.at_least(b, a),
    ops.greater: lambda held, a, b: ~held.at_least(b, a),
    ops.less: lambda held, a, b: ~held.at_least(a, b),
    ops.sign: lambda held, x: held.at_least(x, 0.0) * 1.0 - held.at_least(0.0, x),
    ops.floor: lambda held, x: held.floor(x),
    ops.ceil: lambda held, x: -held.floor(-x),
    ops.rint: lambda held, x: held.floor(x + 0.5),
    ops.trunc: lambda held, x: held.trunc(x),
    ops.to_int: lambda held, x: held.trunc(x),
    ops.floor_divide: lambda held, a, b: held.floor(a / b),
    ops.remainder: lambda held, a, b: a - b * held.floor(a / b),
}
# In the time these can shape a pulse. In a state they need no stop, and `maximum(y, 0)` would flip
# at each rounding error.
_KINKS: dict[Op, Callable[..., Expr]] = {
    ops.abs_: lambda held, x: ops.where(held.at_least(x, 0.0), x, -x),
    ops.maximum: lambda held, a, b: ops.where(held.at_least(a, b), a, b),
    ops.minimum: lambda held, a, b: ops.where(held.at_least(b, a), a, b),
}


def find_switches(rates: Sequence[Expr], t: Expr, states: Sequence[Expr]) -> Switches:
    held, new = _Holder(), dict[Expr, Expr]()
    flowing, of_states = {t, *states}, dependents(rates, states)
    for node in toposort(rates):
        inputs = [new[x] for x in node.inputs]
        rule = _JUMPS.get(node.op) or (None if node in of_states else _KINKS.get(node.op))
        if rule and not flowing.isdisjoint(inputs):
            new[node] = rule(held, *inputs).astype(node.dtype)
        else:
            new[node] = rebuild(node, inputs) if inputs else node
        for made in toposort([new[node]], stop=set(inputs)):
            if made.dtype == FLOAT and not flowing.isdisjoint(made.inputs):
                flowing.add(made)
    modes = held.signs, held.floors
    return Switches(
        [new[x] for x in rates],
        [mode for kind in modes for mode in kind.values()],
        [gap for kind in modes for gap in kind],
        sum(gap.size for gap in held.signs),
    )
