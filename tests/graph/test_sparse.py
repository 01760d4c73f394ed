import autograd
import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import linalg

from ppl.compiler import compile_density
from ppl.graph import Placeholder, evaluate, ops
from ppl.graph.ops.sparse import Pattern, TooMuchFill, sparse_cholesky, sparse_solve


def problem(size, density, seed=0):
    rng = np.random.default_rng(seed)
    lower = np.tril(rng.normal(size=(size, size)) * (rng.random((size, size)) < density), -1)
    matrix = lower + lower.T
    matrix += np.diag(np.abs(matrix).sum(axis=1) + 1)
    return matrix, Pattern(size, *np.nonzero(lower), limit=size**2), rng.normal(size=size)


CASES = [(1, 0.0), (7, 0.0), (30, 0.05), (60, 0.08), (23, 1.0)]


@pytest.mark.parametrize(("size", "density"), CASES)
def test_factor_and_solves_are_scipys(size, density):
    matrix, pattern, b = problem(size, density)
    exact = linalg.cholesky(matrix, lower=True)
    factor = sparse_cholesky(matrix[pattern.rows, pattern.columns], pattern=pattern)
    assert_allclose(factor, exact[pattern.rows, pattern.columns], atol=1e-13)
    assert np.count_nonzero(exact) == factor.size
    for transposed in False, True:
        found = sparse_solve(factor, b, pattern=pattern, transposed=transposed)
        assert_allclose(found, linalg.solve_triangular(exact, b, trans=transposed, lower=True))


@pytest.mark.parametrize(("size", "density"), CASES)
def test_gradient_of_a_gaussian_log_density_is_its_closed_form(size, density):
    matrix, pattern, b = problem(size, density)
    entries = Placeholder("entries", pattern.rows.shape)
    factor = sparse_cholesky(entries, pattern=pattern)
    half = sparse_solve(factor, b, pattern=pattern, transposed=False)
    whole = sparse_solve(factor, half, pattern=pattern, transposed=True)
    value = 2 * ops.total(ops.log(factor[pattern.diagonal])) + ops.total(whole * b)

    inverse = linalg.inv(matrix)
    slope = (inverse - np.outer(inverse @ b, inverse @ b)) * (2 - np.eye(size))
    exact = [np.linalg.slogdet(matrix)[1] + b @ inverse @ b, *slope[pattern.rows, pattern.columns]]
    x = matrix[pattern.rows, pattern.columns]
    assert_allclose(compile_density(value, [entries])(x), exact, atol=1e-11)
    by_autograd = autograd.grad(lambda x: evaluate([value], {entries: x})[0])(x)
    assert_allclose(by_autograd, exact[1:], atol=1e-11)


def test_a_matrix_that_is_not_positive_definite_has_no_factor():
    pattern = Pattern(2, np.array([1]), np.array([0]), limit=4)
    assert np.isnan(sparse_cholesky(np.array([1.0, 2.0, 1.0]), pattern=pattern)).all()


def test_fill_past_the_limit_is_refused_before_it_is_stored():
    with pytest.raises(TooMuchFill):
        Pattern(100_000, np.arange(100_000), np.zeros(100_000, int), limit=10**6)
