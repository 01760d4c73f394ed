"""The functions of `theano.tensor` that `pm.math` lacks, or has with other arguments."""

from __future__ import annotations

import functools
import operator
from typing import Any

import numpy as np

from ppl import math
from ppl.graph import Expr, as_expr
from ppl.graph.size import sizes

__all__ = [
    "add",
    "addbroadcast",
    "alloc",
    "as_tensor",
    "as_tensor_variable",
    "batched_dot",
    "cast",
    "deg2rad",
    "exp2",
    "fill",
    "identity_like",
    "int_div",
    "inv",
    "invert",
    "mod",
    "mul",
    "neg",
    "psi",
    "rad2deg",
    "shape",
    "shape_padaxis",
    "shape_padleft",
    "shape_padright",
    "stacklists",
    "sub",
    "true_div",
    "unbroadcast",
    "xor",
]  # fmt: skip

psi = math.digamma


def constant(x: Any, name: str | None = None, dtype: Any = None, ndim: int | None = None) -> Expr:
    """Numbers, or nested lists of numbers and expressions, as one expression."""
    x = as_expr(x) if dtype is None else cast(x, dtype)
    if ndim is not None and x.ndim > ndim:
        raise ValueError(f"{x!r} has shape {x.shape}, which is more than {ndim} axes.")
    return x if ndim is None else shape_padleft(x, ndim - x.ndim)


as_tensor = as_tensor_variable = stacklists = constant


def cast(x: Any, dtype: Any) -> Expr:
    """`x` as float64, int64 or bool, whichever is of the kind of `dtype`."""
    return as_expr(x).astype("float64" if dtype == "floatX" else dtype)


def arange(start: Any, stop: Any = None, step: Any = 1, dtype: Any = None) -> Expr:
    return constant(math.arange(start, stop, step), dtype=dtype)


def eye(n: Any, m: Any = None, k: int = 0, dtype: Any = None) -> Expr:
    return constant(math.eye(n, m, k), dtype=dtype)


def take_along_axis(x: Any, indices: Any, axis: Any = ...) -> Expr:
    """As `pm.math`'s, whose default axis is the last while PyTensor's is the first."""
    if axis is ... and as_expr(x).ndim > 1:
        raise TypeError("take_along_axis needs an axis: PyTensor's default is 0, and NumPy's -1.")
    return math.take_along_axis(x, indices, 0 if axis is ... else axis)


def identity_like(x: Any) -> Expr:
    return math.eye(*as_expr(x).shape)


def alloc(value: Any, *lengths: Any) -> Expr:
    """`value` repeated to the shape `lengths`."""
    return math.full(lengths, value)


def fill(like: Any, value: Any) -> Expr:
    """`value` broadcast against `like`."""
    return math.broadcast_arrays(like, value)[1]


def shape(x: Any) -> tuple[int, ...]:
    return sizes(as_expr(x).shape)


def shape_padleft(x: Any, n_ones: int = 1) -> Expr:
    return as_expr(x)[(None,) * n_ones]


def shape_padright(x: Any, n_ones: int = 1) -> Expr:
    return as_expr(x)[(..., *(None,) * n_ones)]


def shape_padaxis(x: Any, axis: int) -> Expr:
    return math.expand_dims(x, axis)


def unbroadcast(x: Any, *axes: int) -> Expr:
    """`x` itself: in ppl an axis broadcasts if its length is 1, and needs no mark."""
    return as_expr(x)


addbroadcast = unbroadcast


def batched_dot(a: Any, b: Any) -> Expr:
    """`dot(a[i], b[i])` for each i, of vectors or matrices."""
    left, right = "i" * (as_expr(a).ndim - 2), "k" * (as_expr(b).ndim - 2)
    return math.einsum(f"b{left}j,bj{right}->b{left}{right}", a, b)


def add(*terms: Any) -> Expr:
    return functools.reduce(operator.add, map(as_expr, terms))


def mul(*factors: Any) -> Expr:
    return functools.reduce(operator.mul, map(as_expr, factors))


def sub(a: Any, b: Any) -> Expr:
    return as_expr(a) - b


def true_div(a: Any, b: Any) -> Expr:
    return as_expr(a) / b


def int_div(a: Any, b: Any) -> Expr:
    return as_expr(a) // b


def mod(a: Any, b: Any) -> Expr:
    return as_expr(a) % b


def xor(a: Any, b: Any) -> Expr:
    return as_expr(a) ^ b


def invert(x: Any) -> Expr:
    return ~as_expr(x)


def neg(x: Any) -> Expr:
    return -as_expr(x)


def inv(x: Any) -> Expr:
    """1 / x for each element; `nlinalg.matrix_inverse` inverts a matrix."""
    return 1 / as_expr(x)


def exp2(x: Any) -> Expr:
    return 2.0 ** as_expr(x)


def deg2rad(x: Any) -> Expr:
    return as_expr(x) * (np.pi / 180)


def rad2deg(x: Any) -> Expr:
    return as_expr(x) * (180 / np.pi)
