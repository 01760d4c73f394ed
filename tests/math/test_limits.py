"""An expression that is too large is refused before any of it is computed."""

import tracemalloc

import numpy as np
import pytest

import ppl as pm

LONG = np.arange(1.0, 50_001)


def grown(declare, rows):
    x = pm.Data("x", np.ones(2))
    declare(x)
    pm.set_data({"x": LONG[:rows]})
    pm.sample_prior_predictive(1)


CASES = {
    "folded": lambda: pm.Normal("y", (pm.math.sqrt(LONG)[:, None] - LONG).sum()),
    "named": lambda: pm.Deterministic("y", pm.math.outer(LONG[:20_000], LONG[:20_000])),
    "eval": lambda: pm.math.eye(10**5).sum().eval(),
    "arange": lambda: pm.Deterministic("y", pm.math.arange(10**11).sum()),
    "zeros": lambda: pm.Potential("y", pm.math.zeros((10**6, 10**6)).sum()),
    "tile": lambda: pm.Potential("y", pm.math.tile(LONG, 10**5).sum()),
    "repeat": lambda: pm.math.repeat([1, 2], [10**10, 1]),
    "grid": lambda: pm.math.cartesian(LONG, LONG, LONG),
    "product": lambda: pm.Potential("y", pm.math.dot(LONG[:, None], LONG[None]).sum()),
    "grown part": lambda: grown(lambda x: pm.Normal("y", pm.math.outer(x, x).sum()), 50_000),
    "grown whole": lambda: grown(lambda x: pm.Deterministic("y", x[:, None] * x), 20_000),
}


@pytest.mark.parametrize("name", CASES)
def test_too_large_an_expression_takes_no_memory(name):
    tracemalloc.start()
    try:
        with pm.Model(), pytest.raises(ValueError, match="limit"):
            CASES[name]()
        assert tracemalloc.get_traced_memory()[1] < 2**26
    finally:
        tracemalloc.stop()
