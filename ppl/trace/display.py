"""How results look in a terminal and in Jupyter. That of a trace reads none of its draws."""

from __future__ import annotations

import math
from collections.abc import Sequence
from html import escape
from typing import TYPE_CHECKING

import numpy as np

from ppl.trace.datasets import DATA_GROUPS
from ppl.trace.draws import Draws, is_hidden, listing

if TYPE_CHECKING:
    from ppl.trace.grouped import Grouped
    from ppl.trace.trace import Trace

Row = Sequence[str]

MOST_ROWS = 20
HEADINGS = ("variable", "shape", "dims", "dtype")


def as_text(trace: Trace) -> str:
    return _text(_headline(trace), HEADINGS, _rows(trace), _notes(trace), len(HEADINGS))


def as_html(trace: Trace) -> str:
    return _html(_headline(trace), HEADINGS, _rows(trace), _notes(trace), len(HEADINGS))


def predictive_text(result: Grouped) -> str:
    return _text(*_predictive(result), 1)


def predictive_html(result: Grouped) -> str:
    return _html(*_predictive(result), 1)


def html_table(headings: Row | None, rows: Sequence[Row], left: int) -> str:
    """A table of text, whose first `left` columns are words and the others numbers."""

    def line(tag: str, cells: Row) -> str:
        sides = ["left"] * left + ["right"] * len(cells)
        pairs = zip(sides, map(escape, cells), strict=False)
        inner = "".join(f'<{tag} style="text-align:{side}">{text}</{tag}>' for side, text in pairs)
        return f"<tr>{inner}</tr>"

    head = "" if headings is None else f"<thead>{line('th', headings)}</thead>"
    return f"<table>{head}<tbody>{''.join(line('td', row) for row in rows)}</tbody></table>"


def _text(headline: str, headings: Row, rows: Sequence[Row], notes: list[str], left: int) -> str:
    cells = [[_printable(cell) for cell in row] for row in (headings, *rows)]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    padded = [
        [x.ljust(widths[i]) if i < left else x.rjust(widths[i]) for i, x in enumerate(row)]
        for row in cells
    ]
    table = ["  " + "  ".join(row).rstrip() for row in padded]
    return "\n".join([headline, *table, *map(_printable, notes)])


def _html(headline: str, headings: Row, rows: Sequence[Row], notes: list[str], left: int) -> str:
    after = "".join(f"<p>{escape(note)}</p>" for note in notes)
    # The classes keep MathJax from reading a `$` in a name as mathematics.
    return (
        f'<div class="tex2jax_ignore mathjax_ignore"><p><b>{escape(headline)}</b></p>'
        f"{html_table(headings, rows, left)}{after}</div>"
    )


def _predictive(result: Grouped) -> tuple[str, Row, list[Row], list[str]]:
    """The first and last few elements of each variable, so that no more than those are read."""
    names = [name for name in result.groups() if name not in DATA_GROUPS]
    variables = [x for name in names for key, x in result.group(name).items() if not is_hidden(key)]
    rows: list[Row] = []
    each = 2 * max(1, MOST_ROWS // (2 * max(len(variables), 1)))
    for draws in variables[:MOST_ROWS]:
        places: list[int | None] = list(range(min(draws.size, each)))
        if draws.size > each:
            places = [*range(each // 2), None, *range(draws.size - each // 2, draws.size)]
        rows += [("...", *[""] * 5) if i is None else _estimates(draws, i) for i in places]
    count = math.prod(variables[0].source.shape[:2]) if variables else 0
    title = ", ".join(names).replace("_", " ").capitalize() or "Predictions"
    shapes = [f"{x.name} {x.shape}" for x in variables]
    headings = "", "mean", "sd", "5%", "50%", "95%"
    return f"{title}: {counted(count, 'draw')}", headings, rows, [f"Shapes: {listing(shapes, 12)}"]


def _estimates(draws: Draws, index: int) -> Row:
    values = np.ravel(draws.elements(index)).astype(float)
    label = draws.label(index).replace(" 00:00:00]", "]").replace(" 00:00:00,", ",")
    if not values.size:
        return label, *[""] * 5
    with np.errstate(all="ignore"):
        numbers = [values.mean(), values.std(), *np.quantile(values, [0.05, 0.5, 0.95])]
    if not 1e-6 < numbers[1] < 1e9:
        return label, *[f"{x:.4g}" for x in numbers]
    decimals = max(0, 2 - math.floor(math.log10(numbers[1])))  # three digits of the spread
    return label, *[f"{x:,.{decimals}f}" for x in numbers]


def _headline(trace: Trace) -> str:
    report = trace.report
    text = f"Trace: {counted(trace.nchains, 'chain')} of {counted(len(trace), 'draw')}"
    if report.n_tune:
        text += f" after {counted(report.n_tune, 'tuning step')}"
    if report.thin > 1:
        text += f", thinned by {report.thin}"
    if report.t_sampling is not None:
        text += f", sampled in {report.t_sampling:,.2f} s"
    return text


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def _rows(trace: Trace) -> list[tuple[str, ...]]:
    shown = [draws for name, draws in trace.group("posterior").items() if not is_hidden(name)]
    rows: list[tuple[str, ...]] = []
    for draws in shown[:MOST_ROWS]:
        dims = ", ".join(str(dim or "-") for dim in trace.dims.get(draws.name, ()))
        rows.append((draws.name, str(draws.shape), dims, str(draws.source.dtype)))
    if len(shown) > MOST_ROWS:
        rows.append((f"and {len(shown) - MOST_ROWS:,} more", "", "", ""))
    return rows


def _notes(trace: Trace) -> list[str]:
    notes = [f"Groups: {', '.join(trace.groups())}"]
    if trace.stat_names:
        notes.append(f"Sampler statistics: {', '.join(sorted(trace.stat_names))}")
    return notes + [f"Warning: {warning}" for warning in trace.report.warnings]


def _printable(text: str) -> str:
    """Control characters in a name are shown, not obeyed by the terminal."""
    return "".join(c if c.isprintable() else repr(c)[1:-1] for c in text)
