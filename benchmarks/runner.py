"""Run jobs in worker processes, judge their draws, and write their rows as they come."""

import contextlib
import functools
import importlib.metadata
import logging
import multiprocessing
import platform
import re
import time
import traceback
import warnings
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import loky
import numpy as np
from threadpoolctl import threadpool_limits

import ppl
from benchmarks import cmdstan, judge, records
from benchmarks.models import Draws
from benchmarks.records import BY_HAND, DEFAULT, SCRATCH, Row
from benchmarks.runs import CUT, QUICK, Run, Sampler
from ppl.native import cache

PACKAGES = {"nutpie": ["nutpie", "pymc"], "numpyro": ["numpyro", "jax", "pymc"]}


@dataclass(frozen=True)
class Job:
    """One tool on one model, compiled once for all of its settings."""

    model: str
    tool: str
    prepare: Callable[[], Sampler]
    settings: Sequence[str] = (DEFAULT,)
    known: Callable[[], Draws] | None = None  # the right posterior, where no peer is needed for it
    program: str = ""  # of Stan
    packages: Sequence[str] = ()  # whose versions matter, beside the tool's
    shares_process: bool = False  # as a peer's jobs always do, which spares them their imports


def draws_file(key: Sequence[str], scratch: Path = SCRATCH) -> Path:
    return scratch / (re.sub(r"\W+", "_", "-".join(key)) + ".npz")


@functools.cache
def _version(package: str) -> str:
    with contextlib.suppress(ImportError, OSError, RuntimeError):  # a missing tool fails its job
        own = {"ppl": lambda: ppl.__version__, "cmdstan": cmdstan.version}.get(package)
        return f"{package} {own() if own else importlib.metadata.version(package)}"
    return ""


@functools.cache
def _known(draws: Callable[[], Draws]) -> Draws:
    with threadpool_limits(1):
        return judge.spaced(draws())


def _processor() -> str:
    info = Path("/proc/cpuinfo")
    found = info.exists() and re.search(r"model name\s*: (.*)", info.read_text())
    return found[1] if found else platform.processor() or platform.machine()


def _work(job: Job) -> dict[str, tuple[Run, int]]:
    """In a worker: for each setting its median run with the draws of all, and their number."""
    multiprocessing.set_start_method(
        None, force=True
    )  # or PyMC would start its chains as loky does
    warnings.simplefilter("ignore")
    logging.disable(logging.WARNING)
    sampler, results = job.prepare(), {}
    for setting in job.settings:
        try:
            runs = [sampler(setting, 1)]
            if runs[0].seconds < QUICK:
                runs += [sampler(setting, seed) for seed in (2, 3)]
        except Exception:
            traceback.print_exc()
            continue
        middle = sorted(runs, key=lambda run: (run.ess or 1) / run.seconds)[len(runs) // 2]
        draws = middle.draws
        if judge.ESTIMATES not in draws:
            whole = [judge.spaced(run.draws) for run in runs if CUT not in run.note]
            whole = whole or [judge.spaced(draws)]
            draws = {name: np.concatenate([x[name] for x in whole]) for name in whole[0]}
        results[setting] = replace(middle, draws=draws), len(runs)
    return results


class Runner:
    def __init__(self, benchmark: str, data: Path, limit: float, scratch: Path = SCRATCH) -> None:
        self.benchmark, self.data, self.limit, self.scratch = benchmark, data, limit, scratch
        self.pools: dict[str, loky.ProcessPoolExecutor] = {}
        scratch.mkdir(parents=True, exist_ok=True)

    def is_done(self, job: Job) -> bool:
        done = {row.key for row in records.read(self.data) if row.verdict != judge.FAILED}
        return all((self.benchmark, job.model, job.tool, x) in done for x in job.settings)

    def run(self, jobs: Sequence[Job]) -> bool:
        """Whether every job gave all its rows."""
        if programs := [job.program for job in jobs if job.program]:
            cmdstan.build_all(programs)
        try:
            for job in jobs:
                started = time.perf_counter()
                self._record(job, self._measure(job))
                for row in self._judge(job):
                    if row.tool == job.tool and row.setting in job.settings:
                        print(_line(row), f"[{time.perf_counter() - started:.0f} s]", flush=True)
        finally:
            for tool in list(self.pools):
                self._close(tool)
        return all(map(self.is_done, jobs))

    def _close(self, tool: str) -> None:
        self.pools.pop(tool).shutdown(kill_workers=True)

    def _measure(self, job: Job, may_repeat: bool = True) -> dict[str, tuple[Run, int]]:
        kernels = set(cache.directory().glob("*"))
        if job.tool not in self.pools:
            # Without cached bytecode, every process would compile its imports again.
            self.pools[job.tool] = loky.ProcessPoolExecutor(1, env={"PYTHONDONTWRITEBYTECODE": ""})
        try:
            results = self.pools[job.tool].submit(_work, job).result(self.limit)
        except Exception:
            traceback.print_exc()
            self._close(job.tool)
            return {}
        if job.tool == "ppl":
            if not job.shares_process:
                self._close(job.tool)
            if may_repeat and kernels != set(cache.directory().glob("*")):
                return self._measure(job, False)  # it made a kernel, as it does once on a machine
        return results

    def _record(self, job: Job, results: dict[str, tuple[Run, int]]) -> None:
        packages = [*PACKAGES.get(job.tool, [job.tool]), *job.packages]
        where = {"versions": "; ".join(filter(None, map(_version, packages)))}
        where["processor"] = _processor()
        for setting in job.settings:
            key = self.benchmark, job.model, job.tool, setting
            draws_file(key, self.scratch).unlink(missing_ok=True)
            row = Row(*key, verdict=judge.FAILED, **where)
            if setting in results:
                run, count = results[setting]
                figures = {k: x for k, x in vars(run).items() if k != "draws"}
                row = Row(*key, runs=count, **figures, **where)
                if run.draws:
                    np.savez(draws_file(key, self.scratch), **run.draws)
            records.update(self.data, [row])

    def _judge(self, job: Job) -> list[Row]:
        """The rows of the job's model, with new verdicts for all whose draws are at hand."""
        rows = [x for x in records.read(self.data) if x.key[:2] == (self.benchmark, job.model)]
        files = {row: draws_file(row.key, self.scratch) for row in rows}
        draws = {row: dict(np.load(path)) for row, path in files.items() if path.exists()}
        rivals = [row for row in draws if not row.is_ours]
        best = None if job.known else max(rivals, key=_convergence, default=None)
        reference = _known(job.known) if job.known else draws.get(best)

        def verdict(row: Row) -> str:
            is_new = row.tool == job.tool and row.setting in job.settings
            best_is_new = best and best.tool == job.tool and best.setting in job.settings
            if row not in draws or (row.verdict and not is_new and not best_is_new):
                return row.verdict
            if row is best or not reference:
                return judge.REFERENCE if reference else judge.UNCHECKED
            return judge.verdict(draws[row], reference)

        rows = [replace(row, verdict=verdict(row)) for row in rows]
        records.update(self.data, rows)
        return rows


def _convergence(row: Row) -> tuple[bool, float]:
    """A form by hand comes first, since a plain one can seem converged and miss a funnel's neck."""
    return BY_HAND in row.setting, (row.ess or 0) * (row.runs or 1) * (1 - 0.9 * (CUT in row.note))


def _line(row: Row) -> str:
    figures = f"{row.compiling or 0:6.2f} s + {row.seconds or 0:7.3f} s, ESS {row.ess or 0:5.0f}"
    return f"{row.model:26} {row.tool:8} {row.setting:18} {figures}  {row.verdict} {row.note}"
