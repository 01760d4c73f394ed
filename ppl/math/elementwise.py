"""Functions of each element, with NumPy's broadcasting."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any

import numpy as np
from scipy import special

from ppl.graph import FLOAT, INT, Expr, Op, as_array, as_expr, implements, ops
from ppl.graph.expr import TensorLike
from ppl.graph.op import holds_nodes
from ppl.math.casts import holds_data, whole_like
from ppl.math.codes import guarded

_LOG_TWO = math.log(2)


def _unary(name: str, op: Op, doc: str) -> Callable[[Any], Expr]:
    def function(x: Any) -> Expr:
        return op(as_expr(x))

    return _named(function, name, f"{doc}\n\n>>> pm.math.{name}(x)")


def _binary(name: str, op: Op, doc: str) -> Callable[[Any, Any], Expr]:
    def function(a: Any, b: Any) -> Expr:
        return op(as_expr(a), as_expr(b))

    return _named(function, name, f"{doc}\n\n>>> pm.math.{name}(a, b)")


def _named(function: Any, name: str, doc: str) -> Any:
    function.__name__ = function.__qualname__ = name
    function.__doc__ = doc
    return function


abs_ = _unary("abs_", ops.abs_, "The absolute value.")
sgn = _unary("sgn", ops.sign, "-1, 0 or 1, by the sign of `x`.")
floor = _unary("floor", ops.floor, "The largest whole number up to `x`, as a float.")
ceil = _unary("ceil", ops.ceil, "The smallest whole number from `x` on, as a float.")
sqr = _unary("sqr", ops.square, "The square, `x * x`.")
sqrt = _unary("sqrt", ops.sqrt, "The square root.")
exp = _unary("exp", ops.exp, "e to the power `x`.")
expm1 = _unary("expm1", ops.expm1, "`exp(x) - 1`, accurate near 0.")
log = _unary("log", ops.log, "The natural logarithm.")
log1p = _unary("log1p", ops.log1p, "`log(1 + x)`, accurate near 0.")
sigmoid = _unary("sigmoid", ops.sigmoid, "The logistic function, `1 / (1 + exp(-x))`.")
softplus = _unary("softplus", ops.softplus, "`log(1 + exp(x))`, without overflow.")
sin = _unary("sin", ops.sin, "The sine of an angle in radians.")
cos = _unary("cos", ops.cos, "The cosine of an angle in radians.")
tan = _unary("tan", ops.tan, "The tangent of an angle in radians.")
arcsin = _unary("arcsin", ops.arcsin, "The inverse of `sin`.")
arccos = _unary("arccos", ops.arccos, "The inverse of `cos`.")
arctan = _unary("arctan", ops.arctan, "The inverse of `tan`.")
sinh = _unary("sinh", ops.sinh, "The hyperbolic sine.")
cosh = _unary("cosh", ops.cosh, "The hyperbolic cosine.")
tanh = _unary("tanh", ops.tanh, "The hyperbolic tangent.")
arcsinh = _unary("arcsinh", ops.arcsinh, "The inverse of `sinh`.")
arccosh = _unary("arccosh", ops.arccosh, "The inverse of `cosh`.")
arctanh = _unary("arctanh", ops.arctanh, "The inverse of `tanh`.")
erf = _unary("erf", ops.erf, "The error function.")
erfc = _unary("erfc", ops.erfc, "`1 - erf(x)`, accurate for large `x`.")
erfcx = _unary("erfcx", ops.erfcx, "`exp(x**2) * erfc(x)`, without overflow for large `x`.")
erfinv = _unary("erfinv", ops.erfinv, "The inverse of `erf`.")
erfcinv = _unary("erfcinv", ops.erfcinv, "The inverse of `erfc`.")
invprobit = _unary("invprobit", ops.ndtr, "The standard normal distribution function.")
probit = _unary("probit", ops.ndtri, "The standard normal quantile of a probability.")
gammaln = _unary("gammaln", ops.gammaln, "The logarithm of `abs(gamma(x))`.")
digamma = _unary("digamma", ops.digamma, "The derivative of `gammaln`.")
isnan = _unary("isnan", ops.isnan, "Whether `x` is NaN.")
isfinite = _unary("isfinite", ops.isfinite, "Whether `x` is neither infinite nor NaN.")
not_ = _unary("not_", ops.logical_not, "Logical not: whether `x` is zero.")

power = _binary("power", ops.power, "`a ** b`, as a float.")
arctan2 = _binary(
    "arctan2", ops.arctan2, "The angle in radians of the point with `y = a` and `x = b`."
)
maximum = _binary("maximum", ops.maximum, "The larger of each pair.")
minimum = _binary("minimum", ops.minimum, "The smaller of each pair.")
eq = _binary("eq", ops.equal, "Whether `a == b`, for each pair.")
neq = _binary("neq", ops.not_equal, "Whether `a != b`, for each pair.")
lt = _binary("lt", ops.less, "Whether `a < b`, for each pair.")
le = _binary("le", ops.less_equal, "Whether `a <= b`, for each pair.")
gt = _binary("gt", ops.greater, "Whether `a > b`, for each pair.")
ge = _binary("ge", ops.greater_equal, "Whether `a >= b`, for each pair.")


@implements(np.where)
def switch(condition: TensorLike, a: TensorLike, b: TensorLike) -> Expr:
    """`a` where `condition` holds, else `b`: `switch(year < change, early, late)`.

    A NaN in the branch that is not chosen reaches neither the value nor the gradient.

    >>> pm.math.switch([True, False], 1, 2).eval()
    array([1, 2])
    """
    condition = as_expr(condition)
    return ops.where(condition, guarded(a, condition, True), guarded(b, condition, False))


@implements(np.clip)
def clip(
    x: TensorLike, min: Any = None, max: Any = None, *, a_min: Any = None, a_max: Any = None
) -> Expr:
    """`x` held between two bounds, of which either may be None.

    >>> pm.math.clip([-1, 2, 9], 0, 5).eval()
    array([0, 2, 5])
    """
    x = as_expr(x)
    for bound, limit in [(min, maximum), (a_min, maximum), (max, minimum), (a_max, minimum)]:
        x = x if bound is None else limit(x, bound)
    return x


@implements(np.round, np.around)
def round(x: TensorLike, decimals: int = 0) -> Expr:
    """`x` rounded to `decimals` places, with halves going to the even neighbour.

    >>> pm.math.round([0.5, 1.5]).eval()
    array([0., 2.])
    """
    x = as_expr(x)
    if decimals == 0:
        return whole_like(ops.rint(x), x) if x.dtype == FLOAT or holds_data(x) else x
    unit = 10.0 ** abs(decimals)
    rounded = ops.rint(x * unit) / unit if decimals > 0 else ops.rint(x / unit) * unit
    return whole_like(rounded, x)


@implements(np.isinf)
def isinf(x: TensorLike) -> Expr:
    """Whether `x` is infinite, with either sign.

    >>> pm.math.isinf([1, np.inf]).eval()
    array([False,  True])
    """
    return abs_(x) == math.inf


@implements(np.isclose)
def isclose(a: TensorLike, b: TensorLike, rtol: float = 1e-5, atol: float = 1e-8) -> Expr:
    """Whether `abs(a - b) <= atol + rtol * abs(b)`.

    >>> pm.math.isclose([1, 2], 1 + 1e-9).eval()
    array([ True, False])
    """
    return (isfinite(b) & (abs_(as_expr(a) - b) <= atol + rtol * abs_(b))) | eq(a, b)


def invlogit(x: TensorLike, eps: float = 0.0) -> Expr:
    """`1 / (1 + exp(-x))`: log-odds to a probability, squeezed between `eps` and `1 - eps`.

    >>> pm.math.invlogit(0).eval()
    array(0.5)
    """
    return (1 - 2 * eps) * sigmoid(x) + eps if eps else sigmoid(x)


@implements(special.logit)
def logit(p: TensorLike) -> Expr:
    """`log(p / (1 - p))`: a probability to log-odds.

    >>> pm.math.logit(0.5).eval()
    array(0.)
    """
    return log(p) - log1p(-as_expr(p))


@implements(np.log2)
def log2(x: TensorLike) -> Expr:
    """The logarithm to base 2.

    >>> pm.math.log2(8).eval()
    array(3.)
    """
    return log(x) / _LOG_TWO


@implements(np.log10)
def log10(x: TensorLike) -> Expr:
    """The logarithm to base 10.

    >>> pm.math.log10(100).eval()
    array(2.)
    """
    return log(x) / math.log(10)


@implements(special.xlogy)
def xlogy(x: TensorLike, y: TensorLike) -> Expr:
    """`x * log(y)`, which is 0 where `x` is 0.

    >>> pm.math.xlogy(0, 0).eval()
    array(0.)
    """
    return ops.mul_left_zero_wins(x, log(y))


@implements(special.xlog1py)
def xlog1py(x: TensorLike, y: TensorLike) -> Expr:
    """`x * log(1 + y)`, which is 0 where `x` is 0.

    >>> pm.math.xlog1py(0, -1).eval()
    array(0.)
    """
    return ops.mul_left_zero_wins(x, log1p(y))


def log1mexp(x: TensorLike, *, negative_input: bool = False) -> Expr:
    """`log(1 - exp(-x))` for `x >= 0`, accurate at both ends. The sign is PyMC3's.

    With `negative_input` it is later PyMC's: `log(1 - exp(x))` for `x <= 0`.

    >>> pm.math.log1mexp(np.log(2)).eval()
    array(-0.69314718)
    """
    x = -as_expr(x) if negative_input else as_expr(x)
    return ops.where(x < _LOG_TWO, log(-expm1(-x)), log1p(-exp(-x)))


@implements(np.logaddexp)
def logaddexp(a: TensorLike, b: TensorLike) -> Expr:
    """`log(exp(a) + exp(b))`, without overflow.

    >>> pm.math.logaddexp(0, 0).eval()
    array(0.69314718)
    """
    # At a tie each picks its first argument, so that the gradient is shared equally.
    high, low = maximum(a, b), minimum(b, a)
    return high + ops.where(isfinite(high), softplus(low - high), 0.0)


def logdiffexp(a: TensorLike, b: TensorLike) -> Expr:
    """`log(exp(a) - exp(b))` for `a >= b`, without overflow.

    >>> pm.math.logdiffexp(np.log(3), 0).eval()
    array(0.69314718)
    """
    a, b = as_expr(a), as_expr(b)
    return a + ops.where(b == -math.inf, 0.0, log1mexp(a - b))


@implements(special.betaln)
def betaln(a: TensorLike, b: TensorLike) -> Expr:
    """The logarithm of the beta function of positive `a` and `b`, accurate for huge ones.

    >>> pm.math.betaln(1, 2).eval()
    array(-0.69314718)
    """
    low = minimum(b, a)
    return gammaln(low) - ops.log_rising(maximum(a, b), low)


@implements(special.gamma)
def gamma(x: TensorLike) -> Expr:
    """The gamma function: the factorial of `x - 1`, for whole numbers.

    >>> pm.math.gamma(5).eval()
    array(24.)
    """
    negative = lt(x, 0) & (floor(x) % 2 == 1)
    return ops.where(negative, -1.0, 1.0) * exp(gammaln(x))


def floatX(x: TensorLike) -> Any:
    """`x` as float64. An array stays an array, and an expression an expression.

    >>> pm.floatX([1, 2])
    array([1., 2.])
    """
    return as_expr(x).astype(FLOAT) if holds_nodes(x) else as_array(x).astype(FLOAT)


def intX(x: TensorLike) -> Any:
    """`x` as int64, cut towards zero. An array stays an array, and an expression an expression.

    >>> pm.intX([1.9, -1.9])
    array([ 1, -1])
    """
    if holds_nodes(x):
        return as_expr(x).astype(INT)
    array = as_array(x)
    if not np.isfinite(array).all():
        raise ValueError("pm.intX got missing or infinite values, which no integer can hold.")
    return array.astype(INT)


def _hypot(a: Any, b: Any) -> Expr:
    unit = ops.stop_gradient(maximum(abs_(a), abs_(b)))
    usual = (unit > 0) & isfinite(unit)
    return ops.where(usual, unit * sqrt(sqr(a / unit) + sqr(b / unit)), unit)


_NUMPY_ONLY: dict[Any, Callable[..., Expr]] = {
    np.cbrt: lambda x: sgn(x) * abs_(x) ** (1 / 3),
    np.deg2rad: lambda x: x * (math.pi / 180),
    np.degrees: lambda x: x * (180 / math.pi),
    np.exp2: lambda x: power(2.0, x),
    np.fabs: lambda x: abs_(x).astype(FLOAT),
    np.float_power: power,
    np.heaviside: lambda x, at_zero: switch(eq(x, 0), at_zero, 0.5 + 0.5 * sgn(x)),
    np.hypot: _hypot,
    np.rad2deg: lambda x: x * (180 / math.pi),
    np.radians: lambda x: x * (math.pi / 180),
    np.reciprocal: lambda x: 1.0 / x,
    special.log_expit: lambda x: -softplus(-x),
}
for _function, _composition in _NUMPY_ONLY.items():
    implements(_function)(_composition)
