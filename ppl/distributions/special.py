"""Numerically stable building blocks of log-densities."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from ppl import math as pmath
from ppl.graph import (
    Alias,
    Expr,
    Shared,
    as_expr,
    constant_value,
    ops,
    rebuild,
)
from ppl.graph.rewrite import single_value
from ppl.math import logdiffexp, xlogy
from ppl.math.casts import holds_data

LOG_TWO = math.log(2)
LOG_PI = math.log(math.pi)
HALF_LOG_TWO_PI = 0.5 * math.log(2 * math.pi)
# From here on, k log(k) and log(k!) cancel by enough to lose the eighth decimal.
HUGE = 1e7


def unaliased(x: Expr) -> Expr:
    """The expression behind any Deterministic names."""
    while isinstance(x, Alias):
        (x,) = x.inputs
    return x


def as_number(value: Any) -> Expr:
    """An expression that arithmetic treats as a number, even if it holds truth values."""
    x = as_expr(value)
    if x.dtype.kind != "b":
        return x
    # A cast would cut the fractions that `set_data` may bring.
    return x + 0 if holds_data(x) else ops.to_int(x)


def log1mexp(a: Expr) -> Expr:
    """log(1 - exp(a)), for a <= 0."""
    return pmath.log1mexp(-a)


def log_choose(n: Expr, k: Expr) -> Expr:
    """The logarithm of the binomial coefficient."""
    fewer = ops.minimum(k, n - k)
    return ops.log_rising(n - fewer + 1, fewer) - ops.gammaln(fewer + 1)


def log_probability(p: Expr, complement: Expr) -> Expr:
    """log(p), given 1 - p as well, so that it is accurate near 0 too."""
    return ops.where(p < 0.5, ops.log(p), ops.log1p(-complement))


def log_cloglog(t: Expr) -> Expr:
    """log(1 - exp(-exp(t))), which tends to t."""
    return ops.where(t < -40, t, log1mexp(-ops.exp(t)))


def known_log_odds(p: Expr) -> Expr | None:
    """eta, if `p` was written as the logistic function of eta."""
    p = unaliased(p)
    if p.op is ops.sigmoid:
        return p.inputs[0]
    if p.op.selects and (eta := known_log_odds(p.inputs[0])) is not None:
        return rebuild(p, [eta, *p.inputs[1:]])
    if p.op is ops.divide and p.inputs[1].op is ops.add:
        top, bottom = p.inputs
        for one, growth in (bottom.inputs, bottom.inputs[::-1]):
            if single_value(one) == 1 and growth.op is ops.exp and growth.shape == p.shape:
                if top is growth:
                    return growth.inputs[0]
                if single_value(top) == 1:
                    return -growth.inputs[0]
    return None


def known_log_complement(p: Expr) -> Expr | None:
    """a, if `p` was written as 1 - exp(a), as hazards and the complementary log-log link are."""
    p = unaliased(p)
    if p.op is not ops.subtract or single_value(p.inputs[0]) != 1:
        return None
    rest = unaliased(p.inputs[1])
    return rest.inputs[0] if rest.op is ops.exp and rest.shape == p.shape else None


def log_odds(p: Expr) -> Expr:
    """log(p / (1 - p))."""
    eta = known_log_odds(p)
    return ops.log(p) - ops.log1p(-p) if eta is None else eta


def is_huge(x: Expr) -> bool:
    """Whether `x` holds, or observes, numbers so large that a density needs its costlier form."""
    data = getattr(x, "observations", x)
    value = data.value if isinstance(data, Shared) else constant_value(data)
    return value is not None and bool(np.any(value > HUGE))


def log_poisson(k: Expr, mean: Expr) -> Expr:
    """log(mean**k exp(-mean) / k!), for real k above -1."""
    return xlogy(k, mean) - mean - ops.gammaln(k + 1)


def log_poisson_of_huge(k: Expr, mean: Expr) -> Expr:
    """`log_poisson`, by the saddle-point form where `k` is huge."""
    gap = mean - k
    saddle = k * ops.log1p(gap / k) - gap - 0.5 * ops.log(k) - HALF_LOG_TWO_PI - (1 / 12) / k
    return ops.where((k > HUGE) & (mean > 0.5 * k), saddle, log_poisson(k, mean))


def log_normal_mass(lower: Expr, upper: Expr) -> Expr:
    """The log probability that a standard normal lies between two points, in either tail."""
    mirrored = lower > 0
    near, far = ops.where(mirrored, -lower, upper), ops.where(mirrored, -upper, lower)
    return logdiffexp(ops.log_ndtr(near), ops.log_ndtr(far))
