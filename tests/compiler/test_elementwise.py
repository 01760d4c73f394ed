import itertools

import mpmath
import numpy as np
import pytest
from numpy.testing import assert_allclose

from ppl.compiler import compile_function
from ppl.compiler.loops.formulas import FORMULAS
from ppl.graph import Placeholder, evaluate, ops

EDGES = [
    0.0,
    1.0,
    -1.0,
    0.3,
    -2.5,
    3.0,
    9.5,
    1e-310,
    1e-20,
    710.0,
    -746.0,
    1e300,
    np.inf,
    -np.inf,
    np.nan,
]
BINARY = [
    "add",
    "subtract",
    "multiply",
    "divide",
    "scale",
    "chain",
    "power",
    "remainder",
    "floor_divide",
    "maximum",
    "minimum",
    "equal",
    "not_equal",
    "less",
    "less_equal",
    "greater",
    "greater_equal",
    "logical_and",
    "logical_or",
    "logical_xor",
    "bitwise_and",
    "guard",
    "fill",
    "arctan2",
    "log_rising",
    "digamma_gap",
    "hurwitz_zeta",
    *("jv", "yv", "iv", "kv", "ive", "kve"),
]
FINITE = [x for x in EDGES if 1e-3 < abs(x) < 1e3]
DOMAINS = {
    ops.floor_divide: FINITE,
    ops.to_int: FINITE,
    ops.bitwise_and: [0.0, 1.0, 6.0, -1.0, -6.0, 1023.0, 2.0**52 + 5, -(2.0**52)],
    ops.mul_zero_wins: FINITE,  # inputs count as finite, so only inner values meet its zeros
    ops.hurwitz_zeta: [2.0, 3.0, 4.0],
    ops.log_rising: [1e-20, 0.3, 7.9, 8.0, 710.0, 1e15],
    ops.digamma_gap: [0.3, 7.9, 8.0, 710.0, 1e15],
    ops.gammaln: [x for x in EDGES if x not in (-np.inf, 1e-310)],
    ops.divide: [x for x in EDGES if x != 1e-310],  # its reciprocal overflows
}


def both_ways(op, *columns):
    """`op` by the vector code and by the scalar code."""
    vectors, scalars = (
        [Placeholder("x", shape) for _ in columns] for shape in (columns[0].shape, ())
    )
    scalar = compile_function(scalars, [op(*scalars)])
    vector = compile_function(vectors, [op(*vectors)])
    return vector(np.concatenate(columns)), np.concatenate(
        [scalar(row) for row in zip(*columns, strict=True)]
    )


@pytest.mark.parametrize("op", FORMULAS, ids=repr)
def test_edges_agree_with_numpy(op):
    arity = 3 if op is ops.where else 2 if op.name in BINARY else 1
    points = DOMAINS.get(op, EDGES)[:: 3 if arity == 3 else 1]
    columns = np.array(list(itertools.product(points, repeat=arity))).T
    nodes = [Placeholder("x", column.shape) for column in columns]
    (expected,) = evaluate([op(*nodes)], dict(zip(nodes, columns, strict=True)))
    for got in both_ways(op, *columns):
        assert_allclose(
            got,
            expected,
            rtol=1e-12,
            atol=1e-14 if "gamma" in op.name or op is ops.log_rising else 1e-320,
        )


def spread(low, high):
    return np.exp(np.random.default_rng(0).uniform(np.log(low), np.log(high), 300))


def signed(low, high):
    return spread(low, high) * np.resize([1, -1], 300)


IN_ULPS = {
    ops.exp: (mpmath.exp, signed(1e-3, 709), 1.5),
    ops.log: (mpmath.log, np.r_[spread(1e-320, 1e300), spread(0.5, 2)], 1.5),
    ops.log1p: (mpmath.log1p, np.r_[signed(1e-18, 0.999), spread(0.1, 1e9)], 2),
    ops.expm1: (mpmath.expm1, np.r_[signed(1e-18, 1), signed(0.2, 40)], 4),
    ops.sigmoid: (mpmath.sigmoid, signed(1e-2, 700), 5),
    ops.softplus: (lambda x: mpmath.log1p(mpmath.exp(x)), signed(1e-2, 700), 4),
    ops.tanh: (mpmath.tanh, signed(1e-4, 30), 5),
    ops.gammaln: (mpmath.loggamma, spread(8, 1e15), 4),
    ops.digamma: (mpmath.digamma, spread(8, 1e15), 3),
}


@pytest.mark.parametrize("op", IN_ULPS, ids=repr)
def test_error_in_units_of_the_last_place(op):
    exact, x, limit = IN_ULPS[op]
    with mpmath.workdps(40):
        truth = [exact(mpmath.mpf(v)) for v in x]
        for got in both_ways(op, x):
            errors = [
                abs(g - t) / np.spacing(abs(float(t))) for g, t in zip(got, truth, strict=True)
            ]
            assert max(errors) < limit


@pytest.mark.parametrize(
    ("op", "exact"), [(ops.gammaln, mpmath.loggamma), (ops.digamma, mpmath.digamma)]
)
def test_gamma_functions_have_a_small_absolute_error_near_their_zeros(op, exact):
    x = spread(0.01, 8)
    for got in both_ways(op, x):
        assert_allclose(got, [float(exact(v)) for v in x], rtol=1e-15, atol=1e-14)


def test_rising_factorial_does_not_cancel():
    a, n = spread(1, 1e18), np.resize([0.5, 3.0, 40.0], 300)
    with mpmath.workdps(60):
        expected = [
            float(mpmath.log(mpmath.rf(mpmath.mpf(p), q))) for p, q in zip(a, n, strict=True)
        ]
    for got in (*both_ways(ops.log_rising, a, n), ops.log_rising(a, n)):
        assert_allclose(got, expected, rtol=1e-13, atol=1e-13)


def test_a_quotient_that_is_rounded_is_exact():
    k = Placeholder("k", (200,))
    whole = np.arange(1.0, 201)
    assert (compile_function([k], [ops.floor(k / whole)])(whole) == 1).all()
