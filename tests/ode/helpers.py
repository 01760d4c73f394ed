import numpy as np
from scipy.integrate import solve_ivp

import ppl as pm
from ppl.compiler import compile_density
from ppl.graph import Placeholder


def equation(func, times, n_states=1, n_theta=1, **options):
    return pm.ode.DifferentialEquation(func, times, n_states=n_states, n_theta=n_theta, **options)


def decay(y, t, theta):
    return -theta[0] * y[0]


def predation(y, t, theta):
    return [y[0] * (theta[0] - theta[1] * y[1]), y[1] * (theta[3] * y[0] - theta[2])]


def robertson(y, t, k):
    first, second, third = k[0] * y[0], k[1] * y[1] ** 2, k[2] * y[1] * y[2]
    return [third - first, first - second - third, second]


def by_scipy(func, times, y0, theta):
    settings = {"method": "LSODA", "rtol": 1e-11, "atol": 1e-18, "args": (theta,)}
    solution = solve_ivp(
        lambda t, y, p: func(y, t, p), (0, times[-1]), y0, t_eval=times, **settings
    )
    return solution.y.T


def assert_matches(solution, reference, at, rtol=2e-5, step=1e-6):
    """Compare the values, and the compiled gradient of a weighted sum with central differences.

    Both functions take one vector. Errors count beside each state's largest value.
    """
    at = np.array(at, float)
    x = Placeholder("x", at.shape)
    states, expected = solution(x), np.asarray(reference(at))
    sizes = np.abs(expected).reshape(-1, expected.shape[-1]).max(axis=0)
    np.testing.assert_allclose(states.eval({x: at}) / sizes, expected / sizes, rtol=0, atol=rtol)

    weights = np.random.default_rng(0).uniform(0.5, 1.5, expected.shape) / sizes
    value, *slopes = compile_density((weights * states).sum(), [x])(at)
    np.testing.assert_allclose(value, np.sum(weights * expected), atol=rtol * expected.size)
    scales = np.where(at == 0, 1.0, np.abs(at))
    differences = [
        np.sum(weights * (np.asarray(reference(at + change)) - reference(at - change))) / (2 * step)
        for change in np.diag(step * scales)
    ]
    allowed = rtol * np.abs(differences).max()
    np.testing.assert_allclose(slopes * scales, differences, rtol=5 * rtol, atol=allowed)
