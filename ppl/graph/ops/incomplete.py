"""Logarithms of the regularised incomplete gamma and beta functions, right far into each tail.

`log_gammainc(a, x)` and `log_gammaincc(a, x)` are the lower and upper tails of a unit Gamma.
`log_betainc(a, b, z)` is the lower tail of a Beta at `sigmoid(z)`: log-odds tell points near 1
apart, and make the upper tail `log_betainc(b, a, -z)`.
"""

from __future__ import annotations

from typing import Any

from ppl.graph.ops.elementwise import (
    exp,
    log,
    maximum,
    minimum,
    mul_left_zero_wins,
    slope,
    softplus,
    subtract,
)
from ppl.graph.ops.kernel_op import derivative_op, kernel_op
from ppl.graph.ops.special import gammaln, log_rising
from ppl.native import Library

_KERNELS = Library("ppl.graph.ops.incomplete_kernels")


def _log_gamma_density(a: Any, x: Any) -> Any:
    return mul_left_zero_wins(subtract(a, 1.0), log(x)) - x - gammaln(a)


def _log_odds_density(a: Any, b: Any, z: Any) -> Any:
    """The log-density of the log-odds of a Beta."""
    fewer = minimum(b, a)  # at a tie each picks its first argument, and they must differ
    return log_rising(maximum(a, b), fewer) - gammaln(fewer) - a * softplus(-z) - b * softplus(z)


_gammainc_da = derivative_op(_KERNELS, "log_gammainc_da", [True, True])
_gammaincc_da = derivative_op(_KERNELS, "log_gammaincc_da", [True, True])
_betainc_da = derivative_op(_KERNELS, "log_betainc_da", [True, True, False])
_betainc_db = derivative_op(_KERNELS, "log_betainc_db", [True, True, False])

log_gammainc = kernel_op(
    _KERNELS,
    "log_gammainc",
    slope(lambda result, a, x: _gammainc_da(a, x)),
    slope(lambda result, a, x: exp(_log_gamma_density(a, x) - result)),
)
log_gammaincc = kernel_op(
    _KERNELS,
    "log_gammaincc",
    slope(lambda result, a, x: _gammaincc_da(a, x)),
    slope(lambda result, a, x: -exp(_log_gamma_density(a, x) - result)),
)
log_betainc = kernel_op(
    _KERNELS,
    "log_betainc",
    slope(lambda result, a, b, z: _betainc_da(a, b, z)),
    slope(lambda result, a, b, z: _betainc_db(a, b, z)),
    slope(lambda result, a, b, z: exp(_log_odds_density(a, b, z) - result)),
)
