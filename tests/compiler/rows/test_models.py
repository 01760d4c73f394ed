"""The pass on models as users write them: it must see through the distributions' own formulas."""

import numpy as np
import pytest
from scipy import stats

import ppl as pm
from ppl.compiler.rows.reduce import reduce_rows, work
from ppl.graph import stabilise

N = 1500
rng = np.random.default_rng(0)
X, DUMMIES, Y = rng.normal(size=(N, 3)), rng.integers(2, size=(N, 3)), rng.normal(size=(N, 3))
GROUP, COUNTS, POSITIVE = rng.integers(8, size=N), rng.integers(3, size=N), rng.gamma(2.0, size=N)


def linear(predictors):
    return pm.Normal("a") + pm.math.dot(predictors, pm.Normal("b", shape=3))


def scale(name="s", shape=()):
    return pm.HalfNormal(name, shape=shape)


def varying_slopes():
    ab = pm.Normal("ab", shape=(8, 2))
    mu = ab[GROUP, 0] + ab[GROUP, 1] * X[:, 0]
    pm.Normal("y", mu, scale(shape=8)[GROUP], observed=Y[:, 0])


def gamma_regression():
    shape = scale()
    pm.Gamma("y", shape, shape / pm.math.exp(linear(DUMMIES)), observed=POSITIVE)


MODELS = {
    "normal": lambda: pm.Normal("y", linear(X), scale(), observed=Y[:, 0]),
    "precision": lambda: pm.Normal("y", linear(X), tau=scale() * POSITIVE, observed=Y[:, 0]),
    "lognormal": lambda: pm.Lognormal("y", linear(X), scale(), observed=POSITIVE),
    "varying slopes": varying_slopes,
    "gamma regression": gamma_regression,
    "poisson": lambda: pm.Poisson("y", POSITIVE * pm.math.exp(linear(DUMMIES)), observed=COUNTS),
    "binomial": lambda: pm.Binomial("y", 2, pm.math.sigmoid(linear(DUMMIES)), observed=COUNTS),
    "negative binomial": lambda: pm.NegativeBinomial(
        "y", pm.math.exp(linear(DUMMIES)), scale(), observed=COUNTS
    ),
    "softmax": lambda: pm.Categorical(
        "y", pm.math.softmax(DUMMIES @ pm.Normal("B", shape=(3, 3))), observed=COUNTS
    ),
    "iid gamma": lambda: pm.Gamma("y", scale("alpha"), scale("beta"), observed=POSITIVE),
    "iid beta": lambda: pm.Beta("y", scale("a"), scale("b"), observed=POSITIVE / (1 + POSITIVE)),
    "multivariate normal": lambda: pm.MvNormal(
        "y", pm.Normal("mu", shape=3), cov=scale() * np.eye(3) + 0.5, observed=Y
    ),
    "multinomial": lambda: pm.Multinomial(
        "y", DUMMIES.sum(axis=1), pm.Dirichlet("p", np.ones(3)), observed=DUMMIES
    ),
}


@pytest.mark.parametrize("name", MODELS)
def test_usual_likelihoods_lose_their_rows_and_keep_their_density(name):
    with pm.Model() as model:
        MODELS[name]()
    assert work(reduce_rows(*stabilise([model.joint().logp()]))) < N

    compiled, reference = model.density(), model.density(backend="autograd")
    state = np.random.default_rng(1).normal(scale=0.5, size=compiled.size)
    for ours, expected in zip(
        compiled.value_and_gradient(state), reference.value_and_gradient(state), strict=True
    ):
        np.testing.assert_allclose(ours, expected, rtol=1e-9, atol=1e-9)


def test_statistics_follow_set_data():
    with pm.Model() as model:
        x, y = pm.Data("x", X[:100, 0]), pm.Data("observed", Y[:100, 0])
        pm.Normal("y", pm.Flat("slope") * x, 2.0, observed=y)
        for rows in (slice(100), slice(100, 200), slice(700)):
            pm.set_data({"x": X[rows, 0], "observed": Y[rows, 0]})
            expected = stats.norm(0.3 * X[rows, 0], 2.0).logpdf(Y[rows, 0]).sum()
            assert model.density().logp(np.array([0.3])) == pytest.approx(expected, rel=1e-12)
