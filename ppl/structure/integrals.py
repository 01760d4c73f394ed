"""The integrals over a Gamma, Beta or Dirichlet layer, and its draws given the data."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from ppl.graph import Expr, Placeholder, Shape, ops, single_value
from ppl.graph.ops.variates import log_gamma_variate
from ppl.structure.linear_form import spread
from ppl.structure.statistics import Domain

# Beyond these logarithms, a draw would round onto 0, infinity or 1.
_MOST_LOG, _MOST_LOG_ODDS = 600.0, 34.0


class Slopes(NamedTuple):
    """Of the log-density in one statistic."""

    prior: Expr
    added: Expr


class Integral(NamedTuple):
    logp: Expr  # the log of the prior's mean of exp(added slopes · statistics)
    log_normaliser: Expr  # the log of the integral of exp(prior slopes · statistics)
    draw: Expr  # on the transformed scale
    noise: Placeholder


def integral(
    name: str, domain: Domain, shape: Shape, slopes: Sequence[Slopes], power: float
) -> Integral:
    """`slopes` are in the order of `Statistics.of_family(power)`."""
    noise = Placeholder(f"{name} noise", (2, *shape) if domain == "unit" else shape)
    if domain == "positive":
        return _gamma(slopes, power, noise)
    return _beta(slopes, noise) if domain == "unit" else _dirichlet(slopes, noise)


def _plus_one(x: Expr) -> Expr:
    """x + 1, such that a tiny shape parameter comes back whole from `alpha - 1`."""
    if x.op is ops.subtract and single_value(x.inputs[1]) == 1:
        return x.inputs[0].astype(float)
    if x.op is ops.negative and x.inputs[0].op is ops.add:
        shape, one = x.inputs[0].inputs
        if single_value(one) == 1:
            return -shape.astype(float)
    return x + 1.0


def _clipped(x: Expr, most: float) -> Expr:
    return ops.minimum(ops.maximum(x, -_MOST_LOG), most)


def _gamma(slopes: Sequence[Slopes], power: float, noise: Placeholder) -> Integral:
    (own, count), (rate, exposure) = slopes
    alpha, rate, exposure = _plus_one(own), -rate, -exposure
    if power != 1:
        alpha, count = alpha / power, count / power
    log_rate = ops.log(rate + exposure)
    logp = ops.log_rising(alpha, count) - alpha * ops.log1p(exposure / rate) - count * log_rate
    normaliser = ops.gammaln(alpha) - alpha * ops.log(rate) - np.log(abs(power))
    draw = _clipped((log_gamma_variate(alpha + count, noise) - log_rate) / power, _MOST_LOG)
    return Integral(spread(logp, noise.shape), spread(normaliser, noise.shape), draw, noise)


def _beta(slopes: Sequence[Slopes], noise: Placeholder) -> Integral:
    (a, successes), (b, failures) = ((_plus_one(own), added) for own, added in slopes)
    logp = ops.log_rising(a, successes) + ops.log_rising(b, failures)
    logp -= ops.log_rising(a + b, successes + failures)
    normaliser = ops.gammaln(a) + ops.gammaln(b) - ops.gammaln(a + b)
    odds = log_gamma_variate(a + successes, noise[0]) - log_gamma_variate(b + failures, noise[1])
    draw = _clipped(odds, _MOST_LOG_ODDS)
    return Integral(spread(logp, draw.shape), spread(normaliser, draw.shape), draw, noise)


def _dirichlet(slopes: Sequence[Slopes], noise: Placeholder) -> Integral:
    ((own, counts),), shape = slopes, noise.shape
    a, counts = spread(_plus_one(own), (*own.shape[:-1], shape[-1])), spread(counts, shape)
    total = a.sum(axis=-1)
    logp = ops.log_rising(a, counts).sum(axis=-1) - ops.log_rising(total, counts.sum(axis=-1))
    normaliser = spread(ops.gammaln(a).sum(axis=-1) - ops.gammaln(total), shape[:-1])

    logs, last = log_gamma_variate(a + counts, noise), (len(shape) - 1,)
    largest = ops.max_(logs, axes=last)[..., None]
    second = ops.max_(ops.where(logs < largest, logs, -np.inf), axes=last)[..., None]
    logs = _clipped(logs - second, _MOST_LOG_ODDS)
    later = ops.cumsum(ops.exp(logs)[..., :0:-1])[..., ::-1]
    draw = logs[..., :-1] - ops.log(later) + np.log(np.arange(shape[-1] - 1, 0, -1))
    return Integral(logp, normaliser, draw, noise)
