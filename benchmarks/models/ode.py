"""Four systems of differential equations, with simulated data. They run on ppl and on CmdStan."""

from collections.abc import Callable
from typing import Any

import numpy as np
from scipy.integrate import solve_ivp

from benchmarks.models import Case, Data


def solution(
    func: Callable[..., Any], times: Any, y0: Any, theta: Any, t0: float = 0
) -> np.ndarray:
    settings = {"t_eval": times, "method": "LSODA", "rtol": 1e-9, "atol": 1e-14}
    return solve_ivp(lambda t, y: func(y, t, theta), (t0, times[-1]), y0, **settings).y.T


def equation(pm: Any, func: Any, data: Data, n_states: int, n_theta: int, **more: Any) -> Any:
    times = np.reshape(data["times"], (-1,) if "subjects" not in data else (data["subjects"], -1))
    tolerances = {"rtol": data["rtol"], "atol": data["atol"]}
    return pm.ode.DifferentialEquation(
        func, times, n_states=n_states, n_theta=n_theta, **tolerances, **more
    )


def predation(z: Any, t: Any, theta: Any) -> list[Any]:
    return [z[0] * (theta[0] - theta[1] * z[1]), z[1] * (theta[3] * z[0] - theta[2])]


def predation_data(rng: np.random.Generator) -> Data:
    z = solution(predation, np.arange(21.0), [34, 6], [0.55, 0.028, 0.8, 0.024])
    y = rng.lognormal(np.log(z), 0.25)
    return {"rows": 20, "times": np.arange(1.0, 21), "y_first": y[0], "y": y[1:], "atol": 1e-6}


def lotka_volterra(pm: Any, data: Data) -> None:
    theta = pm.TruncatedNormal("theta", [1, 0.05, 1, 0.05], [0.5, 0.05, 0.5, 0.05], lower=0)
    first = pm.Lognormal("first", np.log(10), 1, shape=2)
    sigma = pm.Lognormal("sigma", -1, 1, shape=2)
    z = equation(pm, predation, data, 2, 4)(first, theta)
    pm.Lognormal("y_first", np.log(first), sigma, observed=data["y_first"])
    pm.Lognormal("y", np.log(z), sigma, observed=data["y"])


PEOPLE = 10_000


def epidemic(y: Any, t: Any, theta: Any) -> list[Any]:
    infections, recoveries = theta[0] * y[0] * y[1] / PEOPLE, theta[1] * y[1]
    return [-infections, infections - recoveries, recoveries]


def epidemic_data(rng: np.random.Generator) -> Data:
    times = np.arange(1.0, 61)
    ill = solution(epidemic, times, [PEOPLE - 5, 5, 0], [0.45, 0.15])[:, 1]
    counts = rng.negative_binomial(10, 10 / (10 + ill))
    return {"rows": 60, "times": times, "y": counts, "people": PEOPLE, "atol": 1e-6}


def sir(pm: Any, data: Data) -> None:
    beta, gamma = pm.Lognormal("beta", np.log(0.5), 0.5), pm.Lognormal("gamma", np.log(0.2), 0.5)
    first, phi = pm.Lognormal("first", np.log(5), 1), pm.Lognormal("phi", np.log(10), 1)
    z = equation(pm, epidemic, data, 3, 2)([PEOPLE - first, first, 0], [beta, gamma])
    pm.NegativeBinomial("y", mu=z[:, 1], alpha=phi, observed=data["y"])


def kinetics(y: Any, t: Any, k: Any) -> list[Any]:
    absorbed, exchanged = k[0] * y[0], k[2] * y[1] - k[3] * y[2]
    return [-absorbed, absorbed - k[1] * y[1] - exchanged, exchanged]


def kinetics_data(rng: np.random.Generator) -> Data:
    subjects, doses, amount, interval = 30, 4, 100.0, 12.0
    after = rng.uniform([0.3, 1.5, 6], [1.0, 4, 11.5], (subjects, doses, 3))
    y = np.empty_like(after)
    for s, (ka, clearance, volume) in enumerate(rng.lognormal(np.log([1, 5, 30]), 0.3, (30, 3))):
        state, k = np.zeros(3), [ka, clearance / volume, 8 / volume, 8 / 60]
        for d in range(doses):
            z = solution(kinetics, [*after[s, d], interval], state + np.array([amount, 0, 0]), k)
            state, y[s, d] = z[-1], rng.lognormal(np.log(z[:-1, 1] / volume), 0.15)
    times = after + interval * np.arange(doses)[:, None]
    sizes = {"subjects": subjects, "doses": doses, "samples": 3}
    return sizes | {"amount": amount, "interval": interval, "times": times, "y": y, "atol": 1e-6}


def two_compartments(pm: Any, data: Data) -> None:
    mu = pm.Normal("mu", np.log([1, 5, 30]), 0.5)
    tau = pm.Lognormal("tau", np.log(0.3), 0.5, shape=3)
    logs = pm.Normal("logs", mu, tau, shape=(data["subjects"], 3))
    flow, tissue = pm.Lognormal("flow", np.log(8), 0.5), pm.Lognormal("tissue", np.log(60), 0.5)
    sigma = pm.Lognormal("sigma", -2, 1)
    ka, clearance, volume = np.exp(logs).T
    doses = pm.ode.Doses(data["interval"] * np.arange(data["doses"]), data["amount"])
    theta = [ka, clearance / volume, flow / volume, flow / tissue]
    z = equation(pm, kinetics, data, 3, 4, doses=doses)([0, 0, 0], theta)
    observed = data["y"].reshape(data["subjects"], -1)
    pm.Lognormal("y", np.log(z[:, :, 1]) - logs[:, 2:], sigma, observed=observed)


def reactions(y: Any, t: Any, k: Any) -> list[Any]:
    first, second, third = k[0] * y[0], k[1] * y[1] ** 2, k[2] * y[1] * y[2]
    return [third - first, first - second - third, second]


def reactions_data(rng: np.random.Generator) -> Data:
    times = np.logspace(-2, 5, 20)
    y = rng.lognormal(np.log(solution(reactions, times, [1, 0, 0], [0.04, 3e7, 1e4])), 0.1)
    return {"rows": 20, "times": times, "y": y, "atol": 1e-10}


def robertson(pm: Any, data: Data) -> None:
    k, sigma = pm.Lognormal("k", np.log([0.05, 2e7, 2e4]), 1), pm.Lognormal("sigma", -2, 1)
    z = equation(pm, reactions, data, 3, 3)([1, 0, 0], k)
    pm.Lognormal("y", np.log(z), sigma, observed=data["y"])


def _case(declare: Callable[[Any, Data], None], simulate: Callable[[Any], Data]) -> Case:
    return Case(declare, lambda: simulate(np.random.default_rng(0)) | {"rtol": 1e-6})


# With the draws that CmdStan can afford in each chain.
CASES = [
    (_case(lotka_volterra, predation_data), 1000),
    (_case(sir, epidemic_data), 1000),
    (_case(robertson, reactions_data), 300),
    (_case(two_compartments, kinetics_data), 100),
]
