import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose

import ppl as pm
from ppl.ode import Doses
from tests.ode.helpers import decay, equation, predation


@pytest.mark.parametrize(
    "form", [list, tuple, np.array, np.float32, pd.Series, pd.Index, pl.Series], ids=repr
)
def test_times_may_be_unsorted_and_repeated(form):
    times = [3, 1, 2, 1, 5, 3]
    states = equation(decay, form(times), t0=1)(y0=[2], theta=[0.5]).eval()
    assert_allclose(states, 2 * np.exp(-0.5 * (np.c_[times] - 1)), rtol=1e-5)


def test_no_times_and_only_the_start():
    assert equation(decay, [])([2], [1]).eval().shape == (0, 1)
    assert equation(decay, [0, 0])(2, 1).eval().tolist() == [[2], [2]]


@pytest.mark.parametrize(
    "func",
    [
        lambda y, t, p: -p * y,
        lambda y, t, p: (-p[0] * y[0], -p[1] * y[1]),
        lambda y, t, p: np.array([-p[0] * y[0], -p[1] * y[1]]),
        lambda y, t, p: pm.math.stack([-k * x for k, x in zip(p, y, strict=True)]),
        lambda y, t, p: [-p[0] * y[:1], -p[-1] * y[-1]],
    ],
)
def test_forms_of_the_rates(func):
    assert_allclose(
        equation(func, [1], 2, 2)([1, 3], [1, 2]).eval(), [np.exp([-1, -2]) * [1, 3]], 1e-5
    )


def test_func_is_called_once():
    calls = []
    ode = equation(lambda y, t, p: calls.append(1) or [2], [1, 2])
    assert_allclose((ode([0], [1]) + ode([1], [2])).eval(), [[5], [9]])
    assert len(calls) == 1


def in_python(y, t, p):
    return pm.as_op(np.negative, shape=(1,))(y)


REFUSED = {
    "func returned 1 values, but n_states is 2": lambda: equation(decay, [1], 2),
    "func must return a vector or a list": lambda: equation(lambda y, t, p: y[:, None], [1], 2),
    "func must return a value for each": lambda: equation(lambda y, t, p: None, [1]),
    "In func, n_states is 2 and n_theta is 3": lambda: equation(predation, [1], 2, 3),
    "pm.math.switch": lambda: equation(lambda y, t, p: 1 if t < 1 else 0, [1]),
    "cannot pass its states": lambda: equation(in_python, [1]),
    "func must be a function": lambda: equation([1], decay),
    "n_states must be a whole number": lambda: equation(decay, [1], 0),
    "times must be finite": lambda: equation(decay, [1, None]),
    "times must not be before t0, but 1 is before 2": lambda: equation(decay, [3, 1], t0=2),
    "1 is before 5": lambda: equation(decay, [1, 1], t0=[0, 5], subject=[0, 1])([1], [1]),
    "times must be real numbers": lambda: equation(decay, pd.date_range("2020", periods=2)),
    "rows of times differ in length": lambda: equation(decay, [[1, 2], [1]]),
    "times must be a vector of the same length": lambda: equation(decay, [1, 2], subject=[0]),
    "subject must be real numbers, not text": lambda: equation(decay, [1], subject=["ann"]),
    "subject must be whole numbers": lambda: equation(decay, [1], subject=[-1])([1], [1]),
    "subject holds 2, but": lambda: equation(decay, [1], subject=[2])([1], np.ones((2, 1))),
    r"y0 has shape \(2,\), but n_states is 1": lambda: equation(decay, [1])([1, 2], [1]),
    r"theta has shape \(0,\), but n_theta is 1": lambda: equation(decay, [1])([1]),
    "theta must be finite": lambda: equation(decay, [1])([1], [np.nan]),
    "number of subjects": lambda: equation(decay, [1])([np.ones(2)], [np.ones(3)]),
    "square list of lists": lambda: equation(decay, [1], 1, 2)([1], [[1, 2], [3, 4]]),
    "doses' times must not be before": lambda: equation(decay, [1], doses=Doses(-1))([1], [1]),
    "doses' state holds 1": lambda: equation(decay, [1], doses=Doses(0, state=1))([1], [1]),
    "amounts must be finite": lambda: equation(decay, [1], doses=Doses(0, np.nan))([1], [1]),
    "doses name subjects": lambda: equation(decay, [1], doses=Doses(0, subject=1))([1], [1]),
    "must agree in shape": lambda: Doses([1, 2], [1, 2, 3]),
    "`state` or `jump`": lambda: Doses(1, state=0, jump=max),
    "jump returned 2 values": lambda: equation(decay, [1], doses=Doses(0, jump=lambda *_: [1, 2])),
    "doses must be a pm.ode.Doses": lambda: equation(decay, [1], doses=[1]),
    "method must be one of auto, rk45, radau": lambda: equation(decay, [1], method="euler"),
    "rtol must be at least": lambda: equation(decay, [1], rtol=1e-16),
    "atol must be a positive": lambda: equation(decay, [1], atol=[1, 1]),
    "give method='rk45'": lambda: equation(lambda y, t, p: y, [1], 5000),
}


@pytest.mark.parametrize("message", REFUSED)
def test_bad_arguments_are_refused_by_name(message):
    with pytest.raises((TypeError, ValueError, IndexError), match=message):
        REFUSED[message]()
