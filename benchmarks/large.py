"""Large regressions, beside nutpie, NumPyro and CmdStan: `python -m benchmarks.large FOLDER`.

ppl's time is that of a whole default `sample`, with compilation, the fit of its Gaussian and the
search for modes. Full runs of the peers would take hours, so theirs is a product:

- `gradients`: the time of one gradient at full size, on one core. Chains are taken to share the
  cores without loss, and compilation and the sampler's own work are left out.
- `effort`: the gradients for an effective draw in a default run of two chains, on fewer rows and
  with as many rows in a group. Fewer groups favour the peer. These runs also check the posterior.

`scaling` compares a million rows with 100,000. FOLDER keeps the Stan program and each part's
results, and the same command resumes after a stop. Set CMDSTAN to CmdStan's folder. Linux only.
"""

import argparse
import functools
import json
import time
from pathlib import Path
from typing import Any

import numpy as np

import ppl as pm
from benchmarks import large_peers
from benchmarks.regressions import FAMILIES, GROUPS, declare, simulate
from benchmarks.report import number, table
from benchmarks.scaling import in_fresh_process
from benchmarks.simulated import Data
from benchmarks.worker import peak_megabytes

ROWS, FEWER_ROWS, MILLION, CORES = 100_000, 6000, 1_000_000, 2
MODELS = {f"{x}{', groups' * bool(n)}": (x, n) for n in (0, GROUPS) for x in FAMILIES}
PEERS = "nutpie", "nutpie-lowrank", "numpyro", "cmdstan"


def columns(draws: dict[str, np.ndarray]) -> np.ndarray:
    """An array of (chains, draws) for each element."""
    flat = [np.reshape(draws[name], (*draws[name].shape[:2], -1)) for name in sorted(draws)]
    return np.moveaxis(np.concatenate(flat, axis=2), 2, 0)


def sizes(draws: np.ndarray, method: str = "bulk") -> np.ndarray:
    return np.array([float(pm.ess(x, method=method)) for x in draws])


def fit(family: str, data: Data, draws: int = 1000) -> tuple[Any, dict[str, np.ndarray], float]:
    started = time.perf_counter()
    with pm.Model() as model:
        declare(pm, family, data)
        trace = pm.sample(draws, cores=CORES, random_seed=1, progressbar=False)
    seconds = time.perf_counter() - started
    return trace, {v.name: trace.array(v.name) for v in model.free_variables()}, seconds


@functools.cache
def load_kernels() -> None:
    fit("logistic", simulate("logistic", 20_000, 0), draws=500)


def time_ppl(family: str, groups: int, folder: Path) -> dict[str, float]:
    load_kernels()
    trace, draws, seconds = fit(family, simulate(family, ROWS, groups))
    ess, tail = (sizes(columns(draws), method).min() for method in ("bulk", "tail"))
    return {"seconds": seconds, "ess": ess, "tail": tail, "passes": trace.report.n_gradients}


def count_effort(family: str, groups: int, folder: Path) -> dict[str, Any]:
    data = simulate(family, FEWER_ROWS, groups * FEWER_ROWS // ROWS)
    trace, draws, _ = fit(family, data)
    ours, results = columns(draws), {"ppl": {"passes": trace.report.n_gradients}}
    for peer, run in large_peers.full_runs(family, data, trace.model, folder).items():
        theirs = columns(run[0])
        error = np.sqrt(sum(x.var(axis=(1, 2)) / sizes(x, "mean") for x in (ours, theirs)))
        results[peer] = {
            "effort": run[1] / sizes(theirs).min(),
            "gap": np.abs((ours.mean(axis=(1, 2)) - theirs.mean(axis=(1, 2))) / error).max(),
            "spread": np.abs(ours.std(axis=(1, 2)) / theirs.std(axis=(1, 2)) - 1).max(),
        }
    return results


def time_gradients(family: str, groups: int, folder: Path) -> dict[str, float]:
    return large_peers.gradient_seconds(family, simulate(family, ROWS, groups), folder)


def _at_size(rows: int, groups: int) -> dict[str, float]:
    load_kernels()
    before, data = peak_megabytes(), simulate("logistic", rows, groups)
    megabytes = sum(np.asarray(x).nbytes for x in data.values()) / 2**20
    seconds = fit("logistic", data, draws=250)[2]
    return {"seconds": seconds, "data": megabytes, "memory": peak_megabytes() - before}


def time_scaling(family: str, groups: int, folder: Path) -> list[dict[str, float]]:
    return [in_fresh_process(_at_size, rows, groups) for rows in (ROWS, MILLION)]


# `gradients` comes last, as it binds the process to one core.
PARTS = {
    "ppl": time_ppl,
    "scaling": time_scaling,
    "effort": count_effort,
    "gradients": time_gradients,
}


def lead_tables(ours: Any, gradients: Any, efforts: Any) -> str:
    speeds, factors, leads = [], [], []
    for name in MODELS:
        own, effort = ours[name], efforts[name]
        peers = [CORES / (gradients[name][x] * effort[x]["effort"]) for x in PEERS]
        leads.append((speed := own["ess"] / own["seconds"]) / max(peers))
        figures = own["seconds"], own["passes"] / own["ess"], speed, *peers, leads[-1]
        speeds.append([name, *map(number, figures)])
        cells = [f"{1e3 * gradients[name][x]:.1f} × {effort[x]['effort']:.1f}" for x in PEERS]
        gap, spread = (max(effort[x][key] for x in PEERS) for key in ("gap", "spread"))
        factors.append([name, *cells, f"{gap:.1f}", f"{spread:.0%}"])
    speeds.append(
        ["geometric mean", *[""] * (3 + len(PEERS)), number(np.exp(np.log(leads).mean()))]
    )
    header = ["model", "ppl's seconds", "passes for an effective draw", "ppl", *PEERS, "lead"]
    agreement = ["largest gap of means, in MCSE", "of standard deviations"]
    return table("Least bulk ESS per second", header, speeds) + table(
        "Milliseconds for a gradient × gradients for an effective draw",
        ["model", *PEERS, *agreement],
        factors,
    )


def scaling_table(results: Any) -> str:
    header = ["model", "100,000 rows, s", "a million, s", "ratio", "data, MB"]
    lines = []
    for name, (small, large) in results.items():
        seconds, data = (small["seconds"], large["seconds"]), large["data"]
        figures = *seconds, seconds[1] / seconds[0], data, large["memory"] / data
        lines.append([name, *map(number, figures)])
    return table("Four chains of 250 draws", [*header, "peak with the data, in times"], lines)


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.large", description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--parts", nargs="*", choices=list(PARTS), default=list(PARTS))
    options = parser.parse_args()
    options.folder.mkdir(parents=True, exist_ok=True)
    found: dict[str, dict[str, Any]] = {}
    for part, measure in PARTS.items():
        path = options.folder / f"{part}.json"
        results = found[part] = json.loads(path.read_text()) if path.exists() else {}
        for name, (family, groups) in MODELS.items():
            is_wanted = part in options.parts and (part != "scaling" or family == "logistic")
            if is_wanted and name not in results:
                results[name] = measure(family, groups, options.folder.resolve())
                path.write_text(json.dumps(results))
    if all(len(found[part]) == len(MODELS) for part in ("ppl", "gradients", "effort")):
        print(lead_tables(found["ppl"], found["gradients"], found["effort"]))
    if found["scaling"]:
        print(scaling_table(found["scaling"]))


if __name__ == "__main__":
    main()
