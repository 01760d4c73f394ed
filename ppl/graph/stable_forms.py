"""Numerically stable forms, applied before differentiation. They change no exact value."""

from __future__ import annotations

import numpy as np

import ppl.graph.ops.elementwise as e
from ppl.graph.analysis.values import is_nonnegative, selected_from
from ppl.graph.expr import FLOAT, Expr
from ppl.graph.op import as_expr
from ppl.graph.ops.special import log_ndtr, ndtr
from ppl.graph.ops.structure import broadcast_to, max_, reshape, restore_axes, slice_, sum_
from ppl.graph.rewrite import Pass, all_values, single_value
from ppl.graph.walk import rebuild

stabilise = Pass("stabilise")

_LOOK_DEPTH = 6


def logsumexp(x: Expr, axes: tuple[int, ...]) -> Expr:
    """log(sum(exp(x))) over `axes`, which are dropped."""
    largest = e.stop_gradient(max_(x, axes=axes))
    shift = e.where(e.isfinite(largest), largest, 0.0)
    return e.log(sum_(e.exp(x - restore_axes(shift, axes)), axes=axes)) + shift


def _is_shifted(x: Expr) -> bool:
    """Whether `x` is the argument that `logsumexp` gives to `exp`."""
    if x.op is not e.subtract:
        return False
    shift = selected_from(x.inputs[1])
    return shift.op is e.where and shift.inputs[1].op is e.stop_gradient


def _has_stable_log(x: Expr, depth: int = _LOOK_DEPTH) -> bool:
    """Whether `x` is a product whose main factor is an exponential that may underflow."""
    x = selected_from(x)
    if x.op in (e.multiply, e.divide, e.sqrt) and depth:
        factors = x.inputs[:1] if x.op is e.divide else x.inputs
        return is_nonnegative(x) and any(_has_stable_log(f, depth - 1) for f in factors)
    return x.op in (e.exp, e.sigmoid, ndtr)


@stabilise.rule(e.log)
def log_of_exponential(node: Expr) -> Expr | None:
    """The logarithms of exp, sigmoid and the normal cdf, which underflow long before their logs."""
    (inner,) = node.inputs
    if inner.op is e.exp:
        return inner.inputs[0]
    if inner.op is e.sigmoid:
        return -e.softplus(-inner.inputs[0])
    return log_ndtr(inner.inputs[0]) if inner.op is ndtr else None


@stabilise.rule(e.log)
def log_through_selection(node: Expr) -> Expr | None:
    """log(p[i]) -> log(p)[i], where that lets another rule see `p`."""
    (inner,) = node.inputs
    if not inner.op.selects or not _has_stable_log(inner):
        return None
    return rebuild(inner, [e.log(inner.inputs[0]), *inner.inputs[1:]])


@stabilise.rule(e.log)
def log_of_product(node: Expr) -> Expr | None:
    """log(exp(a) * b) -> a + log(b), and so for quotients, which covers log(softmax(x))."""
    (inner,) = node.inputs
    if inner.op not in (e.multiply, e.divide, e.sqrt) or not _has_stable_log(inner):
        return None
    logs = [e.log(factor) for factor in inner.inputs]
    if inner.op is e.sqrt:
        return 0.5 * logs[0]
    return logs[0] + logs[1] if inner.op is e.multiply else logs[0] - logs[1]


@stabilise.rule(e.log)
def log_of_sum_of_exp(node: Expr) -> Expr | None:
    """log(sum(exp(x))) overflows at x = 710; shifted by the largest element it does not."""
    (inner,) = node.inputs
    if inner.op is slice_ and inner.inputs[0].op is sum_:  # a sum that keeps its axes
        kept = log_of_sum_of_exp(e.log(inner.inputs[0]))
        return None if kept is None else rebuild(inner, [kept])
    if inner.op is not sum_ or inner.inputs[0].op is not e.exp or inner.inputs[0].size == 0:
        return None
    (x,) = inner.inputs[0].inputs
    return None if _is_shifted(x) else logsumexp(x, inner.attrs["axes"])


def _one_plus(node: Expr) -> Expr | None:
    """`x` if `node` is `1 + x`."""
    if node.op is not e.add:
        return None
    a, b = node.inputs
    return b if single_value(a) == 1 else a if single_value(b) == 1 else None


@stabilise.rule(e.log)
def log_of_one_plus(node: Expr) -> Expr | None:
    """log(1 + x) and log(1 - x) lose a small `x`."""
    (inner,) = node.inputs
    if inner.op is e.subtract and single_value(inner.inputs[0]) == 1:
        return e.log1p(-inner.inputs[1])
    x = _one_plus(inner)
    return None if x is None else e.log1p(x)


def _complement(p: Expr) -> Expr | None:
    """1 - p, for a `p` with a symmetry that avoids the subtraction."""
    if p.op in (e.sigmoid, ndtr):
        return p.op(-p.inputs[0])
    if p.op.selects and (inner := _complement(p.inputs[0])) is not None:
        return rebuild(p, [inner, *p.inputs[1:]])
    return None


@stabilise.rule(e.subtract)
def one_minus_probability(node: Expr) -> Expr | None:
    """1 - sigmoid(x) -> sigmoid(-x). The former is 0 from x = 37."""
    return _complement(node.inputs[1]) if single_value(node.inputs[0]) == 1 else None


@stabilise.rule(e.log1p)
def log1p_of_exponential(node: Expr) -> Expr | None:
    """log1p(exp(x)) -> softplus(x), and log1p(-sigmoid(x)) -> log(sigmoid(-x))."""
    (inner,) = node.inputs
    if inner.op is e.exp:
        return e.softplus(inner.inputs[0])
    rest = _complement(inner.inputs[0]) if inner.op is e.negative else None
    return None if rest is None else e.log(rest)


@stabilise.rule(e.divide)
def logistic_written_out(node: Expr) -> Expr | None:
    """a / (1 + exp(x)) -> a * sigmoid(-x), and exp(x) / (1 + exp(x)) -> sigmoid(x)."""
    top, bottom = node.inputs
    growth = _one_plus(bottom)
    if growth is None or growth.op is not e.exp:
        return None
    (x,) = growth.inputs
    return e.sigmoid(x) if top is growth else top * e.sigmoid(-x)


@stabilise.rule(e.negative)
def double_negative(node: Expr) -> Expr | None:
    (inner,) = node.inputs
    return inner.inputs[0] if inner.op is e.negative else None


@stabilise.rule(e.add, e.subtract, e.multiply, e.divide)
def neutral_operand(node: Expr) -> Expr | None:
    """x + 0 and x * 1, which would hide `x` from the other rules."""
    a, b = node.inputs
    neutral = 0 if node.op in (e.add, e.subtract) else 1
    if single_value(b) == neutral:
        return a
    if single_value(a) == neutral and node.op is not e.divide:
        return -b.astype(node.dtype) if node.op is e.subtract else b
    return None


@stabilise.rule(e.mul_left_zero_wins)
def known_weight(node: Expr) -> Expr | None:
    """Simplify a zero-wins product whose weight is constant."""
    weight, x = node.inputs
    if single_value(weight) == 0:
        return as_expr(0.0)
    return weight.astype(FLOAT) * x if all_values(weight, lambda value: value != 0) else None


@stabilise.rule(e.power)
def small_power(node: Expr) -> Expr | None:
    """Common exponents as products and roots, which are cheaper and which rules recognise."""
    x, exponent = node.inputs[0].astype(FLOAT), single_value(node.inputs[1])
    if exponent is None or abs(exponent) not in (0.5, 1, 2, 3, 4):
        return None
    if exponent < 0:
        return 1.0 / e.power(x, -exponent)
    if exponent <= 1:
        return x if exponent == 1 else e.sqrt(x)
    squared = e.square(x)
    return squared if exponent == 2 else squared * x if exponent == 3 else e.square(squared)


@stabilise.rule(e.square)
def square_of_size(node: Expr) -> Expr | None:
    """|x|**2 and norm(x)**2 are smooth at 0, though their parts are not."""
    (inner,) = node.inputs
    if inner.op is e.abs_:
        return e.square(inner.inputs[0])
    if inner.op is e.sqrt and is_nonnegative(inner.inputs[0]):
        return inner.inputs[0].astype(FLOAT)
    if inner.op in (e.multiply, e.divide) and any(x.op in (e.abs_, e.sqrt) for x in inner.inputs):
        for i, part in enumerate(inner.inputs):  # as in a distance over a length scale
            if part.op is e.abs_:
                return e.square(inner.op(*inner.inputs[:i], *part.inputs, *inner.inputs[i + 1 :]))
        if (top := inner.inputs[0]).op is e.sqrt and is_nonnegative(top.inputs[0]):
            return inner.op(top.inputs[0], e.square(inner.inputs[1]))
    return None


@stabilise.rule(e.multiply)
def self_product(node: Expr) -> Expr | None:
    a, b = node.inputs
    return e.square(a) if a is b else None


@stabilise.rule(e.greater_equal, e.less_equal)
def bound_that_always_holds(node: Expr) -> Expr | None:
    """exp(x) >= 0 and sigmoid(x) <= 1 need no test in each row."""
    high, low = node.inputs if node.op is e.greater_equal else node.inputs[::-1]
    if single_value(low) == 0 and is_nonnegative(high):
        return as_expr(True)
    if single_value(high) == 1 and selected_from(low).op in (e.sigmoid, ndtr):
        return as_expr(True)
    return None


@stabilise.rule(e.greater, e.less)
def bound_never_reached(node: Expr) -> Expr | None:
    """exp(x) > 0 and sigmoid(x) < 1 hold even where rounding says otherwise."""
    high, low = node.inputs if node.op is e.greater else node.inputs[::-1]
    if single_value(low) == 0 and selected_from(high).op in (e.exp, e.sigmoid, e.softplus):
        return as_expr(True)
    return as_expr(True) if single_value(high) == 1 and selected_from(low).op is e.sigmoid else None


@stabilise.rule(e.logical_and)
def true_operand(node: Expr) -> Expr | None:
    a, b = node.inputs
    return b if all_values(a, _is_true) else a if all_values(b, _is_true) else None


@stabilise.rule(e.where, e.guard)
def known_condition(node: Expr) -> Expr | None:
    condition, first = node.inputs[:2]
    if all_values(condition, _is_true):
        return first
    never = node.op is e.where and all_values(condition, lambda value: value == 0)
    return node.inputs[2] if never else None


@stabilise.rule(e.fill, e.to_float)
def no_effect(node: Expr) -> Expr | None:
    value = node.inputs[-1]
    return value if value.dtype == node.dtype else None


@stabilise.rule(broadcast_to, reshape)
def same_shape(node: Expr) -> Expr | None:
    return node.inputs[0] if node.inputs[0].shape == node.shape else None


def _is_true(value: np.ndarray) -> np.ndarray:
    return value != 0
