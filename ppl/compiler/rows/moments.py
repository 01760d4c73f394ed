"""Terms that are at most quadratic in the data, such as multivariate normal rows.

Their sum depends on the data only through the means and the scatter matrix. So the same graph
is run on a few made-up rows that have those moments.
"""

from __future__ import annotations

import math

import numpy as np

from ppl.compiler.rows.factorise import centred_factor
from ppl.compiler.rows.terms import Factors, Role, Term, Weight
from ppl.compiler.rows.view import Keys, Place, View
from ppl.graph import constant_value, ops

_SAME_DEGREE = (
    *(ops.add, ops.subtract, ops.negative, ops.broadcast_to, ops.reshape, ops.transpose),
    *(ops.slice_, ops.concatenate, ops.sum_, ops.cumsum, ops.solve, ops.solve_triangular),
)


def _degree(factors: Factors, view: View, keys: Keys) -> float:
    """The degree of a product as a polynomial in the keys; infinite if it is none."""
    degrees: dict[Place | None, float] = {None: 0}
    for place in view.walk(factors):
        op, inner = place[0].op, [degrees[source] for source in view.sources(place) or ()]
        if constant_value(place[0]) is not None:
            degrees[place] = place in keys
        elif op in _SAME_DEGREE or not any(inner):
            degrees[place] = max(inner)
        elif op in (ops.multiply, ops.matmul, ops.square):
            degrees[place] = 2 * inner[0] if op is ops.square else sum(inner)
        else:
            degrees[place] = inner[0] if op in (ops.divide, ops.take) and not inner[1] else math.inf
    own = [(role, degrees[view.place(node)]) for role, node in factors]
    return sum(math.inf if degree and role is not Role.TIMES else degree for role, degree in own)


def through_moments(term: Term, view: View, keys: Keys) -> Term | None:
    """`term` on made-up rows, if it is at most quadratic in its keys and that pays."""
    width = sum(key.table.shape[1] for key in keys.values())
    if not 0 < 4 * width <= view.count or (degree := _degree(term.factors, view, keys)) > 2:
        return None
    table = view.table(term.weight.value)
    sign = -1.0 if table.min() < 0 else 1.0
    weights = sign * table[:, 0]
    if not (np.all(weights >= 0) and weights.any() and np.all(table == table[:, :1])):
        return None
    means, scatter = centred_factor(
        [line for key in keys.values() for line in key.table.T], weights
    )
    total = weights.sum()
    if not (np.isfinite(means).all() and np.isfinite(scatter).all() and np.isfinite(total)):
        return None
    steps = scatter * np.sqrt(len(scatter) / total)
    rows = np.vstack([means + steps, means - steps]) if degree == 2 and len(steps) else means[None]
    edges = np.cumsum([key.table.shape[1] for key in keys.values()])
    tables = dict(zip(keys, np.split(rows, edges[:-1], axis=1), strict=True))
    factors = view.on_data(len(rows), tables.__getitem__)(term.factors)
    return Term(factors, Weight(float(sign * total / len(rows))))
