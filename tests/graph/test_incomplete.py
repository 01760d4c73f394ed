"""The incomplete gamma and beta functions and their derivatives, against mpmath."""

import autograd
import mpmath as mp
import numpy as np
import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy import special

from ppl.graph.ops.incomplete import log_betainc, log_gammainc, log_gammaincc


def powers_of_ten(low, high):
    return st.floats(low, high).map(lambda exponent: 10.0**exponent)


def lower_gamma(a, x):
    return mp.log(mp.gammainc(a, 0, x, regularized=True))


def upper_gamma(a, x):
    return mp.log(mp.gammainc(a, x, mp.inf, regularized=True))


def lower_beta(a, b, z):
    return mp.log(mp.betainc(a, b, 0, mp.sigmoid(z), regularized=True))


def derivative(exact, point, *positions):
    with mp.workdps(40):
        return float(mp.diff(exact, point, tuple(map(positions.count, range(len(point))))))


def assert_matches(op, exact, *point):
    value, gradient = autograd.value_and_grad(lambda p: op(*p))(np.array(point))
    expected = [derivative(exact, point, *at) for at in [(), *zip(range(len(point)))]]
    assert_allclose([value, *gradient], expected, rtol=1e-9, atol=1e-25)


@pytest.mark.parametrize(
    ("op", "exact"), [(log_gammainc, lower_gamma), (log_gammaincc, upper_gamma)]
)
@settings(max_examples=15)
@given(a=powers_of_ten(-3, 3), x=powers_of_ten(-4, 3.5))
@example(a=3.0, x=1000.0)
@example(a=1000.0, x=3.0)
@example(a=3.0, x=4.0)
def test_gamma_tails(op, exact, a, x):
    assert_matches(op, exact, a, x)


@settings(max_examples=20)
@given(a=powers_of_ten(-2, 2.5), b=powers_of_ten(-2, 2.5), z=st.floats(-30, 10))
@example(a=3.0, b=2.0, z=-1.0)
@example(a=5e14, b=0.5, z=32.0)
def test_beta_tail(a, b, z):
    assert_matches(log_betainc, lower_beta, a, b, z)


def test_huge_shapes_near_the_mean():
    x = 1e10 + np.array([-2e5, 0, 1e5])
    assert_allclose(np.exp(log_gammaincc(1e10, x)), special.gammaincc(1e10, x), rtol=1e-8)
    assert_allclose(log_betainc(1e12, 1e12, 0.0), np.log(0.5), rtol=1e-8)


def test_second_derivatives():
    for op, exact, point in (
        (log_gammaincc, upper_gamma, (2.5, 4.0)),
        (log_betainc, lower_beta, (2.5, 1.5, 0.3)),
    ):
        axes = range(len(point))
        expected = [[derivative(exact, point, i, j) for j in axes] for i in axes]
        hessian = autograd.hessian(lambda p, op=op: op(*p))(np.array(point))
        assert_allclose(hessian, expected, rtol=1e-6)


def test_ends_and_invalid_arguments():
    x = np.array([0, np.inf, -1, np.nan])
    assert_array_equal(log_gammainc(2.0, x), [-np.inf, 0, np.nan, np.nan])
    assert_array_equal(log_gammaincc(2.0, x), [0, -np.inf, np.nan, np.nan])
    assert_array_equal(log_betainc([1, 1, 0], 2.0, [-np.inf, np.inf, 0]), [-np.inf, 0, np.nan])
