"""Expressions that were built on shared data stay right when it gets another number of rows."""

import itertools

import numpy as np
import pytest
from numpy.testing import assert_allclose

from ppl import math as m
from ppl.graph import Placeholder, Shared, evaluate, freeze, replace_values, stabilise
from ppl.graph.escapes import enter_model
from tests.math.agreement import reals


def changed(x, index, value):
    if not isinstance(x, np.ndarray):
        return m.set_subtensor(x[index], value)
    x = x.copy()
    x[index] = value
    return x


# Of the data `d`, an expression `x` that has lost a row of it, and NumPy or pm.math.
CASES = {
    "mean and std": lambda d, x, lib: x.mean(axis=0) + x.std(),
    "length": lambda d, x, lib: x.sum() / d.shape[0],
    "arithmetic on a length": lambda d, x, lib: x / (d.shape[0] - 1) + (1 / d.shape[0]) ** 0.5,
    "size": lambda d, x, lib: x.sum() / d.size - d.shape[0] // 2,
    "flatten": lambda d, x, lib: x.flatten(),
    "stack": lambda d, x, lib: lib.stack([x, lib.ones_like(x)], axis=1),
    "tile": lambda d, x, lib: lib.tile(x, (2, 2)),
    "tile to the data": lambda d, x, lib: lib.tile(x[0], (d.shape[0], 1)) + d,
    "repeat": lambda d, x, lib: x.repeat(2, axis=1).repeat(2, axis=0),
    "arange": lambda d, x, lib: d[lib.arange(d.shape[0]), d.argmax(axis=1)],
    "leading slice": lambda d, x, lib: lib.tile(x, (9, 1))[: d.shape[0]],
    "eye and zeros": lambda d, x, lib: lib.eye(d.shape[0]) @ (d + lib.zeros(d.shape)),
    "columns": lambda d, x, lib: x[:, [2, 0]],
    "pairs": lambda d, x, lib: x.T[[0, 1], [-1, 0]],
    "mask": lambda d, x, lib: x[d[1:, 0] > 0],
    "matrix mask": lambda d, x, lib: x[d[1:] > 0],
    "running": lambda d, x, lib: x.cumprod(axis=1) + x.cumsum(axis=0) + x.prod(axis=0),
    "order": lambda d, x, lib: lib.sort(x, axis=0) + x.argmin(axis=0) + lib.roll(x, 1, 0),
    "diagonals": lambda d, x, lib: lib.tril(x @ x.T) + lib.diag(lib.diag(x @ x.T)),
    "inverse": lambda d, x, lib: np.linalg.inv(x @ x.T + lib.diag(x[:, 0] ** 2)),
    "stacks": lambda d, x, lib: (x[:, :, None] * x[:, None]) @ np.ones((3, 2)),
    "assignment": lambda d, x, lib: changed(x, (slice(1, None), 0), x[:-1, 1]),
}


@pytest.mark.parametrize("name", CASES)
def test_expression_follows_its_data(name):
    data, slope = Shared("data", reals(4, 3)), Placeholder("slope")
    node = CASES[name](data, slope * data[1:], m)
    for rows in 4, 7, 3:
        data.set_value(values := reals(rows, 3))
        (got,) = evaluate(stabilise(freeze([node])), {slope: 0.7})
        expected = CASES[name](values, 0.7 * values[1:], np)
        assert got.shape == expected.shape
        assert_allclose(got, expected, rtol=1e-9)


# Arguments for any function, from a vector, a tall matrix and a square one, all with n rows.
RECIPES = [
    lambda v, tall, square: (v,),
    lambda v, tall, square: (tall,),
    lambda v, tall, square: (square,),
    lambda v, tall, square: (v, v[::-1]),
    lambda v, tall, square: (v > 1, v, 0.5),
    lambda v, tall, square: (square, v),
    lambda v, tall, square: (tall.T, tall),
    lambda v, tall, square: (square, square),
    lambda v, tall, square: (tall, 0),
    lambda v, tall, square: (tall, 1),
    lambda v, tall, square: (tall, 0, 1),
    lambda v, tall, square: (tall, v.shape[0]),
    lambda v, tall, square: (tall, (-1, v.shape[0])),
    lambda v, tall, square: (v, (2, v.shape[0])),
    lambda v, tall, square: (v, v.argsort()),
    lambda v, tall, square: (v.shape[0],),
    lambda v, tall, square: (tall.shape, 2),
    lambda v, tall, square: ([v, v],),
    lambda v, tall, square: ([tall, square],),
    lambda v, tall, square: ([square, np.eye(2)], m.tile(v, 2)),
    lambda v, tall, square: ("ii,ij->j", square, tall),
    lambda v, tall, square: ((square, True), v),
    lambda v, tall, square: (v + 0.3, v.sort(), v),
    lambda v, tall, square: (square, 3),
]


def with_rows(n):
    square = reals(n, n)
    return 0.5 + reals(n) ** 2, reals(n, 3), square @ square.T + np.eye(n)


# These take functions, an indexed expression, a triangle's worth of elements or a condition.
OTHERS = {"as_op", "scan", "set_subtensor", "inc_subtensor", "expand_packed_triangular", "until"}


@pytest.mark.parametrize("name", sorted(set(m.__all__) - OTHERS))
def test_every_function_gives_what_it_would_on_the_new_data_or_refuses_them(name):
    function, compared = getattr(m, name), 0

    def build(recipe, arrays):
        result = function(*recipe(*arrays))
        return m.constant(result[-1] if isinstance(result, tuple) else result)

    for recipe, (old, new) in itertools.product(RECIPES, [(1, 4), (4, 2)]):
        data = [Shared("data", x) for x in with_rows(old)]
        try:
            node = build(recipe, data)
            expected = build(recipe, map(m.constant, with_rows(new))).eval()
        except (TypeError, ValueError, IndexError, AttributeError):
            continue  # the function does not take such arguments
        enter_model(data)
        try:
            replace_values(dict(zip(data, with_rows(new), strict=True)))
        except ValueError as error:
            assert "'data' cannot take this value" in str(error)
            compared += name in ("cartesian", "unique")  # they read the values
            continue
        found = node.eval()
        assert found.shape == expected.shape
        assert_allclose(found, expected, rtol=1e-9, atol=1e-12)
        compared += 1
    assert compared
