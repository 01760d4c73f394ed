"""Each elementwise operation in JAX, by name. Numbers are doubles, as in native code."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any

import jax.numpy as jnp
from jax.scipy import special

from ppl.compiler.xla.incomplete import INCOMPLETE, series
from ppl.graph.ops.special import ASYMPTOTIC_FROM, DIGAMMA_SERIES, LGAMMA_SERIES

_ROOT_HALF = math.sqrt(0.5)
# erfcx(x) = P(1/x²) / x, to rounding from here upwards, where erfc is about to underflow.
_ERFCX_FROM = 25.0
_ERFCX_SERIES = [math.prod(0.5 - j for j in range(1, k + 1)) / math.sqrt(math.pi) for k in range(8)]


def _sigmoid(x: Any) -> Any:
    e = jnp.exp(-abs(x))
    return jnp.where(x < 0, e, 1.0) / (1 + e)


def _erfcx(x: Any) -> Any:
    near = jnp.exp(x * x) * special.erfc(x)
    return jnp.where(x < _ERFCX_FROM, near, series(_ERFCX_SERIES, x) / x)


def _log_ndtr(x: Any) -> Any:
    """JAX's own loses digits in both tails."""
    left = jnp.log(0.5 * _erfcx(-_ROOT_HALF * x)) - 0.5 * x * x
    return jnp.where(x < -1, left, jnp.log1p(-0.5 * special.erfc(_ROOT_HALF * x)))


def _log_rising(a: Any, n: Any) -> Any:
    b = a + n
    correction = series(LGAMMA_SERIES, b) / b - series(LGAMMA_SERIES, a) / a
    large = (b - 0.5) * jnp.log1p(n / a) + n * (jnp.log(a) - 1) + correction
    small = special.gammaln(b) - special.gammaln(a)
    return jnp.where(jnp.minimum(a, b) >= ASYMPTOTIC_FROM, large, small)


def _digamma(x: Any) -> Any:
    return jnp.where(x == 0, -1 / x, special.digamma(x))


def _digamma_gap(a: Any, n: Any) -> Any:
    b = a + n
    correction = series(DIGAMMA_SERIES, a) / a / a - series(DIGAMMA_SERIES, b) / b / b
    large = jnp.log1p(n / a) + 0.5 * n / a / b + correction
    return jnp.where(jnp.minimum(a, b) >= ASYMPTOTIC_FROM, large, _digamma(b) - _digamma(a))


_IN_NUMPY = """
    add subtract negative multiply divide square sqrt power abs sign floor ceil rint trunc
    floor_divide remainder equal not_equal less less_equal greater greater_equal isnan isfinite
    logical_and logical_or logical_xor logical_not where maximum minimum exp expm1 log log1p
    sin cos tan arcsin arccos arctan arctan2 sinh cosh tanh arcsinh arccosh arctanh
"""
_IN_SCIPY = "gammaln erf erfc erfinv ndtri i0e i1e"

FORMULAS: dict[str, Callable[..., Any]] = {
    **{name: getattr(jnp, name) for name in _IN_NUMPY.split()},
    **{name: getattr(special, name) for name in _IN_SCIPY.split()},
    **dict.fromkeys(["stop_gradient", "to_float", "to_bool"], lambda x: x),
    **INCOMPLETE,
    "scale": lambda a, b: jnp.where(a == 0, 0.0, a * b),
    "chain": lambda g, slope: jnp.where((g == 0) | (slope == 0), 0.0, g * slope),
    "bitwise_and": lambda a, b: a.astype(jnp.int64) & b.astype(jnp.int64),
    "guard": lambda ok, value: jnp.where(ok, value, -jnp.inf),
    "fill": lambda like, value: jnp.broadcast_arrays(like, value)[1],
    "to_int": jnp.trunc,
    "sigmoid": _sigmoid,
    "softplus": lambda x: jnp.maximum(x, 0.0) + jnp.log1p(jnp.exp(-abs(x))),
    "digamma": _digamma,
    "hurwitz_zeta": special.zeta,
    "log_rising": _log_rising,
    "digamma_gap": _digamma_gap,
    "erfcx": _erfcx,
    "erfcinv": lambda x: -_ROOT_HALF * special.ndtri(0.5 * x),
    "ndtr": lambda x: 0.5 * special.erfc(-_ROOT_HALF * x),
    "log_ndtr": _log_ndtr,
}
