import numpy as np
import pytest
from hypothesis import given
from numpy.testing import assert_allclose

import ppl.graph.ops.incomplete
import ppl.math.assignment
import ppl.math.choice  # noqa: F401
from ppl.compiler import compile_function, debug, pipeline
from ppl.compiler.loops.lowering import has_lowering
from ppl.compiler.pipeline import Job
from ppl.graph import FLOAT, Alias, Elementwise, Expr, Op, Placeholder, Shared, evaluate, ops
from ppl.graph.op import OPS
from tests.graph.strategies import graphs

LEAVES = {"constant", "placeholder", "shared"}
# `freeze` and `stabilise` replace these, so neither the gradient nor the lowering meets them.
REPLACED = {
    "alias",
    "checked",
    "required",
    "length",
    "from_lengths",
    "ifelse",
    "scatter_like",
    "whole_like",
    "true_places",
}
OPERATIONS = [op for name, op in OPS.items() if name not in LEAVES | REPLACED]


@pytest.mark.parametrize("op", OPERATIONS, ids=repr)
def test_operation_has_a_lowering_and_a_derivative_or_declares_none(op):
    assert has_lowering(op)
    assert any(map(op.differentiates, range(4))) == op.has_derivative


@pytest.mark.parametrize(
    "make", [lambda: Op("new", lambda x: ((), FLOAT), np.sum), lambda: Elementwise("new", abs)]
)
def test_missing_lowering_is_not_mistaken_for_a_missing_input(monkeypatch, make):
    monkeypatch.setitem(OPS, "new", None)
    x = Placeholder("x")
    with pytest.raises(NotImplementedError, match="`new` has no lowering"):
        compile_function([x], [make()(x)])
    with pytest.raises(ValueError, match="x is not among the inputs"):
        compile_function([], [x + 1])


@given(graphs)
def test_every_pass_leaves_a_valid_graph_with_the_same_value(graph):
    output, nodes, values = graph
    density = Job(list(values), [], [output], is_density=True, needs_gradient=True)
    for job in density, Job(list(values), [], nodes):
        for backend in pipeline.BACKENDS:
            debug.verify(job, backend)
        (expected,) = evaluate(job.outputs[:1], values)
        for name, result in pipeline.stages(job):
            (got,) = evaluate(result.outputs[:1], values)
            assert_allclose(got, expected, rtol=1e-8, atol=1e-8, err_msg=f"after {name}")


X = Placeholder("x", (3,))
JOB = Job([X], [], [Alias("a", ops.log(ops.sigmoid(X * Shared("d", 2.0))).sum())], True, True)
PLANTED = {
    "the outputs are": lambda logp: logp * X,
    "y is not an input": lambda logp: logp + Placeholder("y"),
    "e should have been replaced": lambda logp: logp + Shared("e", 1.0),
    "exp.x. has another shape": lambda logp: logp + Expr(ops.exp, (X,), {}, (), FLOAT),
}


@pytest.mark.parametrize("message", PLANTED)
def test_verifier_names_the_pass_with_a_planted_bug(monkeypatch, message):
    debug.verify(JOB)
    monkeypatch.setattr(pipeline, "reduce_rows", PLANTED[message])
    with pytest.raises(AssertionError, match=f"After the pass `reduce_rows`, {message}"):
        debug.verify(JOB)


def test_every_stage_can_be_printed():
    texts = {stage: debug.show(JOB, stage) for stage in [*pipeline.PASSES, "llvm"]}
    assert "%0: float64[3] = x\n" in texts["freeze"]
    assert "softplus(" in texts["stabilise"] and "softplus(" not in texts["freeze"]
    assert "guard(" in texts["mask"] and "guard(" not in texts["differentiate"]
    assert "define " in texts["llvm"]
