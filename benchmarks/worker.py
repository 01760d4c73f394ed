"""What runs in each fresh process: `python -m benchmarks.worker JOB.json`.

It leaves `N.npz` (draws) and `N.json` (times) beside the job for each run that it finishes.
"""

import json
import logging
import resource
import signal
import sys
import time
from pathlib import Path
from typing import Any

import numpy as np

from benchmarks.cases import METROPOLIS, Case, find_cases
from benchmarks.samplers import TOOLS, Ppl, Settings


def peak_megabytes() -> float:
    """This process's own peak: `ru_maxrss` would include that of the one that started it."""
    status = Path("/proc/self/status").read_text()
    return int(status.split("VmHWM:")[1].split()[0]) / 1024


def time_runs(job: dict[str, Any], case: Case, scratch: Path) -> None:
    """Time the job's first run, then others on the same compiled model while that saves time."""
    loading = time.perf_counter()
    data = case.load()
    load_seconds = time.perf_counter() - loading
    sampler = TOOLS[job["runs"][0][0]](case, Settings(**job["settings"]), scratch)
    import_seconds = time.time() - job["spawned"] - load_seconds

    signal.alarm(job["cut"])
    started = time.perf_counter()
    sampler.define(data)
    compile_seconds = time.perf_counter() - started
    for number, (tool, seed) in enumerate(job["runs"]):
        started = time.perf_counter()
        outcome = sampler.sample(tool, seed)
        sampling_seconds = time.perf_counter() - started - outcome.compile_seconds
        if number == 0:
            compile_seconds += outcome.compile_seconds
            own = peak_megabytes()
            children = resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss / 1024
        times = {
            "import_seconds": import_seconds,
            "compile_seconds": compile_seconds,
            "sampling_seconds": sampling_seconds,
            "chain_seconds": outcome.chain_seconds,
            "gradients": int(outcome.gradients),
            "peak_mb": own,
            "peak_with_compiler_mb": max(own, children),
            "reused_compile": number > 0,
        }
        np.savez(scratch / f"{number}.npz", **outcome.draws)
        (scratch / f"{number}.json").write_text(json.dumps(times))
        if sampling_seconds > compile_seconds / 2:
            break
        signal.alarm(max(1, job["cut"] - round(compile_seconds)))


class RowCounter(logging.Handler):
    """Adds up what the compiler says of the work over rows, before and after it reduced them."""

    before = after = 0

    def emit(self, record: Any) -> None:
        self.before += record.args[0]
        self.after += record.args[1]


def time_first_draw(case: Case, scratch: Path) -> dict[str, Any]:
    """Model definition to a finished trace of one draw, in ppl."""
    data = case.load()
    sampler = Ppl(case, Settings(draws=1, tune=0, chains=1), scratch)
    counter, logger = RowCounter(), logging.getLogger("ppl.compiler.rows")
    logger.setLevel(logging.DEBUG)
    logger.addHandler(counter)
    started = time.perf_counter()
    sampler.define(data)
    sampler.sample("ppl", 1)
    seconds = time.perf_counter() - started
    return {"first_draw_seconds": seconds, "reduced": counter.after < 0.75 * counter.before}


def time_metropolis(job: dict[str, Any]) -> dict[str, Any]:
    """The program of the README: 100,000 Metropolis draws in each of four chains."""
    import ppl as pm

    started = time.perf_counter()
    with pm.Model():
        theta = pm.Beta("theta", alpha=12, beta=12)
        pm.Binomial("y", n=50, p=theta, observed=10)
        start = pm.find_MAP()
        step = pm.Metropolis()
        trace = pm.sample(100000, step, start, random_seed=job["runs"][0][1], progressbar=False)
    seconds = time.perf_counter() - started
    at_once = min(job["settings"]["cores"], trace.nchains)
    return {
        "program_seconds": seconds,
        "seconds_a_chain": trace.report.t_sampling * at_once / trace.nchains,
        "mean": float(trace["theta"].mean()),
    }


def main(path: Path) -> None:
    job, scratch = json.loads(path.read_text()), path.parent
    if job["model"] == METROPOLIS:
        (scratch / "0.json").write_text(json.dumps(time_metropolis(job)))
        return
    case = find_cases(job["folder"] and Path(job["folder"]))[job["model"]]
    if job["first_draw"]:
        (scratch / "0.json").write_text(json.dumps(time_first_draw(case, scratch)))
    else:
        time_runs(job, case, scratch)


if __name__ == "__main__":
    main(Path(sys.argv[1]))
