"""Laplace's approximation for sums over counts, which costs the same however wide they are.

It serves the search for modes, and never the density that is sampled.
"""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from ppl.graph import Expr, as_expr, ops, substitute, toposort
from ppl.graph.ops.series import LOG_SUM, sum_series

MOST_TERMS = 512  # of a sum that stays exact
WIDE = 20.0  # the standard deviation of a count, from which its sum is approximated
LARGEST = 1e11  # of a peak: beyond it the terms are lost to rounding
PARTS, BISECTIONS, NEWTON_STEPS = 8, 3, 3


def roughly_summed(logps: Sequence[Expr]) -> list[Expr]:
    """`logps`, with each wide sum over a count approximated."""
    logps = list(logps)
    while exact := [
        x for x in toposort(logps) if x.op is sum_series and x.attrs["most"] > MOST_TERMS
    ]:
        logps = substitute(logps, {exact[0]: _rough_sum(exact[0])})
    return logps


class _Terms:
    """Those of a `sum_series` times `n - low + 1`: a density in log n, which suits a long tail.

    Arrays have an axis for the rows, and one for values of n.
    """

    def __init__(self, node: Expr) -> None:
        slope, curve, shifts, table = node.inputs
        known, pairs, ones = table.eval(), shifts.shape[1] // 2, np.ones((node.shape[0], 1))
        self.slope, self.curve, self.low = slope[:, None], curve[:, None], known[:, :1]
        self.span = np.clip(known[:, 1:2] - self.low, 1, LARGEST)
        u, v, w = (np.hstack([x, ones]) for x in np.split(known[:, 2:], 3, axis=1))
        a = ops.concatenate(shifts[:, :pairs], as_expr(2 - self.low), axis=1)
        b = ops.concatenate(shifts[:, pairs:], as_expr(1 - self.low), axis=1)
        self._factors = [x[:, None] for x in (u, a, v, b, w)]

    def rise(self, n: Expr) -> Expr:
        """The logarithm of the term at `n + 1` over that at `n`."""
        (u, a, v, b, w), m = self._factors, n[..., None]
        logs = w * ops.log((u * m + a) / (v * m + b))
        return self.slope + self.curve * (2 * n + 1) + logs.sum(axis=2)

    def curvature(self, n: Expr) -> Expr:
        """Minus the slope of `rise`."""
        (u, a, v, b, w), m = self._factors, n[..., None]
        return (w * (v / (v * m + b) - u / (u * m + a))).sum(axis=2) - 2 * self.curve

    def peak(self) -> Expr:
        """The whole number at which they stop rising."""
        first, width = as_expr(np.ones(self.low.shape)), np.log(self.span)
        for _ in range(BISECTIONS):
            width = width / PARTS
            rises = self.rise(self.low - 1 + first * np.exp(width * np.arange(1, PARTS)))
            first = first * ops.exp(width * (rises > 0).sum(axis=1)[:, None])
        n = least = self.low - 1 + first
        most = self.low - 1 + first * np.exp(width)
        for _ in range(NEWTON_STEPS):
            moved = n + self.rise(n) / self.curvature(n)
            n = ops.where(moved > least, ops.minimum(moved, most), least)
        return ops.stop_gradient(ops.floor(n + 0.99))


def _rough_sum(node: Expr) -> Expr:
    """In place of a `sum_series`, of whose columns a density reads only the first two."""
    terms = _Terms(node)
    peak = terms.peak()
    n = ops.maximum(peak - 0.5, terms.low)
    rise, curvature = terms.rise(n), terms.curvature(n)
    # The true peak lies between whole numbers, and must follow the parameters smoothly.
    offset = rise / curvature
    rough = ops.log(2 * np.pi / terms.curvature(n + offset)) / 2
    rough += offset * (rise / 2 - 1 / (peak - terms.low + 1))
    is_inside = (peak > terms.low) & (rise * rise < curvature) & ops.isfinite(rough)
    rough, is_wide = ops.where(is_inside, rough, 0.0), is_inside & (curvature < WIDE**-2)

    *inputs, table = node.inputs
    ends = ops.where(is_wide, peak, table[:, :2])  # which leaves a single term
    table = ops.concatenate(ends, table[:, 2:], axis=1)
    exact = sum_series(*inputs, table, **{**node.attrs, "most": MOST_TERMS})
    is_rough = is_wide | (exact[:, LOG_SUM, None] == -np.inf)
    return ops.where(is_rough, ops.concatenate(peak, rough, exact[:, LOG_SUM + 1 :], axis=1), exact)
