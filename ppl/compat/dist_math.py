"""`pymc3.distributions.dist_math`: what users wrote their own densities with."""

from __future__ import annotations

import functools
from typing import Any

import numpy as np

from ppl import math
from ppl.distributions import Normal
from ppl.graph import Expr, as_expr

__all__ = [
    "betaln",
    "binomln",
    "bound",
    "factln",
    "get_tau_sigma",
    "logpow",
    "normal_lccdf",
    "normal_lcdf",
    "std_cdf",
]

betaln = math.betaln
std_cdf = math.invprobit


def bound(logp: Any, *conditions: Any, broadcast_conditions: bool = True) -> Expr:
    """`logp` where all conditions hold, else -inf. Unless broadcast, they must hold everywhere."""
    if not broadcast_conditions:
        conditions = tuple(math.all(condition) for condition in conditions)
    return math.switch(functools.reduce(math.and_, conditions, as_expr(True)), logp, -np.inf)


def logpow(x: Any, m: Any) -> Expr:
    """log(x ** m), which is 0 where both are 0."""
    return math.xlogy(m, x)


def factln(n: Any) -> Expr:
    """log(n!)."""
    return math.gammaln(as_expr(n) + 1)


def binomln(n: Any, k: Any) -> Expr:
    """The logarithm of n choose k."""
    return factln(n) - factln(k) - factln(as_expr(n) - k)


def normal_lcdf(mu: Any, sigma: Any, x: Any) -> Expr:
    """log P(X <= x) for a normal X."""
    return Normal.dist(mu, sigma).logcdf(x)


def normal_lccdf(mu: Any, sigma: Any, x: Any) -> Expr:
    """log P(X > x) for a normal X."""
    return Normal.dist(mu, sigma).logsf(x)


def get_tau_sigma(tau: Any = None, sigma: Any = None) -> tuple[Any, Any]:
    """The precision and the scale, from either."""
    if tau is not None and sigma is not None:
        raise ValueError("Give only one of tau and sigma.")
    if tau is not None:
        return tau, tau**-0.5
    return (1.0, 1.0) if sigma is None else (sigma**-2.0, sigma)
