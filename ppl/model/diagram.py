"""A model as a directed graph with plates."""

from __future__ import annotations

from typing import Any

from ppl.common.extras import import_extra
from ppl.common.old_keywords import old_keywords
from ppl.graph.walk import named_inputs
from ppl.model.display import kind_of, shown_variables
from ppl.model.model import Model, modelcontext
from ppl.model.variables import (
    DataContainer,
    FreeVariable,
    ObservedVariable,
    PotentialTerm,
    RandomVariable,
    TransformedVariable,
)


@old_keywords
def model_to_graphviz(model: Model | None = None) -> Any:
    """`model`, or else the open one, as a `graphviz.Digraph`, which Jupyter draws.

    Observed variables are shaded, Deterministics are boxes, and variables with the same shape or
    dims share a plate. It needs the `graphviz` package, and to render, the Graphviz program.

    >>> pm.model_to_graphviz(model).render("model", format="svg")
    """
    model = modelcontext(model)
    graphviz = import_extra("graphviz", "model_to_graphviz")

    def label(*lines: str) -> str:
        """Users' text with no meaning left in its backslashes, entities and angle brackets."""
        escaped = (line.replace("\\", "\\\\").replace("&", "&amp;") for line in lines)
        return graphviz.nohtml("\\n".join(escaped))

    # Nodes are numbered, because in DOT a colon in a name would mean a port.
    ids = {variable: f"v{i}" for i, variable in enumerate(shown_variables(model))}
    plates: dict[str, list[Any]] = {}
    for variable in ids:
        plates.setdefault(_plate(variable), []).append(variable)
    graph = graphviz.Digraph()
    for number, (title, members) in enumerate(plates.items()):
        plate = graphviz.Digraph(f"cluster{number}") if title else graph
        for variable in members:
            text = label(variable.name, "~", kind_of(variable))
            plate.node(ids[variable], text, **_style(variable))
        if title:
            plate.attr(label=label(title), labeljust="r", labelloc="b", style="rounded")
            graph.subgraph(plate)
    for variable in ids:
        graph.edges((ids[parent], ids[variable]) for parent in _parents(variable) if parent in ids)
    return graph


def _plate(variable: Any) -> str:
    dims = variable.dims or [None] * variable.ndim
    axes = zip(dims, variable.shape, strict=True)
    return " x ".join(str(n) if dim is None else f"{dim} ({n})" for dim, n in axes)


def _style(variable: Any) -> dict[str, str]:
    if isinstance(variable, DataContainer):
        return {"shape": "box", "style": "rounded,filled"}
    if isinstance(variable, ObservedVariable):
        return {"shape": "ellipse", "style": "filled"}
    if isinstance(variable, PotentialTerm):
        return {"shape": "octagon", "style": "filled"}
    return {"shape": "ellipse" if isinstance(variable, RandomVariable) else "box"}


def _parents(variable: Any) -> list[Any]:
    if isinstance(variable, FreeVariable) and variable.imputes is not None:
        return [variable.imputes]
    sources = variable.sources if isinstance(variable, RandomVariable) else list(variable.inputs)
    found = (x.variable if isinstance(x, TransformedVariable) else x for x in named_inputs(sources))
    return [parent for parent in dict.fromkeys(found) if parent is not variable]
