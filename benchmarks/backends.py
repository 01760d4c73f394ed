"""JAX and worker processes against the defaults that they replace: `python -m benchmarks.backends`.

`jax` times a gradient of a logistic regression, and a whole fit, on whichever devices JAX has.
`solver` times a fit whose density calls SciPy's ODE solver, on one core and on all.
"""

from __future__ import annotations

import argparse
import time
from collections.abc import Callable
from typing import Any

import numpy as np
from scipy.integrate import odeint

import ppl as pm

CHAINS = 4


def seconds_of(action: Callable[[], Any]) -> tuple[float, Any]:
    clock = time.perf_counter()
    result = action()
    return time.perf_counter() - clock, result


def logistic(rows: int) -> pm.Model:
    rng = np.random.default_rng(0)
    X = rng.normal(size=(rows, 20))
    y = X @ rng.normal(0, 0.3, 20) + rng.logistic(size=rows) > 0
    with pm.Model() as model:
        pm.Bernoulli("y", logit_p=X @ pm.Normal("b", shape=20), observed=y)
    return model


def compare_jax(rows: int, draws: int) -> None:
    import jax

    print(f"{rows:,} rows and {CHAINS} chains on {jax.devices()}")
    settings: dict[str, Any] = dict(tune=draws, chains=CHAINS, random_seed=1, quiet=True)
    for backend in "native", "jax":
        with logistic(rows):
            clock = time.process_time()
            trace = pm.sample(draws, step=pm.NUTS(), backend=backend, **settings)
            cpu, report = time.process_time() - clock, trace.report
        each = 1e6 / (report.n_gradients or 1)
        print(
            f"{backend:>6}: {(report.t_sampling or 0) * each:,.0f} µs for each gradient, and "
            f"{cpu * each:,.0f} µs of CPU; mean of b[0] {trace['b'][:, 0].mean():.4f}"
        )


def compare_cores(draws: int) -> None:
    times = np.linspace(0, 10, 20)

    @pm.as_op
    def growth(rate: Any, capacity: Any) -> Any:
        return odeint(lambda y, t: rate * y * (1 - y / capacity), 0.1, times).ravel()

    y = 2 / (1 + 19 * np.exp(-times)) + np.random.default_rng(0).normal(0, 0.05, len(times))
    with pm.Model():
        pm.Normal("y", growth(pm.Gamma("r", 4, 4), pm.Gamma("k", 4, 2)), 0.05, observed=y)
        settings: dict[str, Any] = dict(tune=draws, chains=CHAINS, random_seed=1, quiet=True)
        one, expected = seconds_of(lambda: pm.sample(draws, cores=1, **settings))
        every, trace = seconds_of(lambda: pm.sample(draws, **settings))
    same = np.array_equal(trace["r"], expected["r"])
    print(f"one core {one:.1f} s, all {every:.1f} s: {one / every:.2f} times; equal draws: {same}")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("what", choices=["jax", "solver"])
    parser.add_argument("--rows", type=int, default=100_000)
    parser.add_argument("--draws", type=int, default=500, help="and as many of warm-up")
    given = parser.parse_args()
    compare_jax(given.rows, given.draws) if given.what == "jax" else compare_cores(given.draws)
