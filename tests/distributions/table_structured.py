"""Hurdles, maps, sums to zero, grids, and distributions that users build."""

from types import SimpleNamespace

import mpmath as mp
import numpy as np
from scipy import linalg, sparse, special, stats

import ppl as pm
from ppl.distributions.constraints import (
    Integers,
    Interval,
    ordered_vector,
    positive,
    real,
    real_vector,
)
from ppl.distributions.matrix_constraints import positive_definite
from tests.distributions.harness import Row

NEVER = -np.inf
# A triangle with a tail, an island, and a pair.
W = np.zeros((7, 7))
W[[0, 0, 1, 2, 5], [1, 2, 2, 3, 6]] = 1
W += W.T
WEIGHTED = W * np.add.outer(np.arange(7), np.arange(7)) / 4


def hurdle(psi, law):
    def sf(x):
        return np.where(x < 0, 1.0, psi * law.sf(x) / law.sf(0))

    def logp(x):
        own = law.logpmf(x) if hasattr(law.dist, "pmf") else law.logpdf(x)
        return np.where(x == 0, np.log1p(-psi), np.log(psi) + own - law.logsf(0))

    tails = {"logsf": lambda x: np.log(sf(x)), "logcdf": lambda x: np.log1p(-sf(x))}
    return SimpleNamespace(logpmf=logp, logpdf=logp, cdf=lambda x: 1 - sf(x), **tails)


def amounts(cls, law, **others):
    def statistics(draws, psi, **params):
        return [(1 * (draws > 0), stats.bernoulli(psi)), (draws[draws > 0], law(**params))]

    return Row(cls, lambda psi, **p: hurdle(psi, law(**p)), statistics=statistics, **others)


def gaussian(cls, law, **others):
    def statistics(draws, **params):
        exact = law(**params)
        z = linalg.solve_triangular(np.linalg.cholesky(exact.cov), (draws - exact.mean).T, lower=1)
        return [(z, stats.norm()), ((z**2).sum(axis=0), stats.chi2(len(z)))]

    return Row(cls, law, tails=False, statistics=statistics, **others)


def car(mu, alpha, tau, W=WEIGHTED):
    degrees = np.where(W.any(axis=1), W.sum(axis=1), 1)
    return stats.multivariate_normal(mu, np.linalg.inv(tau * (np.diag(degrees) - alpha * W)))


def icar(sigma, zero_sum_stdev):
    means = linalg.block_diag(np.ones((4, 4)), 0, np.ones((2, 2))) * zero_sum_stdev**2
    steps = np.linalg.pinv(np.diag(W.sum(axis=1)) - W) + np.diag(~W.any(axis=1))
    return stats.multivariate_normal(np.zeros(7), sigma**2 * steps + means)


def zero_sum(sigma, shape):
    cov = sigma**2 * np.kron(*[np.eye(n) - 1 / n if n else [[1]] for n in (0, *shape)[-2:]])
    law = stats.multivariate_normal(np.zeros(len(cov)), cov, allow_singular=True)
    return SimpleNamespace(logpdf=lambda x: law.logpdf(np.ravel(x)))


def sticks(alpha):
    def logpdf(x):
        left = x[::-1].cumsum()[:0:-1]
        return (stats.beta.logpdf(x[:-1] / left, 1, alpha) - np.log(left)).sum()

    return SimpleNamespace(logpdf=logpdf)


def skewed_pdf(x, a, b, mu, sigma):
    t = (x - mu) / sigma
    r, constant = t / mp.sqrt(a + b + t**2), 2 ** (a + b - 1) * mp.beta(a, b) * mp.sqrt(a + b)
    return (1 + r) ** (a + 0.5) * (1 - r) ** (b + 0.5) / constant / sigma


def skewed_cdf(x, a, b, mu, sigma):
    t = (x - mu) / sigma
    return mp.betainc(a, b, 0, (1 + t / mp.sqrt(a + b + t**2)) / 2, regularized=True)


def walk(first, step):
    return SimpleNamespace(logpdf=lambda x: first.logpdf(x[0]) + step.logpdf(np.diff(x)).sum())


def mirrored(law):
    tails = {"logcdf": lambda x: law.logsf(-x), "logsf": lambda x: law.logcdf(-x)}
    return SimpleNamespace(logpdf=lambda x: law.logpdf(-x), cdf=lambda x: law.sf(-x), **tails)


def laplace_logp(value, mu, b):
    return -pm.math.abs(value - mu) / b - pm.math.log(2 * b)


def np_laplace(mu, b, rng, size):
    return rng.laplace(mu, b, size)


def derived(label, function, reference, **domains):
    def build(**params):
        return pm.CustomDist.dist(*params.values(), dist=function)

    return Row(pm.CustomDist, reference, label=label, build=build, domains=domains)


ROWS = [
    Row(
        pm.HurdlePoisson,
        lambda psi, mu: hurdle(psi, stats.poisson(mu)),
        edges=[
            ([0, 1], {"psi": 0.25, "mu": 1e-30}, np.log([0.75, 0.25])),
            ([0, 1], {"psi": 0, "mu": 2}, [0, NEVER]),
        ],
    ),
    Row(
        pm.HurdleNegativeBinomial,
        lambda psi, mu, alpha: hurdle(psi, stats.nbinom(alpha, alpha / (alpha + mu))),
        edges=[(1, {"psi": 0.25, "mu": 1e-30, "alpha": 2}, np.log(0.25))],
    ),
    amounts(
        pm.HurdleGamma,
        lambda alpha, beta: stats.gamma(alpha, scale=1 / beta),
        edges=[([0, -1], {"psi": 0.25, "alpha": 0.5, "beta": 1}, [np.log(0.75), NEVER])],
    ),
    amounts(pm.HurdleLogNormal, lambda mu, sigma: stats.lognorm(sigma, scale=np.exp(mu))),
    Row(
        pm.SkewStudentT,
        lambda a, b, mu, sigma: stats.jf_skew_t(a, b, mu, sigma),
        domains={"a": Interval(0.8), "b": Interval(0.8), "mu": real, "sigma": positive},
        pdf=skewed_pdf,
        cdf=skewed_cdf,
        far=[(x, {"a": 2, "b": 5, "mu": 1, "sigma": 2}) for x in (-1e12, 1, 1e8)],
    ),
    gaussian(
        pm.CAR,
        car,
        build=lambda **params: pm.CAR.dist(W=sparse.coo_matrix(WEIGHTED), **params),
        shapes={"mu": (7,)},
    ),
    gaussian(pm.ICAR, icar, build=lambda **params: pm.ICAR.dist(W, **params)),
    *[
        gaussian(
            pm.KroneckerNormal,
            lambda mu, a, b, sigma=0: stats.multivariate_normal(
                mu, np.kron(a, b) + sigma**2 * np.eye(6)
            ),
            label="noisy" * len(noise),
            build=lambda mu, a, b, **noise: pm.KroneckerNormal.dist(mu, [a, b], **noise),
            domains={"mu": real_vector, "a": positive_definite, "b": positive_definite, **noise},
            shapes={"mu": (6,), "a": (2, 2), "b": (3, 3)},
        )
        for noise in ({}, {"sigma": positive})
    ],
    *[
        Row(
            pm.ZeroSumNormal,
            lambda sigma, shape=shape: zero_sum(sigma, shape),
            label=f"{len(shape)}-axes",
            build=lambda sigma, shape=shape: pm.ZeroSumNormal.dist(sigma, len(shape), shape=shape),
            tails=False,
            statistics=lambda draws, sigma, shape=shape: [
                (
                    (draws.reshape(len(draws), -1) ** 2).sum(axis=1) / sigma**2,
                    stats.chi2(np.prod(np.subtract(shape, 1))),
                )
            ],
            edges=[(np.ones(shape), {"sigma": 1}, NEVER)],
        )
        for shape in [(4,), (3, 4)]
    ],
    Row(
        pm.StickBreakingWeights,
        sticks,
        build=lambda alpha: pm.StickBreakingWeights.dist(alpha, 3),
        domains={"alpha": Interval(0.7)},
        tails=False,
        statistics=lambda draws, alpha: [(draws[:, 1] / (1 - draws[:, 0]), stats.beta(1, alpha))],
        edges=[([0.5, 0.5, 0.5, 0.5], {"alpha": 2}, NEVER)],
    ),
    Row(
        pm.OrderedMultinomial,
        lambda eta, cutpoints, n: stats.multinomial(
            n, np.diff(special.expit(cutpoints - eta), prepend=0, append=1)
        ),
        domains={"eta": real, "cutpoints": ordered_vector, "n": Integers(3)},
        shapes={"cutpoints": (3,)},
        tails=False,
        statistics=lambda draws, eta, cutpoints, n: [
            (draws[:, 0], stats.binom(n, special.expit(cutpoints[0] - eta)))
        ],
        edges=[([1, 1, 1], {"eta": 0, "cutpoints": [0, 1], "n": 4}, NEVER)],
    ),
    Row(
        pm.RandomWalk,
        lambda mu, b: walk(stats.norm(mu), stats.laplace(0.3, b)),
        build=lambda mu, b: pm.RandomWalk.dist(
            pm.Normal.dist(mu), pm.Laplace.dist(0.3, b), steps=4
        ),
        domains={"mu": real, "b": positive},
        tails=False,
        statistics=lambda draws, mu, b: [(np.diff(draws), stats.laplace(0.3, b))],
    ),
    Row(
        pm.CustomDist,
        lambda mu, b: stats.laplace(mu, b),
        label="functions",
        build=lambda mu, b: pm.CustomDist.dist(mu, b, logp=laplace_logp, random=np_laplace),
        domains={"mu": real, "b": positive},
        tails=False,
    ),
    derived(
        "exp",
        lambda mu, sigma, size: pm.math.exp(mu + sigma * pm.Normal.dist(size=size)),
        lambda mu, sigma: stats.lognorm(sigma, scale=np.exp(mu)),
        mu=real,
        sigma=positive,
    ),
    derived(
        "falling",
        lambda top, a, size: top - pm.Gamma.dist(a, 1, size=size) / 2,
        lambda top, a: mirrored(stats.gamma(a, -top, 0.5)),
        top=real,
        a=Interval(1.0),
    ),
    derived(
        "inverse",
        lambda a, size: 3 / pm.Gamma.dist(a, 1, size=size),
        lambda a: stats.invgamma(a, scale=3),
        a=Interval(1.0),
    ),
    derived(
        "shifted-count",
        lambda mu, size: pm.Poisson.dist(mu, size=size) + 2,
        lambda mu: stats.poisson(mu, loc=2),
        mu=positive,
    ),
]
