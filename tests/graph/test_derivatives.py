import autograd
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose

from ppl.graph import FLOAT, Callback, Elementwise, NoGradient, Placeholder, evaluate, gradient, ops
from tests.graph.strategies import flat, graphs

SMOOTH = [
    op
    for op in vars(ops).values()
    if isinstance(op, Elementwise) and op.rules and op not in (ops.where, ops.guard)
]


def central_difference(f, x, h=1e-6):
    return (f(x + h) - f(x - h)) / (2 * h)


@pytest.mark.parametrize("op", SMOOTH, ids=repr)
@settings(max_examples=5)
@given(seed=st.integers(0, 1000))
def test_elementwise_rule_and_its_own_derivative(op, seed):
    low = 1.1 if op in (ops.arccosh, ops.hurwitz_zeta) else 0.1
    point = (low + 0.8 * np.random.default_rng(seed).random(len(op.rules))).tolist()
    for position in filter(op.differentiates, range(len(point))):

        def f(x, position=position):
            return op(*point[:position], x, *point[position + 1 :]) + x**3

        for g in f, autograd.grad(f):
            x = point[position]
            assert_allclose(autograd.grad(g)(x), central_difference(g, x), rtol=1e-5, atol=1e-7)


@settings(max_examples=120)
@given(graphs)
def test_gradient_graph_matches_finite_differences(graph):
    output, _, values = graph
    inputs = [x for x in values if x.dtype == FLOAT]
    rng = np.random.default_rng(0)
    direction = {x: rng.normal(size=x.shape) for x in inputs}

    def along(t):
        return evaluate([output], values | {x: values[x] + t * direction[x] for x in inputs})[0]

    slope = flat(evaluate(gradient(output, inputs), values)) @ flat(direction.values())
    assert_allclose(slope, central_difference(along, 0.0, 1e-7), rtol=1e-4, atol=1e-4)
    assert_allclose(slope, autograd.grad(along)(0.0) if slope else 0, rtol=1e-9, atol=1e-9)


def test_zero_datum_under_a_root_leaves_the_gradient_finite():
    b = Placeholder("b")
    total = ops.total(ops.sqrt(b * np.array([0.0, 4.0])))
    assert evaluate(gradient(total, [b]), {b: 1.0}) == [1.0]


def test_callback_uses_its_gradient_or_says_that_it_has_none():
    x = Placeholder("x", (2,))
    cube = Callback("cube", lambda v: v**3, (2,), gradient=lambda g, v: [3 * g * v**2])
    (slope,) = gradient(ops.total(ops.callback(x, call=cube)), [x])
    assert_allclose(evaluate([slope], {x: [1.0, 2.0]})[0], [3.0, 12.0])
    with pytest.raises(NoGradient, match="opaque"):
        gradient(ops.total(ops.callback(x, call=Callback("opaque", np.exp, (2,)))), [x])
