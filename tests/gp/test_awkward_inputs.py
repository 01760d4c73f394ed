"""Points that meet, that lie far from the origin, or that carry labels."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy.spatial.distance import cdist

import ppl as pm

cov = pm.gp.cov


@pytest.mark.parametrize("columns", [1, 10])
@pytest.mark.parametrize(
    ("kernel", "curvature"),
    [(cov.Matern52, 5 / 3), (cov.Matern32, 3), (cov.Cosine, 4 * np.pi**2), (cov.ExpQuad, 1)],
)
def test_second_derivative_where_points_meet(kernel, curvature, columns):
    ls, place = 1 + np.arange(columns) / 2, np.full((1, columns), -4.0)
    with pm.Model():
        pm.Potential("k", kernel(columns, ls)(pm.Flat("x", shape=place.shape), place).sum())
        assert_allclose(pm.find_hessian({"x": place}), np.diag(curvature / ls**2), atol=1e-12)


@pytest.mark.parametrize("rows", [6, 700])
@pytest.mark.parametrize("ls", [2.0, np.linspace(1, 3, 12)])
def test_distances_of_many_columns_with_bursts_far_apart(rows, ls):
    X = np.random.default_rng(1).normal(size=(rows, 12))
    X[:, 3] += 3e9 * (np.arange(rows) % 2)
    X[:, 7] += 1e10
    exact = np.exp(-cdist(X, X, "sqeuclidean", w=np.ones(12) / ls**2) / 2)
    assert_allclose(cov.ExpQuad(12, ls)(X).eval(), exact, atol=1e-10)


@pytest.mark.parametrize("W", [[2.0, -1.0], [[2.0], [-1.0]]])
@pytest.mark.parametrize("kappa", [0.5, [0.5], [0.5, 0.5], [[0.5], [0.5]]])
def test_coregion_reads_each_clear_shape(W, kappa):
    assert_allclose(cov.Coregion(1, W, kappa)([1, 0]).eval(), [[1.5, -2], [-2, 4.5]])


@pytest.mark.parametrize("code", [0.5, -1, 2])
def test_coregion_refuses_what_is_no_output(code):
    kernel = cov.Coregion(1, B=np.eye(2))
    with pytest.raises(ValueError, match=f"Coregion.*{code}"):
        kernel([0, code], diag=True)
    with pm.Model(), pytest.raises((ValueError, IndexError)):
        matrix = kernel(pm.Data("output", [0.0, 1.0]))
        pm.set_data({"output": [0, code]})
        matrix.eval()


def test_points_take_the_order_of_their_dimension():
    X = pd.DataFrame({"place": [5.0, 1.0, 2.0]}, ["c", "a", "b"])
    functions = {"mean_func": pm.gp.mean.Linear([1.0]), "cov_func": cov.ExpQuad(1, 1)}
    with pm.Model(coords={"site": ["a", "b", "c"]}) as model:
        f = pm.gp.Latent(**functions).prior("f", X, dims="site")
        pm.gp.Marginal(**functions).marginal_likelihood("y", X, [50, 10, 20], 1, dims="site")
    assert_allclose(f.eval(), [1, 2, 5])
    assert_allclose(model.snapshot().observed_data["y"], [10, 20, 50])


def test_rows_and_columns_are_matched_by_label():
    rng = np.random.default_rng(2)
    table = pd.DataFrame(rng.uniform(size=(7, 4)), list("abcdefg"), ["u", "v", "y", "noise"])
    X, new, ls = table[["u", "v"]], table[["u", "v"]] + 0.3, np.array([0.2, 3.0])
    with pm.Model():
        gp = pm.gp.Marginal(cov_func=cov.ExpQuad(2, ls))
        gp.marginal_likelihood("y", X, table.y[::-1], table.noise[::-1])
    K, cross = (np.exp(-cdist(x / ls, X / ls, "sqeuclidean") / 2) for x in (X, new))
    exact = cross @ np.linalg.solve(K + np.diag(table.noise**2), table.y)
    assert_allclose(gp.predict(new[["v", "u"]])[0], exact)
    with pytest.raises(ValueError, match="pred_noise"):
        gp.predict(new, pred_noise=True)
