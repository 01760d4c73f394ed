"""`branch`: a graph that costs nothing unless its condition holds. `where` computes both sides."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from ppl.graph.derivative import gradient
from ppl.graph.evaluator import evaluate, evaluate_batch
from ppl.graph.expr import FLOAT, Expr, Shape
from ppl.graph.loop import joined, replay, split
from ppl.graph.named import Placeholder
from ppl.graph.op import Op
from ppl.graph.ops.structure import pad_dims, reshape
from ppl.graph.stable_forms import stabilise
from ppl.graph.traits import AFTER_FIRST


@dataclass(frozen=True, eq=False)
class Subgraph:
    inputs: tuple[Placeholder, ...]
    result: Expr


class _Branch(Op):
    """Inputs: a truth value and those of the body. Result: the body's, or else zeros."""

    def infer(self, *inputs: Expr, **attrs: Any) -> tuple[Shape, np.dtype]:
        body = attrs["body"]
        for given, expected in zip(inputs[1:], body.inputs, strict=True):
            if given.shape != expected.shape:
                raise ValueError(
                    f"{given!r} had shape {expected.shape}, but now has shape {given.shape}. "
                    "Build the model again with the new data."
                )
        return body.result.shape, FLOAT

    def subgraphs(self, **attrs: Any) -> Sequence[Expr]:
        return (attrs["body"].result,)

    def backward(
        self, positions: Sequence[int], g: Any, result: Any, *inputs: Any, **attrs: Any
    ) -> list[Any]:
        body = attrs["body"]
        condition, cotangent = Placeholder("condition", (), bool), Placeholder("g", g.shape)
        wanted = [body.inputs[position - 1] for position in positions]
        (flat,) = stabilise([joined(gradient(body.result, wanted, cotangent))])
        leaves = cotangent, *body.inputs
        parts = split(
            self(condition, *leaves, body=Subgraph(leaves, flat)), [x.size for x in wanted]
        )
        outputs = [reshape(part, shape=x.shape) for part, x in zip(parts, wanted, strict=True)]
        return replay(outputs, [cotangent, condition, *body.inputs], [g, *inputs])


def _compute(condition: Any, *inputs: Any, body: Subgraph) -> np.ndarray:
    if not condition:
        return np.zeros(body.result.shape)
    return evaluate([body.result], dict(zip(body.inputs, inputs, strict=True)))[0]


def _batch(condition: np.ndarray, *inputs: np.ndarray, body: Subgraph) -> np.ndarray:
    if not condition.any():
        return np.zeros((len(condition), *body.result.shape))
    (result,) = evaluate_batch([body.result], dict(zip(body.inputs, inputs, strict=True)))
    return np.where(pad_dims(condition, body.result.ndim), result, 0.0)


branch = _Branch("branch", compute=_compute, batch=_batch, backward_in=AFTER_FIRST)


def only_if(condition: Expr, function: Callable[..., Expr], *arguments: Expr) -> Expr:
    """`function(*arguments)` if the scalar `condition` holds, and else zeros of its shape.

    `function` must use no other expression.
    """
    inputs = tuple([Placeholder("input", tuple(map(int, x.shape)), x.dtype) for x in arguments])
    (result,) = stabilise([function(*inputs).astype(FLOAT)])
    return branch(condition, *arguments, body=Subgraph(inputs, result))
