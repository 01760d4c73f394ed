"""The base of `Model` that registers its variables, coordinates and data."""

from __future__ import annotations

import functools
import logging
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any, Self

from ppl.common.errors import naming
from ppl.common.later_members import later_member
from ppl.distributions import Distribution
from ppl.distributions.context import open_models, pop_model, push_model
from ppl.distributions.transforms import Transform
from ppl.graph import Expr, as_expr, substitute
from ppl.graph.labelled import any_labelled_constants
from ppl.model.alignment import Alignment, flat_items, is_labelled
from ppl.model.checks import check_no_nan_data, holds_nan
from ppl.model.coords import Coords, Dims, new_dimensions, read_dims, read_labels, shape_from_dims
from ppl.model.declare import free_variable, observed_variable
from ppl.model.errors import check_elements
from ppl.model.labels import Axis, Pairing, check_numbering, read_for
from ppl.model.regions import Regions, data_axes
from ppl.model.registry import GraphRegistry
from ppl.model.variables import (
    DataContainer,
    DeterministicVariable,
    FreeVariable,
    ObservedVariable,
    PotentialTerm,
    RandomVariable,
    TransformedVariable,
    VariableList,
    group_of,
)

_log = logging.getLogger("ppl")
_NOT_PARAMETERS = {"shape", "size", "initval", "testval", "transform", "dtype", "defaults"}


class Declarations:
    """Named variables in the order of their declaration. A failed declaration changes nothing."""

    _has_labelled_data = False

    def __init__(
        self,
        name: str = "",
        model: Any = None,
        coords: Mapping[str, Any] | None = None,
        *,
        check_bounds: bool = True,
        coords_mutable: Mapping[str, Any] | None = None,
    ) -> None:
        if not check_bounds:
            _log.warning("check_bounds=False has no effect: ppl drops the checks that always hold.")
        if not isinstance(name, str):
            raise TypeError(f"A model's name must be a string, not {name!r}.")
        if model is not None and not isinstance(model, Declarations):
            raise TypeError(f"`model` must be the enclosing pm.Model, not {model!r}.")
        enclosing = [other for other in open_models() if other is not self]
        self.name = name
        self.parent: Any = model if model is not None else next(reversed(enclosing), None)
        self.named_vars: dict[str, Any] = {}
        # Nested models share their dimensions, and what is known of the graph.
        self.coords: Coords = {} if self.parent is None else self.parent.coords
        self._graph: GraphRegistry = GraphRegistry() if self.parent is None else self.parent._graph
        self._pairings: list[Pairing] = [] if self.parent is None else self.parent._pairings
        self.add_coords(coords or {})
        self.add_coords(coords_mutable or {})  # `set_data` can change any dimension

    def __init_subclass__(cls, **kwargs: Any) -> None:
        """A subclass declares its variables in `__init__`, so the model is open while that runs."""
        super().__init_subclass__(**kwargs)
        if "__init__" in vars(cls):
            cls.__init__ = _run_inside(cls.__init__)  # type: ignore[method-assign]

    def __enter__(self) -> Self:
        push_model(self)
        return self

    def __exit__(self, *exception: object) -> None:
        pop_model()

    @property
    def root(self) -> Any:
        """The outermost model that holds this one."""
        return list(self._lineage())[-1]

    def _lineage(self) -> Iterator[Declarations]:
        model = self
        while model is not None:
            yield model
            model = model.parent

    # Looking up

    def name_for(self, name: str) -> str:
        """The full name of a variable declared here: a named model prefixes it."""
        if not isinstance(name, str) or not name:
            raise TypeError(f"A variable's name must be a non-empty string, not {name!r}.")
        prefix = f"{self.name}_" if self.name else ""
        return name if name.startswith(prefix) else prefix + name

    def __getitem__(self, name: str) -> Any:
        if name not in self:
            known = ", ".join(self.named_vars) or "none"
            raise KeyError(f"The model has no variable {name!r}. It has: {known}.")
        found = self.named_vars.get(self.name_for(name))
        return self.named_vars[name] if found is None else found

    def __contains__(self, key: Any) -> bool:
        if isinstance(key, str) and key:
            return key in self.named_vars or self.name_for(key) in self.named_vars
        return isinstance(key, Expr) and self.named_vars.get(getattr(key, "name", "")) is key

    def __getattr__(self, name: str) -> Any:
        if "named_vars" in vars(self) and name in self:
            return self[name]
        error = f"The model has no attribute or variable {name!r}."
        return later_member(self, "model", name, error)

    def __dir__(self) -> list[str]:
        return [*super().__dir__(), *filter(str.isidentifier, self.named_vars)]

    def _where(self, keep: Callable[[Any], bool]) -> VariableList:
        return VariableList(filter(keep, self.named_vars.values()))

    @property
    def variables(self) -> VariableList:
        """The free and observed variables, on their natural scale, parents first."""
        return self._where(lambda x: isinstance(x, RandomVariable))

    @property
    def free_RVs(self) -> VariableList:
        """What samplers move: for a transformed variable, its `theta_logodds__`."""
        return self._where(
            lambda x: (
                isinstance(x, TransformedVariable)
                or (isinstance(x, FreeVariable) and x.transformed is None)
            )
        )

    vars = value_vars = free_RVs

    @property
    def cont_vars(self) -> VariableList:
        return VariableList(x for x in self.free_RVs if x.dtype.kind == "f")

    @property
    def disc_vars(self) -> VariableList:
        return VariableList(x for x in self.free_RVs if x.dtype.kind != "f")

    @property
    def deterministics(self) -> VariableList:
        """The Deterministics, and the natural values of transformed variables."""
        return self._where(
            lambda x: (
                isinstance(x, DeterministicVariable)
                or (isinstance(x, FreeVariable) and x.transformed is not None)
            )
        )

    @property
    def observed_RVs(self) -> VariableList:
        """The variables that have data."""
        return self._where(lambda x: isinstance(x, ObservedVariable))

    @property
    def potentials(self) -> VariableList:
        """The terms that `pm.Potential` has added."""
        return self._where(lambda x: isinstance(x, PotentialTerm))

    @property
    def unobserved_RVs(self) -> VariableList:
        """Everything that a trace records."""
        return self.free_RVs + self.deterministics

    @property
    def basic_RVs(self) -> VariableList:
        """`free_RVs`, and then `observed_RVs`."""
        return self.free_RVs + self.observed_RVs

    @property
    def dims(self) -> dict[str, Dims]:
        """The dimensions of each variable that has them."""
        named = self.named_vars.items()
        return {name: x.dims for name, x in named if getattr(x, "dims", None)}

    def free_variables(self, vars: Any = None) -> list[FreeVariable]:
        """The natural-scale variables behind one or several variables or names, in model order."""
        free = self._where(lambda x: isinstance(x, FreeVariable))
        if vars is None:
            return free
        chosen = set()
        for given in [vars] if isinstance(vars, str | Expr) else vars:
            found = self[given] if isinstance(given, str) and given in self else given
            found = found.variable if isinstance(found, TransformedVariable) else found
            if not isinstance(found, FreeVariable) or found not in self:
                other = isinstance(found, FreeVariable)
                raise ValueError(
                    f"'{given}' is not a free variable of this model"
                    + (": it belongs to another. " if other else ". ")
                    + f"The free variables are: {', '.join(x.name for x in free) or 'none'}."
                )
            chosen.add(found)
        return VariableList(variable for variable in free if variable in chosen)

    # Adding

    def add_coord(
        self, name: str, values: Any = None, *, length: int | None = None, mutable: Any = None
    ) -> None:
        """Add the dimension `name`, by its labels `values` or its `length`. All are `mutable`."""
        self.add_coords({name: range(length) if values is None and length is not None else values})

    def add_coords(self, coords: Mapping[str, Any]) -> None:
        """Add dimensions, from a dict `coords` of their names and labels."""
        new = {dim: read_labels(dim, labels) for dim, labels in coords.items()}
        for dim, labels in new.items():
            if dim in self.coords and tuple(self.coords[dim]) != tuple(labels):
                raise ValueError(f"The dimension '{dim}' already has other labels.")
        self.coords.update(new)

    def _alignment(self, name: str, dims: Any, values: Any) -> Alignment | None:
        """What matches the labels in a declaration; None if there can be none."""
        for value in flat_items(values) if dims is not None else ():
            check_numbering("a Series or table in it", value, read_dims(name, dims), self.coords)
        if not (any_labelled_constants() or self.root._has_labelled_data or is_labelled(values)):
            return None
        regions = Regions(self._graph.nodes, vars(self.root).setdefault("_summaries", {}))
        alignment = Alignment(name, read_dims(name, dims), self.coords, regions)
        alignment.axes += filter(None, map(self.first_labelled, alignment.dims or ()))
        return alignment

    def first_labelled(self, dim: str | None) -> Axis | None:
        """For a dimension without labels, the axis of the first data on it that have some."""
        if dim is None or not isinstance(self.coords.get(dim), range):
            return None
        for node in self.root.named_vars.values():
            dims = getattr(node, "dims", None) or ()
            for axis in data_axes(node) if dim in dims else ():
                fits = len(axis.labels(self.coords)) == len(self.coords[dim])
                if fits and -len(dims) <= axis.position and dims[axis.position] == dim:
                    return axis
        return None

    def align_arguments(
        self, name: str, family: type[Distribution], args: tuple, kwargs: dict, options: dict
    ) -> tuple[tuple, dict, dict]:
        """A distribution's arguments and the `options` of `add_variable`, matched by label.

        This comes before the distribution is built, which may factorise a labelled matrix.
        """
        name, observed = self.name_for(name), options["observed"]
        given = {k: v for k, v in kwargs.items() if k not in _NOT_PARAMETERS and v is not observed}
        alignment = self._alignment(name, options["dims"], [args, given, observed])
        if alignment is None:
            return args, kwargs, options
        ranks = [family.event_ndim, *(domain.event_ndim for domain in family.domains.values())]
        is_scalar = len(ranks) > 1 and all(rank == 0 for rank in ranks)
        (args, given), aligned = alignment.declaration((args, given), observed, is_scalar)
        kwargs = {k: aligned if v is observed else v for k, v in kwargs.items()} | given
        return args, kwargs, options | {"observed": aligned, "alignment": alignment}

    def check_pairings(self, with_observed: bool) -> None:
        """Refuse data that were matched by label, if `set_data` has made their labels disagree."""
        for pairing in self._pairings:
            if (with_observed or not pairing.is_observed) and pairing.is_broken(self.coords):
                raise ValueError(pairing.fault())

    def unpair(self, dim: str) -> None:
        """Forget what was matched to a dimension that has been renamed in place."""
        self._pairings[:] = [
            x for x in self._pairings if x.second.dim != dim or x.first.container is not None
        ]

    def add_variable(
        self,
        name: str,
        distribution: Distribution,
        *,
        observed: Any = None,
        shape: Sequence[int] | None = None,
        dims: Any = None,
        initval: Any = None,
        transform: Transform | None = None,
        total_size: Any = None,
        alignment: Alignment | None = None,
    ) -> RandomVariable:
        """Add a random variable, as `pm.Normal(name, ...)` does, and return it."""
        name = self.name_for(name)
        self._check_unused(name)
        dims = read_dims(name, dims)
        variable: RandomVariable
        with naming(name):
            distribution.check_constants()
            if alignment is None and (alignment := self._alignment(name, dims, observed)):
                distribution, observed = alignment.declaration(distribution, observed, False)
            if self._graph.is_resized:
                self._graph.note_bypassed(distribution.inputs)
                distribution = distribution.substitute({})
                observed = substitute([observed], {})[0] if isinstance(observed, Expr) else observed
            if observed is not None:
                variable = observed_variable(name, distribution, observed, transform, total_size)
            elif total_size is not None:
                raise ValueError("total_size scales a likelihood, so it needs `observed`")
            else:
                if shape is None and dims is not None:
                    shape = shape_from_dims(name, dims, self.coords, distribution.shape)
                    shape = tuple(map(self._graph.length_of, dims, shape))
                if shape is not None and shape is not distribution.given_shape:
                    distribution = distribution.with_shape(shape)
                if is_labelled(initval):
                    axes = alignment.axes if alignment else ()
                    initval = read_for("its initval", initval, dims, axes, self.coords)
                variable = free_variable(name, distribution, transform, initval)
            if alignment is not None:
                if distribution.closes_over_graph:  # its data may be in the closure
                    (variable.logp_elemwiset,) = alignment.expressions([variable.logp_elemwiset])
                variable.axes = tuple(axis for axis in alignment.axes if axis.container is None)
        variable.dims = dims
        self.register(variable)
        self._pairings += alignment.pairings if alignment else []
        return variable

    def Var(self, name: str, dist: Distribution, data: Any = None, dims: Any = None) -> Any:
        """Add a variable with a ready-made distribution: `model.Var("x", pm.Normal.dist())`."""
        return self.add_variable(
            name, dist, observed=data, dims=dims, initval=dist.initval, transform=dist.transform
        )

    def add_deterministic(self, name: str, value: Any, dims: Any = None) -> DeterministicVariable:
        """Add a named expression, as `pm.Deterministic` does, and return it."""
        return self._add_expression(DeterministicVariable, name, value, dims)

    def add_potential(self, name: str, value: Any, dims: Any = None) -> PotentialTerm:
        """Add a term to the log-density, as `pm.Potential` does, and return it."""
        return self._add_expression(PotentialTerm, name, value, dims)

    def _add_expression(self, kind: type, name: str, value: Any, dims: Any) -> Any:
        name = self.name_for(name)
        with naming(name):
            if value is None or hasattr(type(value), "dist"):
                raise TypeError(f"its value must be an expression or an array, not {value!r}")
            if alignment := self._alignment(name, dims, value):
                value = alignment.declaration(value, None, False)[0]
            if self._graph.is_resized:
                self._graph.note_bypassed([as_expr(value)])
                (value,) = substitute([as_expr(value)], {})
            node = kind(name, value)
        node.dims = read_dims(name, dims)
        self.register(node)
        self._pairings += alignment.pairings if alignment else []
        return node

    def register(self, node: Any) -> None:
        """Add a named expression and whatever comes with it, or raise and add nothing."""
        group = group_of(node)
        for member in group:
            self._check_unused(member.name)
        check_elements(node.name, node.shape)
        dimensions = new_dimensions(node.name, node.dims, node.shape, self.coords)
        with naming(node.name):
            fresh = self._graph.inspect(node, set(group), self.root)
            has_nan = self._graph.has_nan or any(map(holds_nan, fresh))
            if has_nan and isinstance(node, RandomVariable):
                check_no_nan_data(node.distribution)
        if getattr(node, "axes", ()) or (isinstance(node, DataContainer) and node.is_labelled):
            self.root._has_labelled_data = True
        self._graph.take_in(fresh, has_nan)
        self.coords.update(dimensions)
        self.enrol(group)

    def enrol(self, group: Sequence[Any]) -> None:
        """Give the parts of a declaration that has been checked their names and places."""
        for member in group:
            if isinstance(member, RandomVariable):
                member.model, member.position = self, len(self.root.named_vars)  # type: ignore[assignment]
            for model in self._lineage():
                model.named_vars[member.name] = member

    def _check_unused(self, name: str) -> None:
        if name in self.root.named_vars:
            raise ValueError(
                f"Variable name '{name}' already exists in this model. Choose another name, or "
                "start a new pm.Model() if you are running the same code again."
            )


def _run_inside(initialise: Callable[..., None]) -> Callable[..., None]:
    @functools.wraps(initialise)
    def opened(self: Declarations, *args: Any, **kwargs: Any) -> None:
        with self:
            initialise(self, *args, **kwargs)

    return opened
