"""Start the workers, each on a cache that has never seen its model, and record what they did."""

import contextlib
import json
import os
import shutil
import signal
import subprocess
import sys
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from benchmarks.cases import FIRST_RUN, Case
from benchmarks.samplers import TOOLS, Settings

Record = dict[str, Any]
ROOT = Path(__file__).resolve().parent.parent


def read_records(path: Path) -> list[Record]:
    """The last record of each run in a JSON-lines file."""
    records = map(json.loads, path.read_text().splitlines()) if path.exists() else ()
    return list({(r["model"], r["tool"], r["seed"]): r for r in records}.values())


def least_bulk_ess(draws: dict[str, np.ndarray]) -> float:
    from arviz_stats.base import array_stats

    columns = np.concatenate([v.reshape(*v.shape[:2], -1) for v in draws.values()], axis=2)
    return float(np.min(array_stats.ess(columns, chain_axis=0, draw_axis=1, method="bulk")))


@dataclass
class Harness:
    folder: Path | None
    cases: dict[str, Case]
    settings: Settings
    results: Path
    caches: Path
    cut: int

    def done(self) -> set[tuple[str, str, int]]:
        """The runs that need no repeat."""
        return {
            (r["model"], r["tool"], r["seed"])
            for r in read_records(self.results)
            if r["status"] != "error"
        }

    def shared_cache(self, tool: str) -> Path:
        return self.caches / TOOLS[tool].__name__.lower()

    def install(self, tool: str, seed: int) -> None:
        """Time a tool's first run on an empty cache, and keep that cache for later runs."""
        shutil.rmtree(self.shared_cache(tool), ignore_errors=True)
        self.run(FIRST_RUN, [(tool, seed)])
        if (FIRST_RUN, tool, seed) not in self.done():
            raise SystemExit(f"{tool} does not run; see its error above, or leave it out")
        (self.caches / "live").rename(self.shared_cache(tool))

    def run(self, model: str, runs: list[tuple[str, int]]) -> None:
        """Make the first of `runs`, and as many more as the worker finds worth its while."""
        records = self.spawn(model, runs)
        if runs[0][0] == "ppl" and model != FIRST_RUN:
            if self.keep_new_kernels():
                records = self.spawn(model, runs)
            if model in self.cases:
                records[0] = self.spawn(model, runs, first_draw=True)[0] | records[0]
        with self.results.open("a") as file:
            for record in records:
                print(json.dumps(record), file=file)
                print(describe(record), flush=True)

    def keep_new_kernels(self) -> bool:
        """Whether ppl just built a kernel, which it does once for an installation and all models.

        It keeps no model's code on disk, so its cache is new to every model whatever it holds.
        """
        live, shared = self.caches / "live" / "ppl", self.shared_cache("ppl") / "ppl"
        built = [path for path in live.glob("*.bin") if not (shared / path.name).exists()]
        for path in built:
            shutil.copy(path, shared)
        return bool(built)

    def spawn(
        self, model: str, runs: list[tuple[str, int]], first_draw: bool = False
    ) -> list[Record]:
        with tempfile.TemporaryDirectory() as name:
            scratch, environment = Path(name), self.fresh_caches(runs[0][0])
            job = {
                "folder": self.folder and str(self.folder),
                "model": model,
                "runs": runs,
                "settings": vars(self.settings),
                "cut": self.cut,
                "first_draw": first_draw,
                "spawned": time.time(),
            }
            (scratch / "job.json").write_text(json.dumps(job))
            status = run_worker(scratch, environment)
            records = []
            for number, (tool, seed) in enumerate(runs):
                record = {"model": model, "tool": tool, "seed": seed, **vars(self.settings)}
                if model in self.cases:
                    record["source"] = self.cases[model].source
                if (scratch / f"{number}.json").exists():
                    records.append(record | self.judge(model, scratch / str(number)))
                    continue
                if status == -signal.SIGALRM:
                    records.append(record | {"status": "cut", "cut_seconds": self.cut})
                elif status != 0:
                    log = (scratch / "log").read_text(errors="replace")
                    records.append(record | {"status": "error", "error": log[-1500:]})
                break
            return records

    def judge(self, model: str, stem: Path) -> Record:
        record = {"status": "ok", **json.loads(stem.with_suffix(".json").read_text())}
        if stem.with_suffix(".npz").exists():
            with np.load(stem.with_suffix(".npz")) as file:
                draws = dict(file)
            record["ess"] = least_bulk_ess(draws)
            if check := self.cases[model].check:
                record["passed"] = bool(check(draws)["passed"])
        return record

    def fresh_caches(self, tool: str) -> dict[str, str]:
        """Restore the tool's caches to their state after its first run; return the environment."""
        live = self.caches / "live"
        shutil.rmtree(live, ignore_errors=True)
        if self.shared_cache(tool).exists():
            shutil.copytree(self.shared_cache(tool), live)
        live.mkdir(parents=True, exist_ok=True)
        flags = [os.environ.get("PYTENSOR_FLAGS"), f"base_compiledir={live / 'pytensor'}"]
        return os.environ | {
            "PYTHONDONTWRITEBYTECODE": "",  # or each run would compile its imports again
            "XDG_CACHE_HOME": str(live),
            "PPL_CACHE_DIR": str(live / "ppl"),
            "NUMBA_CACHE_DIR": str(live / "numba"),
            "PYTENSOR_FLAGS": ",".join(filter(None, flags)),
        }


def run_worker(scratch: Path, environment: dict[str, str]) -> int:
    command = [sys.executable, "-m", "benchmarks.worker", str(scratch / "job.json")]
    with (scratch / "log").open("w") as log:
        worker = subprocess.Popen(
            command, cwd=ROOT, env=environment, stdout=log, stderr=log, start_new_session=True
        )
        try:
            return worker.wait()
        finally:
            # A worker that was cut leaves its chains' processes behind.
            with contextlib.suppress(ProcessLookupError):
                os.killpg(worker.pid, signal.SIGKILL)


def describe(record: Record) -> str:
    line = f"{record['model']:26} {record['tool']:15} seed {record['seed']}  "
    if record["status"] != "ok":
        return line + record["status"] + "\n" * ("error" in record) + record.get("error", "")
    if "ess" not in record:
        return line + f"{record['program_seconds']:.3f} s"
    return line + (
        f"compile {record['compile_seconds']:7.3f} s  sample {record['sampling_seconds']:7.3f} s  "
        f"ESS {record['ess']:5.0f}  {record['gradients']:8} gradients"
        + ("" if record.get("passed", True) else "  FAILS check.py")
    )
