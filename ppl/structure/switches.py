"""A model's switches, and the continuous elements that must move when one of them does.

A switch is a switch point, discrete or continuous, or one of a few indicators.
"""

from __future__ import annotations

from collections.abc import Collection, Sequence
from typing import Any, NamedTuple

import numpy as np

from ppl.graph import (
    Expr,
    Pass,
    Placeholder,
    calls_python,
    leaves,
    ops,
    single_value,
    stabilise,
    toposort,
)
from ppl.graph.analysis.dependence import follow_labels
from ppl.graph.analysis.separable import index_guards
from ppl.graph.ops.series import sum_series
from ppl.model import Joint
from ppl.model.joint.joint import finite_support
from ppl.structure.repair import Target
from ppl.structure.subsets import opened_up

MOST_SWITCHES = 10  # tied elements; more are a mixture's labels
FEWEST_DAYS = 9  # the values of each element, in a vector of switch points
MOST_MEMBERS = 48  # continuous elements in a group: each costs a gradient in a Newton step
_BENDS = ops.maximum, ops.minimum, ops.sigmoid

_in_range = Pass("in_range")


class Groups(NamedTuple):
    """Sets of elements that are independent of each other, given the rest of the state."""

    owners: np.ndarray  # the group of each element of the state, or -1
    logps: Expr | None  # for each group; None if there is only one


def continuous_switches(joint: Joint) -> set[str]:
    """The leaves that the likelihood sees only through comparisons with data, as a staircase."""
    found: set[Expr] = set()
    for term in joint.terms:
        inputs = [term.logp] if term.distribution is None else term.distribution.inputs
        if term.kind != "jacobian" and any(x.op.is_inequality for x in toposort(inputs)):
            found |= _stairs(inputs if term.distribution is None else joint.resolve(inputs))
    if found:
        found -= _smooth([x.logp for x in joint.terms if x.kind in ("likelihood", "potential")])
    return {x.leaf.name for x in joint.parameters if x.leaf in found and not x.variable.is_discrete}


def _stairs(outputs: Sequence[Expr]) -> set[Expr]:
    """The leaves that `outputs` only compare with longer arrays. A constraint is no stair."""
    outputs = stabilise(outputs)
    walls = {x.inputs[0] for x in toposort(outputs) if _is_constraint(x)}
    steps = [x for x in toposort(outputs, stop=walls) if x.op.is_inequality and x not in walls]
    return {x for step in steps for x in leaves([step]) if 0 < x.size < step.size} - _smooth(
        outputs
    )


def _is_constraint(node: Expr) -> bool:
    is_choice = node.op is ops.where and any(single_value(x) == -np.inf for x in node.inputs[1:])
    return is_choice or node.op is ops.guard


def _smooth(outputs: Sequence[Expr]) -> set[Expr]:
    """The nodes that reach `outputs` by a path without a comparison or a guard's condition."""
    nodes = toposort(outputs)
    conditions = {x.inputs[0] for x in nodes if x.op is ops.guard}
    return set(toposort(outputs, stop=conditions | {x for x in nodes if x.op.is_inequality}))


def few_summed_out(target: Target) -> list[Placeholder]:
    """The variables of `target.cases`, if they are few enough to go through."""
    summed = list(target.cases.supports) if target.cases else []
    is_few = 0 < sum(x.size for x in summed) <= MOST_SWITCHES
    return summed if is_few and all(x.op is not sum_series for x in toposort(target.logps)) else []


def find_switches(joint: Joint, target: Target, continuous: Collection[str]) -> list[str]:
    """The leaves that are `continuous` switch points, or summed out and able to free a variable."""
    found = [x for x in joint.values.values() if x.name in continuous]
    if target.draws:
        few = set(few_summed_out(target))
        size = sum(joint.values[name].size for name in target.moved)
        for x in joint.parameters:
            if x.leaf in target.draws and x.gaps is None and x.variable.is_discrete:
                is_switch = x.leaf in few or (1 < x.leaf.size <= size and _has_days(joint, x.leaf))
                if is_switch and _meets(joint, x.leaf, target.moved):
                    found.append(x.leaf)
    return [] if not found or calls_python(target.logps) else [x.name for x in found]


def _has_days(joint: Joint, leaf: Placeholder) -> bool:
    """Whether it has many values, and is an argument of a comparison, a hinge or a smooth step."""
    support = finite_support(joint, leaf.name)
    if support is None or support[1].min() < FEWEST_DAYS:
        return False
    inputs = [
        x
        for term in joint.terms_of([leaf.name])
        for x in (joint.resolve(term.distribution.inputs) if term.distribution else [term.logp])
    ]
    bends = (x for x in toposort(inputs) if x.op.is_inequality or x.op in _BENDS)
    return leaf in set(leaves(x for x in bends if x.size > leaf.size))


def _meets(joint: Joint, leaf: Placeholder, moved: Collection[str]) -> bool:
    """Whether a term other than its prior reads it together with one of the leaves `moved`."""
    terms = (term.logp for term in joint.terms_of([leaf.name]) if term.name != leaf.name)
    return any(x.name in moved for x in leaves(terms) if isinstance(x, Placeholder))


def group_switches(joint: Joint, switches: Sequence[str], movable: Sequence[str]) -> Groups:
    """Each group has some of the `switches`, and the `movable` elements that serve only those."""
    places = joint.layout.indices(switches)
    groups = _separate(joint, switches, movable) if places.size > 1 else None
    if groups is None:
        groups = Groups(np.full(joint.layout.size, -1), None)
        groups.owners[places] = groups.owners[joint.layout.indices(movable)] = 0
    # Long vectors stay out first. They hold effects, which a switch leaves much as they are.
    counts = np.zeros(groups.owners.max() + 1, np.int64)
    for slot in sorted(joint.layout.select(movable), key=lambda slot: slot.size):
        owners = groups.owners[slot.slice]
        more = counts + np.bincount(owners[owners >= 0], minlength=counts.size)
        if more.max() > MOST_MEMBERS:
            owners[:] = -1
        else:
            counts = more
    return groups


def _separate(joint: Joint, switches: Sequence[str], movable: Sequence[str]) -> Groups | None:
    """None unless the rows of the log-density fall into several groups."""
    from scipy import sparse

    terms = [term.logp for term in joint.terms_of([*switches, *movable])]
    own = [joint.values[name] for name in switches]
    parts = opened_up([*terms, *(x for leaf in own for x in index_guards(terms, leaf))], own)
    labels: dict[Expr, np.ndarray] = {
        joint.values[slot.name]: 1 + slot.indices.reshape(slot.shape)
        for slot in joint.layout.select([*switches, *movable])
    }
    if (tables := follow_labels(_in_range(parts), labels)) is None:
        return None
    blocks = []
    for part, table in zip(parts, tables, strict=True):
        layers, rows = np.nonzero(table := table.reshape(len(table), part.size))
        entries = np.ones(rows.size), (rows, table[layers, rows] - 1)
        blocks.append(sparse.csr_array(entries, shape=(part.size, joint.layout.size)))
    reads = sparse.vstack(blocks, format="csc")  # a row for each row of the log-density

    places, owners = joint.layout.indices(switches), np.full(joint.layout.size, -1)
    tied = reads[:, places].T @ reads[:, places]
    count, owners[places] = sparse.csgraph.connected_components(tied, directed=False)

    def groups_in_rows() -> sparse.csr_array:
        own = np.flatnonzero(owners >= 0)
        entries = np.ones(own.size), (own, owners[own])
        return sparse.csr_array(reads @ sparse.csr_array(entries, shape=(owners.size, count)))

    # First what the switches' rows read, and then what that shares a row with, such as its prior.
    for _ in range(2):
        near = _only_column(sparse.csr_array(reads.T @ groups_in_rows()))
        owners = np.where(owners >= 0, owners, near)
    in_rows = groups_in_rows()
    if count == 1 or np.diff(in_rows.indptr).max() > 1:
        return None
    rows = ops.concatenate(*[part.astype(float).reshape(-1) for part in parts], axis=0)
    # Rows of no group go to a spare place at the end.
    sums = ops.scatter_add(rows, _only_column(in_rows) % (count + 1), length=count + 1)
    return Groups(owners, sums[:count])


@_in_range.rule(ops.take)
def _without_stray_place(node: Expr) -> Expr | None:
    """Indexing several axes may choose a place out of range, where a guard makes the row -inf."""
    source, index = node.inputs
    stray = single_value(index.inputs[2]) if index.op is ops.where else None
    if stray is None or -len(source) <= stray < len(source):
        return None
    return ops.take(source, ops.broadcast_to(index.inputs[1], shape=index.shape))


def _only_column(matrix: Any) -> np.ndarray:
    """For each row of a CSR matrix, the column of its one entry, or -1."""
    first = np.append(matrix.indices, -1)[matrix.indptr[:-1]]
    return np.where(np.diff(matrix.indptr) == 1, first, -1).astype(np.int64)
