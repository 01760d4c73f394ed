import mpmath
import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import linalg

import ppl as pm
from ppl.compiler import compile_density, compile_function
from ppl.graph import Placeholder, evaluate, evaluate_batch, gradient
from ppl.graph.analysis.vectorise import vectorise
from tests.math.agreement import assert_agrees, assert_curvature_agrees, reals

la = pm.math


def definite(*shape):
    a = reals(*shape)
    return a @ a.mT + np.eye(shape[-1])


def compiled(function, a):
    x = Placeholder("a", a.shape)
    return compile_function([x], [function(x)])(a.ravel()).reshape(function(x).shape)


def flat(parts):
    return np.concatenate([x.reshape(-1) for x in parts])


def without_signs(parts):
    return flat([x * x for x in parts])


def through_eigh(a, exp=np.exp):
    w, v = np.linalg.eigh(a)
    return (v * exp(w)[..., None, :]) @ np.swapaxes(v, -1, -2)


def expm_of_lower(a):
    return linalg.expm(np.tril(a) + np.tril(a, -1).mT)


@pytest.mark.parametrize("shape", [(1, 1), (3, 3), (2, 6, 6)])
def test_eigh(shape):
    assert_agrees(lambda a: without_signs(np.linalg.eigh(a)), reals(*shape))


def test_eigh_of_a_pencil_from_upper_triangles():
    assert_agrees(
        lambda a, b: without_signs(pm.math.eigh(a, b, lower=False)),
        reals(3, 3),
        definite(3, 3),
        reference=lambda a, b: without_signs(linalg.eigh(a, b, lower=False)),
    )


@pytest.mark.parametrize("a", [np.eye(3), np.zeros((3, 3)), np.eye(3) + 0.5, 1 - np.eye(3)])
def test_smooth_functions_have_their_slopes_at_repeated_eigenvalues(a):
    assert_agrees(through_eigh, a, reference=expm_of_lower)
    assert_curvature_agrees(lambda a: np.exp(la.eigvalsh(a)), a)


def test_rounding_among_zero_eigenvalues_does_not_reach_the_slope():
    s, ones = Placeholder("s"), np.ones((6, 6))
    density = compile_density((through_eigh(s * ones) * reals(6, 6)).sum(), [s])
    assert_allclose(density(np.array([0.3]))[1], np.exp(1.8) * reals(6, 6).sum(), rtol=1e-6)


@pytest.mark.parametrize("shape", [(3, 3), (5, 2), (2, 2, 5)])
def test_svd(shape):
    a, k = reals(*shape), min(shape[-2:])
    assert_agrees(lambda a: without_signs(np.linalg.svd(a, full_matrices=False)), a)
    u, s, vh = (x.eval() for x in la.svd(a))
    assert_allclose(u[..., :k] * s[..., None, :] @ vh[..., :k, :], a, atol=1e-13)
    for q in u, vh:
        assert_allclose(q @ q.mT - np.eye(q.shape[-1]), 0, atol=1e-13)


def test_full_svd_has_the_slopes_of_its_own_values():
    assert_agrees(
        lambda a: flat(la.svd(a)), reals(4, 2), reference=lambda a: flat(la.svd(a)).eval()
    )


@pytest.mark.parametrize("a", [np.eye(4, 3), reals(2, 3)])
def test_pinv_also_at_repeated_singular_values(a):
    assert_agrees(np.linalg.pinv, a)


@pytest.mark.parametrize(
    ("shape", "mode"),
    [((3, 3), "reduced"), ((2, 6, 2), "reduced"), ((5, 2), "complete"), ((2, 4), "complete")],
)
def test_qr(shape, mode):
    assert_agrees(lambda a: flat(np.linalg.qr(a, mode)), reals(*shape))


@pytest.mark.parametrize("a", [reals(4, 2), np.eye(4, 2), np.zeros((3, 2)), np.ones((4, 2))])
def test_qr_has_scipys_modes_and_signs(a):
    assert_allclose(flat(la.qr(a)).eval(), flat(linalg.qr(a)), atol=1e-14)
    assert_allclose(la.qr(a, "r").eval(), linalg.qr(a, mode="r")[0], atol=1e-14)
    assert_allclose(compiled(lambda x: flat(la.qr(x)), a), flat(linalg.qr(a)), atol=1e-14)


@pytest.mark.parametrize("shape", [(1, 1), (2, 2), (2, 3, 3), (4, 4), (7, 7)])
def test_expm(shape):
    assert_agrees(la.expm, reals(*shape), reference=linalg.expm)


def test_large_expm_and_its_slope():
    a, g, x = reals(20, 20) / 3, reals(20, 20, seed=1), Placeholder("x", (20, 20))
    result = compile_density((la.expm(x) * g).sum(), [x])(a.ravel())
    assert_allclose(result[0], (linalg.expm(a) * g).sum(), rtol=1e-12)
    assert_allclose(result[1:], linalg.expm_frechet(a.T, g)[1].ravel(), atol=1e-11)


@pytest.mark.parametrize(
    "a",
    [
        [[-1e9, 1e9], [0, -1e-3]],
        [[-300, 1], [2, -400]],
        [[1, 1e8], [0, -1]],
        [[0, 1e-200], [1e-9, 0]],
        [[0, 50], [-50, 0]],
        0.01 * (np.eye(12, k=1) - np.eye(12)),
    ],
)
def test_expm_is_right_in_each_element_of_a_hard_matrix(a):
    with mpmath.workdps(60):
        exact = np.array(mpmath.expm(mpmath.matrix(np.array(a).tolist())).tolist(), float)
    assert_allclose(compiled(la.expm, np.array(a, float)), exact, rtol=1e-11)


FUNCTIONS = {
    "eigh": lambda a: flat(la.eigh(a)),
    "svd": lambda a: flat(la.svd(a[:, :2], full_matrices=False)),
    "qr": lambda a: flat(la.qr(a[:, :2], "reduced")),
    "expm": la.expm,
}


@pytest.mark.parametrize("name", FUNCTIONS)
def test_second_derivatives(name):
    assert_curvature_agrees(FUNCTIONS[name], reals(3, 3))


@pytest.mark.parametrize("name", FUNCTIONS)
def test_matrix_that_is_not_finite_is_rejected(name):
    x = Placeholder("x", (3, 3))
    total = FUNCTIONS[name](x).sum()
    density, stack = compile_density(total, [x]), np.stack([definite(3, 3)] * 3)
    stack[1:, 1, 0] = np.nan, np.inf
    assert [density(a.ravel())[0] > -np.inf for a in stack] == [True, False, False]
    assert np.isnan(evaluate_batch([total], {x: stack})[0]).tolist() == [False, True, True]
    density(1e300 * reals(9))  # it returns


@pytest.mark.parametrize("name", ["eigh", "svd", "expm"])
def test_values_and_slopes_are_vectorised(name):
    x, rows = Placeholder("x", (3, 3)), reals(2, 3, 3)
    value = FUNCTIONS[name](x)
    outputs, stack = [value, *gradient(value, [x])], Placeholder("rows", rows.shape)
    together = evaluate(vectorise(outputs, {x: stack}), {stack: rows})
    for got, expected in zip(together, evaluate(outputs, {x: rows[1]}), strict=True):
        assert_allclose(got[1], expected, atol=1e-12)


@pytest.mark.parametrize(
    "function",
    [
        lambda m, a, b: m.cho_solve((a, True), b),
        lambda m, a, b: m.cho_solve((a, False), b[:, 0]),
        lambda m, a, b: m.solve(a, b, assume_a="pos"),
        lambda m, a, b: m.solve(a, b, assume_a="sym", lower=True),
        lambda m, a, b: m.solve(a, b, transposed=True),
        lambda m, a, b: m.solve_triangular(a, b, trans="N", unit_diagonal=True),
        lambda m, a, b: m.solve_triangular(a, b, trans="T", lower=True),
        lambda m, a, b: m.block_diag(a, b, b[0]),
        lambda m, a, b: m.solve_discrete_lyapunov(0.05 * a, b @ b.T),
        lambda m, a, b: m.solve_continuous_lyapunov(a, b @ b.T),
    ],
)
def test_scipys_arguments(function):
    arrays = definite(3, 3) + 0.1 * reals(3, 3), reals(3, 2)
    ours, theirs = (lambda *x, m=m: function(m, *x) for m in (la, linalg))
    assert_agrees(ours, *arrays, reference=theirs, compiled=False)


def test_stacks_of_vectors_and_of_blocks():
    a, b = np.linalg.cholesky(definite(2, 3, 3)), reals(2, 3)
    expected = [linalg.cho_solve((c, True), v) for c, v in zip(a, b, strict=True)]
    assert_allclose(pm.math.cho_solve((a, True), b, b_ndim=1).eval(), expected)
    assert_allclose(pm.math.block_diag(a, b).eval()[1], linalg.block_diag(a[1], b))
    assert_allclose(flat(pm.math.slogdet(-a)).eval(), flat(np.linalg.slogdet(-a)))


def test_linear_system_is_fitted_and_predicted_at_new_times():
    def second(rate, times):
        return rate / (0.3 - rate) * (np.exp(-rate * times) - np.exp(-0.3 * times))

    times = np.arange(1.0, 9.0)
    with pm.Model():
        t, rate = pm.Data("t", times), pm.Uniform("rate", 0.5, 3)
        A = pm.math.stack([[-rate, 0], [rate, -0.3]])
        level = pm.Deterministic("level", la.expm(A * t[:, None, None])[:, 1, 0])
        pm.Normal("y", level, 0.01, observed=second(1.2, times))
        trace = pm.sample(200, tune=200, chains=2, random_seed=1, progressbar=False)
    assert abs(trace["rate"].mean() - 1.2) < 0.01
    assert_allclose(trace["level"], second(trace["rate"][:, None], times))
    pm.set_data({"t": [20.0, 30.0]}, model=rate.model)
    assert_allclose(level.eval({rate: 1.0}), second(1.0, np.array([20.0, 30.0])))
