"""Casts that stay right when `set_data` puts fractions where whole numbers were."""

from __future__ import annotations

from typing import Any

import numpy as np

from ppl.graph import FLOAT, INT, Expr, Op, Shared, implements, leaves, ops, stabilise


def holds_data(*expressions: Expr) -> bool:
    """Whether they depend on a `pm.Data`, whose dtype may yet change."""
    return any(isinstance(leaf, Shared) for leaf in leaves(expressions))


def _dtype_for(*sources: Any) -> np.dtype:
    return FLOAT if any(x.dtype == FLOAT for x in sources) else INT


def _rounded(value: Any, *sources: Any) -> Any:
    return value if _dtype_for(*sources) == FLOAT else ops.to_int(ops.rint(value))


_whole_like = Op(
    "whole_like",
    lambda value, *sources: (value.shape, _dtype_for(*sources)),
    _rounded,
    [lambda g, result, *inputs: g],
)


@stabilise.rule(_whole_like)
def settled_dtype(node: Expr) -> Expr:
    """Data are frozen before graphs are rewritten, so dtypes are final by then."""
    return _rounded(*node.inputs)


def whole_like(value: Expr, *sources: Expr) -> Expr:
    """`value` as integers, if none of the `sources` that it was made of holds floats."""
    if _dtype_for(*sources) == INT and holds_data(*sources):
        return _whole_like(value, *sources)
    return _rounded(value, *sources)


def _may_become_float(x: Expr) -> bool:
    """Whether `x` is integers made of `pm.Data` alone, which `set_data` may turn into floats."""
    found = [] if x.dtype == FLOAT else leaves([x])
    return bool(found) and all(isinstance(leaf, Shared) for leaf in found)


@implements("astype")
def _astype(x: Expr, dtype: Any) -> Expr:
    cast = ops.astype(x, dtype)
    return ops.to_int(x) if cast is x and x.dtype == INT and _may_become_float(x) else cast
