"""The Cholesky factor of a sparse matrix with a fixed pattern, as the vector of its entries."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from ppl.graph.expr import FLOAT
from ppl.graph.op import Op
from ppl.graph.ops.sparse_state import PATTERN
from ppl.graph.ops.structure import take
from ppl.native import Library
from ppl.native.struct import Borrowed, Struct

SPARSE = Library("ppl.graph.ops.sparse_kernels")


class TooMuchFill(Exception):
    """The factor would have more entries than were allowed."""


def fill_reducing_order(size: int, rows: np.ndarray, columns: np.ndarray) -> np.ndarray:
    """The new place of each row: minimum degree, and last those with very many neighbours."""
    from scipy import sparse
    from scipy.sparse.linalg import spilu

    links = sparse.coo_array((np.ones(rows.size), (rows, columns)), (size, size))
    links = sparse.csc_array((links + links.T) != 0, dtype=float)
    degrees = np.diff(links.indptr)
    # Minimum degree takes quadratic time on such rows, as on a mean that all groups share.
    is_border = degrees > max(16, 3 * size**0.5)
    inner, border = np.flatnonzero(~is_border), np.flatnonzero(is_border)
    if inner.size:
        dominant = links[inner][:, inner] + 2.0 * size * sparse.eye_array(inner.size)
        options = {"permc_spec": "MMD_AT_PLUS_A", "options": {"SymmetricMode": True}}
        # SciPy offers the ordering only with a factorisation; this one drops every entry.
        inner = inner[np.argsort(spilu(dominant.tocsc(), 1.0, 1, **options).perm_c)]
    return np.argsort(np.append(inner, border[np.argsort(degrees[border], kind="stable")]))


class Pattern:
    """The entries of the lower Cholesky factor of a matrix with entries at `rows` >= `columns`.

    Its own `rows` and `columns` list the factor's, column by column. They include the matrix's.
    """

    def __init__(self, size: int, rows: np.ndarray, columns: np.ndarray, limit: int) -> None:
        keys = np.unique((rows.astype(np.int64) * size + columns)[rows > columns])
        given = np.searchsorted(keys, np.arange(size + 1) * size), keys % size
        fill_in, work = SPARSE.function("fill_in"), np.empty(2 * size, np.int64)
        if (count := fill_in(size, *given, limit, work, None)) > limit:
            raise TooMuchFill
        fill_in(size, *given, limit, work, keys := np.empty(count, np.int64))
        row, column = np.divmod(np.sort(keys), size)

        self.size = size
        self._keys = np.sort(np.append(column * size + row, np.arange(size) * (size + 1)))
        self.columns, self.rows = np.divmod(self._keys, size)
        starts = np.searchsorted(self.columns, np.arange(size + 1))
        self.diagonal = starts[:-1]
        entries = self.locate(row, column)
        lengths = starts[column + 1] - entries
        # A column's rows are among its parent's, so equal lengths mean equal rows.
        joins = (row[:-1] == row[1:]) & (lengths[:-1] == lengths[1:])
        joins &= self.rows[starts[column[:-1]] + 1] == column[1:]
        joins = np.append(joins, [False] * 3)
        self.multiplications = int(lengths.sum())
        self.struct = Struct(
            PATTERN,
            size=size,
            starts=Borrowed(starts),
            rows=Borrowed(self.rows),
            row_starts=Borrowed(np.searchsorted(row, np.arange(size + 1))),
            entries=Borrowed(entries),
            lengths=Borrowed(lengths),
            in_supernode=Borrowed((joins[:-2] & joins[1:-1] & joins[2:]).astype(np.int64)),
        )

    def locate(self, rows: np.ndarray, columns: np.ndarray) -> np.ndarray:
        """The places of these entries in the vector."""
        return np.searchsorted(self._keys, columns.astype(np.int64) * self.size + rows)


def _call(kernel: str, arrays: Sequence[Any], pattern: Pattern, option: Any) -> np.ndarray:
    arrays = [np.ascontiguousarray(x, FLOAT) for x in arrays]
    SPARSE.function(kernel)(*arrays, pattern.struct.address, option, out := arrays[-1].copy())
    return out


def _as_last(*inputs: Any, **attrs: Any) -> Any:
    return inputs[-1].shape, FLOAT


# The factor, from the matrix's lower triangle in the same pattern; NaN unless positive definite.
sparse_cholesky = Op(
    "sparse_cholesky",
    _as_last,
    lambda matrix, pattern: _call("cholesky", [matrix], pattern, np.empty(pattern.size)),
    [lambda g, factor, matrix, pattern: sparse_cholesky_adjoint(factor, g, pattern=pattern)],
)
sparse_cholesky_adjoint: Op = Op(
    "sparse_cholesky_adjoint",
    _as_last,
    lambda *arrays, pattern: _call("cholesky_adjoint", arrays, pattern, np.empty(pattern.size)),
    has_derivative=False,  # no step needs second derivatives
)


def _solve_rule(g: Any, x: Any, factor: Any, b: Any, pattern: Pattern, transposed: bool) -> Any:
    return sparse_solve(factor, g, pattern=pattern, transposed=not transposed)


def _factor_rule(g: Any, x: Any, factor: Any, b: Any, pattern: Pattern, transposed: bool) -> Any:
    back = _solve_rule(g, x, factor, b, pattern, transposed)
    left, right = (x, back) if transposed else (back, x)
    return -take(left, pattern.rows) * take(right, pattern.columns)


# The vector x in `factor @ x = b`, or with `transposed` in `factor.T @ x = b`.
sparse_solve: Op = Op(
    "sparse_solve",
    _as_last,
    lambda *arrays, pattern, transposed: _call("solve", arrays, pattern, transposed),
    [_factor_rule, _solve_rule],
)
