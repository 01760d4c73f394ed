"""Ten-fold validation and a walk forward, beside the same loops over nutpie.

Run `python -m benchmarks.validation`, with the `bench` extra. Both sides make 4 chains of 1,000
draws for each refit, on all cores, and score the held-out rows. nutpie compiles once, which is not
timed, and gets each fit's rows through `with_data`. ppl's compiling is timed; its kernels are
loaded beforehand. `--peer-windows 10` times nutpie on so many evenly spaced windows, and scales up.
"""

from __future__ import annotations

import argparse
import time
from collections.abc import Callable
from typing import Any

import numpy as np
from scipy import stats
from scipy.special import logsumexp

import ppl as pm
from benchmarks.market import sp500_returns

FOLDS, SIZES = 10, [(1000, 50), (12_000, 400)]  # rows and groups; the second is like radon_all
DAYS, WINDOWS = 1250, 250
QUIET: dict[str, Any] = {"random_seed": 1, "progressbar": False}


def hierarchical(library: Any, groups: int, group: Any, x: Any, y: Any) -> None:
    mu, tau = library.Normal("mu", 0, 5), library.HalfNormal("tau", 2)
    effects = mu + tau * library.Normal("z", 0, 1, shape=groups)
    mean = effects[group] + library.Normal("slope", 0, 5) * x
    library.Normal("y", mean, library.HalfNormal("sigma", 2), observed=y)


def garch(library: Any, returns: Any, first_vol: float) -> None:
    omega, persistence = library.HalfNormal("omega", 0.5), library.Uniform("persistence", 0, 1)
    alpha = persistence * library.Uniform("share", 0, 1)
    parameters = omega, alpha, persistence - alpha, first_vol
    library.GARCH11("returns", *parameters, observed=returns)


def timed(work: Callable[[], Any]) -> tuple[Any, np.ndarray]:
    """The result, and the seconds of clock and of CPU."""
    began = np.array([time.perf_counter(), time.process_time()])
    return work(), np.array([time.perf_counter(), time.process_time()]) - began


def with_nutpie(compiled: Any, seed: int, **data: np.ndarray) -> dict[str, np.ndarray]:
    import nutpie

    settings = {"draws": 1000, "tune": 1000, "chains": 4, "save_warmup": False}
    trace = nutpie.sample(compiled.with_data(**data), seed=seed + 1, progress_bar=False, **settings)
    return {name: np.concatenate(x.values) for name, x in trace.posterior.data_vars.items()}


def log_mean(logs: np.ndarray) -> np.ndarray:
    return logsumexp(logs, axis=0) - np.log(len(logs))


def show(title: str, ours: np.ndarray, theirs: np.ndarray, gaps: np.ndarray) -> None:
    ratio = theirs / ours
    print(
        f"{title}: ppl {ours[0]:.2f} s, nutpie {theirs[0]:.1f} s. ppl is {ratio[0]:.1f} times as "
        f"fast ({ratio[1]:.1f} by CPU time). The scores of {len(gaps):,} rows differ by at most "
        f"{np.abs(gaps).max():.3f}, and in sum by {gaps.sum():.3f}.",
        flush=True,
    )


def ten_fold(rows: int, groups: int) -> None:
    import nutpie
    import pymc

    rng = np.random.default_rng(1)
    group, x = rng.integers(groups, size=rows), rng.normal(size=rows)
    y = rng.normal(1, 0.5, groups)[group] + 0.7 * x + rng.normal(size=rows)
    data = {"group": group.astype(np.int32), "x": x, "data": y}
    with pm.Model():
        hierarchical(pm, groups, group, x, y)
        trace = pm.sample(**QUIET)
    result, ours = timed(lambda: pm.kfold(trace, FOLDS, **QUIET))
    with pymc.Model() as model:
        hierarchical(pymc, groups, *(pymc.Data(name, values) for name, values in data.items()))
    compiled, scores = nutpie.compile_pymc_model(model), np.empty(rows)
    with_nutpie(compiled, 0)

    def loop() -> None:
        for fold in range(FOLDS):
            out = result.fold.values == fold
            draws = with_nutpie(compiled, fold, **{name: v[~out] for name, v in data.items()})
            mu, tau, slope, sigma = (draws[v][:, None] for v in ("mu", "tau", "slope", "sigma"))
            mean = mu + tau * draws["z"][:, group[out]] + slope * x[out]
            scores[out] = log_mean(stats.norm.logpdf(y[out], mean, sigma))

    theirs = timed(loop)[1]
    show(
        f"{FOLDS} folds of {rows:,} rows in {groups} groups",
        ours,
        theirs,
        result.loo_i.values - scores,
    )


def walk_forward(peer_windows: int) -> None:
    import nutpie
    import pymc

    returns, start = sp500_returns()["returns"][-DAYS:], DAYS - WINDOWS
    first_vol = float(returns[:start].std())
    with pm.Model():
        garch(pm, returns, first_vol)
        trace = pm.sample(**QUIET)
    result, ours = timed(lambda: pm.lfo(trace, start, **QUIET))
    with pymc.Model() as model:
        garch(pymc, pymc.Data("data", returns), first_vol)
    compiled = nutpie.compile_pymc_model(model)
    windows = ((np.arange(peer_windows) + 0.5) * WINDOWS / peer_windows).astype(int)

    def score(day: int) -> float:
        draws = with_nutpie(compiled, day, data=returns[:day])
        alpha = draws["persistence"] * draws["share"]
        beta = draws["persistence"] - alpha
        news = np.polyval(returns[:day] ** 2, beta)
        variances = draws["omega"] * (1 - beta**day) / (1 - beta) + alpha * news
        variances += beta**day * first_vol**2
        return float(log_mean(stats.norm.logpdf(returns[day], 0, variances**0.5)))

    scores, theirs = timed(lambda: [score(start + int(window)) for window in windows])
    title = f"{WINDOWS} windows of GARCH (nutpie timed on {peer_windows})"
    show(title, ours, theirs * WINDOWS / peer_windows, result.loo_i.values[windows] - scores)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--parts", nargs="+", choices=["kfold", "lfo"], default=["kfold", "lfo"])
    parser.add_argument("--peer-windows", type=int, default=WINDOWS)
    arguments = parser.parse_args()
    with pm.Model():
        pm.Normal("y", pm.Normal("mu"), observed=[0.0, 1.0])
        pm.kfold(pm.sample(**QUIET), 2, **QUIET)
    for size in SIZES if "kfold" in arguments.parts else ():
        ten_fold(*size)
    if "lfo" in arguments.parts:
        walk_forward(arguments.peer_windows)


if __name__ == "__main__":
    main()
