"""Shared values, symbolic inputs and functions of them."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from ppl.graph import Expr, Placeholder, Shared, as_expr, gradient, leaves, substitute
from ppl.graph.escapes import refuse_stale

_numbers = itertools.count()


class SharedVariable(Shared):
    """What `shared` returns. Values are always copied, which `borrow` allows but never needs."""

    def get_value(self, borrow: bool = False) -> np.ndarray:
        return super().get_value()

    def set_value(self, value: Any, borrow: bool = False) -> None:
        super().set_value(value)


def shared(value: Any, name: str | None = None, borrow: bool = False) -> SharedVariable:
    """An array that `set_value` can replace after the model is built, as `pm.Data` is.

    >>> x = theano.shared(x_train)
    >>> x.set_value(x_test)
    """
    return SharedVariable(name or f"shared_{next(_numbers)}", value)


class Input(Shared):
    """A symbolic argument of `function`.

    Expressions have shapes, so it holds a stand-in value until the call: one element, or what
    is assigned to `tag.test_value`.
    """

    @property
    def tag(self) -> Any:
        return _Tag(self)


class _Tag:
    def __init__(self, variable: Input) -> None:
        self._variable = variable

    @property
    def test_value(self) -> np.ndarray:
        return self._variable.get_value()

    @test_value.setter
    def test_value(self, value: Any) -> None:
        self._variable.set_value(value)


@dataclass(frozen=True)
class TensorType:
    """Such as `tt.dvector`: a type for `as_op`, and when it is called, an input for `function`."""

    dtype: str
    broadcastable: Sequence[bool]

    @property
    def ndim(self) -> int:
        return len(self.broadcastable)

    def __call__(
        self, name: str | None = None, dtype: str | None = None, shape: Sequence[Any] | None = None
    ) -> Input:
        if shape is not None and len(shape) != self.ndim:
            raise ValueError(
                f"{name or 'The input'} has {self.ndim} axes, but its shape is {shape}."
            )
        kind = np.dtype(dtype or self.dtype)
        lengths = [1 if n is None else n for n in shape or [None] * self.ndim]
        stand_in = np.full(lengths, np.nan if kind.kind == "f" else 0, kind)
        return Input(name or f"input_{next(_numbers)}", stand_in)


def function(
    inputs: Sequence[Expr],
    outputs: Any = None,
    updates: Any = None,
    givens: Any = None,
    name: str = "The function",
    allow_input_downcast: bool | None = None,
    on_unused_input: str | None = None,
) -> Callable[..., Any]:
    """A Python function from values of `inputs` to that of `outputs`, one expression or a list.

    It is evaluated with NumPy. `updates` pairs shared variables with their values after a call,
    and `givens` pairs expressions with their replacements. Inputs of any precision, and unused
    ones, are always accepted.

    >>> x = tt.dvector("x")
    >>> theano.function([x], tt.sum(x**2))([1.0, 2.0])
    array(5.)
    """
    several = isinstance(outputs, list | tuple) or outputs is None
    changes = dict(updates or {})
    results = [*(outputs or ())] if several else [outputs]
    built = [as_expr(x) for x in (*results, *changes.values())]
    graph = clone(built, givens)
    arguments = dict.fromkeys(inputs)
    probes: dict[Expr, Any] = {
        x: Shared("", getattr(x, "value", np.zeros(x.shape, x.dtype))) for x in arguments
    }
    for leaf in leaves(substitute(graph, probes)):
        if isinstance(leaf, Input | Placeholder):
            raise ValueError(f"{name} depends on {leaf!r}, which is not among its inputs.")

    def call(*args: Any, **kwargs: Any) -> Any:
        names = [getattr(x, "name", None) for x in arguments][len(args) :]
        if len(args) > len(arguments) or set(kwargs) != set(names):
            raise TypeError(f"{name} takes the arguments {list(arguments)}.")
        given = zip(arguments, [*args, *map(kwargs.__getitem__, names)], strict=True)  # type: ignore[arg-type]
        known = {x: _argument(x, value) for x, value in given}
        refuse_stale(built, known)
        values = [x.eval() for x in substitute(graph, known)]
        for variable, value in zip(changes, values[len(results) :], strict=True):
            variable.set_value(value)
        return values[: len(results)] if several else values[0]

    return call


def _argument(variable: Expr, value: Any) -> Expr:
    given = as_expr(value)
    if given.ndim != variable.ndim:
        raise TypeError(f"{variable!r} needs {variable.ndim} axes, but got shape {given.shape}.")
    if variable.dtype.kind != "f" and np.any(np.asarray(given) % 1):
        raise TypeError(f"{variable!r} takes whole numbers, but got {value!r}.")
    return given.astype(variable.dtype)


def clone(output: Any, replace: Mapping[Expr, Any] | Sequence[Any] | None = None) -> Any:
    """`output`, an expression or a list, with the replacements made."""
    if isinstance(output, list | tuple):
        return substitute(map(as_expr, output), dict(replace or {}))
    return clone([output], replace)[0]


def grad(cost: Expr, wrt: Any) -> Any:
    """The gradient of a scalar with respect to an expression, or to each of a list."""
    if cost.ndim:
        raise TypeError(f"grad needs a scalar cost, but {cost!r} has shape {cost.shape}.")
    return gradient(cost, wrt) if isinstance(wrt, list | tuple) else gradient(cost, [wrt])[0]


def Print(message: str = "") -> Callable[[Any], Any]:
    """A function that prints an expression's value at the model's start, and returns it."""

    def show(x: Any) -> Any:
        print(f"{message} __str__ = {as_expr(x).eval()}")
        return x

    return show
