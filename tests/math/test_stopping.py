import numpy as np
import pytest
from numpy.testing import assert_allclose

import ppl as pm
from ppl.compiler import compile_density
from ppl.graph import Placeholder
from tests.math.agreement import assert_agrees, assert_curvature_agrees


def growth(rate, n_steps=12):
    def step(x):
        return x * rate, pm.until((x * rate).sum() > 20)

    return pm.scan(step, outputs_info=np.array([1.0, 2.0]), n_steps=n_steps, name="growth")


def growth_by_hand(rate):
    rows = [np.array([1.0, 2.0]) * rate]
    while rows[-1].sum() <= 20 and len(rows) < 12:
        rows.append(rows[-1] * rate)
    return np.array(rows)


@pytest.mark.parametrize("rate", [1.9, 1.01])
def test_idioms_give_what_a_loop_with_break_gives(rate):
    def used(x):
        rows = x[-1], x[0], x[-2], x[1], x[:, 0][[-1, 1]], x.sum(axis=0), x.mean(axis=0), x.max(0)
        scalars = x.shape[0], x[-1, 1], x.sum(axis=1)[-1], x.min(), x.mean(), x[:, 0].prod()
        return np.concatenate([*rows, np.stack(scalars)])

    assert_agrees(lambda r: used(growth(r)), rate, reference=lambda r: used(growth_by_hand(r)))


def test_newtons_method_has_the_derivatives_of_the_root():
    def root(a):
        def step(x, a):
            new = 0.5 * (x + a / x)
            return new, {}, pm.until(abs(new - x) < 1e-13)

        return pm.scan(step, outputs_info=1.0, non_sequences=a, n_steps=200)[-1]

    assert_agrees(root, 7.0, reference=np.sqrt)
    assert_curvature_agrees(root, np.array(7.0))


def test_steps_after_the_last_are_not_run():
    calls, a = [], Placeholder("a")

    @pm.as_op(shape=(), gradient=lambda g, x: g / x)
    def log(x):
        calls.append(x)
        return np.log(x)

    rows = np.array([1.0, 2.0, np.nan, -1.0])
    logs, seen = pm.scan(lambda x: ([log(a * x), x > 1], pm.until(a * x > 3)), rows)
    assert_allclose(compile_density(logs.sum(), [a])(np.array([2.0])), [np.log(8), 1])
    assert set(map(float, calls)) == {2, 4}
    assert seen.eval({a: 2.0}).tolist() == [False, True]


def test_step_that_was_not_taken_is_out_of_range():
    rate = Placeholder("rate")
    density = compile_density(growth(rate)[3, 0], [rate])
    assert [density(np.array([r]))[0] for r in (1.5, 3.0)] == [1.5**4, -np.inf]


def test_loop_of_data_alone_has_its_true_length():
    with pm.Model():
        rate = pm.Data("rate", 1.9)
        doubled = 2 * growth(rate)
        assert_allclose(doubled.eval(), 2 * growth_by_hand(1.9))
        pm.set_data({"rate": 1.3})
    assert_allclose(doubled.eval(), 2 * growth_by_hand(1.3))


def test_what_would_have_a_random_shape_is_refused_by_name():
    with pm.Model():
        x = growth(pm.Uniform("rate", 1, 2))
        for use in (
            *(len, list, pm.math.exp, lambda x: x + 1, lambda x: x[1:], lambda x: x[0] * x),
            *(lambda x: pm.Deterministic("d", x), lambda x: pm.Normal("y", x)),
        ):
            with pytest.raises(TypeError, match=r"scan 'growth' stops early.*'rate'"):
                use(x)
    with pytest.raises(ValueError, match="scalar condition"):
        pm.until([True, False])
