import numpy as np
from hypothesis import given

from ppl.graph import ops
from tests.compiler.rows.harness import longest, normal, parameter, reduced_exactly, seeds


@given(seeds)
def test_multivariate_normal_rows(seed):
    rng = np.random.default_rng(seed)
    factor = parameter("L", 3, 3) * np.tri(3, k=-1) + np.eye(3)
    deviations = rng.normal(size=(200, 3)) - parameter("mu", 3)
    z = ops.solve_triangular(factor, deviations.T, transposed=False)
    assert longest(reduced_exactly(-0.5 * ops.sum_(ops.square(z), axes=(0,)), rng)) == 7


@given(seeds)
def test_weighted_quadratic_form_of_a_multivariate_regression(seed):
    rng = np.random.default_rng(seed)
    deviations = rng.normal(size=(200, 3)) - rng.normal(size=(200, 2)) @ parameter("B", 2, 3)
    form = ops.sum_(deviations * (deviations @ parameter("tau", 3, 3)), axes=(1,))
    assert longest(reduced_exactly(rng.uniform(size=200) * form, rng)) == 11


@given(seeds)
def test_regression_with_several_outcomes(seed):
    rng = np.random.default_rng(seed)
    mu = rng.normal(size=(200, 2)) @ parameter("B", 2, 3) + parameter("a", 3)
    terms = normal(rng.normal(size=(200, 3)), mu, ops.exp(parameter("s", 3)))
    assert longest(reduced_exactly(terms, rng)) == 11


@given(seeds)
def test_a_term_that_is_linear_in_the_data_needs_only_their_mean(seed):
    rng = np.random.default_rng(seed)
    assert (
        longest(reduced_exactly((rng.normal(size=50) - parameter("m")) / parameter("s"), rng)) == 1
    )


@given(seeds)
def test_higher_powers_and_quotients_keep_their_rows(seed):
    rng = np.random.default_rng(seed)
    deviations = rng.uniform(5, 6, size=50) - parameter("m")
    for terms in (deviations**3, deviations**4, 1 / deviations, abs(deviations)):
        assert longest(reduced_exactly(terms, rng)) == 50


@given(seeds)
def test_multivariate_rows_with_a_mean_for_each_group(seed):
    rng = np.random.default_rng(seed)
    group = np.r_[4, 3, 3, rng.integers(3, size=197)]
    deviations = rng.normal(size=(200, 2)) - parameter("mu", 5, 2)[group]
    terms = ops.square(ops.matmul(parameter("root", 2, 2), deviations.T))
    assert longest(reduced_exactly(terms, rng)) <= 5 * 5
