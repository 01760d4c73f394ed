"""An HSGP on 10,000 points and a map of 2,000 areas, from building to 400 effective draws.

Run `python -m benchmarks.large_fields`. It needs PyMC 6, nutpie and arviz-stats, and takes two
cores. Linux only.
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
from benchmarks.structured import bym2_map

WANTED, PEER_TUNE, LONG_RUN = 400, 400, 3000
METHOD = (
    "Each tool runs {chains} chains on {chains} cores. Its seconds run from building the model to "
    "the result, with compilation but without imports. ppl draws until the least ESS over all "
    "parameters is {wanted}; its figure is the median of three seeds, each in a new process. "
    "nutpie makes its default warm-up and {wanted} draws in all, which count as independent, in "
    "its favour; but if that is quick, it is charged for the draws that a longer run shows it to "
    "need. If it is cut (*) at {cut:g} s, the rest goes at the pace of the last third of its "
    "faster chain, or at its mean pace if that is faster. PyMC is {pymc} and nutpie {nutpie}."
)


def hsgp(pm: Any, rows: int) -> list[str]:
    """With 100 basis functions. The function is recorded at every point."""
    rng = np.random.default_rng(0)
    x = rng.uniform(0, 10, rows)
    y = 1 + np.sin(x) + 0.5 * np.sin(2.7 * x) + 0.2 * np.sin(6 * x) + rng.normal(0, 0.5, rows)
    ls, eta = pm.InverseGamma("ls", 5, 5), pm.HalfNormal("eta", 2)
    gp = pm.gp.HSGP(m=[min(100, rows // 4)], c=2.0, cov_func=eta**2 * pm.gp.cov.Matern52(1, ls))
    mean = pm.Normal("intercept", 0, 2) + gp.prior("f", X=x[:, None])
    pm.Normal("y", mean, pm.HalfNormal("sigma", 1), observed=y)
    return ["ls", "eta", "sigma", "intercept", "f_hsgp_coeffs"]


MODELS = {"hsgp": (hsgp, 10_000), "map": (bym2_map, 2000)}


def score_ppl(name: str, seed: int, settings: dict[str, Any]) -> Score:
    import ppl as pm

    declare, size = MODELS[name]
    logging.getLogger("ppl").setLevel(logging.ERROR)
    with pm.Model():  # imports modules and loads kernels; its own machine code is of no use
        declare(pm, 100)
        pm.sample(100, chains=1, progressbar=False, random_seed=0)
    started = time.perf_counter()
    with pm.Model():
        names = declare(pm, size)
        trace = pm.sample(progressbar=False, random_seed=seed, **settings)
    seconds = time.perf_counter() - started
    ess = least_bulk_ess({name: trace.array(name) for name in names})
    return Score(ess, seconds, "warns" * (not trace.report.ok))


def score_nutpie(name: str, cut: float) -> Score:
    import nutpie
    import pymc

    started = time.perf_counter()
    with pymc.Model() as model:
        names = MODELS[name][0](pymc, MODELS[name][1])
    compiled = nutpie.compile_pymc_model(model)
    preparing = time.perf_counter() - started
    with threadpool_limits(1):  # each core has a chain
        settings = {"draws": WANTED // CHAINS, "chains": CHAINS, "cores": CHAINS, "seed": 1}
        run = _time_nutpie(compiled, names, cut, **settings)
        if run.seconds < cut / 20:  # so a run that gives a usable ESS is affordable
            long = _time_nutpie(compiled, names, cut, **settings | {"draws": LONG_RUN})
            ess, each = least_bulk_ess(long.draws), long.seconds / (PEER_TUNE + LONG_RUN)
            sampling = each * (PEER_TUNE + LONG_RUN * WANTED / ess)
            note = (
                f"{number(preparing)} s compiling; an ESS of {ess:.0f} in {LONG_RUN:,} draws each"
            )
            return Score(WANTED, preparing + sampling, note)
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


def compare(name: str, cut: float) -> str:
    short = {"draws": WANTED, "chains": CHAINS, "target_ess": WANTED}
    runs = [in_new_process(f"ppl, seed {i}", score_ppl, name, i, short) for i in (1, 2, 3)]
    ours = {
        f"ppl, to an ESS of {WANTED}": sorted(runs, key=lambda score: score.seconds)[1],
        "ppl, a default call": in_new_process("ppl, defaults", score_ppl, name, 1, {}),
    }
    theirs = in_new_process("nutpie", score_nutpie, name, cut)
    rows = [[k, str(x), f"{number(theirs.seconds / x.seconds)}×"] for k, x in ours.items()]
    header = ["run", "least ESS and seconds", "sooner"]
    title = f"{name}, of size {MODELS[name][1]:,}"
    return table(title, header, [*rows, ["PyMC with nutpie", str(theirs), ""]])


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.large_fields", description=__doc__)
    parser.add_argument("--models", nargs="+", choices=MODELS, default=list(MODELS))
    parser.add_argument("--cut", type=float, default=100, help="seconds of nutpie's sampling (100)")
    options = parser.parse_args()
    os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[:CHAINS])
    print("", *[compare(name, options.cut) for name in options.models], sep="\n\n")
    versions = {name: importlib.metadata.version(name) for name in ("pymc", "nutpie")}
    print(METHOD.format(chains=CHAINS, wanted=WANTED, cut=options.cut, **versions))


if __name__ == "__main__":
    main()
