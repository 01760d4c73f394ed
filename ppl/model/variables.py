"""The named things in a model. Each is an expression, and equal only to itself."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import TYPE_CHECKING, Any

import numpy as np

from ppl.common.seeds import RandomSeed
from ppl.distributions import Distribution
from ppl.distributions.transforms import Transform
from ppl.graph import FLOAT, Alias, Expr, Placeholder, Shape, Shared, constant_value
from ppl.model.coords import Dims
from ppl.model.variable_display import Displayed

if TYPE_CHECKING:
    from ppl.model.labels import Axis
    from ppl.model.model import Model


class RandomVariable(Displayed, Placeholder):
    """What `pm.Normal("x", ...)` returns: the variable's value, on its natural scale.

    >>> x = pm.Normal("x", 0, 1)
    >>> x.logp({"x": 0.5}), x.random(size=3), x.distribution
    """

    model: Model
    dims: Dims | None = None
    axes: tuple[Axis, ...] = ()  # the labels that its own data gave it
    transform: Transform | None = None  # for data, it serves only their missing values
    intervention: str | None = None  # if `pm.do` declared it, a checksum of what it was given
    position = 0  # a variable comes after all that it depends on
    logp_elemwiset: Expr  # its log-density, for each element or event

    def __init__(self, name: str, distribution: Distribution, shape: Shape, dtype: Any) -> None:
        super().__init__(name, shape, dtype)
        self.distribution: Any = distribution  # families have methods of their own
        # As declared, to tell later which lengths set_data has changed.
        self.implied_shape = distribution.implied_shape
        self.input_types = [(x.shape, x.dtype) for x in distribution.inputs]

    def __iter__(self) -> Iterator[Expr]:
        self.distribution.check_unpacking(self.name)
        return super().__iter__()

    @property
    def is_discrete(self) -> bool:
        return self.dtype != FLOAT

    @property
    def sources(self) -> list[Expr]:
        """The expressions that define it."""
        return [*self.distribution.inputs, self.logp_elemwiset]

    @property
    def logpt(self) -> Expr:
        """Its log-density as an expression."""
        return self.logp_elemwiset.sum()

    def logp(self, point: Mapping[Any, Any] | None = None, **values: Any) -> float:
        """Its own term of the model's log-density, at the values in `point` and in keywords."""
        return float(self.logp_elemwise(point, **values).sum())

    def logp_elemwise(self, point: Mapping[Any, Any] | None = None, **values: Any) -> np.ndarray:
        """Its log-density for each element or event, at a point."""
        return self.model.term_at(self.name, point, values)

    def random(
        self,
        point: Mapping[Any, Any] | None = None,
        size: Any = None,
        random_seed: RandomSeed = None,
    ) -> np.ndarray:
        """Draws of shape `size + shape`, given the variables in `point`; the others are drawn.

        Without a `random_seed`, they follow `np.random.seed`.
        """
        return self.model.draw_variable(self, point, size, random_seed)

    def default_value(self) -> np.ndarray:
        return self.model.start_value(self)


class FreeVariable(RandomVariable):
    """An unobserved variable, or parameter. With a transform, samplers move `transformed`.

    >>> pm.HalfNormal("sigma").transformed  # sigma_log__
    """

    transformed: TransformedVariable | None = None
    initval: Expr | None = None
    imputes: ObservedVariable | None = None  # set on `y_missing`, which holds the gaps of `y`

    @property
    def value_name(self) -> str:
        """Its name in the state of a chain, such as `theta_logodds__`."""
        return self.name if self.transformed is None else self.transformed.name

    @property
    def sources(self) -> list[Expr]:
        if self.imputes is not None:
            return [self.imputes]
        start = [] if self.initval is None else [self.initval]
        inverse = [] if self.transformed is None else [self.transformed.natural]
        return [*super().sources, *start, *inverse]

    def use_transform(self, transform: Transform | None) -> None:
        if transform is not None:
            self.transform = transform
            self.transformed = TransformedVariable(self, transform)


class TransformedVariable(Placeholder):
    """The unconstrained value of a free variable, such as `theta_logodds__`."""

    def __init__(self, variable: FreeVariable, transform: Transform) -> None:
        name = f"{variable.name}_{transform.name}__"
        super().__init__(name, transform.transformed_shape(variable.shape), FLOAT)
        self.variable = variable
        self.natural = transform.backward(self)
        if self.natural.shape != variable.shape:
            raise ValueError(
                f"its {transform.name} transform gives values of shape {self.natural.shape}, "
                f"not {variable.shape}"
            )

    @property
    def model(self) -> Model:
        return self.variable.model

    @property
    def distribution(self) -> Distribution:
        return self.variable.distribution

    def logp(self, point: Mapping[Any, Any] | None = None, **values: Any) -> float:
        """The variable's own term with its log-Jacobian, at a point."""
        jacobian = self.model.term_at(self.name, point, values)
        return self.variable.logp(point, **values) + float(jacobian.sum())

    def default_value(self) -> np.ndarray:
        return self.model.start_value(self)


class ObservedVariable(RandomVariable):
    """Data with a distribution. In a density it stands for the data, in prediction for draws.

    >>> pm.Normal("y", observed=[1, np.nan]).missing  # y_missing
    """

    observations: Expr | dict[str, Expr]
    missing: FreeVariable | None = None
    total_size: tuple[int | None, ...] | None = None

    @property
    def observed_parts(self) -> dict[str, Expr]:
        """The data by name: a `DensityDist` may observe several arrays."""
        held = self.observations
        return held if isinstance(held, dict) else {self.name: held}

    @property
    def sources(self) -> list[Expr]:
        # Plain data depend on nothing, and their NaNs are gaps, not faults.
        symbolic = [part for part in self.observed_parts.values() if constant_value(part) is None]
        return [*super().sources, *symbolic]


class DeterministicVariable(Displayed, Alias):
    """What `pm.Deterministic` returns: an expression that traces record."""

    dims: Dims | None = None
    intervention: str | None = None
    stands_for: tuple[Any, ...] = ()  # a distribution, and the variables that it was split into


class PotentialTerm(Displayed, Alias):
    """What `pm.Potential` returns: an expression that is added to the log-density."""

    dims: Dims | None = None


class DataContainer(Displayed, Shared):
    """What `pm.Data` returns: an array that `pm.set_data` can replace."""

    dims: Dims | None = None
    mutable = True
    intervention: str | None = None
    model: Model
    labels: tuple[Any, ...] = ()  # those of its value, or None, for each axis
    is_numbered = False  # whether its value came with pandas' default index
    was_reordered = False  # whether its rows were declared in another order than their dimension

    @property
    def is_labelled(self) -> bool:
        return any(labels is not None for labels in self.labels)

    def set_value(self, value: Any) -> None:
        if not self.mutable:
            raise TypeError(f"'{self.name}' is constant; declare it with pm.Data to change it.")
        self.model.replace_data({self: value}, {})


class VariableList(list):
    """A list that searches by identity, because `==` on variables builds an expression."""

    def __contains__(self, variable: object) -> bool:
        return any(item is variable for item in self)

    def index(self, variable: Any, *bounds: Any) -> int:
        if variable not in self:
            raise ValueError(f"{variable!r} is not in the list.")
        return [id(item) for item in self].index(id(variable), *bounds)

    def count(self, variable: Any) -> int:
        return sum(item is variable for item in self)

    def remove(self, variable: Any) -> None:
        del self[self.index(variable)]

    def __eq__(self, other: object) -> bool:
        return isinstance(other, list) and list(map(id, self)) == list(map(id, other))

    def __ne__(self, other: object) -> bool:
        return not self == other

    def __add__(self, other: list[Any]) -> VariableList:
        return VariableList([*self, *other])

    def __getitem__(self, index: Any) -> Any:
        found = super().__getitem__(index)
        return VariableList(found) if isinstance(index, slice) else found


def group_of(node: Any) -> list[Any]:
    """What one declaration names: the gaps of its data, the unconstrained values, and `node`."""
    group = [x for x in (getattr(node, "missing", None), node) if x is not None]
    return [y for x in group for y in (getattr(x, "transformed", None), x) if y is not None]


def reachable(targets: Iterable[Expr], stop: Callable[[Expr], bool] | None = None) -> list[Expr]:
    """The nodes under `targets`, also through the distributions of random variables.

    Nodes for which `stop` is true are listed but not entered.
    """
    found: dict[Expr, None] = {}
    pending = list(targets)
    while pending:
        node = pending.pop()
        if node in found:
            continue
        found[node] = None
        if stop is not None and stop(node):
            continue
        pending.extend(node.inputs)
        if isinstance(node, RandomVariable):
            pending.extend(node.sources)
        elif isinstance(node, TransformedVariable):
            pending.append(node.variable)
    return list(found)


def ancestry(
    targets: Iterable[Expr], stop: Callable[[Expr], bool] | None = None
) -> list[RandomVariable]:
    """The random variables among and above `targets`, parents first."""
    variables = [node for node in reachable(targets, stop) if isinstance(node, RandomVariable)]
    return sorted(variables, key=lambda variable: variable.position)
