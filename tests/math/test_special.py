import mpmath
import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import special

import ppl as pm
from ppl.compiler import compile_function
from ppl.graph import Placeholder, evaluate, gradient, stabilise
from tests.math.agreement import assert_agrees, assert_curvature_agrees

ORDERS, X = np.array([0.0, 0.5, 1.0, 2.3, 4.0, -1.5]), np.array([0.3, 1.0, 2.5, 4.0, 3.0, 2.0])


@pytest.mark.parametrize("name", ["jv", "yv", "iv", "ive", "kv", "kve"])
def test_bessel_functions_in_order_and_argument(name):
    function = getattr(pm.math, name)
    assert_agrees(function, ORDERS, X, reference=getattr(special, name))
    assert_curvature_agrees(lambda x: function(x[0], x[1]), np.array([1.3, 2.0]))


@pytest.mark.parametrize("name", ["i0", "i1", "j0", "j1"])
def test_bessel_functions_of_fixed_order_on_both_sides_of_zero(name):
    assert_agrees(getattr(pm.math, name), np.append(X - 2, 1e-9), reference=getattr(special, name))


def log_with_slopes(function, *columns):
    leaves = [Placeholder("x", (len(x),)) for x in columns]
    (value,) = stabilise([pm.math.log(function(*leaves))])
    outputs = [value, *gradient(value, leaves)]
    got = compile_function(leaves, outputs)(np.ravel(columns)).reshape(len(outputs), -1)
    assert_allclose(evaluate(outputs, dict(zip(leaves, columns, strict=True))), got, 1e-6, 1e-9)
    return got.T


def exact_log_with_slopes(function, *point):
    def log(*x):
        return mpmath.log(function(*x))

    with mpmath.workdps(30):
        point, step = mpmath.matrix(point), mpmath.mpf(1e-10)
        moves = [mpmath.eye(len(point))[:, i] * step * (x or 1) for i, x in enumerate(point)]
        slopes = [(log(*(point + d)) - log(*(point - d))) / (2 * sum(d)) for d in moves]
        return [float(x) for x in (log(*point), *slopes)]


@pytest.mark.parametrize(("name", "exact"), [("iv", mpmath.besseli), ("kv", mpmath.besselk)])
def test_logarithms_of_bessel_functions_beyond_the_range_of_floats(name, exact):
    points = [(2.5, 5e3), (400.5, 3.0), (60.5, 1e-6), (0.3, 1e-30), (1.5, 1e12), (7.5, 40.0)]
    got = log_with_slopes(getattr(pm.math, name), *np.transpose(points))
    expected = [exact_log_with_slopes(exact, *point) for point in points]
    assert_allclose(got, expected, rtol=1e-8, atol=1e-9)


def test_logarithms_of_i0_and_i1_at_large_arguments():
    got = log_with_slopes(lambda x: 2 * np.pi * pm.math.i0(x), np.array([2e3]))
    assert_allclose(got[0], exact_log_with_slopes(lambda x: 2 * np.pi * mpmath.besseli(0, x), 2e3))
    got = log_with_slopes(pm.math.i1, np.array([2e3]))
    assert_allclose(got[0], exact_log_with_slopes(lambda x: mpmath.besseli(1, x), 2e3))


@pytest.mark.parametrize("name", ["gammainc", "gammaincc", "betainc", "betaincc"])
def test_incomplete_functions_also_at_their_ends(name):
    function, reference = getattr(pm.math, name), getattr(special, name)
    shapes, end = ([X + 1, X[::-1]], 1.0) if "beta" in name else ([X], np.inf)
    assert_agrees(function, *shapes, X[::-1] / 5, reference=reference)
    ends = np.array([0, end] * 3)
    assert_agrees(lambda *x: function(*x, ends), *shapes, reference=lambda *x: reference(*x, ends))
    assert_curvature_agrees(lambda x: function(*x), np.array([2.0, 1.5, 0.4])[-len(shapes) - 1 :])
    assert np.isnan(function(*shapes, -0.5).eval()).all()
    assert np.isnan(function(-shapes[0], *shapes[1:], 0.5).eval()).all()


def test_logarithms_of_incomplete_functions_far_in_their_tails():
    got = log_with_slopes(pm.math.gammaincc, np.array([2.5]), np.array([2e3]))
    exact = exact_log_with_slopes(lambda k, x: mpmath.gammainc(k, x, regularized=True), 2.5, 2e3)
    assert_allclose(got[0], exact)
    got = log_with_slopes(pm.math.betainc, *np.array([[300.0], [2.5], [0.01]]))
    exact = exact_log_with_slopes(lambda a, b, x: mpmath.betainc(a, b, 0, x, True), 300, 2.5, 0.01)
    assert_allclose(got[0], exact)


def test_polygamma():
    n = np.arange(6)
    assert_agrees(lambda x: pm.math.polygamma(n, x), X, reference=lambda x: special.polygamma(n, x))
    with pytest.raises(ValueError, match="whole number"):
        pm.math.polygamma(0.5, X)


def test_log1mexp_with_either_sign():
    assert_agrees(
        lambda x: pm.math.log1mexp(-x, negative_input=True),
        X,
        reference=lambda x: np.log1p(-np.exp(-x)),
    )


def test_code_for_a_logsumexp_that_drops_its_axis_is_refused():
    with pm.Model():
        x = pm.Normal("x", shape=(4, 3))
        total, square = pm.math.logsumexp(x, axis=1), x[:3]
        for wrong in 2 * total + x[:, 0], x - total[:, None]:
            with pytest.raises(ValueError, match="keepdims=False"):
                pm.Potential("p", wrong)
        pm.Deterministic("shares", x - total + (total + x[0]))
        pm.Deterministic("moves", square - pm.math.logsumexp(square, axis=1))
        pm.Potential("p", pm.math.logsumexp(x, axis=1, keepdims=False) + x[:, 0])


@pytest.mark.parametrize("name", ["softmax", "logsumexp", "min", "cumsum"])
def test_a_function_along_the_axis_that_logsumexp_kept_is_refused(name):
    function = getattr(pm.math, name)
    with pm.Model():
        x = pm.Normal("x", shape=(2, 4, 3))
        total = pm.math.logsumexp(x, axis=-1) - 1
        with pytest.raises(ValueError, match=r"length 1.* keepdims=False"):
            pm.Potential("p", function(total, axis=-1))
        pm.Potential("along_rows", function(total, axis=1))
        pm.Potential("dropped", function(pm.math.logsumexp(x, -1, keepdims=False), axis=-1))


def test_a_flattened_softmax_needs_its_axis():
    logits, cells = np.arange(6.0).reshape(2, 3), [0, 5, 5]
    with pm.Model():
        x = pm.Normal("x", shape=(2, 3))
        rows = pm.Deterministic("rows", pm.math.softmax(x))
        for wrong in {"p": rows.flatten()}, {"logit_p": pm.math.log_softmax(x).reshape(-1)}:
            with pytest.raises(ValueError, match=r"axis=-1 .* axis=None"):
                pm.Categorical("cell", observed=cells, **wrong)
        each = pm.Categorical("each", rows, observed=[0, 2])
        pm.Multinomial("counts", 3, rows, observed=[[1, 1, 1], [0, 0, 3]])
        pm.Mixture("mixed", rows, pm.Normal.dist([0, 1, 2]), observed=[0.5, 1.0])
        pm.Potential("picked", rows[[0, 1], [2, 0]] + rows.flatten()[[0, 1]])
        pm.HiddenMarkov(
            "series", P=pm.math.softmax(x[:, :2]), emission=pm.Normal.dist([0, 1]), observed=[0, 1]
        )
        pm.Potential("meant", pm.math.softmax(x, axis=-1).flatten() ** 2)
        cell = pm.Categorical("cell", pm.math.softmax(x, axis=None).flatten(), observed=cells)
    assert_allclose(each.logp(x=logits), special.log_softmax(logits, 1)[[0, 1], [0, 2]].sum())
    assert_allclose(cell.logp(x=logits), special.log_softmax(logits).ravel()[cells].sum())
