"""Doses, subjects, and right-hand sides that jump."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import special

import ppl as pm
from ppl.math import switch
from ppl.ode import Doses
from tests.ode.helpers import assert_matches, decay, equation

both_gradients = pytest.mark.parametrize("how", ["forward", "adjoint"])
TIMES = np.array([0.0, 0.7, 3.1, 6.0, 7.5, 12.0, 20.0])
T = TIMES[:, None]


def left_of(doses, amounts, k, t):
    """Of doses that decay at the rate `k`."""
    since = np.asarray(t)[..., None] - doses
    return np.sum(np.where(since >= 0, amounts * np.exp(-k * np.abs(since)), 0), axis=-1)


def oral(y, t, k):
    return [-k[0] * y[0], k[0] * y[0] - k[1] * y[1]]


def oral_exact(doses, amounts, ka, ke, t):
    gut, slow = left_of(doses, amounts, ka, t), left_of(doses, amounts, ke, t)
    return np.stack([gut, ka / (ka - ke) * (slow - gut)], axis=-1)


@both_gradients
@pytest.mark.parametrize("ka", [1.3, 1e6])
def test_doses_at_the_start_at_observations_together_and_after_the_end(how, ka):
    at, amounts = np.array([6.0, 0, 6, 20, 9, 50]), np.array([1.0, 2, 3, 4, 5, 6])
    assert_matches(
        lambda x: equation(oral, TIMES, 2, 2, doses=Doses(at, x[2] * amounts), gradient=how)(
            [0, 0], x[:2]
        ),
        lambda x: oral_exact(at, x[2] * amounts, x[0], x[1], TIMES),
        [ka, 0.2, 0.8],
    )


@both_gradients
def test_gradient_in_a_lag_before_each_dose(how):
    at = np.array([0.0, 6, 6, 12])
    assert_matches(
        lambda x: equation(oral, TIMES, 2, 2, doses=Doses(at + x[2], 10), gradient=how)(
            [0, 0], x[:2]
        ),
        lambda x: oral_exact(at + x[2], 10, x[0], x[1], TIMES),
        [1.3, 0.2, 0.4],
    )


def test_each_dose_goes_to_its_own_state():
    doses = Doses([1, 2], [5, 7], state=[1, 0])
    ode = equation(lambda y, t, k: -k[0] * y, [0.5, 1, 3], 2, doses=doses)
    exact = [[0, 0], [0, 5], [7 * np.exp(-1), 5 * np.exp(-2)]]
    assert_allclose(ode([0, 0], [1]).eval(), exact, rtol=1e-5)


@both_gradients
def test_a_jump_that_is_a_function_of_the_states(how):
    def solution(x):
        harvests = Doses([2, x[2]], [0.3, 0.5], jump=lambda y, t, p, share: y * share * p[1] * t)
        return equation(decay, TIMES, 1, 2, doses=harvests, gradient=how)([4], x[:2])

    def exact(x):
        shares = np.where(T >= 2, 0.6 * x[1], 1) * np.where(x[2] <= T, 0.5 * x[1] * x[2], 1)
        return 4 * np.exp(-x[0] * T) * shares

    assert_matches(solution, exact, [0.1, 0.9, 7.0])


@both_gradients
def test_subjects_with_their_own_rows_doses_and_starts(how):
    rng = np.random.default_rng(1)
    subject, times = rng.choice([0, 1, 3], 25), rng.uniform(1, 20, 25).round()
    given_to, at = np.array([3, 0, 3, 2, 0, 3]), np.array([8.5, 1, 1, 2, 4.5, 3.5])
    t0 = np.array([0, -1, 0.5, 0.7])

    def solution(x):
        doses = Doses(at, x[5] * at, subject=given_to)
        ode = equation(decay, times, subject=subject, t0=t0, doses=doses, gradient=how)
        return ode([x[4]], [x[:4]])

    def exact(x):
        return [
            [left_of(np.r_[t0[s], own], np.r_[x[4], x[5] * own], x[s], t)]
            for s, t in zip(subject, times, strict=True)
            for own in [at[given_to == s]]
        ]

    assert_matches(solution, exact, [0.1, 0.2, 0.3, 0.4, 2.0, 0.6])


def test_matrices_have_a_row_for_each_subject():
    times, rates = np.array([[3.0, 1], [2, 2], [0, 5]]), np.array([[1.0, 0.2], [2, 0.3], [3, 0.1]])
    doses = Doses([0, 1.5], [[10], [20], [30]])
    exact = [
        oral_exact(np.array([0, 1.5]), 10 * (s + 1), *rates[s], times[s]) for s in range(len(rates))
    ]
    ode = equation(oral, times, 2, 2, doses=doses)
    for theta in rates, rates.tolist(), list(rates.T), rates.T.tolist(), pd.DataFrame(rates):
        assert_allclose(ode([0, 0], theta).eval(), exact, rtol=1e-5)
    shared = equation(decay, [1, 2])(np.array([[1], [2], [3]]), [0.5]).eval()
    assert_allclose(shared[..., 0], np.outer([1, 2, 3], np.exp([-0.5, -1])), rtol=1e-5)


def test_labelled_columns_are_matched_by_their_labels():
    table = pd.DataFrame({"t": [1.0, 2, 3], "who": [0, 1, 1]}, index=["a", "b", "c"])
    ode = equation(decay, table.t, subject=table.who[::-1])
    assert_allclose(ode([1], [np.array([1, 2])]).eval()[:, 0], np.exp([-1, -4, -6]), rtol=1e-5)
    with pm.Model(coords={"who": ["ann", "bo"]}):
        k = pm.Normal("k", [1, 2], 1, dims="who")
        states = pm.Deterministic("y", ode([pd.Series({"bo": 5, "ann": 3})], [k]))
    assert_allclose(states.eval()[:, 0], [3, 5, 5] * np.exp([-1, -4, -6]), rtol=1e-5)


@both_gradients
@pytest.mark.parametrize("method", ["auto", "radau"])
def test_gradient_in_the_time_of_a_change(how, method):
    ode = equation(
        lambda y, t, p: switch(t < p[2], p[0], -p[1]) * y, TIMES, 1, 3, gradient=how, method=method
    )
    assert_matches(
        lambda x: ode([1], x),
        lambda x: np.exp(x[0] * np.minimum(T, x[2]) - x[1] * np.maximum(T - x[2], 0)),
        [0.3, 0.1, 6.6],
    )


@both_gradients
def test_gradient_where_a_state_crosses_a_threshold(how):
    ode = equation(
        lambda y, t, p: switch(y > p[1], -p[0], -3 * p[0]) * y, TIMES, 1, 2, gradient=how
    )

    def exact(x):
        crossing = np.log(x[0] / x[2]) / x[1]
        return x[0] * np.exp(-x[1] * (T + 2 * np.maximum(T - crossing, 0)))

    assert_matches(lambda x: ode(x[:1], x[1:]), exact, [5.0, 0.1, 3.0])


PULSES = {
    "between": (lambda t: (t > 70) & (t <= 70.001), 0.001),
    "abs": (lambda t: abs(t - 70) < 0.001, 0.002),
    "square": (lambda t: (t - 70) ** 2 < 1e-4, 0.02),
    "remainder": (lambda t: t % 1 < 0.01, 1.0),
    "sine": (lambda t: np.sin(2 * np.pi * t) > 0.99, 100 * np.arccos(0.99) / np.pi),
    "tent": (lambda t: pm.math.maximum(0, 0.01 - abs(t - 70)), 1e-4),
    "sign": (lambda t: np.sign(t - 70) + 1, 60.0),
    "ceil": (lambda t: np.ceil(t / 10), 550.0),
    "round": (lambda t: pm.math.eq(pm.math.round(t), 70), 1.0),
    "smooth": (lambda t: np.exp(-0.5 * ((t - 70) / 0.3) ** 2), 0.3 * np.sqrt(2 * np.pi)),
}


@pytest.mark.parametrize("name", PULSES)
def test_no_pulse_is_stepped_over(name):
    pulse, area = PULSES[name]
    ode = equation(lambda y, t, p: 1.0 * pulse(t), [100], n_theta=0)
    assert_allclose(ode([1.0]).eval() - 1, [[area]], rtol=1e-5)


def test_adjoint_sees_a_pulse_that_the_forward_steps_saw():
    ode = equation(
        lambda y, t, p: np.exp(-(((t - p[0]) / p[1]) ** 2)), [99], 1, 2, gradient="adjoint"
    )
    assert_matches(
        lambda x: ode([0], x),
        lambda x: [[x[1] * np.sqrt(np.pi) / 2 * (1 + special.erf(x[0] / x[1]))]],
        [31.0, 0.4],
    )


@both_gradients
def test_a_rate_for_each_day(how):
    days = np.arange(20)

    def solution(x):
        return equation(lambda y, t, p: -p[t.astype(int)] * y, [3.5, 19.5], 1, 20, gradient=how)(
            [1], x
        )

    assert_matches(
        solution,
        lambda x: np.exp(-np.clip([[3.5], [19.5]] - days, 0, 1) @ x[:, None]),
        0.1 + 0.05 * np.sin(days),
    )


def test_a_tank_that_runs_dry_under_a_guarded_root():
    ode = equation(lambda y, t, k: switch(y > 0, -k[0] * np.sqrt(y), 0), TIMES)
    assert_allclose(ode([4], [0.5]).eval(), np.maximum(2 - T / 4, 0) ** 2, atol=1e-5)
