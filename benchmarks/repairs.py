"""Learnt centring against the forms written by hand: `python -m benchmarks.repairs [NAME...]`.

Efficiency is the least bulk ESS over the model's variables, for each 1,000 gradients and for each
CPU second of a whole call of `sample`, warm-up included. Figures are medians over the seeds. The
hand-written forms run with every repair off.
"""

from __future__ import annotations

import argparse
import functools
import logging
import time
from collections.abc import Callable
from typing import Any

import numpy as np

import ppl as pm
from benchmarks.market import sp500_returns

Effects = Callable[[str, Any, Any, int], Any]


def centred(name: str, mu: Any, sigma: Any, size: int) -> Any:
    return pm.Normal(name, mu, sigma, shape=size)


def non_centred(name: str, mu: Any, sigma: Any, size: int) -> Any:
    return pm.Deterministic(name, mu + sigma * pm.Normal(f"{name}_raw", shape=size))


def eight_schools(effects: Effects) -> list[str]:
    theta = effects("theta", pm.Normal("mu", 0, 5), pm.HalfCauchy("tau", 5), 8)
    errors = [15, 10, 16, 11, 9, 11, 10, 18]
    pm.Normal("y", theta, errors, observed=[28, 8, -3, 7, -1, 1, 18, 12])
    return ["mu", "tau", "theta"]


def funnel(effects: Effects) -> list[str]:
    effects("x", 0.0, pm.math.exp(pm.Normal("v", 0, 3) / 2), 9)
    return ["v", "x"]


def groups(counts: list[int], effects: Effects) -> list[str]:
    rng, group = np.random.default_rng(0), np.repeat(np.arange(len(counts)), counts)
    y = rng.normal(1, 1, len(counts))[group] + rng.normal(0, 2, group.size)
    a = effects("a", pm.Normal("mu", 0, 5), pm.HalfNormal("spread", 2), len(counts))
    pm.Normal("y", a[group], pm.HalfNormal("noise", 3), observed=y)
    return ["mu", "spread", "a", "noise"]


def horseshoe(effects: Effects) -> list[str]:
    rng = np.random.default_rng(0)
    x = rng.normal(size=(100, 30))
    y = x[:, :3] @ [3, -2, 1] + rng.normal(size=100)
    b = effects("b", 0.0, pm.HalfCauchy("tau", 1) * pm.HalfCauchy("local", 1, shape=30), 30)
    pm.Normal("y", pm.math.dot(x, b), pm.HalfNormal("noise", 2), observed=y)
    return ["tau", "local", "b", "noise"]


def volatility(effects: Effects) -> list[str]:
    returns, step = sp500_returns()["returns"][:500], pm.Exponential("step", 10)
    if effects is centred:
        walk = pm.GaussianRandomWalk("walk", sigma=step, shape=len(returns))
    else:
        steps = effects("steps", 0.0, step, len(returns) - 1)
        path = pm.math.concatenate([[0.0], pm.math.cumsum(steps)])
        walk = pm.Deterministic("walk", pm.Flat("first") + path)
    pm.StudentT("y", nu=pm.Exponential("nu", 0.1), sigma=pm.math.exp(walk), observed=returns)
    return ["step", "walk", "nu"]


CASES: dict[str, Callable[[Effects], list[str]]] = {
    "eight_schools": eight_schools,
    "funnel": funnel,
    "unequal_groups": functools.partial(groups, [300] * 5 + [1] * 25),
    "large_groups": functools.partial(groups, [200] * 30),
    "horseshoe": horseshoe,
    "volatility": volatility,
}
FORMS = {
    "centred": (centred, {"reparameterize": False, "target_accept": 0.8}),
    "non-centred": (non_centred, {"reparameterize": False, "target_accept": 0.8}),
    "learnt": (centred, {}),
}


def measure(case: str, form: str, seed: int) -> list[float]:
    """ESS for each 1,000 gradients and for each second, and the divergences."""
    effects, settings = FORMS[form]
    with pm.Model():
        names = CASES[case](effects)
        clock = time.process_time()
        trace = pm.sample(random_seed=seed, cores=1, progressbar=False, **settings)
        seconds = time.process_time() - clock
    ess = min(np.min(pm.ess(trace.array(name))) for name in names)
    return [1000 * ess / trace.report.n_gradients, ess / seconds, trace["diverging"].sum()]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", metavar="NAME", help=", ".join(CASES))
    parser.add_argument("--seeds", type=int, default=5)
    arguments = parser.parse_args()
    if unknown := [name for name in arguments.names if name not in CASES]:
        parser.error(f"unknown model {unknown[0]!r}; choose from {', '.join(CASES)}")
    logging.getLogger("ppl").setLevel(logging.ERROR)
    measure("eight_schools", "learnt", 0)  # loads the kernels

    print("| model | form | ESS per 1,000 gradients | ESS per second | divergences |")
    print("|---|---|---|---|---|")
    for case in arguments.names or CASES:
        # The forms take turns, so that a drift in the machine's speed falls on all alike.
        runs = [[measure(case, form, seed) for form in FORMS] for seed in range(arguments.seeds)]
        for form, medians in zip(FORMS, np.median(runs, axis=0), strict=True):
            per_gradient, per_second, divergences = medians
            figures = f"{per_gradient:.3g} | {per_second:,.0f} | {divergences:.0f}"
            print(f"| {case} | {form} | {figures} |", flush=True)


if __name__ == "__main__":
    main()
