"""Sparse matrices in expressions. A product is a gather and a scatter over the non-zeros."""

from __future__ import annotations

import operator
from dataclasses import dataclass
from typing import Any, NoReturn

import numpy as np

from ppl.common.arrays import read_array
from ppl.common.sparse import is_sparse, sparse_refusal
from ppl.graph import FLOAT, Expr, Shape, as_expr, implements, ops, own_constant
from ppl.math.axes import along
from ppl.math.shapes import moveaxis


def read_sparse(what: str, matrix: Any) -> Any:
    """A new `csr_array` of floats with sorted indices, and no repeated or zero entry.

    `matrix` is a SciPy sparse matrix or array of any format, or a dense table. `what` begins the
    error messages.
    """
    from scipy.sparse import csr_array

    source = matrix if is_sparse(matrix) else read_array(what, matrix, copy=False)
    if source.ndim != 2:
        raise ValueError(f"{what} must be a matrix, but has shape {source.shape}.")
    if source.dtype.kind not in "biuf":
        raise TypeError(f"{what} must be real numbers, not {source.dtype.name}.")
    result = csr_array(source.astype(FLOAT), copy=True)
    result.sum_duplicates()
    result.eliminate_zeros()
    return result


def as_sparse(matrix: Any) -> SparseMatrix:
    """A SciPy sparse matrix, or the non-zeros of a dense table, for use in expressions."""
    if isinstance(matrix, SparseMatrix):
        return matrix
    entries = read_sparse("A sparse operand", matrix).tocoo()
    rows, columns = (own_constant(x.astype(np.int64)) for x in entries.coords)
    return SparseMatrix(own_constant(entries.data), rows, columns, tuple(map(int, entries.shape)))


@dataclass(frozen=True, eq=False, repr=False)
class SparseMatrix:
    """The matrix with each of `values` added at its row and column. The values may be random.

    `*` is elementwise. Whatever would make it dense is refused, except `toarray`.
    """

    values: Expr
    rows: Expr
    columns: Expr
    shape: Shape

    ndim, dtype = 2, FLOAT
    __array_ufunc__ = None  # arrays and expressions leave their operators to this class
    __pandas_priority__ = 5000

    def __repr__(self) -> str:
        return f"<sparse matrix {self.shape}>"

    @property
    def nnz(self) -> int:
        return self.values.size

    @property
    def T(self) -> SparseMatrix:
        return SparseMatrix(self.values, self.columns, self.rows, self.shape[::-1])

    def transpose(self) -> SparseMatrix:
        return self.T

    def toarray(self) -> Expr:
        """The dense matrix."""
        places = self.rows * as_expr(self.shape[1]) + self.columns
        flat = ops.scatter_add(self.values, places, length=self.shape[0] * self.shape[1])
        return ops.reshape(flat, shape=self.shape)

    todense = toarray

    def sum(self, axis: int | None = None) -> Expr:
        if axis is None:
            return ops.total(self.values)
        if axis not in (0, 1, -1, -2):
            raise np.exceptions.AxisError(f"Axis {axis} is out of range for {self!r}.")
        kept = 1 - axis % 2
        places = (self.rows, self.columns)[kept]
        return ops.scatter_add(self.values, places, length=self.shape[kept])

    def _applied(self, x: Expr, axis: int) -> Expr:
        """The product with each line of `x` along `axis`."""
        lines = moveaxis(x, axis, 0)
        # The reshape refuses new data of another length, of which a gather would take a part.
        lines = ops.reshape(lines, shape=(self.shape[1], *lines.shape[1:]))
        terms = along(self.values, 0, x.ndim) * ops.take(lines, self.columns)
        return moveaxis(ops.scatter_add(terms, self.rows, length=self.shape[0]), 0, axis)

    def __matmul__(self, other: Any) -> Expr:
        x = self._dense_factor(other)
        axis = max(x.ndim - 2, 0)
        if not x.ndim or x.shape[axis] != self.shape[1]:
            raise ValueError(
                f"Shapes do not match in `dot`: {self!r} and {x!r} of shape {x.shape}."
            )
        return self._applied(x, axis)

    def __rmatmul__(self, other: Any) -> Expr:
        x = self._dense_factor(other)
        if x.shape[-1:] != self.shape[:1]:
            raise ValueError(
                f"Shapes do not match in `dot`: {x!r} of shape {x.shape} and {self!r}."
            )
        return self.T._applied(x, x.ndim - 1)

    def dot(self, other: Any) -> Any:
        return sparse_dot(self, other)

    def _dense_factor(self, other: Any) -> Expr:
        if is_sparse(other):
            raise TypeError(
                f"{self!r} cannot be multiplied by another sparse matrix in an expression. Write "
                "A @ (B @ x), or multiply SciPy's matrices beforehand."
            )
        return as_expr(other)

    def _at_entries(self, other: Any) -> Expr:
        """The elements of `other`, broadcast to this shape, that meet the non-zeros."""
        x = self._dense_factor(other)
        rows, columns = (1, 1, *x.shape)[-2:]
        if x.ndim > 2 or rows not in (1, self.shape[0]) or columns not in (1, self.shape[1]):
            raise ValueError(f"{x!r} of shape {x.shape} does not broadcast to {self!r}.")
        if x.size == 1:
            return ops.reshape(x, shape=())
        places = self.rows * as_expr(columns) * (rows != 1) + self.columns * (columns != 1)
        return ops.take(ops.reshape(x, shape=(rows * columns,)), places)

    def __mul__(self, other: Any) -> SparseMatrix:
        return _with_values(self, self.values * self._at_entries(other))

    __rmul__ = multiply = __mul__

    def __truediv__(self, other: Any) -> SparseMatrix:
        return _with_values(self, self.values / self._at_entries(other))

    def __neg__(self) -> SparseMatrix:
        return _with_values(self, -self.values)

    def __add__(self, other: Any) -> SparseMatrix:
        if not is_sparse(other):
            raise TypeError(
                f"The sum of {self!r} and a dense array would be dense. Write S @ x + A @ x, make "
                "both sparse, or say S.toarray()."
            )
        b = as_sparse(other)
        if b.shape != self.shape:
            raise ValueError(f"Shapes do not match in `add`: {self!r} and {b!r}.")
        pairs = (self.values, b.values), (self.rows, b.rows), (self.columns, b.columns)
        values, rows, columns = (ops.concatenate(*pair, axis=0) for pair in pairs)
        return SparseMatrix(values, rows, columns, self.shape)

    __radd__ = __add__

    def __sub__(self, other: Any) -> SparseMatrix:
        return -(-self + other)

    def __rsub__(self, other: Any) -> SparseMatrix:
        return -self + other

    def __getitem__(self, index: Any) -> NoReturn:
        raise TypeError(f"{self!r} cannot be indexed in an expression. Write (S @ x)[rows].")


def _with_values(matrix: SparseMatrix, values: Expr) -> SparseMatrix:
    return SparseMatrix(values, matrix.rows, matrix.columns, matrix.shape)


def sparse_matmul(a: Any, b: Any) -> Expr:
    """`a @ b`, of which one is sparse."""
    if is_sparse(a):
        return as_sparse(a) @ b if a.ndim == 2 else _row_times(a, b)
    if b.ndim == 2:
        return as_sparse(b).__rmatmul__(a)
    return as_sparse(b.reshape((-1, 1))).__rmatmul__(a)[..., 0]


def _row_times(vector: Any, b: Any) -> Expr:
    product = as_sparse(vector.reshape((1, -1)) if vector.ndim == 1 else vector) @ b
    return product[0] if product.ndim == 1 else product[..., 0, :]


def sparse_dot(a: Any, b: Any) -> Any:
    """`np.dot`, for operands of which one is sparse."""
    matrix, other = (a, b) if is_sparse(a) else (b, a)
    if not is_sparse(other) and not as_expr(other).ndim:
        return as_sparse(matrix) * other
    product = sparse_matmul(a, b)
    is_stack = matrix is a and a.ndim == 2 and product.ndim > 2
    return moveaxis(product, -2, 0) if is_stack else product


_OPERATORS: dict[Any, Any] = {
    np.add: operator.add,
    np.subtract: operator.sub,
    np.multiply: operator.mul,
    np.divide: operator.truediv,
}


@implements("sparse")
def _operate(key: Any, a: Any, b: Any) -> Any:
    """An operator between an expression and one of SciPy's matrices or arrays."""
    from scipy.sparse import spmatrix

    if key is np.matmul:
        return sparse_matmul(a, b)
    matrix, other = (a, b) if is_sparse(a) else (b, a)
    if key is np.multiply and isinstance(matrix, spmatrix) and other.ndim:
        raise TypeError(
            f"`*` between a {type(matrix).__name__} and {other!r} is a matrix product to SciPy "
            "and elementwise to PyMC. Write `@`, or make it a csr_array to multiply elements."
        )
    if key not in _OPERATORS or (key is np.divide and matrix is b):
        raise sparse_refusal(f"An operand of `{key.__name__}`", matrix)
    return _OPERATORS[key](*[as_sparse(x) if x is matrix else x for x in (a, b)])
