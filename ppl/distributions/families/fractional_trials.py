"""The binomial with a number of trials that need not be whole.

Its terms, with the gamma function for the factorials, are those of how many of some ordered points
lie below `p`: point k is `Beta(k, n - k + 1)`, for k up to `ceil(n)`. So they fall short of 1 by
the chance that all the points do. Draws and tails are those of the terms over their sum.
"""

from __future__ import annotations

import numpy as np
from numpy.random import Generator
from scipy import special

from ppl.distributions.drawing import Array
from ppl.graph import Expr, Shape, constant_value, ops
from ppl.graph.ops.incomplete import log_betainc


def may_be_fractional(n: Expr) -> bool:
    """Whether `n` is not known to be whole. Data may become fractions by `set_data`."""
    value = constant_value(n)
    return n.dtype.kind == "f" and (value is None or bool(np.any(value % 1)))


def log_sum_of_terms(n: Expr, log_odds: Expr) -> Expr:
    """The logarithm of the sum of the terms from 0 to `floor(n)`."""
    whole = ops.floor(n)
    return ops.where(n > whole, log_betainc(_fraction(n), whole + 1, -log_odds), 0.0)


def log_shortfall(n: Expr, log_odds: Expr) -> Expr:
    """The logarithm of 1 less that sum."""
    whole = ops.floor(n)
    return ops.where(n > whole, log_betainc(whole + 1, _fraction(n), log_odds), -np.inf)


def _fraction(n: Expr) -> Expr:
    return ops.where(n > ops.floor(n), n - ops.floor(n), 1.0)


def sum_of_terms(n: Array, p: Array) -> Array:
    whole, fraction = np.divmod(n, 1)
    return np.where(fraction > 0, special.betainc(fraction, whole + 1, 1 - p), 1.0)


def draw_binomial(rng: Generator, shape: Shape, n: Array, p: Array) -> Array:
    whole, fraction = np.divmod(n, 1)
    if fraction.any():
        # Given the last point, which must lie above p, the others are uniform below it.
        share = rng.random(shape) * sum_of_terms(n, p)
        last = 1 - np.where(fraction > 0, special.betaincinv(fraction, whole + 1, share), 0.0)
        p = np.where(p < last, p / last, 1.0)
    return rng.binomial(whole.astype(np.int64), p, shape)
