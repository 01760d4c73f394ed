"""`theano.tensor.nnet`."""

from __future__ import annotations

from typing import Any

from ppl import math
from ppl.common.old_names import explain_missing
from ppl.graph import Expr, as_expr
from ppl.math import sigmoid, softplus

__all__ = ["logsoftmax", "relu", "sigmoid", "softmax", "softplus"]
__getattr__ = explain_missing(__name__)


def softmax(x: Any) -> Expr:
    """The softmax of each row. A vector is one row, so `(3,)` gives `(1, 3)`."""
    return math.softmax(_rows(x), axis=-1)


def logsoftmax(x: Any) -> Expr:
    """The logarithm of `softmax`."""
    return math.log_softmax(_rows(x), axis=-1)


def relu(x: Any, alpha: Any = 0) -> Expr:
    """`x` where it is positive, else `alpha * x`."""
    x = as_expr(x)
    return math.switch(x > 0, x, alpha * x)


def _rows(x: Any) -> Expr:
    x = as_expr(x)
    return x[None] if x.ndim == 1 else x
