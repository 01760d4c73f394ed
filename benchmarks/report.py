"""The tables and the chart of docs/performance.md, made from the data file alone."""

import re
from collections.abc import Callable, Sequence
from pathlib import Path
from statistics import geometric_mean, median
from typing import NamedTuple

from benchmarks import judge
from benchmarks.models.reference import GAUSSIAN
from benchmarks.records import BY_HAND, DEFAULT, Row
from benchmarks.runs import CUT

COUNTED = judge.RIGHT, judge.PARTLY_RIGHT
EMPTY = "Not measured yet."


def sampling(row: Row) -> float:
    """Effective draws per second; for a task without draws, tasks per second."""
    return (row.ess or 1) / (row.seconds or 0)


def to_answer(row: Row) -> float:
    """The same with compiling, which two chains are spared half of, as four would share it."""
    return (row.ess or 1) / ((row.seconds or 0) + (row.compiling or 0) * (row.chains or 4) / 4)


def whole_call(row: Row) -> float:
    return (row.ess or 1) / ((row.seconds or 0) + (row.compiling or 0))


class Comparison(NamedTuple):
    label: str
    is_rival: Callable[[Row], bool] = lambda row: True
    speed: Callable[[Row], float] = sampling


class Lead(NamedTuple):
    ratio: float
    ours: Row
    rival: Row


def _is_default(row: Row) -> bool:
    return row.setting == DEFAULT


BEST, DEFAULTS = Comparison("best settings"), Comparison("defaults", _is_default)
WITH_COMPILING = [
    Comparison(f"{x.label}, with compiling", x.is_rival, to_answer) for x in (BEST, DEFAULTS)
]
# The first comparison of each benchmark is the one that favours the peers most.
COMPARISONS = {
    "hard": [
        Comparison("best settings, on forms by hand too"),
        Comparison("best settings, on the model as written", lambda x: BY_HAND not in x.setting),
        Comparison("PyMC's default", _is_default),
        *WITH_COMPILING,
    ],
    "reference": [
        BEST,
        Comparison(
            "best settings, without normal linear models", lambda x: x.model not in GAUSSIAN
        ),
        Comparison("nutpie's best", lambda x: x.tool == "nutpie"),
        Comparison("NumPyro's best", lambda x: x.tool == "numpyro"),
        Comparison("CmdStan's best", lambda x: x.tool == "cmdstan"),
        DEFAULTS,
        *WITH_COMPILING,
    ],
    "large": [BEST, DEFAULTS],
    "fields": [BEST, DEFAULTS, *WITH_COMPILING],
    "ode": [Comparison("CmdStan, given its start and metric")],
    "bridge": [
        Comparison("the library alone, on a second fit"),
        Comparison("the library alone, on the first fit", speed=whole_call),
    ],
    "refits": [Comparison("a loop over nutpie", speed=whole_call)],
    "repairs": [
        Comparison("the better of no repair and non-centring by hand"),
        Comparison("no repair", lambda x: x.setting != BY_HAND),
    ],
}


def leads(rows: Sequence[Row], comparison: Comparison) -> list[Lead]:
    """For each model that ppl got right, its lead over the quickest rival, right or not."""
    found, speed = [], comparison.speed
    rivals = [x for x in rows if x.seconds and not x.is_ours and comparison.is_rival(x)]
    for ours in (x for x in rows if x.is_ours and x.verdict in COUNTED):
        if alike := [x for x in rivals if x.key[:2] == ours.key[:2]]:
            rival = max(alike, key=speed)
            found.append(Lead(speed(ours) / speed(rival), ours, rival))
    return sorted(found, key=lambda lead: lead.ratio)


def _number(value: float) -> str:
    """Two digits, since timings vary too much for more."""
    return f"{float(f'{value:.2g}'):,.{max(0, 1 - int(f'{value:.1e}'.split('e')[1]))}f}"


def _ratio(lead: Lead) -> str:
    return f"{'≥ ' * (CUT in lead.rival.note)}{_number(lead.ratio)}×"


def _table(header: Sequence[str], lines: Sequence[Sequence[str]]) -> str:
    everything = [header, ["---"] * len(header), *lines]
    return "\n".join(f"| {' | '.join(line)} |" for line in everything) if lines else EMPTY


def _lead_table(rows: Sequence[Row], comparisons: Sequence[Comparison]) -> str:
    lines, models = [], len({row.model for row in rows})
    for comparison in comparisons:
        if found := leads(rows, comparison):
            ratios, least = [x.ratio for x in found], found[0]
            middles = [f"{_number(middle(ratios))}×" for middle in (geometric_mean, median)]
            cut = sum(CUT in x.rival.note for x in found)
            bad = sum(x.rival.verdict in (judge.WRONG, judge.UNCONVERGED) for x in found)
            counts = f"{len(found)} of {models}", f"{cut}, {bad}"
            lines.append(
                [comparison.label, *middles, f"{_ratio(least)} (`{least.ours.model}`)", *counts]
            )
    header = ["ppl's lead over", "geometric mean", "median", "least", "models", "rival cut, poor"]
    return _table(header, lines)


def _who(row: Row) -> str:
    return row.tool if row.setting == DEFAULT else f"{row.tool}, {row.setting}"


def _seconds_table(rows: Sequence[Row]) -> str:
    def cell(row: Row) -> str:
        if not row.seconds or row.verdict == judge.WRONG:
            return row.verdict
        parts = [f"{_number(row.seconds + (row.compiling or 0))} s"]
        parts += [f"{_number(row.megabytes)} MB"] if row.megabytes else []
        return ", ".join(filter(None, [*parts, row.note]))

    cells = {(row.model, _who(row)): cell(row) for row in rows}
    columns = sorted({who for _, who in cells}, key=lambda who: (who != "ppl", who))
    models = dict.fromkeys(row.model for row in rows)
    lines = [[f"`{x}`", *(cells.get((x, who), "") for who in columns)] for x in models]
    return _table(["model", *columns], lines)


def _least_table(rows: Sequence[Row], count: int = 12) -> str:
    """The smallest leads over other tools, after every run of ppl that did not count."""
    lines = [
        [x.benchmark, f"`{x.model}`", f"none: {x.verdict}", ""]
        for x in rows
        if x.is_ours and x.verdict and x.verdict not in COUNTED
    ]
    found = [
        lead
        for name, comparisons in COMPARISONS.items()
        for lead in leads([x for x in rows if x.benchmark == name], comparisons[0])
        if lead.rival.tool != "ppl"
    ]
    for lead in sorted(found, key=lambda lead: lead.ratio)[:count]:
        poor = lead.rival.verdict in (judge.WRONG, judge.UNCONVERGED)
        rival = _who(lead.rival) + f" ({lead.rival.verdict})" * poor
        lines.append([lead.ours.benchmark, f"`{lead.ours.model}`", _ratio(lead), rival])
    return _table(["benchmark", "model", "ppl's lead", "over"], lines)


def _setting(rows: Sequence[Row]) -> str:
    versions = sorted({x for row in rows for x in row.versions.split("; ") if x})
    processors = " and ".join(sorted({row.processor for row in rows}))
    return f"Measured on two cores of: {processors}. Versions: {', '.join(versions)}."


def section(name: str, rows: Sequence[Row], chart: str) -> str:
    if name == "least":
        return _least_table(rows)
    if name == "setting":
        return _setting(rows) if rows else EMPTY
    if name == "chart":
        return f"![ppl's lead on each model, on a logarithmic axis]({chart})" if _bars(rows) else ""
    own = [row for row in rows if row.benchmark == name]
    return _lead_table(own, COMPARISONS[name]) if name in COMPARISONS else _seconds_table(own)


def filled(page: str, rows: Sequence[Row], chart: str = "performance.png") -> str:
    """The page, with what stands between each `<!-- NAME -->` and `<!-- end -->` made anew."""

    def fill(found: re.Match[str]) -> str:
        return f"<!-- {found[1]} -->\n\n{section(found[1], rows, chart)}\n\n<!-- end -->"

    return re.sub(r"<!-- (\w+) -->.*?<!-- end -->", fill, page, flags=re.DOTALL)


def _bars(rows: Sequence[Row]) -> dict[str, list[list[Lead]]]:
    titles = {"hard": "Hard posteriors", "reference": "Reference posteriors"}
    groups = {title: [x for x in rows if x.benchmark == name] for name, title in titles.items()}
    return {k: [leads(x, BEST), leads(x, DEFAULTS)] for k, x in groups.items() if leads(x, BEST)}


def draw_chart(rows: Sequence[Row], path: Path) -> None:
    from matplotlib.figure import Figure

    if not (bars := _bars(rows)):
        return
    heights = [len(best) + 1 for best, _ in bars.values()]
    figure = Figure(figsize=(7.5, 1.4 + 0.24 * sum(heights)), layout="constrained")
    panels = figure.subplots(len(bars), sharex=True, squeeze=False, height_ratios=heights)[:, 0]
    for axes, (title, (best, default)) in zip(panels, bars.items(), strict=True):
        models = [x.ours.model for x in best]
        for found, label, marker in (best, "best settings", "o"), (default, "defaults", "x"):
            places = [models.index(x.ours.model) for x in found]
            axes.plot([x.ratio for x in found], places, marker, label=f"over the peers' {label}")
        axes.set_yticks(range(len(models)), models)
        axes.set(xscale="log", ylim=(len(models) - 0.3, -0.7), title=title)
        axes.xaxis.set_major_formatter("{x:,g}×")
        axes.axvline(1, color="black", linewidth=1)
        axes.grid(alpha=0.3)
    panels[-1].set_xlabel("effective draws per second of sampling: ppl over the quickest peer")
    figure.legend(*panels[0].get_legend_handles_labels(), loc="outside lower center", ncols=2)
    figure.savefig(path, dpi=110)
