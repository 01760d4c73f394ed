"""Second derivatives where a formula changes its branch, though the function is smooth."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import special, stats

import ppl as pm


def tails(family, reference, x, *point):
    return [
        (lambda v: family.dist(*v).logcdf(x), lambda v: reference(*v).logcdf(x), point),
        (lambda v: family.dist(*v).logsf(x), lambda v: reference(*v).logsf(x), point),
    ]


def alike(function, *point):
    return [(function, function, point)]


def negative_binomial(mu, alpha):
    return stats.nbinom(alpha, alpha / (mu + alpha))


def student(nu, mu, lam):
    return stats.t(nu, mu, lam**-0.5)


CASES = [
    *tails(pm.StudentT, student, 1.0, 3.0, 1.0, 2.0),
    *tails(pm.StudentT, student, 1.0, 0.7, 1.0 + 1e-7, 2.0),
    *tails(pm.StudentT, student, 1.0, 9.0, 1.0006, 2.0),
    *tails(pm.Beta, stats.beta, 0.5, 2.0, 2.0),
    *tails(pm.Beta, stats.beta, 0.2, 1.0, 1.0),
    *tails(pm.NegativeBinomial, negative_binomial, 2, 1.5, 3.0),
    *tails(pm.Gamma, lambda a, b: stats.gamma(a, scale=1 / b), 2.0, 1.0, 1.0),
    *tails(pm.Cauchy, stats.cauchy, 1.0, 1.0, 2.0),
    *tails(pm.Logistic, stats.logistic, 1.0, 1.0, 2.0),
    *alike(np.prod, 0.0, 0.0, 3.0),
    *alike(lambda v: np.cumprod(v).sum(), 2.0, 0.0, 0.0, 0.0),
    *alike(lambda v: np.sum(abs(v) ** 2), 0.0, 1.0),
    *alike(lambda v: np.exp(-((abs(v[0]) / v[1]) ** 2)), 0.0, 2.0),
    *alike(lambda v: (np.linalg.norm(v) / 2) ** 2, 0.0, 0.0),
    *alike(lambda v: np.std(v) ** 2, 1.0, 1.0),
    *alike(lambda v: special.i0(v[0]) + special.i1(v[1]), 0.0, 0.0),
    *alike(lambda v: special.i0(v[0]) + special.i1(v[1]), -1e-9, 1e-12),
    *alike(lambda v: np.logaddexp(*v) + special.betaln(*v), 2.0, 2.0),
]


@pytest.mark.parametrize(("function", "reference", "point"), CASES)
def test_hessian_matches_differences(function, reference, point):
    at, h = np.array(point), 2e-4
    with pm.Model():
        pm.Potential("f", function(pm.Flat("v", shape=len(at), initval=at)))
        found = -pm.find_hessian({"v": at})
    steps = h * np.eye(len(at))
    corners = [
        [
            sum(s * t * reference(at + s * a + t * b) for s in (1, -1) for t in (1, -1))
            for a in steps
        ]
        for b in steps
    ]
    assert_allclose(found, np.array(corners) / (4 * h * h), rtol=1e-5, atol=1e-6)
