"""Links that saturate and rates that vanish, in each distribution that can meet them."""

import mpmath as mp
import numpy as np
import pytest
from numpy.testing import assert_allclose

import ppl as pm
from ppl.math import exp, invprobit, sigmoid, softmax, stack


def s(t):
    return 1 / (1 + mp.exp(-t))


def poisson(k, mu):
    return mu**k * mp.exp(-mu) / mp.factorial(k)


def negative_binomial(k, n, p, q):
    return mp.binomial(k + n - 1, k) * p**n * q**k


def beta(x, a, b):
    return x ** (a - 1) * (1 - x) ** (b - 1) / mp.beta(a, b)


def beta_binomial(k, a, b, n):
    return mp.binomial(n, k) * mp.rf(a, k) * mp.rf(b, n - k) / mp.rf(a + b, n)


def two(t):
    """Stacked probabilities are exact until they underflow, at t = 745."""
    return stack([sigmoid(t), 1 - sigmoid(t)])


# name: the distribution given t, a value, and its density given t
CASES = {
    "Bernoulli-complement": (lambda t: pm.Bernoulli.dist(1 - sigmoid(t)), 1, lambda t: s(-t)),
    "Bernoulli-complement-0": (lambda t: pm.Bernoulli.dist(1 - sigmoid(t)), 0, s),
    "Bernoulli-by-hand": (lambda t: pm.Bernoulli.dist(exp(t) / (1 + exp(t))), 0, lambda t: s(-t)),
    "Bernoulli-probit": (lambda t: pm.Bernoulli.dist(invprobit(t)), 0, lambda t: mp.ncdf(-t)),
    "Bernoulli-probit-1": (lambda t: pm.Bernoulli.dist(invprobit(t)), 1, mp.ncdf),
    "Bernoulli-cloglog": (
        lambda t: pm.Bernoulli.dist(1 - exp(-exp(t / 10))),
        1,
        lambda t: -mp.expm1(-mp.exp(t / 10)),
    ),
    "Bernoulli-cloglog-0": (
        lambda t: pm.Bernoulli.dist(1 - exp(-exp(t / 10))),
        0,
        lambda t: mp.exp(-mp.exp(t / 10)),
    ),
    "Bernoulli-product": (lambda t: pm.Bernoulli.dist(0.5 * sigmoid(t)), 1, lambda t: s(t) / 2),
    "Binomial": (lambda t: pm.Binomial.dist(3, sigmoid(t)), 1, lambda t: 3 * s(t) * s(-t) ** 2),
    "Binomial-probit": (
        lambda t: pm.Binomial.dist(2, invprobit(t)),
        1,
        lambda t: 2 * mp.ncdf(t) * mp.ncdf(-t),
    ),
    "Geometric": (lambda t: pm.Geometric.dist(sigmoid(t)), 3, lambda t: s(t) * s(-t) ** 2),
    "NegativeBinomial-p": (
        lambda t: pm.NegativeBinomial.dist(p=sigmoid(t / 2), n=2),
        3,
        lambda t: negative_binomial(3, 2, s(t / 2), s(-t / 2)),
    ),
    "NegativeBinomial-mu": (
        lambda t: pm.NegativeBinomial.dist(exp(t), 1),
        3,
        lambda t: negative_binomial(3, 1, s(-t), s(t)),
    ),
    "Poisson": (lambda t: pm.Poisson.dist(exp(-abs(t))), 2, lambda t: poisson(2, mp.exp(-abs(t)))),
    "Poisson-exposure": (
        lambda t: pm.Poisson.dist(3 * exp(-abs(t))),
        2,
        lambda t: poisson(2, 3 * mp.exp(-abs(t))),
    ),
    "ZeroInflatedPoisson": (
        lambda t: pm.ZeroInflatedPoisson.dist(sigmoid(t), 2),
        1,
        lambda t: s(t) * poisson(1, 2),
    ),
    "ZeroInflatedPoisson-0": (
        lambda t: pm.ZeroInflatedPoisson.dist(sigmoid(t), 900),
        0,
        lambda t: s(-t) + s(t) * poisson(0, 900),
    ),
    "ZeroInflatedBinomial": (
        lambda t: pm.ZeroInflatedBinomial.dist(0.5, 2, sigmoid(t)),
        1,
        lambda t: s(t) * s(-t),
    ),
    "Beta-mean": (
        lambda t: pm.Beta.dist(mu=sigmoid(t / 10), nu=3),
        0.25,
        lambda t: beta(0.25, 3 * s(t / 10), 3 * s(-t / 10)),
    ),
    "BetaBinomial": (
        lambda t: pm.BetaBinomial.dist(3 * sigmoid(t / 10), 3 * (1 - sigmoid(t / 10)), 4),
        1,
        lambda t: beta_binomial(1, 3 * s(t / 10), 3 * s(-t / 10), 4),
    ),
    "Categorical": (lambda t: pm.Categorical.dist(softmax(stack([t, 0]))), 1, lambda t: s(-t)),
    "Categorical-stacked": (lambda t: pm.Categorical.dist(two(t / 2)), 1, lambda t: s(-t / 2)),
    "Multinomial": (
        lambda t: pm.Multinomial.dist(2, softmax(stack([t, 0]))),
        [1, 1],
        lambda t: 2 * s(t) * s(-t),
    ),
    "OrderedLogistic": (
        lambda t: pm.OrderedLogistic.dist(t, [0, 1]),
        1,
        lambda t: s(t) - s(t - 1),
    ),
    "OrderedProbit": (
        lambda t: pm.OrderedProbit.dist(-abs(t), [0, 1]),
        1,
        lambda t: mp.ncdf(-abs(t)) - mp.ncdf(-abs(t) - 1),
    ),
    "Mixture": (
        lambda t: pm.Mixture.dist(
            softmax(stack([t, 0])), [pm.Constant.dist(0), pm.Constant.dist(1)]
        ),
        1,
        lambda t: s(-t),
    ),
    "Mixture-stacked": (
        lambda t: pm.Mixture.dist(two(t / 2), [pm.Constant.dist(0), pm.Constant.dist(1)]),
        1,
        lambda t: s(-t / 2),
    ),
    "NormalMixture-far": (
        lambda t: pm.NormalMixture.dist([0.5, 0.5], stack([t, t + 1]), 1),
        0,
        lambda t: (mp.npdf(t) + mp.npdf(t + 1)) / 2,
    ),
    "Poisson-no-exposure": (lambda t: pm.Poisson.dist(0 * exp(t / 10)), 0, lambda t: 1),
    "NegativeBinomial-no-exposure": (
        lambda t: pm.NegativeBinomial.dist(0 * exp(t / 10), 1 + t**2),
        0,
        lambda t: 1,
    ),
    "ZeroInflatedPoisson-no-exposure": (
        lambda t: pm.ZeroInflatedPoisson.dist(sigmoid(t), 0 * exp(t / 10)),
        0,
        lambda t: 1,
    ),
    "Binomial-no-trials": (lambda t: pm.Binomial.dist(0, invprobit(t)), 0, lambda t: 1),
    "Multinomial-impossible-class": (
        lambda t: pm.Multinomial.dist(1, np.array([0, 1, 1]) * stack([t**2, t**2, 1])),
        [0, 0, 1],
        lambda t: 1 / (1 + t**2),
    ),
}


@pytest.mark.parametrize("name", CASES)
def test_compiled_density_and_gradient_stay_exact(name):
    distribution, value, density = CASES[name]
    with pm.Model() as model:
        model.Var("y", distribution(pm.Flat("t")), data=value)
    compiled, found, expected = model.density(), [], []
    for t in (-800, -40, 1.5, 40, 800):
        with mp.workdps(400):
            t, h = mp.mpf(t), mp.mpf("1e-20")
            logp, ahead = mp.log(density(t)), mp.log(density(t + h))
            expected.append([float(logp), float((ahead - logp) / h)])
        logp, (slope,) = compiled.value_and_gradient(np.array([float(t)]))
        found.append([logp, slope])
    assert_allclose(found, expected, rtol=1e-8, atol=1e-9)
