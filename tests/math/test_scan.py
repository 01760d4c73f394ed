"""pm.scan against Python loops: over arrays for values, and over graphs for gradients."""

import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import ppl as pm
from ppl import math as m
from ppl.compiler import compile_density, compile_function
from ppl.graph import Placeholder, evaluate, evaluate_batch, gradient, ops, stabilise, toposort

RNG = np.random.default_rng(0)


def unrolled(fn, sequences, outputs_info):
    carried, steps = list(outputs_info), []
    for rows in zip(*sequences, strict=True):
        results = fn(*rows, *[x for x in carried if x is not None])
        steps.append(results if isinstance(results, tuple) else (results,))
        carried = [None if x is None else new for x, new in zip(carried, steps[-1], strict=True)]
    outputs = [m.stack(list(column)) for column in zip(*steps, strict=True)]
    return outputs[0] if len(outputs) == 1 else outputs


def volatility(loop, a, x):
    def step(shock, last):
        return m.sqrt(m.exp(a[0]) + a[1] ** 2 * (shock - a[2]) ** 2 + 0.5 * last**2)

    return [loop(step, [x[:, 0]], [m.exp(a[2])])]


def filtered(loop, a, x):
    moves = m.log_softmax(a[:, None] * a[::-1] + np.eye(3))

    def step(row, last):
        return m.logsumexp(last[:, None] + moves, axis=0, keepdims=False) - row**2

    return [loop(step, [x], [a])]


def kalman(loop, a, x):
    A = 0.3 * m.tanh(a[:, None] - a[::-1] ** 2)

    def step(y, mean, cov):
        root = m.cholesky(cov + np.eye(3))
        gain = m.solve(cov + np.eye(3), cov).T
        logp = -m.sum(m.solve_triangular(root, y - mean, lower=True) ** 2) - m.log(root[0, 0])
        return A @ (mean + gain @ (y - mean)), A @ (cov - gain @ cov) @ A.T + np.eye(3), logp

    return loop(step, [x], [a, np.eye(3), None])


def wide(loop, a, x):
    weights = m.sin(np.arange(400.0).reshape(20, 20) + a[0]) / 5
    inputs = np.arange(60.0).reshape(20, 3) / 60

    def step(row, h):
        return m.tanh(weights @ h + m.sin(h) @ weights + inputs @ row)

    return [loop(step, [x], [np.zeros(20)])]


def switching(loop, a, x):
    def step(row, group, count, level):
        level = m.switch(row[0] > 0, m.sqrt(row[0]) * level, a[group] + a[count % 3] * level)
        return count + (level > 0), level, m.stack([level, row[[2, 0]].sum(), a[0]])

    return loop(step, [x, m.constant(np.arange(len(x)) % 3)], [m.constant(0), a[0], None])


def nested(loop, a, x):
    def step(row, last):
        return loop(lambda value, inner: m.tanh(inner * a[0] + value * last), [row], [last])[-1]

    return [loop(step, [x], [a[1]])]


def mapped(loop, a, x):
    def step(row):
        table = row[:, None] * a
        return m.cumsum(table.T.reshape((9,))), (table @ table).max(axis=0) + a @ table, a[1]

    return loop(step, [x], [None] * 3)


@pytest.mark.parametrize("model", [volatility, filtered, kalman, wide, switching, nested, mapped])
def test_values_and_gradients_match_the_unrolled_loop(model):
    a, x = Placeholder("a", (3,)), Placeholder("x", (6, 3))
    values = {a: np.array([0.3, -0.8, 0.5]), x: np.random.default_rng(1).normal(size=x.shape)}

    def total(loop):
        outputs = model(loop, a, x)
        return sum(m.sum(y * np.cos(np.arange(y.size)).reshape(y.shape)) for y in outputs)

    (plain,), looped = stabilise([total(unrolled)]), total(pm.scan)
    expected = np.hstack([*map(np.ravel, evaluate([plain, *gradient(plain, [a, x])], values))])
    point = np.hstack([values[a], values[x].ravel()])
    for backend in "native", "autograd":
        got = compile_density(looped, [a, x], backend=backend)(point)
        assert_allclose(got, expected, rtol=1e-9, atol=1e-12, err_msg=backend)


@pytest.mark.parametrize("model", [volatility, filtered])
def test_second_derivatives_match_the_unrolled_loop(model):
    a, x = Placeholder("a", (3,)), m.constant(RNG.normal(size=(5, 3)))

    def curvature(loop):
        (slope,) = gradient(stabilise([m.sum(m.sin(model(loop, a, x)[0]))])[0], [a])
        return gradient(slope, [a], np.array([1.0, -2.0, 0.5]))

    point = np.array([0.3, -0.8, 0.5])
    (expected,) = evaluate(curvature(unrolled), {a: point})
    assert_allclose(compile_function([a], curvature(pm.scan))(point), expected, rtol=1e-9)


def test_arguments_come_in_the_order_of_theano():
    result = pm.scan(lambda x, last, k: k * last + x, np.arange(4), 0, [10])
    assert result.dtype == np.int64
    assert_array_equal(result.eval(), [0, 1, 12, 123])
    assert_allclose(pm.scan(lambda last: last / 2, outputs_info=1, n_steps=2).eval(), [0.5, 0.25])
    assert_array_equal(pm.scan(lambda x: (x + 1, {}), np.arange(3), n_steps=2).eval(), [1, 2])
    assert_array_equal(pm.scan(lambda x, y: x * y, [np.arange(5), [2, 3]]).eval(), [0, 3])
    backwards = pm.scan(lambda x, last: 10 * last + x, np.arange(4), 0, go_backwards=True)
    assert_array_equal(backwards.eval(), [3, 32, 321, 3210])


def test_taps():
    pair = {"initial": np.array([0, 1]), "taps": [-2, -1]}
    fibonacci = pm.scan(lambda older, last: older + last, outputs_info=pair, n_steps=6)
    assert_array_equal(fibonacci.eval(), [1, 2, 3, 5, 8, 13])
    rows = {"initial": np.arange(6).reshape(3, 2), "taps": [-1, -3]}
    mixed = pm.scan(lambda last, oldest: 10 * last + oldest, outputs_info=[rows], n_steps=2)
    assert_array_equal(mixed.eval(), [[40, 51], [402, 513]])
    window = {"input": np.arange(6), "taps": [1, -2]}
    assert_array_equal(
        pm.scan(lambda ahead, behind: 10 * ahead + behind, window).eval(), [30, 41, 52]
    )


@pytest.mark.parametrize("steps", [0, 1, 2, 300])
def test_any_length_in_a_density_and_in_a_batch(steps):
    a = Placeholder("a")
    powers = pm.scan(lambda last: a * last, outputs_info=1.0, n_steps=steps)
    k = np.arange(1, steps + 1)
    expected = [np.sum(0.99**k), np.sum(k * 0.99 ** (k - 1))]
    assert_allclose(compile_density(powers.sum(), [a])([0.99]), expected)
    a, powers = pickle.loads(pickle.dumps((a, powers)))
    assert_allclose(evaluate_batch([powers], {a: [0.5, -1]})[0], [0.5**k, (-1.0) ** k])


def test_loops_keep_only_what_waits_for_the_state():
    def sizes(steps):
        a = Placeholder("a", (3,))
        (states,) = volatility(pm.scan, a, RNG.normal(size=(steps, 1)))
        nodes = toposort(gradient(m.sum(m.log(states)), [a]))
        bodies = [toposort([x.attrs["body"].next_state]) for x in nodes if x.op is ops.scan]
        return len(nodes), [[x.op.name for x in body if x.inputs] for body in bodies]

    count, (forwards, backwards) = sizes(100)
    assert (count, [forwards, backwards]) == sizes(100_000)
    assert "exp" not in forwards and "subtract" not in forwards
    assert backwards == ["add", "chain"]


def test_it_follows_data_of_a_new_length():
    with pm.Model() as model:
        x, a = pm.Data("x", np.ones(3)), pm.Flat("a")
        sums, _ = pm.scan(lambda v, last: (last + a * v, last), x, [0.0, None])
        counted = pm.scan(lambda last: last + a, outputs_info=0.0, n_steps=x.shape[0])
        pm.Potential("total", sums.sum() + counted[-1])
        pm.set_data({"x": np.arange(5.0)})
    assert_allclose(model.logp({"a": 2.0}), 2 * (np.arange(5).cumsum().sum() + 5))


def test_a_python_function_in_a_step_gets_a_sampler_without_gradients():
    halve = pm.as_op(itypes=["dscalar"], otypes=["dscalar"])(lambda x: x / 2)
    with pm.Model():
        path = pm.scan(halve, outputs_info=pm.Normal("start"), n_steps=2)
        pm.Normal("y", path, 1.0, observed=[0.5, 0.25])
        trace = pm.sample(300, tune=100, chains=1, random_seed=1, progressbar=False)
    assert abs(trace["start"].mean() - 5 / 21) < 0.3


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"outputs_info": 0.0}, "sequences or n_steps"),
        ({"sequences": [1.0, 2.0]}, "no axis to loop over"),
        ({"sequences": np.ones(2), "n_steps": 3}, "only 2 rows"),
        ({"outputs_info": 0.0, "n_steps": 2.5}, "whole number"),
        ({"outputs_info": 0.0, "n_steps": Placeholder("n")}, "n_steps must be a whole"),
        ({"sequences": np.ones((2, 3)), "outputs_info": 0.0}, r"shape \(3,\).*shape \(\)"),
        ({"sequences": np.ones(2), "outputs_info": [0.0, 1.0]}, "1 outputs.*2 entries"),
        ({"outputs_info": {"initial": 0.0, "taps": [-2]}, "n_steps": 2}, "needs 2 rows"),
        ({"outputs_info": {"initial": 0.0, "taps": [0]}, "n_steps": 2}, "must be negative"),
        ({"sequences": {"input": np.ones(2), "tap": [0]}}, "not 'tap'"),
        ({"sequences": np.ones(2), "truncate_gradient": 5}, "always exact"),
    ],
)
def test_bad_arguments_are_refused(arguments, message):
    with pytest.raises((TypeError, ValueError), match=f"scan 'walk'.*{message}"):
        pm.scan(lambda *values: sum(values), name="walk", **arguments)


def test_strict_refuses_a_variable_that_is_not_passed():
    a = Placeholder("a")
    pm.scan(lambda x, a: a * x, np.ones(2), non_sequences=a, strict=True)
    with pytest.raises(ValueError, match="a must be among the non_sequences"):
        pm.scan(lambda x: a * x, np.ones(2), strict=True)
