"""What is known of a model's graph so far, and whether more can join it."""

from __future__ import annotations

import logging
from collections.abc import Container
from typing import Any

from ppl.graph import Expr, Placeholder, Shape, Shared, toposort
from ppl.graph.lengths import Length
from ppl.model.errors import MAX_GRAPH_NODES, MAX_INTERMEDIATE_ELEMENTS
from ppl.model.variables import RandomVariable

SLOW_GRAPH_NODES = 5000
_log = logging.getLogger("ppl")


class Inventory:
    """The nodes that a model and those nested in it use, so that each is inspected only once."""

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
            if isinstance(x, Placeholder) and x not in own and x not in root:
                raise ValueError(
                    f"it depends on '{x.name}', which belongs to another model. Declare "
                    f"'{x.name}' again inside this one"
                )
            if x.inputs and x.size > MAX_INTERMEDIATE_ELEMENTS:
                raise ValueError(
                    f"its part {x!r} has shape {x.shape}, and the limit for an expression is "
                    f"{MAX_INTERMEDIATE_ELEMENTS:,} elements. Look for a column that is "
                    "broadcast against a row"
                )
        lengths = [*node.shape, *(n for x in fresh for n in x.attrs.get("shape", ()))]
        return fresh + [n.source for n in lengths if isinstance(n, Length)]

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
        self.has_nan = has_nan

    @property
    def is_resized(self) -> bool:
        """Whether data have changed length, so that older expressions show stale shapes."""
        return any(leaf.shape != shape for leaf, shape in self.shared.items())

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"nodes": set()}
