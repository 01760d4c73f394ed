"""`convert`: a model of PyMC as a model of ppl."""

from __future__ import annotations

import logging
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from functools import cached_property
from typing import Any

import numpy as np

from ppl import distributions
from ppl.common.extras import import_extra
from ppl.common.locks import Lock
from ppl.distributions import Distribution
from ppl.graph import Expr, Placeholder, Shape, escaped, leaves, substitute
from ppl.model import Data, Model
from ppl.pymc.check import check_conversion
from ppl.pymc.reference import initial_values
from ppl.pymc.tables import ConversionError, converting, describe, is_a
from ppl.pymc.translator import Translator
from ppl.pymc.variables import DensityOfData, Families, Template, draw_behind, transform_for
from ppl.pymc.walker import is_array, stored_value, wide_dtype

log = logging.getLogger("ppl")

# For these, ppl's own coordinates suit the sampler better, or let it find a conjugate pair.
_BETTER_TRANSFORMS = {"Dirichlet": "SimplexTransform", "LKJCholeskyCov": "CholeskyCovPacked"}
# PyTensor's flags belong to the process, so overlapping conversions would restore each other's.
_CHANGING_FLAGS = Lock()


def convert(model: Any = None, *, check: bool = True) -> Model:
    """A PyMC model, by default the open one, as a `ppl.Model` with the same names and density.

    Unless `check=False`, the result is compared with PyMC's log-density and deterministics at a
    few points. A `ConversionError` names the variable and the operation that stand in the way.

        trace = ppl.sample(model=ppl.pymc.convert(pymc_model))
    """
    return Conversion(read_model(model), check=check).model


def read_model(model: Any) -> Any:
    pymc = import_extra("pymc", "ppl.pymc")
    if model is not None and not is_a(model, "Model", "BaseModel"):
        kind = f"{type(model).__module__}.{type(model).__name__}"
        raise TypeError(f"`model` must be a pymc.Model, not a {kind}.")
    return pymc.modelcontext(model)


@contextmanager
def _without_compilers() -> Iterator[None]:
    """PyMC folds constants while it builds a density, for which it would call a C compiler."""
    import pytensor

    flags = pytensor.config.change_flags(cxx="", mode="FAST_COMPILE")
    with _CHANGING_FLAGS, flags, np.errstate(all="ignore"):
        yield


def _refuse_own_step(rv: Any) -> None:
    """BART's density is a stand-in of zero: its prior lies in the step method that it registers."""
    import pymc
    from pymc.step_methods.compound import Competence

    # Where `pymc.sample` looks for them, in PyMC 6 and before.
    for method in getattr(pymc.sampling.mcmc, "STEP_METHODS", None) or pymc.STEP_METHODS:
        is_foreign = not method.__module__.startswith("pymc.")
        if is_foreign and Competence.IDEAL in method._competence(rv, True):
            raise ConversionError(f"it needs its own step method, {method.__name__}")


class _ModelTranslator(Translator):
    """Declares a named variable when it is first met."""

    conversion: Conversion

    def is_known(self, variable: Any) -> bool:
        if variable not in self.values:
            self.conversion.meet(variable)
        return variable in self.values

    def child(self, values: dict[Any, Any]) -> Any:
        return Translator(values, self.lowered)


class Conversion:
    """`source` is PyMC's model and `model` is ppl's.

    For a single fit, `recorded` names the only deterministics that are needed, and then the data
    become constants. With `own_transforms`, some variables get ppl's coordinates.
    """

    def __init__(
        self,
        source: Any,
        *,
        check: bool,
        recorded: Collection[str] | None = None,
        initvals: dict[str, Any] | None = None,
        own_transforms: bool = False,
    ) -> None:
        self.source, self.own_transforms = source, own_transforms
        self.in_own_coordinates: list[Any] = []  # the variables that did not keep PyMC's
        self.families: dict[str, str] = {}  # PyMC's operation, for variables that have ppl's family
        self.lowered: dict[Any, list[Any]] = {}
        self.translate = _ModelTranslator({}, self.lowered)
        self.translate.conversion = self
        self._families = Families(self.translate, set(source.named_vars.values()))
        self._is_for_one_fit = recorded is not None
        self._stand_ins: dict[Expr, Any] = {}  # for free variables, in the graphs of densities
        self._cut: dict[Any, Any] = {}  # the inputs that stand for deterministics there

        kinds = dict.fromkeys(source.free_RVs, self._add_free)
        kinds |= dict.fromkeys(source.observed_RVs, self._add_observed)
        kinds |= dict.fromkeys(source.potentials, self._add_potential)
        self.deterministics = [
            x for x in source.deterministics if recorded is None or x.name in recorded
        ]
        kinds |= dict.fromkeys(self.deterministics, self._add_deterministic)
        if recorded is None:
            kinds |= dict.fromkeys(filter(is_array, source.data_vars), self._add_data)
        self._waiting = kinds
        self._dimensions = {length: dim for dim, length in source.dim_lengths.items()}

        self.model = Model()
        if self.model.parent is not None:
            raise TypeError("Convert a PyMC model outside the `with` block of a ppl.Model.")
        with _without_compilers():
            rng = np.random.default_rng(0)
            self.starts = initial_values(source, initvals or {}, rng, self.lowered)
            self._add_coords()
            for variable in [*source.data_vars, *source.named_vars.values()]:
                self.meet(variable)
            if check:
                check_conversion(self)

    def meet(self, variable: Any) -> None:
        if (add := self._waiting.pop(variable, None)) is not None:
            with converting(variable.name):
                self.translate.values[variable] = add(variable)
        elif variable in self._cut:
            self.translate.values[variable] = self.translate(self._cut[variable])
        elif variable in self._dimensions:
            self._fix_dimension(self._dimensions[variable])

    # Data and labels

    def _add_coords(self) -> None:
        for dim, labels in self.source.coords.items():
            if labels is None and self.source.dim_lengths[dim].owner is None:
                labels = range(int(stored_value(self.source.dim_lengths[dim])))
            if labels is not None:
                with converting(dim):
                    self.model.add_coord(dim, labels)

    def _dims(self, variable: Any, shape: Shape) -> tuple[str | None, ...] | None:
        """Those that fit: PyMC lets a slice of a variable keep the dims of the whole."""
        dims, coords = self.source.named_vars_to_dims.get(variable.name), self.model.coords
        if dims is None or len(dims) > len(shape):
            return None
        dims = (*dims, *[None] * (len(shape) - len(dims)))
        pairs = zip(dims, shape, strict=True)
        return tuple(None if dim in coords and len(coords[dim]) != n else dim for dim, n in pairs)

    def _add_data(self, variable: Any) -> Expr:
        value = np.array(stored_value(variable), wide_dtype(variable.type.dtype))
        return Data(variable.name, value, dims=self._dims(variable, value.shape), model=self.model)

    def _fix_dimension(self, dim: str) -> None:
        """Its length has become a plain number, so `set_data` must not change it."""
        for variable in self.source.data_vars:
            if (data := self.translate.values.get(variable)) is not None:
                for name, length in zip(
                    getattr(data, "dims", None) or (), data.shape, strict=False
                ):
                    if name == dim:
                        escaped(length, "the conversion from PyMC")

    def _fix_shape(self, rv: Any) -> None:
        """A free variable keeps its shape, so the data that gave it that must keep theirs."""
        if not (rv.type.ndim and self.model.named_vars and self.source.data_vars):
            return
        from pytensor.graph.traversal import ancestors

        for variable in ancestors([rv], blockers={*self.source.basic_RVs} - {rv}):
            if variable in self._dimensions:
                self._fix_dimension(self._dimensions[variable])
            elif variable.owner is None and variable.name in self.model:
                for length in self.model[variable.name].shape:
                    escaped(length, f"the shape of '{rv.name}'")

    # Variables

    def _add_deterministic(self, variable: Any) -> Expr:
        value = self.translate(variable)
        return self.model.add_deterministic(variable.name, value, self._dims(variable, value.shape))

    def _add_potential(self, variable: Any) -> Expr:
        value = self.translate(variable)
        return self.model.add_potential(variable.name, value, self._dims(variable, value.shape))

    def _add_free(self, rv: Any) -> Expr:
        start = self.starts[rv]
        shape = start.shape
        self._fix_shape(rv)

        def declare(distribution: Distribution, is_own: bool) -> Expr:
            theirs = self.source.rvs_to_transforms[rv]
            worse = _BETTER_TRANSFORMS.get(type(distribution).__name__, "")
            if is_replaced := self.own_transforms and is_a(theirs, worse):
                transform = distribution.transform
            else:
                family = distribution if is_own else None
                transform = transform_for(self.source, rv, shape, family, self.translate)
                distribution._transform = transform
            variable = self.model.add_variable(
                rv.name,
                distribution,
                shape=shape,
                dims=self._dims(rv, shape),
                initval=start,
                transform=transform,
            )
            if is_replaced:
                self.in_own_coordinates.append(rv)
            return variable

        if (variable := self._as_family(rv, shape, declare)) is not None:
            return variable
        if start.dtype.kind == "f":
            _refuse_own_step(rv)
        value = Placeholder(rv.name, shape, start.dtype)
        density = Template(value, self._density(rv, value))
        return declare(distributions.DensityDist.dist(density, dtype=start.dtype), False)

    def _add_observed(self, rv: Any) -> Expr:
        data = self.translate(self.source.rvs_to_values[rv])

        def declare(distribution: Distribution, is_own: bool) -> Expr:
            dims = self._dims(rv, data.shape)
            return self.model.add_variable(rv.name, distribution, observed=data, dims=dims)

        if (variable := self._as_family(rv, data.shape, declare)) is not None:
            return variable
        density = DensityOfData(data, self._density(rv, None))
        return declare(distributions.DensityDist.dist(density, dtype=data.dtype), False)

    def _as_family(self, rv: Any, shape: Shape, declare: Any) -> Expr | None:
        """The variable in ppl's own family, if there is one and it takes these arguments."""
        try:
            family = self._families.of(rv, shape)
            if family is None or (family.discrete and wide_dtype(rv.type.dtype).kind == "f"):
                return None
            variable = declare(family, True)
        except (ValueError, TypeError, NotImplementedError) as error:
            if hasattr(error, "variable"):
                raise
            log.info("'%s' gets the graph of PyMC's density, not ppl's family: %s", rv.name, error)
            return None
        self.families[rv.name] = describe(draw_behind(rv, self.translate)[0].op)
        return variable

    # Densities as graphs

    @cached_property
    def _densities(self) -> dict[Any, Any]:
        """Each variable's log-density, in the natural values of the free ones."""
        from pymc.logprob.basic import conditional_logp
        from pytensor.graph.replace import graph_replace

        values = {rv: self.source.rvs_to_values[rv] for rv in self.source.observed_RVs}
        for rv, start in self.starts.items():
            values[rv] = value = rv.type()
            leaf = self.translate.values[value] = Placeholder(rv.name, start.shape, start.dtype)
            self._stand_ins[leaf] = rv
        rvs = list(values)
        if self.deterministics and not self._is_for_one_fit:
            # PyMC would put their formulas in their places, where `do` could not reach them.
            inputs = {x: x.type() for x in self.deterministics}
            self._cut = {new: old for old, new in inputs.items()}
            rvs = graph_replace(rvs, inputs, strict=False)
        found = conditional_logp(dict(zip(rvs, values.values(), strict=True)), warn_rvs=False)
        return dict(zip(values, found.values(), strict=True))

    def _density(self, rv: Any, value: Expr | None) -> Expr:
        """The log-density of `rv`, at `value` if it is free."""
        density = self.translate(self._densities[rv])
        found = {x: self._stand_ins[x] for x in leaves([density]) if x in self._stand_ins}
        given = {x: value if other is rv else self.translate(other) for x, other in found.items()}
        return substitute([density], given)[0]
