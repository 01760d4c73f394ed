"""Python functions are found wherever a graph holds them."""

import numpy as np

from ppl.graph import Callback, Placeholder, calls_python, ops, without_gradient
from ppl.graph.branch import only_if
from tests.graph.recurrence import recurrence


def halved(x):
    return ops.callback(x, call=Callback("halved", lambda v: v / 2, x.shape))


def test_a_call_is_found_in_a_loop_a_branch_and_a_loop_in_a_branch():
    x = Placeholder("x", (2,))

    def looped(first):
        return recurrence(lambda state, row: halved(state) + row, first, [np.arange(3.0)])

    for graph in halved(x), looped(x), only_if(x[0] > 0, halved, x), only_if(x[0] > 0, looped, x):
        assert calls_python([graph.sum()])
        assert without_gradient([graph])[x] == "halved"
    assert not calls_python([recurrence(lambda state, row: state + row, x, [np.arange(3.0)])])


def test_only_calls_on_the_given_nodes_count():
    x, y = Placeholder("x", ()), Placeholder("y", ())
    assert calls_python([halved(x) + y], on=[x])
    assert not calls_python([halved(x) + y], on=[y])
