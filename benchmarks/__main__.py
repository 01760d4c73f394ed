"""Time ppl and its peers on the same models, cores, chains, draws and target acceptance.

Results are appended run by run, seed by seed. Start the same command again to resume it.
The peers come with `pip install -e '.[bench]'`; set CMDSTAN to CmdStan's folder. Linux only.
"""

import argparse
import os
from pathlib import Path

from benchmarks.cases import FIRST_RUN, METROPOLIS, Case, find_cases
from benchmarks.harness import Harness, read_records
from benchmarks.report import write_report
from benchmarks.samplers import TOOLS, Settings

PEERS = [tool for tool in TOOLS if tool != "ppl"]


def make_parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
    add = parser.add_argument
    add("folder", nargs="?", type=Path, help="holds models.py and check.py")
    add("--models", nargs="+", metavar="NAME", help="default: models.py and the simulated ones")
    add("--skip", nargs="+", metavar="NAME", default=[], help="models to leave out")
    add("--recursive", action="store_true", help="add the models of the folder's recursive.py")
    add("--peers", nargs="*", choices=PEERS, default=PEERS, help="default: all")
    add("--seeds", nargs="+", type=int, default=[1, 2, 3], help="default: 1 2 3")
    add("--cores", type=int, default=min(4, len(os.sched_getaffinity(0))))
    add("--chains", type=int, default=4, help="default: 4")
    add("--cut", type=int, default=300, metavar="SECONDS", help="limit on one run (300)")
    add(
        "--reuse-compile",
        action="store_true",
        help="where compiling is most of a peer's time, sample its other seeds in the same "
        "process and charge each the compile time that was measured once",
    )
    add("--again", action="store_true", help="time ppl's runs again, keeping the peers'")
    add("--output", type=Path, default=Path("build/benchmark"), help="default: build/benchmark")
    return parser


def choose_models(options: argparse.Namespace, cases: dict[str, Case]) -> list[str]:
    default = [
        name
        for name, case in cases.items()
        if name != FIRST_RUN and (options.recursive or case.source != "recursive")
        if case.source != "market"  # the peers take many minutes, so it runs only by name
    ]
    return [name for name in options.models or [*default, METROPOLIS] if name not in options.skip]


def run_missing(harness: Harness, models: list[str], options: argparse.Namespace) -> None:
    tools = ["ppl", *options.peers]
    for tool in tools:
        if not harness.shared_cache(tool).exists():
            harness.install(tool, options.seeds[0])

    def wanted(model: str, tool: str, seed: int) -> bool:
        if tool == "ppl":
            return options.again or (model, tool, seed) not in harness.done()
        if model == METROPOLIS or (model, tool, seed) in harness.done():
            return False
        if tool == "cmdstan" and not harness.cases[model].stan_program.exists():
            return False
        earlier = [r for r in read_records(harness.results) if r["status"] == "cut"]
        return not any((r["model"], r["tool"]) == (model, tool) for r in earlier)

    for seed in options.seeds:
        for model in models:
            for tool in tools:
                if not wanted(model, tool, seed):
                    continue
                runs = [(tool, seed)]
                if options.reuse_compile and tool != "ppl":
                    alike = [other for other in tools if TOOLS[other] is TOOLS[tool]]
                    later = [(t, s) for s in options.seeds for t in alike if wanted(model, t, s)]
                    runs += [run for run in later if run != runs[0]]
                harness.run(model, runs)


def main() -> None:
    parser = make_parser()
    options = parser.parse_args()
    folder = options.folder and options.folder.resolve()
    if folder and not all((folder / name).exists() for name in ("models.py", "check.py")):
        parser.error(f"{folder} must hold models.py and check.py")
    cases = find_cases(folder)
    for name in [*(options.models or []), *options.skip]:
        if name not in cases and name != METROPOLIS:
            parser.error(f"unknown model {name!r}; choose from {', '.join([*cases, METROPOLIS])}")
    if "cmdstan" in options.peers and "CMDSTAN" not in os.environ:
        parser.error("set CMDSTAN to CmdStan's folder, or leave cmdstan out of --peers")
    available = sorted(os.sched_getaffinity(0))
    if not 1 <= options.cores <= len(available):
        parser.error(f"--cores must be between 1 and {len(available)}")
    os.sched_setaffinity(0, available[: options.cores])  # JAX has no setting for its cores

    output = options.output.resolve()
    output.mkdir(parents=True, exist_ok=True)
    results = output / "results.jsonl"
    if any(
        (r["cores"], r["chains"]) != (options.cores, options.chains) for r in read_records(results)
    ):
        parser.error(f"{results} was measured with other cores or chains; choose another --output")
    settings = Settings(chains=options.chains, cores=options.cores)
    harness = Harness(folder, cases, settings, results, output / "caches", options.cut)
    try:
        run_missing(harness, choose_models(options, cases), options)
    except KeyboardInterrupt:
        print("\nInterrupted. The same command resumes.")
    print(write_report(results))


if __name__ == "__main__":
    main()
