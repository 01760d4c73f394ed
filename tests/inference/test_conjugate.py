import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import stats

import ppl as pm

m = pm.math
Y = np.array([0.5, 1.5, 4.0, 2.0])
K = np.array([0, 3, 1, 2])
GROUP = np.array([0, 2, 2, 0])
EXPOSURE = np.array([0.0, 2.0, 0.5, 1.0])


def gamma(a, b):
    return stats.gamma(a, scale=1 / np.asarray(b, float))


def normal(shift, precision):
    return stats.norm(np.divide(shift, precision), np.power(precision, -0.5))


def beta_prior(**kwargs):
    return pm.Beta("x", 2, 3, **kwargs)


def gamma_prior(**kwargs):
    return pm.Gamma("x", 2, 3, **kwargs)


def normal_prior(**kwargs):
    return pm.Normal("x", 1, 0.5, **kwargs)


# A prior, how the data use it, and the posterior as the textbooks give it.
CLOSED_FORMS = {
    "binomial": (beta_prior, lambda x: pm.Binomial("y", 5, x, observed=K), stats.beta(8, 17)),
    "bernoulli": (beta_prior, lambda x: pm.Bernoulli("y", x, observed=K > 0), stats.beta(5, 4)),
    "complement": (
        beta_prior,
        lambda x: pm.Bernoulli("y", 1 - x, observed=K > 0),
        stats.beta(3, 6),
    ),
    "geometric": (beta_prior, lambda x: pm.Geometric("y", x, observed=K + 1), stats.beta(6, 9)),
    "uniform": (
        lambda: pm.Uniform("x", 0, 1),
        lambda x: pm.Binomial("y", 9, x, observed=6),
        stats.beta(7, 4),
    ),
    "two weights": (
        beta_prior,
        lambda x: pm.Categorical("y", m.stack([x, 1 - x]), observed=[0, 0, 1]),
        stats.beta(4, 4),
    ),
    "grouped binomial": (
        lambda: beta_prior(shape=3),
        lambda x: pm.Binomial("y", 5, x[GROUP], observed=K),
        stats.beta([4, 2, 6], [11, 3, 9]),
    ),
    "poisson": (gamma_prior, lambda x: pm.Poisson("y", x, observed=K), gamma(8, 7)),
    "exposure": (
        lambda: gamma_prior(shape=3),
        lambda x: pm.Poisson(
            "y", pm.Deterministic("mu", x[GROUP] * pm.Data("e", EXPOSURE)), observed=K
        ),
        gamma([4, 2, 6], [4, 3, 5.5]),
    ),
    "switch": (
        lambda: pm.Exponential("x", 3),
        lambda x: pm.Poisson("y", m.switch(np.arange(4) < 2, x, 7.0), observed=K),
        gamma(4, 5),
    ),
    "exponential": (gamma_prior, lambda x: pm.Exponential("y", x, observed=Y), gamma(6, 11)),
    "gamma rate": (gamma_prior, lambda x: pm.Gamma("y", 2.5, x, observed=Y), gamma(12, 11)),
    "precision": (gamma_prior, lambda x: pm.Normal("y", 1, tau=x, observed=Y), gamma(4, 8.25)),
    "precision by hand": (
        gamma_prior,
        lambda x: pm.Normal("y", 1, 1 / m.sqrt(2 * x), observed=Y),
        gamma(4, 13.5),
    ),
    "variance": (
        lambda: pm.InverseGamma("x", 2, 3),
        lambda x: pm.Normal("y", 1, m.sqrt(x), observed=Y),
        stats.invgamma(4, scale=8.25),
    ),
    "mean": (normal_prior, lambda x: pm.Normal("y", x, 2, observed=Y), normal(6, 5)),
    "flat mean": (lambda: pm.Flat("x"), lambda x: pm.Normal("y", x, 2, observed=Y), normal(2, 1)),
    "far mean": (
        lambda: pm.Flat("x"),
        lambda x: pm.Normal("y", x / 3, 0.1, observed=1e15),
        stats.norm(3e15, 0.3),
    ),
    "slope": (
        normal_prior,
        lambda x: pm.Normal("y", 1 + x * K, observed=Y),
        normal(4 + K @ (Y - 1), 4 + K @ K),
    ),
    "group means": (
        lambda: normal_prior(shape=3),
        lambda x: pm.Normal("y", x[GROUP], observed=Y),
        normal([6.5, 4, 9.5], [6.0, 4, 6]),
    ),
    "potential": (normal_prior, lambda x: pm.Potential("y", 3 * x - x**2), normal(7, 6)),
    "unrelated": (gamma_prior, lambda x: pm.Cauchy("y", 0, 1), gamma(2, 3)),
}


@pytest.mark.parametrize("case", CLOSED_FORMS)
def test_closed_forms(case):
    prior, use, exact = CLOSED_FORMS[case]
    with pm.Model():
        x = prior()
        use(x)
    found = pm.conjugate_posterior(x)
    assert found.dist.name == exact.dist.name
    assert_allclose([found.mean(), found.std()], [exact.mean(), exact.std()], rtol=1e-10)


def test_the_coin_follows_its_data():
    with pm.Model():
        theta = pm.Beta("theta", alpha=12, beta=12)
        pm.Binomial("y", n=50, p=theta, observed=pm.Data("heads", 10))
        assert pm.conjugate_posterior(theta).args == (22, 52)
        pm.set_data({"heads": 20})
        assert pm.conjugate_posterior("theta").args == (32, 42)


def test_dirichlet():
    with pm.Model():
        w = pm.Dirichlet("w", np.array([1.0, 2.0, 3.0]))
        pm.Categorical("a", w, observed=GROUP)
        pm.Categorical("b", w, observed=1)
        pm.Multinomial("c", 5, w, observed=[[1, 0, 4], [2, 3, 0]])
    assert_allclose(pm.conjugate_posterior(w).alpha, [6, 6, 9])


def test_regression_with_a_correlated_prior():
    X, prior = np.column_stack([np.ones(4), K]), np.array([[2.0, 1.0], [1.0, 3.0]])
    with pm.Model():
        b = pm.MvNormal("b", mu=np.ones(2), cov=prior)
        pm.Normal("y", m.dot(X, b), 0.5, observed=Y)
    covariance = np.linalg.inv(np.linalg.inv(prior) + 4 * X.T @ X)
    found = pm.conjugate_posterior(b)
    assert_allclose(found.cov, covariance)
    assert_allclose(found.mean, covariance @ (np.linalg.solve(prior, np.ones(2)) + 4 * X.T @ Y))


def test_finite_support():
    with pm.Model():
        n = pm.DiscreteUniform("n", 2, 6)
        pm.Binomial("y", n, 0.5, observed=3)
    weights = stats.binom.pmf(3, np.arange(2, 7), 0.5)
    assert_allclose(pm.conjugate_posterior(n).pmf(np.arange(2, 7)), weights / weights.sum())


NEAR_MISSES = {
    "scaled probability": (beta_prior, lambda x: pm.Binomial("y", 5, 0.9 * x, observed=K)),
    "squared probability": (beta_prior, lambda x: pm.Binomial("y", 5, x**2, observed=K)),
    "probability as rate": (beta_prior, lambda x: pm.Poisson("y", x, observed=K)),
    "unnormalised": (beta_prior, lambda x: pm.Categorical("y", m.stack([x, 1.0]), observed=0)),
    "narrow uniform": (lambda: pm.Uniform("x", 0, 0.5), lambda x: pm.Bernoulli("y", x, observed=1)),
    "offset rate": (gamma_prior, lambda x: pm.Poisson("y", x + 1, observed=K)),
    "summed rates": (lambda: gamma_prior(shape=2), lambda x: pm.Poisson("y", x.sum(), observed=K)),
    "multiplied rates": (
        lambda: gamma_prior(shape=2),
        lambda x: pm.Poisson("y", x[0] * x[1], observed=K),
    ),
    "scale": (gamma_prior, lambda x: pm.Normal("y", 0, x, observed=Y)),
    "gamma variance": (gamma_prior, lambda x: pm.Normal("y", 0, m.sqrt(x), observed=Y)),
    "mean and precision": (gamma_prior, lambda x: pm.Normal("y", x, tau=x, observed=Y)),
    "shape": (gamma_prior, lambda x: pm.Gamma("y", x, 1, observed=Y)),
    "upper bound": (gamma_prior, lambda x: pm.Uniform("y", 0, x, observed=0.1)),
    "constraint": (gamma_prior, lambda x: pm.Potential("y", m.switch(x < 5, 0, -np.inf))),
    "zero-inflated": (gamma_prior, lambda x: pm.ZeroInflatedPoisson("y", 0.5, x, observed=K)),
    "truncated prior": (lambda: pm.TruncatedNormal("x", 0, 1, lower=-1), lambda x: None),
    "bounded prior": (lambda: pm.Bound(pm.Gamma, upper=2)("x", 2, 3), lambda x: None),
    "truncated data": (normal_prior, lambda x: pm.TruncatedNormal("y", x, 1, lower=0, observed=Y)),
    "ordered": (lambda: normal_prior(shape=2, transform=pm.transforms.ordered), lambda x: None),
    "ordered rates": (
        lambda: gamma_prior(shape=2, transform=pm.transforms.ordered),
        lambda x: None,
    ),
    "log transform": (lambda: normal_prior(transform=pm.transforms.log), lambda x: None),
    "square": (normal_prior, lambda x: pm.Normal("y", x**2, observed=Y)),
    "step": (normal_prior, lambda x: pm.Normal("y", x + (x > 100), observed=Y)),
    "floor": (normal_prior, lambda x: pm.Normal("y", m.floor(x), observed=Y)),
    "heavy tails": (normal_prior, lambda x: pm.StudentT("y", 4, x, observed=Y)),
    "part of a simplex": (
        lambda: pm.Dirichlet("x", np.ones(3)),
        lambda x: pm.Categorical("y", x[:2], observed=0),
    ),
    "column of simplexes": (
        lambda: pm.Dirichlet("x", np.ones((2, 2))),
        lambda x: pm.Categorical("y", x[:, 0], observed=0),
    ),
    "unknown scale": (normal_prior, lambda x: pm.Normal("y", x, pm.HalfNormal("s"), observed=Y)),
    "improper": (lambda: pm.Flat("x"), lambda x: None),
    "count": (lambda: pm.Poisson("x", 3), lambda x: None),
}


@pytest.mark.parametrize("case", NEAR_MISSES)
def test_near_misses_are_refused(case):
    prior, use = NEAR_MISSES[case]
    with pm.Model():
        x = prior()
        use(x)
    with pytest.raises(ValueError, match="No closed-form posterior was found for 'x'"):
        pm.conjugate_posterior(x)
