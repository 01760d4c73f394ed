"""Time series. Each reference is one joint normal, a loop over time, or a sum over all paths."""

import itertools
from types import SimpleNamespace

import numpy as np
from scipy import linalg, special, stats

import ppl as pm
from ppl.distributions.constraints import Interval, Vector, positive, real, real_vector, simplex
from ppl.distributions.matrix_constraints import positive_definite
from tests.distributions.harness import Row

T = 6
TIMES = np.arange(T)
NEVER = -np.inf
FIRST = pm.Normal.dist(1.0, 2.0)
FRACTION = Interval(0.0, 1.0)


def walk(mu, cov):
    """The joint normal of all values of a walk that starts from FIRST."""
    k = len(cov)
    whole = np.kron(np.ones((T, T)), 4 * np.eye(k)) + np.kron(np.minimum.outer(TIMES, TIMES), cov)
    joint = stats.multivariate_normal((1 + TIMES[:, None] * mu).ravel(), whole)
    return SimpleNamespace(logpdf=lambda x: joint.logpdf(x.ravel()))


def student_walk(nu, mu, cov):
    step = stats.multivariate_t(mu, cov, nu)
    return SimpleNamespace(
        logpdf=lambda x: stats.norm(1, 2).logpdf(x[0]).sum() + step.logpdf(np.diff(x, axis=0)).sum()
    )


class Forecasts:
    """A series in which `law(past, **params)` gives the mean and scale of the next value."""

    def __init__(self, law):
        self.law = law

    def moments(self, x, params):
        pairs = [self.law(list(x.T[:t]), **params) for t in TIMES]
        return [np.stack([part + 0 * x.T[0] for part in parts], -1) for parts in zip(*pairs)]  # noqa: B905

    def __call__(self, **params):
        return SimpleNamespace(
            logpdf=lambda x: stats.norm.logpdf(x, *self.moments(x, params)).sum()
        )

    def statistics(self, draws, **params):
        mean, scale = self.moments(draws, params)
        return [(column, stats.norm()) for column in ((draws - mean) / scale).T]


@Forecasts
def changing_walk(past, mu, sigma):
    return (past[-1] + mu[len(past)], sigma[len(past)]) if past else (1, 2)


@Forecasts
def autoregression(past, rho, sigma):
    return (rho[0] + rho[1] * past[-1] + rho[2] * past[-2], sigma) if len(past) > 1 else (1, 2)


@Forecasts
def garch(past, omega, alpha_1, beta_1, initial_vol):
    volatility = initial_vol
    for value in past:
        volatility = np.sqrt(omega + alpha_1 * value**2 + beta_1 * volatility**2)
    return 0, volatility


def equation(x, speed, noise):
    return -speed * np.tanh(x), noise * np.sqrt(1 + x**2)


@Forecasts
def diffusion(past, dt, speed, noise):
    if not past:
        return 1, 2
    f, g = equation(past[-1], speed, noise)
    return past[-1] + f * dt, g * np.sqrt(dt)


def path_weights(P, initial):
    paths = np.array(list(itertools.product(range(len(P)), repeat=T)))
    return paths, initial[paths[:, 0]] * P[paths[:, :-1], paths[:, 1:]].prod(axis=1)


def all_paths(P, initial, log_emission):
    paths, weights = path_weights(P, initial)

    def logpdf(x):
        return special.logsumexp(log_emission(x)[TIMES, paths].sum(axis=1), b=weights)

    return SimpleNamespace(logpdf=logpdf, logpmf=logpdf)


def switching_statistics(draws, P, initial, mu):
    def marginal(t):
        weights = initial @ np.linalg.matrix_power(P, t)
        return SimpleNamespace(cdf=lambda x: stats.norm.cdf(x[:, None], mu) @ weights)

    return [(draws[:, t], marginal(t)) for t in (0, 1, T - 1)]


def without_returns(stay):
    """A chain that cannot go back to its first state."""
    rows = [[stay, 1 - stay], [0 * stay, 1 + 0 * stay]]
    return pm.math.stack([pm.math.stack(row) for row in rows])


def row(cls, reference, **options):
    statistics = getattr(reference, "statistics", None)
    return Row(cls, reference, **{"tails": False, "statistics": statistics} | options)


ROWS = [
    row(
        pm.GaussianRandomWalk,
        lambda mu, sigma: walk(mu, np.diag(sigma**2)),
        label="columns",
        build=lambda **params: pm.GaussianRandomWalk.dist(init=FIRST, shape=(T, 2), **params),
        shapes={"mu": (2,), "sigma": (2,)},
        statistics=lambda draws, mu, sigma: [
            (draws[:, -1, 1], stats.norm(1 + (T - 1) * mu[1], np.sqrt(4 + (T - 1) * sigma[1] ** 2)))
        ],
    ),
    row(
        pm.GaussianRandomWalk,
        changing_walk,
        label="changing",
        build=lambda **params: pm.GaussianRandomWalk.dist(init=FIRST, shape=T, **params),
        shapes={"mu": (T,), "sigma": (T,)},
    ),
    row(
        pm.MvGaussianRandomWalk,
        walk,
        build=lambda **params: pm.MvGaussianRandomWalk.dist(init=FIRST, shape=(T, 2), **params),
        domains={"mu": real_vector, "cov": positive_definite},
        shapes={"mu": (2,), "cov": (2, 2)},
    ),
    row(
        pm.MvStudentTRandomWalk,
        student_walk,
        build=lambda **params: pm.MvStudentTRandomWalk.dist(init=FIRST, shape=(T, 2), **params),
        domains={"nu": Interval(2.0), "mu": real_vector, "cov": positive_definite},
        shapes={"mu": (2,), "cov": (2, 2)},
    ),
    row(
        pm.AR,
        autoregression,
        build=lambda **params: pm.AR.dist(constant=True, init=FIRST, shape=T, **params),
        shapes={"rho": (3,)},
    ),
    row(
        pm.AR1,
        lambda k, tau_e: stats.multivariate_normal(
            np.zeros(T), linalg.toeplitz(k**TIMES) / (tau_e * (1 - k**2))
        ),
        build=lambda **params: pm.AR1.dist(shape=T, **params),
        statistics=lambda draws, k, tau_e: [
            (draws[:, t], stats.norm(0, (tau_e * (1 - k**2)) ** -0.5)) for t in (0, T - 1)
        ],
    ),
    row(pm.GARCH11, garch, build=lambda **params: pm.GARCH11.dist(shape=T, **params)),
    row(
        pm.EulerMaruyama,
        diffusion,
        build=lambda dt, speed, noise: pm.EulerMaruyama.dist(
            dt, equation, (speed, noise), init=FIRST, shape=T
        ),
        domains={"dt": FRACTION, "speed": real, "noise": FRACTION},
    ),
    row(
        pm.HiddenMarkov,
        lambda P, initial, mu: all_paths(P, initial, lambda x: stats.norm.logpdf(x[:, None], mu)),
        label="normal",
        build=lambda P, initial, mu: pm.HiddenMarkov.dist(P, pm.Normal.dist(mu), initial, shape=T),
        domains={"P": Vector(simplex), "initial": simplex, "mu": real_vector},
        shapes={"P": (3, 3), "initial": (3,), "mu": (3,)},
        statistics=switching_statistics,
    ),
    row(
        pm.HiddenMarkov,
        lambda stay, mu: all_paths(
            without_returns(stay).eval(),
            np.eye(2)[0],
            lambda x: stats.poisson.logpmf(x[:, None], mu),
        ),
        label="counts-without-returns",
        build=lambda stay, mu: pm.HiddenMarkov.dist(
            without_returns(stay), pm.Poisson.dist(mu), [1, 0], shape=T
        ),
        domains={"stay": FRACTION, "mu": Vector(positive)},
        shapes={"mu": (2,)},
        edges=[
            ([0, 0, 0, 0, 0, -1], {"stay": 0.5, "mu": [1, 2]}, NEVER),
            ([0, 0, 0.5, 0, 0, 0], {"stay": 0.5, "mu": [1, 2]}, NEVER),
        ],
    ),
]
