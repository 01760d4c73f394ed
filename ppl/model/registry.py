"""The nodes that a model already holds, and checks of those that are added."""

from __future__ import annotations

import logging
from collections.abc import Container
from typing import Any

from ppl.graph import Alias, Expr, Placeholder, Shape, Shared, leaves, substitute, toposort
from ppl.graph.escapes import enter_model, refuse_stale
from ppl.graph.lengths import derive, sources_of
from ppl.graph.walk import check_size
from ppl.math.codes import Unguarded
from ppl.math.kept_axes import check_kept_axes
from ppl.model.errors import MAX_GRAPH_NODES
from ppl.model.variables import RandomVariable

SLOW_GRAPH_NODES = 5000
_log = logging.getLogger("ppl")


def _first_changed(before: int, *lengths: int) -> int:
    return next((n for n in lengths if n != before), before)


class GraphRegistry:
    """The nodes that a model and those nested in it use, so that each is inspected only once."""

    bypassed: frozenset[str] = frozenset()  # Deterministics that some use has kept no name of

    def __init__(self) -> None:
        self.nodes: set[Expr] = set()
        self.shared: dict[Shared, Shape] = {}  # with the shape that each had at first
        self.has_nan = False

    def inspect(self, node: Any, own: set[Expr], root: Container[Expr]) -> list[Expr]:
        """The new nodes that define `node`; an error if they cannot be part of the model."""
        sources = node.sources if isinstance(node, RandomVariable) else [node]
        fresh = [x for x in toposort(sources, stop=self.nodes) if x not in self.nodes]
        if len(self.nodes) + len(fresh) > MAX_GRAPH_NODES:
            raise ValueError(
                f"with it the model has {len(self.nodes) + len(fresh):,} operations, and the limit "
                f"is {MAX_GRAPH_NODES:,}. Use arrays or pm.scan in place of a Python loop"
            )
        for x in fresh:
            if isinstance(x, Unguarded):
                raise ValueError(x.fault)
            if isinstance(x, Placeholder) and x not in own and x not in root:
                raise ValueError(
                    f"it depends on '{x.name}', which belongs to another model. Declare "
                    f"'{x.name}' again inside this one"
                )
            check_size(x)
        check_kept_axes(fresh)
        lengths = [*node.shape, *(n for x in fresh if x.inputs for n in x.op.lengths(x.attrs))]
        fresh += leaves(sources_of(lengths))
        if any(x.escapes for x in (*self.shared, *fresh) if isinstance(x, Shared)):
            refuse_stale(sources, {})
        return fresh

    def take_in(self, fresh: list[Expr], has_nan: bool) -> None:
        was_small = len(self.nodes) <= SLOW_GRAPH_NODES
        self.nodes.update(fresh)
        if was_small and len(self.nodes) > SLOW_GRAPH_NODES:
            _log.warning(
                "The model has over %s operations, so it will be slow to compile. Use arrays or "
                "pm.scan in place of a Python loop.",
                f"{SLOW_GRAPH_NODES:,}",
            )
        for x in fresh:
            if isinstance(x, Shared):
                self.shared.setdefault(x, x.shape)
        if not all(isinstance(x, Shared) for x in fresh):
            enter_model(self.shared)
        self.has_nan = has_nan

    def note_bypassed(self, stale: list[Expr]) -> None:
        """Bringing expressions up to date with resized data puts formulas in place of names."""
        lost = set(toposort(stale)).difference(toposort(substitute(stale, {})))
        self.bypassed |= {x.name for x in lost if isinstance(x, Alias)}

    def length_of(self, dim: str | None, length: int) -> int:
        """The `length` of a dimension, such that it follows the data which lie along it."""
        along = [
            n
            for data in self.shared
            for name, n in zip(getattr(data, "dims", None) or (), data.shape, strict=False)
            if dim is not None and name == dim and n == length
        ]
        return derive(_first_changed, length, *along)

    @property
    def is_resized(self) -> bool:
        """Whether data have changed length, so that older expressions show stale shapes."""
        return any(leaf.shape != shape for leaf, shape in self.shared.items())

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"nodes": set()}
