"""The joint log-density of a model, frozen with its data: what inference works on."""

from __future__ import annotations

import copy
import math
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np

from ppl.common.errors import naming
from ppl.compiler import compile_density
from ppl.graph import (
    Expr,
    Placeholder,
    Shared,
    as_expr,
    constant_value,
    evaluate,
    stabilise,
    toposort,
)
from ppl.model.coords import Coords
from ppl.model.errors import MAX_ELEMENTS, check_elements
from ppl.model.joint.batches import evaluate_draws, evaluate_one
from ppl.model.joint.density import Density
from ppl.model.joint.layout import Layout
from ppl.model.joint.points import Point, Points, by_name
from ppl.model.joint.resolver import Resolver, fresh_leaf
from ppl.model.joint.start import check_state, checked_start
from ppl.model.joint.terms import Parameter, Term, TermBuilder
from ppl.model.missing import has_point_masses
from ppl.model.variables import PotentialTerm, RandomVariable

if TYPE_CHECKING:
    from ppl.model.snapshot import Snapshot


@dataclass(frozen=True, eq=False)
class FrozenModel:
    """What a model held at one moment. `recorded` are its deterministics, as traces list them."""

    variables: Sequence[RandomVariable]
    potentials: Sequence[PotentialTerm]
    recorded: Sequence[Any]
    data: dict[Shared, np.ndarray]
    coords: Coords

    def resolver(self) -> Resolver:
        return Resolver(self.data, self.coords)


class Joint:
    """The joint log-density as `terms` over the leaves `values`, and the state they make up.

    Nothing in it changes when the model or its data do. Variables named in `untransformed` keep
    their natural scale.
    """

    def __init__(
        self,
        contents: FrozenModel,
        snapshot: Snapshot | None = None,
        untransformed: Collection[str] = (),
    ) -> None:
        self.contents, self._snapshot = contents, snapshot
        self._resolve = contents.resolver()
        builder = TermBuilder(self._resolve, untransformed)
        builder.add(contents.variables, contents.potentials)
        self.terms, self.parameters = builder.terms, builder.parameters
        self.values: dict[str, Placeholder] = {x.leaf.name: x.leaf for x in self.parameters}
        self.naturals: dict[str, Expr] = {x.variable.name: x.natural for x in self.parameters}
        self.layout = Layout(
            (x.leaf.name, x.variable.name, x.leaf.shape, x.leaf.dtype) for x in self.parameters
        )
        if self.layout.size > MAX_ELEMENTS:
            largest = max(self.layout, key=lambda slot: slot.size).natural_name
            raise ValueError(
                f"The free variables have {self.layout.size:,} elements together, most of them in "
                f"'{largest}'; the limit is {MAX_ELEMENTS:,}."
            )
        self.points = Points(self.parameters, self.layout, self._resolve)
        self._densities: dict[tuple[Any, ...], Density] = {}
        self._whole_density: Density | None = None

    def snapshot(self) -> Snapshot:
        """What a trace keeps of the model."""
        assert self._snapshot is not None, "only a model's own Joint has a snapshot"
        return self._snapshot

    def with_terms(self, terms: Sequence[Term]) -> Joint:
        """The same variables under another log-density."""
        other = copy.copy(self)
        other.terms, other._densities, other._whole_density = list(terms), {}, None
        for cached in ("_mentions", "stable_terms"):
            vars(other).pop(cached, None)
        return other

    # Graphs

    def resolve(self, expressions: Iterable[Expr]) -> list[Expr]:
        """A user's expressions, such as a distribution's parameters, in terms of `values`."""
        return self._resolve.all(expressions)

    def evaluate(self, expressions: Iterable[Expr], state: np.ndarray) -> list[np.ndarray]:
        """Expressions over `values`, at one state."""
        return evaluate(expressions, self.points.values(state))

    def split(self, states: np.ndarray) -> dict[Expr, np.ndarray]:
        """States of shape (..., size) as the arrays of the leaves in `values`."""
        return {self.values[name]: x for name, x in self.layout.split(states).items()}

    def evaluate_states(self, expression: Expr, states: np.ndarray) -> np.ndarray:
        """One expression over `values`, at states of shape (..., size)."""
        return evaluate_one(expression, self.split(states), states.shape[:-1])

    @cached_property
    def _mentions(self) -> dict[Expr, int]:
        """For each node, a bit for each free variable that it depends on."""
        bits: dict[Expr, int] = {leaf: 1 << i for i, leaf in enumerate(self.values.values())}
        for node in toposort(term.logp for term in self.terms):
            if node not in bits:
                bits[node] = 0
                for x in node.inputs:
                    bits[node] |= bits[x]
        return bits

    def terms_of(self, vars: Any = None, jacobian: bool = True) -> list[Term]:
        """The terms that mention `vars`; all terms if those are all the free variables."""
        terms = [term for term in self.terms if jacobian or term.kind != "jacobian"]
        slots = self.layout.select(vars)
        if len(slots) == len(self.layout):
            return terms
        wanted = sum(self._mentions[self.values[slot.name]] for slot in slots)
        return [term for term in terms if self._mentions[term.logp] & wanted]

    def logp(self, vars: Any = None, jacobian: bool = True) -> Expr:
        """The sum of `terms_of(vars)`."""
        sums = [
            term.logp.sum() if term.logp.ndim else term.logp
            for term in self.terms_of(vars, jacobian)
        ]
        if not sums or sums[0].dtype.kind != "f":
            sums.insert(0, as_expr(0.0))
        return sum(sums[1:], sums[0])

    @cached_property
    def stable_terms(self) -> dict[str, Expr]:
        """Each term by name, rewritten so that it does not overflow."""
        stable = stabilise([term.logp for term in self.terms])
        return {term.name: logp for term, logp in zip(self.terms, stable, strict=True)}

    def density(
        self,
        vars: Any = None,
        gradient: bool = True,
        jacobian: bool = True,
        backend: str = "native",
    ) -> Density:
        """The compiled log-density of `vars`, given the rest. It is compiled once.

        By default `vars` are all the variables, or with a gradient all the continuous ones.
        """
        slots = self.layout.select(self.layout.differentiable(vars) if gradient else vars)
        names = tuple(slot.name for slot in slots)
        key = (names, gradient, jacobian, backend)
        if key not in self._densities:
            self._check_samplable()
            inputs = {name: self.values[name] for name in names}
            # `given` spans the whole state, with unused leaves in the places of the inputs.
            given = [
                fresh_leaf(name, leaf.shape, leaf.dtype) if name in inputs else leaf
                for name, leaf in self.values.items()
            ]
            function = compile_density(
                self.logp(names, jacobian),
                list(inputs.values()),
                given=given,
                gradient=gradient,
                backend=backend,
            )
            density = Density(function, self.layout.indices(names), self.layout.size, gradient)
            self._densities[key] = density
            if jacobian and len(names) == len(self.layout) and backend != "jax":
                self._whole_density = density
        return self._densities[key]

    def _check_samplable(self) -> None:
        for unknown in self.parameters:
            if has_point_masses(unknown.distribution):
                raise ValueError(
                    f"'{unknown.variable.name}' is continuous but has point masses, which no step "
                    "method can sample. Make the uncensored variable free, and clip it in a "
                    "Deterministic."
                )

    # States and points

    def start_state(self, start: Point | None = None) -> np.ndarray:
        """The values in `start`, on either scale, and the defaults of the other variables."""
        for name in by_name(start):
            if name not in self.layout and name not in {x.name for x in self.contents.recorded}:
                self.layout[name]  # raises, listing the free variables
        if not start:
            return self._default_start.copy()
        return self.points.state(self.points.start(start))

    @cached_property
    def _default_start(self) -> np.ndarray:
        return self.points.state(self.points.start())

    def start_states(
        self,
        starts: Sequence[Point | None],
        rngs: Sequence[np.random.Generator] | None = None,
        jitter_vars: Any = None,
    ) -> np.ndarray:
        """One state of finite density for each chain, or a `SamplingError` with the cause.

        With `rngs`, continuous variables that a start does not name get jitter of up to 1.
        """
        self._check_samplable()
        streams: Sequence[Any] = [None] * len(starts) if rngs is None else rngs
        states = [
            checked_start(self, start, rng, jitter_vars)
            for start, rng in zip(starts, streams, strict=True)
        ]
        return np.array(states).reshape(len(starts), self.layout.size)

    def term_values(self, state: np.ndarray) -> dict[str, float]:
        """Each term at a state, summed over its elements."""
        values = self.evaluate(self.stable_terms.values(), state)
        with np.errstate(all="ignore"):
            return {
                name: float(np.sum(x)) for name, x in zip(self.stable_terms, values, strict=True)
            }

    def is_finite(self, state: np.ndarray) -> bool:
        """Whether the state and the log-density there are finite."""
        return math.isfinite(self.logp_at(state))

    def logp_at(self, state: np.ndarray) -> float:
        """The log-density at a state, without compiling anything."""
        if not np.isfinite(state).all():
            return -math.inf
        if self._whole_density is not None:
            return self._whole_density.logp(state)
        return sum(self.term_values(state).values())

    def check_state(self, state: np.ndarray) -> None:
        """Raise a `SamplingError` that names the terms that are not finite, and why."""
        check_state(self, state)

    def point(self, state: np.ndarray) -> dict[str, np.ndarray]:
        """The free variables at a state, under their transformed and their natural names."""
        values = self.points.values(np.array(state, np.float64))
        naturals = evaluate(self.naturals.values(), dict(values))
        point = {leaf.name: values[leaf] for leaf in self.values.values()}
        return point | dict(zip(self.naturals, map(np.asarray, naturals), strict=True))

    def state(self, point: Point, default: np.ndarray | None = None) -> np.ndarray:
        """A point as a state. Variables that it leaves out come from the state `default`."""
        values = self.points.read(point, None if default is None else self.points.values(default))
        for unknown in self.parameters:
            if unknown.leaf not in values:
                raise ValueError(f"The point has no value for '{unknown.variable.name}'.")
        return self.points.state(values)

    # What traces hold

    @property
    def transforms(self) -> dict[str, str]:
        """The transformed name of each variable that has one."""
        return {x.variable.name: x.leaf.name for x in self.parameters if x.transform is not None}

    @cached_property
    def outputs(self) -> dict[str, Expr]:
        """Everything that a trace can hold, by name: free variables, then deterministics."""
        derived = {}
        for variable in self.contents.recorded:
            if variable.name not in self.values:
                with naming(variable.name):
                    derived[variable.name] = self._resolve(variable)
                check_elements(variable.name, derived[variable.name].shape)
        stable = stabilise(list(derived.values())) if derived else []
        return {**self.values, **dict(zip(derived, stable, strict=True))}

    @property
    def trace_names(self) -> list[str]:
        return list(self.outputs)

    @property
    def shapes(self) -> dict[str, tuple[int, ...]]:
        return {name: output.shape for name, output in self.outputs.items()}

    def _chosen(self, names: Iterable[str] | None) -> dict[str, Expr]:
        if names is None:
            return self.outputs
        names = list(names)
        for name in names:
            if name not in self.outputs:
                known = ", ".join(self.outputs)
                raise ValueError(f"{name!r} is not among the unobserved variables: {known}.")
        return {name: self.outputs[name] for name in names}

    def bytes_per_draw(self, names: Iterable[str] | None = None) -> int:
        return sum(x.size * x.dtype.itemsize for x in self._chosen(names).values())

    def expand(
        self, states: np.ndarray, names: Iterable[str] | None = None
    ) -> dict[str, np.ndarray]:
        """States of shape (..., size) as C-contiguous arrays of shape (..., *shape), by name."""
        outputs, parts = self._chosen(names), self.layout.split(states)
        derived = {name: x for name, x in outputs.items() if name not in parts}
        found = evaluate_draws(derived, self.split(states), states.shape[:-1]) if derived else {}
        return {
            name: found[name] if name in found else np.asarray(parts[name], order="C")
            for name in outputs
        }


def unknown_named(joint: Joint, name: str) -> Parameter:
    return next(unknown for unknown in joint.parameters if unknown.variable.name == name)


def finite_support(joint: Joint, name: str) -> tuple[np.ndarray, np.ndarray] | None:
    """Each element's lowest value and number of values, if those are fixed and finite."""
    unknown = unknown_named(joint, name)
    distribution = unknown.distribution
    if not unknown.variable.is_discrete or distribution.event_ndim:
        return None
    ends = []
    for bound in (distribution.support.lower, distribution.support.upper):
        value = None if bound is None else constant_value(joint.resolve([bound])[0])
        if value is None or not np.isfinite(value).all():
            return None
        if unknown.gaps is not None:
            value = np.broadcast_to(value, unknown.gaps.mask.shape)[unknown.gaps.mask]
        ends.append(np.broadcast_to(value, unknown.leaf.shape).ravel())
    lowest = np.ceil(ends[0]).astype(float)
    return lowest, (np.floor(ends[1]) - lowest + 1).astype(np.int64)
