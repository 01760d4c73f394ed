"""pm.as_op: Python functions inside a model."""

from types import SimpleNamespace

import numpy as np
import pytest
from numpy.testing import assert_allclose

import ppl as pm

X = np.array([0.3, -1.2, 2.0])
VECTOR, WHOLE = SimpleNamespace(ndim=1, dtype="float32"), SimpleNamespace(ndim=0, dtype="int32")


def model_of(term):
    with pm.Model() as model:
        pm.Potential("term", term(pm.Flat("x", shape=3)))
    return model


def test_value_and_gradient_of_several_inputs():
    @pm.as_op(gradient=lambda g, x, k, power: (g * k * power * x ** (power - 1), g @ x**power))
    def scaled(x, k, power):
        return k * x**power

    model = model_of(lambda x: scaled(x, x[0], power=2))
    assert_allclose(model.logp(x=X), X[0] * X @ X)
    assert_allclose(model.dlogp()(x=X), 2 * X[0] * X + [X @ X, 0, 0])


def test_several_results():
    both = pm.as_op(lambda x: (x.sum(), np.sin(x)), gradient=lambda g, x: g[0] + g[1] * np.cos(x))
    model = model_of(lambda x: 2 * both(x)[0] + both(x)[1].sum())
    assert_allclose(model.logp(x=X), 2 * X.sum() + np.sin(X).sum())
    assert_allclose(model.dlogp()(x=X), 2 + np.cos(X))


def test_whole_number_at_the_start_does_not_round_later_results():
    ramp = pm.as_op(lambda x: x[0] if x[0] > 0 else 0)
    assert model_of(ramp).logp(x=X) == X[0]


def test_declared_types_give_an_index_and_keep_precision():
    @pm.as_op(itypes=[VECTOR], otypes=[WHOLE])
    def largest(x):
        return np.argmax(x)

    third = pm.as_op([VECTOR], [VECTOR])(lambda x: x / 3)
    assert model_of(lambda x: third(x)[largest(x)]).logp(x=X) == 2 / 3


def test_given_shape_needs_no_trial_call():
    calls = []
    model_of(pm.as_op(calls.append, shape=()))
    assert calls == []


def test_sampling_without_a_gradient():
    with pm.Model():
        mu = pm.Normal("mu", 0, 1)
        pm.Normal("y", pm.as_op(lambda mu: 2 * mu)(mu), 1, observed=5.0)
        draws = pm.sample(500, tune=100, chains=2, random_seed=1, progressbar=False)["mu"]
    assert_allclose([draws.mean(), draws.std()], [2, 0.2**0.5], atol=0.06)


def test_errors_name_the_function_or_are_its_own():
    def simulate(x):
        if x[0] > 1:
            raise OverflowError("diverged")
        return x[x >= 0]

    model = model_of(pm.as_op(simulate))
    with pytest.raises(ValueError, match=r"simulate returned shape \(2,\)"):
        model.logp(x=X)
    with pytest.raises(OverflowError, match="diverged"):
        model.logp(x=X + 1)
    with pytest.raises(TypeError, match="simulate has no gradient"):
        model.dlogp()(x=abs(X))
    with pytest.raises(TypeError, match="simulate is declared with 2 inputs"):
        model_of(pm.as_op(simulate, itypes=[VECTOR, VECTOR]))
    with pytest.raises(TypeError, match="returned None"):
        model_of(pm.as_op(lambda x: None))
