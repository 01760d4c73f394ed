"""Conjugate layers, against SciPy's compound distributions and quadrature."""

import pickle
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import special, stats

import ppl as pm
from ppl.graph import ops
from ppl.structure import layers
from tests.steps import harness
from tests.steps.harness import QUIET, same
from tests.steps.test_calibration import COPIES, pvalue_of_ranks
from tests.steps.test_summing_out import Blend
from tests.structure.marginals import assert_marginal, repaired
from tests.structure.test_latent_sampling import middles, on_grid

m = pm.math
K, N = np.array([0, 3, 1, 7, 2]), np.array([4, 9, 1, 7, 30])
Y, GROUP = np.array([0.5, 1.5, 4.0, 2.0, 0.1]), np.array([0, 2, 2, 0, 2])
EXPOSURE = np.array([0.0, 2.0, 0.5, 1.0, 3.0])
TABLE = np.array([[3, 0, 1], [0, 0, 6], [2, 2, 1]])
POINTS = [(1.0, 0.5), (2.0, 1.2)]

PRIORS = {
    "beta": (lambda a, b: pm.Beta("x", a, b, shape=3), stats.beta),
    "beta by mean": (
        lambda a, b: pm.Beta(
            "x", mu=a / (a + b), sigma=m.sqrt(a * b / (a + b + 1)) / (a + b), shape=3
        ),
        stats.beta,
    ),
    "gamma": (lambda a, b: pm.Gamma("x", a, b, shape=3), lambda a, b: stats.gamma(a, 0, 1 / b)),
    "gamma by mean": (
        lambda a, b: pm.Gamma("x", mu=a, sigma=b, shape=3),
        lambda a, b: stats.gamma((a / b) ** 2, 0, b**2 / a),
    ),
    "exponential": (
        lambda a, b: pm.Exponential("x", a / b, shape=3),
        lambda a, b: stats.expon(0, b / a),
    ),
    "inverse": (
        lambda a, b: pm.InverseGamma("x", a, b, shape=3),
        lambda a, b: stats.invgamma(a, 0, b),
    ),
    "half normal": (
        lambda a, b: pm.HalfNormal("x", a / b, shape=3),
        lambda a, b: stats.halfnorm(0, a / b),
    ),
}
# A prior; the data's distribution given a row's x and the first parameter; SciPy's log-density.
ROWS = {
    "binomial": (
        "beta by mean",
        lambda x, a: pm.Binomial("y", N, x, observed=K),
        lambda x, a: stats.binom.logpmf(K, N, x),
    ),
    "bernoulli": (
        "beta",
        lambda x, a: pm.Bernoulli("y", 1 - x, observed=K > 1),
        lambda x, a: stats.bernoulli.logpmf(K > 1, 1 - x),
    ),
    "negative binomial": (
        "beta",
        lambda x, a: pm.NegativeBinomial("y", n=a, p=x, observed=K),
        lambda x, a: stats.nbinom.logpmf(K, a, x),
    ),
    "two likelihoods": (
        "beta",
        lambda x, a: (pm.Geometric("y", x, observed=K + 1), pm.Binomial("z", N, x, observed=K)),
        lambda x, a: stats.geom.logpmf(K + 1, x) + stats.binom.logpmf(K, N, x),
    ),
    "some rows": (
        "beta",
        lambda x, a: pm.Binomial("y", N, m.switch(Y > 1, x, 1 / (1 + a)), observed=K),
        lambda x, a: stats.binom.logpmf(K, N, np.where(Y > 1, x, 1 / (1 + a))),
    ),
    "exposure": (
        "gamma by mean",
        lambda x, a: pm.Poisson("y", x * pm.Data("e", EXPOSURE) * a**Y, observed=K),
        lambda x, a: stats.poisson.logpmf(K, x * EXPOSURE * a**Y),
    ),
    "log link": (
        "gamma",
        lambda x, a: pm.Poisson("y", m.exp(m.log(x) + Y / a), observed=K),
        lambda x, a: stats.poisson.logpmf(K, x * np.exp(Y / a)),
    ),
    "waiting times": (
        "exponential",
        lambda x, a: pm.Exponential("y", x, observed=Y),
        lambda x, a: stats.expon.logpdf(Y, 0, 1 / x),
    ),
    "censored": (
        "gamma",
        lambda x, a: pm.Potential("y", (K > 1) * m.log(x) - x * Y),
        lambda x, a: (K > 1) * np.log(x) - x * Y,
    ),
    "gamma rate": (
        "gamma",
        lambda x, a: pm.Gamma("y", a, x, observed=Y),
        lambda x, a: stats.gamma.logpdf(Y, a, 0, 1 / x),
    ),
    "precision": (
        "gamma",
        lambda x, a: pm.Normal("y", a, tau=x, observed=Y),
        lambda x, a: stats.norm.logpdf(Y, a, x**-0.5),
    ),
    "variance": (
        "inverse",
        lambda x, a: pm.Lognormal("y", a, m.sqrt(x), observed=Y),
        lambda x, a: stats.lognorm.logpdf(Y, x**0.5, 0, np.exp(a)),
    ),
    "laplace": (
        "inverse",
        lambda x, a: pm.Laplace("y", a, x, observed=Y),
        lambda x, a: stats.laplace.logpdf(Y, a, x),
    ),
    "root of a precision": (
        "half normal",
        lambda x, a: pm.Normal("y", 0, 1 / x, observed=Y),
        lambda x, a: stats.norm.logpdf(Y, 0, 1 / x),
    ),
}


def parameters():
    return m.exp(pm.Flat("u")), m.exp(pm.Flat("v"))


@pytest.mark.parametrize("case", ROWS)
def test_marginals_match_quadrature(case):
    prior, use, logp = ROWS[case]
    declare, density = PRIORS[prior]
    with pm.Model() as model:
        a, b = parameters()
        use(declare(a, b)[GROUP], a)

    def exact(u, v):
        t, is_unit = np.linspace(-30, 30, 1201), prior.startswith("beta")
        x = special.expit(t) if is_unit else np.exp(t)
        weights = density(np.exp(u), np.exp(v)).logpdf(x) + np.log(0.05 * x * (1 - is_unit * x))
        rows = logp(x[:, None], np.exp(u))
        return sum(special.logsumexp(weights + rows[:, g == GROUP].sum(1)) for g in range(3))

    assert_marginal(model, exact, POINTS, rtol=1e-9)


def test_dirichlet_under_counts_and_labels():
    base, labels = np.array([1.0, 2.0, 0.5]), np.array([0, 1, 2, 2, 1])
    with pm.Model() as model:
        a, b = parameters()
        x = pm.Dirichlet("x", a * base + b, shape=(3, 3))
        pm.Multinomial("y", TABLE.sum(1), x, observed=TABLE)
        pm.Categorical("z", x[GROUP], observed=labels)

    def exact(u, v):
        a = np.exp(u) * base + np.exp(v)
        logp, a = stats.dirichlet_multinomial.logpmf(TABLE, a, TABLE.sum(1)).sum(), a + TABLE
        for g, k in zip(GROUP, labels, strict=True):
            logp += np.log(a[g, k] / a[g].sum())
            a[g, k] += 1
        return logp

    assert_marginal(model, exact, POINTS)


def test_gaps_in_the_data_change_nothing():
    with pm.Model() as model:
        x = pm.Beta("x", *parameters(), shape=5)
        pm.Binomial("y", N, x, observed=np.where(K == 3, np.nan, K))

    def exact(u, v):
        return stats.betabinom.logpmf(K, N, np.exp(u), np.exp(v))[K != 3].sum()

    assert_marginal(model, exact, POINTS)


def test_labels_that_choose_the_prior_are_summed_out_afterwards():
    with pm.Model() as model:
        (a, b), z = parameters(), pm.Bernoulli("z", 0.3, shape=5)
        pm.Binomial("y", N, pm.Beta("x", m.switch(z, a, 1.0), b), observed=K)

    def exact(u, v):
        each = [stats.betabinom.pmf(K, N, a, np.exp(v)) for a in (1, np.exp(u))]
        return np.log([0.7, 0.3] @ np.array(each)).sum()

    assert_marginal(model, exact, POINTS)


class Unnormalised(pm.Gamma):
    @staticmethod
    def log_density(x, alpha, beta):
        return (alpha - 1) * m.log(x) - beta * x


def gammas(**kwargs):
    return pm.Gamma("x", *parameters(), shape=5, **kwargs)


LEFT = {
    "not conjugate": lambda: pm.Poisson("y", gammas() + 1, observed=K),
    "'z' depends on it": lambda: pm.Normal("z", 0, tau=gammas()),
    "together with 'z'": lambda: pm.Poisson("y", gammas()[pm.Bernoulli("z", 0.5)], observed=K),
    "tie the elements of 'z'": lambda: pm.Poisson("z", gammas()[GROUP]),
    "improper": lambda: pm.Potential("y", -m.log(gammas())),
    "does not integrate to 1": lambda: Unnormalised("x", *parameters(), shape=5),
    "Found no Beta": lambda: pm.Poisson("y", gammas(transform=pm.transforms.ordered), observed=K),
    "Found no Beta, Gamma": lambda: pm.Binomial("y", 50, pm.Beta("x", 12, 12), observed=10),
}


@pytest.mark.parametrize("reason", LEFT)
def test_other_layers_are_left_with_a_reason(reason):
    with pm.Model() as model:
        LEFT[reason]()
    assert not any(x.name.startswith("x") for x in repaired(model).draws)
    assert reason in pm.explain(model, find_modes=False)  # the posteriors are improper


EDGES = np.linspace(-6, 6, 601)
WEIGHT = np.exp(middles(EDGES))


def posterior(logp, name, pick, conditional):
    logp = logp.sum(axis=0) + stats.norm.logpdf(middles(EDGES))
    return [
        ("t", same, on_grid(EDGES, logp)),
        (name, pick, Blend(special.softmax(logp), conditional)),
    ]


def rates():
    x = pm.Beta("x", m.exp(pm.Normal("t")), 2, shape=5)
    pm.Deterministic("spared", 1 - x)
    pm.Binomial("y", N, x, observed=K)
    logp = stats.betabinom.logpmf(K[:, None], N[:, None], WEIGHT, 2)
    return posterior(logp, "spared", lambda x: x[..., 0], stats.beta(6, WEIGHT))


def variances():
    x = pm.InverseGamma("x", 2, m.exp(pm.Normal("t")), shape=5)
    pm.Normal("y", 0, m.sqrt(x), observed=Y)
    logp = stats.t.logpdf(Y[:, None], 4, 0, np.sqrt(WEIGHT / 2))
    return posterior(logp, "x", lambda x: 1 / x[..., 2], stats.gamma(2.5, 0, 1 / (WEIGHT + 8)))


def shares():
    x = pm.Dirichlet("x", m.exp(pm.Normal("t")) * np.ones(3), shape=(3, 3))
    pm.Multinomial("y", TABLE.sum(1), x, observed=TABLE)
    a = WEIGHT[:, None] * np.ones(3)
    logp = np.array([stats.dirichlet_multinomial.logpmf(row, a, row.sum()) for row in TABLE])
    return posterior(logp, "x", lambda x: x[..., 0, 1], stats.beta(WEIGHT, 2 * WEIGHT + 4))


@pytest.mark.parametrize("target", [rates, variances, shares])
def test_exact_posteriors(target):
    trace = harness.assert_samples(target, draws=3000)
    assert trace["tree_size"].mean() < 4  # NUTS moves only `t`


@pytest.mark.parametrize("fault", ["integral", "jacobian"])
def test_the_harness_catches_a_dropped_term(fault, monkeypatch):
    right = layers.integral

    def wrong(name, domain, shape, slopes, power):
        made = right(name, domain, shape, slopes, power)
        if fault == "integral":
            return made._replace(logp=ops.zeros(shape))
        shifted = [x._replace(added=x.added - 0.5) for x in slopes]
        return right(name, domain, shape, shifted, power)._replace(logp=made.logp)

    monkeypatch.setattr(layers, "integral", wrong)
    with pytest.raises(AssertionError, match="MCSE from"):
        harness.assert_samples(variances, draws=3000)


def test_calibration():
    rng = np.random.default_rng(0)
    a = rng.gamma(3, 1, COPIES)
    truth = {"a": a, "p": rng.beta(a, 2, (3, COPIES)), "rate": rng.gamma(a, 1 / a, (3, COPIES))}
    y, z = rng.binomial(6, truth["p"]), rng.poisson(4 * truth["rate"])
    with pm.Model():
        a = pm.Gamma("a", 3, 1, shape=COPIES)
        pm.Binomial("y", 6, pm.Beta("p", a, 2, shape=y.shape), observed=y)
        pm.Poisson("z", 4 * pm.Gamma("rate", a, a, shape=y.shape), observed=z)
        assert "'p', 'rate' by conjugacy" in pm.explain()
        trace = pm.sample(57, tune=150, chains=1, random_seed=1, **QUIET)
    a, p, rate = (np.concatenate([[x], trace[name][::3]]) for name, x in truth.items())
    likelihood = (stats.binom.logpmf(y, 6, p) + stats.poisson.logpmf(z, 4 * rate)).sum(axis=1)
    assert pvalue_of_ranks([a, p[:, 0], rate[:, 0], likelihood], rng) > 1e-3


def test_draws_stay_inside_the_support():
    with pm.Model():
        a = 1e-4 * pm.Lognormal("a")
        pm.Beta("p", a, a, shape=4), pm.Gamma("x", a, 1, shape=4), pm.InverseGamma("v", a, shape=4)
        pm.Dirichlet("w", a * np.ones(40))
        trace = pm.sample(200, chains=1, random_seed=1, **QUIET)
    for name, upper in {"p": 1, "w": 1, "x": np.inf, "v": np.inf}.items():
        assert ((trace[name] > 0) & (trace[name] < upper)).all()
    assert_allclose(trace["w"].sum(axis=-1), 1)
    assert_allclose(trace["p"].mean(), 0.5, atol=0.08)


def test_the_workflow(tmp_path):
    def run(draws=60, **arguments):
        return pm.sample(draws, tune=60, chains=2, random_seed=1, **arguments, **QUIET)

    with pm.Model(), ThreadPoolExecutor(2) as pool:
        rates()
        pm.Binomial("seen", pm.Poisson("n", 9), 0.5, observed=4)
        trace = run(cores=1)
        run(25, store=tmp_path / "run")
        for other in run(cores=2), run(executor=pool), run(store=tmp_path / "run", resume=True):
            assert_array_equal(other["x"], trace["x"])
            assert_array_equal(other["n"], trace["n"])
        assert pm.sample_posterior_predictive(trace, progressbar=False)["y"].shape == (120, 5)
        assert np.isfinite(pm.loo(trace, var_name="y").elpd_loo)
        assert "collapse=False" in pm.explain(collapse=False).splitlines()[1]
        assert run(collapse=False)["tree_size"].mean() > trace["tree_size"].mean()
    assert_array_equal(pickle.loads(pickle.dumps(trace))["x"], trace["x"])
