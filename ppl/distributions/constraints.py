"""Constraints: the supports of distributions and the domains of their parameters.

One declaration gives the default transform, the check of arguments and data, the mask that
makes a density -inf, and inputs for tests:

    domains = {"scale": constraints.positive, "trials": constraints.Integers(1, 10)}
"""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from ppl import math as pmath
from ppl.distributions import context, transforms
from ppl.distributions.ordered_between import OrderedBetween
from ppl.distributions.special import unaliased
from ppl.distributions.transforms import Transform
from ppl.graph import Expr, Op, all_values, as_expr, constant_value, ops

__all__ = [
    "Constraint",
    "Integers",
    "Interval",
    "Vector",
    "extended_real",
    "nonnegative",
    "nonnegative_whole",
    "ordered_vector",
    "positive",
    "positive_vector",
    "positive_whole",
    "real",
    "real_vector",
    "simplex",
    "unit_interval",
    "weights",
    "whole",
]

TRUE = as_expr(True)
# Wide enough for weights that were held as float32.
SIMPLEX_TOLERANCE = 1e-6
# These need no test, which would cost an exponential for each row of data.
_RANGES: dict[Op, tuple[float, float]] = {
    ops.exp: (0.0, math.inf),
    ops.softplus: (0.0, math.inf),
    ops.sigmoid: (0.0, 1.0),
}


class Constraint:
    """A set of values. Its `str` completes the sentence "x must be ..."."""

    event_ndim = 0
    lower: Expr | None = None
    upper: Expr | None = None

    def holds(self, x: Expr) -> Expr:
        """Whether each event of `x` is in the set."""
        raise NotImplementedError

    def transform(self) -> Transform | None:
        """The map from the set to unconstrained values, if it needs one."""
        return None

    def ordered_transform(self) -> Transform:
        """The map from the increasing vectors of the set."""
        if self.transform() is not None:
            raise ValueError(f"the ordered transform does not apply to a value that is {self}")
        return transforms.ordered

    def narrowed(self, transform: Transform) -> Transform:
        """A chosen transform, kept within the set where that leaves it of the same kind."""
        return self.ordered_transform() if isinstance(transform, transforms.Ordered) else transform

    def example(self, u: np.ndarray) -> np.ndarray:
        """A member of the set, made from arbitrary reals."""
        transform = self.transform()
        return u if transform is None else np.asarray(transform.backward(as_expr(u)).eval())


class Interval(Constraint):
    """Real numbers from `lower` to `upper`, each of which may be absent or random.

    The bounds belong to the set, unless it is `open_below` or `open_above`. `transform` replaces
    the one that the bounds imply.

    >>> support = constraints.Interval(-1, 1)
    """

    def __init__(
        self,
        lower: Any = None,
        upper: Any = None,
        *,
        open_below: bool = False,
        open_above: bool = False,
        transform: Transform | None = None,
    ) -> None:
        self.lower, self.upper = _bound(lower, -math.inf), _bound(upper, math.inf)
        self.open_below, self.open_above = open_below, open_above
        self._transform = transform

    def holds(self, x: Expr) -> Expr:
        x = as_expr(x)
        least, most = _RANGES.get(unaliased(x).op, (-math.inf, math.inf))
        tests = []
        if (value := constant_value(x)) is not None and not np.isfinite(value).all():
            tests.append(as_expr(np.isfinite(value)))
        if self.lower is not None and not all_values(self.lower, lambda end: end <= least):
            tests.append(x > self.lower if self.open_below else x >= self.lower)
        if self.upper is not None and not all_values(self.upper, lambda end: end >= most):
            tests.append(x < self.upper if self.open_above else x <= self.upper)
        return all_of(*tests)

    def transform(self) -> Transform | None:
        if self._transform is not None:
            return self._transform
        if self.lower is None:
            return None if self.upper is None else transforms.UpperBound(self.upper)
        if self.upper is None:
            return transforms.LowerBound(self.lower)
        return transforms.Interval(self.lower, self.upper)

    def ordered_transform(self) -> Transform:
        bounds = [bound for bound in (self.lower, self.upper) if bound is not None]
        if not bounds:
            return transforms.ordered
        lower = -math.inf if self.lower is None else self.lower
        upper = math.inf if self.upper is None else self.upper
        if any(bound.shape[-1:] not in ((), (1,)) for bound in bounds):
            return OrderedBetween(lower, upper)
        increasing = transforms.Interval(lower, upper)
        return transforms.Chain([increasing, transforms.ordered], name="ordered")

    def narrowed(self, transform: Transform) -> Transform:
        links: Any = getattr(transform, "transform_list", ())
        sorts = transform.sorts and len(links) == 2 and links[0].bounds is not None
        if not (sorts or isinstance(transform, transforms.Interval)):
            return super().narrowed(transform)
        lower, upper = (links[0] if sorts else transform).bounds
        both = _inner(lower, self.lower, pmath.maximum), _inner(upper, self.upper, pmath.minimum)
        if both[0] is lower and both[1] is upper:
            return transform
        if not sorts:
            return transforms.Interval(*both)
        return transforms.Chain([Interval(*both).ordered_transform()], name=transform.name)

    def __str__(self) -> str:
        low, high = _spelt(self.lower, "its lower bound"), _spelt(self.upper, "its upper bound")
        if low and high and not (self.open_below or self.open_above):
            return f"between {low} and {high}"
        if low == "0" and not high:
            return "positive and finite" if self.open_below else "non-negative and finite"
        limits = [
            low and f"{'above' if self.open_below else 'at least'} {low}",
            high and f"{'below' if self.open_above else 'at most'} {high}",
        ]
        return " and ".join(filter(None, limits)) or "finite"


class Integers(Interval):
    """Whole numbers from `lower` to `upper`, each of which may be absent or random.

    >>> support = constraints.Integers(1, 6)
    """

    def holds(self, x: Expr) -> Expr:
        x = as_expr(x)
        is_whole = ops.equal(ops.floor(x), x) if x.dtype.kind == "f" else TRUE
        return all_of(super().holds(x), is_whole)

    def transform(self) -> None:
        return None

    def example(self, u: np.ndarray) -> np.ndarray:
        return np.round(Interval(self.lower, self.upper).example(u)).astype(np.int64)

    def __str__(self) -> str:
        if self.lower is None and self.upper is None:
            return "a whole number"
        return f"a whole number that is {super().__str__().removesuffix(' and finite')}"


class ExtendedReal(Constraint):
    """Any number, infinity included."""

    def holds(self, x: Expr) -> Expr:
        value = constant_value(x)
        return TRUE if value is None else as_expr(~np.isnan(value))

    def __str__(self) -> str:
        return "a number"


class Vector(Constraint):
    """Vectors, along the last axis, whose elements all meet another constraint.

    >>> domains = {"rates": constraints.Vector(constraints.positive)}
    """

    def __init__(self, element: Constraint) -> None:
        self.element = element
        self.event_ndim = element.event_ndim + 1

    def holds(self, x: Expr) -> Expr:
        return every(self.element.holds(x), 1)

    def transform(self) -> Transform | None:
        return self.element.transform()

    def ordered_transform(self) -> Transform:
        return self.element.ordered_transform()

    def example(self, u: np.ndarray) -> np.ndarray:
        return self.element.example(u)

    def __str__(self) -> str:
        return f"{self.element} in every element"


class Weights(Constraint):
    """Vectors that a division by their sum makes into probabilities."""

    event_ndim = 1

    def holds(self, x: Expr) -> Expr:
        # A random vector of zeros gives 0 / 0 in the density, which the sampler rejects.
        value = constant_value(x)
        has_mass = TRUE if value is None else as_expr(value.sum(axis=-1) > 0)
        return all_of(every(nonnegative.holds(x), 1), has_mass)

    def example(self, u: np.ndarray) -> np.ndarray:
        return np.exp(u)

    def __str__(self) -> str:
        return "non-negative, finite and not all zero"


class Simplex(Constraint):
    """Vectors of probabilities."""

    event_ndim = 1

    def holds(self, x: Expr) -> Expr:
        sums_to_one = ops.abs_(pmath.sum(x, axis=-1) - 1) <= SIMPLEX_TOLERANCE
        return all_of(every(nonnegative.holds(x), 1), sums_to_one)

    def transform(self) -> Transform:
        return transforms.stick_breaking

    def example(self, u: np.ndarray) -> np.ndarray:
        return np.exp(u) / np.exp(u).sum(axis=-1, keepdims=True)

    def __str__(self) -> str:
        return "non-negative, with a sum of 1"


class OrderedVector(Constraint):
    """Vectors that never decrease."""

    event_ndim = 1

    def holds(self, x: Expr) -> Expr:
        x = as_expr(x)
        return every(x[..., 1:] >= x[..., :-1], 1) if x.shape[-1] > 1 else TRUE

    def transform(self) -> Transform:
        return transforms.ordered

    def ordered_transform(self) -> Transform:
        return transforms.ordered

    def __str__(self) -> str:
        return "in increasing order"


def arrays_of(element: Constraint, ndim: int) -> Constraint:
    """Arrays with `ndim` more axes, whose elements all meet a constraint."""
    return Vector(arrays_of(element, ndim - 1)) if ndim else element


def always(condition: Expr) -> bool:
    """Whether a condition is known to hold everywhere, whatever the random variables are."""
    return all_values(condition, np.asarray)


def all_of(*conditions: Expr) -> Expr:
    """The conjunction, without the conditions that always hold."""
    result = TRUE
    for condition in conditions:
        if not always(condition):
            result = condition if result is TRUE else ops.logical_and(result, condition)
    return result


def every(condition: Expr, ndim: int) -> Expr:
    """Whether a condition holds all along its last `ndim` axes."""
    if always(condition):
        return TRUE
    return pmath.all(condition, axis=tuple(range(-min(ndim, condition.ndim), 0)))


def checked(name: str, value: Any, constraint: Constraint, masked: bool = False) -> Expr:
    """A parameter as an expression; an error if it is a constant that breaks the constraint.

    Where faults are collected, invalid numbers become NaN, and so does what is derived from them.
    A `masked` parameter stays as it is, since its distribution tests it again.
    """
    if hasattr(value, "draw_batch") and not isinstance(value, Expr):
        raise TypeError(
            f"{name} is a distribution; give it a name, without .dist, to make it a variable"
        )
    try:
        parameter = as_expr(value)
    except (TypeError, ValueError) as error:
        raise TypeError(f"{name} must be a number, an array or an expression: {error}") from None
    if parameter.ndim < constraint.event_ndim:
        kind = "a vector" if constraint.event_ndim == 1 else "a matrix"
        raise ValueError(f"{name} must be {kind}, but has shape {parameter.shape}")
    numbers = constant_value(parameter)
    if numbers is not None:
        valid = constant_value(constraint.holds(parameter))
        if valid is not None and not valid.all():
            message = f"{name} must be {constraint}, but {offender(name, numbers, valid)}"
            if constraint.event_ndim and not masked:
                raise ValueError(message)
            context.report_fault(message)
            return parameter if masked else ops.where(valid, parameter, math.nan)
    return parameter


def offender(name: str, values: np.ndarray, valid: np.ndarray) -> str:
    """Words for the first value that is not valid, such as "sigma[2] is -1.0"."""
    index = tuple(int(i) for i in np.unravel_index(np.argmin(valid), np.shape(valid)))
    label = f"{name}[{', '.join(map(str, index))}]" if index else "it"
    return f"{label} is {np.array2string(np.asarray(values[index]), threshold=10)}"


def _bound(bound: Any, absent: float) -> Expr | None:
    if bound is None:
        return None
    bound = as_expr(bound)
    value = constant_value(bound)
    return None if value is not None and value.size and (value == absent).all() else bound


def _inner(given: Any, own: Expr | None, pick: Callable[..., Expr]) -> Any:
    """The tighter of two bounds: `given` itself, if it is known to be that."""
    if own is None or own is given:
        return given
    if given is None:
        return own
    return given if always((tighter := pick(given, own)) == given) else tighter


def _spelt(bound: Expr | None, otherwise: str) -> str:
    if bound is None:
        return ""
    value = constant_value(bound)
    return f"{value.item():.12g}" if value is not None and value.size == 1 else otherwise


real = Interval()
extended_real = ExtendedReal()
positive = Interval(0.0, open_below=True, transform=transforms.log)
nonnegative = Interval(0.0, transform=transforms.log)
unit_interval = Interval(0.0, 1.0, transform=transforms.logodds)
open_unit_interval = Interval(
    0.0, 1.0, open_below=True, open_above=True, transform=transforms.logodds
)
whole = Integers()
nonnegative_whole = Integers(0)
positive_whole = Integers(1)
real_vector = Vector(real)
positive_vector = Vector(positive)
weights = Weights()
simplex = Simplex()
ordered_vector = OrderedVector()
