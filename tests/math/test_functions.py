"""Each function of pm.math, against NumPy and SciPy."""

import doctest
import functools
import itertools

import mpmath
import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra import numpy as arrays
from numpy.testing import assert_allclose, assert_array_equal
from scipy import linalg, special, stats

import ppl as pm
from ppl import math as m
from ppl.graph import Placeholder, evaluate, gradient, ops, stabilise
from tests.math.agreement import assert_agrees, reals

V, W, A, B, T = reals(4), reals(3), reals(3, 4), reals(4, 2), reals(2, 3, 4)
P = special.expit(A)
SQUARE, STACK = reals(3, 3) + 3 * np.eye(3), reals(2, 3, 3) + 3 * np.eye(3)
COVARIANCE = STACK @ STACK.swapaxes(1, 2)
ZEROS = np.array([[2.0, 0, -3, 4], [0, -1.5, 0, 2], [-1, -2, -3, 0.5]])
COUNTS = np.array([[3, -2, 1], [0, 5, 5]])

# Written once, these run on arrays and, through NumPy's dispatch, on expressions.
DISPATCHED = {
    "where": (lambda a, v: np.where(a > 0, v, 0.5), A, V),
    "clip": (lambda v, a: np.clip(v, -abs(a), abs(a)) + v.clip(min=0.1), V, A),
    "round": (lambda a: np.round(a, 1) + np.round(100 * a, -1) + a.round(), A),
    "logs": (lambda p: np.log2(p) + np.log10(p) + np.exp2(p) + special.logit(p), P),
    "xlogy": (lambda a, p: special.xlogy(a, p) + special.xlog1py(a, p), A, P),
    "logaddexp": (np.logaddexp, A, A[0]),
    "betaln": (special.betaln, P, P[0]),
    "gamma": (special.gamma, np.array([-2.5, -1.5, -0.5, 0.5, 4])),
    "rare": (lambda a, v: np.hypot(a, v) + np.cbrt(a) + np.radians(v) + np.heaviside(a, 1), A, V),
    "bessel": (lambda a: special.i0(a) + special.i1(a) + special.log_expit(a), A),
    "isclose": (lambda a: np.isclose(a, A[0]) | np.isinf(a), A),
    "reshape": (lambda t: t.reshape(4, -1).T.ravel(), T),
    "transpose": (lambda t: t.transpose(0, -1, -2).swapaxes(0, -1), T),
    "moveaxis": (lambda t: np.moveaxis(t, [0, -1], [-1, 1]), T),
    "expand and squeeze": (lambda a: np.expand_dims(a, (0, -1)).squeeze(0), A),
    "broadcast": (lambda v, a: np.broadcast_arrays(v, a)[0] + np.broadcast_to(v, T.shape), V, A),
    "like": (lambda a: np.zeros_like(a) + np.ones_like(a) * a + np.full_like(a, 2), A),
    "concatenate": (lambda a, w: np.concatenate([a, w[:, None], np.ones((3, 1))], -1), A, W),
    "stack": (lambda a: np.stack([a, 2 * a, A], axis=-2), A),
    "hstack": (lambda v: np.append(np.vstack([np.hstack([v[0], v]), np.ones(5)]), v), V),
    "column_stack": (lambda a, w: np.column_stack([w, a]), A, W),
    "flip and roll": (lambda a: np.flip(a) + np.roll(a, -5, 1) + np.roll(a, 2), A),
    "tile": (lambda a: np.tile(a, (2, 1, 2)), A),
    "repeat": (lambda a: a.repeat(2, axis=-1).repeat([1, 0, 2], axis=0).repeat(2), A),
    "take": (lambda t: np.take(t, [[0, -1], [2, 2]], axis=1) + t.take(5), T),
    "take_along_axis": (lambda a, i: np.take_along_axis(a, i, 1), A, [[0, -1], [3, 3], [1, 2]]),
    "prod with zeros": (lambda a: a.prod(axis=1), ZEROS),
    "cumprod with zeros": (lambda a: a.cumprod(axis=1) + a.cumprod(axis=0), ZEROS),
    "whole prod": (lambda k: k.prod(axis=1) + k.cumprod()[2] + k.min(), COUNTS),
    "cumsum": (lambda t: t.cumsum(axis=1).cumsum(), T),
    "diff": (lambda a: np.diff(a, 2, prepend=0.0, append=a[:, :2]) + np.diff(a, axis=0).sum(), A),
    "sort": (lambda a: np.sort(a, axis=0) + np.sort(a) + np.sort(a[0]), A),
    "argsort": (lambda a: a.argsort(axis=0), A),
    "argmax with ties": (lambda k: k.argmax(axis=1) + 10 * k.argmin() + 100 * k.argmax(), COUNTS),
    "median": (lambda a: np.median(a, axis=0) + np.median(a) + np.ptp(a), A),
    "average": (lambda a, w: np.average(a, 0, w**2) + np.average(a), A, W),
    "std": (lambda a: a.std(axis=1, ddof=1), A),
    "count_nonzero": (lambda k: np.count_nonzero(k, axis=1), COUNTS),
    "dot": (lambda a, b, v: a.dot(b) + np.dot(v, v) + np.dot(v, b) + np.dot(2.0, v[0]), A, B, V),
    "dot of stacks": (np.dot, T, reals(2, 4, 3)),
    "whole dot": (lambda k: k @ k.T, COUNTS),
    "stack @ matrix": (np.matmul, T, B),
    "stack @ vector": (lambda t, v, w: (t @ v).sum() + w @ t, T, V, W),
    "stack @ stack": (np.matmul, reals(2, 1, 2, 3), reals(3, 3, 2)),
    "outer and inner": (lambda a, v, w: np.outer(w, v) + np.inner(a, v)[:, None], A, V, W),
    "tensordot": (lambda t, a: np.tensordot(t, a) + np.tensordot(t, a, ([2, 1], [1, 0])), T, A),
    "einsum": (lambda t, b: np.einsum("ijk,kl->lj", t, b) + np.einsum("ij,ij", b, b), T, B),
    "einsum diagonal": (lambda s: np.einsum("ijj->ji", s), STACK),
    "kron": (lambda a, w: np.kron(a[:2], B[:2]) + np.kron(w, a).sum(), A, W),
    "diag": (lambda a, w: np.diag(w, 1) + np.diag(w, -1) * np.diag(a)[0] + np.diag(a, -1)[1], A, W),
    "diagonal": (lambda t: t.diagonal(1, -1, 0) + t[0].trace(), T),
    "triangles": (lambda t: np.tril(t, -1) + 2 * np.triu(t, 1), T),
    "cholesky": (lambda s: np.linalg.cholesky(s) + np.linalg.cholesky(s, upper=True), COVARIANCE),
    "solve": (lambda s, w: np.linalg.solve(s, w) + np.linalg.solve(s[0], w), STACK, W),
    "solve broadcast": (np.linalg.solve, SQUARE, T),
    "inv": (np.linalg.inv, STACK),
    "det": (lambda s: np.linalg.det(-s) + np.linalg.slogdet(s[0]).logabsdet, STACK),
    "matrix_power": (lambda s: np.linalg.matrix_power(s, 3) + np.linalg.matrix_power(s, -2), STACK),
    "norm": (lambda a: sum(np.linalg.norm(a, k, 1) for k in (None, 0, 1, 3, np.inf)), A),
}

# (ours, the reference, the arguments)
OWN = {
    "invlogit": (lambda a: m.invlogit(a, eps=0.1), lambda a: 0.1 + 0.8 * special.expit(a), A),
    "probit": (
        lambda p: m.probit(p) + m.invprobit(p),
        lambda p: special.ndtri(p) + special.ndtr(p),
        P,
    ),
    "log1mexp": (m.log1mexp, lambda p: np.log(1 - np.exp(-p)), P),
    "logdiffexp": (lambda p: m.logdiffexp(2, p), lambda p: np.log(np.exp(2) - np.exp(p)), P),
    "logsumexp": (lambda a: m.logsumexp(a, 1), lambda a: special.logsumexp(a, 1, keepdims=True), A),
    "softmax": (m.softmax, lambda t: special.softmax(t, -1), T),
    "log_softmax": (
        lambda t: m.log_softmax(t, (0, 2)),
        lambda t: special.log_softmax(t, (0, 2)),
        T,
    ),
    "stack(a, b)": (lambda v: m.stack(v[0], 1, v[1]), lambda v: np.array([v[0], 1, v[1]]), V),
    "nested lists": (
        lambda v: m.stack([[1, v[0]], [v[0], 2]]),
        lambda v: [[1, v[0]], [v[0], 2]],
        V,
    ),
    "stack(list, 1)": (lambda v: m.stack([v, -v], 1), lambda v: np.stack([v, -v], 1), V),
    "dimshuffle": (lambda a: a[None].dimshuffle(2, "x", 1), lambda a: a.T[:, None], A),
    "flatten": (lambda t: t.flatten(2), lambda t: t.reshape(2, 12), T),
    "eye": (
        lambda a: a * m.eye(3, 4, 1) + m.arange(4),
        lambda a: a * np.eye(3, 4, 1) + range(4),
        A,
    ),
    "fill_diagonal": (
        lambda a: m.fill_diagonal(a, a[0, 1]),
        lambda a: np.where(np.eye(3, 4), a[0, 1], a),
        A,
    ),
    "batched_diag": (m.batched_diag, lambda a: np.stack(list(map(np.diag, a))), A),
    "block_diagonal": (lambda a, b: m.block_diagonal([a, b]), linalg.block_diag, A, B),
    "matrix_dot": (lambda w, a, b: m.matrix_dot(w, a, b), lambda w, a, b: w @ a @ b, W, A, B),
    "kron_diag": (m.kron_diag, np.kron, V, W),
    "kron_dot": (
        lambda s, x: m.kron_dot([s, B[:2]], x),
        lambda s, x: np.kron(s, B[:2]) @ x,
        SQUARE,
        reals(6, 2),
    ),
    "kron_solve": (
        lambda s, x: m.kron_solve_lower(s, x) + m.kron_solve_upper(s, x),
        lambda s, x: sum(np.linalg.solve(np.kron(*f(s)), x[:, None]) for f in (np.tril, np.triu)),
        STACK,
        reals(9),
    ),
    **{
        f"solve_triangular {lower} {trans}": (
            functools.partial(m.solve_triangular, lower=lower, trans=trans),
            functools.partial(linalg.solve_triangular, lower=lower, trans=int(trans)),
            SQUARE,
            A,
        )
        for lower, trans in itertools.product([False, True], repeat=2)
    },
}


@pytest.mark.parametrize("name", DISPATCHED)
def test_numpy_function_on_expressions(name):
    assert_agrees(*DISPATCHED[name])


@pytest.mark.parametrize("name", OWN)
def test_function_that_numpy_lacks(name):
    function, reference, *arguments = OWN[name]
    assert_agrees(function, *arguments, reference=reference)


@pytest.mark.parametrize("name", ["sum", "prod", "mean", "var", "max", "min", "any", "all"])
@given(st.data(), arrays.array_shapes(min_dims=0, max_dims=3, max_side=3), st.booleans())
def test_reduction_on_any_axes(name, data, shape, keepdims):
    axis = data.draw(st.none() | arrays.valid_tuple_axes(len(shape)))
    x = reals(*shape) > 0 if name in ("any", "all") else reals(*shape)
    reduce = functools.partial(getattr(np, name), axis=axis, keepdims=keepdims)
    assert_agrees(reduce, x, compiled=shape == (2, 3))


@pytest.mark.parametrize(
    ("function", "exact", "arguments"),
    [
        (m.log1mexp, lambda x: mpmath.log1p(-mpmath.exp(-x)), [(1e-20,), (0.69,), (50.0,)]),
        (m.logit, lambda p: mpmath.log(p / (1 - p)), [(1e-300,), (1 - 2**-53,)]),
        (m.betaln, lambda a, b: mpmath.log(mpmath.beta(a, b)), [(1e15, 0.5), (3.0, 1e12)]),
        (m.logaddexp, lambda a, b: mpmath.log(mpmath.exp(a) + mpmath.exp(b)), [(1e3, 999.0)]),
        (m.logdiffexp, lambda a, b: mpmath.log(mpmath.exp(a) - mpmath.exp(b)), [(-1e3, -1001.0)]),
    ],
)
def test_accuracy_where_the_plain_formula_fails(function, exact, arguments):
    with mpmath.workdps(80):
        for point in arguments:
            assert_allclose(function(*point).eval(), float(exact(*map(mpmath.mpf, point))), 1e-13)


def test_infinities_in_log_space():
    a, b = np.array(list(itertools.product([-np.inf, 0.0, np.inf, np.nan], repeat=2))).T
    with np.errstate(invalid="ignore"):
        assert_allclose(m.logaddexp(a, b).eval(), np.logaddexp(a, b))
    assert_array_equal(m.logdiffexp([-np.inf, 1, 1], [-np.inf, -np.inf, 1]), [-np.inf, 1, -np.inf])
    rows = [[-np.inf, -np.inf], [-np.inf, 1000]]
    assert_array_equal(m.logsumexp(rows, 1, keepdims=False), [-np.inf, 1000])


def test_log_of_softmax_does_not_underflow():
    x, value = Placeholder("x", (3,)), np.array([0.0, 900, -900])
    (logs,) = stabilise([m.log(m.softmax(x))])
    result, slope = evaluate([logs, *gradient(logs[2], [x])], {x: value})
    assert_allclose(result, [-900, 0, -1800])
    assert_allclose(slope, [0, -1, 1])


def test_packed_triangles():
    assert_array_equal(pm.expand_packed_triangular(2, [1, 2, 3]), [[1, 0], [2, 3]])
    packed = np.arange(1, 7)
    assert_array_equal(pm.expand_packed_triangular(3, packed, False)[1], [0, 4, 5])
    assert_array_equal(pm.expand_packed_triangular(3, packed, diagonal_only=True), [1, 3, 6])


def test_casts_keep_arrays_as_arrays():
    codes = pm.intX(pd.Series([1.9, -1.9]))
    assert type(codes) is np.ndarray and codes.tolist() == [1, -1]
    assert pm.floatX([1, 2]).dtype == float and pm.intX(Placeholder("x")).dtype == int


def test_cartesian():
    assert_array_equal(m.cartesian([1, 2], [3, 4, 5]), list(itertools.product([1, 2], [3, 4, 5])))


def test_common_forms_are_one_core_operation():
    b = Placeholder("b", (4,))
    for node, op in (b[[0, 1]], ops.take), (b[0], ops.slice_), (m.dot(A, b), ops.matmul):
        assert node.op is op and any(x is b for x in node.inputs)


@pytest.mark.parametrize(
    ("action", "message"),
    [
        (lambda x: x.sum(axis=2), r"Axis 2 .* effects, of shape \(3, 4\)"),
        (lambda x: x.sum(axis=(1, -1)), "repeated"),
        (lambda x: m.dot(x, W), r"effects of shape \(3, 4\) and .* \(3,\)"),
        (lambda x: m.solve(SQUARE, x.T), r"\(3, 3\) and .* \(4, 3\)"),
        (lambda x: m.cholesky(x), "square matrix, but effects"),
        (lambda x: m.stack([x, x[0]]), "needs one shape"),
        (lambda x: m.concatenate([x[0], x[0, 0]]), "use stack"),
        (lambda x: x.reshape(5, -1), "cannot be reshaped"),
        (lambda x: x.squeeze(0), "not of length one"),
        (lambda x: x.repeat([1, 2], axis=0), "3 elements"),
        (lambda x: m.tile(V, pm.intX(x[0, 0])), "fixed whole number"),
        (lambda x: m.einsum("i,j", x, x), "a letter for each axis"),
        (lambda x: m.expand_packed_triangular(2, x[0]), "has 3 elements"),
        (lambda x: pm.intX([1, np.nan]), "missing"),
    ],
)
def test_bad_arguments_are_explained(action, message):
    with pytest.raises((ValueError, TypeError), match=message):
        action(Placeholder("effects", (3, 4)))


def test_examples_in_docstrings_give_what_they_show():
    runner, checked = doctest.DocTestRunner(optionflags=doctest.NORMALIZE_WHITESPACE), 0
    for name in pm.math.__all__:
        text = getattr(pm.math, name).__doc__
        test = doctest.DocTestParser().get_doctest(text, {"pm": pm, "np": np}, name, None, 0)
        if test.examples and all(example.want for example in test.examples):
            checked += 1
            assert runner.run(test).failed == 0, name
    assert checked > 80


def test_numpy_arrays_may_be_built_from_random_scalars():
    with pm.Model():
        a, b = pm.Normal("a", 2), pm.Normal("b", 3)
    assert_allclose(pm.math.det(np.array([[a, 1], [1, b]])).eval(), 5)
    assert_allclose((np.sum([a, b]) * pm.floatX([a, b])[0] + np.dot([a, b], [1, 2])).eval(), 18)
    for needs_a_number in (float, bool, stats.norm.cdf, special.logsumexp):
        with pytest.raises(TypeError):
            needs_a_number(a)
