"""Terms that are at most quadratic in the data, such as multivariate normal rows.

Their sum depends on the data only through the means and the scatter matrix. So the same graph
is run on a few made-up rows that have those moments, in each group if it gathers by group.
"""

from __future__ import annotations

import math

import numpy as np

from ppl.compiler.rows.factorise import centred_factor, eliminate
from ppl.compiler.rows.groups import Groups, find_groups
from ppl.compiler.rows.terms import Factors, Role, Summand, Weight
from ppl.compiler.rows.view import Keys, Place, RowView
from ppl.graph import constant_value, ops
from ppl.graph.analysis.degree import result_degree


def _degree(factors: Factors, view: RowView, keys: Keys) -> float:
    """The degree of a product as a polynomial in the keys; infinite if it is none."""
    degrees: dict[Place | None, float] = {None: 0}
    for place in view.walk(factors):
        node, inner = place[0], [degrees[source] for source in view.sources(place) or ()]
        is_data = constant_value(node) is not None
        degrees[place] = place in keys if is_data else result_degree(node.op, inner)
        if node.op in (ops.mul_left_zero_wins, ops.mul_zero_wins) and any(inner):
            return math.inf  # a made-up row may miss a zero by rounding
    own = [(role, degrees[view.place(node)]) for role, node in factors]
    return sum(math.inf if degree and role is not Role.TIMES else degree for role, degree in own)


def _sigma_points(
    columns: list[np.ndarray], weights: np.ndarray, groups: Groups, spread: bool
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Sigma points: each group's mean and pairs of rows around it; their weights; their groups."""
    totals = np.add.reduceat(weights[groups.rows], groups.starts)
    if len(groups) == 1:
        mean, steps = centred_factor(columns, weights)
        means, owners = mean[None], np.zeros(len(steps), int)
    else:
        left = np.array([column[groups.rows] for column in columns], float)
        made, owners = eliminate(left, weights[groups.rows], groups, range(len(left)))
        is_mean = np.diff(owners, prepend=-1) > 0
        means = made[is_mean] / np.sqrt(totals)[:, None]
        steps, owners = made[~is_mean], owners[~is_mean]
    if not spread:
        return means, totals, np.arange(len(groups))
    shares = totals / (1 + 2 * np.bincount(owners, minlength=len(groups)))
    steps = steps / np.sqrt(2 * shares[owners, None])
    rows = np.vstack([means, means[owners] + steps, means[owners] - steps])
    owners = np.concatenate([np.arange(len(groups)), owners, owners])
    order = np.argsort(owners, kind="stable")
    return rows[order], shares[owners[order]], owners[order]


def through_moments(term: Summand, view: RowView, keys: Keys) -> Summand | None:
    """`term` on moment-matching rows, if it is at most quadratic in its data and that pays."""
    data = {place: key for place, key in keys.items() if not key.indexes}
    indices = [key for key in keys.values() if key.indexes]
    widths = [key.table.shape[1] for key in data.values()]
    if not 0 < 4 * sum(widths) < view.count or (degree := _degree(term.factors, view, data)) > 2:
        return None
    table = view.table(term.weight.value)
    sign = -1.0 if table.min() < 0 else 1.0
    weights = sign * table[:, 0]
    if not (np.all(weights >= 0) and weights.any() and np.all(table == table[:, :1])):
        return None
    groups = find_groups(indices, np.flatnonzero(weights))
    if len(groups) * (1 + 2 * sum(widths) * (degree == 2)) > view.count / 2:
        return None
    columns = [line for key in data.values() for line in key.table.T]
    rows, shares, owners = _sigma_points(columns, weights, groups, spread=degree == 2)
    if not (np.isfinite(rows).all() and np.isfinite(shares).all()):
        return None
    tables = {place: key.table[groups.first[owners]] for place, key in keys.items()}
    tables.update(zip(data, np.split(rows, np.cumsum(widths[:-1], dtype=int), axis=1), strict=True))
    factors = view.on_data(len(rows), tables.__getitem__)(term.factors)
    if len(groups) == 1:
        return Summand(factors, Weight(float(sign * shares[0])))
    after = len(view.shape) - 1 - (view.axis or 0)
    return Summand(factors, Weight(sign * shares.reshape(-1, *[1] * after)))
