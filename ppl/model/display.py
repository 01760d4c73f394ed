"""A model as text and as a table for Jupyter."""

from __future__ import annotations

import html
from typing import TYPE_CHECKING, Any

from ppl.graph import Expr, constant_value
from ppl.graph.named import Named
from ppl.graph.walk import named_inputs
from ppl.model.variables import (
    DataContainer,
    FreeVariable,
    ObservedVariable,
    PotentialTerm,
    RandomVariable,
    TransformedVariable,
)

if TYPE_CHECKING:
    from ppl.model.model import Model

_MOST_ROWS, _MOST_NAMES = 60, 6


def shown_variables(model: Model) -> list[Any]:
    return [x for x in model.named_vars.values() if not isinstance(x, TransformedVariable)]


def kind_of(variable: Any) -> str:
    """The name of its distribution, or of the function that declared it."""
    if isinstance(variable, FreeVariable) and variable.imputes is not None:
        return "Imputed"
    if isinstance(variable, RandomVariable):
        return type(variable.distribution).__name__
    if isinstance(variable, DataContainer):
        return "Data"
    return "Potential" if isinstance(variable, PotentialTerm) else "Deterministic"


def _brief(expression: Expr) -> str:
    if isinstance(expression, Named):
        return expression.name
    value = constant_value(expression)
    if value is None:
        names = [node.name for node in named_inputs([expression])]
        return f"f({', '.join(names[:_MOST_NAMES] + ['...'] * (len(names) > _MOST_NAMES))})"
    if value.ndim == 0:
        return f"{value.item():g}"
    if value.ndim == 1 and value.size <= 4:
        return f"[{', '.join(f'{x:g}' for x in value.tolist())}]"
    return f"<array {value.shape}>"


def _definition(variable: Any) -> str:
    if isinstance(variable, DataContainer):
        return "= Data"
    if not isinstance(variable, RandomVariable):
        return f"= {kind_of(variable)}({_brief(variable.inputs[0])})"
    if isinstance(variable, FreeVariable) and variable.imputes is not None:
        return f"~ the gaps in {variable.imputes.name}"
    return f"~ {variable.distribution.describe(_brief)}"


def _notes(variable: Any) -> str:
    notes = []
    if variable.dims:
        notes.append(f"dims ({', '.join(map(str, variable.dims))})")
    elif variable.shape:
        notes.append(f"shape {variable.shape}")
    if isinstance(variable, ObservedVariable):
        notes.append("observed")
    return ", ".join(notes)


def _rows(model: Model) -> list[tuple[str, str, str]]:
    variables = shown_variables(model)
    rows = [(x.name, _definition(x), _notes(x)) for x in variables[:_MOST_ROWS]]
    if len(variables) > _MOST_ROWS:
        rows.append(("...", f"and {len(variables) - _MOST_ROWS:,} more", ""))
    return rows


def _title(model: Model) -> str:
    return f"Model {model.name}".strip() + ("" if model.named_vars else " (empty)")


def as_text(model: Model) -> str:
    rows = _rows(model)
    width = max((len(name) for name, _, _ in rows), default=0)
    lines = [
        f"  {name:>{width}} {text}" + f"  [{notes}]" * bool(notes) for name, text, notes in rows
    ]
    return "\n".join([_title(model), *lines])


def as_html(model: Model) -> str:
    def cell(text: str, side: str) -> str:
        # Jupyter leaves what is inside <code> alone, so a $ in a name does not start a formula.
        return f'<td style="text-align: {side}"><code>{html.escape(text)}</code></td>'

    rows = "".join(
        f"<tr>{cell(name, 'right')}{cell(text, 'left')}{cell(notes, 'left')}</tr>"
        for name, text, notes in _rows(model)
    )
    return f"<table><caption><code>{html.escape(_title(model))}</code></caption>{rows}</table>"
