"""The distributions that are built from others."""

from types import SimpleNamespace

import mpmath as mp
import numpy as np
from scipy import special, stats

import ppl as pm
from ppl.distributions.constraints import (
    Integers,
    Interval,
    positive,
    positive_vector,
    real,
    real_vector,
    simplex,
)
from tests.distributions.harness import Row

NEVER = -np.inf


def mixed(w, laws):
    def method(name):
        return lambda x: special.logsumexp(
            [np.log(weight) + getattr(law, name)(x) for weight, law in zip(w, laws, strict=True)],
            axis=0,
        )

    methods = {name: method(name) for name in ("logpdf", "logpmf", "logcdf", "logsf")}
    return SimpleNamespace(**methods, cdf=lambda x: np.exp(methods["logcdf"](x)))


def normal_mixture(w, mu, sigma):
    return mixed(w, list(map(stats.norm, mu, sigma)))


def normal_mixture_row(count):
    return Row(
        pm.NormalMixture,
        normal_mixture,
        label=f"of-{count}",
        domains={"w": simplex, "mu": real_vector, "sigma": positive_vector},
        shapes=dict.fromkeys(["w", "mu", "sigma"], (count,)),
        pdf=lambda x, w, mu, sigma: mp.fdot(
            w, [mp.npdf(x, *p) for p in zip(mu, sigma, strict=True)]
        ),
        huge=[
            (
                500,
                {"w": np.full(count, 1 / count), "mu": np.arange(count), "sigma": np.ones(count)},
            ),
            (9, {"w": np.eye(count)[0], "mu": np.arange(count), "sigma": np.ones(count)}),
        ],
    )


def truncated(law, lower=-np.inf, upper=np.inf, step=0):
    mass = law.sf(lower - step) - law.sf(upper)

    def density(x):
        return (law.logpmf if step else law.logpdf)(x) - np.log(mass)

    def cdf(x):
        return np.clip((law.sf(lower - step) - law.sf(x)) / mass, 0, 1)

    return SimpleNamespace(
        logpdf=density,
        logpmf=density,
        cdf=cdf,
        logcdf=lambda x: np.log(cdf(x)),
        logsf=lambda x: np.log((law.sf(x) - law.sf(upper)) / mass),
    )


def truncated_normal_cdf(x, mu, sigma, lower, upper):
    # From the nearer tail, where the masses do not cancel.
    side = -1 if lower > mu else 1
    low, here, high = (mp.ncdf(side * (v - mu) / sigma) for v in (lower, x, upper))
    return (here - low) / (high - low)


def censored(law, lower, upper, step=0):
    def density(x):
        inside = (law.logpmf if step else law.logpdf)(x)
        return np.select([x == lower, x == upper], [law.logcdf(x), law.logsf(x - step)], inside)

    def cdf(x):
        return np.select([x < lower, x >= upper], [0, 1], law.cdf(x))

    return SimpleNamespace(
        logpdf=density,
        logpmf=density,
        cdf=cdf,
        logcdf=lambda x: np.log(cdf(x)),
        logsf=lambda x: np.where(x >= upper, NEVER, law.logsf(x)),
    )


def censored_statistics(draws, mu, sigma):
    law, inside = stats.norm(mu, sigma), (draws > -1) & (draws < 1.5)
    return [
        (draws[inside], truncated(law, -1, 1.5)),
        ((draws == -1).astype(int), stats.bernoulli(law.cdf(-1))),
        ((draws == 1.5).astype(int), stats.bernoulli(law.sf(1.5))),
    ]


def logistic_logp(x, mu):
    return -pm.math.softplus(x - mu) - pm.math.softplus(mu - x)


def logistic_random(mu, rng, size):
    return rng.logistic(mu, size=size)


def logistic_density(mu):
    return pm.DensityDist.dist(mu, logp=logistic_logp, random=logistic_random)


ROWS = [
    *map(normal_mixture_row, [2, 3, 9]),
    Row(
        pm.Mixture,
        lambda w, mu, lam: mixed(w, [stats.norm(mu), stats.expon(scale=1 / lam), stats.cauchy()]),
        label="listed",
        build=lambda w, mu, lam: pm.Mixture.dist(
            w, [pm.Normal.dist(mu, 1), pm.Exponential.dist(lam), pm.Cauchy.dist(0, 1)]
        ),
        domains={"w": simplex, "mu": real, "lam": positive},
        shapes={"w": (3,)},
    ),
    Row(
        pm.Mixture,
        lambda w, mu: mixed(w, list(map(stats.poisson, mu))),
        label="batched-discrete",
        build=lambda w, mu: pm.Mixture.dist(w, pm.Poisson.dist(mu)),
        domains={"w": simplex, "mu": positive_vector},
        shapes={"w": (3,), "mu": (3,)},
    ),
    Row(
        pm.Mixture,
        lambda w, mu: mixed(w, list(map(stats.multivariate_normal, mu))),
        label="batched-multivariate",
        build=lambda w, mu: pm.Mixture.dist(w, pm.MvNormal.dist(mu, np.eye(3))),
        domains={"w": simplex, "mu": real_vector},
        shapes={"w": (2,), "mu": (2, 3)},
        tails=False,
    ),
    Row(
        pm.Mixture,
        lambda w, a: mixed(w, [stats.dirichlet(a), stats.dirichlet([4, 4, 4])]),
        label="listed-multivariate",
        build=lambda w, a: pm.Mixture.dist(w, [pm.Dirichlet.dist(a), pm.Dirichlet.dist([4] * 3)]),
        domains={"w": simplex, "a": Interval(1.0)},
        shapes={"w": (2,), "a": (3,)},
        tails=False,
    ),
    Row(
        pm.Truncated,
        lambda mu, sigma, lower, upper: stats.truncnorm(
            (lower - mu) / sigma, (upper - mu) / sigma, mu, sigma
        ),
        label="normal",
        build=lambda mu, sigma, lower, upper: pm.Truncated.dist(
            pm.Normal.dist(mu, sigma), lower, upper
        ),
        domains={"mu": real, "sigma": positive, "lower": real, "upper": positive},
        arrange=lambda lower, upper, **others: {"upper": lower + upper},
        cdf=truncated_normal_cdf,
        far=[
            (40.1, {"mu": 0, "sigma": 1, "lower": 40, "upper": 41}),
            (-40.1, {"mu": 0, "sigma": 1, "lower": -41, "upper": -40}),
        ],
    ),
    Row(
        pm.Truncated,
        lambda alpha, lower: truncated(stats.gamma(alpha), lower),
        label="from-below",
        build=lambda alpha, lower: pm.Truncated.dist(pm.Gamma.dist(alpha, 1), lower),
        domains={"alpha": positive, "lower": positive},
    ),
    Row(
        pm.Truncated,
        lambda mu, lower: truncated(stats.poisson(mu), lower, lower + 4, step=1),
        label="discrete",
        build=lambda mu, lower: pm.Truncated.dist(pm.Poisson.dist(mu), lower, lower + 4),
        domains={"mu": positive, "lower": Integers(1)},
    ),
    Row(
        pm.Bound,
        lambda mu, lower: stats.norm(mu),
        build=lambda mu, lower: pm.Bound(pm.Normal, lower=lower).dist(mu=mu, sd=1),
        domains={"mu": real, "lower": real},
        tails=False,
        statistics=lambda draws, mu, lower: [(draws, stats.truncnorm(lower - mu, np.inf, mu))],
        edges=[
            (0, {"mu": 0, "lower": 0}, stats.norm.logpdf(0)),
            (-1, {"mu": 0, "lower": 0}, NEVER),
        ],
    ),
    Row(
        pm.Censored,
        lambda mu, sigma: censored(stats.norm(mu, sigma), -1, 1.5),
        label="normal",
        build=lambda mu, sigma: pm.Censored.dist(pm.Normal.dist(mu, sigma), -1, 1.5),
        domains={"mu": real, "sigma": Interval(0.5)},
        statistics=censored_statistics,
        edges=[
            (-1, {"mu": 49, "sigma": 1}, special.log_ndtr(-50)),
            (1.5, {"mu": -48.5, "sigma": 1}, special.log_ndtr(-50)),
        ],
    ),
    Row(
        pm.Censored,
        lambda mu: censored(stats.poisson(mu), 1, 4, step=1),
        label="discrete",
        build=lambda mu: pm.Censored.dist(pm.Poisson.dist(mu), 1, 4),
        domains={"mu": positive},
    ),
    Row(
        pm.DensityDist,
        lambda mu: stats.logistic(mu),
        build=logistic_density,
        domains={"mu": real},
        tails=False,
    ),
]
