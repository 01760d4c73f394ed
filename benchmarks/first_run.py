"""A whole program with one default fit, just after installing and then once more."""

import os
import shutil
import subprocess
import sys
import time
from argparse import Namespace
from collections.abc import Iterator
from functools import partial
from pathlib import Path

import numpy as np

from benchmarks import cmdstan
from benchmarks.judge import least_ess
from benchmarks.records import ROOT, SCRATCH
from benchmarks.runner import Job
from benchmarks.runs import Run, Sampler

PROGRAM = """
import numpy as np
import {library} as pm

data = np.load({data!r})
with pm.Model():
    beta = pm.Normal("beta", 0, 3, shape=3)
    pm.Laplace("y", data["X"] @ beta, pm.Exponential("scale", 1), observed=data["y"])
    trace = pm.sample(random_seed={seed}{more})
np.save({result!r}, {draws})
"""
FIRST, SECOND = "first_run", "second_run"


def _in_python(tool: str, folder: Path, seed: int) -> np.ndarray:
    library, more, draws = "pymc", f", nuts_sampler={tool!r}", "trace.posterior['beta'].values"
    if tool == "ppl":
        library, more, draws = "ppl", "", "trace.array('beta')"
    paths = {"data": str(folder / "data.npz"), "result": str(folder / "beta.npy")}
    program = PROGRAM.format(library=library, more=more, draws=draws, seed=seed, **paths)
    caches = {x: str(folder / x) for x in ("PPL_CACHE_DIR", "NUMBA_CACHE_DIR", "XDG_CACHE_HOME")}
    caches["PYTENSOR_FLAGS"] = f"base_compiledir={folder / 'pytensor'}"
    done = subprocess.run(
        [sys.executable, "-c", program], cwd=ROOT, env=os.environ | caches, capture_output=True
    )
    if done.returncode:
        raise RuntimeError(done.stderr.decode()[-2000:])
    if list((folder / "PPL_CACHE_DIR").glob("*.bc")):
        raise RuntimeError("ppl built kernels that an installation ships; install it again.")
    return np.load(paths["result"])


def _sampler(model: str, tool: str) -> Sampler:
    rng, folder = np.random.default_rng(4), SCRATCH / f"first_run_{tool}"
    X = rng.normal(size=(40, 3))
    data = {"X": X, "y": X @ rng.normal(size=3) + rng.laplace(size=40)}
    if model == SECOND and not folder.exists():
        raise RuntimeError(f"{SECOND} needs the caches that {FIRST} leaves.")

    def run(setting: str, seed: int) -> Run:
        if model == FIRST:
            shutil.rmtree(folder, ignore_errors=True)
            folder.mkdir()
            np.savez(folder / "data.npz", **data)
        started = time.perf_counter()
        if tool == "cmdstan":
            program = cmdstan.build("first_run", folder)
            beta = cmdstan.chains(program, "sample", seed, 60, data=data)[2]["beta"]
        else:
            beta = _in_python(tool, folder, seed)
        seconds, draws = time.perf_counter() - started, {"beta": beta}
        return Run(seconds, draws, least_ess(draws), len(beta))

    return run


def first_run_jobs(options: Namespace) -> Iterator[Job]:
    for tool in "ppl", "nutpie", "numpyro", "pymc", "cmdstan":
        for model in FIRST, SECOND:
            program = "coin" if tool == "cmdstan" else ""  # for the header that programs share
            yield Job(model, tool, partial(_sampler, model, tool), program=program)
