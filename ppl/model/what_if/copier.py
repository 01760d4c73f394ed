"""Copies of expressions and distributions, over the variables of another model.

A copy has the shapes of its original. After `set_data` those may be out of date, and may not fit
together until the model is resolved, so nothing is inferred here.
"""

from __future__ import annotations

import copy
from collections import ChainMap
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from ppl.distributions import densities
from ppl.distributions.constraints import Constraint
from ppl.distributions.parameters import Parametrised
from ppl.distributions.transforms import Transform
from ppl.graph import Alias, Expr, Shared, freeze, toposort
from ppl.graph.lengths import Length, Live, live_numbers, recomputed, sources_of
from ppl.graph.size import new_node
from ppl.graph.walk import names_under
from ppl.model.missing import MissingValues
from ppl.model.variables import DataContainer, FreeVariable, TransformedVariable

_HOLDERS = Parametrised | Transform | Constraint
# Predictions tell a likelihood from a penalty by the marks that `logp` leaves on its result.
_MARKS = densities._of_data, densities._of_variables


def is_density(node: Expr) -> bool:
    """Whether it is a result of some distribution's `logp`."""
    return any(node.serial in marked for marked in _MARKS)


def calls_users_density(held: Any) -> bool:
    """Whether it is a distribution with a function that may close over a model's variables."""
    return getattr(held, "closes_over_graph", False)


def expressions_in(held: Any) -> Iterator[Expr]:
    """The expressions that `held` holds, and those from which its lengths are read."""
    if isinstance(held, Expr):
        yield held
    elif isinstance(held, Live):
        yield from sources_of([held])
    elif isinstance(held, _HOLDERS):
        yield from expressions_in(vars(held))
    elif type(held) in (dict, list, tuple):
        for item in held.values() if isinstance(held, dict) else held:
            yield from expressions_in(item)


def lengths_of(node: Expr) -> list[Live]:
    """The numbers in its shape and attributes that follow data."""
    return live_numbers(node.shape) + (node.op.lengths(node.attrs) if node.inputs else [])


class Copier:
    """`named` maps the variables of one model to those that stand for them in the other."""

    def __init__(self, named: dict[Expr, Expr]) -> None:
        self.named = named
        self._copies = ChainMap({}, named)

    def __call__(self, held: Any, closed_over: Sequence[Expr] = ()) -> Any:
        """`held`, over the new variables. Its users' functions read those in `closed_over`."""
        if isinstance(held, Expr):
            return self._graph(held)
        if isinstance(held, Live):
            return recomputed(held, self._length)
        if type(held) is dict:
            return {key: self(item, closed_over) for key, item in held.items()}
        if type(held) in (list, tuple):
            return type(held)(self(item, closed_over) for item in held)
        if not isinstance(held, _HOLDERS):
            return held
        if not isinstance(held, Parametrised) and next(expressions_in(held), None) is None:
            return held  # some transforms and constraints are known by their identity
        other = copy.copy(held)
        vars(other).update(self(vars(held), closed_over))
        if closed_over and calls_users_density(held):
            vars(other).update(self._redirected(vars(other), closed_over))
        return other

    def _redirected(self, held: Any, closed_over: Sequence[Expr]) -> Any:
        if type(held) is dict:
            return {key: self._redirected(item, closed_over) for key, item in held.items()}
        is_function = callable(held) and not isinstance(held, type)
        return _Redirected(held, self.named, closed_over) if is_function else held

    def _length(self, n: Length) -> int:
        source = self._graph(n.source)
        if n.axis is None and (names := names_under(source)):
            raise ValueError(
                f"{n.source!r} serves as a length or a position, so it cannot depend on {names}"
            )
        return Length(int(n), source, n.axis)

    def _graph(self, root: Expr) -> Expr:
        copies = self._copies
        for node in toposort([root], stop=copies):
            if node not in copies:
                copies[node] = self._operation(node) if node.inputs else self._leaf(node)
        return copies[root]

    def _operation(self, node: Expr) -> Expr:
        inputs, is_live = tuple([self._copies[x] for x in node.inputs]), bool(lengths_of(node))
        if all(new is old for new, old in zip(inputs, node.inputs, strict=True)) and (
            not is_live or isinstance(node, Alias)
        ):
            return node
        attrs = node.op.resized(node.attrs, self._length) if is_live else node.attrs
        made = new_node(node.op, inputs, attrs, self(node.shape), node.dtype)
        for marked in _MARKS:
            if node.serial in marked:
                marked[made.serial] = made
        return made

    def _leaf(self, node: Expr) -> Expr:
        """What came with a variable that was replaced is computed from its replacement."""
        if isinstance(node, TransformedVariable):
            natural = self._graph(node.variable)
            if natural is not node.variable:
                return self(node.variable.transform).forward(natural)
        if isinstance(node, FreeVariable) and node.imputes is not None:
            whole = self._graph(node.imputes)
            gaps = MissingValues.of(*freeze(node.imputes.observed_parts.values()))
            if whole is not node.imputes and gaps is not None:
                return gaps.entries(whole)
        return node


@dataclass(eq=False)
class _Redirected:
    """A user's function that closes over the first model, with its results over the second."""

    function: Callable[..., Any]
    named: dict[Expr, Expr]
    closed_over: Sequence[Expr]

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        if "point" in kwargs:
            for old in self.closed_over:
                if self._is_out_of_reach(old):
                    raise ValueError(
                        f"its random function reads '{old}' of the original model, which differs "
                        "in this one. Pass that to the distribution as a parameter"
                    )
        return Copier(self.named)(self.function(*args, **kwargs))

    def _is_out_of_reach(self, old: Any) -> bool:
        """A `random(point, size)` finds random variables in the point by name, and nothing else."""
        new: Any = self.named.get(old, old)
        if getattr(new, "name", None) != old.name:
            return True
        if isinstance(old, DataContainer):
            is_same = isinstance(new, Shared) and (
                new.value is old.value or np.array_equal(new.value, old.value, equal_nan=True)
            )
            return not is_same
        return isinstance(old, Alias) and new.intervention != getattr(old, "intervention", None)
