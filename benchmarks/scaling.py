"""How a gradient's time and memory grow with the data: `python -m benchmarks.scaling`.

Each size runs in a fresh process, and a gradient on one core. Linux only.
"""

import argparse
import multiprocessing
import time
import timeit
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from typing import Any

import numpy as np
from threadpoolctl import threadpool_limits

import ppl as pm
from benchmarks.report import number, table
from benchmarks.simulated import Data, counts_data, logistic_data, sim_counts, sim_logistic
from benchmarks.worker import peak_megabytes

# An allowance for one exp, one log1p and one division, each accurate to the last digits.
LOGISTIC_FLOPS = 70


def gaussian_data(rows: int, groups: int) -> Data:
    rng = np.random.default_rng(5)
    group, x = rng.integers(groups, size=rows), rng.normal(size=rows)
    y = rng.normal(1.0, 0.5, size=groups)[group] + 0.3 * x + rng.normal(size=rows)
    return {"J": groups, "group": group, "x": x, "y": y}


def gaussian(pm: Any, data: Data) -> None:
    mu = pm.Normal("mu", mu=0, sigma=2)
    tau = pm.HalfNormal("tau", sigma=1)
    a = pm.Normal("a", mu=mu, sigma=tau, shape=data["J"])
    b = pm.Normal("b", mu=0, sigma=1)
    sigma = pm.HalfNormal("sigma", sigma=2)
    pm.Normal("y", mu=a[data["group"]] + b * data["x"], sigma=sigma, observed=data["y"])


MODELS = {
    "Gaussian": (gaussian, gaussian_data),
    "Poisson": (sim_counts, counts_data),
    "logistic": (sim_logistic, logistic_data),
}


def least_seconds(call: Callable[[], Any]) -> float:
    repeats = max(1, int(0.02 / timeit.timeit(call, number=1)))
    return min(timeit.repeat(call, number=repeats, repeat=9)) / repeats


def time_gradient(name: str, rows: int, width: int) -> dict[str, float]:
    declare, simulate = MODELS[name]
    data = simulate(rows, width)
    started = time.perf_counter()
    with pm.Model() as model:
        declare(pm, data)
    density = model.density()
    result = {"compile": time.perf_counter() - started, "parameters": density.size}
    state = np.random.default_rng(0).normal(scale=0.3, size=density.size)
    result["gradient"] = least_seconds(lambda: density.value_and_gradient(state))
    result["memory"] = peak_megabytes()
    if name == "logistic":
        result |= core_limits(data["X"])
    return result


def core_limits(X: np.ndarray) -> dict[str, float]:
    """Seconds to read the predictors and outcomes once, and to do the arithmetic at BLAS's peak."""
    rows, columns = X.shape
    stream, square = np.ones(rows * (columns + 1)), np.ones((600, 600))
    with threadpool_limits(1):
        peak_flops = 2 * 600**3 / least_seconds(lambda: square @ square)
        read = least_seconds(lambda: stream @ stream)
    return {"read": read, "arithmetic": rows * (4 * columns + LOGISTIC_FLOPS) / peak_flops}


def time_sampling(name: str, rows: int, groups: int) -> list[str]:
    from benchmarks.harness import least_bulk_ess

    declare, simulate = MODELS[name]
    data = simulate(rows, groups)
    started = time.perf_counter()
    with pm.Model():
        declare(pm, data)
        trace = pm.sample(random_seed=1, progressbar=False)
    seconds, memory = time.perf_counter() - started, peak_megabytes()
    draws = {v: np.stack(trace.get_values(v, combine=False)) for v in ("mu", "tau", "b")}
    estimates = [f"{draws[v].mean():.3f} ± {draws[v].std():.3f}" for v in ("tau", "b")]
    return [name, *map(number, (seconds, memory, least_bulk_ess(draws))), *estimates]


def in_fresh_process(function: Callable[..., Any], *arguments: Any) -> Any:
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return pool.submit(function, *arguments).result()


def scaling_table(title: str, name: str, sizes: list[tuple[int, int]]) -> str:
    header = ["rows", "parameters", "definition and compile, s", "gradient, µs", "ns a row"]
    header += ["peak memory, MB"]
    if name == "logistic":
        header += ["reading the data once, µs", "arithmetic at peak, µs", "times the limit"]
    lines = []
    for rows, width in sizes:
        run = in_fresh_process(time_gradient, name, rows, width)
        figures = [rows, run["parameters"], run["compile"], 1e6 * run["gradient"]]
        figures += [1e9 * run["gradient"] / rows, run["memory"]]
        if name == "logistic":
            limits = run["read"], run["arithmetic"]
            figures += [1e6 * limits[0], 1e6 * limits[1], run["gradient"] / max(limits)]
        lines.append([number(figure) for figure in figures])
    return table(title, header, lines)


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.scaling", description=__doc__)
    parser.add_argument("--no-sampling", action="store_true", help="time gradients only")
    options = parser.parse_args()
    hierarchical = [(100_000 * times, 5000 * times) for times in (1, 3, 10)]
    for name in ("Gaussian", "Poisson"):
        print(scaling_table(f"Hierarchical {name} regression", name, hierarchical), flush=True)
    tall = [(rows, 10) for rows in (10_000, 100_000, 1_000_000)]
    print(scaling_table("Logistic regression, 10 predictors", "logistic", tall), flush=True)
    if not options.no_sampling:
        header = ["model", "seconds", "peak memory, MB", "least ESS of mu, tau, b"]
        header += ["tau (true 0.5)", "b (true 0.3)"]
        lines = [in_fresh_process(time_sampling, n, 100_000, 5000) for n in ("Gaussian", "Poisson")]
        print(table("Default sampling, 5,000 groups and 100,000 rows", header, lines))


if __name__ == "__main__":
    main()
