"""What `store=` costs in time and memory, and many small fits beside a loop over nutpie.

Run `python -m benchmarks.long_runs`. It needs the `store` extra, and for `many` the `bench` extra.
`--seconds 1 --repeats 1 --fits 20` is a quick trial. Stores are written under `--directory`.
"""

from __future__ import annotations

import argparse
import multiprocessing
import resource
import statistics
import sys
import tempfile
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from typing import Any

import numpy as np

import ppl as pm

PARTS = "cost", "memory", "many"
DAYS = 250


def logistic() -> pm.Model:
    """Most of its time goes on gradients, as in any run that is long because it is hard."""
    rng = np.random.default_rng(1)
    x = rng.normal(size=(3000, 20))
    y = rng.random(3000) < 1 / (1 + np.exp(-x @ rng.normal(0, 0.3, 20)))
    with pm.Model() as model:
        pm.Bernoulli("y", logit_p=pm.math.dot(x, pm.Normal("beta", shape=20)), observed=y)
    return model


def normals() -> pm.Model:
    """The worst case for a store: its draws cost almost nothing to make."""
    with pm.Model() as model:
        pm.Normal("x", shape=200)
    return model


def one_run(build: Callable[[], pm.Model], draws: int, directory: str | None) -> dict[str, float]:
    """A default `sample`, with its checks. Only the kernels are loaded beforehand."""
    pm.sample(10, tune=100, model=build(), progressbar=False, compute_convergence_checks=False)
    with tempfile.TemporaryDirectory(dir=directory) as folder:
        store = None if directory is None else Path(folder, "store")
        clock, cpu = time.perf_counter(), time.process_time()
        trace = pm.sample(draws, model=build(), random_seed=1, progressbar=False, store=store)
        seconds, cpu = time.perf_counter() - clock, time.process_time() - cpu
        size = sum(path.stat().st_size for path in Path(folder).rglob("*") if path.is_file())
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    return {
        "seconds": seconds,
        "cpu": cpu,
        "sampling": trace.report.t_sampling,
        "peak": peak / (2**20 if sys.platform == "darwin" else 2**10),
        "disk": size / 2**20,
    }


def in_new_process(*arguments: Any) -> dict[str, float]:
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return pool.submit(one_run, *arguments).result()


def cost(seconds: float, repeats: int, directory: str) -> None:
    for build in logistic, normals:
        draws = int(1.2 * seconds * 6000 / in_new_process(build, 5000, None)["seconds"])
        runs = [
            [in_new_process(build, draws, where) for where in (None, directory)]
            for _ in range(repeats)
        ]
        print(
            f"{build.__name__}: 4 chains of {draws:,} draws, {runs[0][1]['disk']:,.0f} MiB stored"
        )
        labels = {"seconds": "whole call", "sampling": "sampling alone", "cpu": "CPU time"}
        for key, label in labels.items():
            plain, stored = (statistics.median(pair[i][key] for pair in runs) for i in (0, 1))
            change = stored / plain - 1
            print(f"  {label:15}{plain:7.2f} s in memory {stored:7.2f} s stored {change:+7.1%}")


def memory(draws: int, directory: str) -> None:
    for count in draws, 10 * draws:
        stored, plain = (in_new_process(normals, count, where) for where in (directory, None))
        print(
            f"normals: 4 chains of {count:,} draws: peak memory {stored['peak']:,.0f} MiB stored "
            f"({stored['disk']:,.0f} MiB on disk), {plain['peak']:,.0f} MiB in memory"
        )


def market_model(library: Any, market: Any, returns: Any) -> None:
    alpha, beta = library.Normal("alpha", 0, 1), library.Normal("beta", 1, 1)
    sigma = library.HalfNormal("sigma", 2)
    library.Normal("y", alpha + beta * market, sigma, observed=returns)


def build_asset(dataset: tuple[np.ndarray, np.ndarray]) -> pm.Model:
    with pm.Model() as model:
        market_model(pm, *dataset)
    return model


def many(fits: int) -> None:
    """Both run 4 chains of 1,000 + 1,000 draws on all cores. Only ppl's compiling is timed."""
    import nutpie
    import pymc

    rng = np.random.default_rng(1)
    markets = rng.normal(size=(fits, DAYS))
    returns = rng.normal(1, 0.3, (fits, 1)) * markets + rng.normal(size=(fits, DAYS))
    datasets = list(zip(markets, returns, strict=True))
    pm.sample(10, tune=100, model=normals(), progressbar=False, compute_convergence_checks=False)
    with pymc.Model() as model:
        market_model(pymc, pymc.Data("market", markets[0]), pymc.Data("returns", returns[0]))
    compiled = nutpie.compile_pymc_model(model)

    def fit_with_nutpie(seed: int, market: np.ndarray, own: np.ndarray) -> float:
        fit = compiled.with_data(market=market, returns=own)
        settings = {"draws": 1000, "tune": 1000, "chains": 4, "save_warmup": False}
        trace = nutpie.sample(fit, seed=seed + 1, progress_bar=False, **settings)
        return float(trace.posterior["beta"].values.mean())

    def fit_with_ppl() -> list[float]:
        traces = pm.sample_many(build_asset, datasets, random_seed=1, progressbar=False)
        return [trace["beta"].mean() for trace in traces]

    fit_with_nutpie(0, *datasets[0])
    tools = {
        "ppl": fit_with_ppl,
        "nutpie": lambda: [fit_with_nutpie(i, *dataset) for i, dataset in enumerate(datasets)],
    }
    seconds, cpu, means = {}, {}, {}
    for name, fit_all in tools.items():
        began = time.perf_counter(), time.process_time()
        means[name] = np.array(fit_all())
        seconds[name], cpu[name] = time.perf_counter() - began[0], time.process_time() - began[1]
        print(f"{name}: {fits:,} fits in {seconds[name]:.1f} s ({cpu[name]:.1f} s of CPU)")
    print(
        f"ppl is {seconds['nutpie'] / seconds['ppl']:.1f} times as fast "
        f"({cpu['nutpie'] / cpu['ppl']:.1f} by CPU time). The means of beta, whose sd is about "
        f"{DAYS**-0.5:.3f}, differ by at most {np.abs(means['ppl'] - means['nutpie']).max():.4f}."
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--parts", nargs="+", choices=PARTS, default=PARTS)
    parser.add_argument("--seconds", type=float, default=10, help="least length of a timed run")
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument("--draws", type=int, default=10_000, help="of the shorter run for memory")
    parser.add_argument("--fits", type=int, default=1000)
    parser.add_argument("--directory", default=tempfile.gettempdir())
    arguments = parser.parse_args()
    if "cost" in arguments.parts:
        cost(arguments.seconds, arguments.repeats, arguments.directory)
    if "memory" in arguments.parts:
        memory(arguments.draws, arguments.directory)
    if "many" in arguments.parts:
        many(arguments.fits)


if __name__ == "__main__":
    main()
