import numpy as np
import pytest
from hypothesis import given

from ppl.compiler.rows import reduce_rows
from ppl.graph import evaluate, ops, toposort
from tests.compiler.rows.harness import count, longest, normal, parameter, reduced_exactly, seeds


@given(seeds)
def test_guards_become_one_at_the_top(seed):
    rng = np.random.default_rng(seed)
    x, s, t = parameter("x", 5), parameter("s"), parameter("t", 5)
    total = ops.total(normal(x, 0.0, s)) + 2.0 * ops.total(normal(np.arange(5.0), x, t + 1.5))
    reduced = reduced_exactly(total, rng)
    assert reduced.op is ops.guard
    (value,) = reduced.inputs[1:]
    assert count(value, ops.guard) == 0


def test_a_guard_that_is_subtracted_or_switched_off_stays_where_it_is():
    x, on = parameter("x", 30), np.arange(30) < 20
    guarded = ops.guard(x > 0, x)
    values = {x: np.where(on, 1.0, -1.0)}
    assert evaluate([reduce_rows(-ops.total(guarded))], values)[0] == np.inf
    assert evaluate([reduce_rows(ops.total(ops.where(on, guarded, 0.5)))], values)[0] == 25
    assert (
        evaluate([reduce_rows(ops.total(ops.mul_left_zero_wins(2.0 * on, guarded)))], values)[0]
        == 40
    )
    assert evaluate([reduce_rows(ops.total(ops.where(~on, guarded, 0.5)))], values)[0] == -np.inf


@given(seeds)
def test_iid_data_leave_only_scalars(seed):
    rng = np.random.default_rng(seed)
    y, alpha, beta = rng.gamma(2.0, size=100), ops.exp(parameter("a")), ops.exp(parameter("b"))
    gamma = (
        alpha * ops.log(beta)
        - ops.gammaln(alpha)
        + ops.mul_left_zero_wins(alpha - 1, np.log(y))
        - beta * y
    )
    assert longest(reduced_exactly(gamma, rng)) == 1


@given(seeds)
def test_data_times_a_linear_predictor_is_hoisted(seed):
    rng = np.random.default_rng(seed)
    X, x, y = rng.normal(size=(300, 3)), rng.normal(size=300), rng.normal(size=300)
    group = rng.integers(-6, 6, size=300)
    eta = X @ parameter("b", 3) + parameter("a", 6)[group] + parameter("c", 6)[group] * x
    assert longest(reduced_exactly(y * eta, rng)) == 6


@given(seeds)
def test_poisson_regression_keeps_one_sum_over_rows(seed):
    rng = np.random.default_rng(seed)
    X, y = rng.normal(size=(300, 3)), rng.poisson(2.0, size=300)
    mu = ops.exp(parameter("a") + X @ parameter("b", 3))
    reduced = reduced_exactly(
        ops.mul_left_zero_wins(y, ops.log(mu)) - mu - ops.gammaln(y + 1.0), rng
    )
    long = [node.op for node in toposort([reduced]) if node.inputs and node.shape == (300,)]
    assert long == [ops.matmul, ops.add, ops.exp]


@given(seeds)
def test_two_dimensional_weights_are_summed_along_the_axis_that_a_factor_lacks(seed):
    rng = np.random.default_rng(seed)
    counts, p = rng.poisson(1.0, size=(50, 4)), ops.sigmoid(parameter("p", 4))
    rows = ops.sum_(ops.mul_left_zero_wins(counts, ops.log(p)), axes=(1,))
    assert longest(reduced_exactly(rng.uniform(size=50) * rows, rng)) == 4


@pytest.mark.parametrize("observed, expected", [([0, 2], 20 * np.log(0.25)), ([0, 1], -np.inf)])
def test_an_impossible_category_counts_only_if_it_was_seen(observed, expected):
    p = parameter("p", 3)
    for rows in (ops.log(p)[np.tile(observed, 20)], ops.log(p[np.tile(observed, 20)])):
        reduced = reduce_rows(ops.total(rows))
        assert longest(reduced) <= 3
        assert evaluate([reduced], {p: [0.5, 0.0, 0.5]})[0] == pytest.approx(expected)


def test_zero_times_infinity_is_not_rewritten_to_zero():
    p, group = parameter("p", 2), np.arange(40) % 2
    at = {p: [0.0, 0.5]}
    assert np.isnan(evaluate([reduce_rows(ops.total(group * ops.log(p)[group]))], at)[0])
    scaled = reduce_rows(ops.total(ops.mul_left_zero_wins(group, ops.log(p)[group])))
    assert evaluate([scaled], at)[0] == pytest.approx(20 * np.log(0.5))


def test_a_random_zero_wins_over_infinite_data():
    alpha, logs = parameter("alpha"), np.r_[-np.inf, np.ones(39)]
    reduced = reduce_rows(ops.total(ops.mul_left_zero_wins(alpha - 1, logs)))
    assert [evaluate([reduced], {alpha: a})[0] for a in (1.0, 2.0)] == [0, -np.inf]


def test_large_data_stay_with_what_they_cancel():
    rng = np.random.default_rng(0)
    y, eta = rng.poisson(1e12, size=500).astype(float), parameter("eta", 500)
    at = {eta: np.log(y)}
    reduced_exactly(y * eta - ops.exp(eta) - ops.gammaln(y + 1), rng, at, tolerance=1e-12)


@given(seeds)
def test_a_sum_under_another_function_is_reduced(seed):
    rng = np.random.default_rng(seed)
    y = rng.normal(size=60)
    first, second = (ops.total(normal(y, parameter(name), 2.0)) for name in "ab")
    assert longest(reduced_exactly(ops.maximum(first, second), rng)) <= 2


def test_deep_and_much_shared_graphs_take_neither_recursion_nor_exponential_time():
    rng = np.random.default_rng(0)
    x, phi = rng.normal(size=300), ops.sigmoid(parameter("phi"))
    mu = parameter("a") * x
    for _ in range(400):
        mu = 0.5 * phi * mu + 0.5 * mu + 0.1
    reduced_exactly(normal(rng.normal(size=300), mu, 1.0) + mu, rng)


def test_empty_data_add_nothing():
    a = parameter("a")
    total = ops.total(normal(np.zeros(0), a, a)) + a
    assert evaluate([reduce_rows(total)], {a: -3.0})[0] == -3
