"""`y ~ x + (1 + x | g)` on ppl and on PyMC with nutpie: `python -m benchmarks.formulas`.

It measures the seconds from building the model to 400 effective draws of every parameter. It needs
PyMC 6, nutpie, formulaic and arviz-stats, and takes two cores. Linux only.
"""

import argparse
import importlib.metadata
import os
import time
from functools import partial
from typing import Any

import numpy as np
from threadpoolctl import threadpool_limits

from benchmarks.cases import Case
from benchmarks.cut_runs import CHAINS, CUT_RULE, prepare_default
from benchmarks.hard import Score, load_code, measure, new_process, time_ppl
from benchmarks.harness import least_bulk_ess
from benchmarks.report import number, table
from benchmarks.simulated import Data

FORMULA, WANTED_ESS = "y ~ x + (1 + x | g)", 400
PEER_TUNE = 400  # nutpie's default, which PyMC keeps
FORMS = {
    "non-centred": "non-centred, as Bambi and brms write it",
    "centred": "centred on the common coefficients, by hand",
}
METHOD = (
    "Each tool first builds a small model, untimed, which loads its code and fills its caches. "
    "ppl's seconds are `GLM.from_formula` and a whole default call of `sample`, in the median run "
    "of {seeds}. The peer has the same priors and one run of {chains} chains with its defaults, "
    f"cut at {{cut:g}} s. It is charged for its model, its compilation and its warm-up, and for "
    f"only as many draws as an ESS of {WANTED_ESS} needs. "
)


def simulate(rows: int, groups: int) -> Data:
    rng = np.random.default_rng(1)
    g, x = rng.permutation(rows) % groups, rng.normal(size=rows)
    true = rng.multivariate_normal([1, -0.5], [[0.25, 0.06], [0.06, 0.09]], groups)
    return {"g": g, "x": x, "y": rng.normal(true[g, 0] + true[g, 1] * x, 0.8)}


def by_hand(form: str, pm: Any, data: Data) -> None:
    """The formula's model with ppl's default priors. For two effects, LKJ(1) is uniform."""
    g, x, y = data["g"], data["x"], data["y"]
    groups, z = int(g.max()) + 1, np.c_[np.ones(len(x)), x]
    widths = 2.5 * y.std() * np.sqrt(np.diag(np.linalg.inv(z.T @ z / len(z))))
    a, b = pm.Flat("Intercept"), pm.Normal("x", 0, 1000 * y.std() / x.std())
    sds, corr = pm.HalfStudentT("sds", nu=3, sigma=widths), pm.Uniform("corr", -1, 1)
    shared, own = sds[1] * corr, sds[1] * pm.math.sqrt(1 - corr**2)
    if form == "centred":
        level = pm.Normal("level", a, sds[0], shape=groups)
        slope = pm.Normal("slope", b + shared * (level - a) / sds[0], own, shape=groups)
    else:
        first, second = (pm.Normal(name, shape=groups) for name in ("first", "second"))
        level, slope = a + sds[0] * first, b + shared * first + own * second
    pm.Deterministic("effects", pm.math.stack([level - a, slope - b]))
    mean = level[g] + slope[g] * x
    pm.Normal("y", mean, pm.HalfCauchy("sd", 10 * y.std()), observed=y)


def score_ppl(options: argparse.Namespace) -> Score:
    building = []

    def declare(data: Data, pm: Any) -> list[str]:
        started = time.perf_counter()
        glm = pm.GLM.from_formula(FORMULA, data)
        building.append(time.perf_counter() - started)
        return [x.name for x in glm.free_variables()]

    load_code(partial(declare, simulate(400, 20)))
    data, scores = simulate(options.rows, options.groups), []
    for seed in range(1, options.seeds + 1):
        run, _ = time_ppl(partial(declare, data), 600, random_seed=seed)
        seconds = building[-1] + run.seconds * max(1, WANTED_ESS / run.ess)
        scores.append(run._replace(seconds=seconds))
    return sorted(scores, key=lambda score: score.seconds)[len(scores) // 2]


def score_peer(form: str, options: argparse.Namespace) -> Score:
    def compiled(data: Data) -> Any:
        names = ["Intercept", "x", "sd", "sds", "corr", "effects"]
        case = Case(form, "simulated", partial(by_hand, form), lambda: data, names)
        return prepare_default(case, 1, options.cut)

    compiled(simulate(400, 20))
    data, started = simulate(options.rows, options.groups), time.perf_counter()
    runs = compiled(data)
    building = time.perf_counter() - started
    with threadpool_limits(1):  # each core has a chain
        (run,) = runs()
    ess, mark = float(run.wanted), "**"
    if run.draws:
        ess = least_bulk_ess(run.draws) * run.wanted / run.draws["x"].size
        mark = "*" * run.is_cut
    draws = run.wanted / CHAINS
    sampling = run.seconds * (PEER_TUNE + draws * WANTED_ESS / ess) / (PEER_TUNE + draws)
    note = f"{number(building)} s to compile; a whole run samples for {number(run.seconds)} s"
    return Score(ess, building + sampling, note, mark)


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.formulas", description=__doc__)
    add = parser.add_argument
    add("--rows", type=int, default=50_000, help="default: 50000")
    add("--groups", type=int, default=500, help="default: 500")
    add("--forms", nargs="*", choices=FORMS, default=list(FORMS), help="of the peer; default: all")
    add("--seeds", type=int, default=3, help="of ppl (3)")
    add("--cut", type=float, default=30, metavar="SECONDS", help="limit on a peer's sampling (30)")
    options = parser.parse_args()
    os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[:CHAINS])

    calls = {"ppl": [score_ppl]} | {f"PyMC, {FORMS[x]}": [score_peer, x] for x in options.forms}
    scores = {}
    for label, call in calls.items():
        with new_process() as pool:
            scores[label] = measure(pool, label, *call, options)
    rows, ours = [], scores["ppl"]
    for label, score in scores.items():
        if score:
            ratio = f"{number(score.seconds / ours.seconds)}×" if ours and score != ours else ""
            seconds = number(score.seconds) + score.mark
            rows.append([label, seconds, ratio, f"{score.ess:,.0f}", score.note])
    title = f"`{FORMULA}` on {options.rows:,} rows in {options.groups:,} groups"
    header = ["tool", f"seconds to an ESS of {WANTED_ESS}", "ratio", "least ESS of a run", "notes"]
    method = METHOD.format(seeds=options.seeds, chains=CHAINS, cut=options.cut) + CUT_RULE
    peers = ["pymc", "nutpie"] if options.forms else []
    versions = "".join(f" {x} is {importlib.metadata.version(x)}." for x in peers)
    print("", table(title, header, rows), method + versions, sep="\n\n")


if __name__ == "__main__":
    main()
