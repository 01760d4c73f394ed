import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
from scipy import stats

import ppl as pm
from tests.steps import harness

cov = pm.gp.cov
X, NEW = np.array([[0.0], [1.0], [2.5], [4.0], [6.0]]), np.array([[0.5], [3.0], [9.0]])
Y = np.array([0.3, 1.0, 0.2, -1.1, 0.4])


def k(a, b, ls=1.2, variance=4.0):
    return variance * np.exp(-((a - b.T) ** 2) / (2 * ls**2))


def conditioned(residuals, own, cross, new):
    weights = np.linalg.solve(own, cross).T
    return weights @ residuals, new - weights @ cross


def assert_normal(draws, mean, covariance):
    white = np.linalg.solve(np.linalg.cholesky(covariance), (draws - mean).T)
    np.testing.assert_allclose(white.mean(axis=1), 0, atol=4.5 / len(draws) ** 0.5)
    np.testing.assert_allclose(np.cov(white), np.eye(len(mean)), atol=6 / len(draws) ** 0.5)


@pytest.mark.parametrize("unit", [1.0, 1e-5, 1e6])
def test_marginal_matches_the_closed_form(unit):
    with pm.Model() as model:
        ls, eta, sigma = (pm.HalfFlat(name) for name in ("ls", "eta", "sigma"))
        gp = pm.gp.Marginal(pm.gp.mean.Constant(unit), eta**2 * cov.ExpQuad(1, ls))
        y = gp.marginal_likelihood("y", X, Y * unit, noise=sigma)
    point, own = {"ls": 1.2, "eta": 2 * unit, "sigma": 0.3 * unit}, k(X, X) + 0.09 * np.eye(5)
    logp = stats.multivariate_normal.logpdf(Y - 1, cov=own) - 5 * np.log(unit)
    assert y.logp(point) == pytest.approx(logp)
    assert model.density(jacobian=False).logp(model.dict_to_array(point)) == pytest.approx(logp)
    mean, covariance = conditioned(Y - 1, own, k(X, NEW), k(NEW, NEW))
    mean, covariance = (mean + 1) * unit, covariance * unit**2
    for options, spread in [
        ({}, covariance),
        ({"diag": True}, np.diag(covariance)),
        ({"diag": True, "pred_noise": True}, np.diag(covariance) + 0.09 * unit**2),
    ]:
        found = gp.predict(NEW, point, **options)
        np.testing.assert_allclose(found[0], mean)
        np.testing.assert_allclose(found[1], spread)
    with model:
        gp.conditional("new", NEW)
        draws = pm.sample_posterior_predictive([point], 500, var_names=["new"], random_seed=1)
    assert_normal(draws["new"], mean, covariance)
    with pytest.raises(ValueError, match="needs a value of 'sigma'"):
        gp.predict(NEW, {"ls": 1, "eta": 1})


def test_without_noise_it_interpolates_data_in_any_container():
    with pm.Model():
        gp = pm.gp.Marginal(cov_func=cov.Matern52(1, 2))
        gp.marginal_likelihood("y", pd.Series(X[:, 0], index=range(5, 0, -1)), list(Y), noise=0)
    np.testing.assert_allclose(gp.predict(X, diag=True), [Y, np.zeros(5)], atol=1e-9)


def test_a_summand_given_the_sum():
    slow, fast = (pm.gp.Marginal(cov_func=4 * cov.ExpQuad(1, ls)) for ls in (5, 1.2))
    whole = slow + fast
    with pm.Model():
        whole.marginal_likelihood("y", X, Y, noise=0.3)
    expected = conditioned(Y, k(X, X) + k(X, X, 5) + 0.09 * np.eye(5), k(X, NEW), k(NEW, NEW))
    for given in {"gp": whole}, {"gp": whole, "X": X, "y": Y, "noise": 0.3}:
        for found, exact in zip(fast.predict(NEW, given=given), expected, strict=True):
            np.testing.assert_allclose(found, exact)
    with pytest.raises(ValueError, match="nothing to condition on"):
        fast.predict(NEW)


def test_data_may_change_length():
    with pm.Model() as model:
        gp = pm.gp.Marginal(cov_func=4 * cov.ExpQuad(1, pm.HalfFlat("ls")))
        y = gp.marginal_likelihood("y", pm.Data("X", X[:3]), pm.Data("data", Y[:3]), noise=0.3)
        gp.conditional("new", pm.Data("Xnew", NEW[:2]))
        pm.set_data({"X": X, "data": Y, "Xnew": NEW})
    own, point = k(X, X) + 0.09 * np.eye(5), {"ls": 1.2}
    assert y.logp(point | {"new": 0}) == pytest.approx(stats.multivariate_normal.logpdf(Y, cov=own))
    draws = pm.sample_posterior_predictive([point], 500, model, ["new"], random_seed=1)
    assert_normal(draws["new"], *conditioned(Y, own, k(X, NEW), k(NEW, NEW)))


@pytest.mark.parametrize("reparameterize", [True, False])
def test_latent_with_normal_noise_agrees_with_the_closed_form(reparameterize):
    with pm.Model():
        gp = pm.gp.Latent(pm.gp.mean.Constant(1), 4 * cov.ExpQuad(1, 1.2))
        pm.Normal("y", gp.prior("f", X, reparameterize), 0.5, observed=Y)
        trace = pm.sample(500, random_seed=1, **harness.QUIET)
        gp.conditional("new", NEW)
        draws = pm.sample_posterior_predictive(trace, var_names=["new"], random_seed=1)["new"]
    mean, covariance = conditioned(Y - 1, k(X, X) + 0.25 * np.eye(5), k(X, NEW), k(NEW, NEW))
    for i in range(3):
        exact = stats.norm(1 + mean[i], covariance[i, i] ** 0.5)
        harness.assert_moments_within_mcse(draws[:, i].reshape(4, -1), exact)


def test_student_process_is_consistent_with_its_joint_distribution():
    with pm.Model():
        gp = pm.gp.TP(cov_func=4 * cov.ExpQuad(1, 1.2), nu=5)
        f, new = gp.prior("f", X, reparameterize=False), gp.conditional("new", NEW)
    both, point = np.vstack([X, NEW]), {"f": Y, "new": [1.0, 0.0, 2.0]}
    exact = stats.multivariate_t.logpdf([*Y, *point["new"]], shape=k(both, both), df=5)
    assert f.logp(point) + new.logp(point) == pytest.approx(exact, abs=0.01)
    with pm.Model():
        pm.gp.TP(cov_func=4 * cov.ExpQuad(1, 1.2), nu=5).prior("f", X)
        draws = pm.sample_prior_predictive(20_000, random_seed=1)["f"]
    assert stats.kstest(draws[:, 3], stats.t(5, scale=2).cdf).pvalue > 0.001


def test_kronecker_process_is_the_process_on_the_grid():
    grid, new = pm.math.cartesian(X, NEW), np.array([[0.4, 1.0], [5.0, 8.0]])

    def product(a, b):
        return k(a[:, :1], b[:, :1], 1, 1) * k(a[:, 1:], b[:, 1:], 3, 1)

    with pm.Model():
        gp = pm.gp.LatentKron(cov_funcs=[cov.ExpQuad(1, 1), cov.ExpQuad(1, 3)])
        f, predicted = gp.prior("f", Xs=[X, NEW]), gp.conditional("new", new)
        assert_normal(
            pm.sample_prior_predictive(2000, random_seed=1)["f"], np.zeros(15), product(grid, grid)
        )
    point = {"f_rotated_": np.linspace(-1, 1, 15), "new": [0.1, 0.2]}
    values = f.eval({predicted.model["f_rotated_"]: point["f_rotated_"]})
    moments = conditioned(values, product(grid, grid), product(grid, new), product(new, new))
    exact = stats.multivariate_normal.logpdf(point["new"], *moments)
    assert predicted.logp(point) == pytest.approx(exact, abs=0.01)


@pytest.mark.parametrize("approx", ["FITC", "VFE", "DTC"])
def test_sparse_matches_its_dense_form(approx):
    inducing = np.array([[1.0], [4.5]])

    def q(a, b):
        return k(a, inducing) @ np.linalg.solve(k(inducing, inducing), k(inducing, b))

    with pm.Model() as model:
        gp = pm.gp.MarginalSparse(cov_func=4 * cov.ExpQuad(1, 1.2), approx=approx)
        gp.marginal_likelihood("y", X, inducing, Y, noise=0.5)
    rest = np.diag(k(X, X) - q(X, X))
    own = q(X, X) + np.diag(0.25 + rest * (approx == "FITC"))
    exact = stats.multivariate_normal.logpdf(Y, cov=own) - (approx == "VFE") * rest.sum() / 0.5
    assert model.logp() == pytest.approx(exact, abs=1e-4)
    expected = conditioned(Y, own, q(X, NEW), k(NEW, NEW))
    for found, moment in zip(gp.predict(NEW), expected, strict=True):
        np.testing.assert_allclose(found, moment, atol=1e-5)


def test_bad_data_are_named():
    gp = pm.gp.Marginal(cov_func=cov.ExpQuad(1, 1))
    with pm.Model():
        with pytest.raises(ValueError, match="y of 'obs' must be finite"):
            gp.marginal_likelihood("obs", X, [1, 2, None, 4, 5], noise=1)
        with pytest.raises(ValueError, match="X has 5 rows"):
            gp.marginal_likelihood("obs", X, Y[1:], noise=1)
    with pytest.raises(TypeError, match="cov_func="):
        pm.gp.Latent(cov.ExpQuad(1, 1))


def test_helpers():
    centres = pm.gp.util.kmeans_inducing_points(2, [[0, 7], [2, 7], [100, 7], [102, 7]])
    np.testing.assert_allclose(np.sort(centres, axis=0), [[1, 7], [101, 7]])
    figure, ax = plt.subplots()
    pm.gp.util.plot_gp_dist(ax, np.arange(101.0)[:, None] + np.zeros(3), NEW)
    heights = ax.collections[0].get_paths()[0].vertices[:, 1]
    assert (heights.min(), heights.max(), len(ax.lines)) == (1, 99, 30)
    plt.close(figure)
