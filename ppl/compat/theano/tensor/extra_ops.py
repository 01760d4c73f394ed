"""`theano.tensor.extra_ops`."""

from __future__ import annotations

from typing import Any

from ppl.common.old_names import explain_missing
from ppl.graph import FLOAT, Expr, as_expr
from ppl.math import (
    arange,
    broadcast_arrays,
    broadcast_to,
    cumprod,
    cumsum,
    diff,
    fill_diagonal,
    linspace,
    repeat,
    searchsorted,
    squeeze,
    unique,
)

__all__ = [
    "broadcast_arrays", "broadcast_to", "cumprod", "cumsum", "diff", "fill_diagonal", "linspace",
    "repeat", "searchsorted", "squeeze", "to_one_hot", "unique",
]  # fmt: skip
__getattr__ = explain_missing(__name__)


def to_one_hot(y: Any, nb_class: int) -> Expr:
    """A row for each label in `y`, with a 1 in that column."""
    return (as_expr(y)[..., None] == arange(nb_class)).astype(FLOAT)
