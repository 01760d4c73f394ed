"""Cross-validation and many small fits, beside the same loops over nutpie.

nutpie compiles once, untimed, and gets the rows of each fit through `with_data`.
"""

import time
from argparse import Namespace
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import numpy as np
from scipy import special, stats

import ppl
from benchmarks.judge import ESTIMATES
from benchmarks.models import Data, regressions
from benchmarks.runner import Job
from benchmarks.runs import CORES, Run, Sampler, after_first

FOLDS, DAYS, WINDOWS, ASSETS = 10, 1250, 250, 200
Work = Callable[[int], np.ndarray]  # from a seed to estimates that both sides must agree on


def _timed(prepare: Callable[[], Work], times: int = 1) -> Sampler:
    work = prepare()

    def run(setting: str, seed: int) -> Run:
        started = time.perf_counter()
        estimates = work(seed)
        seconds, note = time.perf_counter() - started, f"one refit of {times}" * (times > 1)
        return Run(seconds * times, {ESTIMATES: estimates}, note=note)

    return after_first(run)


def _model(pm: Any, declare: Callable[..., None], data: Data) -> Any:
    with pm.Model() as model:
        declare(pm, **data)
    return model


def _refitter(declare: Callable[..., None], data: Data) -> Callable[..., dict[str, np.ndarray]]:
    import nutpie
    import pymc

    with pymc.Model() as model:
        declare(pymc, **{name: pymc.Data(name, x) for name, x in data.items()})
    compiled, settings = nutpie.compile_pymc_model(model), {"cores": CORES, "progress_bar": False}
    nutpie.sample(compiled, tune=3, draws=1, chains=1, maxdepth=1, **settings)

    def refit(seed: int, **rows: np.ndarray) -> dict[str, np.ndarray]:
        fit = compiled.with_data(**rows)
        trace = nutpie.sample(fit, chains=4, seed=seed + 1, save_warmup=False, **settings)
        return {name: np.concatenate(x.values) for name, x in trace.posterior.data_vars.items()}

    return refit


def _log_mean(logs: np.ndarray) -> np.ndarray:
    return special.logsumexp(logs, axis=0) - np.log(len(logs))


def ten_folds(rows: int, groups: int, tool: str) -> Work:
    def declare(pm: Any, group: Any, x: Any, outcome: Any) -> None:
        effects = pm.Normal("mu", 0, 5) + pm.HalfNormal("tau", 2) * pm.Normal("z", shape=groups)
        mean = effects[group] + pm.Normal("slope", 0, 5) * x
        pm.Normal("y", mean, pm.HalfNormal("sigma", 2), observed=outcome)

    table = regressions.simulate("normal", rows, 1, groups)
    group, x, y = table["group"].astype(np.int32), table["X"][:, 0], table["y"]
    data = {"group": group, "x": x, "outcome": y}
    trace = ppl.sample(model=_model(ppl, declare, data), random_seed=1, quiet=True)
    kfold = partial(ppl.kfold, trace, FOLDS, progressbar=False)
    if tool == "ppl":
        return lambda seed: kfold(random_seed=seed).loo_i.values
    folds, refit = kfold(random_seed=1).fold.values, _refitter(declare, data)

    def loop(seed: int) -> np.ndarray:
        scores = np.empty(rows)
        for fold in range(FOLDS):
            out = folds == fold
            draws = refit(seed + fold, **{name: values[~out] for name, values in data.items()})
            mu, tau, slope, sigma = (draws[k][:, None] for k in ("mu", "tau", "slope", "sigma"))
            mean = mu + tau * draws["z"][:, group[out]] + slope * x[out]
            scores[out] = _log_mean(stats.norm.logpdf(y[out], mean, sigma))
        return scores

    return loop


def walk_forward(tool: str) -> Work:
    """A GARCH model is refitted before each of the last days. nutpie does the middle one."""

    def declare(pm: Any, returns: Any) -> None:
        omega, persistence = pm.HalfNormal("omega", 0.5), pm.Uniform("persistence", 0, 1)
        alpha = persistence * pm.Uniform("share", 0, 1)
        pm.GARCH11("y", omega, alpha, persistence - alpha, 1.0, observed=returns)

    returns, variance = np.random.default_rng(1).normal(size=DAYS), 1.0
    for day in range(DAYS):
        returns[day] *= variance**0.5
        variance = 0.05 + 0.15 * returns[day] ** 2 + 0.8 * variance
    if tool == "ppl":
        model = _model(ppl, declare, {"returns": returns})
        lfo = partial(ppl.lfo, ppl.sample(model=model, random_seed=1, quiet=True), DAYS - WINDOWS)
        return lambda seed: lfo(random_seed=seed, progressbar=False).loo_i.values
    refit, day = _refitter(declare, {"returns": returns}), DAYS - WINDOWS // 2

    def middle(seed: int) -> np.ndarray:
        draws = refit(seed, returns=returns[:day])
        alpha = draws["persistence"] * draws["share"]
        beta = draws["persistence"] - alpha
        news = alpha * np.polyval(returns[:day] ** 2, beta)
        variances = draws["omega"] * (1 - beta**day) / (1 - beta) + news + beta**day
        score = _log_mean(stats.norm.logpdf(returns[day], 0, variances**0.5))
        return np.where(np.arange(DAYS - WINDOWS, DAYS) == day, score, np.nan)

    return middle


def many_fits(tool: str) -> Work:
    """The estimates are each asset's slope, in units of about its standard deviation."""

    def declare(pm: Any, market: Any, returns: Any) -> None:
        mean = pm.Normal("alpha", 0, 1) + pm.Normal("beta", 1, 1) * market
        pm.Normal("y", mean, pm.HalfNormal("sigma", 2), observed=returns)

    rng, days = np.random.default_rng(1), 250
    markets = rng.normal(size=(ASSETS, days))
    assets = [{"market": x, "returns": rng.normal(rng.normal(1, 0.3) * x)} for x in markets]
    if tool == "ppl":
        build = partial(_model, ppl, declare)
        fits = lambda seed: ppl.sample_many(build, assets, random_seed=seed, progressbar=False)  # noqa: E731
    else:
        refit = _refitter(declare, assets[0])
        fits = lambda seed: (refit(seed + i, **x) for i, x in enumerate(assets))  # noqa: E731
    return lambda seed: np.array([fit["beta"].mean() * days**0.5 for fit in fits(seed)])


def refit_jobs(options: Namespace) -> Iterator[Job]:
    for model, prepare in {
        "folds_of_1000_rows": partial(ten_folds, 1000, 50),
        "folds_of_12000_rows": partial(ten_folds, 12_000, 400),
        "many_fits": many_fits,
        "walk_forward": walk_forward,
    }.items():
        for tool in "ppl", "nutpie":
            times = WINDOWS if (prepare, tool) == (walk_forward, "nutpie") else 1
            yield Job(model, tool, partial(_timed, partial(prepare, tool), times))
