"""Inducing points, grids, several outputs, and the keywords of later PyMC."""

import numpy as np
import pytest
from scipy import stats

import ppl as pm
from tests.gp.test_processes import NEW, X, Y, assert_normal, conditioned, k

cov = pm.gp.cov


def test_marginal_approx_is_the_lower_bound_with_the_given_jitter():
    inducing = np.array([[1.0], [4.5]])

    def q(a, b):
        return k(a, inducing) @ np.linalg.solve(
            k(inducing, inducing) + 0.1 * np.eye(2), k(inducing, b)
        )

    with pm.Model() as model:
        gp = pm.gp.MarginalApprox(cov_func=4 * cov.ExpQuad(1, 1.2))
        gp.marginal_likelihood("y", X, inducing, Y, 0.5, 0.1)
    own = q(X, X) + 0.25 * np.eye(5)
    exact = stats.multivariate_normal.logpdf(Y, cov=own) - np.trace(k(X, X) - q(X, X)) / 0.5
    assert model.logp() == pytest.approx(exact) and "marginalapprox_loglik_y" in model
    mean, covariance = conditioned(Y, own, q(X, NEW), k(NEW, NEW))
    given = {"X": X, "Xu": inducing, "y": Y, "sigma": 0.5}
    found = gp.predict(NEW, diag=True, pred_noise=True, given=given, model=model)
    np.testing.assert_allclose(found, [mean, np.diag(covariance) + 0.25])


def test_marginal_kron_is_the_process_on_the_grid():
    axes, rng = [X, NEW, np.array([[0.0], [1.0]])], np.random.default_rng(0)
    grid, new, y = pm.math.cartesian(*axes), rng.uniform(0, 4, (4, 3)), rng.normal(size=(5, 3, 2))

    def product(a, b):
        return np.prod([k(a[:, [i]], b[:, [i]], ls, 1) for i, ls in enumerate([1.2, 3, 2])], axis=0)

    with pm.Model() as model:
        functions = [cov.ExpQuad(1, ls) for ls in (pm.HalfFlat("ls"), 3, 2)]
        gp = pm.gp.MarginalKron(mean_func=pm.gp.mean.Constant(1), cov_funcs=functions)
        observed = gp.marginal_likelihood("y", axes, y, sigma=0.5)
    own, point = product(grid, grid) + 0.25 * np.eye(30), {"ls": 1.2}
    assert observed.logp(point) == pytest.approx(
        stats.multivariate_normal.logpdf(y.ravel() - 1, cov=own)
    )
    mean, covariance = conditioned(y.ravel() - 1, own, product(grid, new), product(new, new))
    np.testing.assert_allclose(gp.predict(new, point)[1], covariance)
    found = gp.predict(new, point, diag=True, pred_noise=True)
    np.testing.assert_allclose(found, [mean + 1, np.diag(covariance) + 0.25])
    with model:
        gp.conditional("joint", pm.Data("Xnew", new[:2]))
        gp.conditional("apart", model["Xnew"], diag=True)
        pm.set_data({"Xnew": new})
        draws = pm.sample_posterior_predictive(
            [point], 400, var_names=["joint", "apart"], random_seed=1
        )
        with pytest.raises(ValueError, match=r"y of 'z' has shape \(3, 5, 2\)"):
            gp.marginal_likelihood("z", axes, y.swapaxes(0, 1), sigma=0.5)
    assert_normal(draws["joint"], mean + 1, covariance)
    assert_normal(draws["apart"], mean + 1, np.diag(np.diag(covariance)))


def test_marginal_with_several_outputs_and_jitter():
    with pm.Model() as model:
        gp = pm.gp.Marginal(cov_func=4 * cov.ExpQuad(1, 1.2))
        gp.marginal_likelihood("y", X, y := np.array([Y, Y**2]), sigma=0.3, jitter=0.01)
    own = k(X, X) + 0.1 * np.eye(5)
    assert model.logp() == pytest.approx(stats.multivariate_normal.logpdf(y, cov=own).sum())
    mean, covariance = conditioned(y.T, own, k(X, NEW), k(NEW, NEW))
    found = gp.predict(NEW, jitter=0.5)
    np.testing.assert_allclose(found[0], mean.T)
    np.testing.assert_allclose(found[1], covariance + 0.5 * np.eye(3))


@pytest.mark.parametrize("options", [{"n_outputs": 2}, {"dims": ("output", "point")}])
@pytest.mark.parametrize("nu", [None, 5])
def test_several_outputs_are_independent_processes(options, nu):
    def process():
        kernel = 4 * cov.ExpQuad(1, 1.2)
        return pm.gp.TP(scale_func=kernel, nu=nu) if nu else pm.gp.Latent(cov_func=kernel)

    with pm.Model(coords={"output": ["a", "b"], "point": range(5)}) as model:
        rotated = process().prior("g", X, **options)
        gp = process()
        f, new = gp.prior("f", X, reparameterize=False, **options), gp.conditional("new", NEW)
    both, values = np.vstack([X, NEW]), np.array([[*Y, 1, 0, 2], [*-Y, 0, 1, 1]])
    joint = (
        stats.multivariate_t(shape=k(both, both), df=nu)
        if nu
        else stats.multivariate_normal(cov=k(both, both))
    )
    point = model.test_point | {
        "f": values[:, :5],
        "new": values[:, 5:],
        "g_rotated_": values[:, :5],
    }
    assert f.logp(point) + new.logp(point) == pytest.approx(joint.logpdf(values).sum(), abs=0.02)
    if not nu:
        expected = values[:, :5] @ np.linalg.cholesky(k(X, X)).T
        np.testing.assert_allclose(model.fn(rotated)(point), expected, atol=1e-5)


def test_calls_that_mean_something_else_in_later_pymc_are_refused():
    kernel = cov.ExpQuad(1, 1)
    with pm.Model():
        with pytest.raises(TypeError, match="n_outputs by keyword"):
            pm.gp.Latent(cov_func=kernel).prior("f", X, 3)
        with pytest.raises(TypeError, match="write jitter="):
            pm.gp.Marginal(cov_func=kernel).marginal_likelihood("y", X, Y, 0.3, 1e-4)
        with pytest.raises(TypeError, match="Give `approx`"):
            pm.gp.MarginalSparse(cov_func=kernel).marginal_likelihood("y", X, NEW, Y, sigma=0.3)


def test_periodic_forms_and_a_function_of_distance():
    class Cauchy(cov.Stationary):
        def full_from_distance(self, dist, squared=False):
            return 1 / (1 + (dist if squared else dist**2))

    gaps = X - NEW.T
    np.testing.assert_allclose(Cauchy(1, 2)(X, NEW).eval(), 1 / (1 + gaps**2 / 4))
    wrapped = cov.WrappedPeriodic(cov.Matern12(1, 0.5), period=4)
    np.testing.assert_allclose(wrapped(X, NEW).eval(), np.exp(-2 * abs(np.sin(np.pi * gaps / 4))))
    d = abs(np.angle(np.exp(2j * np.pi * gaps / 7))) / np.pi
    np.testing.assert_allclose(
        cov.Circular(1, 7)(X, NEW).eval(), (1 + 4 * d) * (1 - d) ** 4, atol=1e-12
    )
