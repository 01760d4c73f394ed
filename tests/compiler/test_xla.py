"""Densities in JAX, against native code and against NumPy and SciPy."""

import itertools

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import ppl as pm
from ppl.compiler import compile_density
from ppl.graph import FLOAT, Elementwise, Op, Placeholder, as_expr, evaluate, ops
from ppl.graph.branch import only_if
from ppl.graph.op import OPS
from ppl.graph.ops import bessel, decompositions, incomplete, sequences  # noqa: F401
from tests.compiler.test_elementwise import BINARY, DOMAINS, EDGES
from tests.graph.recurrence import recurrence
from tests.graph.strategies import flat, random_graph

jax = pytest.importorskip("jax")

from ppl.compiler.xla.density import Points  # noqa: E402
from ppl.compiler.xla.elementwise import FORMULAS  # noqa: E402
from ppl.compiler.xla.incomplete import INCOMPLETE  # noqa: E402


@pytest.fixture(autouse=True)
def quick_compiler():
    """XLA still rewrites the graph, but LLVM does not polish the result."""
    jax.config.update("jax_disable_most_optimizations", True)
    yield
    jax.config.update("jax_disable_most_optimizations", False)


def assert_matches_native(output, values):
    inputs, x = list(values), flat(values.values())
    expected = compile_density(output, inputs)(x)
    got = compile_density(output, inputs, backend="jax")(x)
    assert np.isfinite(expected).all()
    assert_allclose(got, expected, rtol=1e-9, atol=1e-10 * (1 + np.abs(expected).max()))


def by_both(cases):
    """For each operation and its columns of arguments, JAX's values and NumPy's. One program."""
    leaves = {op: [Placeholder("x", x.shape) for x in columns] for op, columns in cases.items()}
    values = {x: v for op in cases for x, v in zip(leaves[op], cases[op], strict=True)}
    outputs = [op(*leaves[op]) for op in cases]
    (got,) = Points(list(values), outputs)(flat(values.values())[None])
    parts = np.split(got, np.cumsum([x.size for x in outputs])[:-1])
    return zip(cases, parts, evaluate(outputs, values), strict=True)


def grid(*axes):
    return np.array(list(itertools.product(*axes))).T


@pytest.mark.parametrize("seed", range(10))
def test_random_graphs_match_native_code(seed):
    output, _, values = random_graph(seed, steps=10)
    assert_matches_native(output, values)
    assert not jax.config.jax_enable_x64


def test_elementwise_operations_agree_with_numpy_at_the_edges():
    cases = {}
    for op in (OPS[name] for name in FORMULAS if name not in INCOMPLETE):
        arity = 3 if op is ops.where else 2 if op.name in BINARY else 1
        points = DOMAINS.get(op, [*EDGES, -40.0, -8.0, 0.999, 24.0, 26.0])
        # XLA takes subnormal numbers for zero.
        points = [x for x in points if x != 1e-310][:: 3 if arity == 3 else 1]
        cases[op] = grid(*[points] * arity)
    wrong = []
    for op, got, expected in by_both(cases):
        atol = 1e-14 if "gamma" in op.name or op is ops.log_rising else 1e-300
        if not (close := np.isclose(got, expected, 1e-12, atol, equal_nan=True)).all():
            wrong.append((op, cases[op].T[~close], got[~close], expected[~close]))
    assert not wrong


def test_incomplete_functions_agree_with_the_kernels_far_into_the_tails():
    shapes = [-1.0, 0.02, 1.0, 7.5, 400.0, 1e5]
    gamma = grid(shapes, [-1.0, 0.0, 1e-30, 0.7, 8.4, 410.0, 1e5, 1e9, np.inf, np.nan])
    beta = grid(shapes, shapes, [-np.inf, -900.0, -4.0, 0.01, 2.0, 60.0, np.inf, np.nan])
    cases = {OPS[name]: gamma if "gamma" in name else beta for name in INCOMPLETE}
    for op, got, expected in by_both(cases):
        assert_allclose(got, expected, rtol=1e-9, atol=1e-200, err_msg=op.name)


def test_operations_that_the_random_graphs_lack():
    rng = np.random.default_rng(0)
    a, tall, v = Placeholder("a", (2, 3, 3)), Placeholder("tall", (5, 3)), Placeholder("v", (2, 9))
    table = np.sort(rng.normal(size=(2, 6)))
    parts = [
        decompositions.eigh(a + ops.swap_last(a)),
        decompositions.expm(3 * a),
        decompositions.svd(tall),
        decompositions.qr(tall),
        ops.solve(a, ops.swap_last(a)),
        sequences.correlate(v, v[:, :4]),
        sequences.searchsorted(table, v, right=True) * v,
        ops.take(v[0], ops.argsort(v[1])),
        ops.max_(v > 1.0, axes=(1,)) + ops.total(v[:, :0]),
    ]
    output = sum(ops.total(ops.tanh(x) * rng.normal(size=x.shape)) for x in parts)
    assert_matches_native(output, {x: rng.normal(size=x.shape) for x in (a, tall, v)})


def test_each_chain_takes_its_own_branch():
    x = Placeholder("x")
    points = Points([x], [only_if(x > 0, ops.sqrt, x)])
    assert_array_equal(points(np.array([[4.0], [-1.0], [9.0]])), [[2], [0], [3]])
    assert_array_equal(points(np.array([[-4.0], [-1.0], [-9.0]])), 0)


def test_given_values_are_read_from_their_places():
    unused, k, x = Placeholder("unused", (2,)), Placeholder("k", (), int), Placeholder("x")
    logp = x * ops.take(as_expr(np.arange(600.0)), k)
    function = compile_density(logp, [x], [unused, x, k], backend="jax")
    assert_array_equal(function([2.0], [np.nan, np.nan, np.nan, -1]), [1198, 599])
    assert function([2.0], [0, 0, 0, 600])[0] == -np.inf


def test_the_debugging_flags_of_the_user_do_not_stop_at_a_density_of_zero():
    x = Placeholder("x")
    with jax.debug_nans(True), jax.debug_infs(True):
        logs = Points([x], [ops.log(x)])(np.array([[0.0], [-1.0]]))
    assert_array_equal(logs, [[-np.inf], [np.nan]])


def test_a_failed_factorisation_gives_a_density_of_zero():
    s, column = Placeholder("s", (3,)), np.ones((2, 1))
    a, b, c = (s[i] * np.eye(2) for i in range(3))
    parts = ops.cholesky(a), ops.solve(b, column), ops.solve_triangular(c, column, transposed=True)
    logp = sum(ops.total(ops.tanh(x)) for x in parts)
    function = compile_density(logp, [s], gradient=False, backend="jax")
    assert [function(x)[0] for x in 1 - np.eye(3)] == [-np.inf] * 3
    assert np.isclose(function(np.ones(3))[0], 6 * np.tanh(1))


@pytest.mark.parametrize(
    "make",
    [
        lambda: Op("new_solver", lambda x: (x.shape, FLOAT), np.cbrt),
        lambda: Elementwise("new_solver", lambda x: x),
    ],
)
@pytest.mark.parametrize("in_loop", [False, True])
def test_an_operation_without_a_rule_is_refused_by_name(make, in_loop):
    x = Placeholder("x", (1,))
    try:
        op = make()
        result = recurrence(lambda s, y: op(s + y), x, [np.ones(3)]) if in_loop else op(x)
        with pytest.raises(NotImplementedError, match="operation `new_solver`"):
            compile_density(ops.total(result), [x], gradient=False, backend="jax")
    finally:
        del OPS["new_solver"]


def test_a_python_function_is_refused_by_its_name():
    x = Placeholder("x")
    with pytest.raises(NotImplementedError, match="Python function `cbrt`"):
        compile_density(pm.as_op(np.cbrt, shape=())(x), [x], gradient=False, backend="jax")
