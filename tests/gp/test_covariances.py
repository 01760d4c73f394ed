import autograd
import numpy as np
import pytest
from scipy import special
from scipy.spatial.distance import cdist

import ppl as pm

cov = pm.gp.cov
RNG = np.random.default_rng(0)
X, XS = RNG.normal(size=(5, 2)), RNG.normal(size=(3, 2))
LS = np.array([0.7, 2.0])


def matern(nu):
    def k(a, b):
        z = np.sqrt(2 * nu) * max(r(a, b), 1e-12)
        return 2 ** (1 - nu) / special.gamma(nu) * z**nu * special.kv(nu, z)

    return k


def r(a, b):
    return np.linalg.norm((a - b) / LS)


def bell(a, b, ls=1.0):
    return np.exp(-np.sum((a - b) ** 2) / (2 * ls**2))


def gibbs(a, b):
    p, q = np.exp([a[1], b[1]])
    return np.sqrt(2 * p * q / (p * p + q * q)) * np.exp(-((a[1] - b[1]) ** 2) / (p * p + q * q))


UNIT = cov.ExpQuad(2, 1.0)
CASES = {
    "ExpQuad": (cov.ExpQuad(2, LS), lambda a, b: bell(a / LS, b / LS)),
    "ls_inv": (cov.ExpQuad(2, ls_inv=4), lambda a, b: bell(a, b, 0.25)),
    "active_dims": (cov.ExpQuad(2, 3, active_dims=[1]), lambda a, b: bell(a[1], b[1], 3)),
    "RatQuad": (cov.RatQuad(2, 3, LS), lambda a, b: (1 + r(a, b) ** 2 / 6) ** -3),
    "Matern52": (cov.Matern52(2, LS), matern(2.5)),
    "Matern32": (cov.Matern32(2, LS), matern(1.5)),
    "Matern12": (cov.Matern12(2, LS), matern(0.5)),
    "Exponential": (cov.Exponential(2, 2), lambda a, b: np.exp(-np.linalg.norm(a - b) / 4)),
    "Cosine": (cov.Cosine(2, LS), lambda a, b: np.cos(2 * np.pi * r(a, b))),
    "Periodic": (cov.Periodic(2, 3, LS), lambda a, b: bell(np.sin(np.pi * (a - b) / 3) / LS, 0)),
    "Linear": (cov.Linear(2, 1), lambda a, b: (a - 1) @ (b - 1)),
    "Polynomial": (cov.Polynomial(2, 1, 3, 2), lambda a, b: ((a - 1) @ (b - 1) + 2) ** 3),
    "Constant": (cov.Constant(2), lambda a, b: 2),
    "WarpedInput": (cov.WarpedInput(2, UNIT, pow, (3,)), lambda a, b: bell(a**3, b**3)),
    "ScaledCov": (cov.ScaledCov(2, UNIT, lambda x: x[:, 0]), lambda a, b: a[0] * b[0] * bell(a, b)),
    "Gibbs": (cov.Gibbs(2, np.exp, active_dims=[1]), gibbs),
    "Kron": (cov.Kron([cov.ExpQuad(1, ls) for ls in LS]), lambda a, b: bell(a / LS, b / LS)),
    "algebra": (
        1 + np.float64(2) * UNIT**2 * cov.Linear(2, 0) + pm.math.constant(3.0) * UNIT,
        lambda a, b: 1 + 2 * bell(a, b) ** 2 * (a @ b) + 3 * bell(a, b),
    ),
}


@pytest.mark.parametrize("name", CASES)
def test_matrix_cross_matrix_and_diagonal(name):
    function, exact = CASES[name]
    np.testing.assert_allclose(function(X).eval(), cdist(X, X, exact), atol=1e-9)
    np.testing.assert_allclose(function(X, XS).eval(), cdist(X, XS, exact), atol=1e-9)
    np.testing.assert_allclose(function(X, diag=True).eval(), np.diag(cdist(X, X, exact)))


def test_noise_matrices_and_outputs():
    noise = cov.WhiteNoise(2)
    np.testing.assert_array_equal((np.ones((5, 5)) + noise)(X).eval(), 1 + 4 * np.eye(5))
    np.testing.assert_array_equal(noise(X, XS).eval(), np.zeros((5, 3)))
    outputs = cov.Coregion(1, W=[[1], [2]], kappa=[1, 3])
    np.testing.assert_array_equal(outputs([1, 0], [0, 1, 1]).eval(), [[2, 7, 7], [2, 2, 2]])


@pytest.mark.parametrize("columns", [1, 12])
def test_points_far_from_the_origin_keep_their_distances(columns):
    near = RNG.integers(5, size=(4, columns))
    found = cov.ExpQuad(columns, 3)(near + 1.7e9).eval()
    np.testing.assert_allclose(found, cdist(near / 3, near / 3, bell), rtol=1e-6)


def test_gradient_where_points_coincide():
    with pm.Model() as model:
        pm.Potential("total", cov.Matern32(2, pm.Flat("ls", shape=2, initval=LS))(X).sum())
    density, steps = model.density(), 1e-6 * np.eye(2)
    expected = [(density.logp(LS + h) - density.logp(LS - h)) / 2e-6 for h in steps]
    np.testing.assert_allclose(density.value_and_gradient(LS)[1], expected, rtol=1e-6)
    np.testing.assert_allclose(autograd.grad(model.logp_array)(LS), expected, rtol=1e-6)


def test_means():
    mean = pm.gp.mean.Linear(LS, 1) * pm.gp.mean.Constant(2) + pm.gp.mean.Zero()
    np.testing.assert_allclose(mean(X).eval(), 2 * (X @ LS + 1))


def test_bad_input_is_named():
    for build, message in [
        (lambda: cov.ExpQuad(1), "one of ls and ls_inv"),
        (lambda: cov.ExpQuad(1, -1), "ls must be positive"),
        (lambda: cov.ExpQuad(3, LS), "3 active columns"),
        (lambda: cov.ExpQuad(3, 1)(X), "X has 2"),
        (lambda: UNIT(X, XS[:, 0]), "new points have 1"),
        (lambda: UNIT([[1, None]]), "X must be finite"),
        (lambda: cov.ExpQuad(1, 1)(X), "X has 2 columns"),
        (lambda: cov.Constant(LS), "c must be a scalar"),
        (lambda: cov.Linear(2, np.ones((5, 1))), "c has 5 elements"),
        (lambda: LS * UNIT, "scalar or a matrix"),
    ]:
        with pytest.raises(ValueError, match=message):
            build()
