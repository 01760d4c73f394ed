"""The names of `pytensor.tensor` that neither `pm.math` nor Theano's list has. Most are NumPy's."""

from __future__ import annotations

import functools
import itertools
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from numpy import e, euler_gamma, inf, nan, newaxis, pi

from ppl import math
from ppl.compat.theano.variables import Input, TensorType
from ppl.graph import Expr, as_expr
from ppl.graph.expr import implementation
from ppl.math.axes import whole_number

__all__ = [
    "allclose", "atleast_1d", "atleast_2d", "bincount", "bitwise_and", "bitwise_not", "bitwise_or",
    "bitwise_xor", "e", "empty", "empty_like", "equal", "euler_gamma", "expit", "flatnonzero",
    "floor_div", "geomspace", "greater", "greater_equal", "horizontal_stack", "identity", "inf",
    "iround", "isneginf", "isposinf", "join", "kn", "largest", "less", "less_equal", "logspace",
    "matvec", "median", "nan", "nan_to_num", "newaxis", "nonzero", "not_equal", "pi", "ptp",
    "reciprocal", "smallest", "specify_broadcastable", "specify_shape", "split", "tensor", "tri",
    "tril_indices", "triu_indices", "trunc", "vecdot", "vecmat", "vertical_stack",
]  # fmt: skip


def _of_expressions(function: Any) -> Callable[..., Expr]:
    """NumPy's function, which gives an expression also for an array."""
    return lambda x, *args, **kwargs: implementation(function)(as_expr(x), *args, **kwargs)


def _of_data(function: Any) -> Callable[..., Any]:
    """NumPy's function of plain values, because they decide the shape of its result."""

    def call(x: Any, *args: Any, **kwargs: Any) -> Any:
        found = function(np.asarray(as_expr(x))[()], *args, **kwargs)
        return tuple(map(as_expr, found)) if isinstance(found, tuple) else as_expr(found)

    return call


equal, not_equal, less, less_equal = math.eq, math.neq, math.lt, math.le
greater, greater_equal, expit, kn = math.gt, math.ge, math.sigmoid, math.kv
empty, empty_like, identity = math.zeros, math.zeros_like, math.constant
atleast_1d, atleast_2d = map(_of_expressions, (np.atleast_1d, np.atleast_2d))
bitwise_and, bitwise_or = map(_of_expressions, (np.bitwise_and, np.bitwise_or))
bitwise_xor, bitwise_not = map(_of_expressions, (np.bitwise_xor, np.invert))
floor_div, reciprocal, trunc = map(_of_expressions, (np.floor_divide, np.reciprocal, np.trunc))
median, ptp = map(_of_expressions, (np.median, np.ptp))
bincount, flatnonzero, nonzero = map(_of_data, (np.bincount, np.flatnonzero, np.nonzero))
tri, tril_indices, triu_indices = map(_of_data, (np.tri, np.tril_indices, np.triu_indices))


def tensor(name: str | None = None, *, dtype: str = "float64", shape: Sequence[Any]) -> Input:
    """An input for `function`. A length may be None."""
    return TensorType(dtype, (False,) * len(shape))(name, shape=shape)


def specify_shape(x: Any, shape: Any) -> Expr:
    """`x`, or an error if it has another shape. A length may be None."""
    x, lengths = as_expr(x), shape if isinstance(shape, tuple | list) else [shape]
    pairs = zip(lengths, x.shape, strict=False)
    if len(lengths) != x.ndim or any(
        n is not None and whole_number(n, "A length") != own for n, own in pairs
    ):
        raise ValueError(f"{x!r} has shape {x.shape}, not {shape}.")
    return x


def specify_broadcastable(x: Any, *axes: int) -> Expr:
    """`x`, or an error unless these axes have length 1."""
    ndim = as_expr(x).ndim
    return specify_shape(x, [1 if i in axes or i - ndim in axes else None for i in range(ndim)])


def join(axis: int, *arrays: Any) -> Expr:
    return math.concatenate(arrays, axis)


def horizontal_stack(*matrices: Any) -> Expr:
    return math.concatenate(matrices, 1)


def vertical_stack(*matrices: Any) -> Expr:
    return math.concatenate(matrices, 0)


def split(x: Any, splits_size: Any, n_splits: int | None = None, axis: int = 0) -> list[Expr]:
    """The consecutive parts of `x` that have these lengths."""
    x, sizes = as_expr(x), [whole_number(n, "A length") for n in splits_size]
    if sum(sizes) != x.shape[axis] or n_splits not in (None, len(sizes)) or min(sizes) < 0:
        raise ValueError(f"{x!r}, of shape {x.shape}, does not split into parts of {sizes}.")
    edges = itertools.pairwise(itertools.accumulate(sizes, initial=0))
    return [x[(*[slice(None)] * (axis % x.ndim), slice(*ends))] for ends in edges]


def largest(*arrays: Any) -> Expr:
    return functools.reduce(math.maximum, arrays)


def smallest(*arrays: Any) -> Expr:
    return functools.reduce(math.minimum, arrays)


def iround(x: Any) -> Expr:
    return math.round(x).astype(int)


def isposinf(x: Any) -> Expr:
    return math.eq(x, inf)


def isneginf(x: Any) -> Expr:
    return math.eq(x, -inf)


def allclose(a: Any, b: Any, rtol: float = 1e-5, atol: float = 1e-8) -> Expr:
    return math.isclose(a, b, rtol, atol).all()


def nan_to_num(x: Any, nan: Any = 0.0, posinf: Any = None, neginf: Any = None) -> Expr:
    most = np.finfo(float).max
    result = math.switch(math.isnan(x), nan, x)
    result = math.switch(isposinf(x), most if posinf is None else posinf, result)
    return math.switch(isneginf(x), -most if neginf is None else neginf, result)


def logspace(start: Any, stop: Any, num: int = 50, base: Any = 10.0, endpoint: bool = True) -> Expr:
    return math.power(base, math.linspace(start, stop, num, endpoint))


def geomspace(start: Any, stop: Any, num: int = 50, endpoint: bool = True) -> Expr:
    return math.exp(math.linspace(0, math.log(as_expr(stop) / start), num, endpoint)) * start


def vecdot(x1: Any, x2: Any) -> Expr:
    return math.sum(as_expr(x1) * x2, -1)


def matvec(x1: Any, x2: Any) -> Expr:
    return math.matmul(x1, as_expr(x2)[..., None])[..., 0]


def vecmat(x1: Any, x2: Any) -> Expr:
    return math.matmul(as_expr(x1)[..., None, :], x2)[..., 0, :]
