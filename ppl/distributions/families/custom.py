"""A distribution given by the user's functions, as in PyMC 5 and later."""

from __future__ import annotations

import re
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from ppl.distributions import constraints
from ppl.distributions.arguments import as_shape
from ppl.distributions.base import Distribution
from ppl.distributions.constraints import Constraint, arrays_of, checked
from ppl.distributions.drawing import Values, evaluated
from ppl.distributions.families.components import joint_shape
from ppl.distributions.families.transformed import derived
from ppl.distributions.symbolic import Draw, symbolic_draws
from ppl.graph import Expr, Shape, as_expr, dependents, evaluate_batch, ops, toposort

_SIGNATURE = re.compile(r"(?:\([\w,]*\),?)*->\([\w,]*\)")


def _core_axes(
    count: int, signature: str | None, ndim_supp: int | None, ndims_params: Sequence[int] | None
) -> list[list[str]]:
    """The names of the core axes of each parameter, and last those of the value."""
    if signature is None:
        ranks = [*([0] * count if ndims_params is None else ndims_params), ndim_supp or 0]
        axes = [[f"{i} {k}" for k in range(rank)] for i, rank in enumerate(ranks)]
    elif ndim_supp is not None or ndims_params is not None:
        raise ValueError("give signature, or ndim_supp and ndims_params, but not both")
    elif not _SIGNATURE.fullmatch(signature := signature.replace(" ", "")):
        raise ValueError(f"signature must look like '(n),()->(n)', not {signature!r}")
    else:
        axes = [re.findall(r"\w+", part) for part in re.findall(r"\((.*?)\)", signature)]
    if len(axes) != count + 1:
        raise ValueError(f"it has {count} parameters, but axes are given for {len(axes) - 1}")
    return axes


class CustomDist(Distribution):
    """A distribution from functions that take its parameters, in order.

    `logp(value, *params)` and `logcdf(value, *params)` are written with `pm.math`, and
    `random(*params, rng=, size=)` with NumPy. Or `dist(*params, size)` returns an expression of
    `.dist(...)`s; the density of a monotone function of one of them is derived.
    `support_point(rv, size, *params)` is where sampling starts. For vectors, give a `signature`
    such as `"(n),()->(n)"`, or `ndim_supp` and `ndims_params`.

    `dtype="int64"` declares whole numbers; with `dist` alone it must agree with that. `class_name`
    is accepted for PyMC's sake, and changes nothing.

        def shifted(rate, shift, size):
            return pm.Exponential.dist(rate, size=size) + shift

        pm.CustomDist("wait", rate, 0.5, dist=shifted, observed=waits)
    """

    closes_over_graph = True
    arguments: list[Expr]
    functions: dict[str, Callable[..., Any]]
    axes: list[list[str]]
    model_of_draws: Distribution | None = None
    is_loose = False  # whether its parameters do not broadcast to its shape

    @staticmethod
    def parametrise(
        *params: Any,
        dist: Callable | None = None,
        random: Callable | None = None,
        logp: Callable | None = None,
        logcdf: Callable | None = None,
        support_point: Callable | None = None,
        ndim_supp: int | None = None,
        ndims_params: Sequence[int] | None = None,
        signature: str | None = None,
        class_name: str | None = None,
    ) -> dict[str, Any]:
        given = {"dist": dist, "random": random, "logp": logp, "logcdf": logcdf}
        functions = {k: f for k, f in (given | {"support_point": support_point}).items() if f}
        for name, function in functions.items():
            if not callable(function):
                raise TypeError(f"{name} must be a function, not {function!r}")
        if dist and random:
            raise ValueError("give only one of dist and random")
        if params and callable(params[0]) and not isinstance(params[0], Expr):
            raise TypeError("its parameters come first, and the function goes in logp= or dist=")
        axes = _core_axes(len(params), signature, ndim_supp, ndims_params)
        return {
            "arguments": [checked("a parameter", x, constraints.extended_real) for x in params],
            "functions": functions,
            "axes": axes,
            "event_ndim": len(axes[-1]),
            "class_name": class_name,
        }

    @classmethod
    def _build(cls, args: tuple, kwargs: dict[str, Any]) -> Any:
        if kwargs.get("dtype") == "floatX":
            kwargs = kwargs | {"dtype": None}
        own = object.__new__(cls)
        # These are checked against the derived shape and support, which are not known yet.
        later = ["shape", "size"] + ["transform"] * ("default_transform" not in kwargs)
        options = {key: kwargs[key] for key in later if key in kwargs}
        cls.__init__(own, *args, **{k: x for k, x in kwargs.items() if k not in options})
        if "dist" not in own.functions:
            return super()._build(args, kwargs)
        try:
            found = own._derived()
        except _NotDerived as reason:
            if "logp" not in own.functions:
                raise ValueError(f"its density cannot be derived, as {reason}; give logp") from None
            return super()._build(args, kwargs)
        if own.functions.keys() == {"dist"}:
            if kwargs.get("dtype") is not None and own.discrete != found.discrete:
                raise ValueError(
                    f"its dist gives {found.dtype} values, so dtype cannot be {kwargs['dtype']}"
                )
            return found.with_options(
                initval=own.initval, **{"transform": own._transform} | options
            )
        settled = {"dtype": found.dtype} if kwargs.get("dtype") is None else {}
        built = super()._build(args, kwargs | settled)
        built.model_of_draws = found
        return built

    def _traced(self, size: Shape | None) -> tuple[Expr, list[Draw]]:
        with symbolic_draws():
            result = self.functions["dist"](*self.arguments, size)
        draws = (
            [x for x in toposort([result]) if isinstance(x, Draw)]
            if isinstance(result, Expr)
            else []
        )
        if not draws:
            raise TypeError(f"dist must return an expression of a .dist(...), not {result!r}")
        return result, draws

    def _derived(self) -> Distribution:
        """With no size: its elements are independent, and it takes its shape like any other."""
        try:
            result, draws = self._traced(None)
        except (ValueError, TypeError, IndexError) as error:
            if "logp" not in self.functions:
                raise
            raise _NotDerived(str(error)) from None  # it may need a size, which draws will have
        is_nested = any(isinstance(x, Draw) for x in toposort(draws[0].distribution.inputs))
        if len(draws) > 1 or is_nested:
            raise _NotDerived("it depends on several draws")
        try:
            found = derived(result, draws[0], {draws[0], *dependents([result], draws)})
            # A sum over the elements of a single value leaves no mark in the graph.
            result, draws = self._traced((2, *found._batch_shape()))
            derived(result, draws[0], {draws[0], *dependents([result], draws)})
            return found
        except ValueError as error:
            raise _NotDerived(str(error).removeprefix("Transformed.dist: ").rstrip(".")) from None

    # Shapes

    def _batch_shape(self) -> Shape:
        pairs = zip(self.arguments, self.axes, strict=False)
        batches = [x.shape[: x.ndim - len(axes)] for x, axes in pairs]
        if self.model_of_draws is not None:
            return self.model_of_draws._batch_shape()
        if self.is_loose:
            return ()
        try:
            return joint_shape(**{f"parameter {i}": shape for i, shape in enumerate(batches)})
        except ValueError:  # such as a design matrix and its coefficients: the value has the shape
            return ()

    def event_shape(self) -> Shape:
        lengths = {
            name: n
            for x, axes in zip(self.arguments, self.axes, strict=False)
            for name, n in zip(axes[::-1], x.shape[::-1], strict=False)
        }
        given = (1,) * self.event_ndim + (self.given_shape or ())
        return tuple(
            lengths.get(x, given[i]) for i, x in enumerate(self.axes[-1], -self.event_ndim)
        )

    def _check_shape(self) -> None:
        """The functions decide how parameters are used, so a shape that is given comes first."""
        self.is_loose = self.is_loose or not self._has_fitting_shape()
        super()._check_shape()

    def observing(self, data: Expr) -> CustomDist:
        return self if self.given_shape is not None else self.with_shape(data.shape)

    @property
    def support(self) -> Constraint:
        if self.model_of_draws is not None:
            return self.model_of_draws.support
        return arrays_of(constraints.whole if self.discrete else constraints.real, self.event_ndim)

    # Densities

    def _called(self, name: str, value: Any) -> Expr:
        if name not in self.functions:
            if self.model_of_draws is None:
                raise NotImplementedError(f"this CustomDist was given no {name}")
            return getattr(self.model_of_draws, name)(value)
        result = self.functions[name](as_expr(value), *self.arguments)
        if result is None:
            raise TypeError(f"its {name} function returned None")
        return as_expr(result).astype(float)

    def logp(self, value: Any) -> Expr:
        """The function's result, in whatever shape it has."""
        return self._called("logp", value)

    def log_cdf(self, x: Expr) -> Expr:
        return self._called("logcdf", x)

    def _check_value_shape(self, x: Expr) -> None:
        """That is for the functions."""

    def start(self) -> Any:
        if "support_point" in self.functions:
            size = self.shape[: len(self.shape) - self.event_ndim]
            rv = ops.zeros(self.shape)
            return self.functions["support_point"](rv, size, *self.arguments)
        if self.model_of_draws is not None:
            return self.model_of_draws.initial_value()
        return self._unconstrained_zero()

    # Draws

    def _draw_batch(
        self, rng: np.random.Generator, draws: int, values: Values, shape: Shape
    ) -> np.ndarray:
        size = as_shape(shape[: len(shape) - self.event_ndim])
        if self.model_of_draws is not None:
            return self.model_of_draws.draw_batch(rng, draws, values, shape)
        if "dist" in self.functions:
            name, results = "dist", _simulated(self._traced(size)[0], rng, draws, dict(values))
        elif "random" in self.functions:
            columns = evaluate_batch(self.arguments, values, draws)
            name, random = "random", self.functions["random"]
            rows = ([column[i] for column in columns] for i in range(draws))
            results = np.array([random(*row, rng=rng, size=size or None) for row in rows])
        else:
            raise ValueError("a CustomDist can make draws only if it is given `random` or `dist`")
        if draws and results.shape[1:] != shape:
            raise ValueError(f"its {name} function gave shape {results.shape[1:]}, not {shape}")
        return results.reshape(draws, *shape)


class _NotDerived(Exception):
    """Why `dist` has no derived density."""


def _simulated(result: Expr, rng: np.random.Generator, draws: int, values: dict) -> np.ndarray:
    def draw_under(outputs: list[Expr]) -> None:
        for leaf in toposort(outputs):
            if isinstance(leaf, Draw) and leaf not in values:
                draw_under(leaf.distribution.inputs)
                values[leaf] = leaf.distribution.draw_batch(rng, draws, values)

    draw_under([result])
    return evaluated([result], values, draws)[0]
