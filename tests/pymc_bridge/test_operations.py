"""PyTensor's operations inside a Potential, against PyMC's density."""

import numpy as np
import pytest
from scipy import sparse, special

import ppl
from ppl.graph import Placeholder, evaluate, gradient
from ppl.graph.ops.hypergeometric import hyp2f1
from tests.pymc_bridge.agreement import assert_same_density

SPD = np.array([[2.0, 0.5, 0.2], [0.5, 1.0, 0.3], [0.2, 0.3, 1.5]])


def scanned(*args, **kwargs):
    import pytensor

    return pytensor.scan(*args, **kwargs, return_updates=False)


def packed(pt, x):
    import pytensor

    a = pt.vector()
    return pytensor.compile.builders.OpFromGraph([a], [pt.sin(a) * a.sum()])(x[0])


def sparse_product(pt, x):
    import pytensor.sparse

    return pytensor.sparse.structured_dot(sparse.csr_matrix(np.triu(SPD)), x.T)


# Of `pt` and a matrix `x` of shape (2, 3), whose elements lie between 0 and 1.
CASES = {
    "angles": lambda pt, x: [
        *(f(x) for f in (pt.sin, pt.cos, pt.tan, pt.arcsin, pt.arccos, pt.arctan, pt.deg2rad)),
        *(f(x) for f in (pt.sinh, pt.cosh, pt.tanh, pt.arcsinh, pt.arctanh)),
        pt.arctan2(x, x[0] - 1),
    ],
    "special": lambda pt, x: [
        *(f(x) for f in (pt.erf, pt.erfc, pt.erfcx, pt.erfinv, pt.gamma, pt.psi, pt.i0, pt.j1)),
        *(pt.gammainc(2.5, x), pt.betainc(2, 3, x), pt.iv(1.5, x), pt.polygamma(2, x + 1)),
    ],
    "logarithms": lambda pt, x: [
        *(f(x) for f in (pt.log2, pt.log10, pt.exp2, pt.expm1, pt.softplus, pt.reciprocal)),
        *(pt.log1mexp(-x), pt.logaddexp(x, x[0]), pt.logsumexp(x, axis=0)),
        *(pt.special.softmax(x, axis=None), pt.special.log_softmax(x, axis=0)),
    ],
    "whole numbers": lambda pt, x: [
        *(x * (pt.arange(3) ** 2 // 2), x * (pt.arange(3) % -2), x * ~pt.arange(3)),
        *(x * ((x > 0.2) + (x > 0.1)), x * pt.round(x * 3), x * (x * 3).astype("int32")),
        *(pt.clip(x, 0.3, 0.6), x * ((x > 0.4) ^ (x < 0.7))),
    ],
    "reductions": lambda pt, x: [
        *(x.prod(0), x.max(1), x.min(), x.std(), x.cumsum(), x.cumprod(1), pt.sort(x, 0)),
        *(x.argmax(), x.argmin(1), pt.argsort(x), pt.diff(x), x.mean(1, keepdims=True)),
    ],
    "shapes": lambda pt, x: [
        *(x.reshape((3, -1)), x.dimshuffle(1, "x", 0), pt.tile(x, (2, 1)), pt.repeat(x, 2, 1)),
        *(pt.roll(x, 1, 1), pt.stack([x, -x], 1), *pt.split(x, [1, 2], n_splits=2, axis=1)),
        *(pt.pad(x, 1), pt.tril(x), pt.diag(x[0]), pt.diag(x), x[:1].squeeze(0), x.T.ravel()),
    ],
    "indices": lambda pt, x: [
        *(x[::-1, 1:], x[[0, -1, 1, 1]], x[[0, 1], [2, -1]], x[:, None, [2, 0]], x[-1, -2]),
        *(x[np.array([True, False])], x[0, x[1].argmax()], x[:, [0, 0]].inc(x[:, 1:])),
        *(x[0].set(2.0), x[:, 1:].inc(x[0, :2]), x[[1, 0], [0, 2]].set(x[0, :2] ** 2)),
    ],
    "products": lambda pt, x: [
        *(x @ SPD, x[0] @ x[1], x[0] @ SPD, pt.outer(x[0], x[1]), pt.linalg.kron(x, SPD)),
        *(pt.einsum("ij,kj->ik", x, x), x[:, None] @ (x[:, :, None] * SPD), sparse_product(pt, x)),
    ],
    "matrices": lambda pt, x: [
        *(pt.linalg.cholesky(a := SPD + x.T @ x), pt.linalg.inv(a), pt.linalg.det(a)),
        *(pt.linalg.solve(a, x.T), pt.linalg.solve(a, x, b_ndim=1, assume_a="pos")),
        *(pt.linalg.solve_triangular(a, x[0], lower=False), pt.linalg.slogdet(a)[1]),
        *(pt.linalg.eigh(a)[0], pt.linalg.expm(-a), pt.linalg.block_diag(a, x)),
    ],
    "signals": lambda pt, x: [
        pt.signal.convolve1d(x, x[0, :2], mode="valid"),
        pt.signal.convolve1d(x[0], x),
        pt.interp(x[0], [0, 0.5, 1], x[1]),
    ],
    "vectorised": lambda pt, x: [
        pt.vectorize(lambda row, k: row[k] * row[1:].set(row[:2]), "(n),()->(n)")(x, pt.arange(2)),
        pt.vectorize(lambda row: scanned(lambda a, s: s * a + 1, row, row[0]), "(n)->(n)")(x),
    ],
    "scans": lambda pt, x: [
        *scanned(lambda a, s, k: (s * k + a, a * s), x.T, [x[:, 0], None], x[0, 0]),
        scanned(
            lambda s3, s1, k: s3 * k - s1, None, {"initial": x[1], "taps": [-3, -1]}, x[0, 1], 5
        ),
        scanned(lambda a, b: a - b, {"input": x[0], "taps": [-1, 0]}, go_backwards=True),
    ],
    "shapes that follow the data of a scan": lambda pt, x: [
        scanned(lambda n, a: (a ** pt.arange(n)).sum(), [pt.constant([4, 2, 4]), x[0]])
    ],
    "an inner graph": lambda pt, x: [packed(pt, x)],
    "data only": lambda pt, x: [x * pt.owens_t(0.5, np.arange(3.0))],
}


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("name", CASES)
def test_operations(name):
    pm, pt = pytest.importorskip("pymc"), pytest.importorskip("pytensor.tensor")
    with pm.Model() as source:
        x = pm.Beta("x", 2, 2, shape=(2, 3), initval=[[0.25, 0.55, 0.8], [0.65, 0.15, 0.45]])
        for i, y in enumerate(CASES[name](pt, x)):
            pm.Deterministic(f"y{i}", y)
            pm.Potential(f"p{i}", y.ravel() * pt.cos(pt.arange(y.size) + 0.1))
    assert_same_density(source)


def test_the_hypergeometric_function_and_its_gradient():
    point = np.array(
        [
            [0.5, 1.5, 2.5, 0.3],
            [31.2, 1.6, 32.2, 0.97],
            [41.2, 40.6, 42.2, 0.6],
            [2.0, 0.7, 1.1, -25.0],
            [0.7, 2.0, 3.1, -3.0],
            [-2.0, 1.5, 0.4, 0.5],
            [1.0, 2.0, 3.0, 0.0],
        ]
    ).T
    leaves = [Placeholder(name, (7,)) for name in "abcz"]
    value = hyp2f1(*leaves)
    values = dict(zip(leaves, point, strict=True))
    ours, *slopes = evaluate([value, *gradient(value.sum(), leaves)], values)
    np.testing.assert_allclose(ours, special.hyp2f1(*point), rtol=1e-10)
    for step, slope in zip(1e-6 * np.eye(4)[..., None], slopes, strict=True):
        expected = (special.hyp2f1(*point + step) - special.hyp2f1(*point - step)) / 2e-6
        np.testing.assert_allclose(slope, expected, rtol=1e-5, atol=1e-8)

    with ppl.Model() as model:  # compiled: 2F1(1, 1; 2; z) is -log(1 - z) / z
        ppl.Potential("p", hyp2f1(1.0, 1.0, 2.0, ppl.Flat("z")))
    value, slope = model.density().value_and_gradient(np.array([0.5]))
    np.testing.assert_allclose([value, *slope], [2 * np.log(2), 4 - 4 * np.log(2)])
