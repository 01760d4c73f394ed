"""Tables and a chart from whatever has been measured: `python -m benchmarks.report RESULTS`."""

import argparse
import math
from collections import defaultdict
from collections.abc import Callable, Iterable
from pathlib import Path
from statistics import geometric_mean, median

from benchmarks.cases import FIRST_RUN, METROPOLIS
from benchmarks.harness import Record, read_records
from benchmarks.samplers import TOOLS

Measure = Callable[[Record], float]
LOW_RANK = "nutpie-lowrank"
DEFAULT_PEERS = [tool for tool in TOOLS if tool not in ("ppl", LOW_RANK)]


def ess(run: Record) -> float:
    """A run of ours that fails the check scores nothing. A peer's keeps its score."""
    failed = run["tool"] == "ppl" and not run.get("passed", True)
    return 0.0 if failed or math.isnan(run["ess"]) else run["ess"]


def to_answer(run: Record) -> float:
    return ess(run) / (run["compile_seconds"] + run["sampling_seconds"])


def whole_process(run: Record) -> float:
    return ess(run) / process_seconds(run)


def process_seconds(run: Record) -> float:
    return run["import_seconds"] + run["compile_seconds"] + run["sampling_seconds"]


def sampling(run: Record) -> float:
    return ess(run) / run["sampling_seconds"]


def steps_per_second(run: Record) -> float:
    """Leapfrog steps on one core."""
    return run["gradients"] / run["chain_seconds"] / min(run["cores"], run["chains"])


def first_draw(run: Record) -> float:
    """For a peer only its compile time is counted, which flatters it."""
    return run.get("first_draw_seconds", run["compile_seconds"])


DETAILS: dict[str, Measure] = {
    "To an answer: least bulk ESS per second, from model definition to trace": to_answer,
    "The same for the whole process, imports included": whole_process,
    "Sampling: the same without compilation, warm-up included": sampling,
    "Microseconds of one core for each gradient (leapfrog step)": lambda r: (
        1e6 / steps_per_second(r)
    ),
    "Least bulk ESS per 1,000 gradients, warm-up included": lambda r: 1e3 * ess(r) / r["gradients"],
    "Seconds from model definition to first draw": first_draw,
    "Peak memory of the Python process, MB": lambda r: r["peak_mb"],
    "Peak memory of the largest process, C++ compiler included, MB": lambda r: r[
        "peak_with_compiler_mb"
    ],
}


class Results:
    def __init__(self, records: list[Record]) -> None:
        self.runs: dict[tuple[str, str], list[Record]] = defaultdict(list)
        for record in records:
            self.runs[record["model"], record["tool"]].append(record)
        self.sources = {
            r["model"]: r["source"] for r in records if r["model"] not in (FIRST_RUN, METROPOLIS)
        }
        self.tools = [tool for tool in TOOLS if any(r["tool"] == tool for r in records)]

    def finished(self, model: str, tool: str) -> list[Record]:
        return [run for run in self.runs[model, tool] if run["status"] == "ok"]

    def value(self, model: str, tool: str, measure: Measure) -> float | None:
        """The median over seeds."""
        runs = self.finished(model, tool)
        return median(map(measure, runs)) if runs else None

    def lead(self, model: str, measure: Measure, peers: list[str]) -> tuple[float, str] | None:
        """Our figure over that of the best of `peers`, and that peer's name."""
        ours = self.value(model, "ppl", measure)
        theirs = [(value, peer) for peer in peers if (value := self.value(model, peer, measure))]
        if not self.runs[model, "ppl"] or not theirs:
            return None
        best, peer = max(theirs)
        return (ours or 0.0) / best, peer

    def cell(self, model: str, tool: str, measure: Measure) -> str:
        runs, value = self.runs[model, tool], self.value(model, tool, measure)
        notes = sorted({run["status"] for run in runs} - {"ok"})
        if failures := sum(not run.get("passed", True) for run in runs):
            notes.append(f"{failures} of {len(runs)} fail")
        if value is None:
            return ", ".join(notes)
        return number(value) + (f" ({', '.join(notes)})" if notes else "")

    def groups(self) -> dict[str, list[str]]:
        corpus = [model for model, source in self.sources.items() if source == "models"]
        unaided = [
            model
            for model in corpus
            if not any(run.get("reduced") for run in self.finished(model, "ppl"))
        ]
        return {
            "models.py": corpus,
            "models.py, where sufficient statistics do not help": unaided,
            "recursive.py": [m for m, source in self.sources.items() if source == "recursive"],
            "simulated": [m for m, source in self.sources.items() if source == "simulated"],
            "market data": [m for m, source in self.sources.items() if source == "market"],
        }


def number(value: float) -> str:
    return f"{value:,.0f}" if value >= 100 else f"{value:.3g}"


def table(title: str, header: list[str], rows: Iterable[list[str]]) -> str:
    lines = [header, ["---"] + ["--:"] * (len(header) - 1), *rows]
    return f"### {title}\n\n" + "".join(f"| {' | '.join(line)} |\n" for line in lines)


def lead_table(results: Results, title: str, columns: dict[str, tuple[Measure, list[str]]]) -> str:
    rows = []
    for model in results.sources:
        row = [model]
        for measure, peers in columns.values():
            lead = results.lead(model, measure, peers)
            named = lead and len(peers) > 1
            row.append("" if lead is None else f"{number(lead[0])}×" + f" ({lead[1]})" * named)
        rows.append(row)
    for group, models in results.groups().items():
        row = [f"**geometric mean: {group}**"]
        for column in columns.values():
            leads = [lead[0] for model in models if (lead := results.lead(model, *column))]
            mean = geometric_mean(leads) if leads and min(leads) > 0 else 0.0
            row.append(f"**{number(mean)}×** (of {len(leads)})" if leads else "")
        if models:
            rows.append(row)
    return table(title, ["model", *columns], rows)


def markdown(results: Results) -> str:
    parts = [
        lead_table(
            results,
            "ppl over the best peer on each model (medians over seeds; under 1× is a loss)",
            {
                "to an answer": (to_answer, DEFAULT_PEERS),
                "whole process": (whole_process, DEFAULT_PEERS),
                "sampling": (sampling, DEFAULT_PEERS),
                "sampling, over low-rank nutpie": (sampling, [LOW_RANK]),
            },
        ),
        lead_table(
            results,
            "ppl over nutpie",
            {
                "leapfrog steps per second": (steps_per_second, ["nutpie"]),
                "sooner to the first draw": (lambda run: 1 / first_draw(run), ["nutpie"]),
            },
        ),
    ]
    header = ["model", *results.tools]
    for title, measure in DETAILS.items():
        rows = [[m, *(results.cell(m, t, measure) for t in results.tools)] for m in results.sources]
        parts.append(table(title, header, rows))
    counts = [
        [model, *(str(len(results.runs[model, tool])) for tool in results.tools)]
        for model in results.sources
    ]
    parts.append(table("Seeds run", header, counts))
    first = [results.cell(FIRST_RUN, tool, process_seconds) for tool in results.tools]
    title = "Seconds for the first run after installing (empty caches, imports included)"
    parts.append(table(title, header, [["a small regression", *first]]))
    if runs := results.finished(METROPOLIS, "ppl"):
        keys = ("program_seconds", "seconds_a_chain", "mean")
        figures = [number(median(run[key] for run in runs)) for key in keys]
        header = ["", "whole program, s", "one chain, s", "mean (exact: 0.297)"]
        title = "The coin under Metropolis, 100,000 draws a chain"
        parts.append(table(title, header, [["ppl", *figures]]))
    return "\n".join(parts)


def draw_chart(results: Results, path: Path) -> None:
    from matplotlib.figure import Figure

    models = list(results.sources)
    figure = Figure(figsize=(8, 1.5 + 0.28 * len(models)), layout="constrained")
    axes = figure.subplots()
    for label, marker, measure, peers in [
        ("to an answer", "o", to_answer, DEFAULT_PEERS),
        ("sampling", "s", sampling, DEFAULT_PEERS),
        ("sampling, over low-rank nutpie", "x", sampling, [LOW_RANK]),
    ]:
        leads = [results.lead(model, measure, peers) for model in models]
        ratios = [lead[0] if lead and lead[0] else math.nan for lead in leads]
        axes.plot(ratios, range(len(models)), marker, label=label)
    axes.axvline(1, color="black", linewidth=1)
    axes.set_yticks(range(len(models)), models)
    axes.set(xscale="log", xlabel="least bulk ESS per second: ppl over the best peer")
    axes.invert_yaxis()
    axes.grid(alpha=0.3)
    figure.legend(loc="outside upper center", ncols=3, frameon=False)
    figure.savefig(path, dpi=110)


def write_report(path: Path) -> str:
    """Write report.md and chart.png beside the results, and return the former's text."""
    results = Results(read_records(path))
    text = markdown(results)
    path.with_name("report.md").write_text(text)
    draw_chart(results, path.with_name("chart.png"))
    return text


if __name__ == "__main__":
    parser = argparse.ArgumentParser(prog="python -m benchmarks.report", description=__doc__)
    parser.add_argument("results", type=Path, help="a results.jsonl")
    path = parser.parse_args().results
    if not path.is_file():
        parser.error(f"{path} is not a file")
    print(write_report(path))
