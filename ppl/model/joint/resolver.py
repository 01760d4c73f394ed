"""From a model's expressions to graphs over chosen leaves, with the data as constants."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from ppl.distributions import Distribution
from ppl.distributions.drawing import name_in_point
from ppl.distributions.transforms import Transform
from ppl.graph import Alias, Expr, Placeholder, Shape, Shared, constant_value, own_constant
from ppl.graph.walk import Rebuilder, check_size
from ppl.model.variables import ObservedVariable, RandomVariable, TransformedVariable

AFTER_SET_DATA = "After set_data, all the data of a variable must have matching lengths."


class Resolver(Rebuilder):
    """A substitution that grows as variables are bound, in which data become constants."""

    def __init__(
        self, data: Mapping[Shared, np.ndarray], coords: Mapping[str, Sequence[Any]]
    ) -> None:
        super().__init__({leaf: own_constant(array) for leaf, array in data.items()})
        self.coords = coords
        self.has_data = bool(data)

    def _rebuild(self, node: Expr) -> Expr:
        if isinstance(node, Shared):
            return own_constant(node.value)
        if isinstance(node, RandomVariable | TransformedVariable):
            raise ValueError(f"it depends on '{node.name}', which has no value in this model")
        if isinstance(node, Alias):
            return self._new[node.inputs[0]]
        new = super()._rebuild(node)
        if self.has_data:
            check_size(new)
        return new

    def distribution(self, variable: RandomVariable) -> Distribution:
        """The variable's distribution; a new one if the data have changed some length in it.

        An axis follows the parameters if their length has changed, or else the observations,
        or else its named dimension.
        """
        old = variable.distribution
        if not self.has_data and not self.coords:
            return old
        shape = list(self.shape(old.shape))
        if variable.dims:
            lengths = [len(self.coords[dim]) if dim else -1 for dim in variable.dims]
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


def cut_loose(
    distribution: Distribution, inputs: Sequence[Expr]
) -> tuple[Distribution, dict[Placeholder, Expr]]:
    """A copy with these `inputs`, the random ones as new leaves; and what each leaf stands for."""
    new, arguments = dict(zip(distribution.inputs, inputs, strict=True)), {}
    for number, (old, value) in enumerate(new.items()):
        if constant_value(value) is None:
            new[old] = leaf = fresh_leaf(name_in_point(old, number), value.shape, value.dtype)
            arguments[leaf] = value
    return distribution.substitute(new), arguments
