"""The univariate discrete distributions."""

from types import SimpleNamespace

import mpmath as mp
import numpy as np
from scipy import special, stats

import ppl as pm
from ppl.distributions.constraints import (
    Integers,
    nonnegative_whole,
    real,
    real_vector,
    unit_interval,
)
from tests.distributions.harness import Row
from tests.distributions.table_continuous import NEVER, at


def from_survival(sf):
    """The law with P(X > x) = sf(x)."""
    return SimpleNamespace(
        logpmf=lambda x: np.log(sf(x - 1) - sf(x)),
        cdf=lambda x: 1 - sf(x),
        logcdf=lambda x: np.log1p(-sf(x)),
        logsf=lambda x: np.log(sf(x)),
    )


def inflated(psi, law):
    result = from_survival(lambda x: np.where(x < 0, 1, psi * law.sf(x)))
    result.logpmf = lambda x: np.log(psi * law.pmf(x) + (1 - psi) * (x == 0))
    return result


def ordinal(noise, cutpoints):
    edges = np.concatenate([[-np.inf], cutpoints, [np.inf]])
    result = from_survival(lambda x: noise.sf(edges[x + 1]))
    masses = np.where(
        edges[:-1] > noise.mean(), -np.diff(noise.sf(edges)), np.diff(noise.cdf(edges))
    )
    result.logpmf = lambda x: np.log(masses[x])
    return result


def ordinal_cdf(noise_cdf):
    return lambda x, eta, cutpoints: noise_cdf([-mp.inf, *cutpoints, mp.inf][int(x) + 1] - eta)


def categorical(p):
    return stats.rv_discrete(values=(np.arange(len(p)), p / p.sum()))


def negative_binomial(mu, alpha):
    return stats.nbinom(alpha, alpha / (alpha + mu))


def summed(pmf):
    return lambda x, **params: mp.fsum(pmf(mp.mpf(k), **params) for k in range(int(x) + 1))


def binomial_pmf(x, n, p=None, logit_p=None):
    p = mp.sigmoid(logit_p) if p is None else p
    return mp.binomial(n, x) * p**x * (1 - p) ** (n - x)


def beta_binomial_pmf(x, alpha, beta, n):
    return mp.binomial(n, x) * mp.rf(alpha, x) * mp.rf(beta, n - x) / mp.rf(alpha + beta, n)


def hypergeometric_pmf(x, N, k, n):
    return mp.binomial(k, x) * mp.binomial(N - k, n - x) / mp.binomial(N, n)


def poisson_pmf(x, mu):
    return mu**x * mp.exp(-mu) / mp.factorial(x)


def negative_binomial_pmf(x, mu, alpha):
    return (
        mp.rf(alpha, x)
        / mp.factorial(x)
        * (mu / (mu + alpha)) ** x
        * (alpha / (mu + alpha)) ** alpha
    )


def inflated_pmf(pmf):
    return lambda x, psi, **params: psi * pmf(x, *params.values()) + (1 - psi) * (x == 0)


def by_pmf(pmf):
    return {"pdf": pmf, "cdf": summed(pmf)}


def more_trials(n, **_):
    return {"n": 3 * n + 1}


ROWS = [
    Row(
        pm.Bernoulli,
        stats.bernoulli,
        domains={"p": unit_interval},
        edges=[(0, {"p": 0}, 0), (1, {"p": 0}, NEVER), (1, {"p": 1}, 0), (0, {"p": 1}, NEVER)],
    ),
    Row(
        pm.Bernoulli,
        lambda logit_p: stats.bernoulli(special.expit(logit_p)),
        label="logit",
        domains={"logit_p": real},
        cdf=lambda x, logit_p: mp.sigmoid(-logit_p) if x == 0 else 0,
        far=at(0, logit_p=800) + at(0, logit_p=-800),
        edges=[(1, {"logit_p": np.inf}, 0), (1, {"logit_p": -800}, -800)],
    ),
    Row(
        pm.Binomial,
        stats.binom,
        domains={"n": nonnegative_whole, "p": unit_interval},
        arrange=more_trials,
        **by_pmf(binomial_pmf),
        far=at(0, 30, n=40, p=1e-13) + at(3, n=40, p=1 - 1e-12),
        huge=at(3 * 10**11 + 10**6, n=10**12, p=0.3) + at(0, 4, n=10**15, p=3e-15),
        edges=[
            ([0, 1, 7], {"n": 7, "p": 0}, [0, NEVER, NEVER]),
            ([0, 6, 7], {"n": 7, "p": 1}, [NEVER, NEVER, 0]),
            ([0, 1], {"n": 0, "p": 0.3}, [0, NEVER]),
        ],
    ),
    Row(
        pm.Binomial,
        lambda n, logit_p: stats.binom(n, special.expit(logit_p)),
        label="logit",
        domains={"n": nonnegative_whole, "logit_p": real},
        arrange=more_trials,
        **by_pmf(binomial_pmf),
        far=at(0, 4, n=5, logit_p=800) + at(0, 4, n=5, logit_p=-200),
    ),
    Row(
        pm.BetaBinomial,
        lambda alpha, beta, n=12: stats.betabinom(n, alpha, beta),
        build=lambda alpha, beta, n=12: pm.BetaBinomial.dist(alpha, beta, n),
        domains={name: pm.BetaBinomial.domains[name] for name in ("alpha", "beta")},
        **by_pmf(beta_binomial_pmf),
        far=at(0, 6, alpha=3e13, beta=7e13, n=20) + at(18, alpha=0.5, beta=1e20, n=20),
        edges=[(0, {"alpha": 1, "beta": 2, "n": 0}, 0)],
    ),
    Row(
        pm.HyperGeometric,
        lambda N, k, n=6: stats.hypergeom(N, k, n),
        build=lambda N, k, n=6: pm.HyperGeometric.dist(N, k, n),
        domains={"N": nonnegative_whole, "k": nonnegative_whole},
        arrange=lambda N, k: {"N": 2 * N + 2 * k + 7, "k": 2 * k + 1},
        **by_pmf(hypergeometric_pmf),
        far=at(0, 28, N=10**15, k=300, n=30) + at(4, N=10**15, k=3 * 10**14, n=10),
        edges=[([1, 2], {"N": 5, "k": 2, "n": 5}, [NEVER, 0])],
    ),
    Row(
        pm.Poisson,
        stats.poisson,
        **by_pmf(poisson_pmf),
        far=at(0, 5, mu=2000) + at(30, mu=1e-12),
        huge=at(10**12 + 10**6, 3, mu=1e12),
        edges=[([0, 1], {"mu": 0}, [0, NEVER])],
    ),
    Row(
        pm.NegativeBinomial,
        negative_binomial,
        **by_pmf(negative_binomial_pmf),
        far=at(0, 3, 11, mu=4.2, alpha=1e15) + at(30, mu=1e-12, alpha=2) + at(2, mu=1e9, alpha=90),
        edges=[([0, 1], {"mu": 0, "alpha": 2}, [0, NEVER])],
    ),
    Row(
        pm.Geometric,
        stats.geom,
        cdf=lambda x, p: 1 - (1 - p) ** x,
        far=at(1, 10**6, p=1e-100) + at(1200, p=0.5),
        edges=[([0, 1, 2], {"p": 1}, [NEVER, 0, NEVER])],
    ),
    Row(
        pm.DiscreteWeibull,
        lambda q, beta: from_survival(lambda x: q ** ((x + 1.0) ** beta)),
        arrange=lambda q, beta: {"beta": 0.7 + beta / 4},
        cdf=lambda x, q, beta: 1 - q ** ((x + 1) ** beta),
        far=at(0, 35, q=0.5, beta=2) + at(10**13, q=0.999, beta=0.3),
    ),
    Row(
        pm.DiscreteUniform,
        lambda lower, upper: stats.randint(lower, upper + 1),
        arrange=lambda lower, upper: {"upper": lower + 3 + 2 * abs(upper)},
        edges=[([0, 3], {"lower": 0, "upper": 3}, -np.log(4)), (2, {"lower": 2, "upper": 2}, 0)],
    ),
    Row(pm.Constant, lambda c: stats.randint(c, c + 1), domains={"c": Integers()}),
    Row(
        pm.Categorical,
        categorical,
        domains={"p": pm.Categorical.domains["p"]},
        shapes={"p": (4,)},
        tails=False,
        edges=[([0, 1, 2], {"p": [0, 1, 3]}, [NEVER, np.log(0.25), np.log(0.75)])],
    ),
    Row(
        pm.Categorical,
        lambda logit_p: categorical(np.exp(logit_p)),
        label="logit",
        domains={"logit_p": real_vector},
        shapes={"logit_p": (3,)},
        tails=False,
        edges=[([0, 1, 2], {"logit_p": [900, 0, NEVER]}, [0, -900, NEVER])],
    ),
    Row(
        pm.OrderedLogistic,
        lambda eta, cutpoints: ordinal(stats.logistic(eta), cutpoints),
        shapes={"cutpoints": (3,)},
        cdf=ordinal_cdf(mp.sigmoid),
        far=at(0, 1, 2, eta=900, cutpoints=[-1, 1]) + at(0, 1, 2, eta=-900, cutpoints=[-1, 1]),
    ),
    Row(
        pm.OrderedProbit,
        lambda eta, cutpoints, sigma: ordinal(stats.norm(eta, sigma), cutpoints),
        shapes={"cutpoints": (3,)},
        arrange=lambda sigma, **_: {"sigma": sigma + 0.3},
        cdf=ordinal_cdf(mp.ncdf),
        far=at(0, 1, 2, eta=42, cutpoints=[-1, 1]) + at(0, 1, 2, eta=-42, cutpoints=[-1, 1]),
    ),
    Row(
        pm.ZeroInflatedPoisson,
        lambda psi, theta: inflated(psi, stats.poisson(theta)),
        **by_pmf(inflated_pmf(poisson_pmf)),
        far=at(0, 5, psi=1, theta=2000) + at(0, 30, psi=0.5, theta=1e-12),
        edges=[([0, 1], {"psi": 0, "theta": 2}, [0, NEVER]), (0, {"psi": 0.3, "theta": 0}, 0)],
    ),
    Row(
        pm.ZeroInflatedBinomial,
        lambda psi, n, p: inflated(psi, stats.binom(n, p)),
        domains={"psi": unit_interval, "n": nonnegative_whole, "p": unit_interval},
        arrange=more_trials,
        **by_pmf(inflated_pmf(binomial_pmf)),
        far=at(0, 30, psi=0.5, n=40, p=1e-13),
        edges=[([0, 1, 3], {"psi": 0.5, "n": 3, "p": 1}, [-np.log(2), NEVER, -np.log(2)])],
    ),
    Row(
        pm.ZeroInflatedNegativeBinomial,
        lambda psi, mu, alpha: inflated(psi, negative_binomial(mu, alpha)),
        **by_pmf(inflated_pmf(negative_binomial_pmf)),
        far=at(0, 3, 60, psi=0.5, mu=4.2, alpha=1e15),
    ),
]
