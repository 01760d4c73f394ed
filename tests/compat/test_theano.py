import numpy as np
import pytest
from ppl.compat.theano.compile.ops import as_op
from scipy import sparse, special

import ppl as pm
import ppl.compat.theano as theano
import ppl.compat.theano.tensor as tt

V = np.array([0.5, -1.0, 2.0])
M = np.array([[2.0, 0.5, 0.0], [0.5, 1.0, 0.2], [0.0, 0.2, 3.0]])
L = np.linalg.cholesky(M)


@pytest.mark.parametrize(
    ("build", "expected"),
    [
        (lambda v: tt.nnet.softmax(v), special.softmax(V)[None]),
        (lambda v: tt.nnet.relu(v, 0.1), [0.5, -0.1, 2.0]),
        (lambda v: tt.stacklists([[v[0], 1], [2, v[1]]]), [[0.5, 1], [2, -1]]),
        (lambda v: tt.stack(v, v), [V, V]),
        (lambda v: tt.mul(v, v, 2), 2 * V**2),
        (lambda v: tt.inv(v), 1 / V),
        (lambda v: tt.shape_padright(v), V[:, None]),
        (lambda v: tt.shape_padleft(v, 2), V[None, None]),
        (lambda v: tt.alloc(v, 2, 3), [V, V]),
        (lambda v: tt.cast(v, "int32"), [0, -1, 2]),
        (lambda v: tt.batched_dot(M, v * M), (M * V * M).sum(1)),
        (lambda v: tt.extra_ops.cumprod(v), np.cumprod(V)),
        (lambda v: tt.extra_ops.to_one_hot(tt.argmax(v), 3), [0, 0, 1]),
        (lambda v: tt.slinalg.Solve("lower_triangular")(L, v), np.linalg.solve(L, V)),
        (lambda v: tt.nlinalg.matrix_inverse(M).dot(v), np.linalg.solve(M, V)),
        (lambda v: tt.grad(tt.sum(v**3), v), 3 * V**2),
    ],
)
def test_tensor_functions(build, expected):
    result = build(theano.shared(V)).eval()
    assert result.shape == np.shape(expected)
    np.testing.assert_allclose(result, expected)


def test_function_takes_inputs_of_any_length():
    x, a, w = tt.dvector("x"), tt.dscalar("a"), tt.dmatrix("w")
    f = theano.function([x, a, w], [tt.mean(x * a + 1), tt.dot(w, x), tt.grad(tt.sum(a * x**2), x)])
    for n in (1, 3, 2):
        mean, product, slope = f(V[:n], 2, w=M[:, :n])
        assert mean == pytest.approx(np.mean(2 * V[:n] + 1))
        np.testing.assert_allclose(product, M[:, :n] @ V[:n])
        np.testing.assert_allclose(slope, 4 * V[:n])
    with pytest.raises(TypeError, match="x needs 1 axes"):
        f(M, 2, M)
    with pytest.raises(ValueError, match="depends on a,"):
        theano.function([x], x * a)


def test_function_updates_shared_values():
    total, step = theano.shared(0.0), tt.dscalar()
    add = theano.function([step], total, updates=[(total, total + step)])
    assert [add(2), add(3), total.get_value(borrow=True)] == [0, 2, 5]


def test_scan_gives_outputs_and_updates():
    sums, updates = theano.scan(lambda x, s: s + x, sequences=tt.arange(4.0), outputs_info=0.0)
    assert sums.eval().tolist() == [0, 1, 3, 6] and not updates


def test_shared_value_changes_predictions():
    x = theano.shared(np.array([1.0, 2.0]))
    with pm.Model():
        pm.Normal("y", pm.Normal("b") * x, 1e-9, observed=[1, 2])
        x.set_value([3.0, 4.0, 5.0])
        drawn = pm.sample_ppc([{"b": 2.0}])["y"]
    np.testing.assert_allclose(drawn, [[6, 8, 10]])


def test_as_op_and_op_enter_the_density():
    @as_op(itypes=[tt.fvector], otypes=[tt.fscalar])
    def total(x):
        return x.sum()

    class Slope(tt.Op):
        itypes = otypes = [tt.dvector]

        def perform(self, node, inputs, outputs):
            outputs[0][0] = np.cos(inputs[0])

    class Wave(tt.Op):
        itypes, otypes = [tt.dvector], [tt.dscalar]

        def perform(self, node, inputs, outputs):
            outputs[0][0] = np.sin(inputs[0]).sum()

        def grad(self, inputs, g):
            return [g[0] * Slope()(inputs[0])]

    with pm.Model() as model:
        x = pm.Flat("x", shape=3)
        pm.Potential("wave", 2 * Wave()(x))
    assert total(x).eval({x: V}) == V.sum()
    assert model.logp({"x": V}) == pytest.approx(2 * np.sin(V).sum())
    np.testing.assert_allclose(model.dlogp()({"x": V}), 2 * np.cos(V))


def test_missing_names_and_flags_say_so(caplog):
    with pytest.raises(AttributeError, match=r"Use NumPy or SciPy inside pm\.as_op"):
        tt.nlinalg.eig  # noqa: B018
    theano.config.floatX = "float32"
    assert theano.config.floatX == "float64" and "no effect" in caplog.text


@pytest.mark.parametrize(
    ("name", "arguments"),
    [
        ("atleast_2d", [V]),
        ("bincount", [[0, 2, 2]]),
        ("flatnonzero", [[0, 2, 2]]),
        ("geomspace", [-2, -16, 4]),
        ("logspace", [0, 2, 3]),
        ("median", [[3, 1, 2, 9]]),
        ("nan_to_num", [[np.nan, np.inf, -np.inf, 1]]),
        ("tri", [3]),
        ("trunc", [[-1.5, 1.5]]),
        ("vecdot", [np.eye(3)[::-1], V]),
    ],
)
def test_pytensors_functions_have_numpys_values(name, arguments):
    np.testing.assert_allclose(getattr(tt, name)(*arguments).eval(), getattr(np, name)(*arguments))


def test_pytensors_modules_and_their_defaults():
    from ppl.compat.theano.tensor.math import erf
    from ppl.compat.theano.tensor.signal import convolve1d

    m, x = np.array([[2.0, 1.0], [0.0, 3.0]]), tt.vector("x", shape=(3,))
    for got, expected in [
        (tt.special.softmax(m), special.softmax(m)),
        (tt.special.logsumexp(m, axis=1), special.logsumexp(m, axis=1)),
        (tt.special.poch([-2.5, 300.0], 2), special.poch([-2.5, 300.0], 2)),
        (tt.linalg.inv(m) @ tt.slinalg.expm(0 * m), np.linalg.inv(m)),
        (tt.linalg.qr(np.ones((3, 1)))[0].shape, (3, 3)),
        (tt.nlinalg.qr(np.ones((3, 1)))[0].shape, (3, 1)),
        (tt.matvec(m, [1, 2]) + tt.vecmat([1, 2], m), (m + m.T) @ [1, 2]),
        (tt.as_tensor(m).mT[0].set(tt.pi)[1].inc(1), [[np.pi, np.pi], [2, 4]]),
        (tt.split(V, [1, 2])[1], V[1:]),
        (erf(convolve1d(V, [1.0])), special.erf(V)),
        (theano.function([x], x[2])(V), V[2]),
        (theano.sparse.structured_dot(theano.sparse.as_sparse(sparse.csr_array(m)), m), m @ m),
    ]:
        np.testing.assert_allclose(tt.as_tensor(got).eval(), expected)
    with pytest.raises(ValueError, match="shape"):
        tt.specify_shape(m, (None, 3))
    with pytest.raises(TypeError, match="needs an axis"):
        tt.take_along_axis(m, [[1, 0], [0, 1]])
    assert tt.take_along_axis(m, [[1, 0]], axis=0).eval().tolist() == [[0, 1]]


def test_scan_as_pytensor_calls_it():
    from ppl.compat.theano.scan.utils import until

    options = {"outputs_info": 1, "n_steps": 9, "return_updates": False}
    doubled = theano.scan(lambda x: (2 * x, until(x > 3)), **options)
    assert doubled.eval().tolist() == [2, 4, 8]
    assert theano.ifelse(True, 1, 2).eval() == theano.ifelse.ifelse(False, 2, 1).eval() == 1


def test_an_object_array_holds_variables():
    with pm.Model():
        a, b = pm.Normal("a"), pm.Normal("b", shape=2)
    assert np.array([a, 20], dtype=object)[0] is a
    assert (np.array([b, [1, 2]], dtype=object)[:, 1].sum()).eval({b: [3.0, 4.0]}) == 6
