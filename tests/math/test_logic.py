"""Operators on bits and truth values, and the choice between two whole expressions."""

import operator

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats

import ppl as pm
from ppl.compat import theano
from tests.math.agreement import assert_agrees

ifelse = theano.ifelse.ifelse
WHOLE, TRUTH = np.array([0, 1, 2, 7, -3, 2**40 + 6]), np.array([True, False] * 3)


@pytest.mark.parametrize("function", [operator.and_, operator.or_, operator.xor])
@pytest.mark.parametrize(("a", "b"), [(WHOLE, WHOLE), (WHOLE, TRUTH), (TRUTH, TRUTH)])
def test_operators_are_numpys(function, a, b):
    assert_agrees(function, a[:, None], b)


def test_inversion_is_numpys_but_refuses_indicators():
    assert_agrees(operator.invert, WHOLE)
    assert_agrees(operator.invert, TRUTH)
    with pm.Model():
        for x in pm.Bernoulli("sick", 0.5, shape=2)[0], pm.Data("sick too", [0, 1]):
            with pytest.raises(TypeError, match=r"sick.* == 0"):
                _ = ~x
    assert pm.math.all(WHOLE[1:]).eval() and not pm.math.all(WHOLE).eval()


def test_ifelse_has_the_shape_of_the_branch_that_the_data_choose():
    x, short = theano.shared(np.array([1.0, 2.0, 6.0])), theano.shared(True)
    chosen = ifelse(short, x[:1], x)
    mean = chosen.sum() / chosen.shape[0]
    assert (chosen.eval().tolist(), mean.eval()) == ([1], 1)
    short.set_value(False)
    assert (chosen.eval().tolist(), mean.eval()) == ([1, 2, 6], 3)
    first, second = ifelse(short, [x, x[0]], [-x, x[1]])
    assert_array_equal(first.eval() + second.eval(), [1, 0, -4])


def test_ifelse_does_not_run_the_other_branch():
    @pm.as_op(shape=(), gradient=lambda g, x: g / (2 * np.sqrt(x)))
    def root(x):
        assert x > 0
        return np.sqrt(x)

    with pm.Model() as model:
        a = pm.Flat("a")
        pm.Normal("y", ifelse(a > 0, root(a) * pm.Data("unit", 1.0), a), 1, observed=0.0)
    for at, mean, slope in (4.0, 2, -0.5), (-3.0, -3, 3):
        assert_allclose(model.logp({"a": at}), stats.norm.logpdf(mean))
        assert_allclose(model.dlogp()({"a": at}), [slope])


def test_ifelse_refuses_what_has_no_one_shape():
    with pm.Model():
        a = pm.Normal("a", shape=3)
        with pytest.raises(ValueError, match=r"ifelse depends on 'a'.*one shape"):
            ifelse(a[0] > 0, a[:1], a)
        with pytest.raises(TypeError, match="ifelse needs a scalar"):
            ifelse(a > 0, a, -a)
