"""What a trace keeps of its model: labels, data and likelihood as they were at the time."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from functools import cached_property
from typing import Any

import numpy as np

from ppl.common.memory import check_result_size
from ppl.distributions.families.series import TimeSeries
from ppl.graph import Expr, constant_value, is_random, leaves
from ppl.model.coords import Dims
from ppl.model.joint.batches import evaluate_draws
from ppl.model.joint.joint import FrozenModel
from ppl.model.joint.likelihood import likelihood_graphs
from ppl.model.joint.row_labels import SummedLikelihood
from ppl.model.variables import DataContainer, ObservedVariable


class Snapshot:
    """It is cheap to take, later changes to the model leave it alone, and it pickles by itself."""

    def __init__(self, contents: FrozenModel, dims: Mapping[str, Dims]) -> None:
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
                if not is_random(part):
                    self.observed_data[name] = _read_only(constant_value(resolve(part)), variable)
                if isinstance(part, DataContainer):
                    self.constant_data.pop(part.name, None)
            if variable.dims and not np.isnan(self.observed_data.get(variable.name, 0)).any():
                rows = len(variable.dims) - variable.distribution.event_ndim
                rows = 1 if isinstance(variable.distribution, TimeSeries) else rows
                self.log_likelihood_dims[variable.name] = variable.dims[:rows]

    @cached_property
    def _pointwise(self) -> dict[str, Expr | SummedLikelihood | str]:
        """Each observed variable's graph over natural values, or the reason why it has none."""
        return likelihood_graphs(self._contents)

    def why_not_pointwise(self) -> str | None:
        """Why some variable has no log-likelihood for each observation, if that is so."""
        return next((x for x in self._pointwise.values() if isinstance(x, str)), None)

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
        plain = {k: x for k, x in outputs.items() if isinstance(x, Expr)}
        summed = {k: x for k, x in outputs.items() if isinstance(x, SummedLikelihood)}
        graphs = [*plain.values(), *(graph for x in summed.values() for graph in x.graphs)]
        values = {leaf: draws_of(leaf, draws, 2, "The log-likelihood") for leaf in leaves(graphs)}
        results = evaluate_draws(plain, values, batch)
        results |= {name: x.evaluate(values, batch) for name, x in summed.items()}
        for array in results.values():
            for chain in array:
                chain[np.isnan(chain)] = -np.inf
        return {name: results[name] for name in outputs}

    def __getstate__(self) -> dict[str, Any]:
        state = {**self.__dict__, "_pointwise": self._pointwise}
        state.pop("_contents", None)
        return state


def _read_only(data: np.ndarray | None, variable: ObservedVariable) -> np.ndarray:
    assert data is not None
    if data.dtype.kind == "b":
        data = data.astype(variable.dtype)
    view = data.view()
    view.flags.writeable = False
    return view


def draws_of(leaf: Any, draws: Mapping[str, Any], axes: int, purpose: str) -> np.ndarray:
    """The draws of a free variable, which come after `axes` leading axes."""
    if leaf.name not in draws:
        raise ValueError(f"{purpose} needs draws of '{leaf.name}', which the trace lacks.")
    array = np.asarray(draws[leaf.name])
    if array.shape[axes:] != leaf.shape:
        raise ValueError(
            f"'{leaf.name}' has shape {leaf.shape} in the model but {array.shape[axes:]} in the "
            "trace."
        )
    return array
