import pickle

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from numpy.testing import assert_allclose, assert_array_equal
from scipy import special

from ppl.graph import (
    Placeholder,
    Shared,
    as_array,
    as_expr,
    evaluate,
    evaluate_batch,
    ops,
    stabilise,
)
from tests.graph.strategies import graphs


def test_equal_graphs_are_one_object_and_lookalike_constants_are_not():
    x = Placeholder("x")
    assert ops.exp(x + 1.0) is ops.exp(x + 1.0)
    assert len({as_expr(value) for value in (0.0, -0.0, 0, False, [0.0])}) == 5
    assert Placeholder("x") + 1.0 is not x + 1.0


def test_a_users_array_is_copied():
    data = np.ones(1000)
    node = as_expr(data)
    data[:] = 2
    assert node.eval().sum() == 1000


def test_equality_is_elementwise_and_has_no_truth_value():
    z = Placeholder("z", (3,), int)
    assert_array_equal((z == 1).eval({z: [0, 1, 2]}), [False, True, False])
    with pytest.raises(TypeError, match=r"'z'.*pm\.math\.switch"):
        bool(z == 1)


@pytest.mark.parametrize("other", [np.array([1, 2]), pd.Series([1, 2], index=[9, 0]), [1, 2]])
def test_arrays_on_the_left_give_expressions(other):
    x = Placeholder("x")
    assert_array_equal((other * x).eval({x: 2.0}), [2.0, 4.0])


@pytest.mark.parametrize(
    "data",
    [
        [1, None],
        pd.Series([1, None], dtype="Int64"),
        pd.Series([True, None], dtype="boolean"),
        np.ma.masked_equal([1, 9], 9),
    ],
)
def test_gaps_become_nan(data):
    assert_array_equal(as_array(data), [1.0, np.nan])


def test_text_is_refused():
    with pytest.raises(TypeError, match="north"):
        as_array(pd.Series(["north", "south"]))


def test_lengths_follow_a_shared_array():
    data = Shared("data", [1.0, 2.0, 3.0])
    mean = ops.total(data) / data.shape[0]
    ones = ops.broadcast_to(as_expr(1.0), shape=(data.shape[0].number,))
    data.set_value([1, 2, 3, 6])
    assert (mean.eval(), ones.eval().shape) == (3.0, (4,))


def test_a_deep_graph_pickles():
    x = node = Placeholder("x")
    for _ in range(3000):
        node = node + 1.0
    x, node = pickle.loads(pickle.dumps((x, node)))
    assert node.eval({x: 1.0}) == 3001


@settings(max_examples=60)
@given(graphs)
def test_batches_equal_single_draws(graph):
    output, nodes, values = graph
    first = next(iter(values))
    draws = np.stack([values[first], 0.5 * values[first] + 0.1])
    batches = {x: np.stack([v, v]) if x.ndim else np.broadcast_to(v, 2) for x, v in values.items()}
    together = evaluate_batch([output, *nodes], batches | {first: draws})
    for i, draw in enumerate(draws):
        for batch, one in zip(
            together, evaluate([output, *nodes], values | {first: draw}), strict=True
        ):
            assert_allclose(batch[i], one, rtol=1e-9, atol=1e-9)


@settings(max_examples=60)
@given(graphs)
def test_stable_forms_keep_ordinary_values(graph):
    output, _, values = graph
    assert_allclose(evaluate(stabilise([output]), values), evaluate([output], values), atol=1e-9)


FAR = np.array([-800.0, -40.0, 0.5, 40.0, 800.0])
STABLE = {
    "log sigmoid": (lambda x: ops.log(ops.sigmoid(x)), special.log_expit(FAR)),
    "log(1 - sigmoid)": (lambda x: ops.log(1 - ops.sigmoid(x)), special.log_expit(-FAR)),
    "log1p(-sigmoid)": (lambda x: ops.log1p(-ops.sigmoid(x)), special.log_expit(-FAR)),
    "logistic": (lambda x: ops.log(1 / (1 + ops.exp(-x))), special.log_expit(FAR)),
    "odds": (lambda x: ops.log(1 - ops.exp(x) / (1 + ops.exp(x))), special.log_expit(-FAR)),
    "exposure": (lambda x: ops.log(ops.exp(x) * 2.0), FAR + np.log(2)),
    "log sum exp": (lambda x: ops.log(ops.total(ops.exp(x))), special.logsumexp(FAR)),
    "softmax": (lambda x: ops.log(ops.exp(x) / ops.total(ops.exp(x))), special.log_softmax(FAR)),
    "indexed": (lambda x: ops.log(ops.take(ops.sigmoid(x), [0, 0])), [-800.0, -800.0]),
    "probit": (lambda x: ops.log1p(-ops.ndtr(x)), special.log_ndtr(-FAR)),
}


@pytest.mark.parametrize(("build", "expected"), STABLE.values(), ids=STABLE)
def test_stable_form_is_right_far_out(build, expected):
    x = Placeholder("x", FAR.shape)
    assert_allclose(evaluate(stabilise([build(x)]), {x: FAR})[0], expected, rtol=1e-12)


def test_zero_times_infinity_stays_nan():
    x = Placeholder("x")
    assert np.isnan((0.0 * x).eval({x: np.inf}))
