"""CmdStan through its command line, so that a run can be cut and its draws still be read."""

import contextlib
import functools
import hashlib
import io
import os
import subprocess
import tempfile
import time
from collections.abc import Iterable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

import ppl
from benchmarks.judge import least_ess
from benchmarks.models import Case, Data, Draws
from benchmarks.records import SCRATCH
from benchmarks.runs import CORES, Limits, Run, Sampler, completed
from benchmarks.samplers import DENSE

PROGRAMS = Path(__file__).with_name("stan")
SOLVERS = "rk45", "ckrk", "bdf"  # as the programs number them, from 1


def _home() -> str:
    if "CMDSTAN" not in os.environ:
        raise RuntimeError("Set CMDSTAN to CmdStan's folder, or leave cmdstan out of --tools.")
    return os.environ["CMDSTAN"]


def version() -> str:
    text = subprocess.check_output([Path(_home(), "bin", "stanc"), "--version"], text=True)
    return text.split()[1].lstrip("v")


def build(name: str, folder: Path = SCRATCH) -> Path:
    """The executable, made if the folder lacks it. The time that it took is kept beside it."""
    source = (PROGRAMS / f"{name}.stan").read_text()
    program = folder / f"{name}_{hashlib.sha256((source + version()).encode()).hexdigest()[:8]}"
    if not program.exists():
        program.with_suffix(".stan").write_text(source)
        started = time.perf_counter()
        command = ["make", "PRECOMPILED_HEADERS=true", program]
        subprocess.run(command, cwd=_home(), check=True, stdout=subprocess.DEVNULL)
        program.with_suffix(".seconds").write_text(str(time.perf_counter() - started))
    return program


def build_all(names: Iterable[str]) -> None:
    """A failure is shown by the job that needs the program."""
    with contextlib.suppress(Exception):
        if not list(Path(_home(), "stan", "src", "stan", "model").glob("*.gch")):
            with tempfile.TemporaryDirectory() as folder:
                build("coin", Path(folder))  # precompiles the header that all programs share
        build("coin")  # alone, since every run is charged the time of this simplest program
        with ThreadPoolExecutor(CORES) as pool:
            for name in set(names):
                pool.submit(build, name)


def chains(
    program: Path, arguments: str, seed: int, cut: float, **files: Data
) -> tuple[float, list[np.ndarray], Draws]:
    """The seconds, each chain's gradients in each iteration that it wrote, and those draws.

    The seconds of a run that ends are by Stan's own clock, which leaves out the reading of data.
    """
    import stanio

    with tempfile.TemporaryDirectory() as folder:
        sizes = {k: enumerate(np.shape(x), 1) for k, x in files["data"].items()}
        files["data"] = files["data"] | {f"{k}_size{i}": n for k in sizes for i, n in sizes[k]}
        for name, content in files.items():
            stanio.write_stan_json(f"{folder}/{name}.json", content)
        command = f"random seed={seed} data file=data.json {arguments} output refresh=0".split()
        quiet: Any = {"cwd": folder, "stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
        deadline = time.perf_counter() + cut
        running = [
            subprocess.Popen([program, f"id={i + 1}", *command, f"file={i}.csv"], **quiet)
            for i in range(CORES)
        ]
        for process in running:
            try:
                process.wait(max(deadline - time.perf_counter(), 0))
            except subprocess.TimeoutExpired:
                process.kill()
        if any(process.wait() > 0 for process in running):
            raise RuntimeError(f"{program.name} failed with the arguments {arguments}")
        texts = [Path(folder, f"{i}.csv").read_text() for i in range(CORES)]

    tables = [pd.read_csv(io.StringIO(x[: x.rindex("\n")]), comment="#") for x in texts]
    values = np.stack([x.to_numpy(float)[: min(map(len, tables))] for x in tables])
    variables = stanio.parse_header(",".join(tables[0].columns)) if values.size else {}
    draws = {name: x.extract_reshape(values) for name, x in variables.items()}
    clock = " seconds (Total)" if "save_warmup=1" in arguments else " seconds (Sampling)"
    seconds = [float(x.split(clock)[0].split()[-1]) if clock in x else cut for x in texts]
    return max(float(np.mean(seconds)), 1e-3), [x["n_leapfrog__"].to_numpy() for x in tables], draws


def _compiling() -> float:
    return float(build("coin").with_suffix(".seconds").read_text())


def with_cmdstan(case: Case, limits: Limits) -> Sampler:
    program, data, tune = build(case.name), case.load(), limits.tune or 1000

    def run(setting: str, seed: int) -> Run:
        arguments = (
            f"sample num_warmup={tune} num_samples={limits.draws} save_warmup=1 algorithm=hmc "
            f"engine=nuts max_depth={limits.depth} metric={DENSE if DENSE in setting else 'diag'}_e"
        )
        seconds, steps, draws = chains(program, arguments, seed, limits.cut, data=data)
        draws = {name: draws[name][:, tune:] for name in case.variables if name in draws}
        return replace(completed(seconds, steps, draws, tune, limits.draws), compiling=_compiling())

    return run


def with_head_start(case: Case, wanted: int, ours: Path) -> Sampler:
    """For differential equations, where CmdStan's warm-up would take many minutes.

    It starts at a draw of ppl with their covariance as its metric, and tunes only its step size.
    """
    program, data, known = build(case.name), case.load(), dict(np.load(ours))
    with ppl.Model() as model:
        case.declare(ppl, data)
    free = model.free_variables()  # in the order of the Stan program; any transform is a logarithm
    flat = [known[x.name] if x.transform is None else np.log(known[x.name]) for x in free]
    files = {
        "start": {x.name: known[x.name][0, -1].reshape(x.shape) for x in free},
        "metric": {"inv_metric": np.cov(np.concatenate(np.concatenate(flat, axis=2)).T)},
    }

    def sample(solver: int, tune: int, draws: int, seed: int, cut: float) -> Any:
        # With no window for the metric, Stan adapts the step size alone.
        adapt = f"init_buffer=0 window=0 term_buffer={tune}" if tune else "engaged=0"
        arguments = (
            f"init=start.json sample num_warmup={tune} num_samples={draws} adapt {adapt} "
            "algorithm=hmc metric=dense_e metric_file=metric.json stepsize=0.3"
        )
        return chains(program, arguments, seed, cut, data=data | {"solver": solver}, **files)

    @functools.cache
    def pace(solver: int) -> float:
        with contextlib.suppress(RuntimeError, ValueError):  # an explicit solver on a stiff system
            seconds, steps, _ = sample(solver, 0, wanted // 50, 1, cut=3)
            return sum(map(sum, steps)) / seconds
        return 0.0

    def run(setting: str, seed: int) -> Run:
        solver = max(range(1, len(SOLVERS) + 1), key=pace)
        seconds, steps, draws = sample(solver, max(wanted // 10, 30), wanted, seed, cut=600)
        draws = {x.name: draws[x.name] for x in free}
        ess = max(least_ess(draws), CORES * wanted)  # short chains would make it too low
        note = f"{SOLVERS[solver - 1]}; given its start and metric; warm-up not timed"
        return Run(seconds, draws, ess, CORES, sum(map(sum, steps)), _compiling(), note=note)

    return run
