"""Graphs that a Python loop repeated, rolled up into one graph of arrays."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Sequence
from typing import Any

import numpy as np

from ppl.graph import Expr, Placeholder, constant_value, ops, own_constant, rebuild, toposort
from ppl.graph.analysis.vectorise import can_vectorise, vectorise

FEWEST_ROLLED = 5
_DEEPEST = 60


def joined_rows(tables: Sequence[Expr]) -> tuple[Expr, list[int]]:
    """One table with the rows of all, and where those of each begin."""
    different = list(dict.fromkeys(tables))
    groups = _alike(different) if len(different) >= FEWEST_ROLLED else [different]
    pieces: list[Expr] = []
    offsets, end = {}, 0
    for group in groups:
        pieces += [_rolled(group)] if len(group) >= FEWEST_ROLLED else group
        for table in group:
            offsets[table], end = end, end + len(table)
    joined = pieces[0] if len(pieces) == 1 else ops.concatenate(*pieces, axis=0)
    return joined, [offsets[table] for table in tables]


def _alike(graphs: list[Expr]) -> list[list[Expr]]:
    """Those that differ only in their constants and leaves."""
    forms: dict[Any, int] = {}
    numbers: dict[Expr, int] = {}
    for node in toposort(graphs):
        own = (*node.attrs.values(), *[numbers[x] for x in node.inputs]) if node.inputs else ()
        numbers[node] = forms.setdefault((node.op, node.shape, node.dtype, own), len(forms))
    groups = defaultdict(list)
    for graph in graphs:
        groups[numbers[graph]].append(graph)
    return list(groups.values())


def _rolled(graphs: list[Expr]) -> Expr:
    stacks: dict[Expr, Expr] = {}
    made: dict[tuple[int, ...], Expr] = {}

    def template(nodes: Sequence[Expr], depth: int) -> Expr:
        first, key = nodes[0], tuple([x.serial for x in nodes])
        if len(set(key)) == 1:
            return first
        if key not in made:
            columns = list(zip(*[x.inputs for x in nodes], strict=True))
            if columns and depth and can_vectorise(first, [len(set(x)) > 1 for x in columns]):
                made[key] = rebuild(first, [template(x, depth - 1) for x in columns])
            else:
                made[key] = Placeholder("row", first.shape, first.dtype)
                stacks[made[key]] = _stacked(nodes)
        return made[key]

    (rows,) = vectorise([template(graphs, _DEEPEST)], stacks)
    return ops.reshape(rows, shape=(-1, *graphs[0].shape[1:]))


def _stacked(nodes: Sequence[Expr]) -> Expr:
    values: list[Any] = [constant_value(x) for x in nodes]
    if values[0] is not None:
        return own_constant(np.stack(values))
    return ops.concatenate(*[ops.slice_(x, index=(None,)) for x in nodes], axis=0)
