import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import stats

import ppl as pm

P = np.array([[0.2, 0.5, 0.7], [0.3, 0.4, 0.9]])
ROWS = np.array([[1, 4], [2, 3], [5, 0]])
Y = np.array([0.3, 1.2, 2.5])

# The observed variable given p, and SciPy's log density of each observation.
CASES = {
    "scalar": (lambda p: pm.Binomial("y", 9, p, observed=3), lambda p: stats.binom.logpmf(3, 9, p)),
    "matrix": (
        lambda p: pm.Poisson("y", p, observed=ROWS),
        lambda p: stats.poisson.logpmf(ROWS, p),
    ),
    "gaps": (
        lambda p: pm.Normal("y", p, 2, observed=[0.3, np.nan, 2.5]),
        lambda p: stats.norm.logpdf([0.3, 2.5], p, 2),
    ),
    "categorical": (
        lambda p: pm.Categorical("y", pm.math.stack([1 - p, p]), observed=[0, 1, 1]),
        lambda p: stats.bernoulli.logpmf([0, 1, 1], p),
    ),
    "multinomial": (
        lambda p: pm.Multinomial("y", 5, pm.math.stack([p, 1 - p]), observed=ROWS),
        lambda p: stats.multinomial.logpmf(ROWS, 5, [p, 1 - p]),
    ),
    "multivariate normal": (
        lambda p: pm.MvNormal("y", np.zeros(2), cov=np.eye(2) + p, observed=ROWS),
        lambda p: stats.multivariate_normal.logpdf(ROWS, np.zeros(2), np.eye(2) + p),
    ),
    "mixture": (
        lambda p: pm.NormalMixture("y", pm.math.stack([p, 1 - p]), [0, 2], 1, observed=Y),
        lambda p: np.log(p * stats.norm.pdf(Y) + (1 - p) * stats.norm.pdf(Y, 2)),
    ),
}


@pytest.mark.parametrize("case", CASES)
def test_there_is_one_term_for_each_observation(case):
    observe, exact = CASES[case]
    with pm.Model() as model:
        observe(pm.Beta("p", 2, 2))
    trace = pm.Trace({"p": P, "y_missing": np.zeros((2, 3, 1))}, model=model)
    expected = np.array([[exact(p) for p in chain] for chain in P])
    assert trace.log_likelihood["y"].shape == expected.shape
    assert_allclose(trace.log_likelihood["y"], expected)
