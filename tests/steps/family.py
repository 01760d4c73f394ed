"""Targets with exact answers for the steps that sweep over elements."""

import itertools

import numpy as np
from scipy import special, stats

import ppl as pm
from tests.steps.harness import same


def tabulated(values, logps):
    """The distribution of a quantity, from its value and log-weight in every configuration."""
    distinct, which = np.unique(values, return_inverse=True)
    return stats.rv_discrete(values=(distinct, np.bincount(which, special.softmax(logps))))()


def every_configuration(values, n):
    return np.array(list(itertools.product(range(values), repeat=n)))


def spins():
    """An Ising ring in a field: neighbours interact, so updating all at once would be wrong."""
    field = np.linspace(-0.6, 0.8, 13)

    def energy(z, m):
        s = 2 * z - 1
        return 0.5 * (s * m.concatenate([s[..., 1:], s[..., :1]], -1)).sum(-1) + s @ field

    pm.Potential("energy", energy(pm.Bernoulli("z", 0.5, shape=13), pm.math))
    z = every_configuration(2, 13)
    quantities = [lambda z: z.sum(-1), lambda z: (z[..., 1:] != z[..., :-1]).sum(-1)]
    return [("z", f, tabulated(f(z), energy(z, np))) for f in quantities]


def selection():
    """Indicators that one likelihood ties together, beside a scalar one."""
    X = np.random.default_rng(0).normal(size=(3, 4))
    z, extra = pm.Bernoulli("z", 0.3, shape=4), pm.Bernoulli("extra", 0.6)
    pm.Normal("y", pm.math.dot(X, z) + extra, 1.0, observed=X[:, 0])
    c = every_configuration(2, 5)
    logps = stats.bernoulli.logpmf(c, [0.3] * 4 + [0.6]).sum(1)
    logps += stats.norm.logpdf(X[:, 0], c[:, :4] @ X.T + c[:, 4:]).sum(1)
    return [
        ("z", lambda z: z.sum(-1), tabulated(c[:, :4].sum(1), logps)),
        ("extra", same, tabulated(c[:, 4], logps)),
    ]


def labels():
    """Independent labels, one of whose values is impossible, and a switch with an offset range."""
    y, p, mu = np.linspace(-2, 2, 20), np.array([0.2, 0.0, 0.5, 0.3]), np.array([-1.0, 0, 0, 1])
    z = pm.Categorical("z", p, shape=20)
    pm.Normal("y", pm.math.constant(mu)[z], 1.0, observed=y)
    pm.Poisson("count", pm.DiscreteUniform("k", 3, 9), observed=4)
    with np.errstate(divide="ignore"):
        logps = np.log(p) + stats.norm.logpdf(y[:, None], mu)
    k = np.arange(3, 10)
    return [
        *[("z", lambda z, i=i: z[..., i], tabulated(range(4), logps[i])) for i in (3, 12)],
        ("k", same, tabulated(k, stats.poisson.logpmf(4, k))),
    ]


def markov_labels():
    """Labels that form a Markov chain, whose marginals are powers of its matrix."""
    P = np.array([[0.6, 0.3, 0.1], [0.1, 0.6, 0.3], [0.3, 0.2, 0.5]])
    z = pm.Categorical("z", np.ones(3), shape=30)
    pm.Potential("moves", pm.Categorical.dist(pm.math.constant(P)[z[:-1]]).logp(z[1:]))
    pairs = np.linalg.matrix_power(P, 14).mean(axis=0)[:, None] * P
    exact = tabulated(range(9), np.log(pairs.ravel()))
    return [("z", lambda z: 3 * z[..., 14] + z[..., 15], exact)]


def group_rates():
    """A long transformed vector whose elements are independent given the data."""
    group = np.arange(40) % 20
    rate = pm.Gamma("rate", 2, 1, shape=20)
    pm.Poisson("y", rate[group], observed=group)
    return [
        ("rate", lambda r, i=i: r[..., i], stats.gamma(2 + 2 * i, scale=1 / 3)) for i in (0, 19)
    ]


def autoregression():
    """A long continuous vector whose neighbours interact."""
    x = pm.Flat("x", shape=16)
    pm.Potential("density", -0.5 * (0.75 * x[0] ** 2 + ((x[1:] - 0.5 * x[:-1]) ** 2).sum()))
    return [
        ("x", lambda x: x[..., 7], stats.norm(0, 0.75**-0.5)),
        ("x", lambda x: x[..., 8] - 0.5 * x[..., 7], stats.norm()),
    ]


def imputed_counts():
    mu = np.linspace(1.0, 200.0, 60)
    pm.Poisson("y", mu, observed=np.where(np.arange(60) % 2, np.round(mu), np.nan))
    return [("y_missing", lambda y, i=i: y[..., i], stats.poisson(mu[2 * i])) for i in (0, 29)]
