"""`WishartBartlett` is a function that declares variables, so it has no row in the table."""

import numpy as np
import pytest
from scipy import stats

import ppl as pm

SCALE = np.array([[2.0, 0.6, -0.3], [0.6, 1.0, 0.2], [-0.3, 0.2, 0.5]])
NU = 6


def assert_wishart(draws, nu, scale):
    exact = stats.wishart(nu, scale)
    error = np.sqrt(exact.var() / len(draws))
    assert np.abs((draws.mean(axis=0) - exact.mean()) / error).max() < 5
    np.testing.assert_allclose(draws.var(axis=0), exact.var(), rtol=0.15)


@pytest.mark.parametrize("is_cholesky", [False, True])
@pytest.mark.parametrize("return_cholesky", [False, True])
def test_prior_draws_are_wishart(is_cholesky, return_cholesky):
    S = np.linalg.cholesky(SCALE) if is_cholesky else SCALE
    with pm.Model():
        pm.WishartBartlett("w", S, NU, is_cholesky, return_cholesky)
        draws = pm.sample_prior_predictive(10_000, random_seed=1)["w"]
    assert_wishart(draws @ draws.swapaxes(1, 2) if return_cholesky else draws, NU, SCALE)


def test_posterior_of_a_precision_is_the_conjugate_wishart():
    y = np.random.default_rng(1).normal(size=(12, 3))
    with pm.Model():
        pm.MvNormal("y", np.zeros(3), tau=pm.WishartBartlett("w", SCALE, NU), observed=y)
        trace = pm.sample(2500, random_seed=1, progressbar=False)
    assert_wishart(trace["w"], NU + len(y), np.linalg.inv(np.linalg.inv(SCALE) + y.T @ y))


def test_initval_is_the_matrix_at_the_start():
    start = np.array([[3.0, 1.0, 0.0], [1.0, 2.0, -0.5], [0.0, -0.5, 1.0]])
    with pm.Model() as model:
        w = pm.WishartBartlett("w", SCALE, NU, initval=start)
    np.testing.assert_allclose(model.fn(w)(model.test_point), start, atol=1e-12)


@pytest.mark.parametrize("side", [0, 2])
def test_initval_of_another_shape_is_refused_and_declares_nothing(side):
    with pm.Model() as model, pytest.raises(ValueError, match=r"'w'.*initval has shape.*\(3, 3\)"):
        pm.WishartBartlett("w", SCALE, NU, testval=np.eye(side))
    assert not model.named_vars
