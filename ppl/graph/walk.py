"""Walking and rebuilding graphs, without recursion: users build them thousands of nodes deep."""

from __future__ import annotations

from collections.abc import Callable, Container, Iterable, Mapping, Sequence
from typing import Any

import numpy as np

from ppl.graph.expr import INT, Expr, implementation, implements
from ppl.graph.lengths import Length, recomputed, sources_of
from ppl.graph.named import ALIAS, PLACEHOLDER, SHARED, Named, Placeholder, Shared
from ppl.graph.op import CONSTANT, as_expr, compact, own_constant
from ppl.graph.size import new_node, unwrapped

MAX_INTERMEDIATE_ELEMENTS = 1_000_000_000
"""In an unnamed expression, such as a product that is summed."""


class Where:
    """The nodes that pass a test, as a `stop` for `toposort`."""

    def __init__(self, test: Callable[[Any], bool]) -> None:
        self._test = test

    def __contains__(self, node: object) -> bool:
        return self._test(node)


_NAMED = Where(lambda node: isinstance(node, Named))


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
        elif node.attrs and (lengths := node.op.lengths(node.attrs)):
            found.update(dict.fromkeys(leaves(sources_of(lengths))))
    return list(found)


def named_inputs(outputs: Iterable[Expr]) -> list[Any]:
    """The nearest named nodes among and under `outputs`."""
    return [node for node in toposort(outputs, stop=_NAMED) if isinstance(node, Named)]


@implements("is_random")
def is_random(node: Expr) -> bool:
    """Whether it depends on more than constants and data."""
    return any(isinstance(leaf, Placeholder) for leaf in leaves([node]))


def frontier(outputs: Iterable[Expr], inside: Container[Expr]) -> list[Expr]:
    """The nodes not `inside` that the outputs are, or reach through nodes that are `inside`."""
    return [x for x in toposort(outputs, stop=Where(lambda x: x not in inside)) if x not in inside]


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
    return Rebuilder({old: as_expr(new) for old, new in replacements.items()}).all(outputs)


def freeze(outputs: Iterable[Expr]) -> list[Expr]:
    """`outputs` with each shared array as a constant, and all that is then constant folded."""
    outputs = list(outputs)
    values: dict[Expr, Expr] = {
        leaf: own_constant(leaf.value) for leaf in leaves(outputs) if isinstance(leaf, Shared)
    }
    return Rebuilder(values).all(outputs) if values else outputs


class Rebuilder:
    """A substitution that can grow. Shapes are inferred afresh, so they follow the data."""

    def __init__(self, new: dict[Expr, Expr]) -> None:
        self._new = new

    def bind(self, leaf: Expr, value: Expr) -> None:
        self._new[leaf] = value

    def __call__(self, expression: Expr) -> Expr:
        return self.all([expression])[0]

    def all(self, expressions: Iterable[Expr]) -> list[Expr]:
        outputs, new = list(expressions), self._new
        for node in toposort(outputs, stop=new):
            if node not in new:
                new[node] = self._rebuild(node)
        return [new[node] for node in outputs]

    def shape(self, shape: Any) -> Any:
        """`shape`, with the lengths that were taken from data as they now are."""
        return recomputed(tuple(shape), self._read)

    def _read(self, n: Length) -> int:
        return read_length(self(n.source), n.axis)

    def _rebuild(self, node: Expr) -> Expr:
        if not node.inputs:
            return node
        inputs = tuple([self._new[x] for x in node.inputs])
        if node.attrs and node.op.lengths(node.attrs):
            return node.op.node(inputs, node.op.resized(node.attrs, self._read))
        for new, old in zip(inputs, node.inputs, strict=True):
            if new is not old or new.op is SHARED:  # which may have another shape by now
                return rebuild(node, inputs)
        return node


def read_length(source: Expr, axis: int | None) -> int:
    """The length of an axis of `source`, or with no axis its value, which must not be random."""
    if axis is not None:
        return source.shape[axis]
    value = implementation("eval")(source, {}).item()
    if value % 1:
        raise ValueError(f"{source!r} serves as a length or a position, so it cannot be {value}.")
    return int(value) if source.op is CONSTANT else Length(int(value), source, None)


def following_data(value: Any) -> Any:
    """A `Size`, or a whole scalar made of data alone, as a live number; anything else as it is."""
    if isinstance(value, Expr) and value.dtype == INT and not value.ndim and not is_random(value):
        return read_length(value, None)
    return unwrapped(value)


@implements("present")
def _present(value: Any) -> Any:
    """A number or a shape, as the present data make it."""
    return recomputed(value, lambda n: read_length(n.source, n.axis))


def check_size(node: Expr) -> None:
    """Refuse an expression that is too large to compute."""
    if node.inputs and node.size > MAX_INTERMEDIATE_ELEMENTS:
        raise ValueError(
            f"The expression {node!r} has shape {node.shape}, and the limit for an expression is "
            f"{MAX_INTERMEDIATE_ELEMENTS:,} elements. Look for a column that is broadcast "
            "against a row."
        )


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
    """Pickle a graph as a flat table, so that a deep one does not overflow the stack."""
    if root.op is CONSTANT:
        return _broadcast_constant, (compact(root.attrs["value"]), root.shape)
    order = toposort([root], stop=_NAMED)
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


def _unflatten(table: list[Any]) -> Expr:
    # Not through `Op.node`: in a cycle of references, a named input may still be empty.
    nodes: list[Expr] = []
    for entry in table:
        if isinstance(entry, tuple):
            op, rows, attrs, shape, dtype = entry
            entry = new_node(op, tuple([nodes[i] for i in rows]), attrs, shape, dtype)
        nodes.append(entry)
    return nodes[-1]
