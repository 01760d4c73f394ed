"""A user's functions as graphs over placeholders, with the settings of the solver."""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from ppl.graph import (
    FLOAT,
    Expr,
    Placeholder,
    Shape,
    as_expr,
    calls_python,
    constant_value,
    dependents,
    escaped,
    ops,
    stabilise,
    substitute,
    toposort,
)
from ppl.graph.loop import joined
from ppl.graph.walk import frontier


class Arguments(NamedTuple):
    """What the rates and a dose's jump are functions of. `target` is the state that is dosed."""

    y: Placeholder
    t: Placeholder
    theta: Placeholder
    amount: Placeholder
    target: Placeholder

    @classmethod
    def of(cls, n_states: int, n_theta: int, make: Callable[..., Placeholder]) -> Arguments:
        shapes = (n_states,), (), (n_theta,), (), ()
        return cls(*map(make, cls._fields, shapes))


class Settings(NamedTuple):
    rtol: float
    atol: tuple[float, ...] | None
    method: str
    gradient: str
    max_steps: int


class System(NamedTuple):
    """`shared` stands for the data and variables that the functions take from around them.

    Equal systems are equal tuples, so they share their compiled code.
    """

    arguments: Arguments
    shared: tuple[Placeholder, ...]
    rates: Expr
    jump: Expr
    settings: Settings

    @property
    def n(self) -> int:
        return self.arguments.y.size

    def resized(self, shapes: Sequence[Shape]) -> System:
        """For shared inputs of these shapes, as after `set_data`."""
        if [x.shape for x in self.shared] == list(shapes):
            return self
        new = _stand_ins(shapes, [x.dtype for x in self.shared])
        rates, jump = substitute([self.rates, self.jump], dict(zip(self.shared, new, strict=True)))
        return self._replace(shared=new, rates=rates, jump=jump)


@functools.lru_cache(maxsize=1024)
def _stand_in(name: str, shape: Shape, dtype: np.dtype = FLOAT) -> Placeholder:
    return Placeholder(name, shape, dtype)


def _stand_ins(shapes: Sequence[Shape], dtypes: Sequence[np.dtype]) -> tuple[Placeholder, ...]:
    return tuple(
        _stand_in(f"shared {i}", tuple(map(int, shape)), dtype)
        for i, (shape, dtype) in enumerate(zip(shapes, dtypes, strict=True))
    )


def as_vector(parts: Sequence[Expr]) -> Expr:
    """Scalars and vectors end to end, in the form that `functions.py` can take apart again."""
    return joined([x if x.ndim else ops.slice_(x, index=(None,)) for x in parts])


def one_for_each_state(what: str, result: Any, n_states: int) -> Expr:
    """What a user's function has returned, as a vector."""
    if result is None or isinstance(result, str | dict):
        raise TypeError(f"{what} must return a value for each state, but it returned {result!r}.")
    is_listed = isinstance(result, list | tuple)
    parts = [as_expr(x) for x in result] if is_listed else [as_expr(result)]
    if any(x.ndim > 1 or (is_listed and x.size != 1) for x in parts):
        shapes = ", ".join(str(x.shape) for x in parts)
        raise ValueError(
            f"{what} must return a vector or a list of scalars, not the shapes {shapes}."
        )
    if (size := sum(x.size for x in parts)) != n_states:
        raise ValueError(f"{what} returned {size} values, but n_states is {n_states}.")
    vector = as_vector(parts)
    if not isinstance(vector, Placeholder):
        escaped(vector.shape[0], f"the result of {what}")
    return vector


def enclose(
    arguments: Arguments, rates: Expr, jump: Expr, settings: Settings
) -> tuple[System, list[Expr]]:
    """The system, and the expressions that its `shared` placeholders stand for."""
    inside = dependents([rates, jump], arguments)
    if calls_python([rates, jump], on=arguments):
        raise TypeError(
            "A differential equation is compiled, so it cannot pass its states, time or theta to "
            "a Python function by pm.as_op. Write that function with pm.math."
        )
    outer = [x for x in frontier([rates, jump], inside) if constant_value(x) is None]
    own = Arguments.of(arguments.y.size, arguments.theta.size, _stand_in)
    shared = _stand_ins([x.shape for x in outer], [x.dtype for x in outer])
    new = dict(zip([*arguments, *outer], [*own, *shared], strict=True))
    rates, jump = stabilise(substitute([rates, jump], new))
    for node in toposort([rates, jump]):
        for n in node.op.lengths(node.attrs):
            escaped(n, "a shape or a slice within a differential equation")
    return System(own, shared, rates, jump, settings), outer
