"""The precision matrix of a latent vector, assembled from quadratic terms and factorised."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from ppl.graph import Expr, as_expr, ops
from ppl.graph.ops.sparse import (
    Pattern,
    TooMuchFill,
    fill_reducing_order,
    sparse_cholesky,
    sparse_solve,
)
from ppl.structure.latent.affine import (
    MOST_ENTRIES,
    Basis,
    Jacobian,
    Jacobians,
    afford,
    distinct_products,
    flat_index,
    gathered,
    product_indices,
)
from ppl.structure.latent.quadratic import Product
from ppl.structure.repair import NoStructure

# A pivot that is a smaller share of its diagonal entry has lost most of its digits.
LEAST_PIVOT = 1e-12
_WIDE, MOST_OUTER = 64, 8  # latents in a square that is kept out of the factor, and such squares
_LAPACK_SIZE = 48  # from here a mostly full factor is quicker in LAPACK
_FEW_VALUES = 4  # a matrix that is a sum of so few is quickest as that sum
_MIXER = np.uint64(0x9E3779B97F4A7C15)
_BLAS_GAIN = 16  # multiplications in a dense product that take the time of one gathered one


class Entries(NamedTuple):
    """Addends of a matrix, `weights * values[which]`; `values` follow the hyperparameters."""

    rows: np.ndarray
    columns: np.ndarray
    weights: np.ndarray
    which: np.ndarray
    values: Expr


class Outer(NamedTuple):
    """The addend `weight * outer(vector, vector)`, which is not zero at `column`."""

    weight: Expr
    vector: Expr
    column: int


def _entries(product: Product, jacobians: Jacobians, size: int, outers: list[Outer]) -> Entries:
    """The lower triangle of minus the Hessian of a product, less what is added to `outers`."""
    weight, a, b = product.weight, product.left, product.right
    if product.is_matmul:
        first, second, places = product_indices(a, b)
        left, right = jacobians[a].taken(first), jacobians[b].taken(second)
    else:
        places = flat_index(weight.shape, weight.shape)
        left, right = jacobians.broadcast(a, weight.shape), jacobians.broadcast(b, weight.shape)
    is_square = a is b and not product.is_matmul
    if is_square and (wide := _wide_rows(left, size, MOST_OUTER - len(outers))).size:
        for row in wide:
            basis, entries = left.taken(row[None]).whole()
            values = entries.data * gathered(basis.coefficients, basis.which[entries.indices])
            vector = ops.scatter_add(values, columns := basis.columns[entries.indices], length=size)
            outers.append(Outer(-2 * weight.reshape(-1)[int(row)], vector, int(columns.max())))
        kept = np.setdiff1d(np.arange(weight.size), wide)
        left = right = left.taken(kept)
        places = kept
    return _cross_product(*left.scaled(-weight, places).whole(), *right.whole(), is_square)


def _wide_rows(jacobian: Jacobian, size: int, most: int) -> np.ndarray:
    """The rows that would fill the factor, as a soft sum-to-zero constraint does, if few."""
    widths = sum(np.diff(matrix.indptr) for matrix in jacobian.parts.values())
    wide = np.flatnonzero(widths > max(_WIDE, 3 * size**0.5))
    return wide if wide.size <= most else wide[:0]


def _cross_product(one: Basis, left: Any, other: Basis, right: Any, is_square: bool) -> Entries:
    """`M + M.T`, where `M = (left @ one).T @ (right @ other)`."""
    pairs = min(
        np.diff(left.indptr) @ np.diff(right.indptr).astype(float), left.shape[1] * right.shape[1]
    )
    used = [np.unique(x.columns[m.indices]) for x, m in ((one, left), (other, right))]
    length, widths = left.shape[0], (used[0].size, used[1].size)
    dense_cost = length * widths[0] * widths[1] / _BLAS_GAIN + length * sum(widths)
    if dense_cost < pairs:
        afford(max(length, *widths) * max(widths))
        block = ops.matmul(_dense(one, left, used[0]).T, _dense(other, right, used[1]))
        i, j = np.nonzero((used[0][:, None] >= used[1]) | (not is_square))
        rows, columns, values = used[0][i], used[1][j], gathered(block, i * widths[1] + j)
        weights, which = np.ones(i.size), np.arange(i.size)
    else:
        afford(pairs)
        is_full = min(m.nnz / max(length * m.shape[1], 1) for m in (left, right)) > 0.2
        gram = sparse.coo_array(left.T.toarray() @ right.toarray() if is_full else left.T @ right)
        kept = (one.columns[gram.row] >= other.columns[gram.col]) | (not is_square)
        i, j = gram.row[kept], gram.col[kept]
        rows, columns = one.columns[i], other.columns[j]
        factors = one.coefficients, one.which[i], other.coefficients, other.which[j]
        weights, (which, values) = gram.data[kept], distinct_products(*factors)
    return Entries(rows, columns, weights * (1 + (is_square | (rows == columns))), which, values)


def _times_sparse(matrix: Any, vector: Expr) -> Expr:
    """`matrix @ vector`, with each distinct row computed once: groups share most of theirs."""
    if matrix.shape[1] <= _FEW_VALUES:
        return ops.matmul(matrix.toarray(), vector)
    words = matrix.data.view(np.uint64) ^ (matrix.indices.astype(np.uint64) + 1) * _MIXER
    words = (words ^ words >> 29) * _MIXER
    sums = np.append(np.uint64(0), np.cumsum((words ^ words >> 32) * _MIXER))
    _, first, which = np.unique(np.diff(sums[matrix.indptr]), True, True)
    if 2 * matrix[first].nnz < matrix.nnz and not (matrix[first[which]] != matrix).nnz:
        return gathered(_times_sparse(matrix[first], vector), which)
    entries = matrix.tocoo()
    products = entries.data * gathered(vector, entries.col)
    return ops.scatter_add(products, entries.row, length=matrix.shape[0])


def _dense(basis: Basis, matrix: Any, used: np.ndarray) -> Expr:
    entries, shape = matrix.tocoo(), (matrix.shape[0], used.size)
    places = entries.row * np.int64(used.size) + np.searchsorted(used, basis.columns[entries.col])
    values = entries.data * gathered(basis.coefficients, basis.which[entries.col])
    return ops.scatter_add(values, places, length=shape[0] * shape[1]).reshape(shape)


class Precision:
    """`P = L @ L.T`, minus the Hessian of `products`, with rows in a fill-reducing order.

    `L` is a Cholesky factor, times `I + gain * outer(b, b)` for each update of rank one.
    `half_log_det` is NaN where rounding has spoilt the factor, or `P` is not positive definite.
    """

    def __init__(self, products: Iterable[Product], jacobians: Jacobians, size: int) -> None:
        outers: list[Outer] = []
        parts = [part for x in products if (part := _entries(x, jacobians, size, outers)).rows.size]
        if not parts:
            raise NoStructure("the log-density has no quadratic term in them")
        rows, columns = (np.concatenate([part[axis] for part in parts]) for axis in (0, 1))
        self._place = fill_reducing_order(size, rows, columns)
        self._order = np.argsort(self._place)
        columns, rows = np.sort([self._place[rows], self._place[columns]], axis=0)
        try:
            pattern = self._pattern = Pattern(size, rows, columns, MOST_ENTRIES)
        except TooMuchFill:
            raise NoStructure(f"their factor would have over {MOST_ENTRIES:,} entries") from None

        self.is_dense = size >= _LAPACK_SIZE and pattern.multiplications > size**3 / 24
        if self.is_dense:
            places, diagonal = rows * size + columns, np.arange(size) * (size + 1)
            length, self.cost = size * size, size**3 / 6 / _BLAS_GAIN
        else:
            places, diagonal = pattern.locate(rows, columns), pattern.diagonal
            length, self.cost = pattern.rows.size, pattern.multiplications
        starts = np.cumsum([0, *(part.values.size for part in parts)])
        which = np.concatenate([x.which + at for x, at in zip(parts, starts, strict=False)])
        weights = np.concatenate([part.weights for part in parts])
        matrix = _times_sparse(
            sparse.csr_array((weights, (places, which)), (length, starts[-1])),
            ops.concatenate(*[part.values for part in parts], axis=0),
        )
        # Without an outer product the matrix may be singular: pin it there, and take that back.
        pinned = sorted({x.column for x in outers})
        for column in pinned:
            pin = matrix[int(diagonal[self._place[column]])]
            outers.append(Outer(-pin, as_expr(1.0 * (np.arange(size) == column)), column))
        if pinned:
            matrix = matrix * (1.0 + np.isin(np.arange(length), diagonal[self._place[pinned]]))
        if self.is_dense:
            self._factor = ops.cholesky(matrix.reshape(size, size))
        else:
            self._factor = sparse_cholesky(matrix, pattern=pattern)
        pivots = gathered(self._factor, diagonal)
        lost = ops.total(ops.square(pivots) <= LEAST_PIVOT * gathered(matrix, diagonal))
        self.half_log_det = ops.total(ops.log(pivots)) + ops.where(lost > 0, np.nan, 0.0)
        self._updates: list[tuple[Expr, Expr, Expr]] = []
        for outer in outers:
            b = self.solve_lower(outer.vector)
            stretch = ops.sqrt(1 + outer.weight * ops.total(ops.square(b)))
            self._updates.append((b, outer.weight / (1 + stretch), stretch))
            self.half_log_det += ops.log(stretch)

    def _solve(self, b: Expr, transposed: bool) -> Expr:
        if self.is_dense:
            return ops.solve_triangular(self._factor, b[:, None], transposed=transposed)[:, 0]
        return sparse_solve(self._factor, b, pattern=self._pattern, transposed=transposed)

    def solve_lower(self, b: Expr) -> Expr:
        """`inv(L) @ b`."""
        x = self._solve(gathered(b, self._order), False)
        for vector, gain, stretch in self._updates:
            x = x - vector * (gain / stretch * ops.total(vector * x))
        return x

    def colour(self, u: Expr) -> Expr:
        """`inv(L.T) @ u`, which has the precision `P` if `u` is standard normal."""
        for vector, gain, stretch in reversed(self._updates):
            u = u - vector * (gain / stretch * ops.total(vector * u))
        return gathered(self._solve(u, True), self._place)

    def whiten(self, z: Expr) -> Expr:
        """`L.T @ z`, the inverse of `colour`."""
        z, pattern = gathered(z, self._order), self._pattern
        if self.is_dense:
            u = z @ self._factor
        else:
            products = self._factor * gathered(z, pattern.rows)
            u = ops.scatter_add(products, pattern.columns, length=pattern.size)
        for vector, gain, _ in self._updates:
            u = u + vector * (gain * ops.total(vector * u))
        return u
