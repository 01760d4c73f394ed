"""Hard posteriors with default settings: `python -m benchmarks.hard FOLDER`.

The models of the folder's `hard.py` run on ppl, on PyMC's default `sample`, and, rewritten by hand,
on nutpie. Then ppl alone runs models of 1,000 and 10,000 groups, times and areas. It needs PyMC 6,
nutpie and arviz-stats, and takes two cores. Linux only.
"""

import argparse
import contextlib
import functools
import importlib
import importlib.metadata
import logging
import multiprocessing
import os
import signal
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor, wait
from pathlib import Path
from statistics import geometric_mean
from typing import Any, NamedTuple

import numpy as np
from threadpoolctl import threadpool_limits

from benchmarks.cases import Case, find_cases
from benchmarks.cut_runs import CHAINS, CUT_RULE, PeerRun, Runs, prepare_by_hand, prepare_default
from benchmarks.harness import least_bulk_ess
from benchmarks.report import number, table
from benchmarks.structured import STRUCTURED

PEERS = {"pymc": prepare_default, "nutpie": prepare_by_hand}
PARTS = ["ppl", *PEERS, "scaling"]
MOST_ELEMENTS = 1000  # of a variable, whose ESS is computed
METHOD = (
    "Each cell has the least bulk ESS and the seconds of sampling, warm-up included. ppl's seconds "
    "are a whole default call of `sample` on a new model, with its planning, searches and checks, "
    "after a call of a few draws has loaded the machine code; it is the median run of {seeds}, and "
    "a run that fails check.py scores nothing. A peer has one run of {chains} chains with its own "
    "defaults, cut at {cut:g} s, and its compilation is not counted. The form by hand is judged "
    "only on the variables that it keeps, with the better of nutpie's metrics. "
)


class Score(NamedTuple):
    ess: float
    seconds: float
    note: str = ""
    mark: str = ""

    @property
    def rate(self) -> float:
        return self.ess / self.seconds

    def __str__(self) -> str:
        note = f" ({self.note})" if self.note else ""
        return f"{self.ess:,.0f} in {number(self.seconds)} s{self.mark}{note}"


def hard_cases(folder: Path) -> dict[str, Case]:
    return {k: case for k, case in find_cases(folder, ["hard"]).items() if case.source == "hard"}


def time_ppl(
    declare: Callable[[Any], list[str]], cut: int, **settings: Any
) -> tuple[Score, dict[str, np.ndarray]]:
    """One call of `sample`, and its draws. A call that is cut has none, and no ESS."""
    import ppl as pm

    logging.getLogger("ppl").setLevel(logging.ERROR)
    signal.signal(signal.SIGALRM, signal.default_int_handler)
    with pm.Model():
        names, started = declare(pm), time.perf_counter()
        signal.alarm(cut)
        try:
            trace = pm.sample(progressbar=False, **settings)
        except KeyboardInterrupt:
            trace = None
        finally:
            signal.alarm(0)
    if (seconds := time.perf_counter() - started) >= cut:
        return Score(0, seconds, "cut"), {}
    if trace is None:
        raise KeyboardInterrupt
    draws = {name: trace.array(name) for name in names}
    flat = {name: x.reshape(*x.shape[:2], -1) for name, x in draws.items()}
    spaced = {name: x[..., :: -(-x.shape[2] // MOST_ELEMENTS)] for name, x in flat.items()}
    notes = [f"thinned by {trace.report.thin}"] * (trace.report.thin > 1)
    notes += ["warns"] * (not trace.report.ok)
    return Score(least_bulk_ess(spaced), seconds, ", ".join(notes)), draws


def load_code(declare: Callable[[Any], list[str]]) -> None:
    """The first call on a machine builds kernels, and the first in a process imports modules."""
    time_ppl(declare, 600, draws=10, tune=10, chains=1, random_seed=0)


def score_ppl(folder: Path, name: str, options: argparse.Namespace) -> Score:
    case, scores = hard_cases(folder)[name], list[Score]()

    def declare(pm: Any) -> list[str]:
        case.declare(pm, case.load())
        return case.variables

    load_code(declare)
    for seed in range(1, options.seeds + 1):
        if sum(score.seconds for score in scores) < options.cut / 2:
            score, draws = time_ppl(declare, options.ppl_cut, random_seed=seed)
            fails = draws and case.check and not case.check(draws)["passed"]
            scores.append(Score(0, score.seconds, "FAILS check.py") if fails else score)
    return sorted(scores, key=lambda score: score.rate)[(len(scores) - 1) // 2]


def score_peer(name: str, run: PeerRun) -> Score:
    if not run.draws:
        return Score(run.wanted, run.seconds, run.sampler, "**")
    check, made = importlib.import_module("check"), next(iter(run.draws.values())).shape
    known = check.load_reference(name)["parameters"]
    kept = {k: v for k, v in known.items() if check.split_label(k)[0] in run.draws}
    results = check.compare(name, run.draws, {"parameters": kept})["parameters"].values()
    is_wrong = any("effective" not in text for result in results for text in result["problems"])
    ess = least_bulk_ess(run.draws) * run.wanted / (made[0] * made[1])
    return Score(ess, run.seconds, run.sampler + "; inaccurate" * is_wrong, "*" * run.is_cut)


@functools.cache
def compiled(peer: str, folder: Path, name: str, cut: float) -> Runs:
    return PEERS[peer](hard_cases(folder)[name], 1, cut)


def compile_all(peer: str, folder: Path, names: list[str], cut: float) -> None:
    for name in names:
        with contextlib.suppress(Exception):  # it is shown when the model's turn comes
            compiled(peer, folder, name, cut)


def score_tool(part: str, folder: Path, name: str, options: argparse.Namespace) -> Score:
    if part == "ppl":
        return score_ppl(folder, name, options)
    with threadpool_limits(1):  # each core has a chain
        runs = compiled(part, folder, name, options.cut)()
    return max((score_peer(name, run) for run in runs), key=lambda found: found.rate)


def score_size(name: str, size: int, chains: int, cut: int) -> Score:
    declare = STRUCTURED[name][0]
    load_code(lambda pm: declare(pm, min(size, 200)))
    return time_ppl(lambda pm: declare(pm, size), cut, chains=chains, random_seed=1)[0]


def new_process() -> ProcessPoolExecutor:
    return ProcessPoolExecutor(1, multiprocessing.get_context("spawn"))


def measure(pool: ProcessPoolExecutor, label: str, *call: Any) -> Score | None:
    """A score, shown as it comes. An error is shown too, and loses only this figure."""
    started = time.perf_counter()
    try:
        shown = score = pool.submit(*call).result()
    except Exception as error:
        shown, score = repr(error), None
    print(f"{label:40} {shown}  [{time.perf_counter() - started:.0f} s in all]", flush=True)
    return score


def compare(
    folder: Path, names: list[str], tools: list[str], options: argparse.Namespace
) -> dict[str, dict[str, Score | None]]:
    """The peers compile side by side. Then the tools take turns, so that a drift hits all alike."""
    with contextlib.ExitStack() as stack:
        pools = {tool: stack.enter_context(new_process()) for tool in tools}
        peers, started = [tool for tool in tools if tool in PEERS], time.perf_counter()
        wait([pools[x].submit(compile_all, x, folder, names, options.cut) for x in peers])
        if peers:
            print(f"The peers compiled for {time.perf_counter() - started:.0f} s.", flush=True)
        return {
            name: {
                tool: measure(pool, f"{name}, {tool}", score_tool, tool, folder, name, options)
                for tool, pool in pools.items()
            }
            for name in names
        }


def comparison(scores: dict[str, dict[str, Score | None]]) -> str:
    rows, ratios = [], {"pymc": list[float](), "nutpie": list[float]()}
    for name, found in scores.items():
        ours = found.get("ppl")
        rows.append(row := [name, str(ours or "")])
        for peer, column in ratios.items():
            if theirs := found.get(peer):
                column += [ours.rate / theirs.rate] if ours else []
            row += [str(theirs or ""), f"{number(column[-1])}×" if ours and theirs else ""]

    def mean(values: list[float]) -> float:
        return geometric_mean(values) if all(values) else 0.0

    for label, summary in ("geometric mean", mean), ("least", min):
        cells = [f"{number(summary(x))}× (of {len(x)})" if x else "" for x in ratios.values()]
        rows.append([f"**{label}**", "", "", cells[0], "", cells[1]])
    header = ["model", "ppl", "PyMC's default", "ratio of ESS/s", "nutpie, by hand", "ratio"]
    return table("Hard posteriors", header, rows)


def scaling(options: argparse.Namespace) -> str:
    def run(name: str, size: int, chains: int) -> Score | None:
        with new_process() as pool:
            label = f"{name}, {size:,}, {chains} chains"
            return measure(pool, label, score_size, name, size, chains, options.ppl_cut)

    rows = []
    for name, (_, unit) in STRUCTURED.items():
        small, large = (run(name, size, CHAINS) for size in options.sizes)
        ratio = ""
        if small and large and small.ess:
            ratio = f"{'' if large.ess else 'over '}{number(large.seconds / small.seconds)}×"
        rows.append([f"{name} ({unit})", str(small or ""), str(large or ""), ratio])
    header = ["model", *(f"{size:,}" for size in options.sizes), "ratio of seconds"]
    default = run("walking_regression", options.sizes[0], 4)
    return table(f"Scaling: least bulk ESS and seconds of {CHAINS} chains", header, rows) + (
        f"\nIntercept and slope as walks over {options.sizes[0]:,} prices, with the default four "
        f"chains: an ESS of {default}."
    )


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.hard", description=__doc__)
    add = parser.add_argument
    add("folder", nargs="?", type=Path, help="holds hard.py and check.py")
    add("--models", nargs="+", metavar="NAME", help="default: all of hard.py")
    add("--parts", nargs="+", choices=PARTS, default=PARTS, help="default: all")
    add("--seeds", type=int, default=3, help="of ppl, unless its runs are long (3)")
    add("--cut", type=float, default=20, metavar="SECONDS", help="limit on a peer's sampling (20)")
    add("--ppl-cut", type=int, default=60, metavar="SECONDS", help="limit on a run of ppl (60)")
    add("--sizes", nargs=2, type=int, default=[1000, 10_000], help="default: 1000 10000")
    options, began = parser.parse_args(), time.perf_counter()
    tools = [part for part in ("ppl", *PEERS) if part in options.parts]
    os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[:CHAINS])

    sections = []
    if tools:
        folder = options.folder and options.folder.resolve()
        if not folder or not all((folder / name).exists() for name in ("hard.py", "check.py")):
            parser.error("give a folder that holds hard.py and check.py, or --parts scaling")
        cases = hard_cases(folder)
        if unknown := [name for name in options.models or [] if name not in cases]:
            parser.error(f"unknown model {unknown[0]!r}; choose from {', '.join(cases)}")
        scores = compare(folder, options.models or list(cases), tools, options)
        method = METHOD.format(seeds=options.seeds, chains=CHAINS, cut=options.cut) + CUT_RULE
        peers = [part for part in tools if part != "ppl"]
        versions = "".join(f" {x} is {importlib.metadata.version(x)}." for x in peers)
        sections += [comparison(scores), method + versions]
    if "scaling" in options.parts:
        sections.append(scaling(options))
    print("", *sections, f"It took {(time.perf_counter() - began) / 60:.1f} minutes.", sep="\n\n")


if __name__ == "__main__":
    main()
