"""Summing discrete variables out against the compound step: `python -m benchmarks.marginal`.

Efficiency is the least bulk ESS over the parameters, for each CPU second of a whole call of
`sample` on a new model, so it includes the analysis, the compiler and warm-up.
"""

from __future__ import annotations

import argparse
import logging
import time
from collections.abc import Callable
from typing import Any

import numpy as np

import ppl as pm


def switch_point(days: int, early: float, late: float) -> list[str]:
    day = np.arange(days)
    counts = np.random.default_rng(0).poisson(np.where(day < 0.4 * days, early, late))
    switch: Any = pm.DiscreteUniform("switch", 0, days - 1)
    rates = [pm.Exponential(name, 1 / counts.mean()) for name in ("early", "late")]
    pm.Poisson("counts", pm.math.switch(switch > day, *rates), observed=counts)
    return ["switch", "early", "late"]


def mixture(gap: float) -> list[str]:
    rng = np.random.default_rng(0)
    y = rng.normal(gap * (rng.random(1000) < 0.35))
    w = pm.Dirichlet("w", np.full(2, 2.0))
    mu: Any = pm.Normal(
        "mu", [0, gap], 2, shape=2, transform=pm.transforms.ordered, initval=[0, gap]
    )
    label = pm.Categorical("label", w, shape=len(y))
    pm.Normal("y", mu[label], pm.HalfNormal("sigma", 2), observed=y)
    return ["w", "mu", "sigma"]


CASES: dict[str, Callable[[], list[str]]] = {
    "switch point, 111 days, rate 3 to 1": lambda: switch_point(111, 3, 1),
    "switch point, 74 days, rate 18 to 21": lambda: switch_point(74, 18, 21),
    "switch point, 2,000 days, rate 3 to 2.7": lambda: switch_point(2000, 3, 2.7),
    "1,000 labels, means 1.5 sd apart": lambda: mixture(1.5),
    "1,000 labels, means 2.5 sd apart": lambda: mixture(2.5),
    "1,000 labels, means 5 sd apart": lambda: mixture(5),
}


def measure(
    declare: Callable[[], list[str]], marginalize: bool, draws: int, seed: int
) -> tuple[float, float]:
    """The least ESS and the CPU seconds."""
    with pm.Model():
        names = declare()
        clock = time.process_time()
        trace = pm.sample(
            draws,
            marginalize=marginalize,
            random_seed=seed,
            cores=1,
            progressbar=False,
            compute_convergence_checks=False,
        )
        seconds = time.process_time() - clock
    return min(float(np.min(pm.ess(trace.array(name)))) for name in names), seconds


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--draws", type=int, default=5000)
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument("--only", default="", help="a part of the names of the cases to run")
    arguments = parser.parse_args()
    logging.getLogger("ppl").setLevel(logging.ERROR)
    for marginalize in (True, False):  # loads the kernels
        measure(lambda: switch_point(20, 3, 1), marginalize, 10, 0)

    print("| model | summed out: ESS | seconds | compound: ESS | seconds | ratio of ESS/s |")
    print("|---|---|---|---|---|---|")
    for name, declare in CASES.items():
        if arguments.only in name:
            runs = np.array(
                [
                    [*measure(declare, True, *run), *measure(declare, False, *run)]
                    for run in ((arguments.draws, seed) for seed in range(arguments.seeds))
                ]
            )
            ratio = np.median(runs[:, 0] / runs[:, 1] / (runs[:, 2] / runs[:, 3]))
            row = "| {} | {:.0f} | {:.2f} | {:.0f} | {:.2f} | {:.1f} |"
            print(row.format(name, *np.median(runs, axis=0), ratio), flush=True)


if __name__ == "__main__":
    main()
