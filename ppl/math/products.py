"""Products of vectors, matrices and stacks of them."""

from __future__ import annotations

from collections import Counter
from functools import reduce
from typing import Any

import numpy as np

from ppl.common.sparse import is_sparse
from ppl.graph import Expr, as_expr, broadcast_shapes, implements, ops
from ppl.graph.expr import TensorLike
from ppl.math import reductions
from ppl.math.axes import some_axes
from ppl.math.casts import whole_like
from ppl.math.matrices import diagonal
from ppl.math.repeats import repeat, tile
from ppl.math.shapes import at_least, expand_dims, flatten, moveaxis, transpose
from ppl.math.sparse import sparse_dot, sparse_matmul


def _mismatch(name: str, a: Expr, b: Expr) -> ValueError:
    return ValueError(
        f"Shapes do not match in `{name}`: {a!r} of shape {a.shape} and {b!r} of shape {b.shape}."
    )


@implements(np.matmul, np.linalg.matmul)
def matmul(a: TensorLike, b: TensorLike) -> Expr:
    """`a @ b`: the matrix product over the last two axes, with the others broadcast.

    >>> pm.math.matmul([[1, 2], [3, 4]], [1, 1]).eval()
    array([3, 7])
    """
    if is_sparse(a) or is_sparse(b):
        return sparse_matmul(a, b)
    a, b = as_expr(a), as_expr(b)
    if not a.ndim or not b.ndim or a.shape[-1] != b.shape[max(b.ndim - 2, 0)]:
        raise _mismatch("dot", a, b)
    if a.ndim <= 2 and b.ndim <= 2:
        product = ops.matmul(a, b)
    elif b.ndim == 2 and a.size:
        rows = ops.matmul(ops.reshape(a, shape=(-1, a.shape[-1])), b)
        product = ops.reshape(rows, shape=(-1, *a.shape[1:-1], b.shape[1]))
    elif b.ndim == 1:
        product = reductions.sum(a * b, -1)
    elif a.ndim == 1:
        product = reductions.sum(a[:, None] * b, -2)
    else:
        try:
            broadcast_shapes(a.shape[:-2], b.shape[:-2])
        except ValueError:
            raise _mismatch("matmul", a, b) from None
        product = reductions.sum(a[..., None] * b[..., None, :, :], -2)
    return whole_like(product, a, b)


@implements(np.dot)
def dot(a: TensorLike, b: TensorLike) -> Expr:
    """`np.dot`: `dot(X, beta)` for a matrix and a vector, and a plain product with a scalar.

    >>> pm.math.dot([[1, 2], [3, 4]], [1, 1]).eval()
    array([3, 7])
    """
    if is_sparse(a) or is_sparse(b):
        return sparse_dot(a, b)
    a, b = as_expr(a), as_expr(b)
    if not a.ndim or not b.ndim:
        return a * b
    return matmul(a, b) if b.ndim <= 2 else tensordot(a, b, ([-1], [-2]))


@implements(np.linalg.multi_dot)
def _multi_dot(arrays: Any) -> Expr:
    return matrix_dot(*arrays)


def matrix_dot(*arrays: Any) -> Expr:
    """The `dot` of all the arrays, from the left.

    >>> pm.math.matrix_dot([1, 0], [[1, 2], [3, 4]], [0, 1]).eval()
    array(2)
    """
    return as_expr(reduce(dot, arrays))


@implements(np.outer, np.linalg.outer)
def outer(a: TensorLike, b: TensorLike) -> Expr:
    """The matrix of products of each element of the flat `a` with each of the flat `b`.

    >>> pm.math.outer([1, 2], [1, 10]).eval()
    array([[ 1, 10],
           [ 2, 20]])
    """
    return flatten(a)[:, None] * flatten(b)


@implements(np.tensordot)
def tensordot(a: TensorLike, b: TensorLike, axes: Any = 2) -> Expr:
    """Products summed over the last `axes` axes of `a` and the first of `b`, or over two lists.

    >>> pm.math.tensordot([[1, 2], [3, 4]], [[1, 2], [3, 4]]).eval()
    array(30)
    """
    a, b = as_expr(a), as_expr(b)
    if isinstance(axes, int):
        axes = list(range(-axes, 0)), list(range(axes))
    left, right = some_axes(axes[0], a), some_axes(axes[1], b)
    if [a.shape[i] for i in left] != [b.shape[i] for i in right]:
        raise _mismatch("tensordot", a, b)
    summed = tuple(range(a.ndim - len(left), a.ndim))
    a, b = moveaxis(a, left, summed), moveaxis(b, right, tuple(range(len(right))))
    if len(summed) == 1 and b.ndim <= 2:
        return matmul(a, b)
    return reductions.sum(expand_dims(a, tuple(range(len(right) - b.ndim, 0))) * b, summed)


@implements(np.inner)
def _inner(a: Any, b: Any) -> Expr:
    a, b = as_expr(a), as_expr(b)
    return tensordot(a, b, (-1, -1)) if a.ndim and b.ndim else a * b


@implements(np.einsum)
def einsum(subscripts: str, *operands: Any) -> Expr:
    """`np.einsum` with a letter for every axis: `einsum("ij,ij->i", X, slopes)`.

    >>> pm.math.einsum("ij,ij->i", [[1, 2], [3, 4]], [[1, 0], [0, 1]]).eval()
    array([1, 4])
    """
    inputs, arrow, output = subscripts.replace(" ", "").partition("->")
    terms, arrays = inputs.split(","), [as_expr(x) for x in operands]
    letters = Counter(inputs.replace(",", ""))
    if not arrow:
        output = "".join(sorted(letter for letter, n in letters.items() if n == 1))
    fits = [len(term) for term in terms] == [x.ndim for x in arrays]
    if not fits or "." in subscripts or len(set(output) & set(letters)) != len(output):
        raise ValueError(
            f"{subscripts!r} must give a letter for each axis of shapes "
            f"{[x.shape for x in arrays]}, and distinct ones of those letters for the result."
        )
    order = [*output, *[letter for letter in letters if letter not in output]]
    aligned = [_by_letters(x, term, order) for x, term in zip(arrays, terms, strict=True)]
    return reductions.sum(reduce(ops.multiply, aligned), tuple(range(len(output), len(order))))


def _by_letters(x: Expr, term: str, order: list[str]) -> Expr:
    """`x`, whose axes are the letters of `term`, with one axis for each letter of `order`."""
    for letter in dict.fromkeys(term):
        while term.count(letter) > 1:
            first, last = term.index(letter), term.rindex(letter)
            if x.shape[first] != x.shape[last]:
                raise ValueError(f"The axes {letter!r} of {x!r}, of shape {x.shape}, differ.")
            x = diagonal(x, 0, first, last)
            term = term[:first] + term[first + 1 : last] + term[last + 1 :] + letter
    x = transpose(x, [term.index(letter) for letter in order if letter in term])
    return expand_dims(x, [i for i, letter in enumerate(order) if letter not in term])


@implements(np.kron)
def kron(*arrays: Any) -> Expr:
    """The Kronecker product: a copy of the second array, scaled, for each element of the first.

    >>> pm.math.kron([1, 2], [1, 10]).eval()
    array([ 1, 10,  2, 20])
    """

    def pair(a: Expr, b: Expr) -> Expr:
        a, b = at_least(a, b.ndim), at_least(b, a.ndim)
        blocks = a
        for axis, n in enumerate(b.shape):
            blocks = repeat(blocks, n, axis)
        return blocks * tile(b, a.shape)

    return reduce(pair, map(as_expr, arrays))
