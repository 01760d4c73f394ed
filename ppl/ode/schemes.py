"""Explicit steps as graphs. The values that they move are lists of arrays."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import NamedTuple

from ppl.graph import Expr, ops
from ppl.ode.state import BULGE, ERROR, NODES, STAGES, TERMS

Values = list[Expr]
Rates = Callable[[float, Values], Values]  # at a share of the step, and at these values

# A value may shrink so much in one long step that its tolerance, taken over the step, is too wide.
SERIES_MARGIN = 4.0


class Step(NamedTuple):
    new: Values
    rates: Values
    bulges: Values
    errors: Values


Scheme = Callable[[Rates, Values, Values, Expr], Step]


def dormand_prince(rates_at: Rates, values: Values, first: Values, h: Expr) -> Step:
    stages = [first]

    def change(weights: Sequence[float]) -> Values:
        weighted = [(w, stage) for w, stage in zip(weights, stages, strict=False) if w]
        terms = [[w * stage[i] for w, stage in weighted] for i in range(len(values))]
        return [h * sum(row[1:], row[0]) for row in terms]

    for node, weights in zip(NODES, STAGES, strict=True):
        new = [x + more for x, more in zip(values, change(weights), strict=True)]
        stages.append(rates_at(node, new))
    return Step(new, stages[-1], change(BULGE), change(ERROR))


def exponential_series(rates_at: Rates, values: Values, first: Values, h: Expr) -> Step:
    """For a linear system, as is that of its sensitivities. The last term serves as the error."""
    zeros = [ops.zeros(x.shape) for x in values]
    inflows, terms = rates_at(0.0, zeros), [h * x for x in first]
    new = [x + term for x, term in zip(values, terms, strict=True)]
    for k in range(2, TERMS + 1):
        pairs = zip(rates_at(0.0, terms), inflows, strict=True)
        terms = [h * (1 / k) * (rate - inflow) for rate, inflow in pairs]
        new = [x + term for x, term in zip(new, terms, strict=True)]
    return Step(new, rates_at(1.0, new), zeros, [SERIES_MARGIN * x for x in terms])
