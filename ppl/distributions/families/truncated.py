"""Distributions that are another one held between bounds: Bound, Truncated and Censored."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from ppl import math as pmath
from ppl.common.errors import naming
from ppl.distributions.arguments import Component, Shape
from ppl.distributions.base import Distribution
from ppl.distributions.constraints import Integers, Interval, checked, extended_real
from ppl.distributions.drawing import Values
from ppl.distributions.families.components import as_component, conditions_of, has_cdf, joint_shape
from ppl.distributions.quantiles import first_where
from ppl.distributions.special import LOG_TWO, as_number
from ppl.graph import Expr, Placeholder, as_expr, evaluate_batch, ops, stabilise

# Draws are by rejection at first; those that are left then come from inverting the cdf, or, if
# there is none, from more rejection.
REJECTION_ROUNDS = 30
MAX_REJECTION_ROUNDS = 10_000
# Without a cdf, this many draws of each element estimate the mass between its bounds.
MASS_DRAWS = 32


class _Restricted(Distribution):
    """A univariate distribution, `base`, with inclusive bounds, of which either may be absent."""

    domains = {"lower": extended_real, "upper": extended_real}
    base: Distribution

    @staticmethod
    def parametrise(dist: Component, lower: Any = None, upper: Any = None) -> dict[str, Any]:
        dist = as_component("dist", dist, scalar=True)
        given = Interval(
            None if lower is None else checked("lower", lower, extended_real),
            None if upper is None else checked("upper", upper, extended_real),
        )
        lower, upper = given.lower, given.upper
        if dist.discrete:
            lower = lower if lower is None or lower.dtype.kind != "f" else ops.ceil(lower)
            upper = upper if upper is None or upper.dtype.kind != "f" else ops.floor(upper)
        return {"base": dist, "lower": lower, "upper": upper, "discrete": dist.discrete}

    def relations(self, lower: Any = None, upper: Any = None) -> dict[str, Expr]:
        support = self.support
        if support.lower is None or support.upper is None:
            return {}
        message = f"lower must be below upper, and leave some of the {type(self.base).__name__}"
        gap = support.upper - support.lower
        return {message: gap >= 0 if self.discrete or self.has_point_masses else gap > 0}

    @property
    def has_point_masses(self) -> bool:
        return self.base.has_point_masses

    def has_atom_at(self, x: Expr) -> Expr:
        return ops.logical_and(self.base.has_atom_at(x), self.support.holds(x))

    @property
    def support(self) -> Interval:
        own = self.base.support
        lower = _tighter(own.lower, self.params.get("lower"), pmath.maximum)
        upper = _tighter(own.upper, self.params.get("upper"), pmath.minimum)
        return (Integers if self.discrete else Interval)(lower, upper)

    def _batch_shape(self) -> Shape:
        return joint_shape(dist=self.base.shape, **{k: x.shape for k, x in self.params.items()})

    def conditions(self) -> dict[str, Expr]:
        return conditions_of("dist", self.base) | super().conditions()

    def start(self, **bounds: Expr) -> Expr:
        """That of `base` if it lies inside, and else a point that does."""
        start, support = self.base.initial_value(), self.support
        if self.discrete:
            return pmath.clip(start, support.lower, support.upper)
        if (transform := support.transform()) is None:
            return start
        return ops.where(
            ops.isfinite(transform.forward(start)), start, transform.backward(as_expr(0.0))
        )

    def _limits(self, draws: int, values: Values, shape: Shape) -> tuple[Any, Any]:
        bounds = self.parameter_values(draws, values, shape)
        return bounds.get("lower", -math.inf), bounds.get("upper", math.inf)

    def _log_from(self, x: Expr) -> Expr:
        """log P(X >= x) under `base`."""
        return self._with_atom(self.base.logsf(x - 1 if self.discrete else x), x)

    def _with_atom(self, log_probability: Expr, x: Expr | None) -> Expr:
        """Add the mass that a continuous `base` has at `x`."""
        if x is None or not self.base.has_point_masses:
            return log_probability
        return pmath.logaddexp(log_probability, self.base.log_mass(x))


def _tighter(own: Expr | None, given: Expr | None, pick: Callable[..., Expr]) -> Expr | None:
    return given if own is None else own if given is None else pick(own, given)


def _with_cdf(dist: Component, lower: Any = None, upper: Any = None) -> dict[str, Any]:
    parameters = _Restricted.parametrise(dist, lower, upper)
    if not has_cdf(parameters["base"]):
        raise TypeError(
            f"it needs a logcdf, which {type(dist).__name__} lacks. For a prior with fixed "
            "parameters, pm.Bound gives the same posterior as truncation"
        )
    return parameters


class _Cut(_Restricted):
    """The values outside the bounds are left out."""

    def _log_between(self, above: Expr | None, upto: Expr | None) -> Expr:
        """log P(above < X <= upto) under `base`, from the tail in which nothing cancels."""
        base = self.base
        if above is None:
            return as_expr(0.0) if upto is None else base.logcdf(upto)
        if upto is None:
            return base.logsf(above)
        before = base.logcdf(above)
        from_left = pmath.logdiffexp(pmath.maximum(base.logcdf(upto), before), before)
        after = base.logsf(upto)
        from_right = pmath.logdiffexp(pmath.maximum(base.logsf(above), after), after)
        return ops.where(before < -LOG_TWO, from_left, from_right)

    def _log_upto(self, x: Expr | None) -> Expr:
        """log P(lower <= X <= x) under `base`."""
        lower = self.params.get("lower")
        above = lower - 1 if self.discrete and lower is not None else lower
        return self._with_atom(self._log_between(above, x), lower)

    def _log_inside(self) -> Expr:
        return self._log_upto(self.params.get("upper"))

    def _draw_batch(
        self, rng: np.random.Generator, draws: int, values: Values, shape: Shape
    ) -> np.ndarray:
        lower, upper = (
            np.broadcast_to(x, (draws, *shape)) for x in self._limits(draws, values, shape)
        )
        result, missing = np.empty((draws, *shape)), np.ones((draws, *shape), bool)
        invertible = has_cdf(self.base)
        for attempt in range(REJECTION_ROUNDS + 1 if invertible else MAX_REJECTION_ROUNDS):
            rows = np.flatnonzero(missing.reshape(draws, math.prod(shape)).any(axis=1))
            if not rows.size:
                return result
            some = {leaf: x if len(x) == 1 else x[rows] for leaf, x in values.items()}
            if invertible and attempt == REJECTION_ROUNDS:
                inverted = self._inverted(rng, some, lower[rows], upper[rows])
                result[rows] = np.where(missing[rows], inverted, result[rows])
                return result
            proposals = self.base.draw_batch(rng, rows.size, some, shape)
            result[rows] = np.where(missing[rows], proposals, result[rows])
            missing[rows] &= ~((proposals >= lower[rows]) & (proposals <= upper[rows]))
        raise ValueError(
            f"its {type(self.base).__name__} almost never falls between the bounds, and has no "
            "logcdf to draw by"
        )

    def _inverted(
        self, rng: np.random.Generator, values: Values, lower: np.ndarray, upper: np.ndarray
    ) -> np.ndarray:
        x = Placeholder("x", lower.shape[1:])
        mass, below_x = stabilise([self._log_inside(), self._log_upto(x)])
        mass = ops.fill(x, mass)

        def at(expression: Expr, points: np.ndarray) -> np.ndarray:
            return evaluate_batch([expression], {**values, x: points}, len(points))[0]

        target = at(mass, lower) - rng.standard_exponential(lower.shape)
        if not np.isfinite(target).all():
            raise ValueError("there is no probability between its bounds")
        found = first_where(lambda points: at(below_x, points) >= target, lower, upper)
        return np.floor(found) if self.discrete else found


class Truncated(_Cut):
    """The distribution `dist`, given that the value lies from `lower` to `upper`.

    Unlike `Bound` it is normalised, so it suits data from which the values outside are absent.

        pm.Truncated("size", pm.Gamma.dist(alpha, beta), lower=2.0, observed=sizes)
    """

    parametrise = staticmethod(_with_cdf)

    def _renormalised(self, log_probability: Expr) -> Expr:
        mass = self._log_inside()
        return log_probability - ops.where(mass > -math.inf, mass, math.inf)

    def log_density(self, x: Expr, **bounds: Expr) -> Expr:
        return self._renormalised(self.base.logp(x))

    def log_cdf(self, x: Expr, **bounds: Expr) -> Expr:
        return self._renormalised(self._log_upto(x))

    def log_sf(self, x: Expr, **bounds: Expr) -> Expr:
        return self._renormalised(self._log_between(x, bounds.get("upper")))


class Bound(_Cut):
    """A prior that is zero outside `lower` and `upper`, and is not renormalised.

    Given a class, it returns a maker of bounded variables. Where the parameters or the bounds
    are themselves random, it favours those that leave more between the bounds, and `Truncated` is
    usually what is meant. As a component of another distribution it is `Truncated`.

    In the form with a name first, `dist` is a `.dist(...)`. Either bound may be left out.

        slope = pm.Bound(pm.Normal, lower=0)("slope", mu=0, sigma=1)
        slope = pm.Bound("slope", pm.Normal.dist(0, 1), lower=0)
    """

    is_normalised = False

    def __new__(cls, *args: Any, **kwargs: Any) -> Any:
        if "distribution" in kwargs or (args and isinstance(args[0], type)):
            return _BoundMaker(*args, **kwargs)
        return super().__new__(cls, *args, **kwargs)

    def observing(self, data: Expr) -> Bound:
        raise ValueError(
            "a Bound is not normalised, so it cannot be observed. Use pm.Truncated, or "
            "pm.Censored for values cut at a limit"
        )

    def normalised(self) -> Truncated:
        """The distribution that its draws have."""
        if not has_cdf(self.base):
            raise TypeError(
                f"a Bound must be normalised to be a component, and {type(self.base).__name__} "
                "lacks the logcdf for that"
            )
        truncated = object.__new__(Truncated)
        vars(truncated).update(vars(self))
        return truncated

    def log_density(self, x: Expr, **bounds: Expr) -> Expr:
        return self.base.logp(x)

    def log_total_mass(self, rng: np.random.Generator, draws: int, values: Values) -> np.ndarray:
        if has_cdf(self.base):
            total = ops.broadcast_to(self._log_inside(), shape=self.shape).sum()
            return evaluate_batch(stabilise([total]), values, draws)[0]
        lower, upper = self._limits(draws, values, self.shape)
        inside = np.zeros((draws, *self.shape))
        for _ in range(MASS_DRAWS):
            x = self.base.draw_batch(rng, draws, values, self.shape)
            inside += (x >= lower) & (x <= upper)
        with np.errstate(divide="ignore"):
            return np.log(inside / MASS_DRAWS).reshape(draws, -1).sum(axis=1)


class _BoundMaker:
    """What `Bound(pm.Normal, lower, upper)` returns. It is called as `pm.Normal` is."""

    _OPTIONS = "shape", "size", "dims", "observed", "initval", "testval", "transform", "model"

    def __init__(self, distribution: Any, lower: Any = None, upper: Any = None) -> None:
        if not (isinstance(distribution, type) and issubclass(distribution, Distribution)):
            raise TypeError(f"Bound takes a class such as pm.Normal, not {distribution!r}")
        self.distribution, self.lower, self.upper = distribution, lower, upper

    def _arguments(self, args: tuple, kwargs: dict[str, Any]) -> dict[str, Any]:
        options = {key: kwargs.pop(key) for key in self._OPTIONS if key in kwargs}
        base = self.distribution.dist(*args, **kwargs)
        return {"dist": base, "lower": self.lower, "upper": self.upper, **options}

    def __call__(self, name: str, *args: Any, **kwargs: Any) -> Expr:
        with naming(name, family="Bound"):
            arguments = self._arguments(args, kwargs)
        return Bound(name, **arguments)

    def dist(self, *args: Any, **kwargs: Any) -> Bound:
        return Bound.dist(**self._arguments(args, kwargs))


class Censored(_Restricted):
    """A value of `dist` that is recorded as `lower` if below it, and as `upper` if above it.

    The bounds may differ between rows; infinite ones leave a row uncensored.

        pm.Censored("time", pm.Weibull.dist(k, scale), upper=end_of_study, observed=times)
    """

    parametrise = staticmethod(_with_cdf)

    def relations(self, lower: Any = None, upper: Any = None) -> dict[str, Expr]:
        if lower is None or upper is None:
            return {}
        return {"lower must be below upper": lower <= upper if self.discrete else lower < upper}

    @property
    def has_point_masses(self) -> bool:
        return not self.discrete and (bool(self.params) or super().has_point_masses)

    @property
    def support(self) -> Interval:
        """That of `base`, clipped: a bound beyond all its values is the only value."""
        inside, own = super().support, self.base.support
        lower, upper = inside.lower, inside.upper
        if own.lower is not None:
            lower = _tighter(lower, self.params.get("upper"), pmath.minimum)
        if own.upper is not None:
            upper = _tighter(upper, self.params.get("lower"), pmath.maximum)
        return type(inside)(lower, upper)

    def _is_cut_at(self, x: Expr, side: str) -> Expr:
        """Whether `x` is that bound, and `base` has values beyond it."""
        if (bound := self.params.get(side)) is None:
            return as_expr(False)
        if (end := getattr(self.base.support, side)) is None:
            return x == bound
        return ops.logical_and(x == bound, end < bound if side == "lower" else end > bound)

    def has_atom_at(self, x: Expr) -> Expr:
        is_cut = ops.logical_or(self._is_cut_at(x, "lower"), self._is_cut_at(x, "upper"))
        return ops.logical_or(is_cut, super().has_atom_at(x))

    def log_density(self, x: Expr, lower: Any = None, upper: Any = None) -> Expr:
        density = self.base.logp(x)
        if upper is not None:
            density = ops.where(self._is_cut_at(x, "upper"), self._log_from(upper), density)
        if lower is not None:
            density = ops.where(self._is_cut_at(x, "lower"), self.base.logcdf(lower), density)
        if self.discrete and lower is not None and upper is not None:
            density = ops.where(lower == upper, 0.0, density)
        return density

    def quantile(self, q: Expr, lower: Any = None, upper: Any = None) -> Expr:
        return pmath.clip(self.base.icdf(q), lower, upper)

    def logcdf(self, value: Any) -> Expr:
        """`log P(X <= value)`."""
        return self._tail(self.base.logcdf, as_number(value), below=-math.inf, above=0.0)

    def logsf(self, value: Any) -> Expr:
        """`log P(X > value)`."""
        return self._tail(self.base.logsf, as_number(value), below=0.0, above=-math.inf)

    def _tail(self, tail: Callable[[Expr], Expr], x: Expr, below: float, above: float) -> Expr:
        self._check_value_shape(x)
        lower, upper = self.params.get("lower", -math.inf), self.params.get("upper", math.inf)
        return self._masked(ops.where(x < lower, below, ops.where(x >= upper, above, tail(x))), x)

    def _draw_batch(
        self, rng: np.random.Generator, draws: int, values: Values, shape: Shape
    ) -> np.ndarray:
        limits = self._limits(draws, values, shape)
        return np.clip(self.base.draw_batch(rng, draws, values, shape), *limits)
