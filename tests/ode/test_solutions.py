import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import linalg

import ppl as pm
from ppl.compiler import compile_density, compile_function
from ppl.graph import Placeholder, gradient, toposort
from tests.ode.helpers import assert_matches, by_scipy, decay, equation, predation, robertson

both_gradients = pytest.mark.parametrize("how", ["forward", "adjoint"])
TIMES = np.linspace(0.5, 10, 12)


@both_gradients
@pytest.mark.parametrize("method", ["auto", "rk45", "radau"])
def test_logistic_growth(method, how):
    ode = equation(
        lambda y, t, p: p[0] * y[0] * (1 - y[0] / p[1]), TIMES, 1, 2, method=method, gradient=how
    )

    def exact(x):
        return x[2] / (1 + (x[2] / x[0] - 1) * np.exp(-x[1] * TIMES[:, None]))

    assert_matches(lambda x: ode(x[:1], x[1:]), exact, [0.2, 0.9, 7.0])


@both_gradients
def test_predation_agrees_with_scipy(how):
    ode = equation(predation, 2 * TIMES, 2, 4, gradient=how)
    assert_matches(
        lambda x: ode(x[:2], x[2:]),
        lambda x: by_scipy(predation, 2 * TIMES, x[:2], x[2:]),
        [34, 6, 0.55, 0.028, 0.8, 0.024],
        step=1e-4,
    )


@both_gradients
def test_robertson_agrees_with_scipy_over_fourteen_decades(how):
    times, k = np.logspace(-4, 10, 15), [0.04, 3e7, 1e4]
    ode = equation(robertson, times, 3, 3, atol=1e-16, gradient=how, max_steps=2000)
    assert_allclose(ode([1, 0, 0], k).eval(), by_scipy(robertson, times, [1, 0, 0], k), rtol=2e-5)
    assert_matches(
        lambda x: ode([1, 0, 0], x),
        lambda x: by_scipy(robertson, times, [1, 0, 0], x),
        k,
        step=1e-4,
    )


@pytest.mark.parametrize("how, rtol", [("forward", 1e-4), ("adjoint", 1e-3)])
def test_gradient_survives_the_bursts_of_a_relaxation_oscillator(how, rtol):
    def van_der_pol(y, t, mu):
        return [y[1], mu[0] * (1 - y[0] ** 2) * y[1] - y[0]]

    times = np.array([400.0, 1000, 1300])
    ode = equation(van_der_pol, times, 2, gradient=how, max_steps=5000)
    assert_matches(
        lambda x: ode([2, 0], x),
        lambda x: by_scipy(van_der_pol, times, [2, 0], x),
        [1e3],
        rtol,
        1e-4,
    )


@both_gradients
def test_dense_output_of_a_stiff_system_is_right_between_its_long_steps(how):
    times = np.linspace(0.1, 10, 200)
    ode = equation(
        lambda y, t, p: -p[0] * (y[0] - np.cos(p[1] * t)), times, 1, 2, gradient=how, max_steps=1000
    )

    def exact(x):
        (k, w), t = x, times[:, None]
        return k * (k * np.cos(w * t) + w * np.sin(w * t)) / (k**2 + w**2)

    assert_matches(lambda x: ode([0], x), exact, [1e7, 3.0])


@pytest.mark.parametrize("rtol", [1e-4, 1e-8, 1e-12])
@pytest.mark.parametrize("method", ["rk45", "radau"])
def test_the_error_follows_the_tolerance(method, rtol):
    times = np.linspace(0, 5, 1001)
    ode = equation(decay, times, rtol=rtol, atol=1e-20, method=method)
    assert_allclose(ode([2], [0.7]).eval()[:, 0], 2 * np.exp(-0.7 * times), rtol=3 * rtol)


@pytest.mark.parametrize("rtol", [1e-6, 1e-11])
@pytest.mark.parametrize("speed", [1.0, 30.0])
def test_a_linear_system_with_an_inflow_takes_few_steps(speed, rtol):
    rates, inflow = speed * np.array([[-0.1, 2], [-2, -0.1]]), np.array([0, 3.0])
    limit = int(50 * speed)  # too few for the explicit pair
    ode = equation(
        lambda y, t, p: p[0] * (rates @ y) + p[1] * inflow, TIMES, 2, 2, rtol=rtol, max_steps=limit
    )

    def exact(x):
        rest = -np.linalg.solve(x[0] * rates, x[1] * inflow)
        return [rest + linalg.expm(t * x[0] * rates) @ ([1, 0] - rest) for t in TIMES]

    assert_allclose(ode([1, 0], [1, 1]).eval(), exact([1, 1]), atol=10 * rtol, rtol=0)
    assert_matches(lambda x: ode([1, 0], x), exact, [1.0, 1.0])


@pytest.mark.parametrize("size", [1e-30, 1e-12, 1e15])
def test_the_default_tolerance_suits_any_unit(size):
    ode = equation(lambda y, t, k: [-k[0] * y[0], k[0] * y[0] - y[1]], TIMES, 2)
    exact = np.c_[np.exp(-0.5 * TIMES), np.exp(-0.5 * TIMES) - np.exp(-TIMES)]
    assert_allclose(ode([size, 0], [0.5]).eval() / size, exact, rtol=1e-5)


@both_gradients
def test_gradient_at_an_equilibrium_where_the_states_alone_would_allow_any_step(how):
    ode = equation(lambda y, t, p: p[1] * (p[0] - y[0]), TIMES, 1, 2, gradient=how)
    assert_matches(
        lambda x: ode(x[:1], x[1:]),
        lambda x: x[1] + (x[0] - x[1]) * np.exp(-x[2] * TIMES[:, None]),
        [2.0, 2.0, 3.0],
    )


@both_gradients
@pytest.mark.parametrize("speed", [1.0, 1e4])
def test_a_system_written_with_arrays(how, speed):
    """Diffusion along 20 cells, with a rate of loss for each."""
    n, times = 20, np.array([0.1, 1.0, 2.0])
    flow = speed * (np.eye(n, k=1) + np.eye(n, k=-1) - np.diag(np.r_[1, np.full(n - 2, 2), 1]))
    ode = equation(lambda y, t, p: p[0] * (flow @ y) - p[1:] * y, times, n, n + 1, gradient=how)

    def exact(x):
        return [linalg.expm(t * (x[0] * flow - np.diag(x[1:]))) @ np.arange(n) for t in times]

    assert_matches(lambda x: ode(np.arange(n), x), exact, np.linspace(1, 0.1, n + 1), step=1e-4)


@both_gradients
def test_a_long_list_of_states(how):
    n = 7
    chain = np.eye(n, k=-1) - np.eye(n)

    def transit(y, t, k):
        return [-k[0] * y[0], *[k[0] * (y[i - 1] - y[i]) for i in range(1, n)]]

    assert_matches(
        lambda x: equation(transit, TIMES, n, gradient=how)([x[0], *[0] * (n - 1)], [x[1]]),
        lambda x: [x[0] * linalg.expm(t * x[1] * chain)[:, 0] for t in TIMES],
        [5.0, 0.8],
    )


@both_gradients
def test_func_may_use_variables_around_it_and_linear_algebra(how):
    def solution(x):
        mass = pm.math.stack([[2.0, x[0]], [x[0], 3.0]])
        func = lambda y, t, p: -x[1] * pm.math.solve(mass * p[0], y)  # noqa: E731
        return equation(func, TIMES, 2, gradient=how)([1, 2], x[2:])

    def exact(x):
        rates = -x[1] / x[2] * np.linalg.inv([[2, x[0]], [x[0], 3]])
        return [linalg.expm(t * rates) @ [1, 2] for t in TIMES]

    assert_matches(solution, exact, [0.5, 0.7, 1.1])


@both_gradients
def test_gradient_in_the_times_and_in_t0(how):
    assert_matches(
        lambda x: equation(decay, x[1] * TIMES, t0=x[0], gradient=how)([3], x[2:]),
        lambda x: 3 * np.exp(-x[2] * (x[1] * TIMES[:, None] - x[0])),
        [-0.3, 1.2, 0.4],
    )


def test_the_cheaper_gradient_is_chosen():
    def uses_adjoint(n_theta, rows):
        x = Placeholder("x", (n_theta,))
        ode = equation(lambda y, t, p: -p.sum() * y, np.arange(rows), 30, n_theta)
        nodes = toposort(gradient(ode(np.ones(30), x).sum(), [x]))
        (directions,) = [node.attrs["directions"] for node in nodes if "directions" in node.attrs]
        return directions.is_adjoint

    assert [uses_adjoint(2, 10), uses_adjoint(30, 10), uses_adjoint(30, 3000)] == [0, 1, 0]


def test_two_gradients_of_one_solve_and_the_reference_backend():
    x = Placeholder("x", (2,))
    states = equation(decay, [1.0, 2.0])(x[:1], x[1:])[:, 0]
    exact = np.exp([-0.5, -1.0])[:, None] * [[1, -3], [1, -6]]
    slopes = [gradient(states[i], [x])[0] for i in range(2)]
    both = compile_function([x], slopes)([3, 0.5])
    assert_allclose(both, exact.ravel(), rtol=1e-5)
    reference = compile_density(states[1], [x], backend="autograd")([3, 0.5])
    assert_allclose(reference[1:], exact[1], rtol=1e-5)


def test_return_sens_gives_the_derivatives_in_y0_and_then_theta():
    states, slopes = equation(decay, TIMES[::-1])([3], [0.4], return_sens=True)
    left = np.exp(-0.4 * TIMES[::-1])
    assert_allclose(states.eval()[:, 0], 3 * left, rtol=1e-5)
    assert_allclose(slopes.eval()[:, 0], np.c_[left, -3 * TIMES[::-1] * left], rtol=1e-5)
