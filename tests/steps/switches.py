"""Targets with a switch point that has mass at the ends of its range, for the harness.

All are linear and Gaussian given the switch and a scale, so the evidence of each day is known.
"""

import numpy as np
from scipy import special, stats

import ppl as pm

DAY = np.arange(40)
IS_EARLY = np.arange(len(DAY) + 1)[:, None] > DAY  # for each value of the switch
VAGUE = 300.0
TAUS = np.linspace(0.005, 4, 400)


def evidence(x, y, scales):
    """Of a regression with unit noise, up to a constant, for each row of prior `scales`."""
    precision = np.eye(x.shape[1]) + scales[..., None] * (x.T @ x) * scales[..., None, :]
    b = (scales * (y @ x))[..., None]
    fit = (b * np.linalg.solve(precision, b)).sum(axis=(-2, -1))
    return (fit - np.linalg.slogdet(precision)[1]) / 2


def at_the_ends(logps, element=..., is_continuous=False):
    first, last = special.softmax(logps)[[0, -1]]
    assert 0.02 < first + last < 0.95, (first, last)
    day = np.ceil if is_continuous else np.asarray
    return [
        ("s", lambda s: day(s)[:, :, element] == 0, stats.bernoulli(first)),
        ("s", lambda s: day(s)[:, :, element] == len(DAY), stats.bernoulli(last)),
    ]


def switch_point(is_continuous, **shape):
    if is_continuous:
        return pm.Uniform("s", -1, len(DAY), **shape)
    return pm.DiscreteUniform("s", 0, len(DAY), **shape)


def noise(*shape):
    """With no level or step of its own, so that the test sets how plain the change is."""
    x = np.random.default_rng(1).normal(size=(*shape, 2, len(DAY) // 2))
    return (x - x.mean(axis=-1, keepdims=True)).reshape(*shape, len(DAY))


def two_levels(y):
    return np.array([evidence(1.0 * np.c_[x, ~x], y, np.full(2, VAGUE)) for x in IS_EARLY])


def one_series(is_continuous=False):
    y = noise() + 1.25 * (DAY >= 20)
    early, late = pm.Normal("early", 0, VAGUE), pm.Normal("late", 0, VAGUE)
    pm.Normal("y", pm.math.switch(switch_point(is_continuous) > DAY, early, late), 1, observed=y)
    return at_the_ends(two_levels(y), is_continuous=is_continuous)


def several_series(is_continuous=False):
    y = noise(4) + np.c_[[1.2, 1.3, 1.4, 3]] * (DAY >= 20) + np.c_[[0, 5, -9, 2]]
    early, late = (pm.Normal(name, 0, VAGUE, shape=(4, 1)) for name in ("early", "late"))
    is_early = switch_point(is_continuous, shape=4)[:, None] > DAY
    pm.Normal("y", pm.math.switch(is_early, early, late), 1, observed=y)
    return [x for i in range(3) for x in at_the_ends(two_levels(y[i]), i, is_continuous)]


def group_effects(is_continuous=False, is_centred=True):
    """At the first day the step can be traded against the mean of all the groups."""
    y = noise(6) + 0.58 * (DAY >= 20) + np.c_[[-1, 0.5, 0, 1.5, -0.5, 0.8]]
    mean, step, tau = pm.Normal("mean", 0, VAGUE), pm.Normal("step", 0, VAGUE), pm.HalfNormal("tau")
    if is_centred:
        level = pm.Normal("level", mean, tau, shape=6)
    else:
        level = mean + tau * pm.Normal("raw", 0, 1, shape=6)
    pm.Normal("y", level[:, None] + step * (switch_point(is_continuous) <= DAY), 1, observed=y)
    scales = np.c_[np.full((len(TAUS), 2), VAGUE), np.tile(TAUS[:, None], 6)]
    groups = np.eye(6).repeat(len(DAY), axis=0)
    designs = (np.c_[np.ones(y.size), np.tile(~x, 6), groups] for x in IS_EARLY)
    logps = [special.logsumexp(evidence(x, y.ravel(), scales) - TAUS**2 / 2) for x in designs]
    return at_the_ends(logps, is_continuous=is_continuous)


def non_centred_group_effects(is_continuous=False):
    return group_effects(is_continuous, is_centred=False)
