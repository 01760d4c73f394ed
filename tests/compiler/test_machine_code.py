import platform
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from hypothesis import given, settings
from numpy.testing import assert_allclose, assert_array_equal
from scipy import special

from ppl.compiler import compile_density, compile_function, machine_code
from ppl.compiler.hoist import hoist_elementwise
from ppl.compiler.loops.blocks import TALL
from ppl.graph import Callback, Placeholder, as_expr, evaluate, gradient, ops, stabilise
from ppl.native import emit_object, host, target_machine
from tests.graph.recurrence import recurrence
from tests.graph.strategies import flat, graphs, random_graph


def assert_matches_autograd(output, values):
    inputs, x = list(values), flat(values.values())
    expected = compile_density(output, inputs, backend="autograd")(x)
    got = compile_density(output, inputs)(x)
    assert_allclose(got, expected, rtol=1e-8, atol=1e-9 * (1 + np.abs(expected).max()))


@settings(max_examples=150)
@given(graphs)
def test_density_and_gradient_match_autograd(graph):
    output, _, values = graph
    assert_matches_autograd(output, values)


@settings(max_examples=60)
@given(graphs)
def test_array_outputs_match_numpy(graph):
    _, nodes, values = graph
    got = compile_function(list(values), nodes)(flat(values.values()))
    assert_allclose(got, flat(evaluate(nodes, values)), rtol=1e-9, atol=1e-9)


@settings(max_examples=60)
@given(graphs)
def test_economising_keeps_values(graph):
    output, _, values = graph
    assert_allclose(
        evaluate(hoist_elementwise([output]), values), evaluate([output], values), atol=1e-9
    )


@pytest.mark.parametrize("width", [2, 4, 8])
def test_every_vector_width(monkeypatch, width):
    monkeypatch.setattr(machine_code, "vector_width", lambda: width)
    for seed in range(10):
        output, _, values = random_graph(seed)
        assert_matches_autograd(output, values)


TARGETS = {
    "aarch64": ("aarch64-unknown-linux-gnu", "generic", "+neon"),
    "sse2": ("x86_64-unknown-linux-gnu", "x86-64", "+sse2"),
    "avx2": ("x86_64-unknown-linux-gnu", "haswell", "+avx,+avx2"),
}


@pytest.mark.parametrize(("triple", "cpu", "features"), TARGETS.values(), ids=TARGETS)
def test_code_is_valid_for_other_processors(triple, cpu, features):
    for seed in range(6):
        output, _, values = random_graph(seed)
        (output,), inputs = stabilise([output]), list(values)
        outputs = [output, *gradient(output, inputs)]
        text = machine_code.Translation(inputs, [], outputs, host.vector_width(features)).text
        module = host.binding().parse_assembly(text)
        module.verify()
        assert emit_object(module, target_machine(1, triple, cpu, features)).startswith(b"\x7fELF")


@pytest.mark.skipif(platform.machine() != "x86_64", reason="runs x86 code")
def test_code_without_avx_gives_the_same_numbers(monkeypatch):
    plain = lambda opt: target_machine(opt, host.host_target()[0], "x86-64", "+sse2")  # noqa: E731
    monkeypatch.setattr(machine_code, "vector_width", lambda: 2)
    monkeypatch.setattr(machine_code, "target_machine", plain)
    for seed in range(20, 30):
        output, _, values = random_graph(seed)
        assert_matches_autograd(output, values)


def logistic(rows, seed):
    rng = np.random.default_rng(seed)
    X, y = rng.normal(size=(rows, 4)), rng.random(rows) < 0.5
    b = Placeholder("b", (4,))
    p = ops.sigmoid(ops.matmul(X, b))
    return X, y, compile_density(ops.total(ops.where(y, ops.log(p), ops.log(1 - p))), [b])


def test_other_data_of_another_length_reuse_the_code():
    (_, _, first), (X, y, second) = logistic(2000, 0), logistic(3333, 1)
    assert first.address == second.address
    b = np.array([0.5, -1.0, 0.2, 0.0])
    expected = special.log_expit(np.where(y, X @ b, -X @ b)).sum()
    assert_allclose(second(b), [expected, *(y - special.expit(X @ b)) @ X])


def test_threads_share_one_function():
    *_, function = logistic(20_000, 0)
    points = np.random.default_rng(0).normal(size=(40, 4))
    with ThreadPoolExecutor(4) as pool:
        assert_array_equal(list(pool.map(function, points)), list(map(function, points)))


@pytest.mark.parametrize("n", [3, 13, 131])
def test_nothing_is_written_past_the_outputs(n):
    x = Placeholder("x", (n,))
    function, out = compile_function([x], [ops.exp(x)]), np.full(n + 16, 7.0)
    zeros, work = np.zeros(n), function.new_workspace()
    function._call(
        zeros.ctypes.data, None, out.ctypes.data, function.data_address, work.ctypes.data
    )
    assert_array_equal(out, [1.0] * n + [7.0] * 16)


@pytest.mark.parametrize("backend", ["native", "autograd"])
class TestDensityIsZeroWhere:
    @pytest.mark.parametrize("table", [[1.0, 2.0, 3.0], [1, 2, 3]])
    def test_an_index_is_out_of_range(self, backend, table):
        k = Placeholder("k", (), int)
        function = compile_density(
            ops.take(as_expr(table), k), [k], gradient=False, backend=backend
        )
        got = [function([i])[0] for i in (-4, -1, 0, 3, 1e15)]
        assert got == [-np.inf, 3.0, 1.0, -np.inf, -np.inf]

    @pytest.mark.parametrize("n", [2, 9, 60])
    def test_a_factorisation_fails(self, backend, n):
        s = Placeholder("s")
        for node in ops.cholesky(s * np.eye(n)), ops.solve(s * np.eye(n), np.ones((n, n))):
            assert compile_density(ops.total(node), [s], backend=backend)([0.0])[0] == -np.inf


@pytest.mark.parametrize("backend", ["native", "autograd"])
def test_a_callbacks_exception_reaches_the_caller(backend):
    x = Placeholder("x", (2,))
    reciprocals = Callback("reciprocals", lambda v: [1 / float(item) for item in v], (2,))
    function = compile_function([x], [ops.callback(x, call=reciprocals) + 1.0], backend=backend)
    with pytest.raises(ZeroDivisionError):
        function([1.0, 0.0])
    assert_allclose(function([1.0, 2.0]), [2.0, 1.5])


@pytest.mark.parametrize("n", [1, 50])
def test_overflow_and_nan_in_an_unselected_branch(n):
    x = Placeholder("x", (n,))
    output = ops.total(ops.where(x < 0, ops.exp(2.0 * x) * x + ops.sqrt(-x), 3.0 * x))
    assert_array_equal(compile_density(output, [x])(np.full(n, 900.0))[1:], 3.0)


def test_long_scalar_code_is_right_with_and_without_optimising(monkeypatch, caplog):
    for steps, limit in (40, 20_000), (41, 100):
        monkeypatch.setattr(machine_code, "_MOST_OPTIMISED", limit)
        z = a = Placeholder("a")
        for _ in range(steps):
            z = ops.tanh(z) * 0.9 + a
        output = ops.total(ops.softplus(z * np.linspace(-1, 1, 600)))
        assert_matches_autograd(output, {a: np.array(0.3)})
        assert ("too many to optimise" in caplog.text) == (limit == 100)


def test_sorted_indices_with_long_runs():
    group = np.repeat([2, 0, 3, 2], [30, 7, 41, 9])
    effects = Placeholder("effects", (5, 2))
    y = np.random.default_rng(0).normal(size=(len(group), 2))
    output = ops.total(ops.tanh(ops.take(effects, group) - y))
    assert_matches_autograd(output, {effects: np.arange(10.0).reshape(5, 2) / 10})


def test_code_for_a_scan_does_not_grow_with_its_length():
    def text(steps):
        a = Placeholder("a")
        states = recurrence(
            lambda s, y: ops.tanh(a * s + y), np.ones(1), [np.arange(steps) / steps]
        )
        outputs = [ops.total(states), *gradient(ops.total(states), [a])]
        return machine_code.Translation([a], [], outputs, 4).text

    assert text(600) == text(TALL - 2)
    assert text(TALL + 2) == text(500_000)  # from here on, loops over all steps run in blocks
