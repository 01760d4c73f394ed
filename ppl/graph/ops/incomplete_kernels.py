"""Kernels for the logarithms of the regularised incomplete gamma and beta functions.

Each sums the tail in which its expansion converges quickly, in logarithms, and gets the other
as the complement. Derivatives in the shape parameters ride along by the complex step: a
parameter gets a tiny imaginary part, and the result's imaginary part is the derivative.
"""

from __future__ import annotations

import math

from ppl.native.kernel import Doubles, call_double, export, kernel

STEP = 1e-60
TOLERANCE = 1e-15
# Near the mean, about ten times the square root of the shape is needed. Past this: NaN.
MAX_TERMS = 20_000_000
HALF_LOG_TWO_PI = 0.5 * math.log(2 * math.pi)


@kernel
def divide(p: complex, q: complex) -> complex:
    """p / q, where both imaginary parts are tiny."""
    value = p.real / q.real
    return complex(value, (p.imag - value * q.imag) / q.real)


@kernel
def is_negligible(change: complex, total: complex) -> bool:
    """Whether a sum is done, as it also is once it is NaN."""
    floor = abs(total.real) * STEP * TOLERANCE
    moves_value = abs(change.real) > TOLERANCE * abs(total.real)
    return not (moves_value or abs(change.imag) > TOLERANCE * abs(total.imag) + floor)


@kernel
def stirling_error(a: float) -> float:
    """lgamma(a) less Stirling's approximation."""
    if a < 15:
        return math.lgamma(a) - (a - 0.5) * math.log(a) + a - HALF_LOG_TWO_PI
    r = 1 / (a * a)
    return (1 / 12 - r * (1 / 360 - r * (1 / 1260 - r * (1 / 1680 - r / 1188)))) / a


@kernel
def digamma_gap(a: float) -> float:
    """log(a) - digamma(a)."""
    shifted, total = a, 0.0
    while shifted < 15:
        total += 1 / shifted
        shifted += 1
    r = 1 / (shifted * shifted)
    series = r * (1 / 12 - r * (1 / 120 - r * (1 / 252 - r * (1 / 240 - r / 132))))
    return total + math.log(a / shifted) + 0.5 / shifted + series


@kernel
def softplus(z: float) -> float:
    return max(z, 0.0) + math.log1p(math.exp(-abs(z)))


@kernel
def complement(log_p: float, slope: float) -> tuple[float, float]:
    """log(1 - p) and its derivative, from log(p) and its derivative."""
    log_p = min(log_p, 0.0)
    log_q = math.log(-math.expm1(log_p)) if log_p > -0.7 else math.log1p(-math.exp(log_p))
    return log_q, -slope * math.exp(log_p - log_q)


@kernel
def gamma_series(a: complex, x: float) -> complex:
    """P(a, x) over x**a exp(-x) / gamma(a), for x below a + 1."""
    term = divide(1 + 0j, a)
    total = term
    for n in range(1, MAX_TERMS):
        term = divide(term * x, a + n)
        total += term
        if is_negligible(term, total):
            return total
    return complex(math.nan, math.nan)


@kernel
def gamma_fraction(a: complex, x: float) -> complex:
    """Q(a, x) over the same factor: Legendre's continued fraction by Steed's method."""
    ratio = divide(1 + 0j, x - a + 1)
    term = ratio
    total = term
    for n in range(1, MAX_TERMS):
        pull = n * (a - n) * ratio
        ratio = divide(1 + 0j, x - a + (2 * n + 1) + pull)
        term *= -pull * ratio
        total += term
        if is_negligible(term, total):
            return total
    return complex(math.nan, math.nan)


@kernel
def gamma_tail(a: float, x: float, upper: bool, step: float) -> tuple[float, float]:
    """The logarithm of one tail and, with `step=STEP`, its derivative in a."""
    if not (0 < a < math.inf and x >= 0):
        return math.nan, math.nan
    if x == 0 or x == math.inf:
        return (0.0 if upper == (x == 0) else -math.inf), 0.0
    log_ratio = math.log1p((x - a) / a) if abs(x - a) < 0.5 * a else math.log(x) - math.log(a)
    front = a * log_ratio - (x - a) + 0.5 * math.log(a) - HALF_LOG_TWO_PI - stirling_error(a)
    summed_upper = x >= a + 1
    shape = complex(a, step)
    rest = gamma_fraction(shape, x) if summed_upper else gamma_series(shape, x)
    value = front + math.log(rest.real)
    slope = log_ratio + digamma_gap(a) + rest.imag / rest.real / step if step else 0.0
    return (value, slope) if upper == summed_upper else complement(value, slope)


@kernel
def beta_fraction(a: complex, b: complex, x: float, y: float) -> complex:
    """I_x(a, b) over x**a y**b / B(a, b), where y = 1 - x and x is below the mean.

    This is DiDonato and Morris's continued fraction, in which nothing cancels for huge a.
    """
    gap = a * y - b * x + 1
    ratio = divide(a + 1, a * gap)
    term = ratio
    total = term
    for n in range(1, MAX_TERMS):
        width = a + (2 * n - 1)
        shared = divide(n * x * (b - n), width)
        pull = divide(a + (n - 1), width) * (a + b + (n - 1)) * x * shared * ratio
        partial = n + shared + divide(a + n, width + 2) * (gap + n * (1 + y))
        ratio = divide(1 + 0j, partial + pull)
        term *= -pull * ratio
        total += term
        if is_negligible(term, total):
            return total
    return complex(math.nan, math.nan)


@kernel
def beta_tail(a: float, b: float, z: float, step_a: float, step_b: float) -> tuple[float, float]:
    """log I_x(a, b) at x = sigmoid(z), and its derivative in the parameter that has a step."""
    if not (0 < a < math.inf and 0 < b < math.inf) or z != z:
        return math.nan, math.nan
    if abs(z) == math.inf:
        return (0.0 if z > 0 else -math.inf), 0.0
    log_x, log_y = -softplus(-z), -softplus(z)
    x, y = math.exp(log_x), math.exp(log_y)
    swapped = (a + 1) * y < (b + 1) * x
    if swapped:
        a, b, x, y, log_x, log_y, step_a, step_b = b, a, y, x, log_y, log_x, step_b, step_a

    # The logarithms of x and y, each over its mean.
    gap, total = a * y - b * x, a + b
    ratio_x = math.log1p(-gap / a) if abs(gap) < 0.5 * a else log_x + math.log1p(b / a)
    ratio_y = math.log1p(gap / b) if abs(gap) < 0.5 * b else log_y + math.log1p(a / b)
    front = a * ratio_x + b * ratio_y + 0.5 * math.log(a / total * b) - HALF_LOG_TWO_PI
    front += stirling_error(total) - stirling_error(a) - stirling_error(b)

    rest = beta_fraction(complex(a, step_a), complex(b, step_b), x, y)
    value, slope = front + math.log(rest.real), 0.0
    if step_a or step_b:
        own = ratio_x + digamma_gap(a) if step_a else ratio_y + digamma_gap(b)
        slope = own - digamma_gap(total) + rest.imag / rest.real / STEP
    return complement(value, slope) if swapped else (value, slope)


@export
def log_gammainc(a: float, x: float) -> float:
    return gamma_tail(a, x, False, 0.0)[0]


@export
def log_gammaincc(a: float, x: float) -> float:
    return gamma_tail(a, x, True, 0.0)[0]


@export
def log_gammainc_da(a: float, x: float) -> float:
    return gamma_tail(a, x, False, STEP)[1]


@export
def log_gammaincc_da(a: float, x: float) -> float:
    return gamma_tail(a, x, True, STEP)[1]


@export
def log_betainc(a: float, b: float, z: float) -> float:
    return beta_tail(a, b, z, 0.0, 0.0)[0]


@export
def log_betainc_da(a: float, b: float, z: float) -> float:
    return beta_tail(a, b, z, STEP, 0.0)[1]


@export
def log_betainc_db(a: float, b: float, z: float) -> float:
    return beta_tail(a, b, z, 0.0, STEP)[1]


@export
def apply_to_rows(routine: int, width: int, rows: Doubles, count: int, out: Doubles) -> None:
    """One of the above, on each row of a table of two or three arguments."""
    for i in range(count):
        row = rows + i * width
        if width == 2:
            out[i] = call_double(routine, (row[0], row[1]))
        else:
            out[i] = call_double(routine, (row[0], row[1], row[2]))
