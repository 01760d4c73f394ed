"""A distribution's parameters, shape, transform and initial value."""

from __future__ import annotations

import copy
import logging
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any, ClassVar, Self

import numpy as np

from ppl.distributions import constraints, context
from ppl.distributions.arguments import as_shape, bind, fits
from ppl.distributions.constraints import Constraint, always, checked
from ppl.distributions.signatures import parameters_of
from ppl.distributions.special import as_number
from ppl.distributions.transforms import Transform
from ppl.graph import Expr, Shape, as_expr, constant_value, ops, substitute

log = logging.getLogger("ppl")

FROM_SUPPORT = "auto"


class Parametrised:
    """The part of `Distribution` that reads and keeps its arguments."""

    domains: ClassVar[Mapping[str, Constraint]] = {}
    event_ndim: Any = 0
    discrete: Any = False
    support: Any = constraints.real
    has_point_masses: Any = False  # continuous, but with atoms: see `has_atom_at`
    is_normalised: Any = True  # if not, `log_total_mass` says what the density integrates to
    # Edges of the support at which the density is 0 or infinite, unless this parameter is 1.
    edge_powers: ClassVar[Mapping[float, str]] = {}
    takes_named_values: ClassVar[bool] = False  # whether it may observe a dict of arrays
    closes_over_graph: ClassVar[bool] = False  # whether a user's function builds its density
    is_categorical: ClassVar[bool] = False  # whether its values are labels, which Gibbs moves suit
    later_order: ClassVar[Sequence[str]] = ()  # of the parameters in PyMC 6, if that differs
    data_advice: ClassVar[str] = ""  # said when data are outside the support

    # The hooks. Their arguments are the subclass's own parameters.
    parametrise: Any = None
    relations: Any = None
    log_density: Any = None
    log_cdf: Any = None
    log_sf: Any = None
    quantile: Any = None
    draw: Any = None
    start: Any = None
    # For learnt centring: the kind of noise, location, scale, and degrees of freedom or a series'
    # slope on its last value. It is not inherited, as a subclass may change the density.
    location_scale: Any = None
    is_sampled_as_noise: ClassVar[bool] = False  # whether those describe its transformed value

    given_shape: Shape | None = None
    initval: Any = None
    _fault: str | None = None
    _transform: Any = FROM_SUPPORT
    _start_attributes: Sequence[str] = ("median", "mean", "mode")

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
        if isinstance(initval, str) and initval in ("support_point", "moment", "prior"):
            if initval == "prior":
                log.warning("initval='prior' has no effect in ppl: the usual start is jittered.")
            initval = None
        default_transform = kwargs.pop("default_transform", FROM_SUPPORT)
        if transform is FROM_SUPPORT:
            transform = default_transform
        elif default_transform is not None and default_transform != FROM_SUPPORT:
            raise ValueError("give one of transform and default_transform, or a Chain of them")
        self.initval = testval if initval is None else initval
        if shape is not None:
            self.shape = shape
        if defaults is not None:
            self._start_attributes = defaults
        self._set_parameters(args, kwargs)
        if size is not None:
            self.shape = self._shape_for(size, shape)
        if dtype is not None and (np.dtype(dtype).kind != "f") != self.discrete:
            if self.domains:
                raise ValueError(f"its values are {self.dtype}, so dtype cannot be {dtype}")
            self.discrete = not self.discrete
        self.transform = transform

    def _set_parameters(self, args: tuple, kwargs: dict[str, Any]) -> None:
        cls: Any = type(self)
        signature = parameters_of(cls)
        bound = bind(signature, args, kwargs)
        if args and (later := self.later_order[: len(args)]) and kwargs.keys().isdisjoint(later):
            log.warning(
                "%s read its arguments as %s. Name them: PyMC 6 would read them as %s.",
                cls.__name__,
                ", ".join(list(signature.parameters)[: len(args)]),
                ", ".join(later),
            )
        if self.parametrise is None:
            values = bound.arguments
        else:
            values = self.parametrise(*bound.args, **bound.kwargs)
        for name, value in values.items():
            if name not in self.domains:
                setattr(self, name, value)
            elif value is not None:
                setattr(self, name, checked(name, value, self.domains[name], masked=True))
            elif name in bound.arguments and signature.parameters[name].default is not None:
                raise TypeError(f"{name} must not be None")
        self._batch_shape()
        for message, condition in self._relations().items():
            if constant_value(condition) is not None and not always(condition):
                context.report_fault(message)

    def check_constants(self) -> None:
        """Raise if it, or one of its components, was given an invalid constant parameter."""
        if self._fault is not None:
            raise ValueError(f"in {type(self).__name__}, {self._fault}")
        for component in components_in(self):
            component.check_constants()

    def __repr__(self) -> str:
        return self.describe(_brief)

    def describe(self, brief: Callable[[Expr], str]) -> str:
        """The distribution as a call, with `brief` giving the words for each parameter."""
        arguments = [component.describe(brief) for component in components_in(self)]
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

    def with_options(
        self,
        shape: Any = None,
        size: Any = None,
        transform: Any = FROM_SUPPORT,
        initval: Any = None,
    ) -> Self:
        """A copy with the keywords that every distribution takes."""
        shape = shape if size is None else self._shape_for(size, shape)
        other = copy.copy(self) if shape is None else self.with_shape(shape)
        other.initval = self.initval if initval is None else initval
        if transform is not FROM_SUPPORT:
            other.transform = transform
        return other

    def _shape_for(self, size: Any, shape: Any) -> Shape:
        if shape is not None:
            raise ValueError("give only one of shape and size")
        return (*as_shape(size, "size"), *self.event_shape())

    def check_unobserved(self) -> None:
        """Raise if it cannot be a free variable's."""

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

    # Where sampling starts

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

    def _unconstrained_zero(self) -> Any:
        """A start for a density of which nothing is known."""
        if (transform := self.transform) is None:
            return 0
        return transform.backward(ops.zeros(transform.transformed_shape(self.shape)))

    def _central_value(self) -> Any:
        if self.start is not None:
            return self.start(**self._numbers())
        for attribute in self._start_attributes:
            if (value := getattr(self, attribute, None)) is not None:
                known = constant_value(as_expr(value))
                if known is None or np.isfinite(known).all():
                    return value
        return 0 if self.support.lower is None else self.support.lower


def _brief(parameter: Expr) -> str:
    value = constant_value(parameter)
    if value is not None:
        return f"{value.item():g}" if value.ndim == 0 else f"<array {value.shape}>"
    return getattr(parameter, "name", None) or "<expression>"


def components_in(distribution: Parametrised) -> Iterator[Any]:
    for held in vars(distribution).values():
        for item in held if isinstance(held, list | tuple) else [held]:
            if isinstance(item, Parametrised):
                yield item


def _expressions_in(held: Any) -> Iterator[Expr]:
    if isinstance(held, Expr):
        yield held
    elif isinstance(held, Parametrised | Transform):
        yield from _expressions_in(vars(held))
    elif isinstance(held, dict | list | tuple):
        for item in held.values() if isinstance(held, dict) else held:
            yield from _expressions_in(item)


def _replaced(held: Any, new: Mapping[Expr, Expr]) -> Any:
    """A copy of `held` with the new expressions wherever `_expressions_in` looks."""
    if isinstance(held, Expr):
        return new[held]
    if isinstance(held, Parametrised | Transform):
        other = copy.copy(held)
        vars(other).update(_replaced(vars(held), new))
        if isinstance(other, Parametrised) and not other._has_fitting_shape():
            other.given_shape = None
        return other
    if isinstance(held, dict):
        return {key: _replaced(item, new) for key, item in held.items()}
    if type(held) in (list, tuple):
        return type(held)(_replaced(item, new) for item in held)
    return held
