"""Long loops read data in their narrowest exact types, and give what NumPy gives."""

import numpy as np
import pytest
from scipy import special

from ppl.compiler import compile_density, compile_function
from ppl.compiler.loops.memory import Memory
from ppl.graph import Placeholder, ops

ROWS = 16_411


@pytest.mark.parametrize(
    ("last", "dtype"),
    [
        (-128, "i1"),
        (128, "i2"),
        (2**31 - 1, "i4"),
        (0.5, "f4"),
        (-0.0, "f4"),
        (np.inf, "f4"),
        (0.1, None),
    ],
)
def test_a_column_is_narrowed_only_if_exact(last, dtype):
    data, memory = np.append(np.arange(ROWS) % 7.0, last), Memory()
    narrow = memory.column(memory.constant(data, (0,))).buffer.narrow
    assert narrow is None if dtype is None else narrow == np.dtype(dtype)
    x = Placeholder("x")
    assert compile_function([x], [x * data])([3.0]).tobytes() == (3 * data).tobytes()


@pytest.mark.parametrize("groups", [100, 300])
def test_a_regression_on_columns_of_every_type(groups):
    rng = np.random.default_rng(0)
    X, group = rng.normal(size=(ROWS, 10)), rng.integers(groups, size=ROWS)
    X[:, 0], X[:, 1], X[:, 2] = X[:, 0] > 0, np.round(300 * X[:, 1]), X[:, 2].astype("f4")
    b, a = Placeholder("b", (10,)), Placeholder("a", (groups,))
    function = compile_density(-ops.total(ops.softplus(X @ b + a[group])), [b, a])
    x = rng.normal(0, 0.01, 10 + groups)
    eta = X @ x[:10] + x[10:][group]
    slope = -special.expit(eta)
    expected = np.r_[-np.logaddexp(0, eta).sum(), slope @ X, np.bincount(group, slope)]
    np.testing.assert_allclose(function(x), expected, rtol=1e-10)
