from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

import ppl as pm
from ppl.compiler import compile_density, spare_cores
from ppl.compiler.codegen import kernel
from ppl.compiler.loops import blocks
from ppl.compiler.loops.blocks import TALL
from ppl.compiler.team import BOARD, FUNCTIONS_IN_BLOCKS, TEAM
from ppl.graph import Placeholder, ops
from tests.graph import strategies


def logistic(rng, rows, columns=5):
    b = Placeholder("x", (columns,))
    eta = rng.normal(size=(rows, columns)) @ b
    return ops.total(rng.integers(2, size=rows) * eta - ops.softplus(eta)), b


def wide_logistic(rng, rows):
    return logistic(rng, rows, 43)


def hierarchical(rng, rows):
    a = Placeholder("x", (300,))
    eta = a[rng.integers(300, size=rows)] * rng.normal(size=rows)
    return ops.total(np.where(a[0] > 0, np.tanh(eta), np.sin(eta))) + eta.max(), a


def parameter_for_each_row(rng, rows):
    z = Placeholder("x", (rows,))
    return ops.total(np.exp(z[1:] - z[:-1]) * z[0]) + ops.total(np.log1p(z[::-1] ** 2)), z


def softmax(rng, rows):
    b = Placeholder("x", (7,))
    scores = rng.normal(size=(rows, 1)) * b
    return ops.total(np.log(np.exp(scores).sum(axis=1))) + (
        np.cos(scores).sum(axis=0) ** 2
    ).sum(), b


CASES = [logistic, wide_logistic, hierarchical, parameter_for_each_row, softmax]


@pytest.mark.parametrize("rows", [TALL + 1, 3 * TALL + 77])
@pytest.mark.parametrize("case", CASES)
def test_blocks_match_autograd_and_helpers_change_no_bit(case, rows):
    rng = np.random.default_rng(rows)
    logp, leaf = case(rng, rows)
    density, points = compile_density(logp, [leaf]), rng.normal(size=(12, leaf.size))
    assert density in FUNCTIONS_IN_BLOCKS
    alone = [density(x) for x in points]
    expected = compile_density(logp, [leaf], backend="autograd")(points[0])
    assert_allclose(alone[0], expected, rtol=1e-9, atol=1e-7)
    with spare_cores(2), ThreadPoolExecutor(2) as pool:
        assert_array_equal(list(pool.map(density, points)), alone)


@settings(max_examples=40)
@given(st.integers(0, 2**32))
def test_any_graph_in_short_blocks_of_double_vectors(seed):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(blocks, "TALL", 128)
        patch.setattr(blocks, "_SHORTEST_BLOCK", 48)
        patch.setattr(kernel, "_TWO_VECTORS_FROM", 128)
        patch.setattr(strategies, "LENGTHS", [2, 5, 131, 131, 200])
        output, _, values = strategies.random_graph(seed)
        inputs, x = list(values), strategies.flat(values.values())
        got = compile_density(output, inputs)(x)
    expected = compile_density(output, inputs, backend="autograd")(x)
    assert_allclose(got, expected, rtol=1e-8, atol=1e-9 * (1 + np.abs(expected).max()))


def test_a_helper_takes_blocks():
    logp, leaf = logistic(np.random.default_rng(0), 10 * TALL)
    density, served = compile_density(logp, [leaf]), 0
    expected = density(np.ones(5))
    with ThreadPoolExecutor(1) as pool:
        for _ in range(2000):
            result = pool.submit(density, np.ones(5))
            while not result.done():
                served += TEAM.function("serve")(BOARD, 0)
            assert_array_equal(result.result(), expected)
            if served:
                break
    assert served


def test_draws_do_not_depend_on_spare_cores():
    rng = np.random.default_rng(0)
    x = rng.normal(size=TALL + 5)
    with pm.Model():
        pm.Bernoulli("y", logit_p=pm.Normal("b") * x, observed=rng.integers(2, size=len(x)))
        one, three = (
            pm.sample(200, tune=150, chains=1, cores=cores, random_seed=1, progressbar=False)
            for cores in (1, 3)
        )
    assert_array_equal(one["b"], three["b"])
