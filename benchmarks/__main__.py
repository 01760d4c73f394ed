"""Time ppl and its peers on two cores, or write the tables of docs/performance.md with `report`.

Each job writes its rows to the data file as it ends, in place of any earlier ones. The peers come
with `pip install ".[bench]"`; set CMDSTAN to CmdStan's folder.
"""

import argparse
import os
import sys
from collections.abc import Sequence
from pathlib import Path

from benchmarks import bridge, costs, first_run, posteriors, records, refits, report
from benchmarks.runner import Runner
from benchmarks.runs import CORES

BENCHMARKS = {
    "hard": posteriors.hard_jobs,
    "reference": posteriors.reference_jobs,
    "first_run": first_run.first_run_jobs,
    "large": posteriors.large_jobs,
    "fields": posteriors.field_jobs,
    "ode": posteriors.ode_jobs,
    "bridge": bridge.bridge_jobs,
    "refits": refits.refit_jobs,
    "repairs": posteriors.repair_jobs,
    "scaling": costs.scaling_jobs,
    "stores": costs.store_jobs,
    "backends": costs.backend_jobs,
    "diagnostics": costs.diagnostic_jobs,
}


def make_parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
    add, names = parser.add_argument, [*BENCHMARKS, "report"]
    add("names", nargs="+", choices=names, metavar="NAME", help=", ".join(names))
    add("--posteriordb", type=Path, metavar="PATH", help="a checkout, for the models that need it")
    add("--models", nargs="+", metavar="MODEL", help="only these")
    add("--tools", nargs="+", metavar="TOOL", help="only these, such as ppl alone")
    add("--resume", action="store_true", help="skip the jobs that have their rows")
    add("--cut", type=float, metavar="SECONDS", help="of a peer's sampling; by default 8 to 40")
    add("--limit", type=float, default=180, metavar="SECONDS", help="after which a job fails (180)")
    add("--data", type=Path, default=records.DATA, help="default: docs/performance.csv")
    return parser


def write_report(data: Path) -> None:
    """The page and the chart are written beside the data file."""
    rows, chart = records.read(data), data.with_suffix(".png")
    page = report.filled(records.DATA.with_suffix(".md").read_text("utf-8"), rows, chart.name)
    data.with_suffix(".md").write_text(page, "utf-8")
    report.draw_chart(rows, chart)


def main(arguments: Sequence[str] | None = None) -> int:
    parser = make_parser()
    options = parser.parse_args(arguments)
    if options.posteriordb and not (options.posteriordb / "posterior_database").is_dir():
        parser.error(f"{options.posteriordb} has no folder posterior_database")
    jobs = {name: list(BENCHMARKS[name](options)) for name in options.names if name != "report"}
    for field, chosen in ("model", options.models), ("tool", options.tools):
        known = dict.fromkeys(getattr(job, field) for some in jobs.values() for job in some)
        if unknown := [name for name in chosen or () if name not in known]:
            parser.error(f"unknown {field} {unknown[0]!r}; choose from {', '.join(known)}")
    if jobs and hasattr(os, "sched_setaffinity"):  # JAX has no setting for its cores
        os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[:CORES])

    failures = 0
    for name, some in jobs.items():
        runner = Runner(name, options.data, options.limit)
        some = [x for x in some if x.model in (options.models or [x.model])]
        some = [x for x in some if x.tool in (options.tools or [x.tool])]
        failures += not runner.run([x for x in some if not (options.resume and runner.is_done(x))])
    if "report" in options.names:
        write_report(options.data)
    return 1 if failures else 0


if __name__ == "__main__":
    sys.exit(main())
