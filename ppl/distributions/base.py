"""What all distributions share: arguments, shapes, masks, transforms and starts."""

from __future__ import annotations

import copy
import functools
import inspect
import logging
import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any, ClassVar, Self

import numpy as np

from ppl.common.errors import naming
from ppl.common.memory import check_result_size
from ppl.common.seeds import generator
from ppl.distributions import constraints, context, drawing
from ppl.distributions.arguments import as_shape, bind, fits
from ppl.distributions.conditioning import draw_within
from ppl.distributions.constraints import Constraint, all_of, always, checked
from ppl.distributions.context import current_model
from ppl.distributions.drawing import Values
from ppl.distributions.provenance import noted
from ppl.distributions.special import as_number, is_random, log1mexp
from ppl.distributions.transforms import Transform
from ppl.distributions.user_random import draw_by_point
from ppl.graph import Expr, Shape, as_expr, compact, constant_value, evaluate_batch, ops, substitute

log = logging.getLogger("ppl")

FROM_SUPPORT = "auto"


class Distribution:
    """A probability distribution whose parameters may be random.

    `Cls(name, ...)` adds a random variable to the current model and returns that variable;
    `Cls.dist(...)` returns the distribution alone. Beside the parameters, both take `shape`
    (or `size`, which lacks the axes of one event), `initval` (or `testval`) and `transform`; the
    first also `observed`, `dims` and `model`.

    A subclass declares `domains` and `support`, and defines `log_density` and any of
    `parametrise`, `relations`, `draw`, `start`, `log_cdf` and `log_sf`, which get the
    parameters by name. Or, as in PyMC3, it defines `__init__`, `logp` and perhaps `random`.

    >>> pm.Gamma.dist(mu=6, sigma=3).logp([1.0, 5.0]).eval()
    """

    domains: ClassVar[Mapping[str, Constraint]] = {}
    event_ndim: Any = 0
    discrete: Any = False
    support: Any = constraints.real
    has_point_masses: Any = False  # continuous, but with atoms: see `has_atom_at`
    is_normalised: Any = True  # if not, `log_total_mass` says what the density integrates to
    # Edges of the support at which the density is 0 or infinite, unless this parameter is 1.
    edge_powers: ClassVar[Mapping[float, str]] = {}
    takes_named_values: ClassVar[bool] = False  # whether it may observe a dict of arrays
    data_advice: ClassVar[str] = ""  # said when data are outside the support

    # The hooks. Their arguments are the subclass's own parameters.
    parametrise: Any = None
    relations: Any = None
    log_density: Any = None
    log_cdf: Any = None
    log_sf: Any = None
    draw: Any = None
    start: Any = None

    given_shape: Shape | None = None
    initval: Any = None
    _fault: str | None = None
    _transform: Any = FROM_SUPPORT
    _start_attributes: Sequence[str] = ("median", "mean", "mode")

    def __new__(cls, name: Any = None, *args: Any, **kwargs: Any) -> Any:
        if not isinstance(name, str):
            raise TypeError(
                f"the first argument of {cls.__name__} must be the variable's name, not {name!r}; "
                f"{cls.__name__}.dist(...) gives a distribution without a name"
            )
        options = {key: kwargs.pop(key, None) for key in ("observed", "dims")}
        if (total_size := kwargs.pop("total_size", None)) is not None:
            options["total_size"] = total_size
        if getattr(options["observed"], "is_minibatch", False) and "shape" in kwargs:
            kwargs["shape"] = options["observed"].whole_shape(kwargs["shape"])
        has_start = any(kwargs.get(key) is not None for key in ("initval", "testval"))
        with naming(name, family=cls.__name__):
            model = current_model(kwargs.pop("model", None))
            args, kwargs, options = model.align_arguments(name, cls, args, kwargs, options)
            distribution = cls._build(args, kwargs)
            transform = distribution.transform
        variable = model.add_variable(
            name,
            distribution,
            shape=distribution.given_shape,
            initval=distribution.initval,
            transform=transform,
            **options,
        )
        if has_start and options["observed"] is not None and variable.missing is None:
            log.warning("'%s' is observed, so its initval has no effect.", name)
        return variable

    @classmethod
    def dist(cls, *args: Any, **kwargs: Any) -> Self:
        """The distribution itself, outside any model: `pm.Normal.dist(0, 1).logp(0.5)`.

        An invalid constant parameter gives a warning, and a log-density of -inf.
        """
        with naming(None, family=f"{cls.__name__}.dist"), context.collected_faults() as found:
            distribution = cls._build(args, kwargs)
        if found:
            distribution._fault = found[0]
            log.warning("%s.dist: %s; its logp is -inf.", cls.__name__, found[0])
        return distribution

    def check_constants(self) -> None:
        """Raise if it, or one of its components, was given an invalid constant parameter."""
        if self._fault is not None:
            raise ValueError(f"in {type(self).__name__}, {self._fault}")
        for component in _components_in(self):
            component.check_constants()

    @classmethod
    def _build(cls, args: tuple, kwargs: dict[str, Any]) -> Self:
        distribution = object.__new__(cls)
        cls.__init__(distribution, *args, **kwargs)
        distribution._check_shape()
        return distribution

    def __init__(
        self,
        *args: Any,
        shape: Any = None,
        size: Any = None,
        initval: Any = None,
        testval: Any = None,
        transform: Transform | str | None = FROM_SUPPORT,
        dtype: Any = None,
        defaults: Sequence[str] | None = None,
        **kwargs: Any,
    ) -> None:
        if initval is not None and testval is not None:
            raise ValueError("give only one of initval and testval")
        self.initval = testval if initval is None else initval
        if shape is not None:
            self.shape = shape
        if defaults is not None:
            self._start_attributes = defaults
        self._set_parameters(args, kwargs)
        if size is not None:
            if shape is not None:
                raise ValueError("give only one of shape and size")
            self.shape = (*as_shape(size, "size"), *self.event_shape())
        if dtype is not None and (np.dtype(dtype).kind != "f") != self.discrete:
            if self.domains:
                raise ValueError(f"its values are {self.dtype}, so dtype cannot be {dtype}")
            self.discrete = not self.discrete
        self.transform = transform

    def _set_parameters(self, args: tuple, kwargs: dict[str, Any]) -> None:
        cls: Any = type(self)
        bound = bind(_signature(cls), args, kwargs)
        if self.parametrise is None:
            values = bound.arguments
        else:
            values = self.parametrise(*bound.args, **bound.kwargs)
        for name, value in values.items():
            if name not in self.domains:
                setattr(self, name, value)
            elif value is not None:
                setattr(self, name, checked(name, value, self.domains[name], masked=True))
            elif name in bound.arguments and _signature(cls).parameters[name].default is not None:
                raise TypeError(f"{name} must not be None")
        self._batch_shape()
        for message, condition in self._relations().items():
            if constant_value(condition) is not None and not always(condition):
                context.report_fault(message)

    def __reduce__(self) -> tuple:
        return _blank, (type(self),), vars(self)

    def __repr__(self) -> str:
        return self.describe(_brief)

    def describe(self, brief: Callable[[Expr], str]) -> str:
        """The distribution as a call, with `brief` giving the words for each parameter."""
        arguments = [component.describe(brief) for component in _components_in(self)]
        arguments += [f"{name}={brief(value)}" for name, value in self.params.items()]
        return f"{type(self).__name__}({', '.join(arguments)})"

    # Parameters

    @property
    def params(self) -> dict[str, Expr]:
        """The parameters in their standard form, by name."""
        held = vars(self)
        return {name: held[name] for name in self.domains if name in held}

    @property
    def inputs(self) -> list[Expr]:
        """Every expression that the distribution holds, those of its components included."""
        return list(dict.fromkeys(_expressions_in(self)))

    def substitute(self, replacements: Mapping[Expr, Expr]) -> Self:
        """A copy with parts of its parameters replaced, and their shapes worked out anew."""
        inputs = self.inputs
        return _replaced(self, dict(zip(inputs, substitute(inputs, replacements), strict=True)))

    def conditions(self) -> dict[str, Expr]:
        """What the parameters must meet, by the message to give if they do not."""
        conditions = {}
        for name, value in self.params.items():
            # Constants were checked on arrival, but `substitute` may have made new ones.
            if not always(condition := self.domains[name].holds(value)):
                conditions[f"{name} must be {self.domains[name]}"] = condition
        return conditions | self._relations()

    def _numbers(self) -> dict[str, Expr]:
        return {name: as_number(value) for name, value in self.params.items()}

    def _relations(self) -> dict[str, Expr]:
        return {} if self.relations is None else self.relations(**self.params)

    # Shapes

    @property
    def dtype(self) -> np.dtype:
        """int64 or float64."""
        return np.dtype(np.int64 if self.discrete else np.float64)

    @property
    def shape(self) -> Shape:
        """The shape of one draw: as given, or else as the parameters imply."""
        return self.implied_shape if self.given_shape is None else self.given_shape

    @shape.setter
    def shape(self, shape: Any) -> None:
        self.given_shape = as_shape(shape)

    @property
    def implied_shape(self) -> Shape:
        """The least shape that the parameters allow."""
        return (*self._batch_shape(), *self.event_shape())

    def event_shape(self) -> Shape:
        """The last axes of a value, to which the density gives one number."""
        return ()

    def with_shape(self, shape: Any) -> Self:
        """A copy with this shape, to which the parameters must broadcast."""
        other = copy.copy(self)
        other.shape = shape
        other._check_shape()
        return other

    def check_unpacking(self, name: str) -> None:
        """Raise if `a, b, c = variable` would be a mistake."""

    def observing(self, data: Expr) -> Self:
        """The distribution that a variable with these observations gets."""
        return self

    def _batch_shape(self) -> Shape:
        params = self.params
        batches = {p.shape[: p.ndim - self.domains[name].event_ndim] for name, p in params.items()}
        try:
            return batches.pop() if len(batches) == 1 else np.broadcast_shapes(*batches)
        except ValueError:
            shapes = ", ".join(f"{name} {p.shape}" for name, p in params.items())
            raise ValueError(f"the shapes of the parameters do not match: {shapes}") from None

    def _has_fitting_shape(self) -> bool:
        implied, given = self.implied_shape, self.given_shape
        event = implied[len(implied) - self.event_ndim :]
        return given is None or (fits(implied, given) and given[len(given) - len(event) :] == event)

    def _check_shape(self) -> None:
        if not self._has_fitting_shape():
            raise ValueError(
                f"its parameters give it shape {self.implied_shape}, "
                f"which does not broadcast to shape {self.given_shape}"
            )

    # Densities

    def logp(self, value: Any) -> Expr:
        """The log-density of each event; -inf outside the support or for invalid parameters."""
        if self.log_density is None:
            raise NotImplementedError(f"{type(self).__name__} defines no log_density or logp")
        x = as_number(value)
        self._check_value_shape(x)
        return self._masked(self.log_density(x, **self._numbers()), x, self.support.holds(x))

    def has_atom_at(self, x: Expr) -> Expr:
        """Whether `logp(x)` is the logarithm of a probability, and not of a density."""
        if not self.discrete:
            return as_expr(False)
        # With random parameters the atoms must not move when a probability underflows.
        inside = self.support.holds(x)
        return inside if any(map(is_random, self.inputs)) else inside & (self.logp(x) > -math.inf)

    def edges(self) -> list[Expr]:
        """The ends of its support and of its components', where point masses may lie."""
        ends = [end for end in (self.support.lower, self.support.upper) if end is not None]
        inner = _components_in(self) if self.has_point_masses else []
        return ends + [end for component in inner for end in component.edges()]

    def log_mass(self, value: Any) -> Expr:
        """log P(X = value)."""
        x = as_number(value)
        logp = self.logp(x)
        return logp if self.discrete else ops.where(self.has_atom_at(x), logp, -math.inf)

    def log_total_mass(self, rng: np.random.Generator, draws: int, values: Values) -> np.ndarray:
        """For each draw, the logarithm of the density's integral or of an unbiased estimate."""
        return np.zeros(draws)

    def logcdf(self, value: Any) -> Expr:
        """log P(X <= value)."""
        return self._log_tail(value, self.log_cdf, self.log_sf, below=-math.inf, above=0.0)

    def logsf(self, value: Any) -> Expr:
        """log P(X > value), accurate far into the upper tail."""
        return self._log_tail(value, self.log_sf, self.log_cdf, below=0.0, above=-math.inf)

    def _log_tail(
        self, value: Any, tail: Callable | None, other: Callable | None, below: float, above: float
    ) -> Expr:
        x = as_number(value)
        self._check_value_shape(x)
        if self.discrete and x.dtype.kind == "f":
            x = ops.floor(x)
        numbers = self._numbers()
        if tail is not None:
            result = tail(x, **numbers)
        elif other is not None:
            result = log1mexp(other(x, **numbers))
        else:
            raise NotImplementedError(f"{type(self).__name__} has no logcdf")
        support = self.support
        lower = -math.inf if support.lower is None else support.lower
        upper = math.inf if support.upper is None else support.upper
        is_below = x < lower if self.discrete or self.has_point_masses else x <= lower
        for outside, limit in ((is_below, below), (x >= upper, above)):
            if not always(ops.logical_not(outside)):
                result = ops.where(outside, limit, result)
        return self._masked(result, x)

    def _check_value_shape(self, x: Expr) -> None:
        implied = self.implied_shape
        batch = len(implied) - self.event_ndim
        try:
            if x.shape[x.ndim - self.event_ndim :] != implied[batch:]:
                raise ValueError
            np.broadcast_shapes(x.shape[: x.ndim - self.event_ndim], implied[:batch])
        except ValueError:
            raise ValueError(
                f"a value of shape {x.shape} does not match {type(self).__name__} "
                f"with parameters of shape {implied}"
            ) from None

    def _masked(self, value: Any, x: Expr, *conditions: Expr) -> Expr:
        result = as_expr(value)
        if self.event_ndim == 0 and not fits(x.shape, result.shape):
            result = ops.fill(x, result)
        valid = all_of(*self.conditions().values(), *conditions)
        return noted(result if always(valid) else ops.guard(valid, result), x)

    # Sampling

    @property
    def transform(self) -> Transform | None:
        """How a free variable with this distribution is made unconstrained."""
        if self._transform is FROM_SUPPORT:
            return self.support.transform()
        return self._transform and self.support.narrowed(self._transform)

    @transform.setter
    def transform(self, transform: Any) -> None:
        if isinstance(transform, str) and (
            transform == FROM_SUPPORT or transform == getattr(self.support.transform(), "name", "")
        ):
            vars(self).pop("_transform", None)
            return
        if not (transform is None or isinstance(transform, Transform)):
            raise TypeError(f"transform must be None or one of pm.transforms, not {transform!r}")
        if transform is not None and self.discrete:
            raise ValueError("a discrete variable cannot have a transform")
        self._transform = transform

    def initial_value(self) -> Expr:
        """Where sampling starts, on the natural scale: `initval`, or else a central value."""
        if self.initval is not None:
            start = as_expr(self.initval)
            if not fits(start.shape, self.shape):
                raise ValueError(f"initval has shape {start.shape}, not {self.shape}")
            return ops.broadcast_to(start, shape=self.shape)
        start = ops.broadcast_to(ops.astype(self._central_value(), self.dtype), shape=self.shape)
        if (transform := self.transform) is None:
            return start
        if len(self.shape) < transform.event_ndim:
            raise ValueError(f"the {transform.name} transform needs a vector; give a shape")
        return transform.feasible_start(start)

    def _central_value(self) -> Any:
        if self.start is not None:
            return self.start(**self._numbers())
        for attribute in self._start_attributes:
            if (value := getattr(self, attribute, None)) is not None:
                known = constant_value(as_expr(value))
                if known is None or np.isfinite(known).all():
                    return value
        return 0 if self.support.lower is None else self.support.lower

    def random(self, point: Any = None, size: Any = None, random_seed: Any = None) -> np.ndarray:
        """Draws, of shape `size + shape`.

        Random parameters take their values from `point`, or else are drawn too.
        """
        rng, leading = generator(random_seed), drawing.as_size(size)
        with naming(None, family=type(self).__name__):
            self.check_constants()
            count = math.prod(leading)
            check_result_size("The draws", count, {type(self).__name__: self.shape})
            values = drawing.leaf_values(self.inputs, point, rng, count)
            draws = self._draw_declared(rng, count, values, self.shape)
        return draws.reshape(leading + self.shape)[()]

    def draw_batch(
        self, rng: np.random.Generator, draws: int, values: Values, shape: Shape | None = None
    ) -> np.ndarray:
        """One draw for each of `draws` settings of the leaves in `values`, along a first axis."""
        shape = self.shape if shape is None else tuple(shape)
        if type(self).random is not Distribution.random:
            random = self.with_shape(shape).random
            return draw_by_point(random, rng, draws, values, shape).astype(self.dtype)
        return self._draw_declared(rng, draws, values, shape)

    def _draw_declared(
        self, rng: np.random.Generator, draws: int, values: Values, shape: Shape
    ) -> np.ndarray:
        def draw() -> np.ndarray:
            with np.errstate(all="ignore"):
                return np.asarray(self._draw_batch(rng, draws, values, shape))

        transform = self._transform
        if not isinstance(transform, Transform):
            return draw().astype(self.dtype, copy=False)
        if _dimension(transform, shape) < _dimension(self.support.transform(), shape):
            raise ValueError(
                f"its {transform.name} transform ties its elements together, and "
                f"{type(self).__name__} cannot be drawn from under that condition"
            )
        if transform.sorts and self.is_exchangeable():
            return draw_within(transform, lambda: np.sort(draw(), axis=-1), values, shape)
        return draw_within(transform, draw, values, shape)

    def is_exchangeable(self) -> bool:
        """Whether the elements along the last axis are independent, with one distribution."""
        if self.event_ndim or self.implied_shape[-1:] in ((), (1,)):
            return not self.event_ndim
        has_components = any(_components_in(self))
        return not has_components and all(map(_is_level, self.inputs))

    def _draw_batch(
        self, rng: np.random.Generator, draws: int, values: Values, shape: Shape
    ) -> np.ndarray:
        if self.draw is None:
            raise ValueError(
                f"{type(self).__name__} has no way to make random draws. To simulate, use a "
                "proper distribution that has a `draw` or `random` method"
            )
        return self.draw(rng, (draws, *shape), **self.parameter_values(draws, values, shape))

    def parameter_values(self, draws: int, values: Values, shape: Shape) -> dict[str, np.ndarray]:
        """Checked numbers for the parameters, with axes that line up with `(draws, *shape)`."""
        params, conditions = self.params, self.conditions()
        results = evaluate_batch([*params.values(), *conditions.values()], values, draws)
        for name, value in zip(params, results, strict=False):
            if value.dtype.kind == "f" and np.isnan(compact(value)).any():
                raise ValueError(
                    f"its parameter {name} is NaN in some draws; look for missing values in the "
                    "data, or for a log or square root of a negative number"
                )
        for message, valid in zip(conditions, results[len(params) :], strict=True):
            if not np.all(valid):
                raise ValueError(f"{message}, but is not so in every draw")
        aligned = {}
        for (name, parameter), value in zip(params.items(), results, strict=False):
            ndim = len(shape) - self.event_ndim + self.domains[name].event_ndim
            value = value[:1] if value.strides[0] == 0 else value
            value = np.asarray(value, np.int64 if value.dtype.kind == "b" else None)
            aligned[name] = np.expand_dims(value, tuple(range(1, 1 + ndim - parameter.ndim)))
        return aligned


class Continuous(Distribution):
    """The base of distributions over real numbers.

    >>> class Rayleigh(pm.Continuous):
    ...     domains, support = {"scale": constraints.positive}, constraints.nonnegative
    ...     def log_density(self, x, scale):
    ...         return np.log(x / scale**2) - 0.5 * (x / scale) ** 2
    """


class PositiveContinuous(Continuous):
    """The base of distributions over positive numbers, which get the log transform.

    >>> class Rayleigh(PositiveContinuous): ...
    """

    support = constraints.nonnegative


class UnitContinuous(Continuous):
    """The base of distributions over the numbers from 0 to 1, with the log-odds transform.

    >>> class Arcsine(UnitContinuous): ...
    """

    support = constraints.unit_interval


class Discrete(Distribution):
    """The base of distributions over whole numbers.

    >>> class Halving(pm.Discrete):
    ...     support = constraints.positive_whole
    ...     def log_density(self, x):
    ...         return -x * np.log(2)
    """

    discrete = True
    support: Any = constraints.whole


def _blank(cls: type[Distribution]) -> Distribution:
    """An instance to unpickle into: calling the class would define a variable."""
    return object.__new__(cls)


@functools.cache
def _signature(cls: Any) -> inspect.Signature:
    if cls.parametrise is not None:
        return inspect.signature(_blank(cls).parametrise)
    kind = inspect.Parameter.POSITIONAL_OR_KEYWORD
    return inspect.Signature([inspect.Parameter(name, kind) for name in cls.domains])


def _dimension(transform: Transform | None, shape: Shape) -> int:
    return math.prod(shape if transform is None else transform.transformed_shape(shape))


def _is_level(parameter: Expr) -> bool:
    """Whether a parameter is known to be the same all along its last axis."""
    if parameter.shape[-1:] in ((), (1,)):
        return True
    value = constant_value(parameter)
    return value is not None and bool((value == value[..., :1]).all())


def _brief(parameter: Expr) -> str:
    value = constant_value(parameter)
    if value is not None:
        return f"{value.item():g}" if value.ndim == 0 else f"<array {value.shape}>"
    return getattr(parameter, "name", None) or "<expression>"


def _components_in(distribution: Distribution) -> Iterator[Distribution]:
    for held in vars(distribution).values():
        for item in held if isinstance(held, list | tuple) else [held]:
            if isinstance(item, Distribution):
                yield item


def _expressions_in(held: Any) -> Iterator[Expr]:
    if isinstance(held, Expr):
        yield held
    elif isinstance(held, Distribution | Transform):
        yield from _expressions_in(vars(held))
    elif isinstance(held, dict | list | tuple):
        for item in held.values() if isinstance(held, dict) else held:
            yield from _expressions_in(item)


def _replaced(held: Any, new: Mapping[Expr, Expr]) -> Any:
    """A copy of `held` with the new expressions wherever `_expressions_in` looks."""
    if isinstance(held, Expr):
        return new[held]
    if isinstance(held, Distribution | Transform):
        other = copy.copy(held)
        vars(other).update(_replaced(vars(held), new))
        if isinstance(other, Distribution) and not other._has_fitting_shape():
            other.given_shape = None
        return other
    if isinstance(held, dict):
        return {key: _replaced(item, new) for key, item in held.items()}
    if type(held) in (list, tuple):
        return type(held)(_replaced(item, new) for item in held)
    return held
