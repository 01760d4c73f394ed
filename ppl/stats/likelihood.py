"""The pointwise log-likelihood of a fit, a block of draws at a time."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np

from ppl.model import Model
from ppl.stats.observations import Observed
from ppl.trace import Draws, Trace, groups, select
from ppl.trace.export import origin_under
from ppl.trace.grouped import Group, Grouped, has_groups, read_group
from ppl.trace.selection import choose_names

BLOCK_VALUES = 2**20
FEWEST_BLOCK_DRAWS = 64


class Observations:
    """The observations of some variables, end to end. `variables` have their shapes and labels."""

    def __init__(self, variables: Group, data: Group, is_part: bool) -> None:
        self.variables, self._data, self._is_part = variables, data, is_part
        self.size = sum(draws.size for draws in variables.values())

    def observed(self) -> dict[str, Observed]:
        """Each variable's observations, with their labels and values."""
        data = dict(self._data)
        # A DensityDist may observe its data under a name of its own.
        if len(self.variables) == len(data) == 1 and not self._is_part:
            data = dict(zip(self.variables, data.values(), strict=True))
        return {name: Observed.of(terms, data.get(name)) for name, terms in self.variables.items()}

    def label(self, index: int) -> str:
        """The name of one observation, such as `y[3]`."""
        for draws in self.variables.values():
            if index < draws.size:
                return draws.label(index)
            index -= draws.size
        raise IndexError(index)

    def labelled(self, name: str, values: np.ndarray) -> Draws:
        """A value for each observation, in the shape of the variable if there is only one."""
        if len(self.variables) == 1:
            (draws,) = self.variables.values()
            if draws.shape:
                return Draws(name, values.reshape(1, 1, *draws.shape), draws.dims, draws.coords)
        labels = [label for draws in self.variables.values() for label in draws.labels()]
        return Draws(name, values[None, None], ["observation"], {"observation": labels})


class Likelihood(Observations):
    """The observations of the variables `var_name` (default all), with their terms.

    A stored `log_likelihood` group is read. Otherwise it is computed from the model as the trace
    recorded it, or from `model`; with `recompute`, in any case.
    """

    def __init__(
        self, data: Any, var_name: Any, model: Model | None, recompute: bool = False
    ) -> None:
        self._snapshot, observed = None, observed_data(data)
        if model is getattr(data, "model", None):
            model = None  # the record has the data as they were; the model's may have changed
        is_computed = isinstance(data, Trace) and (recompute or not data.stores("log_likelihood"))
        if model is None and not is_computed:
            if "log_likelihood" not in groups(data):
                raise ValueError(
                    f"This {type(data).__name__} has no log_likelihood group. Pass a trace, or "
                    "the model as `model=`."
                )
            self.variables = select(data, var_name, group="log_likelihood")
            self._arrays = {name: draws.source for name, draws in self.variables.items()}
        else:
            origin = data.origin if model is None else origin_under(model, data)
            self._snapshot = origin.snapshot()
            if model is not None:
                observed = observed_data(Grouped(origin))
            posterior = select(data, include_transformed=True)
            self._arrays = {k: origin.arranged(draws).source for k, draws in posterior.items()}
            if not posterior:
                raise ValueError("The trace has no variables, so there are no draws to score.")
            names = choose_names(self._snapshot.observed_names, var_name, None, False)
            first = self._snapshot.log_likelihood(
                {k: v[:1, :1] for k, v in self._arrays.items()}, names
            )
            dims = self._snapshot.log_likelihood_dims
            self.variables = {k: Draws(k, v, dims.get(k), origin.coords) for k, v in first.items()}
        self.chains, self.draws = next(iter(self._arrays.values())).shape[:2]
        self.samples = self.chains * self.draws
        super().__init__(self.variables, observed, var_name is not None)
        if self.samples < 2 or not self.size:
            raise ValueError(
                f"Predictive accuracy needs draws and observations, but there are {self.samples} "
                f"draws of {self.size} observations."
            )
        self._zeros = np.arange(self.size)  # the terms that have been 0 in every block

    def blocks(self) -> Iterator[np.ndarray]:
        """Finite float64 arrays `(observations, draws)`, which together hold every draw."""
        step = max(FEWEST_BLOCK_DRAWS, BLOCK_VALUES // self.size)
        for chain in range(self.chains):
            for start in range(0, self.draws, step):
                part = {
                    k: v[chain : chain + 1, start : start + step] for k, v in self._arrays.items()
                }
                if self._snapshot is not None:
                    part = self._snapshot.log_likelihood(part, list(self.variables))
                yield self._joined(part)

    def _joined(self, terms: Mapping[str, Any]) -> np.ndarray:
        parts = [Draws(name, terms[name]).columns()[0].T for name in self.variables]
        block = np.concatenate(parts, out=np.empty((self.size, parts[0].shape[1])))
        if not np.isfinite(block).all():
            row, column = np.argwhere(~np.isfinite(block))[0]
            raise ValueError(
                f"The log-likelihood of {self.label(row)} is {block[row, column]} at some draws. "
                "Were they drawn from this model, with these data?"
            )
        self._zeros = self._zeros[block[self._zeros, 0] == 0]
        self._zeros = self._zeros[~block[self._zeros].any(axis=1)]
        return block

    def scored(self) -> np.ndarray:
        """Once the blocks are read, a mask without the values that a series only starts from.

        Under a flat `init` their terms are exactly 0, which also tells them in stored draws. For
        whole numbers such a term may be a true probability of 1.
        """
        mask, start = np.ones(self.size, bool), 0
        mask[self._zeros] = False
        for name, draws in self.variables.items():
            own = mask[start : start + draws.size]
            is_whole = name in self._data and self._data[name].source.dtype.kind != "f"
            own[0 if is_whole or not own.any() else own.argmax() :] = True
            start += draws.size
        return mask


def observed_data(data: Any) -> Group:
    if not has_groups(data) or "observed_data" not in groups(data):
        return {}
    return read_group(data, "observed_data")
