"""The data file: one row for each benchmark, model, tool and setting."""

import csv
from collections.abc import Iterable
from dataclasses import astuple, dataclass, fields
from pathlib import Path

from ppl.common.files import replacing

ROOT = Path(__file__).resolve().parents[1]
DATA = ROOT / "docs" / "performance.csv"
SCRATCH = ROOT / "build" / "benchmarks"  # compiled Stan programs, and draws to judge others by
DEFAULT, BY_HAND = "default", "by hand"  # settings


@dataclass(frozen=True)
class Row:
    """docs/performance.md explains the columns."""

    benchmark: str
    model: str
    tool: str
    setting: str = DEFAULT
    runs: float | None = None
    chains: float | None = None
    compiling: float | None = None
    seconds: float | None = None
    gradients: float | None = None
    ess: float | None = None
    megabytes: float | None = None
    verdict: str = ""
    note: str = ""
    versions: str = ""
    processor: str = ""

    @property
    def key(self) -> tuple[str, str, str, str]:
        return self.benchmark, self.model, self.tool, self.setting

    @property
    def is_ours(self) -> bool:
        """Whether it is the run that the others are compared with."""
        return (self.tool, self.setting) == ("ppl", DEFAULT)


def read(path: Path) -> list[Row]:
    if not path.exists():
        return []
    with path.open(newline="", encoding="utf-8") as file:
        return [
            Row(*(line[x.name] if x.type is str else _number(line[x.name]) for x in fields(Row)))
            for line in csv.DictReader(file)
        ]


def _number(text: str) -> float | None:
    return float(text) if text else None


def _text(value: str | float | None) -> str:
    if value is None or isinstance(value, str):
        return value or ""
    return f"{value:.0f}" if value >= 1000 else f"{value:.3g}"


def update(path: Path, rows: Iterable[Row]) -> None:
    """Add the rows, in place of any with their keys."""
    merged = {row.key: row for row in [*read(path), *rows]}
    with replacing(path, 0o644) as partial, partial.open("w", newline="", encoding="utf-8") as file:
        writer = csv.writer(file, lineterminator="\n")
        writer.writerow(x.name for x in fields(Row))
        writer.writerows(map(_text, astuple(merged[key])) for key in sorted(merged))
