"""InferenceData-style groups of labelled variables, for traces and predictive draws."""

from __future__ import annotations

import json
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from ppl.common.labels import as_index
from ppl.common.later_members import later_member
from ppl.model import Model
from ppl.trace import display
from ppl.trace.datasets import DATA_GROUPS, from_data_array, to_dataset
from ppl.trace.draws import Draws, is_hidden, missing
from ppl.trace.origin import Origin
from ppl.trace.pickling import from_plain, to_plain
from ppl.trace.warmup import after_warmup

Group = dict[str, Draws]

FINGERPRINT = "fitted_to"  # the attribute in which a Dataset of draws keeps it
PREDICTORS = "predictions_constant_data"  # the data at which the predictions were made
_PREDICTIONS = ("posterior_predictive", "predictions")
_PREDICTIVE_GROUPS = ("prior", "prior_predictive", *_PREDICTIONS, PREDICTORS)


class Grouped:
    """Groups such as `posterior` and `observed_data`, each shown as a Dataset on first use."""

    posterior: Any
    sample_stats: Any
    log_likelihood: Any
    prior: Any
    prior_predictive: Any
    posterior_predictive: Any
    predictions: Any
    observed_data: Any
    constant_data: Any
    warmup_posterior: Any
    warmup_sample_stats: Any

    def __init__(self, origin: Origin) -> None:
        self.origin = origin
        self._added: dict[str, Group] = {}
        self._datasets: dict[str, Any] = {}

    def groups(self) -> list[str]:
        """The names of the groups that there are."""
        known = [name for name in DATA_GROUPS if getattr(self.origin, name)]
        return list(dict.fromkeys([*self._added, *known]))

    def group(self, name: str) -> Group:
        """The variables of one group. Unlike the attribute of that name, it needs no xarray."""
        if name not in self.groups():
            raise missing("group", name, self.groups())
        if name in self._datasets:  # users assign new variables to a Dataset
            hidden = {k: v for k, v in self._added.get(name, {}).items() if is_hidden(k)}
            return hidden | read_dataset(self._datasets[name])
        return self._make_group(name)

    def stores(self, group: str) -> bool:
        """Whether a group is held in memory, rather than made when it is asked for."""
        return group in self._added or group in self._datasets

    def _make_group(self, name: str) -> Group:
        if name in self._added:
            return dict(self._added[name])
        data = getattr(self.origin, name)
        return self._label({key: np.asarray(value)[None, None] for key, value in data.items()})

    def _label(self, arrays: Mapping[str, Any]) -> Group:
        dims, coords = self.origin.dims, self.origin.coords
        return {name: Draws(name, array, dims.get(name), coords) for name, array in arrays.items()}

    def _chain_numbers(self, group: str) -> Sequence[int] | None:
        return None

    def _attributes(self) -> dict[str, Any]:
        return {}

    def dataset(self, name: str) -> Any:
        """A group as an `xarray.Dataset` over the same memory, without transformed variables."""
        if name not in self._datasets:
            shown = {k: v for k, v in self.group(name).items() if not is_hidden(k)}
            self._datasets[name] = self.as_dataset(name, shown)
            if name in _PREDICTIONS:
                from ppl.trace.old_axes import with_old_axes

                self._datasets[name] = with_old_axes(self._datasets[name])
        return self._datasets[name]

    def as_dataset(self, group: str, variables: Group) -> Any:
        """`variables` as a new Dataset, with the axes and attributes of `group`."""
        sampled = group not in (*DATA_GROUPS, PREDICTORS)
        attributes = self._attributes()
        if group in ("posterior", "prior") and self.origin.fingerprint is not None:
            attributes[FINGERPRINT] = json.dumps(self.origin.fingerprint)
        return to_dataset(variables, self._chain_numbers(group), sampled, attributes)

    def extend(self, other: Any, join: str | None = None) -> None:
        """Add the groups of a predictive result or an InferenceData, in place.

        Where both have a group, new predictive draws replace the old ones, and the rest stay.
        `join="left"` keeps all of this one's groups, and `"right"` takes all the other's.

            trace.extend(pm.sample_posterior_predictive(trace))
            trace.posterior_predictive["y"]
        """
        if join not in (None, "left", "right"):
            raise ValueError(f"join must be 'left' or 'right', got {join!r}.")
        if not has_groups(other):
            raise TypeError(
                "extend takes a predictive result, a trace or an InferenceData, got "
                f"{type(other).__name__}."
            )
        if hasattr(type(other), "stat_arrays"):
            other = after_warmup(other)
        replaced = {None: _PREDICTIVE_GROUPS, "left": (), "right": self.groups()}[join]
        taken = [x for x in group_names(other) if x in replaced or x not in self.groups()]
        if "posterior" in taken and "posterior" in self.groups():
            raise ValueError("extend cannot replace the posterior; use the other trace instead.")
        self.add_groups({name: read_group(other, name) for name in taken})

    def add_groups(self, groups: Mapping[str, Group]) -> None:
        """Add or replace whole groups."""
        for name, variables in groups.items():
            self._added[name] = variables
            self._datasets.pop(name, None)

    if not TYPE_CHECKING:  # or a checker would pass any misspelt method

        def __getattr__(self, name: str) -> Any:
            if not name.startswith("_") and "_added" in self.__dict__ and name in self.groups():
                return self.dataset(name)
            error = f"{type(self).__name__!r} object has no attribute {name!r}"
            return later_member(self, "result", name, error)

    def __setattr__(self, name: str, value: Any) -> None:
        if hasattr(type(value), "data_vars"):  # trace.posterior = trace.posterior.rename(...)
            self.add_groups({name: read_dataset(value)})
        else:
            super().__setattr__(name, value)

    def __getstate__(self) -> dict[str, Any]:
        """Without Datasets, so that the pickle loads where xarray is not installed."""
        edited = {name: self.group(name) for name in self._datasets if name in self._added}
        return self.__dict__ | {"_added": self._added | edited, "_datasets": {}}

    def __reduce_ex__(self, protocol: Any) -> tuple[Any, ...]:
        make, arguments, _, *items = tuple(super().__reduce_ex__(protocol))
        return make, arguments, to_plain(self.__getstate__()), *items

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(from_plain(state))


class Predictive(Grouped, dict):
    """Predictive draws: a dict of arrays that also has an InferenceData's groups.

    A variable's name gives all of its draws, and a group gives them by chain and with labels:

        draws = pm.sample_posterior_predictive(trace)
        draws["y"]                       # (samples, *shape)
        draws.posterior_predictive["y"]  # (chain, draw, *shape), an xarray view
    """

    def __init__(
        self,
        values: Mapping[str, np.ndarray],
        groups: Mapping[str, Mapping[str, np.ndarray]],
        model: Model | None = None,
    ) -> None:
        dict.__init__(self, values)
        Grouped.__init__(self, Origin() if model is None else Origin.of(model))
        self.add_groups({name: self._label(arrays) for name, arrays in groups.items() if arrays})

    @property
    def coords(self) -> dict[str, Any]:
        """The labels along each dimension of the draws. Those of a forecast are its dates."""
        drawn = [self.group(name) for name in self.groups() if name not in DATA_GROUPS]
        found = {dim: x for group in drawn for y in group.values() for dim, x in y.coords.items()}
        return {dim: as_index(labels) for dim, labels in found.items()}

    def __missing__(self, key: str) -> Any:
        if key in self.groups():
            return self.dataset(key)
        raise missing("variable", key, self)

    def __repr__(self) -> str:
        return display.predictive_text(self)

    def _repr_html_(self) -> str:
        return display.predictive_html(self)


def has_groups(data: Any) -> bool:
    """True of our results, an InferenceData and a DataTree, but not of one group of a DataTree."""
    if hasattr(type(data), "children") and hasattr(type(data), "data_vars"):
        return bool(data.children) or not data.data_vars
    return hasattr(type(data), "groups") and hasattr(type(data), "__getitem__")


def group_names(data: Any) -> list[str]:
    return list(data.groups() if callable(data.groups) else data.children)


def read_group(data: Any, name: str) -> Group:
    if isinstance(data, Grouped):
        return data.group(name)
    if name not in group_names(data):
        raise missing("group", name, group_names(data))
    return read_dataset(data[name])


def read_dataset(dataset: Any) -> Group:
    return {str(name): from_data_array(str(name), dataset[name]) for name in dataset.data_vars}
