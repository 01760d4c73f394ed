"""The jobs of the benchmarks that give plain seconds: of size, stores, backends and diagnostics."""

import tempfile
import time
from argparse import Namespace
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from scipy import integrate, signal

import ppl
from benchmarks.models import Case, Data, hard
from benchmarks.models.regressions import sized
from benchmarks.records import DEFAULT, SCRATCH
from benchmarks.runner import Job
from benchmarks.runs import CORES, Run, Sampler, after_first
from benchmarks.samplers import fit

STORED = "stored"


def _alone(case: Case, **arguments: Any) -> Sampler:
    """ppl with no peer to judge it by, so only its own warnings are noted."""
    data = case.load()

    def run(setting: str, seed: int) -> Run:
        with tempfile.TemporaryDirectory(dir=SCRATCH) as folder:
            store = Path(folder, "store") if setting == STORED else None
            return replace(fit(case, data, seed, store=store, **arguments), draws={})

    return after_first(run)


def scaling_jobs(options: Namespace) -> Iterator[Job]:
    def of(declare: Any, simulate: Callable[[int], Data], names: str) -> Callable[[int], Case]:
        return lambda size: Case(declare, partial(simulate, size), names.split())

    for model, (case, size) in {
        "correlated_groups": (of(hard.radon_slopes, hard.counties, "mu sds rho effects"), 1000),
        "drifting_months": (of(hard.uk_drivers, hard.months, "level_sd season_sd level"), 1000),
        "hidden_states": (of(hard.volatility_regimes, hard.returns, "stay extra_sd"), 1000),
        "map_areas": (of(hard.disease_map, hard.areas, "spatial_sd noise_sd log_risk"), 500),
        "normal_groups": (lambda size: sized("normal", 20 * size, 1, size), 500),
        "logistic_rows": (lambda size: sized("logistic", size), 100_000),
    }.items():
        for setting, times in (DEFAULT, 1), ("ten times the size", 10):
            yield Job(f"{model}_{size}", "ppl", partial(_alone, case(size * times)), [setting])


def _normals(pm: Any, data: Data) -> None:
    """The worst case for a store, since its draws cost almost nothing to make."""
    pm.Normal("first")
    pm.Normal("others", shape=199)


def store_jobs(options: Namespace) -> Iterator[Job]:
    for model, case, draws in [
        ("logistic", sized("logistic", 3000), 10_000),
        ("normals", Case(_normals, dict, ["first"]), 100_000),
    ]:
        for setting in DEFAULT, STORED:
            yield Job(model, "ppl", partial(_alone, case, draws=draws), [setting])


def _python_solver(pm: Any, data: Data) -> None:
    times = np.linspace(0, 10, 20)

    @pm.as_op
    def growth(rate: Any, limit: Any) -> Any:
        return integrate.odeint(lambda y, t: rate * y * (1 - y / limit), 0.1, times).ravel()

    y = 2 / (1 + 19 * np.exp(-times)) + np.random.default_rng(0).normal(0, 0.05, len(times))
    pm.Normal("y", growth(pm.Gamma("r", 4, 4), pm.Gamma("k", 4, 2)), 0.05, observed=y)


def backend_jobs(options: Namespace) -> Iterator[Job]:
    logistic, solver = sized("logistic", 100_000), Case(_python_solver, dict)
    yield Job("logistic", "ppl", partial(_alone, logistic))
    yield Job(
        "logistic", "ppl", partial(_alone, logistic, backend="jax"), ["jax"], packages=["jax"]
    )
    for setting, cores in (DEFAULT, CORES), ("one core", 1):
        short = partial(_alone, solver, draws=300, tune=300, draw_on=False, cores=cores)
        yield Job("python_solver", "ppl", short, [setting])


def _summary(tool: str) -> Sampler:
    """Of 3,000 parameters, with a lag-one correlation of 0.3, about what NUTS gives."""
    noise = np.random.default_rng(1).normal(size=(4, 1000, 3000))
    values = signal.lfilter([1], [1, -0.3], noise, axis=1)
    small, large = (ppl.Trace({"x": x}) for x in (values[..., :5], values))
    summary: Any = ppl.summary
    if tool == "arviz":
        import arviz

        summary, (small, large) = arviz.summary, map(ppl.to_inference_data, (small, large))
    summary(small)  # so that imports are not timed

    def run(setting: str, seed: int) -> Run:
        started = time.perf_counter()
        summary(large)
        return Run(time.perf_counter() - started)

    return run


def diagnostic_jobs(options: Namespace) -> Iterator[Job]:
    return (Job("summary", tool, partial(_summary, tool)) for tool in ("ppl", "arviz"))
