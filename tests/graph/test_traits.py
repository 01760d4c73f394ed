"""What operations declare, and what the analyses prove from it, against computed values."""

import itertools

import numpy as np
import pytest
from hypothesis import given
from numpy.testing import assert_allclose

from ppl.graph import FLOAT, Placeholder, as_expr, evaluate, ops, toposort
from ppl.graph.analysis.degree import degrees, is_linear
from ppl.graph.analysis.values import is_finite, is_nonnegative, is_positive, value_range
from ppl.graph.analysis.vectorise import NoRule, vectorise
from ppl.graph.op import OPS
from ppl.graph.traits import Sign
from tests.graph.strategies import graphs

OF_SIGN = {Sign.UNKNOWN: [-2.5, -1, 0, 3], Sign.NONNEGATIVE: [0, 0.5, 3], Sign.POSITIVE: [0.5, 3]}


@pytest.mark.parametrize("op", [x for x in OPS.values() if x.is_elementwise and x.sign], ids=repr)
def test_declared_sign_holds(op):
    for signs in itertools.product(Sign, repeat=len(op.rules)):
        with np.errstate(all="ignore"):
            values = op(*np.meshgrid(*[OF_SIGN[sign] for sign in signs]))
        assert op.sign(signs) <= int(np.nanmin(values) >= 0) + int(np.nanmin(values) > 0)


@given(graphs)
def test_proved_signs_finiteness_and_degrees_hold(graph):
    output, _, values = graph
    nodes, moved = toposort([output]), [x for x in values if x.dtype == FLOAT]
    rng = np.random.default_rng(0)
    step = {x: rng.normal(size=x.shape) for x in moved}
    line = [evaluate(nodes, values | {x: values[x] + t * step[x] for x in moved}) for t in range(4)]
    bounds = degrees([output], moved)
    for node, *found in zip(nodes, *line, strict=True):
        found = np.array(found, float)
        assert not (is_nonnegative(node) and np.any(found < 0))
        assert not (is_positive(node) and np.any(found[0] < 0))
        assert not is_finite(node) or np.isfinite(found).all()
        if (degree := bounds.get(node, 0)) < 3 and np.isfinite(found).all():
            differences = np.diff(found, int(degree) + 1, axis=0)
            assert_allclose(differences, 0, atol=1e-9 * (1 + np.abs(found).max()))


def test_provers_see_through_views_and_give_up_where_they_must():
    x, k = Placeholder("x", (4,)), Placeholder("k", (), int)
    assert is_positive(ops.sqrt(ops.exp(x)[[0, 2]].T + ops.square(x[:2])))
    assert is_nonnegative(abs(x) * [0, 1, 2, 3]) and not is_positive(abs(x) * [0, 1, 2, 3])
    assert not is_nonnegative(ops.exp(x) * [1, np.nan, 1, -1])
    assert is_finite(ops.take(x, as_expr([0, 1]))) and not is_finite(ops.take(x, k))
    assert value_range(3 - 2 * k, {k: (0, 5)}) == (-7, 3)
    assert is_linear(x * x[0], [0]) and not is_linear(x * x[0], [0, 1])
    assert is_linear(x - x[0], [0, 1]) and not is_linear(x / x[0], [1])


@pytest.mark.parametrize("narrow", [False, True])
@given(graphs)
def test_vectorised_graph_matches_a_loop(narrow, graph):
    _, nodes, values = graph
    leaf = next(iter(values))
    shape = (1,) * leaf.ndim if narrow else leaf.shape
    rows = np.random.default_rng(0).normal(size=(3, *shape))
    stack = Placeholder("rows", rows.shape)
    for node in nodes:
        try:
            (got,) = evaluate(vectorise([node], {leaf: stack}, narrow), values | {stack: rows})
        except NoRule:
            assert {ops.scan, ops.cholesky, ops.solve, ops.solve_triangular, ops.log_abs_det} & {
                x.op for x in toposort([node])
            }
            continue
        each = [values | {leaf: np.broadcast_to(row, leaf.shape)} for row in rows]
        expected = np.array([evaluate([node], one)[0] for one in each])
        got = np.broadcast_to(got, expected.shape) if narrow else got
        assert_allclose(got, expected, rtol=1e-8, atol=1e-8, strict=True)
