"""Walking and rebuilding graphs, without recursion: users build them thousands of nodes deep."""

from __future__ import annotations

from collections.abc import Callable, Container, Iterable, Mapping, Sequence
from typing import Any

import numpy as np

from ppl.graph.expr import Expr, implements
from ppl.graph.lengths import Length, live_lengths
from ppl.graph.named import ALIAS, PLACEHOLDER, SHARED, Named, Placeholder, Shared
from ppl.graph.op import CONSTANT, as_expr, compact, own_constant


def toposort(outputs: Iterable[Expr], stop: Container[Expr] = frozenset()) -> list[Expr]:
    """Every node under `outputs`, inputs first. Nodes in `stop` are listed but not entered."""
    order: list[Expr] = []
    seen: set[Expr] = set()
    stack: list[tuple[Expr | None, Any]] = [(None, iter(outputs))]
    while stack:
        node, pending = stack[-1]
        for child in pending:
            if child in seen:
                continue
            seen.add(child)
            if child.inputs and child not in stop:
                stack.append((child, iter(child.inputs)))
                break
            order.append(child)
        else:
            stack.pop()
            if node is not None:
                order.append(node)
    return order


def leaves(outputs: Iterable[Expr]) -> list[Any]:
    """The placeholders and shared arrays that `outputs` depend on."""
    found: dict[Expr, None] = {}
    for node in toposort(outputs):
        if node.op is PLACEHOLDER or node.op is SHARED:
            found[node] = None
        for n in node.attrs.get("shape", ()):
            if isinstance(n, Length):
                found[n.source] = None
    return list(found)


def dependents(outputs: Iterable[Expr], sources: Iterable[Expr]) -> set[Expr]:
    """`sources`, and the nodes under `outputs` that depend on one of them."""
    found = set(sources)
    for node in toposort(outputs):
        if not found.isdisjoint(node.inputs):
            found.add(node)
    return found


def rebuild(node: Expr, inputs: Sequence[Expr]) -> Expr:
    """`node`'s operation on other inputs."""
    return inputs[0] if node.op is ALIAS else node.op.node(tuple(inputs), node.attrs)


def substitute(outputs: Iterable[Expr], replacements: Mapping[Any, Any]) -> list[Expr]:
    """`outputs` with nodes replaced, and with shapes that follow shared arrays as they are now."""
    new = {old: as_expr(value) for old, value in replacements.items()}

    def present_length(n: Length) -> int:
        return new.get(n.source, n.source).shape[n.axis]

    return _rebuild_all(list(outputs), new, present_length)


def freeze(outputs: Iterable[Expr]) -> list[Expr]:
    """`outputs` with each shared array as a constant, and all that is then constant folded."""
    outputs = list(outputs)
    values: dict[Expr, Expr] = {
        leaf: own_constant(leaf.value) for leaf in leaves(outputs) if isinstance(leaf, Shared)
    }
    return _rebuild_all(outputs, values, lambda n: int(n.current())) if values else outputs


def _rebuild_all(
    outputs: list[Expr], new: dict[Expr, Expr], resolve: Callable[[Length], int]
) -> list[Expr]:
    for node in toposort(outputs, stop=frozenset(new)):
        if node in new:
            continue
        if node.op is SHARED:
            new[node] = node  # its shape may have changed, so its users are rebuilt
        elif live_lengths(node.attrs):
            shape = tuple(resolve(n) if isinstance(n, Length) else n for n in node.attrs["shape"])
            inputs = tuple([new.get(x, x) for x in node.inputs])
            new[node] = node.op.node(inputs, {**node.attrs, "shape": shape})
        elif not new.keys().isdisjoint(node.inputs):
            new[node] = rebuild(node, [new.get(x, x) for x in node.inputs])
    return [new.get(node, node) for node in outputs]


def names_under(node: Expr) -> str:
    """The random variables under `node`, for an error message."""
    return ", ".join(repr(x.name) for x in leaves([node]) if isinstance(x, Placeholder))


@implements(repr)
def describe(node: Expr, depth: int = 3) -> str:
    """A short formula for `node`."""
    if isinstance(node, Named):
        return node.name
    if node.op is CONSTANT:
        return f"<array {node.shape}>" if node.size > 6 else str(node.attrs["value"].tolist())
    if depth == 0:
        return "..."
    return f"{node.op.name}({', '.join(describe(x, depth - 1) for x in node.inputs)})"


@implements("pickle")
def _flatten(root: Expr) -> tuple[Any, ...]:
    """Pickle a graph as a table, so that its depth is no matter."""
    if root.op is CONSTANT:
        return _broadcast_constant, (compact(root.attrs["value"]), root.shape)
    order = toposort([root], stop=_NamedNodes())
    row = {node: i for i, node in enumerate(order)}
    table = [
        node
        if isinstance(node, Named) or node.op is CONSTANT
        else (node.op, [row[x] for x in node.inputs], node.attrs, node.shape, node.dtype)
        for node in order
    ]
    return _unflatten, (table,)


def _broadcast_constant(values: np.ndarray, shape: tuple[int, ...]) -> Expr:
    return own_constant(values if values.shape == shape else np.broadcast_to(values, shape))


class _NamedNodes:
    def __contains__(self, node: object) -> bool:
        return isinstance(node, Named)


def _unflatten(table: list[Any]) -> Expr:
    # Not through `Op.node`: in a cycle of references, a named input may still be empty.
    nodes: list[Expr] = []
    for entry in table:
        if isinstance(entry, tuple):
            op, rows, attrs, shape, dtype = entry
            entry = Expr(op, tuple([nodes[i] for i in rows]), attrs, shape, dtype)
        nodes.append(entry)
    return nodes[-1]
