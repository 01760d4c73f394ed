"""Scans that only carry earlier rows along, or add up a total, as operations on whole arrays."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from ppl.graph import (
    Expr,
    Pass,
    all_values,
    as_expr,
    dependents,
    gradient,
    ops,
    stabilise,
    toposort,
)
from ppl.graph.analysis.dependence import dependence
from ppl.graph.analysis.vectorise import NoRule
from ppl.graph.loop import Body
from ppl.structure.latent.scans import stepped
from ppl.structure.selections import only_selects, origin

_through_joins = Pass("through_joins")


def without_scans(logps: Sequence[Expr], leaves: Sequence[Expr]) -> list[Expr]:
    """The same terms, without such scans of the `leaves`."""
    moved = dependents(logps, leaves)
    if not any(node.op is ops.scan for node in moved):
        return list(logps)
    unroll = Pass("unroll")
    unroll.rule(ops.scan)(lambda x: None if set(leaves).isdisjoint(toposort([x])) else _flat(x))
    return stabilise(_through_joins(unroll(logps)))


def _flat(scan: Expr) -> Expr | None:
    body, (steps, size) = scan.attrs["body"], scan.shape
    if (tables := dependence([body.next_state], body.state)) is None:
        return None
    reads = (tables[0][:, :, None] == np.arange(1, size + 1)).any(axis=0)  # [new, old]
    is_total = reads.diagonal().copy()
    if any(
        reads[:, i].sum() > 1 or not _is_total(body, i) for i in np.flatnonzero(is_total).tolist()
    ):
        return None
    reads = reads & ~np.diag(is_total)
    if np.linalg.matrix_power(reads, size).any():
        return None

    # Each round makes one more lag right. A total gets its increments, and its first value.
    columns = zeros = [ops.zeros((steps, 1))] * size
    try:
        for _ in range(size):
            carried = [zeros[i] if is_total[i] else columns[i] for i in range(size)]
            states = stepped(scan, ops.concatenate(*carried, axis=1))
            columns = [ops.slice_axis(states, 1, i, i + 1) for i in range(size)]
    except NoRule:
        return None
    turn = ((None, None, -1 if scan.attrs["backwards"] else 1),)
    for i in np.flatnonzero(is_total):
        running = ops.cumsum(ops.slice_(columns[i][:, 0], index=turn))
        columns[i] = ops.slice_(running, index=turn)[:, None]
    return ops.concatenate(*columns, axis=1)


def _is_total(body: Body, i: int) -> bool:
    """Whether element `i` of the state reaches its successor through sums alone, and once."""
    state, new = body.state, _through_joins([body.next_state[int(i)]])[0]
    for node in dependents([new], [state]) - {state}:
        if not (node.op in (ops.add, ops.subtract, ops.to_float) or only_selects(node)):
            (table,) = dependence([node], state) or [np.array(i + 1)]
            if (table == i + 1).any():
                return False
    (slope,) = stabilise(gradient(new, [state]))
    (own,) = _through_joins([slope[int(i)]])
    return all_values(own, lambda x: x == 1)


@_through_joins.rule(ops.slice_, ops.take)
def _of_one_part(node: Expr) -> Expr | None:
    """Elements of a join that all come from one part; one element of a running sum."""
    source, places = origin(node)
    if source is node or not node.size:
        return None
    if source.op is ops.cumsum and source.ndim == 1 and node.size == 1:
        return ops.total(ops.slice_axis(source.inputs[0], 0, None, places.item() + 1))
    if source.op is not ops.concatenate:
        return None
    axis, at = source.attrs["axis"], list(np.unravel_index(places, source.shape))
    for part in source.inputs:
        if at[axis].min() >= 0 and at[axis].max() < part.shape[axis]:
            return ops.take(part.reshape(-1), as_expr(np.ravel_multi_index(at, part.shape)))
        at[axis] = at[axis] - part.shape[axis]
    return None
