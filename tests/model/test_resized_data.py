"""After new data, whatever was computed from the old ones follows them or is refused by name."""

import math
import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose

import ppl as pm
import ppl.compat.theano as theano
import ppl.compat.theano.tensor as tt

FOUR, NINE = np.array([3.0, 1.0, 4.0, 1.5]), np.linspace(2, 10, 9) ** 1.5


def zeroed(x, index):
    if not isinstance(x, np.ndarray):
        return pm.math.set_subtensor(x[index], 0.0)
    x = x.copy()
    x[index] = 0
    return x


FOLLOWING = {
    "root": lambda x, lib: x.std() / np.sqrt(x.shape[0]),
    "logarithm": lambda x, lib: x * np.log(x.size),
    "float first": lambda x, lib: x * (2.0 / x.shape[0]) + 0.5 * x.shape[0],
    "NumPy's number first": lambda x, lib: x + np.float64(3) / x.shape[0],
    "np.shape": lambda x, lib: x / np.shape(x)[0] / np.size(x),
    "rounded": lambda x, lib: x[: round(0.7 * x.shape[0])],
    "half": lambda x, lib: x[x.shape[0] // 2 :],
    "remainder": lambda x, lib: x + x.shape[0] % 2,
    "last": lambda x, lib: x[x.shape[0] - 1],
    "from the end": lambda x, lib: x[-(x.shape[0] // 3) :],
    "of a slice": lambda x, lib: x.sum() / x[1::2].shape[0],
    "of a mask": lambda x, lib: x.sum() / x[x > 2].size,
    "of a join": lambda x, lib: lib.ones(lib.concatenate([x, [1.0], x]).shape),
    "of a product": lambda x, lib: x.sum() / lib.outer(x, x).flatten().size,
    "of a broadcast": lambda x, lib: x.sum() / (np.ones(1) * x).shape[0],
    "arange": lambda x, lib: lib.arange(1, 2 * x.shape[0] + 1, 2) * x,
    "arange of fractions": lambda x, lib: lib.arange(0, x.shape[0] / 2, 0.5),
    "reshape": lambda x, lib: lib.tile(x, 2).reshape(-1, x.shape[0]),
    "zeros": lambda x, lib: lib.zeros(x.shape[0] - 1) + lib.diff(x),
    "in a list": lambda x, lib: lib.stack([x.sum(), x.shape[0]]),
    "roll": lambda x, lib: lib.roll(x, x.shape[0] // 2),
    "diagonal": lambda x, lib: lib.diagonal(x[:, None] * np.arange(6.0)),
    "assignment": lambda x, lib: zeroed(x, slice(4, None)),
    "spread": lambda x, lib: x.mean() + x.var(ddof=1),
}
ESCAPING = {
    "len": lambda x: x.sum() / len(x),
    "len of a part": lambda x: x.sum() / len(x[1:] * 2),
    "iteration": lambda x: sum(x),
    "range": lambda x: sum(x[i] for i in range(x.shape[0])),
    "int": lambda x: x * int(x.shape[0]),
    "math.log": lambda x: x * math.log(x.shape[0]),
    "np.arange": lambda x: x.sum() * np.arange(x.shape[0]),
    "np.linspace": lambda x: x.sum() * np.linspace(0, 1, x.shape[0]),
    "np.ones": lambda x: x.sum() * np.ones(x.shape),
    "list": lambda x: x.sum() * np.array([1.0] * x.shape[0]),
    "array": lambda x: x.sum() * (np.ones(2) / x.shape[0]),
    "comparison": lambda x: x * (1 if x.shape[0] < 5 else 2),
    "repeat": lambda x: x.repeat([1, 2, 1, 2]),
    "values": lambda x: x.sum() * np.asarray(x),
    "float": lambda x: x - float(x.mean()),
    "if": lambda x: x * (1 if x.max() > 5 else 2),
}


@pytest.mark.parametrize("name", FOLLOWING)
def test_an_expression_follows_the_new_length(name):
    formula = FOLLOWING[name]
    with pm.Model():
        value = pm.Deterministic("value", formula(pm.Data("rain", FOUR), pm.math))
        for rain in NINE, NINE[:3], FOUR:
            pm.set_data({"rain": rain})
            assert_allclose(value.eval(), formula(rain, np))
            prior = pm.sample_prior_predictive(1, var_names=["value"])
            assert_allclose(prior["value"][0], formula(rain, np))


@pytest.mark.parametrize("name", FOLLOWING)
def test_a_function_follows_the_length_of_its_argument(name):
    x = tt.dvector("x")
    assert_allclose(
        theano.function([x], FOLLOWING[name](x, pm.math))(NINE), FOLLOWING[name](NINE, np)
    )


@pytest.mark.parametrize("name", ESCAPING)
def test_a_plain_number_in_the_model_keeps_the_data_from_changing_it(name):
    with pm.Model():
        other, rain = pm.Data("other", [1.0]), pm.Data("rain", FOUR)
        value = pm.Deterministic("value", ESCAPING[name](rain))
        with pytest.raises(ValueError, match="'rain' cannot take this value"):
            pm.set_data({"other": [2.0], "rain": NINE})
        assert other.eval() == 1
        assert_allclose(value.eval(), ESCAPING[name](FOUR))


@pytest.mark.parametrize("name", ESCAPING)
def test_an_expression_with_an_old_number_is_refused(name):
    rain = theano.shared(FOUR, "rain")
    value = ESCAPING[name](rain)
    with pytest.raises(ValueError, match="'rain'"):
        theano.function([rain], value)(NINE)
    rain.set_value(NINE)
    with pytest.raises(ValueError, match="'rain'"):
        value.eval()
    with pm.Model(), pytest.raises(ValueError, match="'rain'"):
        pm.Deterministic("value", value)
    assert_allclose((rain * 3).eval(), NINE * 3)
    rain.set_value(FOUR)
    assert_allclose(value.eval(), ESCAPING[name](FOUR))


def test_data_may_change_in_any_way_that_keeps_the_number():
    with pm.Model():
        X = pm.Data("X", np.ones((4, 2)))
        assert X.shape[0] > 1
        total = pm.Deterministic("total", sum(X[:, j] for j in range(X.shape[1])))
        pm.set_data({"X": np.full((7, 2), 3.0)})
        assert_allclose(total.eval(), np.full(7, 6.0))


def test_looking_at_the_data_does_not_fix_them():
    with pm.Model() as model:
        x = pm.Data("x", FOUR)
        assert f"{x.shape} {x.size:d}" == "(4,) 4"
        centred = pm.Deterministic("centred", x - x.get_value().mean())
    for rain in NINE, FOUR, NINE:
        assert len(centred) == len(np.asarray(x)) == x.shape[0]
        pm.set_data({"x": rain}, model=model)
        assert_allclose(centred.eval(), rain - FOUR.mean())


def test_shapes_of_variables_follow():
    with pm.Model() as model:
        x, k = pm.Data("x", FOUR, dims="day"), pm.Data("k", 2)
        pm.Normal("whole", shape=x.shape)
        pm.Normal("steps", shape=x.shape[0] - 1)
        pm.Normal("chosen", shape=k)
        daily = pm.Normal("daily", dims="day")
        pm.Deterministic("days", pm.math.ones(daily.shape[0]))
    for one in pickle.loads(pickle.dumps(model)), model:
        pm.set_data({"x": NINE, "k": 5}, model=one)
        prior = pm.sample_prior_predictive(2, model=one, random_seed=1)
        lengths = [prior[name].shape[1] for name in ("whole", "steps", "chosen", "daily", "days")]
        assert lengths == [9, 8, 5, 9, 9]


def test_an_axis_that_was_squeezed_away_cannot_grow():
    with pm.Model():
        column = pm.Data("column", np.ones((4, 1)))
        value = pm.Deterministic("value", column.squeeze())
        pm.set_data({"column": NINE[:, None]})
        assert_allclose(value.eval(), NINE)
        with pytest.raises(ValueError, match=r"'column'.*squeeze"):
            pm.set_data({"column": np.ones((9, 2))})


def test_a_scan_follows_a_computed_number_of_steps():
    x = theano.shared(FOUR)
    powers = pm.scan(lambda last: 2 * last, outputs_info=1.0, n_steps=x.shape[0] - 1)
    sums = pm.scan(lambda a, b, last: last + a * b, [x, np.ones(6)], 0.0)
    x.set_value(NINE)
    assert_allclose(powers.eval(), 2.0 ** np.arange(1, 9))
    assert_allclose(sums.eval(), NINE[:6].cumsum())


def test_a_gradient_follows_the_length_of_an_argument():
    x, b = tt.dvector("x"), tt.dscalar("b")
    cost = (tt.concatenate([x, b[None] * x]) ** 2).sum()
    dx, db = theano.function([x, b], theano.grad(cost, [x, b]))(NINE, 3.0)
    assert_allclose(dx, 20 * NINE)
    assert_allclose(db, 6 * NINE @ NINE)


def test_a_length_that_is_only_shown_or_checked_may_change(capsys):
    with pm.Model():
        rain = pm.Data("rain", FOUR)
        print(len(rain), f"rows, {len(rain)}")
        assert len(rain) == len(FOUR)
        total = pm.Deterministic("total", rain.sum())
        pm.set_data({"rain": NINE})
        assert_allclose(total.eval(), NINE.sum())
        print(n := len(rain))
        pm.Deterministic("mean", total / n)
        with pytest.raises(ValueError, match="'rain' cannot take this value"):
            pm.set_data({"rain": FOUR})
    assert capsys.readouterr().out == "4 rows, 4\n9\n"
