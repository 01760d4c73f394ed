import numpy as np
from hypothesis import given

from ppl.compiler.rows import groups, reduce_rows
from ppl.graph import constant_value, evaluate, ops, toposort
from tests.compiler.rows.harness import count, longest, parameter, reduced_exactly, seeds


def bernoulli(y, eta):
    return -ops.mul_left_zero_wins(y, ops.softplus(-eta)) - ops.mul_left_zero_wins(
        1 - y, ops.softplus(eta)
    )


@given(seeds)
def test_repeated_predictors_share_a_row(seed):
    rng = np.random.default_rng(seed)
    X, g, y = (
        rng.integers(2, size=(2000, 2)),
        rng.integers(5, size=2000),
        rng.integers(2, size=2000),
    )
    reduced = reduced_exactly(bernoulli(y, X @ parameter("b", 2) + parameter("a", 5)[g]), rng)
    assert longest(reduced) == 20
    assert count(reduced, ops.matmul) == 1


@given(seeds)
def test_each_term_is_grouped_by_what_it_reads(seed):
    rng = np.random.default_rng(seed)
    x, y, k = rng.normal(size=200), rng.integers(4, size=200), ops.exp(parameter("k"))
    reduced = reduced_exactly(ops.gammaln(y + k) - ops.softplus(parameter("b") * x), rng)
    assert [node.size for node in toposort([reduced]) if node.op is ops.gammaln] == [4]


@given(seeds)
def test_rows_of_a_mixture_keep_their_components(seed):
    rng = np.random.default_rng(seed)
    y, rate = rng.integers(6, size=(150, 1)), parameter("rate", 3)
    rows = ops.logsumexp(y * rate - ops.exp(rate) + parameter("w", 3), (1,))
    assert longest(reduced_exactly(rows, rng)) == 6


@given(seeds)
def test_weights_may_differ_along_a_row(seed):
    rng = np.random.default_rng(seed)
    X, counts = rng.integers(2, size=(90, 2)), rng.poisson(0.1, size=(90, 3))
    eta = X @ parameter("B", 2, 3)
    log_p = eta - ops.logsumexp(eta, (1,))[:, None]
    assert longest(reduced_exactly(ops.mul_left_zero_wins(counts, log_p), rng)) == 4


@given(seeds)
def test_elements_of_a_table_of_observations(seed):
    rng = np.random.default_rng(seed)
    y = rng.integers(3, size=(4, 50))
    terms = ops.log1p(ops.square(y - parameter("mu", 4, 1)))
    assert longest(reduced_exactly(terms, rng)) == 12


def test_a_group_whose_weights_are_all_zero_cannot_spoil_the_sum():
    p, g = parameter("p", 2), np.arange(40) % 2
    y = g * (np.arange(40) < 10)
    terms = ops.mul_left_zero_wins(y, ops.log(p[g])) + ops.mul_left_zero_wins(
        1 - y, ops.log1p(-p[g])
    )
    reduced = reduced_exactly(terms, np.random.default_rng(0), {p: np.array([0.0, 0.5])})
    assert longest(reduced) == 2
    assert np.isclose(evaluate([reduced], {p: [0.0, 0.5]})[0], 20 * np.log(0.5))


@given(seeds)
def test_rows_that_do_not_repeat_are_sorted_by_their_longest_gather(seed):
    rng = np.random.default_rng(seed)
    g, h, x = rng.integers(30, size=300), rng.integers(3, size=300), rng.normal(size=300)
    a = parameter("a", 30)
    eta = parameter("c", 3)[h] + a[g] + parameter("b") * x
    reduced = reduced_exactly(bernoulli(rng.integers(2, size=300), eta), rng)
    gathers = [n for n in toposort([reduced]) if n.op is ops.take and n.inputs[0] is a]
    assert gathers
    assert all(np.all(np.diff(constant_value(node.inputs[1])) >= 0) for node in gathers)


@given(seeds)
def test_rows_with_a_parameter_of_their_own_stay_in_place(seed):
    rng = np.random.default_rng(seed)
    eta = parameter("a", 30)[rng.integers(30, size=300)] + parameter("noise", 300)
    assert count(reduced_exactly(ops.softplus(eta), rng), ops.take) == 1


def test_a_collision_of_hashes_joins_no_rows(monkeypatch):
    monkeypatch.setattr(groups, "_hashes", lambda keys, rows: np.zeros(len(rows), np.uint64))
    x = np.repeat([1.0, 2.0, 1.0], 20)
    reduced = reduced_exactly(ops.exp(parameter("b") * x), np.random.default_rng(0))
    assert longest(reduced) == 3


def test_rows_that_occur_only_twice_are_found_among_many():
    x = np.tile(np.random.default_rng(0).normal(size=20_000), 2)
    assert longest(reduce_rows(ops.total(ops.exp(parameter("b") * x)))) == 20_000


@given(seeds)
def test_one_category_picked_from_each_row(seed):
    rng = np.random.default_rng(seed)
    p = ops.sigmoid(rng.integers(2, size=(300, 2)) @ parameter("B", 2, 3))
    picked = p.reshape(-1)[3 * np.arange(300) + rng.integers(3, size=300)]
    assert longest(reduced_exactly(ops.log1p(picked), rng)) <= 12 * 3
