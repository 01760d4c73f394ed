"""`pytensor.tensor.special`. Its functions have PyTensor's defaults, where `pm.math`'s differ."""

from __future__ import annotations

from typing import Any

from ppl import math
from ppl.common.old_names import explain_missing
from ppl.graph import Expr, as_expr
from ppl.graph.expr import Axes
from ppl.math import betaln, logaddexp, logit, xlog1py, xlogy

__all__ = [
    "beta", "betaln", "factorial", "log_softmax", "logaddexp", "logit", "logsumexp", "poch",
    "softmax", "xlog1py", "xlogy",
]  # fmt: skip
__getattr__ = explain_missing(__name__)


def softmax(c: Any, axis: Axes = None) -> Expr:
    """The softmax along `axis`, by default over all elements."""
    return math.softmax(c, axis)


def log_softmax(c: Any, axis: Axes = None) -> Expr:
    """The logarithm of `softmax`."""
    return math.log_softmax(c, axis)


def logsumexp(x: Any, axis: Axes = None, keepdims: bool = False) -> Expr:
    """log(sum(exp(x))), which drops the summed axes by default."""
    return math.logsumexp(x, axis, keepdims)


def beta(a: Any, b: Any) -> Expr:
    return math.exp(betaln(a, b))


def factorial(n: Any) -> Expr:
    return math.gamma(as_expr(n) + 1)


def poch(z: Any, m: Any) -> Expr:
    """The rising factorial gamma(z + m) / gamma(z)."""
    z, end = as_expr(z), as_expr(z) + m
    is_positive = (z > 0) & (end > 0)
    without_overflow = math.exp(math.gammaln(end) - math.gammaln(z))
    return math.switch(is_positive, without_overflow, math.gamma(end) / math.gamma(z))
