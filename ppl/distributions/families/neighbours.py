"""A map as a sparse graph of neighbours, and the Gaussian algebra on it that is done only once."""

from __future__ import annotations

import functools
import logging
import math
from typing import Any

import numpy as np
from numpy.polynomial import chebyshev

from ppl import math as pmath
from ppl.graph import Expr, as_expr, constant_value, ops
from ppl.graph.ops.sparse import (
    Pattern,
    TooMuchFill,
    fill_reducing_order,
    sparse_cholesky,
    sparse_solve,
)
from ppl.math.sparse import read_sparse

log = logging.getLogger("ppl")

MOST_EIGENVALUES = 1500  # areas; past this, a log-determinant is interpolated
MOST_FILL = 10**8  # entries of a Cholesky factor
# The interpolant has pieces of this width in arctanh(alpha), and this error for each area.
_WIDTH, _MOST_PIECES, _ERROR = 2.0, 7, 1e-9
_GAIN = math.pi / 2 + math.hypot(1, math.pi / 2)  # in accuracy, for each degree


class Neighbours:
    """The edges of the symmetric matrix `W`, each once. An island counts as having degree 1."""

    def __init__(self, W: Any) -> None:
        from scipy import sparse
        from scipy.sparse.csgraph import connected_components

        matrix = read_sparse("W", np.asarray(W) if isinstance(W, Expr) else W)
        _check(matrix)
        edges = sparse.tril((matrix + matrix.T) / 2, -1).tocoo()
        self.size, self.weights = int(matrix.shape[0]), edges.data
        self.first, self.second = (x.astype(np.int64) for x in edges.coords)
        degrees = matrix.sum(axis=1)
        self.islands, self.degrees = np.flatnonzero(degrees == 0), np.where(degrees, degrees, 1.0)
        self.pieces = connected_components(matrix, directed=False)[1].astype(np.int64)
        self.piece_sizes = np.bincount(self.pieces)
        # A piece whose areas take two colours falls in two in the graph's double cover.
        cover = sparse.block_array([[None, matrix], [matrix, None]])
        covering = connected_components(cover, directed=False)[0]
        self._bipartite = covering - len(self.piece_sizes) - len(self.islands)

    def __getstate__(self) -> dict[str, Any]:
        return {name: x for name, x in vars(self).items() if name != "_factoring"}

    def roughness(self, x: Expr) -> Expr:
        """The weighted squares of the differences across edges, and those of the islands."""
        squares = ops.square(x[..., self.first] - x[..., self.second])
        total = pmath.sum(squares if (self.weights == 1).all() else self.weights * squares, axis=-1)
        if self.islands.size:
            total += pmath.sum(ops.square(x[..., self.islands]), axis=-1)
        return total

    # The matrix D - alpha W

    @functools.cached_property
    def _factoring(self) -> tuple[Pattern, np.ndarray, np.ndarray]:
        """The factor's pattern, each area's row in it, and each edge's entry."""
        place = fill_reducing_order(self.size, self.first, self.second)
        columns, rows = np.sort([place[self.first], place[self.second]], axis=0)
        try:
            pattern = Pattern(self.size, rows, columns, MOST_FILL)
        except TooMuchFill:
            raise ValueError(
                f"W links its areas so widely that its factor has over {MOST_FILL:,} entries"
            ) from None
        return pattern, place, pattern.locate(rows, columns)

    def factor(self, alpha: float) -> np.ndarray:
        """At 1 the matrix is singular, so one area of each piece is pinned with a weight of 1."""
        pattern, place, entries = self._factoring
        diagonal = self.degrees.copy()
        if alpha == 1:
            diagonal[np.unique(self.pieces, return_index=True)[1][self.piece_sizes > 1]] += 1
        matrix = np.zeros(pattern.rows.size)
        matrix[pattern.diagonal[place]], matrix[entries] = diagonal, -alpha * self.weights
        return sparse_cholesky(matrix, pattern=pattern)

    def exact_log_det(self, alpha: float) -> float:
        return 2 * np.log(self.factor(alpha)[self._factoring[0].diagonal]).sum()

    def correlated(self, alphas: np.ndarray, noise: np.ndarray) -> np.ndarray:
        """Each row of standard normal `noise`, given the precision matrix at its `alpha`."""
        (pattern, place, _), factor = self._factoring, functools.lru_cache(1)(self.factor)
        rows = noise.reshape(-1, self.size).copy()
        alphas = np.broadcast_to(alphas, noise.shape[:-1]).ravel()
        for i in np.argsort(alphas, kind="stable"):
            rows[i] = sparse_solve(factor(alphas[i]), rows[i], pattern=pattern, transposed=True)
        return rows[:, place].reshape(noise.shape)

    def log_det(self, alpha: Expr) -> Expr:
        """For `alpha` between -1 and 1."""
        if (known := constant_value(alpha)) is not None and known.size == 1:
            return as_expr(np.full(known.shape, self.exact_log_det(known.item())))
        if self.size <= MOST_EIGENVALUES:
            terms = ops.log1p(-alpha[..., None] * self._eigenvalues)
            return pmath.sum(terms, axis=-1) + np.log(self.degrees).sum()
        table, end = self._interpolant, _MOST_PIECES * _WIDTH
        place = (pmath.clip(ops.arctanh(alpha), -end, end) + end) / _WIDTH
        piece = ops.floor(ops.where(place < len(table), place, len(table) - 1))
        local, row = 2 * (place - piece) - 1, ops.take(as_expr(table), ops.to_int(piece))
        rest = row[..., -1]
        for power in reversed(range(table.shape[1] - 1)):
            rest = rest * local + row[..., power]
        return rest + self._singular_part(alpha)

    @functools.cached_property
    def _eigenvalues(self) -> np.ndarray:
        matrix, roots = np.zeros((self.size, self.size)), np.sqrt(self.degrees)
        matrix[self.first, self.second] = self.weights / roots[self.first] / roots[self.second]
        return np.linalg.eigvalsh(matrix).clip(-1, 1)

    def _singular_part(self, alpha: Any) -> Any:
        """That of the eigenvalues 1 and -1."""
        joined = len(self.piece_sizes) - len(self.islands)
        return joined * ops.log1p(-alpha) + self._bipartite * ops.log1p(alpha)

    @functools.cached_property
    def _interpolant(self) -> np.ndarray:
        """Polynomials for the rest, which in arctanh(alpha) has no singularity within pi / 2."""
        log.info("Factorising the map of %d areas about 100 times, once for this W.", self.size)

        @functools.cache
        def rest(t: float) -> float:
            return self.exact_log_det(math.tanh(t)) - self._singular_part(math.tanh(t))

        allowed, pieces = _ERROR * self.size, {}
        for side in (-1, 1):
            near, change = 0.0, math.inf
            for _ in range(_MOST_PIECES):
                far = near + side * _WIDTH
                if change > 10 * allowed:
                    change = abs(rest(far) - rest(near))
                    degree = math.ceil(math.log((change + 1) / allowed) / math.log(_GAIN))
                    nodes = chebyshev.chebpts2(degree + 1)
                    values = [rest(round((near + far + x * _WIDTH) / 2, 14)) for x in nodes]
                    fitted = chebyshev.cheb2poly(chebyshev.chebfit(nodes, values, degree))
                    level = np.array([rest(far)])
                else:
                    fitted = level
                pieces[min(near, far)], near = fitted, far
        width = max(map(len, pieces.values()))
        return np.array([np.pad(x, (0, width - len(x))) for _, x in sorted(pieces.items())])


def _check(matrix: Any) -> None:
    if matrix.shape[0] != matrix.shape[1] or not matrix.shape[0]:
        raise ValueError(f"W must be a square matrix, but has shape {matrix.shape}")
    entries = matrix.tocoo()
    for bad, rule in (
        (~np.isfinite(entries.data) | (entries.data < 0), "be non-negative and finite"),
        (entries.row == entries.col, "have a zero diagonal, as no area is its own neighbour"),
    ):
        if bad.any():
            i, j, value = (x[bad.argmax()] for x in (entries.row, entries.col, entries.data))
            raise ValueError(f"W must {rule}, but W[{i}, {j}] is {value:g}")
    gaps = (abs(matrix - matrix.T) > 1e-6 * (matrix + matrix.T)).tocoo()
    if gaps.nnz:
        i, j = gaps.row[0], gaps.col[0]
        raise ValueError(
            f"W must be symmetric, but W[{i}, {j}] is {matrix[i, j]:g} and W[{j}, {i}] is "
            f"{matrix[j, i]:g}"
        )
