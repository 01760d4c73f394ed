"""`pm.Model`: declarations, and what can be computed from them."""

from __future__ import annotations

import copy
import math
from collections.abc import Callable, Mapping, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from ppl.common.arguments import whole_number
from ppl.common.errors import naming
from ppl.common.seeds import RandomSeed, generator
from ppl.distributions import drawing
from ppl.distributions.context import current_model
from ppl.graph import Expr, as_expr, stabilise
from ppl.graph.expr import TensorLike
from ppl.model import display, replacement
from ppl.model.coords import DimsLike, read_labels
from ppl.model.declarations import Declarations
from ppl.model.joint import reference
from ppl.model.joint.ancestral import Simulation
from ppl.model.joint.density import Density
from ppl.model.joint.joint import FrozenModel, Joint
from ppl.model.joint.layout import Layout
from ppl.model.joint.points import Point, by_name, read_value
from ppl.model.joint.terms import total_of
from ppl.model.labels import read_for
from ppl.model.snapshot import Snapshot
from ppl.model.variables import (
    DataContainer,
    DeterministicVariable,
    PotentialTerm,
    RandomVariable,
    TransformedVariable,
    ancestry,
)

if TYPE_CHECKING:
    import pandas as pd


class Model(Declarations):
    """A joint distribution over named variables, which are declared inside its `with` block.

    The block may be entered again, and each thread has its own current model. A model made inside
    another (or given `model=`) adds its variables to that one too, and a `name` prefixes them:
    `x` becomes `name_x`. `coords` maps dimension names to labels, for `dims=`. A subclass may
    declare variables in its `__init__`, after calling `super().__init__()`. `coords_mutable` is
    the same as `coords`, and `check_bounds` has no effect.

    A point is a dict from names to values. It may name a transformed variable either way, as
    `p` or `p_logodds__`; with both, they must agree. No point means the start.

    >>> with pm.Model() as model:
    ...     p = pm.Beta("p", 1, 1)
    ...     pm.Binomial("y", n=9, p=p, observed=6)
    >>> model.logp_nojac({"p": 0.5})
    -1.8075
    """

    _frozen: tuple[FrozenModel, Snapshot, int] | None = None
    _joint: Joint | None = None

    def __getstate__(self) -> dict[str, Any]:
        """Without compiled code, which suits only the machine that made it."""
        return {
            k: v for k, v in self.__dict__.items() if k not in ("_frozen", "_joint", "_summaries")
        }

    def __copy__(self) -> Model:
        return copy.deepcopy(self)  # variables know their model, so they cannot be shared

    def replace_data(self, values: Mapping[DataContainer, Any], coords: Mapping[str, Any]) -> None:
        """Give `pm.Data` containers new values, and dimensions new labels, as `set_data` does."""
        replacement.replace_data(self, values, coords)

    def set_dim(self, name: str, new_length: int, coord_values: Any = None) -> None:
        """Give the dimension `name` a `new_length`, with the labels `coord_values` or 0, 1, ..."""
        length = whole_number("new_length", new_length)
        labels = range(length) if coord_values is None else read_labels(name, coord_values)
        if len(labels) != length:
            raise ValueError(f"The dimension '{name}' needs {length} labels, not {len(labels)}.")
        self.replace_data({}, {name: labels})

    # Frozen views

    def _freeze(self) -> tuple[FrozenModel, Snapshot, int]:
        if self._frozen is not None:
            contents, _, count = self._frozen
            if (
                count == len(self.root.named_vars)
                and all(leaf.value is value for leaf, value in contents.data.items())
                and all(contents.coords.get(dim) is labels for dim, labels in self.coords.items())
            ):
                return self._frozen
        self.check_pairings(with_observed=False)
        data = {leaf: leaf.value for leaf in self._graph.shared}
        contents = FrozenModel(
            self.variables, self.potentials, self.deterministics, data, dict(self.coords)
        )
        self._frozen = contents, Snapshot(contents, self.dims), len(self.root.named_vars)
        self._joint = None
        return self._frozen

    def contents(self) -> FrozenModel:
        """The variables and data as they are now."""
        return self._freeze()[0]

    def snapshot(self) -> Snapshot:
        """What a trace keeps of the model: its labels, data and likelihood as they are now."""
        return self._freeze()[1]

    def joint(self) -> Joint:
        """The model frozen for inference. It is kept until variables or data change."""
        contents, snapshot, _ = self._freeze()
        joint = self._joint
        if joint is None or joint.contents is not contents:
            self.check_pairings(with_observed=True)
            joint = self._joint = Joint(contents, snapshot)
        return joint

    @property
    def layout(self) -> Layout:
        """Where each free variable lies in the flat, unconstrained vector."""
        return self.joint().layout

    @property
    def ndim(self) -> int:
        """The length of the flat vector."""
        return self.layout.size

    def density(
        self,
        vars: Any = None,
        gradient: bool = True,
        jacobian: bool = True,
        backend: str = "native",
    ) -> Density:
        """The compiled log-density of `vars` given the other variables, as step methods see it.

        By default `vars` are all the variables, or with `gradient` all the continuous ones.
        `jacobian` includes the log-Jacobians of the transforms, and `backend` is as in `sample`.
        """
        chosen = None if vars is None else self.free_variables(vars)
        return self.joint().density(chosen, gradient, jacobian, backend)

    # Points

    @property
    def test_point(self) -> dict[str, np.ndarray]:
        """The default start, by transformed name."""
        joint = self.joint()
        return joint.layout.split(joint.start_state())

    def initial_point(self) -> dict[str, np.ndarray]:
        """The same as `test_point`."""
        return self.test_point

    def dict_to_array(self, point: Point) -> np.ndarray:
        """`point`, a dict by name, as the flat, unconstrained vector."""
        return self.joint().state(point)

    def array_to_dict(self, x: Any) -> dict[str, np.ndarray]:
        """The flat vector `x` as a point, with both names of each transformed variable."""
        return self.joint().point(x)

    def start_value(self, variable: RandomVariable | TransformedVariable) -> np.ndarray:
        """A variable's value at the default start; only its ancestors need be sound."""
        data = {leaf: leaf.value for leaf in self._graph.shared}
        joint = Joint(FrozenModel(ancestry([variable]), [], [], data, self.coords))
        return np.array(reference.at_point(joint, joint.resolve([variable]), None)[0])

    # The log-density

    def logp(self, point: Point | None = None, /, **values: Any) -> float:
        """The joint log-density, with the log-Jacobians of the transforms.

        The variables take their values from the dict `point` and from keywords.
        """
        return reference.logp_at(self.joint(), _merged(point, values), jacobian=True)

    def logp_nojac(self, point: Point | None = None, /, **values: Any) -> float:
        """As `logp`, without the log-Jacobians: the density of the natural values."""
        return reference.logp_at(self.joint(), _merged(point, values), jacobian=False)

    def logp_array(self, x: Any) -> Any:
        """`logp` of the flat vector `x`, as a function that `autograd` can differentiate."""
        return reference.logp_of_array(self.joint(), x)

    def dlogp(self, vars: Any = None) -> Callable[..., np.ndarray]:
        """A function from a point to the flat gradient of `logp` on the unconstrained scale.

        The gradient is in `vars`, in their order; by default in all continuous variables.
        """
        return self._gradient_function(vars, jacobian=True)

    def dlogp_nojac(self, vars: Any = None) -> Callable[..., np.ndarray]:
        """As `dlogp`, for `logp_nojac`."""
        return self._gradient_function(vars, jacobian=False)

    def _gradient_function(self, vars: Any, jacobian: bool) -> Callable[..., np.ndarray]:
        self.free_variables(vars)
        latest = {self.joint(): reference.gradient_function(self.joint(), vars, jacobian)}

        def gradient(point: Point | None = None, /, **values: Any) -> np.ndarray:
            if (joint := self.joint()) not in latest:  # the data have changed
                latest.clear()
                latest[joint] = reference.gradient_function(joint, vars, jacobian)
            return latest[joint](_merged(point, values))

        return gradient

    @property
    def logpt(self) -> Expr:
        """`logp` as an expression, such as for `pm.Deterministic("logp", model.logpt)`."""
        transformed = [x for x in self.free_RVs if isinstance(x, TransformedVariable)]
        jacobians = [x.variable.transform.jacobian_det(x) for x in transformed]  # type: ignore[union-attr]
        return total_of([*(x.logpt for x in self.variables), *self.potentials, *jacobians])

    def term_at(self, name: str, point: Point | None, values: Mapping[str, Any]) -> np.ndarray:
        """One term of the log-density at a point, for each element."""
        joint = self.root.joint()
        if name not in joint.stable_terms:  # missing values count in the term of their data
            return np.zeros(joint.naturals[name].shape)
        (term,) = reference.at_point(joint, [joint.stable_terms[name]], _merged(point, values))
        return np.where(np.isnan(term), -np.inf, term)

    def fn(self, outs: Any) -> Callable[..., Any]:
        """A function from a point to the value of `outs`, an expression or a list of them."""
        several = isinstance(outs, list | tuple)
        expressions = [as_expr(x) for x in (outs if several else [outs])]

        def function(point: Point | None = None, /, **values: Any) -> Any:
            joint = self.joint()
            outputs = stabilise(joint.resolve(expressions))
            found = reference.at_point(joint, outputs, _merged(point, values))
            return [np.array(x) for x in found] if several else np.array(found[0])

        return function

    def check_test_point(self, test_point: Point | None = None, round_vals: int = 2) -> pd.Series:
        """Each variable's and Potential's share of `logp`, rounded to `round_vals` decimals.

        It is taken at `test_point`, which may be partial, or else at the start. An entry of -inf or
        NaN shows where a model is impossible.
        """
        import pandas as pd

        joint = self.joint()
        terms = joint.term_values(joint.start_state(test_point))
        shares = {x.name: terms.get(x.name, 0.0) for x in self.basic_RVs + self.potentials}
        for natural, transformed in joint.transforms.items():
            shares[transformed] += terms.get(natural, 0.0)
        return pd.Series(shares, name="Log-probability of test_point", dtype=float).round(
            round_vals
        )

    # Draws

    def draw_variable(
        self, variable: RandomVariable, point: Point | None, size: Any, random_seed: RandomSeed
    ) -> np.ndarray:
        """`variable.random`: draws of one variable, given the others that `point` names."""
        leading = drawing.as_size(size)
        own = {variable.name, getattr(variable, "value_name", None)}
        given = {name: value for name, value in by_name(point).items() if name not in own}
        rng = generator(random_seed, "prediction" if given else "prior")
        (draws,) = self.simulate([variable], given, rng, math.prod(leading))
        return draws.reshape(leading + draws.shape[1:])[()]

    def simulate(
        self, expressions: Sequence[Expr], point: Point | None, rng: np.random.Generator, draws: int
    ) -> list[np.ndarray]:
        """Joint draws of expressions, along a first axis, given the variables in `point`."""
        root, known = self.root, {}
        for name, value in by_name(point).items():
            if name in root.named_vars:
                array = read_for(
                    f"The value of '{name}'",
                    value,
                    getattr(root[name], "dims", None),
                    getattr(root[name], "axes", ()),
                    root.coords,
                )
                if array.size == 1:
                    array = read_value(name, array, root.named_vars[name])
                known[name] = np.broadcast_to(array, (draws, *array.shape))
        names: dict[Expr, str] = {}
        for number, x in enumerate(dict.fromkeys(expressions)):
            names[x] = getattr(x, "name", "") if x in root else f"expression {number + 1}"
        targets = {name: x for x, name in names.items()}
        values = Simulation(targets, known, root.contents().resolver()).run(rng, draws)
        return [values[names[x]] for x in expressions]

    def __repr__(self) -> str:
        return display.as_text(self)

    def _repr_html_(self) -> str:
        return display.as_html(self)


def _merged(point: Point | None, values: Mapping[str, Any]) -> Point | None:
    return {**by_name(point), **values} if values else point


def modelcontext(model: Model | None = None) -> Model:
    """`model`, or if that is None the model whose `with` block is open in this thread.

    >>> pm.modelcontext().free_RVs
    """
    found = current_model(model)
    if not isinstance(found, Model):
        raise TypeError(f"`model` must be a pm.Model, not {type(found).__name__}.")
    return found


def Deterministic(
    name: str, var: TensorLike, model: Model | None = None, dims: DimsLike = None
) -> DeterministicVariable:
    """Give the expression `var` a `name`, so that traces and predictions record it.

    It is computed after sampling and does not slow the sampler. `dims` names its axes, and `model`
    is by default the open one.

    >>> theta = pm.Deterministic("theta", mu + tau * offset)
    """
    return _model_for(name, model).add_deterministic(name, var, dims)


def Potential(
    name: str, var: TensorLike, model: Model | None = None, dims: DimsLike = None
) -> PotentialTerm:
    """Add the sum of the expression `var` to the model's log-density, as the term `name`.

    Predictive draws keep to a Potential that is only 0 or `-inf`, and leave out one that is a
    likelihood of data. Any other on the variables that they draw is an error, unless it is in
    their `ignore_potentials`. `dims` names its axes, and `model` is by default the open one.

    >>> pm.Potential("ordered", pm.math.switch(low < high, 0, -np.inf))
    """
    return _model_for(name, model).add_potential(name, var, dims)


def _model_for(name: str, model: Model | None) -> Model:
    with naming(name):
        return modelcontext(model)
