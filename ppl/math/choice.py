"""`ifelse`: one of two whole expressions, where `switch` chooses element by element."""

from __future__ import annotations

from typing import Any

import numpy as np

from ppl.graph import (
    BOOL,
    Expr,
    Op,
    Shape,
    as_expr,
    calls_python,
    constant_value,
    ops,
    substitute,
    toposort,
)
from ppl.graph.branch import only_if
from ppl.graph.expr import TensorLike
from ppl.graph.lengths import derive
from ppl.graph.ops.structure import common_dtype
from ppl.graph.walk import named_inputs, names_under, read_length
from ppl.math.casts import holds_data


def _chosen(condition: int, a: int, b: int) -> int:
    return a if condition else b


class _IfElse(Op):
    """It stands in a graph only until the data are frozen, which settles the shapes."""

    def infer(self, *inputs: Expr, **attrs: Any) -> tuple[Shape, np.dtype]:
        condition, a, b = inputs
        if not names_under(condition):
            holds = read_length(condition, None)
            lengths = zip(a.shape, b.shape, strict=True)
            return tuple([derive(_chosen, holds, *pair) for pair in lengths]), a.dtype
        if a.shape != b.shape:
            raise ValueError(
                f"The condition of ifelse depends on {names_under(condition)}, so its branches "
                f"need one shape, but {a!r} has {a.shape} and {b!r} has {b.shape}. "
                "pm.math.switch broadcasts them."
            )
        return a.shape, a.dtype

    def node(self, inputs: tuple[Expr, ...], attrs: dict[str, Any]) -> Expr:
        condition, *branches = inputs
        a, b = (ops.astype(x, common_dtype(*branches)) for x in branches)
        if (known := constant_value(condition)) is not None:
            return a if known else b
        if holds_data(*inputs):
            return super().node((condition, a, b), attrs)
        self.infer(condition, a, b)
        return ops.where(condition, _only_if(condition, a), _only_if(~condition, b))


def _only_if(condition: Expr, x: Expr) -> Expr:
    """`x`, skipped unless it is needed. Plain arithmetic costs less than the jump around it."""
    if not calls_python([x]) and not any(node.op is ops.scan for node in toposort([x])):
        return x
    outer = named_inputs([x])  # a Deterministic stays in sight, where `do` can replace it

    def body(*inner: Expr) -> Expr:
        return substitute([x], dict(zip(outer, inner, strict=True)))[0]

    return ops.astype(only_if(condition, body, *outer), x.dtype)


_ifelse: Op = _IfElse(
    "ifelse",
    compute=lambda condition, a, b: a if condition else b,
    rules=[
        None,
        lambda g, result, condition, a, b: _ifelse(condition, g, ops.fill(a, 0.0)),
        lambda g, result, condition, a, b: _ifelse(condition, ops.fill(b, 0.0), g),
    ],
)


def ifelse(
    condition: TensorLike, then_branch: TensorLike, else_branch: TensorLike, name: str | None = None
) -> Any:
    """One branch, with its own shape, by a scalar condition. Branches may be lists of results.

    `name` labels errors.

    >>> ifelse(True, [1, 2], [3, 4, 5]).eval()
    array([1, 2])
    """
    label, condition = f"ifelse '{name}'" if name else "ifelse", as_expr(condition)
    if condition.ndim:
        raise TypeError(
            f"{label} needs a scalar condition, but {condition!r} has shape {condition.shape}. "
            "pm.math.switch chooses element by element."
        )
    if isinstance(then_branch, list | tuple) and any(isinstance(x, Expr) for x in then_branch):
        if not isinstance(else_branch, list | tuple) or len(else_branch) != len(then_branch):
            raise ValueError(f"{label} needs as many results in each branch.")
        return [
            ifelse(condition, *pair, name=name)
            for pair in zip(then_branch, else_branch, strict=True)
        ]
    a, b = as_expr(then_branch), as_expr(else_branch)
    if a.ndim != b.ndim:
        raise TypeError(
            f"The branches of {label} need as many axes, but {a!r} has shape {a.shape} and {b!r} "
            f"has {b.shape}. pm.math.switch broadcasts them."
        )
    return _ifelse(condition.astype(BOOL), a, b)
