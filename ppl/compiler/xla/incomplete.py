"""The logarithms of the incomplete gamma and beta functions, for whole arrays at once.

JAX's own underflow in the tails and lack derivatives in the shapes. These are the expansions and
the complex step of `ppl.graph.ops.incomplete_kernels`, with masks in the place of branches.
"""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any

import jax.numpy as jnp
from jax import lax
from jax.scipy import special

from ppl.graph.ops.special import DIGAMMA_SERIES, LGAMMA_SERIES

_STEP, _TOLERANCE, _MOST_TERMS = 1e-60, 1e-15, 20_000_000
_HALF_LOG_TWO_PI = 0.5 * math.log(2 * math.pi)
_LARGE = 15


def series(coefficients: list[float], x: Any) -> Any:
    """A polynomial in 1/x², with the lowest power first."""
    total, small = 0.0, 1 / (x * x)
    for coefficient in reversed(coefficients):
        total = total * small + coefficient
    return total


def _divide(p: Any, q: Any) -> Any:
    """p / q, where both imaginary parts are tiny."""
    value = jnp.real(p) / q.real
    return lax.complex(value, (jnp.imag(p) - value * q.imag) / q.real)


def _sum_terms(first: Any, is_wanted: Any, advance: Callable[..., Any]) -> Any:
    """`advance(n, term, ratio)` gives the next of both. Each element stops when it is done."""

    def add_one(state: Any) -> Any:
        n, total, term, ratio, is_open = state
        term, ratio = advance(n, term, ratio)
        total = jnp.where(is_open, total + term, total)
        floor = abs(total.real) * _STEP * _TOLERANCE
        moves = abs(term.real) > _TOLERANCE * abs(total.real)
        moves |= abs(term.imag) > _TOLERANCE * abs(total.imag) + floor
        return n + 1, total, term, ratio, is_open & moves

    start = jnp.float64(1), first, first, first, is_wanted
    _, total, *_, is_open = lax.while_loop(
        lambda state: state[-1].any() & (state[0] < _MOST_TERMS), add_one, start
    )
    return jnp.where(is_open, jnp.nan, total)


def _stirling_error(a: Any) -> Any:
    small = special.gammaln(a) - (a - 0.5) * jnp.log(a) + a - _HALF_LOG_TWO_PI
    return jnp.where(a < _LARGE, small, series(LGAMMA_SERIES, a) / a)


def _log_less_digamma(a: Any) -> Any:
    large = 0.5 / a + series(DIGAMMA_SERIES, a) / a / a
    return jnp.where(a < _LARGE, jnp.log(a) - special.digamma(a), large)


def _tail(value: Any, slope: Any, is_other: Any, is_slope: bool) -> Any:
    """log(p) or its derivative; where `is_other`, those of log(1 - p)."""
    log_p = jnp.minimum(value, 0.0)
    log_q = jnp.where(log_p > -0.7, jnp.log(-jnp.expm1(log_p)), jnp.log1p(-jnp.exp(log_p)))
    if is_slope:
        return jnp.where(is_other, -slope * jnp.exp(log_p - log_q), slope)
    return jnp.where(is_other, log_q, value)


def _gamma_tail(a: Any, x: Any, upper: bool, is_slope: bool) -> Any:
    a, x = jnp.broadcast_arrays(a, x)
    is_valid, is_end = (a > 0) & (a < jnp.inf) & (x >= 0), (x == 0) | (x == jnp.inf)
    shape, summed_upper = a + 1j * _STEP * is_slope, x >= a + 1

    def advance(n: Any, term: Any, ratio: Any) -> Any:
        pull = n * (shape - n) * ratio
        ratio = _divide(1.0, x - shape + (2 * n + 1) + pull)
        return jnp.where(summed_upper, -term * pull * ratio, _divide(term * x, shape + n)), ratio

    first = _divide(1.0, jnp.where(summed_upper, x - shape + 1, shape))
    rest = _sum_terms(first, is_valid & ~is_end, advance)
    log_ratio = jnp.where(abs(x - a) < 0.5 * a, jnp.log1p((x - a) / a), jnp.log(x) - jnp.log(a))
    front = a * log_ratio - (x - a) + 0.5 * jnp.log(a) - _HALF_LOG_TWO_PI - _stirling_error(a)
    slope = log_ratio + _log_less_digamma(a) + rest.imag / rest.real / _STEP
    inside = _tail(front + jnp.log(rest.real), slope, summed_upper != upper, is_slope)
    at_end = 0.0 if is_slope else jnp.where((x == 0) == upper, 0.0, -jnp.inf)
    return jnp.where(is_valid, jnp.where(is_end, at_end, inside), jnp.nan)


def _beta_fraction(a: Any, b: Any, x: Any, y: Any, is_wanted: Any) -> Any:
    gap = a * y - b * x + 1

    def advance(n: Any, term: Any, ratio: Any) -> Any:
        width = a + (2 * n - 1)
        shared = _divide(n * x * (b - n), width)
        pull = _divide(a + (n - 1), width) * (a + b + (n - 1)) * x * shared * ratio
        ratio = _divide(1.0, n + shared + _divide(a + n, width + 2) * (gap + n * (1 + y)) + pull)
        return -term * pull * ratio, ratio

    return _sum_terms(_divide(a + 1, a * gap), is_wanted, advance)


def _beta_tail(a: Any, b: Any, z: Any, slope_in: str | None) -> Any:
    a, b, z = jnp.broadcast_arrays(a, b, z)
    is_valid = (a > 0) & (a < jnp.inf) & (b > 0) & (b < jnp.inf) & ~jnp.isnan(z)
    is_end, at_end = jnp.isinf(z), 0.0 if slope_in else jnp.where(z > 0, 0.0, -jnp.inf)
    log_x, log_y = -jnp.logaddexp(0.0, -z), -jnp.logaddexp(0.0, z)
    swapped = (a + 1) * jnp.exp(log_y) < (b + 1) * jnp.exp(log_x)

    def in_order(p: Any, q: Any) -> tuple[Any, Any]:
        return jnp.where(swapped, q, p), jnp.where(swapped, p, q)

    (a, b), (log_x, log_y) = in_order(a, b), in_order(log_x, log_y)
    step_a, step_b = in_order(_STEP * (slope_in == "a"), _STEP * (slope_in == "b"))
    x, y = jnp.exp(log_x), jnp.exp(log_y)
    gap, total = a * y - b * x, a + b
    ratio_x = jnp.where(abs(gap) < 0.5 * a, jnp.log1p(-gap / a), log_x + jnp.log1p(b / a))
    ratio_y = jnp.where(abs(gap) < 0.5 * b, jnp.log1p(gap / b), log_y + jnp.log1p(a / b))
    front = a * ratio_x + b * ratio_y + 0.5 * jnp.log(a / total * b) - _HALF_LOG_TWO_PI
    front += _stirling_error(total) - _stirling_error(a) - _stirling_error(b)

    rest = _beta_fraction(a + 1j * step_a, b + 1j * step_b, x, y, is_valid & ~is_end)
    own = jnp.where(step_a > 0, ratio_x + _log_less_digamma(a), ratio_y + _log_less_digamma(b))
    slope = own - _log_less_digamma(total) + rest.imag / rest.real / _STEP
    inside = _tail(front + jnp.log(rest.real), slope, swapped, bool(slope_in))
    return jnp.where(is_valid, jnp.where(is_end, at_end, inside), jnp.nan)


INCOMPLETE: dict[str, Callable[..., Any]] = {
    "log_gammainc": lambda a, x: _gamma_tail(a, x, upper=False, is_slope=False),
    "log_gammaincc": lambda a, x: _gamma_tail(a, x, upper=True, is_slope=False),
    "log_gammainc_da": lambda a, x: _gamma_tail(a, x, upper=False, is_slope=True),
    "log_gammaincc_da": lambda a, x: _gamma_tail(a, x, upper=True, is_slope=True),
    "log_betainc": lambda a, b, z: _beta_tail(a, b, z, None),
    "log_betainc_da": lambda a, b, z: _beta_tail(a, b, z, "a"),
    "log_betainc_db": lambda a, b, z: _beta_tail(a, b, z, "b"),
}
