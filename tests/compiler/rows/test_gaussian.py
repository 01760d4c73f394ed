from fractions import Fraction

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from threadpoolctl import threadpool_limits

from ppl.compiler.rows import reduce_rows
from ppl.graph import as_expr, constant_value, evaluate, ops, toposort
from tests.compiler.rows.harness import longest, normal, parameter, reduced_exactly, seeds

N, G, H = 400, 7, 3


class Data:
    def __init__(self, seed):
        self.rng = rng = np.random.default_rng(seed)
        self.X = rng.normal(size=(N, 4))
        self.x, self.z, self.y = rng.normal(size=(3, N))
        self.g, self.h = rng.integers(G, size=N), rng.integers(H, size=N)
        self.w = rng.uniform(0.1, 3, size=N)


a, c, beta = parameter("a"), parameter("c"), parameter("beta", 4)
alpha, slope, other = parameter("alpha", G), parameter("slope", G), parameter("other", H)
slopes, sigma = parameter("slopes", G, 4), ops.exp(parameter("log_sigma"))

# name -> (mean, how many rows it needs beyond those for the outcome)
MEANS = {
    "zero": (lambda d: 0.0, 0),
    "iid": (lambda d: a, 1),
    "line": (lambda d: a + c * d.x, 2),
    "matrix": (lambda d: a + d.X @ beta, 5),
    "transposed": (lambda d: ops.matmul(beta, d.X.T) * c - d.z, 4),
    "elements": (lambda d: beta[0] + beta[3] * d.x * d.z + beta[1] * (d.g == 2) - beta[0] * d.z, 4),
    "slice": (lambda d: beta[0] + d.X[:, :3] @ beta[1:], 4),
    "collinear": (lambda d: a * d.x + c * (2 * d.x) + beta[0] * np.zeros(N), 3),
    "nonlinear coefficient": (lambda d: ops.exp(a) * (d.x - c), 2),
    "intercepts": (lambda d: alpha[d.g] + d.X @ beta, G),
    "non-centred": (lambda d: a + sigma * alpha[d.g] + c * d.x, G),
    "slopes": (lambda d: alpha[d.g] + slope[d.g] * d.x + c * d.x + a * d.z, 2 * G),
    "slope matrix": (lambda d: ops.sum_(d.X * slopes[d.g], axes=(1,)), 5 * G),
    "crossed": (lambda d: d.X @ beta + alpha[d.g] + other[d.h], G * H),
    "replicates": (lambda d: a * ops.exp(c * (d.g / 7)), G),
    "switch": (lambda d: ops.where(d.x > 0, a, c) + beta[0] * d.z, 3),
}
# name -> (scale, by how much it may multiply the rows)
SCALES = {
    "one": (lambda d: sigma, 1),
    "known": (lambda d: d.w, 1),
    "weighted": (lambda d: sigma * d.w, 1),
    "precision": (lambda d: 1 / ops.sqrt(sigma * d.w), 1),
    "by group": (lambda d: ops.exp(other)[d.h], H),
}


@pytest.mark.parametrize("mean", MEANS)
@settings(max_examples=6)
@given(seed=seeds, scale=st.sampled_from(list(SCALES)))
def test_linear_gaussian_likelihood_costs_by_groups_and_columns(mean, seed, scale):
    d = Data(seed)
    (mu, rows), (sd, times) = MEANS[mean], SCALES[scale]
    reduced = reduced_exactly(normal(d.y, mu(d), as_expr(sd(d))) + a, d.rng)
    assert longest(reduced) <= max(G, (rows + 2) * times)


@given(seeds)
def test_rows_that_are_masked_out_may_hold_anything(seed):
    d = Data(seed)
    seen = d.z > 0
    terms = ops.where(seen, normal(np.where(seen, d.y, 1e300), a + c * d.x, sigma), 0.0)
    assert longest(reduced_exactly(terms, d.rng)) <= 4


@given(seeds)
def test_two_dimensional_observations(seed):
    rng = np.random.default_rng(seed)
    y, time = rng.normal(size=(G, 40)), np.arange(40.0)
    mu = alpha[:, None] + slope[:, None] * time
    assert longest(reduced_exactly(normal(y, mu, sigma), rng)) <= 2 * G


@given(seeds)
def test_residuals_dotted_with_themselves(seed):
    d = Data(seed)
    residual = d.y - d.X @ beta
    assert longest(reduced_exactly(-ops.matmul(residual, residual) / sigma, d.rng)) <= 6


@given(seeds)
def test_weights_of_both_signs_are_not_factorised(seed):
    d = Data(seed)
    assert longest(reduced_exactly(d.z * ops.square(d.y - a - c * d.x), d.rng)) == N


@pytest.mark.parametrize("by_group", [False, True])
@pytest.mark.parametrize("centre, noise", [(1e6, 1.0), (1e6, 1e-4), (0.0, 1e-9), (1e9, 1.0)])
def test_sum_of_squares_is_as_accurate_as_the_rows_themselves(by_group, centre, noise):
    d = Data(1)
    x = centre + d.x
    y = 3.0 + 0.7 * x + noise * d.y
    intercept = alpha[d.g] if by_group else a
    reduced = reduce_rows(ops.total(ops.square(y - (intercept + c * x))))
    assert longest(reduced) <= G
    exact = sum(
        (Fraction(v) - 3 - Fraction(0.7) * Fraction(u)) ** 2 for u, v in zip(x, y, strict=True)
    )
    value = evaluate([reduced], {a: 3.0, alpha: np.full(G, 3.0), c: 0.7})[0]
    rounding_of_one_residual = 2.2e-16 * (centre + 5) / noise
    assert value == pytest.approx(float(exact), rel=rounding_of_one_residual, abs=0)


@pytest.mark.parametrize("unit", [1e-150, 1e150])
def test_units_of_the_data_do_not_matter(unit):
    d = Data(2)
    mu = alpha[d.g] * unit + slope[d.g] * (unit * d.x)
    assert longest(reduced_exactly(normal(unit * d.y, mu, unit * sigma), d.rng)) <= 2 * G


def test_data_that_are_not_finite_still_give_no_density():
    d = Data(3)
    d.x[5] = np.inf
    for mu in (a + c * d.x, alpha[d.g] + c * d.x):
        reduced_exactly(normal(d.y, mu, sigma), d.rng)


def test_factor_does_not_depend_on_the_number_of_blas_threads():
    rng = np.random.default_rng(0)
    residual = rng.normal(size=5000) - rng.normal(size=(5000, 150)) @ parameter("b", 150)

    def constants(threads):
        with threadpool_limits(threads):
            nodes = toposort([reduce_rows(ops.total(ops.square(residual)))])
        return [
            constant_value(node).tobytes() for node in nodes if constant_value(node) is not None
        ]

    assert constants(1) == constants(2)
