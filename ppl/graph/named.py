"""Named nodes: placeholders, shared arrays and aliases. Each is equal only to itself."""

from __future__ import annotations

import copyreg
from collections.abc import Mapping
from typing import Any

import numpy as np

from ppl.graph.expr import FLOAT, Expr, Shape, implementation, serials
from ppl.graph.lengths import Length
from ppl.graph.op import Op, as_array, as_expr
from ppl.graph.size import Resizable

PLACEHOLDER = Op("placeholder")
SHARED = Op("shared")
ALIAS = Op(
    "alias",
    lambda x: (x.shape, x.dtype),
    lambda x: x,
    [lambda g, result, x: g],
    np.asarray,
    selects=True,
)


class Named(Resizable):
    """Base of the nodes that are equal only to themselves. Subclasses may add attributes."""

    name: str

    def __repr__(self) -> str:
        return self.name

    def __reduce__(self) -> tuple[Any, ...]:
        slots = self.op, self.inputs, self.attrs, self.shape, self.dtype
        return copyreg.__newobj__, (type(self),), (slots, self.__dict__)  # type: ignore[attr-defined]

    def __setstate__(self, state: tuple[Any, ...]) -> None:
        slots, attributes = state
        Expr.__init__(self, *slots)
        self.__dict__.update(attributes)


class Placeholder(Named):
    """An input whose value is given when the graph is run."""

    def __init__(self, name: str, shape: Shape = (), dtype: Any = FLOAT) -> None:
        super().__init__(PLACEHOLDER, (), {}, tuple(shape), np.dtype(dtype))
        self.name = name

    def default_value(self) -> np.ndarray:
        """What `Expr.eval` uses when it is given no value. Random variables give their start."""
        raise ValueError(f"No value was given for {self.name!r}.")


class Shared(Named):
    """An array that may be replaced, also by one with other lengths.

    Nodes built on it keep the shapes that they were built with, until `substitute` or `freeze`
    rebuilds them. The entries of its shape are `Length`s, so `x.sum() / x.shape[0]` stays right.
    """

    escapes: tuple[Any, ...] = ()  # the plain numbers that have been read from it
    indexes: Mapping[Expr, str] = {}  # its parts that serve as group codes, and what they index

    def __init__(self, name: str, value: Any) -> None:
        array = as_array(value)
        super().__init__(SHARED, (), {}, array.shape, array.dtype)
        self.name = name
        self.hold(array)

    def get_value(self) -> np.ndarray:
        """A copy of the present value."""
        return self.value.copy()

    def set_value(self, value: Any) -> None:
        """Replace the value with one that has as many axes."""
        implementation("replace")({self: self.converted(value)})

    def converted(self, value: Any) -> np.ndarray:
        """The array that it would hold for this new value."""
        array = as_array(value)
        if array.ndim != self.ndim:
            raise ValueError(
                f"{self.name!r} has shape {self.shape}, so its new value needs {self.ndim} axes, "
                f"but it has shape {array.shape}."
            )
        if self.dtype == FLOAT or (self.dtype.kind == "i" and np.all(array == np.round(array))):
            array = array.astype(self.dtype)  # whole numbers go on serving as indices
        return array

    def hold(self, array: np.ndarray) -> None:
        """Take `array` itself as the value, unchecked."""
        array.flags.writeable = False
        self.value, self.dtype = array, array.dtype
        self.shape = tuple(Length(n, self, axis) for axis, n in enumerate(array.shape))
        self.serial = next(serials)  # nodes interned for the old value no longer match


class Alias(Named):
    """A name for an expression. It computes nothing, and `substitute` can replace it."""

    def __init__(self, name: str, expression: Any) -> None:
        expression = as_expr(expression)
        super().__init__(ALIAS, (expression,), {}, expression.shape, expression.dtype)
        self.name = name
