"""Special functions as elementwise operations."""

from __future__ import annotations

import math
from typing import Any

import numpy as np
from scipy import special

from ppl.graph.ops.elementwise import Elementwise, exp, inverse, less, slope, square, where
from ppl.graph.traits import nonnegative, positive

_TWO_OVER_ROOT_PI = 2 / math.sqrt(math.pi)
_ROOT_TWO_PI = math.sqrt(2 * math.pi)

# lgamma(x) = (x - 1/2) log x - x + log(2π)/2 + P(1/x²)/x, and
# digamma(x) = log x - 1/(2x) - Q(1/x²)/x², both to rounding from ASYMPTOTIC_FROM upwards.
ASYMPTOTIC_FROM = 8
_BERNOULLI = [1 / 6, -1 / 30, 1 / 42, -1 / 30, 5 / 66, -691 / 2730, 7 / 6, -3617 / 510]
LGAMMA_SERIES = [b / (2 * k * (2 * k - 1)) for k, b in enumerate(_BERNOULLI, 1)]
DIGAMMA_SERIES = [b / (2 * k) for k, b in enumerate(_BERNOULLI, 1)]

gammaln = Elementwise("gammaln", special.gammaln, slope(lambda z, x: digamma(x)))
digamma: Elementwise = Elementwise(
    "digamma", special.digamma, slope(lambda z, x: hurwitz_zeta(2.0, x))
)
hurwitz_zeta: Elementwise = Elementwise(
    "hurwitz_zeta",
    lambda s, x: special.zeta(s, x),
    None,
    slope(lambda z, s, x: -s * hurwitz_zeta(s + 1.0, x)),
)


def _series(coefficients: list[float], x: np.ndarray) -> np.ndarray:
    return np.polyval(coefficients[::-1], 1 / np.square(x))


def _log_rising(a: np.ndarray, n: np.ndarray) -> np.ndarray:
    b = a + n
    with np.errstate(all="ignore"):
        correction = _series(LGAMMA_SERIES, b) / b - _series(LGAMMA_SERIES, a) / a
        large = (b - 0.5) * np.log1p(n / a) + n * (np.log(a) - 1) + correction
        small = special.gammaln(b) - special.gammaln(a)
    return np.where(np.minimum(a, b) >= ASYMPTOTIC_FROM, large, small)


def _digamma_gap(a: np.ndarray, n: np.ndarray) -> np.ndarray:
    b = a + n
    with np.errstate(all="ignore"):
        correction = _series(DIGAMMA_SERIES, a) / a / a - _series(DIGAMMA_SERIES, b) / b / b
        large = np.log1p(n / a) + 0.5 * n / a / b + correction
        small = special.digamma(b) - special.digamma(a)
    return np.where(np.minimum(a, b) >= ASYMPTOTIC_FROM, large, small)


# lgamma(a + n) - lgamma(a) and digamma(a + n) - digamma(a), for positive `a` and `a + n`,
# without cancellation where `a` is huge.
log_rising = Elementwise(
    "log_rising",
    _log_rising,
    slope(lambda z, a, n: digamma_gap(a, n)),
    slope(lambda z, a, n: digamma(a + n)),
)
digamma_gap: Elementwise = Elementwise(
    "digamma_gap",
    _digamma_gap,
    slope(lambda z, a, n: hurwitz_zeta(2.0, a + n) - hurwitz_zeta(2.0, a)),
    slope(lambda z, a, n: hurwitz_zeta(2.0, a + n)),
)

erf = Elementwise("erf", special.erf, slope(lambda z, x: _TWO_OVER_ROOT_PI * exp(-square(x))))
erfc = Elementwise("erfc", special.erfc, slope(lambda z, x: -_TWO_OVER_ROOT_PI * exp(-square(x))))
erfcx = Elementwise("erfcx", special.erfcx, slope(lambda z, x: 2.0 * x * z - _TWO_OVER_ROOT_PI))
erfinv = Elementwise(
    "erfinv", special.erfinv, slope(lambda z, x: exp(square(z)) / _TWO_OVER_ROOT_PI)
)
erfcinv = Elementwise(
    "erfcinv", special.erfcinv, slope(lambda z, x: -exp(square(z)) / _TWO_OVER_ROOT_PI)
)
ndtr = Elementwise(
    "ndtr", special.ndtr, slope(lambda z, x: exp(-0.5 * square(x)) / _ROOT_TWO_PI), sign=nonnegative
)
ndtri = Elementwise("ndtri", special.ndtri, slope(lambda z, x: _ROOT_TWO_PI * exp(0.5 * square(z))))


def _normal_hazard(z: Any, x: Any) -> Any:
    """pdf(x) / cdf(x), through erfcx, which neither underflows nor cancels in the left tail."""
    return (2 / _ROOT_TWO_PI) * inverse(erfcx(x * -math.sqrt(0.5)))


log_ndtr = Elementwise("log_ndtr", special.log_ndtr, slope(_normal_hazard))


def side(x: Any) -> Any:
    """The sign, but 1 at 0. Kinks that cancel there must all be taken from the same side."""
    return where(less(x, 0.0), -1.0, 1.0)


def _i1e_slope(z: Any, x: Any) -> Any:
    size = side(x) * x
    series = 0.5 - size * (1.0 - size * (15 / 16 - size * (7 / 12)))
    return where(less(size, 1e-4), series, i0e(x) - z * (side(x) + inverse(x)))


# Modified Bessel functions, times exp(-|x|).
i0e = Elementwise("i0e", special.i0e, slope(lambda z, x: i1e(x) - side(x) * z), sign=positive)
i1e: Elementwise = Elementwise("i1e", special.i1e, slope(_i1e_slope))
