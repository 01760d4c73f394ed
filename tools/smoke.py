"""One default fit of each kind of model, held against its exact posterior.

`python tools/smoke.py [NAME ...]` tries the installed ppl, with the extra `glm`, on a platform.
"""

import faulthandler
import multiprocessing
import sys
import time
from concurrent.futures import ProcessPoolExecutor

import numpy as np
from scipy import special, stats

import ppl as pm

FITS = {}
SCALES = np.linspace(0.005, 4, 400)


def fit(function):
    FITS[function.__name__] = function
    return function


def sample(method, **options):
    """A default fit, whose plan must name the `method` that the model is here to try."""
    trace = pm.sample(chains=2, random_seed=1, progressbar=False, **options)
    plan = " ".join(trace.report.plan)
    assert method in plan, plan
    assert trace.report.ok
    return trace


def assert_posterior(draws, grid, logp):
    """Within about four standard errors at an effective sample size of 400."""
    weights = special.softmax(logp)
    mean = weights @ grid
    sd = np.sqrt(weights @ (grid - mean) ** 2)
    assert abs(draws.mean() - mean) < 0.2 * sd, (draws.mean(), mean, sd)
    assert abs(draws.std() / sd - 1) < 0.2, (draws.std(), sd)


def gaussian_data(rng, shape):
    return rng.multivariate_normal(np.zeros(len(shape)), 0.25 * shape + np.eye(len(shape)))


def assert_scale(trace, y, shape):
    """`scale` is half-normal, and `y` has the covariance `scale**2 * shape + I`."""
    values, vectors = np.linalg.eigh(shape)
    sds = np.sqrt(SCALES[:, None] ** 2 * values + 1)
    logp = stats.norm.logpdf(y @ vectors, 0, sds).sum(1) + stats.norm.logpdf(SCALES)
    assert_posterior(trace["scale"], SCALES, logp)


@fit
def correlated_effects(rng):
    group, x = np.repeat(np.arange(30), 4), rng.normal(size=120)
    design, correlation = np.c_[np.ones(120), x], np.array([[1, 0.7], [0.7, 1]])
    shape = (group[:, None] == group) * (design @ correlation @ design.T)
    y = gaussian_data(rng, shape)
    cov = pm.HalfNormal("scale") ** 2 * correlation
    effects = pm.MvNormal("effects", np.zeros(2), cov=cov, shape=(30, 2))
    pm.Normal("y", effects[group, 0] + effects[group, 1] * x, 1, observed=y)
    assert_scale(sample("Integrated out"), y, shape)


@fit
def state_space_and_forecast(rng):
    shape = np.minimum.outer(np.arange(100), np.arange(100))
    y, scale = gaussian_data(rng, shape + 1), pm.HalfNormal("scale")
    first = pm.Normal.dist(0, scale)
    level = pm.GaussianRandomWalk("level", sigma=scale, init_dist=first, shape=100)
    pm.Normal("y", level, 1, observed=y)
    trace = sample("Integrated out")
    assert_scale(trace, y, shape + 1)
    moves = pm.forecast(trace, 4, random_seed=1)["level"][:, -1] - trace["level"][:, -1]
    assert abs(np.std(moves / trace["scale"]) - 2) < 0.15


@fit
def areas_of_a_map(rng):
    row, column = np.divmod(np.arange(100), 10)
    neighbours = 1 * (abs(row[:, None] - row) + abs(column[:, None] - column) == 1)
    shape = np.linalg.inv(np.diag(neighbours.sum(1)) - 0.95 * neighbours)
    y, scale = 2 * gaussian_data(rng, shape), pm.HalfNormal("scale")
    field = pm.CAR("field", np.zeros(100), neighbours, alpha=0.95, tau=scale**-2)
    pm.Normal("y", field, 1, observed=y)
    assert_scale(sample("Integrated out"), y, shape)


def smooth_curve(rng):
    x = np.linspace(0, 20, 80)[:, None]
    shape = np.exp(-((x - x.T) ** 2) / 8)
    cov = pm.HalfNormal("scale") ** 2 * pm.gp.cov.ExpQuad(1, ls=2)
    return x, gaussian_data(rng, 4 * shape), shape, cov


@fit
def gaussian_process(rng):
    x, y, shape, cov = smooth_curve(rng)
    pm.gp.Marginal(cov_func=cov).marginal_likelihood("y", x, y, 1.0)
    assert_scale(sample("gradient is slow"), y, shape)


@fit
def basis_functions(rng):
    x, y, shape, cov = smooth_curve(rng)
    pm.Normal("y", pm.gp.HSGP(m=[30], c=2, cov_func=cov).prior("f", X=x), 1, observed=y)
    assert_scale(sample("Integrated out"), y, shape)


@fit
def latent_gaussian_counts(rng):
    """The log rates share one level, given which they are independent."""
    y = rng.poisson(np.exp(1 + 0.5 * rng.normal(size=40)))
    cov = pm.HalfNormal("scale") ** 2 * np.ones((40, 40)) + 0.25 * np.eye(40)
    pm.Poisson("y", pm.math.exp(pm.MvNormal("f", np.zeros(40), cov=cov, shape=40)), observed=y)
    level, (nodes, weights) = np.linspace(0, 2, 201), special.roots_hermitenorm(60)
    rates = np.exp(level[:, None, None] + 0.5 * nodes)
    likelihood = np.log(stats.poisson.pmf(y[:, None], rates) @ weights).sum(1)
    logp = special.logsumexp(likelihood + stats.norm.logpdf(level, 0, SCALES[:, None]), axis=1)
    assert_posterior(sample("rescaled")["scale"], SCALES, logp + stats.norm.logpdf(SCALES))


@fit
def conjugate_layer(rng):
    y, weight = rng.binomial(50, 0.25, 20), pm.math.exp(pm.Normal("log_weight", 4, 2))
    pm.Binomial("y", 50, pm.Beta("rate", weight / 4, 3 * weight / 4, shape=20), observed=y)
    grid = np.linspace(0, 14, 500)
    likelihood = stats.betabinom.logpmf(y[:, None], 50, np.exp(grid) / 4, 3 * np.exp(grid) / 4)
    logp = likelihood.sum(0) + stats.norm.logpdf(grid, 4, 2)
    assert_posterior(sample("Integrated out")["log_weight"], grid, logp)


@fit
def hidden_states(rng):
    y = rng.normal(2 * (np.arange(100) // 20 % 2))
    state = pm.Bernoulli("state", 0.5, shape=100)
    pm.Potential("stay", 2 * pm.math.sum(pm.math.eq(state[1:], state[:-1])))
    pm.Normal("y", pm.HalfNormal("scale") * state, 1, observed=y)
    forward = np.ones((SCALES.size, 2))
    for value in y:
        forward = forward @ np.exp(2 * np.eye(2)) * stats.norm.pdf(value, np.outer(SCALES, [0, 1]))
    logp = np.log(forward.sum(1)) + stats.norm.logpdf(SCALES)
    assert_posterior(sample("Marginalised")["scale"], SCALES, logp)


@fit
def latent_counts(rng):
    """A Poisson count that is thinned is a Poisson count."""
    y = rng.poisson(0.8, 30)
    pm.Binomial("y", pm.Poisson("all", pm.HalfNormal("scale"), shape=30), 0.4, observed=y)
    logp = stats.poisson.logpmf(y[:, None], 0.4 * SCALES).sum(0) + stats.norm.logpdf(SCALES)
    assert_posterior(sample("Marginalised")["scale"], SCALES, logp)


@fit
def two_modes(rng):
    pm.Normal("y", pm.Normal("x", 1, 2) ** 2, 0.3, observed=4.0)
    grid = np.linspace(-3, 3, 1201)
    logp = stats.norm.logpdf(grid, 1, 2) + stats.norm.logpdf(4, grid**2, 0.3)
    assert_posterior(sample("2 modes")["x"], grid, logp)


@fit
def stiff_equation(rng):
    """The second state follows the first, which decays, within a hundred-thousandth of a day."""
    days = np.linspace(0.2, 3, 15)
    y = rng.normal(np.exp(-days), 0.1)
    ode = pm.ode.DifferentialEquation(
        lambda y, t, rate: [-rate[0] * y[0], 1e5 * (y[0] - y[1])], days, n_states=2, n_theta=1, t0=0
    )
    pm.Normal("y", ode(y0=[1, 1], theta=[pm.HalfNormal("scale")])[:, 1], 0.1, observed=y)
    logp = stats.norm.logpdf(y, np.exp(-np.outer(SCALES, days)), 0.1).sum(1)
    logp += stats.norm.logpdf(SCALES)
    assert_posterior(sample("gradient is slow")["scale"], SCALES, logp)


@fit
def many_rows(rng):
    """Each predictor acts on rows of its own, so the posterior is a product."""
    x = rng.normal(size=(20, 400))
    y = rng.logistic(size=x.shape) < x
    design = (np.eye(20)[:, None, :] * x[:, :, None]).reshape(-1, 20)
    pm.Bernoulli("y", logit_p=design @ pm.Normal("b", shape=20), observed=y.ravel())
    logp = special.log_expit(np.outer(SCALES, np.where(y[0], x[0], -x[0]))).sum(1)
    assert_posterior(sample("SplitHMC")["b"][:, 0], SCALES, logp + stats.norm.logpdf(SCALES))


@fit
def formula_and_folds(rng):
    """With known noise and a flat prior, a row given the others is normal about their mean."""
    y = rng.normal(2, 1, 8)
    family = pm.glm.families.Normal(priors={"sd": 1})
    pm.GLM.from_formula("y ~ 1", {"y": y}, priors={"Intercept": pm.Flat.dist()}, family=family)
    scores = pm.kfold(sample("NUTS"), k=8, random_seed=1, progressbar=False)
    assert abs(scores.loo - stats.norm.logpdf(y, (y.sum() - y) / 7, np.sqrt(8 / 7)).sum()) < 0.15


@fit
def python_function_in_processes(rng):
    pm.Normal("y", pm.as_op(np.cbrt)(pm.HalfNormal("scale")), 0.1, observed=1.0)
    logp = stats.norm.logpdf(1, np.cbrt(SCALES), 0.1) + stats.norm.logpdf(SCALES)
    with ProcessPoolExecutor(2, multiprocessing.get_context("spawn")) as pool:
        assert_posterior(sample("Slice", executor=pool)["scale"], SCALES, logp)


if __name__ == "__main__":
    faulthandler.enable()
    for name in sys.argv[1:] or FITS:
        began = time.monotonic()
        with pm.Model():
            FITS[name](np.random.default_rng(1))
        print(f"{name}: passed in {time.monotonic() - began:.0f} s", flush=True)
