"""Logarithms of the regularised incomplete gamma and beta functions, right far into each tail.

`log_gammainc(a, x)` and `log_gammaincc(a, x)` are the lower and upper tails of a unit Gamma.
`log_betainc(a, b, z)` is the lower tail of a Beta at `sigmoid(z)`: log-odds tell points near 1
apart, and make the upper tail `log_betainc(b, a, -z)`.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from ppl.graph.ops.elementwise import (
    Elementwise,
    exp,
    log,
    maximum,
    minimum,
    mul_left_zero_wins,
    slope,
    softplus,
    subtract,
)
from ppl.graph.ops.special import gammaln, log_rising
from ppl.native import Library

_KERNELS = Library("ppl.graph.ops.incomplete_kernels")
# The relative step of the differences that give second derivatives in the shape parameters.
_STEP = 1e-5


def _kernel_op(name: str, *rules: Callable[..., Any]) -> Elementwise:
    def compute(*arguments: np.ndarray) -> np.ndarray:
        rows = np.ascontiguousarray(np.stack(np.broadcast_arrays(*arguments), axis=-1))
        out = np.empty(rows.shape[:-1])
        apply_to_rows = _KERNELS.function("apply_to_rows")
        apply_to_rows(_KERNELS.address(name), len(arguments), rows, out.size, out)
        return out

    return Elementwise(name, compute, *rules, routine=lambda: _KERNELS.address(name))


def _derivative_op(name: str, *inputs: str) -> Elementwise:
    """A derivative in a shape parameter. Only Hessians differentiate it, by differences."""

    def difference(position: int) -> Callable[..., Any]:
        def derivative(result: Any, *values: Any) -> Any:
            before, x, after = values[:position], values[position], values[position + 1 :]
            step = _STEP if inputs[position] == "z" else _STEP * x
            return (op(*before, x + step, *after) - op(*before, x - step, *after)) / (2 * step)

        return slope(derivative)

    op = _kernel_op(name, *map(difference, range(len(inputs))))
    return op


def _log_gamma_density(a: Any, x: Any) -> Any:
    return mul_left_zero_wins(subtract(a, 1.0), log(x)) - x - gammaln(a)


def _log_odds_density(a: Any, b: Any, z: Any) -> Any:
    """The log-density of the log-odds of a Beta."""
    fewer = minimum(b, a)  # at a tie each picks its first argument, and they must differ
    return log_rising(maximum(a, b), fewer) - gammaln(fewer) - a * softplus(-z) - b * softplus(z)


_gammainc_da = _derivative_op("log_gammainc_da", "a", "x")
_gammaincc_da = _derivative_op("log_gammaincc_da", "a", "x")
_betainc_da = _derivative_op("log_betainc_da", "a", "b", "z")
_betainc_db = _derivative_op("log_betainc_db", "a", "b", "z")

log_gammainc = _kernel_op(
    "log_gammainc",
    slope(lambda result, a, x: _gammainc_da(a, x)),
    slope(lambda result, a, x: exp(_log_gamma_density(a, x) - result)),
)
log_gammaincc = _kernel_op(
    "log_gammaincc",
    slope(lambda result, a, x: _gammaincc_da(a, x)),
    slope(lambda result, a, x: -exp(_log_gamma_density(a, x) - result)),
)
log_betainc = _kernel_op(
    "log_betainc",
    slope(lambda result, a, b, z: _betainc_da(a, b, z)),
    slope(lambda result, a, b, z: _betainc_db(a, b, z)),
    slope(lambda result, a, b, z: exp(_log_odds_density(a, b, z) - result)),
)
