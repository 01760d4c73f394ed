"""The result of sampling."""

from __future__ import annotations

import copy
import operator
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from ppl.common.later_members import later_member
from ppl.model import Model
from ppl.trace import display
from ppl.trace.datasets import from_data_array
from ppl.trace.draws import SAMPLE_DIMS, Draws, is_hidden, missing, name_of, read_only
from ppl.trace.grouped import Group, Grouped, read_dataset
from ppl.trace.origin import FittedPoint, Origin
from ppl.trace.report import Report
from ppl.trace.warmup import after_warmup, with_warmup

Point = dict[str, Any]

# PyMC3 handed out copies, and its users sort and shift them in place. That stays possible for
# small arrays; larger ones are read-only views, so that looking at them costs no memory.
LARGEST_COPY_BYTES = 4 * 2**20
_COUNTED_DRAWS = 2**18

ARVIZ_STAT_NAMES = {
    "model_logp": "lp",
    "mean_tree_accept": "acceptance_rate",
    "depth": "tree_depth",
    "tree_size": "n_steps",
}
_DERIVED_GROUPS = ("posterior", "sample_stats", "log_likelihood")


class Trace(Grouped):
    """The draws of all chains, the sampler's statistics, and a report on the run.

    It is indexed as PyMC3's `MultiTrace` is, and has an InferenceData's groups:

        trace["mu"]          # all chains end to end: (chains * draws, *shape)
        trace[500::2]        # a Trace: each chain from draw 500, every second draw
        trace[-1]            # the last point of the last chain, a dict
        trace["diverging"]   # a sampler statistic
        trace.posterior      # an xarray view, (chain, draw, *shape)

    To make one, give `values` as `{name: (chains, draws, *shape)}` and `stats` as one such dict
    for each step method. The arrays are kept, not copied, and may be arrays on disk. The labels
    and data of `model` are recorded as they are now: a later `set_data` does not reach them.
    """

    def __init__(
        self,
        values: Mapping[str, Any],
        stats: Mapping[str, Any] | Sequence[Mapping[str, Any]] = (),
        *,
        model: Model | None = None,
        dims: Mapping[str, Sequence[str]] | None = None,
        coords: Mapping[str, Any] | None = None,
        chains: Iterable[int] | None = None,
        report: Report | None = None,
    ) -> None:
        origin = Origin() if model is None else Origin.of(model).recording(values)
        super().__init__(origin.relabelled(dims, coords))
        self.model = model
        self.report = report or Report()
        self._values = _as_arrays(values)
        self._stats = [_as_arrays(step) for step in ([stats] if hasattr(stats, "keys") else stats)]
        self._shown: dict[str, Any] = {}
        nchains, self._length = _common_shape([self._values, *self._stats])
        self.chains = list(range(nchains) if chains is None else chains)
        if len(self.chains) != nchains or len(set(self.chains)) != nchains:
            raise ValueError(f"chains must be {nchains} different numbers, got {self.chains}.")

    def __len__(self) -> int:
        """The number of draws in each chain."""
        return self._length

    @property
    def nchains(self) -> int:
        """The number of chains."""
        return len(self.chains)

    @property
    def varnames(self) -> list[str]:
        """Free variables, on both scales, and deterministics."""
        return list(self._variables())

    @property
    def stat_names(self) -> set[str]:
        """The statistics that any step method recorded."""
        return {name for step in self._stats for name in step}

    @property
    def step_stats(self) -> list[dict[str, Any]]:
        """For each step method, its statistics as they are held: `{name: (chains, draws)}`."""
        return [dict(step) for step in self._stats]

    def count_stat(self, name: str) -> int:
        """How often a flag such as `diverging` is raised. Draws on disk are read in pieces."""
        return sum(
            int(np.count_nonzero(np.asarray(step[name][:, start : start + _COUNTED_DRAWS])))
            for step in self._stats
            if name in step
            for start in range(0, len(self), _COUNTED_DRAWS)
        )

    @property
    def dims(self) -> dict[str, tuple[str | None, ...]]:
        """The names of each variable's dimensions, as they were at the fit."""
        return self.origin.dims

    @property
    def coords(self) -> dict[str, Any]:
        """The labels along each dimension, as they were at the fit."""
        return self.origin.coords

    def array(self, variable: object) -> np.ndarray:
        """A variable as a read-only `(chains, draws, *shape)` view."""
        return read_only(self._source(variable))

    def stat_arrays(self, name: str) -> list[np.ndarray]:
        """A statistic as `(chains, draws)`, once for each step method that recorded it."""
        return [read_only(step[name]) for step in self._stats if name in step]

    def stat_array(self, name: str) -> np.ndarray:
        """A statistic as `(chains, draws)`; `(chains, draws, k)` if k step methods recorded it."""
        arrays = self.stat_arrays(name)
        if not arrays:
            raise missing("sampler statistic", name, sorted(self.stat_names))
        if len(arrays) == 1:
            return arrays[0]
        return np.concatenate([np.atleast_3d(array) for array in arrays], axis=2)

    def get_values(
        self,
        varname: object,
        burn: int = 0,
        thin: int = 1,
        combine: bool = True,
        chains: int | Iterable[int] | None = None,
        squeeze: bool = True,
    ) -> Any:
        """A variable's draws, with `burn` and `thin` applied to each chain.

        The chains are joined end to end, or come as a list with `combine=False`. `squeeze`
        takes a lone array out of its list. A result over 4 MiB is a read-only view.
        """
        return self._extract(self._source(varname), burn, thin, combine, chains, squeeze)

    def get_sampler_stats(
        self,
        stat_name: str,
        burn: int = 0,
        thin: int = 1,
        combine: bool = True,
        chains: int | Iterable[int] | None = None,
        squeeze: bool = True,
    ) -> Any:
        """A statistic, with the arguments of `get_values`. It has a column for each step."""
        return self._extract(self.stat_array(stat_name), burn, thin, combine, chains, squeeze)

    def point(self, idx: int, chain: int | None = None) -> Point:
        """The values at one draw of one chain, by default the last chain."""
        row = self.nchains - 1 if chain is None else self.rows(chain)[0]
        if not -len(self) <= idx < len(self):
            raise IndexError(f"No draw {idx}: each chain has {len(self)}.")
        values = {name: np.array(each[row, idx])[()] for name, each in self._variables().items()}
        return FittedPoint(values, self.origin)

    def points(self, chains: int | Iterable[int] | None = None) -> Iterator[Point]:
        """Every point of every chain, or of those named."""
        numbers = [self.chains[row] for row in self.rows(chains)]
        return (self.point(idx, chain) for chain in numbers for idx in range(len(self)))

    def __iter__(self) -> Iterator[Point]:
        """The points of the last chain, as in PyMC3. `points()` gives all."""
        return self.points(self.chains[-1])

    def __contains__(self, variable: object) -> bool:
        name = name_of(variable)
        return name in self._variables() or name in self.stat_names or name in self.groups()

    def __getitem__(self, key: Any) -> Any:
        if isinstance(key, slice):
            return self._sliced(key)
        if isinstance(key, int | np.integer):
            return self.point(int(key))
        variable, window = key if isinstance(key, tuple) and len(key) == 2 else (key, slice(None))
        if not isinstance(window, slice) or not (
            isinstance(variable, str) or isinstance(getattr(variable, "name", None), str)
        ):
            raise TypeError(
                "A trace is indexed by a variable, its name, a draw, a slice of draws, or a name "
                f"and a slice; got {type(key).__name__}."
            )
        name = name_of(variable)
        if name in self._variables():
            return _joined(self._values[name][:, window])
        if name in self.stat_names:
            return _joined(self.stat_array(name)[:, window])
        if name in self.groups():
            return self.dataset(name)
        raise missing("variable or statistic", name, [*self.varnames, *sorted(self.stat_names)])

    if not TYPE_CHECKING:  # or a checker would pass any misspelt method

        def __getattr__(self, name: str) -> Any:
            if "_shown" in self.__dict__ and name in self:
                return self[name]
            error = (
                f"The trace has no variable, statistic, group or attribute {name!r}. For all of "
                "an InferenceData's methods, use pm.to_inference_data(trace)."
            )
            return later_member(self, "result", name, error)

    def __dir__(self) -> list[str]:
        return [*super().__dir__(), *self._ipython_key_completions_(), *self.groups()]

    def _ipython_key_completions_(self) -> list[str]:
        return [*self.varnames, *sorted(self.stat_names)]

    def add_values(self, vals: Mapping[str, Any], overwrite: bool = False) -> None:
        """Add variables in place, each shaped like `trace["x"]`: all chains end to end."""
        total, added = self.nchains * len(self), {}
        for variable, given in vals.items():
            name, values = name_of(variable), np.array(given)
            if name in self._variables() and not overwrite:
                raise ValueError(f"The trace already has {name!r}; pass overwrite=True.")
            if values.shape[:1] != (total,):
                raise ValueError(
                    f"{name!r} needs {total} values along its first axis ({self.nchains} chains "
                    f"of {len(self)} draws), but has shape {values.shape}."
                )
            added[name] = values.reshape(self.nchains, len(self), *values.shape[1:])
        self._replace_values(self._variables() | added)

    def remove_values(self, name: object) -> None:
        """Remove a variable in place."""
        self._source(name)
        self._replace_values({k: v for k, v in self._values.items() if k != name_of(name)})

    def append(self, more: Trace) -> None:
        """Continue each chain with the draws of `more`, in place.

        A statistic that only one of the two has is dropped, and so are predictive draws that
        were made for the shorter trace.
        """
        mine, theirs = self._variables(), more._variables()
        if more.nchains != self.nchains:
            raise ValueError(f"Cannot continue {self.nchains} chains with {more.nchains}.")
        if difference := self.origin.difference(more.origin):
            raise ValueError(f"Cannot continue the trace: it was sampled with {difference}.")
        for name in mine | theirs:
            if name not in mine or name not in theirs:
                raise ValueError(f"Cannot continue the trace: only one part has {name!r}.")
            if mine[name].shape[2:] != theirs[name].shape[2:]:
                raise ValueError(f"Cannot continue the trace: {name!r} has changed its shape.")
        steps = zip(self._stats, more._stats, strict=False)
        values, stats = _concatenated(mine, theirs), [_concatenated(a, b) for a, b in steps]
        self._replace_values(values)
        self._stats, self._length = stats, len(self) + len(more)
        for name in (*_DERIVED_GROUPS, "posterior_predictive", "predictions"):
            self._added.pop(name, None)
            self._datasets.pop(name, None)
        for field in ("n_tune", "n_draws", "t_sampling", "t_compile", "n_gradients"):
            parts = [getattr(part.report, field) for part in (self, more)]
            setattr(self.report, field, None if None in parts else sum(parts))
        self.report.warnings = list(more.report.warnings)

    def groups(self) -> list[str]:
        """The groups that this trace has as attributes, as an InferenceData would."""
        present = (True, any(self._stats), self.origin.likelihood is not None)
        derived = [name for name, there in zip(_DERIVED_GROUPS, present, strict=True) if there]
        return list(dict.fromkeys([*derived, *super().groups()]))

    def group(self, name: str) -> Group:
        return self._label(self._variables()) if name == "posterior" else super().group(name)

    def dataset(self, name: str) -> Any:
        is_new = name not in self._datasets
        is_derived = name in _DERIVED_GROUPS and name not in self._added
        if is_new and is_derived and (kept := after_warmup(self)) is not self:
            if name != "posterior":
                return kept.dataset(name)
            self._datasets[name] = kept.dataset(name)
        dataset = super().dataset(name)
        if is_new and name == "posterior":
            self._shown = {key: dataset.variables[key].data for key in dataset.data_vars}
        return dataset

    def add_groups(self, groups: Mapping[str, Any] | None = None, **more: Any) -> None:
        """Add or replace whole groups. A new posterior must have the same chains and draws."""
        others = {name: _as_group(x) for name, x in {**(groups or {}), **more}.items()}
        if posterior := others.pop("posterior", None):
            posterior = {name: self.origin.arranged(draws) for name, draws in posterior.items()}
            hidden = {name: v for name, v in self._variables().items() if is_hidden(name)}
            values = hidden | {
                name: with_warmup(self, draws.source, self._values.get(name))
                for name, draws in posterior.items()
            }
            if _common_shape([values]) != (self.nchains, len(self)):
                raise ValueError("The posterior must keep its chains and draws; use trace[100:].")
            self._replace_values(values)
            for name, draws in posterior.items():
                self.origin = self.origin.relabelled({name: draws.dims}, draws.coords)
        super().add_groups(others)

    def _make_group(self, name: str) -> Group:
        if name in self._added or name not in _DERIVED_GROUPS:
            return super()._make_group(name)
        if name == "log_likelihood":
            snapshot = self.origin.snapshot()
            dims = snapshot.log_likelihood_dims
            terms = snapshot.log_likelihood(self._variables())
            return {k: Draws(k, v, dims.get(k), self.coords) for k, v in terms.items()}
        group = {}
        for stat in sorted(self.stat_names):
            values, label = self.stat_array(stat), ARVIZ_STAT_NAMES.get(stat, stat)
            if stat in ("diverging", "tune") and values.ndim == 3:
                values = np.asarray(values.any(axis=2))  # ArviZ expects one flag for each draw
            group[label] = Draws(label, values)
        return group

    def _chain_numbers(self, group: str) -> Sequence[int] | None:
        return self.chains if group in _DERIVED_GROUPS and group not in self._added else None

    def _attributes(self) -> dict[str, Any]:
        known = {"sampling_time": self.report.t_sampling, "tuning_steps": self.report.n_tune}
        return {name: value for name, value in known.items() if value is not None}

    def _variables(self) -> dict[str, Any]:
        """The stored arrays, after taking in any `trace.posterior["new"] = ...`."""
        dataset = self._datasets.get("posterior")
        if dataset is None:
            return self._values
        for name in dataset.data_vars:
            variable = dataset.variables[name]
            if variable.data is self._shown.get(name) or not set(SAMPLE_DIMS) <= set(variable.dims):
                continue
            draws = self.origin.arranged(from_data_array(name, dataset[name]))
            self._values[name] = with_warmup(self, draws.source, self._values.get(name))
            self._shown[name] = variable.data
            self.origin = self.origin.relabelled({name: draws.dims}, draws.coords)
        return self._values

    def _replace_values(self, values: dict[str, Any]) -> None:
        self._values = values
        self._datasets.pop("posterior", None)

    def _source(self, variable: object) -> Any:
        name = name_of(variable)
        if name not in self._variables():
            raise missing("variable", name, sorted(self._values, key=is_hidden))
        return self._values[name]

    def rows(self, chains: Any) -> list[int]:
        """Where the chains with these numbers lie along the first axis of `array`."""
        if chains is None:
            return list(range(self.nchains))
        numbers = list(chains) if np.iterable(chains) else [chains]
        for number in numbers:
            if number not in self.chains:
                raise missing("chain", number, self.chains)
        return [self.chains.index(number) for number in numbers]

    def _extract(
        self, source: Any, burn: int, thin: int, combine: bool, chains: Any, squeeze: bool
    ) -> Any:
        if operator.index(thin) < 1:
            raise ValueError(f"thin must be at least 1, got {thin}.")
        rows = self.rows(chains)
        if not combine or len(rows) == 1:
            parts = [_joined(source[row : row + 1, burn::thin]) for row in rows]
        else:
            values = source[:, burn::thin]
            parts = [_joined(values if rows == self.rows(None) else values[rows])]
        return parts[0] if squeeze and len(parts) == 1 else parts

    def _sliced(self, window: slice) -> Trace:
        part = copy.copy(self)
        part._values = {name: values[:, window] for name, values in self._values.items()}
        part._stats = [{k: v[:, window] for k, v in step.items()} for step in self._stats]
        part._length = len(range(len(self))[window])
        for name in (*_DERIVED_GROUPS, "posterior_predictive", "predictions"):
            group = part._added.get(name, {})
            if group and all(
                d.source.shape[:2] == (self.nchains, len(self)) for d in group.values()
            ):
                part._added[name] = {
                    key: Draws(key, draws.source[:, window], draws.dims, draws.coords)
                    for key, draws in group.items()
                }
        return part

    def __copy__(self) -> Trace:
        """Another trace over the same arrays."""
        other = object.__new__(type(self))
        other.__dict__.update(self.__getstate__())
        other.model, other.report = self.model, copy.deepcopy(self.report)
        return other

    def __getstate__(self) -> dict[str, Any]:
        """Without the model, which may hold a lambda; the origin keeps what it can of it."""
        values = dict(self._variables())
        return super().__getstate__() | {"_values": values, "model": None, "_shown": {}}

    def __repr__(self) -> str:
        return display.as_text(self)

    def _repr_html_(self) -> str:
        return display.as_html(self)


MultiTrace = Trace


def _as_arrays(values: Any) -> dict[str, Any]:
    return {name: v if hasattr(v, "shape") else np.asarray(v) for name, v in values.items()}


def _as_group(given: Any) -> Group:
    """From a Dataset, or a dict of `(chains, draws, ...)` arrays."""
    if hasattr(type(given), "data_vars"):
        return read_dataset(given)
    return {k: x if isinstance(x, Draws) else Draws(k, np.asarray(x)) for k, x in given.items()}


def _common_shape(tables: list[dict[str, Any]]) -> tuple[int, int]:
    shapes = [(name, tuple(array.shape)) for table in tables for name, array in table.items()]
    if not shapes:
        raise ValueError("A trace needs at least one variable.")
    first, expected = shapes[0]
    for name, shape in shapes:
        if len(shape) < 2:
            raise ValueError(f"{name!r} must have shape (chains, draws, ...), but has {shape}.")
        if shape[:2] != expected[:2]:
            raise ValueError(
                f"{name!r} has {shape[:2]} chains and draws, but {first!r} has {expected[:2]}."
            )
    return expected[0], expected[1]


def _joined(chains: Any) -> np.ndarray:
    """Chains end to end: a copy if small, else a read-only view where the layout allows one."""
    chains = np.asarray(chains)
    shape = (chains.shape[0] * chains.shape[1], *chains.shape[2:])
    if chains.nbytes <= LARGEST_COPY_BYTES:
        return chains.copy().reshape(shape)
    return read_only(chains.reshape(shape))


def _concatenated(first: dict[str, Any], second: dict[str, Any]) -> dict[str, np.ndarray]:
    shared = [k for k in first if k in second and first[k].shape[2:] == second[k].shape[2:]]
    return {name: np.concatenate([first[name], second[name]], axis=1) for name in shared}
