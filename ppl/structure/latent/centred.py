"""A block in coordinates whose precision is sparse.

A walk that is written as a cumulative sum or a scan of its steps has a dense precision in them,
and a banded one in its positions. So the positions take the steps' place.
"""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from ppl.graph import Expr, Placeholder, as_expr, ops, substitute, toposort
from ppl.graph.analysis.degree import degrees
from ppl.structure.latent.affine import Jacobians, gathered
from ppl.structure.latent.scans import stepped
from ppl.structure.repair import NoStructure


class Centred:
    """`logp` over `coordinates`, with the maps `to_latents` and `from_latents` between the two.

    `logp` is the old density at the same point; that of the coordinates adds `log_jacobian`.
    """

    def __init__(self, logp: Expr, latents: Sequence[Expr]) -> None:
        self.logp, self.log_jacobian = logp, as_expr(0.0)
        self.to_latents = list(latents)
        self.from_latents: dict[Expr, Expr] = {leaf: leaf for leaf in latents}
        tried: set[Expr] = set()
        while True:
            degree = degrees([self.logp], self.coordinates)
            walks = (x for x in toposort([self.logp]) if x not in tried and x in degree)
            if (walk := next((x for x in walks if x.op in (ops.cumsum, ops.scan)), None)) is None:
                return
            tried.add(walk)
            self._centre(walk)

    @property
    def coordinates(self) -> list[Expr]:
        return list(self.from_latents)

    def _centre(self, walk: Expr) -> None:
        positions = Placeholder("walk", walk.shape)
        if walk.op is ops.scan:
            steps, moves = stepped(walk, positions), positions
        else:
            later = positions[..., 1:] - positions[..., :-1]
            steps, moves = (
                walk.inputs[0],
                ops.concatenate(positions[..., :1], later, axis=walk.ndim - 1),
            )
        if degrees([steps], [*self.coordinates, positions]).get(steps) != 1:
            return
        if not (shocks := self._shocks(steps)):
            if walk.op is ops.scan:
                raise NoStructure("a scan has no shock of its own for each value of its state")
            return
        (drift,) = substitute([steps], {leaf: ops.zeros(leaf.shape) for leaf in shocks})
        new: dict[Expr, Expr] = {walk: positions}
        (defined,) = substitute([walk], self.from_latents)
        for leaf, (rows, scales) in shocks.items():
            new[leaf] = (gathered(moves - drift, rows) / scales).reshape(leaf.shape)
            self.log_jacobian -= ops.total(ops.log(ops.abs_(scales)))
            del self.from_latents[leaf]
        self.from_latents[positions] = defined
        self.logp, *self.to_latents = substitute([self.logp, *self.to_latents], new)

    def _shocks(self, steps: Expr) -> dict[Expr, tuple[np.ndarray, Expr]]:
        """Leaves with an element for each step and no more: the step of each, and its factor."""
        found, free = {}, np.ones(steps.size, bool)
        for leaf in [x for x in toposort([steps]) if self.from_latents.get(x) is x]:
            try:
                basis, matrix = Jacobians([leaf])[steps].whole()
            except NoStructure:
                return {}
            entries = matrix.tocoo()
            order = np.argsort(basis.columns[entries.col])
            rows, parts = entries.row[order].astype(np.int64), entries.col[order].astype(np.int64)
            is_one_each = np.array_equal(basis.columns[parts], np.arange(leaf.size))
            if is_one_each and free[rows].all() and np.unique(rows).size == leaf.size:
                found[leaf] = (
                    rows,
                    entries.data[order] * gathered(basis.coefficients, basis.which[parts]),
                )
                free[rows] = False
        return {} if free.any() else found
