import numpy as np
from hypothesis import given

from ppl.graph import ops, toposort
from tests.compiler.rows.harness import normal, parameter, reduced_exactly, seeds


def imputed(name, rng):
    return ops.concatenate(rng.normal(size=290), parameter(name, 10), axis=0)[rng.permutation(300)]


@given(seeds)
def test_only_the_rows_with_a_gap_are_computed(seed):
    rng = np.random.default_rng(seed)
    mu = parameter("a") + parameter("b") * imputed("x", rng)
    reduced = reduced_exactly(normal(imputed("y", rng), mu, ops.exp(parameter("s"))), rng)
    assert max(node.size for node in toposort([reduced]) if node.op is ops.square) <= 20


@given(seeds)
def test_a_row_that_reads_other_rows_still_sees_their_gaps(seed):
    rng = np.random.default_rng(seed)
    x = imputed("x", rng)
    reduced_exactly(normal(x, ops.total(x) / 300 + x[::-1], ops.exp(parameter("s"))), rng)
