"""Holding `reduce_rows` against the graph that it was given, differentiated by autograd."""

import autograd
import numpy as np
from hypothesis import strategies as st

from ppl.compiler.rows import reduce_rows
from ppl.graph import Placeholder, evaluate, leaves, ops, stabilise, toposort

seeds = st.integers(0, 2**32 - 1)


def parameter(name, *shape):
    return Placeholder(name, shape)


def normal(y, mu, sigma):
    z = (y - mu) / sigma
    return ops.guard(sigma > 0, -0.5 * ops.square(z) - ops.log(sigma) - 0.5 * np.log(2 * np.pi))


def value_and_gradient(total, point):
    def density(values):
        return evaluate([total], dict(zip(point, values, strict=True)))[0]

    with np.errstate(all="ignore"):
        value, gradients = autograd.value_and_grad(density)(list(point.values()))
    return value, np.concatenate([np.ravel(part) for part in gradients])


def reduced_exactly(terms, rng, point=None, tolerance=1e-10):
    """Reduce the sum of `terms`, check value and gradient at a point, and return the result."""
    (total,) = stabilise([ops.total(terms)])
    point = {x: rng.normal(scale=0.7, size=x.shape) for x in leaves([total])} | (point or {})
    reduced = reduce_rows(total)
    assert reduced.shape == ()
    expected, expected_gradient = value_and_gradient(total, point)
    value, gradient = value_and_gradient(reduced, point)
    if np.isfinite(expected):
        np.testing.assert_allclose(value, expected, rtol=tolerance, atol=tolerance)
        slack = tolerance * (1 + np.abs(expected_gradient).max())
        np.testing.assert_allclose(gradient, expected_gradient, rtol=0, atol=slack)
    else:
        assert not np.isfinite(value)
    return reduced


def longest(total):
    """The length of the longest axis that is left."""
    return max(max(node.shape, default=1) for node in toposort([total]))


def count(total, op):
    return sum(node.op is op for node in toposort([total]))
