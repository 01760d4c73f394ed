import tracemalloc

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import sparse

import ppl as pm
from ppl.compiler import compile_density
from ppl.graph import Placeholder, evaluate
from ppl.math.sparse import read_sparse
from ppl.structure.latent.affine import Jacobians
from tests.math.agreement import assert_agrees, reals

DENSE = reals(7, 5) * (reals(7, 5, seed=3) > 0.3)
DENSE[2] = DENSE[:, 1] = 0
S = sparse.csr_array(DENSE)


def value(function, *arrays):
    leaves = [Placeholder("x", np.shape(x)) for x in arrays]
    return evaluate([function(*leaves)], dict(zip(leaves, arrays, strict=True)))[0]


@pytest.mark.parametrize("kind", ["array", "matrix"])
@pytest.mark.parametrize("layout", ["csr", "csc", "coo", "lil", "dok", "dia", "bsr"])
def test_every_format_multiplies_from_both_sides(layout, kind):
    A, x, y = getattr(sparse, f"{layout}_{kind}")(DENSE), reals(5), reals(7)
    for function in (lambda x: A @ x, A.dot, lambda x: x @ A.T, lambda x: pm.math.dot(A, x)):
        assert_allclose(value(function, x), DENSE @ x)
    assert_allclose(value(lambda y: A.T @ y + pm.math.dot(y, A) + y.dot(A), y), 3 * y @ DENSE)
    assert_allclose(value(lambda r, x: (r * A + A * r - A / r) @ x, 2.0, x), 3.5 * DENSE @ x)


@pytest.mark.parametrize(
    ("function", "shapes"),
    [
        (lambda A, x: A @ x, [(5,)]),
        (lambda A, x: A @ x, [(5, 6)]),
        (lambda A, x: A @ x, [(2, 5, 3)]),
        (lambda A, x: x @ A, [(2, 3, 7)]),
        (lambda A, x: np.dot(A, x), [(2, 5, 3)]),
        (lambda A, r, x: (A - r * A).T @ x, [(), (7,)]),
        (lambda A, r, c, x: (r * A * c) @ x, [(7, 1), (5,), (5,)]),
        (lambda A, w: (A * w).sum(axis=0), [(7, 5)]),
    ],
)
def test_products_and_their_gradients(function, shapes):
    arrays = [reals(*shape, seed=i) for i, shape in enumerate(shapes)]
    assert_agrees(lambda *x: function(S, *x), *arrays, reference=lambda *x: function(DENSE, *x))


def test_reader_sums_repeats_and_leaves_the_original():
    given = sparse.coo_array(([100, 100, 0], ([0, 0, 1], [1, 1, 0])), (2, 2), dtype=np.int8)
    read = read_sparse("W", given)
    assert (read.nnz, read[0, 1], given.nnz) == (1, 200, 3)
    with pytest.raises(TypeError, match="W must be real"):
        read_sparse("W", S * 1j)


def test_vectors_and_matrices_without_entries():
    x, vector = reals(5), sparse.coo_array(DENSE[0])
    assert_allclose(value(lambda x: pm.math.dot(vector, x) + x @ vector, x), 2 * DENSE[0] @ x)
    assert_agrees(lambda x: sparse.csr_array((3, 5)) @ x, x, reference=lambda x: np.zeros(3))


def test_nothing_makes_it_dense_silently():
    x = Placeholder("x", (5,))
    for attempt in (
        lambda: pm.math.exp(S),
        lambda: x + S,
        lambda: S - x,
        lambda: x / S,
        lambda: pm.math.exp(x[0] * S),
        lambda: pm.MvNormal.dist(np.zeros(5), tau=S.T @ S),
    ):
        with pytest.raises(TypeError, match="toarray"):
            attempt()
    with pytest.raises(TypeError, match="Write `@`"):
        sparse.csr_matrix(S) * x
    with pytest.raises(ValueError, match=r"x of shape \(5,\)"):
        S.T @ x


def test_dense_data_of_another_length_are_refused():
    with pm.Model():
        x = pm.Data("x", reals(5))
        product = S @ x
        pm.set_data({"x": np.ones(5)})
        assert_allclose(product.eval(), DENSE.sum(1))
        pm.set_data({"x": np.ones(6)})
    with pytest.raises(ValueError, match="shape"):
        product.eval()


def test_latent_analysis_sees_the_pattern():
    x = Placeholder("x", (5,))
    basis, matrix = Jacobians([x])[S @ x].whole()
    assert_allclose(matrix.toarray() * basis.coefficients.eval()[basis.which], DENSE)


def test_gradient_of_a_huge_matrix_takes_memory_as_its_entries():
    n, rng = 100_000, np.random.default_rng(0)
    A = sparse.coo_array((rng.normal(size=3 * n), rng.integers(n, size=(2, 3 * n))), (n, n))
    x, at, y = Placeholder("x", (n,)), rng.normal(size=n), rng.normal(size=n)
    tracemalloc.start()
    result = compile_density(-0.5 * ((y - A @ x) ** 2).sum(), [x])(at)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert_allclose(result[1:], A.T @ (y - A @ at), atol=1e-10)
    assert peak < 1000 * A.nnz
