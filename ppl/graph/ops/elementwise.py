"""Elementwise arithmetic, logic and elementary functions, each with its derivatives."""

from __future__ import annotations

import operator
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np
from scipy import special

import ppl.graph.traits as traits
from ppl.graph.expr import BOOL, FLOAT, INT, Expr, Shape, implements
from ppl.graph.op import Op, as_expr, compact, shape_of
from ppl.graph.ops.structure import broadcast_shapes, common_dtype, pad_dims, sum_to
from ppl.graph.traits import AFTER_FIRST, EVERY, FIRST

Rule = Callable[..., Any] | None
# From the inputs' dtypes: the dtypes to compute in, and the result's.
Typing = Callable[..., tuple[Sequence[np.dtype], np.dtype]]


def real(*inputs: Any) -> tuple[Sequence[np.dtype], np.dtype]:
    return [FLOAT] * len(inputs), FLOAT


def _numeric(*inputs: Any) -> tuple[Sequence[np.dtype], np.dtype]:
    dtype = FLOAT if common_dtype(*inputs) == FLOAT else INT
    return [dtype] * len(inputs), dtype


def _comparing(*inputs: Any) -> tuple[Sequence[np.dtype], np.dtype]:
    return _numeric(*inputs)[0], BOOL


def _logical(*inputs: Any) -> tuple[Sequence[np.dtype], np.dtype]:
    return [BOOL] * len(inputs), BOOL


def _choosing(condition: Any, *branches: Any) -> tuple[Sequence[np.dtype], np.dtype]:
    dtype = common_dtype(*branches)
    return [BOOL, dtype, dtype], dtype


def _as_last(*inputs: Any) -> tuple[Sequence[np.dtype], np.dtype]:
    return [x.dtype for x in inputs], inputs[-1].dtype


class Elementwise(Op):
    """An operation on each element of its broadcast inputs.

    `rules[i](g, result, *inputs)` may leave the cotangent broadcast. `routine()`, where given, is
    the address of a C function of doubles that the compiler calls for each element.
    """

    is_elementwise = True

    def __init__(
        self,
        name: str,
        function: Callable[..., Any],
        *rules: Rule,
        typing: Typing = real,
        routine: Callable[[], int] | None = None,
        **declared: Any,
    ) -> None:
        super().__init__(name, rules=rules, batch=self._batch, **declared)
        self.function, self.typing, self.routine = function, typing, routine
        if isinstance(function, np.ufunc):
            implements(function)(self)

    def infer(self, *inputs: Expr, **attrs: Any) -> tuple[Shape, np.dtype]:
        shape = inputs[0].shape
        for other in inputs[1:]:
            lengths = other.shape
            if not shape:
                shape = lengths
            elif lengths and (lengths != shape or not all(map(operator.is_, lengths, shape))):
                shape = self._broadcast(inputs)  # equal lengths may follow different data
                break
        return shape, self.typing(*inputs)[1]

    def _broadcast(self, inputs: Sequence[Expr]) -> Shape:
        try:
            return broadcast_shapes(*[x.shape for x in inputs])
        except ValueError:
            operands = " and ".join(f"{x!r} of shape {x.shape}" for x in inputs if x.shape)
            raise ValueError(f"Shapes do not match in `{self.name}`: {operands}.") from None

    def compute(self, *inputs: Any, **attrs: Any) -> Any:
        arrays = [np.asarray(x) for x in inputs]
        dtypes, _ = self.typing(*arrays)
        return self.function(
            *[x.astype(t, copy=False) for x, t in zip(arrays, dtypes, strict=True)]
        )

    def fold(self, *values: np.ndarray, **attrs: Any) -> Any:
        if not any(0 in value.strides for value in values):
            return self.compute(*values)
        shape = broadcast_shapes(*[value.shape for value in values])
        return np.broadcast_to(self.compute(*map(compact, values)), shape)

    def _batch(self, *inputs: np.ndarray) -> Any:
        ndim = max(x.ndim for x in inputs) - 1
        return self.fold(*[pad_dims(x, ndim) for x in inputs])

    def backward(
        self, positions: Sequence[int], g: Any, result: Any, *inputs: Any, **attrs: Any
    ) -> list[Any]:
        rules: Any = self.rules
        return [sum_to(rules[i](g, result, *inputs), shape_of(inputs[i])) for i in positions]


def slope(derivative: Callable[..., Any]) -> Callable[..., Any]:
    """The rule for a partial derivative that is given as a function of the result and inputs."""
    return lambda g, *values: mul_zero_wins(g, derivative(*values))


def _same(g: Any, *values: Any) -> Any:
    return g


def _negated(g: Any, *values: Any) -> Any:
    return negative(g)


def inverse(x: Any) -> Any:
    return divide(1.0, x)


# Families of operations that share traits.
_finite = partial(Elementwise, keeps_finite=True)
_linear = partial(_finite, linear_in=EVERY, typing=_numeric)
_product = partial(_finite, is_product=True)
_step = partial(Elementwise, has_derivative=False)
_inequality = partial(_step, typing=_comparing, is_inequality=True)

add = _linear(
    "add", np.add, _same, _same, sign=traits.sign_of_sum, bounds=traits.increasing(np.add)
)
subtract = _linear(
    "subtract", np.subtract, _same, _negated, bounds=lambda a, b: (a[0] - b[1], a[1] - b[0])
)
negative = _linear("negative", np.negative, _negated)
multiply = _product(
    "multiply",
    np.multiply,
    slope(lambda z, a, b: b),
    slope(lambda z, a, b: a),
    typing=_numeric,
    sign=min,
    bounds=traits.product_bounds,
)
# `a * b`, but 0 where `a` is 0, whatever `b` is.
mul_left_zero_wins = _product(
    "scale",
    lambda a, b: np.where(a == 0, 0.0, a * b),
    slope(lambda z, a, b: b),
    slope(lambda z, a, b: a),
)
# A cotangent times a slope, in which either zero wins: the NaN of an unselected branch stays
# there, and sqrt(b * x) has a gradient where the datum x is 0.
mul_zero_wins: Elementwise = _product(
    "chain",
    lambda g, slope: np.where((g == 0) | (slope == 0), 0.0, g * slope),
    slope(lambda z, a, b: b),
    slope(lambda z, a, b: a),
)
divide = Elementwise(
    "divide",
    np.divide,
    slope(lambda z, a, b: inverse(b)),
    slope(lambda z, a, b: -z * inverse(b)),
    linear_in=FIRST,
    sign=min,
)
square = _finite(
    "square", np.square, slope(lambda z, x: 2.0 * x), typing=_numeric, sign=traits.sign_of_size
)
sqrt = Elementwise("sqrt", np.sqrt, slope(lambda z, x: divide(0.5, z)), sign=traits.sign_of_size)
power: Elementwise = Elementwise(
    "power",
    np.power,
    slope(lambda z, x, p: mul_left_zero_wins(p, power(x, subtract(p, 1.0)))),
    slope(lambda z, x, p: mul_left_zero_wins(z, log(x))),
    sign=traits.sign_of_first,
)
abs_ = _finite(
    "abs", np.absolute, slope(lambda z, x: sign(x)), typing=_numeric, sign=traits.sign_of_size
)
sign: Elementwise = _step("sign", np.sign, typing=_numeric, keeps_finite=True)
floor = _step("floor", np.floor)
ceil = _step("ceil", np.ceil)
rint = _step("rint", np.rint)
trunc = _step("trunc", np.trunc)
floor_divide = _step("floor_divide", np.floor_divide, typing=_numeric)
remainder = Elementwise(
    "remainder",
    np.remainder,
    _same,
    slope(lambda z, a, b: -floor_divide(a, b)),
    typing=_numeric,
    bounds=lambda a, b: (np.minimum(b[0] + 1, 0), np.maximum(b[1] - 1, 0)),
)

equal = _step("equal", np.equal, typing=_comparing)
not_equal = _step("not_equal", np.not_equal, typing=_comparing)
less = _inequality("less", np.less)
less_equal = _inequality("less_equal", np.less_equal)
greater = _inequality("greater", np.greater)
greater_equal = _inequality("greater_equal", np.greater_equal)
isnan = _step("isnan", np.isnan, typing=_comparing)
isfinite = _step("isfinite", np.isfinite, typing=_comparing)
logical_and = _step("logical_and", np.logical_and, typing=_logical)
logical_or = _step("logical_or", np.logical_or, typing=_logical)
logical_xor = _step("logical_xor", np.logical_xor, typing=_logical)
logical_not = _step("logical_not", np.logical_not, typing=_logical)
bitwise_and = _step("bitwise_and", lambda a, b: a & b, typing=lambda a, b: ([INT, INT], INT))

where: Elementwise = _finite(
    "where",
    np.where,
    None,
    lambda g, z, condition, a, b: where(condition, g, 0.0),
    lambda g, z, condition, a, b: where(condition, 0.0, g),
    typing=_choosing,
    linear_in=AFTER_FIRST,
    bounds=lambda _, a, b: (np.minimum(a[0], b[0]), np.maximum(a[1], b[1])),
)
# `value` where `ok`, else -inf: a density's mask, which rewrites can lift out of sums.
guard = Elementwise(
    "guard",
    lambda ok, value: np.where(ok, value, -np.inf),
    None,
    lambda g, z, ok, value: where(ok, g, 0.0),
    typing=lambda ok, value: ([BOOL, FLOAT], FLOAT),
    linear_in=AFTER_FIRST,
)
maximum = _finite(
    "maximum",
    np.maximum,
    lambda g, z, a, b: where(greater_equal(a, b), g, 0.0),
    lambda g, z, a, b: where(greater_equal(a, b), 0.0, g),
    typing=_numeric,
    sign=max,
    bounds=traits.increasing(np.maximum),
)
minimum = _finite(
    "minimum",
    np.minimum,
    lambda g, z, a, b: where(less_equal(a, b), g, 0.0),
    lambda g, z, a, b: where(less_equal(a, b), 0.0, g),
    typing=_numeric,
    sign=min,
    bounds=traits.increasing(np.minimum),
)
# `value` broadcast against `like`, whose own values play no part.
fill = _finite(
    "fill",
    lambda like, value: np.broadcast_to(value, broadcast_shapes(like.shape, value.shape)),
    None,
    _same,
    typing=_as_last,
)
stop_gradient = _step("stop_gradient", lambda x: x, typing=_as_last, keeps_finite=True)
to_float = _finite("to_float", lambda x: x, _same, linear_in=EVERY)
to_int = _step("to_int", lambda x: x, typing=lambda x: ([INT], INT), bounds=lambda x: x)
to_bool = _step("to_bool", lambda x: x, typing=_logical)

exp = Elementwise("exp", np.exp, slope(lambda z, x: z), sign=traits.positive)
expm1 = Elementwise("expm1", np.expm1, slope(lambda z, x: exp(x)))
log: Elementwise = Elementwise("log", np.log, slope(lambda z, x: inverse(x)))
log1p = Elementwise("log1p", np.log1p, slope(lambda z, x: inverse(1.0 + x)))
sigmoid: Elementwise = _finite(
    "sigmoid", special.expit, slope(lambda z, x: z * sigmoid(-x)), sign=traits.positive
)
softplus = _finite(
    "softplus", lambda x: np.logaddexp(0.0, x), slope(lambda z, x: sigmoid(x)), sign=traits.positive
)

sin = _finite("sin", np.sin, slope(lambda z, x: cos(x)))
cos: Elementwise = _finite("cos", np.cos, slope(lambda z, x: -sin(x)))
tan = Elementwise("tan", np.tan, slope(lambda z, x: 1.0 + square(z)))
arcsin = Elementwise("arcsin", np.arcsin, slope(lambda z, x: inverse(sqrt((1 - x) * (1 + x)))))
arccos = Elementwise("arccos", np.arccos, slope(lambda z, x: -inverse(sqrt((1 - x) * (1 + x)))))
arctan = Elementwise("arctan", np.arctan, slope(lambda z, x: inverse(1.0 + square(x))))
arctan2 = Elementwise(
    "arctan2",
    np.arctan2,
    slope(lambda z, y, x: x / (square(x) + square(y))),
    slope(lambda z, y, x: -y / (square(x) + square(y))),
)
sinh = Elementwise("sinh", np.sinh, slope(lambda z, x: cosh(x)))
cosh: Elementwise = Elementwise("cosh", np.cosh, slope(lambda z, x: sinh(x)))
tanh = _finite("tanh", np.tanh, slope(lambda z, x: 4.0 * sigmoid(2.0 * x) * sigmoid(-2.0 * x)))
arcsinh = Elementwise("arcsinh", np.arcsinh, slope(lambda z, x: inverse(sqrt(square(x) + 1.0))))
arccosh = Elementwise("arccosh", np.arccosh, slope(lambda z, x: inverse(sqrt((x - 1) * (x + 1)))))
arctanh = Elementwise("arctanh", np.arctanh, slope(lambda z, x: inverse((1 - x) * (1 + x))))

implements(np.positive)(as_expr)


@implements("astype")
def astype(x: Any, dtype: Any) -> Expr:
    """`x` as float64, int64 (towards zero) or bool, whichever is of `dtype`'s kind."""
    x = as_expr(x)
    cast = {"f": to_float, "i": to_int, "u": to_int, "b": to_bool}[np.dtype(dtype).kind]
    return x if cast.typing(x)[1] == x.dtype else cast(x)
