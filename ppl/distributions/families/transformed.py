"""The distribution of a monotone function of one variable, by a change of variables."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from ppl import math as pmath
from ppl.distributions.base import Distribution
from ppl.distributions.constraints import (
    Integers,
    Interval,
    Vector,
    all_of,
    always,
    arrays_of,
    every,
    real,
)
from ppl.distributions.drawing import Values, evaluated
from ppl.distributions.families.components import conditions_of, joint_shape
from ppl.distributions.families.truncated import Censored
from ppl.distributions.special import HALF_LOG_TWO_PI, LOG_PI, LOG_TWO, unaliased
from ppl.distributions.symbolic import Draw
from ppl.distributions.transforms import Transform, log_sigmoid_slope
from ppl.graph import Expr, Placeholder, Shape, all_values, as_expr, constant_value, ops
from ppl.graph.analysis.values import is_nonnegative


class Monotone(NamedTuple):
    """y = apply(x, c). `log_slope(x, y, c)` is log |dy/dx|, and `sign(c)` has the slope's sign."""

    apply: Callable[..., Any]
    invert: Callable[..., Any]
    log_slope: Callable[..., Any]
    sign: Callable[[Expr], Any] = lambda c: 1.0
    lowest: float = -math.inf  # of x
    highest: float = math.inf


def _plain(apply: Any, invert: Any, log_slope: Any, *domain: float) -> Monotone:
    """An increasing function of x alone."""
    rules = (lambda x, c: apply(x)), (lambda y, c: invert(y)), (lambda x, y, c: log_slope(x, y))
    return Monotone(*rules, lambda c: 1.0, *domain)


def _log_abs(x: Expr) -> Expr:
    return ops.log(ops.abs_(x))


def _odd_power(x: Expr, c: Any) -> Expr:
    return ops.sign(x) * ops.abs_(x) ** c


def _power_slope(x: Expr, y: Expr, c: Expr) -> Expr:
    return _log_abs(c) + pmath.xlogy(c - 1, ops.abs_(x))


FUNCTIONS = {
    "x + c": Monotone(ops.add, ops.subtract, lambda x, y, c: 0.0),
    "c - x": Monotone(lambda x, c: c - x, lambda y, c: c - y, lambda x, y, c: 0.0, lambda c: -1.0),
    "x * c": Monotone(ops.multiply, ops.divide, lambda x, y, c: _log_abs(c), lambda c: c),
    "x ** c": Monotone(ops.power, lambda y, c: y ** (1 / c), _power_slope, lambda c: c, 0.0),
    "x ** odd": Monotone(_odd_power, lambda y, c: _odd_power(y, 1 / c), _power_slope),
    "exp": _plain(ops.exp, ops.log, lambda x, y: x),
    "expm1": _plain(ops.expm1, ops.log1p, lambda x, y: x),
    "log": _plain(ops.log, ops.exp, lambda x, y: -y, 0.0),
    "log1p": _plain(ops.log1p, ops.expm1, lambda x, y: -y, -1.0),
    "sigmoid": _plain(ops.sigmoid, pmath.logit, lambda x, y: log_sigmoid_slope(x)),
    "logit": _plain(pmath.logit, ops.sigmoid, lambda x, y: -log_sigmoid_slope(y), 0.0, 1.0),
    "softplus": _plain(
        ops.softplus, lambda y: y + ops.log(-ops.expm1(-y)), lambda x, y: -ops.softplus(-x)
    ),
    "tanh": _plain(ops.tanh, ops.arctanh, lambda x, y: 2 * LOG_TWO + log_sigmoid_slope(2 * x)),
    "arctanh": _plain(ops.arctanh, ops.tanh, lambda x, y: -ops.log1p(-x * x), -1.0, 1.0),
    "sinh": _plain(ops.sinh, ops.arcsinh, lambda x, y: 0.5 * ops.log1p(y * y)),
    "arcsinh": _plain(ops.arcsinh, ops.sinh, lambda x, y: -0.5 * ops.log1p(x * x)),
    "arctan": _plain(ops.arctan, ops.tan, lambda x, y: -ops.log1p(x * x)),
    "erf": _plain(ops.erf, ops.erfinv, lambda x, y: LOG_TWO - LOG_PI / 2 - x * x),
    "ndtr": _plain(ops.ndtr, ops.ndtri, lambda x, y: -HALF_LOG_TWO_PI - x * x / 2),
    "ndtri": _plain(ops.ndtri, ops.ndtr, lambda x, y: HALF_LOG_TWO_PI + y * y / 2, 0.0, 1.0),
}


def _is_nonnegative(x: Expr) -> bool:
    """By its graph, or by the support of the variable that it is."""
    distribution = getattr(unaliased(x), "distribution", None)
    lower = None if distribution is None else distribution.support.lower
    return is_nonnegative(x) or (lower is not None and is_nonnegative(lower))


def _ends(base: Distribution) -> tuple[Expr, Expr]:
    support = base.support
    while isinstance(support, Vector):
        support = support.element
    if not isinstance(support, Interval):
        raise ValueError(f"the elements of a {type(base).__name__} are tied by its support")
    lower = -math.inf if support.lower is None else support.lower
    return as_expr(lower), as_expr(math.inf if support.upper is None else support.upper)


class _Mapped(Transform):
    """A function of the base's own natural value, whichever way it slopes."""

    name = "mapped"

    def __init__(self, function: str, c: Expr, inner: Transform | None) -> None:
        self.function, self.c, self.inner = function, c, inner

    def _base(self, u: Any) -> Expr:
        return as_expr(u) if self.inner is None else self.inner.backward(u)

    def forward(self, x: Any) -> Expr:
        base = FUNCTIONS[self.function].invert(as_expr(x), self.c)
        return base if self.inner is None else self.inner.forward(base)

    def backward(self, u: Any) -> Expr:
        return FUNCTIONS[self.function].apply(self._base(u), self.c)

    def jacobian_det(self, u: Any) -> Expr:
        y = self.backward(u)
        slope = ops.fill(y, FUNCTIONS[self.function].log_slope(self._base(u), y, self.c) + 0.0)
        return slope if self.inner is None else slope + self.inner.jacobian_det(u)


class Transformed(Distribution):
    """One of the `FUNCTIONS` of each element of `base`, with the operand `c`."""

    base: Distribution
    function: str
    c: Expr

    @staticmethod
    def parametrise(base: Any, function: str, c: Any = 0.0) -> dict[str, Any]:
        rule, c, name = FUNCTIONS[function], as_expr(c), type(base).__name__
        if base.has_point_masses:
            raise ValueError(f"a function of a {name} with point masses has no derived density")
        if base.discrete and (function not in ("x + c", "c - x") or c.dtype.kind == "f"):
            raise ValueError(f"only a whole number may be added to the discrete {name}")
        lower, upper = _ends(base)
        is_above = always(lower >= rule.lowest) or (rule.lowest <= 0 and _is_nonnegative(lower))
        if not (is_above or rule.lowest == -math.inf) or not (
            rule.highest == math.inf or always(upper <= rule.highest)
        ):
            raise ValueError(f"`{function}` is not monotone and finite for all values of a {name}")
        shared = {"event_ndim": base.event_ndim, "discrete": base.discrete}
        return {"base": base, "function": function, "c": c, **shared}

    def event_shape(self) -> Shape:
        return self.base.shape[len(self.base.shape) - self.event_ndim :]

    def _batch_shape(self) -> Shape:
        shape = joint_shape(dist=self.base.shape, operand=self.c.shape)
        return shape[: len(shape) - self.event_ndim]

    def conditions(self) -> dict[str, Expr]:
        sign = as_expr(FUNCTIONS[self.function].sign(self.c))
        flat = {} if always(sign != 0) else {"a factor must not be 0": sign != 0}
        return conditions_of("dist", self.base) | {
            message: every(holds, self.event_ndim) for message, holds in flat.items()
        }

    def _either(self, rising: Expr, falling: Expr) -> Expr:
        sign = as_expr(FUNCTIONS[self.function].sign(self.c))
        if _is_nonnegative(sign) or always(sign < 0):
            return rising if _is_nonnegative(sign) else falling
        return ops.where(sign > 0, rising, falling)

    @property
    def support(self) -> Any:
        rule, ends = FUNCTIONS[self.function], _ends(self.base)
        is_affine = self.function in ("x + c", "c - x", "x * c")
        low, high = (_end(end, rule.apply(end, self.c), is_affine, self) for end in ends)
        if all(all_values(end, np.isinf) for end in ends) and is_affine:
            support: Any = Integers() if self.discrete else real
        elif self.discrete:
            support = Integers(self._either(low, high), self._either(high, low))
        else:
            mapped = _Mapped(self.function, self.c, self.base.support.transform())
            support = Interval(self._either(low, high), self._either(high, low), transform=mapped)
        return arrays_of(support, self.event_ndim)

    def log_density(self, y: Expr) -> Expr:
        rule = FUNCTIONS[self.function]
        x = rule.invert(y, self.c)
        density = self.base.logp(x)
        if self.discrete:
            return density
        slope = ops.fill(x, rule.log_slope(x, y, self.c) + 0.0)
        slope = pmath.sum(slope, axis=tuple(range(-self.event_ndim, 0)))
        return ops.guard(all_of(every(ops.isfinite(x), self.event_ndim)), density - slope)

    def _tails(self, y: Expr) -> tuple[Expr, Expr]:
        x = FUNCTIONS[self.function].invert(y, self.c)
        before = x - 1 if self.discrete else x
        cdf = self._either(self.base.logcdf(x), self.base.logsf(before))
        return cdf, self._either(self.base.logsf(x), self.base.logcdf(before))

    def log_cdf(self, y: Expr) -> Expr:
        return self._tails(y)[0]

    def log_sf(self, y: Expr) -> Expr:
        return self._tails(y)[1]

    def start(self) -> Expr:
        return FUNCTIONS[self.function].apply(self.base.initial_value(), self.c)

    def _draw_batch(
        self, rng: np.random.Generator, draws: int, values: Values, shape: Shape
    ) -> np.ndarray:
        x = Placeholder("x", shape, self.dtype)
        given = {**values, x: self.base.draw_batch(rng, draws, values, shape)}
        return evaluated([FUNCTIONS[self.function].apply(x, self.c)], given, draws)[0]


def _end(end: Expr, image: Expr, is_affine: bool, mapped: Transformed) -> Expr:
    """An end's image, as a constant where it is infinite or 0 whatever a random operand is."""
    is_fixed = all_values(end, np.isinf) and is_affine
    if mapped.function in ("x * c", "x ** c"):
        is_fixed = (all_values(end, np.isinf) or always(end == 0)) and _is_nonnegative(mapped.c)
    return FUNCTIONS[mapped.function].apply(end, as_expr(1.0)) if is_fixed else image


def derived(result: Expr, leaf: Draw, moving: set[Expr]) -> Distribution:
    """The distribution of `result`, in which the nodes `moving` depend on the draw `leaf`."""
    node = unaliased(result)
    if node is leaf:
        return leaf.distribution
    op, inputs = node.op, node.inputs
    if op is ops.subtract and inputs[0].op is ops.log and node is pmath.logit(inputs[0].inputs[0]):
        return Transformed.dist(derived(inputs[0].inputs[0], leaf, moving), "logit")
    places = [i for i, x in enumerate(inputs) if x in moving]
    if len(places) > 1:
        raise ValueError(f"both sides of `{op.name}` depend on the draw")
    (place,), c = places, inputs[1 - places[0]] if len(inputs) == 2 else None
    base = derived(inputs[place], leaf, moving)
    if op in (ops.maximum, ops.minimum):
        return Censored.dist(base, **{"lower" if op is ops.maximum else "upper": c})
    for function, operand in _steps(op, place, c):
        base = Transformed.dist(base, function, operand)
    return base


def _steps(op: Any, place: int, c: Any) -> list[tuple[str, Any]]:
    """An operation, with the draw at this place among its inputs, as `FUNCTIONS`."""
    if op is ops.add or (op.is_product and op.is_elementwise):
        return [("x + c" if op is ops.add else "x * c", c)]
    if op is ops.subtract:
        return [("c - x", c) if place else ("x + c", -c)]
    if op is ops.divide:
        return [("x ** c", -1.0), ("x * c", c)] if place else [("x * c", 1 / c)]
    if op is ops.power:
        power = constant_value(c)
        is_odd = power is not None and bool(((power > 0) & (power % 2 == 1)).all())
        if place:
            return [("x * c", ops.log(c)), ("exp", 0.0)]
        return [("x ** odd" if is_odd else "x ** c", c)]
    fixed = {ops.negative: ("c - x", 0), ops.square: ("x ** c", 2.0), ops.sqrt: ("x ** c", 0.5)}
    if op in fixed or op.name in FUNCTIONS:
        return [fixed.get(op, (op.name, 0.0))]
    if op is ops.broadcast_to:
        return []
    raise ValueError(f"`{op.name}` is not a monotone function whose inverse is known")
