"""The `reduce_rows` pass: expand a log-density into summands, shorten each, and add them up."""

from __future__ import annotations

import logging
import math

import numpy as np

from ppl.compiler.rows.expand import FEWEST_ROWS, FEWEST_TO_HOIST_SHARED, Expansion, Graph
from ppl.compiler.rows.gaussian import through_qr
from ppl.compiler.rows.moments import through_moments
from ppl.compiler.rows.repeats import group_repeats, sort_rows
from ppl.compiler.rows.terms import Factor, Role, Summand, assemble, data_node, shape_of
from ppl.compiler.rows.view import RowView
from ppl.graph import (
    FLOAT,
    Elementwise,
    Expr,
    Shape,
    constant_value,
    ops,
    rebuild,
    substitute,
    toposort,
)

logger = logging.getLogger("ppl.compiler.rows")

_MOST_MISSING = 0.3


def reduce_rows(total: Expr) -> Expr:
    """The scalar `total`, with as much of its sums over rows done ahead of time as pays.

    Its data must be constants. If it has guards that can be lifted, the result is one guard
    around the rest. Values and gradients are those of `total` up to rounding, wherever that is
    finite.
    """
    graph = Graph(part_complete_rows(total))
    with np.errstate(all="ignore"):
        result, entered = _reduce(graph.nodes[-1], graph)
        # Sums under a function that is not linear, as in `logaddexp(sum(a), sum(b))`.
        buried = [x for x in graph.nodes if x not in entered and _is_long_sum(x)]
        if buried:
            remaining = set(toposort([result]))
            shorter = {x: _reduce(x, graph)[0] for x in buried if x in remaining}
            (result,) = substitute([result], shorter)
    if logger.isEnabledFor(logging.DEBUG):
        logger.debug(
            "Elements computed for a density: %d, reduced to %d", *map(work, (total, result))
        )
    return result


def work(total: Expr) -> int:
    """How many elements it takes to compute `total`, a rough measure of its cost."""
    return sum(
        max(x.size for x in (node, *node.inputs)) for node in toposort([total]) if node.inputs
    )


def _is_long_sum(node: Expr) -> bool:
    is_sum = node.op in (ops.sum_, ops.matmul) and not node.shape and node.dtype == FLOAT
    return is_sum and node.inputs[0].size >= FEWEST_ROWS


def _reduce(total: Expr, graph: Graph) -> tuple[Expr, set[Expr]]:
    expansion = Expansion(total, graph)
    by_shape: dict[Shape, list[Summand]] = {}
    for term in expansion.terms():
        by_shape.setdefault(shape_of(term.factors), []).append(term)
    terms = []
    for shape, alike in by_shape.items():
        terms += alike if math.prod(shape) < FEWEST_ROWS else _shorten(alike, shape, graph)
    return assemble(terms), expansion.entered


def _shorten(terms: list[Summand], shape: Shape, graph: Graph) -> list[Summand]:
    """Try each element as a row, and then the longest axis, where a row is an array."""
    along = RowView(shape, int(np.argmax(shape)))
    done: list[Summand] = []
    for view in [along] if len(shape) == 1 else [RowView(shape, None), along]:
        if view.count < FEWEST_ROWS:
            continue
        keyed = []
        for term in terms:
            keys = view.keys(term.factors)
            if keys is not None and not term.is_condition:
                if view.is_flat and (made := through_qr(term, view, graph)):
                    done += made
                    continue
                if view is along and (short := through_moments(term, view, keys)):
                    done.append(short)
                    continue
            keyed.append((term, keys))
        grouped, terms = group_repeats(keyed, view)
        done += grouped
    return done + sort_rows(terms, along)


def _known_entries(node: Expr) -> tuple[np.ndarray, np.ndarray] | None:
    """Which entries of `concatenate(data, unknowns)[order]` are data, and their values."""
    if node.op is not ops.take or node.inputs[0].op is not ops.concatenate:
        return None
    joined, index = node.inputs
    data, order = constant_value(joined.inputs[0]), constant_value(index)
    if data is None or order is None or data.ndim != 1 or not data.size:
        return None
    order = order % joined.size
    return order < data.size, data[np.minimum(order, data.size - 1)].astype(node.dtype)


def _split(rows: Expr) -> Expr | None:
    factors = [Factor(Role.TIMES, rows)]
    view = RowView(rows.shape, 0 if rows.ndim == 1 else None)
    complete, known = np.ones(rows.shape, bool), {}
    for node, _ in view.walk(factors):
        if node.ndim <= rows.ndim and (entries := _known_entries(node)):
            complete &= entries[0]
            known[node] = data_node(entries[1])
        elif isinstance(node.op, Elementwise) and not known.keys().isdisjoint(node.inputs):
            known[node] = rebuild(node, [known.get(x, x) for x in node.inputs])
    if rows not in known or complete.mean() < 1 - _MOST_MISSING or view.keys(factors) is None:
        return None
    return ops.where(data_node(complete), known[rows], rows)


def part_complete_rows(total: Expr) -> Expr:
    """`sum(f(imputed))` as `sum(where(complete, f(data), f(imputed)))`."""
    nodes = toposort([total])
    if not any(_known_entries(node) for node in nodes):
        return total
    parted = {}
    for node in nodes:
        is_long = node.op is ops.sum_ and node.inputs[0].size >= FEWEST_TO_HOIST_SHARED
        if is_long and not node.shape and (rows := _split(node.inputs[0])) is not None:
            parted[node] = ops.total(rows)
    return substitute([total], parted)[0]
