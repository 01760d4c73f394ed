"""Gauss's hypergeometric function, which the Pareto/NBD model of customers needs."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any

import numpy as np

from ppl.graph import Elementwise, Expr
from ppl.graph.ops.elementwise import slope
from ppl.native import Library

_KERNELS = Library("ppl.pymc.hypergeometric_kernels")
_STEP = 1e-5  # of the differences that give second derivatives, which only Hessians need


def _kernel_op(name: str, *rules: Callable[..., Any]) -> Elementwise:
    def compute(*arguments: np.ndarray) -> np.ndarray:
        rows = np.ascontiguousarray(np.stack(np.broadcast_arrays(*arguments), axis=-1), float)
        out = np.empty(rows.shape[:-1])
        _KERNELS.function("apply_to_rows")(_KERNELS.address(name), rows, out.size, out)
        return out

    return Elementwise(name, compute, *rules, routine=lambda: _KERNELS.address(name))


def _derivative_op(name: str) -> Elementwise:
    def difference(position: int, result: Any, *values: Any) -> Any:
        before, x, after = values[:position], values[position], values[position + 1 :]
        return (op(*before, x + _STEP, *after) - op(*before, x - _STEP, *after)) / (2 * _STEP)

    op = _kernel_op(name, *(slope(functools.partial(difference, i)) for i in range(4)))
    return op


_in_a, _in_c = _derivative_op("hyp2f1_da"), _derivative_op("hyp2f1_dc")
_hyp2f1: Elementwise = _kernel_op(
    "hyp2f1",
    slope(lambda result, a, b, c, z: _in_a(a, b, c, z)),
    slope(lambda result, a, b, c, z: _in_a(b, a, c, z)),
    slope(lambda result, a, b, c, z: _in_c(a, b, c, z)),
    slope(lambda result, a, b, c, z: a * b / c * _hyp2f1(a + 1.0, b + 1.0, c + 1.0, z)),
)


def hyp2f1(a: Expr, b: Expr, c: Expr, z: Expr) -> Expr:
    """2F1(a, b; c; z), for z < 1."""
    return _hyp2f1(a, b, c, z)
