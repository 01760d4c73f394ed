"""From a model's expressions to graphs over chosen leaves, with the data as constants."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np

from ppl.graph import Expr, Placeholder, Shape, Shared, ops, own_constant, rebuild, toposort
from ppl.graph.lengths import Length, live_lengths
from ppl.model.variables import ObservedVariable, RandomVariable, TransformedVariable

if TYPE_CHECKING:
    from ppl.distributions import Distribution
    from ppl.distributions.transforms import Transform

AFTER_SET_DATA = "After set_data, all the data of a variable must have matching lengths."


class Resolver:
    """A substitution that grows as variables are bound, and rebuilds each node only once.

    Shapes are inferred afresh, so the graphs follow data that have changed length.
    """

    def __init__(
        self, data: Mapping[Shared, np.ndarray], coords: Mapping[str, Sequence[Any]]
    ) -> None:
        self._coords = coords
        self.has_data = bool(data)
        self._new: dict[Expr, Expr] = {leaf: own_constant(array) for leaf, array in data.items()}

    def bind(self, leaf: Expr, value: Expr) -> None:
        self._new[leaf] = value

    def __call__(self, expression: Expr) -> Expr:
        new = self._new
        for node in toposort([expression], stop=new):
            if node not in new:
                new[node] = self._rebuild(node)
        return new[expression]

    def all(self, expressions: Iterable[Expr]) -> list[Expr]:
        return [self(expression) for expression in expressions]

    def _rebuild(self, node: Expr) -> Expr:
        if isinstance(node, Shared):
            return own_constant(node.value)
        if isinstance(node, RandomVariable | TransformedVariable):
            raise ValueError(f"it depends on '{node.name}', which has no value in this model")
        inputs = [self._new[x] for x in node.inputs]
        if live_lengths(node.attrs):
            attrs = {**node.attrs, "shape": self.shape(node.attrs["shape"])}
            return node.op.node(tuple(inputs), attrs)
        if node.op is ops.callback and any(isinstance(n, Length) for n in node.shape):
            return ops.callback(
                *inputs, call=replace(node.attrs["call"], shape=self.shape(node.shape))
            )
        if node.op.name != "alias" and all(map(_same, inputs, node.inputs)):
            return node
        return rebuild(node, inputs)

    def shape(self, shape: Shape) -> Shape:
        """`shape` in plain integers, with lengths that were taken from data as they now are."""
        return tuple(self(n.source).shape[n.axis] if isinstance(n, Length) else n for n in shape)

    def distribution(self, variable: RandomVariable) -> Distribution:
        """The variable's distribution; a new one if the data have changed some length in it.

        An axis follows the parameters if their length has changed, or else the observations,
        or else its named dimension.
        """
        old = variable.distribution
        if not self.has_data:
            return old
        shape = list(self.shape(old.shape))
        if variable.dims:
            lengths = [len(self._coords[dim]) if dim else -1 for dim in variable.dims]
            _follow(shape, variable.shape, lengths)
        if isinstance(variable, ObservedVariable) and isinstance(variable.observations, Expr):
            _follow(shape, variable.shape, self(variable.observations).shape)
        inputs = self.all(old.inputs)
        types = [(x.shape, x.dtype) for x in inputs]
        if tuple(shape) == old.shape and types == variable.input_types:
            return old
        new = old.substitute(dict(zip(old.inputs, inputs, strict=True)))
        _follow(shape, variable.implied_shape, new.implied_shape)
        return new.with_shape(tuple(shape))


def _same(a: Expr, b: Expr) -> bool:
    return a is b


def _follow(shape: list[int], before: Sequence[int], now: Sequence[int]) -> None:
    for axis in range(-min(len(shape), len(before), len(now)), 0):
        if now[axis] not in (before[axis], -1):
            shape[axis] = int(now[axis])


def value_shape(variable: RandomVariable, distribution: Distribution) -> Shape:
    """The distribution's shape, less any leading axes of length one that the data lack."""
    shape = distribution.shape
    return tuple(map(int, shape[max(len(shape) - variable.ndim, 0) :]))


def transform_of(variable: RandomVariable, distribution: Distribution) -> Transform | None:
    """The variable's transform, with the bounds of `distribution` if that has been rebuilt."""
    if variable.transform is None or distribution is variable.distribution:
        return variable.transform
    return distribution.transform


def fresh_leaf(name: str, shape: Shape, dtype: Any) -> Placeholder:
    return Placeholder(name, tuple(map(int, shape)), dtype)
