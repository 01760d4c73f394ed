"""An HSGP on 10,000 points, from building the model to 400 effective draws.

Run `python -m benchmarks.hsgp`. It needs PyMC 6, nutpie and arviz-stats, and takes two cores.
Linux only.
"""

import argparse
import importlib.metadata
import logging
import os
import time
from typing import Any

import numpy as np
from threadpoolctl import threadpool_limits

from benchmarks.cut_runs import CHAINS, _time_nutpie
from benchmarks.hard import Score, measure, new_process
from benchmarks.harness import least_bulk_ess
from benchmarks.report import number, table

WANTED = 400
PARAMETERS = ["ls", "eta", "sigma", "intercept", "f_hsgp_coeffs"]
METHOD = (
    "Each tool runs {chains} chains on {chains} cores, and records the function at every point. "
    "Its seconds run from building the model to the result, with compilation but without imports. "
    "ppl draws until the least ESS over all parameters is {wanted}; its figure is the median of "
    "three seeds, each in a new process. nutpie makes its default warm-up and {wanted} draws in "
    "all, which count as independent, in its favour. If it is cut (*) at {cut:g} s, the rest goes "
    "at the pace of the last third of its faster chain, or at its mean pace if that is faster. "
    "PyMC is {pymc} and nutpie {nutpie}."
)


def declare(pm: Any, rows: int, m: int) -> None:
    rng = np.random.default_rng(0)
    x = rng.uniform(0, 10, rows)
    y = 1 + np.sin(x) + 0.5 * np.sin(2.7 * x) + 0.2 * np.sin(6 * x) + rng.normal(0, 0.5, rows)
    ls, eta = pm.InverseGamma("ls", 5, 5), pm.HalfNormal("eta", 2)
    gp = pm.gp.HSGP(m=[m], c=2.0, cov_func=eta**2 * pm.gp.cov.Matern52(1, ls))
    mean = pm.Normal("intercept", 0, 2) + gp.prior("f", X=x[:, None])
    pm.Normal("y", mean, pm.HalfNormal("sigma", 1), observed=y)


def score_ppl(rows: int, m: int, seed: int, settings: dict[str, Any]) -> Score:
    import ppl as pm

    logging.getLogger("ppl").setLevel(logging.ERROR)
    with pm.Model():  # imports modules and loads kernels; its own machine code is of no use
        declare(pm, 50, 15)
        pm.sample(100, chains=1, progressbar=False, random_seed=0)
    started = time.perf_counter()
    with pm.Model():
        declare(pm, rows, m)
        trace = pm.sample(progressbar=False, random_seed=seed, **settings)
    seconds = time.perf_counter() - started
    ess = least_bulk_ess({name: trace.array(name) for name in PARAMETERS})
    return Score(ess, seconds, "warns" * (not trace.report.ok))


def score_nutpie(rows: int, m: int, cut: float) -> Score:
    import nutpie
    import pymc

    started = time.perf_counter()
    with pymc.Model() as model:
        declare(pymc, rows, m)
    compiled = nutpie.compile_pymc_model(model)
    preparing = time.perf_counter() - started
    with threadpool_limits(1):  # each core has a chain
        settings = {"draws": WANTED // CHAINS, "chains": CHAINS, "cores": CHAINS, "seed": 1}
        run = _time_nutpie(compiled, PARAMETERS, cut, **settings)
    note = f"{number(preparing)} s of it compiling"
    if not run.is_cut:
        note += f"; its true ESS is {least_bulk_ess(run.draws):.0f}"
    return Score(WANTED, preparing + run.seconds, note, "*" * run.is_cut)


def in_new_process(label: str, *call: Any) -> Score:
    with new_process() as pool:
        score = measure(pool, label, *call)
    if score is None:
        raise SystemExit(f"{label} failed.")
    return score


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.hsgp", description=__doc__)
    parser.add_argument("--rows", type=int, default=10_000)
    parser.add_argument("--m", type=int, default=100, help="basis functions (100)")
    parser.add_argument("--cut", type=float, default=100, help="seconds of nutpie's sampling (100)")
    options = parser.parse_args()
    os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[:CHAINS])

    size = options.rows, options.m
    short = {"draws": WANTED, "chains": CHAINS, "target_ess": WANTED}
    runs = [in_new_process(f"ppl, seed {i}", score_ppl, *size, i, short) for i in (1, 2, 3)]
    ours = {
        f"ppl, to an ESS of {WANTED}": sorted(runs, key=lambda score: score.seconds)[1],
        "ppl, a default call": in_new_process("ppl, defaults", score_ppl, *size, 1, {}),
    }
    theirs = in_new_process("nutpie", score_nutpie, *size, options.cut)
    rows = [[k, str(x), f"{number(theirs.seconds / x.seconds)}×"] for k, x in ours.items()]
    title = f"HSGP on {options.rows:,} points with {options.m} basis functions"
    header = ["run", "least ESS and seconds", "sooner"]
    versions = {name: importlib.metadata.version(name) for name in ("pymc", "nutpie")}
    print("", table(title, header, [*rows, ["PyMC with nutpie", str(theirs), ""]]), sep="\n")
    print(METHOD.format(chains=CHAINS, wanted=WANTED, cut=options.cut, **versions))


if __name__ == "__main__":
    main()
