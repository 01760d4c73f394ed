"""A model as it was fitted: one graph over its variables and data, and their values so far."""

from __future__ import annotations

import copy
import logging
from collections.abc import Iterable
from typing import Any

import numpy as np

from ppl.common.errors import naming
from ppl.distributions import Distribution
from ppl.distributions.families.series import TimeSeries
from ppl.graph import Expr, Placeholder, Shared, constant_value, leaves, own_constant, stabilise
from ppl.graph.folds import recording_folds
from ppl.graph.walk import Rebuilder
from ppl.inference.prediction.alignment import Alignment
from ppl.inference.prediction.posterior import Posterior
from ppl.model import FreeVariable, Model, ObservedVariable
from ppl.model.fingerprint import checksum, data_keys, fingerprint, has_other_constants
from ppl.model.joint.batches import evaluate_draws
from ppl.model.joint.resolver import Resolver, transform_of, value_shape
from ppl.model.labels import holds_same
from ppl.model.missing import MissingValues
from ppl.model.regions import data_axes
from ppl.model.variables import DeterministicVariable, RandomVariable
from ppl.trace import MissingError, select
from ppl.trace.draws import is_numbering
from ppl.trace.fitted import Fitted
from ppl.trace.netcdf import as_known

_log = logging.getLogger("ppl")
_OTHER_MODEL = "A forecast goes on from the end of the fit, so pass the model that was fitted."


class Data(Placeholder):
    """An array of `pm.Data`. As a leaf, it keeps the expressions over it from being folded."""

    def __init__(self, container: Shared, value: np.ndarray) -> None:
        super().__init__(container.name, value.shape, value.dtype)
        self.container, self.value = container, value

    def default_value(self) -> np.ndarray:
        return self.value


class Variable(Placeholder):
    """A random variable, with a distribution and observations that are over these leaves."""

    observations: Expr | None = None

    def __init__(self, declared: RandomVariable, distribution: Any, shape: tuple[int, ...]) -> None:
        super().__init__(declared.name, shape, distribution.dtype)
        self.declared, self.distribution = declared, distribution
        self.is_observed = isinstance(declared, ObservedVariable)


class History:
    """`nodes` has every variable, Deterministic and array of data by name."""

    def __init__(self, trace: Any, model: Model) -> None:
        self.batch, self.model = Posterior(trace, model).batch, model.root
        self._found, self._fitted = select(trace, include_transformed=True), Fitted(trace)
        self._check_interventions()
        self.coords = self._fitted_coords()
        self.data = {x: Data(x, value) for x, value in self._fitted_data().items()}
        self.variables: list[Variable] = []
        self._draws: dict[Expr, np.ndarray] = {}
        self._lacking: dict[Expr, str] = {}
        self._past = Rebuilder({x: own_constant(x.value) for x in self.data.values()})
        # Scalars may set lengths and choose between branches, so they must be numbers.
        self._resolve = Resolver({k: x.value for k, x in self.data.items()}, self.coords)
        self.nodes: dict[str, Expr] = {}
        for container, leaf in self.data.items():
            if leaf.ndim:
                self._resolve.bind(container, leaf)
                self.nodes[leaf.name] = leaf
        with recording_folds():
            for declared in self.model.named_vars.values():
                if isinstance(declared, RandomVariable):
                    self._add(declared)
                elif isinstance(declared, DeterministicVariable):
                    with naming(declared.name):
                        (self.nodes[declared.name],) = self.resolved([declared])

    def resolved(self, expressions: Iterable[Expr]) -> list[Expr]:
        """Expressions of the model, over the leaves here."""
        return stabilise(self._resolve.all(expressions))

    # What the fit had

    def _check_interventions(self) -> None:
        records: Any = fingerprint(self.model), self._fitted.fingerprint or {}
        now, then = (dict(record).get("interventions") for record in records)
        if self._fitted.fingerprint is not None and now != then:
            raise ValueError(
                f"The model has other interventions than the fit had. {_OTHER_MODEL} Give the "
                "predictors of a scenario in `data`."
            )

    def _fitted_coords(self) -> dict[str, Any]:
        coords = dict(self.model.coords)
        for draws in (*self._found.values(), *self._fitted.data.values()):
            for dim, then in draws.coords.items():
                now = coords.get(dim)
                if now is None or self._fitted.had_labels(dim, now):
                    continue
                then = as_known(then, now)
                if len(then) != len(now) or not (is_numbering(then) or holds_same(then, now)):
                    coords[dim] = tuple(then)
        return coords

    def _fitted_data(self) -> dict[Shared, np.ndarray]:
        contents, fitted = self.model.contents(), self._fitted
        data = dict(contents.data)
        observed = {
            part: name for x in self.model.observed_RVs for name, part in x.observed_parts.items()
        }
        for container, key in data_keys(contents).items():
            name = key if key in fitted.data else observed.get(container, key)
            then = fitted.checksum(key) or fitted.checksum(name)
            if then in (None, checksum(data[container])):
                continue
            if name not in fitted.data or checksum(fitted.values(name)) != then:
                raise ValueError(
                    f"'{container.name}' has changed since the fit, and these draws do not hold "
                    "its old values. Pass the whole trace, or put them back with pm.set_data."
                )
            data[container] = container.converted(fitted.values(name))
        if changed := [repr(x.name) for x, value in data.items() if value is not contents.data[x]]:
            _log.warning(
                "set_data has changed %s since the fit. The forecast goes on from the fitted data.",
                ", ".join(changed),
            )
        record = fitted.fingerprint
        if record and has_other_constants(record, fingerprint(self.model)["constants"]):
            raise ValueError(
                f"The trace was fitted to other arrays than the model's. {_OTHER_MODEL}"
            )
        return data

    # Variables

    def _add(self, declared: RandomVariable) -> None:
        if isinstance(declared, FreeVariable) and declared.imputes is not None:
            return
        with naming(declared.name):
            distribution = self._distribution(declared)
        leaf = Variable(declared, distribution, value_shape(declared, distribution))
        self.variables.append(leaf)
        self.nodes[leaf.name] = leaf
        self._resolve.bind(declared, leaf)
        if isinstance(declared, ObservedVariable):
            self._add_observations(leaf, declared)
        elif isinstance(declared, FreeVariable):
            self._add_draws(leaf, declared, transform_of(declared, distribution))

    def _distribution(self, declared: RandomVariable) -> Distribution:
        distribution = copy.copy(self._resolve.distribution(declared))
        if isinstance(distribution, TimeSeries):
            distribution.origin = None
        inputs, shape = distribution.inputs, self._resolve.shape(distribution.shape)
        resolved = distribution.substitute(dict(zip(inputs, self.resolved(inputs), strict=True)))
        return resolved.with_shape(tuple(map(int, shape)))

    def _add_draws(self, leaf: Placeholder, declared: FreeVariable, transform: Any) -> None:
        name = declared.name
        if transform is not None and declared.transformed is not None:
            self._resolve.bind(declared.transformed, self._resolve(transform.forward(leaf)))
            if name not in self._found and declared.value_name in self._found:
                free = Placeholder(declared.value_name, transform.transformed_shape(leaf.shape))
                self._past.bind(leaf, self._past(self._resolve(transform.backward(free))))
                name, leaf = free.name, free
        if name not in self._found:
            self._lacking[leaf] = f"The forecast needs draws of '{name}', which the trace lacks."
            return
        dims = declared.dims if name == declared.name else None
        draws = Alignment(self._found[name], dims, self.coords, self._fitted)
        if draws.shape != leaf.shape:
            self._lacking[leaf] = (
                f"'{name}' has shape {leaf.shape} in the model, but its draws have shape "
                f"{draws.values.shape[1:]}. {_OTHER_MODEL}"
            )
        elif draws.fault or draws.is_new().any():
            self._lacking[leaf] = f"The draws of '{name}' lack some of its labels. {_OTHER_MODEL}"
        else:
            self._draws[leaf] = draws.placed(draws.values)

    def _add_observations(self, leaf: Variable, declared: ObservedVariable) -> None:
        if not isinstance(declared.observations, Expr):
            return
        (leaf.observations,) = self.resolved([declared.observations])
        past = self._past(leaf.observations)
        value, then = constant_value(past), self._fitted.checksum(leaf.name)
        if value is not None and then not in (None, checksum(value)):
            raise ValueError(
                f"The trace was fitted to other values of '{leaf.name}'. {_OTHER_MODEL}"
            )
        if (gaps := MissingValues.of(past)) is not None:
            name = f"{leaf.name}_missing"
            imputed = Placeholder(name, gaps.shape, leaf.dtype)
            missing = declared.missing
            if missing is None:  # the gaps came with set_data
                missing = FreeVariable(name, leaf.distribution, gaps.shape, leaf.dtype)
            self._resolve.bind(missing, imputed)
            self._add_draws(imputed, missing, gaps.transform(declared.transform))
            past = self._past(gaps.filled(imputed))
        self._past.bind(leaf, past.astype(leaf.dtype))

    # Values and labels

    def known(self, node: Expr) -> np.ndarray | None:
        """Its value in the fit, if that is the same in every draw."""
        return constant_value(self._past(node))

    def observed(self, variable: Variable) -> np.ndarray | None:
        """Its data, with their gaps, unless they depend on parameters."""
        values = None if variable.observations is None else self.known(variable.observations)
        return None if values is None else values.reshape(variable.shape)

    def evaluate(self, nodes: Iterable[Expr], draws: int) -> dict[Expr, np.ndarray]:
        """Their values in the first `draws` draws. One that is the same in all has one row."""
        values, computed = {}, {}
        for node in nodes:
            past = self._past(node)
            if (value := constant_value(past)) is not None:
                values[node] = value[None]
            elif past in self._draws:
                values[node] = self._draws[past][:draws].astype(past.dtype, copy=False)
            else:
                computed[node] = past
        needed = leaves(computed.values())
        for leaf in needed:
            if leaf not in self._draws:
                reason = f"The forecast needs the fitted values of '{leaf.name}', which it lacks."
                raise MissingError(self._lacking.get(leaf, reason))
        given = {leaf: self._draws[leaf][:draws] for leaf in needed}
        outputs = {str(node.serial): past for node, past in computed.items()}
        results = evaluate_draws(outputs, given, (draws,))
        return values | dict(zip(computed, results.values(), strict=True))

    def dims(self, name: str) -> tuple[str | None, ...]:
        dims = getattr(self.model.named_vars.get(name), "dims", None)
        return dims or (None,) * self.nodes[name].ndim

    def labelled(self, name: str) -> tuple[list[str], dict[str, Any]]:
        """A name for each of its axes, and the labels of those that have some."""
        dims = [dim or f"{name}_dim_{axis}" for axis, dim in enumerate(self.dims(name))]
        labels = {dim: self.labels(name, axis) for axis, dim in enumerate(dims)}
        return dims, {dim: x for dim, x in labels.items() if x is not None}

    def labels(self, name: str, axis: int) -> Any:
        """Those of an axis, from its dimension or else from the index of its data; or None."""
        node, dim = self.nodes[name], self.dims(name)[axis]
        if dim is not None and not is_numbering(self.coords[dim]):
            return self.coords[dim]
        declared: Any = self.model.named_vars.get(name)
        if isinstance(node, Data) and node.value is not node.container.value:
            return None  # the container has the labels of its present value
        for own in data_axes(declared):
            labels = own.labels(self.coords) if own.position == axis - node.ndim else None
            if labels is not None and len(labels) == node.shape[axis] and not is_numbering(labels):
                return labels
        return None
