"""`&`, `|`, `^` and `~`: bitwise on whole numbers, as in NumPy, and else logical."""

from __future__ import annotations

from typing import Any

import numpy as np

from ppl.graph import FLOAT, INT, Expr, as_expr, implements, ops
from ppl.graph.expr import TensorLike
from ppl.graph.walk import names_under


def _are_whole(*operands: Expr) -> bool:
    dtypes = [x.dtype for x in operands]
    return INT in dtypes and FLOAT not in dtypes


@implements(np.bitwise_and)
def and_(a: TensorLike, b: TensorLike) -> Expr:
    """`a & b`: logical for truth values, and bitwise for whole numbers.

    >>> pm.math.and_([5, 6], 1).eval()
    array([1, 0])
    """
    a, b = as_expr(a), as_expr(b)
    return ops.bitwise_and(a, b) if _are_whole(a, b) else ops.logical_and(a, b)


@implements(np.bitwise_or)
def or_(a: TensorLike, b: TensorLike) -> Expr:
    """`a | b`: logical for truth values, and bitwise for whole numbers.

    >>> pm.math.or_([5, 6], 1).eval()
    array([5, 7])
    """
    a, b = as_expr(a), as_expr(b)
    return a - ops.bitwise_and(a, b) + b if _are_whole(a, b) else ops.logical_or(a, b)


@implements(np.bitwise_xor)
def _xor(a: Any, b: Any) -> Expr:
    a, b = as_expr(a), as_expr(b)
    return or_(a, b) - ops.bitwise_and(a, b) if _are_whole(a, b) else ops.logical_xor(a, b)


@implements(np.invert)
def _invert(x: Expr) -> Expr:
    if not _are_whole(x):
        return ops.logical_not(x)
    if _is_indicator(x):
        raise TypeError(
            f"{x!r} holds 0 and 1 as whole numbers, which `~` would turn into -1 and -2, as in "
            f"NumPy. Write `{x!r} == 0` for the logical opposite, or `-1 - {x!r}` for the bits."
        )
    return -1 - x


def _is_indicator(x: Expr) -> bool:
    """Whether it is known to hold nothing but 0 and 1."""
    if not names_under(x):
        values = x.eval()
        return bool(values.size > 1 and np.isin(values, (0, 1)).all())
    if x.op.selects:
        return _is_indicator(x.inputs[0])
    if x.op in (ops.bitwise_and, ops.multiply):
        return all(part.dtype != INT or _is_indicator(part) for part in x.inputs)
    support = getattr(getattr(x, "distribution", None), "support", None)
    lower, upper = getattr(support, "lower", None), getattr(support, "upper", None)
    if lower is None or upper is None:
        return False
    return bool(np.all(lower.eval() == 0) and np.all(upper.eval() == 1))
