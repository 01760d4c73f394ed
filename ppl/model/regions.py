"""Subgraphs in which arrays combine elementwise, so that their labels must agree."""

from __future__ import annotations

from collections.abc import Container, Sequence
from dataclasses import dataclass, replace
from typing import Any

from ppl.common.labels import same_labels
from ppl.graph import Expr, Shared, ops, toposort
from ppl.graph.labelled import LabelledConstant
from ppl.graph.walk import Where
from ppl.model.coords import Dims
from ppl.model.labels import Axis

_KEEP_AXES_WHOLE = {"alias", "broadcast_to", "matmul", "max", "reshape", "sum", "transpose"}
_LONGEST_SUMMARY = 16


def passes_labels(node: Expr) -> bool:
    """Whether it keeps each axis of its inputs whole and in order, or sums over it."""
    if node.op.name == "slice":  # as in x[:, None]
        return all(entry is None or entry == ops.ALL for entry in node.attrs["index"])
    return node.op.is_elementwise or node.op.name in _KEEP_AXES_WHOLE


@dataclass(frozen=True)
class Regions:
    """Searches a model's graph. `known` are the nodes of earlier declarations.

    `summaries` hold, for their expressions, one node for each set of labels in them. Without
    those, a Python loop of declarations would take quadratic time.
    """

    known: Container[Expr]
    summaries: dict[Expr, list[Expr]]
    is_summarised: bool = False

    def summarised(self) -> Regions:
        """A view in which each earlier expression stands as its summary."""
        return replace(self, is_summarised=True)

    def _is_closed(self, node: Expr) -> bool:
        is_known_scalar = not node.shape and node in self.known
        return is_known_scalar or (self.is_summarised and node in self.summaries)

    def barriers(self, roots: Sequence[Expr]) -> list[Expr]:
        """The operations under `roots` that work by position, inputs first."""
        nodes = toposort(roots, stop=Where(self._is_closed))
        return [x for x in nodes if x.inputs and not passes_labels(x) and not self._is_closed(x)]

    def around(self, roots: Sequence[Expr]) -> list[Expr]:
        """The nodes that meet in `roots`, inputs first. A gather's rows are those of its index."""
        found: dict[Expr, None] = {}
        for node in toposort(
            roots, stop=Where(lambda x: not passes_labels(x) or self._is_closed(x))
        ):
            if self.is_summarised and node in self.summaries:
                found |= dict.fromkeys(self.summaries[node])
            elif node.op.name == "take":
                found |= dict.fromkeys(self.around(node.inputs[1:]))
            found[node] = None
        return list(found)

    def summarise(self, roots: Sequence[Expr]) -> None:
        """Remember the labels in expressions that have been aligned."""
        for root in roots:
            if not root.inputs or not root.shape or root in self.summaries:
                continue
            kept: list[Expr] = []
            for node in self.summarised().around([root]):
                has_labels = dimension_axes(node) or data_axes(node) or _own_labels(node)
                if has_labels and not any(_are_alike(node, other) for other in kept):
                    kept.append(node)
                if len(kept) > _LONGEST_SUMMARY:
                    break
            else:
                self.summaries[root] = kept


def _own_labels(node: Expr) -> tuple[Any, ...]:
    return node.labels if isinstance(node, LabelledConstant) else ()


def _are_alike(first: Expr, second: Expr) -> bool:
    if first.shape != second.shape or data_axes(first) or data_axes(second):
        return False
    if _own_labels(first) and _own_labels(second):
        pairs = zip(_own_labels(first), _own_labels(second), strict=True)
        return all(
            a is b or (a is not None and b is not None and same_labels(a, b)) for a, b in pairs
        )
    dims = getattr(first, "dims", None)
    return bool(dims) and dims == getattr(second, "dims", None)


def axes_of_dims(dims: Dims | None) -> list[Axis]:
    """An axis for each named dimension."""
    named = enumerate(dims or (), -len(dims or ()))
    return [Axis(f"dimension '{dim}'", position, dim) for position, dim in named if dim]


def dimension_axes(node: Expr) -> list[Axis]:
    """The named dimensions of a node."""
    if node.op.name == "take":  # the axes after the first stay whole
        return axes_of_dims((getattr(node.inputs[0], "dims", None) or ())[1:])
    return axes_of_dims(getattr(node, "dims", None))


def data_axes(node: Expr) -> list[Axis]:
    """The axes of a variable or `pm.Data` that are labelled by its own data."""
    if not isinstance(node, Shared):
        return list(getattr(node, "axes", ()))
    held = enumerate(getattr(node, "labels", ()), -node.ndim)
    return [Axis(f"'{node.name}'", at, container=node) for at, x in held if x is not None]
