"""What one observation's log-likelihood is, where labels or gaps make that a question."""

import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import stats

import ppl as pm

Y = np.array([-1.2, 0.4, 2.0, 0.9])
W = np.array([[0.2, 0.7]])
LABELS = np.array([[[0, 1, 1, 0], [1, 1, 0, 0]]])
w = W[..., None]


def terms(model, **draws):
    trace = pickle.loads(pickle.dumps(pm.Trace({"w": W, **draws}, model=model)))
    return {name: each.values for name, each in trace.group("log_likelihood").items()}


def test_the_label_of_a_row_is_summed_out():
    with pm.Model() as model:
        share = pm.Beta("w", 1, 1)
        z = pm.Categorical("z", pm.math.stack([share, (1 - share) / 2, (1 - share) / 2]), shape=4)
        pm.Normal("y", pm.math.constant([-1.0, 0, 3])[z], 1, observed=Y)
    pdf = stats.norm.pdf
    exact = w * pdf(Y, -1) + (1 - w) / 2 * (pdf(Y) + pdf(Y, 3))
    assert_allclose(terms(model, z=LABELS)["y"], np.log(exact))


def test_two_labels_a_gap_and_an_impossible_value():
    counts = np.array([0, 3, np.nan, 1])
    with pm.Model() as model:
        present = pm.Bernoulli("present", pm.Beta("w", 1, 1), shape=4)
        pm.Poisson("y", present * pm.DiscreteUniform("rate", 1, 3, shape=4), observed=counts)
    found = terms(model, present=LABELS, rate=LABELS + 1, y_missing=np.zeros((1, 2, 1), int))
    seen = counts[[0, 1, 3]]
    exact = (1 - w) * (seen == 0) + w * stats.poisson.pmf(seen, [[1], [2], [3]]).mean(axis=0)
    assert_allclose(found["y"], np.log(exact))


def test_a_label_that_two_variables_read_is_weighted_by_the_other():
    with pm.Model() as model:
        z = pm.Bernoulli("z", pm.Beta("w", 1, 1), shape=4)
        pm.Normal("x", 2 * z, 1, observed=Y[::-1])
        pm.Normal("y", z, 1, observed=Y)
    off, on = (1 - w) * stats.norm.pdf(Y[::-1]), w * stats.norm.pdf(Y[::-1], 2)
    exact = (off * stats.norm.pdf(Y) + on * stats.norm.pdf(Y, 1)) / (off + on)
    assert_allclose(terms(model, z=LABELS)["y"], np.log(exact))


def test_labels_in_a_chain_are_summed_out_given_their_neighbours():
    with pm.Model() as model:
        z = pm.Bernoulli("z", 0.5, shape=4)
        pm.Potential("alike", pm.Beta("w", 1, 1) * pm.math.eq(z[1:], z[:-1]).sum())
        pm.Normal("y", z, 1, observed=Y)
    spins = np.pad(2 * LABELS - 1, [(0, 0), (0, 0), (1, 1)])
    on = 1 / (1 + np.exp(-w * (spins[..., 2:] + spins[..., :-2])))
    exact = (1 - on) * stats.norm.pdf(Y) + on * stats.norm.pdf(Y, 1)
    assert_allclose(terms(model, z=LABELS)["y"], np.log(exact))


def test_the_label_of_a_small_group_is_weighted_by_its_other_rows():
    with pm.Model() as model:
        z = pm.Bernoulli("z", pm.Beta("w", 1, 1), shape=2)
        pm.Normal("y", z[[0, 0, 0, 1]], 1, observed=Y)
    off, on = stats.norm.pdf(Y), stats.norm.pdf(Y, 1)

    def evidence(rows):
        return np.log((1 - W) * off[rows].prod() + W * on[rows].prod())

    exact = [evidence([0, 1, 2]) - evidence(rest) for rest in ([1, 2], [0, 2], [0, 1])]
    assert_allclose(terms(model, z=LABELS[..., :2])["y"], np.dstack([*exact, evidence([3])]))


def test_a_label_of_the_whole_data_stays_as_drawn():
    with pm.Model() as model:
        pm.Normal("y", pm.Bernoulli("z", pm.Beta("w", 1, 1)), 1, observed=Y)
    assert_allclose(terms(model, z=LABELS[..., 0])["y"], stats.norm.logpdf(Y, LABELS[..., :1]))


@pytest.mark.parametrize("spread", ["cov", "tau", "chol"])
def test_a_label_that_picks_a_covariance(spread):
    covs = np.array([[[1, 0.5], [0.5, 1]], [[3, -1], [-1, 2]]])
    given = {"cov": covs, "tau": np.linalg.inv(covs), "chol": np.linalg.cholesky(covs)}[spread]
    rows = np.c_[Y, Y[::-1]]
    with pm.Model() as model:
        share = pm.Beta("w", 1, 1)
        picked = (pm.math.constant(given) + 0 * share)[pm.Bernoulli("z", share, shape=4)]
        pm.MvNormal("y", np.zeros(2), **{spread: picked}, observed=rows)
    off, on = (stats.multivariate_normal.pdf(rows, cov=cov) for cov in covs)
    assert_allclose(terms(model, z=LABELS)["y"], np.log((1 - w) * off + w * on))


@pytest.mark.parametrize("nu", [None, 4.0])
@pytest.mark.parametrize("spread", ["cov", "tau", "chol"])
def test_a_row_with_a_gap_has_the_marginal_density_of_the_rest(spread, nu):
    cov = np.array([[2, 0.6, 0.3], [0.6, 1, -0.4], [0.3, -0.4, 1.5]])
    given = {"cov": cov, "tau": np.linalg.inv(cov), "chol": np.linalg.cholesky(cov)}[spread]
    nan = np.nan
    rows = np.array([[1, nan, 2], [0, 1, -1], [nan, nan, nan], [nan, 2, nan], [3, nan, 0]])
    means = np.arange(15.0).reshape(5, 3) / 10
    with pm.Model() as model:
        family, more = (pm.MvStudentT, {"nu": nu}) if nu else (pm.MvNormal, {})
        family("y", mu=pm.Beta("w", 1, 1) * means, **{spread: given}, **more, observed=rows)
    exact = []
    for row in 0, 1, 3, 4:
        seen = ~np.isnan(rows[row])
        at = W[0, 1] * means[row, seen], cov[np.ix_(seen, seen)]
        marginal = stats.multivariate_t(*at, nu) if nu else stats.multivariate_normal(*at)
        exact.append(marginal.logpdf(rows[row, seen]))
    assert_allclose(terms(model)["y"][0, 1], exact)


def test_the_regime_of_each_step_of_a_series_is_summed_out():
    with pm.Model() as model:
        share = pm.Beta("w", 1, 1)
        pm.GaussianRandomWalk("y", sigma=1 + share * pm.Bernoulli("z", share, shape=4), observed=Y)
    exact = (1 - w) * stats.norm.pdf(np.diff(Y)) + w * stats.norm.pdf(np.diff(Y), 0, 1 + w)
    found = terms(model, z=LABELS)["y"]
    assert_allclose(found[..., 1:], np.log(exact))
    assert not found[..., 0].any()
