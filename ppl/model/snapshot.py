"""What a trace keeps of its model: labels, data and likelihood as they were at the time."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from functools import cached_property
from typing import Any

import numpy as np

from ppl.common.memory import check_result_size
from ppl.distributions.series import TimeSeries
from ppl.graph import Expr, Placeholder, constant_value, leaves, stabilise
from ppl.model.batches import evaluate_draws
from ppl.model.coords import Dims
from ppl.model.joint import Contents, Joint
from ppl.model.terms import Term, pointwise
from ppl.model.variables import DataContainer, ObservedVariable


class Snapshot:
    """It is cheap to take, later changes to the model leave it alone, and it pickles by itself."""

    def __init__(self, contents: Contents, dims: Mapping[str, Dims]) -> None:
        self._contents = contents
        self.coords = contents.coords
        self.dims = dict(dims)
        self.constant_data = {
            leaf.name: value
            for leaf, value in contents.data.items()
            if isinstance(leaf, DataContainer)
        }
        self.observed_names: list[str] = []
        self.observed_data: dict[str, np.ndarray] = {}
        self.log_likelihood_dims: dict[str, Dims] = {}
        resolve = contents.resolver()
        for variable in contents.variables:
            if not isinstance(variable, ObservedVariable):
                continue
            self.observed_names.append(variable.name)
            for name, part in variable.observed_parts.items():
                if not any(isinstance(leaf, Placeholder) for leaf in leaves([part])):
                    self.observed_data[name] = _read_only(constant_value(resolve(part)), variable)
                if isinstance(part, DataContainer):
                    self.constant_data.pop(part.name, None)
            if variable.dims and variable.missing is None:
                rows = len(variable.dims) - variable.distribution.event_ndim
                rows = 1 if isinstance(variable.distribution, TimeSeries) else rows
                self.log_likelihood_dims[variable.name] = variable.dims[:rows]

    @cached_property
    def _pointwise(self) -> dict[str, Expr | str]:
        """Each observed variable's graph over natural values, or the reason why it has none."""
        contents = self._contents
        joint = Joint(contents, untransformed={variable.name for variable in contents.variables})
        graphs: dict[str, Expr | str] = {}
        for term in joint.terms:
            if term.kind == "likelihood":
                try:
                    graphs[term.name] = stabilise([_pointwise(term, joint)])[0]
                except ValueError as error:
                    graphs[term.name] = str(error)
        return graphs

    def log_likelihood(
        self, draws: Mapping[str, Any], names: Iterable[str] | None = None
    ) -> dict[str, np.ndarray]:
        """The log-likelihood of each observation, as (chains, draws, *observations) by name.

        `draws` holds the free variables on their natural scale, as (chains, draws, *shape). Data
        with gaps give one flat axis, of the observations that are present.
        """
        outputs = {}
        for name in self.observed_names if names is None else names:
            graph = self._pointwise.get(name, f"{name!r} is not an observed variable.")
            if isinstance(graph, str):
                raise ValueError(graph)
            outputs[name] = graph
        batch = np.shape(draws[next(iter(draws))])[:2]
        check_result_size(
            "The log-likelihood", batch[0] * batch[1], {k: x.shape for k, x in outputs.items()}
        )
        values = {leaf: _draws_of(leaf, draws) for leaf in leaves(outputs.values())}
        results = evaluate_draws(outputs, values, batch)
        for array in results.values():
            for chain in array:
                chain[np.isnan(chain)] = -np.inf
        return results

    def __getstate__(self) -> dict[str, Any]:
        state = {**self.__dict__, "_pointwise": self._pointwise}
        state.pop("_contents", None)
        return state


def _pointwise(term: Term, joint: Joint) -> Expr:
    """A time series is one event, but it has a term for each time, given the earlier ones."""
    if isinstance(term.distribution, TimeSeries) and term.gaps is None:
        return joint.resolve([term.distribution.pointwise_logp(term.value)])[0]
    return pointwise(term)


def _read_only(data: np.ndarray | None, variable: ObservedVariable) -> np.ndarray:
    assert data is not None
    if data.dtype.kind == "b":
        data = data.astype(variable.dtype)
    view = data.view()
    view.flags.writeable = False
    return view


def _draws_of(leaf: Placeholder, draws: Mapping[str, Any]) -> np.ndarray:
    if leaf.name not in draws:
        raise ValueError(f"The log-likelihood needs draws of '{leaf.name}', which the trace lacks.")
    array = np.asarray(draws[leaf.name])
    if array.shape[2:] != leaf.shape:
        raise ValueError(
            f"'{leaf.name}' has shape {leaf.shape} in the model but {array.shape[2:]} in the trace."
        )
    return array
