"""Running a model forwards: each variable is drawn given its parents, for many draws at once."""

from __future__ import annotations

import copy
from collections.abc import Iterable, Mapping

import numpy as np

from ppl.common.errors import naming
from ppl.common.memory import check_result_size
from ppl.distributions import Distribution
from ppl.distributions.families.autoregressive import continued
from ppl.distributions.families.series import TimeSeries
from ppl.distributions.transforms import Transform
from ppl.graph import Expr, Placeholder, leaves, ops, toposort
from ppl.graph.tally import reporting_failures
from ppl.model.errors import check_elements
from ppl.model.joint.batches import Stages, chunks
from ppl.model.joint.importance import Step, draw_weighted, weighing
from ppl.model.joint.resolver import (
    AFTER_SET_DATA,
    Resolver,
    cut_loose,
    fresh_leaf,
    transform_of,
    value_shape,
)
from ppl.model.missing import MissingValues, is_left_out
from ppl.model.variables import (
    DeterministicVariable,
    FreeVariable,
    ObservedVariable,
    RandomVariable,
    ancestry,
    reachable,
)


class Simulation:
    """A plan to draw `targets`, given the arrays `known`, which have a leading axis of draws.

    Free variables that are known, under either name, keep their values; all others are drawn, the
    observed ones too, but for those in `as_data`. Deterministics are computed afresh whenever their
    inputs are known. `drawn` and `kept` list the variables of each kind that the targets need.

    `fresh` marks, by name, the elements of a known variable that are drawn all the same, such as
    new groups among old ones.
    """

    def __init__(
        self,
        targets: Mapping[str, Expr],
        known: Mapping[str, np.ndarray],
        resolve: Resolver,
        as_data: Iterable[Expr] = (),
        fresh: Mapping[str, np.ndarray] | None = None,
    ) -> None:
        self._fresh = fresh or {}
        self._known, self._resolve, self._as_data = dict(known), resolve, set(as_data)
        self._given: dict[Placeholder, np.ndarray] = {}
        self._unknown: dict[RandomVariable, tuple[Placeholder, Distribution]] = {}
        self._known_variables: list[FreeVariable] = []
        self._stored = self._stored_deterministics(targets)
        for node in self._stored:
            resolve.bind(node, self._take(node.name, node.dtype))
        children = weighing(targets.values(), self._is_known)
        for variable in ancestry([*targets.values(), *children], stop=self._stored.__contains__):
            if isinstance(variable, ObservedVariable) and variable in self._as_data:
                self._bind_data(variable)
            elif getattr(variable, "imputes", None) is None:
                self._bind(variable)
        needed = set(reachable(targets.values(), stop=self._is_known))
        self.drawn = [variable for variable in self._unknown if variable in needed]
        self.kept = [variable for variable in self._known_variables if variable in needed]
        children = [variable for variable in children if variable in self._unknown]
        above = {y for x in children for y in reachable([x], self._is_known) if y is not x}
        self._parents = [self._step(variable) for variable in self._unknown if variable in above]
        self._children = [self._step(variable) for variable in children]
        self._steps = [self._step(variable) for variable in self.drawn if variable not in above]
        outputs = []
        for name, target in targets.items():
            with naming(name):
                outputs.append(resolve(target))
            check_elements(name, outputs[-1].shape)
        self._outputs = dict(zip(targets, outputs, strict=True))

    def _is_known(self, node: Expr) -> bool:
        if isinstance(node, FreeVariable):
            return node.name in self._known and node.name not in self._fresh
        return node in self._stored or (node in self._as_data and node not in self._unknown)

    def _stored_deterministics(
        self, targets: Mapping[str, Expr]
    ) -> dict[DeterministicVariable, None]:
        """Known deterministics that cannot be computed, because an input of theirs is unknown."""

        def unknown(node: Expr) -> bool:
            names = (node.name, node.value_name) if isinstance(node, FreeVariable) else None
            return names is not None and not any(name in self._known for name in names)

        nodes = reachable(targets.values())
        if not self._known or not any(map(unknown, nodes)):
            return {}
        return {
            node: None
            for node in nodes
            if isinstance(node, DeterministicVariable)
            and node.name in self._known
            and any(map(unknown, leaves([node])))
        }

    def _take(
        self, name: str, dtype: np.dtype, shape: tuple[int, ...] | None = None
    ) -> Placeholder:
        array = self._known[name]
        if shape is not None and array.shape[1:] != shape:
            raise ValueError(
                f"'{name}' has shape {shape} in the model, but its draws have shape "
                f"{array.shape[1:]}."
            )
        leaf = fresh_leaf(name, array.shape[1:], dtype)
        self._given[leaf] = array
        return leaf

    def _bind(self, variable: RandomVariable) -> None:
        with naming(variable.name, AFTER_SET_DATA):
            distribution = self._resolve.distribution(variable)
        shape = value_shape(variable, distribution)
        transform = transform_of(variable, distribution)
        check_elements(variable.name, shape)
        if isinstance(variable, FreeVariable) and variable.name not in self._fresh:
            value = self._known_value(variable, transform, shape)
            if value is not None:
                self._bind_free(variable, transform, value)
                self._known_variables.append(variable)
                return
        leaf = fresh_leaf(variable.name, shape, distribution.dtype)
        self._unknown[variable] = leaf, distribution
        if isinstance(variable, FreeVariable):
            self._bind_free(variable, transform, self._completed(variable.name, distribution, leaf))
        elif isinstance(variable, ObservedVariable):
            self._resolve.bind(variable, leaf)
            self._bind_missing(variable, transform, leaf)

    def _bind_data(self, variable: ObservedVariable) -> None:
        """The observations themselves, with the known values in their gaps."""
        assert isinstance(variable.observations, Expr)
        value = self._resolve(variable.observations)
        gaps = None if is_left_out(variable.distribution) else MissingValues.of(value)
        if gaps is not None:
            name = f"{variable.name}_missing"
            if name in self._fresh:
                imputed = self._where_fresh(name, gaps.entries(self._draw_gaps(variable, gaps)))
            elif name in self._known:
                imputed = self._take(name, variable.dtype, gaps.shape)
            else:
                raise ValueError(f"'{variable.name}' has gaps, for which the trace has no draws.")
            if variable.missing is not None:
                self._bind_free(variable.missing, gaps.transform(variable.transform), imputed)
            value = gaps.filled(imputed)
        self._resolve.bind(variable, value.astype(variable.dtype))

    def _draw_gaps(self, variable: ObservedVariable, gaps: MissingValues) -> Expr:
        """A draw of the whole variable, whose entries may fill the gaps in its data."""
        with naming(variable.name, AFTER_SET_DATA):
            distribution = self._resolve.distribution(variable)
        events = tuple(range(-min(distribution.event_ndim, gaps.mask.ndim), 0))
        if (gaps.mask.any(axis=events) != gaps.mask.all(axis=events)).any():
            raise ValueError(
                f"'{variable.name}' has gaps for which the trace has no draws, and they depend on "
                "the values beside them. Sample again with these data."
            )
        leaf = fresh_leaf(variable.name, value_shape(variable, distribution), distribution.dtype)
        self._unknown[variable] = leaf, distribution
        return leaf

    def _completed(self, name: str, distribution: Distribution, drawn: Expr) -> Expr:
        """A free variable from its known elements and `drawn`; a series goes on from its past."""
        if name not in self._fresh or distribution.event_ndim < drawn.ndim:
            return self._where_fresh(name, drawn)
        times = int(np.argmax(self._fresh[name].reshape(drawn.shape[0], -1)[:, 0]))
        known = self._take(name, drawn.dtype, drawn.shape)
        return self._resolve(continued(distribution, drawn, known, times))

    def _where_fresh(self, name: str, drawn: Expr) -> Expr:
        """`drawn`, but for the elements that keep their known values."""
        if name not in self._fresh or name not in self._known:
            return drawn
        return ops.where(self._fresh[name], drawn, self._take(name, drawn.dtype, drawn.shape))

    def _step(self, variable: RandomVariable) -> Step:
        """The variable's distribution, cut loose from the graph above it."""
        leaf, distribution = self._unknown[variable]
        distribution = self._with_imputed_start(variable, distribution)
        with naming(variable.name):
            loose, arguments = cut_loose(distribution, self._resolve.all(distribution.inputs))
            # A user's `random` function looks up the variables that it closes over by name.
            if distribution.takes_named_values:
                arguments |= {given: given for given in self._given}
            for node in toposort([variable.logp_elemwiset], set(variable.distribution.inputs)):
                is_named = isinstance(node, RandomVariable | DeterministicVariable)
                if (is_named or getattr(node, "intervention", None)) and node is not variable:
                    value = self._resolve(node)
                    arguments[fresh_leaf(repr(node), value.shape, value.dtype)] = value
            shape = self._resolve.shape(distribution.shape)
            return Step(leaf, loose.with_shape(shape), arguments)

    def _with_imputed_start(self, variable: RandomVariable, series: Distribution) -> Distribution:
        """A series that starts at its first observations takes the known values for their gaps."""
        name = f"{variable.name}_missing"
        if not isinstance(series, TimeSeries) or series.origin is None or name not in self._known:
            return series
        assert isinstance(variable, ObservedVariable) and isinstance(variable.observations, Expr)
        gaps = MissingValues.of(self._resolve(variable.observations))
        if gaps is None or self._known[name].shape[1:] != gaps.shape:
            return series
        first, started = np.flatnonzero(gaps.mask[: series.order]), copy.copy(series)
        if first.size and not np.any(self._fresh.get(name, np.zeros(0))[: first.size]):
            started.origin = gaps.filled(self._take(name, variable.dtype))[: series.order]
        return started

    def _known_value(
        self, variable: FreeVariable, transform: Transform | None, shape: tuple[int, ...] | None
    ) -> Expr | None:
        if variable.name in self._known:
            return self._take(variable.name, variable.dtype, shape)
        if transform is None or variable.value_name not in self._known:
            return None
        free_shape = None if shape is None else transform.transformed_shape(shape)
        free = self._take(variable.value_name, variable.dtype, free_shape)
        return self._resolve(transform.backward(free))

    def _bind_free(self, variable: FreeVariable, transform: Transform | None, value: Expr) -> None:
        self._resolve.bind(variable, value)
        if transform is None or variable.transformed is None:
            return
        if variable.value_name in self._known:
            self._resolve.bind(
                variable.transformed, self._take(variable.value_name, variable.dtype)
            )
        else:
            self._resolve.bind(variable.transformed, self._resolve(transform.forward(value)))

    def _bind_missing(
        self, variable: ObservedVariable, whole: Transform | None, drawn: Expr
    ) -> None:
        if variable.missing is None or not isinstance(variable.observations, Expr):
            return
        gaps = MissingValues.of(self._resolve(variable.observations))
        if gaps is not None and gaps.mask.shape == drawn.shape:
            transform = gaps.transform(whole)
            value = self._known_value(variable.missing, transform, None)
            if value is None or value.shape != gaps.shape or variable.missing.name in self._fresh:
                value = self._where_fresh(variable.missing.name, gaps.entries(drawn))
            self._bind_free(variable.missing, transform, value)

    def run(
        self, rng: np.random.Generator, draws: int, rows: np.ndarray | None = None
    ) -> dict[str, np.ndarray]:
        """Each target as an array (draws, *shape). `rows` picks the known values for each draw."""
        outputs = self._outputs
        check_result_size("The draws", draws, {name: x.shape for name, x in outputs.items()})
        results = {name: np.empty((draws, *x.shape), x.dtype) for name, x in outputs.items()}
        stages = Stages([*(step.arguments.values() for step in self._steps), outputs.values()])
        held = [*self._given, *(step.leaf for step in self._steps), *stages.graphs]
        parents = {}
        if self._parents:
            every = np.arange(draws) if rows is None else rows
            parents = draw_weighted(self._parents, self._children, self._given, rng, every)
        with reporting_failures(stages.graphs, "Its states are NaN in those draws."):
            for part in chunks(draws, [*held, *parents]):
                count, chosen = part.stop - part.start, part if rows is None else rows[part]
                values: dict[Expr, np.ndarray] = {
                    x: array[chosen] for x, array in self._given.items()
                }
                values |= {leaf: array[part] for leaf, array in parents.items()}
                for number, (leaf, distribution, arguments) in enumerate(self._steps):
                    with naming(leaf.name):
                        given = zip(arguments, stages.evaluate(number, values, count), strict=True)
                        batch = distribution.draw_batch(rng, count, dict(given))
                    values[leaf] = batch.reshape(count, *leaf.shape)
                pieces = stages.evaluate(len(self._steps), values, count)
                for result, piece in zip(results.values(), pieces, strict=True):
                    result[part] = piece
        return results
