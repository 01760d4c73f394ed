"""A Python function as an operation."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from ppl.graph.expr import FLOAT, Expr, Shape
from ppl.graph.lengths import Length, Live, live_numbers, recomputed
from ppl.graph.op import Op, shape_of
from ppl.graph.traits import EVERY
from ppl.graph.walk import dependents, toposort


class NoGradient(TypeError):
    """A gradient was needed through a function that has none."""


@dataclass(frozen=True, eq=False)
class Callback:
    """`function(*arrays)`, and the shape and dtype of its result.

    `gradient(g, *arrays)`, if given, returns one array for each input: the gradient of
    `sum(g * function(*arrays))`.
    """

    name: str
    function: Callable[..., Any]
    shape: Shape
    dtype: np.dtype = FLOAT
    gradient: Callable[..., Sequence[Any]] | None = None

    def __call__(self, *inputs: Any) -> np.ndarray:
        result = np.asarray(self.function(*[np.array(x) for x in inputs]), self.dtype)
        if result.shape != self.shape:
            raise ValueError(f"{self.name} returned shape {result.shape}, not {self.shape}.")
        return result


def _one_cotangent(call: Callback, position: int, *arrays: np.ndarray) -> Any:
    assert call.gradient
    return call.gradient(*arrays)[position]


class _CallbackOp(Op):
    def lengths(self, attrs: dict[str, Any]) -> list[Live]:
        return live_numbers(attrs["call"].shape)

    def resized(self, attrs: dict[str, Any], read: Callable[[Length], int]) -> dict[str, Any]:
        return {"call": replace(attrs["call"], shape=recomputed(attrs["call"].shape, read))}

    def backward(
        self, positions: Sequence[int], g: Any, result: Any, *inputs: Any, **attrs: Any
    ) -> list[Any]:
        call = attrs["call"]
        if call.gradient is None:
            raise NoGradient(
                f"{call.name} has no gradient. Give pm.as_op one, or use a step method that "
                "needs none, such as pm.Slice."
            )
        name = f"The gradient of {call.name}"
        calls = [
            Callback(name, partial(_one_cotangent, call, i), shape_of(inputs[i])) for i in positions
        ]
        return [self(g, *inputs, call=one) for one in calls]


callback = _CallbackOp(
    "callback",
    lambda *inputs, call: (call.shape, call.dtype),
    lambda *inputs, call: call(*inputs),
    backward_in=EVERY,
)


def callbacks_of(node: Expr) -> Iterator[Callback]:
    """The Python functions that this one node calls, itself or within a loop or a branch."""
    if node.op is callback:
        yield node.attrs["call"]
    elif bodies := node.op.subgraphs(**node.attrs):
        for inner in toposort(bodies):
            yield from callbacks_of(inner)


def calls_python(graph: Iterable[Expr], on: Iterable[Expr] | None = None) -> bool:
    """Whether computing these outputs calls a Python function, in loops and branches too.

    With `on`, only calls that depend on one of those nodes count.
    """
    nodes = toposort(graph) if on is None else dependents(graph, on)
    return any(any(callbacks_of(node)) for node in nodes)
