"""The univariate continuous distributions."""

from types import SimpleNamespace

import mpmath as mp
import numpy as np
from scipy import integrate, special, stats

import ppl as pm
from ppl.distributions.constraints import positive, real, unit_interval
from tests.distributions.harness import Row

NEVER = -np.inf
KNOTS, HEIGHTS = [-1.0, 0.0, 0.5, 2.0, 2.5, 4.0], [0.0, 2.0, 1.0, 3.0, 0.5, 1.0]


def flat():
    return SimpleNamespace(logpdf=np.zeros_like)


def mapped(law, forward, log_slope):
    """The law of x, where the increasing `forward(x)` follows `law`."""
    return SimpleNamespace(
        logpdf=lambda x: law.logpdf(forward(x)) + log_slope(x),
        cdf=lambda x: law.cdf(forward(x)),
        logcdf=lambda x: law.logcdf(forward(x)),
        logsf=lambda x: law.logsf(forward(x)),
    )


def folded(law):
    return SimpleNamespace(
        logpdf=lambda x: law.logpdf(x) + np.log(2),
        cdf=lambda x: 2 * law.cdf(x) - 1,
        logcdf=lambda x: np.log(2 * law.cdf(x) - 1),
        logsf=lambda x: law.logsf(x) + np.log(2),
    )


def interpolated():
    grid = np.linspace(-1, 4, 5001)
    mass = integrate.cumulative_trapezoid(np.interp(grid, KNOTS, HEIGHTS), grid, initial=0)
    return SimpleNamespace(
        logpdf=lambda x: np.log(np.interp(x, KNOTS, HEIGHTS) / mass[-1]),
        cdf=lambda x: np.interp(x, grid, mass / mass[-1]),
    )


def truncated_normal(mu, sigma, lower=-np.inf, upper=np.inf):
    return stats.truncnorm((lower - mu) / sigma, (upper - mu) / sigma, mu, sigma)


def truncated_normal_cdf(x, mu, sigma, lower=-mp.inf, upper=mp.inf):
    side = -1 if lower > mu else 1
    below, here, above = (mp.ncdf(side * (point - mu) / sigma) for point in (lower, x, upper))
    return (here - below) / (above - below)


def t_pdf(x, nu, mu, sigma):
    kernel = (1 + ((x - mu) / sigma) ** 2 / nu) ** (-(nu + 1) / 2)
    return kernel / (sigma * mp.sqrt(nu) * mp.beta(nu / 2, 0.5))


def t_cdf(x, nu, mu, sigma):
    tail = mp.betainc(nu / 2, 0.5, 0, nu / (nu + ((x - mu) / sigma) ** 2), regularized=True) / 2
    return tail if x < mu else 1 - tail


def gamma_pdf(x, alpha, beta):
    return beta * (beta * x) ** (alpha - 1) * mp.exp(-beta * x) / mp.gamma(alpha)


def gamma_cdf(x, alpha, beta):
    return mp.gammainc(alpha, 0, beta * x, regularized=True)


def asymmetric_laplace_cdf(x, b, kappa, mu):
    z = b * (x - mu)
    return (
        kappa**2 * mp.exp(z / kappa) / (1 + kappa**2)
        if z < 0
        else 1 - mp.exp(-z * kappa) / (1 + kappa**2)
    )


def wald_cdf(x, mu, lam, alpha=0):
    t = x - alpha
    root = mp.sqrt(lam / t)
    return mp.ncdf(root * (t / mu - 1)) + mp.exp(2 * lam / mu) * mp.ncdf(-root * (t / mu + 1))


def ex_gaussian_cdf(x, mu, sigma, nu):
    z, ratio = (x - mu) / sigma, sigma / nu
    return mp.ncdf(z) - mp.exp(ratio**2 / 2 - z * ratio) * mp.ncdf(z - ratio)


def at(*xs, **params):
    return [(x, params) for x in xs]


ROWS = [
    Row(pm.Flat, flat, tails=False, proper=False, edges=[(1e300, {}, 0.0)]),
    Row(pm.HalfFlat, flat, tails=False, proper=False, edges=[(0.0, {}, NEVER)]),
    Row(
        pm.Uniform,
        lambda lower, upper: stats.uniform(lower, upper - lower),
        arrange=lambda lower, upper: {"upper": lower + np.exp(upper)},
        edges=[(x, {"lower": 1, "upper": 5}, -np.log(4)) for x in (1, 5)],
    ),
    Row(
        pm.Normal,
        lambda mu, sigma: stats.norm(mu, sigma),
        cdf=lambda x, mu, sigma: mp.ncdf(x, mu, sigma),
        far=at(-85, 87, mu=1, sigma=2),
    ),
    Row(
        pm.HalfNormal,
        lambda sigma: stats.halfnorm(0, sigma),
        cdf=lambda x, sigma: 2 * mp.ncdf(x / sigma) - 1,
        far=at(1e-200, 86, sigma=2),
        edges=[(0.0, {}, 0.5 * np.log(2 / np.pi))],
    ),
    Row(
        pm.TruncatedNormal,
        truncated_normal,
        domains={"mu": real, "sigma": positive, "lower": real, "upper": real},
        arrange=lambda lower, upper, **_: {"upper": lower + np.exp(upper)},
        cdf=truncated_normal_cdf,
        far=[
            *at(40.1, 40.99, mu=0, sigma=1, lower=40, upper=41),
            *at(-40.1, -40.99, mu=0, sigma=1, lower=-41, upper=-40),
        ],
    ),
    Row(
        pm.TruncatedNormal,
        truncated_normal,
        label="lower",
        domains={"mu": real, "sigma": positive, "lower": real},
        cdf=truncated_normal_cdf,
        far=at(40.001, 44, mu=0, sigma=1, lower=40),
    ),
    Row(
        pm.TruncatedNormal,
        truncated_normal,
        label="upper",
        domains={"mu": real, "sigma": positive, "upper": real},
        cdf=truncated_normal_cdf,
        far=at(-40.001, -60, mu=0, sigma=1, upper=-40),
    ),
    Row(
        pm.SkewNormal,
        lambda mu, sigma, alpha: stats.skewnorm(alpha, mu, sigma),
        tails=False,
        pdf=lambda x, mu, sigma, alpha: (
            2 * mp.npdf(x, mu, sigma) * mp.ncdf(alpha * (x - mu) / sigma)
        ),
        far=at(-60, 60, mu=1, sigma=2, alpha=5),
    ),
    Row(
        pm.Lognormal,
        lambda mu, sigma: stats.lognorm(sigma, 0, np.exp(mu)),
        cdf=lambda x, mu, sigma: mp.ncdf(mp.log(x), mu, sigma),
        far=at(1e-36, 1e37, mu=1, sigma=2),
        edges=[(0.0, {}, NEVER)],
    ),
    Row(
        pm.LogitNormal,
        lambda mu, sigma: mapped(
            stats.norm(mu, sigma), special.logit, lambda x: -np.log(x * (1 - x))
        ),
        cdf=lambda x, mu, sigma: mp.ncdf(mp.log(x / (1 - x)), mu, sigma),
        far=at(1e-12, 1 - 1e-9, mu=0, sigma=0.5),
        edges=[(0.0, {}, NEVER), (1.0, {}, NEVER)],
    ),
    Row(
        pm.ExGaussian,
        lambda mu, sigma, nu: stats.exponnorm(nu / sigma, mu, sigma),
        cdf=ex_gaussian_cdf,
        far=at(-45, 1500, mu=1, sigma=1, nu=2) + at(-2, 3, mu=0, sigma=1, nu=1e-9),
    ),
    Row(
        pm.StudentT,
        lambda nu, mu, sigma: stats.t(nu, mu, sigma),
        pdf=t_pdf,
        cdf=t_cdf,
        far=at(-1e30, 1e30, 1 + 1e-11, nu=14.5, mu=1, sigma=2)
        + at(-5, 0.3, nu=1e15, mu=0, sigma=1),
    ),
    Row(
        pm.HalfStudentT,
        lambda nu, sigma: folded(stats.t(nu, 0, sigma)),
        pdf=lambda x, nu, sigma: 2 * t_pdf(x, nu, 0, sigma),
        cdf=lambda x, nu, sigma: mp.betainc(
            0.5, nu / 2, 0, x**2 / (x**2 + nu * sigma**2), regularized=True
        ),
        far=at(1e-100, 1e30, nu=14.5, sigma=2),
        huge=at(0, 3, nu=1e15, sigma=2),
    ),
    Row(
        pm.Cauchy,
        lambda alpha, beta: stats.cauchy(alpha, beta),
        cdf=lambda x, alpha, beta: 0.5 + mp.atan((x - alpha) / beta) / mp.pi,
        far=at(-1e100, 1e100, alpha=1, beta=2),
    ),
    Row(
        pm.HalfCauchy,
        lambda beta: stats.halfcauchy(0, beta),
        cdf=lambda x, beta: 2 * mp.atan(x / beta) / mp.pi,
        far=at(1e-100, 1e100, beta=2),
        edges=[(0.0, {"beta": 2}, -np.log(np.pi))],
    ),
    Row(
        pm.Laplace,
        lambda mu, b: stats.laplace(mu, b),
        cdf=lambda x, mu, b: asymmetric_laplace_cdf(x, 1 / b, 1, mu),
        far=at(-1800, 1800, mu=1, b=2),
    ),
    Row(
        pm.AsymmetricLaplace,
        lambda b, kappa, mu: stats.laplace_asymmetric(kappa, mu, 1 / b),
        cdf=asymmetric_laplace_cdf,
        far=at(-1800, 150, b=2, kappa=3, mu=1),
    ),
    Row(
        pm.Logistic,
        lambda mu, s: stats.logistic(mu, s),
        cdf=lambda x, mu, s: mp.sigmoid((x - mu) / s),
        far=at(-1800, 1800, mu=1, s=2),
    ),
    Row(
        pm.Gumbel,
        lambda mu, beta: stats.gumbel_r(mu, beta),
        cdf=lambda x, mu, beta: mp.exp(-mp.exp((mu - x) / beta)),
        far=at(-20, 1800, mu=1, beta=2),
    ),
    Row(
        pm.Moyal,
        lambda mu, sigma: stats.moyal(mu, sigma),
        cdf=lambda x, mu, sigma: mp.erfc(mp.exp((mu - x) / sigma / 2) / mp.sqrt(2)),
        far=at(-20, 3600, mu=1, sigma=2),
    ),
    Row(
        pm.Exponential,
        lambda lam: stats.expon(0, 1 / lam),
        cdf=lambda x, lam: 1 - mp.exp(-lam * x),
        far=at(1e-200, 450, lam=2),
        edges=[(0.0, {"lam": 2}, np.log(2))],
    ),
    Row(
        pm.Gamma,
        lambda alpha, beta: stats.gamma(alpha, 0, 1 / beta),
        pdf=gamma_pdf,
        cdf=gamma_cdf,
        far=at(1e-200, 450, alpha=3.5, beta=2),
        huge=at(0.500001, 0.1, alpha=1e12, beta=2e12),
        edges=[(0, {"alpha": 1, "beta": 2.5}, np.log(2.5)), (0, {"alpha": 2, "beta": 1}, NEVER)],
    ),
    Row(
        pm.InverseGamma,
        lambda alpha, beta: stats.invgamma(alpha, 0, beta),
        pdf=lambda x, alpha, beta: gamma_pdf(1 / x, alpha, beta) / x**2,
        cdf=lambda x, alpha, beta: 1 - gamma_cdf(1 / x, alpha, beta),
        far=at(1 / 450, 1e120, alpha=3.5, beta=2),
        huge=at(2.000001, alpha=1e12, beta=2e12),
        edges=[(0.0, {"alpha": 2}, NEVER)],
    ),
    Row(
        pm.ChiSquared,
        lambda nu: stats.chi2(nu),
        domains={"nu": positive},
        cdf=lambda x, nu: gamma_cdf(x, nu / 2, 0.5),
        far=at(1e-200, 1800, nu=5),
        edges=[(0.0, {"nu": 2}, -np.log(2))],
    ),
    Row(
        pm.Weibull,
        lambda alpha, beta: stats.weibull_min(alpha, 0, beta),
        cdf=lambda x, alpha, beta: 1 - mp.exp(-((x / beta) ** alpha)),
        far=at(1e-150, 29, alpha=2.5, beta=2),
        edges=[(0, {"alpha": 1, "beta": 2}, -np.log(2)), (0, {"alpha": 2, "beta": 1}, NEVER)],
    ),
    Row(
        pm.Pareto,
        lambda alpha, m: stats.pareto(alpha, 0, m),
        cdf=lambda x, alpha, m: 1 - (m / x) ** alpha,
        far=at(2 + 1e-13, 1e130, alpha=3, m=2),
        edges=[(2.0, {"alpha": 3, "m": 2}, np.log(1.5))],
    ),
    Row(
        pm.Wald,
        lambda mu, lam, alpha: stats.invgauss(mu / lam, alpha, lam),
        cdf=wald_cdf,
        far=at(1e-3, 2400, mu=2, lam=3) + at(2.000001, mu=2, lam=1e12),
        edges=[(0.0, {"mu": 1}, NEVER)],
    ),
    Row(
        pm.Rice,
        lambda nu, sigma: stats.rice(nu / sigma, 0, sigma),
        tails=False,
        pdf=lambda x, nu, sigma: x * mp.exp(-(x**2 + nu**2) / 2) * mp.besseli(0, x * nu),
        huge=at(1e-100, 1e6, 1e6 + 50, nu=1e6, sigma=1),
        edges=[(0.0, {"nu": 1}, NEVER), (1.0, {"nu": 0}, -0.5)],
    ),
    Row(
        pm.Beta,
        lambda alpha, beta: stats.beta(alpha, beta),
        pdf=lambda x, alpha, beta: x ** (alpha - 1) * (1 - x) ** (beta - 1) / mp.beta(alpha, beta),
        cdf=lambda x, alpha, beta: mp.betainc(alpha, beta, 0, x, regularized=True),
        far=at(1e-200, 1 - 1e-12, alpha=2.5, beta=30.25),
        huge=at(0.300001, alpha=3e11, beta=7e11) + at(2e-15, alpha=2, beta=1e15),
        edges=[
            (0.0, {"alpha": 1, "beta": 3}, np.log(3)),
            (1.0, {"alpha": 3, "beta": 1}, np.log(3)),
            (0.0, {"alpha": 2, "beta": 3}, NEVER),
        ],
    ),
    Row(
        pm.Kumaraswamy,
        lambda a, b: mapped(stats.beta(1, b), lambda x: x**a, lambda x: np.log(a * x ** (a - 1))),
        arrange=lambda a, b: {"b": b + 0.6},  # so that no draw is within rounding of 1
        cdf=lambda x, a, b: 1 - (1 - x**a) ** b,
        far=at(1e-150, 1 - 1e-12, a=2.5, b=30),
        edges=[(0.0, {"a": 1, "b": 3}, np.log(3)), (1.0, {"a": 3, "b": 1}, np.log(3))],
    ),
    Row(
        pm.Triangular,
        lambda lower, upper, c: stats.triang((c - lower) / (upper - lower), lower, upper - lower),
        domains={"lower": real, "upper": positive, "c": unit_interval},
        arrange=lambda lower, upper, c: {"upper": lower + upper, "c": lower + c * upper},
        cdf=lambda x, c: x**2 / c if x < c else 1 - (1 - x) ** 2 / (1 - c),
        far=at(1e-200, 1 - 1e-12, c=0.3) + at(1e-200, c=0),
        edges=[(0.0, {"c": 0}, np.log(2)), (1.0, {"c": 1}, np.log(2)), (0.0, {}, NEVER)],
    ),
    Row(
        pm.VonMises,
        lambda mu, kappa: stats.vonmises(kappa, mu),
        tails=False,
        statistics=lambda x, mu, kappa: [(np.angle(np.exp(1j * (x - mu))), stats.vonmises(kappa))],
        pdf=lambda x, mu, kappa: (
            mp.exp(kappa * mp.cos(x - mu)) / (2 * mp.pi * mp.besseli(0, kappa))
        ),
        huge=at(1e-7, 3, mu=0, kappa=1e14),
        edges=[(np.pi, {"kappa": 0}, -np.log(2 * np.pi))],
    ),
    Row(
        pm.Interpolated,
        interpolated,
        build=lambda: pm.Interpolated.dist(KNOTS, HEIGHTS),
        tails=False,
        edges=[(-1.0, {}, NEVER), (4.0, {}, -np.log(6.75)), (0.5, {}, -np.log(6.75))],
    ),
]
