"""A log-density on some of its rows."""

from __future__ import annotations

from collections.abc import Iterable, Sequence

import numpy as np

from ppl.compiler.rows.terms import Factor, Role
from ppl.compiler.rows.view import RowView
from ppl.graph import Expr, stabilise
from ppl.graph.analysis.separable import summands


def opened_up(logps: Iterable[Expr], variables: Iterable[Expr]) -> list[Expr]:
    """Arrays with the same total, in which sums over terms of these leaves are written out."""
    parts = stabilise(list(logps))
    for leaf in variables:
        with_leaf, without = summands(parts, leaf)
        parts = with_leaf + without
    return parts


def on_fewer_rows(
    logps: Iterable[Expr], variables: Sequence[Expr], count: int, rng: np.random.Generator
) -> list[Expr] | None:
    """Each long term keeps `count` random rows. None if there is none, or its rows are tied."""
    parts, chosen, is_cut = opened_up(logps, variables), {}, False
    for number, part in enumerate(parts):
        if max(part.shape, default=0) > count:
            view = RowView(part.shape, int(np.argmax(part.shape)))
            factors = (Factor(Role.TIMES, part),)
            if view.count not in chosen:  # the parts of one term must keep the same rows
                chosen[view.count] = np.sort(rng.choice(view.count, count, replace=False))
            if view.keys(factors) is None:
                return None
            parts[number], is_cut = view.on_rows(chosen[view.count])(factors)[0].node, True
    return parts if is_cut else None
