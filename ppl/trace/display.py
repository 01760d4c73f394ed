"""How a trace looks in a terminal and in Jupyter. Neither reads the draws of a variable."""

from __future__ import annotations

from html import escape
from typing import TYPE_CHECKING

from ppl.trace.draws import is_hidden

if TYPE_CHECKING:
    from ppl.trace.trace import Trace

MOST_ROWS = 20
HEADINGS = ("variable", "shape", "dims", "dtype")


def as_text(trace: Trace) -> str:
    rows = [[_printable(cell) for cell in row] for row in (HEADINGS, *_rows(trace))]
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    table = ["  " + "  ".join(map(str.ljust, row, widths)).rstrip() for row in rows]
    return "\n".join([_headline(trace), *table, *map(_printable, _notes(trace))])


def as_html(trace: Trace) -> str:
    def line(tag: str, cells: tuple[str, ...]) -> str:
        inner = "".join(f'<{tag} style="text-align:left">{escape(c)}</{tag}>' for c in cells)
        return f"<tr>{inner}</tr>"

    body = "".join(line("td", row) for row in _rows(trace))
    notes = "".join(f"<p>{escape(note)}</p>" for note in _notes(trace))
    # The classes keep MathJax from reading a `$` in a name as mathematics.
    return (
        f'<div class="tex2jax_ignore mathjax_ignore"><p><b>{escape(_headline(trace))}</b></p>'
        f"<table><thead>{line('th', HEADINGS)}</thead><tbody>{body}</tbody></table>{notes}</div>"
    )


def _headline(trace: Trace) -> str:
    report = trace.report
    text = f"Trace: {_count(trace.nchains, 'chain')} of {_count(len(trace), 'draw')}"
    if report.n_tune:
        text += f" after {_count(report.n_tune, 'tuning step')}"
    if report.thin > 1:
        text += f", thinned by {report.thin}"
    if report.t_sampling is not None:
        text += f", sampled in {report.t_sampling:,.2f} s"
    return text


def _count(number: int, noun: str) -> str:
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
